"""Tokens for SASL's OAUTHBEARER."""

import logging
import time
from collections.abc import Callable
from typing import Any

from kafka.net.sasl.oauth import AbstractTokenProvider

from tlstream.errors import UnreachableError

log = logging.getLogger("tlstream")

USED_SHARE = 0.8
"""A token is renewed after this share of its life, as Kafka's own client does."""
USUAL_LIFE_SECONDS = 60
"""For an issuer that does not say."""


class Tokens(AbstractTokenProvider):
    """`issue` gives a token and its life in seconds."""

    def __init__(self, issue: Callable[[], tuple[str, float]], extensions: dict[str, str]) -> None:
        self._issue, self._extensions = issue, extensions
        self._token, self._renewal = "", 0.0

    def renewed(self) -> "Tokens":
        if time.monotonic() >= self._renewal:
            self._token, life = self._issue()
            self._renewal = time.monotonic() + USED_SHARE * life
        return self

    def token(self) -> str:
        """kafka-python asks on its own thread, where an error would be lost. The last token may yet be good."""
        try:
            self.renewed()
        except ValueError as error:
            log.warning("%s", error)
        return self._token

    def extensions(self) -> dict[str, str]:
        return self._extensions


def granted(url: str, client: str, status: int, answer: Any) -> tuple[str, float]:
    """The token in an issuer's answer to the client credentials grant, and its life."""
    if status == 200 and isinstance(answer, dict) and isinstance(answer.get("access_token"), str):
        return answer["access_token"], float(answer.get("expires_in") or USUAL_LIFE_SECONDS)
    raise UnreachableError(
        f"{url} answers {status}, and gives the client {client!r} no token. "
        "Check --kafka-token-url, --kafka-scope, --kafka-user and its secret."
    )
