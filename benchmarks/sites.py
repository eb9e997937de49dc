"""Many sites in one model: accuracy beside LightGBM and GPBoost, one wrong site, and the cost of 10,000."""

import copy
import time

import numpy as np

from benchmarks.business.tasks import (
    SITE_BUDGETS,
    SITE_TASKS,
    UNTUNED,
    answers,
    hindsight,
    loss,
    peer_losses,
    site_splits,
    started,
    taught,
)
from benchmarks.datasets import read
from benchmarks.figures import gap, publish, table
from tlstream import TransferClassifier
from tlstream.store.parts import pack

GAS_SOURCE, GAS_SITES, GAS_COUNTS = (1, 2), (3, 6, 8, 9), (0, 32, 128)
ROWS, LABELS, BATCHES, WIDTH = 1_000_000, 100_000, 10, 10


def curve(task, data):
    found = []
    for split in site_splits(task, data):
        model, counts = started(split, site="site"), [n * split.X_stream["site"].nunique() for n in SITE_BUDGETS]
        found.append([loss(answers(model, split), split) for _ in taught(model, split, counts)])
    return np.mean(found, axis=0)


def accuracy(data):
    peers, figures, rows = peer_losses("site_peers.csv"), [], []
    for task in SITE_TASKS:
        ours, (name, best, doubled) = curve(task, data).mean(), hindsight(peers, task, SITE_BUDGETS)
        figures.append([ours, best, doubled])
        rows.append(
            [task + " (held out)" * (task in UNTUNED), *(f"{v:.2f}" for v in figures[-1]), gap(ours - best), name]
        )
    rows.append(["Mean", *(f"{v:.2f}" for v in np.mean(figures, axis=0)), "", ""])
    return table(["Table", "tlstream", "Best peer in hindsight", "With twice the labels", "Gap", "That peer"], rows)


def gas(data):
    X, columns = read("gas_drift", data)
    y, batch, found = columns["label"], columns["domain"], []
    source, with_site = np.isin(batch, GAS_SOURCE), np.column_stack([X, batch])
    start = TransferClassifier().fit(X[source], y[source], sample_domain=0)
    for seed in range(3):
        rng = np.random.default_rng(seed)
        streams, tests = zip(
            *(np.array_split(rng.permutation(np.flatnonzero(batch == site))[:2000], 2) for site in GAS_SITES),
            strict=True,
        )
        together = TransferClassifier(site=X.shape[1]).fit(with_site[source], y[source], sample_domain=0)
        together.partial_fit(with_site[np.concatenate(streams)])
        apart, used = [copy.deepcopy(start).partial_fit(X[stream]) for stream in streams], 0
        for count in GAS_COUNTS:
            if count:
                new = np.concatenate([stream[used:count] for stream in streams])
                together.partial_fit(with_site[new], y[new])
                for model, stream in zip(apart, streams, strict=True):
                    model.partial_fit(X[stream[used:count]], y[stream[used:count]])
            scores = [
                [together.score(with_site[test], y[test]), model.score(X[test], y[test])]
                for model, test in zip(apart, tests, strict=True)
            ]
            found.append(100 * (1 - np.mean(scores, axis=0)))
            used = count
    means = np.reshape(found, (-1, len(GAS_COUNTS), 2)).mean(axis=0).T
    rows = [
        [name, *(f"{v:.1f}" for v in row)]
        for name, row in zip(("One model with `site=`", "A model for each site"), means, strict=True)
    ]
    return table(["Error in %, by labels a site", *GAS_COUNTS], rows)


def wrong_site(data, task="rain_australia", sites=30, each=64):
    changes = []
    for split in site_splits(task, data):
        names = split.X_stream["site"].unique()[:sites]
        rows, others = (
            np.flatnonzero(split.X_stream["site"].isin(names))[: sites * each],
            split.X_test["site"].isin(names[1:]).to_numpy(),
        )
        X, y, start = split.X_stream.iloc[rows], split.y_stream[rows], started(split, site="site")
        split = split._replace(X_test=split.X_test[others], y_test=split.y_test[others])
        flipped = np.where(X["site"] == names[0], 1 - y, y)
        changes.append(
            [loss(answers(copy.deepcopy(start).partial_fit(X, labels), split), split) for labels in (y, flipped)]
        )
    right, wrong = np.mean(changes, axis=0)
    return table(
        ["The other 29 sites' loss", "One site's labels all flipped", "Change"],
        [[f"{right:.2f}", f"{wrong:.2f}", f"{wrong - right:+.2f}"]],
    )


def _median_seconds(work, times):
    def timed(turn):
        start = time.perf_counter()
        work(turn)
        return time.perf_counter() - start

    return float(np.median([timed(turn) for turn in range(times)]))


def at_scale(sites):
    """`sites` of 0 is the same job without any."""
    rng = np.random.default_rng(0)
    X, site = rng.normal(size=(ROWS + 20_000, WIDTH)), rng.integers(max(sites, 1), size=ROWS + 20_000)
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=max(sites, 1))[site] + rng.normal(size=len(X)) > 0
    X = np.column_stack([X, site]) if sites else X
    model = TransferClassifier(site=WIDTH if sites else None).fit(X[ROWS:], y[ROWS:], sample_domain=0)
    start = time.perf_counter()
    for rows in np.array_split(np.arange(ROWS), BATCHES):
        model.partial_fit(X[rows]).partial_fit(X[rows[: LABELS // BATCHES]], y[rows[: LABELS // BATCHES]])
    seconds, engine, before = time.perf_counter() - start, model.engine_, pack(model)
    size = sum(map(len, pack([engine.site_moments, engine.model.effects, engine.site_names]).files.values()))
    one_row = _median_seconds(lambda row: model.predict_proba(X[row : row + 1]), 300)
    one_label = _median_seconds(
        lambda turn: model.partial_fit(X[ROWS - turn - 1 : ROWS - turn], y[ROWS - turn - 1 : ROWS - turn]), 9
    )
    written = sum(len(file or b"") for file in pack(model, set(before.files)).files.values())
    figures = [
        f"{seconds:.1f}",
        f"{size / sites / 1000:.1f}" if sites else "",
        f"{1000 * one_label:.0f}",
        f"{written / 1000:,.0f}",
    ]
    return [f"{sites:,}" if sites else "None", *figures, f"{1000 * one_row:.2f}"]


def run(data):
    publish("sites-accuracy", accuracy(data))
    publish("sites-gas", gas(data))
    publish("sites-wrong", wrong_site(data))
    header = ["Sites", "Seconds", "KB a site", "One more label, ms", "KB committed after nine", "One-row `predict`, ms"]
    publish("sites-scale", table(header, [at_scale(sites) for sites in (0, 100, 10_000)]))
