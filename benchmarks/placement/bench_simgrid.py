"""SimGrid simulates the collectives of one training step, in `select`'s order and in `place`'s.

Each GPU has a port of 400 Gb/s on its host's leaf, in SimGrid's own fat tree with static routes.
A collective is its steady flows, as in a pipelined ring. The kinds of group take turns, and each
waits for its slowest flow. Nothing is computed. The bytes follow from the models below, and not
from the weights that `place` is given, which are the usual ones.
"""

import random
import subprocess
from pathlib import Path
from shutil import which
from statistics import fmean
from typing import NamedTuple

from benchmarks.measure import Figure
from benchmarks.placement.cases import FRAGMENTATIONS, Trial, usual_layout
from benchmarks.placement.ratios import mean_ratio
from benchmarks.placement.site import serving
from benchmarks.placement.traffic_judge import SiteTree, rank_pairs, traffic

TREE = SiteTree(8, 8, 16)
LEAF_RATIO, POD_RATIO = 4, 2  # how far each level is oversubscribed
NVLINK = 450e9  # bytes a second out of each GPU
# Plain max-min sharing, without TCP's window, slow start and acknowledgements.
NETWORK = ["--cfg=network/model:CM02", "--cfg=network/TCP-gamma:0", "--cfg=network/crosstraffic:0"]


class Training(NamedTuple):
    name: str
    sizes: dict[str, int]
    parameters: float
    layers: int
    hidden: int
    tokens: int  # of one microbatch
    microbatches: int


TRAININGS = [
    Training("dense, 175B", {"tp": 8, "dp": 16, "pp": 8}, 175e9, 96, 12288, 2048, 32),
    Training("long context, 70B", {"tp": 8, "cp": 8, "dp": 4, "pp": 4}, 70e9, 80, 8192, 131072, 8),
    Training("experts, 400B", {"ep": 32, "dp": 4, "pp": 4}, 400e9, 60, 6144, 4096, 16),
]
KEY_WIDTH, EXPERTS_PER_TOKEN = 1024, 4
TITLES = {
    "network": "time on the network",
    "total": "with the tensor groups' time on NVLink",
    "traffic": "traffic above the leaves",
}


class SimulatedStep(NamedTuple):
    seconds: dict[str, float]  # of each kind of group
    network: float
    total: float
    traffic: float


def pair_bytes(job):
    """What one rank sends to one partner in a step, for each kind of group, at 2 bytes a value."""
    tp, cp, ep, dp, pp = (job.sizes.get(name, 1) for name in ("tp", "cp", "ep", "dp", "pp"))
    tokens, layers = job.tokens / cp * job.microbatches, job.layers / pp
    activations = 2 * tokens * job.hidden
    return {
        "tp": 4 * layers * 2 * (tp - 1) / tp * activations,  # four all-reduces in a layer
        "cp": 3 * layers * (cp - 1) * 2 * tokens * 2 * KEY_WIDTH / tp,  # keys and values, thrice
        "ep": 4 * layers * EXPERTS_PER_TOKEN * activations / tp / ep,  # four all-to-alls
        "dp": 2 * (dp - 1) / dp * 2 * job.parameters / (tp * ep * pp),  # one all-reduce
        "pp": activations / tp,  # and as much back
    }


def platform():
    ports, gpus = TREE.leaf * TREE.gpus, TREE.size * TREE.gpus
    down, up = (
        f"{ports},{TREE.leaves},{TREE.pods}",
        f"{ports // LEAF_RATIO},{TREE.leaves // POD_RATIO}",
    )
    return f"""<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="site" prefix="g" suffix="" radical="0-{gpus - 1}" speed="1Gf"
           bw="400Gbps" lat="1us" sharing_policy="SPLITDUPLEX"
           topology="FAT_TREE" topo_parameters="3;{down};1,{up};1,1,1"/>
</platform>
"""


def phases(job, layout, hosts):
    """For each kind of group, the program's input for its flows between hosts."""
    for axis, (ones, others, _) in zip(layout.axes, rank_pairs(layout), strict=True):
        pairs = list(zip(ones.tolist(), others.tolist(), strict=True))
        pairs += [pair[::-1] for pair in pairs if axis.pattern == "chain"]
        port = [f"g{host * TREE.gpus + gpu}" for host in hosts for gpu in range(TREE.gpus)]
        size = round(pair_bytes(job)[axis.name])
        flows = [
            f"{port[a]} {port[b]} {size}\n" for a, b in pairs if a // TREE.gpus != b // TREE.gpus
        ]
        yield f"{len(flows)}\n{''.join(flows)}"


def simulate(scratch, job, layout, hosts):
    command = [scratch / "step", scratch / "platform.xml", "--log=root.thres:warning", *NETWORK]
    said = subprocess.check_output(command, input="".join(phases(job, layout, hosts)), text=True)
    seconds = dict(zip(job.sizes, map(float, said.split()), strict=True))
    network = sum(seconds.values())
    if "tp" in seconds:  # These groups stay within a host.
        seconds["tp"] = pair_bytes(job)["tp"] / NVLINK
    return SimulatedStep(seconds, network, sum(seconds.values()), traffic(TREE, layout, hosts))


def build(scratch):
    if not (which("g++") and which("smpicxx")):
        return False
    source = Path(__file__).with_name("step.cpp")
    subprocess.check_call(["g++", "-std=c++17", source, "-lsimgrid", "-o", scratch / "step"])
    (scratch / "platform.xml").write_text(platform())
    return True


def trials(job, chance):
    layout = usual_layout(TREE.gpus, **job.sizes)
    for fragmentation, draw in list(FRAGMENTATIONS.items()) * 3:
        yield Trial(TREE, fragmentation, draw(TREE, chance), job.name, layout)


def run(scratch, seed):
    if not build(scratch):
        yield Figure("skipped: it needs g++ and libsimgrid-dev", "")
        return
    chance, steps = random.Random(f"simgrid {seed}"), {job.name: [] for job in TRAININGS}
    with serving(scratch, TREE) as site:
        for job in TRAININGS:
            for case in trials(job, chance):
                orders = site.place(case)[0], site.select(case)
                steps[job.name].append([simulate(scratch, job, case.layout, o) for o in orders])
            ours, theirs = map(mean_seconds, zip(*steps[job.name], strict=True))
            yield Figure(f"{job.name}, {case.layout}", ours, f"`select` {theirs}")
            yield from ratios(steps[job.name])
    yield Figure("all", "")
    yield from ratios([pair for pairs in steps.values() for pair in pairs])


def mean_seconds(steps):
    return ", ".join(
        f"{name} {fmean(step.seconds[name] for step in steps):.2f} s" for name in steps[0].seconds
    )


def ratios(pairs):
    """Geometric means over pairs of steps, in `place`'s order and in `select`'s."""
    for what in "network", "total", "traffic":
        values = [(getattr(ours, what), getattr(theirs, what)) for ours, theirs in pairs]
        each = [ours / theirs for ours, theirs in values if theirs]
        more = sum(ratio > 1.001 for ratio in each)
        rest = f"{min(each):.2f} to {max(each):.2f}; more in {more} of {len(each)}"
        yield Figure(f"  {TITLES[what]}", mean_ratio(values), "`select` 1", rest)
