"""5,000 synthetic hosts of 384 CPUs in 10 kinds, each with its own identity and noise."""

import http.client
import json
import time
from collections import Counter
from itertools import count
from urllib.request import urlopen

import msgspec
import psutil

from benchmarks.measure import Figure, medians, ms
from tests.support.clusters import adapter, save
from tests.support.fabrics import RailFabric, tree_conf
from tests.support.faults import GPU, unplug
from tests.support.machines import gpu_server
from tests.support.serving import running_server

HOSTS, KINDS = 5000, 10
NEEDS = {"gpus_per_rank": 2, "nic_type": "infiniband", "nic_class": "PIX"}


def kind(root, index):
    """They differ in their NUMA nodes and their memory."""
    nodes = (1, 2, 3, 4, 6)[index % 5]
    machine = gpu_server(root, cores=96 // nodes, nodes=nodes)
    for node, cpus in machine.node_cpus.items():
        machine.memory(node, cpus, gib=64 * (1 + index // 5))
    return machine.load().graph()


def acceptance(scratch, graph):
    """5,000 hosts in racks of 25 on 8 rails, with faults in the hosts and in the cables."""
    made = RailFabric(racks=HOSTS // 25, hosts=25, spines=8, planes=True)
    made.first_guid = lambda host, rail: adapter(int(host[1:]), rail)
    made.kill(made.leaf(7, 3))
    for number in range(1000, HOSTS, 100):
        made.plugged[f"n{number}", 0] = made.plugged[f"n{number}", 1]
        made.rates[f"n{number + 1}", 2] = "1xNDR"
    (dump := scratch / "rails.ibnetdiscover").write_text(made.dump().text())
    save(folder := scratch / "rails", graph, *range(1, HOSTS + 1))
    unplug(machine := gpu_server(scratch / "short", cores=96, nodes=1), GPU[1])
    save(folder, machine.load().graph(), *range(300, 346))
    started = time.perf_counter()
    with running_server("--hosts", folder, "--fabric", dump) as (_, url):
        taken = ms(time.perf_counter() - started)
        yield Figure(f"start with {HOSTS:,} hosts on 8 rails, which checks them", taken)
        for path in ("/v1/cluster/check", "/metrics", "/v1/cluster/picture"):
            started = time.perf_counter()
            answer = urlopen(url + path).read()
            taken, goal = ms(time.perf_counter() - started), "2 s" * path.endswith("check")
            yield Figure(f"{path}, {HOSTS:,} hosts on 8 rails, the first time", taken, goal=goal)
            if goal:
                codes = Counter(finding["code"] for finding in json.loads(answer)["findings"])
                assert codes == {
                    "miscabled": 40,
                    "slow-cable": 40,
                    "missing-rail": 1,
                    "peer-missing": 1,
                }


def run(scratch):
    yield from acceptance(scratch, gpu_server(scratch / "whole", cores=96, nodes=1).load().graph())
    kinds = [kind(scratch / f"kind{index}", index) for index in range(KINDS)]
    for index, graph in enumerate(kinds):
        save(scratch / "hosts", graph, *range(index + 1, HOSTS + 1, KINDS))
    (scratch / "topology.conf").write_text(tree_conf(10, 20, 25))
    started = time.perf_counter()
    options = "--hosts", scratch / "hosts", "--fabric", scratch / "topology.conf"
    with running_server(*options) as (process, url):
        server = psutil.Process(process.pid)
        taken = (
            f"{time.perf_counter() - started:.1f} s ({sum(server.cpu_times()[:2]):.1f} s of CPU)"
        )
        yield Figure(f"start with {HOSTS:,} files", taken)
        connection = http.client.HTTPConnection(url.removeprefix("http://"))

        def ask(path, body=None):
            connection.request("POST" if body else "GET", path, body)
            response = connection.getresponse()
            assert response.status == 200, response.read()
            return response.read()

        yield from scheduling(ask)
        yield from questions(ask)

        def has_changed():
            return json.loads(ask("/v1/cluster/hosts/n1"))["counts"]["memory"] != 2

        started = time.perf_counter()
        (save(scratch / "next", kinds[1], 1) / "n1.json").rename(scratch / "hosts/n1.json")
        while not has_changed():
            time.sleep(0.05)
        yield Figure("one replaced file is served after", ms(time.perf_counter() - started))
        yield Figure("resident memory", f"{server.memory_info().rss / 1e6:.0f} MB", goal="1 GB")


def scheduling(ask):
    names = [f"n{number}" for number in range(1, HOSTS + 1)]

    def body(needs):
        about = {"labels": {"carto.hw/group": "job"}}
        about["annotations"] = needs and {"carto.hw/needs": json.dumps(needs)}
        return msgspec.json.encode({"Pod": {"metadata": about}, "NodeNames": names})

    def both(sent):
        return ask("/filter", sent), ask("/prioritize", sent)

    usual, plain, cores = body(NEEDS), body(None), count(2)
    started = time.perf_counter()
    passed, scored = map(json.loads, both(usual))
    taken = ms(time.perf_counter() - started)
    yield Figure("filter and prioritize, the very first", taken, goal="50 ms")
    assert len(passed["NodeNames"]) == HOSTS
    assert len({entry["Score"] for entry in scored}) == 4  # one host, its leaf, its pod, the rest
    timings = medians(
        lambda: both(usual),
        lambda: both(body(NEEDS | {"cores_per_rank": next(cores)})),
        lambda: both(plain),
    )
    for what, seconds, goal in zip(
        ("", ", a need not seen before", ", a pod without needs"),
        timings,
        ("50 ms", "", ""),
        strict=True,
    ):
        yield Figure(f"filter and prioritize {HOSTS:,} hosts{what}", ms(seconds), goal=goal)


def questions(ask):
    """Each is asked once, so that no cache answers."""
    for path in (
        "hosts",
        "outliers",
        "distance?from=n7/gpu0&to=n4999/gpu5",
        "hosts/n90/nodes/gpu0",
    ):
        started = time.perf_counter()
        answer = ask(f"/v1/cluster/{path}")
        yield Figure(f"/v1/cluster/{path}", ms(time.perf_counter() - started))
        if path == "hosts":
            assert len({host["hardware"] for host in json.loads(answer)["hosts"]}) == KINDS
