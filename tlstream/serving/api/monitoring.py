"""How the model, the job and the server are doing: the report, the status and the metrics."""

from typing import Any

from prometheus_client.exposition import choose_encoder
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from tlstream.report.page import render
from tlstream.report.templating import policy
from tlstream.serving.api.operation import JSON, Operation, query_of
from tlstream.serving.replies import PRIVATE, Json, page_reply
from tlstream.serving.service import Service


class Serving(BaseModel):
    version: int | None
    problem: str | None


class Status(BaseModel, extra="allow"):
    """What `tlstream status --json` prints, and how this server is doing."""

    version: int | None
    serving: Serving


class StatusQuery(BaseModel):
    sites: bool = Field(True, description="true or false: whether to list every site")


def monitoring(service: Service) -> list[Operation]:
    follower = service.follower

    def current_status(with_sites: bool) -> Response:
        found: dict[str, Any] = follower.status()
        if with_sites and (found.get("model") or {}).get("sites") and (served := follower.served):
            found["sites"] = served.sites
        return Json(found, headers=PRIVATE)

    async def status(request: Request) -> Response:
        """How the model, the job and this server are doing"""
        return await service.monitoring.run(current_status, query_of(request, StatusQuery).sites)

    async def metrics(request: Request) -> Response:
        """Prometheus metrics"""
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(await service.monitoring.run(encode, service.metrics.registry), media_type=media_type)

    def current_page() -> str:
        try:
            found = follower.status()
        except HTTPException as error:
            return render(None, follower.store.uri, live=True, problem=error.detail)
        return render(found, follower.store.uri, live=True, problem=found["serving"]["problem"])

    async def page(request: Request) -> Response:
        """The report"""
        return page_reply(await service.slow.run(current_page), policy())

    return [
        Operation("/status", status, {JSON: Status}, query=StatusQuery, refusals=(400, 503)),
        Operation("/metrics", metrics, {"text/plain": str}),
        Operation("/", page, {"text/html": str}),
    ]
