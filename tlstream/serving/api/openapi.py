"""The OpenAPI description, generated from the operations' types and the columns of the model that is being served."""

from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import Any

import pyarrow as pa
from pydantic import BaseModel, Field, TypeAdapter, create_model
from starlette.requests import Request
from starlette.responses import Response

from tlstream.serving.access import PROBES
from tlstream.serving.api.operation import JSON, Content, Operation
from tlstream.serving.replies import REFUSALS, Error, Json
from tlstream.serving.service import Service

Data = dict[str, Any]

_PYTHON_TYPES = {
    pa.types.is_floating: float,
    pa.types.is_integer: int,
    pa.types.is_boolean: bool,
    pa.types.is_list: list[Any],
}


def with_description(service: Service, operations: Sequence[Operation]) -> list[Operation]:
    """`operations`, and one more that describes them all."""

    async def openapi(request: Request) -> Response:
        """This description"""
        return Json(await service.slow.run(_describe, service, everything))

    everything = [*operations, Operation("/openapi.json", openapi, {JSON: Data})]
    return everything


def _describe(service: Service, operations: Sequence[Operation]) -> Data:
    kinds = {Error, *(kind for each in operations for kind in (*each.body.values(), *each.reply.values()))}
    found, shared = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in kinds], ref_template="#/components/schemas/{model}"
    )
    schemas, components = {kind: schema for (kind, _), schema in found.items()}, shared["$defs"]
    if served := service.follower.served:
        components["Record"] = _row_type("Record", served.inputs, nullable=True).model_json_schema()
        components["Prediction"] = _row_type("Prediction", served.outputs, nullable=False).model_json_schema()
    limits = f"A request holds at most {service.limits.rows:,} rows and {service.limits.body_bytes:,} bytes."
    return {
        "openapi": "3.1.0",
        "info": {"title": "tlstream", "version": version("tlstream"), "description": limits},
        "security": [{"token": []}] if service.settings.token else [],
        "paths": {each.path: {"post" if each.body else "get": _operation(each, schemas)} for each in operations},
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": components},
    }


def _operation(operation: Operation, schemas: dict[Any, Any]) -> Data:
    def content(types: Content) -> Data:
        return {"content": {media_type: {"schema": schemas[kind]} for media_type, kind in types.items()}}

    is_open = operation.path in PROBES
    refusals = sorted({*operation.refusals, *(() if is_open else (401, 403))})
    query = operation.query.model_json_schema()["properties"] if operation.query else {}
    return {
        "operationId": operation.name,
        "summary": operation.endpoint.__doc__ or operation.name,
        "parameters": [
            *(
                {"name": name, "in": "path", "required": True, "schema": schemas[str]}
                for name in operation.param_convertors
            ),
            *({"name": name, "in": "query", "schema": schema} for name, schema in query.items()),
        ],
        "responses": {
            "200": {"description": "Success", **content(operation.reply)},
            **{str(code): {"description": REFUSALS[code], **content({JSON: Error})} for code in refusals},
        },
        **({"requestBody": {"required": True, **content(operation.body)}} if operation.body else {}),
        **({"security": []} if is_open else {}),
    }


def _row_type(name: str, columns: Iterable[pa.Field], *, nullable: bool) -> type[BaseModel]:
    """A column's name may be any text, so it is the alias of a numbered field."""
    fields: Data = {}
    for number, column in enumerate(columns):
        kind: Any = next((kind for test, kind in _PYTHON_TYPES.items() if test(column.type)), str)
        field = Field(None if nullable else ..., alias=column.name, title=column.name)
        fields[f"column_{number}"] = (kind | None if nullable else kind, field)
    return create_model(name, **fields)
