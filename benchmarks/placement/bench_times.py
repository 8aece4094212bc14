"""How long `place` takes among 5,000 synthetic hosts of 384 CPUs, half of them partly busy.

No two requests have the same `busy`, and every answer is checked.
"""

import json
import random
import statistics
import subprocess
import time
from functools import partial

import msgspec
import psutil

import carto
from benchmarks.measure import CARTO, Figure, ms
from benchmarks.placement.device_judge import Demand, Holding, Ledger
from benchmarks.placement.models import switched
from benchmarks.placement.site import name, serving
from benchmarks.placement.traffic_judge import SiteTree

TREE, MODEL = SiteTree(10, 20, 25), switched("server", 1, 1, cores=192)
JOBS = [
    ("64 whole hosts", Demand(64, 8, 1, 24), None, "50 ms"),
    ("64 hosts, 2 GPUs on each", Demand(64, 2, 1, 12), None, "50 ms"),
    ("1,024 whole hosts", Demand(1024, 8, 1, 24), "tp=8,cp=4,dp=32,pp=8", "1 s"),
    ("1,024 hosts, 4 GPUs on each", Demand(1024, 4, 1, 12), "tp=4,ep=8,dp=16,pp=8", "1 s"),
]


def half_busy(chance):
    """On each such host 1 to 7 GPUs are taken, with some cores near each and most of their NICs."""
    ledger, per_gpu = Ledger(MODEL, map(name, range(TREE.size))), MODEL.cores // MODEL.gpus
    for host in chance.sample(range(TREE.size), TREE.size // 2):
        gpus = chance.sample(range(MODEL.gpus), chance.randint(1, 7))
        nics = [MODEL.near[gpu][0] for gpu in gpus if chance.random() < 0.8]
        counts = {gpu: chance.choice([4, 8, 12, 16, 24]) for gpu in gpus}
        cores = [gpu * per_gpu + core for gpu in gpus for core in range(counts[gpu])]
        ledger.add({name(host): Holding(*map(frozenset, (gpus, nics, cores)))})
    return ledger


# Each of these prepares a request, and returns the call to time.
def over_http(site, request):
    return partial(site.post, "/v1/cluster/place", json.dumps(request).encode())


def in_python(cluster, fabric, request):
    return partial(cluster.place, request.pop("count"), fabric=fabric, **request)


def by_command(scratch, source, request):
    (busy := scratch / "busy.json").write_text(json.dumps(request.pop("busy")))
    words = [CARTO, "cluster", "place", request.pop("count"), "--busy", busy, "--json", *source]
    words += [f"--{key.replace('_', '-')}={value}" for key, value in request.items()]
    return partial(subprocess.check_output, list(map(str, words)))


def timings(how, prepare, requests, server=None):
    def cpu():
        every = [server, *server.children(recursive=True)] if server else []
        return sum(sum(process.cpu_times()[:2]) for process in every)

    for (what, job, layout, goal), asked in requests.items():
        times, spent = [], -cpu()
        for ledger, busy in asked:
            request = job._asdict() | {"nic_type": MODEL.nic_type, "busy": busy}
            call = prepare(request | ({"parallel": layout} if layout else {}))
            started = time.perf_counter()
            answer = call()
            times.append(time.perf_counter() - started)
            text = answer if isinstance(answer, bytes) else msgspec.json.encode(answer)
            ledger.read(job, json.loads(text))
        rest = f"the first {ms(times[0])}, the slowest {ms(max(times))}" * (len(times) > 1)
        rest += f", {ms((spent + cpu()) / len(times))} of the server's CPU" * bool(server)
        what += f", {layout}" * bool(layout)
        yield Figure(f"{how}: {what}", ms(statistics.median(times)), "", rest, goal)


def run(scratch, seed):
    chance = random.Random(f"times {seed}")

    def fresh(repeats, jobs=JOBS):
        def states():
            for _ in range(repeats):
                ledger = half_busy(chance)
                yield ledger, ledger.busy()

        return {job: states() for job in jobs}

    with serving(scratch, TREE, MODEL) as site:
        yield from timings("HTTP", partial(over_http, site), fresh(9), psutil.Process(site.pid))
        remote = partial(by_command, scratch, ["--url", site.url])
        yield from timings("command with --url", remote, fresh(3))
        local = partial(by_command, scratch, ["--hosts", site.hosts, "--fabric", site.conf])
        for figure in timings("command that reads all files", local, fresh(1, JOBS[:1])):
            yield figure._replace(goal="")
        loaded = carto.load_cluster(site.hosts), carto.load_fabric(site.conf)
        yield from timings("Python", partial(in_python, *loaded), fresh(9))
