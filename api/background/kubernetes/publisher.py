"""Publishing this host: its graph and labels when they change, and a Lease as its heartbeat."""

import math
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from lightkube import Client
from lightkube.resources.coordination_v1 import Lease
from lightkube.resources.core_v1 import Node
from lightkube.types import PatchType
from msgspec import Struct

from carto.api.background.kubernetes.client import (
    BEATS_PER_LEASE,
    HEARTBEAT_S,
    HostRecord,
    connect,
    explain,
    jittered,
    retry_after_s,
    status_of,
)
from carto.api.background.task import BackgroundTask, Threads, log
from carto.api.state import State
from carto.cluster.labels import labels, updated, withdrawal
from carto.cluster.names import DOMAIN
from carto.errors import BadInput, TooLarge, quoted
from carto.formats.host.packed_graph import pack
from carto.host.check import check
from carto.host.host import Host
from carto.queries.snapshot import Snapshot
from carto.queries.status import scan_trouble
from carto.text.table import safe

MAX_RECORD_BYTES = 1400 << 10  # etcd takes 1.5 MiB, metadata included
BEATS_PER_AUDIT = 10  # every tenth heartbeat checks that the record and labels are still there
_LEAST_PAUSE_S = 1.0  # between writes, even if a port flaps faster
_FIRST_RETRY_S = 1.0
_STOP_TIMEOUT_S = 5.0  # for withdrawing the labels; if that fails, the servers do it later
_NODE_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")


class _Publication(Struct, frozen=True):
    host: Host
    generation: int
    graph: str
    labels: dict[str, str | None]


class Publisher(BackgroundTask):
    def __init__(self, node: str, state: State, heartbeat_s: float | None = None) -> None:
        if not _NODE_NAME.fullmatch(node):
            raise BadInput(f"--publish takes the name of a Kubernetes Node, not {quoted(node)}")
        super().__init__()
        self._node = node
        self._state = state
        self._heartbeat_s = heartbeat_s or HEARTBEAT_S
        self._client = connect(Client)
        self._report: _Publication | None = None
        self._owner: dict[str, str] = {}
        self._steady_beats = 0  # consecutive heartbeats that were on time and changed nothing
        self._renewed = 0.0
        self._ended = threading.Event()
        state.subscribe(self._on_update)

    def beat(self) -> None:
        """Renew the Lease and keep the labels right. While scans fail, withdraw the labels."""
        # The count stays 0 if this heartbeat fails, so that the next one checks everything.
        steady, self._steady_beats = self._steady_beats, 0
        snapshot = self._state.snapshot
        if scan_trouble(snapshot):
            self._withdraw()
            return
        if self._report is None or _outdates(snapshot, self._report):
            self._report, steady = _report(snapshot), 0
        elif steady % BEATS_PER_AUDIT == 0 and snapshot.host is not self._report.host:
            self._report = _report(snapshot)  # details that are not worth a write of their own
        if self._take_reload_request() or time.time() - self._renewed > 2 * self._heartbeat_s:
            steady = 0
        # Just after a gap, a server or the agent before this one may still withdraw the labels.
        if steady < BEATS_PER_LEASE or steady % BEATS_PER_AUDIT == 0:
            self._reconcile(self._report)
        else:
            self._renew()
        self._steady_beats = steady + 1

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with super().running():
                yield
        finally:
            self._ended.wait(_STOP_TIMEOUT_S)

    def _threads(self) -> Threads:
        return {"carto-publish": self._run}

    def _on_update(self, old: Snapshot, new: Snapshot) -> None:
        changed = old.generation != new.generation or old.loaded_host is not new.loaded_host
        if changed or (scan_trouble(old) and not scan_trouble(new)):
            self._wake.set()

    def _run(self) -> None:
        """The Lease is not deleted on exit, so that the extender keeps the host over a restart."""
        self._beat_until_stopped()
        try:
            self._withdraw()
        except Exception as error:  # the servers withdraw them when the Lease expires
            log.warning("cannot withdraw the Node's labels: %s", safe(explain(error)))
        self._ended.set()

    def _beat_until_stopped(self) -> None:
        failure, retry_s = None, _FIRST_RETRY_S
        while not self._stopped.is_set():
            self._wake.clear()
            try:
                self.beat()
            except Exception as error:  # the next heartbeat retries after any error
                if failure != (failure := explain(error)):
                    log.warning("cannot publish to Kubernetes: %s", safe(failure))
                pause_s = retry_s = min(2 * retry_s, self._heartbeat_s)
                least_s = retry_after_s(error)
            else:
                if failure:
                    log.info("publishing to Kubernetes again")
                failure, retry_s, pause_s = None, _FIRST_RETRY_S, self._heartbeat_s
                least_s = 0
            pause_s = jittered(pause_s)
            least_s = max(least_s, min(_LEAST_PAUSE_S, pause_s))
            if not self._stopped.wait(least_s):
                self._wake.wait(max(pause_s - least_s, 0))

    def _reconcile(self, report: _Publication) -> None:
        """Write only what differs."""
        node: Any = self._client.get(Node, self._node).metadata
        # Kubernetes deletes what a Node owns along with it.
        self._owner = {"apiVersion": "v1", "kind": "Node", "name": self._node, "uid": node.uid}
        try:
            record: dict[str, Any] = self._client.get(HostRecord, self._node)
        except Exception as error:
            if status_of(error) != 404:
                raise
            record = {}
        spec, owners = {"graph": report.graph}, record.get("metadata", {}).get("ownerReferences")
        if record.get("spec") != spec or owners != [self._owner]:
            self._apply(HostRecord, f"{DOMAIN}/v1", "HostGraph", spec)
        self._renew()  # first, so that no Node is labelled healthy without a Lease
        wanted = updated(node.labels or {}, report.labels)
        if any((node.labels or {}).get(key) != value for key, value in wanted.items()):
            self._label(wanted)

    def _withdraw(self) -> None:
        node: Any = self._client.get(Node, self._node).metadata
        if changes := withdrawal(node.labels or {}):
            self._label(changes)

    def _label(self, changes: dict[str, str | None]) -> None:
        patch = {"metadata": {"labels": changes}}
        self._client.patch(Node, self._node, patch, patch_type=PatchType.MERGE)

    def _renew(self) -> None:
        spec = {
            "holderIdentity": self._node,
            "leaseDurationSeconds": math.ceil(BEATS_PER_LEASE * self._heartbeat_s),
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        self._apply(Lease, "coordination.k8s.io/v1", "Lease", spec)
        self._renewed = time.time()  # the wall clock also counts the time that a machine slept

    def _apply(self, resource: Any, version: str, kind: str, spec: dict[str, Any]) -> None:
        metadata = {"name": self._node, "ownerReferences": [self._owner]}
        body = {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}
        self._client.patch(resource, self._node, body, patch_type=PatchType.APPLY, force=True)


def _outdates(snapshot: Snapshot, report: _Publication) -> bool:
    """A GPU whose link trains low raises no generation, as it may be idle, but it is a finding."""
    if snapshot.generation != report.generation:
        return True
    new, old = snapshot.host, report.host
    return new is not old and (new.nvlink_domain, _faults(new)) != (old.nvlink_domain, _faults(old))


def _faults(host: Host) -> list[object]:
    """Without their messages, in which counts keep changing."""
    return [(f.severity, f.code, f.node) for f in check(host) if f.severity != "note"]


def _report(snapshot: Snapshot) -> _Publication:
    graph = pack(snapshot.host.graph())
    if len(graph) > MAX_RECORD_BYTES:
        raise TooLarge(f"the graph packs to {len(graph):,} bytes, past {MAX_RECORD_BYTES:,}")
    return _Publication(snapshot.host, snapshot.generation, graph, labels(snapshot.host))
