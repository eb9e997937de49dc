"""Today's model on labels that were held out from it, and the scores that follow."""

import math
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score

NEEDED = 20  # fair labels; with fewer, a 95% interval is wider than 40 points
ENOUGH_POSITIVES = 10  # with fewer, one row moves the recall by over 10 points
THRESHOLDS = 40  # points on the chart of precision and recall
RIVALS = ("source_only", "no_labels", "incumbent", "baseline")
COSTS = {"cost_per_row": "answers", "incumbent_cost": "incumbent", "baseline_cost": "baseline"}
Z = 1.96  # for 95%
DEPENDENCE = 1.7  # left-out errors share a fit, and so vary about this much more than independent ones


def losses(answers: np.ndarray, Y: np.ndarray, costs: np.ndarray | None) -> np.ndarray:
    """Each row's Euclidean error or, with the `costs` of missing each class, 1 where the decision is wrong."""
    if costs is None:
        return np.linalg.norm(answers - Y, axis=1)
    return 1.0 - Y[np.arange(len(Y)), (answers * costs).argmax(axis=1)]


class Validation:
    """Immutable. For the labels that `ask` did not pick: `Y`, `weights`, the model's `answers` and its rivals'.

    `errors` are a regression's, in units of the standard deviation that the model gave each.
    """

    def __init__(self, columns: dict[str, np.ndarray]) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(self.columns.get("Y", ()))

    def extended(self, columns: dict[str, np.ndarray]) -> "Validation":
        return Validation({name: np.concatenate([old, columns[name]]) for name, old in self.columns.items()} or columns)

    @property
    def rows(self) -> float:
        """How many equally weighted rows would be as informative."""
        weights = self.columns.get("weights", np.zeros(1))
        return float(weights.sum() ** 2 / (weights @ weights + 1e-300))

    def mean(self, name: str, costs: np.ndarray | None) -> float:
        """The accuracy, or the mean error, of one column of answers."""
        loss = float(np.average(losses(self.columns[name], self.columns["Y"], costs), weights=self.columns["weights"]))
        return loss if costs is None else 1 - loss

    def score(self, costs: np.ndarray | None, fair: bool) -> dict[str, Any]:
        score: dict[str, Any] = dict.fromkeys(("value", "interval", "target_only", "cost_interval", *COSTS, *RIVALS))
        score |= {"rows": len(self) * fair, "needed": NEEDED}
        if not fair or len(self) < NEEDED:
            return score
        Y, weights = self.columns["Y"], self.columns["weights"]
        score |= {name: self.mean(name, costs) for name in RIVALS if name in self.columns}
        value, own, n = self.mean("answers", costs), losses(self.columns["answers"], Y, costs), self.rows / DEPENDENCE
        if costs is None:
            # Errors are skewed, so the interval is normal in their mean's logarithm.
            half = (Z + 3 / n) * math.sqrt(np.average((own - value) ** 2, weights=weights) / n) / (value or 1.0)
            return score | {"value": value, "interval": [value * math.exp(-half), value * math.exp(half)]}
        if (costs != 1).any():
            missed = {key: losses(self.columns[name], Y, costs) for key, name in COSTS.items() if name in self.columns}
            score |= {key: float(np.average(wrong * (Y @ costs), weights=weights)) for key, wrong in missed.items()}
            score["cost_interval"] = _cost_interval(own * (Y @ costs), np.unique(costs), weights, n)
        return score | {"value": value, "interval": _wilson(value, n)}

    def confusion(self, costs: np.ndarray) -> list[list[int]]:
        counts = np.zeros((len(costs), len(costs)), int)
        np.add.at(counts, (self.columns["Y"].argmax(axis=1), (self.columns["answers"] * costs).argmax(axis=1)), 1)
        return counts.tolist()

    def residuals(self) -> dict[str, list[Any]]:
        """A histogram of prediction minus truth or, with several outputs, of the Euclidean error."""
        errors = self.columns["answers"] - self.columns["Y"]
        values = errors[:, 0] if errors.shape[1] == 1 else np.linalg.norm(errors, axis=1)
        margin = 1e-6 * np.abs(values).max() + 1e-12
        counts, edges = np.histogram(
            values, min(30, 3 + len(values) // 5), (values.min() - margin, values.max() + margin)
        )
        return {"edges": edges.tolist(), "counts": counts.tolist()}

    def rare(self, code: int, costs: np.ndarray, fair: bool) -> dict[str, Any]:
        """How well one class is found."""
        truth = self.columns["Y"][:, code] > 0 if len(self) else np.empty(0, bool)
        found: dict[str, Any] = {
            "positives": int(truth.sum()),
            "enough": bool(fair and truth.sum() >= ENOUGH_POSITIVES),
        }
        found |= dict.fromkeys(("precision", "recall", "average_precision"))
        if found["enough"] and not truth.all():
            P, weights = self.columns["answers"], self.columns["weights"]
            found |= _precision_and_recall(truth, (P * costs).argmax(axis=1) == code, weights)
            found["average_precision"] = float(average_precision_score(truth, P[:, code], sample_weight=weights))
        return found

    def thresholds(self, code: int) -> list[dict[str, Any]]:
        """Precision and recall if the class were predicted from each probability on."""
        truth, p = self.columns["Y"][:, code] > 0, self.columns["answers"][:, code]
        if truth.sum() < ENOUGH_POSITIVES:
            return []
        cuts = np.unique(np.quantile(p[truth], np.arange(THRESHOLDS) / THRESHOLDS, method="lower"))
        return [
            {"threshold": float(cut)} | _precision_and_recall(truth, p >= cut, self.columns["weights"]) for cut in cuts
        ]


def _wilson(share: float, n: float) -> list[float]:
    centre, half = n * share + Z * Z / 2, Z * math.sqrt(max(n * share * (1 - share), 0.0) + Z * Z / 4)
    return [min(max((centre - half) / (n + Z * Z), 0.0), share), max(min((centre + half) / (n + Z * Z), 1.0), share)]


def _cost_interval(paid: np.ndarray, prices: np.ndarray, weights: np.ndarray, n: float) -> list[float]:
    """Wilson's intervals for how often each price is paid, squared and added (MOVER).

    Unlike a normal interval, it allows for a costly mistake that these rows happen not to show.
    """
    shares = np.average(np.isclose(paid[:, None], prices), axis=0, weights=weights)
    ends = np.array([_wilson(share, n) for share in shares.tolist()])
    below, above = np.linalg.norm(prices * (ends.T - shares), axis=1)
    return [max(float(prices @ shares - below), 0.0), float(prices @ shares + above)]


def _precision_and_recall(truth: np.ndarray, said: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    precision = float(np.average(truth[said], weights=weights[said])) if said.any() else None
    return {"precision": precision, "recall": float(np.average(said[truth], weights=weights[truth]))}
