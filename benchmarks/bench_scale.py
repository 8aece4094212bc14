"""Every host feature through Python, the command and HTTP, at the usual size and ten times it.

Each figure is a first answer: no path or reply is remembered from before.
"""

import json
import time
from urllib.parse import urlencode
from urllib.request import urlopen

import carto
from benchmarks.measure import CARTO, Figure, command, ms
from carto.queries.catalog import all_queries
from carto.queries.snapshot import Snapshot
from tests.support.machines import gpu_server
from tests.support.serving import running_server

FEATURES = [  # command, route, parameters
    ("find mlx5_7", "GET /v1/nodes/{name}", {"name": "mlx5_7"}),
    ("distance cpu0 gpu7", "GET /v1/distance", {"from": "cpu0", "to": "gpu7"}),
    ("distances gpu3", "GET /v1/distances", {"from": "gpu3"}),
    ("nearest --cpus 0-383 -t nic", "GET /v1/nearest", {"cpus": "0-383", "type": "nic"}),
    ("matrix", "GET /v1/matrix", {}),
    ("matrix --rows memory", "GET /v1/matrix", {"rows": "memory"}),
    ("show", "GET /v1/graph", {"format": "text"}),
    ("export", "GET /v1/graph", {}),
    ("export --type gpu", "GET /v1/graph", {"type": "gpu"}),
    *(
        (f"export --format {name}", "GET /v1/graph", {"format": name})
        for name in ("html", "dot", "graphml", "nccl", "gres")
    ),
    ("check", "GET /v1/check", {}),
    ("plan 8", "POST /v1/plan", {"ranks": 8}),
    ("plan 192", "POST /v1/plan", {"ranks": 192}),
]


def large_server(root):
    """4,096 CPUs, 1,024 NUMA nodes and 2,000 virtual functions."""
    machine = gpu_server(root, cores=2, nodes=512)
    for card in range(8):
        port, bus, node = f"a{card}:01.0", f"b{card}", 128 * card
        parent = machine.pci(f"{port}/{bus}:00.0", "ethernet", node, (16, 16))
        machine.ethernet(f"ens{card}", parent)
        for number in range(1, 251):
            function = machine.pci(f"{port}/{bus}:{number // 8:02x}.{number % 8}", "ethernet", node)
            machine.link(f"{machine.folders[function]}/physfn", machine.folders[parent])
            machine.ethernet(f"ens{card}v{number}", function)
    return machine


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def in_python(graph, query, parameters):
    values = dict(parameters)
    format, snapshot = (
        values.pop("format", "json"),
        Snapshot(loaded_host=carto.Host.from_graph(graph)),
    )
    return seconds(lambda: query.format(format).encode(query.answer(snapshot, query.parse(values))))


def over_http(url, query, parameters):
    if query.method == "POST":
        return seconds(lambda: urlopen(url + query.path, json.dumps(parameters).encode()).read())
    asked = {name: value for name, value in parameters.items() if name != "name"}
    return seconds(
        lambda: urlopen(f"{url}{query.path.format(**parameters)}?{urlencode(asked)}").read()
    )


def run(scratch):
    queries = {f"{query.method} {query.path}": query for query in all_queries()}
    for size, make in (("usual", gpu_server), ("large", large_server)):
        root = make(scratch / size).root
        graph = carto.load(root).graph()
        yield Figure(f"{size}: load", f"Python {ms(seconds(lambda r=root: carto.load(r)))}")
        for words, route, parameters in FEATURES:
            if size == "large" and parameters.get("format") == "nccl":
                continue  # NCCL cannot hold that host, so carto refuses
            with running_server("--input", root) as (_, url):
                http = over_http(url, queries[route], parameters)
            python = in_python(graph, queries[route], parameters)
            whole = seconds(command(CARTO, *words.split(), "--input", root))
            yield Figure(
                f"{size}: `{words}`", f"Python {ms(python)}, HTTP {ms(http)}, command {ms(whole)}"
            )
