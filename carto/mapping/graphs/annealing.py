"""Improving a mapping by simulated annealing, with many swaps tried at once in each round."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np

from carto.mapping.arrays import Array, inverse, places_in_runs, sort_within
from carto.mapping.machines.lattice import Lattice
from carto.mapping.machines.target import Target
from carto.mapping.progress import report
from carto.mapping.traffic import Traffic


def anneal(traffic: Traffic, target: Target, placed: Array, rounds: int, heat: float) -> Array:
    """Better slots, most likely. At first a swap may cost about `heat` crossings."""
    state = _State(traffic, target, placed)
    rng = np.random.default_rng(0)
    wishes = state.wishes(rng, rounds)
    for turn in range(1, rounds + 1):
        state.swap(next(wishes), heat * state.crossing * max(1 - turn / rounds / 0.9, 1e-3), rng)
        report("Refining", turn / rounds)
    return state.slots[: traffic.size]


class _State:
    def __init__(self, traffic: Traffic, target: Target, placed: Array) -> None:
        self._links, self._target = traffic.links, target
        self.slots = placed.copy()
        if target.confined is None and target.size <= 2 * traffic.size + 64:
            # Silent ranks stand for the spare slots.
            self.slots = np.append(placed, np.setdiff1d(np.arange(target.size), placed, True))
        ascending = np.sort(self.slots)
        tiers = target.tiers(ascending)
        self.crossing = min((cost for _, cost in tiers if cost), default=1)  # the cheapest
        self._cell_slots = ascending[tiers[-1][0]]
        self._cells = self._cell_slots.searchsorted(self.slots, "right") - 1
        self._cell_places = target.locate(self._cell_slots)
        degrees = np.diff(self._links.starts)
        self._degrees = np.append(degrees, np.zeros(len(self.slots) - len(degrees), int))
        self._talkers = np.flatnonzero(degrees)
        self._firsts = self._links.starts[self._talkers]

    def wishes(self, rng: np.random.Generator, rounds: int) -> Iterator[Array]:
        """For each round, the cell that each rank will try: a nearby one, or a neighbour's."""
        network, crowd = self._target.network, len(self.slots) / len(self._cell_slots)
        if isinstance(network, Lattice):
            coords = network.coords(self._cell_slots // self._target.seats)
            count = min(rounds, 12 * len(coords), 4 + (1 << 24) // len(self.slots))
            pairings = cycle(_pairing(network, coords, turn, rng) for turn in range(count))
        talkers, degrees = self._talkers, self._degrees[self._talkers]
        silent = np.flatnonzero(self._degrees == 0)
        while True:
            if isinstance(network, Lattice):
                yield next(pairings)[self._cells]
                if crowd < 4 and not self._target.inside:
                    continue
            picked = self._firsts + (rng.random(len(talkers)) * degrees).astype(int)
            wished = self._cells.copy()
            wished[talkers] = self._cells[self._links.targets[picked]]
            if len(silent):  # they make way for any rank that wants their cell
                suitor = np.arange(len(self._cell_slots))
                movers = np.flatnonzero(wished != self._cells)
                suitor[wished[movers]] = self._cells[movers]
                wished[silent] = suitor[self._cells[silent]]
            yield wished

    def swap(self, wished: Array, heat: float, rng: np.random.Generator) -> None:
        """Swap the couples that wish for each other's cells, if the heat allows the rise."""
        links, cells, between = self._links, self._cells, self._target.between
        now = [row[cells] for row in self._cell_places]
        then = [row[wished] for row in self._cell_places]
        there = [row.take(links.targets) for row in now]
        rises = between([row.take(links.sources) for row in then], there)
        rises = rises - between([row.take(links.sources) for row in now], there)
        rise = np.zeros(len(cells))
        rise[self._talkers] = np.add.reduceat(rises * links.weights, self._firsts)

        one, other = self._couples(wished, rise, heat, rng)
        margin = heat * rng.standard_exponential(len(one)) - rise[one] - rise[other]
        keen = margin > 0
        one, other, margin = one[keen], other[keen], margin[keen]
        if not len(one):
            return

        # Each rise assumed that the neighbours stay. Correct it for the links between movers.
        couple = np.full(len(cells), -1)
        couple[one] = couple[other] = np.arange(len(one))
        moves = couple >= 0
        both = np.flatnonzero(moves.take(links.sources) & moves.take(links.targets))
        ends = links.sources[both], links.targets[both]
        (a, b), (new_a, new_b) = ([[row[end] for row in at] for end in ends] for at in (now, then))
        extra = between(new_a, new_b) - between(new_a, b) - between(a, new_b) + between(a, b)
        extra = extra * links.weights[both]
        mine, theirs = couple[ends[0]], couple[ends[1]]
        margin -= np.bincount(mine, extra * (mine == theirs), len(one)) / 2
        standing = inverse(margin.argsort(kind="stable"))  # of two in conflict, the lesser pays
        margin -= np.bincount(mine, extra.clip(0) * (standing[mine] < standing[theirs]), len(one))
        one, other = one[margin > 0], other[margin > 0]
        for each in cells, self.slots:
            each[one], each[other] = each[other], each[one]

    def _couples(
        self, wished: Array, rise: Array, heat: float, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Pair the ranks that wish for each other's cells, the keenest together."""
        cells, count = self._cells, len(self._cell_slots)
        movers = np.flatnonzero(wished != cells)
        if not len(movers):
            return movers, movers
        here, there = cells[movers], wished[movers]
        if count == len(cells):  # a rank to a cell: there is no choice
            others = inverse(cells)[there]
            found = (wished[others] == here) & (movers < others)
            return movers[found], others[found]
        rise = rise[movers] - heat * rng.standard_exponential(len(movers))
        routes = (np.minimum(here, there) * count + np.maximum(here, there)) * 2 + (here > there)
        keys = (rise - rise.min()) / (np.ptp(rise) or 1)
        order = sort_within(routes, keys)
        movers, routes = movers[order], routes[order]
        opposite = np.arange(len(routes)) + places_in_runs(routes)[1]
        found = np.append(routes, -1).take(opposite, mode="clip") ^ routes == 1
        return movers[found], movers[opposite[found]]


def _pairing(lattice: Lattice, coords: Array, turn: int, rng: np.random.Generator) -> Array:
    """Pair each cell with the next along lines that run straight, diagonally or in steps of 2."""
    axes = len(coords)
    axis, parity, kind = turn % axes, turn // axes % 2, turn // (2 * axes)
    lines, lengths = coords.copy(), np.array(lattice.dims)[:, None]
    if lattice.wraps[axis]:
        lines[axis] = (lines[axis] + 2 * rng.integers(lengths[axis, 0]) + parity) % lengths[axis]
        parity = 0
    along = lines[axis].copy()
    lines[axis] = along % 2 if kind == 3 else 0
    if kind in (1, 2, 4, 5) and axes > 1:
        lines[(axis + 1 + (kind > 3) * (axes > 2)) % axes] += along if kind % 3 == 1 else -along
    line = lattice.grid.rank(lines % lengths)
    order = sort_within(line, along / lengths[axis])
    place, length = places_in_runs(line[order])
    first = np.flatnonzero((place % 2 == parity) & (place + 1 < length))
    partner = np.arange(len(order))
    partner[order[first]], partner[order[first + 1]] = order[first + 1], order[first]
    return partner
