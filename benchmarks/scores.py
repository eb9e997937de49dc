"""Whether the score in `status` is true, and whether labels that are no fair sample do harm."""

import copy

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.business import tasks as business
from benchmarks.figures import publish, table
from benchmarks.transfer import curves
from benchmarks.transfer import tasks as older

COUNTS, STEP = (64, 256), 16
SEEDS = range(2)
UNFAIR_TASKS, UNFAIR_COUNTS = ("hotel_cancellation", "nhanes_diabetes", "rain_australia"), (4, 16, 100)


def claims(model, split, classify):
    """At each count: the stated score and worth, the true ones, and whether the interval holds the true score."""
    alone = type(model)().partial_fit(split.X_stream)

    def truth(each):
        said = each.predict(split.X_test)
        if classify:
            return np.mean(said == split.y_test)
        return np.linalg.norm(np.reshape(said - split.y_test, (len(said), -1)), axis=1).mean()

    for start in range(0, COUNTS[-1], STEP):
        model.partial_fit(split.X_stream[start : start + STEP], split.y_stream[start : start + STEP])
        if (count := start + STEP) in COUNTS:
            first = alone.status()["labels"]
            alone.partial_fit(split.X_stream[first:count], split.y_stream[first:count])
            status, true = model.status(), truth(model)
            if (value := status["score"]["value"]) is None:
                yield classify, np.nan, np.nan, False
                continue
            low, high = status["score"]["interval"]
            unit, worth = (100, true - truth(alone)) if classify else (100 / true, truth(alone) - true)
            yield classify, unit * (value - true), unit * (status["worth"]["points"] - worth), low <= true <= high


def score_rows(data):
    found = {"Business tables": [], "Sensors, images and text": []}
    for task in business.TASKS:
        for split in business.splits(task, data, SEEDS):
            found["Business tables"] += claims(business.started(split), split, split.classify)
    for task, build in (older.CLASSIFY | older.REGRESS).items():
        for split in older.splits(build, data, SEEDS):
            found["Sensors, images and text"] += claims(curves.started(split), split, task in older.CLASSIFY)
    found["All"] = [row for rows in found.values() for row in rows]
    for name, rows in found.items():
        classify, score, worth, held = np.array(rows, float).T
        classes = classify > 0
        gaps = [np.nanmean(score[classes]), np.nanmean(worth[classes])]
        spread, relative = np.nanmean(np.abs(worth[classes])), np.nanmean(score[~classes])
        yield [
            name,
            f"{held.sum():.0f} of {len(held)}",
            *(f"{gap:+.2f}" for gap in gaps),
            f"{spread:.2f}",
            f"{relative:+.1f}%",
        ]


def unfair_rows(data):
    for task in UNFAIR_TASKS:
        split = next(business.splits(task, data))
        start = business.started(split)
        before = start.predict_proba(split.X_test)[:, 1]
        for label, kind in ((1, "positives"), (0, "negatives")):
            cells = []
            for count in UNFAIR_COUNTS:
                rows = np.flatnonzero(split.y_stream == label)[:count]
                model = copy.deepcopy(start).partial_fit(split.X_stream.iloc[rows], split.y_stream[rows])
                after = model.predict_proba(split.X_test)[:, 1]
                change = roc_auc_score(split.y_test, after) - roc_auc_score(split.y_test, before)
                cells.append(f"{change:+.3f}; {after.mean() / before.mean():.2f}x")
            yield [f"{task}, only {kind}", *cells]


def run(data):
    publish(
        "unfair-labels",
        table(["Change in AUC; mean probability", *(f"{n} labels" for n in UNFAIR_COUNTS)], unfair_rows(data)),
    )
    header = [
        "Tasks",
        "95% interval holds the truth",
        "Accuracy: stated less true",
        "Worth: stated less true",
        "Its mean size",
        "Mean error: stated over true",
    ]
    publish("score-truth", table(header, score_rows(data)))
