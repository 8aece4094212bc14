"""The OpenAPI description, from the queries' own types."""

import inspect
from collections.abc import Sequence
from typing import Any

import msgspec

from carto.api.reply import PROBLEM, Problem
from carto.queries.cluster import HOST_QUERIES, host_route
from carto.queries.query import JSON, Query

Schema = dict[str, Any]

_PROBLEMS = {
    "400": "The Host header is not one that this server accepts",
    "401": "The bearer token is missing or wrong",
    "404": "Nothing goes by that name",
    "409": "The request cannot be met",
    "413": "The input or the answer is past a stated limit",
    "422": "The input is malformed",
    "429": "Too much slow work is in flight",
}


def add_queries(document: Schema, queries: Sequence[Query[Any, Any]]) -> None:
    types = [Problem, *(kind for query in queries for kind in (query.parameters, query.returns))]
    (problem, *schemas), components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    for query, asked, answer in zip(queries, schemas[::2], schemas[1::2], strict=True):
        summary, _, description = inspect.cleandoc(query.answer.__doc__ or "").partition("\n")
        content = {f.media_type: {"schema": {"type": "string"}} for f in query.formats.values()}
        operation: Schema = {
            "operationId": _id(query.method, query.path),
            "tags": [query.answer.__module__.split(".")[2]],
            "summary": summary.rstrip("."),
            "description": description.strip(),
            "parameters": [_parameter("format", {"enum": list(query.formats)}, "query", False)],
            "responses": {
                "200": {
                    "description": "The answer",
                    "content": content | {JSON: {"schema": answer}},
                },
                **{
                    status: {"description": meaning, "content": {PROBLEM: {"schema": problem}}}
                    for status, meaning in _PROBLEMS.items()
                },
            },
        }
        if query.method == "GET":
            fields = components[asked["$ref"].rpartition("/")[2]]
            operation["parameters"][:0] = [
                _parameter(
                    name,
                    schema,
                    "path" if f"{{{name}}}" in query.path else "query",
                    name in fields["required"],
                )
                for name, schema in fields["properties"].items()
            ]
            operation["responses"]["304"] = {"description": "If-None-Match holds the ETag"}
        else:
            operation["requestBody"] = {"required": True, "content": {JSON: {"schema": asked}}}
        document.setdefault("paths", {}).setdefault(query.path, {})[query.method.lower()] = (
            operation
        )
    shared = document.setdefault("components", {})
    shared.setdefault("schemas", {}).update(components)
    shared["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{}, {"token": []}]


def add_members(document: Schema) -> None:
    """Describe each host query again, for a host of the cluster."""
    host = _parameter("host", {"type": "string", "examples": ["n01"]}, "path", True)
    for query in HOST_QUERIES:
        method, path = query.method.lower(), host_route(query)
        operation = document["paths"][query.path][method]
        local = [p for p in operation["parameters"] if p["name"] != "pid"]  # no process is there
        changed = {"operationId": _id(method, path), "tags": ["cluster"]}
        document["paths"][path] = {method: operation | changed | {"parameters": [host, *local]}}


def _parameter(name: str, schema: Schema, place: str, required: bool) -> Schema:
    # A query string cannot say null: an optional value is left out.
    schema = {key: value for key, value in schema.items() if value is not None}
    for choice in schema.pop("anyOf", ()):
        if choice.get("type") != "null":
            schema |= choice
    described = {"description": schema.pop("description")} if "description" in schema else {}
    return {"name": name, "in": place, "required": required, "schema": schema, **described}


def _id(method: str, path: str) -> str:
    words = [word.strip("{}") for word in path.split("/") if word not in ("", "v1")]
    return "_".join([method.lower(), *words])
