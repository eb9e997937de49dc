import datetime as dt
import io
import json
import pickle

import openpyxl
import pyarrow as pa
import pytest

from tlstream.errors import InputError
from tlstream.io.files import converted
from tlstream.io.files.open import open_files
from tlstream.tables.output import write_tables

HEADER = ["id", "size", "when", "took", "good"]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(made := io.BytesIO())
    return made.getvalue()


def test_a_sheet_reads_as_its_table_under_its_own_row_numbers(contents):
    rows = [[None, n, 1.234, dt.datetime(2024, 1, 2, 3), dt.timedelta(hours=30), True] for n in range(9)]
    book = workbook(empty=[], sales=[[None, "Sales\n2024"], [], [None, *HEADER], *rows, [None, "Total", 11.106]])
    found, rejects = contents(book, "a.xlsx")
    assert (list(found), rejects) == (list(range(4, 13)), [13])
    assert found[5] == dict(zip(HEADER, ["1", "1.234", "2024-01-02 03:00:00", "30:00:00", "TRUE"], strict=True))


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_numbers_held_as_text_may_have_decimal_commas_beside_true_numbers(contents, options):
    book = workbook(one=[["text", "number"], ["403,25", 1.234], ["1.200,5", 2.5], ["7,125", 3.125]])
    rows = [list(row.values()) for row in contents(book, "a.xlsx", **options)[0].values()]
    assert rows == [["403.25", "1.234"], ["1200.5", "2.5"], ["7.125", "3.125"]]


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_array_is_read_under_the_name_of_json_lines(contents, indent):
    assert contents(json.dumps([{"a": 1}, {"a": 2}], indent=indent), "a.jsonl") == ({1: {"a": 1}, 2: {"a": 2}}, [])


def test_of_several_sheets_the_first_is_read_and_the_option_is_named(contents, caplog):
    book = workbook(north=[["a", "b"], [1, 2]], south=[["a", "b"], [3, 4]])
    assert contents(book, "a.xlsx")[0] == {2: {"a": "1", "b": "2"}}
    assert "'north' is read; --sheet" in caplog.text
    assert contents(book, "a.xlsx", sheet="South")[0] == {2: {"a": "3", "b": "4"}}
    with pytest.raises(InputError, match="no sheet 'east'; it has 'north', 'south'"):
        contents(book, "a.xlsx", sheet="east")


def test_a_workbook_may_grow_but_not_change(tmp_path, blocks):
    (path := tmp_path / "a.xlsx").write_bytes(workbook(one=[["a", "b"], [1, 2]]))
    (file,) = open_files(str(path))
    mark, progress = file.mark(None, {}), {file.name: [(1, 3)]}
    path.write_bytes(workbook(one=[["a", "b"], [1, 2], [3, 4]]))
    (block,) = blocks(pickle.loads(pickle.dumps(file)), progress, mark=file.mark(mark, progress))
    assert block.table.to_pylist() == [{"a": "3", "b": "4"}]
    path.write_bytes(workbook(one=[["a", "b"], [1, 25]]))
    with pytest.raises(InputError, match="has changed"):
        file.mark(mark, progress)


def test_text_that_is_written_to_a_workbook_stays_text(tmp_path):
    words = ["007", "=1+1", "{=A1}", "12345678901234567890", "1-2"]
    write_tables([pa.table({"=id": words})], str(tmp_path / "a.xlsx"))
    cells = [cell for (cell,) in openpyxl.load_workbook(tmp_path / "a.xlsx").active]
    assert [(cell.value, cell.data_type) for cell in cells] == [(word, "s") for word in ["=id", *words]]


def test_an_element_of_a_json_array_that_is_no_record_costs_only_itself(contents):
    rows, rejects = contents("\ufeff" + json.dumps([{"a": 1.5}, 7, {"a": float("nan")}], indent=1), "a.json")
    assert (rows, rejects) == ({1: {"a": 1.5}, 3: {"a": None}}, [2])


def test_a_file_too_large_to_hold_is_refused(contents, monkeypatch):
    monkeypatch.setattr(converted, "MAX_WHOLE_FILE_BYTES", 2**20)
    with pytest.raises(InputError, match="limit for that is 1 MiB"):
        contents(json.dumps([{"a": "x" * 2**20}]), "a.json")
