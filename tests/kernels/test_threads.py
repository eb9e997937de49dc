from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tlstream.kernels.kernel import Kernel, spread_over
from tlstream.kernels.panels import kept_panels
from tlstream.kernels.rows import Rows
from tlstream.kernels.threads import in_parallel


@settings(derandomize=True, deadline=None)
@given(size=st.integers(0, 3000), threads=st.integers(1, 5))
def test_the_parts_cover_the_range_once_and_start_on_whole_panels(size, threads):
    parts = []
    in_parallel(lambda start, stop: parts.append(range(start, stop)), size, threads, 128)
    assert sorted(i for part in parts for i in part) == list(range(size))
    assert all(part.start % 128 == 0 and part.stop <= size for part in parts)
    assert len(parts) <= threads


@pytest.mark.parametrize("threads", [2, 5])
def test_teams_that_share_their_helpers_each_give_the_sums_of_one_thread(threads):
    rng, kernel, everyone = np.random.default_rng(0), Kernel("rbf", 0.2), np.arange(1500)
    rows, weights = Rows.of(rng.normal(size=(1500, 5)), np.zeros(5)), rng.normal(size=(30, 400))

    def sums(weights, threads=1):
        coef = spread_over(np.zeros(400), weights)
        return kernel.sums(rows, everyone, rows, everyone[:400], coef, 1, threads, kept_panels(1500, 5))

    with ThreadPoolExecutor(3) as callers:
        found = list(callers.map(sums, weights, [threads] * len(weights)))
    np.testing.assert_array_equal(found, list(map(sums, weights)))
