"""The wire format of schema registries: a zero byte, the schema's id in four bytes, and the encoded value."""

from collections.abc import Callable
from typing import Any, NamedTuple

MAGIC = b"\0"
PREFIX_BYTES = 5


class Unreadable(NamedTuple):
    """Stands for a message that cannot be decoded. The reason quotes none of its values."""

    reason: str


Codec = Callable[[list[bytes]], list[Any]]
"""Decodes messages that share one prefix, and gives a value or an `Unreadable` for each."""


def refusing(reason: str) -> Codec:
    return lambda messages: [Unreadable(reason)] * len(messages)
