"""What Open MPI, CTF and TopoManager themselves answered. Their quirks are not binding."""

import json

import msgspec
import pytest

from carto import BadInput, Cart, ProcessGraph, Torus, dims_create, folding
from tests.support.shared import SHARED, needs_shared

pytestmark = needs_shared


def vectors(original, key):
    cases = json.loads((SHARED / "vectors" / f"{original}.json").read_text())[key]
    assert cases
    return [(case["input"], case["output"]) for case in cases]


def expect(expected, function, *arguments):
    if isinstance(expected, dict) and "error" in expected:
        with pytest.raises(BadInput):
            function(*arguments)
    else:
        assert json.loads(msgspec.json.encode(function(*arguments))) == expected, arguments


def machine(given):
    if "num_pes" in given:
        return Torus.ring(given["num_pes"])
    if "rank_order" in given:
        return Torus.bgq(given["dims"], given["nt"], given["rank_order"])
    return Torus.xyz(*given["dims"], given["nt"])


def test_dims_create():
    for given, expected in vectors("mpi", "dims_create"):
        expect(expected, dims_create, given["nnodes"], given["dims"])


def test_dims_create_beats_open_mpi_where_that_is_greedy():
    for given, greedy in vectors("mpi", "dims_create_greedy_only"):
        ours = dims_create(**given)
        assert (ours[0] - ours[-1], ours) < (greedy[0] - greedy[-1], greedy)


def test_cart():
    for given, seen in vectors("mpi", "cart"):
        cart = Cart(given["dims"], given["periods"])
        assert cart.create(given["size"], reorder=given["reorder"]) == seen["new_rank_by_old_rank"]
        assert cart.ndims == seen["cartdim_get"]
        assert cart.coords_of() == seen["coords_by_rank"]
        for call in seen["cart_get"]:
            lists = [call["result"][key] for key in ("dims", "periods", "coords")]
            expect(lists, cart.get, call["rank"], call["maxdims"])
        for call in seen["cart_coords"]:
            expect(call["result"], cart.coords, call["rank"], call["maxdims"])
        for call in seen["cart_rank"]:
            expect(call["result"], cart.rank, call["coords"])
        for call in seen["cart_shift"]:
            for rank, pair in enumerate(call["source_dest_by_rank"]):
                expect(pair, cart.shift, rank, call["direction"], call["disp"])
        for call in seen["cart_sub"]:
            result = call["result"]
            assert cart.sub(call["remain_dims"]) == Cart(result["dims"], result["periods"])
            assert cart.sub_groups(call["remain_dims"]) == result["groups"]


def test_graph():
    for given, seen in vectors("mpi", "graph"):
        graph = ProcessGraph(given["index"], given["edges"])
        assert graph.create(given["size"], reorder=given["reorder"]) == seen["new_rank_by_old_rank"]
        if not graph.size:
            continue  # no rank had a communicator to ask
        assert {"nnodes": graph.size, "nedges": graph.nedges} == seen["graphdims_get"]
        assert graph.neighbor_counts() == seen["neighbors_count_by_rank"]
        assert graph.neighbors_of() == seen["neighbors_by_rank"]
        for call in seen["graph_get"]:
            lists = [call["result"]["index"], call["result"]["edges"]]
            expect(lists, graph.get, call["maxindex"], call["maxedges"])
        for call in seen["graph_neighbors"]:
            expect(call["result"], graph.neighbors, call["rank"], call["maxneighbors"])


@pytest.mark.parametrize(("key", "kind"), [("cart_map", Cart), ("graph_map", ProcessGraph)])
def test_maps(key, kind):
    for given, expected in vectors("mpi", key):
        expect(expected, lambda size, fields: kind(**fields).map(size), given.pop("size"), given)


def test_mpi_errors(client):
    """Over HTTP, where asking a grid a graph's question is possible at all."""
    routes = {"cartdim_get": "cart/dims", "graphdims_get": "process-graph/dims"}
    for given, _ in vectors("mpi", "errors"):
        call, body = given.pop("call"), given.pop("on") | given
        size = body.pop("size")
        for kind, fields in (("cart", ["dims", "periods"]), ("graph", ["index", "edges"])):
            if fields[0] in body:
                body[kind] = {field: body.pop(field) for field in fields}
        body |= {"size": size} if call.endswith("create") else {}
        body |= {"ranks": [body.pop("rank")]} if "rank" in body else {}
        route = routes.get(call) or call.replace("graph", "process-graph").replace("_", "/")
        reply = client.post(f"/v1/{route}", json=body)
        assert reply.status_code == 422, body
        is_wrong_kind = ("cart" in body) != call.startswith("cart")
        assert ("unknown parameter" in reply.text) == is_wrong_kind, reply.text


FOLDING = {
    "get_phys_topo": lambda np, machine: folding.physical(np, machine).lens,
    "get_generic_topovec": folding.factorizations,
    "peel_torus": lambda lens: folding.peel(lens),
    "peel_perm_torus": lambda lens: folding.peel_permutations(lens),
    "find_topology": lambda lens, topovec: folding.find(lens, topovec),
    "get_best_topo": lambda proposal_by_rank: folding.best(proposal_by_rank),
    "can_morph": folding.can_morph,
    "morph_topo": folding.morph,
}


@pytest.mark.parametrize("name", FOLDING)
def test_folding(name):
    for given, expected in vectors("ctf", name):
        expect(expected, lambda fields: FOLDING[name](**fields), given)


def test_groups():
    for given, seen in vectors("ctf", "topology"):
        topology = folding.Topology(given["lens"])
        assert topology.lda == seen["lda"]
        assert seen["dim_comm_by_rank"] == [
            [{"rank": g.rank, "color": g.color, "members": g.members} for g in groups]
            for groups in topology.groups_of(range(topology.size))
        ]


def test_free_dims():
    for given, seen in vectors("ctf", "extract_free_comms"):
        free = folding.free_dims(given["lens"], given["edge_map_a"], given["edge_map_b"])
        sizes = [group.np for group in folding.Topology(given["lens"]).groups(0, free)]
        assert {"free_dims": free, "sizes": sizes} == seen


def test_machines():
    for given, seen in vectors("topomanager", "machines"):
        torus = machine(given)
        assert list(torus.dims) == seen["dims"]
        assert torus.ranks_per_node == seen["nt"] == seen["procs_per_node"]
        assert torus.has_multiple_ranks_per_node == seen["has_multiple_procs_per_node"]
        for call in seen["rank_to_coordinates"]:
            expect(call["result"], torus.coords, call["rank"])
        for call in seen["coordinates_to_rank"]:
            expect(call["result"], torus.rank, call["coords"])
        for call in seen["hops"]:
            expect(call["result"], torus.hops, *call["ranks"])
        for call in seen["are_neighbors"]:
            expect(call["result"], torus.are_neighbors, *call["ranks"], call["distance"])
        for call in seen["sort_and_pick"]:
            rank, candidates = call["rank"], call["candidates"]
            assert torus.closest(rank, candidates) == call["closest_index"]
            nearest_first = [candidates[i] for i in torus.sort_by_hops(rank, candidates)]
            assert torus.hops_to(rank, nearest_first) == call["sorted_hops"]


def test_abs_torus():
    for given, expected in vectors("topomanager", "abs_torus"):
        expect(expected, Torus.axis_hops, given["x"], given["dim"], given["torus"])


def test_topomanager_errors():
    for given, expected in vectors("topomanager", "errors"):
        torus = machine(given["on"])
        if "ranks" in given:
            expect(expected, torus.hops, *given["ranks"])
        elif "rank" in given:
            expect(expected, torus.coords, given["rank"])
        else:
            expect(expected, torus.rank, given["coords"])
