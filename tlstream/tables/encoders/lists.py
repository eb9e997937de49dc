"""Columns that hold a list of numbers in each row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tlstream.tables import kinds, values
from tlstream.tables.limits import MAX_MAGNITUDE


def number_lists(column: values.Column) -> tuple[np.ndarray, np.ndarray]:
    """The length of each row's list (0 for a gap, -1 for what is no list), and the numbers of all, end to end.

    >>> [part.tolist() for part in number_lists(pa.array(["[1, 2]", None, "x", "[3. 4.]"]))]
    [[2, 0, -1, 2], [1.0, 2.0, 3.0, 4.0]]
    """
    array = values.plain(column)
    wrong = np.zeros(len(array), bool)
    if not values.is_list(array.type):
        strings = values.present(values.text(array))
        bracketed = pc.and_(pc.starts_with(strings, "["), pc.ends_with(strings, "]"))
        wrong = values.mask(pc.invert(bracketed))
        inner = pc.ascii_trim_whitespace(pc.replace_substring(pc.utf8_slice_codeunits(strings, 1, -1), ",", " "))
        array = pc.ascii_split_whitespace(pc.if_else(pc.and_(bracketed, pc.not_equal(inner, "")), inner, None))
    lengths = pc.list_value_length(array).fill_null(0).to_numpy()
    return np.where(wrong, -1, lengths), values.numbers(array.flatten())


class Vector:
    """A list of numbers of one length, such as an embedding."""

    def __init__(self, name: str, width: int) -> None:
        self.name, self.width = name, width

    @property
    def fault(self) -> str:
        return f"is not a list of {self.width} finite numbers"

    @property
    def features(self) -> list[str]:
        return [f"{self.name}[{place}]" for place in range(self.width)]

    @property
    def kinds(self) -> list[int]:
        return [kinds.NUMBER] * self.width

    def fill(self, column: values.Column, out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lengths, numbers = number_lists(column)
        whole = lengths == self.width
        if not whole.all():
            numbers = numbers[np.repeat(whole, np.maximum(lengths, 0))]
        out[~whole] = np.nan
        out[whole] = numbers.reshape(-1, self.width)
        wild = np.abs(out) > MAX_MAGNITUDE
        bad = ~whole & (lengths != 0)
        if wild.any():
            bad |= wild.any(axis=1)
            out[wild] = np.nan
        return lengths == 0, bad

    def describe(self, X: np.ndarray) -> pa.Array:
        return pa.array([None if np.isnan(row).all() else row for row in X], pa.list_(pa.float64()))
