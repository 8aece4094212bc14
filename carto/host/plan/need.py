"""What a job needs of a host, and the plan that meets the need."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Annotated, Literal

from msgspec import Meta, Struct

from carto.errors import BadInput, CartoError, Infeasible
from carto.graph.model import PathClass
from carto.host.host import Host
from carto.host.plan import plan
from carto.host.plan.faults import touches
from carto.host.plan.model import Plan
from carto.host.plan.paths import class_rank, worst
from carto.host.plan.ports import choose_ports
from carto.host.plan.units import free_units, processors, units_of

TOUCHED = "the job would use what is at fault"

Closeness = Literal["NVL", "PIX", "PXB", "PHB", "NODE", "SYS"]


class Need(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a job needs on each host. A class is the farthest that it accepts."""

    ranks: Annotated[int, Meta(ge=1, description="Ranks on each host")] = 1
    cores_per_rank: Annotated[int, Meta(ge=1, description="By default, 1")] | None = None
    gpus_per_rank: Annotated[int, Meta(ge=0)] | None = None
    nic_type: Literal["nic", "infiniband", "rdma", "ethernet"] | None = None
    cpu_class: Annotated[
        Literal["PHB", "NODE", "SYS"] | None, Meta(description="From a rank's CPUs to its GPUs")
    ] = None
    gpu_class: Annotated[
        Closeness | None,
        Meta(description="Among a rank's GPUs or, with one each, among those of all ranks"),
    ] = None
    nic_class: Annotated[
        Closeness | None, Meta(description="From each GPU, or else the CPUs, to a NIC")
    ] = None

    def check(self) -> None:
        if (self.cpu_class or self.gpu_class) and not self.gpus_per_rank:
            raise BadInput("cpu_class and gpu_class need gpus_per_rank")

    @property
    def cores(self) -> int:
        return self.ranks * (self.cores_per_rank or 1)

    @property
    def gpus(self) -> int:
        return self.ranks * (self.gpus_per_rank or 0)

    @property
    def network(self) -> str | None:
        """The type of port that it must have, if any."""
        return self.nic_type or (self.nic_class and "nic")

    def uses_every_rail(self, gpus: int) -> bool:
        """On a host with so many GPUs."""
        return bool(self.network) and self.gpus >= gpus

    def shortfall(self, host: Host) -> str:
        try:
            self.plan(host)
        except CartoError as error:  # its advice is for plans, so it is left out
            return error.cause
        return ""

    def plan(
        self, host: Host, gpus: Sequence[str] | None = None, cpus: Iterable[int] | None = None
    ) -> Plan:
        """From these free GPUs and CPUs, or from all. Infeasible says what the host lacks."""
        if self.nic_class and 0 < self.gpus <= len(units_of(processors(host))):
            gpus = self._near_a_port(host, gpus)
        if self.gpu_class not in (None, "NVL") and self.gpus_per_rank == 1:
            # A plan spreads ranks that NVLink does not join, so it is offered only the nearest set.
            with suppress(Infeasible):
                gpus = plan(host, 1, gpus_per_rank=self.gpus, gpus=gpus).ranks[0].gpus
        return self.plan_with(host, gpus, None, cpus)

    def plan_with(
        self,
        host: Host,
        gpus: Sequence[str] | None,
        nics: Sequence[str] | None,
        cpus: Iterable[int] | None,
    ) -> Plan:
        """The plan that these devices give, if it is near enough and clear of faults."""
        # A source without cores can still tell that each rank has a GPU.
        any_core = self.gpus and self.cores == self.ranks and not host.nodes("core")
        found = plan(
            host,
            self.ranks,
            cores_per_rank=None if any_core else self.cores_per_rank or 1,
            gpus_per_rank=self.gpus_per_rank or 0,
            nic_type=self.network,
            cpus=cpus,
            gpus=gpus,
            nics=nics,
        )
        used = [gpu for rank in found.ranks for gpu in rank.gpus]
        used += [nic for rank in found.ranks for nic in rank.nics if self.network]
        if lack := TOUCHED if touches(host, used) else _too_far(found, self):
            raise Infeasible(lack)
        return found

    def _near_a_port(self, host: Host, free: Sequence[str] | None) -> list[str]:
        """A plan puts the links among GPUs first, so it is offered only those near enough."""
        nearest, allowed = nic_classes(host, self.network), class_rank(self.nic_class)
        near = [gpu for gpu, found in nearest.items() if class_rank(found) <= allowed]
        if len(units_of(map(host.find_node, near))) < self.gpus:
            raise Infeasible(
                f"{len(near)} of {len(nearest)} GPUs have a port of type {self.network} within "
                f"{self.nic_class}, but the job needs {self.gpus}"
            )
        return [unit.name for unit in free_units(host, free) if unit.gpu.name in near]


def _too_far(found: Plan, need: Need) -> str:
    among, ranks = ("among a rank's GPUs", worst(r.gpu_class for r in found.ranks)), found.ranks
    if need.gpus_per_rank == 1:
        among = "among the job's GPUs", found.gpu_class
    for (what, path), allowed in (
        (among, need.gpu_class),
        (("from a rank's CPUs to its GPUs", worst(r.cpu_class for r in ranks)), need.cpu_class),
        (("from a rank to its NIC", worst(r.nic_class for r in ranks)), need.nic_class),
    ):
        if allowed and class_rank(path) > class_rank(allowed):
            return f"the path {what} is {path or 'UNKNOWN'}, but the job needs {allowed}"
    return ""


def nic_classes(host: Host, nic_type: str | None) -> dict[str, PathClass | None]:
    """For each GPU, the class of its path to the nearest port that a plan would use."""
    ports = choose_ports(host, nic_type)
    return {
        gpu.name: min(
            (host.distance(gpu.name, port.name).path_class for port in ports),
            key=class_rank,
            default=None,
        )
        for gpu in processors(host)
    }
