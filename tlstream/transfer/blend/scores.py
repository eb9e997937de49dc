"""Honest scores: each label is first used to test the model that has not seen it."""

import math
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score

from tlstream.state import stored
from tlstream.transfer.blend.labels import recent

SCORED = 2000
SPARE = 400  # older rows, so that a rare class keeps enough positives
POINTS = 200
RARE_SHARE, ENOUGH_POSITIVES = 0.05, 10
RIVALS = ("value", "source_only", "target_only", "baseline")
Z = 1.96


@stored("Scoreboard")
class Scoreboard:
    """The latest rows that `ask` did not pick, with what the blend and its rivals made of each."""

    def __init__(self, classify: bool) -> None:
        self.classify, self.count = classify, 0
        self.columns: dict[str, np.ndarray] = {}
        self.history: list[dict[str, Any]] = []
        self.stride = 1

    def record(
        self, serial: np.ndarray, y: np.ndarray, answers: list[np.ndarray | None], rare: np.ndarray | None
    ) -> None:
        """`answers` are the predictions of `RIVALS`, or None; `rare` is the probability of the rarest class."""
        new = {"serial": serial, "y": y}
        new["rare"] = np.zeros(len(y)) if rare is None else rare
        new["asked"] = np.tile([answer is not None for answer in answers], (len(y), 1))
        new["answers"] = np.stack([y if answer is None else answer for answer in answers], axis=1)
        self.count += len(y)
        self.columns = {name: np.concatenate([old, new[name]]) for name, old in self.columns.items()} or new
        if len(self.columns["y"]) > SCORED + 2 * SPARE:
            y = self.columns["y"]
            kept = recent(np.unique(y, return_inverse=True)[1] if self.classify else np.zeros(len(y)), SCORED, SPARE)
            self.columns = {name: column[kept] for name, column in self.columns.items()}

    def correct(self, serial: np.ndarray, y: np.ndarray) -> None:
        """`serial` is sorted."""
        if self.columns:
            rows = np.flatnonzero(np.isin(self.columns["serial"], serial))
            self.columns["y"] = self.columns["y"].astype(np.result_type(self.columns["y"], y))
            self.columns["y"][rows] = y[np.searchsorted(serial, self.columns["serial"][rows])]

    def losses(self, last: int = SCORED) -> np.ndarray:
        """For the last rows and each rival: 1 for a wrong class or the Euclidean error, and NaN for no answer."""
        if not self.columns:
            return np.empty((0, len(RIVALS)))
        y, answers, asked = (self.columns[name][-min(last, SCORED) :] for name in ("y", "answers", "asked"))
        losses = answers != y[:, None] if self.classify else np.linalg.norm(answers - y[:, None], axis=2)
        return np.where(asked, losses, np.nan)

    def score(self, last: int = SCORED) -> dict[str, Any]:
        losses = self.losses(last)
        counts = np.isfinite(losses).sum(axis=0)
        means = np.nansum(losses, axis=0) / np.maximum(counts, 1)
        values = (1 - means if self.classify else means).tolist()
        score = {name: value if count else None for name, value, count in zip(RIVALS, values, counts, strict=True)}
        return {"rows": len(losses), "interval": self._interval(losses[:, 0], values[0])} | score

    def _interval(self, losses: np.ndarray, value: float) -> list[float] | None:
        """At 95%: Wilson's for an accuracy, and the normal one for a mean error."""
        n = len(losses)
        if n < 2 - self.classify:
            return None
        if self.classify:
            centre, half = (
                (n * value + Z * Z / 2) / (n + Z * Z),
                Z * math.sqrt(n * value * (1 - value) + Z * Z / 4) / (n + Z * Z),
            )
            return [max(min(centre - half, value), 0.0), min(max(centre + half, value), 1.0)]
        half = Z * float(losses.std(ddof=1)) / math.sqrt(n)
        return [max(value - half, 0.0), value + half]

    def due(self, labels: int) -> bool:
        return not self.history or labels - self.history[-1]["labels"] >= max(self.stride, labels // (4 * POINTS))

    def mark(self, labels: int, weights: dict[str, Any]) -> None:
        """Add a point to the learning curve. When it is full, every other point goes."""
        score = self.score(500)
        self.history.append({"labels": labels} | {name: score[name] for name in RIVALS[:3]} | weights)
        if len(self.history) > POINTS:
            self.history, self.stride = self.history[::2], 2 * self.stride

    def confusion(self, classes: np.ndarray) -> list[list[int]]:
        counts = np.zeros((len(classes), len(classes)), int)
        if self.columns:
            truth, said = self.columns["y"][-SCORED:], self.columns["answers"][-SCORED:, 0]
            known = np.isin(truth, classes) & np.isin(said, classes)
            np.add.at(counts, (np.searchsorted(classes, truth[known]), np.searchsorted(classes, said[known])), 1)
        return counts.tolist()

    def residuals(self) -> dict[str, list[Any]] | None:
        """A histogram of prediction minus truth or, with several outputs, of the Euclidean error."""
        if not self.columns:
            return None
        errors = self.columns["answers"][-SCORED:, 0] - self.columns["y"][-SCORED:]
        values = errors[:, 0] if errors.shape[1] == 1 else np.linalg.norm(errors, axis=1)
        margin = 1e-6 * np.abs(values).max() + 1e-12
        counts, edges = np.histogram(
            values, min(30, 3 + len(values) // 5), (values.min() - margin, values.max() + margin)
        )
        return {"edges": edges.tolist(), "counts": counts.tolist()}

    def rare(self, label: Any, share: float) -> dict[str, Any]:
        """How well `label` is found. Its older rows count too, at a weight that keeps its share among the latest."""
        truth = self.columns["y"] == label if self.columns else np.empty(0, bool)
        found: dict[str, Any] = {"positives": int(truth.sum()), "enough": bool(truth.sum() >= ENOUGH_POSITIVES)}
        found |= dict.fromkeys(("precision", "recall", "average_precision"))
        if found["enough"] and not truth.all():
            said, whole = self.columns["answers"][:, 0] == label, len(truth) == self.count
            weights = np.where(truth, 1.0 if whole else share / (1 - share) * (~truth).sum() / truth.sum(), 1.0)
            found["recall"] = float(said[truth].mean())
            found["precision"] = float(np.average(truth[said], weights=weights[said])) if said.any() else None
            found["average_precision"] = float(
                average_precision_score(truth, self.columns["rare"], sample_weight=weights)
            )
        return found
