"""What the text formats share: records are found first, and only those that are needed are decoded.

A position is the number of a record's first line, from 1.
"""

import sys
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tlstream.errors import InputError
from tlstream.io.blocks import Block, Reject
from tlstream.io.files import lines
from tlstream.io.files.base import FileInput, Mark
from tlstream.io.files.lines import Records
from tlstream.io.files.location import Location
from tlstream.io.files.sharding import EvenSample, Share
from tlstream.io.files.writers import is_being_written
from tlstream.tables.limits import MAX_RECORD_BYTES

_BLOCK_BYTES = 2**24
"""A block of long records ends early, to bound its memory."""

_SCANNED_BYTES = 2**28
"""A larger file is sampled through windows, if it can be read from the middle."""

_WINDOWS, _WINDOW_BYTES = 512, 2**16
"""32 MiB in all: enough rows for a sample, from enough places to meet each class of a sorted file."""

_FAULTS = {
    lines.BAD_QUOTE: "a quote is never closed",
    lines.TOO_LONG: f"longer than {MAX_RECORD_BYTES >> 20} MiB",
    lines.FOOTER: "totals or a note below the table",
}

Scan = Iterator[tuple[Records, int]]
"""Some records at a time, each time with the number of the line after them."""


class Decoded(NamedTuple):
    table: pa.Table
    origins: np.ndarray
    """The record that each row came from."""
    rejects: list[tuple[int, str]]


def chunks(location: Location, encoding: str, limit: int | None = None) -> Iterator[bytes]:
    """The file as UTF-8, up to `limit` bytes of that."""
    with location.stream() as raw:
        stream = raw if encoding in ("utf-8", "utf-8-sig") else pa.transcoding_input_stream(raw, encoding, "utf-8")
        yield from limited(stream, limit)


def limited(stream: Any, limit: int | None) -> Iterator[bytes]:
    left = sys.maxsize if limit is None else limit
    while chunk := stream.read(min(left, lines.CHUNK_BYTES)):
        left -= len(chunk)
        yield chunk


def not_utf8(text: pa.Array) -> list[int]:
    """The records that are not UTF-8."""
    try:
        text.cast(pa.string())
    except pa.ArrowInvalid:
        records = enumerate(text.to_pylist())
        return [row for row, record in records if record.decode(errors="ignore").encode() != record]
    return []


class TextFile(FileInput):
    delimiter = lines.NO_DELIMITER
    first_line = 1
    """Where the rows start, below any title and header."""

    @abstractmethod
    def _decode(self, records: Records) -> Decoded: ...

    def _chunks(self, limit: int | None = None) -> Iterator[bytes]:
        return chunks(self.location, self.options.encoding, limit)

    def _content(self) -> Iterator[bytes]:
        return self._chunks()

    def _line_breaks(self, chunk: bytes) -> int:
        return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))) or chunk.count(b"\r")

    def _positions(self, line_breaks: int) -> int:
        return line_breaks

    def _may_grow(self, earlier: Mark, last: bytes, following: bytes) -> bool:
        return "unfinished" in earlier or last in b"\r\n" or following in b"\r\n"

    def _unfinished(self, mark: Mark, last: bytes) -> int | None:
        if last in b"\r\n":
            return None
        ((records, _),) = deque(self._records(mark["bytes"]), 1)
        if len(records.lines) and (self._is_partly_written(records) or self.location.stamp() != mark["stamp"]):
            return int(records.lines[0])
        return int(records.lines[-1]) if self._block(records.last(1), (0, 0)).rejects else None

    def _is_partly_written(self, records: Records) -> bool:
        """Whether a writer is in the middle of these records. Many finished files lack the last line ending too."""
        cut = len(records.lines) > 0 and not records.text[-1].as_py().endswith((b"\r", b"\n"))
        return cut and self.location.is_local and is_being_written(self.location.uri)

    def _with_footer(self, scan: Scan, limit: int | None) -> Scan:
        """The scan of the file's first `limit` bytes, with the records below its table noted as `FOOTER`."""
        return scan

    def _records(self, limit: int | None = None) -> Scan:
        for records, end in lines.split(self._chunks(limit), self.delimiter):
            yield records.part(int(np.searchsorted(records.lines, self.first_line)), len(records.lines)), end

    def _windows(self) -> Scan:
        """Records from evenly spaced places. One that is cut, or begins inside quotes, is at worst a bad row."""
        with self.location.seekable() as file:
            for start in np.linspace(0, file.size() - _WINDOW_BYTES, _WINDOWS).astype(int).tolist():
                window, size = b"", _WINDOW_BYTES
                while window.count(b"\n") + window.count(b"\r") < 6 and size <= MAX_RECORD_BYTES:
                    window, size = file.read_at(size, start), 4 * size
                for records, end in lines.split(iter([window[: max(map(window.rfind, b"\r\n")) + 1]]), self.delimiter):
                    skipped = np.searchsorted(records.lines, 2 if start else self.first_line)
                    yield records.part(int(skipped), len(records.lines)), end

    def _sample(self, rows: int) -> pa.Table:
        plain = not self.location.compression and self.options.encoding == "utf-8"
        draw, first = EvenSample(rows), 0
        kept = [Records(pa.array([], pa.binary()), np.empty(0, int), np.empty(0, np.int32))]
        scan = self._windows() if plain and self.location.stamp()[0] > _SCANNED_BYTES else self._records()
        for records, _ in self._with_footer((part for part in scan if not self._is_partly_written(part[0])), None):
            kept.append(records.take(draw.offer(first, len(records.lines))))
            first += len(records.lines)
            if draw.crowded:
                kept = [lines.joined(kept).take(draw.thin())]
            while sum(part.text.nbytes for part in kept) > _SCANNED_BYTES:
                draw.size = max(1, len(draw.keys) // 2)
                kept = [lines.joined(kept).take(draw.thin())]
        block = self._block(lines.joined(kept).take(draw.thin()), (0, 0))
        if block.rejects and not len(block.table):
            line, reason = block.rejects[0]
            raise InputError(f"{self.label} has no row that can be read (line {line}: {reason})")
        return block.table

    def _blocks(self, share: Share, mark: Mark) -> Iterator[Block]:
        """A block's span reaches up to the next block's first record, so the spans of all lanes tile the file."""
        first, start, stop, current = 0, 1, 1, 0
        held: list[Records] = []
        cut = mark.get("unfinished", sys.maxsize)
        whole = ((records.before(cut), min(end, cut)) for records, end in self._records(mark["bytes"]))
        for records, end in self._with_footer(whole, mark["bytes"]):
            for block, low, high in share.cuts(first, len(records.lines)):
                if block != current or sum(part.text.nbytes for part in held) > _BLOCK_BYTES:
                    stop = int(records.lines[low])
                    yield from self._unread_blocks(held, share, start, stop)
                    held, start, current = [], stop, block
                if share.owns(block):
                    held.append(records.part(low, high))
            first, stop = first + len(records.lines), end
        yield from self._unread_blocks(held, share, start, stop)

    def _unread_blocks(self, held: list[Records], share: Share, start: int, stop: int) -> Iterator[Block]:
        if held and (spans := share.unread(start, stop)):
            records = lines.joined(held) if len(held) > 1 else held[0]
            for span in spans:
                yield self._block(records.part(*np.searchsorted(records.lines, span).tolist()), span)

    def _block(self, records: Records, span: tuple[int, int]) -> Block:
        faults = {row: _FAULTS[records.cells[row]] for row in np.flatnonzero(records.cells < 0).tolist()}
        faults = dict.fromkeys(not_utf8(records.text), "not UTF-8 text (see --encoding)") | faults
        sound = np.delete(np.arange(len(records.lines)), list(faults))
        table, origins, refused = self._decode(records.take(sound) if faults else records)
        rejects = sorted([*faults.items(), *((int(sound[row]), reason) for row, reason in refused)])
        positions = records.lines[sound[origins]]
        within = np.arange(len(positions)) - np.searchsorted(positions, positions) if span[1] else np.zeros(0)
        found = [Reject(int(records.lines[row]), reason) for row, reason in rejects]
        return Block(self.name, span, table, positions, found, within if within.any() else None)
