import numpy as np

from tlstream import TransferClassifier
from tlstream.store.parts import pack
from tlstream.transfer.blend.labels import REMEMBERED_IDS, KnownIds


def started(blobs):
    return TransferClassifier(C=1, gamma=0.3).fit(*blobs(300, 0), sample_domain=0).partial_fit(blobs(300, 1)[0])


def test_a_repeated_label_changes_nothing(blobs):
    (X, y), ids, model = blobs(30, 2), np.arange(30, dtype=np.uint64), started(blobs)
    assert model.learn(np.vstack([X, X]), np.r_[y, y], np.r_[ids, ids]) == 30
    model.refresh()
    before = pack(model)
    assert model.learn(X, y, ids) == 0
    model.refresh()
    assert pack(model) == before
    assert model.knows(np.array([29, 30], np.uint64)).tolist() == [True, False]


def test_a_correction_leaves_no_trace_of_the_wrong_label(blobs):
    X, y = blobs(12, 2)
    ids, wrong = np.arange(12, dtype=np.uint64), np.r_[1 - y[:3], 7, y[4:]]
    right, mended = started(blobs).partial_fit(X, y, ids=ids), started(blobs).partial_fit(X, wrong, ids=ids)
    mended.partial_fit(X[:2], y[:2], ids=ids[:2]).relabel(ids[2:4], y[2:4])
    mended.refresh()
    assert (mended.classes_.tolist(), mended.status()["labels"]) == ([0, 1], 12)
    for role, expert in right.experts_.items():
        ours, theirs = (
            model.engine_.committee.blocks(X).apply(model.engine_.committee.function(weights))
            for model in (right, mended)
            for weights in [np.array([key[0] == role for key in model.engine_.committee.keys]) * 1.0]
        )
        assert np.allclose(ours, theirs, atol=1e-4), expert.role


def test_the_state_stops_growing_with_labels(blobs):
    model, sizes = TransferClassifier(C=1, gamma=0.3, budget=200), []
    for seed in range(8):
        model.partial_fit(*blobs(12_000, seed))
        sizes.append(sum(map(len, pack(model).files.values())))
    assert model.status()["labels"] == 96_000
    assert sizes[-1] < 1.3 * sizes[2]


def test_the_latest_million_ids_are_remembered_and_older_ones_leave():
    known, ids = KnownIds(), np.random.default_rng(0).permutation(1_600_000).astype(np.uint64)
    for part in np.split(ids, [1, 2, 300, *range(50_000, len(ids), 50_000)]):
        known.add(part)
    assert known.holds(ids[-REMEMBERED_IDS::97]).all()
    assert not known.holds(ids[:100_000:97]).any()
