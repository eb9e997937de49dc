"""The status in plain sentences: how good the model is, what the source is worth, and what needs attention."""

from collections.abc import Mapping
from typing import Any

Data = Mapping[str, Any]

FEW_LABELS = 10
"""A score on fewer held-out labels than this says nothing about the source or the trend."""


def count(number: int, noun: str) -> str:
    """
    >>> count(1, "label"), count(1200, "row")
    ('1 label', '1,200 rows')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def show(value: float | None, metric: str) -> str:
    """A score as a person reads it. An accuracy short of 1 never rounds to 100%.

    >>> show(0.8123, "accuracy"), show(0.9996, "accuracy"), show(15234.5, "mean_error")
    ('81.2%', '99.96%', '15,234')
    """
    if value is None:
        return "–"
    if metric == "accuracy":
        return f"{min(value, 0.9999):.2%}" if 0.999 < value < 1 else f"{value:.1%}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def scored(status: Data) -> Data | None:
    """The held-out score, if there is one yet."""
    score = status["model"] and status["model"]["score"]
    return score if score and score["rows"] and score["value"] is not None else None


def headline(status: Data) -> str:
    """How good the model is, and what the source is worth."""
    score, rows = scored(status), status["rows"]
    if status["model"] is None and not status["job"]:
        return "This model was saved from Python, and keeps no score of its own."
    if score is None:
        if status["model"] and status["model"]["labels"]:
            return f"With {count(status['model']['labels'], 'target label')}, it is too early to score the model."
        if rows["source"] and not rows["target"]:
            return f"The model has learned from {count(rows['source'], 'source row')}, and has seen no target."
        if rows["source"]:
            return "No target label has arrived, so the model cannot be scored yet."
        return "No label has arrived, so there is no model yet."
    metric = status["model"]["metric"]
    value = show(score["value"], metric)
    quality = f"is right on {value} of target rows" if metric == "accuracy" else f"is off by {value} on average"
    return f"The model {quality}. {_worth(status['model'])}"


def _worth(model: Data) -> str:
    score, metric = model["score"], model["metric"]
    if not model["sources"]:
        return "It has no source, and learns from target labels alone."
    if score["target_only"] is None or score["rows"] < FEW_LABELS:
        return "It is too early to say what the source is worth."
    gain = _gain(score["target_only"], score["value"], metric)
    alone = f"target labels alone give {show(score['target_only'], metric)}"
    if show(score["target_only"], metric) == show(score["value"], metric):
        return f"The source makes no difference now: {alone}."
    if metric == "accuracy":
        # From the scores as they are shown, so that the sentence adds up.
        ours, theirs = (float(show(score[key], metric).rstrip("%")) for key in ("value", "target_only"))
        effect = f"{'adds' if gain > 0 else 'costs'} {round(abs(ours - theirs), 2)} points"
    else:
        effect = f"{'cuts' if gain > 0 else 'raises'} the error by {show(abs(gain), metric)}"
    doubt = ", which is within the noise" if abs(gain) <= _noise(score) else ""
    return f"The source {effect}{doubt}: {alone}."


def evidence(status: Data) -> str:
    """What the headline rests on, and whether more labels have been paying off."""
    score, rows = scored(status), status["rows"]
    if score is None:
        if not rows["target"]:
            return "A score needs labelled target rows, which a job reads from its --target."
        read = f"It has read {count(rows['source'], 'source row')} and {count(rows['target'], 'target row')}."
        return f"{read} Run “tlstream ask” for the rows most worth a label."
    model = status["model"]
    basis = f"Scored on {count(score['rows'], 'label')}, each held out from the model that predicted it"
    if score["interval"]:
        low, high = (show(end, model["metric"]) for end in score["interval"])
        basis += f"; the true figure is likely between {low} and {high}"
    return f"{basis}. {_trend(model)}"


def _trend(model: Data) -> str:
    score, metric = model["score"], model["metric"]
    earlier = [
        p for p in model["history"] if p["value"] is not None and FEW_LABELS <= p["labels"] <= model["labels"] / 2
    ]
    if not earlier:
        return "More labels will make it surer."
    then = earlier[-1]
    gain = _gain(then["value"], score["value"], metric)
    change = f"The last {count(model['labels'] - then['labels'], 'label')} took it from {show(then['value'], metric)}"
    change += f" to {show(score['value'], metric)}"
    if abs(gain) <= _noise(score):
        return f"{change}, which is within the noise."
    return f"{change}, so more are likely to pay." if gain > 0 else f"{change}: the target may be changing."


def _gain(before: float, after: float, metric: str) -> float:
    return after - before if metric == "accuracy" else before - after


def _noise(score: Data) -> float:
    return (score["interval"][1] - score["interval"][0]) / 2 if score["interval"] else float("inf")


def warnings(status: Data) -> list[str]:
    """What the owner should look into. A job's own message is left out: it may name hosts or quote a row."""
    found = []
    job, model, score = status["job"], status["model"], scored(status)
    if job and job["state"] == "dead":
        found.append("The job died, so the model is not learning. Run it again on this store to resume.")
    if job and job["state"] == "waiting":
        found.append("The job is waiting on an input. “tlstream status” says why.")
    if status["pinned"]:
        found.append(f"The store is pinned: readers stay at version {status['version']} while the job learns on.")
    if model and model["drift"] and model["drift"]["detected"]:
        found.append("The target is drifting. Fresh labels will help the model follow it.")
    if score and score["baseline"] is not None and score["rows"] >= FEW_LABELS:
        guess = "the commonest class" if model["metric"] == "accuracy" else "the mean"
        if _gain(score["baseline"], score["value"], model["metric"]) <= 0:
            found.append(f"The model does no better than always guessing {guess}.")
    if model:
        found += [
            f"Source “{name}” barely overlaps the target, so reweighting its rows can do little."
            for name, source in model["sources"].items()
            if source["overlap"] is False
        ]
    found += [
        f"Column “{jump['column']}” is missing in {jump['recent']:.0%} of recent rows, up from {jump['usual']:.0%}."
        for jump in status["missing_jumps"]
    ]
    return found
