import numpy as np
import pytest
from scipy.stats import binomtest

from tlstream import TransferClassifier


def test_labels_that_are_noise_score_as_chance_even_when_sorted():
    rng = np.random.default_rng(0)
    status = TransferClassifier().fit(rng.normal(size=(400, 20)), np.repeat([0, 1], 200)).status()
    assert status["score"]["value"] == pytest.approx(0.5, abs=0.08)
    assert len(status["history"]) > 10


def test_the_score_is_that_of_predicting_before_learning_and_leaves_out_picked_rows(blobs):
    X, y = blobs(90, 1, shift=1.0, spread=2.0)
    model = TransferClassifier().fit(*blobs(300, 0), sample_domain=0).partial_fit(X)
    picked, said = np.arange(90) % 3 == 0, []
    source_right = model.experts_["source"].predict(X) == y
    for row in range(90):
        said.append(model.predict(X[[row]])[0])
        model.partial_fit(X[[row]], y[[row]], picked=picked[[row]])
    status, right = model.status(), int((said == y)[~picked].sum())
    assert (status["labels"], status["score"]["rows"], np.trace(status["confusion"])) == (90, 60, right)
    assert status["score"]["value"] == pytest.approx(right / 60)
    assert status["score"]["source_only"] == pytest.approx(source_right[~picked].mean())
    assert status["score"]["interval"] == pytest.approx(binomtest(right, 60).proportion_ci(method="wilson"), abs=1e-4)
