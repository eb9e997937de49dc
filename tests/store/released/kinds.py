"""A small store of every kind that `run` and `save` can write, with the writer's own answers beside it.

Each kind's folder holds `store`, the queries with their true labels, and `answers-N` for each version N. A job's also
holds its inputs, and `job.json`: the arguments of its last run, and those that bring more rows and labels.

`python -m tests.store.released.kinds` writes the archive of the current format. Never rewrite that of a released one.
"""

import json
import os
import shutil
import tempfile
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from kafka import KafkaAdminClient, KafkaProducer
from pyarrow import csv, parquet
from scipy import sparse

import tlstream
from tlstream.cli.main import main
from tlstream.store.store import FORMAT

QUERIES = 300
SOURCE, TARGET, LABELS = 70, 40, 16
"""The kernel maps in a store grow with the square of these."""
FEW, MANY = (SOURCE, TARGET, LABELS), (800, 400, 300)
"""With many, there is an expert of every kind."""
BROKER = "BROKER"
"""Stands for the broker's address in `job.json`."""


def command(*arguments):
    try:
        main([str(argument) for argument in arguments])
    except SystemExit as ended:
        assert not ended.code, arguments


def points(rows, seed, shift=0.0):
    """Two coordinates, with labels of each sort that depend on them."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(2, rows)).round(4)
    columns = {"id": [f"r{seed}-{row}" for row in range(rows)], "x": (x + shift).round(4), "y": y}
    columns["side"] = np.where(x + y > 0, "right", "left")
    columns["height"], columns["depth"] = (2 * x + y + 10).round(2), (np.abs(y) - x).round(2)
    return pa.table(columns)


def orders(rows, seed, shift=0.0):
    """Every sort of column: gaps, a unit, booleans, categories, dates and a vector."""
    rng = np.random.default_rng(seed)
    size, weight, lean = rng.normal(size=(3, rows)).round(2)
    colour = rng.choice(["red", "green", "blue", ""], rows, p=[0.35, 0.3, 0.25, 0.1])
    # The target has a colour that the source lacks.
    colour = np.where((rng.random(rows) < 0.1) & (shift != 0), "mauve", colour)
    hours, gaps = rng.integers(24 * 60, size=rows).tolist(), rng.random(rows) < 0.2
    merit = np.where(gaps, 1.0, size) + 1.5 * (colour == "red") + 0.5 * lean
    return pa.table(
        {
            "id": [f"r{seed}-{row}" for row in range(rows)],
            "size": pa.array((size + shift).round(2), mask=gaps),
            "weight": [f"{kilos + 5:.2f} kg" for kilos in weight],
            "gift": rng.random(rows) < 0.3,
            "colour": pa.array(colour, mask=colour == ""),
            "placed": [f"{datetime(2024, 1, 1) + timedelta(hours=hour)}" for hour in hours],
            "shape": [f"[{value}, {round(-value / 2, 3)}]" for value in lean],
            "grade": np.array(["low", "fair", "high"])[np.digitize(merit, [0.1, 1.2])],
        }
    )


def documents(rows, seed, shift=0.0):
    """Sparse word counts on two topics."""
    rng = np.random.default_rng(seed)
    topics = rng.integers(2, size=rows)
    words = [np.unique(rng.integers(7, size=3) + 4 * topic + int(2 * shift)).tolist() for topic in topics]
    counts = [[1.0 + word % 2 for word in row] for row in words]
    return pa.table({"id": [f"r{seed}-{n}" for n in range(rows)], "indices": words, "values": counts, "topic": topics})


def write(name, table):
    (parquet.write_table if name.endswith(".parquet") else csv.write_csv)(table, name)
    return name


class Job:
    """Writes the usual inputs of a job in the working folder, and runs it."""

    def __init__(self, make, label, *options, columns=None, suffix="csv", sizes=FEW):
        def rows(count, seed, shift=0.0):
            table = make(count, seed, shift)
            return table.select(["id", *columns, *label]) if columns else table

        self.rows, self.label, (source, target, labels) = rows, label, sizes
        self.arguments = ["run", "--store", "store", *(word for name in label for word in ("--label", name)), *options]
        self.source = write(f"source.{suffix}", rows(source, 1))
        self.truth = rows(target, 2, 0.5)
        self.target = write(f"target.{suffix}", self.truth.drop_columns(label))
        self.labels = write("labels.csv", self.truth[:labels].select(["id", *label]))
        self.queries = write("queries.parquet", rows(QUERIES, 3, 0.5))
        self.more = ["--source", write(f"more_source.{suffix}", rows(30, 4))]

    def run(self, *arguments):
        self.arguments += arguments
        command(*self.arguments)

    def more_labels(self, rows):
        self.more += ["--labels", write("more_labels.csv", rows.select(["id", *self.label]))]

    def finish(self, answers=True):
        for manifest in sorted(Path("store/versions").iterdir()) if answers else []:
            version = int(manifest.stem)
            command("predict", "store", self.queries, "--version", version, "-o", f"answers-{version}.parquet")
        Path("job.json").write_text(json.dumps({"run": self.arguments, "more": self.more}))


def point_job(label, *options):
    return Job(points, label, "--id", "id", *options, columns=["x", "y"])


def rounds():
    """Three versions of mixed columns, with a reject, labels that wait for their rows, open offers and a pin."""
    job = Job(orders, ["grade"], "--id", "id")
    with open(job.source, "a") as file:
        file.write("a line,cut short\n")
        file.writelines(Path(write("rest.csv", orders(5, 6))).read_text().splitlines(keepends=True)[1:])
    Path("rest.csv").unlink()
    job.run("--source", job.source)
    job.run("--target", job.target, "--labels", job.labels)
    command("ask", "store", "-n", 6, "-o", "asked.csv")
    asked = csv.read_csv("asked.csv")["id"].to_pylist()
    answered = job.truth.filter([name in asked[:3] for name in job.truth["id"].to_pylist()])
    later = orders(10, 5, 0.5)
    job.run("--labels", write("answered.csv", pa.concat_tables([answered, later[:4]]).select(["id", "grade"])))
    job.more += ["--target", write("more_target.csv", later.drop_columns("grade"))]
    job.more_labels(job.truth[LABELS - 4 :])
    job.finish()
    command("pin", "store", 2)


def outputs():
    """Two outputs and two sources. Rows have no ids, and the target's carry their labels."""
    job = Job(points, ["height", "depth"], "--ignore", "id", columns=["x", "y"])
    other = write("other_source.csv", job.rows(SOURCE // 2, 5, -0.3))
    write(job.source, job.rows(SOURCE // 2, 1))
    job.run("--source", job.source, "--source", other, "--target", write("target.csv", job.truth))
    job.finish()


def sparse_rows():
    job = Job(documents, ["topic"], "--id", "id", suffix="parquet")
    job.run("--source", job.source, "--target", job.target, "--labels", job.labels)
    job.more_labels(job.truth[LABELS:])
    job.finish()


def source_only():
    job = point_job(["height"])
    job.run("--source", job.source)
    job.more += ["--target", job.target, "--labels", job.labels]
    job.finish()


def no_source():
    job = point_job(["side"])
    job.run("--target", job.target, "--labels", job.labels)
    job.more = []
    job.more_labels(job.truth[LABELS:])
    job.finish()


def no_labels():
    """Only waiting rows: it cannot answer yet."""
    job = point_job(["side"], "--task", "classify")
    job.run("--target", job.target)
    job.more = []
    job.more_labels(job.truth)
    job.finish(answers=False)


def matmhks():
    job = point_job(["side"], "--learner", "matmhks")
    job.run("--source", job.source, "--target", job.target, "--labels", job.labels)
    job.more_labels(job.truth[LABELS:])
    job.finish()


def cbcmatmhks():
    job = Job(orders, ["grade"], "--id", "id", "--learner", "cbcmatmhks")
    job.run("--source", job.source)
    job.finish()


def many_labels():
    """More labels than a model of format 2 keeps as rows, so it has a target SVM; with copies, and a drift."""
    job = point_job(["side"])
    before, after = job.rows(600, 6, -4.0), job.rows(4200, 7, 0.5)
    copies = after.take(np.arange(4000, 4200).repeat(2)).set_column(0, "id", [[f"copy-{n}" for n in range(400)]])
    files = [write(f"target-{n}.csv", rows) for n, rows in enumerate([before, pa.concat_tables([after, copies])])]
    job.run("--source", job.source, "--target", files[0])
    job.run("--target", files[1], "--target", job.target)
    # Its kernel maps are large, so it keeps the last version alone.
    first, last = sorted(Path("store/versions").iterdir())
    for path in set(json.loads(first.read_text())["parts"]["model"]["files"].values()):
        if path not in last.read_text():
            Path("store", path).unlink()
    first.unlink()
    job.more_labels(job.truth)
    job.finish()


def send(address, topics):
    """Make the topics and fill them. The times are fixed, so a later test can make the very same topics."""
    with KafkaAdminClient(bootstrap_servers=address) as admin:
        new = set(topics) - set(admin.list_topics())
        if new:
            shape = {"num_partitions": 2, "replication_factor": 1, "configs": {"retention.ms": "-1"}}
            admin.create_topics(dict.fromkeys(new, shape), wait_for_metadata=True)
    with KafkaProducer(bootstrap_servers=address) as producer:
        receipts = [
            producer.send(topic, json.dumps(record).encode(), partition=n % 2, timestamp_ms=1_700_000_000_000 + n)
            for topic, records in topics.items()
            for n, record in enumerate(records)
        ]
        for receipt in receipts:
            receipt.get(60)


def kafka(address, prefix):
    """Offsets in three topics. Half the labels came with their rows, and half late."""
    job, half = point_job(["side"], "--until-caught-up", "--workers", "1"), LABELS // 2
    topics = {
        "source": job.rows(SOURCE, 1).to_pylist(),
        "target": job.truth[:half].to_pylist() + job.truth[half:].drop_columns("side").to_pylist(),
        "labels": job.truth[half:LABELS].select(["id", "side"]).to_pylist(),
    }
    more = {"source": job.rows(30, 4).to_pylist(), "labels": job.truth[LABELS:].select(["id", "side"]).to_pylist()}
    sent = [{f"{prefix}-{role}": records for role, records in batch.items()} for batch in (topics, more)]
    Path("topics.json").write_text(json.dumps(sent))
    send(address, sent[0])
    job.run(*(word for role in topics for word in (f"--{role}", f"kafka://{address}/{prefix}-{role}")))
    job.arguments, job.more = [word.replace(address, BROKER) for word in job.arguments], []
    job.finish()


def branches(rows, seed, shift=0.0):
    """Points from four sites, with an incumbent's guesses, two dates and a duration."""
    table, rng = points(rows, seed, shift), np.random.default_rng(seed)
    site, days = np.arange(rows) % 4, rng.integers(400, size=(2, rows)).cumsum(axis=0).tolist()
    height = table["height"].to_numpy() + site * shift
    guess = (height + rng.normal(size=rows)).round(2)
    columns = {"height": height, "site": [f"branch {n}" for n in site], "guess": guess}
    columns["chance"] = (1 / (1 + np.exp(10 - guess))).round(3)
    columns["wait"] = [f"0:{minutes:02}:30" for minutes in rng.integers(60, size=rows)]
    for name, numbers in zip(("opened", "closed"), days, strict=True):
        columns[name] = [f"{datetime(2022, 1, 1) + timedelta(days=day):%F}" for day in numbers]
    return pa.table(table.to_pydict() | columns)


def _of_sites(label, incumbent, others, *options):
    columns = ["x", "y", "site", *others, incumbent]
    options = ["--id", "id", "--site", "site", "--incumbent", incumbent, *options]
    job = Job(branches, [label], *options, columns=columns, sizes=MANY)
    job.run("--source", job.source, "--target", job.target, "--labels", job.labels)
    job.more_labels(job.truth[LABELS:])
    job.finish()


def site_classes():
    _of_sites("side", "chance", ["wait", "opened", "closed"], "--cost", "left=3")


def site_amounts():
    _of_sites("height", "guess", [])


def sparse_source():
    job = Job(documents, ["topic"], "--id", "id", suffix="parquet")
    job.run("--source", job.source)
    job.finish()


OLD_JOBS = [rounds, outputs, sparse_rows, source_only, no_source, no_labels, matmhks, cbcmatmhks, many_labels]
"""Those kept in formats 1 and 2, which have to be upgraded."""
JOBS = [site_classes, site_amounts, sparse_source, source_only, no_source, no_labels, cbcmatmhks]
"""Enough to hold every record."""


def as_given(table, form):
    """Rows in one of the forms that the estimators take."""
    if form == "table":
        return table.to_pandas()
    X = np.column_stack([column.to_numpy() for column in table.columns])
    return sparse.csr_matrix(X) if form == "sparse" else X


def answer(model, X):
    """All that an estimator says of some rows, as one array."""
    for method in ("predict_proba", "decision_function", "predict"):
        if hasattr(model, method):
            return getattr(model, method)(X)
    return model.weights_


def saved(model, form, label, make=points):
    """Fit an estimator as its own documentation would, and save it."""
    source, target, queries = make(SOURCE, 1), make(TARGET, 2, 0.5), make(QUERIES, 3, 0.5)
    names = ["x", "y"] if make is points else ["size", "colour"]
    both = pa.concat_tables([source, target[:LABELS]])
    X, y = as_given(both.select(names), form), np.squeeze(as_given(both.select(label), "array"))
    domains, unlabelled = np.repeat([0, -1], [SOURCE, LABELS]), as_given(target[LABELS:].select(names), form)
    if isinstance(model, tlstream.KMM):
        model.fit(X, unlabelled)
    elif isinstance(model, tlstream.MarkovSVC) and form == "sparse":
        model.partial_fit(X, y)
    elif isinstance(model, tlstream.MarkovSVC | tlstream.MatMHKS):
        model.fit(X, y)
    elif hasattr(model, "ask"):
        model.fit(X, y, sample_domain=domains).partial_fit(unlabelled, sample_domain=-1)
    else:
        model.fit(X, y, sample_domain=domains)
    version = tlstream.save(model, "store")
    write("queries.parquet", queries.select([*names, *label]))
    np.save(f"answers-{version}.npy", answer(model, as_given(queries.select(names), form)))
    Path("saved.json").write_text(json.dumps({"form": form, "label": label}))


def estimators():
    """For each name, the arguments of `saved`."""
    t, side = tlstream, ["side"]
    return {
        "MarkovSVC-array": (t.MarkovSVC(random_state=np.random.RandomState(0)), "array", side),
        "MarkovSVC-table": (t.MarkovSVC(probability=True, class_weight={"left": 2.0}), "table", side),
        "MarkovSVC-stream": (t.MarkovSVC(kernel="linear"), "sparse", side),
        "MarkovSVC-paper": (t.MarkovSVC(sampler="m-isvm", n_subsets=2, chain_length=20), "array", side),
        "TLMPM-array": (t.TLMPM(), "array", side),
        "TLMPM-table": (t.TLMPM("rbf"), "table", side),
        "KMM-array": (t.KMM(n_components=32), "array", side),
        "KMM-table": (t.KMM(n_components=32), "table", side),
        "MatMHKS-array": (t.MatMHKS(), "array", side),
        "MatMHKS-table": (t.MatMHKS(shape=(1, 2)), "table", side),
        "CBCMatMHKS-array": (t.CBCMatMHKS(), "array", side),
        "CBCMatMHKS-table": (t.CBCMatMHKS(), "table", side),
        "TransferSVC-array": (t.TransferSVC(), "array", side),
        "TransferSVC-table": (t.TransferSVC(kernel="linear"), "table", side),
        "TransferSVR-array": (t.TransferSVR(), "array", ["height", "depth"]),
        "TransferSVR-table": (t.TransferSVR(), "table", ["height"]),
        "TransferClassifier-array": (t.TransferClassifier(), "array", side),
        "TransferClassifier-learner": (t.TransferClassifier(learner=t.MarkovSVC(C=3.0)), "sparse", side),
        "TransferClassifier-table": (t.TransferClassifier(), "table", ["grade"], orders),
        "TransferRegressor-array": (t.TransferRegressor(), "array", ["height", "depth"]),
        "TransferRegressor-table": (t.TransferRegressor(), "table", ["height"]),
    }


def write_all(folder, address):
    kinds = {kind.__name__: kind for kind in JOBS} | {"kafka": partial(kafka, address, f"format-{FORMAT}")}
    for name, kind in (kinds | {name: partial(saved, *given) for name, given in estimators().items()}).items():
        (folder / name).mkdir(parents=True)
        os.chdir(folder / name)
        kind()


if __name__ == "__main__":
    from tests.broker import OwnBroker

    archive, top = Path(__file__).resolve().with_name(f"kinds-of-format-{FORMAT}"), f"format-{FORMAT}"
    with tempfile.TemporaryDirectory() as scratch:
        broker = OwnBroker(Path(scratch, "broker"), secure=False)
        try:
            write_all(Path(scratch, top), broker.address)
        finally:
            broker.stop()
        print(shutil.make_archive(archive, "xztar", scratch, top))
