"""The OpenAPI description, in which a record has the columns of the model that is being served."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

import pyarrow as pa
from pydantic.json_schema import models_json_schema

from tlstream.query.ask import MOST_ASKED
from tlstream.serving.bodies import ARROW, Limits
from tlstream.serving.served import Served
from tlstream.serving.tensors import InferenceRequest

Data = dict[str, Any]

_SCHEMAS = "#/components/schemas/{model}"
_OBJECT = {"application/json": {"schema": {"type": "object"}}}
_BYTES = {"schema": {"type": "string", "format": "binary"}}
_REFUSALS = {
    "400": "The request is at fault; `error` names the row and field",
    "401": "The token is missing or wrong",
    "404": "No such model or version",
    "409": "The store has no row to offer, or cannot be written",
    "413": "The request is over a limit",
    "415": "The body is compressed",
    "503": "No version can answer yet, or too many large requests are waiting",
}


def describe(served: Served | None, limits: Limits, *, token: bool) -> Data:
    """
    >>> list(describe(None, Limits(), token=False)["paths"])[:2]
    ['/predict', '/status']
    """
    protocol = models_json_schema([(InferenceRequest, "validation")], ref_template=_SCHEMAS)[1]["$defs"]
    answers = {"version": {"type": "integer"}, "predictions": {"type": "array", "items": _ref("Prediction")}}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "tlstream",
            "version": version("tlstream"),
            "description": f"A request holds at most {limits.rows:,} rows and {limits.body_bytes:,} bytes.",
        },
        "security": [{"token": []}] if token else [],
        "paths": _paths(limits),
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": {
                "Record": _record(served.inputs if served else (), nullable=True),
                "Prediction": _record(served.outputs if served else (), nullable=False),
                "Predictions": {"type": "object", "properties": answers, "required": list(answers)},
                "Error": {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]},
                **protocol,
            },
        },
    }


def _paths(limits: Limits) -> Data:
    records = {"application/json": {"schema": {"type": "array", "items": _ref("Record"), "maxItems": limits.rows}}}
    predict = _operation(
        "predict",
        "Predict records with the current version",
        _json("Predictions") | {ARROW: _BYTES},
        ("400", "413", "415", "503"),
        requestBody={"required": True, "content": records | {ARROW: _BYTES}},
    )
    count = {"name": "n", "in": "query", "schema": {"type": "integer", "minimum": 1, "maximum": MOST_ASKED}}
    paths = {
        "/predict": {"post": predict},
        "/status": {"get": _operation("status", "How the model, the job and this server are doing", _OBJECT, ("503",))},
        "/ask": {
            "get": _operation("ask", "The rows most worth a label", _OBJECT, ("400", "409", "503"), parameters=[count])
        },
        "/metrics": {"get": _operation("metrics", "Prometheus metrics", {"text/plain": {}})},
        "/": {"get": _operation("page", "The report", {"text/html": {}})},
        "/openapi.json": {"get": _operation("openapi", "This description", _OBJECT)},
        "/v2": {"get": _operation("serverMetadata", "Open Inference Protocol: server metadata", _OBJECT)},
        "/v2/health/live": {"get": _operation("live", "The server is up", _OBJECT, security=[])},
        "/v2/health/ready": {"get": _operation("ready", "A version can answer", _OBJECT, ("503",), security=[])},
    }
    body = {"required": True, "content": _json("InferenceRequest") | {"application/octet-stream": _BYTES}}
    for path, what, names in (
        ("/v2/models/{name}", "model", ["name"]),
        ("/v2/models/{name}/versions/{version}", "version", ["name", "version"]),
    ):
        named = [{"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in names]
        codes = ("404", "503")
        metadata = _operation(f"{what}Metadata", f"The {what}'s inputs and outputs", _OBJECT, codes, parameters=named)
        ready = _operation(f"{what}Ready", f"The {what} can answer", _OBJECT, codes, parameters=named)
        infer = _operation(
            f"{what}Infer", "Predict tensors", _OBJECT, ("400", "413", *codes), parameters=named, requestBody=body
        )
        paths |= {path: {"get": metadata}, f"{path}/ready": {"get": ready}, f"{path}/infer": {"post": infer}}
    return paths


def _operation(name: str, summary: str, content: Data, codes: tuple[str, ...] = (), **more: Any) -> Data:
    codes = codes if "security" in more else ("401", *codes)
    responses = {code: {"description": _REFUSALS[code], "content": _json("Error")} for code in sorted(codes)}
    success = {"200": {"description": "Success", "content": content}}
    return {"operationId": name, "summary": summary, "responses": success | responses, **more}


def _record(columns: Iterable[pa.Field], *, nullable: bool) -> Data:
    tests = {
        "number": pa.types.is_floating,
        "integer": pa.types.is_integer,
        "boolean": pa.types.is_boolean,
        "array": pa.types.is_list,
    }
    kinds = {column.name: next((kind for kind in tests if tests[kind](column.type)), "string") for column in columns}
    properties = {name: {"type": [kind, "null"] if nullable else kind} for name, kind in kinds.items()}
    return {"type": "object", "properties": properties}


def _json(name: str) -> Data:
    return {"application/json": {"schema": _ref(name)}}


def _ref(name: str) -> Data:
    return {"$ref": _SCHEMAS.format(model=name)}
