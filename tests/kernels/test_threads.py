from hypothesis import given, settings
from hypothesis import strategies as st

from tlstream.kernels.threads import in_parallel


@settings(derandomize=True, deadline=None)
@given(size=st.integers(0, 3000), threads=st.integers(1, 5), lead=st.integers(0, 1500))
def test_the_parts_cover_the_range_once_and_start_on_whole_panels(size, threads, lead):
    parts = []
    in_parallel(lambda start, stop: parts.append(range(start, stop)), size, threads, 128, lead)
    assert sorted(i for part in parts for i in part) == list(range(size))
    assert all(part.start % 128 == 0 and part.stop <= size for part in parts)
    assert len(parts) <= threads
