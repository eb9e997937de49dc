import copy

import pytest

from tests.serving.statuses import STATES, made_up
from tlstream.report import verdict


def scoring(regress=False, **score):
    status = made_up(regress=regress)
    status["model"]["score"] |= score
    return status


@pytest.mark.parametrize(
    ("target_only", "said"),
    [
        (0.70, "The source adds 10.0 points: target labels alone give 70.0%."),
        (0.78, "The source adds 2.0 points, which is within the noise: target labels alone give 78.0%."),
        (0.80, "The source makes no difference now: target labels alone give 80.0%."),
        (0.90, "The source costs 10.0 points: target labels alone give 90.0%."),
        (0.69949, "The source adds 10.1 points: target labels alone give 69.9%."),
        (None, "It is too early to say what the source is worth."),
    ],
)
def test_the_headline_claims_no_more_for_the_source_than_the_scores_show(target_only, said):
    status = scoring(value=0.8, interval=[0.75, 0.85], target_only=target_only)
    assert verdict.headline(status) == f"The model is right on 80.0% of target rows. {said}"


def test_in_a_regression_lower_is_better():
    status = scoring(regress=True, value=12.0, interval=[11, 13], target_only=20.0, baseline=11.5)
    assert verdict.headline(status).startswith("The model is off by 12 on average. The source cuts the error by 8")
    assert verdict.warnings(status) == ["The model does no better than always guessing the mean."]


@pytest.mark.parametrize(("value", "said"), [(0.95, "likely to pay"), (0.77, "noise"), (0.5, "may be changing")])
def test_more_labels_are_advised_only_if_the_last_ones_paid(value, said):
    assert said in verdict.evidence(scoring(value=value, interval=[value - 0.04, value + 0.04]))


@pytest.mark.parametrize("state", ["no labels", "source only", "no model"])
def test_no_score_is_claimed_before_a_label(state):
    assert "%" not in verdict.headline(STATES[state]) + verdict.evidence(STATES[state])


def test_a_dead_job_is_a_warning_and_its_message_stays_private():
    status = copy.deepcopy(STATES["labelled"])
    assert verdict.warnings(status) == []
    status["job"] |= {"state": "dead", "message": "broker.internal:9092"}
    (warning,) = verdict.warnings(status)
    assert "died" in warning and "broker" not in warning
