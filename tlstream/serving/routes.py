"""tlstream's own HTTP interface: predictions, the status, rows to label, metrics and the page."""

from functools import lru_cache
from typing import Any

import orjson
import pyarrow as pa
from prometheus_client.exposition import choose_encoder
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from tlstream.errors import InputError
from tlstream.query.ask import MOST_ASKED
from tlstream.query.ask import ask as rows_to_label
from tlstream.report import page as report
from tlstream.report.templating import policy
from tlstream.serving.bodies import ARROW, ARROW_START, arrow_table, json_table, read_body
from tlstream.serving.openapi import describe
from tlstream.serving.replies import Json, arrow_reply
from tlstream.serving.served import Served
from tlstream.serving.service import SMALL_BODY, Service
from tlstream.store.store import Store

PRIVATE = {"Cache-Control": "no-store"}


def own_routes(service: Service, *, token: bool) -> list[Route]:
    follower, limits = service.follower, service.limits

    def answer(served: Served, body: bytes, is_arrow: bool, wants_arrow: bool) -> Response:
        rows = (arrow_table if is_arrow else json_table)(body, limits._replace(width=served.width))
        columns = served.answer(rows)
        service.metrics.rows.inc(len(rows))
        if wants_arrow:
            return arrow_reply(pa.table(columns), served.version)
        answers = zip(*[column.tolist() for column in columns.values()], strict=True)
        records = [dict(zip(columns, answer, strict=True)) for answer in answers]
        return Json({"version": served.version, "predictions": records})

    async def predict(request: Request) -> Response:
        body = await read_body(request, limits)
        is_arrow = body.startswith(ARROW_START) or request.headers.get("content-type", "").startswith(ARROW)
        job = (follower.current(), body, is_arrow, ARROW in request.headers.get("accept", ""))
        return answer(*job) if len(body) <= SMALL_BODY and not is_arrow else await service.batches.run(answer, *job)

    async def status(request: Request) -> Response:
        return Json(await service.monitoring.run(follower.status), headers=PRIVATE)

    async def ask(request: Request) -> Response:
        # Asking notes its rows in the store, and any web page can make a browser send a GET.
        if request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            raise HTTPException(403, "a page of another site may not ask for rows")
        n = request.query_params.get("n", "20")
        if not (n.isdecimal() and len(n) < 20 and 1 <= int(n) <= MOST_ASKED):
            raise InputError(f"'n' must be a whole number from 1 to {MOST_ASKED}")
        follower.current()
        return await service.slow.run(_to_label, follower.store, int(n))

    async def metrics(request: Request) -> Response:
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(await service.monitoring.run(encode, service.metrics.registry), media_type=media_type)

    def current_page() -> str:
        try:
            found = follower.status()
        except HTTPException as error:
            return report.render(None, follower.store.uri, live=True, problem=error.detail)
        if "rows" not in found and "job" not in found:
            return report.render(None, follower.store.uri, live=True, problem=found["serving"]["problem"])
        return report.render(found, follower.store.uri, live=True, problem=found["serving"]["problem"])

    async def page(request: Request) -> Response:
        rules = {"Content-Security-Policy": f"{policy()}; frame-ancestors 'none'"}
        return HTMLResponse(await service.slow.run(current_page), headers=rules | PRIVATE)

    async def openapi(request: Request) -> Response:
        return await service.slow.run(lambda: Json(describe(follower.served, limits, token=token)))

    return [
        Route("/predict", predict, methods=["POST"]),
        Route("/status", status),
        Route("/ask", ask),
        Route("/metrics", metrics),
        Route("/", page),
        Route("/openapi.json", openapi),
    ]


def _to_label(store: Store, n: int) -> Response:
    try:
        return Json({"rows": rows_to_label(store, n).to_pylist()}, headers=PRIVATE)
    except InputError as error:
        raise HTTPException(409, str(error)) from None
