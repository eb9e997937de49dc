"""The schema: how a table's columns become numbers."""

from __future__ import annotations

from tlstream.store.records.record import Record, field
from tlstream.store.records.types import Class, Flags, Integers


class Schema(Record, binds="tlstream.tables.schema:Schema"):
    """What each column is for."""

    roles: Roles = field("What the user said of the columns.")
    features: Features = field("How the feature columns are encoded.")
    outcomes: list[MeasuredLabel | ClassLabel] = field("How each label column is read.")
    columns: list[str] = field("The feature columns that a file must have.")
    left_out: dict[str, str] = field("For each column that is no feature, why.")
    layout: list[str] | None = field("All the columns in order, by which a file without a header is read.")
    labels: tuple[str, ...] = field("The label columns.")
    id_name: str = field("The column of ids, in inputs and outputs.")
    task: str = field("classify or regress.")


class Roles(Record, binds="tlstream.tables.roles:Roles"):
    """The settings that name columns, with the names spelled as in the table."""

    label: tuple[str, ...] = field("The columns to predict.")
    id: str | None = field("The column that identifies a row.")
    features: tuple[str, ...] = field("The only columns to learn from; empty for all.")
    ignore: tuple[str, ...] = field("Columns to leave out.")
    domain: str | None = field("The column that tells source rows from target rows.")
    task: str | None = field("The task, if it was given.")
    site: str | None = field("The column of sites.")
    incumbent: tuple[str, ...] = field("The columns of the incumbent's scores.")
    types: dict[str, str] = field("The type given for a column or a pattern.")


class Features(Record, binds="tlstream.tables.encoders.features:Features"):
    """The encoded columns, in this order: numbers, others, spans, entries."""

    numbers: NumberColumns = field("The numeric columns.")
    others: list[Column] = field("The other columns' encoders.")
    spans: list[list[str]] = field("Pairs of dates; each gives the days from its first to its second.")
    entries: SparseColumns | None = field("The sparse columns.")
    lenient: list[str] = field("Columns in which an unreadable value is a gap, and not a bad row.")


class NumberColumns(Record, binds="tlstream.tables.encoders.columns:Numbers"):
    """One encoded column for each, with NaN for a gap."""

    names: list[str] = field("The columns.")
    binary: Flags = field("Which of them also take true, false, yes and no.")
    units: dict[str, str] = field("The unit of those that are typed with one.")


class Column(Record):
    name: str = field("The column.")


class CategoryColumn(Column, binds="tlstream.tables.encoders.columns:Category"):
    """One column of codes."""

    known: list[str] = field("The values whose code is their place here. Any other's is its hash.")
    buckets: int = field("If not 0, other values hash into this many last places of `known` instead.")


class DateColumn(Column, binds="tlstream.tables.encoders.columns:Date"):
    """A date or a time."""

    order: str | None = field("dmy or mdy, for dates such as 01/02/2024.")
    parts: list[str] = field("One encoded column for each: weekday, hour, season and so on.")
    step: int = field("The seconds that it is rounded down to.")


class DurationColumn(Column, binds="tlstream.tables.encoders.columns:Duration"):
    """A length of time, in seconds."""

    minutes_first: bool = field("Whether 12:34 is minutes and seconds.")


class SiteColumn(Column, binds="tlstream.tables.encoders.columns:Site"):
    """The hash of a site's name."""


class IncumbentColumn(Column, binds="tlstream.tables.encoders.columns:Incumbent"):
    """One of the incumbent's scores."""


class VectorColumn(Column, binds="tlstream.tables.encoders.lists:Vector"):
    """A list of numbers of one length."""

    width: int = field("That length.")


class SparseColumns(Record, binds="tlstream.tables.encoders.sparse:Sparse"):
    """A list of indices beside a list of values."""

    names: list[str] = field("The two columns.")
    known: Integers = field("The indices that have an encoded column of their own.")
    hashed: int = field("How many further columns the other indices share.")
    dense: bool = field("Whether the encoded rows are dense.")


class MeasuredLabel(Record, binds="tlstream.tables.encoders.labels:Measure"):
    """A label to regress on."""


class ClassLabel(Record, binds="tlstream.tables.encoders.labels:Classes"):
    """A label whose values are classes."""

    kind: str = field("The classes' type in the model: integer, real, truth or text.")
    arrow: str = field("Their Arrow type in predictions.")
    spellings: dict[Class, str] = field("How the user writes each class that is not text.")
    names: dict[str, str] = field("The class of each canonical text.")
    caseless: dict[str, str] = field("The class of each case-folded text.")
    keeps_na: bool = field("Whether NA is a class, and not a gap.")
