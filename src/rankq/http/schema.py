"""The OpenAPI document, from the routes' own pydantic models."""

from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from rankq.http.calls import CALLS, ApiCall
from rankq.http.errors import ErrorBody

_MODELS = "#/components/schemas/"
_ERRORS = {
    "400": "The body is not JSON.",
    "401": "The key is missing or wrong.",
    "403": "The server has no key, and the request is from another site.",
    "404": "The model has no release, or the job no result.",
    "408": "The body came too slowly.",
    "413": "The body is too large.",
    "415": "The content type is not application/json.",
    "422": "A field is not valid.",
    "500": "The job or the server failed.",
    "503": "The server is at its limit, or no worker or Redis answers. Try again.",
}
_CHECKS: dict[str, dict[str, Any]] = {
    "/healthz": {"security": [], "responses": {"200": {"description": "The server is running."}}},
    "/readyz": {
        "security": [],
        "responses": {"200": {"description": "It can recommend."}, "503": {"description": "It cannot."}},
    },
    "/metrics": {"responses": {"200": {"description": "Metrics, in Prometheus' text format."}}},
}


@cache
def openapi() -> dict[str, Any]:
    types = {ErrorBody: None} | {kind: None for call in CALLS for kind in (call.takes, call.gives)}
    found, definitions = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in types], ref_template=_MODELS + "{model}"
    )
    schemas, models = {kind: schema for (kind, _), schema in found.items()}, definitions["$defs"]
    paths = {call.path: {"post": _operation(call, schemas, models)} for call in CALLS}
    paths |= {path: {"get": {"operationId": path[1:], **check}} for path, check in _CHECKS.items()}
    return {
        "openapi": "3.1.0",
        "info": {"title": "rankq", "version": version("rankq")},
        "security": [{"key": []}],
        "paths": paths,
        "components": {"schemas": models, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }


def _operation(call: ApiCall, schemas: dict[Any, Any], models: dict[str, Any]) -> dict[str, Any]:
    body, in_query = schemas[call.takes], {}
    if call.array:
        in_query = models.pop(call.takes.__name__)["properties"]
        body = in_query.pop(call.array)
    errors = {status: {"description": text, **_json(schemas[ErrorBody])} for status, text in _ERRORS.items()}
    return {
        "operationId": call.name,
        "summary": call.answer.__doc__,
        "parameters": [{"name": name, "in": "query", "schema": schema} for name, schema in in_query.items()],
        "requestBody": {"required": True, **_json(body)},
        "responses": {"200": {"description": "Done.", **_json(schemas[call.gives])}, **errors},
    }


def _json(schema: Any) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
