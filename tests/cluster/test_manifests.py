"""What the manifests make Kubernetes do. tests/rigs/kubernetes.py asks Kubernetes itself."""

import pytest
import yaml

from carto.queries.snapshot import Snapshot
from tests.support.kubernetes import NODE_KINDS
from tests.support.serving import client_for
from tests.support.shared import ROOT

DEPLOY = ROOT / "deploy/kubernetes"


def shipped(kind):
    files = yaml.safe_load((DEPLOY / "kustomization.yaml").read_text())["resources"]
    documents = [d for name in files for d in yaml.safe_load_all((DEPLOY / name).read_text())]
    return [item for d in documents for item in d.get("items", [d]) if item["kind"] == kind]


def holds(rule, labels):
    value = labels.get(rule["key"])
    return {
        "Exists": value is not None,
        "DoesNotExist": value is None,
        "NotIn": value not in rule.get("values", ()),
    }[rule["operator"]]


def runs_on(pod, labels):
    affinity = pod.get("affinity", {}).get("nodeAffinity", {})
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution")
    terms = (
        [term["matchExpressions"] for term in required["nodeSelectorTerms"]] if required else [[]]
    )
    wanted = any(all(holds(rule, labels) for rule in term) for term in terms)
    return wanted and pod["nodeSelector"].items() <= labels.items()


@pytest.mark.parametrize("kind", NODE_KINDS)
def test_each_node_gets_one_agent_that_asks_for_nvml_only_where_it_can_have_it(kind):
    labels, devices, runtime = NODE_KINDS[kind]
    pods = [found["spec"]["template"]["spec"] for found in shipped("DaemonSet")]
    (pod,) = [pod for pod in pods if runs_on(pod, labels | {"kubernetes.io/os": "linux"})]
    (container,) = pod["containers"]
    settings = {setting["name"]: setting.get("value") for setting in container["env"]}
    assert (settings["NVIDIA_VISIBLE_DEVICES"], pod.get("runtimeClassName")) == (devices, runtime)
    assert pod["securityContext"]["runAsNonRoot"]
    assert not container["securityContext"]["allowPrivilegeEscalation"]


def test_the_scheduler_asks_about_every_pod_and_node_before_it_evicts():
    config = yaml.safe_load(shipped("ConfigMap")[0]["data"]["config.yaml"])
    (extender,) = config["extenders"]
    for verb in ("filterVerb", "prioritizeVerb", "preemptVerb"):
        assert (
            client_for(Snapshot()).post(f"/{extender[verb]}", json={"Pod": {}}).status_code == 200
        )
    assert extender.keys().isdisjoint(["ignorable", "managedResources"])
    assert config["profiles"][0]["pluginConfig"][0]["args"]["minCandidateNodesPercentage"] == 100


def test_no_job_evicts_carto_and_carto_evicts_no_job():
    (priority,) = shipped("PriorityClass")
    assert (priority["value"], priority["preemptionPolicy"]) == (10**9, "Never")
    for found in shipped("DaemonSet") + shipped("Deployment"):
        assert (
            found["spec"]["template"]["spec"]["priorityClassName"] == priority["metadata"]["name"]
        )


def test_a_pid_means_the_same_to_an_application_and_its_sidecar():
    pod = yaml.safe_load((DEPLOY / "examples/sidecar.yaml").read_text())
    assert pod["spec"].get("shareProcessNamespace")
