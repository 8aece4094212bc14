"""Connecting to the API server. lightkube is used because it is small enough for a sidecar."""

import os
import random
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, TypeVar

from lightkube import ApiError, AsyncClient, Client, KubeConfig
from lightkube.core import decoders
from lightkube.core.selector import build_selector
from lightkube.generic_resource import create_global_resource
from msgspec import json

from carto.api.background.kubernetes.kubeconfig import merged_kubeconfig
from carto.cluster.names import DOMAIN
from carto.errors import BadInput

C = TypeVar("C", Client, AsyncClient)

HostRecord = create_global_resource(DOMAIN, "v1", "HostGraph", "hostgraphs")

BEATS_PER_LEASE = 4
HEARTBEAT_S = 30.0
_LONGEST_RETRY_AFTER_S = 300.0


def connect(kind: type[C]) -> C:
    """Use KUBECONFIG if it is set, then the pod's service account, then ~/.kube/config."""
    paths = os.environ.get("KUBECONFIG")
    try:
        configuration = merged_kubeconfig(paths) if paths else KubeConfig.from_env()
        return kind(configuration, field_manager="carto")
    except Exception as error:  # lightkube passes on whatever a malformed file causes
        raise BadInput(f"no usable Kubernetes configuration: {explain(error)}") from None


async def watch(
    client: AsyncClient,
    resource: Any,
    version: str,
    seconds: int,
    namespace: str | None = None,
    labels: Any = None,
) -> AsyncGenerator[tuple[str, str, Any], None]:
    """One watch request, as each event's type, version and object. A bookmark has no object.

    lightkube's own `watch` cannot ask for bookmarks, nor decode a Pod's, which has null containers.
    """
    params = {
        "resourceVersion": version,
        "allowWatchBookmarks": "true",
        "timeoutSeconds": seconds,
        "labelSelector": build_selector(labels) if labels else None,
    }
    inner: Any = client._client
    prepared = inner.prepare_request("list", resource, None, None, namespace, True, params)
    prepared.timeout = inner._watch_timeout
    response = await inner.send(inner.build_adapter_request(prepared), stream=True)
    async with aclosing(response):
        if not response.is_success:
            await response.aread()
            inner.raise_for_status(response)
        async for line in response.aiter_lines():
            event = decoders.decode_watch_event(line)
            if event.type == "ERROR":
                raise ApiError(status=decoders.decode_status(event.object))
            if event.type == "BOOKMARK":
                yield event.type, json.decode(event.object)["metadata"]["resourceVersion"], None
            else:
                found = decoders.decode_object(event.object, resource)
                yield event.type, found.metadata.resourceVersion, found


def jittered(seconds: float) -> float:
    """Up to a fifth less, so that agents and replicas that started together drift apart."""
    return seconds * random.uniform(0.8, 1)


def retry_after_s(error: Exception) -> float:
    """How long the API server asked to be left alone, plus jitter; 0 if it did not ask."""
    header = getattr(getattr(error, "response", None), "headers", {}).get("retry-after", "")
    details = error.status.details if isinstance(error, ApiError) else None
    asked = float(header) if header.isdecimal() else details and details.retryAfterSeconds
    return min(asked or 0, _LONGEST_RETRY_AFTER_S) * random.uniform(1, 1.2)


def status_of(error: Exception) -> int | None:
    """The HTTP status, if the API server answered."""
    if isinstance(error, ApiError) and error.status.code:
        return error.status.code
    return getattr(getattr(error, "response", None), "status_code", None)


def explain(error: Exception) -> str:
    return str(error).partition("\n")[0][:400] or type(error).__name__
