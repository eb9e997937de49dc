"""What the sources are worth, and what more labels would be: the same fit without the one, and with half the other."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tlstream.transfer.correction.likelihoods import Likelihood
from tlstream.transfer.correction.posterior import Described, Labelled, fit_belief
from tlstream.transfer.correction.priors import ALONE, TRUSTING, Belief
from tlstream.transfer.experts.learning import LearningExpert
from tlstream.transfer.panel import Panel
from tlstream.transfer.scoring.validation import losses

DIMINISHING = 0.8  # each doubling of the labels gains about this share of what the last one did
MOST_DOUBLINGS = 3  # a learning curve is not extended further
USUAL_RATE, USUAL_ROWS = (1.12, 1.05), 32  # by which a doubling divides the error, without a source and with one
LEAST_RATE = 1.03  # by which a doubling divides the error of a model without a source


def estimate_worth(
    panel: Panel,
    likelihood: Likelihood,
    learners: Sequence[LearningExpert],
    rows: Described,
    labels: Labelled,
    answers: np.ndarray,
    counted: np.ndarray,
    total: int,
) -> dict[str, Any]:
    """`answers` are the model's, held out. `counted` weighs the rows that are scored, of `total` labels in all."""
    costs, everyone = None if panel.classes is None else np.ones(len(panel.classes)), np.arange(len(answers))

    def held_out(belief: Belief, at: np.ndarray) -> np.ndarray:
        F = fit_belief(panel, likelihood, learners, rows.take(at), labels.take(at), belief).solution.held_out
        return likelihood.answer(F, rows.start[at])

    def rate(belief: Belief, whole: np.ndarray) -> float:
        """The error with half the labels over that with all. Squared errors show it with less noise than mistakes."""
        half = np.argsort(counted == 0, kind="stable")[::2]
        errors = [
            counted[half] @ ((A - labels.Y[half]) ** 2).sum(axis=1) for A in (held_out(belief, half), whole[half])
        ]
        seen = np.clip((errors[0] + 1e-300) / (errors[1] + 1e-300), 0.5, 4.0) ** (0.5 if costs is None else 1.0)
        return float((len(half) * seen + USUAL_ROWS * USUAL_RATE[belief.trusts]) / (len(half) + USUAL_ROWS))

    error = float(np.average(losses(answers, labels.Y, costs), weights=counted))
    gain = error * (1 - 1 / max(rate(TRUSTING if panel.active else ALONE, answers), 1.0)) * DIMINISHING
    worth = {"points": None, "labels_saved": None, "at_least": False, "doubling": gain}
    if not panel.active:
        return worth
    alone = held_out(ALONE, everyone)
    without = float(np.average(losses(alone, labels.Y, costs), weights=counted))
    slack = 0.5 / len(answers) if costs is not None else 1e-300
    doublings = np.log((without + slack) / (error + slack)) / np.log(max(rate(ALONE, alone), LEAST_RATE))
    saved = round(total * (2 ** float(np.clip(doublings, 0, MOST_DOUBLINGS)) - 1))
    return worth | {"points": without - error, "labels_saved": saved, "at_least": bool(doublings > MOST_DOUBLINGS)}
