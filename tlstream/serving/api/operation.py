"""A route with the types of its query, its body and its reply."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from tlstream.errors import InputError

JSON = "application/json"

Content = Mapping[str, Any]
"""The type of a body, by media type."""
Message = TypeVar("Message", bound=BaseModel)


class Operation(Route):
    """A POST if it takes a `body`, and else a GET. The endpoint's docstring is its summary.

    `refusals` are the statuses that it may answer with, beside 200 and those for a missing token.
    """

    def __init__(
        self,
        path: str,
        endpoint: Callable[[Request], Awaitable[Response]],
        reply: Content,
        *,
        body: Content | None = None,
        query: type[BaseModel] | None = None,
        refusals: Sequence[int] = (),
        name: str | None = None,
    ) -> None:
        super().__init__(path, endpoint, methods=["POST" if body else "GET"], name=name)
        self.reply, self.body, self.query, self.refusals = reply, body or {}, query, refusals
        self.app = self._respond

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Errors are left to the server's one handler."""
        response = await self.endpoint(Request(scope, receive, send))
        await response(scope, receive, send)


def query_of(request: Request, kind: type[Message]) -> Message:
    """The request's query. Each field's description says what it must be."""
    try:
        return kind.model_validate(dict(request.query_params))
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        raise InputError(f"{name!r} must be {kind.model_fields[name].description}") from None


def validated(data: Any, kind: type[Message]) -> Message:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, fault['loc'])) or 'the body'}: {fault['msg']}") from None
