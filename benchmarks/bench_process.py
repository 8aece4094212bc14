"""Process topologies and tori, beside Open MPI, networkx and numpy."""

import ctypes
import json
import random
from urllib.request import urlopen

import networkx
import numpy

import carto
from benchmarks.measure import Figure, medians, ms
from carto import folding
from tests.support.serving import running_server


def beside(what, ours, peer, theirs, repeats=3):
    mine, other = medians(ours, theirs, repeats=repeats)
    return Figure(what, ms(mine), f"{peer} {ms(other)}", f"{other / mine:,.2f}x as fast", "2x")


def alone(what, function, repeats=3):
    return Figure(what, ms(*medians(function, repeats=repeats)))


def dims():
    library = ctypes.CDLL("libmpi.so.40")
    ctypes.c_bool.in_dll(library, "ompi_mpi_param_check").value = False  # then it needs no MPI_Init

    def open_mpi(count):
        lengths = (ctypes.c_int * 3)()
        library.MPI_Dims_create(count, 3, lengths)
        return list(lengths)

    def spreads(create):
        return [max(lengths) - min(lengths) for lengths in map(create, range(1, 10_001))]

    def ours(count):
        return carto.dims_create(count, [0, 0, 0])

    what = "dims_create in 3D, for 1 to 10,000 ranks"
    yield beside(what, lambda: spreads(ours), "Open MPI (greedy)", lambda: spreads(open_mpi))
    gain = numpy.subtract(spreads(open_mpi), spreads(ours))
    better, worse = (gain > 0).sum(), (gain < 0).sum()
    yield Figure("the same: more balanced answers", f"{better:,}", f"Open MPI {worse:,}")
    yield alone("dims_create of 2,095,133,040 in 16D", lambda: carto.dims_create(2095133040, 16))


def tori():
    torus, graph = carto.Torus([32] * 3), networkx.grid_graph([32] * 3, periodic=True)
    yield beside(
        "hops from one rank to all of a 32x32x32 torus",
        lambda: torus.hops_to(0),
        "networkx, graph already built",
        lambda: networkx.single_source_shortest_path_length(graph, (0, 0, 0)),
    )
    cart, ranks = carto.Cart([100] * 3), list(range(10**6))
    yield beside(
        "coordinates of a million ranks, from and to lists",
        lambda: cart.coords_of(ranks),
        "numpy",
        lambda: numpy.transpose(numpy.unravel_index(ranks, cart.dims)).tolist(),
    )
    yield beside(
        "coordinates of 10,000 ranks, one by one",
        lambda: [cart.coords(rank) for rank in range(10_000)],
        "numpy",
        lambda: [numpy.unravel_index(rank, cart.dims) for rank in range(10_000)],
    )


def large_values():
    index = list(range(6, 6 * 10**6 + 1, 6))
    edges = random.Random(1).choices(range(len(index)), k=index[-1])
    yield alone("check a graph of 6 million edges", lambda: carto.ProcessGraph(index, edges))
    yield alone("the 32,768 factorizations of 65,536", lambda: folding.factorizations(65_536))
    yield alone("permuted peel of 7 dimensions", lambda: folding.peel_permutations(range(2, 9)))


def http():
    machine = {"dims": [8, 8, 16, 16, 2], "ranks_per_node": 32}
    with running_server("--input", "examples/server.json") as (_, url):
        for count, repeats in ((1, 200), (10**6, 3)):
            body = json.dumps({"torus": machine, "from": 5, "to": list(range(count))}).encode()
            yield alone(
                f"POST /v1/torus/hops to {count:,} of 1,048,576 ranks",
                lambda body=body: urlopen(f"{url}/v1/torus/hops", body).read(),
                repeats,
            )


def run(scratch):
    for figures in (dims, tori, large_values, http):
        yield from figures()
