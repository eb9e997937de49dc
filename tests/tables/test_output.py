import csv

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tlstream.errors import InputError
from tlstream.io.files.open import ReadOptions, open_files
from tlstream.tables.output import write_tables


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    words = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1", "-1", "+1.5e3", "a;=1", "007"]
    write_tables([pa.table({"=name": words, "n": [-1.0] * len(words)})], str(out := tmp_path / "out.csv"))
    header, *rows = csv.reader(out.read_text().splitlines())
    assert header == ["'=name", "n"]
    assert rows == [[f"'{word}", "-1.0"] for word in words[:6]] + [[word, "-1.0"] for word in words[6:]]
    assert '"a;=1"' in out.read_text()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text("=+-@'\",;\n\r\t a1é", min_size=1, max_size=5), min_size=1, max_size=6))
def test_a_csv_of_ours_reads_back_with_the_same_ids(tmp_path_factory, ids):
    out = str(tmp_path_factory.mktemp("ids") / "ask.csv")
    table = pa.table({"id": [f"{word}x" for word in ids], "n": range(len(ids))})
    write_tables([table], out)
    assert open_files(out, ReadOptions(delimiter=","))[0].sample(10)["id"] == table["id"]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.csv.gz", "a.jsonl", "a.parquet", "a.arrow", "a.xlsx"])
def test_the_extension_names_the_format(tmp_path, name):
    table = pa.table({"id": ["007", "8"], "prediction": ["a,b", None], "p": [0.25, 0.5]})
    write_tables([table, table], str(tmp_path / name))
    assert open_files(str(tmp_path / name))[0].sample(10).cast(table.schema).to_pylist() == table.to_pylist() * 2


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    def failing():
        yield pa.table({"a": [1]})
        raise InputError("late")

    (out := tmp_path / "out.csv").write_text("old")
    with pytest.raises(InputError, match="late"):
        write_tables(failing(), str(out))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("name", "message"), [("out.ods", r"\.csv"), ("nowhere/out.csv", "cannot write")])
def test_an_output_that_cannot_be_written_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        write_tables([], str(tmp_path / name))
