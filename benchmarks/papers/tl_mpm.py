"""TL-MPM against plain MPM on the six pairs of comp, rec, sci and talk, as target labels grow."""

from itertools import combinations

import numpy as np
from joblib import Parallel, delayed
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks.datasets import read
from benchmarks.figures import publish, table
from benchmarks.papers.charts import chart
from tlstream import TLMPM

PAIRS = list(combinations(("comp", "rec", "sci", "talk"), 2))
LABELS, SEEDS, WORDS, TEST_ROWS = (8, 16, 32, 64, 128, 256), range(5), 2000, 1000


class OverTargetRows(TLMPM):
    """The kernel form as printed, whose expansion holds the target's rows and not the class means."""

    def _mean_landmarks(self):
        return []


# name: (model, whether it is told the source's class means, line style)
METHODS = {
    "MPM, linear": (TLMPM(), False, "C0--"),
    "TL-MPM, linear": (TLMPM(shrinkage=0.0), True, "C0-"),
    "MPM, RBF": (TLMPM("rbf"), False, "C1--"),
    "TL-MPM, RBF": (TLMPM("rbf", shrinkage=0.0), True, "C1-"),
    "TL-MPM, RBF, over target rows only": (OverTargetRows("rbf", shrinkage=0.0), True, "C3:"),
    "TL-MPM, linear, with shrinkage": (TLMPM(), True, "C2-"),
}


def domains(counts, groups, topics):
    """The source's class means, and the target's rows. Each topic's newsgroups go to the two sides in turn."""
    names = [sorted(name for name in set(groups) if name.startswith(topic)) for topic in topics]
    source, target = (np.isin(groups, names[0][side::2] + names[1][side::2]) for side in (0, 1))
    words = np.argsort(-counts[source].getnnz(axis=0), kind="stable")[:WORDS]
    X = TfidfTransformer(sublinear_tf=True).fit(counts[source][:, words]).transform(counts[:, words])
    y = np.char.startswith(groups, topics[0]).astype(int)
    return {label: X[source & (y == label)].mean(axis=0) for label in (0, 1)}, X[target], y[target]


def errors(means, X, y, seed):
    """Test error in percent, by method and label count. Half of the labels are of each class."""
    order = np.random.default_rng(seed).permutation(len(y))
    test, rest = order[:TEST_ROWS], order[TEST_ROWS:]
    train = np.column_stack([rest[y[rest] == label][: LABELS[-1] // 2] for label in (0, 1)]).ravel()

    def error(model, told, rows):
        model.fit(X[rows], y[rows], source_means=means if told else None)
        return 100 * (1 - model.score(X[test], y[test]))

    return [[error(model, told, train[:count]) for count in LABELS] for model, told, _ in METHODS.values()]


def run(data):
    counts, columns = read("newsgroups20", data)
    tasks = (domains(counts, columns["label"], topics) for topics in PAIRS)
    trials = Parallel(n_jobs=-1)(delayed(errors)(*task, seed) for task in tasks for seed in SEEDS)
    found = np.reshape(trials, (len(PAIRS), len(SEEDS), len(METHODS), len(LABELS))).mean(axis=1)

    rows = [[name, *(f"{e:.1f}" for e in curve)] for name, curve in zip(METHODS, found.mean(axis=0), strict=True)]
    for plain, form in ((0, "linear"), (2, "RBF")):
        wins = (found[:, plain + 1] < found[:, plain]).sum(axis=0)
        rows.append([f"Pairs on which TL-MPM beats MPM, {form}", *(f"{count} of {len(PAIRS)}" for count in wins)])
    publish("paper-tl-mpm", table(["Target labels", *LABELS], rows))

    with chart("paper-tl-mpm", 2, 3, sharex=True, sharey=True) as panels:
        for panel, topics, curves in zip(panels, PAIRS, found, strict=True):
            for (name, (*_, style)), curve in zip(METHODS.items(), curves, strict=True):
                panel.plot(LABELS, curve, style, label=name)
            panel.set(title=" vs ".join(topics), xscale="log", xlabel="target labels", ylabel="test error, %")
            panel.set_xticks(LABELS, LABELS)
            panel.minorticks_off()
            panel.label_outer()
