"""Connecting to the API server. lightkube is used because it is small enough for a sidecar."""

import os
from typing import TypeVar

from lightkube import ApiError, AsyncClient, Client, KubeConfig
from lightkube.generic_resource import create_global_resource

from carto.cluster.names import DOMAIN
from carto.errors import BadInput

C = TypeVar("C", Client, AsyncClient)

HostRecord = create_global_resource(DOMAIN, "v1", "HostGraph", "hostgraphs")

BEATS_PER_LEASE = 4
HEARTBEAT_S = 30.0


def connect(kind: type[C]) -> C:
    """Use KUBECONFIG if it is set, then the pod's service account, then ~/.kube/config."""
    path = os.environ.get("KUBECONFIG")
    try:
        configuration = KubeConfig.from_file(path) if path else KubeConfig.from_env()
        return kind(configuration, field_manager="carto")
    except Exception as error:  # lightkube passes on whatever a malformed file causes
        raise BadInput(f"no usable Kubernetes configuration: {explain(error)}") from None


def status_of(error: Exception) -> int | None:
    """The HTTP status, if the API server answered."""
    if isinstance(error, ApiError):
        return error.status.code
    return getattr(getattr(error, "response", None), "status_code", None)


def explain(error: Exception) -> str:
    return str(error).partition("\n")[0][:400] or type(error).__name__
