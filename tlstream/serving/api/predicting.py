"""`POST /predict`."""

from typing import Annotated

import pyarrow as pa
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from tlstream.serving.api.batching import Batcher, lone_record
from tlstream.serving.api.operation import JSON, Operation, query_of
from tlstream.serving.bodies import ARROW, ARROW_START, arrow_table, json_table, parse_json, read_body
from tlstream.serving.replies import Json, arrow_reply
from tlstream.serving.served import Served, as_records
from tlstream.serving.service import SMALL_BODY, Service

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

    def answer(served: Served, body: bytes, interval: float | None, is_arrow: bool, wants_arrow: bool) -> Response:
        rows = (arrow_table if is_arrow else json_table)(body, limits._replace(width=served.width))
        columns = served.answer(rows, interval)
        service.metrics.rows.inc(len(rows))
        if wants_arrow:
            return arrow_reply(pa.table(columns), served.version)
        return Json({"version": served.version, "predictions": as_records(columns)})

    async def predict(request: Request) -> Response:
        """Predict records with the current version"""
        interval = query_of(request, PredictQuery).interval if request.scope["query_string"] else None
        body = await read_body(request, limits)
        is_arrow = body.startswith(ARROW_START) or request.headers.get("content-type", "").startswith(ARROW)
        served, wants_arrow = follower.current(), ARROW in request.headers.get("accept", "")
        if is_arrow or len(body) > SMALL_BODY:
            return await service.batches.run(answer, served, body, interval, is_arrow, wants_arrow)
        if wants_arrow or not (record := lone_record(parse_json(body))):
            return answer(served, body, interval, is_arrow, wants_arrow)
        prediction = await batcher.answer(served, record, interval)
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
