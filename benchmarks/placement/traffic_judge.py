"""Traffic above the leaves, counted pair by pair. Hosts are numbers from 0, in name order."""

from math import prod
from typing import NamedTuple

import numpy as np


class SiteTree(NamedTuple):
    """Pods of leaves of hosts. An NVLink domain is a run of `domain` hosts within a pod."""

    pods: int
    leaves: int
    leaf: int
    domain: int = 1
    gpus: int = 8

    @property
    def pod(self):
        return self.leaves * self.leaf

    @property
    def size(self):
        return self.pods * self.pod

    def __str__(self):
        domains = f", domains of {self.domain}" * (self.domain > 1)
        return f"{self.size:,} hosts in leaves of {self.leaf}{domains}"


class Axis(NamedTuple):
    """One entry of `parallel`."""

    name: str
    size: int
    pattern: str
    weight: float


class JobLayout(NamedTuple):
    ranks: int  # on each host
    axes: tuple[Axis, ...]

    @property
    def count(self):
        return prod(axis.size for axis in self.axes) // self.ranks

    def __str__(self):
        return ",".join(f"{axis.name}={axis.size}" for axis in self.axes)


def member_pairs(axis):
    """The pairs within one group, and what each weighs."""
    members = range(axis.size)
    if axis.pattern == "all-to-all":
        pairs = [(one, other) for one in members for other in members if one != other]
        return pairs, axis.weight / max(1, axis.size - 1)
    last = axis.size if axis.pattern == "ring" else axis.size - 1
    return [(one, (one + 1) % axis.size) for one in members[:last]], axis.weight


def rank_pairs(layout):
    """For each axis, the two ranks of every pair of every group, and what each pair weighs."""
    ranks, stride = np.arange(layout.count * layout.ranks), 1
    for axis in layout.axes:
        pairs, weight = member_pairs(axis)
        firsts = ranks[ranks // stride % axis.size == 0, None]
        ones, others = np.array(pairs, dtype=int).reshape(-1, 2).T
        yield (firsts + ones * stride).ravel(), (firsts + others * stride).ravel(), weight
        stride *= axis.size


def traffic(tree, layout, hosts):
    """`hosts` are in launch order."""
    assert len(set(hosts)) == len(hosts) == layout.count
    hosts, total = np.array(hosts), 0.0
    for ones, others, weight in rank_pairs(layout):
        one, other = hosts[ones // layout.ranks], hosts[others // layout.ranks]
        levels = np.where(one // tree.pod == other // tree.pod, 1, 2)
        levels[one // tree.leaf == other // tree.leaf] = 0
        levels[one // tree.domain == other // tree.domain] = 0
        total += weight * int(levels.sum())
    return total


def host_weights(layout):
    """The weight from each place in the launch order to each other one."""
    weights = np.zeros((layout.count, layout.count))
    for ones, others, weight in rank_pairs(layout):
        np.add.at(weights, (ones // layout.ranks, others // layout.ranks), weight)
    np.fill_diagonal(weights, 0)
    return weights


def host_axes(layout):
    """How many hosts each axis across hosts spans. None if hosts cut groups unevenly."""
    spans, stride = [], 1
    for axis in layout.axes:
        before, stride = max(stride, layout.ranks), stride * axis.size
        if stride % layout.ranks and layout.ranks % stride:
            return None
        if stride > before:
            spans.append(stride // before)
    return spans
