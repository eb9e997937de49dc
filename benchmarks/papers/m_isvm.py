"""M-ISVM against i.i.d. increments and X-ISVM: test error, support vectors and time."""

import time

import numpy as np
from sklearn.preprocessing import StandardScaler

from benchmarks.datasets import read
from benchmarks.figures import publish, table
from benchmarks.papers.charts import chart
from tlstream import MarkovSVC

REPEATS = range(5)
SAMPLERS = {"i.i.d.": "iid", "X-ISVM": "x-isvm", "M-ISVM": "m-isvm"}
# data, kernel, C, T, N
RUNS = (
    ("skin", "rbf", 1000, 10, 8000),
    ("skin", "rbf", 1000, 20, 5000),
    ("magic", "rbf", 1000, 10, 500),
    ("magic", "linear", 1, 10, 500),
    ("cod_rna", "rbf", 1000, 10, 500),
    ("ijcnn1", "rbf", 1000, 10, 500),
    ("a9a", "rbf", 1000, 20, 300),
)


def repeat(X, y, seed, **settings):
    """For each sampler: the error in percent, the support vectors, and the seconds to sample and train."""
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [2 * len(y) // 3])
    scaler = StandardScaler().fit(X[train])
    rows, queries = scaler.transform(X[train]), scaler.transform(X[test])
    for sampler in SAMPLERS.values():
        model = MarkovSVC(gamma=1 / X.shape[1], tol=1e-3, sampler=sampler, random_state=seed, **settings)
        start = time.process_time()
        model.fit(rows, y[train])
        seconds = time.process_time() - start
        yield 100 * (1 - model.score(queries, y[test])), model.n_support_.sum(), seconds


def measure(data, name, kernel, C, T, N):
    X, columns = read(name, data)
    return [
        list(repeat(X, columns["label"], seed, kernel=kernel, C=C, n_subsets=T, chain_length=N)) for seed in REPEATS
    ]


def run(data):
    MarkovSVC(sampler="m-isvm").fit(np.arange(2000.0)[:, None], np.arange(2000) > 999)  # compiled code loads once
    found = np.array([measure(data, *settings) for settings in RUNS])
    means, spreads = found.mean(axis=1), found.std(axis=1, ddof=1)

    names, rows = [f"{name}, {kernel}, C = {C}, {T}/{N}" for name, kernel, C, T, N in RUNS], []
    for name, mean, spread in zip(names, means, spreads, strict=True):
        cells = zip(mean[:, 0], spread[:, 0], mean[:, 1], strict=True)
        rows.append([name, *(f"{error:.2f} ± {sd:.2f} / {vectors:,.0f}" for error, sd, vectors in cells)])
    first = "Data, kernel, C, T/N"
    publish("paper-m-isvm", table([first, *(f"{name}: error % / support vectors" for name in SAMPLERS)], rows))
    rows = [[name, *(f"{seconds:.2f}" for seconds in mean[:, 2])] for name, mean in zip(names, means, strict=True)]
    publish("paper-m-isvm-time", table([first, *(f"{name}, CPU s" for name in SAMPLERS)], rows))

    with chart("paper-m-isvm", 1, 3, sharey=True) as panels:
        for measured, (panel, title) in enumerate(zip(panels, ("Error", "Support vectors", "Time"), strict=True)):
            for place, name in enumerate(SAMPLERS):
                relative = means[:, place, measured] / means[:, 0, measured]
                panel.barh(np.arange(len(RUNS)) + (place - 1) / 4, relative, 1 / 4, label=name)
            panel.set(title=title, xlabel="as a multiple of i.i.d.")
        panels[0].set_yticks(range(len(RUNS)), names)
        panels[0].invert_yaxis()
