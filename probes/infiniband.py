"""InfiniBand and other RDMA ports, from /sys/class/infiniband."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from carto.files import printable
from carto.graph.details import PortDetails
from carto.graph.names import guid, port_guid
from carto.host.inventory import Port
from carto.probes.ethernet import Interface, Interfaces
from carto.probes.pci import PciBus
from carto.probes.source.base import Source

RDMA = "sys/class/infiniband"


def rdma_ports(
    source: Source, bus: PciBus, interfaces: Interfaces, ethernet: Sequence[Port]
) -> list[Port]:
    bonds = {port.name: port for port in ethernet if port.details.members}
    bonds |= {member: bond for bond in bonds.values() for member in bond.details.members}
    netdevs: dict[tuple[str, ...], list[Port]] = {}
    for port in ethernet:
        netdevs.setdefault(port.functions, []).append(port)
    ports = []
    speeds = {port.name: port.details.speed_gbps for port in ethernet}
    for name, folder in bus.class_members(RDMA).items():
        for port in _device_ports(source, bus, name, folder):
            details = port.details
            beside = netdevs.get(port.functions, []) if port.functions else []
            if port.type == "rdma" and not details.netdev and len(beside) == 1:
                port.details = details = replace(details, netdev=beside[0].name)
            if details.software:  # its `rate` is made up
                port.details = replace(details, speed_gbps=speeds.get(details.netdev or ""))
            bond = bonds.get(details.netdev or "")
            # A card that bonds in hardware may name a member as its netdev.
            if bond and (bond.name == details.netdev or "bond" in name):
                _take_bond(port, bond)
            port.functions = port.functions or interfaces.functions(details.netdev)
            ports.append(port)
    return ports + list(_match_ipoib(source, interfaces, ports))


def _device_ports(source: Source, bus: PciBus, name: str, folder: str) -> Iterator[Port]:
    numbers = source.numbered(f"{folder}/ports", "")
    if not numbers:
        source.warn("unreadable", f"/{RDMA}/{name} shows no ports")
        return
    function = bus.carrier(source.resolve(f"{folder}/device")) or bus.carrier(folder)
    driver = bus.functions[function].details.driver if function else None
    node_type = _word(source.read(f"{folder}/node_type"))
    node_guid = guid(source.read(f"{folder}/node_guid") or "")
    parent = source.read(f"{folder}/parent")  # the netdev under a soft-RoCE or soft-iWARP device
    for number in numbers:
        port = f"{folder}/ports/{number}"
        link_layer = _word(source.read(f"{port}/link_layer", may_stall=True))
        is_infiniband = link_layer == "infiniband"
        physical_state = _word(source.read(f"{port}/phys_state", may_stall=True))
        gid = source.read(f"{port}/gids/0", optional=True) if is_infiniband else None
        details = PortDetails(
            state=_word(source.read(f"{port}/state", may_stall=True)),
            enabled=physical_state != "disabled" if physical_state and is_infiniband else None,
            speed_gbps=source.parse(f"{port}/rate", _rate, may_stall=True),
            link_layer=link_layer,
            protocol=_protocol(link_layer, node_type, driver or name),
            guid=port_guid(gid or ""),
            node_guid=node_guid,
            netdev=parent or source.read(f"{port}/gid_attrs/ndevs/0", optional=True) or None,
            software=not function and ("/virtual/" in folder or bool(parent)),
        )
        yield Port(
            name=f"{printable(name)}:{number}",
            type="infiniband" if is_infiniband else "rdma",
            functions=(function,) if function else (),
            aliases=(node_guid,) if node_guid and len(numbers) == 1 else (),
            details=details,
        )


def _take_bond(port: Port, bond: Port) -> None:
    """The `rate` of an RDMA device over a bond is one member's, or made up."""
    port.functions = bond.functions
    port.details = replace(
        port.details,
        netdev=bond.name,
        members=bond.details.members,
        bond_mode=bond.details.bond_mode,
        speed_gbps=bond.details.speed_gbps or port.details.speed_gbps,
        flow_gbps=bond.details.flow_gbps or port.details.speed_gbps,
    )


def _match_ipoib(source: Source, interfaces: Interfaces, ports: Sequence[Port]) -> Iterator[Port]:
    """Make each IPoIB interface an alias of its port. Yields those whose port is not visible."""
    by_guid = {port.details.guid: port for port in ports if port.details.guid}
    by_number = {(port.functions, port.name.rpartition(":")[2]): port for port in ports}
    for interface in interfaces.by_name.values():
        if not interface.is_ipoib:
            continue
        own_guid = port_guid(source.read(f"{interface.folder}/address") or "")
        functions = (interface.function,) if interface.function else ()
        port = by_guid.get(own_guid or "")
        if not port and functions:
            port = by_number.get((functions, _port_number(source, interface)))
        if port:
            port.aliases += (interface.name,)
            if not port.details.netdev and not interface.is_bond:
                mtu = source.number(f"{interface.folder}/mtu")
                port.details = replace(port.details, netdev=interface.name, mtu=mtu)
        elif functions:
            details = replace(interfaces.details(interface), guid=own_guid, netdev=interface.name)
            yield Port(name=interface.name, type="infiniband", functions=functions, details=details)


def _port_number(source: Source, interface: Interface) -> str:
    index = source.number(f"{interface.folder}/dev_port")
    old_index = source.parse(f"{interface.folder}/dev_id", lambda text: int(text, 16))
    return str((index or old_index or 0) + 1)


def _word(text: str | None) -> str | None:
    """`active` from `4: ACTIVE`."""
    word = (text or "").rpartition(":")[2].strip().lower()
    return word if word not in ("", "unknown", "<unknown>") else None


def _rate(text: str) -> float | None:
    gbps = float(text.partition(" ")[0])
    return gbps if 0 < gbps < 1e6 else None


def _protocol(link_layer: str | None, node_type: str | None, driver: str) -> str | None:
    if link_layer == "infiniband":
        return "omni-path" if driver.startswith("hfi1") else "infiniband"
    if driver.startswith(("efa", "rdmap")):
        return "efa"
    if node_type == "rnic":
        return "iwarp"
    return "roce" if link_layer == "ethernet" and node_type in ("ca", None) else None
