"""Rows to label, and taking their labels: `/ask` and `/labels` for programs, and the page at `/label` for people."""

import hashlib
import os
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from tlstream.errors import InputError
from tlstream.query.ask import MOST_ASKED
from tlstream.query.labelling import Desk, NothingToLabel, UnknownClass, UnknownId
from tlstream.query.status import status
from tlstream.report import labelling as label_page
from tlstream.serving.access import refuse_other_sites
from tlstream.serving.api.operation import JSON, Operation, query_of, validated
from tlstream.serving.bodies import RETRY_SOON, json_records, parse_json
from tlstream.serving.replies import PRIVATE, Json, page_reply
from tlstream.serving.service import Service

Result = TypeVar("Result")

PAGE_ROWS = 8
"""The page holds this many rows, so that the next is there at a click. More would be chosen by a staler model."""


class Label(BaseModel, extra="allow"):
    """A row's id and its label, under the job's own column names. A null label takes back a posted one."""


class LabelsQuery(BaseModel):
    new_class: bool = Field(False, description="true or false: whether a label may be of a class that is not known")


class Receipt(BaseModel):
    accepted: int
    ticket: int = Field(description="The labels are learned once labels.posted in the status has reached this.")


class AskQuery(BaseModel):
    n: int = Field(20, ge=1, le=MOST_ASKED, description=f"a whole number from 1 to {MOST_ASKED}")
    site: str | None = Field(None, description="the name of a site")


class Asked(BaseModel):
    rows: list[dict[str, Any]]


class Claim(BaseModel):
    holder: str = Field(min_length=1, max_length=64, description="Rows held under one name are given to no other.")
    exclude: list[str] = Field([], description="The ids of rows that are skipped, or answered and not yet posted.")
    site: str | None = None


def labelling(service: Service) -> list[Operation]:
    store, limits, desk = service.follower.store, service.limits, Desk(service.follower.store)
    # A browser keeps unsent labels under this name, since the next server on this port may have another store.
    place = store.uri if "://" in store.uri else os.path.abspath(store.uri)
    scope = hashlib.sha256(os.fsencode(place)).hexdigest()[:16]

    def take(body: bytes, new_class: bool) -> Response:
        records = json_records(body, limits)
        if not all(isinstance(record, dict) for record in records):
            raise InputError("the body must be an array of records, each with a row's id and its label")
        _from_store(desk.form)
        try:
            receipt = desk.post(records, new_class)
        except UnknownClass as error:
            raise HTTPException(422, f"{error} (A new class is posted to /labels?new_class=true.)") from None
        except UnknownId as error:
            raise HTTPException(422, str(error)) from None
        except OSError as error:
            raise HTTPException(503, f"the store did not take the labels: {error}", RETRY_SOON) from None
        service.metrics.labels.inc(receipt["accepted"])
        return Json(Receipt(**receipt))

    async def labels(request: Request) -> Response:
        """Take labels: all or none, and safe in the store before the reply"""
        refuse_other_sites(request.headers)
        new_class = query_of(request, LabelsQuery).new_class
        return await service.labelling.run(take, await service.bodies.read(request), new_class)

    async def ask(request: Request) -> Response:
        """The rows most worth a label"""
        refuse_other_sites(request.headers)
        query = query_of(request, AskQuery)
        service.follower.current()
        rows = await service.slow.run(_from_store, lambda: desk.ask(query.n, site=query.site).to_pylist())
        return Json({"rows": rows}, headers=PRIVATE)

    async def label(request: Request) -> Response:
        """The page for labelling"""
        return page_reply(label_page.render(scope), label_page.POLICY)

    def latest_status() -> dict[str, Any]:
        """Labels go to the latest version, whatever is pinned."""
        return status(store, max(store.versions(), default=None))

    def hold(claim: Claim) -> label_page.Sheet:
        try:
            rows = desk.ask(PAGE_ROWS, holder=claim.holder, exclude=claim.exclude, site=claim.site)
        except NothingToLabel:
            rows = None
        return label_page.sheet(desk.form(), rows, hidden=latest_status().get("incumbent") or ())

    async def label_rows(request: Request) -> Response:
        """For the page: the rows that one person holds, and new ones"""
        refuse_other_sites(request.headers)
        claim = validated(parse_json(await service.bodies.read(request)), Claim)
        return Json(await service.slow.run(_from_store, lambda: hold(claim)), headers=PRIVATE)

    async def label_progress(request: Request) -> Response:
        """For the page: the version and its score, in words"""
        found = await service.monitoring.run(_from_store, latest_status)
        return Json(label_page.progress(found, store.uri, server_learns=service.settings.learn), headers=PRIVATE)

    refusals = (400, 408, 409, 413, 415, 503)
    return [
        Operation(
            "/labels", labels, {JSON: Receipt}, body={JSON: list[Label]}, query=LabelsQuery, refusals=(*refusals, 422)
        ),
        Operation("/ask", ask, {JSON: Asked}, query=AskQuery, refusals=(400, 409, 503)),
        Operation("/label", label, {"text/html": str}),
        Operation("/label/rows", label_rows, {JSON: label_page.Sheet}, body={JSON: Claim}, refusals=refusals),
        Operation("/label/progress", label_progress, {JSON: label_page.Progress}, refusals=(409, 503)),
    ]


def _from_store(read: Callable[[], Result]) -> Result:
    """What goes wrong here is the store's state, and not the request's fault."""
    try:
        return read()
    except (InputError, OSError) as error:
        raise HTTPException(409, str(error)) from None
