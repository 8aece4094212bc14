"""Runs inside a Slurm rig: asks slurmctld whether jobs of every size could start when it is idle.

It takes the topology.conf, and asks for each size by count and by the hosts that `select` names.
Past 1,000 hosts it takes 10 sizes from the largest down: each question is slow, and with no slurmd
24.11 refuses every job once the nodes count as not responding.
"""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import carto
from carto.hostlist import compress


def accepted(options):
    command = ["sbatch", "--test-only", "--wrap", "true", *options]
    return subprocess.run(command, capture_output=True, timeout=60).returncode == 0


def largest_part(fabric):
    """The most hosts that are connected."""
    hosts, largest = [node.name for node in fabric.nodes("host")], []
    while len(hosts) > len(largest):
        hops = dict(zip(hosts, fabric.hops(hosts[0], hosts), strict=True))
        largest = max(largest, [host for host in hosts if hops[host] is not None], key=len)
        hosts = [host for host in hosts if hops[host] is None]
    return largest


def main(path):
    fabric, chance = carto.load_fabric(path), random.Random(1)
    hosts = largest_part(fabric)
    sizes = range(len(hosts), 0, -1 if len(hosts) <= 1000 else -len(hosts) // 10)
    some_sizes = sizes[:: 1 + len(sizes) // 40]
    jobs = {
        "sizes": [[f"-N{size}"] for size in sizes],
        "selections": [["-w", compress(fabric.select(size))] for size in some_sizes],
    }
    if "SwitchName" in Path(path).read_text():  # blocks allow only some pairs
        jobs["pairs"] = [["-w", ",".join(chance.choices(hosts, k=2))] for _ in some_sizes]
    with ThreadPoolExecutor(2) as pool:
        counts = {kind: sum(pool.map(accepted, asked)) for kind, asked in jobs.items()}
    said = ", ".join(f"{counts[kind]} of {len(jobs[kind])} {kind}" for kind in jobs)
    print(f"{fabric.counts()['host']} hosts; accepted {said}")
    if any(counts[kind] < len(jobs[kind]) for kind in jobs):
        sys.exit("some jobs were refused")
    if len(hosts) < fabric.counts()["host"] and accepted([f"-N{len(hosts) + 1}"]):
        sys.exit("a job spans hosts that are not connected")

    shown = subprocess.check_output(["scontrol", "show", "topology"])
    with open(f"{path}.shown", "wb") as file:
        file.write(shown)
    if carto.load_fabric(file.name).spread(hosts) != fabric.spread(hosts):
        sys.exit("`scontrol show topology` reads as another fabric")


if __name__ == "__main__":
    main(sys.argv[1])
