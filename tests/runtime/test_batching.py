import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from tlstream.runtime.committing.batching import Batcher
from tlstream.runtime.workers.reports import Arrival


@given(st.integers(0, 200), st.lists(st.tuples(st.integers(0, 9), st.booleans())))
def test_batches_hold_every_row_and_late_label_once_and_in_order(before, blocks):
    batcher, batches, count = Batcher(before), [], 0
    for size, has_late in blocks:
        numbers = np.arange(count, count + size)
        late = pa.table({"key": [count + size]}) if has_late else None
        count += size + has_late
        rows = pa.table({"key": numbers}) if size else None
        batches.append(batcher.add(Arrival(rows, rows, late)))
    batches = [batch for batch in [*batches, batcher.drain()] if batch]
    keys = [key for batch in batches for part in (batch.rows, batch.late) if part for key in part["key"].to_pylist()]
    assert keys == list(range(count))
    assert all(batch.carried == batch.rows for batch in batches if batch.rows)
