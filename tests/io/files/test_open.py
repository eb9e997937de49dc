import gzip
import json
import os
import pickle

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from sklearn.datasets import dump_svmlight_file

from tlstream.errors import InputError
from tlstream.io.blocks import join_spans
from tlstream.io.files import columnar, text
from tlstream.io.files.open import open_files
from tlstream.tables.schema import Roles, infer_schema

ROWS = 50_000
FORMS = [
    "parquet",
    "groups.parquet",
    "parquet.gz",
    "arrow",
    "arrow.gz",
    "arrows",
    "csv",
    "tsv.gz",
    "jsonl",
    "json",
    "libsvm",
]


def write(table, path):
    name = path.name.removesuffix(".gz")
    if name.endswith("parquet"):
        pq.write_table(table, path, row_group_size=1000 if "groups" in name else None)
    elif name.endswith(("arrow", "arrows")):
        with (pa.ipc.new_file if name.endswith("arrow") else pa.ipc.new_stream)(path, table.schema) as writer:
            writer.write_table(table, 30_000)
    elif name.endswith("sv"):
        pa.csv.write_csv(table, path, pa.csv.WriteOptions(delimiter="\t" if name.endswith("tsv") else ","))
    elif name.endswith("jsonl"):
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    elif name.endswith("json"):
        path.write_text(json.dumps(table.to_pylist()))
    else:
        dump_svmlight_file(np.column_stack([table["a"], table["b"]]), table["label"].to_numpy(), str(path))
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(path.read_bytes(), 1))
    return str(path)


@pytest.fixture(scope="module")
def table():
    """Sorted by class, with a short last class. `a` tells the rows apart."""
    labels = np.repeat([1, 2, 3], [30_000, ROWS - 30_150, 150])
    return pa.table({"a": np.arange(ROWS) + 0.5, "b": np.arange(ROWS) % 10 + 1, "label": labels})


@pytest.fixture(scope="module")
def files(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    return {form: open_files(write(table, folder / f"data.{form}"))[0] for form in FORMS}


def matrix(schema, found):
    return np.vstack([schema.encode(block.table).X for block in found])


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_sample_and_the_same_shares(files, table, blocks, form):
    def seen(file):
        sample = file.sample(1000)
        schema = infer_schema(Roles(label=("label",)), [sample], [])
        shares = [matrix(schema, blocks(file, lane=lane, lanes=2)).tolist() for lane in range(2)]
        return schema.transform(sample).tolist(), schema.label_values(schema.encode(sample).y).tolist(), shares

    sample, labels, shares = found = seen(pickle.loads(pickle.dumps(files[form])))
    assert found == seen(files["parquet"])
    assert len(sample) == 1000 and np.bincount(labels)[1:] == pytest.approx([600, 397, 3], abs=2)
    assert {b for _, b in sample} == set(range(1, 11))
    assert sorted(shares[0] + shares[1]) == np.column_stack([table["a"], table["b"]]).tolist()
    assert abs(len(shares[0]) - len(shares[1])) < ROWS / 10


@pytest.mark.parametrize("form", ["parquet", "groups.parquet", "arrow", "csv", "jsonl"])
def test_resuming_with_other_lanes_reads_each_row_once(files, blocks, form):
    file = files[form]
    everything = np.concatenate([block.positions for block in blocks(file)])
    first = blocks(file, lane=1, lanes=3)
    progress = {file.name: join_spans([(5, 100), *(block.span for block in first)])}
    rest = [block for lane in range(2) for block in blocks(file, progress, lane, 2)]
    assert sorted(np.concatenate([np.arange(5, 100), *(block.positions for block in first + rest)])) == list(everything)
    assert join_spans([*progress[file.name], *(block.span for block in rest)]) == [(1, everything[-1] + 1)]


@pytest.mark.parametrize("form", ["groups.parquet", "csv"])
def test_a_huge_file_is_sampled_from_end_to_end_without_reading_it_all(files, monkeypatch, form):
    monkeypatch.setattr(text, "_SCANNED_BYTES", 200_000)
    monkeypatch.setattr(text, "_WINDOW_BYTES", 256)
    monkeypatch.setattr(columnar, "_SAMPLED_VALUES", 1000)
    monkeypatch.setattr(columnar, "_SAMPLED_GROUPS", 16)
    sample = files[form].sample(ROWS).cast(files["parquet"].schema)
    a = sample["a"].to_numpy()
    assert len(a) < ROWS / 2 and a[0] == 0.5 and a[-1] == ROWS - 0.5 and np.diff(a).max() < ROWS / 10
    assert (sample["b"].to_numpy() == (a - 0.5) % 10 + 1).all()


@pytest.mark.parametrize("form", ["parquet", "arrow", "csv"])
def test_memory_does_not_grow_with_the_file(tmp_path, form):
    def peak(copies):
        numbers = np.random.default_rng(0).random(200_000 * copies)
        (file,) = open_files(write(pa.table({"a": numbers, "b": numbers}), tmp_path / f"{copies}.{form}"))
        reader, before, most = file.reader({}, 0, 1, file.mark(None, {}), follow=False), pa.total_allocated_bytes(), 0
        while found := reader.poll(0):
            most = max(most, pa.total_allocated_bytes() - before)
        return most + len(found)

    assert peak(8) <= 1.3 * peak(1) + 2**20


def rerun(path, blocks, change):
    """Read a file, change it, and return the `a` of the rows that a second run reads."""
    (file,) = open_files(str(path))
    mark = json.loads(json.dumps(file.mark(None, {})))
    progress = {file.name: join_spans(block.span for block in blocks(file, mark=mark))}
    change()
    (file,) = open_files(str(path))
    return [a for block in blocks(file, progress, mark=file.mark(mark, progress)) for a in block.table["a"].to_pylist()]


@pytest.mark.parametrize(
    ("before", "after", "new"),
    [
        ("a,b\n1,2\n", "a,b\n1,2\n", []),
        ("a,b\n1,2\n", "a,b\n1,2\n\n", []),
        ("a,b\n1,2\n", "a,b\n1,2\n3,4\n5,6", ["3", "5"]),
        ("a,b\n1,2", "a,b\n1,2\r\n3,4\n", ["3"]),
        ("a,b\n1,2\n\n\n", "a,b\n1,2\n\n\n3,4\n", ["3"]),
        ("a,b\n", "b,a\n1,2\n", ["2"]),
        ("a,b\n1,2\n3", "a,b\n1,2\n35,4\n", ["35"]),
        ('a,b\n1,2\n3,"x', 'a,b\n1,2\n3,"xy"\n5,6', ["3", "5"]),
        ('{"a": "1"}\n{"a": "2', '{"a": "1"}\n{"a": "25"}\n', ["25"]),
        ("a,b\n1,2", "a,b\n1,25\n3,4\n", None),
        ("a,b\n1,2\n3,4\n", "a,b\n1,7\n3,4\n", None),
        ("a,b\n1,2\n3,4\n", "a,b\n1,2\n", None),
        ("a,b\n1,2\n", "a,b\n0,0\n1,2\n", None),
    ],
)
@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz"])
def test_appended_rows_are_read_once_and_a_changed_file_is_named(tmp_path, blocks, name, before, after, new):
    path, pack = tmp_path / name, gzip.compress if name.endswith("gz") else bytes
    path.write_bytes(pack(before.encode()))
    if new is None:
        with pytest.raises(InputError, match=f"{name} has changed"):
            rerun(path, blocks, lambda: path.write_bytes(pack(after.encode())))
    else:
        assert rerun(path, blocks, lambda: path.write_bytes(pack(after.encode()))) == new


@pytest.mark.parametrize(
    ("half", "rest", "whole"), [("3,4", "5\n", "45"), ('3,"x\ny', 'z"\n', "x\nyz"), ("3,4", "", "4")]
)
def test_a_row_that_is_still_being_written_waits_for_the_next_run(tmp_path, blocks, caplog, half, rest, whole):
    with (path := tmp_path / "log.csv").open("w") as writer:
        print("a,b\n1,2", half, sep="\n", end="", file=writer, flush=True)
        (file,) = open_files(str(path))
        mark, sample = file.mark(None, {}), file.sample(10)
        (first,) = blocks(file, mark=mark)
        writer.write(rest)
    assert sample["b"].to_pylist() == first.table["b"].to_pylist() == ["2"] and not first.rejects
    assert "log.csv stops in the middle of a row, at line 3" in caplog.text
    assert [block.table for block in blocks(file, mark=mark)] == [first.table]
    progress = {file.name: [first.span]}
    (second,) = blocks(file, progress, mark=file.mark(mark, progress))
    assert second.table.to_pylist() == [{"a": "3", "b": whole}]


def test_a_last_row_that_was_learned_cannot_pass_for_unfinished_later(tmp_path):
    (path := tmp_path / "log.csv").write_text("a,b\n1,2")
    (file,) = open_files(str(path))
    mark, progress = file.mark(None, {}), {file.name: [(1, 3)]}
    with path.open("a") as writer:
        mark = file.mark(mark, progress)
        writer.write("5\n")
    with pytest.raises(InputError, match="has changed"):
        file.mark(mark, progress)


def test_a_single_pass_reports_a_last_row_that_is_cut_short(tmp_path):
    (path := tmp_path / "log.csv").write_text("a,b\n1,2\n3")
    assert [reject.position for block in open_files(str(path))[0].all_blocks() for reject in block.rejects] == [3]


def test_a_parquet_file_may_be_touched_but_not_rewritten(tmp_path, blocks):
    write(pa.table({"a": [1, 2]}), path := tmp_path / "a.parquet")
    assert rerun(path, blocks, lambda: os.utime(path, (1, 1))) == []
    with pytest.raises(InputError, match=r"a\.parquet has changed"):
        rerun(path, blocks, lambda: write(pa.table({"a": [1, 3]}), path))


def test_a_run_stops_at_its_mark_and_notices_a_change_on_the_way(tmp_path, blocks):
    (path := tmp_path / "a.csv").write_text("a,b\n1,2\n")
    (file,) = open_files(str(path))
    mark = file.mark(None, {})
    path.write_text("a,b\n1,2\n3,4\n")
    assert [len(block.table) for block in blocks(file, mark=mark)] == [1]
    path.write_text("a,b\n10,2\n")
    with pytest.raises(InputError, match="has changed"):
        blocks(file, mark=mark)


def test_a_partitioned_folder_gives_its_keys_as_columns(tmp_path, blocks):
    table = pa.table({"a": [1, 2, 3], "site": ["north/east", "south", None]})
    pq.write_to_dataset(table, tmp_path / "sales", partition_cols=["site"])
    for name in ("_SUCCESS", "README.txt", ".hidden.csv"):
        (tmp_path / "sales" / name).write_text("x")
    for uri in ("sales", "sales/*/*.parquet", "sales/**/*.parquet", "sales/site=*"):
        found = open_files(str(tmp_path / uri))
        rows = [row for file in found for block in blocks(file) for row in block.table.to_pylist()]
        assert sorted(rows, key=lambda row: row["a"]) == table.to_pylist()
        assert len({file.label for file in found}) == 3 and found[0].columns == ["a", "site"]


@pytest.mark.parametrize(
    ("pattern", "names"), [("", ["licenses.csv", "license_plates.csv"]), ("*.log", ["events.log"])]
)
def test_data_is_not_passed_over_for_its_name(tmp_path, pattern, names):
    for name in ("licenses.csv", "license_plates.csv", "events.log", "LICENSE", "LICENSE-MIT.txt", "README.md"):
        (tmp_path / name).write_text("a,b\n1,2\n")
    assert {os.path.basename(file.name) for file in open_files(str(tmp_path / pattern))} == set(names)


def test_small_files_spread_over_the_lanes(tmp_path, blocks):
    for number in range(4):
        write(pa.table({"a": [number]}), tmp_path / f"{number}.parquet")
    found = open_files(str(tmp_path))
    assert [sum(len(blocks(file, lane=lane, lanes=2)) for file in found) for lane in range(2)] == [2, 2]


def test_files_from_polars_and_pandas_hold_only_the_users_columns(tmp_path):
    frame = pl.DataFrame(
        {"s": list("abcdef"), "n": [{"k": "x"}] * 6, "c": pl.Series(list("ababab"), dtype=pl.Categorical)}
    )
    frame.write_ipc(tmp_path / "a.arrow")
    frame.write_parquet(tmp_path / "b.parquet")
    frame.to_pandas().iloc[[0, 1, 2, 3, 5, 4]].to_parquet(tmp_path / "c.parquet.gz", compression="gzip")
    for file in open_files(str(tmp_path)):
        assert file.sample(2).to_pylist() == [{"s": "a", "n.k": "x", "c": "a"}, file.sample(6).to_pylist()[5]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.arff", b"@relation a\n", "a.arff is ARFF"),
        ("a.txt", b"% note\n\n@RELATION a\n", "is ARFF"),
        ("a.xlsx", b"PK\x03\x04", "cannot read a.xlsx as a workbook"),
        ("a.json", b'{\n "rows": [{"a": 1}]\n}', "one JSON object"),
        ("a.json", b'[\n {"a": 1},\n', "not one JSON array: .*line 3"),
        ("a.parquet", b"PAR1 cut short", "cannot read a.parquet"),
        ("a.arrow", b"ARROW1 cut short", "cannot read a.arrow"),
        ("a.csv.gz", gzip.compress(b"a,b\n1,2\n" * 99)[:-12], r"cannot read a.csv.gz"),
        ("a.csv", b"", "is empty"),
        ("a.csv", b"1," * 60_000, "60,001 columns, and the limit is 50,000"),
        ("a.csv", b"1" * 2**25, "16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_by_name(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        open_files(str(tmp_path / name))


@pytest.mark.parametrize(("uri", "message"), [("absent.csv", "no file or folder"), ("*.csv", "no data file")])
def test_a_path_that_holds_nothing_is_named(tmp_path, uri, message):
    with pytest.raises(InputError, match=message):
        open_files(str(tmp_path / uri))


def test_files_on_s3_are_found_and_read_like_local_ones(bucket, s3_server, tmp_path, blocks):
    table = pa.table({"a": [0.5, 1.5], "b": [1, 2]})
    for name in ("rows.parquet", "rows.arrow", "rows.csv.gz"):
        write(table, tmp_path / name)
        with s3_server.files().open_output_stream(f"{bucket}/all/site=x/{name}", compression=None) as stream:
            stream.write((tmp_path / name).read_bytes())
    for uri, count in (("all", 3), ("all/**/*.gz", 1), ("all/*/rows.[ap]*", 2), ("all/site=x/rows.parquet", 1)):
        found = open_files(f"s3://{bucket}/{uri}")
        assert [blocks(file)[0].table.select(["a", "b"]).cast(table.schema) for file in found] == [table] * count
    assert open_files(f"s3://{bucket}/all")[0].sample(1)["site"].to_pylist() == ["x"]
    with pytest.raises(InputError, match="no data file"):
        open_files(f"s3://{bucket}/absent")
