"""The plan of `carto run --placement`: what was placed on this host, if this job can have it."""

import os
from collections.abc import Sequence

import click
from msgspec.structs import replace

from carto.cli.plan import JobOptions
from carto.cli.rank import LocalRank
from carto.cpuset import format_list, parse_list
from carto.errors import Infeasible, NotFound, quoted
from carto.files import error_context
from carto.formats.ranks import placement_json
from carto.formats.ranks.variables import Variables
from carto.graph.model import Node, trouble
from carto.host.plan.model import Plan, Rank, cpus_of
from carto.host.plan.ports import free_ports
from carto.host.plan.selectors import port_device
from carto.probes.live.launch_order import OrderedRank, own_position
from carto.queries.plan import Job
from carto.queries.snapshot import Sources
from carto.words import counted, some


class PlacedRank(LocalRank):
    """The options that say what is free still do, and the placement must lie within that."""

    def __init__(self, options: JobOptions, sources: Sources, path: str) -> None:
        placement = placement_json.load(path)
        self._path, self._has_cores = path, placement.cores_per_rank is not None
        _refuse_second_choices(options, has_cores=self._has_cores)
        hosts = [host.name for host in placement.hosts]
        with error_context(path):
            position = own_position(hosts, os.environ)
        self._name, self._placed = hosts[position], placement.hosts[position].ranks
        super().__init__(replace(options, gpus_per_rank=len(self._placed[0].gpus)), sources)
        with error_context(path):
            if self._count != len(self._placed):
                raise Infeasible(
                    f"the placement has {counted(len(self._placed), 'rank')} on each host, but "
                    f"{self._name} runs {self._count}"
                )
            self._order = OrderedRank(hosts, position, self._launch, os.environ)
            self.free_gpus = self._checked_gpus()
            self._ports = self._checked_ports()

    def job_variables(self, *, picks_by_rank: bool) -> Variables:
        return self._order.variables(picks_by_rank=picks_by_rank)

    def _is_bound_by_user(self) -> bool:
        return not self._has_cores and super()._is_bound_by_user()

    def _plan_for_bound_ranks(self, job: Job) -> Plan:
        """The GPUs are given, so the other ranks' bindings do not matter."""
        return self._on_cpus(job, [format_list(os.sched_getaffinity(0))] * self._count)

    def _plan_for_free_ranks(self, job: Job) -> Plan:
        if self._has_cores:
            with error_context(self._path):
                return self._on_cpus(job, self._checked_cpus())
        plan = super()._plan_for_free_ranks(job)
        return self._as_placed(plan, _by_gpus(plan.ranks, self._placed))

    def _on_cpus(self, job: Job, cpus: list[str]) -> Plan:
        plan = self._here.plan(replace(job, bindings=cpus, cpus=None, cores_per_rank=None))
        return self._as_placed(plan, plan.ranks)

    def _as_placed(self, plan: Plan, planned: Sequence[Rank]) -> Plan:
        """The placed GPUs and NICs, with the CPUs and memory of `planned`."""
        ranks = [
            replace(
                placed,
                cpus=own.cpus,
                memory=own.memory,
                slots=own.slots,
                cpu_class=own.cpu_class if set(own.gpus) == set(placed.gpus) else None,
            )
            for placed, own in zip(self._placed, planned, strict=True)
        ]
        ports = {name: port_device(port) for name, port in self._ports.items()}
        devices = self.gpu_devices() | ports
        return replace(plan, ranks=ranks, devices=devices, notes=plan.notes + self._order.notes())

    def _checked_gpus(self) -> list[str]:
        names = list(dict.fromkeys(name for rank in self._placed for name in rank.gpus))
        known = self.gpu_devices()
        for name in names:
            gpu = self._device(name, "gpu,accelerator")
            # A whole card stands for its tiles.
            if name not in known or not {name, gpu.name} & set(self.free_gpus):
                raise self._not_ours(name, some(self.free_gpus, 16) or "no GPU")
        return names

    def _checked_ports(self) -> dict[str, Node]:
        ports = {name: self._device(name, "nic") for rank in self._placed for name in rank.nics}
        given = self._job.nics
        free = free_ports(self._snapshot.host, self._here.open_ports() if given is None else given)
        for name, port in ports.items():
            if free is not None and port.name not in free:
                raise self._not_ours(name, some(sorted(free), 16) or "no port")
        return ports

    def _checked_cpus(self) -> list[str]:
        lists, free = list(map(cpus_of, self._placed)), self._free_cpus()
        placed = frozenset[int]().union(*map(self._snapshot.host.online_cpus, lists))
        if outside := placed - parse_list(free):
            raise self._not_ours(f"CPUs {format_list(outside)}", f"CPUs {free}")
        return lists

    def _device(self, name: str, types: str) -> Node:
        host, advice = self._snapshot.host, "write this host's record again, and place anew"
        try:
            node = host.find_node(name)
        except NotFound:
            node = None
        if node is None or node not in host.nodes(types):
            raise Infeasible(f"{self._name} has no {quoted(name)}", advice=advice)
        if not node.usable:
            raise Infeasible(f"{name} on {self._name} is {trouble(node)}", advice=advice)
        return node

    def _not_ours(self, placed: str, free: str) -> Infeasible:
        in_slurm = "SLURM_JOB_ID" in os.environ
        return Infeasible(
            f"the placement takes {placed} on {self._name}, but "
            f"{'Slurm gave this step' if in_slurm else 'this job may use'} {free}",
            advice=f"{'allocate whole hosts, or ' * in_slurm}place it with the rest as busy",
        )


def _refuse_second_choices(options: JobOptions, *, has_cores: bool) -> None:
    for name in ["gpus_per_rank", "nic_type", *["cores_per_rank"] * has_cores]:
        if getattr(options, name) is not None:
            raise click.UsageError(f"the placement settles --{name.replace('_', '-')}")


def _by_gpus(planned: Sequence[Rank], placed: Sequence[Rank]) -> list[Rank]:
    """A plan for the same GPUs may deal them out in another order. The cores go with them."""
    left, ordered = list(planned), []
    for rank in placed:
        gpus, memory = set(rank.gpus), set(rank.memory)  # without GPUs, its NICs are by its memory
        shared = [(len(gpus & set(r.gpus)), len(memory & set(r.memory))) for r in left]
        ordered.append(left.pop(shared.index(max(shared))))
    return ordered
