"""Building the Snapshot's cluster from the records, Leases and grouped pods in Kubernetes."""

import asyncio
import time
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

from lightkube import ALL_NS, AsyncClient
from lightkube.resources.coordination_v1 import Lease
from lightkube.resources.core_v1 import Pod

from carto.api.background.kubernetes.client import (
    BEATS_PER_LEASE,
    HEARTBEAT_S,
    HostRecord,
    connect,
    explain,
    retry_after_s,
    status_of,
)
from carto.api.background.kubernetes.labeller import Labeller
from carto.api.background.kubernetes.mirror import Mirror
from carto.api.background.task import BackgroundTask, Threads, log, update_cluster
from carto.api.state import State
from carto.cluster.cluster import Cluster, Entry
from carto.cluster.heartbeats import Beat, Heartbeats
from carto.cluster.names import GROUP_LABEL, group_key
from carto.cluster.records import HardwareRegistry
from carto.cluster.reservations import RESERVATIONS
from carto.inputs.cluster import entry_of, packed_record
from carto.text.table import safe

STALE_CHECK_S = 1.0
_BATCH_S = 0.02  # changes within this time make one update
_NO_BEAT = Beat(None, BEATS_PER_LEASE * HEARTBEAT_S)


class Watcher(BackgroundTask):
    """There is no cluster until everything was listed once. In an outage the last one stays."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state
        self._client = client = connect(AsyncClient)
        self._registry = HardwareRegistry()
        self._heartbeats = Heartbeats()
        self._has_leases = False
        self._unreachable: str | None = None
        self._changed = asyncio.Event()
        self._records = Mirror(client, HostRecord, self._entry, self._changed.set)
        self._leases = Mirror(client, Lease, _beat, lambda: None)
        self._pods = Mirror(
            client,
            Pod,
            _group_and_host,
            self._changed.set,
            namespace=ALL_NS,
            labels={GROUP_LABEL: None},
        )
        self._mirrors: list[Mirror[Any]] = [self._records, self._leases, self._pods]
        self._labeller = Labeller(client, state, self._is_silent)
        state.update(cluster_awaited="Kubernetes has not answered")

    def _threads(self) -> Threads:
        """It has its own event loop, so that decoding records delays no request."""
        return {"carto-watch": lambda: asyncio.run(self._run())}

    async def _run(self) -> None:
        coroutines = [*(mirror.run() for mirror in self._mirrors), self._publish_changes()]
        labeller = self._labeller
        coroutines += [labeller.nodes.run(), labeller.withdraw(STALE_CHECK_S)]
        coroutines.append(labeller.place(STALE_CHECK_S))
        tasks = list(map(asyncio.create_task, coroutines))
        while not self._stopped.is_set():
            await asyncio.sleep(STALE_CHECK_S)
            if self._records.listed and self._leases.listed:
                await self._mark_stale_hosts()
            self._changed.set()
        for task in tasks:
            task.cancel()
        await self._client.close()

    async def _mark_stale_hosts(self) -> None:
        """A missed heartbeat may be the watch's fault, so one late Lease is fetched directly.

        If that fails or finds a newer heartbeat than the watch did, no host becomes stale.
        """
        beats, heartbeats = self._read_leases(), self._heartbeats
        self._unreachable, in_doubt = None, self._leases.error is not None
        now = time.monotonic()
        if not in_doubt and (late := heartbeats.late(now, 0.5)):
            try:
                _, fetched = _beat(await self._client.get(Lease, late[0]))
                in_doubt = fetched != beats[late[0]]  # the watch lags
            except Exception as error:
                if in_doubt := status_of(error) != 404:
                    self._unreachable = f"Lease: {explain(error)}"
                    self._changed.set()
                    await asyncio.sleep(retry_after_s(error))
        if in_doubt:
            heartbeats.excuse(time.monotonic())
        else:
            self._read_leases()
            heartbeats.expire(now)

    def _read_leases(self) -> dict[str, Beat]:
        leases = dict(self._leases.items.values())
        beats = {name: leases.get(name, _NO_BEAT) for name in self._hosts()}
        self._has_leases = not leases.keys().isdisjoint(beats)
        self._heartbeats.hear(beats, time.monotonic())
        return beats

    async def _is_silent(self, host: str) -> bool:
        """Never true if no host has a Lease, since carto may be watching the wrong namespace."""
        last = self._heartbeats.silent_since(host, time.monotonic())
        if last is None or not self._has_leases:
            return False
        try:  # its agent may have come back since the last check
            _, latest = _beat(await self._client.get(Lease, host))
        except Exception as error:
            await asyncio.sleep(retry_after_s(error))
            return status_of(error) == 404
        return latest == last

    def _hosts(self) -> set[str]:
        """A Node keeps its labels when its record is deleted, so both count."""
        return {name for name, _ in self._records.items.values()} | self._labeller.names()

    async def _publish_changes(self) -> None:
        while await self._changed.wait():
            await asyncio.sleep(_BATCH_S)
            self._changed.clear()
            self._publish()

    def _publish(self) -> None:
        snapshot = self._state.snapshot
        error = next((mirror.error for mirror in self._mirrors if mirror.error), self._unreachable)
        if not all(mirror.listed for mirror in self._mirrors):
            if error and error != snapshot.cluster_awaited:
                log.warning("waiting for Kubernetes: %s", safe(error))
                self._state.update(cluster_awaited=error)
            return
        if (old := snapshot.loaded_cluster) is None:
            self._read_leases()
        groups = defaultdict(list)
        for group, host in filter(None, self._pods.items.values()):
            groups[group].append(host)
        entries = dict(self._records.items.values())
        stale = self._heartbeats.stale.intersection(entries)
        new = Cluster(entries, stale=stale, groups=groups, error=error)
        if old is None or not new.same_as(old):
            update_cluster(self._state, new)
        if old is not None:  # a job that takes the name of one that has ended starts afresh
            RESERVATIONS.forget(old.groups.keys() - groups)

    def _entry(self, found: Any) -> tuple[str, Entry]:
        metadata = found.metadata
        times = [change.time for change in metadata.managedFields or () if change.time]
        updated = max(times, default=metadata.creationTimestamp or datetime.now(UTC))
        text = (found.spec or {}).get("graph", "")
        entry = entry_of(
            metadata.name, lambda: packed_record(self._registry, metadata.name, text, updated)
        )
        return metadata.name, entry


def _beat(lease: Any) -> tuple[str, Beat]:
    spec = lease.spec
    if spec is None or spec.renewTime is None:
        return lease.metadata.name, _NO_BEAT
    holds_s = spec.leaseDurationSeconds or _NO_BEAT.holds_s
    return lease.metadata.name, Beat(spec.renewTime.timestamp(), holds_s)


def _group_and_host(pod: Any) -> tuple[str, str] | None:
    """None for a pod that is not scheduled yet, has ended or is being deleted."""
    metadata, ended = pod.metadata, pod.status and pod.status.phase in ("Succeeded", "Failed")
    if ended or metadata.deletionTimestamp or not pod.spec.nodeName:
        return None
    return group_key(metadata.namespace, metadata.labels[GROUP_LABEL]), pod.spec.nodeName
