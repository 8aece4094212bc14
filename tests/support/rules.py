"""The six distance rules of docs/model.md, checked from a graph's JSON export."""

import heapq
from collections import defaultdict

import msgspec

from carto.cpuset import parse_list

DEVICES = {"ethernet", "infiniband", "rdma", "gpu", "accelerator", "nvme"}
DEVICE_CLASSES = ["NVL", "PIX", "PXB", "PHB", "NODE", "SYS"]


def shortest_paths(export, source):
    """Dijkstra over the export, sharing no code with carto."""
    transit = {node["name"] for node in export["nodes"] if node["transit"]}
    out = defaultdict(list)
    for link in export["links"]:
        out[link["from"]].append((link["weight"], link["to"]))
    found, queue = {}, [(0, source)]
    while queue:
        distance, node = heapq.heappop(queue)
        if node not in found:
            found[node] = distance
            if node == source or node in transit:
                for weight, target in out[node]:
                    heapq.heappush(queue, (distance + weight, target))
    return found


def spread(items, count):
    return items[:: max(1, len(items) // count)]


def assert_ranks_agree(pairs):
    """Each pair is (expected rank, distance): smaller is nearer, equal is equal."""
    by_rank = defaultdict(set)
    for rank, distance in pairs:
        by_rank[rank].add(distance)
    ordered = [by_rank[rank] for rank in sorted(by_rank)]
    assert all(len(distances) == 1 for distances in ordered), by_rank
    assert_rising(ordered)


def assert_rising(groups):
    groups = [group for group in groups if group]
    for nearer, farther in zip(groups, groups[1:], strict=False):  # noqa: RUF007
        assert max(nearer) < min(farther), (nearer, farther)


def assert_matches_export(host, sources):
    export = msgspec.to_builtins(host.graph())
    for source in sources:
        expected = shortest_paths(export, source)
        entries = host.distances(source)
        assert {e.name: e.distance for e in entries if e.distance is not None} | {
            source: 0
        } == expected
        for entry in spread(entries, 25):
            route = host.distance(source, entry.name)
            assert (route.distance, route.path_class, route.bandwidth_gbps) == (
                entry.distance,
                entry.path_class,
                entry.bandwidth_gbps,
            )
            assert all(host.find_node(name).transit for name in route.path[1:-1])


def assert_rules(host):
    cpus, memory = host.nodes("cpu"), host.nodes("memory")
    devices = [node for node in host.nodes() if node.type in DEVICES]
    assert_matches_export(host, [node.name for node in spread(host.nodes(), 12)])
    for cpu in spread(cpus, 10):
        if cpu.numa:
            _check_from_cpu(host, cpu, cpus, memory)
    for start in spread(cpus, 10) + spread(memory, 10):  # rule 3
        if start.numa:
            far = {entry.name: entry.distance for entry in host.distances(start.name)}
            placed = [device for device in devices if device.numa]
            assert_rising(
                [
                    [far[d.name] for d in placed if bool({*d.numa} & {*start.numa}) == local]
                    for local in (True, False)
                ]
            )
    by_class = defaultdict(list)  # rule 4
    for device in spread(devices, 40):
        for entry in host.distances(device.name, ",".join(DEVICES)):
            by_class[entry.path_class].append(entry.distance)
    assert by_class.keys() <= {*DEVICE_CLASSES, "UNKNOWN"}
    assert_rising([by_class[name] for name in DEVICE_CLASSES])
    assert not any(node.transit for node in cpus + devices)  # rule 5
    for device in devices:  # rule 6
        if device.numa is None and not getattr(device.details, "members", None):
            entries = host.distances(device.name, "cpu")
            assert {entry.path_class for entry in entries} <= {"UNKNOWN"}
            assert len({e.distance for e in entries if host.find_node(e.name).numa}) <= 1


def _check_from_cpu(host, cpu, cpus, memory):
    far = {entry.name: entry.distance for entry in host.distances(cpu.name)}
    row = host.find_node(f"numa{cpu.numa[0]}").details.distances
    if row:  # rule 1
        assert_ranks_agree((row[node.numa[0]], far[node.name]) for node in memory)
    number = int(cpu.cpus)  # rule 2
    others = {int(other.cpus): other for other in cpus if other is not cpu and other.numa}
    local = {n for n, other in others.items() if other.numa == cpu.numa}
    tiers = []
    for type in ("core", "cache"):
        groups = (parse_list(node.cpus) for node in host.nodes(type))
        tiers.append(local & set().union(*(group for group in groups if number in group)))
    core, cache = tiers
    ordered = (core, cache - core, local - cache - core, others.keys() - local)
    assert_rising([[far[f"cpu{n}"] for n in tier] for tier in ordered])
    if row:
        assert_ranks_agree((row[others[n].numa[0]], far[f"cpu{n}"]) for n in ordered[-1])
