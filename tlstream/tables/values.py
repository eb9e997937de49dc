"""Read an Arrow column of any type as numbers or as text. A value means the same whatever format carried it."""

import json
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "\\n", "?"}
    | {"none", "nil", "missing", "-", "--", "–", "—", "."}
)
"""The spellings of a missing value, in lower case."""

TRUTHS = {"true": True, "false": False}
NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
"""Each of Arrow's units of time in a second."""

SCALES = {"k": 3, "m": 6, "mn": 6, "mm": 6, "b": 9, "bn": 9}
"""The powers of ten that letters after an amount stand for."""

SCALED = "K, M or B"
"""In place of a unit, for amounts that have those letters and no currency sign."""

_MISSING = pa.array(sorted(MISSING))
_ANSWERS = pa.array(["false", "true", "no", "yes"])
_NO_TEXT = pa.scalar(None, pa.string())
_TO_FLOATS = pc.CastOptions.unsafe(pa.float64())
_WHOLE = re.compile(r"([-+]?[0-9]+)(?:\.0+)?")
_POINT_ZERO = r"^(-?[0-9]+)\.0$"

UNTYPED = {b"tlstream.untyped": b""}
"""Metadata for a column that is text only because its format has no types."""

Column: TypeAlias = pa.Array | pa.ChunkedArray


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def plain(column: Column) -> pa.Array:
    """One contiguous array, without the wrappers that change only how values are stored."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(column, pa.ExtensionArray):
        return plain(column.storage)
    if isinstance(column, pa.DictionaryArray):
        return plain(column.dictionary).take(column.indices)
    return column.cast(pa.string()) if isinstance(column, pa.LargeStringArray | pa.StringViewArray) else column


def floats(array: pa.Array) -> np.ndarray:
    """A column that Arrow can cast to numbers, with NaN for null. It may be read-only."""
    return pc.call_function("cast", [array], _TO_FLOATS).to_numpy(zero_copy_only=False)


def mask(array: pa.Array) -> np.ndarray:
    """A boolean column as a NumPy mask, in which null is false."""
    return (array.fill_null(False) if array.null_count else array).to_numpy(zero_copy_only=False)


def text(column: Column) -> pa.Array:
    """Any column as strings: 7.0 gives "7", NaN gives null, and a list gives its JSON.

    >>> text(pa.array([7.0, 0.5, float("nan")])).to_pylist()
    ['7', '0.5', None]
    """
    array = plain(column)
    if isinstance(array, pa.StringArray):
        return array
    if pa.types.is_floating(array.type):
        values = floats(array)
        whole = (np.abs(values) < 2.0**63) & (values == np.rint(values))
        digits = pa.array(np.where(whole, values, 0).astype(np.int64), mask=np.isnan(values)).cast(pa.string())
        return digits if whole.all() else pc.if_else(whole | np.isnan(values), digits, array.cast(pa.string()))
    with suppress(pa.ArrowException):
        return array.cast(pa.string())
    try:
        items = [item.hex() if isinstance(item, bytes) else as_text(item) for item in array.to_pylist()]
    except (ValueError, OverflowError):  # Times that Python cannot hold.
        items = ["(unreadable)" if valid else None for valid in mask(array.is_valid())]
    return pa.array(items, pa.string())


def as_text(item: Any) -> str | None:
    if item is None or isinstance(item, str):
        return item
    if isinstance(item, bool | list | dict | np.ndarray):
        return json.dumps(item.tolist() if isinstance(item, np.ndarray) else item, default=str, separators=(",", ":"))
    return str(item)


def present(strings: pa.Array) -> pa.Array:
    """Strings without the space around them, and with null for each spelling of a missing value."""
    trimmed = pc.utf8_trim_whitespace(strings)
    return pc.if_else(pc.is_in(pc.ascii_lower(trimmed), _MISSING), _NO_TEXT, trimmed)


def numbers(column: Column, truths: bool = False) -> np.ndarray:
    """A column as floats: NaN where a value is missing, infinity where it is no number. `truths` admits booleans.

    >>> numbers(pa.array(["1.5", " 2 ", "N/A", "abc", "50%", "$56.7M"])).tolist()
    [1.5, 2.0, nan, inf, 0.5, 56700000.0]
    """
    strings = array = plain(column)
    if not isinstance(array, pa.StringArray):
        if is_number(array.type) or (truths and pa.types.is_boolean(array.type)):
            return floats(array)
        if pa.types.is_duration(array.type):
            return floats(array.cast(pa.int64())) / TICKS[array.type.unit]
        strings = text(array)
    try:
        return floats(strings)
    except pa.ArrowInvalid:
        strings = present(strings)
    try:
        return floats(strings)
    except pa.ArrowInvalid:
        return by_distinct(strings, lambda distinct: _dressed_numbers(distinct, truths))


def _dressed_numbers(strings: pa.Array, truths: bool) -> np.ndarray:
    """Numbers as spreadsheets show them: with a currency or percent sign, an odd minus, or in brackets."""
    bare, percent = strings, np.zeros(len(strings), bool)
    if pc.any(pc.match_substring_regex(strings, r"^\(|-$|[$%]|[^ -~]")).as_py():
        bare = pc.replace_substring(pc.utf8_normalize(strings, "NFKC"), "−", "-")
        bare = pc.replace_substring_regex(bare, r"^\(([^-+]+)\)$|^([^-+]+)-$", r"-\1\2")
        bare = pc.if_else(pc.match_substring_regex(bare, r"\p{Sc}"), _scaled(bare), bare)
        bare = pc.replace_substring_regex(bare, r"^([-+]?)\p{Sc}\p{Zs}?|\p{Zs}?\p{Sc}$", r"\1")
        percent = mask(pc.ends_with(bare, "%"))
        bare = pc.replace_substring_regex(bare, r"\p{Zs}?%$", "")
    valid = pc.match_substring_regex(bare, f"^{NUMBER}$")
    values = np.where(mask(valid), floats(pc.if_else(valid, bare, _NO_TEXT)), np.inf) / np.where(percent, 100, 1)
    if truths:
        answers = floats(pc.index_in(pc.ascii_lower(strings), _ANSWERS))
        values = np.where(np.isnan(answers), values, answers % 2)
    return values


def _scaled(strings: pa.Array) -> pa.Array:
    """1.2K as 1.2e3."""
    if pc.any(pc.match_substring_regex(strings, r"(?i)\d\pZ?[kmb]")).as_py():
        for letters, power in SCALES.items():
            strings = pc.replace_substring_regex(
                strings, rf"(?i)(\d)\pZ?{letters}(\pZ?\p{{Sc}})?\s*$", rf"\1e{power}\2"
            )
    return strings


def without_unit(column: Column, unit: str) -> pa.Array:
    """Text without the unit after each number.

    >>> without_unit(pa.array(["1.5 kg", "2KG", "3 g"]), "kg").to_pylist()
    ['1.5', '2', '3 g']
    """
    if unit == SCALED:
        return _scaled(text(column))
    return pc.replace_substring_regex(text(column), rf"(?i)([\d.])\pZ*\Q{unit}\E\s*$", r"\1")


def codes(distinct: pa.DictionaryArray) -> np.ndarray:
    """Each row's place in the dictionary, and -1 for null."""
    indices = distinct.indices
    return (indices.fill_null(-1) if indices.null_count else indices).to_numpy().astype(np.intp)


def by_distinct(strings: pa.Array, read: Callable[[pa.Array], np.ndarray]) -> np.ndarray:
    """`read` of each row, and NaN for null, at the cost of reading each different value once."""
    distinct = strings.dictionary_encode()
    return np.append(read(distinct.dictionary), np.nan)[codes(distinct)]


def words(column: Column) -> tuple[list[str], np.ndarray]:
    """A column's distinct values as trimmed text, and each row's place among them. The last, "", stands for null."""
    array = plain(column)
    distinct = (array if pa.types.is_integer(array.type) else text(array)).dictionary_encode()
    return [*map(str.strip, map(str, distinct.dictionary.to_pylist())), ""], codes(distinct)


def by_word(column: Column, read: Callable[[str], float]) -> np.ndarray:
    """`read` of each row's word, at the cost of reading each different one once."""
    distinct, rows = words(column)
    return np.array(list(map(read, distinct)), float)[rows]


def canonical(word: str) -> str:
    """One spelling for what formats spell differently.

    >>> [canonical(word) for word in ("1.0", "TRUE", "007", "Red")]
    ['1', 'true', '007', 'Red']
    """
    if whole := _WHOLE.fullmatch(word):
        return whole[1].removeprefix("+")
    word = " ".join(unicodedata.normalize("NFKC", word).split())
    return word.lower() if word.lower() in TRUTHS else word


def folded(word: str) -> str:
    """What a category's spellings share, when people type it: "Web." is "web"."""
    return word.casefold().removesuffix(".")


def identifier(word: str) -> str:
    """An id's text. "7.0" is "7", since one empty cell makes pandas write a column of integers that way."""
    return re.sub(_POINT_ZERO, r"\1", word) if word.endswith(".0") else word


def identifiers(column: Column) -> pa.Array:
    """The `identifier` of each row's word, and null for an empty one."""
    array = plain(column)
    if is_number(array.type):
        return text(array)
    strings = pc.utf8_trim_whitespace(text(array))
    if pc.any(pc.ends_with(strings, ".0")).as_py():
        strings = pc.replace_substring_regex(strings, _POINT_ZERO, r"\1")
    return pc.if_else(pc.binary_length(strings).cast(pa.bool_()), strings, _NO_TEXT)
