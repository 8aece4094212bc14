"""The inside of each host: the CPUs of its slots, and their sockets, NUMA nodes and caches."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from carto.cpuset import parse_list
from carto.errors import CartoError, Infeasible, NotFound
from carto.graph.details import CacheDetails
from carto.host.host import Host
from carto.host.plan import plan
from carto.host.plan.model import cpus_of
from carto.mapping.model import HostRecords
from carto.words import some


class Seats(NamedTuple):
    """Each field has an entry for each slot of a host."""

    cpus: tuple[str, ...]
    cores: tuple[str | None, ...]
    places: tuple[tuple[int, int, int], ...]  # the socket, NUMA node and cache of the lowest CPU


def seats_of(names: Sequence[str], known: Host | HostRecords, count: int) -> list[Seats]:
    """The `count` slots of each host, from one graph for all or from its own record."""
    if isinstance(known, Host):
        return [_seats(known, count)] * len(names)
    planned: dict[Hashable, Seats] = {}
    found, unknown = [], []
    for name in names:
        try:
            record = known.record(name)
        except NotFound:
            unknown.append(name)
            continue
        # A plan avoids faulty devices, so alike hosts share one only if their faults are alike.
        if (kind := (record.hardware, record.faults)) not in planned:
            try:
                planned[kind] = _seats(record.host(), count)
            except CartoError as error:
                raise error.at(name) from None
        found.append(planned[kind])
    if unknown:
        raise Infeasible(
            f"the cluster has no record of {some(unknown)}, so the CPUs there are unknown",
            code="unknown-shape",
        )
    return found


def _seats(host: Host, count: int) -> Seats:
    ranks = plan(host, count).ranks
    cpus = tuple(map(cpus_of, ranks))
    caches = [
        (n.details.level, n) for n in host.nodes("cache") if isinstance(n.details, CacheDetails)
    ]
    last = max((level for level, _ in caches), default=0)
    socket, cache = (
        {cpu: i for i, node in enumerate(nodes, 1) for cpu in parse_list(node.cpus or "")}
        for nodes in (host.nodes("socket"), [node for level, node in caches if level == last])
    )
    places = (
        (socket.get(cpu, 0), (host.find_node(f"cpu{cpu}").numa or [0])[0], cache.get(cpu, 0))
        for cpu in (min(parse_list(own)) for own in cpus)
    )
    return Seats(cpus, tuple(rank.slots for rank in ranks), tuple(places))
