from itertools import pairwise

import numpy as np
import pytest
from sklearn.svm import SVC

from tlstream import TransferClassifier
from tlstream.demo.baselines import TargetOnly, accuracy
from tlstream.demo.wine import LABEL_COUNTS, Demo, arrays


def test_over_five_splits_the_demo_beats_both_baselines_at_every_count_and_saves_labels(tmp_path):
    """With the estimator in place of a job, which is quicker. The command itself is run in test_docs.py."""
    margins, saved = [], []
    for seed in range(5):
        demo = Demo(tmp_path / str(seed), seed)
        white, (X, y), test = arrays(demo.white), arrays(demo.stream), arrays(demo.held_out)
        source_only, alone = accuracy(SVC(), white, test), TargetOnly((X, y), test, seed)
        model = TransferClassifier(random_state=seed).fit(*white, sample_domain=0).partial_fit(X, sample_domain=-1)
        saved.append(alone.labels_to_reach(model.score(*test)))
        margins.append([model.score(*test) - source_only])
        for start, stop in pairwise(LABEL_COUNTS):
            model.partial_fit(X[start:stop], y[start:stop], sample_domain=-1)
            margins[-1].append(model.score(*test) - max(source_only, alone.accuracy(stop)))
    assert (np.mean(margins, axis=0) > 0).all()
    assert np.median(saved) > 32


def test_labels_saved_are_read_off_the_curve_and_never_beyond_it(blobs):
    alone = TargetOnly(blobs(260, seed=0, spread=2), blobs(2000, seed=1, spread=2), seed=0)
    assert alone.sizes.tolist() == [4, 8, 16, 32, 64, 128, 256]
    assert alone.labels_to_reach(alone.accuracy(6)) == 6
    assert (alone.labels_to_reach(0.0), alone.labels_to_reach(1.0)) == (4, 256)
    # Two classes whose means are two standard deviations apart: Φ(1) is the best that can be done.
    assert alone.accuracy(256) == pytest.approx(0.841, abs=0.02)
