"""JSON over HTTP, for the services beside a Kafka cluster: its schema registry and its issuer of tokens."""

import ssl
from base64 import b64encode
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import orjson

from tlstream.errors import UnreachableError

TIMEOUT_SECONDS = 8


def fetch_json(
    what: str, url: str, tls: ssl.SSLContext | None, login: str | None, form: dict[str, str] | None = None
) -> tuple[int, Any]:
    """The status and the JSON, or None, of the answer. `login` is USER:PASSWORD, and a `form` is posted."""
    request = Request(url, urlencode(form).encode() if form else None)
    if login:
        # A redirect may lead to another host, which must not get the password.
        request.add_unredirected_header("Authorization", f"Basic {b64encode(login.encode()).decode()}")
    try:
        try:
            reply = urlopen(request, timeout=TIMEOUT_SECONDS, context=tls)
        except HTTPError as refusal:
            reply = refusal
        with reply:
            return reply.status, orjson.loads(reply.read())
    except orjson.JSONDecodeError:
        return reply.status, None
    except (OSError, HTTPException) as error:
        why = getattr(error, "reason", error)
        raise UnreachableError(f"{what} does not answer ({why}). Check its address, and that it is up.") from None
