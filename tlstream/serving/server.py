"""Putting the server together, and running it."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp

from tlstream.errors import InputError
from tlstream.serving.access import TOKEN_VARIABLE, Guard, is_loopback
from tlstream.serving.bodies import Limits
from tlstream.serving.follower import Follower
from tlstream.serving.metrics import Timed
from tlstream.serving.protocol import protocol_routes
from tlstream.serving.replies import refusal
from tlstream.serving.routes import own_routes
from tlstream.serving.service import Service
from tlstream.store.store import Store

DRAIN_SECONDS = 20


def create_app(store: Store, limits: Limits, *, token: str | None, name: str, poll: float) -> Starlette:
    """The ASGI application. It loads and warms the current version before it takes a request."""
    service = Service(Follower(store), limits)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        with service.follower.following(poll):
            yield

    return Starlette(
        routes=[*own_routes(service, token=bool(token)), *protocol_routes(service, name)],
        middleware=[Middleware(Timed, service.metrics), Middleware(Guard, token)],
        exception_handlers=dict.fromkeys((HTTPException, InputError, ClientDisconnect, Exception), _refuse),
        lifespan=lifespan,
    )


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        refused = refusal(error.status_code, error.detail)
        refused.headers.update(error.headers or {})
        return refused
    if isinstance(error, InputError | ClientDisconnect):
        return refusal(400, str(error))
    return refusal(500, "the server failed; its log says why")


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Bind the port first, so that a mistake in the address is told at once and in one line."""
    if not token and not is_loopback(host):
        raise InputError(
            f"--host {host} can be reached from other machines, so it needs a token. "
            f"Set {TOKEN_VARIABLE} or --token-file; 'openssl rand -hex 24' makes one."
        )
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        why = error.strerror.partition(" (")[0] if error.strerror else error
        raise InputError(f"cannot listen on {host} port {port}: {why}. Choose another --host or --port.") from None


def web_server(app: ASGIApp) -> uvicorn.Server:
    settings = uvicorn.Config(
        app,
        lifespan="on",
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        headers=[("X-Content-Type-Options", "nosniff")],
        # Longer than a load balancer's usual 60 s, or it would send requests down connections that are closing.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    return uvicorn.Server(settings)
