"""Who may ask: the holder of the token or, where there is none, programs on this machine."""

import base64
import binascii
import hashlib
import hmac
import ipaddress
import os
import re
from functools import lru_cache
from pathlib import Path

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from tlstream.errors import InputError
from tlstream.serving.replies import refusal

TOKEN_VARIABLE = "TLSTREAM_TOKEN"
PROBES = frozenset({"/v2/health/live", "/v2/health/ready"})


def read_token(file: Path | None) -> str | None:
    """The token in `file`, else the one in the environment, else None."""
    if file is None and TOKEN_VARIABLE not in os.environ:
        return None
    try:
        token = (file.read_text("utf-8-sig", "replace") if file else os.environ[TOKEN_VARIABLE]).strip()
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}. (--token-file)") from None
    if not re.fullmatch(r"[!-~]+", token):
        fault = "holds a space or a character outside ASCII" if token else "is empty"
        raise InputError(f"the token in {file or TOKEN_VARIABLE} {fault}. Make one with: openssl rand -hex 24")
    return token


def is_loopback(host: str) -> bool:
    """Whether `host` always means this machine. No name is resolved, since whoever owns a name can repoint it.

    >>> is_loopback("localhost"), is_loopback("::1"), is_loopback("0.0.0.0"), is_loopback("127.0.0.1.example.com")
    (True, True, False, False)
    """
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def refuse_other_sites(headers: Headers) -> None:
    """For a request that writes. Any page can make a browser send one, and the browser adds the token by itself.

    Browsers send Sec-Fetch-Site over HTTPS and to loopback, and Origin with every POST. Programs send neither.
    """
    if "sec-fetch-site" in headers:
        foreign = headers["sec-fetch-site"] not in ("none", "same-origin")
    else:
        foreign = "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
    if foreign:
        raise HTTPException(403, "a page of another site may not ask for rows or post labels")


class Guard:
    """Middleware that lets health probes through and checks every other request before its body is read."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app = app
        # Digests have one length, so the comparison's time does not tell the token's.
        self.digest = hashlib.sha256(token.encode()).digest() if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] == "http" and scope["path"] not in PROBES:
            app = self._refuse(dict(scope["headers"])) or app
        await app(scope, receive, send)

    def _refuse(self, headers: dict[bytes, bytes]) -> ASGIApp | None:
        if self.digest is None:
            # A web page can point its own name at 127.0.0.1 and then read what this server answers.
            if _names_loopback(headers.get(b"host", b"")):
                return None
            return refusal(
                403, f"the Host header must name this machine, as localhost does, unless {TOKEN_VARIABLE} is set"
            )
        if hmac.compare_digest(hashlib.sha256(_offered(headers.get(b"authorization", b""))).digest(), self.digest):
            return None
        refused = refusal(401, "send the token as 'Authorization: Bearer TOKEN' or, in a browser, as the password")
        refused.headers.append("WWW-Authenticate", 'Basic realm="tlstream: any user, and the token as the password"')
        refused.headers.append("WWW-Authenticate", 'Bearer realm="tlstream"')
        return refused


@lru_cache(16)
def _names_loopback(host_header: bytes) -> bool:
    return is_loopback(re.sub(r":\d*$", "", host_header.decode("latin-1")).strip("[]"))


def _offered(authorization: bytes) -> bytes:
    scheme, _, value = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(value).partition(b":")[2]
        except binascii.Error:
            return b""
    return value.strip() if scheme.lower() == b"bearer" else b""
