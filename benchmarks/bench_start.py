"""Starting on a folder of synthetic hosts, each with NVSwitches and its own identity and noise.

The peers read the same files and decode them with msgspec, in turns with carto.
"""

import gc
import json

import msgspec
from msgspec.structs import replace

import carto
from benchmarks.measure import Figure, medians, ms
from benchmarks.placement.models import SYNTHETIC
from benchmarks.placement.site import synthetic_graph
from carto.host.host import HostGraph
from carto.host.system import System
from tests.support.clusters import individual, save
from tests.support.serving import running_server

HOSTS, UNLIKE_HOSTS = 2000, 100


def against_decoding(what, folder, *starts):
    """Each of `starts` is a name, a function and a goal."""
    files = list(folder.iterdir())

    def decoding(decode):
        return lambda: all(decode(file.read_bytes()) for file in files)

    peers = decoding(msgspec.json.decode), decoding(msgspec.json.Decoder(HostGraph).decode)
    gc.freeze()  # or the peers would pay for collections of all that this process has imported
    plain, typed, *ours = medians(*peers, *(start for _, start, _ in starts), repeats=3)
    gc.unfreeze()
    for (how, _, goal), seconds in zip(starts, ours, strict=True):
        peer = f"msgspec {ms(plain)}; into HostGraph {ms(typed)}"
        result = f"{seconds / plain:.2f} and {seconds / typed:.2f} times as long"
        yield Figure(f"{how}, {len(files):,} {what}", ms(seconds), peer, result, goal)


def loading(folder, goal=""):
    def load():
        assert not carto.load_cluster(folder).unreadable

    return "load_cluster", load, goal


def run(scratch):
    models = [model._replace(cores=cores) for model in SYNTHETIC[:3] for cores in (128, 192)]
    kinds = [synthetic_graph(scratch / f"kind{n}", model) for n, model in enumerate(models)]
    for index, graph in enumerate(kinds):
        save(hosts := scratch / "hosts", graph, *range(index + 1, HOSTS + 1, len(kinds)))

    def serve():
        with running_server("--hosts", hosts) as (process, _):
            process.kill()  # stopping is no part of starting

    served = "a server until it is ready", serve, "1"
    yield from against_decoding(f"hosts in {len(kinds)} kinds", hosts, loading(hosts, "1"), served)

    (indented := scratch / "indented").mkdir()
    (unlike := scratch / "unlike").mkdir()
    for number in range(UNLIKE_HOSTS):
        graph = individual(kinds[1], number)
        text = json.dumps(json.loads(msgspec.json.encode(graph)), indent=2, sort_keys=True)
        (indented / f"n{number}.json").write_text(text)
        save(unlike, replace(graph, system=System(kernel=f"6.{number}")), number)
    yield from against_decoding("hosts as jq -S writes them", indented, loading(indented))
    yield from against_decoding("hosts that all differ", unlike, loading(unlike))
