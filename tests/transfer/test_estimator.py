import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tlstream import TransferClassifier, TransferRegressor
from tlstream.store.parts import pack, unpack

STEPS = st.tuples(
    st.sampled_from(["source", "other", "rows", "labels"]), st.sampled_from([1, 2, 5, 60]), st.integers(1, 4)
)
ROWS = {
    "plain": lambda X: X,
    "constant": np.ones_like,
    "zero": np.zeros_like,
    "copies": np.sign,
    "sparse": lambda X: sparse.csr_array(X * (X > 1)),
    "tiny": lambda X: (1e-20 * X).astype(np.float32),
    "wild": lambda X: np.where(X > 2, 1e300, X),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [TransferClassifier, TransferRegressor])
@settings(max_examples=25)
@given(st.lists(STEPS, min_size=1, max_size=5), st.sampled_from(list(ROWS)), st.sampled_from([1, 3, 200]))
def test_any_rows_in_any_order_leave_a_model_that_answers_and_can_be_stored(kind, steps, shape, width):
    model, rng = kind(), np.random.default_rng(0)
    for step, rows, labels in steps:
        X, y = ROWS[shape](rng.normal(size=(rows, width))), rng.integers(labels, size=rows)
        domain = {"source": 0, "other": 1}.get(step, -1)
        model.partial_fit(X, None if step == "rows" else y, sample_domain=domain, ids=rng.integers(100, size=rows))
    assert len(set(model.rank(X, 3))) == min(3, rows)
    assert set(model.ask(X, 3)) <= set(range(rows))
    json.dumps(model.status(), allow_nan=False)
    assert model.ready == any(step != "rows" for step, _, _ in steps)
    if model.ready:
        answer = "predict_proba" if kind is TransferClassifier else "predict"
        answers = getattr(model, answer)(X)
        assert np.isfinite(answers).all()
        assert np.array_equal(getattr(unpack(pack(model)), answer)(X), answers)
        assert sum(model.status()["experts"].values()) == pytest.approx(1)
