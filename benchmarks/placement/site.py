"""Writes a synthetic cluster to disk, serves it, and asks it as a scheduler does."""

import http.client
import json
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from benchmarks.placement.models import switched
from tests.support.clusters import individual
from tests.support.fabrics import tree_conf
from tests.support.gpu_hosts import GEN5, below
from tests.support.machines import Machine
from tests.support.serving import running_server


def name(host):
    return f"n{host + 1}"


def number(host):
    return int(host.removeprefix("n")) - 1


def synthetic_graph(root, model):
    """Two sockets of two NUMA nodes, and a PCIe switch for each set of nearest NICs."""
    machine = Machine(root, sockets=2, nodes=2, cores=model.cores // 4, threads=2)
    switches = list(dict.fromkeys(model.near))
    for switch, nics in enumerate(switches):
        node, gpus = 4 * switch // len(switches), model.near.count(nics)
        for port in range(gpus):
            machine.pci(below(switch, port), "gpu", node, GEN5)
        for port, nic in enumerate(nics, gpus):
            card = machine.pci(below(switch, port), "infiniband", node, GEN5)
            machine.rdma(nic.removesuffix(":1"), card)
    graph = machine.load().graph()
    linked = _with_nvlink(json.loads(msgspec.json.encode(graph)), model)
    return msgspec.json.decode(json.dumps(linked), type=type(graph))


def _with_nvlink(graph, model):
    """Sysfs does not show NVLinks: a bridge for each pair, or else one NVSwitch."""
    for gpu, node in enumerate([node for node in graph["nodes"] if node["type"] == "gpu"]):
        peer, weight = (f"gpu{gpu ^ 1}", 2) if model.island == 2 else ("nvswitch0", 1)
        node["details"]["link_counts"] = {peer: 18}
        ends = [(node["name"], peer), (peer, node["name"])][: 1 if model.island == 2 else 2]
        link = {"weight": weight, "kind": "nvlink", "bandwidth_gbps": 3600}
        graph["links"] += [{"from": one, "to": other} | link for one, other in ends]
    if model.island != 2:
        switch = {"name": "nvswitch0", "type": "nvswitch", "aliases": [], "is_cpu": False}
        switch |= {"transit": True, "usable": True, "cpus": None, "numa": None, "pci": None}
        graph["nodes"].append(switch | {"details": {"schema": "nvswitch", "chips": []}})
    graph["warnings"] = [w for w in graph["warnings"] if not w.startswith("unknown-gpu-links")]
    return graph


def write_site(folder, tree, model=None, record=None):
    """Gives the hosts' folder and the topology.conf. With a `record`, all hosts link to it."""
    (hosts := folder / "hosts").mkdir()
    (conf := folder / "topology.conf").write_text(tree_conf(tree.pods, tree.leaves, tree.leaf))
    if record:
        for host in range(tree.size):
            (hosts / f"{name(host)}{record.suffix}").symlink_to(record)
        return hosts, conf
    model = model or switched("small", 1, 1, gpus=tree.gpus, cores=8)
    graph = synthetic_graph(folder / "machine", model)
    for host in range(tree.size):
        domain = f"domain{host // tree.domain}" if tree.domain > 1 else None
        own = replace(individual(graph, host + 1), nvlink_domain=domain)
        (hosts / f"{name(host)}.json").write_bytes(msgspec.json.encode(own))
    return hosts, conf


def parallel(layout):
    return [axis._asdict() for axis in layout.axes]


class Site:
    def __init__(self, url, pid, hosts, conf):
        self.url, self.pid, self.hosts, self.conf = url, pid, hosts, conf

    def post(self, path, body):
        """The answer's bytes, or None for 409."""
        with closing(http.client.HTTPConnection(self.url.removeprefix("http://"))) as connection:
            connection.request("POST", path, body)
            response = connection.getresponse()
            answer = response.read()
        assert response.status in (200, 409), answer
        return answer if response.status == 200 else None

    def ask(self, path, **body):
        answer = self.post(path, json.dumps(body))
        return answer and json.loads(answer)

    def select(self, case):
        """The most compact hosts, in name order."""
        candidates = list(map(name, case.free))
        answer = self.ask("/v1/fabric/select", count=case.layout.count, candidates=candidates)
        return sorted(map(number, answer["names"]))

    def place(self, case):
        """The hosts in launch order, and the traffic that carto claims for them."""
        answer = self.ask(
            "/v1/cluster/place",
            count=case.layout.count,
            ranks=case.layout.ranks,
            gpus_per_rank=1,
            candidates=list(map(name, case.free)),
            parallel=parallel(case.layout),
        )
        assert answer, f"409 for {case}"
        hosts = [number(host["name"]) for host in answer["hosts"]]
        assert set(hosts) <= set(case.free), f"a busy host for {case}"
        return hosts, answer["traffic"]


@contextmanager
def serving(scratch, tree, model=None, record=None):
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        hosts, conf = write_site(Path(folder), tree, model, record)
        options = "--hosts", hosts, "--fabric", conf, "--stale-after", 0
        with running_server(*options) as (process, url):
            yield Site(url, process.pid, hosts, conf)
