"""`run` and `predict` beside the estimator beneath them, on made-up tables of many shapes."""

import numpy as np
from pyarrow import csv
from scipy import sparse

from benchmarks.figures import publish, table
from benchmarks.runtime.commands import as_table, parquet, seconds, timed
from tlstream import TransferClassifier, load, save
from tlstream.runtime.planning.sizing import ROWS_FOR_RAY

TARGET_ROWS, SOURCE_ROWS = 2_000_000, 20_000


def clusters(rows, width, classes, filled=None):
    """Overlapping clusters, three to a class. With `filled`, each row has that many entries, as words in a text."""
    rng = np.random.default_rng(width + classes)
    cluster = rng.integers(3 * classes, size=rows)
    if filled:
        words = rng.zipf(1.3, (rows, filled)) + 97 * cluster[:, None] * (rng.random((rows, filled)) < 0.1)
        starts = np.arange(0, rows * filled + 1, filled)
        X = sparse.csr_matrix((np.ones(rows * filled, "f4"), (words % width).ravel(), starts), (rows, width))
        X.sum_duplicates()
    else:
        centres = rng.standard_normal((3 * classes, width), "f4") * np.float32(4 / np.sqrt(width))
        X = centres[cluster] + rng.standard_normal((rows, width), "f4")
    return X, cluster % classes


SHAPES = {
    "100 x 10, 2 classes": (100, 10, 2),
    "2,000,000 x 10, 2 classes": (2_000_000, 10, 2),
    "100,000 x 200, 2 classes": (100_000, 200, 2),
    "150,000 x 30, 50 classes": (150_000, 30, 50),
    "100,000 x 50,000 sparse, 2 classes": (100_000, 50_000, 2, 40),
}


def run(data):
    TransferClassifier().fit(*clusters(500, 5, 3), sample_domain=0)
    rows = [
        _source_row(name, f"store{number}", *clusters(*shape)) for number, (name, shape) in enumerate(SHAPES.items())
    ]
    header = ["Source", "`fit`", "`run`", "Rate", "`run` again", "`predict_proba`", "`tlstream predict`", "Rate"]
    publish("doors", table(header, rows))
    _target()


def _source_row(name, store, X, y):
    job = ["run", "--source", parquet(f"{store}.parquet", as_table(X, y)), "--label", "label", "--store", store]
    gamma = 1 / X.shape[1]
    fit, _ = seconds(lambda: TransferClassifier(C=1, gamma=gamma).fit(X, y, sample_domain=0))
    # The estimator has one thread, and so has a job that is small enough to do without Ray.
    one = ["--workers", 1] * (len(y) >= ROWS_FOR_RAY)
    ran, again = (timed(*job, "--C", 1, "--gamma", gamma, *one).whole for _ in range(2))
    model = load(store)
    encoded = model.schema_.transform(as_table(X))
    predict, _ = seconds(lambda: model.predict_proba(encoded))
    command = timed("predict", store, f"{store}.parquet", "-o", "out.parquet").whole
    figures = (fit, ran, fit / ran, again, predict, command, predict / command)
    return [
        name,
        *(f"{figure:.2f}{unit}" for figure, unit in zip(figures, ("", "", "x", "", "", "", "x"), strict=True)),
    ]


def _target():
    X, y = clusters(TARGET_ROWS + SOURCE_ROWS, 10, 2)
    (X, source), (y, known) = np.split(X, [TARGET_ROWS]), np.split(y, [TARGET_ROWS])
    X += np.float32(0.3)
    csv.write_csv(as_table(X, y), "labelled.csv")
    inputs = {
        f"{TARGET_ROWS:,} unlabelled rows, Parquet": (parquet("unlabelled.parquet", as_table(X)), None),
        f"{TARGET_ROWS:,} labelled rows, CSV": ("labelled.csv", y),
    }
    job = ["run", "--source", parquet("source.parquet", as_table(source, known)), "--label", "label"]
    rows = []
    for number, (name, (path, labels)) in enumerate(inputs.items()):
        model = TransferClassifier(random_state=0)

        def learn(model=model, labels=labels):
            model.fit(source, known, sample_domain=0)
            for start in range(0, len(X), 65_536):
                block = slice(start, start + 65_536)
                model.partial_fit(X[block], None if labels is None else labels[block], sample_domain=-1)

        alone, ran = seconds(learn)[0], timed(*job, "--target", path, "--store", f"target{number}")
        save(model, f"saved{number}")
        model.partial_fit(X[:1], y[:1], sample_domain=-1)
        commit, _ = seconds(lambda model=model, number=number: save(model, f"saved{number}"))
        figures = (f"{alone:.1f}", f"{ran.whole:.1f}", f"{ran.before_reading:.1f}", f"{alone / ran.whole:.2f}x")
        rows.append([name, *figures, f"{1000 * commit:.0f}"])
    header = ["Target", "`partial_fit`", "`run`", "Of which start-up", "Rate", "Milliseconds to commit one more label"]
    publish("target-doors", table(header, rows))
