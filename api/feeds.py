"""The OpenAPI description of the two routes that are not queries."""

from msgspec.json import schema_components

from carto.api import events, metrics
from carto.api.openapi import Schema
from carto.api.reply import PROBLEM

EVENTS, METRICS = "/v1/events", "/metrics"

_REFERENCE = "#/components/schemas/{name}"


def add_feeds(document: Schema) -> None:
    _, components = schema_components([events.Event], ref_template=_REFERENCE)
    document["components"]["schemas"].update(components)
    refusal = {
        "description": "The request is refused, or the server is at a stated limit",
        "content": {PROBLEM: {"schema": {"$ref": _REFERENCE.format(name="Problem")}}},
    }
    for path, media_type, summary, description in (
        (
            EVENTS,
            events.MEDIA_TYPE,
            "Follow changes as server-sent events",
            "An endless stream: a `ready` event, then a message for each new generation. "
            "Each `data` is an Event.",
        ),
        (METRICS, metrics.MEDIA_TYPE, "Report to Prometheus", "Devices, scans and requests."),
    ):
        answer = {
            "description": "The answer",
            "content": {media_type: {"schema": {"type": "string"}}},
        }
        operation = {
            "operationId": f"get_{path.rpartition('/')[2]}",
            "tags": ["status"],
            "summary": summary,
            "description": description,
            "responses": {"200": answer, **dict.fromkeys(("400", "401", "422", "429"), refusal)},
        }
        document["paths"][path] = {"get": operation}
