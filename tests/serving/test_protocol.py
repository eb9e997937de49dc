"""The Open Inference Protocol, through NVIDIA's client for it."""

import numpy as np
import pyarrow as pa
import pytest
import tritonclient.http as triton
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.exceptions import HTTPException
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tlstream import InputError, MarkovSVC, save
from tlstream.serving.api import tensors
from tlstream.serving.bodies import Limits


@pytest.fixture
def infer_at(serve):
    return lambda store, **options: triton.InferenceServerClient(f"127.0.0.1:{serve(store, **options).port}")


def tensor(name, values, binary=True):
    made = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    made.set_data_from_numpy(values, binary_data=binary)
    return made


def test_health_and_metadata_describe_the_store(infer_at, store):
    client = infer_at(store)
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("model") and client.is_model_ready("model", "1")
    assert not any(client.is_model_ready(*which) for which in (["other"], ["model", "2"], ["model", "x"]))
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    about = client.get_model_metadata("model")
    assert about["versions"] == ["1"]
    inputs, outputs = ({each["name"]: each["datatype"] for each in about[side]} for side in ("inputs", "outputs"))
    assert inputs == {"width": "FP64", "depth": "FP64", "metal": "BYTES"}
    assert outputs == {"id": "BYTES", "prediction": "BYTES", "probability_fail": "FP64", "probability_pass": "FP64"}


@pytest.mark.parametrize("binary", [True, False])
def test_a_tensor_for_each_column_gives_the_models_own_answers(infer_at, store, model, rows, binary):
    inputs = [tensor(name, rows[name].to_numpy(), binary) for name in reversed(rows.column_names)]
    outputs = (
        None if binary else [triton.InferRequestedOutput(name, False) for name in ("probability_pass", "prediction")]
    )
    result = infer_at(store, token="sesame").infer(
        "model", inputs, outputs=outputs, request_id="r7", headers={"Authorization": "Bearer sesame"}
    )
    assert (result.get_response()["id"], result.get_response()["model_version"]) == ("r7", "1")
    assert ("data" in result.get_output("prediction")) is not binary
    assert result.as_numpy("prediction").astype(str).tolist() == model.predict(rows).tolist()
    np.testing.assert_array_equal(result.as_numpy("probability_pass"), model.predict_proba(rows)[:, 1])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.uint64])
def test_one_matrix_stands_for_all_the_columns(infer_at, tmp_path, dtype):
    X = np.random.default_rng(0).integers(0, 9, (300, 3)).astype(float)
    model = MarkovSVC().fit(X, (X[:, 0] > X[:, 2]) * 5)
    save(model, tmp_path)
    client = infer_at(tmp_path)
    for binary in (True, False):
        result = client.infer("model", [tensor("input-0", X.astype(dtype), binary)])
        np.testing.assert_array_equal(result.as_numpy("prediction"), model.predict(X))


def test_any_kept_version_answers_under_its_number(infer_at, stamped, tmp_path):
    for version in range(1, 8):
        save(stamped(version), tmp_path)
    client, inputs = infer_at(tmp_path), [tensor("x", np.array([[1.0]]))]
    for version in (*range(1, 8), 1):
        assert client.infer("model", inputs, str(version)).as_numpy("prediction")[0] == f"high {version}".encode()
    with pytest.raises(InferenceServerException, match=r"404.*keeps no version 8"):
        client.infer("model", inputs, "8")


WIDTH = {"name": "width", "datatype": "FP64", "shape": [2], "data": [1, 2]}


@pytest.mark.parametrize(
    ("inputs", "code", "said"),
    [
        ([], 400, "inputs"),
        ([WIDTH], 400, "depth"),
        ([WIDTH, WIDTH], 400, "column 'width' a second time"),
        ([WIDTH | {"datatype": "FP128"}], 400, "inputs.0.datatype"),
        ([WIDTH | {"shape": [-1]}], 400, "inputs.0.shape"),
        ([WIDTH | {"shape": [3]}], 400, "'width' has 2 values"),
        ([WIDTH | {"shape": [1, 2]}], 400, "'width' has the shape [1, 2]"),
        ([WIDTH | {"data": [1, "x"]}], 400, "'width' has 'data' that is not all FP64"),
        ([WIDTH | {"datatype": "INT32", "data": [1, 2.5]}], 400, "not all INT32"),
        ([WIDTH | {"parameters": {"binary_data_size": 16}}], 400, "'width' has 0 values"),
        ([WIDTH, WIDTH | {"name": "depth", "shape": [1], "data": [1]}], 400, "'depth' has 1 rows"),
        ([WIDTH | {"shape": [10**12]}], 413, "10,000 rows"),
    ],
)
def test_a_bad_request_names_its_field(serve, store, inputs, code, said):
    reply = serve(store)("/v2/models/model/infer", {"inputs": inputs})
    assert reply.code == code
    assert said in reply.json["error"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.data())
def test_a_damaged_binary_request_is_refused_or_keeps_its_rows(data):
    inputs = [tensor("a", np.array([1.5, 2.5], np.float32)), tensor("b", np.array(["x", "yé"], object))]
    whole, length = triton.InferenceServerClient.generate_request_body(inputs)
    body = bytearray(whole)
    body[data.draw(st.integers(0, len(body) - 1))] = data.draw(st.integers(0, 255))
    try:
        _, table = tensors.decode(bytes(body), str(length), pa.schema({"a": pa.float64(), "b": pa.string()}), Limits())
    except (InputError, HTTPException):
        assert body != whole
    else:
        assert table.shape == (2, 2)
