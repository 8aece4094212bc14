"""From the devices and cables of one InfiniBand subnet to named hosts and switches."""

from collections import Counter, defaultdict
from functools import cache, lru_cache

from msgspec import Struct

from carto.errors import BadInput, quoted
from carto.fabric.cabling import INCOMPLETE_DUMP, Adapter, Cable, Cabling, Rate, host, switch
from carto.fabric.descriptions import host_and_device, is_aggregation_node, switch_name
from carto.fabric.host_names import one_name_each
from carto.graph.details import FabricDetails
from carto.graph.findings import Finding
from carto.graph.model import Node
from carto.graph.names import natural, spell_guid
from carto.words import some

_PORTS = 10_000  # a port's number has at most four digits
_numeral = cache(str)  # so that the many ends with one label share it


class DumpDevice(Struct, eq=False, gc=False):
    """A switch (S), adapter (H) or router (R). It is `listed` if the dump has its own record."""

    kind: str
    guid: int
    description: str = ""
    listed: bool = False
    has_node_guid: bool = True
    listed_ports: int = 0  # a bit for each that has a line, with a cable or without

    @property
    def identity(self) -> str:
        return f"{self.kind}-{self.guid:016x}"


class DumpCable(Struct, gc=False):
    """Each end is a device, the number of its port, and that port's GUID in hexadecimal digits."""

    one: DumpDevice
    one_port: int
    one_guid: str | None
    other: DumpDevice
    other_port: int
    other_guid: str | None
    rate: Rate | None


class _HostPort(Struct, gc=False):
    device: DumpDevice
    number: int
    guid: str | None  # spelt as by the kernel, as is the next
    node_guid: str | None
    peer: DumpDevice
    rate: Rate | None


class Subnet:
    """Collects a dump's records. Routers and aggregation nodes carry no job, and are left out."""

    def __init__(self) -> None:
        self._devices: dict[tuple[str, int], DumpDevice] = {}
        self.cables: dict[int, DumpCable] = {}  # by the lower of their ends
        self._expected: list[DumpDevice] = []
        self._expected_ports: list[int] = []

    def device(self, kind: str, guid: int) -> DumpDevice:
        if (found := self._devices.get((kind, guid))) is None:
            found = self._devices[kind, guid] = DumpDevice(kind, guid)
        return found

    def expect_port(self, device: DumpDevice, port: int) -> None:
        """Notes that a complete dump would have a line for this port."""
        self._expected.append(device)
        self._expected_ports.append(port)

    def connect(self, cable: DumpCable) -> None:
        """A dump lists each cable from both ends. Where they disagree, the slower is right."""
        one, other, rate = cable.one, cable.other, cable.rate
        one.listed_ports |= 1 << cable.one_port
        if not other.listed_ports >> cable.other_port & 1:
            self.expect_port(other, cable.other_port)
        if one.guid < other.guid or (one.guid == other.guid and cable.one_port < cable.other_port):
            key = one.guid * _PORTS + cable.one_port
        else:
            key = other.guid * _PORTS + cable.other_port
        known = self.cables.setdefault(key, cable).rate
        if rate is not known and rate and (known is None or rate.gbps < known.gbps):
            self.cables[key] = cable

    def cabling(self) -> Cabling:
        switches = [device for device in self._devices.values() if device.kind == "S"]
        self._check_switches_listed(switches)
        cables = list(self.cables.values())
        if idle := {device for device in self._devices.values() if not _carries_jobs(device)}:
            cables = [c for c in cables if c.one not in idle and c.other not in idle]
        ports = _host_ports(cables)
        names = _DeviceNames(ports, switches)
        of, end = names.of, names.end
        return Cabling(
            [*_hosts(ports, names), *_switches(switches, _levels(switches, cables, ports), names)],
            [
                Cable(
                    of[c.one],
                    of[c.other],
                    c.rate,
                    end(c.one, c.one_port),
                    end(c.other, c.other_port),
                )
                for c in cables
            ],
            [
                Adapter(
                    of[p.device],
                    of[p.peer],
                    p.guid,
                    p.node_guid,
                    p.rate.gbps if p.rate else None,
                    end(p.device, p.number),
                )
                for p in ports
            ],
            names.nameless,
            findings=[*map(_shared_name, names.shared), *self._gaps(of)],
        )

    def _check_switches_listed(self, switches: list[DumpDevice]) -> None:
        """Adapters' records come last, so a dump without any may have ended among its switches."""
        unlisted = [device for device in switches if not device.listed]
        if unlisted and not any(d.listed for d in self._devices.values() if d.kind == "H"):
            raise BadInput(
                f"the dump is cut short: it ends before the record of {unlisted[0].identity}"
            )

    def _gaps(self, names: dict[DumpDevice, str]) -> list[Finding]:
        """One finding for each switch whose lines are missing, and one for all such adapters."""
        gaps = dict.fromkeys(
            device
            for device, port in zip(self._expected, self._expected_ports, strict=True)
            if not device.listed_ports >> port & 1 and device in names
        )
        findings = [_cut_short([names[device]]) for device in gaps if device.kind == "S"]
        if hosts := sorted({names[device] for device in gaps if device.kind == "H"}, key=natural):
            findings.append(_cut_short(hosts))
        return findings


class _DeviceNames:
    """`of` gives each device's name on the fabric. One without a name is called by its identity."""

    def __init__(self, ports: list[_HostPort], switches: list[DumpDevice]) -> None:
        claims = {port.device: host_and_device(port.device.description) for port in ports}
        named, self.shared = _host_names(ports, claims)
        self.of = {device: named.get(device) or device.identity for device in claims}
        self.of |= _switch_names(switches, set(self.of.values()))
        self.nameless = frozenset(device.identity for device in claims if device not in named)
        self._labels = {device: label for device, (_, label) in claims.items() if device in named}

    def end(self, device: DumpDevice, port: int) -> str:
        """The label of a cable's end: `mlx5_0:1`, or just `17`."""
        label = self._labels.get(device)
        return f"{label}:{port}" if label else _numeral(port)


def _host_ports(cables: list[DumpCable]) -> list[_HostPort]:
    ports = []
    for c in cables:
        if c.one.kind == "H":
            ports.append(_host_port(c.one, c.one_port, c.one_guid, c.other, c.rate))
        if c.other.kind == "H":
            ports.append(_host_port(c.other, c.other_port, c.other_guid, c.one, c.rate))
    return ports


def _host_port(
    device: DumpDevice, number: int, digits: str | None, peer: DumpDevice, rate: Rate | None
) -> _HostPort:
    guid = spell_guid(own) if digits and (own := int(digits, 16)) else None
    node_guid = spell_guid(device.guid) if device.has_node_guid else None
    return _HostPort(device, number, guid, node_guid, peer, rate)


def _carries_jobs(device: DumpDevice) -> bool:
    return device.kind == "S" or (
        device.kind == "H" and not is_aggregation_node(device.description)
    )


def _hosts(ports: list[_HostPort], names: _DeviceNames) -> list[Node]:
    """By name, the nameless ones last."""
    hosts: dict[str, list[_HostPort]] = defaultdict(list)
    for port in ports:
        hosts[names.of[port.device]].append(port)
    in_order = sorted(hosts, key=lambda name: (name in names.nameless, natural(name)))
    return [_host(name, hosts[name]) for name in in_order]


def _switches(
    switches: list[DumpDevice], levels: dict[DumpDevice, int], names: _DeviceNames
) -> list[Node]:
    in_order = sorted(switches, key=lambda device: natural(names.of[device]))
    return [_switch(names.of[device], device, levels.get(device)) for device in in_order]


def _host_names(
    ports: list[_HostPort], claims: dict[DumpDevice, tuple[str | None, str]]
) -> tuple[dict[DumpDevice, str], list[str]]:
    """The host of each adapter that names one, and the descriptions that several machines share.

    A host has one `mlx5_0`. Two that claim to be `ubuntu mlx5_0` are clones of one image.
    """
    uses = Counter((*claims[port.device], port.number) for port in ports)
    shared = {
        name: f"{name} {label}" for (name, label, _), n in uses.items() if name and label and n > 1
    }
    claimed = {d: name for d, (name, _) in claims.items() if name and name not in shared}
    spelled = one_name_each(dict.fromkeys(claimed.values()))
    return {device: spelled[name] for device, name in claimed.items()}, list(shared.values())


def _switch_names(switches: list[DumpDevice], taken: set[str]) -> dict[DumpDevice, str]:
    wanted = {device: switch_name(device.description) for device in switches}
    uses = Counter([*wanted.values(), *taken, *(device.identity for device in switches)])
    return {d: name if name and uses[name] == 1 else d.identity for d, name in wanted.items()}


def _levels(
    switches: list[DumpDevice], cables: list[DumpCable], ports: list[_HostPort]
) -> dict[DumpDevice, int]:
    """How many cables each switch is above the nearest leaf.

    A leaf has hosts. But so has many a spine, for storage or the subnet manager: a switch is no
    leaf if most of its neighbours have more hosts than it.
    """
    neighbors: dict[DumpDevice, set[DumpDevice]] = {device: set() for device in switches}
    hosts = Counter(port.peer for port in ports if port.peer.kind == "S")
    for cable in cables:
        one, other = cable.one, cable.other
        if one.kind == other.kind == "S" and one is not other:
            neighbors[one].add(other)
            neighbors[other].add(one)
    layer = {
        device
        for device, count in hosts.items()
        if sum(hosts[other] > count for other in neighbors[device])
        <= max(1, len(neighbors[device]) // 2)
    }
    levels: dict[DumpDevice, int] = {}
    level = 0
    while layer:
        levels.update(dict.fromkeys(layer, level))
        layer = set[DumpDevice]().union(*map(neighbors.__getitem__, layer)) - levels.keys()
        level += 1
    return levels


def _host(name: str, ports: list[_HostPort]) -> Node:
    guids = sorted({guid for port in ports for guid in (port.guid, port.node_guid) if guid})
    descriptions = _in_order(name, {port.device.description for port in ports} - {""})
    spellings = [description.split()[0] for description in descriptions]
    # A description that names no host would only make an ambiguous alias.
    others = [] if name == ports[0].device.identity else [*spellings, *descriptions]
    aliases = tuple(alias for alias in dict.fromkeys([*others, *guids]) if alias != name)
    details = FabricDetails(description=", ".join(descriptions) or None, guids=tuple(guids))
    return host(name, aliases, details)


def _in_order(host: str, descriptions: set[str]) -> list[str]:
    """They mostly differ only after the host's name, where all hosts say the same."""
    if all(description.startswith(f"{host} ") for description in descriptions):
        return [host + rest for rest in _sorted(frozenset(d[len(host) :] for d in descriptions))]
    return _sorted(frozenset(descriptions))


@lru_cache(64)
def _sorted(names: frozenset[str]) -> list[str]:
    return sorted(names, key=natural)


def _switch(name: str, device: DumpDevice, level: int | None) -> Node:
    guid, description = spell_guid(device.guid), device.description or None
    aliases = tuple(a for a in (description, device.identity, guid) if a and a != name)
    return switch(name, FabricDetails(description=description, guids=(guid,), level=level), aliases)


def _shared_name(description: str) -> Finding:
    message = f"several adapters call themselves {quoted(description)}, so that name is not used"
    return Finding("warning", "shared-name", None, message)


def _cut_short(names: list[str]) -> Finding:
    message = f"the dump is cut short: it lacks lines of {some(names)}, so hosts may be missing"
    return Finding("error", INCOMPLETE_DUMP, names[0], message, tuple(names))
