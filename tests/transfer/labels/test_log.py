import numpy as np

from tlstream import TransferClassifier
from tlstream.store.parts import pack
from tlstream.transfer.labels.log import REMEMBERED_IDS, KnownIds, LabelBatch, LabelLog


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
    assert np.allclose(mended.predict_proba(X), right.predict_proba(X), atol=1e-4)


def test_the_log_stops_growing_and_keeps_the_latest_labels_and_an_early_class():
    log, rng = LabelLog(by_class=True, size=4096), np.random.default_rng(0)
    for step in range(60):
        y = np.full(rng.integers(1, 900), int(step > 0))
        log.add(LabelBatch.of(np.zeros((len(y), 2)), y, None, None, None))
    rows = log.rows()
    assert log.count > 20_000 and len(rows) < 1.35 * 4096
    assert np.array_equal(rows.serial[-4096:], np.arange(log.count - 4096, log.count))
    assert (rows.y == 0).sum() == 256


def test_the_latest_million_ids_are_remembered_and_older_ones_leave():
    known, ids = KnownIds(), np.random.default_rng(0).permutation(1_600_000).astype(np.uint64)
    for part in np.split(ids, [1, 2, 300, *range(50_000, len(ids), 50_000)]):
        known.add(part)
    assert known.holds(ids[-REMEMBERED_IDS::97]).all()
    assert not known.holds(ids[:100_000:97]).any()


def test_an_id_that_comes_with_other_features_is_a_new_row_and_takes_later_corrections(blobs):
    (X, y), ids, model = blobs(40, 2), np.arange(20), started(blobs)
    model.partial_fit(X[:20], y[:20], ids=ids).partial_fit(X[20:], 1 - y[20:], ids=ids)
    rows = model.partial_fit(X[20:], y[20:], ids=ids).engine_.log.rows()
    assert sorted(zip(rows.X[:, 0], rows.y, strict=True)) == sorted(zip(X[:, 0], y, strict=True))
