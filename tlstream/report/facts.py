"""A status as the sentences read it. Stores of earlier releases lack many keys, and those read as None."""

from typing import Any

FEWEST_SCORED = 10
"""The labels that a score needs, where the model does not say: on fewer, its interval spans half the scale."""


class Facts(dict[str, Any]):
    """A JSON object whose absent keys are None, at any depth.

    >>> facts = Facts.of({"model": {"labels": 3}})
    >>> facts["model"]["labels"], facts["model"]["worth"]
    (3, None)
    """

    def __missing__(self, key: str) -> None:
        return None

    @classmethod
    def of(cls, data: Any) -> Any:
        if isinstance(data, Facts):
            return data
        if isinstance(data, dict):
            return cls({key: cls.of(value) for key, value in data.items()})
        return [cls.of(item) for item in data] if isinstance(data, list) else data


def labels_needed(model: Facts) -> int:
    return (model["score"] and model["score"]["needed"]) or FEWEST_SCORED


def scored(model: Facts | None) -> Facts | None:
    """The held-out score, if enough fair labels stand behind it."""
    if not model or not (score := model["score"]) or score["value"] is None or is_biased(model):
        return None
    return score if score["rows"] >= labels_needed(model) else None


def is_biased(model: Facts) -> bool:
    """Whether the labels are plainly not a random draw from the target."""
    return bool(model["sampling"]) and not model["sampling"]["fair"]


def gain(before: float, after: float, metric: str) -> float:
    """Positive if `after` is the better score."""
    return after - before if metric == "accuracy" else before - after
