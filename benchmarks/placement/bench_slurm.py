"""Traffic above the leaves, against what a real slurmctld with topology/tree allocates.

SLURM_RIG names another rig, such as ../shared/rigs/slurm24-rig.sh.
"""

import os
import random
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.measure import Figure
from benchmarks.placement.cases import TREES, reweighted, training_cases
from benchmarks.placement.ratios import contest, summary
from benchmarks.placement.site import name, number, serving
from benchmarks.placement.traffic_judge import traffic
from tests.support.shared import SHARED

RIG = Path(os.environ.get("SLURM_RIG", SHARED / "rigs/slurm-rig.sh"))
CLIENT = Path(__file__).with_name("slurm_client.py")


def allocations(work, conf, cases):
    """Slurm's hosts for each case, in the order in which it numbers their tasks."""
    every = range(cases[0].tree.size)
    lines = "".join(
        f"{case.layout.count} {','.join(map(name, sorted(set(every).difference(case.free))))}\n"
        for case in cases
    )
    command = [RIG, work, conf, f"n[1-{len(every)}]", sys.executable, "-P", CLIENT]
    said = subprocess.check_output(command, input=lines, text=True)
    for case, line in zip(cases, said.splitlines(), strict=True):
        hosts = list(map(number, line.split()))
        assert set(hosts) <= set(case.free)
        yield hosts


def run(scratch, seed):
    if not (RIG.exists() and shutil.which("slurmctld") and os.geteuid() == 0):
        yield Figure("skipped: it needs root, slurmctld and ../shared/rigs", "")
        return
    found = defaultdict(list)
    # Slurm's tree knows no NVLink domains, so it is not asked where they span leaves.
    for tree in (tree for tree in TREES if tree.domain <= tree.leaf):
        cases, chance = training_cases(tree, seed), random.Random(f"weights {tree} {seed}")
        with serving(scratch, tree) as site:
            for case, hosts in zip(
                cases, allocations(scratch / "slurm", site.conf, cases), strict=True
            ):
                for title, each in {
                    "usual weights": case,
                    "random weights": case._replace(layout=reweighted(case.layout, chance)),
                    "order only, within Slurm's hosts, usual weights": case._replace(free=hosts),
                }.items():
                    found[title].append(contest(site, each, traffic(tree, each.layout, hosts)))
    for title, outcomes in found.items():
        mean, rest = summary(outcomes)
        yield Figure(title, mean, "Slurm 1", rest)
