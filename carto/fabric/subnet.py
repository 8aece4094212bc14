"""From the devices and cables of one InfiniBand subnet to named hosts and switches."""

from collections import Counter, defaultdict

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


class Device(Struct, eq=False, gc=False):
    """A switch (S), adapter (H) or router (R). It is `listed` if the dump has its own record."""

    kind: str
    guid: int
    description: str = ""
    listed: bool = False
    has_node_guid: bool = True

    @property
    def identity(self) -> str:
        return f"{self.kind}-{self.guid:016x}"


class Port(Struct, frozen=True, gc=False):
    device: Device
    number: int
    guid: int | None


class Subnet:
    """Collects a dump's records. Routers and aggregation nodes carry no job, and are left out."""

    def __init__(self) -> None:
        self._devices: dict[tuple[str, int], Device] = {}
        self.cables: dict[tuple[int, int], tuple[Port, Port, Rate | None]] = {}
        self._listed_ports: set[tuple[Device, int]] = set()
        self._expected_ports: list[Port] = []

    def device(self, kind: str, guid: int) -> Device:
        if (found := self._devices.get((kind, guid))) is None:
            found = self._devices[kind, guid] = Device(kind, guid)
        return found

    def list_port(self, port: Port) -> None:
        """The dump has this port's own line, with a cable or without."""
        self._listed_ports.add((port.device, port.number))

    def expect_port(self, port: Port) -> None:
        """Unless the dump is cut short, it has this port's own line."""
        self._expected_ports.append(port)

    def connect(self, one: Port, other: Port, rate: Rate | None) -> None:
        """A dump lists each cable from both ends. Where they disagree, the slower is right."""
        self.list_port(one)
        self.expect_port(other)
        key = min((one.device.guid, one.number), (other.device.guid, other.number))
        known = self.cables.get(key)
        if known is None or (rate and (known[2] is None or rate.gbps < known[2].gbps)):
            self.cables[key] = one, other, rate

    def cabling(self) -> Cabling:
        switches = [device for device in self._devices.values() if device.kind == "S"]
        unlisted = [device for device in switches if not device.listed]
        # Adapters' records come last, so without any the dump ends among its switches.
        if unlisted and not any(d.listed for d in self._devices.values() if d.kind == "H"):
            raise BadInput(
                f"the dump is cut short: it ends before the record of {unlisted[0].identity}"
            )
        cables = [
            (one, other, rate)
            for one, other, rate in self.cables.values()
            if _is_wanted(one.device) and _is_wanted(other.device)
        ]
        ports = [port for cable in cables for port in cable[:2] if port.device.kind == "H"]
        claims = {port.device: host_and_device(port.device.description) for port in ports}
        named, shared = _host_names(ports, claims)
        names = {device: named.get(device) or device.identity for device in claims}
        names |= _switch_names(switches, set(names.values()))

        def end(port: Port) -> str:
            label = claims[port.device][1] if port.device in named else ""
            return f"{label}:{port.number}" if label else str(port.number)

        levels = _levels(switches, cables)
        hosts: dict[str, list[Port]] = defaultdict(list)
        for port in ports:
            hosts[names[port.device]].append(port)
        nameless = frozenset(names[device] for device in claims if device not in named)
        nodes = [
            *(_host(n, hosts[n]) for n in sorted(hosts, key=lambda n: (n in nameless, natural(n)))),
            *(
                _switch(names[device], device, levels.get(device))
                for device in sorted(switches, key=lambda device: natural(names[device]))
            ),
        ]
        return Cabling(
            nodes,
            [Cable(names[a.device], names[b.device], r, end(a), end(b)) for a, b, r in cables],
            [
                Adapter(
                    names[near.device],
                    names[far.device],
                    *_guids(near),
                    rate.gbps if rate else None,
                )
                for one, other, rate in cables
                for near, far in ((one, other), (other, one))
                if near.device.kind == "H"
            ],
            nameless,
            findings=[
                *(_shared_name(description) for description in shared),
                *self._gaps(names),
            ],
        )

    def _gaps(self, names: dict[Device, str]) -> list[Finding]:
        """One finding for each switch whose lines are missing, and one for all such adapters."""
        gaps = dict.fromkeys(
            port.device
            for port in self._expected_ports
            if (port.device, port.number) not in self._listed_ports and port.device in names
        )
        findings = [_cut_short([names[device]]) for device in gaps if device.kind == "S"]
        if hosts := sorted({names[device] for device in gaps if device.kind == "H"}, key=natural):
            findings.append(_cut_short(hosts))
        return findings


def _is_wanted(device: Device) -> bool:
    return device.kind == "S" or (
        device.kind == "H" and not is_aggregation_node(device.description)
    )


def _host_names(
    ports: list[Port], claims: dict[Device, tuple[str | None, str]]
) -> tuple[dict[Device, str], list[str]]:
    """The host of each adapter that names one, and the descriptions that several machines share.

    A host has one `mlx5_0`. Two that claim to be `ubuntu mlx5_0` are clones of one image.
    """
    uses = Counter((*claims[port.device], port.number) for port in ports)
    shared = {
        name: f"{name} {label}" for (name, label, _), n in uses.items() if name and label and n > 1
    }
    claimed = {d: name for d, (name, _) in claims.items() if name and name not in shared}
    spelled = one_name_each(claimed.values())
    return {device: spelled[name] for device, name in claimed.items()}, list(shared.values())


def _switch_names(switches: list[Device], taken: set[str]) -> dict[Device, str]:
    wanted = {device: switch_name(device.description) for device in switches}
    uses = Counter([*wanted.values(), *taken, *(device.identity for device in switches)])
    return {d: name if name and uses[name] == 1 else d.identity for d, name in wanted.items()}


def _levels(
    switches: list[Device], cables: list[tuple[Port, Port, Rate | None]]
) -> dict[Device, int]:
    """How many cables each switch is above the nearest leaf.

    A leaf has hosts. But so has many a spine, for storage or the subnet manager: a switch is no
    leaf if most of its neighbours have more hosts than it.
    """
    neighbors: dict[Device, set[Device]] = {device: set() for device in switches}
    hosts = Counter[Device]()
    for one, other, _ in cables:
        for near, far in (one.device, other.device), (other.device, one.device):
            if near.kind == "S" and far.kind == "H":
                hosts[near] += 1
            elif near.kind == "S" and near is not far:
                neighbors[near].add(far)
    layer = {
        device
        for device, count in hosts.items()
        if sum(hosts[other] > count for other in neighbors[device])
        <= max(1, len(neighbors[device]) // 2)
    }
    levels: dict[Device, int] = {}
    level = 0
    while layer:
        levels.update(dict.fromkeys(layer, level))
        layer = {far for near in layer for far in neighbors[near] if far not in levels}
        level += 1
    return levels


def _host(name: str, ports: list[Port]) -> Node:
    guids = sorted({guid for port in ports for guid in _guids(port) if guid})
    descriptions = sorted({port.device.description for port in ports} - {""}, key=natural)
    spellings = [description.split()[0] for description in descriptions]
    # A description that names no host would only make an ambiguous alias.
    others = [] if name == ports[0].device.identity else [*spellings, *descriptions]
    aliases = tuple(alias for alias in dict.fromkeys([*others, *guids]) if alias != name)
    details = FabricDetails(description=", ".join(descriptions) or None, guids=tuple(guids))
    return host(name, aliases, details)


def _switch(name: str, device: Device, level: int | None) -> Node:
    guid, description = spell_guid(device.guid), device.description or None
    aliases = tuple(a for a in (description, device.identity, guid) if a and a != name)
    return switch(name, FabricDetails(description=description, guids=(guid,), level=level), aliases)


def _guids(port: Port) -> tuple[str | None, str | None]:
    """Those of the port and of its node."""
    device = port.device
    return (
        spell_guid(port.guid) if port.guid else None,
        spell_guid(device.guid) if device.has_node_guid else None,
    )


def _shared_name(description: str) -> Finding:
    message = f"several adapters call themselves {quoted(description)}, so that name is not used"
    return Finding("warning", "shared-name", None, message)


def _cut_short(names: list[str]) -> Finding:
    message = f"the dump is cut short: it lacks lines of {some(names)}, so hosts may be missing"
    return Finding("error", INCOMPLETE_DUMP, names[0], message, tuple(names))
