"""Business tables with a natural shift, as data frames, and their protocols (see docs/transfer-results.md)."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tlstream import TransferClassifier, TransferRegressor

HERE = Path(__file__).parent
TASKS = json.loads((HERE / "tasks.json").read_text())
SITE_TASKS = [name for name, task in TASKS.items() if task.get("sites")]
UNTUNED = ("motor_claims", "nhanes_diabetes", "rain_australia")  # no default was chosen by looking at these
BUDGETS, SITE_BUDGETS = (0, 16, 64, 256, 1024), (4, 16, 64)
SEEDS = range(3)
SOURCE_ROWS, STREAM_ROWS, TEST_ROWS = 20_000, 4096, 4000
SITE_STREAM_ROWS, SITE_ROWS = 256, 500


class Split(NamedTuple):
    classify: bool
    X_source: pd.DataFrame
    y_source: np.ndarray  # classes are 0, 1, ...
    site_source: np.ndarray
    X_stream: pd.DataFrame
    y_stream: np.ndarray  # a learner may see y_stream[:n] only
    X_test: pd.DataFrame
    y_test: np.ndarray
    classes: int


def read(name, data):
    """Features, labels and domains."""
    frame, task = pd.read_parquet(data / "tables" / f"{name}.parquet"), TASKS[name]
    y = pd.factorize(frame["label"], sort=True)[0] if task["kind"] == "classify" else frame["label"].to_numpy(float)
    return frame.drop(columns=["label", "domain"]), np.log(y) if task.get("log") else y, frame["domain"].to_numpy(str)


def _split(name, X, y, domain, source, stream, test):
    classify = TASKS[name]["kind"] == "classify"
    source_part, *others = ((X.iloc[rows].reset_index(drop=True), y[rows]) for rows in (source, stream, test))
    return Split(classify, *source_part, domain[source], *others[0], *others[1], int(y.max()) + 1 if classify else 0)


def splits(name, data, seeds=SEEDS):
    X, y, domain = read(name, data)
    for seed in seeds:
        rng = np.random.default_rng(seed)
        source = rng.permutation(np.flatnonzero(np.isin(domain, TASKS[name]["source"])))[:SOURCE_ROWS]
        target = rng.permutation(np.flatnonzero(np.isin(domain, TASKS[name]["target"])))
        cut = min(STREAM_ROWS, max(len(target) // 2, 2048))
        yield _split(name, X, y, domain, source, target[:cut], target[cut : cut + TEST_ROWS])


def site_splits(name, data, seeds=SEEDS):
    """A quarter of the domains are the source. The stream takes the other sites in turn."""
    X, y, domain = read(name, data)
    names, counts = np.unique(domain, return_counts=True)
    X, names = X.assign(site=domain), names[counts >= SITE_ROWS]
    for seed in seeds:
        rng = np.random.default_rng(seed)
        old, new = np.split(rng.permutation(names), [len(names) // 4])
        source = rng.permutation(np.flatnonzero(np.isin(domain, old)))[:SOURCE_ROWS]
        rows = np.column_stack([rng.permutation(np.flatnonzero(domain == site))[:SITE_ROWS] for site in new])
        yield _split(name, X, y, domain, source, rows[:SITE_STREAM_ROWS].ravel(), rows[SITE_STREAM_ROWS:].ravel())


def loss(said, split):
    """The squared error in percent of the test labels' variance, capped at 150."""
    truth = np.eye(split.classes)[split.y_test] if split.classify else split.y_test[:, None]
    error = ((np.reshape(said, truth.shape) - truth) ** 2).sum(axis=1).mean()
    return min(100 * error / truth.var(axis=0).sum(), 150.0)


def estimator(split, **settings):
    return (TransferClassifier if split.classify else TransferRegressor)(**settings)


def started(split, **settings):
    """A model at its defaults that has seen the source and the unlabelled stream."""
    model = estimator(split, **settings).fit(split.X_source, split.y_source, sample_domain=0)
    return model.partial_fit(split.X_stream, sample_domain=-1)


def answers(model, split):
    return model.predict_proba(split.X_test) if split.classify else model.predict(split.X_test)


def taught(model, split, counts, ask=False):
    """Yield each count of labels once `model` has learned that many. It may ask for them, 16 or more at a time."""
    waiting, used = np.arange(len(split.X_stream)), 0
    for count in counts:
        while used < count:
            step = min(max(16, used // 2), count - used) if ask else count - used
            picked = model.ask(split.X_stream.iloc[waiting], step) if ask else np.arange(step)
            rows, waiting, used = waiting[picked], np.delete(waiting, picked), used + step
            model.partial_fit(split.X_stream.iloc[rows], split.y_stream[rows], sample_domain=-1, picked=ask)
        yield count


def peer_losses(file="peers.csv"):
    return pd.read_csv(HERE / file, index_col=["task", "peer"]).rename(columns=int)


def hindsight(peers, task, budgets):
    """The name of the task's best peer, its loss, and its loss with twice the labels."""
    name = peers.loc[task][list(budgets)].mean(axis=1).idxmin()
    return name, *(peers.loc[task, name][[times * n for n in budgets]].mean() for times in (1, 2))
