"""The rest of the model's status in words. Each function gives None where there is nothing to say."""

from tlstream.report.facts import Facts, is_biased
from tlstream.report.phrases import count, names, percent
from tlstream.tables.left_out import keeping

LISTED_SITES = 50
"""A status lists at most this many sites, the worst first."""

EXPERTS = {
    "source": "a kernel SVM of all the source's rows",
    "trees": "boosted trees on the source's rows",
    "tlmpm": "a minimax probability machine (TL-MPM) of the labels and any source",
    "additive": "a smooth curve for each of the source's columns, added up",
    "transfer": "a kernel model of the reweighted source",
    "aligned": "a kernel model with each side on its own scale, refitted to its own surest guesses",
    "linear": "a linear model of the source, with each side put on its own scale",
    "neighbours": "the nearest source rows",
    "graph": "guesses smoothed between target rows that are alike",
    "target_trees": "boosted trees that also learn from the target's labels",
    "target_svm": "a kernel SVM of the target's labels",
    "correction": "what the labels teach beyond all the experts",
    "incumbent": "the model that you already had",
    "learner": "the learner that you chose",
}
SITE_REASONS = {
    "labels": "its labels fit the source far worse than the others'",
    "score": "it scores far below the others",
    "drift": "its rows are unlike the others'",
    "unlabelled": "it has no label",
}


def sites_to_watch(model: Facts) -> list[Facts]:
    return [site for site in (model["sites"] and model["sites"]["attention"]) or () if site["reasons"]]


def sites(model: Facts) -> str | None:
    if not (found := model["sites"]) or not found["count"]:
        return None
    flagged = len(sites_to_watch(model))
    some = f"At least {flagged}" if flagged >= LISTED_SITES and found["count"] > flagged else f"{flagged or 'None'}"
    labelled = f"{count(found['count'], 'site')}, {found['labelled']:,} with labels"
    return f"{labelled}. {some} {'need' if flagged > 1 else 'needs'} attention."


def site_reasons(site: Facts) -> str:
    return "; ".join(SITE_REASONS.get(reason, reason) for reason in site["reasons"])


def rare_class(model: Facts) -> str | None:
    if not (rare := model["rare"]) or is_biased(model):
        return None
    if not rare["enough"]:
        return f"The rare class '{rare['class']}' has too few labels ({rare['positives']:,}) to be scored."
    shares = (f"{key.replace('_', ' ')} {percent(rare[key])}" for key in ("precision", "recall", "average_precision"))
    return f"On the rare class '{rare['class']}': {', '.join(shares)}."


def costs(model: Facts) -> str | None:
    if not model["costs"]:
        return None
    prices = [f"'{name}' costs {cost:g}" for name, cost in model["costs"].items() if cost != 1]
    others = ", and of any other class 1" if len(prices) < len(model["classes"]) else ""
    return f"A miss of {', '.join(prices)}{others}. The prediction is the class of least expected cost."


def intervals(model: Facts) -> str | None:
    if not (found := model["intervals"]):
        return None
    if found["basis"] == "source":
        basis = "Intervals rest on the source's errors, widened, until the target has enough labels."
    else:
        basis = f"Intervals are calibrated on {count(found['rows'], 'held-out target label')}."
    seen = "" if found["coverage"] is None else f" The 90% intervals have held {percent(found['coverage'])} of labels."
    return basis + seen


def changed(model: Facts) -> str | None:
    if not model["changed"]:
        return None
    columns = [entry["feature"] for entry in model["changed"]]
    than = "between source and target" if model["sources"] else "from what the incumbent assumes"
    return f"The effect on the label differs most {than} for {names(columns)}."


def drift(model: Facts) -> str | None:
    if not (found := model["drift"]) or not found["events"]:
        return None
    times = "once" if found["events"] == 1 else f"{found['events']:,} times"
    now = "The target is drifting now" if found["detected"] else "The target is steady now"
    return f"{now}. It has moved {times}, last at target row {found['last_at_row']:,}."


def copies(model: Facts) -> str | None:
    if not model["copies"]:
        return None
    return f"{count(model['copies'], 'label', 'repeats/repeat')} another row and its label; each is learned once."


def overlap(model: Facts) -> str | None:
    far = [name for name, source in (model["sources"] or {}).items() if source["overlap"] is False]
    return f"The target barely overlaps {names(far)}, so reweighting those rows can do little." if far else None


def left_out(status: Facts) -> list[tuple[str, str]]:
    """Each column that is not learned from, with why, and how to keep it."""
    return [(name, f"{why}; {keeping(name, why)}") for name, why in status["left_out"].items()]


def assumed_labels(status: Facts) -> str | None:
    if not (labels := status["labels"]) or labels["unlabelled_as"] is None:
        return None
    rule = f"A row with no label after {labels['after']} counts as '{labels['unlabelled_as']}'"
    return f"{rule}; {count(labels['assumed'] or 0, 'row', 'does/do')} now."


def repeated_rows(status: Facts) -> str | None:
    labels = status["labels"] or Facts()
    fates = {"mended_rows": "replaced an earlier one", "repeated_rows": "came again unchanged, and counted once"}
    found = [f"{count(labels[key], 'row')} {fate}." for key, fate in fates.items() if labels[key]]
    return " ".join(found) or None


def late_labels(status: Facts) -> str | None:
    if not (labels := status["labels"]) or not labels["received"]:
        return None
    return (
        f"{count(labels['received'], 'late label')} arrived, of which {percent(labels['match_rate'])} found their row."
    )
