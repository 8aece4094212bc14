"""One small record for each host, and one copy of the hardware that alike hosts share."""

import zlib
from collections.abc import Callable, Sequence, Set
from datetime import datetime
from functools import cache, cached_property, lru_cache
from hashlib import sha256
from itertools import count
from typing import TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import replace

from carto.errors import BadInput
from carto.graph import tags
from carto.graph.details import Details, GpuDetails, PortDetails
from carto.graph.findings import Finding, faults, has_errors
from carto.graph.model import Node, gpu_details, port_details
from carto.host.attachments import attachments
from carto.host.check import check
from carto.host.check.counters import unusual
from carto.host.check.machine import memory_differs
from carto.host.compare.identity import SharedStart, SplitGraph, join, own_nodes, split
from carto.host.diff import Profile, profile
from carto.host.host import Host, HostGraph
from carto.host.warning import HostWarning

UNPACKED_HOSTS = 32
_SWEEP_EVERY = 64
_ID_STEP = 1 << 28  # bytes; memory sizes that count as different are at least this far apart
_PLAIN_NAME = 64  # characters

T = TypeVar("T")

_generations = count(1)


class Hardware:
    """What hosts share if they differ only in identity and noise."""

    def __init__(self, parts: SplitGraph, sample: Host) -> None:
        sizes = [round(size / _ID_STEP) for size in parts.memory_bytes]
        self.id = sha256(f"{parts.digest}{sizes}".encode()).hexdigest()[:12]
        self.memory_bytes = parts.memory_bytes
        self.counts = sample.counts()
        joined = {gpu_details(gpu).in_nvlink_domain for gpu in sample.nodes("gpu")} - {None}
        self.in_domain = any(joined) if joined else None  # of NVLink, where the driver tells
        findings = check(sample)
        self.has_errors = has_errors(findings)
        self.has_faults = bool(faults(findings))
        self._common = zlib.compress(parts.common, 1)
        self._sample = parts.own
        self._plain: tuple[Finding, ...] | None = None

    def host(self, own: bytes, name: str) -> Host:
        return join(zlib.decompress(self._common), own, name)

    def sample(self) -> Host:
        """The first host that had it, which stands for them all where identity does not count."""
        return _unpacked(self, self._sample, self.id, (), planned_on=True)

    def findings_like(self, graph: HostGraph) -> tuple[Finding, ...]:
        """Those of the first host that had nothing of its own to report, which all such share."""
        if self._plain is None:
            self._plain = _findings(graph)
        return self._plain

    @cached_property
    def profile(self) -> Profile:
        return profile(self.sample())


class Record:
    """One host. `host()` gives its graph exactly as it was reported, under the record's name."""

    def __init__(
        self,
        name: str,
        hardware: Hardware,
        own: bytes,
        graph: HostGraph,
        devices: Sequence[Node],
        updated: datetime,
    ) -> None:
        """`devices` are the graph's nodes, of which the processors may be left out."""
        self.name = name
        self.hardware = hardware
        self.updated = updated
        self.nvlink_domain = graph.nvlink_domain
        self.generation = next(_generations)
        nics = [node for node in devices if isinstance(node.details, PortDetails)]
        ports = {node.name: port_details(node) for node in nics}
        self.ports = _shared(tuple(ports))  # their names, in the order of its hardware's
        self.guids = tuple(
            id for port in ports.values() for id in (port.guid, port.node_guid) if id
        )
        self.uuids = tuple(n.details.uuid for n in devices if isinstance(n.details, GpuDetails))
        self.attachments = _shared(attachments(nics))
        # Alike hosts may differ in which read failed, and in what their servers have seen.
        failed = any(HostWarning.parse(text).code == "unreadable" for text in graph.warnings)
        self.stands_apart = failed or bool(graph.observed)
        if self.stands_apart or _have_counts(devices) or hardware.has_faults:
            self.findings = _findings(graph)
        else:
            self.findings = hardware.findings_like(graph)
        self.faults = tuple(faults(self.findings))
        self.errors = tuple(finding for finding in self.faults if finding.severity == "error")
        self._own = own
        self._observed = graph.observed

    @property
    def judged(self) -> "Hardware | Record":
        """What stands for it in plans, so that alike hosts share one."""
        return self if self.stands_apart else self.hardware

    def sample(self) -> Host:
        return self.host()

    def host(self) -> Host:
        return _unpacked(self.hardware, self._own, self.name, self._observed)

    def devices(self) -> Host:
        """Its devices and memory as they were reported. This is quick, but may lack all links."""
        return Host(nodes, ()) if (nodes := own_nodes(self._own)) else self.host()


@lru_cache(32)
def _shared(value: T) -> T:
    """Alike hosts mostly have equal ones, and can keep one copy."""
    return value


def _findings(graph: HostGraph) -> tuple[Finding, ...]:
    return tuple(f for f in check(Host.from_graph(graph)) if f.severity != "note")


def _have_counts(devices: Sequence[Node]) -> bool:
    """Whether a check could find something in their volatile fields, which no two hosts share."""
    for node in devices:
        for name in _volatile_fields(type(node.details)) if node.pci else ():
            value = getattr(node.details, name)
            if value and (name != "link_errors" or unusual(value)):
                return True
    return False


@cache
def _volatile_fields(details: type[Details]) -> list[str]:
    return [name for name, tag in tags.tags_of(details).items() if tag.kind == "volatile"]


class HardwareRegistry:
    """Makes records, and finds the hardware that they share. That is freed with its last host."""

    def __init__(self) -> None:
        # Hardware with one digest differs only in memory sizes.
        self._known: dict[str, WeakValueDictionary[str, Hardware]] = {}

    def record(
        self,
        name: str,
        graph: HostGraph,
        updated: datetime,
        validate: Callable[[], object] = tuple,
        known: SharedStart | None = None,
    ) -> Record:
        """`validate` raises if the graph is invalid. It is skipped for hardware that has passed.

        The graph must start with the processors that are `known`.
        """
        if not graph.nodes:
            raise BadInput("it is empty, or describes no hardware")
        try:
            parts = split(graph, known)
        except OverflowError:
            raise BadInput("a number in it is out of range") from None
        digest = parts.digest
        family = list(self._known[digest].values()) if digest in self._known else []
        hardware = next((one for one in family if _same_memory(one, parts)), None)
        devices, taken = (
            (graph.nodes[len(known.nodes) :], known.names) if known else (graph.nodes, set())
        )
        if hardware is None or not _names_are_valid(devices, taken, parts):
            validate()
        if hardware is None:
            hardware = Hardware(parts, Host.from_graph(replace(graph, observed=())))
            if len(self._known) % _SWEEP_EVERY == 0:
                self._known = {key: kept for key, kept in self._known.items() if kept}
            self._known.setdefault(digest, WeakValueDictionary())[hardware.id] = hardware
        return Record(name, hardware, parts.own, graph, devices, updated)


def _same_memory(hardware: Hardware, parts: SplitGraph) -> bool:
    return not any(map(memory_differs, hardware.memory_bytes, parts.memory_bytes))


def _names_are_valid(nodes: Sequence[Node], taken: Set[str], parts: SplitGraph) -> bool:
    """A quick test of a host's own part, which validating its hardware did not cover."""
    names = {node.name for node in nodes}
    named = len(names) == len(nodes) and "" not in names and names.isdisjoint(taken)
    short = max(map(len, names), default=0) <= _PLAIN_NAME
    return named and short and min(parts.memory_bytes, default=0) >= 0


@lru_cache(UNPACKED_HOSTS)
def _unpacked(
    hardware: Hardware,
    own: bytes,
    name: str,
    observed: tuple[Finding, ...],
    *,
    planned_on: bool = False,
) -> Host:
    host = hardware.host(own, name).with_observed(observed)
    return host.remembering() if planned_on else host
