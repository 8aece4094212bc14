"""A kube-scheduler extender. Its messages have capitalised keys, and may gain fields."""

from itertools import repeat
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct, field

from carto.cluster.annotation import GroupSize, read_annotation
from carto.cluster.fit import refusals
from carto.cluster.gather import TOP_SCORE, Gathering, GroupPod
from carto.cluster.names import GROUP_LABEL, NEEDS_ANNOTATION, group_key
from carto.cluster.pod_need import pod_need
from carto.cluster.pods import GpuRequest, Pod, gpu_request
from carto.cluster.settled import settled
from carto.errors import BadInput, CartoError, Infeasible
from carto.queries.fabric import THREAD_HOSTS
from carto.queries.query import Parameters, query
from carto.queries.snapshot import Snapshot


class KubeNodes(Struct):
    """Node objects, which go back as they came."""

    items: list[Raw] | None = None


class _Name(Struct):
    name: str


class _Named(Struct):
    metadata: _Name


class _AboutPod(Parameters, frozen=True, rename="pascal", forbid_unknown_fields=False):
    pod: Pod

    def needs(self) -> str | None:
        return (self.pod.metadata.annotations or {}).get(NEEDS_ANNOTATION)

    def group(self) -> str | None:
        return (self.pod.metadata.labels or {}).get(GROUP_LABEL)

    def group_pod(self) -> GroupPod | None:
        """None for a pod without a group. BadInput says what is wrong with the annotation."""
        about, (_, size) = self.pod.metadata, read_annotation(self.needs() or "")
        if group := self.group():
            # These are remembered, so they are cut to what Kubernetes allows.
            return GroupPod(about.uid[:36], group_key(about.namespace[:63], group[:63]), size)
        if size != GroupSize():
            raise BadInput(f"count is the size of a group, but the pod has no label {GROUP_LABEL}")
        return None


class ExtenderArgs(_AboutPod, frozen=True):
    """A pod and its candidates: `NodeNames` with nodeCacheCapable, else `Nodes`."""

    nodes: KubeNodes | None = None
    node_names: list[str] | None = None

    def names(self) -> list[str]:
        if self.nodes is None:
            return self.node_names or []
        try:
            return [_NAMED.decode(item).metadata.name for item in self.nodes.items or ()]
        except ValueError as error:
            raise BadInput(f"Nodes.items: {error}") from None


class FilterResult(Struct, rename="pascal"):
    """The candidates that are left, in the form of the request."""

    nodes: KubeNodes | None
    node_names: list[str] | None
    failed_nodes: Annotated[dict[str, str], Meta(description="Shown in the pod's status")]
    failed_and_unresolvable_nodes: Annotated[
        dict[str, str], Meta(description="The same nodes, since no eviction would help")
    ]
    error: Annotated[str, Meta(description="Set while the cluster is not known yet")] = ""


class HostPriority(Struct, rename="pascal", gc=False):
    host: str
    score: Annotated[int, Meta(ge=0, le=10)]


class MetaPod(Struct):
    uid: str = field(name="UID")


class MetaVictims(Struct):
    """The pods that the scheduler would evict from a node."""

    pods: list[MetaPod] | None = field(name="Pods", default=None)
    budget_violations: int = field(name="NumPDBViolations", default=0)


class Victims(Struct):
    """The same, as whole pods."""

    pods: list[Pod] | None = field(name="Pods", default=None)
    budget_violations: int = field(name="NumPDBViolations", default=0)

    def by_uid(self) -> MetaVictims:
        pods = [MetaPod(pod.metadata.uid) for pod in self.pods or ()]
        return MetaVictims(pods, self.budget_violations)


class PreemptionArgs(_AboutPod, frozen=True):
    """A pod and its victims on each node: `NodeNameToMetaVictims` with nodeCacheCapable."""

    node_name_to_victims: dict[str, Victims] | None = None
    node_name_to_meta_victims: dict[str, MetaVictims] | None = None

    def victims(self) -> dict[str, MetaVictims]:
        if self.node_name_to_victims is None:
            return self.node_name_to_meta_victims or {}
        return {name: victims.by_uid() for name, victims in self.node_name_to_victims.items()}


class PreemptionResult(Struct, rename="pascal"):
    """The nodes where the scheduler may evict. It reads this form, whichever it sent."""

    node_name_to_meta_victims: dict[str, MetaVictims]


_NAMED = msgspec.json.Decoder(_Named)


def _opted_in(snapshot: Snapshot, params: _AboutPod) -> bool:
    """Other pods never wait behind slow queries."""
    return params.needs() is not None


def _many_nodes(snapshot: Snapshot, params: ExtenderArgs) -> bool:
    """Each may get a sentence in the answer. Kubernetes itself supports 5,000 nodes."""
    nodes = params.node_names if params.nodes is None else params.nodes.items
    return len(nodes or ()) > THREAD_HOSTS


@query("POST /filter", slow=_opted_in, isolated=_many_nodes, urgent=True)
def filter_nodes(snapshot: Snapshot, params: ExtenderArgs) -> FilterResult:
    """Drop the nodes that cannot give a pod what its annotation asks for. Other pods pass."""
    if not _opted_in(snapshot, params):
        return FilterResult(params.nodes, params.node_names, {}, {})
    names, gpus = params.names(), gpu_request(params.pod.spec)
    try:
        refused, pod = _refusals(snapshot, params, gpus, names)
        if pod and pod.size.within is not None:
            refused |= _too_far(snapshot, pod, [name for name in names if name not in refused])
    except CartoError as error:  # the scheduler shows this, and tries again soon
        return FilterResult(None, None, {}, {}, f"carto: {error}")
    failed = {name: f"carto: {reason}" for name, reason in refused.items()}
    if params.nodes is None:
        return FilterResult(None, [name for name in names if name not in failed], failed, failed)
    pairs = zip(names, params.nodes.items or (), strict=True)
    left = KubeNodes([item for name, item in pairs if name not in failed])
    return FilterResult(left, None, failed, failed)


@query("POST /preempt", slow=_opted_in, urgent=True)
def preempt(snapshot: Snapshot, params: PreemptionArgs) -> PreemptionResult:
    """Keep the scheduler from evicting pods on nodes that the filter would then refuse."""
    victims = params.victims()
    if not _opted_in(snapshot, params):
        return PreemptionResult(victims)
    if snapshot.loaded_cluster is None:
        # After an error, a scheduler that may ignore the extender would evict all the same.
        return PreemptionResult({})
    refused, pod = _refusals(snapshot, params, gpu_request(params.pod.spec), list(victims))
    if pod and pod.size.within is not None:
        # The scheduler clears one node, which may leave the group without room all the same.
        return PreemptionResult({})
    return PreemptionResult({name: victims[name] for name in victims if name not in refused})


@query("POST /prioritize", slow=_opted_in, isolated=_many_nodes, urgent=True)
def prioritize_nodes(snapshot: Snapshot, params: ExtenderArgs) -> list[HostPriority]:
    """Score nodes from 0 to 10: highest where the pod's group fits, or has begun."""
    names = params.names()
    if not (_opted_in(snapshot, params) and params.group()):
        return list(map(HostPriority, names, repeat(0)))
    found = _scores(snapshot, params, names)
    return list(map(HostPriority, names, map(found.get, names, repeat(0))))


def _scores(snapshot: Snapshot, params: _AboutPod, names: list[str]) -> dict[str, int]:
    refused, pod = _refusals(snapshot, params, gpu_request(params.pod.spec), names)
    if pod is None:  # its annotation is wrong, and the filter has told of it
        return {}
    cluster, fabric = snapshot.cluster, snapshot.known_fabric
    # For a group with `within`, the filter has made the choice.
    if fabric is None or pod.size.within is not None:
        return dict.fromkeys(cluster.groups.get(pod.group, ()), TOP_SCORE)
    return Gathering(cluster, fabric, snapshot.golden, pod, names, refused).scores()


def _refusals(
    snapshot: Snapshot, params: _AboutPod, gpus: GpuRequest, names: list[str]
) -> tuple[dict[str, str], GroupPod | None]:
    try:
        need, pod = pod_need(params.needs() or "", gpus), params.group_pod()
    except BadInput as error:
        return _wrong(names, str(error)), None
    cluster = settled(snapshot.cluster)
    if pod and (count := pod.size.count or 0) > (hosts := len(cluster.entries)):
        return _wrong(names, f"count is {count:,} hosts, but the cluster has {hosts:,}"), None
    return refusals(cluster, need, names, snapshot.known_fabric, snapshot.golden), pod


def _wrong(names: list[str], cause: str) -> dict[str, str]:
    return dict.fromkeys(names, f"the annotation {NEEDS_ANNOTATION} is wrong: {cause}")


def _too_far(snapshot: Snapshot, pod: GroupPod, able: list[str]) -> dict[str, str]:
    """A score is only a preference, and the scheduler asks for none if one node is left."""
    try:
        gathering = Gathering(snapshot.cluster, snapshot.fabric, snapshot.golden, pod, able)
        hosts = set(gathering.next_hosts())
    except Infeasible as error:
        return dict.fromkeys(able, f"the pod's group has no room: {error.cause}")
    return {name: "the pod's group is placed elsewhere" for name in able if name not in hosts}
