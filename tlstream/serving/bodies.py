"""Request bodies to rows, within stated limits that are checked before the rows cost anything."""

import asyncio
from typing import Any, NamedTuple

import orjson
import pyarrow as pa
from starlette.exceptions import HTTPException
from starlette.requests import Request

from tlstream.errors import InputError
from tlstream.io.codecs.arrow import TooLargeError, read_arrow

ARROW = "application/vnd.apache.arrow.stream"

BODY_SECONDS = 30.0
"""Enough for the largest body by default at half a megabyte a second."""
BODIES_AT_ONCE = 8
"""The bodies that are still arriving may together hold this many of the largest."""
FREE_BYTES = 64 << 10
"""So much of each body is outside that budget, so that stalled uploads cannot keep small requests out."""

RETRY_SOON = {"Retry-After": "1"}
_CLOSE = {"Connection": "close"}


class Limits(NamedTuple):
    """What one request may hold."""

    rows: int = 10_000
    body_bytes: int = 16 * 2**20
    width: int = 1
    """How many numbers a row becomes. A short record can become thousands, so wide models take fewer rows."""

    def check_rows(self, rows: int) -> None:
        if rows > self.rows:
            raise HTTPException(413, f"the request has more than {self.rows:,} rows; split it, or raise --max-rows")
        if rows > (most := max(1, self.body_bytes // 4 // self.width)):
            raise HTTPException(
                413, f"a model this wide takes {most:,} rows; split the request, or raise --max-body-mb"
            )

    def check_bytes(self, size: int, what: str = "the body") -> None:
        if size > self.body_bytes:
            raise self.too_large(what)

    def too_large(self, what: str) -> HTTPException:
        return HTTPException(413, f"{what} is over {self.body_bytes:,} bytes; split it, or raise --max-body-mb")


class BodyReader:
    """Reads a server's request bodies, which share one budget of memory while they arrive."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._arriving_bytes = limits, 0

    async def read(self, request: Request) -> bytes:
        headers, limits = dict(request.scope["headers"]), self._limits
        if headers.get(b"content-encoding", b"identity") != b"identity":
            raise HTTPException(415, "the Content-Encoding header names a compression; send the body uncompressed")
        limits.check_bytes(int(headers.get(b"content-length", 0)))
        chunks, size, charged, more = [], 0, 0, True
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while more:
                    if (message := await request.receive())["type"] == "http.disconnect":
                        raise InputError("the connection closed before the body had arrived")
                    chunks.append(message.pop("body", b""))
                    size, more = size + len(chunks[-1]), message.get("more_body", False)
                    limits.check_bytes(size)
                    if size > FREE_BYTES:
                        self._arriving_bytes, charged = self._arriving_bytes + size - charged, size
                        if self._arriving_bytes > BODIES_AT_ONCE * limits.body_bytes:
                            raise HTTPException(503, "too many large bodies are arriving; try again", RETRY_SOON)
            return b"".join(chunks)
        except TimeoutError:
            raise HTTPException(408, f"the body did not arrive within {BODY_SECONDS:g} s; split it", _CLOSE) from None
        finally:
            # An exception's traceback would keep the chunks until the next collection.
            chunks.clear()
            self._arriving_bytes -= charged


def parse_json(text: bytes) -> Any:
    try:
        return orjson.loads(text.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        near = error.doc[max(0, error.pos - 40) : error.pos + 10]
        hint = "; write a missing value as null" if "NaN" in near else ""
        if not error.doc.lstrip().startswith(("[", "{")):
            hint = "; send an array of records, or give a file to 'tlstream predict'"
        raise InputError(f"the body is not JSON: {error}, near {near!r}{hint}") from None


def json_records(body: bytes, limits: Limits) -> list[Any]:
    """An array of records, or a single one.

    >>> json_records(b'{"pH": 3.2}', Limits())
    [{'pH': 3.2}]
    """
    parsed = parse_json(body)
    records = [parsed] if isinstance(parsed, dict) else parsed
    if not isinstance(records, list):
        raise InputError('the body must be an array of records, such as [{"column": 1.5}]')
    limits.check_rows(len(records))
    return records


def arrow_table(body: bytes, limits: Limits) -> pa.Table:
    """An Arrow IPC stream, in which a few bytes can stand for gigabytes."""
    try:
        table = read_arrow(body, limits.body_bytes, value_bytes=1)
    except TooLargeError:
        raise limits.too_large("the stream, once it is unpacked and its repeats are written out,") from None
    limits.check_rows(len(table))
    return table
