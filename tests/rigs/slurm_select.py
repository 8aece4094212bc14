"""Runs inside the Slurm rig: compares carto's choice with Slurm's, from the same free hosts.

It takes a fabric and a seed, and prints one outcome for each trial.
"""

import random
import subprocess
import sys

import carto
from carto.hostlist import compress, expand
from tests.support.fabrics import looseness

TRIALS = 25


def slurm(*command, check=True):
    return subprocess.run(command, capture_output=True, text=True, check=check, timeout=20).stdout


def allocate(count, busy):
    """Slurm's choice. None once nodes count as not responding, as they soon do with no slurmd."""
    excluded = ["-x", compress(busy)] if busy else []
    slurm("salloc", f"-N{count}", "--exclusive", "--no-shell", "-I1", *excluded, check=False)
    if "*" in slurm("sinfo", "-h", "-o", "%t"):
        return None
    allocated = slurm("squeue", "-h", "-t", "R", "-o", "%N").strip()
    for state in "DOWN", "IDLE":  # nor does a job end without one
        slurm("scontrol", "update", f"NodeName={allocated}", f"State={state}", "Reason=rig")
    return expand(allocated)


def measure(fabric, hosts):
    """The longest distance, the sum of all distances, and the number of leaves."""
    return *looseness(fabric, hosts), len(fabric.spread(hosts).cables)


def outcomes(fabric, chance):
    hosts = [node.name for node in fabric.nodes("host")]
    groups = fabric.spread(hosts).group
    for _ in range(TRIALS):
        share = chance.uniform(0.1, 1)
        shares = {group: chance.choice([share, share, 1, chance.random()]) for group in groups}
        free = [h for h, g in zip(hosts, groups, strict=True) if chance.random() < shares[g]]
        count = max(1, round(len(free) * chance.random() ** 2))
        if (allocated := allocate(count, [host for host in hosts if host not in free])) is None:
            return
        assert len(set(allocated) & set(free)) == count
        ours, theirs = measure(fabric, fabric.select(count, free)), measure(fabric, allocated)
        if ours > theirs or ours[1] > theirs[1]:
            sys.exit(f"{count} of {compress(free)}: carto {ours}, Slurm {theirs}")
        if ours == theirs:
            yield "equal"
        else:
            yield "more compact" + ", though on more leaves" * (ours[2] > theirs[2])


if __name__ == "__main__":
    for outcome in outcomes(carto.load_fabric(sys.argv[1]), random.Random(sys.argv[2])):
        print(outcome)
