"""What each port is for. docs/ports.md gives the evidence and its order.

Ports are judged by their kind of card, so that one which is down or slow keeps its role.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from math import inf

from msgspec.structs import replace

from carto.graph.details import Role
from carto.graph.model import Node, pci_details, port_details
from carto.host import networks
from carto.host.builder.draft import Draft
from carto.host.builder.pci_tree import PciTree
from carto.host.inventory import Inventory
from carto.host.pci_types import model_of
from carto.host.rank_devices import rank_devices

_SLINGSHOT = ("17db:0501", "1590:0371")
_ONLY_FOR_JOBS = (*_SLINGSHOT, "1d0f:efa")
_SLOWEST_RAIL_GBPS = 100
# BlueField, Pensando and Intel's IPU. The same ids are also sold as cards for jobs.
_DPUS = ("15b3:a2d", "1dd8:100", "8086:1452")
_POLLARA = "1dd8:5201"
_DPU_BOARDS = {f"MT_000000{n}" for n in ("0883", "0884", "0964", "0965", "1188", "1875")}
_SUPERNIC_BOARDS = {f"MT_000000{n}" for n in ("0966", "0967", "1010", "1011", "1069", "1070")}
# The ConnectX-7 through which an HGX B200 or B300 board's NVSwitches are managed.
_SWITCH_MANAGER_BOARDS = {"MT_0000001121", "NVD0000000079"}
_SWITCH_MANAGER, _SWITCH_MANAGER_SUBSYSTEM = "15b3:1021", "15b3:0087"
_HGX_BLACKWELL = ("10de:290", "10de:318")
_AZURE_BENEATH = "mlx5_an"  # the RDMA device of the function beneath a synthetic interface
_X2_GBPS = 32  # it has two lanes of 16 GT/s


def add_roles(draft: Draft, inventory: Inventory, tree: PciTree) -> None:
    ports = [node for node in draft.nodes.values() if node.type in networks.WORTH]
    if not ports:
        return
    evidence = _Evidence(draft, inventory, tree, ports)
    roles: dict[str, Role] = {p.name: "management" for p in ports if evidence.is_management(p)}
    others = [p for p in ports if p.name not in roles and not port_details(p).software]
    roles |= _Choice(evidence, networks.distinct(others)).roles()
    # An interface, a bond's member and a virtual function follow the port that stands for them.
    inherited = {
        key: roles[port.name]
        for port in others
        if port.name in roles
        for key in (*networks.views(port), _wire(port))
    }
    for port in ports:
        details = port_details(port)
        role = roles.get(port.name) or inherited.get(port.name) or inherited.get(_wire(port))
        if role != details.role:
            draft.add(replace(port, details=replace(details, role=role)))


def _wire(port: Node) -> str:
    """One function can have an InfiniBand and an Ethernet port."""
    return f"{_function(port)} {port.type == 'infiniband'}"


def _function(port: Node) -> str:
    return port_details(port).physical_function or port.pci or port.name


class _Evidence:
    def __init__(
        self, draft: Draft, inventory: Inventory, tree: PciTree, ports: Sequence[Node]
    ) -> None:
        self._tree = tree
        self._boards = {port.name: port.board for port in inventory.ports}
        self.gpus = rank_devices(draft.nodes.values())
        self._by_name = draft.nodes
        self._blackwell = any(_model(gpu).startswith(_HGX_BLACKWELL) for gpu in self.gpus)
        physical = {p.pci for p in ports if p.pci and not port_details(p).physical_function}
        self._functions_in_slot = Counter(address[:-2] for address in physical)
        # A synthetic interface has no card, and shares its MAC with the function beneath it.
        macs = {port_details(p).mac for p in ports if not (p.pci or port_details(p).members)}
        self._beneath = {p.name for p in ports if p.pci and port_details(p).mac in macs - {None}}
        self._gpus_below: dict[str, set[str]] = defaultdict(set)
        for gpu in self.gpus:
            self._gpus_below[tree.root_port(gpu.pci or "")].add(gpu.name)
        self._peers: dict[str, set[str]] = defaultdict(set)
        for link in draft.links:
            if link.kind == "p2p":
                self._peers[link.source].add(link.target)

    def gpus_beside(self, port: Node) -> set[str]:
        """Those that it reaches without passing a host bridge."""
        below = self._gpus_below.get(self._tree.root_port(port.pci), ()) if port.pci else ()
        return self._peers[port.name].union(below)

    def kind(self, port: Node) -> Hashable:
        functions = self._functions_in_slot[_function(port)[:-2]]
        return port.type, _model(port), functions

    def is_set_up(self, port: Node) -> bool:
        """Whether someone gave it, or its interface, an address."""
        views = (self._by_name[name] for name in networks.views(port) if name in self._by_name)
        return any(networks.is_routable(port_details(view)) for view in views)

    def is_management(self, port: Node) -> bool:
        if port_details(port).role or self._boards.get(port.name) in _SWITCH_MANAGER_BOARDS:
            return True
        if self._beneath & networks.views(port) or port.name.startswith(_AZURE_BENEATH):
            return True
        if not (self._blackwell and port.type == "infiniband" and _model(port) == _SWITCH_MANAGER):
            return False
        function = self._tree.functions.get(port.pci or "")
        if function and function.subsystem == _SWITCH_MANAGER_SUBSYSTEM:
            return True
        # No card for jobs has four InfiniBand functions, or was built with two lanes.
        link = port_details(port).link
        narrow = link and (link.max_width == 2 or 0 < (link.bandwidth_gbps or 0) <= _X2_GBPS)
        four = self._functions_in_slot[_function(port)[:-2]] == 4
        return bool(narrow) or (four and not self.gpus_beside(port))

    def is_dpu(self, port: Node) -> bool | None:
        """None for a chip that may as well be on a SuperNIC."""
        board, function = self._boards.get(port.name), self._tree.functions.get(port.pci or "")
        for_jobs = board in _SUPERNIC_BOARDS or (function and function.subsystem == _POLLARA)
        if for_jobs or not _model(port).startswith(_DPUS):
            return False
        return True if board in _DPU_BOARDS else None


class _Choice:
    """Narrows the physical ports down to the compute network. Each step leaves at least one."""

    def __init__(self, evidence: _Evidence, ports: Sequence[Node]) -> None:
        self._evidence = evidence
        self._gpus = len(evidence.gpus)
        self._ports = ports

    def roles(self) -> Mapping[str, Role]:
        spare = {port.name for port in self._spare()}
        ports = judged = [port for port in self._ports if port.name not in spare]
        steps = self._no_dpus, self._fast, self._beside_gpus, networks.main_network
        for step in (*steps, self._one_for_each, self._fastest):
            ports = step(ports) or ports
        kept = {port.name for port in ports}
        dpus = all(self._evidence.is_dpu(port) is not False for port in ports)
        if dpus and 2 * len(ports) <= self._gpus and not self._covered(ports):
            return {port.name: "frontend" for port in judged}
        if not (any(map(_is_fabric, ports)) or self._covered(ports) == self._gpus > 1):
            return {}  # plain Ethernet may serve anything
        return {port.name: "compute" if port.name in kept else "frontend" for port in judged}

    def _spare(self) -> Iterator[Node]:
        """Cards of which no port works, and nothing says that they are meant for jobs."""
        live = [port for port in self._ports if _works(port)]
        for alike in self._kinds(self._ports):
            if live and not any(map(_works, alike)) and not self._is_missed(alike, live):
                yield from alike

    def _is_missed(self, dead: Sequence[Node], live: Sequence[Node]) -> bool:
        first = dead[0]
        only_for_jobs = first.type == "infiniband" or _model(first).startswith(_ONLY_FOR_JOBS)
        if only_for_jobs and not any(p.type == first.type and _is_fabric(p) for p in live):
            return True
        far_faster = (_top_speed(dead) or 0) >= 4 * (_top_speed(live) or inf)
        for_gpus = 1 < self._gpus <= len(dead) or 2 * self._covered(dead) > self._gpus
        set_up = any(map(self._evidence.is_set_up, dead))
        return _is_fabric(first) and (set_up or for_gpus or (far_faster and self._gpus > 0))

    def _fast(self, ports: Sequence[Node]) -> list[Node]:
        """Without the kinds that cannot reach half the speed of another."""
        dead = [alike for alike in self._kinds(ports) if not any(port.usable for port in alike)]
        # A slot may well be twice as fast as the port in it.
        slots = [(_top_speed(alike) or 0) / 2 for alike in dead]
        best = networks.best([*map(networks.flow_rate, ports), *slots]) or 0
        return self._kinds_where(
            ports, lambda alike: networks.reaches_half(_top_speed(alike), best)
        )

    def _no_dpus(self, ports: Sequence[Node]) -> list[Node]:
        """A DPU gives way to other fast RDMA, and what may be one if that has as many cards."""
        is_dpu = self._evidence.is_dpu
        others = [port for port in ports if is_dpu(port) is False]
        unsure = [port for port in ports if is_dpu(port) is None]
        rivals = self._kinds_where(others, _could_be_rails)
        beside = 2 * self._covered(unsure) > self._gpus
        if _cards(rivals) >= _cards(unsure) and not beside:
            return others if rivals else []
        return others + unsure

    def _beside_gpus(self, ports: Sequence[Node]) -> list[Node]:
        """Where most GPUs have a port of their own, the others serve storage."""
        beside = [port for port in ports if self._evidence.gpus_beside(port)]
        if 2 * (covered := self._covered(beside)) <= self._gpus:
            return []
        if covered < self._gpus:  # the rest may be served by the same card from farther off
            kinds = set(map(self._evidence.kind, beside))
            beside = [port for port in ports if self._evidence.kind(port) in kinds]
        enough = 2 * networks.worth(beside, ports) >= networks.worth(ports, ports)
        return beside if enough or 1 < self._gpus <= _cards(beside) else []

    def _one_for_each(self, ports: Sequence[Node]) -> list[Node]:
        """Where each GPU has a card of one kind, the kinds of which there are fewer go."""
        rails = self._kinds_where(ports, lambda alike: 1 < self._gpus <= _cards(alike))
        return rails if self._covered(rails) == self._covered(ports) else []

    def _fastest(self, ports: Sequence[Node]) -> list[Node]:
        """Within one network, slots count too. Half is too little if the rest serve every GPU."""
        best = networks.best(map(networks.flow_rate, ports)) or _top_speed(ports) or 0
        fast = self._kinds_where(ports, lambda alike: 2 * (_top_speed(alike) or best) > best)
        if 0 < self._gpus <= len(fast):
            return fast
        return self._kinds_where(
            ports, lambda alike: networks.reaches_half(_top_speed(alike), best)
        )

    def _covered(self, ports: Sequence[Node]) -> int:
        return len(set[str]().union(*map(self._evidence.gpus_beside, ports)))

    def _kinds(self, ports: Sequence[Node]) -> list[list[Node]]:
        kinds: dict[Hashable, list[Node]] = defaultdict(list)
        for port in ports:
            kinds[self._evidence.kind(port)].append(port)
        return list(kinds.values())

    def _kinds_where(self, ports: Sequence[Node], keep: Callable[[list[Node]], bool]) -> list[Node]:
        return [port for alike in self._kinds(ports) if keep(alike) for port in alike]


def _model(node: Node) -> str:
    return model_of(pci_details(node)) or ""


def _cards(ports: Sequence[Node]) -> int:
    return len({_function(port)[:-2] if port.pci else port.name for port in ports})


def _could_be_rails(alike: list[Node]) -> bool:
    return _is_fabric(alike[0]) and (_top_speed(alike) or inf) >= _SLOWEST_RAIL_GBPS


def _works(port: Node) -> bool:
    return port.usable and port.name != port.pci  # a card that shows no port may have no driver


def _is_fabric(port: Node) -> bool:
    return port.type != "ethernet" or _model(port) in _SLINGSHOT


def _top_speed(alike: Sequence[Node]) -> float | None:
    return networks.best(map(networks.speed, alike)) or networks.best(
        map(networks.max_speed, alike)
    )
