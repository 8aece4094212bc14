"""deploy/kubernetes against a real API server and scheduler: `make test-kubernetes`.

It runs inside ../shared/rigs/k8s-rig.sh, which has Nodes n1 to n4 and no kubelet. So the agents
and servers are started here, with the tokens of the manifests' service accounts.
KUEUE_CRDS may name a folder with Kueue's definitions of Topology and ResourceFlavor.
With the argument `groups`, it runs only the steps about groups of pods.
"""

import base64
import json
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import chain, product
from pathlib import Path
from urllib.error import URLError
from urllib.request import Request, urlopen

import msgspec
import psutil
import yaml

from carto.cluster.names import label_value
from carto.formats.host.packed_graph import pack
from tests.support import pod_groups
from tests.support.clusters import individual, pair
from tests.support.faults import port_file
from tests.support.kubernetes import NODE_KINDS
from tests.support.trays import DOMAINS, tray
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


def label(node, key="healthy"):
    return read("node", node)["metadata"].get("labels", {}).get(f"carto.hw/{key}")


def create(*objects):
    kubectl("create", "-f", "-", given={"apiVersion": "v1", "kind": "List", "items": objects})


def new_node(name, labels=()):
    about = {"metadata": {"name": name, "labels": dict(labels)}}
    capacity = {"cpu": "16", "memory": "64Gi", "pods": "110"}
    return {"apiVersion": "v1", "kind": "Node", **about, "status": {"capacity": capacity}}


def stale():
    return [name for name, host in hosts().items() if host["stale"]]


class Rig:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self.machines, self.agents, self.configs = {}, {}, {}
        self.topology = (
            "SwitchName=a Nodes=n1,n4\nSwitchName=b Nodes=n2,n3\nSwitchName=top Switches=a,b,c:1_\n"
            "SwitchName=c:1_ Nodes=tray\n"
        )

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
        (self.folder / "topology.conf").write_text(self.topology)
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
    seconds_until(lambda: all(map(label, builds)))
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

    for account in ("carto-server", "carto-scheduler"):
        config = rig.config(account)
        withdrawn = {"carto.hw/healthy": "unknown", "carto.hw/gpu-to-rdma": None}
        for labels in (withdrawn, {"carto.hw/leaf": "other", "carto.hw/spine": None}):
            assert "patched" in patch("node", "n3", {"metadata": {"labels": labels}}, config)
        for name, change in (
            ("n4", {"metadata": {"labels": {"carto.hw/healthy": "true"}}}),
            ("n4", {"metadata": {"labels": {"carto.hw/healthy": "unknown"}}}),
            ("n4", {"metadata": {"labels": {"carto.hw/healthy": None}}}),
            ("n1", {"metadata": {"labels": {"carto.hw/gpus": "9"}}}),
            ("n1", {"metadata": {"labels": {"carto.hw/new": "a"}}}),
            ("n1", {"metadata": {"labels": {"carto.hw/nvlink-domain": "a"}}}),
            ("n1", {"metadata": {"labels": {"team": None}}}),
            ("n1", {"metadata": {"annotations": {"new": "a"}}}),
            ("n1", {"spec": {"unschedulable": True}}),
        ):
            assert "ValidatingAdmissionPolicy" in patch("node", name, change, config), change
    passed("a server's token sets places and withdraws labels, and changes nothing else on a Node")


def labelling(rig):
    def place(node):
        return [label(node, key) for key in ("spine", "leaf", "nvlink-domain")]

    places = [["top", leaf, None] for leaf in "abba"]
    seconds_until(lambda: list(map(place, rig.machines)) == places, 60)
    create(new_node("tray", {"kubernetes.io/hostname": "tray"}))
    (saved := rig.folder / "tray.json").write_bytes(msgspec.json.encode(tray(rig.folder / "tray")))
    options = "--publish", "tray", "--input", saved, "--heartbeat", HEARTBEAT_S, "--port", 0
    agent = rig.carto(rig.config("carto-agent", "tray"), *options)
    leaf = label_value("c:1_")
    seconds_until(lambda: place("tray") == ["top", leaf, DOMAINS[0]], 60)
    passed(f"Nodes get their spine, leaf and NVLink domain: {' '.join(place('tray'))}")
    if definitions := os.environ.get("KUEUE_CRDS"):
        kubectl("apply", "--server-side", "-f", definitions)
        kubectl("wait", "--for=condition=Established", "crd", "--all")
        kubectl("apply", "-f", DEPLOY / "kueue.yaml", "--validate=strict", "--warnings-as-errors")
        for flavor in read("resourceflavors")["items"]:
            levels = read("topology.kueue.x-k8s.io", flavor["spec"]["topologyName"])["spec"]
            needed = [f"{key}={value}" for key, value in flavor["spec"]["nodeLabels"].items()]
            needed += [level["nodeLabel"] for level in levels["levels"]]
            assert read("nodes", "-l", ",".join(needed))["items"], flavor
        passed("Kueue's definitions take kueue.yaml, and a Node has every label of each flavor")
    agent.kill()
    seconds_until(lambda: place("tray") == ["top", leaf, None], 60)
    passed("a silent agent's domain is withdrawn, and its leaf stays")
    kubectl("delete", "node/tray", "hostgraph/tray")
    kubectl("delete", "-n", "carto", "lease/tray")


def placing(rig):
    assert schedule("close", CLOSE) == "n3"
    passed("a pod that wants a GPU and InfiniBand on one switch lands on the one host with both")
    said = schedule("pinned", {"gpus_per_rank": 1}, nodeSelector={"carto.hw/healthy": "false"})
    assert "carto: pcie-narrow: the PCIe link of gpu0" in said, said
    passed(f"a degraded host is filtered: {said}")
    assert schedule("plain", nodeSelector={"carto.hw/healthy": "false"}) == "n4"
    assert "unknown field `gpu`" in schedule("typo", {"gpu": 1})
    kubectl("delete", "pod", "pinned", "typo")
    passed("other pods pass, and a wrong annotation is told in the pod's status")

    # Each pod fills its host. The default scheduler would spread to n1 or n4, which are emptier.
    kubectl("create", "-f", "-", given=pod("ballast", cpu="4", nodeName="n2"))
    first = schedule("first", CLOSE, "pair", cpu="10")
    assert (first, schedule("second", {}, "pair", cpu="10")) == ("n3", "n2")
    kubectl("delete", "pod", "second", "--force")
    assert schedule("loner", {}, cpu="10") in ("n1", "n4")
    passed("a group's second pod lands on the first one's switch, where a loner does not")


@contextmanager
def shipped_scheduler(rig, percentage=None, **extender):
    """The scheduler of scheduler.yaml under its RBAC, with these changes to its extender."""
    text = read("configmap", "-n", "carto", "carto-scheduler")["data"]["config.yaml"]
    config = yaml.safe_load(text)
    config["extenders"][0] |= extender
    if percentage is not None:
        config["percentageOfNodesToScore"] = percentage
    server = rig.server("carto-scheduler", 8000)
    kubeconfig = rig.folder / "carto-scheduler-None"
    config["clientConnection"] = {"kubeconfig": str(kubeconfig)}
    (rig.folder / "scheduler").write_text(json.dumps(config))
    ping = [sys.executable, "-m", "carto", "ping"]
    seconds_until(lambda: subprocess.run(ping, capture_output=True).returncode == 0, 60)
    options = ["--config", rig.folder / "scheduler", "--bind-address", "127.0.0.1"]
    options += [f"--{job}-kubeconfig={kubeconfig}" for job in ("authentication", "authorization")]
    scheduler = rig.start("kube-scheduler", *options, quiet=True)
    yield psutil.Process(scheduler.pid)
    for process in (scheduler, server):
        process.terminate()
        process.wait()


def clear_pods():
    kubectl("delete", "pods", "--all", "--force", "--wait=false")


def probing(rig):
    def answers(url):
        # As the kubelet does, it names the pod's address, and sends and verifies no credentials.
        request = Request(url, headers={"Host": "192.0.2.1:8000"})
        try:
            return urlopen(request, timeout=5, context=ssl._create_unverified_context()).status
        except URLError:
            return None

    def probes(name):
        spec = read("deployment", "-n", "carto", name)["spec"]["template"]["spec"]
        (container,) = spec["containers"]
        return [value["httpGet"] for key, value in container.items() if key.endswith("Probe")]

    with shipped_scheduler(rig):
        assert schedule("by-name", CLOSE, schedulerName="carto") == "n3"
        for probe in probes("carto-scheduler"):
            assert answers(f"https://127.0.0.1:{probe['port']}{probe['path']}") == 200
    passed("the shipped second scheduler works under its RBAC, and its probes are answered")

    guide = (DEPLOY.parents[1] / "docs/kubernetes.md").read_text()
    install = guide.partition("kubectl apply -k deploy/kubernetes\n")[2]
    secrets = install.partition("kubectl -n carto create configmap")[0]
    subprocess.run(["bash", "-ec", secrets], cwd=rig.folder, check=True, capture_output=True)
    spec = read("deployment", "-n", "carto", "carto-server")["spec"]["template"]["spec"]
    settings = as_the_kubelet_sets(spec, rig.folder / "pod")
    command = "env", *settings, sys.executable, "-m", "carto", "serve"
    server = rig.start(*command, config=rig.config("carto-server"))
    for probe in probes("carto-server"):
        for address in ("127.0.0.1", "[::1]"):
            url = f"{probe['scheme']}://{address}:8000{probe['path']}"
            seconds_until(lambda url=url: answers(url), 60)
    ask = [sys.executable, "-m", "carto", "cluster", "hosts", "--url", "localhost:8000"]
    ask += ["--ca-cert", "tls.crt", "--token-file", "pod/etc/carto/token/token"]
    assert b"n3" in subprocess.check_output(ask, cwd=rig.folder)
    server.terminate()
    server.wait()
    passed("with the guide's Secrets, the shipped server answers its probes and a client over TLS")


def as_the_kubelet_sets(spec, root):
    """Write the pod's Secrets below `root`, and return its variables as NAME=VALUE."""
    (container,) = spec["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    for volume in spec["volumes"]:
        if secret := volume.get("secret"):
            (folder := Path(f"{root}{mounts[volume['name']]}")).mkdir(parents=True)
            for name, data in read("secret", "-n", "carto", secret["secretName"])["data"].items():
                (folder / name).write_bytes(base64.b64decode(data))
    values = {one["name"]: one["value"] for one in container["env"] if "value" in one}
    return [f"{name}={value.replace('/etc/', f'{root}/etc/')}" for name, value in values.items()]


def preempting(rig):
    def fill(nodes):
        spec = {"cpu": "15", "terminationGracePeriodSeconds": 0}
        create(*(pod(f"low-{name}", nodeName=name, **spec) for name in nodes))

    def evicted(nodes):
        left = {found["metadata"]["name"] for found in read("pods")["items"]}
        return [name for name in nodes if f"low-{name}" not in left]

    def bound(name, needs):
        create(pod(name, needs, **urgent))
        seconds_until(lambda: read("pod", name)["spec"].get("nodeName"), 60)
        return read("pod", name)["spec"]["nodeName"]

    kubectl("create", "priorityclass", "urgent", "--value=1000")
    urgent = {"cpu": "8", "priorityClassName": "urgent", "schedulerName": "carto"}
    nodes = list(rig.machines)
    clear_pods()
    fill(nodes)
    with shipped_scheduler(rig, preemptVerb=""):
        create(pod("typo", {"gpu": 1}, **urgent))
        seconds_until(lambda: evicted(nodes), 60)
    passed("without preemptVerb, the scheduler evicts for a pod that carto refuses")

    # With many more nodes than the 100 that preemption samples by default.
    others = [f"other{number}" for number in range(400)]
    create(*map(new_node, others))
    clear_pods()
    fill(nodes + others)
    nodes += others
    for cached in (True, False):
        with shipped_scheduler(rig, nodeCacheCapable=cached):
            for name, needs in (("typo", {"gpu": 1}), ("too-large", {"gpus_per_rank": 2})):
                assert "no candidate node for preemption" in schedule(name, needs, **urgent)
            time.sleep(5)
            assert evicted(nodes) == []
            assert (bound("fits", CLOSE), evicted(nodes)) == ("n3", ["n3"])
            kubectl("delete", "pod", "typo", "too-large", "fits", "--force")
            fill(["n3"])
            place = bound("plain", None)
            assert evicted(nodes) == [place]
            kubectl("delete", "pod", "plain", "--force")
            fill([place])
        passed(f"nodeCacheCapable {cached}: only pods that carto accepts evict, and then they bind")
    kubectl("delete", "--raw", "/api/v1/namespaces/default/pods")
    kubectl("delete", "--raw", "/api/v1/nodes?labelSelector=!carto.hw/gpus")


def claiming(rig):
    def container(resource, amount, name="main", **fields):
        resources = {"limits": {resource: amount}}
        return {"name": name, "image": "unused", "resources": resources, **fields}

    def of_dra(kind, name, **spec):
        about = {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}}
        return about | {"spec": spec}

    gpu, mig, shared = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb", "nvidia.com/gpu.shared"
    driver = "gpu.nvidia.com"
    create(of_dra("DeviceClass", driver))
    for name in ("n1", "n3"):  # only carto knows that the NIC of n1 is far from its GPU
        amounts = {gpu: "2", mig: "7", shared: "8"}
        status = json.dumps({"status": {"capacity": amounts, "allocatable": amounts}})
        kubectl("patch", "node", name, "--subresource=status", "--type=merge", "-p", status)
        pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": driver, "nodeName": name, "pool": pool, "devices": [{"name": "gpu-0"}]}
        create(of_dra("ResourceSlice", name, **spec))
    request = {"name": "gpu", "exactly": {"deviceClassName": driver}}
    create(of_dra("ResourceClaim", "gpu", devices={"requests": [request]}))
    specs = {
        "claim": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]},
        "mig": {"containers": [container(mig, 3)]},
        "shared": {"containers": [container(shared, 2)]},
        "init": {"initContainers": [container(gpu, 1, "a"), container(gpu, 1, "b")]},
        "sidecar": {"initContainers": [container(gpu, 1, "a", restartPolicy="Always")]},
    }
    needs = {"nic_type": "infiniband", "nic_class": "PIX", "cpu_class": "NODE"}
    with shipped_scheduler(rig):
        for name, spec in specs.items():
            said = schedule(name, needs, schedulerName="carto", **spec)
            assert said == "n3", (name, said)
    clear_pods()
    passed(f"a pod binds where it fits, however it asks for its GPU: {', '.join(specs)}")


def withdrawing(rig):
    def comes_back():
        rig.agent("n3")
        seconds_until(lambda: (label("n3"), label("n3", "gpu-to-rdma")) == ("true", "PIX"), 60)

    def withdrawn():
        return (label("n3"), label("n3", "gpu-to-rdma")) == ("unknown", None)

    rig.agents["n3"].terminate()
    rig.agents["n3"].wait()
    assert withdrawn()
    comes_back()
    rig.agents["n3"].kill()
    seconds = seconds_until(withdrawn, 60)
    assert "didn't match" in schedule(
        "selective", nodeSelector={"carto.hw/healthy": "true", "carto.hw/gpu-to-rdma": "PIX"}
    )
    comes_back()
    seconds_until(lambda: read("pod", "selective")["spec"].get("nodeName") == "n3", 60)
    psutil.Process(rig.agents["n3"].pid).suspend()
    seconds_until(withdrawn, 60)
    psutil.Process(rig.agents["n3"].pid).resume()
    seconds_until(lambda: label("n3") == "true" and not stale(), 4 * HEARTBEAT_S)
    assert [label(name) for name in rig.machines] == ["true", "true", "true", "false"]
    passed(
        f"labels are withdrawn when an agent stops or freezes, and {seconds:.0f} s after it is "
        f"killed, with a Lease of {4 * HEARTBEAT_S} s"
    )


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


def spreading(rig):
    def agents():
        """For each Node, the NVIDIA_VISIBLE_DEVICES and the runtime class of its agents."""
        found = {}
        for one in read("pods", "-n", "carto", "-l", "pod-template-generation")["items"]:
            spec = one["spec"]
            if "nodeName" in spec and "deletionTimestamp" not in one["metadata"]:
                settings = {s["name"]: s.get("value") for s in spec["containers"][0]["env"]}
                asked = settings["NVIDIA_VISIBLE_DEVICES"], spec.get("runtimeClassName")
                found.setdefault(spec["nodeName"], []).append(asked)
        return found

    linux = {"kubernetes.io/os": "linux"}
    create(*(new_node(name, labels | linux) for name, (labels, *_) in NODE_KINDS.items()))
    wanted = {name: [(devices, runtime)] for name, (_, devices, runtime) in NODE_KINDS.items()}
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "nvidia"}
    create(runtime | {"metadata": {"name": "nvidia"}})
    options = "--controllers=daemonset-controller", "--leader-elect=false", "--secure-port=0"
    config = f"--kubeconfig={os.environ['KUBECONFIG']}"
    rig.start("kube-controller-manager", config, *options, quiet=True)
    seconds_until(lambda: agents() == wanted, 90)

    kubectl("delete", "runtimeclass", "nvidia")
    copy = shutil.copytree(DEPLOY, rig.folder / "nri") / "kustomization.yaml"
    copy.write_text(copy.read_text().replace("# patches:", "patches:"))
    kubectl("apply", "-k", copy.parent, "--warnings-as-errors")
    kubectl("delete", "pods", "-n", "carto", "--field-selector=spec.nodeName=operator", "--force")
    seconds_until(lambda: agents() == wanted | {"operator": [("all", None)]}, 90)
    passed("each kind of node gets one agent, with the runtime class or with nri.yaml")


def enlarging(rig):
    """144 Nodes in leaves of 8. Their records are written here, and their Leases last."""
    for agent in rig.agents.values():
        agent.kill()
    kubectl("apply", "-k", DEPLOY)
    kubectl("wait", "--for=condition=Established", "crd/hostgraphs.carto.hw")
    kubectl("delete", "pods", "--all", "-n", "carto", "--force", "--wait=false")
    kubectl("delete", "nodes,hostgraphs,leases", "--all", "-n", "carto")
    rig.topology, graph = pod_groups.TOPOLOGY, pair(rig.folder / "member").load().graph()
    lasting = {"renewTime": "2026-01-01T00:00:00.000000Z", "leaseDurationSeconds": 86400}
    objects = []
    for number, name in enumerate(pod_groups.HOSTS, 1):
        record = {"apiVersion": "carto.hw/v1", "kind": "HostGraph", "metadata": {"name": name}}
        lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": lasting}
        objects += [
            new_node(name),
            record | {"spec": {"graph": pack(individual(graph, number))}},
            lease | {"metadata": {"name": name, "namespace": "carto"}},
        ]
    create(*objects)


def leave_free(free):
    kubectl("delete", "--raw", "/api/v1/namespaces/default/pods?gracePeriodSeconds=0")
    create(*(pod(f"busy-{n}", cpu="10", nodeName=n) for n in pod_groups.HOSTS if n not in free))


def member(group, index, needs, cpu="10"):
    spec = {"schedulerName": "carto", "terminationGracePeriodSeconds": 0}
    return pod(f"{group}-{index}", needs, group, cpu, **spec)


def start_together(scheduler, pods):
    """The scheduler finds them all waiting. Gives the nodes of each group, once all are bound."""

    def bound():
        found = read("pods", "-l", "carto.hw/group")["items"]
        return {one["metadata"]["name"]: one["spec"].get("nodeName") for one in found}

    scheduler.suspend()
    create(*pods)
    scheduler.resume()
    names = [one["metadata"]["name"] for one in pods]
    seconds_until(lambda: all(map(bound().get, names)), 90)
    groups = {}
    for name, node in sorted(bound().items()):
        groups.setdefault(name.rpartition("-")[0], []).append(node)
    return groups


def splits(scheduler, needs, seed):
    """For each way to start the jobs: those split although a leaf had room, and all split."""

    def jobs():
        prefix, pods = f"job{time.monotonic_ns()}", range(pod_groups.JOB_PODS)
        return [
            [member(f"{prefix}-{j:02}", i, needs) for i in pods] for j in range(pod_groups.JOBS)
        ]

    leave_free(pod_groups.free_hosts(pod_groups.ONE_EMPTY_LEAF, seed))
    split = 0
    for job in jobs():
        split += sum(map(pod_groups.is_split, start_together(scheduler, job).values()))
        kubectl("delete", "pods", "-l", "carto.hw/group", "--force")
    found = {"each alone": (split, split)}
    for way, batches in {
        "one by one": jobs(),
        "all at once": [list(chain(*jobs()))],
        "interleaved": [list(chain(*zip(*jobs(), strict=True)))],
    }.items():
        leave_free(free := pod_groups.free_hosts(pod_groups.JUST_ENOUGH, seed))
        landed = [start_together(scheduler, batch) for batch in batches][-1].values()
        split = sum(map(pod_groups.is_split, landed))
        found[way] = pod_groups.needlessly_split(free, landed), split
    return found


def gathering(rig):
    sized = {"count": pod_groups.JOB_PODS}
    with shipped_scheduler(rig) as scheduler:
        for needs, seed in product(({}, sized, sized | {"within": 2}), (1, 2, 3)):
            found = splits(scheduler, needs, seed)
            passed(f"{json.dumps(needs)}: of 12 jobs, (needlessly split, split): {found}")
            assert found["each alone"] == found["one by one"] == found["all at once"] == (0, 0)
            assert found["interleaved"] == (0, 0) or not needs

        small = [member(group, i, {"count": 2}, "4") for i in range(8) for group in "ab"]
        leave_free(pod_groups.free_hosts(pod_groups.JUST_ENOUGH, 1))
        for nodes in start_together(scheduler, small).values():
            assert not pod_groups.is_split(nodes), nodes
        passed("groups of pods that share nodes stay under one leaf")
    for percentage in (0, 100):  # 0 is the default, which offers a sample of 100 of these nodes
        with shipped_scheduler(rig, percentage) as scheduler:
            leave_free(pod_groups.HOSTS[1:])
            pods = [member(f"job{job:02}", i, sized) for job in range(12) for i in range(4)]
            split = sum(map(pod_groups.is_split, start_together(scheduler, pods).values()))
        passed(f"with percentageOfNodesToScore {percentage}, {split} of 12 jobs are split")
    assert not split


def refusing(rig):
    def said(name, needs, group="wrong"):
        return schedule(name, needs, group, cpu="10", schedulerName="carto")

    free = pod_groups.free_hosts(pod_groups.ONE_EMPTY_LEAF, 1)
    leave_free(free)
    with shipped_scheduler(rig):
        for name, needs, reason in (
            ("zero", {"count": 0}, ">= 1"),
            ("word", {"count": "four"}, "count"),
            ("huge", {"count": 145}, "the cluster has 144"),
            ("wide", {"count": 9, "within": 2}, "within"),
        ):
            message = said(name, needs)
            assert reason in message, message
            passed(message)
        assert "carto.hw/group" in said("alone", {"count": 2}, None)


def removing(rig):
    kubectl("delete", "-k", DEPLOY, "--wait=false")
    keys = "healthy", "gpus", "infiniband-ports", "numa-nodes", "gpu-to-rdma"
    keys += "leaf", "spine", "nvlink-domain"
    kubectl("label", "nodes", "--all", *(f"carto.hw/{key}-" for key in keys))
    assert "carto.hw/" not in json.dumps(
        [n["metadata"].get("labels") for n in read("nodes")["items"]]
    )
    passed("the commands that remove carto leave no label")


def main():
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        rig = Rig(Path(folder), stack)
        if sys.argv[1:] != ["groups"]:
            steps = publishing, admission, labelling, placing, probing, preempting, claiming
            for step in (*steps, withdrawing, changing, restarting, spreading):
                step(rig)
            agents = rig.agents.values()
            resident = max(psutil.Process(p.pid).memory_info().rss for p in agents) >> 20
            assert resident < 100
            passed(f"an agent holds at most {resident} MiB")
        for step in (enlarging, gathering, refusing, removing):
            step(rig)


if __name__ == "__main__":
    main()
