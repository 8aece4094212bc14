"""Hosts in launch order, as each launcher takes them. Each host runs `ranks` ranks."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from carto.fabric.hierarchy import short_names
from carto.fabric.host_names import short_name
from carto.formats.ranks.launcher_names import open_mpi_names, plain
from carto.formats.ranks.variables import TORCH_PORT

# Only the static rendezvous obeys --node-rank. The others number hosts by their names.
_TORCHRUN = """\
#!/bin/sh
# Run this once on each host, in place of torchrun: sh FILE train.py
position() {{
  case $(printf %s "$1" | LC_ALL=C tr A-Z a-z) in
{cases}    (*) return 1 ;;
  esac
}}
for word do
  case $word in
    --standalone | --node[-_]rank* | --rdzv[-_]backend* | --rdzv[-_]endpoint*)
      echo "$0: leave out ${{word%%=*}}, as it would undo the launch order" >&2; exit 2 ;;
  esac
done
node_rank=$(position "$(uname -n)" || position "${{SLURMD_NODENAME-}}") ||
  {{ echo "$0: $(uname -n) is not one of this job's hosts" >&2; exit 1; }}
exec torchrun --rdzv-backend=static --nnodes={count} --nproc-per-node={ranks} \\
  --node-rank="$node_rank" --master-addr={first} --master-port="${{MASTER_PORT:-{port}}}" "$@"
"""


def host_list(hosts: Sequence[str], ranks: int) -> str:
    return "".join(f"{plain(host, 'a list of hosts')}\n" for host in hosts)


def srun(hosts: Sequence[str], ranks: int) -> str:
    """SLURM_HOSTFILE for `srun --distribution=arbitrary`. srun would sort a --nodelist.

    >>> print(srun(["n2.example.com", "n1"], 2), end="")
    n2
    n2
    n1
    n1
    """
    names = short_names([plain(host, "a Slurm host file") for host in hosts])
    return "".join(f"{names[host]}\n" * ranks for host in hosts)


def mpirun(hosts: Sequence[str], ranks: int) -> str:
    """The host of each rank.

    Without `--map-by seq`, Open MPI 4 puts its own host first, or follows Slurm's order.
    """
    names = open_mpi_names(hosts, "a host file for mpirun")
    lines = "".join(f"{names[host]}\n" * ranks for host in hosts)
    return f"# mpirun --hostfile FILE --map-by seq\n{lines}"


def torchrun(hosts: Sequence[str], ranks: int) -> str:
    """A script that finds its host's position, so that all hosts can run the same command."""
    patterns = _patterns([plain(host, "a script for torchrun").lower() for host in hosts])
    cases = "".join(f"    {pattern}) echo {index} ;;\n" for index, pattern in enumerate(patterns))
    return _TORCHRUN.format(
        cases=cases, count=len(hosts), ranks=ranks, first=hosts[0], port=TORCH_PORT
    )


def _patterns(hosts: Sequence[str]) -> Iterator[str]:
    """A domain that only one side gives does not count, unless it tells two hosts apart."""
    counts = Counter(map(short_name, hosts))
    for host in hosts:
        short = short_name(host)
        other = f"{host}.*" if short == host else short
        # The opening parenthesis keeps a host named esac from being read as the keyword.
        yield f"({host}" if counts[short] > 1 else f"({host} | {other}"


ORDER_FORMATS: dict[str, Callable[[Sequence[str], int], str]] = {
    "hosts": host_list,
    "torchrun": torchrun,
    "srun": srun,
    "mpirun": mpirun,
}
