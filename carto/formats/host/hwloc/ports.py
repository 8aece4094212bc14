"""Network ports. hwloc records no link layer, so it is inferred from addresses and PCI classes."""

import re
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from carto.budget import Budget
from carto.formats.host.hwloc.objects import infos
from carto.formats.host.xml_tree import Element
from carto.formats.values import label
from carto.graph.details import PortDetails
from carto.graph.names import guid, port_guid
from carto.host.inventory import PciFunction, Port
from carto.host.pci_types import device_type, rdma_protocol

MAX_PAIRS = 1 << 20  # any interface of a card may belong to any of its RDMA ports

_PORT_FACT = re.compile(r"Port([0-9]{1,3})(?:State|LID|GID)")
_STATES = {"1": "down", "2": "init", "3": "armed", "4": "active", "5": "active_defer"}
_MAC_LENGTH = len("00:11:22:33:44:55")


class _Netdev(Struct):
    name: str
    address: str
    port: str | None  # the number of its RDMA port
    is_ipoib: bool


def ports_of(
    netdevs: list[Element], rdma_devices: list[Element], card: PciFunction | None
) -> list[Port]:
    """The ports of one PCI function, or those that have none."""
    is_infiniband = card is not None and device_type(card.details) == "infiniband"
    interfaces = [_netdev(element, is_infiniband) for element in netdevs]
    ports, pairs = [], Budget(MAX_PAIRS, "a card's RDMA ports times its interfaces is past {}")
    for device in rdma_devices:
        for port in _rdma_ports(device, interfaces, is_infiniband):
            pairs.spend(len(interfaces))
            ports.append(port)
    aliases = {alias for port in ports for alias in port.aliases}
    for netdev in interfaces:
        if netdev.is_ipoib and netdev.name not in aliases:
            own_guid = port_guid(netdev.address)
            details = PortDetails(link_layer="infiniband", guid=own_guid, netdev=netdev.name)
            ports.append(Port(name=netdev.name, type="infiniband", details=details))
        elif not netdev.is_ipoib and not netdev.name.startswith(("wl", "bxi")):
            details = PortDetails(mac=netdev.address or None)
            ports.append(Port(name=netdev.name, type="ethernet", details=details))
    return [replace(port, functions=(card.address,)) for port in ports] if card else ports


def _netdev(element: Element, card_is_infiniband: bool) -> _Netdev:
    facts = infos(element)
    address = facts.get("Address", "").lower()
    is_ipoib = len(address) > _MAC_LENGTH if address else card_is_infiniband
    return _Netdev(element.required("name", label), address, facts.get("Port"), is_ipoib)


def _rdma_ports(
    device: Element, interfaces: list[_Netdev], card_is_infiniband: bool
) -> Iterator[Port]:
    name, facts = device.required("name", label), infos(device)
    numbers = _port_numbers(facts)
    node_guid = _node_guid(facts)
    for number in numbers:
        gid = facts.get(f"Port{number}GID0", "")[-19:]
        own = _netdevs_of_port(interfaces, gid, number if len(numbers) > 1 else None)
        has_lid = facts.get(f"Port{number}LID", "").strip("0x") != ""
        is_infiniband = own[0].is_ipoib if own else card_is_infiniband or has_lid
        details = PortDetails(
            state=_STATES.get(facts.get(f"Port{number}State", "")),
            link_layer="infiniband" if is_infiniband else "ethernet" if own else None,
            protocol=rdma_protocol(name, is_infiniband),
            guid=port_guid(gid) if is_infiniband else None,
            node_guid=node_guid,
            netdev=own[0].name if own else None,
        )
        aliases = [netdev.name for netdev in own if netdev.is_ipoib]
        if node_guid and len(numbers) == 1:
            aliases.append(node_guid)
        type = "infiniband" if is_infiniband else "rdma"
        yield Port(name=f"{name}:{number}", type=type, aliases=tuple(aliases), details=details)


def _port_numbers(facts: dict[str, str]) -> list[str]:
    return sorted({match[1] for key in facts if (match := _PORT_FACT.match(key))}) or ["1"]


def _node_guid(facts: dict[str, str]) -> str | None:
    found = guid(facts.get("NodeGUID", ""))
    return found if found and found.strip("0:") else None


def _netdevs_of_port(interfaces: list[_Netdev], gid: str, number: str | None) -> list[_Netdev]:
    """`number` is None for a device's only port, to which all interfaces belong."""
    # Old kernels give every interface the same port number, but its address ends in the GUID.
    digits = gid.replace(":", "")
    by_guid = [n for n in interfaces if gid and n.address.replace(":", "")[-16:] == digits]
    return by_guid or [n for n in interfaces if number is None or n.port == number]
