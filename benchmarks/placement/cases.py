"""Seeded clusters, what is free in them, and the jobs to place."""

import random
from itertools import groupby
from typing import NamedTuple

from benchmarks.placement.traffic_judge import Axis, JobLayout, SiteTree, host_axes

TREES = [
    SiteTree(8, 8, 16),
    SiteTree(12, 16, 8),
    SiteTree(4, 16, 32),
    SiteTree(8, 8, 64),
    SiteTree(10, 20, 25),
    SiteTree(8, 8, 18, domain=18, gpus=4),  # Each domain has its own leaf.
    SiteTree(6, 24, 9, domain=18, gpus=4),  # Each has two leaves.
    SiteTree(8, 24, 12, domain=18, gpus=4),  # Two share three leaves.
]
SMALL_TREE = SiteTree(3, 3, 6)
USUAL = {
    "tp": ("ring", 500),
    "ep": ("all-to-all", 100),
    "cp": ("ring", 30),
    "fsdp": ("ring", 20),
    "dp": ("ring", 10),
    "pp": ("chain", 1),
}
_DATA, _STAGES = (2, 3, 4, 6, 8, 12, 16, 24, 32, 64), (1, 2, 4, 6, 8, 12, 16)
TRAINING = {  # The sizes to draw from, fastest-varying first.
    "dense": {"tp": (2, 4, 8), "dp": _DATA, "pp": _STAGES[1:]},
    "wide tensor": {"tp": (16, 32), "dp": _DATA, "pp": _STAGES},
    "long context": {"tp": (4, 8), "cp": (2, 4, 8, 16), "dp": _DATA, "pp": _STAGES},
    "experts": {"tp": (1, 2, 4), "ep": (8, 16, 32, 64), "dp": _DATA, "pp": _STAGES},
    "sharded": {"tp": (1, 4, 8), "fsdp": (8, 16, 32, 64, 128), "dp": _DATA},
    "all five": {"tp": (2, 4), "cp": (2, 4), "ep": (4, 8, 16), "dp": _DATA, "pp": _STAGES[1:]},
}


class Trial(NamedTuple):
    tree: SiteTree
    fragmentation: str
    free: list[int]
    family: str
    layout: JobLayout

    def __str__(self):
        return f"{self.layout} on {self.tree}, {self.fragmentation}"


def _at_random(tree, chance):
    busy = chance.uniform(0.1, 0.7)
    return [host for host in range(tree.size) if chance.random() > busy]


def _uneven(tree, chance):
    busy = [chance.random() for _ in range(tree.size // tree.leaf)]
    return [host for host in range(tree.size) if chance.random() > busy[host // tree.leaf]]


def _first_fit(tree, free, count):
    return sorted(free)[:count]


def _best_fit(tree, free, count):
    """The tightest leaf or pod that holds the job, and there the emptiest leaves first."""

    def parts(hosts, width):
        return [list(part) for _, part in groupby(hosts, lambda host: host // width)]

    for width in tree.leaf, tree.pod, tree.size:
        if fitting := [part for part in parts(sorted(free), width) if len(part) >= count]:
            leaves = sorted(parts(min(fitting, key=len), tree.leaf), key=len, reverse=True)
            return [host for leaf in leaves for host in leaf][:count]
    raise AssertionError("the job is larger than what is free")


def _after_jobs(choose):
    """Jobs of 1 to 64 hosts come and go on a nearly full cluster, and then some more end."""

    def free_hosts(tree, chance):
        free, running = set(range(tree.size)), []

        def end_jobs(until):
            while len(free) < until:
                free.update(running.pop(chance.randrange(len(running))))

        for _ in range(tree.size // 3):
            count = int(2 ** chance.uniform(0, 6))
            end_jobs(count + tree.size // 10)
            running.append(choose(tree, free, count))
            free.difference_update(running[-1])
        end_jobs(tree.size * chance.uniform(0.25, 0.6))
        return sorted(free)

    return free_hosts


FRAGMENTATIONS = {
    "random hosts busy": _at_random,
    "leaves unevenly busy": _uneven,
    "after first-fit jobs": _after_jobs(_first_fit),
    "after best-fit jobs": _after_jobs(_best_fit),
}


def usual_layout(ranks, **sizes):
    axes = (Axis(name, size, *USUAL[name]) for name, size in sizes.items() if size > 1)
    return JobLayout(ranks, tuple(axes))


def reweighted(layout, chance):
    """Weights from 1 to 1,000, even in their logarithm, so an outer group may be the heaviest."""
    axes = (axis._replace(weight=round(1000 ** chance.random(), 1)) for axis in layout.axes)
    return layout._replace(axes=tuple(axes))


def _training_layout(tree, family, most, chance):
    """It is larger than a leaf, and its innermost group across hosts is not."""
    while True:
        sizes = {name: chance.choice(sizes) for name, sizes in TRAINING[family].items()}
        layout = usual_layout(tree.gpus, **sizes)
        spans = host_axes(layout)
        if spans and spans[0] <= tree.leaf and max(32, tree.leaf + 1) <= layout.count <= most:
            return layout


def _any_layout(counts, chance, most_ranks):
    while True:
        ranks, patterns = chance.randint(1, most_ranks), ("ring", "chain", "all-to-all")
        sizes = [round(2 ** chance.uniform(0.6, 6)) for _ in range(chance.randint(1, 4))]
        axes = (Axis(f"g{n}", size, chance.choice(patterns), 1) for n, size in enumerate(sizes))
        layout = JobLayout(ranks, tuple(axes))
        if layout.count in counts and _ranks(layout) == layout.count * ranks:
            return reweighted(layout, chance)


def _ranks(layout):
    return layout._replace(ranks=1).count


def _states(tree, chance):
    for name, draw in FRAGMENTATIONS.items():
        free = draw(tree, chance)
        yield name, free, min(1024, len(free) * 4 // 5)


def training_cases(tree, seed):
    """One job of each family for each kind of fragmentation, with the usual weights."""
    chance = random.Random(f"training {tree} {seed}")
    return [
        Trial(tree, name, free, family, _training_layout(tree, family, most, chance))
        for name, free, most in _states(tree, chance)
        for family in TRAINING
    ]


def any_cases(tree, seed):
    """Any sizes, patterns and weights, also groups that hosts cut unevenly."""
    chance = random.Random(f"any {tree} {seed}")
    return [
        Trial(tree, name, free, "any", _any_layout(range(2, most + 1), chance, tree.gpus))
        for name, free, most in _states(tree, chance)
        for _ in range(5)
    ]


def small_cases(seed):
    """Jobs of up to 16 hosts: half of them for training, and half of any shape."""
    chance = random.Random(f"small {seed}")
    for count in (8, 12) * 45 + (16,) * 10:
        free = sorted(chance.sample(range(SMALL_TREE.size), chance.randint(count, 3 * count)))
        inner = chance.choice([size for size in (2, 3, 4, 6) if count % size == 0])
        stages = chance.choice([size for size in (1, 2, 3, 4) if count // inner % size == 0])
        sizes = {chance.choice(["cp", "ep", "fsdp"]): inner, "dp": count // inner // stages}
        if chance.random() < 0.5:
            family, layout = "training", usual_layout(8, tp=8, **sizes, pp=stages)
        else:
            family, layout = "any", _any_layout([count], chance, 8)
        yield Trial(SMALL_TREE, "random hosts busy", free, family, layout)
