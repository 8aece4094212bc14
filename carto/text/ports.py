"""The table of a host's ports, as admins know it from ibdev2netdev."""

from collections.abc import Iterable, Mapping, Sequence

from carto.cpuset import format_list
from carto.graph.model import Neighbor, Node, port_details, trouble
from carto.host import networks
from carto.text.table import filled_table
from carto.text.tree_devices import abbreviate


def ports(found: Iterable[Node], gpus: Mapping[str, Sequence[Neighbor]]) -> str:
    """`gpus` are those nearest to each port."""
    header = ("NAME", "TYPE", "NETDEV", "STATE", "Gb/s", "ROLE", "NUMA", "PCI")
    rows = [(*_row(port), _gpus(gpus.get(port.name, ())), _neighbor(port)) for port in found]
    return filled_table((*header, "NEAREST GPU", "NEIGHBOR"), rows)


def _row(port: Node) -> tuple[object, ...]:
    details = port_details(port)
    visible = port.type == "ethernet" and port.name != port.pci
    return (
        port.name,
        details.protocol or port.type,
        port.name if visible else details.netdev,
        trouble(port) if details.lost else details.state,
        networks.speed(port),
        details.role,
        format_list(port.numa) if port.numa else None,
        port.pci,
    )


def _neighbor(port: Node) -> str | None:
    if (far := port_details(port).neighbor) is None:
        return None
    return f"{far.switch}[{far.port}]" if far.port else far.switch


def _gpus(nearest: Sequence[Neighbor]) -> str | None:
    if not nearest or nearest[0].path_class == "UNKNOWN":
        return None
    return f"{abbreviate((gpu.name for gpu in nearest), 1)} ({nearest[0].path_class})"
