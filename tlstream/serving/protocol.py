"""The Open Inference Protocol (KServe v2) over REST. The store is one model, and its snapshots are the versions."""

from importlib.metadata import version

import pyarrow as pa
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tlstream.serving import tensors
from tlstream.serving.bodies import read_body
from tlstream.serving.replies import Json
from tlstream.serving.served import Served
from tlstream.serving.service import SMALL_BODY, Service


def protocol_routes(service: Service, name: str) -> list[Route]:
    follower, limits = service.follower, service.limits
    about = {"name": "tlstream", "version": version("tlstream"), "extensions": ["binary_tensor_data"]}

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
        return await service.batches.run(follower.kept, int(number))

    async def server_metadata(request: Request) -> Response:
        return Json(about)

    async def live(request: Request) -> Response:
        return Json({"live": True})

    async def ready(request: Request) -> Response:
        return Json({"ready": True}) if follower.served else Json({"ready": False}, 503)

    async def model_ready(request: Request) -> Response:
        await chosen(request)
        return Json({"name": name, "ready": True})

    async def model_metadata(request: Request) -> Response:
        served = await chosen(request)
        versions = [str(number) for number in await service.monitoring.run(follower.store.versions)]
        sides = {"inputs": tensors.metadata(served.inputs), "outputs": tensors.metadata(served.outputs)}
        return Json({"name": name, "versions": versions, "platform": "tlstream", **sides})

    def answer(served: Served, body: bytes, header: str | None) -> Response:
        request, rows = tensors.decode(body, header, served.inputs, limits._replace(width=served.width))
        response = tensors.encode(request, pa.table(served.answer(rows)), name, served.version)
        service.metrics.rows.inc(len(rows))
        return response

    async def infer(request: Request) -> Response:
        body = await read_body(request, limits)
        job = (await chosen(request), body, request.headers.get(tensors.HEADER))
        return answer(*job) if len(body) <= SMALL_BODY else await service.batches.run(answer, *job)

    routes = [Route("/v2", server_metadata), Route("/v2/health/live", live), Route("/v2/health/ready", ready)]
    for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        routes.append(Route(f"{model}/infer", infer, methods=["POST"]))
        routes += [Route(model, model_metadata), Route(f"{model}/ready", model_ready)]
    return routes
