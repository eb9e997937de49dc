"""Run tlstream, at its defaults, through the protocol of `tasks`."""

import copy
from collections import defaultdict

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss
from sklearn.preprocessing import StandardScaler

from benchmarks.transfer.tasks import BUDGETS, CLASSIFY, MORE, TASKS, Split, loss, seeds, splits
from tlstream import TransferClassifier, TransferRegressor

COUNTS = BUDGETS[:-1]
ASKED_AT_ONCE = 8
RARE_SHARE, RARE_SOURCE, RARE_COUNTS = 0.005, 10_000, (128, 1024, 4096)


def started(split):
    kind = TransferClassifier if split.y_source.ndim == 1 else TransferRegressor
    model = kind(random_state=0).fit(split.X_source, split.y_source, sample_domain=0)
    return model.partial_fit(split.X_stream, sample_domain=-1)


def taught(model, split, ask):
    """Yield each count of labels once `model` has learned that many."""
    waiting, used = np.arange(len(split.X_stream)), 0
    for count in COUNTS:
        while used < count:
            picked = model.ask(split.X_stream[waiting], ASKED_AT_ONCE) if ask else np.arange(count - used)
            rows, waiting, used = waiting[picked], np.delete(waiting, picked), used + len(picked)
            model.partial_fit(split.X_stream[rows], split.y_stream[rows], sample_domain=-1)
        yield count


def pooled_logistic(split, count, **settings):
    """The classes, and their probabilities on the test rows."""
    X, y = np.vstack([split.X_source, split.X_stream[:count]]), np.r_[split.y_source, split.y_stream[:count]]
    scale = StandardScaler().fit(X).transform
    fitted = LogisticRegression(max_iter=200, **settings).fit(scale(X), y)
    return fitted.classes_, fitted.predict_proba(scale(split.X_test))


def surprise(classes, probabilities, y):
    """Log loss on the rows whose class the learner has heard of."""
    known = np.isin(y, classes)
    return log_loss(y[known], probabilities[known], labels=classes)


def measure(task, data):
    """{measure: its value at each count of labels, averaged over the seeds}."""
    found = defaultdict(list)
    for split in splits(TASKS[task], data, seeds(task)):
        model = started(split)
        if task in CLASSIFY | MORE:
            asker = copy.deepcopy(model)
            found["ask"] += [loss(asker.predict(split.X_test), split.y_test) for _ in taught(asker, split, ask=True)]
        for count in taught(model, split, ask=False):
            found["loss"].append(loss(model.predict(split.X_test), split.y_test))
            if task in CLASSIFY:
                found["log loss"].append(surprise(model.classes_, model.predict_proba(split.X_test), split.y_test))
                found["logistic log loss"].append(surprise(*pooled_logistic(split, count), split.y_test))
    return {name: np.reshape(values, (-1, len(COUNTS))).mean(axis=0) for name, values in found.items()}


def thinned(X, y, rng):
    """All the negatives and so few positives that they are `RARE_SHARE` of the rows, shuffled."""
    negatives, positives = np.flatnonzero(~y), rng.permutation(np.flatnonzero(y))
    rows = rng.permutation(np.r_[negatives, positives[: round(len(negatives) * RARE_SHARE / (1 - RARE_SHARE))]])
    return X[rows], y[rows]


def rare_precision(build, data, seed):
    """Our average precision, that of class-weighted logistic regression, and our mean probability, at each count."""
    rng, (X_source, y_source, X_target, y_target) = np.random.default_rng(seed), build(data)
    positive = min(set(y_source), key=lambda label: np.sum(y_source == label))
    X_source, y_source = thinned(X_source, y_source == positive, rng)
    X, y = thinned(X_target, y_target == positive, rng)
    end = RARE_COUNTS[-1]
    split = Split(X_source[:RARE_SOURCE], y_source[:RARE_SOURCE], X[:end], y[:end], X[end:], y[end:])
    model, used, found = started(split), 0, []
    for count in RARE_COUNTS:
        model.partial_fit(X[used:count], y[used:count])
        ours, theirs = model.predict_proba(split.X_test), pooled_logistic(split, count, class_weight="balanced")[1]
        found.append([*(average_precision_score(split.y_test, P[:, 1]) for P in (ours, theirs)), ours[:, 1].mean()])
        used = count
    return np.mean(found, axis=0)
