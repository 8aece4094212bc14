"""The CPUs that the ranks on this host share, and whether each was given its own."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise

from carto.cpuset import format_list, parse_list
from carto.errors import Infeasible
from carto.host.host import Host
from carto.probes.live import launcher
from carto.probes.live.chosen_binding import Bindings, is_chosen, srun_masks
from carto.probes.live.confinement import Confinement
from carto.probes.live.launcher import Environment, Launch

# Their daemons start the ranks, so a daemon's affinity says nothing about the job.
_BY_DAEMON = (launcher.SLURM_RANK, launcher.PALS_RANK)


class JobCpus:
    """`launches` are this rank and the launchers around it, innermost first."""

    def __init__(self, environment: Environment, launches: Sequence[Launch]) -> None:
        self._environment = environment
        self._launches = launches
        self._confinement = Confinement()
        self._cpuset = self._confinement.cpuset()
        self._allowed = self._cpuset or self._confinement.general_cpus()

    def bound_by_user(self, host: Host, local_bindings: Callable[[], Bindings]) -> bool:
        launch, own = self._launches[0], frozenset(os.sched_getaffinity(0))
        if launch == launcher.ALONE:
            return False
        if self._cpuset_may_be_own(launch):
            return True
        inherited = self._inherited(launch)
        if launch.by_hand and own >= inherited and not own >= self._allowed:
            # taskset may stand around this rank's wrapper, or around the loop that starts them all.
            return len(set(local_bindings().values())) > 1
        return is_chosen(host, self._environment, launch, own, inherited, local_bindings)

    def shared(self, host: Host) -> frozenset[int]:
        """Refuses where the ranks could not agree, or could take another job's CPUs."""
        launch, *outer = self._launches
        if launch == launcher.ALONE:
            return frozenset(os.sched_getaffinity(0))
        if outer and outer[0].ranks > 1 and launch.variable == launcher.TORCH_RANK:
            raise Infeasible(
                "several torchruns or DeepSpeeds on this host would plan the same cores and GPUs; "
                "start one per host, or give each its own --cpus and --gpus"
            )
        if self._cpuset is None:
            cpus = self._within_slurm_job(self._left_by_user(host))
        else:
            self._refuse_task_cgroup(launch, self._cpuset)
            cpus = self._left_by_user(host)
        if self._environment.get("SLURM_THREADS_PER_CORE") == "1":
            cores = [parse_list(core.cpus or "") & cpus for core in host.nodes("core")]
            return frozenset(min(threads) for threads in cores if threads) or cpus
        return cpus

    def _cpuset_may_be_own(self, launch: Launch) -> bool:
        """In a container that hides the launcher, a rank's cpuset looks like the job's."""
        if self._cpuset is None or launch.ranks == 1 or self._confinement.launcher(launch.variable):
            return False
        allotted = launcher.slurm_cpu_count(self._environment)
        return allotted is None or allotted > len(self._cpuset)

    def _left_by_user(self, host: Host) -> frozenset[int]:
        """The launcher's CPUs, unless a launcher around it chose those unasked."""
        for inner, outer in pairwise(self._launches):
            own, inherited = self._inherited(inner), self._inherited(outer)
            if is_chosen(host, self._environment, outer, own, inherited, {outer.rank: own}.copy):
                return own
        return self._inherited(self._launches[-1])

    def _inherited(self, launch: Launch) -> frozenset[int]:
        """The affinity of its launcher, which `taskset` may have narrowed."""
        pid = 0 if launch.variable in _BY_DAEMON else self._confinement.launcher(launch.variable)
        if pid:
            with suppress(OSError):
                cpus = frozenset(os.sched_getaffinity(pid))
                return (cpus & self._allowed) or self._cpuset or cpus
        return self._allowed

    def _within_slurm_job(self, cpus: frozenset[int]) -> frozenset[int]:
        """A step with a size of its own may run beside others of its job, so it keeps to that."""
        of_step = cpus & frozenset[int]().union(*srun_masks(self._environment))
        sized = bool(of_step) and "SLURM_CPUS_PER_TASK" in self._environment
        allotted = launcher.slurm_cpu_count(self._environment, of_step=sized)
        if allotted is None or allotted >= len(cpus):
            return cpus
        if of_step:
            return of_step
        raise Infeasible(
            f"Slurm gave this job {allotted} of this host's CPUs, but no cpuset tells which, so a "
            "plan could take other jobs' cores; use --exclusive, or name the CPUs with --cpus"
        )

    def _refuse_task_cgroup(self, launch: Launch, cpuset: frozenset[int]) -> None:
        several = launch.variable and launch.ranks > 1
        if cgroup := several and self._confinement.task_cgroup(launch.variable):
            raise Infeasible(
                f"this rank is confined to CPUs {format_list(cpuset)} by a cgroup of its own "
                f"({cgroup}), so the ranks cannot share a plan; start them in one cpuset"
            )
