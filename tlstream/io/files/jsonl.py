"""JSON Lines: one object on each line."""

from tlstream.io.files.lines import Records
from tlstream.io.files.location import Location
from tlstream.io.files.options import ReadOptions
from tlstream.io.files.text import Decoded, TextFile
from tlstream.tables.records import parse_records


class JsonLinesFile(TextFile):
    def __init__(self, location: Location, options: ReadOptions, turn: int, first: bytes) -> None:
        super().__init__(location, options, turn, None, first.count(b",") + 1)

    def _decode(self, records: Records) -> Decoded:
        return Decoded(*parse_records(records.text.to_pylist()))
