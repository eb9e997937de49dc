"""Which row a record is: a new one, a mended one, or the same one again."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tlstream.store.waiting.columns import NO_ROW, with_columns
from tlstream.store.waiting.room import WaitingRoom

_STORED = np.dtype([("row", "u8"), ("fingerprint", "u8"), ("reused", "?"), ("at", "i8")])


@dataclass
class Identities:
    """For each record, how it stands to the one before it under its id."""

    rows: pa.Table
    reused: np.ndarray
    mended: np.ndarray
    repeated: np.ndarray
    previous_at: np.ndarray


def identify(room: WaitingRoom, rows: pa.Table, mends: np.ndarray, may_repeat: np.ndarray) -> Identities:
    """Give each record its row number. One that `mends`, or is just like the last under its id, takes that one's."""
    order = np.flatnonzero(may_repeat)[np.argsort(rows["key"].to_numpy()[may_repeat], kind="stable")]
    keys, prints, at = (rows[name].to_numpy()[order] for name in ("key", "fingerprint", "at"))
    first, places = np.r_[True, keys[1:] != keys[:-1]], np.arange(len(keys))
    stored = _latest(room, keys[first])[np.cumsum(first) - 1]

    def previous(name: str, values: np.ndarray) -> np.ndarray:
        return np.where(first, stored[name], np.roll(values, 1))

    follows = ~first | (stored["row"] != NO_ROW)
    repeated = follows & (prints == previous("fingerprint", prints))
    inherits = repeated | (follows & mends[order])
    numbers = np.where(inherits, stored["row"], prints)[np.maximum.accumulate(np.where(first | ~inherits, places, 0))]
    reused = follows & (numbers != previous("row", numbers))
    since_first = np.maximum.accumulate(np.where(reused, places, -1)) >= np.maximum.accumulate(places * first)

    def placed(values: np.ndarray, others: np.ndarray | None = None) -> np.ndarray:
        column = np.zeros(len(rows), values.dtype) if others is None else others.copy()
        column[order] = values
        return column

    rows = with_columns(
        rows, row=placed(numbers, rows["row"].to_numpy()), reused=placed(stored["reused"] | since_first)
    )
    return Identities(rows, *map(placed, (reused, follows & ~reused & ~repeated, repeated, previous("at", at))))


def _latest(room: WaitingRoom, keys: np.ndarray) -> np.ndarray:
    stored = np.zeros(len(keys), _STORED)
    found, labels = room.labels.find(keys, ["row"])
    if labels:
        # All that is left of a row that has been evicted.
        stored["row"][found] = stored["fingerprint"][found] = labels["row"].to_numpy()
    found, rows = room.all_rows().find(keys, list(_STORED.names or ()))
    for name in rows.column_names if rows else ():
        stored[name][found] = rows[name].to_numpy()  # type: ignore[index]
    return stored


def rows_as_of(room: WaitingRoom, labels: pa.Table, otherwise: np.ndarray) -> np.ndarray:
    """For labels from a topic, the latest row that had been sent under each one's id when it was.

    Topics and partitions are read in no order, so where an id has named several rows, only timestamps can tell.
    """
    rows, keys = otherwise.copy(), labels["key"].to_numpy()
    timed = np.flatnonzero(labels["sent"].to_numpy() > 0)
    found, latest = room.all_rows().find(keys[timed], ["reused", "timed"])
    if not latest or not len(asked := timed[found[latest["reused"].to_numpy() & latest["timed"].to_numpy()]]):
        return rows
    sent = room.all_rows().history(keys[asked], ["key", "row", "at"])
    assert sent
    key, at = (np.r_[sent[name].to_numpy(), labels[name].to_numpy()[asked]] for name in ("key", "at"))
    order = np.lexsort((at, key))
    is_label = order >= len(sent)
    last_row = np.maximum.accumulate(np.where(is_label, -1, np.arange(len(order))))
    met = is_label & (last_row >= 0) & (key[order[last_row]] == key[order])
    rows[asked[order[met] - len(sent)]] = sent["row"].to_numpy()[order[last_row[met]]]
    return rows
