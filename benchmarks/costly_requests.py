"""For each route, the costliest requests that we know: tiny ones, and those just within a limit.

They suit a server with the synthetic GPU server, 40 hosts like it from n1 on, and FABRIC.
"""

import json
from collections.abc import Iterator
from typing import NamedTuple

from carto.cluster.names import GROUP_LABEL, NEEDS_ANNOTATION

FABRIC = "torus:128x128x64"
HOSTS = 40

_PRIMES = [2, 3, 5, 7, 11, 13, 17, 19]
_ALL_TYPES = "cpu,core,cache,memory,socket,pci,gpu,nic"
_LIST = 49_000  # about the most values that the server decodes itself


class Request(NamedTuple):
    route: str  # as in /openapi.json
    url: str
    body: bytes | None = None


def costly_requests() -> Iterator[Request]:
    for route, query, body in [*_host(), *_fabric(), *_cluster(), *_arithmetic()]:
        content = None if body is None else json.dumps(body, separators=(",", ":")).encode()
        url = route.format(host="n1", name="x" * 30_000) + query
        yield Request(route, url, content)


def _host():
    shared = [
        ("/host", "", None),
        ("/nodes", "?format=text", None),
        ("/nodes/{name}", "", None),
        ("/distance", "?from=cpu0&to=" + "cpu" * 10_000, None),
        ("/distances", "?from=cpu0&format=text", None),
        ("/nearest", "?cpus=0-383", None),
        ("/matrix", f"?rows={_ALL_TYPES}&format=text", None),
        ("/matrix", "?rows=cpu&columns=cache,gpu,nic,memory&format=text", None),
        *(("/graph", f"?format={name}", None) for name in ("json", "graphml", "html")),
        *(
            ("/plan", "", {"ranks": ranks, "cores_per_rank": cores, "oversubscribe": True})
            for ranks, cores in [(16_384, 1), (1024, 16)]
        ),
        ("/plan", "", {"ranks": 1024, "bindings": ["0-383"] * 1024, "oversubscribe": True}),
        ("/plan", "", {"ranks": 64, "bindings": ["0-383"] * 64, "oversubscribe": True}),
        ("/check", "", None),
        ("/picture", "", None),
    ]
    for prefix in "/v1", "/v1/cluster/hosts/{host}":
        yield from ((prefix + route, query, body) for route, query, body in shared)
    yield from ((route, "", None) for route in ("/healthz", "/metrics", "/v1/events"))


def _fabric():
    yield "/v1/fabric/nodes", "", None
    yield "/v1/fabric/nodes/{name}", "", None
    yield "/v1/fabric/cables/{name}", "", None
    yield "/v1/fabric/distance", "?from=node0&to=64,64,32", None
    yield "/v1/fabric/distances", "?from=node0", None
    yield "/v1/fabric/select", "", {"count": 1_000_000}
    yield "/v1/fabric/select", "", {"count": 1000, "candidates": "node[0-1000000]"}
    yield "/v1/fabric/export", "", None
    yield "/v1/fabric/check", "?hosts=x[1-1048576]", None


def _cluster():
    yield "/v1/cluster/hosts", "?format=text", None
    yield "/v1/cluster/hosts/{host}", "", None
    yield "/v1/cluster/outliers", "", None
    yield "/v1/cluster/export", "?format=gres", None
    yield "/v1/cluster/picture", "?format=html", None
    yield "/v1/cluster/hosts", "?names=n[1-1000000]&format=text", None
    yield "/v1/cluster/check", "?format=text", None
    yield "/v1/cluster/distance", "?from=n1/gpu0&to=n2/gpu7", None
    yield "/v1/cluster/fit", "", {"candidates": "x[1-1048576]"}
    yield "/v1/cluster/fit", "", {"candidates": "x" * 240 + "[1-10000]"}
    ledger = {f"x{number}": {} for number in range(500_000)}
    yield "/v1/cluster/place", "", {"count": 1, "busy": ledger}
    yield "/v1/cluster/place", "", {"count": 1, "candidates": "x[1-1048576]"}
    groups = [{"name": f"g{n}", "size": 2, "pattern": "all-to-all"} for n in range(15)]
    groups.append({"name": "dp", "size": 32})
    yield "/v1/cluster/place", "", {"count": 1 << 14, "ranks": 64, "parallel": groups}
    # A wrong annotation is explained once for each node.
    about = {"annotations": {NEEDS_ANNOTATION: "x" * 1000}, "labels": {GROUP_LABEL: "g"}}
    for count in 10_000, 500_000:
        names = [f"{number:x}" for number in range(count)]
        for route in "/filter", "/prioritize":
            yield route, "", {"Pod": {"metadata": about}, "NodeNames": names}
        victims = {name: {} for name in names}
        yield "/preempt", "", {"Pod": {"metadata": about}, "NodeNameToVictims": victims}


def _arithmetic():
    big, wide = {"dims": [2048, 1024, 1, 1]}, {"dims": [2] * 53 + [1] * 11}
    many, far = [0] * _LIST, [(1 << 53) - 1] * 500
    star = {"index": [2800], "edges": [0] * 2800}
    ring = {"index": list(range(1, 24_001)), "edges": [*range(1, 24_000), 0]}
    long_ring = {"torus": {"dims": [1 << 24]}}
    yield "/v1/dims", "", {"nnodes": 2_095_133_040, "dims": [0] * 9}
    for kind, topology in ("cart", {"cart": big}), ("process-graph", {"graph": star}):
        yield f"/v1/{kind}/create", "", {**topology, "size": 1 << 23}
        yield f"/v1/{kind}/map", "", {**topology, "size": 1 << 23, "machine": long_ring}
    yield "/v1/cart/dims", "", {"cart": wide}
    yield "/v1/cart/get", "", {"cart": big}
    yield "/v1/cart/coords", "", {"cart": big}
    yield "/v1/cart/coords", "", {"cart": wide, "ranks": far}
    yield "/v1/cart/coords", "", {"cart": {"dims": [512, 1024]}}
    yield "/v1/cart/rank", "", {"cart": wide, "coords": [[0] * 64] * 500}
    yield "/v1/cart/rank", "", {"cart": big, "coords": [[]] * 5_000_000}
    yield "/v1/cart/shift", "", {"cart": big, "direction": 0}
    yield "/v1/cart/sub", "", {"cart": big, "remain_dims": [False] * 4}
    yield "/v1/process-graph/dims", "", {"graph": ring}
    yield "/v1/process-graph/get", "", {"graph": ring}
    yield "/v1/process-graph/neighbors", "", {"graph": star, "ranks": [0] * 2800}
    yield (
        "/v1/process-graph/neighbors",
        "",
        {"graph": {"index": [500], "edges": [0] * 500}, "ranks": [0] * 500},
    )
    yield "/v1/process-graph/neighbor-count", "", {"graph": ring}
    yield "/v1/torus/preset", "", {"name": "bgq", "dims": many}
    yield "/v1/torus/get", "", {"torus": wide}
    yield "/v1/torus/coords", "", {"torus": {"dims": [2048, 1024, 1]}}
    yield "/v1/torus/rank", "", {"torus": wide, "coords": [[0] * 65] * 500}
    yield "/v1/torus/hops", "", {"torus": wide, "from": far, "to": far}
    yield "/v1/torus/hops", "", {"torus": wide, "from": many[:24_000], "to": many[:24_000]}
    yield "/v1/torus/sort", "", {"torus": wide, "rank": 0, "ranks": many}
    yield "/v1/torus/closest", "", {"torus": wide, "rank": 0, "ranks": many}
    near = {"between": [0, 1], "distance": 1}
    yield "/v1/torus/are-neighbors", "", {"torus": wide, "ranks": many, **near}
    yield "/v1/torus/axis-hops", "", {"offsets": many, "length": 10**4000}
    yield "/v1/folding/physical", "", {"np": (1 << 31) - 1}
    yield "/v1/folding/topology", "", {"lens": [8_000_000], "ranks": [0]}
    yield "/v1/folding/factorizations", "", {"np": 1 << 19}
    yield "/v1/folding/factorizations", "", {"np": 2_095_133_040}
    yield "/v1/folding/peel", "", {"lens": [2] * 20}
    yield "/v1/folding/peel-permutations", "", {"lens": _PRIMES}
    yield "/v1/folding/peel-permutations", "", {"lens": [1] * 60 + [2, 3]}
    yield "/v1/folding/peel-permutations", "", {"lens": [2] * 53}
    yield "/v1/folding/find", "", {"lens": [1], "shapes": [[]] * 24_000}
    yield "/v1/folding/best", "", {"proposals": [{"nvirt": 1, "topo": 1}] * 16_000}
    yield "/v1/folding/free-dims", "", {"lens": [8_000_000], "map_a": [], "ranks": [0]}
    yield "/v1/folding/can-morph", "", {"keep": wide["dims"], "change": [1 << 53]}
    chains = [[{"dim": 0}] * 24_000]
    yield "/v1/folding/morph", "", {"new": [2] * 53, "old": [1 << 53], "edge_map": chains}
    for dims, machine in [
        ([4, 4], long_ring),
        ([4, 4], {"torus": {"dims": [1], "ranks_per_node": 1 << 24}}),
        ([4, 4], {"tree": {"levels": [{"count": 2, "cost": 1}, {"count": 1 << 23, "cost": 1}]}}),
        ([4, 4], {"hosts": "node[0-1]", "ranks_per_host": 1 << 23}),
        ([4, 4], {"hosts": "node[0-1048575]"}),
        ([1009, 2011], {"torus": {"dims": [127, 127, 127]}}),
    ]:
        yield "/v1/map", "", {"processes": {"cart": {"dims": dims}}, "machine": machine}
    yield "/v1/map", "", {"processes": {"graph": ring}, "machine": long_ring}
