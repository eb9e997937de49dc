"""Cut text into records without decoding it, so that a lane pays little for the records of other lanes."""

from collections.abc import Iterator
from typing import NamedTuple

import numba
import numpy as np
import pyarrow as pa

from tlstream.tables.limits import MAX_RECORD_BYTES

CHUNK_BYTES = 2**21
"""Read at a time: large beside the cost of a call, and small enough to stay in the cache."""

HEAD_BYTES = 2**24
"""A file's layout is taken from no more than this."""

BOM = b"\xef\xbb\xbf"
NO_DELIMITER = 256
"""No byte has this value."""

BLANK, BAD_QUOTE, TOO_LONG, FOOTER = 0, -1, -2, -3
"""In place of a record's count of cells."""

_QUOTE, _LF, _CR, _SPACE, _TAB = b'"\n\r \t'
_UNFINISHED, _UNCLOSED = -1, -2


class Records(NamedTuple):
    """Some records of a text: each with any line ending, the number of its first line, and its count of cells."""

    text: pa.Array
    lines: np.ndarray
    cells: np.ndarray

    def take(self, rows: np.ndarray) -> "Records":
        return Records(self.text.take(rows), self.lines[rows], self.cells[rows])

    def part(self, start: int, stop: int) -> "Records":
        return Records(self.text[start:stop], self.lines[start:stop], self.cells[start:stop])

    def before(self, line: int) -> "Records":
        return self.part(0, int(np.searchsorted(self.lines, line)))

    def last(self, count: int) -> "Records":
        return self.part(max(0, len(self.lines) - count), len(self.lines))


def joined(parts: list[Records]) -> Records:
    texts, lines, cells = zip(*parts, strict=True)
    return Records(pa.concat_arrays(texts), np.concatenate(lines), np.concatenate(cells))


def as_bytes(text: pa.Array) -> pa.Buffer:
    """The values of a binary array, end to end."""
    _, offsets, data = text.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[text.offset, text.offset + len(text)]]
    return data[start:stop]


@numba.njit(cache=True, nogil=True)
def _closing_quote(data: np.ndarray, start: int, delimiter: int, final: bool) -> tuple[int, int]:
    """Where the cell whose quote opens at `start` closes, and the line breaks within it."""
    at, breaks, size = start + 1, 0, len(data)
    while at < size - 1:
        byte = data[at]
        if byte == _QUOTE:
            after = data[at + 1]
            if after != _QUOTE:
                # A stray quote must not swallow the lines up to the next quoted cell.
                proper = after in (_LF, _CR) or after == delimiter
                return (at, breaks) if proper or not breaks else (_UNCLOSED, 0)
            at += 1
        elif byte == _LF or (byte == _CR and data[at + 1] != _LF):
            breaks += 1
        at += 1
    return (_UNCLOSED if final or size - start > MAX_RECORD_BYTES else _UNFINISHED), 0


@numba.njit(cache=True, nogil=True)
def _scan(data: np.ndarray, delimiter: int, final: bool, out: np.ndarray) -> int:
    """Write each whole record's end, line breaks and cells into the rows of `out`, and return how many there are."""
    size, count, start = len(data), 0, 0
    while start < size and count < len(out):
        at, cells, breaks, broken = start, 1, 1, False
        while at < size:
            byte = data[np.uint64(at)]
            cells += byte == delimiter
            if byte <= _QUOTE:
                if byte == _LF or byte == _CR:  # noqa: SIM109
                    break
                if byte == _QUOTE and delimiter != NO_DELIMITER and (at == start or data[at - 1] == delimiter):
                    close, inside = _closing_quote(data, at, delimiter, final) if not broken else (at, 0)
                    if close == _UNFINISHED:
                        return count
                    broken |= close == _UNCLOSED
                    at, breaks = max(at, close), breaks + inside
            at += 1
        if at == size or (at == size - 1 and data[at] == _CR and not final):
            return count
        first = start
        while first < at and (
            data[first] == delimiter or data[first] == _SPACE or data[first] == _TAB or data[first] == _QUOTE
        ):
            first += 1
        if at - start > MAX_RECORD_BYTES:
            cells = TOO_LONG
        elif broken or first == at:
            cells = BAD_QUOTE if broken else BLANK
        start = at + (2 if data[at] == _CR and at + 1 < size and data[at + 1] == _LF else 1)
        out[count, 0], out[count, 1], out[count, 2] = start, breaks, cells
        count += 1
    return count


def split(chunks: Iterator[bytes], delimiter: int = NO_DELIMITER) -> Iterator[tuple[Records, int]]:
    """Yield the records that are not blank, and the number of the line after them. With a delimiter, quotes count.

    Records that more text could have changed come last, and on their own.
    """
    line, rest, overlong = 1, b"", False
    out = np.empty((2**16, 3), np.int32)
    for chunk in _ended(chunks):
        data, final = rest + chunk, not chunk
        size = len(data)
        if final and data[-1:] not in b"\r\n":
            data += b"\n"
        start = 0
        while count := _scan(view := np.frombuffer(data, np.uint8)[start:], delimiter, final, out):
            ends, breaks, cells = out[:count].T.copy()
            buffers = [None, pa.py_buffer(np.append(np.int32(0), ends.clip(max=size - start))), pa.py_buffer(view)]
            lines = line + np.append(0, breaks.cumsum())
            if overlong:
                cells[0], overlong = TOO_LONG, False
            records = Records(pa.Array.from_buffers(pa.binary(), count, buffers), lines[:-1], cells)
            start, line = start + int(ends[-1]), int(lines[-1])
            yield (records if cells.all() else records.take(np.flatnonzero(cells))), line
        rest = data[start:]
        if len(rest) > 2 * MAX_RECORD_BYTES:  # Keep only a stub, and an end that may be half of a CRLF.
            line += rest.count(b"\n")
            rest, overlong = b"x" + rest[-1:].strip(b'"\n'), True


def _ended(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The chunks without a byte-order mark, then an empty one."""
    for number, chunk in enumerate(chunks):
        if chunk := chunk if number else chunk.removeprefix(BOM):
            yield chunk
    yield b""
