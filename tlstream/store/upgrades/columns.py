"""Rows of formats 1 and 2 had their gaps filled, and their categories as 0/1 columns. Both can be undone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tlstream.store.upgrades.estimators import converted
from tlstream.store.upgrades.plain import Old
from tlstream.tables.encoders import dates
from tlstream.tables.encoders.columns import Category, Date, Numbers
from tlstream.tables.encoders.features import Features
from tlstream.tables.encoders.lists import Vector
from tlstream.tables.roles import Roles
from tlstream.tables.schema import Schema
from tlstream.transfer.features.design import Design

BUCKETS = 8
"""How many columns a category's unknown values shared."""
WEEKDAYS, HOURS, HOUR = 7, 24, 3600
TYPED_DECIMALS = 6
"""A mean with no more decimals than this may also be a value that somebody typed."""
AS_IT_IS, GAP = np.nan, np.inf
"""The codes by which a `Design` copies a column, and flags its gaps."""


class Block(NamedTuple):
    """The old columns of one encoder."""

    encoder: Any
    """Today's."""
    outputs: list[tuple[int, float, float]]
    """For each old column, as in a `Design`: which of the block's new columns it reads, its code and its fill."""
    decode: Callable[[np.ndarray], np.ndarray]
    """From the old columns to the new."""


class Encoding:
    """An old `schema` in today's form, and the way between its rows and today's.

    Sparse entries, which come last, stay as they are. So do all the columns of a model without a schema.
    """

    def __init__(self, old: Old | None) -> None:
        self.blocks: list[Block] = []
        self.schema: Schema | None = None
        if old is not None:
            features = old["features"]
            self.blocks = [_BLOCKS[column.name](column) for column in (features["numbers"], *features["others"])]
            numbers, *others = (block.encoder for block in self.blocks)
            entries = features["entries"] and _without(features["entries"], "binary")
            outcomes = converted(old["outcomes"])
            encoders = Features(numbers, others, entries)
            self.schema = Schema(
                Roles(**old["roles"]), encoders, outcomes, old["columns"], old["left_out"], old["layout"]
            )

    def rows(self, X: Any) -> Any:
        """Old rows as `schema` would encode them."""
        edges = np.cumsum([len(block.outputs) for block in self.blocks], dtype=int)
        if X is None or not edges.any():
            return X
        old, rest = X[:, : edges[-1]], X[:, edges[-1] :]
        pieces = np.split(old.toarray() if sparse.issparse(X) else old, edges[:-1], axis=1)
        new = np.hstack([block.decode(piece) for block, piece in zip(self.blocks, pieces, strict=True)])
        return sparse.hstack([sparse.csr_matrix(new), rest], "csr") if sparse.issparse(X) else np.hstack([new, rest])

    def design(self, width: int) -> Design:
        """The design that gives the `width` old columns back, so that an old SVM sees what it was trained on."""
        outputs: list[tuple[int, float, float]] = []
        first = 0
        for block in self.blocks:
            outputs += [(first + column, code, fill) for column, code, fill in block.outputs]
            first += block.decode(np.empty((0, len(block.outputs)))).shape[1]
        outputs += [(first + column, AS_IT_IS, 0.0) for column in range(width - len(outputs))]
        columns, codes, fills = np.array(outputs, float).T.copy()
        return Design(columns.astype(np.int64), codes, fills)


def _without(old: Old, dropped: str) -> Any:
    return converted(Old(old.name, {name: value for name, value in old.items() if name != dropped}))


def _filled(X: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The cells that hold their column's mean, where that can only have stood for a gap."""
    return (means == X) & (means != means.round(TYPED_DECIMALS))


def _numbers(old: Old) -> Block:
    """The numbers, then a flag for each column in which gaps were usual."""
    means, flagged = old["means"], old["flagged"]

    def decode(X: np.ndarray) -> np.ndarray:
        numbers = X[:, : len(means)]
        gaps = _filled(numbers, means)
        gaps[:, flagged] = X[:, len(means) :] > 0.5
        return np.where(gaps, np.nan, numbers)

    outputs = [(column, AS_IT_IS, mean) for column, mean in enumerate(means)]
    outputs += [(column, GAP, 1.0) for column in flagged]
    return Block(Numbers(old["names"], old["binary"], old.get("units", {})), outputs, decode)


def _category(old: Old) -> Block:
    """A column for each known value, then the shared ones, then one for a gap."""
    slots = [*old["known"], *(f"(other {number + 1})" for number in range(BUCKETS))]
    codes = np.append(np.arange(len(slots)), np.nan)
    outputs = [*((0, float(code), 0.0) for code in range(len(slots))), (0, GAP, 1.0)]
    return Block(Category(old["name"], slots, buckets=BUCKETS), outputs, lambda X: codes[X.argmax(axis=1), None])


def _date(old: Old) -> Block:
    """A column for each weekday, then the sine and cosine of the whole hour. A gap was all zeros."""
    parts = ["weekday"] * old["weekdays"] + ["hour", "morning", "night"] * old["hours"]

    def decode(X: np.ndarray) -> np.ndarray:
        days = X[:, :WEEKDAYS].argmax(axis=1) if old["weekdays"] else np.zeros(len(X), int)
        hours = np.rint(np.arctan2(X[:, -2], X[:, -1]) * HOURS / (2 * np.pi)) % HOURS * old["hours"]
        seconds = (dates.on_weekday(days) + HOUR * hours).astype(np.int64)
        new = np.column_stack([dates.PARTS[part](seconds) for part in parts])
        return np.where((np.abs(X) > 0.5).any(axis=1, keepdims=True), new, np.nan)

    outputs = [(0, float(day), 0.0) for day in range(WEEKDAYS * old["weekdays"])]
    outputs += [(parts.index(part), AS_IT_IS, 0.0) for part in ("morning", "night") if part in parts]
    return Block(Date(old["name"], old["order"], parts, step=HOUR), outputs, decode)


def _vector(old: Old) -> Block:
    means = old["means"]
    outputs = [(column, AS_IT_IS, mean) for column, mean in enumerate(means)]
    return Block(Vector(old["name"], len(means)), outputs, lambda X: np.where(_filled(X, means), np.nan, X))


_BLOCKS = {"NumberColumns": _numbers, "CategoryColumn": _category, "DateColumn": _date, "VectorColumn": _vector}
