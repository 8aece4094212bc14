"""Improving a mapping by simulated annealing, with many swaps tried at once in each round."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np

from carto.mapping.arrays import Array, inverse, positions_in_runs, sort_within
from carto.mapping.machines.target import Target
from carto.mapping.machines.torus import TorusNetwork
from carto.mapping.progress import report
from carto.mapping.traffic import Traffic


def anneal(
    traffic: Traffic, target: Target, placed: Array, rounds: int, temperature: float
) -> Array:
    """Usually gives better slots. An early swap may add about `temperature` crossings."""
    annealer = _Annealer(traffic, target, placed)
    rng = np.random.default_rng(0)
    proposals = annealer.proposals(rng, rounds)
    for turn in range(1, rounds + 1):
        annealer.swap(
            next(proposals),
            temperature * annealer.crossing * max(1 - turn / rounds / 0.9, 1e-3),
            rng,
        )
        report("Refining", turn / rounds)
    return annealer.slots[: traffic.size]


class _Annealer:
    def __init__(self, traffic: Traffic, target: Target, placed: Array) -> None:
        self._links, self._target = traffic.links, target
        self.slots = placed.copy()
        if target.required_slots is None and target.size <= 2 * traffic.size + 64:
            # Each spare slot gets an extra rank without links, so that a move is a swap too.
            self.slots = np.append(placed, np.setdiff1d(np.arange(target.size), placed, True))
        ascending = np.sort(self.slots)
        tiers = target.tiers(ascending)
        self.crossing = min((cost for _, cost in tiers if cost), default=1)
        self._cell_slots = ascending[tiers[-1][0]]
        self._cells = self._cell_slots.searchsorted(self.slots, "right") - 1
        self._cell_locations = target.locate(self._cell_slots)
        degrees = np.diff(self._links.starts)
        self._degrees = np.append(degrees, np.zeros(len(self.slots) - len(degrees), int))
        self._linked = np.flatnonzero(degrees)
        self._firsts = self._links.starts[self._linked]

    def proposals(self, rng: np.random.Generator, rounds: int) -> Iterator[Array]:
        """For each round, the cell that each rank will try: a nearby one, or a neighbour's."""
        network, ranks_per_cell = self._target.network, len(self.slots) / len(self._cell_slots)
        if isinstance(network, TorusNetwork):
            coords = network.coords(self._cell_slots // self._target.slots_per_node)
            count = min(rounds, 12 * len(coords), 4 + (1 << 24) // len(self.slots))
            pairings = cycle(_pairing(network, coords, turn, rng) for turn in range(count))
        linked, degrees = self._linked, self._degrees[self._linked]
        unlinked = np.flatnonzero(self._degrees == 0)
        while True:
            if isinstance(network, TorusNetwork):
                yield next(pairings)[self._cells]
                if ranks_per_cell < 4 and not self._target.inside:
                    continue
            picked = self._firsts + (rng.random(len(linked)) * degrees).astype(int)
            proposed = self._cells.copy()
            proposed[linked] = self._cells[self._links.targets[picked]]
            if len(unlinked):  # a rank without links swaps with any rank that proposes its cell
                claimant = np.arange(len(self._cell_slots))
                movers = np.flatnonzero(proposed != self._cells)
                claimant[proposed[movers]] = self._cells[movers]
                proposed[unlinked] = claimant[self._cells[unlinked]]
            yield proposed

    def swap(self, proposed: Array, temperature: float, rng: np.random.Generator) -> None:
        """Swaps ranks that propose each other's cells, if the temperature allows the rise."""
        links, cells, between = self._links, self._cells, self._target.between
        now = [row[cells] for row in self._cell_locations]
        then = [row[proposed] for row in self._cell_locations]
        sources, targets, weights = links.sources, links.targets, links.weights
        linked, firsts, moving = self._linked, self._firsts, proposed != cells
        if moving.mean() < 0.6:  # only the links of ranks that would move matter
            held = np.flatnonzero(moving.take(sources))
            sources, targets, weights = sources.take(held), targets.take(held), weights.take(held)
            linked = linked[moving[linked]]
            firsts = self._degrees[linked].cumsum() - self._degrees[linked]
        there = [row.take(targets) for row in now]
        rises = between([row.take(sources) for row in then], there)
        rises = rises - between([row.take(sources) for row in now], there)
        rise = np.zeros(len(cells))
        rise[linked] = np.add.reduceat(rises * weights, firsts)

        one, other = self._pair_up(proposed, rise, temperature, rng)
        margin = temperature * rng.standard_exponential(len(one)) - rise[one] - rise[other]
        accepted = margin > 0
        one, other, margin = one[accepted], other[accepted], margin[accepted]
        if not len(one):
            return

        # Each rise assumed that the neighbours stay. Correct it for the links between movers.
        pair = np.full(len(cells), -1)
        pair[one] = pair[other] = np.arange(len(one))
        moves = pair >= 0
        both = np.flatnonzero(moves.take(sources) & moves.take(targets))
        ends = sources[both], targets[both]
        (a, b), (new_a, new_b) = ([[row[end] for row in at] for end in ends] for at in (now, then))
        extra = between(new_a, new_b) - between(new_a, b) - between(a, new_b) + between(a, b)
        extra = extra * weights[both]
        mine, theirs = pair[ends[0]], pair[ends[1]]
        margin -= np.bincount(mine, extra * (mine == theirs), len(one)) / 2
        # Of two swaps that spoil each other, the one with the smaller margin bears the extra cost.
        priority = inverse(margin.argsort(kind="stable"))
        margin -= np.bincount(mine, extra.clip(0) * (priority[mine] < priority[theirs]), len(one))
        one, other = one[margin > 0], other[margin > 0]
        for each in cells, self.slots:
            each[one], each[other] = each[other], each[one]

    def _pair_up(
        self, proposed: Array, rise: Array, temperature: float, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Pairs the ranks that propose each other's cells, those that gain most together."""
        cells, count = self._cells, len(self._cell_slots)
        movers = np.flatnonzero(proposed != cells)
        if not len(movers):
            return movers, movers
        here, there = cells[movers], proposed[movers]
        if count == len(cells):  # with one rank in each cell, there is only one possible partner
            others = inverse(cells)[there]
            found = (proposed[others] == here) & (movers < others)
            return movers[found], others[found]
        rise = rise[movers] - temperature * rng.standard_exponential(len(movers))
        routes = (np.minimum(here, there) * count + np.maximum(here, there)) * 2 + (here > there)
        keys = (rise - rise.min()) / (np.ptp(rise) or 1)
        order = sort_within(routes, keys)
        movers, routes = movers[order], routes[order]
        opposite = np.arange(len(routes)) + positions_in_runs(routes)[1]
        found = np.append(routes, -1).take(opposite, mode="clip") ^ routes == 1
        return movers[found], movers[opposite[found]]


def _pairing(torus: TorusNetwork, coords: Array, turn: int, rng: np.random.Generator) -> Array:
    """Pair each cell with the next along lines that run straight, diagonally or in steps of 2."""
    axes = len(coords)
    axis, parity, kind = turn % axes, turn // axes % 2, turn // (2 * axes)
    lines, lengths = coords.copy(), np.array(torus.dims)[:, None]
    if torus.wraps[axis]:
        lines[axis] = (lines[axis] + 2 * rng.integers(lengths[axis, 0]) + parity) % lengths[axis]
        parity = 0
    along = lines[axis].copy()
    lines[axis] = along % 2 if kind == 3 else 0
    if kind in (1, 2, 4, 5) and axes > 1:
        lines[(axis + 1 + (kind > 3) * (axes > 2)) % axes] += along if kind % 3 == 1 else -along
    line = torus.grid.rank(lines % lengths)
    order = sort_within(line, along / lengths[axis])
    position, length = positions_in_runs(line[order])
    first = np.flatnonzero((position % 2 == parity) & (position + 1 < length))
    partner = np.arange(len(order))
    partner[order[first]], partner[order[first + 1]] = order[first + 1], order[first]
    return partner
