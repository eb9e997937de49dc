import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.serving.statuses import STATES, job_status
from tlstream.cli.status_text import describe
from tlstream.report.answers import answers
from tlstream.report.facts import Facts
from tlstream.report.notices import notices
from tlstream.report.page import render
from tlstream.report.svg import axis


def scoring(regress=False, worth=None, **score):
    status = STATES["regression" if regress else "labelled"]()
    status["model"]["score"] |= {"value": 0.8, "interval": [0.75, 0.85], "baseline": 0.5, "no_labels": None} | score
    status["model"] |= {"worth": worth, "drift": None}
    return status


def answered(status):
    return answers(Facts.of(status))


def warned(status):
    return [str(notice) for notice in notices(Facts.of(status), "runs/wine")]


@pytest.mark.parametrize(
    ("target_only", "said"),
    [
        (0.70, "The source adds 10.0 points: target labels alone give 70.0%."),
        (0.78, "The source adds 2.0 points, which is within the noise: target labels alone give 78.0%."),
        (0.80, "The source makes no difference now: target labels alone give 80.0%."),
        (0.90, "The source loses 10.0 points: target labels alone give 90.0%."),
        (0.69949, "The source adds 10.1 points: target labels alone give 69.9%."),
        (None, "That needs a score, with the source and without it."),
    ],
)
def test_no_more_is_claimed_for_the_source_than_the_scores_show(target_only, said):
    quality, source, _ = answered(scoring(target_only=target_only))
    assert (quality.sentence, source.sentence) == ("It is right on 80.0% of target rows.", said)


def test_labels_saved_are_rounded_and_never_claimed_for_a_source_that_loses():
    worth = {"labels_saved": 1234.5, "at_least": True}
    assert answered(scoring(worth=worth, target_only=0.7))[1].short == "At least 1,200 labels"
    assert answered(scoring(worth=worth, target_only=0.9))[1].short == "−10.0 points"


def test_in_a_regression_lower_is_better():
    status = scoring(regress=True, value=12.0, interval=[11, 13], target_only=20.0, baseline=11.5)
    quality, source, _ = answered(status)
    assert quality.sentence == "It is off by 12 on average."
    assert source.sentence == "The source cuts the error by 8: target labels alone are off by 20."
    assert warned(status) == ["The model does no better than always guessing the mean."]


def test_the_gain_over_an_incumbent_is_given_with_a_source_and_without():
    status = scoring(incumbent=0.7)
    gain = "The incumbent gives 70.0%, so this model adds 10.0 points."
    assert gain in answered(status)[0].evidence
    status["model"]["sources"] = {}
    assert answered(status)[1][:3] == ("Is it better than the incumbent?", "+10.0 points", gain)
    status["model"]["costs"] = {"good": 1, "poor": 10}
    status["model"]["score"] |= {"cost_per_row": 0.5, "incumbent_cost": 0.4}
    assert [answer.short for answer in answered(status)[:2]] == ["Costs 0.5 a row", "Costs 0.1 more"]


def test_with_costs_the_range_and_the_baseline_are_costs_and_no_rivals_accuracy_is_quoted():
    status = scoring(baseline=0.125, target_only=0.7, cost_per_row=0.5, cost_interval=[0.2, 1.9], baseline_cost=0.875)
    status["model"]["costs"] = {"good": 1, "poor": 10}
    quality, source, _ = answered(status)
    assert "cost is likely between 0.2 and 1.9" in quality.evidence
    assert quality.evidence.endswith("Always guessing the cheapest class costs 0.875.")
    assert source.sentence == "If all mistakes cost the same, the source adds 10.0 points."
    assert not re.search(r"12\.5%|70\.0%", render(status, "s")) and warned(status) == []
    status["model"]["score"]["baseline_cost"] = 0.4
    assert "no less than always guessing" in warned(status)[0]


def test_a_high_accuracy_does_not_lead_while_a_rare_class_is_missed():
    status = scoring(value=0.97)
    status["model"]["rare"] = {"class": "poor", "enough": True, "recall": 0.1, "precision": 0.5}
    assert answered(status)[0].short == "Finds 10%"


def test_a_source_is_not_called_worthless_on_accuracy_alone_while_a_class_is_rare():
    status = scoring(target_only=0.8)
    assert answered(status)[1].short == "No gain"
    status["model"]["rare"] = {"class": "poor", "enough": False, "positives": 4}
    assert answered(status)[1].short == "Hard to say"


@pytest.mark.parametrize(
    ("value", "doubling", "said"),
    [(0.8, 0.03, "Yes"), (0.8, 0.005, "A little"), (0.8, 0.001, "Hardly"), (0.99, 0.001, "Yes"), (1.0, 0, "Hardly")],
)
def test_more_labels_are_advised_by_the_share_of_the_error_that_they_would_remove(value, doubling, said):
    assert answered(scoring(value=value, worth={"doubling": doubling}))[2].short == said
    vague = scoring(value=value, interval=[value - 0.2, value], worth={"doubling": doubling})
    assert answered(vague)[2].short != "Hardly"


def test_no_label_is_advised_once_every_row_has_one():
    status = scoring(worth={"doubling": 0.1})
    status["rows"]["target"] = status["rows"]["labelled"]
    assert answered(status)[2].sentence == "Every target row has a label already."


@pytest.mark.parametrize("state", ["no labels", "source only", "no model"])
def test_no_score_is_claimed_before_a_label(state):
    assert "%" not in str(answered(STATES[state]()))


def test_no_score_is_claimed_on_a_few_labels_or_on_a_biased_sample():
    assert "%" not in str(answered(scoring(rows=1, value=1.0, needed=None)))
    status = scoring()
    shares = {"label_shares": {"good": 0.0, "poor": 1.0}, "expected_shares": {"good": 0.95, "poor": 0.05}}
    status["model"]["sampling"] = {"fair": False, **shares}
    assert "%" not in str(answered(status))
    assert re.search("100% are 'poor', against about 5%.*--unlabelled-as", warned(status)[0])


def test_warnings_on_labels_come_first_and_each_gives_a_next_step():
    status = scoring()
    status["job"]["state"] = "dead"
    status["labels"] = {"pending": 1, "matched": 0, "reused_ids": 700, "overtaken": 2}
    status["model"] |= {"set_aside": 21, "typos": [["pooor", "poor"]], "never_predicted": ["very poor"]}
    expected = [
        "1 late label has found no row.*--id",
        "700 rows came under an id.*--repeated-ids replace$",
        "2 labels were dropped.*clocks",
        "21 labels are set aside.*same id",
        "'pooor' looks like a typo of 'poor'",
        "died.*tlstream run --store runs/wine$",
        "never predicts 'very poor'.*--cost 'very poor=10'$",
    ]
    assert all(re.search(*pair) for pair in zip(expected, warned(status), strict=True))


def test_a_pin_says_how_to_unpin_and_nothing_about_a_job_whose_message_stays_private():
    status = scoring() | {"version": 3, "pinned": 3}
    status["job"] |= {"state": "dead", "message": "broker.internal:9092"}
    died, pinned = warned(status)
    assert "died" in died and "job" not in pinned and pinned.endswith("tlstream pin runs/wine latest")
    page = render(status, "runs/wine")
    assert "3 <b>(in use)</b>" in page and "broker.internal" not in page


@pytest.mark.parametrize("state", STATES)
def test_status_and_the_report_use_the_same_sentences(state):
    status = STATES[state]() | {"pinned": 31}
    printed, page = "\n".join(describe(status, "s")), render(status, "s").replace("&#39;", "'")
    said = [
        *(text for answer in answered(status) for text in answer),
        *(n.text for n in notices(Facts.of(status), "s")),
    ]
    assert len(said) > 4 and all(text in printed and text in page for text in said)


def test_ten_thousand_sites_take_a_few_lines():
    status = job_status()
    flagged = [{"site": f"shop {n}", "rows": 90, "labels": 9, "score": 0.2, "drift": 0.3} for n in range(50)]
    attention = [site | {"reasons": ["labels", "score"]} for site in flagged]
    status["model"]["sites"] = {"count": 10_000, "labelled": 4000, "attention": attention}
    lines = [line for line in describe(status, "s") if "shop" in line or line.startswith("Sites")]
    assert "10,000 sites, 4,000 with labels. At least 50 need attention." in lines[0] and len(lines) == 11


@given(st.lists(st.integers(-(10**6), 10**6), min_size=1), st.integers(-12, 12))
def test_an_axis_holds_its_values_between_a_few_ticks(digits, power):
    values = [digit * 10.0**power for digit in digits]
    found = axis(values)
    slack = 1e-6 * (found.end - found.start)
    assert found.start - slack <= min(values) and max(values) <= found.end + slack and 2 <= len(found.ticks) <= 7
