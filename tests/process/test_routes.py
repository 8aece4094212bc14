import re

import msgspec
import pytest

from carto import Cart, CartoError, ProcessGraph, Torus, dims_create, folding
from carto.queries.catalog import all_queries
from carto.queries.snapshot import Snapshot
from tests.support.serving import client_for
from tests.support.shared import ROOT

ON_CART = {"cart": {"dims": [2, 3, 2], "periods": [False, True, False], "weights": [1, 2, 0.5]}}
ON_GRAPH = {"graph": {"index": [2, 3, 4, 6], "edges": [1, 3, 0, 3, 0, 2]}}
ON_TORUS = {"torus": {"dims": [4, 3], "wrap": [True, False], "ranks_per_node": 2, "order": "XTY"}}
cart = Cart(**ON_CART["cart"])
graph = ProcessGraph(**ON_GRAPH["graph"])
torus = Torus(**ON_TORUS["torus"])
shape = folding.Topology([2, 3, 4])
SOME = [23, 1, 8, 1, 14]
EDGE_MAP = [[{"dim": 0}, {"virtual": 5}], []]
KEEP = [True, False, True]

# Route: the request, and what Python says of the fields of the answer.
CASES = {
    "dims": ({"nnodes": 72, "dims": [0, 2, 0]}, {"dims": dims_create(72, [0, 2, 0])}),
    "cart/create": (ON_CART | {"size": 14, "reorder": True}, {"ranks": cart.create(14)}),
    "cart/map": (ON_CART | {"size": 14, "ranks": [13, 2]}, {"ranks": cart.map(14, [13, 2])}),
    "cart/dims": (ON_CART, {"ndims": cart.ndims, "size": cart.size}),
    "cart/get": (
        ON_CART | {"ranks": [9], "maxdims": 2},
        {"dims": cart.get(9, 2)[0], "periods": cart.get(9, 2)[1], "coords": [cart.get(9, 2)[2]]},
    ),
    "cart/coords": (ON_CART, {"coords": [cart.coords(rank) for rank in range(12)]}),
    "cart/rank": (ON_CART | {"coords": [[1, -1, 0]]}, {"ranks": [cart.rank([1, -1, 0])]}),
    "cart/shift": (
        ON_CART | {"direction": 0, "disp": -1, "ranks": [2]},
        {"source": cart.shift(2, 0, -1)[:1], "dest": cart.shift(2, 0, -1)[1:]},
    ),
    "cart/sub": (
        ON_CART | {"remain_dims": KEEP},
        {"cart": cart.sub(KEEP), "groups": cart.sub_groups(KEEP)},
    ),
    "process-graph/create": (ON_GRAPH | {"size": 5}, {"ranks": graph.create(5)}),
    "process-graph/map": (ON_GRAPH | {"size": 5, "ranks": [4]}, {"ranks": graph.map(5, [4])}),
    "process-graph/dims": (ON_GRAPH, {"nnodes": graph.size, "nedges": graph.nedges}),
    "process-graph/get": (
        ON_GRAPH | {"maxindex": 2, "maxedges": 1},
        {"index": graph.get(2, 1)[0], "edges": graph.get(2, 1)[1]},
    ),
    "process-graph/neighbors": (
        ON_GRAPH | {"ranks": [3, 0], "maxneighbors": 1},
        {"neighbors": [graph.neighbors(3, 1), graph.neighbors(0, 1)]},
    ),
    "process-graph/neighbor-count": (ON_GRAPH, {"counts": graph.neighbor_counts()}),
    "torus/preset": (
        {"name": "bgq", "dims": [4, 3, 1, 1, 2], "ranks_per_node": 2, "order": "TABCDE"},
        {"torus": Torus.bgq([4, 3, 1, 1, 2], 2, "TABCDE")},
    ),
    "torus/get": (ON_TORUS, {"torus": torus, "nodes": torus.nodes, "size": torus.size}),
    "torus/coords": (ON_TORUS | {"ranks": SOME}, {"coords": list(map(torus.coords, SOME))}),
    "torus/rank": (ON_TORUS | {"coords": [[3, 1, 0]]}, {"ranks": [torus.rank([3, 1, 0])]}),
    "torus/hops": (ON_TORUS | {"from": 2, "to": SOME}, {"hops": [torus.hops(2, r) for r in SOME]}),
    "torus/sort": (ON_TORUS | {"rank": 2, "ranks": SOME}, {"indices": torus.sort_by_hops(2, SOME)}),
    "torus/closest": (ON_TORUS | {"rank": 2, "ranks": SOME}, {"index": torus.closest(2, SOME)}),
    "torus/are-neighbors": (
        ON_TORUS | {"ranks": SOME, "between": [0, 20], "distance": 1},
        {"neighbors": [torus.are_neighbors(rank, 0, 20, 1) for rank in SOME]},
    ),
    "torus/axis-hops": ({"offsets": [-7], "length": 5}, {"hops": [Torus.axis_hops(-7, 5)]}),
    "folding/physical": (
        {"np": 128, "machine": "bgp"},
        {"lens": folding.physical(128, "bgp").lens, "is_activated": True},
    ),
    "folding/topology": (
        {"lens": [2, 3, 4], "ranks": [7]},
        {"lda": shape.lda, "order": shape.order, "groups": [shape.groups(7)]},
    ),
    "folding/factorizations": ({"np": 36}, {"shapes": folding.factorizations(36)}),
    "folding/peel": ({"lens": [2, 3, 4]}, {"shapes": folding.peel(shape)}),
    "folding/peel-permutations": (
        {"lens": [2, 3, 4]},
        {"shapes": folding.peel_permutations(shape)},
    ),
    "folding/find": ({"lens": [6], "shapes": [[2], [6]]}, {"index": folding.find([6], [[2], [6]])}),
    "folding/best": (
        {"proposals": [{"nvirt": 1, "memuse": 2, "topo": 0}, {"nvirt": 1, "topo": 4}]},
        {"topo": folding.best([(1, 0, 2, 0), (1, 0, 0, 4)])},
    ),
    "folding/free-dims": (
        {"lens": [2, 3, 4], "map_a": EDGE_MAP, "ranks": [7]},
        {"dims": folding.free_dims(shape, EDGE_MAP), "groups": [shape.groups(7, [1, 2])]},
    ),
    "folding/can-morph": (
        {"keep": [2, 3, 4], "change": [6, 4]},
        {"can_morph": folding.can_morph(shape, [6, 4])},
    ),
    "folding/morph": (
        {"new": [2, 3, 4], "old": [6, 4], "edge_map": EDGE_MAP},
        {"edge_map": folding.morph(shape, [6, 4], EDGE_MAP)},
    ),
}


@pytest.fixture(scope="module")
def bare():
    """A server with no host and no fabric: these routes need neither."""
    return client_for(Snapshot())


def plain(value):
    return msgspec.json.decode(msgspec.json.encode(value))


def test_every_route_has_a_case_and_a_row_in_the_docs():
    ours = re.compile(r"/v1/((?:dims|cart|process-graph|torus|folding)\b[\w/-]*)")
    routes = {match[1] for query in all_queries() if (match := ours.match(query.path))}
    table = (ROOT / "docs/originals.md").read_text()
    assert routes == set(CASES) == set(ours.findall(table))


@pytest.mark.parametrize("route", CASES)
def test_http_says_what_python_says(bare, route):
    body, expected = CASES[route]
    answer = bare.post(f"/v1/{route}", json=body).json()
    assert {field: answer.get(field) for field in expected} == plain(expected), answer


def test_other_forms_of_request(bare):
    pairs = bare.post("/v1/torus/hops", json=ON_TORUS | {"from": SOME, "to": SOME[::-1]})
    assert pairs.json()["hops"] == list(map(torus.hops, SOME, SOME[::-1]))
    for name, dims, machine in (("ring", [8], Torus.ring(8)), ("3d", [2] * 3, Torus.xyz(2, 2, 2))):
        described = bare.post("/v1/torus/preset", json={"name": name, "dims": dims}).json()
        assert described["torus"] == plain(machine)
        assert bare.post("/v1/torus/get", json={"torus": described["torus"]}).json() == described


def test_the_openapi_examples_are_valid_requests(bare):
    document = bare.get("/openapi.json").json()

    def example(schema):
        if "$ref" not in schema:
            return schema["examples"][0]
        fields = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        return {
            name: example(field)
            for name, field in fields["properties"].items()
            if name in fields["required"] or "examples" in field
        }

    for route in CASES:
        content = document["paths"][f"/v1/{route}"]["post"]["requestBody"]["content"]
        reply = bare.post(f"/v1/{route}", json=example(content["application/json"]["schema"]))
        assert reply.status_code == 200, (route, reply.text)


def spoiled(value):
    """Copies of a JSON value, each with one part replaced by something odd."""
    if isinstance(value, dict):
        yield from (value | {key: odd} for key in value for odd in spoiled(value[key]))
    elif isinstance(value, list):
        yield []
        yield from ([odd, *value[1:]] for first in value[:1] for odd in spoiled(first))
    else:
        yield from (0, -1, 1.5, None, 2**40, 10**40)


@pytest.mark.parametrize("route", CASES)
def test_odd_values_get_an_answer_or_a_clear_error(route):
    query = next(query for query in all_queries() if query.path == f"/v1/{route}")
    statuses = set()
    for body in spoiled(CASES[route][0]):
        try:
            msgspec.json.encode(
                query.answer(Snapshot(), query.parse_json(msgspec.json.encode(body)))
            )
        except CartoError as error:
            statuses.add(error.status)
    assert 422 in statuses
    assert statuses <= {413, 422}


@pytest.mark.parametrize(
    ("route", "body", "status", "detail"),
    [
        ("cart/dims", {"cart": {"dims": [2] * 60}}, 413, "multiply to more than"),
        ("cart/coords", {"cart": {"dims": [10**6] * 2}}, 413, "all ranks"),
        ("torus/get", {"torus": {"dims": [1] * 65}}, 413, "more than 64 entries"),
        ("dims", {"nnodes": 2**61 - 1, "dims": [0, 0]}, 413, "limit is 2,147,483,647"),
        ("folding/factorizations", {"np": 735134400}, 413, "8,388,608 lengths"),
        ("folding/peel-permutations", {"lens": list(range(2, 14))}, 413, "8,388,608 lengths"),
        ("cart/dims", {"cart": {"dims": [True]}}, 422, "cart.dims[0]: Expected `int`"),
        ("cart/dims", ON_GRAPH, 422, "unknown parameter 'graph'"),
        ("torus/hops", ON_TORUS | {"from": 0, "to": [1, 24]}, 422, "to[1] is 24, outside 0..23"),
    ],
)
def test_refusals(bare, route, body, status, detail):
    reply = bare.post(f"/v1/{route}", json=body)
    assert reply.status_code == status
    assert detail in reply.json()["detail"]
