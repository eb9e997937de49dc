"""The Open Inference Protocol (KServe v2) over REST. The store is one model, and its snapshots are the versions."""

from importlib.metadata import version

import pyarrow as pa
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from tlstream.serving.api import tensors
from tlstream.serving.api.operation import JSON, Operation
from tlstream.serving.replies import Json
from tlstream.serving.served import Served
from tlstream.serving.service import SMALL_BODY, Service

BINARY = "application/octet-stream"


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class Live(BaseModel):
    live: bool


class Ready(BaseModel):
    ready: bool


class ModelReady(Ready):
    name: str


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[tensors.TensorMetadata]
    outputs: list[tensors.TensorMetadata]


def protocol(service: Service) -> list[Operation]:
    follower, limits, name = service.follower, service.limits, service.settings.name
    about = ServerMetadata(name="tlstream", version=version("tlstream"), extensions=["binary_tensor_data"])

    async def chosen(request: Request) -> Served:
        if request.path_params["name"] != name:
            raise HTTPException(404, f"there is no model {request.path_params['name']!r}; this server has {name!r}")
        number, served = request.path_params.get("version"), follower.served
        if number is None:
            return follower.current()
        if not (number.isdecimal() and len(number) < 20):
            raise HTTPException(404, f"there is no version {number!r}; versions are whole numbers")
        if served and served.version == int(number):
            return served
        return await service.predicting.run(follower.kept, int(number))

    async def server_metadata(request: Request) -> Response:
        """Open Inference Protocol: the server's metadata"""
        return Json(about)

    async def live(request: Request) -> Response:
        """The server is up"""
        return Json(Live(live=True))

    async def ready(request: Request) -> Response:
        """A version can answer"""
        return Json(Ready(ready=True)) if follower.served else Json(Ready(ready=False), 503)

    async def model_ready(request: Request) -> Response:
        """The model can answer"""
        await chosen(request)
        return Json(ModelReady(name=name, ready=True))

    async def model_metadata(request: Request) -> Response:
        """The model's versions, inputs and outputs"""
        served = await chosen(request)
        versions = [str(number) for number in await service.monitoring.run(follower.store.versions)]
        inputs, outputs = tensors.metadata(served.inputs), tensors.metadata(served.outputs)
        return Json(ModelMetadata(name=name, versions=versions, platform="tlstream", inputs=inputs, outputs=outputs))

    def answer(served: Served, body: bytes, header: str | None) -> Response:
        request, rows = tensors.decode(
            body, header, served.inputs, limits._replace(width=served.width), served.optional
        )
        columns = served.answer(rows, request.parameters.interval if request.parameters else None)
        response = tensors.encode(request, pa.table(columns), name, served.version)
        service.metrics.rows.inc(len(rows))
        return response

    async def infer(request: Request) -> Response:
        """Predict tensors"""
        body = await service.bodies.read(request)
        job = (await chosen(request), body, request.headers.get(tensors.HEADER))
        return answer(*job) if len(body) <= SMALL_BODY else await service.predicting.run(answer, *job)

    operations = [
        Operation("/v2", server_metadata, {JSON: ServerMetadata}, name="serverMetadata"),
        Operation("/v2/health/live", live, {JSON: Live}),
        Operation("/v2/health/ready", ready, {JSON: Ready}, refusals=(503,)),
    ]
    for what, path in (("model", "/v2/models/{name}"), ("version", "/v2/models/{name}/versions/{version}")):
        operations += [
            Operation(
                f"{path}/infer",
                infer,
                {JSON: tensors.InferenceResponse, BINARY: bytes},
                body={JSON: tensors.InferenceRequest, BINARY: bytes},
                refusals=(400, 404, 408, 413, 415, 503),
                name=f"{what}Infer",
            ),
            Operation(path, model_metadata, {JSON: ModelMetadata}, refusals=(404, 503), name=f"{what}Metadata"),
            Operation(f"{path}/ready", model_ready, {JSON: ModelReady}, refusals=(404, 503), name=f"{what}Ready"),
        ]
    return operations
