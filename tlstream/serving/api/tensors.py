"""The Open Inference Protocol's tensors, as JSON or with its binary extension, to and from Arrow tables."""

import math
import struct
from collections.abc import Collection
from typing import Any, Literal

import numpy as np
import orjson
import pyarrow as pa
from pydantic import BaseModel, Field, NonNegativeInt
from starlette.responses import Response

from tlstream.errors import InputError
from tlstream.serving.api.operation import validated
from tlstream.serving.api.predicting import Coverage
from tlstream.serving.bodies import Limits, parse_json
from tlstream.serving.replies import Json
from tlstream.tables.records import typed_column

HEADER = "Inference-Header-Content-Length"
DTYPES = {
    "BOOL": np.dtype("?"),
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
}
_JSON_TYPES: dict[str, list[type]] = {"BOOL": [bool], "INT": [int], "UINT": [int], "FP": [int, float], "BYTES": [str]}
_DATATYPES = {pa.from_numpy_dtype(dtype): name for name, dtype in DTYPES.items()}


class Parameters(BaseModel):
    binary_data_size: NonNegativeInt | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False


class InputTensor(BaseModel):
    name: str
    shape: list[NonNegativeInt] = Field(min_length=1, max_length=2)
    datatype: Literal[(*DTYPES, "BYTES")]  # type: ignore[valid-type]
    parameters: Parameters | None = None
    data: list[Any] | None = None


class RequestedOutput(BaseModel):
    name: str
    parameters: Parameters | None = None


class RequestParameters(Parameters):
    interval: Coverage = None


class InferenceRequest(BaseModel):
    id: str | None = None
    parameters: RequestParameters | None = None
    inputs: list[InputTensor] = Field(min_length=1, fail_fast=True)
    outputs: list[RequestedOutput] | None = Field(None, fail_fast=True)


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int]


class OutputTensor(TensorMetadata):
    parameters: Parameters | None = None
    data: list[Any] | None = None


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[OutputTensor]


def metadata(columns: pa.Schema) -> list[TensorMetadata]:
    """The tensor that stands for each column.

    >>> metadata(pa.schema({"pH": pa.float32()}))
    [TensorMetadata(name='pH', datatype='FP32', shape=[-1])]
    """
    return [
        TensorMetadata(name=column.name, datatype=_datatype(column.type.value_type), shape=[-1, -1])
        if pa.types.is_list(column.type)
        else TensorMetadata(name=column.name, datatype=_datatype(column.type), shape=[-1])
        for column in columns
    ]


def _datatype(of: pa.DataType) -> str:
    return _DATATYPES.get(of, "BYTES")


def decode(
    body: bytes, header: str | None, columns: pa.Schema, limits: Limits, optional: Collection[str] = ()
) -> tuple[InferenceRequest, pa.Table]:
    """The request and its rows: one tensor for each column by name, or one matrix of all `columns` in order.

    The matrix may lack the `optional` ones, which can then come as tensors of their own.
    """
    if header is not None and not (header.isdecimal() and len(header) < 20 and int(header) <= len(body)):
        raise InputError(f"the {HEADER} header must be the length of the JSON, within the body's {len(body)} bytes")
    at = len(body) if header is None else int(header)
    request = validated(parse_json(body[:at]), InferenceRequest)
    rows = request.inputs[0].shape[0]
    limits.check_rows(rows)
    found: dict[str, pa.Array] = {}
    for tensor in request.inputs:
        if tensor.shape[0] != rows:
            raise InputError(f"input {tensor.name!r} has {tensor.shape[0]} rows, but the first input has {rows}")
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        values = _from_json(tensor) if size is None else _from_bytes(tensor, body[at : at + size])
        at += size or 0
        for name, column in _columns_of(tensor, values, columns, optional).items():
            if found.setdefault(name, column) is not column:
                raise InputError(f"input {tensor.name!r} gives the column {name!r} a second time")
    if at != len(body):
        raise InputError(f"the binary_data_size of the inputs add up to a body of {at} bytes, but it has {len(body)}")
    return request, pa.table(found)


def _columns_of(
    tensor: InputTensor, values: pa.Array, columns: pa.Schema, optional: Collection[str]
) -> dict[str, pa.Array]:
    rows, width = tensor.shape[0], math.prod(tensor.shape[1:])
    place = columns.get_field_index(tensor.name)
    if len(tensor.shape) == 2 and place >= 0 and pa.types.is_list(columns.field(place).type):
        return {
            tensor.name: pa.ListArray.from_arrays([row * width for row in range(rows + 1)] if rows else [0], values)
        }
    names = [name for name in columns.names if width == len(columns) or name not in optional]
    if len(tensor.shape) == 2 and place < 0 and width == len(names) and tensor.name != "id":
        transposed = values.take(np.arange(rows * width).reshape(rows, width).T.ravel())
        return {name: transposed.slice(n * rows, rows) for n, name in enumerate(names)}
    if width == 1:
        return {tensor.name: values}
    raise InputError(
        f"input {tensor.name!r} has the shape {tensor.shape}; give [rows] for one column, "
        f"or [rows, {len(columns)}] for all of them in the order of the model's metadata"
    )


def _from_json(tensor: InputTensor) -> pa.Array:
    if tensor.data is None:
        raise InputError(f"input {tensor.name!r} has neither 'data' nor a 'binary_data_size' parameter")
    data = tensor.data
    if len(tensor.shape) == 2 and all(isinstance(row, list) and len(row) == tensor.shape[1] for row in data):
        data = [value for row in data for value in row]
    _check_count(tensor, len(data))
    if not set(map(type, data)) <= {*_JSON_TYPES[tensor.datatype.rstrip("0123456789")], type(None)}:
        raise InputError(f"input {tensor.name!r} has 'data' that is not all {tensor.datatype}")
    return typed_column(data)


def _from_bytes(tensor: InputTensor, raw: bytes) -> pa.Array:
    try:
        if tensor.datatype == "BYTES":
            values = pa.array(_strings(raw, math.prod(tensor.shape)), pa.string())
        else:
            numbers = np.frombuffer(raw, DTYPES[tensor.datatype])
            # A tensor has no nulls, so NaN stands for a missing value.
            values = pa.array(numbers.astype(float) if numbers.dtype.kind == "f" else numbers, from_pandas=True)
    except (ValueError, struct.error):
        kind = "length-prefixed UTF-8 strings" if tensor.datatype == "BYTES" else f"{tensor.datatype} values"
        raise InputError(f"the binary data of input {tensor.name!r} is not {math.prod(tensor.shape)} {kind}") from None
    _check_count(tensor, len(values))
    return values


def _strings(raw: bytes, count: int) -> list[str]:
    strings, at = [], 0
    for _ in range(count):
        start = at + 4
        at = start + struct.unpack_from("<I", raw, at)[0]
        strings.append(raw[start:at].decode())
    if at != len(raw):
        raise ValueError
    return strings


def _check_count(tensor: InputTensor, count: int) -> None:
    if count != math.prod(tensor.shape):
        raise InputError(f"input {tensor.name!r} has {count} values, which does not fit its shape {tensor.shape}")


def encode(request: InferenceRequest, answers: pa.Table, model_name: str, version: int) -> Response:
    """The response, with the outputs that `request` names, or all, each in the form that it asks for."""
    wanted = request.outputs or [RequestedOutput(name=name) for name in answers.column_names]
    outputs, chunks = [], []
    for name, own in {output.name: output.parameters for output in wanted}.items():
        if name not in answers.column_names:
            hint = "; a regression's intervals need the parameter 'interval'" * name.startswith(("lower", "upper"))
            raise InputError(f"outputs: the model has no output {name!r}; its metadata lists those it has{hint}")
        kind = _datatype(answers[name].type)
        column = answers[name].cast(pa.string()) if kind == "BYTES" else answers[name]
        output: dict[str, Any] = {"name": name, "datatype": kind, "shape": [len(column)]}
        by_default = request.parameters and request.parameters.binary_data_output
        if by_default if own is None or own.binary_data is None else own.binary_data:
            chunks.append(_to_bytes(column, kind))
            output["parameters"] = {"binary_data_size": len(chunks[-1])}
        else:
            output["data"] = column.to_pylist()
        outputs.append(output)
    reply = {"model_name": model_name, "model_version": str(version), "outputs": outputs}
    if request.id is not None:
        reply["id"] = request.id
    if not chunks:
        return Json(reply)
    head = orjson.dumps(reply)
    return Response(b"".join([head, *chunks]), headers={HEADER: str(len(head))}, media_type="application/octet-stream")


def _to_bytes(column: pa.ChunkedArray, kind: str) -> bytes:
    if kind != "BYTES":
        return column.to_numpy().astype(DTYPES[kind]).tobytes()
    texts = ((text or "").encode() for text in column.to_pylist())
    return b"".join(struct.pack("<I", len(text)) + text for text in texts)
