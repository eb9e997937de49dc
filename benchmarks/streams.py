"""What one more label costs, and drifting streams beside River's adaptive random forest. One core."""

import time
from functools import partial
from unittest.mock import patch

import numpy as np
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.datasets import read
from benchmarks.figures import publish, table
from tlstream import TransferClassifier
from tlstream.transfer.blend.committee import Committee

STREAMS = ("electricity", "noaa_weather", "insects_gradual")
LABELLED, DELAY, BATCH, LARGE_BATCH = 0.05, 100, 100, 1000
SOURCE_ROWS, TIMED_LABELS = 5000, 2048


def run(data):
    with threadpool_limits(1):
        warm_up()
        publish("label-cost", label_cost(data))
        publish("streams", streams(data))


def warm_up():
    X = np.random.default_rng(0).normal(size=(900, 4))
    TransferClassifier().fit(X, X[:, 0] > 0, sample_domain=np.where(np.arange(900) < 300, 0, -1)).predict(X)


def label_cost(data):
    X, columns = read("ijcnn1", data)
    order = np.random.default_rng(0).permutation(len(X))
    X, y = X[order], columns["label"][order]
    pooled = slice(SOURCE_ROWS + 1000)
    scaled, refits = StandardScaler().fit_transform(X[pooled]), []
    for _ in range(3):
        start = time.perf_counter()
        SVC().fit(scaled, y[pooled])
        refits.append(time.perf_counter() - start)
    rows = []
    for known in (1000, 100_000):
        model = TransferClassifier().fit(X[:SOURCE_ROWS], y[:SOURCE_ROWS], sample_domain=0)
        end = SOURCE_ROWS + known
        model.partial_fit(X[-2000:]).partial_fit(X[SOURCE_ROWS:end], y[SOURCE_ROWS:end])
        times = []
        for row in range(end, end + TIMED_LABELS):
            start = time.perf_counter()
            model.partial_fit(X[row : row + 1], y[row : row + 1])
            times.append(time.perf_counter() - start)
        figures = (f"{1000 * value:.1f}" for value in (np.median(times), np.mean(times), max(times), min(refits)))
        rows.append([f"{known:,}", *figures, f"{min(refits) / np.mean(times):.0f}x"])
    return table(["Labels so far", "Median ms", "Mean ms", "Slowest ms", "`SVC` refit ms", "Refit / mean"], rows)


def stream_tlstream(X, y, first, labelled, batch=BATCH):
    """Predictions for the rows from `first` on."""
    model = TransferClassifier().fit(X[:first], y[:first], sample_domain=0)
    predicted = []
    for row in range(first, len(y), batch):
        rows = X[row : row + batch]
        predicted.append(model.predict(rows))
        model.observe(rows, len(rows))
        due = np.arange(max(first, row - DELAY), row + len(rows) - DELAY)
        model.learn(X[due[labelled[due]]], y[due[labelled[due]]])
        model.refresh()
    return np.concatenate(predicted)


def stream_without_local(*stream):
    """The one expert that the tasks with few labels do not need is there for streams."""
    weigh = Committee.weigh

    def without(committee, seated):
        return weigh(committee, seated & [role != "target_local" for role, _ in committee.keys])

    with patch.object(Committee, "weigh", without):
        return stream_tlstream(*stream)


def stream_river(X, y, first, labelled):
    from river.forest import ARFClassifier

    rows, labels = [dict(enumerate(row)) for row in X.tolist()], y.tolist()
    model = ARFClassifier(seed=0)
    for row in range(first):
        model.learn_one(rows[row], labels[row])
    predicted = []
    for row in range(first, len(y)):
        predicted.append(model.predict_one(rows[row]))
        if (due := row - DELAY) >= first and labelled[due]:
            model.learn_one(rows[due], labels[due])
    return np.array(predicted)


def measure(learner, name, data, seed=0):
    """Error in percent, and rows per second with the source included."""
    X, columns = read(name, data)
    y, first = columns["label"], len(X) // 5
    labelled = np.random.default_rng(seed).random(len(y)) < LABELLED
    start = time.perf_counter()
    predicted = learner(X, y, first, labelled)
    elapsed = time.perf_counter() - start
    return 100 * np.mean(predicted != y[first:]), len(y) / elapsed


def streams(data):
    learners = stream_tlstream, stream_river, partial(stream_tlstream, batch=LARGE_BATCH), stream_without_local
    results = {name: [measure(learner, name, data) for learner in learners] for name in STREAMS}
    results["Mean"] = np.mean(list(results.values()), axis=0)
    header = [
        "Error %; rows/s",
        "tlstream",
        "River",
        f"tlstream, {LARGE_BATCH:,} rows a step",
        "Without `target_local`",
    ]
    rows = [[name, *(f"{error:.1f}; {rate:,.0f}" for error, rate in row)] for name, row in results.items()]
    return table(header, rows)
