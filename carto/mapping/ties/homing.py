"""Sending single ranks and whole hosts home, by swaps that cost nothing."""

import numpy as np

from carto.mapping.arrays import Array, disjoint_pairs, sort_within, swap_changes
from carto.mapping.best import within_budget
from carto.mapping.ties.seating import Seating

_LINKS = 1 << 20  # the total over all rounds
_EXCHANGED_HOSTS = 128


def send_home(seating: Seating) -> None:
    """In each round, every rank that is away tries to swap with a stranger in its home cell."""
    traffic, rng = seating.best.traffic, np.random.default_rng(0)
    cells = seating.groups(len(seating.starts) - 1)
    at, homes, failures = seating.at.copy(), cells[seating.homes], 0
    for _ in range(within_budget(64, _LINKS, len(traffic.links.targets) + len(at))):
        away = np.flatnonzero(cells[at] != homes)
        one, other = (
            away[sort_within(by[away], rng.random(len(away)))] for by in (homes, cells[at])
        )
        tried = rng.permutation(np.flatnonzero(one < traffic.size))
        one, other = _free_swaps(seating, at, one[tried], other[tried])
        at[one], at[other] = at[other], at[one]
        failures = failures + 1 if 100 * len(one) <= len(away) else 0
        if failures > 256 // (len(away) + 32):  # few strangers are cheap to try again
            break
    seating.move(at)


def _free_swaps(seating: Seating, at: Array, one: Array, other: Array) -> tuple[Array, Array]:
    """Those that raise no cost, and share neither a rank nor a link with an earlier such."""
    links, target = seating.best.traffic.links, seating.best.target
    sources, targets = links.sources, links.targets
    where = target.locate(seating.slots[at])
    there = [row[targets] for row in where]
    before = target.between([row[sources] for row in where], there)
    rise = np.zeros(len(one))
    for movers, partners in (one, other), (other, one):
        partner = np.arange(len(at))
        partner[movers] = partners
        after = target.between([row[partner][sources] for row in where], there)
        change = (after - before) * links.weights * (partner[sources] != targets)
        rise += np.bincount(sources, change.astype(float), len(at))[movers]
    free = rise <= 1e-9
    return disjoint_pairs(one[free], other[free], len(at), (sources, targets))


def exchange_hosts(seating: Seating) -> None:
    """Swaps all ranks of any two hosts, if that costs nothing and more ranks get home."""
    traffic, target = seating.best.traffic, seating.best.target
    starts, hosts = seating.starts[seating.host_tier], seating.groups(seating.host_tier)
    if (count := len(starts)) > _EXCHANGED_HOSTS:
        return
    apart, sizes = target.distances(seating.slots[starts]), np.diff(starts, append=len(hosts))
    held, homes = hosts[seating.at], hosts[seating.homes[: traffic.size]]
    flow, at_home = np.zeros((2, count, count))
    np.add.at(flow, (held[traffic.first], held[traffic.second]), traffic.weights)
    np.add.at(at_home, (held[: traffic.size], homes), 1)
    flow += flow.T
    np.fill_diagonal(flow, 0)
    holders = np.arange(count)  # for each host, the one whose ranks it gets
    while True:
        flows = flow[holders][:, holders]
        rises = swap_changes(np.einsum("ij,jk->ik", flows, apart)) + 2 * flows * apart
        free = (rises <= 1e-12 * traffic.total) & (sizes[:, None] == sizes)
        if (gains := swap_changes(at_home[holders]) * free).max() <= 0:
            break
        one, other = divmod(int(gains.argmax()), count)
        holders[[one, other]] = holders[[other, one]]
    seating.move(seating.at + (starts[holders.argsort()] - starts)[held])
