"""NUMA nodes: the links between them, and what it means to be local to one."""

from collections.abc import Iterable

from carto.cpuset import format_list
from carto.graph.model import Link, Node, NumaNodes
from carto.host import weights
from carto.host.builder.draft import Draft
from carto.host.inventory import Inventory


class Locality:
    def __init__(self, inventory: Inventory, scale: int) -> None:
        self.scale = scale
        self.memory = {node.id: node for node in sorted(inventory.memory, key=lambda n: n.id)}
        self.cpus = {
            node.id: None if node.cpus is None else node.cpus & inventory.cpus
            for node in self.memory.values()
        }
        # With numa=fake, several nodes hold the same CPU.
        self.of_cpu: dict[int, NumaNodes] = dict.fromkeys(inventory.cpus)
        for node_id, cpus in self.cpus.items():
            for cpu in cpus or ():
                self.of_cpu[cpu] = (*(self.of_cpu[cpu] or ()), node_id)
        self._domains = {*self.of_cpu.values()} | {(i,) for i, c in self.cpus.items() if c is None}
        self._local_cpus: dict[NumaNodes, str | None] = {None: None}

    def resolve(self, reported: NumaNodes) -> NumaNodes:
        """Where a device is, given the nodes that it reports."""
        known = {node_id for node_id in reported or () if node_id in self.memory}
        if not known:
            return next(iter(self._domains)) if len(self._domains) == 1 else None
        for node_id in list(known):
            if cpus := self.cpus[node_id]:
                known.update(self.of_cpu[next(iter(cpus))] or ())
        everywhere = len(self._domains) > 1 and all(known >= {*(d or ())} for d in self._domains)
        return None if everywhere and None not in self._domains else tuple(sorted(known))

    def local_cpus(self, place: NumaNodes) -> str | None:
        """The CPUs of these nodes or, if they have none, of the nearest nodes that do."""
        if place not in self._local_cpus:
            cpus = self._cpus_of(place or ())
            if place and not cpus and all(self.cpus[i] is not None for i in place):
                row = self.memory[place[0]].details.distances or {}
                row = {i: distance for i, distance in row.items() if self.cpus.get(i)}
                cpus = self._cpus_of(i for i in row if row[i] == min(row.values()))
            self._local_cpus[place] = format_list(cpus) or None
        return self._local_cpus[place]

    def attach(self, draft: Draft, name: str, place: NumaNodes, weight: int) -> None:
        """Link a node to the memory that it is local to; if unknown, to all memory alike."""
        kind = "local" if place else "unknown"
        for node_id in place or self.memory:
            draft.join(
                name, f"numa{node_id}", weight if place else weights.UNKNOWN * self.scale, kind
            )

    def root_weight(self, place: NumaNodes) -> int:
        """A root that several nodes share weighs over half a crossing, so it is no shortcut."""
        if not place or len(place) == 1:
            return weights.ROOT * self.scale
        return max(max(self.crossings(node_id, place)) for node_id in place) // 2 + 1

    def crossings(self, source: int, targets: Iterable[int]) -> list[int]:
        """The weights from one node to these."""
        row = self.memory[source].details.distances or {}
        base, unit = weights.NUMA * self.scale, weights.FIRMWARE * self.scale
        return [base + unit * (row.get(to) or self._assumed(source, to)) for to in targets]

    def _assumed(self, source: int, target: int) -> int:
        """Without a table, memory that has no CPUs is still nearest to its initiators."""
        for one, other in ((source, target), (target, source)):
            if (access := self.memory[one].details.access) and other in access.initiators:
                return weights.DEFAULT_INITIATOR_DISTANCE
        return weights.DEFAULT_FIRMWARE_DISTANCE

    def _cpus_of(self, node_ids: Iterable[int]) -> set[int]:
        return set().union(*(self.cpus[node_id] or () for node_id in node_ids))


def add_memory(draft: Draft, locality: Locality) -> None:
    names = {node_id: f"numa{node_id}" for node_id in locality.memory}
    for node_id, name in names.items():
        details, cpus = locality.memory[node_id].details, locality.cpus[node_id]
        draft.add(
            Node(
                name,
                "memory",
                (f"node{node_id}", f"mem{node_id}"),
                transit=True,
                usable=details.kind not in ("empty", "gpu"),
                cpus=None if cpus is None else format_list(cpus),
                numa=(node_id,),
                details=details,
            )
        )
        crossings = zip(names.values(), locality.crossings(node_id, names), strict=True)
        draft.links += [
            Link(name, to, weight, "numa") for to, weight in crossings if to is not name
        ]
