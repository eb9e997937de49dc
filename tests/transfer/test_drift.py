import copy

import numpy as np
from scipy import sparse

from tlstream import TransferClassifier
from tlstream.transfer.drift import RowDrift


def streamed(model, X, y, every=10):
    for start in range(0, len(y), 200):
        rows = slice(start, start + 200)
        model.partial_fit(X[rows]).partial_fit(X[rows][::every], y[rows][::every])
    return model


def test_moved_rows_are_noticed_and_followed(blobs):
    model = streamed(TransferClassifier().fit(*blobs(400, 0), sample_domain=0), *blobs(3000, 1))
    calm = model.status()
    moved = streamed(model, *blobs(1000, 2, shift=3.0), every=100).status()
    assert (calm["drift"]["events"], moved["drift"]["detected"]) == (0, True)
    assert moved["sources"]["source 0"]["mmd_before"] > 5 * calm["sources"]["source 0"]["mmd_before"]
    assert model.score(*blobs(1000, 3, shift=3.0)) > 0.93


def test_when_the_labels_change_meaning_the_old_ones_fade(blobs):
    model = streamed(TransferClassifier().fit(*blobs(400, 0), sample_domain=0), *blobs(4000, 1), every=5)
    X, y = blobs(1600, 2)
    assert streamed(model, X[:600], 1 - y[:600]).status()["drift"]["detected"]
    assert model.score(X[600:], 1 - y[600:]) > 0.93


def test_a_batch_that_is_sorted_by_class_is_sampled_whole(blobs):
    X, y = blobs(2400, 1, shift=1.0, classes=3, spread=0.6)
    model = TransferClassifier().fit(*blobs(400, 0, classes=3, spread=0.6), sample_domain=0)
    shuffled = copy.deepcopy(model).partial_fit(X).score(X, y)
    assert model.partial_fit(X[np.argsort(y)]).score(X, y) > shuffled - 0.01


def test_steady_streams_raise_no_alarm():
    rng = np.random.default_rng(0)
    words = sparse.random_array((4000, 5000), density=0.004, format="csr", rng=rng)
    for X in (rng.standard_cauchy((20_000, 4)), rng.normal(size=(20_000, 1)), np.ones((2000, 2)), words):
        drift = RowDrift()
        assert all(drift.watch(X[start : start + 400]) is None for start in range(0, X.shape[0], 400))


def test_a_stream_that_is_sorted_by_class_is_no_drift(blobs):
    X, y = blobs(3600, 1, shift=1.0, classes=3)
    model, order = TransferClassifier().fit(*blobs(400, 0, classes=3), sample_domain=0), np.argsort(y, kind="stable")
    # Both get the same labels, so that only the order differs.
    shuffled = copy.deepcopy(model).partial_fit(X).partial_fit(X[order][::40], y[order][::40]).score(X, y)
    assert streamed(model, X[order], y[order], every=40).score(X, y) > shuffled - 0.01
    assert model.status()["drift"]["events"] == 0


def test_a_first_rare_label_does_not_take_a_drift_back(blobs):
    model = TransferClassifier().fit(*blobs(400, 0), sample_domain=0)
    for X, _ in (blobs(1200, 1), blobs(800, 2, shift=3.0)):
        streamed(model, X, np.zeros(len(X), int), every=100)
    assert model.partial_fit(X[1:2], [1]).status()["drift"]["events"] == 1


def test_an_unlabelled_target_that_is_sorted_by_class_is_no_drift(blobs):
    X, y = blobs(3600, 1, shift=1.0, classes=3)
    start, scores = TransferClassifier().fit(*blobs(400, 0, classes=3), sample_domain=0), []
    for rows in (X, X[np.argsort(y)]):
        model = copy.deepcopy(start)
        for part in np.split(rows, 18):
            model.partial_fit(part)
        scores.append(model.score(X, y))
    assert model.status()["drift"]["events"] == 0
    assert scores[1] > scores[0] - 0.02
