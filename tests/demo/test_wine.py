import numpy as np
import pytest

from tlstream.demo.baselines import TargetOnly
from tlstream.demo.wine import Demo


def test_in_the_mean_of_five_splits_the_demos_job_beats_both_baselines_at_every_count_and_saves_labels(tmp_path):
    """On threads, which make the model that one Ray worker does. test_docs.py runs the command itself."""
    splits = [list(Demo(tmp_path / str(seed), seed).run(workers=None)) for seed in range(5)]
    for rounds in zip(*splits, strict=True):
        assert np.mean([own.ours - max(own.source_only, own.target_only or 0) for own in rounds]) > 0
    assert np.median([first.labels_saved for first, *_ in splits]) > 32


def test_labels_saved_are_read_off_the_curve_and_never_beyond_it(blobs):
    alone = TargetOnly(blobs(260, seed=0, spread=2), blobs(2000, seed=1, spread=2), seed=0)
    assert alone.sizes.tolist() == [4, 8, 16, 32, 64, 128, 256]
    assert alone.labels_to_reach(alone.accuracy(6)) == 6
    assert (alone.labels_to_reach(0.0), alone.labels_to_reach(1.0)) == (4, 256)
    # Two classes whose means are two standard deviations apart: Φ(1) is the best that can be done.
    assert alone.accuracy(256) == pytest.approx(0.841, abs=0.02)
