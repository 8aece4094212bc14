"""A host against what a running server has seen of it, which shows what no one reading can.

A card that is gone without trace, or every port at one lower rate, looks like a valid design.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from carto.graph.findings import Finding, Severity, is_doubt
from carto.graph.model import Node, gpu_details, is_management, pci_details, port_details
from carto.host.check import check
from carto.host.check.counters import FLAPS, Counted, carries_jobs, counter_words, counters
from carto.host.check.gpu_links import link_totals, shows_links
from carto.host.check.serving import GpuRails
from carto.host.host import Host
from carto.host.wiring import Wiring
from carto.words import some

RISING_FOR_S = 3600  # a count must rise twice within this, and is then an error for as long
_ERRORS_AN_HOUR = 120  # InfiniBand's specification allows this many
_RARE = (*FLAPS, "fatal", "nonfatal")  # any two of these are too many
_ACCEPT = "If this was meant, send the server SIGUSR1 to accept the host as it is."


class _Level(Struct, frozen=True):
    """Something of which more is better, as it is now."""

    code: str
    node: str
    label: str
    value: float | None  # None while it cannot be told
    unit: str = ""
    affects: tuple[str, ...] = ()
    severity: Severity = "error"


class History:
    def __init__(self) -> None:
        self.accept()

    def accept(self) -> None:
        """Forget the past, so that the next reading is how the host should be."""
        self._hostname: str | None = None
        self._best: dict[str, _Level] = {}
        self._counted: dict[str, tuple[Counted, float]] = {}  # as last read, and when
        self._counts: dict[str, dict[str, _Count]] = {}
        self._errors: list[Finding] = []

    def observe(self, host: Host, now: float) -> tuple[Finding, ...]:
        """Take in one reading, and return what is worse than before. `now` is in seconds."""
        if host.free_form or not len(host):
            return ()
        if self._hostname and host.hostname and host.hostname != self._hostname:
            self.accept()  # a file now describes another machine
        self._hostname = host.hostname or self._hostname
        wiring, own = Wiring(host), check(host)
        doubts = list(filter(is_doubt, own))
        found = [*self._regressions(wiring, doubts), *self._rising(wiring, now)]
        errors = [finding for finding in (*own, *found) if finding.severity == "error"]
        found += (unseen := list(self._out_of_sight(errors, [*doubts, *filter(is_doubt, found)])))
        self._errors = errors + unseen
        return tuple(found)

    def _regressions(self, wiring: Wiring, doubts: Sequence[Finding]) -> Iterator[Finding]:
        levels = dict(_levels(wiring))
        blind = wiring.host.has_warning("pci-not-visible") or any(not d.affects for d in doubts)
        gone = {k for k, was in self._best.items() if was.code == "device-lost"} - levels.keys()
        for key, was in self._best.items():
            card = key.partition(" ")[0]
            if level := levels.get(key):
                yield from _compared(was, level)
            elif was.code == "port-missing":
                yield from _port_gone(wiring, card, was)
            elif key in gone and not blind and (key == card or card not in gone):
                message = f"{was.label} is gone, though this server has seen it"
                yield Finding(was.severity, "device-lost", None, message, was.affects, _ACCEPT)
        if gone and blind and not doubts:
            message = "PCI devices can no longer be seen, though they could before"
            yield Finding("warning", "unreadable", None, message)
        self._remember(levels)

    def _remember(self, levels: dict[str, _Level]) -> None:
        for key, level in levels.items():
            if level.value and level.value >= (self._best.get(key, level).value or 0):
                self._best[key] = level

    def _rising(self, wiring: Wiring, now: float) -> Iterator[Finding]:
        """A count that is absent is 0 or failed to read, so it leaves the last one standing."""
        for counted in counters(wiring):
            since = self._counted[counted.key][1] if counted.key in self._counted else None
            self._counted[counted.key] = counted, now
            counts = self._counts.setdefault(counted.key, {})
            for name, value in counted.counts.items():
                first = _Count(value, now) if since is None else _Count(0, since)
                counts[name] = counts.get(name, first).read(name, value, now)
        for key, counts in self._counts.items():
            if rising := [name for name in sorted(counts) if now < counts[name].error_until]:
                yield _keeps_rising(self._counted[key][0], rising)

    def _out_of_sight(
        self, errors: Sequence[Finding], doubts: Sequence[Finding]
    ) -> Iterator[Finding]:
        """An error does not end because the file that showed it fails to read."""
        present = {(finding.code, finding.node) for finding in errors}
        for error in self._errors:
            hidden = any(
                not d.affects or not set(d.affects).isdisjoint(error.affects) for d in doubts
            )
            if hidden and (error.code, error.node) not in present:
                if error.node:
                    present.add((error.code, error.node))
                yield replace(error, message=error.message.removesuffix(_LAST) + _LAST)


_LAST = ", when it could last be read"


class _Count(Struct):
    value: int
    read_at: float
    rises: tuple[tuple[float, int], ...] = ()  # the last two: since when, and by how much
    error_until: float = 0

    def read(self, name: str, value: int, now: float) -> "_Count":
        rises, until = self.rises, self.error_until
        if value > self.value:
            rises = (*rises[-1:], (self.read_at, value - self.value))
            span = now - rises[0][0]
            often = name in _RARE or 3600 * sum(n for _, n in rises) >= _ERRORS_AN_HOUR * span
            if len(rises) == 2 and span <= RISING_FOR_S and often:
                until = now + RISING_FOR_S
        return _Count(value, now, rises, until)


def _keeps_rising(counted: Counted, names: Sequence[str]) -> Finding:
    severity: Severity = "error" if counted.carries_jobs else "warning"
    return counted.finding(severity, f"keeps counting {some(list(map(counter_words, names)))}")


def _compared(was: _Level, level: _Level) -> Iterator[Finding]:
    if level.value is None and was.severity == "error":
        message = f"{was.label} can no longer be read, though it could before"
        yield Finding("warning", "unreadable", level.node, message, level.affects, _ACCEPT)
    elif level.value is not None and level.value < (was.value or 0):
        yield _lowered(was, level)


def _lowered(was: _Level, level: _Level) -> Finding:
    what = f"has {level.value:g} {level.unit}, but has had {was.value:g}"
    message = f"{level.label} {what if level.unit else 'is down, but has been up'}"
    severity = "note" if level.severity == "note" else was.severity
    return Finding(severity, level.code, level.node, message, level.affects, _ACCEPT)


def _levels(wiring: Wiring) -> Iterator[tuple[str, _Level]]:
    """By a key that begins with a PCI address, since names shift when a card goes."""
    rails = GpuRails(wiring)
    for card in rails.cards:
        devices = wiring.stands_for(card)
        if not any(map(is_management, devices)):
            severity: Severity = "error" if any(map(carries_jobs, devices)) else "warning"
            label = f"{some([device.name for device in devices])} at {card.pci}"
            yield (
                card.pci or card.name,
                _Level("device-lost", card.name, label, 1, "", rails.served_by(card), severity),
            )
            yield from _port_levels(wiring, rails, card)
            yield from _shown_ports(wiring, rails, card)
    for link in wiring.connections:
        devices = wiring.devices(link.cards)
        if any(map(carries_jobs, devices)) and not link.ignored and not link.may_be_idle:
            names, address = tuple(device.name for device in devices), link.lower.pci
            node = names[0] if link.lower in link.cards else link.lower.name
            code = "pcie-narrow" if link.is_narrow else "pcie-slow"
            label = f"the PCIe link at {address}"
            yield f"{address} pcie", _Level(code, node, label, link.gbps, "Gb/s", names)
    yield from _gpu_levels(wiring)


def _port_levels(wiring: Wiring, rails: GpuRails, card: Node) -> Iterator[tuple[str, _Level]]:
    for number, port in enumerate(wiring.cabled(card)):
        details, rail = port_details(port), rails.of_port.get(port.name)
        severity: Severity = "error" if rails.matters(port) else "warning"
        if details.enabled is False and details.role != "compute":
            severity = "note"  # someone switched it off
        works, views = rails.works(port), rails.views(port)
        node = next((view.name for view in views if not view.usable), port.name)
        affects = *(view.name for view in views), *(rail.gpus if rail else ())
        up = None if details.state is None and works else works
        key = f"{card.pci} {port.type}{number}"
        if not details.lost:
            yield key, _Level("port-down", node, port.name, up, "", affects, severity)
        if works and details.speed_gbps:
            level = _Level(
                "port-slow", node, port.name, details.speed_gbps, "Gb/s", affects, severity
            )
            yield f"{key} rate", level


def _shown_ports(wiring: Wiring, rails: GpuRails, card: Node) -> Iterator[tuple[str, _Level]]:
    """A compute card keeps its place on the bus when its driver fails, but its ports vanish."""
    for number, port in enumerate(wiring.ports.get(card.name, ())):
        details = port_details(port)
        if details.role == "compute":
            affects = port.name, *rails.served_by(card)
            key = f"{card.pci} shows {port.type}{number}"
            yield key, _Level("port-missing", card.name, port.name, 1, "", affects)
            if details.data_direct:
                label = f"the Data Direct function of {port.name}"
                yield f"{card.pci} direct", _Level("device-lost", port.name, label, 1, "", affects)


def _port_gone(wiring: Wiring, address: str, was: _Level) -> Iterator[Finding]:
    card = next((card for card in wiring.cards if card.pci == address and card.usable), None)
    names = [port.name for port in wiring.ports.get(card.name, ())] if card else ()
    if card and pci_details(card).driver != "vfio-pci" and was.label not in names:
        message = f"{was.label} is gone from its card: its driver failed, or a container took it"
        yield Finding("warning", "port-missing", card.name, message, was.affects, _ACCEPT)


def _gpu_levels(wiring: Wiring) -> Iterator[tuple[str, _Level]]:
    totals, unit = link_totals(wiring)
    gpus = wiring.host.nodes("gpu")
    switched = bool(wiring.host.nodes("nvswitch"))
    # Without a switch, MIG or a loss on one GPU takes links from its peers too.
    whole = all(gpu.usable and not gpu_details(gpu).mig for gpu in gpus)
    for gpu in gpus:
        if gpu.usable and not gpu_details(gpu).mig and (switched or whole):
            total = totals[gpu.name] if shows_links(wiring, gpu) else None
            label = f"the connection of {gpu.name} to other GPUs"
            yield (
                f"{gpu.pci} links",
                _Level("gpu-link-degraded", gpu.name, label, total, unit, (gpu.name,)),
            )
