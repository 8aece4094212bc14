"""The plan of `carto run`, which each rank on a host makes for itself and all must share."""

import os

import click
from msgspec.structs import replace

from carto.cli.plan import JobOptions
from carto.cpuset import format_list, parse_list
from carto.errors import Infeasible
from carto.formats.ranks.variables import Variables
from carto.host.plan.model import Device, Plan, cpus_of
from carto.host.plan.units import free_units
from carto.probes import nvidia
from carto.probes.live import launcher
from carto.probes.live.confinement import Confinement
from carto.probes.live.job_cpus import JobCpus
from carto.probes.live.local_ranks import PATIENCE_S, Claim, LocalRanks, checksum
from carto.queries.here import Here
from carto.queries.plan import Job
from carto.queries.plan import plan as query
from carto.queries.snapshot import Sources


class LocalRank:
    """`options` are those that the user gave."""

    def __init__(self, options: JobOptions, sources: Sources) -> None:
        launches = launcher.launches(os.environ, options.rank, options.ranks)
        self._launch = launches[0]
        self.number, self._count = self._launch.rank, self._launch.ranks
        self._job = query.parse(options.params() | {"ranks": self._count, "rank": None})
        self._cpus = JobCpus(os.environ, launches)
        launcher_pid = Confinement().launcher(launches[0].variable)
        label = sources.input, os.environ.get("MASTER_PORT")
        self._others = LocalRanks(launches[0], launcher_pid, label)
        self._snapshot = sources.read_for_a_rank()
        self._here = Here(self._snapshot, sources, self._job)
        self._gpus = self._here.gpus
        self.free_gpus = self._find_free_gpus()

    def plan(self, keep_binding: bool | None, *, one_gpu_each: bool) -> Plan:
        job = replace(self._job, gpus=self.free_gpus)
        if one_gpu_each and job.gpus_per_rank is None and len(self.free_gpus) >= self._count:
            job = replace(job, gpus_per_rank=1)
        kept = self._is_bound_by_user() if keep_binding is None else keep_binding
        plan = self._plan_for_bound_ranks(job) if kept else self._plan_for_free_ranks(job)
        self._claim(plan, kept=kept)
        return plan

    def job_variables(self, *, picks_by_rank: bool) -> Variables:
        """What tells the program its rank in the whole job. The launcher's own will do."""
        return {}

    def gpu_devices(self) -> dict[str, Device]:
        return self._gpus.devices(self._job.gpu_ids) if self._gpus else {}

    def _find_free_gpus(self) -> list[str]:
        if self._gpus is None:
            return []
        host = self._snapshot.host
        if self._count > 1 and (cause := nvidia.unanswered(host.warning_records)):
            raise Infeasible(
                f"this rank could not ask NVIDIA's driver ({cause}), so it could take another "
                "rank's GPU; turn on persistence mode, or give all ranks a saved graph as --input"
            )
        if self._job.gpus is not None:
            return [gpu.name for gpu in free_units(host, self._job.gpus)]
        names = self._gpus.names()
        if names and (variable := launcher.per_task_gpus(os.environ, len(names))):
            raise Infeasible(
                f"srun shows each task different GPUs (see {variable}), so the ranks cannot share "
                "a plan; ask for --gpus-per-node, or add --gpu-bind=none"
            )
        return names

    def _is_bound_by_user(self) -> bool:
        return self._cpus.bound_by_user(self._snapshot.host, self._others.bindings)

    def _free_cpus(self) -> str:
        return self._job.cpus or format_list(self._cpus.shared(self._snapshot.host))

    def _plan_for_free_ranks(self, job: Job) -> Plan:
        return self._here.plan(replace(job, cpus=self._free_cpus()))

    def _plan_for_bound_ranks(self, job: Job) -> Plan:
        each = (
            len(self.free_gpus) // self._count if job.gpus_per_rank is None else job.gpus_per_rank
        )
        if each and self._others.more_may_come():
            self._say(f"waiting up to {PATIENCE_S} s for the other ranks to tell their bindings")
            self._others.wait_for_all()
        bindings = self._others.bindings()
        own = bindings[self.number]
        if job.cpus and not own <= parse_list(job.cpus):
            raise Infeasible(
                f"this rank is bound to CPUs {format_list(own)}, which are not all in --cpus; "
                "give --rebind to move it"
            )
        notes = []
        if job.cores_per_rank:
            notes.append("the ranks keep their binding; give --rebind for --cores-per-rank")
        lists = [format_list(bindings.get(rank, own)) for rank in range(self._count)]
        job = replace(job, bindings=lists, cpus=None, cores_per_rank=None)
        if len(bindings) == self._count:
            plan = self._here.plan(job)
        else:
            plan = self._plan_alone(replace(job, gpus_per_rank=each), own, met=len(bindings))
            notes.append("the other local ranks' bindings are unknown, so each takes its nearest")
        return replace(plan, notes=[*plan.notes, *notes])

    def _plan_alone(self, job: Job, own: frozenset[int], met: int) -> Plan:
        """Without the others' bindings, a rank takes GPUs only if it has no choice."""
        if job.gpus_per_rank:
            host = self._snapshot.host
            places = {
                host.find_node(gpu.name).numa
                for gpu in host.nearest(type="gpu,accelerator", cpus=own)
            }
            nearest = [gpu for gpu in self.free_gpus if host.find_node(gpu).numa in places]
            job = replace(job, gpus=nearest)
            if met > 1 or len(nearest) != job.gpus_per_rank:
                raise Infeasible(
                    f"{self._count - met} of the {self._count} local ranks did not tell their "
                    "binding in time, so this one could take their GPUs; start all at once with "
                    "carto run, in one container, or give --rebind"
                )
        return self._here.plan(replace(job, oversubscribe=True))

    def _claim(self, plan: Plan, *, kept: bool) -> None:
        own = plan.ranks[self.number]
        layout = checksum([(rank.cpus, rank.gpus) for rank in plan.ranks])
        claim = Claim(
            checksum(self._job), layout, parse_list(cpus_of(own)), frozenset(own.gpus), kept
        )
        for rank, other in self._others.claim(claim).items():
            if other.options == claim.options:
                raise Infeasible(
                    f"local ranks {self.number} and {rank} made different plans, in which both "
                    "take the same cores or GPUs; give all ranks the same visible GPUs, or if "
                    "the hardware changed as they started, start them again"
                )
            # That rank may be an earlier step of the same script, and about to end.
            self._say(f"rank {rank} was given other options, and has the same cores or GPUs")

    def _say(self, note: str) -> None:
        click.echo(f"carto run: local rank {self.number}: {note}", err=True)
