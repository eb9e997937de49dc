import numpy as np

from tlstream import TransferClassifier


def test_the_few_rows_of_a_rare_class_judge_an_svm_that_has_not_seen_them():
    X, y = np.random.default_rng(0).normal(size=(2400, 20)), np.arange(2400) % 150 == 0
    model = TransferClassifier(C=100, gamma=0.1)
    for start in range(0, 2400, 600):
        model.partial_fit(X[start : start + 600], y[start : start + 600])
    committee = model.engine_.committee
    positives = committee.judges["code"] == 1
    missed = committee.judges["residuals"][positives, committee.keys.index(("target_svm", "")), 1]
    assert (
        model.engine_.teacher.summary.svm.decision_function(X[y] / model.engine_.teacher.summary.plan.unit) > 0
    ).all()
    assert len(missed) == 16 and missed.min() > 0.9
