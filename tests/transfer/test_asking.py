import copy

import numpy as np
import pytest

from tlstream import TransferClassifier


@pytest.fixture(scope="module")
def model(blobs):
    return TransferClassifier().fit(*blobs(400, 0), sample_domain=0).partial_fit(blobs(300, 1)[0])


def test_asked_labels_teach_more_than_as_many_random_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1400, 6))
    y = X[:, 0] + X[:, 1] > 0
    start, scores = TransferClassifier().fit(X[:400], X[:400, 0] > 0, sample_domain=0).partial_fit(X[400:]), []
    for stream in np.split(np.arange(400, 1400), 4):
        asker, waiting = copy.deepcopy(start), stream
        for _ in range(4):
            rows = waiting[asker.ask(X[waiting], 8)]
            asker.partial_fit(X[rows], y[rows], picked=True)
            waiting = np.setdiff1d(waiting, rows)
        scores.append([asker.score(X, y), copy.deepcopy(start).partial_fit(X[stream[:32]], y[stream[:32]]).score(X, y)])
    asked, random = np.mean(scores, axis=0)
    assert asked > random + 0.02


def test_copies_of_one_doubtful_row_are_not_all_asked_for(model, blobs):
    X = np.vstack([np.zeros((50, 3)), blobs(300, 2)[0]])
    assert np.sum(model.ask(X, 8) < 50) == 1


@pytest.mark.parametrize("n", [0, 1, 600, 2000])
def test_any_number_of_rows_may_be_asked_for(model, blobs, n):
    rows = model.ask(blobs(700, 2)[0], n)
    assert len(set(rows) & set(range(700))) == len(rows) == min(n, 700)


@pytest.mark.parametrize("seed", range(3))
def test_asked_labels_do_not_talk_the_blend_out_of_a_source_that_is_right(seed):
    rng = np.random.default_rng(seed)
    source, target = rng.normal(size=(500, 2)), rng.normal(size=(500, 2)) + 3
    model, y = TransferClassifier().fit(source, source[:, 0] > 0, sample_domain=0).partial_fit(target), target[:, 0] > 3
    rows = model.ask(target, 16)
    assert model.score(target, y) > 0.93
    assert model.partial_fit(target[rows], y[rows]).score(target, y) > 0.93


def test_a_labelled_row_is_never_offered_again(model, blobs):
    (X, y), model, asked = blobs(100, 2), copy.deepcopy(model), []
    for _ in range(4):
        asked += (rows := model.ask(X, 30)).tolist()
        model.partial_fit(X[rows], y[rows], picked=True)
    assert sorted(asked) == list(range(100))
