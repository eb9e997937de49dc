"""LIBSVM text: a label, then index:value pairs. It becomes the columns `label`, `indices` and `values`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tlstream.io.files.lines import Records, as_bytes
from tlstream.io.files.location import Location
from tlstream.io.files.options import ReadOptions
from tlstream.io.files.text import Decoded, TextFile
from tlstream.tables import values
from tlstream.tables.encoders.sparse import LIBSVM_COLUMNS


class LibsvmFile(TextFile):
    typed = False

    def __init__(self, location: Location, options: ReadOptions, turn: int, first: bytes) -> None:
        super().__init__(location, options, turn, list(LIBSVM_COLUMNS), first.count(b":") + 1)

    def _decode(self, records: Records) -> Decoded:
        text = records.text.view(pa.string())
        raw = as_bytes(text).to_pybytes() if len(text) else b""
        if b"#" in raw or b"qid:" in raw:
            text = pc.replace_substring_regex(text, r"#.*|\bqid:\S*", "")
        text = pc.ascii_trim_whitespace(text)
        rows = np.flatnonzero(pc.binary_length(text).to_numpy())
        tokens = pc.ascii_split_whitespace(text if len(rows) == len(text) else text.take(rows))
        halves = pc.split_pattern(tokens.values, ":")
        firsts, starts, pieces = tokens.offsets.to_numpy(), halves.offsets.to_numpy(), halves.values
        paired = np.diff(starts) == 2
        labelled = np.diff(starts)[firsts[:-1]] == 1  # A row to predict may have no label.
        labels = pieces.take(pa.array(starts[firsts[:-1]], mask=~labelled))
        places = starts[:-1][paired]
        indices, numbers = values.numbers(pieces.take(places)), values.numbers(pieces.take(places + 1))
        offsets = np.append(0, paired.cumsum())[firsts].astype(np.int32)
        sound = np.diff(offsets) + labelled == np.diff(firsts)
        usable = (indices >= 0) & (indices < 2**53) & (indices == np.floor(indices)) & np.isfinite(numbers)
        sound[np.searchsorted(offsets, np.flatnonzero(~usable), "right") - 1] = False
        lists = (
            pa.ListArray.from_arrays(offsets, part) for part in (np.where(usable, indices, 0).astype(int), numbers)
        )
        table = pa.table([labels, *lists], LIBSVM_COLUMNS)
        rejects = [(row, "not a label followed by index:value pairs") for row in rows[~sound].tolist()]
        return Decoded(table.filter(sound) if rejects else table, rows[sound], rejects)
