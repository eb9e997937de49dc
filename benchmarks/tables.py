"""Reading and encoding against each format's own reader, growth with the file, and error on a messy table."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from benchmarks import datasets, figures
from tlstream.io.files.open import open_files
from tlstream.tables.schema import Roles, infer_schema

PEERS = {
    "parquet": ("Parquet", lambda path: pq.read_table(path, use_threads=False)),
    "arrow": ("Arrow IPC (LZ4)", lambda path: pa.ipc.open_file(path, options=_ONE_THREAD).read_all()),
    "csv": ("CSV", lambda path: pa.csv.read_csv(path, pa.csv.ReadOptions(use_threads=False))),
    "jsonl": ("JSON Lines", lambda path: pa.json.read_json(path, pa.json.ReadOptions(use_threads=False))),
    "libsvm": ("LIBSVM", load_svmlight_file),
}
_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


def columns_of(name, data, rows):
    X, rest = datasets.read(name, data)
    table = pq.read_table(data / f"{name}.parquet")
    return table.select([*table.column_names[: X.shape[1]], "label"])[:rows], X[:rows], rest["label"][:rows]


def write(path, table, X, y, copies=1):
    """Parquet gets one row group, which is the hard case for memory."""
    kind, whole = path.suffix[1:], pa.concat_tables([table] * copies)
    if kind == "parquet":
        pq.write_table(whole, path, row_group_size=len(whole))
    elif kind == "arrow":
        with pa.ipc.new_file(path, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
            writer.write_table(whole, 65_536)
    elif kind == "csv":
        pa.csv.write_csv(whole, path)
    else:
        if kind == "jsonl":
            arrays = [column.to_pylist() if column.null_count else column.to_numpy() for column in table.columns]
            rows = (dict(zip(table.column_names, row, strict=True)) for row in zip(*arrays, strict=True))
            path.write_bytes(b"\n".join(orjson.dumps(row, option=orjson.OPT_SERIALIZE_NUMPY) for row in rows) + b"\n")
        else:
            dump_svmlight_file(X, y, str(path), zero_based=False)
        path.write_bytes(path.read_bytes() * copies)
    return str(path)


def settled(path):
    (file,) = open_files(path)
    schema = infer_schema(Roles(label=("label",)), [file.sample(20_000)], [])
    file.numeric = schema.numeric(file.columns or ())
    return file, schema


def encode_all(file, schema):
    """What a run does to every row, from hashing the file to the matrix. Returns the number of rows."""
    reader, rows = file.reader({}, 0, 1, file.mark(None, {}), follow=False), 0
    while not reader.finished:
        rows += sum(len(schema.encode(block.table).y) for block in reader.poll(0))
    return rows


def seconds(work, *arguments, repeats=3):
    def once():
        start = time.process_time()
        work(*arguments)
        return time.process_time() - start

    return min(once() for _ in range(repeats))


def rates(data, folder):
    rows = []
    mixed, labels = forest(data, 140_000, seed=0)
    tables = {
        "ijcnn1: 22 real columns": columns_of("ijcnn1", data, 140_000),
        "covtype: 54 small integers": columns_of("covtype", data, 140_000),
        "covtype: 10 numbers, 2 categories, gaps": (mixed.append_column("label", pa.array(labels)), None, None),
    }
    for name, (table, X, y) in tables.items():
        for kind, (title, peer) in PEERS.items():
            if kind == "libsvm" and X is None:
                continue
            path = write(folder / f"rates.{kind}", table, X, y)
            file, schema = settled(path)
            assert encode_all(file, schema) == len(table)
            ours, theirs = (len(table) / spent for spent in (seconds(encode_all, file, schema), seconds(peer, path)))
            rows.append([name, title, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}"])
    return figures.table(["Table", "Format", "Read and encoded, rows/s", "The peer only reads, rows/s", "Ratio"], rows)


def growth(data, folder):
    table, X, y = columns_of("ijcnn1", data, 100_000)
    rows = []
    for kind, (title, _) in PEERS.items():
        found = []
        for copies in (1, 10):
            path = write(folder / f"growth.{kind}", table, X, y, copies)
            command = [sys.executable, "-m", "benchmarks.tables", path]
            found.append(orjson.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))
            Path(path).unlink()
        (short, small), (long, large) = found
        rows.append([title, f"{short:.2f}", f"{long:.2f}", f"{long / short:.1f}", f"{small:.0f}", f"{large:.0f}"])
    header = ["Format", "100,000 rows, s", "1,000,000 rows, s", "Ratio", "Peak MB, small", "Peak MB, large"]
    return figures.table(header, rows)


def census(data, rows, seed):
    """The census rows of a9a, with each group of 0/1 columns as one column again, and a tenth of cells empty."""
    X, rest = datasets.read("a9a", data)
    rng = np.random.default_rng(seed)
    chosen = rng.choice(len(X), rows, replace=False)
    groups = np.split(X[chosen], np.cumsum([5, 8, 5, 16, 5, 7, 14, 6, 5, 2, 2, 2, 5]), axis=1)
    ordered = {0, 2, 4, 10, 11, 12}
    columns = {}
    for number, group in enumerate(groups):
        level, gaps = group.argmax(axis=1), ~group.any(axis=1) | (rng.random(rows) < 0.1)
        columns[f"c{number}"] = pa.array(
            level * 1.0 if number in ordered else np.char.add("v", level.astype(str)), mask=gaps
        )
    return pa.table(columns), rest["label"][chosen]


def forest(data, rows, seed):
    """Covtype with its soil and wilderness columns as two categories, and a tenth of cells empty."""
    X, rest = datasets.read("covtype", data)
    rng = np.random.default_rng(seed)
    chosen = rng.choice(len(X), rows, replace=False)
    X = X[chosen]
    cells = [*X[:, :10].T, *(np.char.add("v", part.argmax(axis=1).astype(str)) for part in (X[:, 10:14], X[:, 14:]))]
    columns = {f"c{number}": pa.array(cell, mask=rng.random(rows) < 0.1) for number, cell in enumerate(cells)}
    return pa.table(columns), rest["label"][chosen]


def pipeline(frame, y):
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler
    from sklearn.svm import SVC

    numbers = make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")
    words = OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")
    search = GridSearchCV(SVC(), {"C": [1, 10, 100], "gamma": [0.01, 0.03, 0.1]}, cv=3)
    return make_pipeline(make_column_transformer(numbers, words, sparse_threshold=0), search).fit(frame, y)


def messy(data, train=3000, test=6000, seeds=2):
    from tlstream import TransferClassifier

    rows = []
    for title, make in (("Adult census", census), ("Forest cover", forest)):
        errors = []
        for seed in range(seeds):
            table, y = make(data, train + test, seed)
            frame = table.to_pandas()
            ours = TransferClassifier(random_state=seed).fit(frame[:train], y[:train], sample_domain=0)
            models = (ours, pipeline(frame[:train], y[:train]))
            errors.append([100 * np.mean(model.predict(frame[train:]) != y[train:]) for model in models])
        ours, theirs = np.mean(errors, axis=0)
        rows.append([title, f"{ours:.2f}", f"{theirs:.2f}", f"{ours - theirs:+.2f}"])
    return figures.table(["Table", "tlstream, error %", "scikit-learn pipeline, error %", "Difference"], rows)


def run(data):
    with tempfile.TemporaryDirectory() as folder:
        figures.publish("tables-rates", rates(data, Path(folder)))
        figures.publish("tables-growth", growth(data, Path(folder)))
    figures.publish("tables-messy", messy(data))


if __name__ == "__main__":
    spent = seconds(encode_all, *settled(sys.argv[1]), repeats=2)
    # ru_maxrss would start from the peak of the parent, which wrote the file.
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    print([spent, int(peak.split()[1]) / 1024])
