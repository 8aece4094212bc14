"""This process's rank in a job whose hosts have an order, and how its program learns that rank."""

import os
from collections.abc import Sequence

from carto.errors import Infeasible, quoted
from carto.fabric.host_names import HostNames
from carto.formats.ranks.variables import TORCH_PORT, Variables
from carto.hostlist import abridged
from carto.probes.live import launcher
from carto.probes.live.launcher import Environment, Launch

_FOR_MPIRUN = "write the order with --format mpirun, and give that file as its first line says"
_FOR_SRUN = (
    "write the order with --format srun, and give it as SLURM_HOSTFILE with "
    "--distribution=arbitrary; or give --mpi=none if the program does not use MPI"
)


def own_position(hosts: Sequence[str], environment: Environment) -> int:
    """Slurm's name comes second, as a launcher may hand it on from another host."""
    known = HostNames(dict.fromkeys(hosts, ()))
    names = [os.uname().nodename, *filter(None, [environment.get("SLURMD_NODENAME")])]
    for name in names:
        if len(fitting := known.fitting(name)) == 1:
            return hosts.index(fitting[0])
    which = "could be more than one" if known.fitting(names[0]) else "is not one"
    raise Infeasible(
        f"this host, {' or '.join(map(quoted, dict.fromkeys(names)))}, {which} of the "
        f"placement's: {abridged(hosts)}"
    )


class OrderedRank:
    """A rank on the host at `position`. Refuses if the launcher's numbers rule that out."""

    def __init__(
        self, hosts: Sequence[str], position: int, launch: Launch, environment: Environment
    ) -> None:
        self._hosts, self._position = hosts, position
        self._launch, self._environment = launch, environment
        self._rank, self._size = position * launch.ranks + launch.rank, len(hosts) * launch.ranks
        self._given, size = launcher.job_rank(environment, launch)
        if size not in (None, self._size):
            raise Infeasible(
                f"the placement has {self._size} ranks on {abridged(hosts)}, but the launcher "
                f"started {size}"
            )
        if self._given not in (None, self._rank) and not self._can_renumber():
            raise Infeasible(
                f"the placement makes this rank {self._rank}, but the launcher made it "
                f"{self._given}, and MPI's ranks cannot be changed",
                advice=_FOR_SRUN if launch.variable == launcher.SLURM_RANK else _FOR_MPIRUN,
            )

    def variables(self, *, picks_by_rank: bool) -> Variables:
        """Those of PyTorch's env://, and the launcher's own where programs read them instead."""
        values = {"RANK": self._rank, "WORLD_SIZE": self._size, "GROUP_RANK": self._position}
        if picks_by_rank or self._launch.ranks == 1:  # else LOCAL_RANK would name a hidden GPU
            values |= {"LOCAL_RANK": self._launch.rank, "LOCAL_WORLD_SIZE": self._launch.ranks}
        others = dict.fromkeys(["NODE_RANK", "CROSS_RANK"], self._position)
        others["ROLE_RANK"] = self._rank
        if self._launch.variable == launcher.SLURM_RANK and self._given != self._rank:
            # A program that reads it would wait for a rank 0 that is not at MASTER_ADDR.
            others["SLURM_PROCID"] = self._rank
        values |= {name: value for name, value in others.items() if name in self._environment}
        return {name: str(value) for name, value in values.items()} | self._store()

    def notes(self) -> list[str]:
        if self._rank == 0 and self._given and self._has_agent_store():
            return [
                "torchrun's ranks were renumbered, so MASTER_ADDR is not rank 0's host; "
                "--format torchrun writes a script that starts them in order"
            ]
        return []

    def _store(self) -> Variables:
        """Rank 0 serves the store, unless torchrun does, wherever that is."""
        if self._has_agent_store():
            return {}
        first, given = self._hosts[0], self._environment.get("MASTER_ADDR", "")
        keep = given and (
            len(self._hosts) == 1
            or HostNames(dict.fromkeys(self._hosts, ())).fitting(given) == [first]
        )
        port = self._environment.get("MASTER_PORT") or str(TORCH_PORT)
        return {"MASTER_ADDR": given if keep else first, "MASTER_PORT": port}

    def _has_agent_store(self) -> bool:
        return self._environment.get("TORCHELASTIC_USE_AGENT_STORE") == "True"

    def _can_renumber(self) -> bool:
        """An MPI library asks the launcher for its rank, and srun then sets PMI's variables."""
        if self._launch.variable == launcher.SLURM_RANK:
            return self._environment.keys().isdisjoint(["PMI_RANK", "PMIX_RANK"])
        return self._launch.variable == launcher.TORCH_RANK
