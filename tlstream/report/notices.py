"""What the owner should look into, and what to do about it. `run`, `status` and the pages all say it from here.

A job's own message is left out, since it may name hosts or quote a row.
"""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from tlstream.report.answers import best_guess
from tlstream.report.details import sites_to_watch
from tlstream.report.facts import Facts, gain, is_biased, scored
from tlstream.report.phrases import NAMED, count, names, percent

REJECT_REASONS = 5
"""The commonest that a warning names; `status --rejects` has the rest."""


class Notice(NamedTuple):
    topic: str
    text: str
    remedy: str = ""
    """A command or an option, with which the text ends."""

    def __str__(self) -> str:
        return f"{self.text} {self.remedy}".rstrip()


def notices(status: Facts, store: str) -> list[Notice]:
    """Those on labels come first, since wrong labels make a wrong model. `store` is as a shell would take it."""
    if status["version"] is None:
        return []
    model = status["model"] or Facts()
    return [
        *_late_labels(status["labels"] or Facts()),
        *_label_values(model),
        *_job(status, store),
        *_model(model),
        *_rows(status, store),
    ]


def before_first_version(status: Facts, store: str) -> tuple[str, Notice]:
    """The state of a job that has committed nothing, and the next step."""
    state = status["job"]["state"]
    if state == "waiting":
        return "The job is waiting on an input, and has no model yet.", _waiting(store)
    if state in ("dead", "stopped"):
        ending = "died" if state == "dead" else "stopped"
        step = "No row is lost. Its log says why it ended; then start it again with the same command."
        return f"The job {ending} before its first version.", Notice("Job", step)
    step = "There is nothing to do but wait: the first version comes once it has learned from the source."
    return "The job is warming up.", Notice("Job", step)


def _waiting(store: str) -> Notice:
    text = "The job is waiting on an input, such as a broker that is down, and will go on by itself. To see which:"
    return Notice("Job", text, f"tlstream status {store}")


def _late_labels(labels: Facts) -> Iterator[Notice]:
    if pending := labels["pending"]:
        text = f"{count(pending, 'late label', 'has/have')} found no row with the same id yet, and so taught nothing."
        hint = " If the ids are a column of the target, make a new store, and name that column with"
        yield Notice("Labels", text) if labels["matched"] else Notice("Labels", text + hint, "--id")
    if reused := labels["reused_ids"]:
        text = (
            f"{count(reused, 'row')} came under an id that had named another row. Each counts as a new row, and later"
        )
        yield Notice("Labels", f"{text} labels go to it. If they mend the earlier rows, add", "--repeated-ids replace")
    if unsure := labels["ambiguous"]:
        text = f"{count(unsure, 'label')} went to the latest of several rows that came under one id in the same run."
        yield Notice("Labels", f"{text} Number each day's files of rows and of labels alike, or run day by day.")
    if lost := labels["overtaken"]:
        text = f"{count(lost, 'label', 'was/were')} dropped for a different one with a later timestamp."
        yield Notice("Labels", f"{text} Check the senders' clocks, and key each label's message by its id.")
    if early := labels["evicted_early"]:
        text = f"{count(early, 'row', 'was/were')} dropped for lack of room before --after had passed, with no label."
        yield Notice("Labels", f"{text} To keep more, raise", "--waiting-mb")
    if lost := labels["lost_rows"]:
        text = (
            f"{count(lost, 'waiting row', 'was/were')} damaged, or no longer kept on going back, and can take no label."
        )
        yield Notice("Labels", text)


def _label_values(model: Facts) -> Iterator[Notice]:
    if is_biased(model):
        seen, expected = (model["sampling"][key] or Facts() for key in ("label_shares", "expected_shares"))
        text = "The labels are not a fair sample of the target"
        if expected:
            most = max(expected, key=lambda name: (seen[name] or 0) - expected[name])
            text += f": {percent(seen[most] or 0)} are '{most}', against about {percent(expected[most])} of its rows"
        text += ". The model allows for that, and gives no score. Label some rows at random"
        if expected:
            yield Notice("Labels", f"{text} or, if no news means one class, add", "--unlabelled-as CLASS --after 30d")
        else:
            yield Notice("Labels", f"{text}.")
    if wild := model["set_aside"]:
        text = f"{count(wild, 'label', 'is/are')} set aside, as placeholders and values far out of range are."
        yield Notice("Labels", f"{text} To mend one, send the right label under the same id.")
    if suspects := [site["site"] for site in sites_to_watch(model) if site["suspect"]]:
        text = f"The labels from {names(suspects)} fit the source far worse than other sites' do, so teach those less."
        yield Notice("Labels", f"{text} Check a few; if they are right, there is nothing to do.")
    for odd, usual in (model["typos"] or [])[:NAMED]:
        text = f"The class '{odd}' looks like a typo of '{usual}'."
        yield Notice("Labels", f"{text} If it is one, send the right labels under the same ids.")


def _job(status: Facts, store: str) -> Iterator[Notice]:
    state = status["job"] and status["job"]["state"]
    if state == "dead":
        yield Notice("Job", "The job died, so no new rows are being read. To resume:", f"tlstream run --store {store}")
    if state == "waiting":
        yield _waiting(store)
    if state == "stopped" and (posted := status["labels"] and status["labels"]["posted_waiting"]):
        text = (
            f"{count(posted, 'posted label', 'is/are')} saved and not yet learned. Unless the server has --learn, run"
        )
        yield Notice("Job", text, f"tlstream run --store {store}")
    if pinned := status["pinned"]:
        latest = max((kept["version"] for kept in status["versions"]), default=pinned)
        passed = f"although the latest is {latest}" if latest > pinned else "and later ones will not"
        text = f"Version {pinned} is pinned: it answers every query, {passed}. To unpin:"
        yield Notice("Pin", text, f"tlstream pin {store} latest")


def _model(model: Facts) -> Iterator[Notice]:
    if model["drift"] and model["drift"]["detected"]:
        yield Notice("Drift", "The target is drifting. Fresh labels will help the model to follow it.")
    if missed := model["never_predicted"]:
        text = f"The model never predicts {names(missed)}. If missing such a row costs more than a false alarm, say so:"
        yield Notice("Model", text, f"--cost {shlex.quote(f'{missed[0]}=10')}")
    costed = model["costs"] and scored(model)
    if costed and costed["baseline_cost"] is not None and costed["cost_per_row"] >= costed["baseline_cost"]:
        yield Notice("Model", "The model's mistakes cost no less than always guessing the cheapest class.")
    # Costs trade accuracy away on purpose, and accuracy says little about a rare class.
    score = None if model["costs"] or model["rare"] or missed else scored(model)
    if score and score["baseline"] is not None and gain(score["baseline"], score["value"], model["metric"]) <= 0:
        yield Notice("Model", f"The model does no better than always guessing {best_guess(model['metric'])}.")


def _rows(status: Facts, store: str) -> Iterator[Notice]:
    for jump in status["missing_jumps"] or ():
        shares = f"{percent(jump['recent'])} of recent rows, against {percent(jump['usual'])} before"
        yield Notice("Rows", f"Column '{jump['column']}' is missing in {shares}.")
    if copies := status["copies"]:
        more = f", and {count(len(copies) - 1, 'other file')} likewise" if len(copies) > 1 else ""
        yield Notice("Rows", f"'{copies[0]['name']}' was skipped as a copy of '{copies[0]['of']}'{more}.")
    if rejects := status["rejects"]:
        commonest = sorted(rejects.items(), key=lambda reason: -reason[1])[:REJECT_REASONS]
        text = "; ".join(f"{number:,} rejected: {reason}" for reason, number in commonest)
        yield Notice("Rows", f"{text}. To see where:", f"tlstream status {store} --rejects")
