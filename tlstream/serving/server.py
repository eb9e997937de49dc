"""Putting the server together, and running it."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.types import ASGIApp

from tlstream.errors import InputError
from tlstream.serving.access import TOKEN_VARIABLE, Guard, is_loopback
from tlstream.serving.api.labelling import labelling
from tlstream.serving.api.monitoring import monitoring
from tlstream.serving.api.openapi import with_description
from tlstream.serving.api.predicting import predicting
from tlstream.serving.api.protocol import protocol
from tlstream.serving.metrics import Timed
from tlstream.serving.replies import Refusing
from tlstream.serving.service import Service, Settings
from tlstream.transfer.background import one_blas_thread

DRAIN_SECONDS = 20
"""Under the 30 that Kubernetes allows between SIGTERM and SIGKILL."""
KEEP_ALIVE_SECONDS = 75
"""Longer than a load balancer's usual 60, or it would send requests down connections that are closing."""
CONNECTION_SECONDS = 1
"""One worker often accepts a whole burst of connections, which stay with it. Renewed ones go to an idle worker."""
WORKER_START_SECONDS = 120
"""A worker that is silent for this long is replaced. On a busy machine, its imports alone can take many seconds."""


def create_app(settings: Settings) -> Starlette:
    """The ASGI application. It loads and warms the current version before it takes a request."""
    service = Service(settings)
    operations = [each for group in (predicting, protocol, monitoring, labelling) for each in group(service)]

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        # The cores go to requests, which BLAS's own threads would take from each other.
        with one_blas_thread, service.follower.following(settings.poll):
            yield

    class Application(Starlette):
        def build_middleware_stack(self) -> ASGIApp:
            """Starlette's own would catch errors in three layers, which take a tenth of a small request's time."""
            return Timed(Guard(Refusing(self.router), settings.token), service.metrics)

    return Application(routes=with_description(service, operations), lifespan=lifespan)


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


def web_server(app: Callable[[], ASGIApp], workers: int = 1) -> uvicorn.Server:
    """Each worker calls `app` to make its own application."""
    settings = uvicorn.Config(
        app,
        factory=True,
        workers=workers,
        timeout_worker_healthcheck=WORKER_START_SECONDS,
        lifespan="on",
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        headers=[("X-Content-Type-Options", "nosniff")],
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        limit_connection_max_age=CONNECTION_SECONDS if workers > 1 else None,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    return uvicorn.Server(settings)
