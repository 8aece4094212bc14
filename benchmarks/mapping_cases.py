"""Generated mapping problems. They are plain data, so that the judge shares no code with carto."""

import math
import random
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import Delaunay, cKDTree

SIZES = [64, 96, 128, 180, 256, 360, 500, 640, 800, 1000, 1300, 1700, 2000, 2500, 3000, 3600, 4096]
SIZES += [4500, 5000, 6000, 7000, 8000, 9000, 10_000, 12_000, 14_000, 16_384, 20_000, 27_000]
SIZES += [40_000, 65_536, 262_144]
KINDS = ["exact", "prime", "exact", "spare", "exact", "prime", "scattered", "exact"]
FAMILIES = ["Delaunay 3D", "Delaunay 2D", "neighbours", "small world", "power law"]


@dataclass
class Case:
    """`kind` is how the ranks fit: exactly, with prime lengths, with spare slots, or scattered."""

    kind: str
    processes: dict  # {"cart": ...} as in a request, or {"family", "size", "weighted", "seed"}
    machine: dict  # {"torus": ...} or {"tree": ...} as in a request
    hosts: list | None = None  # the nodes of `machine` that a scattered allocation holds
    ranks_per_host: int = 1

    @property
    def size(self):
        return self.processes.get("size") or math.prod(self.processes["cart"]["dims"])

    @cached_property
    def edges(self):
        """Two arrays of ranks, with each pair once, and an array of integer weights."""
        cart = self.processes.get("cart")
        return grid_edges(**cart) if cart else graph_edges(**self.processes)

    def __str__(self):
        if cart := self.processes.get("cart"):
            ends = {0: " open", len(cart["dims"]): ""}.get(sum(cart["periods"]), " part open")
            ranks = shape(cart["dims"]) + ends + " weighted" * (max(cart["weights"]) > 1)
        else:
            ranks = f"{self.processes['family']} {self.size:,}"
            ranks += " weighted" * self.processes["weighted"]
        if torus := self.machine.get("torus"):
            machine = f"{'torus' if torus['wrap'][0] else 'mesh'} {shape(torus['dims'])}"
            machine += f" by {torus['ranks_per_node']}" * (torus["ranks_per_node"] > 1)
        else:
            machine = "tree " + ",".join(str(v["count"]) for v in self.machine["tree"]["levels"])
        if self.hosts:
            machine = f"{len(self.hosts)} hosts by {self.ranks_per_host} of {machine}"
        return f"{ranks} on {machine}"


def shape(dims):
    return "x".join(map(str, dims))


def cart(dims, periods=None, weights=None):
    periods, weights = periods or [True] * len(dims), weights or [1] * len(dims)
    return {"cart": {"dims": dims, "periods": periods, "weights": weights}}


def torus(dims, ranks_per_node=1, wrap=True):
    return {"torus": {"dims": dims, "wrap": [wrap] * len(dims), "ranks_per_node": ranks_per_node}}


def tree(counts, costs=(50, 40, 9, 1)):
    levels = [{"count": n, "cost": c} for n, c in zip(counts, costs, strict=True)]
    return {"tree": {"levels": levels}}


def grid_edges(dims, periods, weights):
    ranks, found = np.arange(math.prod(dims)).reshape(dims), []
    for axis, length in enumerate(dims):
        keep = range(length if periods[axis] and length > 1 else length - 1)
        ends = [a.take(keep, axis).ravel() for a in (ranks, np.roll(ranks, -1, axis))]
        found.append([*ends, np.full(len(ends[0]), weights[axis])])
    return np.concatenate(found, axis=1)


def graph_edges(family, size, weighted, seed):
    rng, ranks = np.random.default_rng(seed), np.arange(size)
    if family.startswith("Delaunay"):
        mesh = Delaunay(rng.random((size, int(family[-2]))))
        starts, second = mesh.vertex_neighbor_vertices
        first = np.repeat(ranks, np.diff(starts))
    elif family == "neighbours":  # of particles, denser in the middle
        points = rng.normal(size=(size, 3))
        first, second = np.repeat(ranks, 7), cKDTree(points).query(points, 7)[1].ravel()
    elif family == "small world":  # a ring in order, with one link in 20 led elsewhere
        first = np.repeat(ranks, 3)
        second = (first + np.tile([1, 2, 3], size)) % size
        second = np.where(rng.random(3 * size) < 0.05, rng.integers(size, size=3 * size), second)
    else:  # a few ranks have many neighbours
        first, second = np.repeat(ranks, 3), (size * rng.random(3 * size) ** 2.5).astype(int)
    pairs = np.unique(
        (np.minimum(first, second) * size + np.maximum(first, second))[first != second]
    )
    weights = rng.integers(1, 10, len(pairs)) if weighted else np.ones_like(pairs)
    return np.array([pairs // size, pairs % size, weights])


def fixed_cases():
    """Common shapes, which are reported apart from the generated ones."""
    cube, small_tree = torus([16, 16, 16]), tree([8, 8, 2, 32])
    mesh = {"family": "Delaunay 3D", "size": 4096, "weighted": False, "seed": 0}
    return [
        *(Case("exact", cart(dims), cube) for dims in ([16, 16, 16], [64, 64], [32, 16, 8])),
        Case("exact", cart([16, 16, 16]), small_tree),
        Case("exact", cart([48, 32, 32]), tree([16, 32, 2, 48])),
        Case("exact", mesh, small_tree),
        Case("exact", mesh, cube),
    ]


def generated_cases(seed):
    """Each group's name and cases."""
    rng = random.Random(seed)
    return {
        "grids on tori": [_case(rng, i, _grid, _torus) for i in range(len(SIZES))],
        "grids on trees": [_case(rng, i, _grid, _tree) for i in range(len(SIZES))],
        "irregular graphs": [
            _case(rng, i, _graph, (_torus, _tree)[(i + i // len(KINDS)) % 2])
            for i in range(len(SIZES))
        ],
    }


def _case(rng, number, processes, machine):
    kind = KINDS[number % len(KINDS)]
    case = Case(kind, processes(rng, number, kind), {})
    machine(rng, case)
    return case


def _lengths(rng, total, count, allowed=lambda length: True):
    """`count` allowed lengths of 2 or more, within a factor of 3 or so, that make about `total`."""
    logs = [rng.uniform(-0.6, 0.6) for _ in range(count)]
    found = []
    while logs:
        ideal = (total / math.prod(found)) ** (1 / len(logs)) * math.exp(logs[0] - np.mean(logs))
        choices = filter(allowed, range(2, int(2 * ideal) + 3))
        found.append(min(choices, key=lambda length, ideal=ideal: abs(length - ideal)))
        logs.pop(0)
    return found


def _factors(rng, total, count):
    """Lengths that multiply to `total` exactly."""
    found, prime = [], 2
    while total > 1:
        if total % prime:
            prime += 1
        else:
            found.append(prime)
            total //= prime
    lengths = [1] * count
    for prime in reversed(found):
        lengths[min(range(count), key=lambda i: lengths[i] * rng.uniform(1, 2.5))] *= prime
    return [length for length in lengths if length > 1]


def _grid(rng, number, kind):
    size, count = SIZES[number], rng.choice([2, 2, 3, 3, 3, 4, 5])
    if size == SIZES[0] or size == SIZES[-1]:
        dims = _factors(rng, size, count)
    elif kind == "prime":
        dims = _lengths(rng, size, count, lambda n: all(n % d for d in range(2, n)))
    else:
        dims = _lengths(rng, size, count, lambda n: kind != "exact" or 210**10 % n == 0)
    chance = rng.choice([1, 1, 0, 0.5])
    weights = [rng.choice([1, 2, 4, 8]) for _ in dims] if rng.random() < 0.3 else None
    return cart(dims, [rng.random() < chance for _ in dims], weights)


def _graph(rng, number, kind):
    size, family = SIZES[number], FAMILIES[number % len(FAMILIES)]
    while kind == "prime" and not all(size % d for d in range(2, size)):
        size += 1
    weighted = rng.random() < 0.3
    return {"family": family, "size": size, "weighted": weighted, "seed": rng.randrange(1 << 30)}


def _per_node(rng, case, choices, least_nodes):
    fits = [n for n in choices if n * least_nodes <= case.size]
    return rng.choice([n for n in fits if case.kind != "exact" or case.size % n == 0] or [1])


def _nodes(rng, case, per_node, count):
    """The lengths of a machine that fits the case's kind."""
    needed = -(-case.size // per_node)
    if case.kind == "exact":
        return _factors(rng, needed, count)
    room = needed * (1 if case.kind == "prime" else rng.uniform(1.3, 2))
    dims = _lengths(rng, room, count)
    dims[-1] = math.ceil(room / math.prod(dims[:-1]))
    return dims


def _scatter(rng, case, nodes, per_node):
    """Other jobs hold runs of 1 to 8 nodes."""
    free, needed = set(range(nodes)), -(-case.size // per_node)
    while len(free) > needed:
        start = rng.randrange(nodes)
        free.difference_update(range(start, start + min(rng.randint(1, 8), len(free) - needed)))
    case.hosts, case.ranks_per_host = sorted(free), per_node


def _torus(rng, case):
    per_node = _per_node(rng, case, [1, 1, 1, 1, 1, 1, 2, 4, 6, 8, 16, 32], 27)
    count = rng.choice([2, 3, 3, 3, 3, 4, 5][: 7 if case.size >= 500 * per_node else 5])
    dims = _nodes(rng, case, per_node, count)
    if case.kind == "scattered":
        case.machine = torus(dims)
        _scatter(rng, case, math.prod(dims), per_node)
    else:
        case.machine = torus(dims, per_node, wrap=rng.random() < 0.8)


def _tree(rng, case):
    per_socket = _per_node(rng, case, [4, 5, 6, 8, 12, 14, 16, 24, 32, 48, 64], 8)
    if case.kind == "scattered":  # hosts are 2, 4 or 6 cables apart
        counts = _nodes(rng, case, per_socket, 3)
        case.machine = tree(counts, [2, 2, 2])
        _scatter(rng, case, math.prod(counts), per_socket)
        return
    sockets = _per_node(rng, case, [per_socket, 2 * per_socket, 2 * per_socket], 4) // per_socket
    sockets = max(sockets, 1)
    counts = [1, *_nodes(rng, case, sockets * per_socket, 2)][-2:]
    costs = rng.choice([(50, 40, 9, 1), (50, 40, 9, 1), (100, 10, 3, 1), (2, 4, 1, 1)])
    levels = [v for v in zip([*counts, sockets, per_socket], costs, strict=True) if v[0] > 1]
    case.machine = tree(*zip(*levels, strict=True))
