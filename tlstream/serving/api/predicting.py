"""`POST /predict`."""

from typing import Annotated, Any

import pyarrow as pa
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from tlstream.io.codecs.arrow import STREAM
from tlstream.serving.api.batching import Batcher
from tlstream.serving.api.operation import JSON, Operation, query_of
from tlstream.serving.bodies import ARROW, Limits, arrow_table, json_records
from tlstream.serving.replies import Json, arrow_reply
from tlstream.serving.served import Served, as_records
from tlstream.serving.service import SMALL_BODY, Service

_ARROW = ARROW.encode()

Coverage = Annotated[float | None, Field(gt=0, lt=1, description="a coverage between 0 and 1, such as 0.9")]


class Record(BaseModel, extra="allow"):
    """A row, under the model's column names."""


class Prediction(BaseModel, extra="allow"):
    """A row's id and the model's answers."""


class Predictions(BaseModel):
    version: int
    predictions: list[Prediction]


class PredictQuery(BaseModel):
    interval: Coverage = None


def predicting(service: Service) -> list[Operation]:
    follower, limits, batcher = service.follower, service.limits, Batcher()

    def read(served: Served, body: bytes, is_arrow: bool) -> pa.Table | list[Any]:
        return (arrow_table if is_arrow else json_records)(body, Limits(limits.rows, limits.body_bytes, served.width))

    def answer(served: Served, rows: pa.Table | list[Any], interval: float | None, wants_arrow: bool) -> Response:
        columns = served.answer(rows, interval)
        service.metrics.rows.inc(len(rows))
        if wants_arrow:
            return arrow_reply(pa.table(columns), served.version)
        return Json({"version": served.version, "predictions": as_records(columns)})

    async def predict(request: Request) -> Response:
        """Predict records with the current version"""
        interval = query_of(request, PredictQuery).interval if request.scope["query_string"] else None
        body, headers = await service.bodies.read(request), dict(request.scope["headers"])
        is_arrow = body.startswith(STREAM) or headers.get(b"content-type", b"").startswith(_ARROW)
        served, wants_arrow = follower.current(), _ARROW in headers.get(b"accept", b"")
        if is_arrow or len(body) > SMALL_BODY:
            return await service.predicting.run(
                lambda: answer(served, read(served, body, is_arrow), interval, wants_arrow)
            )
        rows = read(served, body, is_arrow)
        if wants_arrow or len(rows) != 1 or type(rows[0]) is not dict:
            return answer(served, rows, interval, wants_arrow)
        prediction = await batcher.answer(served, rows[0], interval)
        service.metrics.rows.inc()
        return Json({"version": served.version, "predictions": [prediction]})

    records = Annotated[list[Record], Field(max_length=limits.rows)]
    return [
        Operation(
            "/predict",
            predict,
            {JSON: Predictions, ARROW: bytes},
            body={JSON: records, ARROW: bytes},
            query=PredictQuery,
            refusals=(400, 408, 413, 415, 503),
        )
    ]
