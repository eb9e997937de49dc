import numpy as np
import pandas as pd
import polars as pl

from tests.tables.samples import schema_of, table
from tlstream.tables.frames import to_arrow


def test_pandas_polars_arrow_and_dicts_agree():
    first = table(colour=["red", None, "blue"] * 20, flag=[True, False, None] * 20, size=[1, None, 4, 9] * 15)
    frame = first.to_pandas()
    forms = [
        frame,
        frame.astype({"colour": "category"}),
        frame.convert_dtypes(),
        pl.from_arrow(first),
        first.to_pylist(),
    ]
    expected = schema_of(first).transform(first)
    for form in forms:
        np.testing.assert_array_equal(schema_of(to_arrow(form)).transform(form), expected)


def test_a_pandas_column_of_mixed_objects_is_read_value_by_value():
    frame = pd.DataFrame({"x": pd.Series([1, "2.5", None, "?", 4.0], dtype=object)})
    X = schema_of(table(x=[2.0, 4.0] * 30)).transform(frame)
    np.testing.assert_array_equal(X.ravel(), [1, 2.5, np.nan, np.nan, 4])
