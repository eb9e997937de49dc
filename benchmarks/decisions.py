"""Starting from an incumbent with no source rows: its loss, the cost of its decisions, and its intervals."""

import numpy as np
import pandas as pd

from benchmarks.business.peers import boost, frames, linked
from benchmarks.business.tasks import BUDGETS, TASKS, answers, estimator, loss, peer_losses, splits, taught
from benchmarks.figures import publish, table

MISS, COVERAGE, INTERVALS_FROM = 10, 0.9, 64
PEERS = ("boosting recalibrated", "boosting continued")


def cost(flagged, y):
    return np.mean(np.where(y == 1, MISS * ~flagged, flagged))


def interval_score(bounds, y):
    """Gneiting and Raftery's: the width, plus a penalty on the distance by which the truth lies outside."""
    low, high = bounds.T
    return np.mean(high - low + 2 / (1 - COVERAGE) * (np.maximum(low - y, 0) + np.maximum(y - high, 0)))


def pooled(split, S, T, count):
    """LightGBM on the source and the first labels."""
    X = pd.concat([S, T[:count]]).assign(target=np.arange(len(S) + count) >= len(S))
    model = boost(split, X, np.concatenate([split.y_source, split.y_stream[:count]]))
    return lambda rows: linked(split, model.predict(rows.assign(target=True), raw_score=True))


def conformal(split, S, T, E, count):
    """Half the labels join the training rows, and the other half set the width."""
    predict, half = pooled(split, S, T, count // 2), slice(count // 2, count)
    errors = np.sort(np.abs(predict(T[half]) - split.y_stream[half]))
    width = errors[min(int(np.ceil(COVERAGE * (len(errors) + 1))), len(errors)) - 1]
    return predict(E)[:, None] + [-width, width]


def measure(task, data):
    """A row for each seed and budget."""
    for split in splits(task, data):
        S, T, E = frames(split)
        incumbent = boost(split, S, split.y_source)
        scored = {
            "X_stream": split.X_stream.assign(score=incumbent.predict(T)),
            "X_test": split.X_test.assign(score=incumbent.predict(E)),
        }
        split = split._replace(**scored)
        model = estimator(split, incumbent="score", **({"costs": {1: MISS}} if split.classify else {}))
        theirs = loss(linked(split, incumbent.predict(E, raw_score=True)), split)
        for count in taught(model.partial_fit(split.X_stream), split, BUDGETS):
            row = {"task": task, "n": count, "ours": loss(answers(model, split), split), "incumbent": theirs}
            if split.classify:
                flagged = pooled(split, S, T, count)(E)[:, 1] > 1 / (1 + MISS)
                row |= {
                    "cost": cost(model.predict(split.X_test) == 1, split.y_test),
                    "their cost": cost(flagged, split.y_test),
                }
            elif count >= INTERVALS_FROM:
                bounds, y = model.predict_interval(split.X_test, COVERAGE), split.y_test
                row["covered"] = np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1]))
                row |= {
                    "score": interval_score(bounds, y),
                    "their score": interval_score(conformal(split, S, T, E, count), y),
                }
            yield row


def run(data):
    found, peers = pd.DataFrame([row for task in TASKS for row in measure(task, data)]), peer_losses()
    curves = {
        "tlstream from the incumbent": found.groupby("n")["ours"].mean(),
        "The incumbent, unchanged": found.groupby("n")["incumbent"].mean(),
    }
    curves |= {
        name.replace("boosting", "The incumbent,"): peers.xs(name, level="peer")[list(BUDGETS)].mean() for name in PEERS
    }
    rows = [[name, *(f"{value:.2f}" for value in (*curve, curve.mean()))] for name, curve in curves.items()]
    publish("incumbent", table(["Loss, by labels", *(f"{n:,}" for n in BUDGETS), "Mean"], rows))
    means = found.groupby("task").mean()
    costs = means[["cost", "their cost"]].dropna()
    costs.loc["Mean"] = costs.mean()
    publish(
        "costs",
        table(
            ["Cost per row", "tlstream", "LightGBM, pooled"],
            [[task, *(f"{v:.3f}" for v in row)] for task, row in costs.iterrows()],
        ),
    )
    intervals = means.assign(ratio=means["score"] / means["their score"])[["covered", "ratio"]].dropna()
    intervals.loc["Mean"] = intervals.mean()
    rows = [[task, f"{covered:.1%}", f"{ratio:.2f}x"] for task, (covered, ratio) in intervals.iterrows()]
    publish("intervals", table(["90% intervals", "Coverage", "Interval score, against split-conformal LightGBM"], rows))
