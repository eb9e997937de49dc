"""Replies. Every refusal has one shape, which is also the Open Inference Protocol's: {"error": why}."""

from collections.abc import Mapping
from typing import Any

import orjson
import pyarrow as pa
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from tlstream.errors import InputError
from tlstream.serving.bodies import ARROW

PRIVATE = {"Cache-Control": "no-store"}
REFUSALS = {
    400: "The request is at fault; `error` names the row and field",
    401: "The token is missing or wrong",
    403: "The request names another host, or comes from another site's page",
    404: "No such model or version",
    408: "The body took too long to arrive",
    409: "The store has no row to offer, takes no labels, or cannot be written",
    413: "The request is over a limit",
    415: "The body is compressed",
    422: "A label's id or class is not known; `error` names it",
    503: "No version can answer yet, or too many such requests are waiting",
}


class Error(BaseModel):
    error: str


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return orjson.dumps(content, default=_plain)


def _plain(value: object) -> Any:
    return value.model_dump() if isinstance(value, BaseModel) else str(value)


def refusal(code: int, why: str, headers: Mapping[str, str] | None = None) -> Response:
    return Json(Error(error=why), code, headers)


class Refusing:
    """Middleware that answers an error with a refusal. One that is no fault of the request goes on to the log."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        try:
            await self.app(scope, receive, send)
        except HTTPException as error:
            await refusal(error.status_code, error.detail, error.headers)(scope, receive, send)
        except InputError as error:
            await refusal(400, str(error))(scope, receive, send)
        except Exception:
            await refusal(500, "the server failed; its log says why")(scope, receive, send)
            raise


def page_reply(page: str, policy: str) -> Response:
    """No other site may frame a page, and so lead clicks onto it."""
    return HTMLResponse(page, headers={"Content-Security-Policy": f"{policy}; frame-ancestors 'none'", **PRIVATE})


def arrow_reply(table: pa.Table, version: int) -> Response:
    table = table.replace_schema_metadata({"version": str(version)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return Response(sink.getvalue().to_pybytes(), media_type=ARROW)
