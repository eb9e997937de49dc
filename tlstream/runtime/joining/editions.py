"""A file of labels that has been saved again: only what changed in it is news."""

import numpy as np
import pyarrow as pa

from tlstream.store.waiting.columns import NO_ROW, Rank, differ, label_values, with_columns
from tlstream.store.waiting.room import WaitingRoom
from tlstream.tables.keys import last_of_each

AGREEMENT_OF_AN_EDIT = 0.5
"""Cohen's kappa between two editions. An edit leaves it near 1, or near -1; labels of other rows, near 0."""


def revise(room: WaitingRoom, before: pa.Table | None, now: pa.Table, since: int) -> tuple[pa.Table, np.ndarray]:
    """`now`, with each label that was in the file `before` tied to the row that it had; and which are news.

    Rows that arrived `since` that time came in the same run as the file.
    """
    if not before or not len(now):
        return now, np.ones(len(now), bool)
    before = _with_rows(room, before)
    _, old, new = np.intersect1d(_numbered(before), _numbered(now), assume_unique=True, return_indices=True)
    keys, rows = now["key"].to_numpy(), now["row"].to_numpy().copy()
    latest, had = room.named_by(keys), before["row"].to_numpy()[old]
    rows = np.where(rows == NO_ROW, latest, rows)
    superseded = had != rows[new]
    was, reused = label_values(before)[old[superseded]], with_columns(now, row=rows).take(new[superseded])
    same_ids = 2 * np.isin(keys, before["key"].to_numpy()).sum() > len(now)
    if not reused or (same_ids and _is_an_edit(room, was, reused, since)):
        rows[new] = had
    now = with_columns(now, row=rows)

    last_before, last_now = (table.take(last_of_each(_subjects(table))) for table in (before, now))
    _, old, new = np.intersect1d(_subjects(last_before), _subjects(last_now), assume_unique=True, return_indices=True)
    news, places = np.zeros(len(now), bool), last_of_each(_subjects(now))
    news[places] = True
    news[places[new]] = differ(label_values(last_now)[new], label_values(last_before)[old])
    return now, news


def _with_rows(room: WaitingRoom, labels: pa.Table) -> pa.Table:
    """A label that was read before any row of its id went to the first that came."""
    keys, rows = labels["key"].to_numpy(), labels["row"].to_numpy().copy()
    early = np.flatnonzero(rows == NO_ROW)
    if met := room.labels.history(keys[early], ["key", "row"]):
        known, first = np.unique(met["key"].to_numpy(), return_index=True)
        early = early[np.isin(keys[early], known)]
        rows[early] = met["row"].to_numpy()[first[np.searchsorted(known, keys[early])]]
    return with_columns(labels, row=rows)


def _numbered(labels: pa.Table) -> np.ndarray:
    """Keys, made distinct: an id's second label in a file answers to its second in the next edition."""
    keys = labels["key"].to_numpy()
    order = np.argsort(keys, kind="stable")
    repeat = np.empty(len(keys), np.uint64)
    repeat[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return keys + repeat


def _subjects(labels: pa.Table) -> np.ndarray:
    """What each label is about: its row, or its id while that names none."""
    return np.where(labels["row"].to_numpy() == NO_ROW, labels["key"].to_numpy(), labels["row"].to_numpy())


def _is_an_edit(room: WaitingRoom, was: np.ndarray, labels: pa.Table, since: int) -> bool:
    """Whether labels whose ids have been reused still speak of the old rows, or are today's under an old file name.

    `labels` name today's rows, and `was` is what the file said before under the same ids.
    """
    y, keys, rows = label_values(labels), labels["key"].to_numpy(), labels["row"].to_numpy()
    if (room.ranks(rows) > Rank.ASSUMED).mean() > 0.5:
        return True
    changed, (_, today) = differ(y, was), room.fetch(keys, rows, ["at"])
    if changed.sum() <= 1 and not (today and (today["at"].to_numpy() >= since).all()):
        return True
    codes = np.unique(np.concatenate([was, y]), axis=0 if y.ndim > 1 else None, return_inverse=True)[1].reshape(2, -1)
    chance = np.prod([np.bincount(side, minlength=codes.max() + 1) / len(y) for side in codes], axis=0).sum()
    # Kappa cannot reach -1 where one class is rare, so turning every label over is told apart.
    turned_over = changed.all() and codes.max() == 1
    return bool(turned_over or abs(1 - chance - changed.mean()) > AGREEMENT_OF_AN_EDIT * (1 - chance))
