import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tlstream.errors import InputError
from tlstream.io.files import lines
from tlstream.io.files.open import ReadOptions, open_files
from tlstream.tables.schema import Roles, infer_schema

CLEAN = "size,weight,kind\n1.5,1200.25,a\n2.25,7,b\n-3,0.5,a\n"
ROWS = list(csv.DictReader(io.StringIO(CLEAN)))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("1200.25", '"1,200.25"'),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "\t").replace("\t7", "\t\t7"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "   "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.rstrip(),
        "Parcels, 2024\n\n" + CLEAN,
        "Parcels,,\nNorth,,\n" + CLEAN,
        "# made by hand\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("b\n", "b,,\n"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(contents, text):
    rows, rejects = contents(text)
    assert (list(rows.values()), rejects) == (ROWS, [])


@pytest.mark.parametrize(
    ("text", "message", "options", "first"),
    [
        ("a;b\n1,234;x\n5,678;y\n", "'a', 1,234 .*--decimal", {"decimal": ","}, {"a": "1.234", "b": "x"}),
        ("a;b\n1.234;x\n5;y\n", "--decimal", {"decimal": ","}, {"a": "1234", "b": "x"}),
        ("a,b\nKöln,1\nÅs,2\n".encode("cp1252"), "line 2.*--encoding", {"encoding": "cp1252"}, {"a": "Köln", "b": "1"}),
        ("a,b\nKöln,1\n".encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}, {"a": "Köln", "b": "1"}),
        ("n,9,3\n1,2,4\n5,6,8\n", "--header", {"header": True}, {"n": "1", "9": "2", "3": "4"}),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(contents, text, message, options, first):
    with pytest.raises(InputError, match=message):
        contents(text)
    assert contents(text, **options)[0][2] == first


@pytest.mark.parametrize(
    "text", ["1.5,2,a\n2,3,b\n", "1,5;2,5;a\n2,5;3;b\n", "x,y,a\nx,z,b\n" * 9, "1,2\n3,4,a\n5,6,b\n"]
)
def test_a_file_without_a_header_loses_no_row(contents, text):
    rows, rejects = contents(text)
    assert sorted([*rows, *rejects]) == list(range(1, text.count("\n") + 1))
    assert list(rows[2]) == ["column_1", "column_2", "column_3"]


def test_options_give_a_date_order_and_further_gaps(contents):
    rows, _ = contents("when,n\n01/02/24,-999\n", date_order="dmy", missing=("-999",))
    assert rows == {2: {"when": "2024-02-01", "n": None}}


def test_a_date_order_given_once_holds_for_later_rows(tmp_path):
    (path := tmp_path / "a.csv").write_text("when,label\n" + "".join(f"0{day}/02/2024,a\n" for day in range(1, 8)))
    schema = infer_schema(
        Roles(label=("label",)), [open_files(str(path), ReadOptions(date_order="dmy"))[0].sample(9)], []
    )
    (row,) = schema.transform([{"when": "01/03/2024"}])
    assert row[schema.feature_names.index("when (weekday)")] == 4


def test_rejects_carry_true_line_numbers(contents):
    text = b'Title\n\na,b,c\n1,"two\nlines",3\n1,2\n\n1,"open,3\n1,2,3,4\n1,\xff,3\n7,"x",9'
    rows, rejects = contents(text)
    assert rows == {4: {"a": "1", "b": "two\nlines", "c": "3"}, 11: {"a": "7", "b": "x", "c": "9"}}
    assert rejects == [6, 8, 9, 10]


def test_an_overlong_line_costs_only_itself(contents):
    rows, rejects = contents("a,b\n" + "1,2\n" * 9 + "3," + "x" * 40_000_000 + "\n5,6\n")
    assert (rows[12], len(rows), rejects) == ({"a": "5", "b": "6"}, 10, [11])


@pytest.mark.parametrize("told", [False, True])
def test_a_half_after_a_million_integers_is_read_right(tmp_path, blocks, told):
    (path := tmp_path / "late.csv").write_text(
        "id,n,label\n" + "7,1,a\n7,2,b\n" * 500_000 + "007,0.5,NA\n8,?,a\n9,x,a\n"
    )
    (file,) = open_files(str(path))
    schema = infer_schema(Roles(label=("label",), id="id"), [file.sample(100)], [])
    file.numeric = schema.numeric(file.columns) if told else ()
    last = schema.encode(blocks(file)[-1].table[-3:])
    assert (last.X[0, 0], last.ids[0].as_py(), last.missing, list(last.bad)) == (0.5, "007", {"n": 1}, [2])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.lists(st.text('a,"\n\r é', max_size=4), min_size=2, max_size=2), max_size=6),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 9),
)
def test_records_are_cut_as_the_csv_module_cuts_them_wherever_chunks_end(rows, ending, size):
    written = []
    for row in rows:
        csv.writer(line := io.StringIO()).writerow(["k", *row])
        written.append((line.getvalue().removesuffix("\r\n") + ending).encode())
    data = b"".join(written)
    found = [
        records for records, _ in lines.split((data[at : at + size] for at in range(0, len(data), size)), ord(","))
    ]
    assert [record for records in found for record in records.text.to_pylist()] == written
    starts = [1 + len(b"".join(written[:row]).splitlines()) for row in range(len(rows))]
    assert [(line, cells) for r in found for line, cells in zip(r.lines, r.cells, strict=True)] == [
        (s, 3) for s in starts
    ]


junk = st.lists(st.sampled_from([*"a1.,,;\t \"\n\n\r\0#:{'", "\ufeff", "é", "1,2\n"]), max_size=30).map("".join)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(junk)
def test_fuzzed_lines_spoil_no_row_around_them(contents, middle):
    rows, _ = contents("a,b\n" + "1,2\n" * 40 + middle + '\n3,"x"\n', delimiter=",", decimal=".")
    assert list(rows.values())[:40] == [{"a": "1", "b": "2"}] * 40
    assert list(rows.values())[-1] == {"a": "3", "b": "x"}


@settings(derandomize=True, max_examples=300, deadline=None)
@given(junk)
def test_a_fuzzed_file_is_read_or_refused_in_one_line(contents, text):
    try:
        rows, rejects = contents(text, "data.txt")
    except InputError as error:
        assert "\n" not in str(error) and "cannot read" not in str(error)
    else:
        assert len({*rows, *rejects}) == len(rows) + len(rejects) <= len(text.encode().splitlines())


@pytest.mark.parametrize("omitting", [range(15, 300), range(0, 300, 20), range(300)])
def test_rows_may_omit_their_empty_last_cells(contents, omitting):
    text = "a;b;note;more\n" + "".join(f"{n};1,5{'' if n in omitting else ';;'}\n" for n in range(300))
    rows, rejects = contents(text)
    assert (list(rows.values()), rejects) == (
        [{"a": str(n), "b": "1.5", "note": None, "more": None} for n in range(300)],
        [],
    )


def test_a_lone_short_row_is_damage_unless_the_option_allows_it(contents):
    text = "a,b,c\n" + "1,2,3\n" * 30 + "4,5\n1,2,3\n"
    assert contents(text)[1] == [32]
    assert contents(text, short_rows=True)[0][32] == {"a": "4", "b": "5", "c": None}


def test_a_header_with_gaps_is_not_dropped_as_a_title_in_silence(contents):
    text = "Respondent,Which do you own?,,,,,,y\n,Car,Bike,Boat,Van,Sled,Canoe,Response\n" + "7,1,0,1,0,1,0,a\n" * 20
    with pytest.raises(InputError, match=r"lines 1 and 2 .*--skip-lines 1"):
        contents(text)
    assert list(contents(text, skip_lines=1)[0][3])[1:3] == ["Car", "Bike"]
    assert list(contents(text, header=True)[0][3])[:2] == ["Respondent", "Which do you own?"]


@pytest.mark.parametrize(
    ("row", "delimiter"),
    [(["1", "x|y|z", "a;b"], ","), (["Meier, Hans", "2", "Köln"], ";"), (["1", "x, y", "3"], "\t")],
)
def test_other_marks_within_cells_are_not_the_delimiter(contents, row, delimiter):
    rows, _ = contents(delimiter.join("abc") + "\n" + (delimiter.join(row) + "\n") * 20)
    assert rows[2] == dict(zip("abc", row, strict=True))
