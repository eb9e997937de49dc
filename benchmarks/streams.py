"""Speed: one more label, predicting, threads and a large source beside LightGBM, and drifting streams beside River."""

import copy
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from benchmarks.business import tasks as business
from benchmarks.business.peers import boost, frames
from benchmarks.datasets import read
from benchmarks.figures import publish, table
from benchmarks.transfer import curves
from benchmarks.transfer import tasks as older
from tlstream import MarkovSVC, TransferClassifier, load

STREAMS = ("electricity", "noaa_weather", "insects_gradual")
LABELLED, DELAY, BATCH = 0.05, 100, 100
SOURCE_ROWS, TIMED_LABELS, TREES = 20_000, 2048, 200
LARGE_SOURCE = 1_000_000
THREAD_TURNS = 4  # the two settings take turns, so that both meet the same noise


def run(data):
    warm_up()
    publish("threads", threads(data))
    publish("large-source", large_source(data))
    with threadpool_limits(1):
        publish("label-cost", label_cost(data))
        publish("bulk-predict", bulk_predict(data))
        publish("streams", streams(data))


def warm_up():
    X = np.random.default_rng(0).normal(size=(900, 4))
    TransferClassifier().fit(X, X[:, 0] > 0, sample_domain=np.where(np.arange(900) < 300, 0, -1)).predict(X)


def seconds(work, times=1):
    def once():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(times))


def boosted(X, y, threads=1):
    return lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": threads}, lightgbm.Dataset(X, y), TREES)


def shuffled(name, data):
    X, columns = read(name, data)
    order = np.random.default_rng(0).permutation(len(X))
    return X[order], (columns["label"][order] == columns["label"].max()).astype(int)


def label_cost(data):
    (X, y), rows = shuffled("ijcnn1", data), []
    refit = seconds(lambda: boosted(X[: SOURCE_ROWS + 1000], y[: SOURCE_ROWS + 1000]), 3)
    start = TransferClassifier().fit(X[:SOURCE_ROWS], y[:SOURCE_ROWS], sample_domain=0).partial_fit(X[-2000:])
    for known in (1000, 100_000):
        end = SOURCE_ROWS + known
        model = copy.deepcopy(start).partial_fit(X[SOURCE_ROWS:end], y[SOURCE_ROWS:end])
        times = [
            seconds(lambda at=at, model=model: model.partial_fit(X[at : at + 1], y[at : at + 1]))
            for at in range(end, end + TIMED_LABELS)
        ]
        figures = (f"{1000 * value:.1f}" for value in (np.median(times), np.mean(times), max(times), refit))
        rows.append([f"{known:,}", *figures, f"{refit / np.median(times):.0f}x", f"{refit / np.mean(times):.0f}x"])
    return table(
        ["Labels so far", "Median ms", "Mean ms", "Slowest ms", "LightGBM refit ms", "Refit / median", "Refit / mean"],
        rows,
    )


def bulk_predict(data):
    rows = []
    for task in business.UNTUNED:
        split = next(business.splits(task, data))
        model, (S, _, E) = business.started(split), frames(split)
        model.partial_fit(split.X_stream[:256], split.y_stream[:256])
        many, theirs = np.tile(np.arange(len(E)), 20), boost(split, S, split.y_source, TREES)
        X, E = split.X_test.iloc[many], E.iloc[many]
        times = (
            seconds(lambda X=X, model=model: model.predict_proba(X), 2),
            seconds(lambda E=E, theirs=theirs: theirs.predict(E, num_threads=1), 2),
        )
        rows.append([task, *(f"{len(many) / each:,.0f}" for each in times), f"{times[1] / times[0]:.2f}x"])
    return table(["Rows/s of `predict_proba`", "tlstream", "LightGBM, 200 trees", "Ratio"], rows)


def threads(data):
    def curve(split):
        for _ in curves.taught(curves.started(split), split, ask=True):
            pass

    rows = []
    for task in ("wine_white_red", "digits_usps_mnist"):
        split = next(older.splits(older.CLASSIFY[task], data, [0]))
        times = np.empty((THREAD_TURNS, 2))
        for turn, limited in np.ndindex(times.shape):
            with threadpool_limits(1 if limited else None):
                times[turn, limited] = seconds(lambda split=split: curve(split))
        default, one = times.min(axis=0)
        rows.append([task, f"{default:.2f}", f"{one:.2f}"])
    return table(["Seconds for a learning curve with `ask`", "Default threads", "One thread"], rows)


def large_source(data):
    (X, y), rng = shuffled("ijcnn1", data), np.random.default_rng(0)
    rows = rng.integers(len(y), size=LARGE_SOURCE)
    X, y = X[rows] + 0.02 * X.std(axis=0) * rng.normal(size=(len(rows), X.shape[1])), y[rows]
    with tempfile.TemporaryDirectory() as folder:
        file, store = Path(folder, "source.parquet"), Path(folder, "store")
        pq.write_table(pa.table({f"x{j}": column for j, column in enumerate(X.T)} | {"y": y}), file)
        command = [sys.executable, "-m", "tlstream", "run", "--source", file, "--label", "y", "--store", store]
        ours = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
        (summary,) = load(store).engine_.sources.values()
    svm = seconds(lambda: MarkovSVC(C=summary.plan.C, gamma=summary.plan.gamma).fit(summary.scaled(X), y))
    trees = seconds(lambda: boosted(X, y, os.cpu_count()))
    figures = [f"{value:.1f}" for value in (ours, trees, svm)]
    return table(
        ["Seconds: `run`", "LightGBM's fit", "`MarkovSVC`'s fit", "`run` / both"],
        [[*figures, f"{ours / (trees + svm):.2f}x"]],
    )


def stream_tlstream(X, y, first, labelled):
    """Yield once the source is learned, and then the predictions for the rows from `first` on."""
    model, predicted = TransferClassifier().fit(X[:first], y[:first], sample_domain=0), []
    yield
    for row in range(first, len(y), BATCH):
        rows = X[row : row + BATCH]
        predicted.append(model.predict(rows))
        model.partial_fit(rows)
        due = np.arange(max(first, row - DELAY), row + len(rows) - DELAY)
        if len(due := due[labelled[due]]):
            model.partial_fit(X[due], y[due])
    yield np.concatenate(predicted)


def stream_river(X, y, first, labelled):
    from river.forest import ARFClassifier

    rows, labels = [dict(enumerate(row)) for row in X.tolist()], y.tolist()
    model, predicted = ARFClassifier(seed=0), []
    for row in range(first):
        model.learn_one(rows[row], labels[row])
    yield
    for row in range(first, len(y)):
        predicted.append(model.predict_one(rows[row]))
        if (due := row - DELAY) >= first and labelled[due]:
            model.learn_one(rows[due], labels[due])
    yield np.array(predicted)


def measure(learner, name, data):
    """Error in percent, and rows per second after the source."""
    X, columns = read(name, data)
    y, first = columns["label"], len(X) // 5
    steps = learner(X, y, first, np.random.default_rng(0).random(len(y)) < LABELLED)
    next(steps)
    start = time.perf_counter()
    predicted = next(steps)
    return 100 * np.mean(predicted != y[first:]), len(predicted) / (time.perf_counter() - start)


def streams(data):
    results = {name: [measure(learner, name, data) for learner in (stream_tlstream, stream_river)] for name in STREAMS}
    results["Mean"] = np.mean(list(results.values()), axis=0)
    rows = [
        [name, *(f"{error:.1f}; {rate:,.0f}" for error, rate in row), f"{row[0][1] / row[1][1]:.2f}x"]
        for name, row in results.items()
    ]
    return table(["Error %; rows/s", "tlstream", "River", "Our rate"], rows)
