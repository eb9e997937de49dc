"""What a column is taken for, by the encoded columns that it gives."""

import datetime as dt
import keyword

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tlstream.errors import InputError
from tlstream.tables import schema as schemas
from tlstream.tables import summary, values
from tlstream.tables.frames import to_arrow
from tlstream.tables.schema import Roles, infer_from_table, infer_schema

N = 600
RNG = np.random.default_rng(0)
NOISE, COINS, SHOPS = RNG.normal(size=N), RNG.integers(0, 2, N), RNG.integers(0, 40, N)
AMOUNTS = RNG.integers(30_000, 70_000, N)
TIMES = pd.Timestamp("2023-01-01") + pd.to_timedelta(RNG.integers(0, 2 * 525_600, N), "min")


def settled(cells, label=COINS, name="c", csv=True, **roles):
    """The schema of a table with this column, and the table. As from a CSV file, all is text and has no type."""
    table = to_arrow(pd.DataFrame({name: cells, "x": NOISE, "label": label}))
    if csv:
        fields = [pa.field(name, pa.string(), metadata=values.UNTYPED) for name in table.column_names]
        table = pa.table(list(map(values.text, table.columns)), schema=pa.schema(fields))
    return infer_schema(Roles(label=("label",), **roles), [table], []), table


def read(cells, *arguments, **options):
    """How the column is read, and its encoded columns by name. No row may be lost."""
    schema, table = settled(cells, *arguments, **options)
    return summary.kinds_of(schema).get(table.column_names[0]), dict(
        zip(schema.feature_names, schema.transform(table).T, strict=True)
    )


@pytest.mark.parametrize("name", ["revenue_per_day", "no_of_visitors", "id", "due_date", "shop_id", "Index"])
def test_a_name_never_takes_the_plain_reading_away(name):
    assert read(AMOUNTS, AMOUNTS > 50_000, name)[1][name].tolist() == AMOUNTS.tolist()


def test_a_name_may_add_codes():
    assert [read(SHOPS, name=name)[0] for name in ("shop", "shopId")] == [["number"], ["number", "category"]]


COLUMNS = [
    AMOUNTS,
    SHOPS,
    NOISE,
    RNG.permutation(N),
    RNG.integers(10**9, size=N),
    TIMES.astype("M8[s]").astype(int),
    TIMES.strftime("%d %b %Y"),
    [f"shop {n}" for n in SHOPS],
]
TEMPTING = "id key no nr row index date day time at created timestamp epoch code zip serial unnamed values indices"
words = st.lists(st.sampled_from([*TEMPTING.split(), *keyword.kwlist]), min_size=1, max_size=3).map("_".join)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(words, min_size=len(COLUMNS), max_size=len(COLUMNS), unique_by=str.lower))
def test_renaming_columns_loses_none(names):
    def kept(names):
        table = pa.table([*map(pa.array, COLUMNS), pa.array(AMOUNTS > 50_000)], [*names, "label"])
        schema = infer_schema(Roles(label=("label",)), [table], [])
        assert schema.transform(table)[:, schema.feature_names.index(names[0])].tolist() == AMOUNTS.tolist()
        return {names.index(name) for name in schema.columns}

    assert kept(names) >= kept([f"c{number}" for number in range(len(COLUMNS))]) == {0, 1, 2, 4, 5, 6, 7}


@pytest.mark.parametrize(
    "form",
    [
        "%Y%m%d%H%M%S",
        "%Y%m%d%H%M",
        "%Y%m%dT%H%M%SZ",
        "%a %b %d %H:%M:%S %Y",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%d/%b/%Y:%H:%M:%S -0700",
        "%A, %B %d, %Y at %I:%M %p",
        "%d%b%Y:%H:%M:%S",
        "%d-%b-%y %H:%M",
        "%Y/%m/%d %H:%M:%S.%f",
        "%Y-%m-%d %H:%M:%S CEST",
        "%Y:%m:%d %H:%M:%S",
        "%Y年%m月%d日 %H:%M",
        "%d.%m.%y %H:%M",
    ],
)
def test_common_spellings_of_a_time(form):
    kinds, encoded = read(TIMES.strftime(form))
    assert kinds == ["date"] and encoded["c (time)"].tolist() == TIMES.astype("M8[s]").astype(int).tolist()
    assert encoded["c (weekday)"].tolist() == TIMES.day_of_week.tolist()


@pytest.mark.parametrize(
    "cells",
    [
        [f"{n % 5 + 1}.{n % 11 + 1}.{n % 7 + 10}" for n in SHOPS],
        [f"{10 + n % 3}-{10 + n % 2}-14" for n in SHOPS],
        [f"{2009 + n % 3}-{10 + n % 3}" for n in SHOPS],
        [["Mon", "Tue", "Sat"][n % 3] for n in SHOPS],
        [f"{n}{'AB'[n % 2]}" for n in SHOPS],
        [f"from Town {n // 15} to Port {n % 15}" for n in RNG.integers(0, 200, N)],
    ],
    ids=lambda cells: cells[0],
)
def test_values_that_only_resemble_something_else_are_categories_and_stay_apart(cells):
    kinds, encoded = read(cells)
    assert kinds == ["category"] and len(set(encoded["c"])) == len(set(cells))


@pytest.mark.parametrize(
    "spell",
    [
        lambda s: f"{s // 3600}:{s // 60 % 60:02}:{s % 60:02}",
        lambda s: f"{s // 60}:{s % 60:02}.0",
        lambda s: f"{s // 60}:{s % 60:02}" if s < 3600 else f"{s // 3600}:{s // 60 % 60:02}:{s % 60:02}",
        lambda s: f"{s // 3600}h {s // 60 % 60}m {s % 60}s",
        lambda s: (dt.datetime.min + dt.timedelta(seconds=s)).strftime("%I:%M:%S %p"),
        lambda s: str(pd.Timedelta(seconds=s)),
    ],
)
def test_a_duration_or_a_time_of_day_keeps_every_second(spell):
    seconds = (2 * (AMOUNTS - 30_000)).tolist()
    kinds, encoded = read(list(map(spell, seconds)))
    assert kinds == ["duration"] and encoded["c"].tolist() == seconds


def test_a_spreadsheets_day_numbers_are_dates_too_under_any_name():
    kinds, encoded = read((TIMES - pd.Timestamp("1899-12-30")).days)
    assert kinds == ["number", "date"] and encoded["c (weekday)"].tolist() == TIMES.day_of_week.tolist()


def test_day_numbers_and_dates_that_are_spelled_out_give_the_same_weekdays_in_any_mix():
    serials, spelled = (TIMES - pd.Timestamp("1899-12-30")).days.astype(str), TIMES.strftime("%Y-%m-%d")
    for share in (0.2, 0.8):
        kinds, encoded = read(np.where(np.arange(N) < share * N, serials, spelled))
        assert kinds == ["date"] and encoded["c (weekday)"].tolist() == TIMES.day_of_week.tolist()
    schema, later = settled(serials)[0], settled(spelled)[1]
    assert schema.transform(later)[:, schema.feature_names.index("c (weekday)")].tolist() == TIMES.day_of_week.tolist()


def test_a_category_is_the_same_however_it_is_typed():
    assert len(set(read(["web", "Web.", " WEB", "shop"] * (N // 4))[1]["c"])) == 2


@pytest.mark.parametrize("order", [["booked", "arrived"], ["arrived", "booked"]])
def test_two_dates_give_the_days_from_the_earlier_to_the_later(order):
    table = to_arrow(pd.DataFrame({"booked": TIMES, "arrived": TIMES + pd.to_timedelta(SHOPS, "D")})[order])
    schema = infer_schema(Roles(), [table], [])
    assert schema.transform(table)[:, schema.feature_names.index("days from booked to arrived")].tolist() == list(SHOPS)


def test_a_date_gives_its_year_only_if_the_label_goes_by_it():
    days = pd.Timestamp("2015-01-01") + pd.to_timedelta(RNG.integers(0, 2000, N), "D")
    assert ["c (year)" in read(days, label)[1] for label in (days.year > 2017, days.month > 9)] == [True, False]


@pytest.mark.parametrize("spell", ["${:.1f}M", "{:.1f} mn €", "£{:.4f}bn", "{:.0f}K"])
def test_amounts_in_thousands_and_millions_are_read(spell):
    millions = AMOUNTS // 100 / 10
    cells = [
        spell.format(amount * {"b": 1e-3, "K": 1e3}.get(spell[-1 - spell.endswith("bn")], 1)) for amount in millions
    ]
    np.testing.assert_allclose(read(["950", *cells[1:]])[1]["c"], [950, *millions[1:] * 1e6])


def test_amounts_that_cannot_be_read_are_named_for_what_they_are():
    schema, _ = settled([f"{['USD', 'EUR'][n % 2]} {n / 100}" for n in AMOUNTS])
    assert "units ('eur', 'usd')" in schema.left_out["c"]


@pytest.mark.parametrize("csv", [True, False])
@pytest.mark.parametrize(
    "cells",
    [
        [f"PC {n}" if n % 4 == 0 else str(n) for n in AMOUNTS],
        ["<0.5" if n < -1.5 else f"{n:.3f}" for n in NOISE],
        ["4+" if place < 4 else str(n % 4) for place, n in enumerate(SHOPS)],
        ["TBD" if n < 2 else str(time) for n, time in zip(SHOPS, TIMES, strict=True)],
    ],
    ids=["tickets", "detection limit", "rare category", "dates"],
)
def test_words_among_numbers_cost_no_row(cells, csv):
    schema, table = settled(cells, csv=csv)
    assert "c" in schema.columns and not schema.encode(table).bad


@pytest.mark.parametrize("junk", [np.full(N, np.inf), ["error"] * N])
def test_a_broken_target_does_not_turn_amounts_into_categories(junk):
    schema = infer_schema(Roles(), [pa.table({"c": NOISE})], [target := pa.table({"c": junk})])
    assert summary.kinds_of(schema) == {"c": ["number"]} and len(schema.encode(target).bad) == N


def test_a_typo_in_a_file_is_a_bad_row_and_in_python_a_gap_even_outside_the_sample(monkeypatch):
    schema, table = settled(["1.2.3", *NOISE[1:].astype(str)])
    assert list(schema.encode(table).bad) == [0]
    for rows in (N, 20):
        monkeypatch.setattr(schemas, "SAMPLE_ROWS", rows)
        X = infer_from_table(Roles(), table, np.ones(N, bool)).transform(table)
        assert np.flatnonzero(np.isnan(X[:, 0])).tolist() == [0]


@pytest.mark.parametrize("typed", [pd.Categorical, lambda codes: codes.astype(str)])
def test_codes_that_are_typed_as_categories_or_text_are_categories(typed):
    assert read(typed(SHOPS), SHOPS % 2, csv=False)[0] == read(typed(SHOPS), csv=False)[0] == ["category"]


def test_the_label_shows_whether_untyped_numbers_are_codes_too():
    labels = (SHOPS * 7 % 11 < 5, SHOPS < 20, np.sin(SHOPS / 4) + NOISE / 9, COINS)
    assert [read(SHOPS, label)[0] for label in labels] == [["category"], ["number"], ["number"], ["number"]]
    assert read(SHOPS, labels[0], csv=False)[0] == read(SHOPS % 20, SHOPS % 2)[0] == ["number", "category"]


def test_amounts_that_are_typed_as_text_keep_their_order():
    assert read(SHOPS.astype(str), SHOPS < 20, csv=False)[0] == ["number", "category"]
    assert read(AMOUNTS.astype(str), csv=False)[0] == ["number"]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [(np.arange(N), "number"), (NOISE, "category"), (AMOUNTS, "date"), (AMOUNTS, "duration"), ([7] * N, "number")],
)
def test_a_given_type_overrules_the_guess(cells, kind):
    assert read(cells, types={"C": kind})[0] == [kind]


@pytest.mark.parametrize(
    ("types", "message"),
    [
        ({"c": "date"}, "cannot be read as a date, such as 'a'"),
        ({"c": "text"}, "one of"),
        ({"label": "number"}, "--task"),
    ],
)
def test_a_type_that_cannot_hold_is_refused(types, message):
    with pytest.raises(InputError, match=message):
        settled(["a", "b"] * (N // 2), types=types)


def test_a_site_that_differs_in_every_row_is_refused():
    with pytest.raises(InputError, match="'c' has 600 different values in 600 rows"):
        settled(np.arange(N), site="c")


@pytest.mark.parametrize(("scores", "task"), [(COINS / 3, "classify"), (AMOUNTS, "regress")])
def test_before_any_label_the_incumbent_tells_the_task(scores, task):
    roles = Roles(label=("y",), incumbent=("score",))
    assert infer_schema(roles, [], [pa.table({"score": scores})]).task == task


def test_the_text_of_what_is_not_a_bare_number_is_kept_as_written():
    schema, table = settled(TIMES.strftime("%d %b %Y"))
    assert schema.written(table) == {"c": table["c"].chunk(0)}


def test_an_id_that_a_spreadsheet_has_rounded_is_named():
    schema, _ = settled(np.arange(N), id="c")
    bad = schema.encode(pa.table({"c": ["1.23457E+17", "E+1"], "label": [1, 0]})).bad
    assert list(bad) == [0] and "rounded by a spreadsheet" in bad[0]
