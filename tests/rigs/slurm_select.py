"""Runs inside the Slurm rig: compares carto's choice with Slurm's, from the same free hosts."""

import random
import subprocess
import sys
from collections import Counter

import carto
from carto.hostlist import compress, expand
from tests.fabrics import looseness


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=20).stdout


def measure(fabric, hosts):
    """The longest distance, the sum of all distances, and the number of leaves."""
    return *looseness(fabric, hosts), len(fabric.spread(hosts).cables)


def compare(fabric, trials):
    hosts, chance, outcomes = [node.name for node in fabric.nodes("host")], random.Random(1), []
    for _ in range(trials):
        share = chance.uniform(0.1, 1)
        groups = fabric.spread(hosts).group
        shares = {group: chance.choice([share, share, 1, chance.random()]) for group in groups}
        free = [h for h, g in zip(hosts, groups, strict=True) if chance.random() < shares[g]]
        count = min(len(free), max(1, round(len(free) * chance.random() ** 2)))
        busy = compress(host for host in hosts if host not in free)
        excluded = ["-x", busy] if busy else []
        slurm("salloc", f"-N{count}", "--exclusive", "--no-shell", *excluded)
        job, allocated = slurm("squeue", "-h", "-t", "R", "-o", "%i %N").split()
        # With no slurmd to confirm the job's end, only a reset frees its nodes.
        for state in "DOWN", "IDLE":
            slurm("scontrol", "update", f"NodeName={allocated}", f"State={state}", "Reason=rig")
        assert set(expand(allocated)) <= set(free), job
        ours = measure(fabric, fabric.select(count, free))
        theirs = measure(fabric, expand(allocated))
        if ours > theirs or ours[1] > theirs[1]:
            print(f"{count} of {compress(free)}: carto {ours}, Slurm {theirs} with {allocated}")
            outcomes.append("worse")
        elif ours[2] > theirs[2]:
            outcomes.append("more compact, though on more leaves")
        else:
            outcomes.append("equal" if ours == theirs else "more compact")
    return Counter(outcomes)


if __name__ == "__main__":
    counts = compare(carto.load_fabric(sys.argv[1]), int(sys.argv[2]))
    print(", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())))
    sys.exit("worse" in counts)
