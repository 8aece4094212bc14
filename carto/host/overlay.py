"""Giving a guest the PCI switches and NUMA locality that its vendor's topology file describes."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from carto.cpuset import format_list
from carto.errors import BadInput
from carto.graph.details import PcieLink
from carto.host import pcie
from carto.host.inventory import Inventory, PciFunction
from carto.host.pci_types import BRIDGE_CLASS, device_type
from carto.host.warning import HostWarning
from carto.words import some

_Locality = tuple[tuple[int, ...] | None, frozenset[int] | None]  # a function's numa and cpus


def overlaid(guest: Inventory, overlay: Inventory) -> Inventory:
    """The guest keeps its devices, CPUs and memory. Only their places and links change."""
    own = {function.address: function for function in guest.pci}
    devices = [function for function in overlay.pci if not function.whole_switch]
    matched = {f.address: f for f in devices if f.address in own and _fits(own[f.address], f)}
    _check_same_machine(own, devices, matched)
    warnings = []
    if unmatched := [f.address for f in devices if f.address not in matched]:
        warnings.append(
            HostWarning(
                "overlay-unmatched",
                f"{len(unmatched)} of the overlay's {len(devices)} devices match "
                f"nothing here: {some(unmatched, 64)}",
            )
        )
    localities = _localities(guest, overlay, warnings)

    tree = {address: replace(function) for address, function in own.items()}
    placed = _move_under_switches(tree, _with_siblings(matched, own), overlay)
    for function in tree.values():
        lineage = _lineage(tree, function.address)
        function.root = tree[lineage[-1]].root
        known = next((placed[address] for address in lineage if address in placed), None)
        if known and known.numa and known.numa[0] in localities:
            function.numa, function.cpus = localities[known.numa[0]]
    return replace(guest, pci=list(tree.values()), warnings=guest.warnings + warnings)


def _move_under_switches(
    tree: dict[str, PciFunction], records: Iterable[tuple[str, PciFunction]], overlay: Inventory
) -> dict[str, PciFunction]:
    """Change `tree`, and return the overlay's record for each of its functions that has one."""
    listed = {function.address: function for function in overlay.pci}
    placed: dict[str, PciFunction] = {}
    for address, record in records:
        # A guest may hide a card's link or make up a slower one, which the vendor then corrects.
        if _supported_gbps(record) > _supported_gbps(tree[address]):
            tree[address].details = replace(tree[address].details, link=record.details.link)
        while address not in placed:
            placed[address] = record
            if not (switch := listed.get(record.parent or "")):
                break
            above = _switch_in(tree, switch)
            # A guest may show a switch and hide only its locality. Then its own tree is better.
            if above not in _lineage(tree, address) and address not in _lineage(tree, above):
                tree[address].parent = above
            address, record = above, switch
    return placed


def _fits(function: PciFunction, record: PciFunction) -> bool:
    """The file of another instance type may have a GPU where this guest has a drive."""
    here, there = device_type(function.details), device_type(record.details)
    if not function.details.pci_class:
        return True
    if not record.details.pci_class:  # NCCL's files list only GPUs and NICs
        return here in ("gpu", "ethernet", "infiniband")
    return here == there or {here, there} == {"ethernet", "infiniband"}


def _supported_gbps(function: PciFunction) -> float:
    """The most that its link carries, so that a degraded link is not taken for a made-up one."""
    link = function.details.link or PcieLink()
    return pcie.bandwidth_gbps(*pcie.at_most(link)) or link.bandwidth_gbps or 0


def _check_same_machine(
    own: Mapping[str, PciFunction], devices: list[PciFunction], matched: Mapping[str, PciFunction]
) -> None:
    """Refuse another machine's file. A guest that only lacks some of its cards may use it."""
    if not devices:
        raise BadInput("the overlay lists no PCI device, so it would change nothing")
    advice = "use the file of this instance type, or no overlay"
    unmatched = [record for record in devices if record.address not in matched]
    if not matched:
        addresses = some([record.address for record in unmatched])
        raise BadInput(f"none of the overlay's devices ({addresses}) is on this machine; {advice}")
    for record in unmatched:
        if record.address in own and record.details.pci_class != BRIDGE_CLASS:
            kind = device_type(own[record.address].details) or "another device"
            raise BadInput(
                f"the overlay has {device_type(record.details) or 'a GPU or NIC'} at "
                f"{record.address}, where this machine has {kind}; {advice}"
            )
    placed = dict(_with_siblings(matched, own))
    for kind in ("gpu", "infiniband"):
        absent = _addresses(unmatched, kind)
        unlisted = [a for a in _addresses(own.values(), kind) if a not in placed]
        # Files leave out storage NICs, so an unlisted NIC beside a lost one proves nothing.
        if kind == "infiniband" and _addresses(matched.values(), kind):
            continue
        if absent and unlisted:
            raise BadInput(
                f"the overlay has {kind} at {some(absent)}, but this machine has it at "
                f"{some(unlisted)}; {advice}"
            )


def _addresses(functions: Iterable[PciFunction], kind: str) -> list[str]:
    return [function.address for function in functions if device_type(function.details) == kind]


def _with_siblings(
    matched: Mapping[str, PciFunction], own: Mapping[str, PciFunction]
) -> Iterator[tuple[str, PciFunction]]:
    """NCCL lists a card by its first function. The other and virtual functions go with it."""
    for address, function in own.items():
        physical = function.details.physical_function or address
        record = matched.get(address) or matched.get(physical)
        first = own.get(physical[:-1] + "0")
        if (
            not record
            and first
            and first.details.device_id == own.get(physical, function).details.device_id
        ):
            record = matched.get(first.address)
        if record:
            yield address, record


def _switch_in(tree: dict[str, PciFunction], switch: PciFunction) -> str:
    """The switch's address in the tree. A made-up one must not be taken for a device's."""
    address = switch.address
    if address in tree and tree[address].details.pci_class not in (BRIDGE_CLASS, None):
        address = "ffff" + address[-8:]
    if address not in tree:
        tree[address] = replace(switch, address=address, parent=None)
    return address


def _lineage(tree: Mapping[str, PciFunction], address: str) -> list[str]:
    """The function and the bridges above it."""
    lineage = [address]
    while (parent := tree[lineage[-1]].parent) and parent in tree and parent not in lineage:
        lineage.append(parent)
    return lineage


def _localities(
    guest: Inventory, overlay: Inventory, warnings: list[HostWarning]
) -> dict[int, _Locality]:
    """What each of the overlay's nodes means here. Nodes that a guest lacks are not made up."""
    here = {node.id: node.cpus for node in guest.memory}
    near = {node.id: (node.cpus or frozenset()) & guest.cpus for node in overlay.memory}
    if missing := near.keys() - here.keys():
        warnings.append(
            HostWarning(
                "overlay-mismatch",
                f"the overlay's NUMA nodes {format_list(missing)} do not exist "
                "here, so it places devices only by the CPUs that it lists",
            )
        )
        return {
            node_id: (tuple(sorted(i for i in here if cpus & (here[i] or set()))), cpus)
            for node_id, cpus in near.items()
            if cpus
        }
    if other := [i for i, cpus in near.items() if here[i] and not cpus <= (here[i] or cpus)]:
        warnings.append(
            HostWarning(
                "overlay-mismatch",
                f"the overlay gives NUMA nodes {format_list(other)} other CPUs "
                "than they have here; its node numbers are used, and its CPUs are not",
            )
        )
    return {node_id: ((node_id,), None) for node_id in near}
