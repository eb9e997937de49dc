import datetime as dt

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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
