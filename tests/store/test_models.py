"""Estimators that were saved from Python."""

import warnings

import numpy as np
import pyarrow as pa
import pytest

import tlstream
from tests.jobs import rings
from tlstream.query.predictions import predictions


@pytest.mark.parametrize("name", ["MarkovSVC", "MatMHKS", "TLMPM", "TransferSVC", "TransferSVR"])
def test_a_model_of_a_data_frame_takes_its_columns_by_name_without_a_warning(name, tmp_path):
    frame = rings(100).to_pandas()
    X, y = frame.drop(columns="ring"), (frame["x"] > 0).astype(int)
    model = getattr(tlstream, name)().fit(X, y)
    tlstream.save(model, tmp_path)
    with warnings.catch_warnings(action="error"):
        answered = predictions(tlstream.load(tmp_path), pa.table(frame[frame.columns[::-1]]))
    assert np.allclose(answered["prediction"], model.predict(X))
