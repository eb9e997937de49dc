"""CBCMatMHKS against MatMHKS and an SVM, on the paper's tables and on the ORL faces."""

import time

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.datasets import read
from benchmarks.figures import publish, table
from benchmarks.papers.charts import chart
from tests.methods.matrix import oracle
from tlstream import CBCMatMHKS, MatMHKS
from tlstream.methods.grid_descent import descend

SPLITS, INNER_FOLDS = range(5), 3
CONSTANTS, CLUSTERS = (0.01, 0.1, 1, 10, 100), (1, 3, 6, 9, 25, 50, 100)
SVMS = [
    {"kernel": ["linear"], "C": CONSTANTS},
    {"kernel": ["rbf"], "C": CONSTANTS, "gamma": [0.01, 0.1, 1]},
    {"kernel": ["poly"], "C": CONSTANTS, "degree": [2], "coef0": [1]},
]
# name: (file, the paper's accuracy for CBCMatMHKS, MatMHKS and the SVM, where it is legible)
TABLES = {
    "Balance": ("balance_scale", 89.17, 88.14, 97.31),
    "Bupa": ("bupa", 68.95, 67.67, 69.65),
    "Cleveland": ("cleveland", 58.91, 58.78, 56.05),
    "Iris": ("iris", 98.67, 98.40, 97.33),
    "Led7digit": ("led7digit", 74.55, 73.66, None),
    "Monk-2": ("monk2", None, None, None),
    "Seeds": ("seeds", None, None, None),
}


def halves(y, seed):
    """Each class is halved at random, and training gets the odd row. The paper's accuracies imply these sizes."""
    rng = np.random.default_rng(seed)
    parts = [np.array_split(rng.permutation(np.flatnonzero(y == label)), 2) for label in np.unique(y)]
    return tuple(np.concatenate(half) for half in zip(*parts, strict=True))


def accuracy(model, X, y, train, test, standardise=False):
    X = StandardScaler().fit(X[train]).transform(X) if standardise else X
    return 100 * np.mean(model.fit(X[train], y[train]).predict(X[test]) == y[test])


def grid_accuracies(learner, grid, X, y, splits):
    """Test accuracy for each setting and split."""

    def row(standardise=True, **settings):
        return [accuracy(learner(**settings), X, y, *split, standardise) for split in splits]

    return np.array([row(**settings) for settings in ParameterGrid(grid)])


def chosen_on_training(grid, X, y, train, test):
    """Test accuracy after a search, one setting at a time from the defaults, by cross-validation on `train`."""
    folds = [(np.delete(train, np.s_[f::INNER_FOLDS]), train[f::INNER_FOLDS]) for f in range(INNER_FOLDS)]

    def error(standardise, **settings):
        return 100 - np.mean([accuracy(CBCMatMHKS(**settings), X, y, *fold, standardise) for fold in folds])

    start = {"standardise": True, "shape": grid["shape"][0], "ridge": 0.1, "between": 0.1, "n_clusters": 3}
    best = descend(error, start, {name: values for name, values in grid.items() if len(values) > 1})
    standardise = best.pop("standardise")
    return accuracy(CBCMatMHKS(**best), X, y, train, test, standardise)


def compare(X, y):
    """Accuracy on each split: ours, MatMHKS and the SVM at their best setting; ours by two other ways to choose."""
    splits, width = [halves(y, seed) for seed in SPLITS], X.shape[1]
    shapes = [(m, width // m) for m in range(1, width) if width % m == 0]
    largest = max(len(np.unique(X[y == label], axis=0)) for label in np.unique(y))
    clusters = sorted({min(k, largest) for k in CLUSTERS})  # more centres than rows change nothing
    plain = {"standardise": [True, False], "shape": shapes, "ridge": CONSTANTS}
    full = plain | {"between": CONSTANTS, "n_clusters": clusters}
    searches = (CBCMatMHKS, full), (MatMHKS, plain), (SVC, SVMS)
    found = [grid_accuracies(learner, grid, X, y, splits) for learner, grid in searches]
    best = [scores[scores.mean(axis=1).argmax()] for scores in found]
    return np.array([*best, found[0].max(axis=0), [chosen_on_training(full, X, y, *split) for split in splits]])


def cell(scores, paper=None):
    return f"{np.mean(scores):.2f} ± {np.std(scores, ddof=1):.2f}" + (f" ({paper:.2f})" if paper else "")


def tables(data):
    sets = (read(file, data) for file, *_ in TABLES.values())
    compared = Parallel(n_jobs=-1)(delayed(compare)(X, columns["label"]) for X, columns in sets)
    found = dict(zip(TABLES, compared, strict=True))
    rows = [[name, *map(cell, found[name], (*paper, None, None))] for name, (_, *paper) in TABLES.items()]
    header = [
        "Data",
        "CBCMatMHKS",
        "MatMHKS",
        "SVM",
        "CBCMatMHKS, best for each split",
        "CBCMatMHKS, chosen on training",
    ]
    publish("paper-cbcmatmhks", table(header, rows))
    return found


def faces(A, y):
    splits = [halves(y, seed) for seed in SPLITS]
    models = {
        "CBCMatMHKS": (CBCMatMHKS(), A),
        "MatMHKS": (MatMHKS(), A),
        "SVM": (SVC(kernel="linear"), A.reshape(400, -1)),
    }
    found = [[accuracy(model, X, y, *split) for split in splits] for model, X in models.values()]
    publish("paper-cbcmatmhks-faces", table(["Data", *models], [["ORL", *map(cell, found)]]))
    return np.array(found)


def speed(A, y):
    start = time.process_time()
    model = CBCMatMHKS().fit(A, y)
    ours = time.process_time() - start
    centres, start = [flat.reshape(-1, *A.shape[1:]) for flat in model.cluster_centers_], time.process_time()
    plain = oracle.fit_pairs(A, y, centres, model.ridge, model.between)
    theirs = time.process_time() - start
    apart = np.abs(model.objective_ / [objective for *_, objective in plain] - 1).max()
    row = [f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.1f}x", f"{apart:.0e}"]
    header = ["CBCMatMHKS, CPU s", "NumPy loop, CPU s", "Ratio", "Largest relative difference in J"]
    publish("paper-cbcmatmhks-time", table(header, [row]))


def convergence(model, X, y, rounds):
    """J summed over the pairs of classes after each number of rounds, as a multiple of its last value."""
    objectives = np.array([clone(model).set_params(max_iter=n).fit(X, y).objective_.sum() for n in rounds])
    return objectives / objectives[-1]


def run(data):
    found = tables(data)
    pixels, columns = read("orl_faces", data)
    A, people = pixels.reshape(-1, 28, 4, 23, 4).mean(axis=(2, 4)) / 255, columns["label"]
    found["ORL"] = faces(A, people)
    speed(A, people)

    rounds, curves = (1, 2, 5, 10, 20, 50, 100, 200, 500), {}
    for name, shape in (("Balance", (2, 2)), ("Bupa", (2, 3)), ("Iris", (2, 2))):
        X, columns = read(TABLES[name][0], data)
        curves[name] = convergence(CBCMatMHKS(shape=shape), X, columns["label"], rounds)
    curves["ORL, ten people"] = convergence(CBCMatMHKS(), A[:100], people[:100], rounds)
    at_fifty = [f"{curve[rounds.index(50)]:.2f}" for curve in curves.values()]
    publish("paper-cbcmatmhks-rounds", table(["", *curves], [["J after 50 rounds / J after 500", *at_fifty]]))

    with chart("paper-cbcmatmhks", 1, 2, width_ratios=(2, 1)) as (scores, objective):
        for place, name in enumerate(("CBCMatMHKS", "MatMHKS", "SVM")):
            runs, x = np.array([result[place] for result in found.values()]), np.arange(len(found)) + (place - 1) / 5
            scores.errorbar(x, runs.mean(axis=1), runs.std(axis=1, ddof=1), fmt="o", markersize=4, label=name)
            paper = np.array([entry[place + 1] for entry in TABLES.values()], float)
            scores.plot(x[:-1], paper, "k_", label="the paper" if place == 2 else None)
        scores.set_xticks(range(len(found)), found, fontsize=8)
        scores.set(ylabel="test accuracy, %")
        for (name, curve), style in zip(curves.items(), ("-", "--", ":", "-."), strict=True):
            objective.semilogx(rounds, curve, "k" + style, label=name)
        objective.set(xlabel="rounds", ylabel="J / its last value")
        objective.legend(fontsize=7, frameon=False)
