"""Replies. Every refusal has one shape, which is also the Open Inference Protocol's: {"error": why}."""

from typing import Any

import orjson
import pyarrow as pa
from starlette.responses import Response

from tlstream.serving.bodies import ARROW


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return orjson.dumps(content, default=str)


def refusal(code: int, why: str) -> Response:
    return Json({"error": why}, code)


def arrow_reply(table: pa.Table, version: int) -> Response:
    table = table.replace_schema_metadata({"version": str(version)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return Response(sink.getvalue().to_pybytes(), media_type=ARROW)
