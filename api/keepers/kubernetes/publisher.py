"""Publishing this host: its graph and labels when they change, and a Lease as its heartbeat."""

import math
import re
from datetime import UTC, datetime
from typing import Any

from lightkube import Client
from lightkube.resources.coordination_v1 import Lease
from lightkube.resources.core_v1 import Node
from lightkube.types import PatchType
from msgspec import Struct

from carto.api.keepers.keeper import Jobs, Keeper, log
from carto.api.keepers.kubernetes.client import (
    BEATS_PER_LEASE,
    HEARTBEAT_S,
    HostRecord,
    connect,
    explain,
    status_of,
)
from carto.api.state import State
from carto.cluster.labels import labels
from carto.cluster.names import DOMAIN
from carto.errors import BadInput, TooLarge, quoted
from carto.formats.host.packed_graph import pack
from carto.queries.site import Site
from carto.text.table import safe

MAX_RECORD_BYTES = 1400 << 10  # etcd takes 1.5 MiB, metadata included
BEATS_PER_AUDIT = 10  # so often it looks whether its record and labels are still there
_LEAST_PAUSE_S = 1.0  # between writes, however a port flaps
_FIRST_RETRY_S = 1.0
_NODE_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")


class _Report(Struct, frozen=True):
    generation: int
    graph: str
    labels: dict[str, str | None]


class Publisher(Keeper):
    def __init__(self, node: str, state: State, heartbeat_s: float | None = None) -> None:
        if not _NODE_NAME.fullmatch(node):
            raise BadInput(f"--publish takes the name of a Kubernetes Node, not {quoted(node)}")
        super().__init__()
        self._node = node
        self._state = state
        self._heartbeat_s = heartbeat_s or HEARTBEAT_S
        self._client = connect(Client)
        self._report: _Report | None = None
        self._owner: dict[str, str] = {}
        self._beats_to_audit = 0
        state.subscribe(self._hear)

    def beat(self) -> None:
        """Renew the Lease, but only while the record is true and the scans succeed."""
        site = self._state.view.site
        if self._report is None or self._report.generation != site.generation:
            self._report, self._beats_to_audit = _report(site), 0
        if self._take_reload():
            self._beats_to_audit = 0
        # Until this beat has succeeded, the next one must audit.
        due, self._beats_to_audit = self._beats_to_audit, 0
        if not due:
            self._reconcile(self._report)
        if not (site.scan and (site.scan.stalled or site.scan.error)):
            self._renew()
        self._beats_to_audit = (due or BEATS_PER_AUDIT) - 1

    def _jobs(self) -> Jobs:
        """The Lease stays when it stops, so that a restart leaves no gap."""
        return {"carto-publish": self._run}

    def _hear(self, old: Site, new: Site) -> None:
        if old.generation != new.generation:
            self._woken.set()

    def _run(self) -> None:
        trouble, retry_s = None, _FIRST_RETRY_S
        while not self._stopped.is_set():
            self._woken.clear()
            try:
                self.beat()
            except Exception as error:  # whatever it is, the next beat may succeed
                if trouble != (trouble := explain(error)):
                    log.warning("cannot publish to Kubernetes: %s", safe(trouble))
                pause_s = retry_s = min(2 * retry_s, self._heartbeat_s)
            else:
                if trouble:
                    log.info("publishing to Kubernetes again")
                trouble, retry_s, pause_s = None, _FIRST_RETRY_S, self._heartbeat_s
            least_s = min(_LEAST_PAUSE_S, pause_s)
            self._stopped.wait(least_s)
            self._woken.wait(pause_s - least_s)

    def _reconcile(self, report: _Report) -> None:
        """Write only what differs."""
        about: Any = self._client.get(Node, self._node).metadata
        # Kubernetes deletes what a Node owns along with it.
        self._owner = {"apiVersion": "v1", "kind": "Node", "name": self._node, "uid": about.uid}
        try:
            record: dict[str, Any] = self._client.get(HostRecord, self._node)
        except Exception as error:
            if status_of(error) != 404:
                raise
            record = {}
        spec, owners = {"graph": report.graph}, record.get("metadata", {}).get("ownerReferences")
        if record.get("spec") != spec or owners != [self._owner]:
            self._apply(HostRecord, f"{DOMAIN}/v1", "HostGraph", spec)
        if any((about.labels or {}).get(key) != value for key, value in report.labels.items()):
            patch = {"metadata": {"labels": report.labels}}
            self._client.patch(Node, self._node, patch, patch_type=PatchType.MERGE)

    def _renew(self) -> None:
        spec = {
            "holderIdentity": self._node,
            "leaseDurationSeconds": math.ceil(BEATS_PER_LEASE * self._heartbeat_s),
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        self._apply(Lease, "coordination.k8s.io/v1", "Lease", spec)

    def _apply(self, resource: Any, version: str, kind: str, spec: dict[str, Any]) -> None:
        metadata = {"name": self._node, "ownerReferences": [self._owner]}
        body = {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}
        self._client.patch(resource, self._node, body, patch_type=PatchType.APPLY, force=True)


def _report(site: Site) -> _Report:
    graph = pack(site.host.graph())
    if len(graph) > MAX_RECORD_BYTES:
        raise TooLarge(f"the graph packs to {len(graph):,} bytes, past {MAX_RECORD_BYTES:,}")
    return _Report(site.generation, graph, labels(site.host))
