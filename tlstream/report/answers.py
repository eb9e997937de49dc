"""The three questions that an owner asks first, answered in the same words by `status` and the pages."""

from typing import NamedTuple

from tlstream.report.facts import Facts, gain, is_biased, labels_needed, scored
from tlstream.report.phrases import count, gap, percent, roughly, show

WORTH_BUYING, WORTH_A_LITTLE = 0.05, 0.015
"""The share of today's error that twice the labels must remove. A share serves at 70% accuracy and at 99% alike."""

VAGUE_POINTS, VAGUE_SHARE = 0.07, 0.2
"""An accuracy or a mean error that may be off by more than this is too vague to say that labels would not pay."""

NEGLIGIBLE_POINTS, NEGLIGIBLE_SHARE = 0.0005, 0.005
"""Gains that would be printed as 0.0 points, or as less than 1% of the error."""

UNKNOWN = "Not known yet"


class Answer(NamedTuple):
    question: str
    short: str
    """A figure or a few words."""
    sentence: str
    evidence: str = ""


def answers(status: Facts) -> list[Answer]:
    """How good the model is, what the source is worth, and whether more labels are worth buying."""
    if status["version"] is None:
        return []
    if not status["model"]:
        return [quality(status)]
    starts_from_incumbent = not status["model"]["sources"] and _has_incumbent(status["model"])
    return [
        quality(status),
        (_incumbent_worth if starts_from_incumbent else _source_worth)(status["model"]),
        _more_labels(status),
    ]


def quality(status: Facts) -> Answer:
    question, model = "How good is it?", status["model"]
    if not model or not (score := scored(model)):
        return Answer(question, UNKNOWN, *_why_no_score(status))
    metric = model["metric"]
    value = show(score["value"], metric)
    short, sentence = value, f"It is right on {value} of target rows."
    if metric != "accuracy":
        short, sentence = f"Off by {value}", f"It is off by {value} on average."
    # Accuracy flatters a model that misses its rare class, and is not what costs aim at, so then it does not lead.
    if (rare := model["rare"]) and rare["recall"] is None:
        sentence += f" That says little of the rare class '{rare['class']}', which has too few labels to be scored."
    elif rare:
        short = f"Finds {percent(rare['recall'])}"
        sentence += f" It finds {percent(rare['recall'])} of the rare class '{rare['class']}'"
        sentence += "." if rare["precision"] is None else f", and {percent(rare['precision'])} of its flags are right."
    evidence = [f"Scored on {count(score['rows'], 'label')}, each held out from the model"]
    if costed := model["costs"] and score["cost_per_row"] is not None:
        short = f"Costs {show(score['cost_per_row'], None)} a row"
        sentence += f" Its mistakes cost {show(score['cost_per_row'], None)} per row."
    ranges = [_likely("cost", score["cost_interval"], None)] if costed and score["cost_interval"] else []
    if score["interval"]:
        ranges.append(_likely("accuracy" if metric == "accuracy" else "error", score["interval"], metric))
    evidence[0] += f"; {', and '.join(ranges)}" if ranges else ""
    if model["sources"] and score["incumbent"] is not None:
        evidence.append(_against_incumbent(model, score)[0])
    # With costs, the baseline guesses the cheapest class, which is seldom the commonest.
    if costed and score["baseline_cost"] is not None:
        evidence.append(f"Always guessing the cheapest class costs {show(score['baseline_cost'], None)}")
    elif not costed and score["baseline"] is not None:
        evidence.append(f"Always guessing {best_guess(metric)} {_gives(score['baseline'], metric)}")
    return Answer(question, short, sentence, ". ".join(evidence) + ".")


def _likely(what: str, interval: list[float], metric: str | None) -> str:
    return "the true {} is likely between {} and {}".format(what, *(show(end, metric) for end in interval))


def best_guess(metric: str) -> str:
    return "the commonest class" if metric == "accuracy" else "the mean"


def _why_no_score(status: Facts) -> tuple[str, str]:
    model, rows = status["model"], status["rows"]
    if not model:
        if status["job"]:
            return "No label has arrived, so there is no model yet.", ""
        return "This model was saved from Python, and keeps no score of its own.", ""
    if not rows["target"]:
        return "It has seen no target row.", "A score needs labelled target rows, which a job reads from its --target."
    needed = labels_needed(model)
    if not model["labels"]:
        return "No target label has arrived.", f"A score needs {needed:,} labels of rows that were chosen at random."
    if is_biased(model):
        return "The labels are not a fair sample of the target, so a score on them would mislead.", ""
    fair = model["score"]["rows"] if model["score"] else 0
    others = (
        "Most rows from 'ask' are picked for being hard: they teach the model, but do not count towards its score. "
        "The labelling page gets to a score soonest."
    )
    sentence = f"A score needs {needed:,} labels of rows that were chosen at random, and it has {fair:,}."
    return sentence, others if fair < model["labels"] - (model["copies"] or 0) - (model["set_aside"] or 0) else ""


def _source_worth(model: Facts) -> Answer:
    question, score, metric = "What is the source worth?", scored(model), model["metric"]
    if not model["sources"]:
        return Answer(question, "No source", "It learns from target labels alone.")
    if not score or score["target_only"] is None:
        return Answer(question, UNKNOWN, "That needs a score, with the source and without it.")
    alone = f"target labels alone {_gives(score['target_only'], metric, plural=True)}"
    effect, short = _effect(score, "target_only", metric)
    sentence = f"The source {effect}: {alone}."
    before = "" if score["no_labels"] is None else f"Before any label, the model {_gives(score['no_labels'], metric)}."
    if model["costs"]:  # The source's worth is measured without them, so only the gap holds.
        sentence, before = f"If all mistakes cost the same, the source {effect}.", ""
    # A model that never finds the rare or costly class is as accurate as one that does.
    if (model["costs"] or model["rare"]) and gain(score["target_only"], score["value"], metric) <= _noise(score):
        doubt = "Accuracy cannot show what the source adds in finding a rare or costly class."
        return Answer(question, "Hard to say", sentence, doubt)
    worth = model["worth"] or Facts()
    if (saved := roughly(worth["labels_saved"] or 0)) > 0 and gain(score["target_only"], score["value"], metric) > 0:
        about = "at least" if worth["at_least"] else "about"
        saving = f"Without the source, this score would take {about} {count(saved, 'more label')}."
        return Answer(question, f"{about.capitalize()} {count(saved, 'label')}", saving, f"{sentence} {before}".strip())
    return Answer(question, short, sentence, before)


def _incumbent_worth(model: Facts) -> Answer:
    question, score = "Is it better than the incumbent?", scored(model)
    if not score or score["incumbent"] is None:
        return Answer(question, UNKNOWN, "It starts from the incumbent's answers, and labels adapt them.")
    sentence, short = _against_incumbent(model, score)
    return Answer(question, short, f"{sentence}.")


def _has_incumbent(model: Facts) -> bool:
    return "incumbent" in (model["experts"] or ()) or (model["score"] or Facts())["incumbent"] is not None


def _against_incumbent(model: Facts, score: Facts) -> tuple[str, str]:
    """A sentence, and the gain in short. Where mistakes have costs, those are what is compared."""
    if model["costs"] and (theirs := score["incumbent_cost"]) is not None:
        size, less = gap(theirs, score["cost_per_row"], "cost"), "less" if score["cost_per_row"] <= theirs else "more"
        sentence = f"The incumbent's mistakes cost {show(theirs, None)} per row, so this model's cost {size} {less}"
        return sentence, f"Costs {size} {less}"
    effect, short = _effect(score, "incumbent", model["metric"])
    return f"The incumbent {_gives(score['incumbent'], model['metric'])}, so this model {effect}", short


def _effect(score: Facts, rival: str, metric: str) -> tuple[str, str]:
    """What is gained over a rival: as a verb phrase, and in short."""
    if show(score[rival], metric) == show(score["value"], metric):
        return "makes no difference now", "No gain"
    gained, size = gain(score[rival], score["value"], metric), gap(score[rival], score["value"], metric)
    if metric == "accuracy":
        effect, short = (f"adds {size}", f"+{size}") if gained > 0 else (f"loses {size}", f"−{size}")
    else:
        effect = f"{'cuts' if gained > 0 else 'raises'} the error by {size}"
        short = f"{size} {'less' if gained > 0 else 'more'} error"
    if abs(gained) <= _noise(score):
        return f"{effect}, which is within the noise", "No clear gain"
    return effect, short


def _noise(score: Facts) -> float:
    """Half the width of the score's interval."""
    return (score["interval"][1] - score["interval"][0]) / 2 if score["interval"] else float("inf")


def _gives(value: float, metric: str, plural: bool = False) -> str:
    verb = ("gives", "give") if metric == "accuracy" else ("is off by", "are off by")
    return f"{verb[plural]} {show(value, metric)}"


def _more_labels(status: Facts) -> Answer:
    question, model, rows = "Are more labels worth buying?", status["model"], status["rows"]
    score, unlabelled = scored(model), rows["target"] - rows["labelled"]
    if not rows["target"]:
        return Answer(question, "Not yet", "There is no target row to label.")
    if unlabelled <= 0:
        return Answer(question, "None to buy", "Every target row has a label already.")
    if is_biased(model):
        return Answer(question, "Yes", "Labels of rows that are chosen at random would give a score.")
    if not score:
        return Answer(question, "Yes", "The first labels show whether the model can be trusted here.")
    if model["drift"] and model["drift"]["detected"]:
        return Answer(question, "Yes", "The target is drifting, and fresh labels help the model to follow it.")
    if (doubling := model["worth"] and model["worth"]["doubling"]) is None:
        return Answer(question, UNKNOWN, "This version has no estimate of what more labels would gain.")
    accuracy, doubling = model["metric"] == "accuracy", max(doubling, 0)
    error = 1 - score["value"] if accuracy else score["value"]
    share = doubling / error if error else 0
    short = "Yes" if share >= WORTH_BUYING else "A little" if share >= WORTH_A_LITTLE else "Hardly"
    effect = f"add about {100 * doubling:.1f} points" if accuracy else f"cut the error by about {percent(share)}"
    if doubling < NEGLIGIBLE_POINTS if accuracy else share <= NEGLIGIBLE_SHARE:
        effect = "change next to nothing"
    sentence = f"Another {model['labels']:,} labels, twice as many in all, are likely to {effect}."
    evidence = []
    if _noise(score) > (VAGUE_POINTS if accuracy else VAGUE_SHARE * error):
        short = "For a surer score" if short == "Hardly" else short
        evidence.append("They would make the score itself surer.")
    if unlabelled < model["labels"]:
        evidence.append(f"Only {count(unlabelled, 'target row', 'is/are')} without a label.")
    return Answer(question, short, sentence, " ".join(evidence))
