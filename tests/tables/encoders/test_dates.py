import datetime as dt

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tables.samples import N, schema_of, table
from tlstream.errors import InputError
from tlstream.tables.encoders import dates

FORMS = {"%d/%m/%Y": "dmy", "%m-%d-%Y": "mdy", "%d.%m.%Y": None, "%Y%m%d": None, "%b %d, %Y": None, "%d%b%Y": None}


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2099, 1, 1)), st.sampled_from(["", " %H:%M:%S", " %I:%M %p"]))
def test_a_date_is_read_as_pythons_strptime_reads_it(moment, clock):
    for form, order in FORMS.items():
        text = moment.strftime(form + clock)
        expected = dt.datetime.strptime(text, form + clock).replace(tzinfo=dt.UTC).timestamp()
        assert dates.seconds(pa.array([text]), order).tolist() == [expected]


@pytest.mark.parametrize(
    "text", ["2012-13", "6014-12", "2023-111", "1234567", "23-01-31", "2023-02-30", "1 Jan 2023 25:00"]
)
def test_digits_are_never_split_or_stretched_to_make_a_date(text):
    assert np.isinf(dates.seconds(pa.array([text]))).all()


def test_a_month_is_its_first_day():
    assert dates.written(dates.seconds(pa.array(["Jan 2023", "2023-11"]))).to_pylist() == ["2023-01-01", "2023-11-01"]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S+09:00",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%b %d, %Y %H:%M",
    ],
)
def test_a_date_gives_its_weekday_hour_and_day_of_the_year(form):
    moments = [dt.datetime(2024, 1, 1) + dt.timedelta(hours=131 * n) for n in range(N)]
    written = table(when=[moment.strftime(form) for moment in moments])
    schema = schema_of(written)
    X = schema.transform(written)
    found = [X[:, schema.feature_names.index(f"when ({part})")].tolist() for part in ("weekday", "hour", "day of year")]
    assert list(zip(*found, strict=True)) == [(m.weekday(), m.hour, m.timetuple().tm_yday) for m in moments]
    assert "when (year)" not in schema.feature_names


def test_unix_time_in_a_column_named_for_time_is_a_date():
    moments = [dt.datetime(2024, 1, 1, tzinfo=dt.UTC) + dt.timedelta(hours=n * n) for n in range(N)]
    typed, counted = table(created_at=moments), table(created_at=[1000 * int(m.timestamp()) for m in moments])
    np.testing.assert_array_equal(schema_of(counted).transform(counted), schema_of(typed).transform(typed))


def test_dates_that_can_be_read_two_ways_are_refused():
    with pytest.raises(InputError, match=r"'when'.*01/02/2024.*--date-order"):
        schema_of(table(when=["01/02/2024", "03/04/2024"] * 30))
