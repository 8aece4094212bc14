"""From a device on one host, through the fabric, to a device on another."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import TYPE_CHECKING, Annotated
from weakref import WeakKeyDictionary

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from carto.cluster.cluster import Cluster
from carto.cluster.neighbors import LldpFabric
from carto.cluster.records import Record
from carto.fabric.cabling import Adapter, narrowest
from carto.graph.model import (
    NVSWITCH_NODE,
    Bandwidth,
    Node,
    PathClass,
    Route,
    gpu_details,
    is_management,
    port_details,
)
from carto.host.attachments import job_ports
from carto.host.host import Host
from carto.host.networks import flow_rate
from carto.host.plan.ports import choose_ports

if TYPE_CHECKING:
    from carto.fabric.fabric import Fabric

MAX_PORTS = 16  # of each host, the nearest this many are tried

_places: "WeakKeyDictionary[Fabric, WeakKeyDictionary[Record, str]]" = WeakKeyDictionary()


class Crossing(Struct, frozen=True):
    """The way between two hosts, or between devices on them."""

    source: Annotated[str, Meta(examples=["n01/gpu0"])] = field(name="from")
    target: Annotated[str, Meta(examples=["n05/gpu3"])] = field(name="to")
    distance: Annotated[
        int | None, Meta(description="Cables of the fabric; null if no way is known")
    ] = None
    bandwidth_gbps: Bandwidth = None
    path: Annotated[list[str], Meta(description="HOST/NODE within hosts, and switches")] = []
    leaving: Annotated[Route | None, Meta(description="From the first device to its port")] = None
    arriving: Annotated[Route | None, Meta(description="From the last port to its device")] = None
    stale: Annotated[list[str], Meta(description="The ends' hosts that stopped reporting")] = []
    path_class: Annotated[
        PathClass | None, Meta(description="Within a host, or NVL within an NVLink domain")
    ] = field(name="class", default=None)


class _Uplink(Struct, frozen=True):
    """One way for a host or its device to reach the fabric."""

    end: Adapter | str
    port: Node | None = None
    inside: Route | None = None


def on_fabric(cluster: Cluster, fabric: "Fabric", records: Iterable[Record]) -> list[str | None]:
    """The fabric's name for each host, found by GUID, or else by name."""
    places = _places.setdefault(fabric, WeakKeyDictionary())
    names = []
    for record in records:
        if record in cluster.copies:  # its GUIDs prove nothing
            name = node.name if (node := fabric.find_host(record.name)) else None
        elif (name := places.get(record)) is None:
            node = fabric.find_host(record.name, record.guids)
            name = places[record] = node.name if node else ""
        names.append(name or None)
    return names


def cross(cluster: Cluster, fabric: "Fabric | None", source: str, target: str) -> Crossing:
    """Each end is HOST or HOST/NODE. Traffic takes the ports nearest to the devices."""
    ends = _end(cluster, source), _end(cluster, target)
    hosts = dict.fromkeys(record.name for record, _ in ends)
    stale = [name for name in hosts if name in cluster.stale]
    return replace(_best_way(cluster, fabric, *ends), stale=stale)


def _best_way(
    cluster: Cluster,
    fabric: "Fabric | None",
    origin: tuple[Record, Node | None],
    destination: tuple[Record, Node | None],
) -> Crossing:
    (first, start), (last, goal) = origin, destination
    source, target = _full_name(first, start), _full_name(last, goal)
    if first is last:
        if start is None or goal is None:
            return Crossing(source, target, 0, None, list(dict.fromkeys([source, target])))
        route = first.host().distance(start.name, goal.name)
        cables = None if route.distance is None else 0
        path, gbps = _within(first, route), route.bandwidth_gbps
        return Crossing(source, target, cables, gbps, path, route, path_class=route.path_class)
    if first.nvlink_domain and first.nvlink_domain == last.nvlink_domain:
        up, down = _to_domain(first, start), _to_domain(last, goal)
        if up and down:
            return _over_nvlink(first, up, last, down)
    if fabric is None:
        return Crossing(source, target)
    here, there = on_fabric(cluster, fabric, [first, last])
    if here is None or there is None:
        return Crossing(source, target)
    uplinks = (
        _uplinks(fabric, first, here, start, leaving=True),
        _uplinks(fabric, last, there, goal, leaving=False),
    )
    ways = []
    for out, into in product(*uplinks):
        between = fabric.between(out.end, into.end)
        if not between.distance:  # 0 puts both hosts in one place, so a record is wrong
            continue
        widths = [r.bandwidth_gbps for r in (out.inside, between, into.inside) if r]
        widths += [flow_rate(way.port) for way in (out, into) if way.port]
        path = [*_within(first, out.inside), *between.path[1:-1], *_within(last, into.inside)]
        gbps = narrowest(widths)
        ways.append(Crossing(source, target, between.distance, gbps, path, out.inside, into.inside))
    return min(ways, key=_cost, default=Crossing(source, target))


def _to_domain(record: Record, gpu: Node | None) -> Route | None:
    """A GPU's way into its host's NVLink domain. None for what is known to have none."""
    if gpu is None or gpu.type != "gpu" or not gpu.usable:
        return None
    details, host = gpu_details(gpu), record.host()
    if details.in_nvlink_domain is False or details.mig or details.link_counts == {}:
        return None
    if NVSWITCH_NODE in host and (route := host.distance(gpu, NVSWITCH_NODE)).path:
        return route
    return Route(gpu.name, gpu.name, 0, "SELF", None, [gpu.name])


def _over_nvlink(first: Record, out: Route, last: Record, into: Route) -> Crossing:
    arriving = last.host().distance(into.target, into.source)
    gbps = narrowest([out.bandwidth_gbps, arriving.bandwidth_gbps])
    path = [*_within(first, out), *_within(last, arriving)]
    return Crossing(path[0], path[-1], 0, gbps, path, out, arriving, path_class="NVL")


def _end(cluster: Cluster, name: str) -> tuple[Record, Node | None]:
    host, _, device = name.partition("/")
    record = cluster.record(host)
    return record, record.host().find_node(device) if device else None


def _full_name(record: Record, node: Node | None) -> str:
    return f"{record.name}/{node.name}" if node else record.name


def _within(record: Record, route: Route | None) -> list[str]:
    return [f"{record.name}/{name}" for name in route.path] if route else [record.name]


def _uplinks(
    fabric: "Fabric", record: Record, place: str, node: Node | None, *, leaving: bool
) -> list[_Uplink]:
    host = record.host()
    uplinks = []
    attached = (
        _heard(fabric, record, node)
        if isinstance(fabric, LldpFabric)
        else _attached(fabric, place, host, node)
    )
    for end, port in attached:
        if node is None or port is None:
            uplinks.append(_Uplink(end, port))
            continue
        ends = (node.name, port.name) if leaving else (port.name, node.name)
        if (inside := host.distance(*ends)).distance is not None:
            uplinks.append(_Uplink(end, port, inside))
    return sorted(uplinks, key=lambda way: _weight(way.inside))[:MAX_PORTS]


def _attached(
    fabric: "Fabric", place: str, host: Host, node: Node | None
) -> Iterator[tuple[Adapter | str, Node | None]]:
    """The working ports that lead to the fabric. An end that is a port uses no other."""
    nics = [port for port in host.nodes("nic") if port == node or not is_management(port)]
    ports = [node] if node and node in nics else nics
    if adapters := _adapters(fabric, place, nics):
        yield from ((adapters[p.name], p) for p in ports if p.usable and p.name in adapters)
        return
    if fabric.cabling.adapters:  # a dump of InfiniBand, which no other port can join
        ports = [port for port in ports if port.type == "infiniband"]
    elif ports is nics:
        ports = choose_ports(host, None) or nics
    if not ports and node not in nics:  # the record shows no such port, but the fabric does
        yield place, None
    yield from ((place, port) for port in ports if port.usable)


def _adapters(fabric: "Fabric", place: str, ports: list[Node]) -> dict[str, Adapter]:
    """By the port's name. Empty unless the fabric has one of them on this very host."""
    guids = ((p.name, port_details(p).guid, port_details(p).node_guid) for p in ports)
    found = {name: adapter for name, *own in guids if (adapter := fabric.find_adapter(*own))}
    return found if any(adapter.host == place for adapter in found.values()) else {}


def _heard(
    fabric: LldpFabric, record: Record, node: Node | None
) -> Iterator[tuple[Adapter | str, Node | None]]:
    """Only the nearest ports count: a known way through a farther one is not the way taken."""
    if node is None:
        yield record.name, None
        return
    host = record.host()
    ports = [node] if node in (nics := host.nodes("nic")) else job_ports(nics)
    routes = {port.name: host.distance(node, port) for port in ports if port.usable}
    least = min((r.distance for r in routes.values() if r.distance is not None), default=None)
    for port, cable in product(ports, record.attachments):
        is_nearest = port.name in routes and routes[port.name].distance == least
        if is_nearest and cable.carries(port) and (end := fabric.adapter(record.name, cable.end)):
            yield end, port


def _weight(route: Route | None) -> int:
    return (route.distance or 0) if route else 0


def _cost(way: Crossing) -> tuple[float, ...]:
    inside = _weight(way.leaving) + _weight(way.arriving)
    return inside, way.distance or 0, -(way.bandwidth_gbps or 0)
