"""Columns of categories, and the ids and free text that look like them."""

from collections import Counter

import pyarrow as pa

from tlstream.tables import values
from tlstream.tables.encoders.columns import Category
from tlstream.tables.inference.readings import (
    ENOUGH_ROWS,
    Column,
    Reading,
    Verdict,
)
from tlstream.tables.left_out import CONSTANT, EMPTY, FREE_TEXT, ID_LIKE
from tlstream.tables.limits import MAX_CATEGORIES

DISTINCT_CODES, DISTINCT_PHRASES = 0.8, 0.6
"""With more different values than this share of the rows, few rows have a value that another row has taught."""

PHRASE_SPACES = 3
"""Names of people and places have fewer spaces on average, and sentences more."""


def category(column: Column) -> Verdict:
    counts = _in_one_case([_word_counts(part) for part in column.parts])
    rows = counts.total()
    if column.may_be_left_out:
        if not counts or (len(counts) == 1 and rows == sum(map(len, column.parts))):
            return CONSTANT if counts else EMPTY
        prose = sum(word.count(" ") for word in counts) >= PHRASE_SPACES * len(counts)
        if len(counts) > max(ENOUGH_ROWS - 1, rows * (DISTINCT_PHRASES if prose else DISTINCT_CODES)):
            return FREE_TEXT if prose else ID_LIKE
    usual = sorted(counts, key=lambda word: (-counts[word], word))[:MAX_CATEGORIES]
    return Reading(Category(column.name, sorted(usual, key=lambda word: (values.folded(word), word))))


def _word_counts(part: pa.Array) -> Counter[str]:
    counts: Counter[str] = Counter()
    tally = values.present(values.text(part)).drop_null().value_counts()
    for word, count in zip(tally.field("values").to_pylist(), tally.field("counts").to_pylist(), strict=True):
        counts[values.canonical(word)] += count
    return counts


def _in_one_case(samples: list[Counter[str]]) -> Counter[str]:
    """Join the words that differ only in case, unless one input tells short codes such as Aa and aa apart that way."""
    codes = ([word.casefold() for word in sample if len(word) <= 2] for sample in samples)
    if any(len(set(folded)) < len(folded) for folded in codes):
        return sum(samples, Counter())
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for sample in samples:
        for word, count in sample.most_common():
            counts[spellings.setdefault(values.folded(word), word)] += count
    return counts
