"""The labelled target rows of formats 1 and 2. A model held its latest few thousand, and its SVM the others."""

from typing import Any

import numpy as np

from tlstream.store.upgrades.columns import Encoding
from tlstream.store.upgrades.plain import Old
from tlstream.store.upgrades.recovery import Recovered, recover
from tlstream.transfer.labels.log import LabelBatch, LabelLog, fingerprints


def _held(table: Old) -> LabelBatch:
    blocks = [LabelBatch(**block, weight=np.ones(len(block["y"]))) for block in table["blocks"]]
    return LabelBatch.join(blocks) if blocks else LabelBatch.empty()


def fill_log(log: LabelLog, table: Old, encoding: Encoding, forgotten: LabelBatch | None) -> None:
    log.count = log.next_serial = table["count"]
    log.fades = table["fades"]
    if parts := list(filter(None, [forgotten, _held(table)])):
        rows = LabelBatch.join(parts)
        rows = rows[np.argsort(rows.serial)]
        rows.X = encoding.rows(rows.X)
        log.blocks = [rows]


def forgotten_labels(teacher: Old, table: Old) -> LabelBatch | None:
    """Rows, in their old columns, whose weights let them stand for all the labels that `table` no longer holds."""
    held, summary = _held(table), teacher["summary"]
    free = np.setdiff1d(np.arange(table["count"]), held.serial)
    if summary is None or not len(free):
        return None
    X, y, weights = recover(summary, held.X) if table["by_class"] else _from_pool(summary["pool"], held.X)
    rows = LabelBatch.of(X, y, None, None, weights)[-len(free) :]
    if not len(rows):
        return None
    # Their order is known, and their places in it nearly so, which is enough to tell which came before a drift.
    rows.serial = free[np.arange(len(rows)) * len(free) // len(rows)]
    rows.weight = rows.weight * len(free) / rows.weight.sum()
    return rows


def _from_pool(pool: Old, held: Any) -> Recovered:
    others = np.flatnonzero(~np.isin(fingerprints(pool["X"]), fingerprints(held)))
    return Recovered(pool["X"][others], pool["y"][others], np.ones(len(others)))
