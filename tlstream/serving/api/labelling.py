"""Rows to label, and taking their labels: `/ask` and `/labels` for programs, and the page at `/label` for people."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from tlstream.errors import InputError
from tlstream.query.ask import MOST_ASKED
from tlstream.query.ask import ask as rows_to_label
from tlstream.serving.access import refuse_other_sites
from tlstream.serving.api.operation import JSON, Operation, query_of
from tlstream.serving.replies import PRIVATE, Json
from tlstream.serving.service import Service

Result = TypeVar("Result")


class AskQuery(BaseModel):
    n: int = Field(20, ge=1, le=MOST_ASKED, description=f"a whole number from 1 to {MOST_ASKED}")
    site: str | None = Field(None, description="the name of a site")


class Asked(BaseModel):
    rows: list[dict[str, Any]]


def labelling(service: Service) -> list[Operation]:
    store = service.follower.store

    async def ask(request: Request) -> Response:
        """The rows most worth a label"""
        refuse_other_sites(request.headers)
        query = query_of(request, AskQuery)
        service.follower.current()
        rows = await service.slow.run(_from_store, lambda: rows_to_label(store, query.n).to_pylist())
        return Json({"rows": rows}, headers=PRIVATE)

    return [Operation("/ask", ask, {JSON: Asked}, query=AskQuery, refusals=(400, 409, 503))]


def _from_store(read: Callable[[], Result]) -> Result:
    """What goes wrong here is the store's state, and not the request's fault."""
    try:
        return read()
    except (InputError, OSError) as error:
        raise HTTPException(409, str(error)) from None
