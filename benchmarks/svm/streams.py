"""Chunks, shards, long streams and small fits."""

import copy
import tracemalloc
from functools import partial

import numpy as np
from sklearn.svm import SVC

from benchmarks.figures import publish, table
from benchmarks.svm.contenders import timed
from benchmarks.svm.sets import TUNED, load
from tlstream import MarkovSVC

CHUNK, SHARDS = 1000, 16
BUDGET, FILL, SHORT = 2000, 60_000, 40_000


def run(data):
    works = {name: load(name, data) for name in (*TUNED, "letter")}
    header = ["Set", "fit", "Chunks of 1,000", "Sorted by class", "Sorted, primed", f"{SHARDS} shards, merged"]
    publish("svm-streams", table(header, [[name, *orders(work)] for name, work in works.items()]))
    rows = [
        *([f"200 rows of {name}: our time over `SVC`'s", small(works[name])] for name in ("ijcnn1", "letter")),
        *longer(load("covtype", data)),
    ]
    publish("svm-costs", table(["Measure", "Ratio"], [[label, f"{ratio:.2f}x"] for label, ratio in rows]))


def new(work, **settings):
    return MarkovSVC(C=work.C, gamma=work.gamma, **settings)


def stream(model, work, rows):
    for start in range(0, len(rows), CHUNK):
        chunk = rows[start : start + CHUNK]
        model.partial_fit(work.X[chunk], work.y[chunk])
    return model


def orders(work):
    rows = np.arange(len(work.y))
    largest_first = np.argsort(-work.y if work.y.dtype.kind == "f" else work.y, kind="stable")
    sample = min(20_000, len(rows) // 4)
    models = [
        new(work).fit(work.X, work.y),
        stream(new(work), work, rows),
        stream(new(work), work, largest_first),
        stream(new(work).prime(work.X[:sample], work.y[:sample]), work, largest_first),
        MarkovSVC.merge([new(work).fit(work.X[part], work.y[part]) for part in np.array_split(rows, SHARDS)]),
    ]
    return [f"{100 - 100 * model.score(work.X_test, work.y_test):.3f}" for model in models]


def small(work):
    models = (new(work), SVC(C=work.C, gamma=work.gamma))
    us, them = (timed(partial(model.fit, work.X[:200], work.y[:200]))[0] for model in models)
    return us / them


def longer(work):
    """Time per row and peak memory of a stream ten times as long, both after the budget has filled."""
    full = stream(new(work, budget=BUDGET), work, np.arange(FILL))

    def cost(count):
        rows = np.arange(FILL, FILL + count)
        seconds, _ = timed(lambda: stream(copy.deepcopy(full), work, rows))
        tracemalloc.start()
        stream(copy.deepcopy(full), work, rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([seconds / count, peak])

    label = f"{10 * SHORT:,} rows of covtype against {SHORT:,}, with a full budget of {BUDGET:,}"
    return zip((f"{label}: time per row", "The same: peak memory"), cost(10 * SHORT) / cost(SHORT), strict=True)
