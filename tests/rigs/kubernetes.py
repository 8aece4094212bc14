"""deploy/kubernetes against a real API server and scheduler: `make test-kubernetes`.

It runs inside ../shared/rigs/k8s-rig.sh, which has Nodes n1 to n4 and no kubelet. So the agents
and servers are started here, with the tokens of the manifests' service accounts.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.error import URLError

import psutil
import yaml

from tests.support.clusters import pair
from tests.support.faults import port_file
from tests.support.watching import get, seconds_until

DEPLOY = Path(__file__).parents[2] / "deploy/kubernetes"
SERVER = "http://127.0.0.1:8888"  # where the rig's own scheduler looks for an extender
HEARTBEAT_S = 2
CLOSE = {"gpus_per_rank": 1, "nic_type": "infiniband", "nic_class": "PIX"}


def kubectl(*words, given=None, config=None, check=True):
    environment = os.environ | ({"KUBECONFIG": str(config)} if config else {})
    done = subprocess.run(
        ["kubectl", *map(str, words)],
        input=given and json.dumps(given),
        env=environment,
        capture_output=True,
        text=True,
    )
    assert not (check and done.returncode), done.stderr
    return done.stdout + done.stderr


def read(*words):
    return json.loads(kubectl("get", *words, "-o", "json"))


def passed(what):
    print(f"ok: {what}", flush=True)


def hosts():
    try:
        return {host["name"]: host for host in get(f"{SERVER}/v1/cluster/hosts")["hosts"]}
    except URLError:
        return {}


def stale():
    return [name for name, host in hosts().items() if host["stale"]]


class Rig:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self.machines, self.agents, self.configs = {}, {}, {}

    def start(self, *command, config=None, quiet=False):
        environment = os.environ | ({"KUBECONFIG": str(config)} if config else {})
        output = subprocess.DEVNULL if quiet else None
        process = subprocess.Popen(list(map(str, command)), env=environment, stderr=output)
        self._stack.callback(process.kill)
        return process

    def carto(self, config, *options):
        return self.start(sys.executable, "-m", "carto", "serve", *options, config=config)

    def config(self, account, node=None):
        """A kubeconfig with the token that a pod of this account gets, on this node if any."""
        name, bound = f"{account}-{node}", []
        if node:
            spec = {"nodeName": node, "serviceAccountName": account}
            kubectl("create", "-n", "carto", "-f", "-", given=pod(name, **spec))
            bound = ["--bound-object-kind=Pod", f"--bound-object-name={name}"]
        config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
        token = kubectl("create", "token", "-n", "carto", account, *bound).strip()
        config["users"][0]["user"] = {"token": token}
        config["contexts"][0]["context"]["namespace"] = "carto"
        (self.folder / name).write_text(json.dumps(config))
        return self.folder / name

    def agent(self, node):
        options = "--input", self.machines[node].root, "--heartbeat", HEARTBEAT_S, "--port", 0
        self.agents[node] = self.carto(self.configs[node], "--publish", node, *options)

    def server(self, account, port):
        (self.folder / "topology.conf").write_text(
            "SwitchName=a Nodes=n1,n4\nSwitchName=b Nodes=n2,n3\nSwitchName=top Switches=a,b\n"
        )
        options = "--fabric", self.folder / "topology.conf", "--port", port
        return self.carto(self.config(account), "--kubernetes", *options)


def pod(name, needs=None, group=None, cpu="1m", **spec):
    metadata = {"name": name.lower(), "labels": {"carto.hw/group": group} if group else {}}
    if needs is not None:
        metadata["annotations"] = {"carto.hw/needs": json.dumps(needs)}
    containers = [{"name": "main", "image": "unused", "resources": {"requests": {"cpu": cpu}}}]
    spec = {"containers": containers, **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def outcome(name):
    """The node that the pod was bound to, or else why it was not."""
    seconds_until(lambda: read("pod", name)["status"].get("conditions"), 90)
    found = read("pod", name)
    return found["spec"].get("nodeName") or found["status"]["conditions"][0]["message"]


def schedule(name, *given, **named):
    kubectl("create", "-f", "-", given=pod(name, *given, **named))
    return outcome(name)


def publishing(rig):
    kubectl("apply", "-k", DEPLOY, "--warnings-as-errors")
    kubectl("apply", "-f", DEPLOY / "examples", "--dry-run=server")
    kubectl("wait", "--for=condition=Established", "crd/hostgraphs.carto.hw")
    builds = {"n1": {"nic": "far"}, "n2": {"gpu": False}, "n3": {}, "n4": {"gpu_lanes": 2}}
    for node, build in builds.items():
        rig.machines[node] = pair(rig.folder / node, **build)
        rig.configs[node] = rig.config("carto-agent", node)
        rig.agent(node)
    rig.server("carto-server", 8888)
    seconds_until(lambda: len(hosts()) == 4, 60)
    seconds_until(lambda: len(read("leases", "-n", "carto")["items"]) == 4)
    assert read("node", "n3")["metadata"]["labels"]["carto.hw/gpu-to-rdma"] == "PIX"
    assert read("node", "n4")["metadata"]["labels"]["carto.hw/healthy"] == "false"
    passed("the manifests apply, and four agents publish under their RBAC")


def admission(rig):
    def patch(kind, name, change, config=rig.configs["n1"]):
        words = "patch", kind, name, "--type=merge", "--dry-run=server", "-p", json.dumps(change)
        return kubectl(*words, config=config, check=False)

    ours = {"metadata": {"labels": {"carto.hw/gpus": "9"}}}
    kubectl("label", "node", "n1", "team=a")
    seconds_until(lambda: "only for the node" in patch("node", "n2", ours))
    for kind in ("hostgraph", "node"):
        assert "patched" in patch(kind, "n1", ours)
        assert "only for the node" in patch(kind, "n2", ours)
    assert "only for the node" in patch("node", "n1", ours, rig.config("carto-agent"))
    for name, said in (
        ("n1", "serverside-applied"),
        ("n2", "only for the node"),
        ("x", "only for"),
    ):
        # kubectl's own `patch` and `apply` would first get the Lease, which an agent may not.
        lease = {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": name},
        }
        words = "apply", "--server-side", "--dry-run=server", "-f", "-"
        assert said in kubectl(*words, given=lease, config=rig.configs["n1"], check=False)
    for change in (
        {"metadata": {"labels": {"team": "b"}}},
        {"metadata": {"labels": {"team": None}}},
        {"metadata": {"labels": {"new": "a"}}},
        {"metadata": {"annotations": {"new": "a"}}},
        {"metadata": {"finalizers": ["example.com/a"]}},
        {"spec": {"unschedulable": True}},
    ):
        assert "only the labels" in patch("node", "n1", change), change
    deletion = kubectl("delete", "hostgraph", "n2", config=rig.configs["n1"], check=False)
    assert "forbidden" in deletion
    passed("an agent's token writes its own record, Lease and labels, and nothing else")


def placing(rig):
    assert schedule("close", CLOSE) == "n3"
    passed("a pod that wants a GPU and InfiniBand on one switch lands on the one host with both")
    said = schedule("pinned", {}, nodeSelector={"carto.hw/healthy": "false"})
    assert "carto: pcie-narrow: the PCIe link of gpu0" in said, said
    passed(f"a degraded host is filtered: {said}")
    assert schedule("plain", nodeSelector={"carto.hw/healthy": "false"}) == "n4"
    assert "unknown field `gpu`" in schedule("typo", {"gpu": 1})
    kubectl("delete", "pod", "pinned", "typo")
    passed("other pods pass, and a wrong annotation is told in the pod's status")

    # Each pod fills its host. The default scheduler would spread to n1, which is the emptier.
    kubectl("create", "-f", "-", given=pod("ballast", cpu="4", nodeName="n2"))
    first = schedule("first", CLOSE, "pair", cpu="10")
    assert (first, schedule("second", {}, "pair", cpu="10")) == ("n3", "n2")
    kubectl("delete", "pod", "second", "--force")
    assert schedule("loner", {}, cpu="10") == "n1"
    passed("a group's second pod lands on the first one's switch, where a loner does not")


def shipped_scheduler(rig):
    text = read("configmap", "-n", "carto", "carto-scheduler")["data"]["config.yaml"]
    server = rig.server("carto-scheduler", 8000)
    connection = {"clientConnection": {"kubeconfig": str(rig.folder / "carto-scheduler-None")}}
    (rig.folder / "scheduler").write_text(json.dumps(yaml.safe_load(text) | connection))
    ping = [sys.executable, "-m", "carto", "ping"]
    seconds_until(lambda: subprocess.run(ping, capture_output=True).returncode == 0, 60)
    options = "--config", rig.folder / "scheduler", "--secure-port", 0
    scheduler = rig.start("kube-scheduler", *options, quiet=True)
    assert schedule("by-name", CLOSE, schedulerName="carto") == "n3"
    for process in (scheduler, server):
        process.terminate()
    passed("the shipped second scheduler works under its RBAC")


def changing(rig):
    def versions():
        found = read("hostgraphs")["items"]
        return {one["metadata"]["name"]: one["metadata"]["resourceVersion"] for one in found}

    before = versions()
    rig.agents["n1"].terminate()
    seconds_until(lambda: stale() == ["n1"], 60)
    rig.agent("n1")
    port_file(rig.machines["n2"], 0, state="1: DOWN")
    seconds_until(lambda: not stale() and versions() != before, 60)
    assert [name for name, version in versions().items() if version != before[name]] == ["n2"]
    seconds_until(lambda: not get(f"{SERVER}/v1/cluster/hosts/n2/nodes/mlx5_0")["usable"])
    passed("a silent host turns stale and back; only a host that changed writes its record")

    record = {"metadata": {"name": "n5"}, "spec": {"graph": "bm8geHo="}}
    kubectl("create", "-f", "-", given={"apiVersion": "carto.hw/v1", "kind": "HostGraph", **record})
    seconds_until(lambda: get(f"{SERVER}/v1/cluster/hosts")["unreadable"])
    assert len(hosts()) == 4
    passed("a corrupt record is reported, and costs only its host")


def restarting(rig):
    # The rig's shell started the API server, and this script.
    (old,) = [p for p in psutil.Process().parent().children() if p.name() == "kube-apiserver"]
    command = old.cmdline()
    old.kill()
    seconds_until(lambda: get(f"{SERVER}/v1/cluster/hosts")["error"])
    for _ in range(6 * HEARTBEAT_S):  # longer than a Lease holds
        time.sleep(1)
        assert (len(hosts()), stale()) == (4, [])
    port_file(rig.machines["n2"], 0, state="4: ACTIVE")
    rig.start(*command, quiet=True)

    def recovered():
        assert (len(hosts()), stale()) == (4, [])
        port = get(f"{SERVER}/v1/cluster/hosts/n2/nodes/mlx5_0")
        return port["usable"] and not get(f"{SERVER}/v1/cluster/hosts")["error"]

    seconds = seconds_until(recovered, 120)
    for _ in range(6 * HEARTBEAT_S):
        time.sleep(1)
        assert recovered()
    assert schedule("after", CLOSE) == "n3"
    passed(f"it recovers {seconds:.0f} s after a restart of the API server, and no host was stale")


def main():
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        rig = Rig(Path(folder), stack)
        for step in (publishing, admission, placing, shipped_scheduler, changing, restarting):
            step(rig)
        resident = max(psutil.Process(p.pid).memory_info().rss for p in rig.agents.values()) >> 20
        assert resident < 100
        passed(f"an agent holds at most {resident} MiB")


if __name__ == "__main__":
    main()
