"""The graph of one machine."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from carto import cpuset
from carto.errors import BadInput, NotFound
from carto.graph.findings import Finding
from carto.graph.graph import Graph, name_of
from carto.graph.model import Link, Neighbor, Node, PathClass, is_management
from carto.graph.paths.cost import PathCost
from carto.host import weights
from carto.host.system import System
from carto.host.warning import HostWarning
from carto.words import Words

FORMAT = 1
_MATRIX_ON_A_SCREEN = 20

TYPES = (
    "cpu",
    "core",
    "cache",
    "socket",
    "memory",
    "pci",
    "ethernet",
    "infiniband",
    "rdma",
    "gpu",
    "accelerator",
    "nvme",
    "nvswitch",
)

NvlinkDomain = Annotated[
    str | None, Meta(description="Equal on hosts whose GPUs reach each other over NVLink")
]


class HostGraph(Struct, frozen=True, kw_only=True):
    """A whole host graph, as /v1/graph returns it and as it is saved."""

    format: Annotated[int, Meta(examples=[FORMAT])]
    hostname: str | None = None
    nvlink_domain: NvlinkDomain = None
    free_form: Annotated[bool, Meta(description="An author chose the types and weights")] = False
    warnings: Sequence[str] = ()
    system: System | None = None
    observed: Annotated[
        tuple[Finding, ...], Meta(description="What its server found worse than it was before")
    ] = ()
    nodes: Sequence[Node]
    links: Sequence[Link]


class Host(Graph):
    """What `carto.discover` and `carto.load` return."""

    TYPE_WORDS: ClassVar[Mapping[str, tuple[str, ...]]] = {
        **dict.fromkeys(TYPES, ()),
        "rdma": ("infiniband",),
        "numa": ("memory",),
        "nic": ("ethernet", "infiniband", "rdma"),
    }
    LINK_RANKS = weights.LINK_RANKS

    def __init__(
        self,
        nodes: Iterable[Node],
        links: Sequence[Link],
        *,
        hostname: str | None = None,
        nvlink_domain: str | None = None,
        warnings: Iterable[HostWarning | str] = (),
        free_form: bool = False,
        system: System | None = None,
        observed: Iterable[Finding] = (),
    ) -> None:
        super().__init__(nodes, links, free_form=free_form)
        self.hostname = hostname
        self.system = system
        self.observed = tuple(observed)
        self.nvlink_domain = nvlink_domain
        self.warning_records = [HostWarning.parse(w) if isinstance(w, str) else w for w in warnings]

    def __reduce__(self) -> tuple[object, tuple[HostGraph]]:
        """A copy for another process is rebuilt from the graph, without the caches."""
        return type(self).from_graph, (self.graph(),)

    @property
    def warnings(self) -> list[str]:
        """As in JSON: each is `code: message`."""
        return list(map(str, self.warning_records))

    def with_observed(self, findings: Sequence[Finding]) -> "Host":
        """A copy that also holds these, and shares the paths that are cached."""
        return self._copy(observed=(*self.observed, *findings)) if findings else self

    def remembering(self) -> "Host":
        """A copy that keeps every route, for whoever plans on it many times."""
        return self._copy(distance=cache(self.distance))

    def _copy(self, **changes: object) -> "Host":
        other = object.__new__(Host)
        vars(other).update(vars(self), **changes)
        return other

    def has_warning(self, code: str) -> bool:
        return any(warning.code == code for warning in self.warning_records)

    @classmethod
    def from_graph(cls, graph: HostGraph) -> "Host":
        return cls(
            graph.nodes,
            graph.links,
            hostname=graph.hostname,
            nvlink_domain=graph.nvlink_domain,
            warnings=graph.warnings,
            free_form=graph.free_form,
            system=graph.system,
            observed=graph.observed,
        )

    def graph(self, type: Words = None, *, routes: bool = True) -> HostGraph:
        """The whole graph, or these types with the CPUs and sockets.

        With `routes`, the nodes between them stay too, so distances are unchanged.
        """
        nodes, links = self.nodes(), self.links
        if type:
            kept = {node.name for node in self.nodes(type)} | {n.name for n in nodes if n.is_cpu}
            if routes:
                kept = self._router.between(node.name for node in nodes if node.name in kept)
            nodes = [node for node in nodes if node.name in kept]
            links = [link for link in links if link.source in kept and link.target in kept]
        return HostGraph(
            format=FORMAT,
            hostname=self.hostname,
            nvlink_domain=self.nvlink_domain,
            free_form=self.free_form,
            warnings=self.warnings,
            system=self.system,
            observed=self.observed,
            nodes=nodes,
            links=links,
        )

    def nearest(
        self,
        source: str | Node | Iterable[str] | None = None,
        type: Words = None,
        *,
        cpus: str | Iterable[int] | None = None,
    ) -> list[Neighbor]:
        """All usable nodes that tie for nearest to `source`, or to any of `cpus` ("0-7").

        A management port is never among them.
        """
        if (source is None) == (cpus is None):
            raise BadInput("give either a node to start from or a set of CPUs")
        if source is None:
            source = [f"cpu{cpu}" for cpu in sorted(self.online_cpus(cpus or ""))]
        return super().nearest(source, type)

    def axes(self, rows: Words, columns: Words) -> tuple[list[Node], list[Node]]:
        """By default between GPUs and NICs, or memory nodes where there are not two of those.

        Where that is past a screen, Ethernet gives way to RDMA, and the columns are only the GPUs,
        or else the memory nodes. For a carto file, between all nodes.
        """
        if rows or self.free_form:
            return super().axes(rows, columns)
        gpus = "gpu" if self.nodes("gpu") else "accelerator"
        devices = len(self.nodes(f"{gpus},nic"))
        if devices <= _MATRIX_ON_A_SCREEN:
            return super().axes(f"{gpus},rdma,ethernet" if devices > 1 else "memory", columns)
        rows = f"{gpus},rdma" if self.nodes("rdma") else f"{gpus},ethernet"
        return super().axes(rows, columns or (gpus if self.nodes(gpus) else "memory"))

    def online_cpus(self, cpus: str | Iterable[int]) -> frozenset[int]:
        """The ids in a CPU list, all of which must be online here."""
        ids = cpuset.id_set(cpus, "cpus")
        if not ids:
            raise BadInput("the CPU list is empty")
        if missing := [cpu for cpu in ids if f"cpu{cpu}" not in self._nodes]:
            online = cpuset.parse_list(",".join(n.cpus for n in self.nodes("cpu") if n.cpus))
            raise NotFound(
                f"CPUs {cpuset.format_list(missing)} are not online here; "
                f"online: {cpuset.format_list(online) or 'none known'}"
            )
        return ids

    def _offered(self, type: Words) -> list[Node]:
        return [node for node in super()._offered(type) if not is_management(node)]

    def _unlike(self, starts: Collection[str], targets: Iterable[Node]) -> Iterable[str]:
        """To devices, all CPUs of a NUMA node are alike."""
        return self._router.unlike(starts, map(name_of, targets)) if len(starts) > 1 else starts

    def _classify(self, cost: PathCost | None) -> PathClass | None:
        if self.free_form:
            return None
        return weights.classify(cost) if cost else "UNKNOWN"
