"""A host's GPUs, ports and cores, and which of them belong together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache, reduce
from itertools import chain
from operator import or_

from carto.cpuset import ranges_of
from carto.errors import BadInput, quoted
from carto.graph.model import Node, PathClass, is_management, port_details
from carto.host import networks
from carto.host.host import Host
from carto.host.plan import units
from carto.host.plan.affinity import NumaAffinity
from carto.host.plan.cores import all_cores
from carto.host.plan.nics import NicSharer
from carto.host.plan.paths import class_rank, link_grade
from carto.host.plan.ports import choose_ports, free_ports

CoreSet = int  # one bit for each core

_FEW_RANGES = 32


class Parts:
    """`nic_type` says which ports count. A GPU may also be a partition or a tile."""

    def __init__(self, host: Host, nic_type: str | None) -> None:
        self.host = host = host.remembering()
        self.units = units.free_units(host, None)
        tiles = (
            part for unit in self.units if unit.part is None for part in units.parts_of(unit.gpu)
        )
        self._units = {unit.name: unit for unit in (*self.units, *tiles)}
        ports = choose_ports(host, nic_type)
        self.ports = [port.name for port in ports]
        self._places = {name: n for n, name in enumerate([*self._units, *self.ports])}
        self._rails = _rails(host, ports)
        sharer = NicSharer(host, ports)
        self.nic_class = cache(lambda gpu: sharer.class_rank(self._units[gpu].gpu.name))
        self.nearest = {name: sharer.nearest(unit.gpu.name) for name, unit in self._units.items()}
        self._users = Counter(self.nearest[unit.name] for unit in self.units)

        self._cores = all_cores(host, None)
        self.all_cores: CoreSet = (1 << len(self._cores)) - 1
        self._affinity = affinity = NumaAffinity(host, self._cores, None)
        self._nodes = {
            place: sum(1 << core.position for core in cores)
            for place, cores in affinity.cores.items()
        }
        self.local = {
            name: sum(map(self._nodes.__getitem__, affinity.of_gpu(name))) if self._cores else 0
            for name in self._units
        }
        self.areas: dict[tuple[str, ...], CoreSet] = defaultdict(int)  # by their nearest ports
        for place, cores in self._nodes.items():
            self.areas[sharer.nearest(affinity.cpu(place))] |= cores
        bits = {cpu: 1 << core.position for core in self._cores for cpu in core.threads}
        self._core_of = [bits.get(cpu, 0) for cpu in range(max(bits, default=0) + 1)]
        self.link = cache(self._link)
        self.cores_of = lru_cache(4096)(self._cores_of)
        self.gpus_of = lru_cache(256)(self._gpus_of)
        self.ports_of = lru_cache(256)(self._ports_of)
        self.neighbors = cache(self._neighbors)

    def in_order(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(set(names), key=self._places.__getitem__))

    def is_partition(self, gpu: str) -> bool:
        return self._units[gpu].part is not None

    def block(self, gpus: Iterable[str]) -> int:
        """0 for one GPU, 1 within an aligned pair, 2 within four... Boards are built that way."""
        places = list(map(self._places.__getitem__, gpus))
        return (min(places) ^ max(places)).bit_length()

    def rails(self, ports: Iterable[str]) -> tuple[object, ...]:
        """Equal on hosts that have as many rails, and use the same ones."""
        return len(self._rails), *sorted(self._rails.index(p) for p in ports if p in self._rails)

    def share(self, ports: tuple[str, ...], gpus: int) -> int:
        """How many of these ports go with so many of the GPUs to which they are nearest."""
        return min(-(-gpus * len(ports) // self._users[ports]), len(ports))

    def own_ports(self, gpu: str) -> tuple[str, ...]:
        """Its share, if the GPUs take their nearest ports in turn."""
        ports = self.nearest[gpu]
        before = [u for u in self.units if self._places[u.name] < self._places[gpu]]
        turn = sum(self.nearest[unit.name] == ports for unit in before) % self._users[ports]
        return ports[turn * len(ports) // self._users[ports] :][: self.share(ports, 1)]

    def cores_within(self, gpu: str, farthest: PathClass) -> CoreSet:
        route, allowed = self._affinity.route, class_rank(farthest)
        nodes = self._nodes.items()
        return sum(own for at, own in nodes if class_rank(route(gpu, at).path_class) <= allowed)

    def cpus_of(self, cores: CoreSet) -> list[int] | None:
        if cores == self.all_cores:
            return None
        return [cpu for core in self._cores if cores >> core.position & 1 for cpu in core.cpus]

    def _cores_of(self, cpus: str) -> CoreSet:
        """Those that have any of these CPUs. Lists differ far more than their ranges do."""
        if 0 < cpus.count(",") < _FEW_RANGES:
            return reduce(or_, map(self.cores_of, cpus.split(",")))
        own = (self._core_of[run.start : run.stop] for run in ranges_of(cpus))
        return reduce(or_, chain.from_iterable(own), 0)

    def _gpus_of(self, name: str) -> list[str]:
        """Those that a job has if it has this one: a GPU with its parts, or a part and its GPU."""
        taken = units.named(self.host, name)
        return [
            own.name
            for own in self._units.values()
            for unit in taken
            if own.gpu.name == unit.gpu.name
            and (own.part == unit.part or None in (own.part, unit.part))
        ]

    def _ports_of(self, name: str) -> list[str]:
        """Those that use this one's wire, as an RDMA port does its netdev's."""
        if not (found := free_ports(self.host, [name])):
            raise BadInput(f"nics: {quoted(name)} is not a port")
        wires = {view for port in found for view in networks.views(self.host.find_node(port))}
        return [port for port in self.ports if wires & networks.views(self.host.find_node(port))]

    def _link(self, one: str, other: str) -> tuple[int, float]:
        return link_grade(
            self.host.distance(self._units[one].gpu.name, self._units[other].gpu.name)
        )

    def _neighbors(self, gpu: str) -> list[str]:
        """The other GPUs that a larger job would most like to have with this one."""
        apart = {
            other: (
                self.link(gpu, other),
                self.nearest[gpu] != self.nearest[other],
                self.block([gpu, other]),
            )
            for other in self._units
            if other != gpu
        }
        least = min(apart.values(), default=None)
        return [other for other in apart if apart[other] == least]


def _rails(host: Host, ports: Sequence[Node]) -> list[str]:
    """A port that is down keeps its place among these, so that the others keep their rails."""
    names, kinds = {p.name for p in ports}, {(p.type, port_details(p).role) for p in ports}
    wired = networks.distinct([port for port in host.nodes("nic") if not is_management(port)])
    return [
        port.name
        for port in wired
        if port.name in names or (not port.usable and (port.type, port_details(port).role) in kinds)
    ]
