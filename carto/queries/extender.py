"""A kube-scheduler extender. Its messages have capitalised keys, and may gain fields."""

from contextlib import suppress
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import replace

from carto.cluster.fit import Need, refusals
from carto.cluster.gather import scores
from carto.cluster.names import GROUP_LABEL, NEEDS_ANNOTATION, group_key
from carto.errors import BadInput, CartoError
from carto.queries.query import Parameters, query
from carto.queries.site import Site

_GPU_RESOURCES = ("nvidia.com/gpu", "amd.com/gpu")


class ObjectMeta(Struct):
    name: str = ""
    namespace: str = "default"
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class Resources(Struct):
    limits: dict[str, str | int | float] | None = None


class Container(Struct):
    resources: Resources | None = None


class PodSpec(Struct):
    containers: list[Container] | None = None


class Pod(Struct):
    metadata: ObjectMeta = msgspec.field(default_factory=ObjectMeta)
    spec: PodSpec = msgspec.field(default_factory=PodSpec)


class KubeNodes(Struct):
    """Node objects, which go back as they came."""

    items: list[Raw] | None = None


class _Name(Struct):
    name: str


class _Named(Struct):
    metadata: _Name


class ExtenderArgs(Parameters, frozen=True, rename="pascal", forbid_unknown_fields=False):
    """A pod and its candidates: `NodeNames` with nodeCacheCapable, else `Nodes`."""

    pod: Pod
    nodes: KubeNodes | None = None
    node_names: list[str] | None = None

    def names(self) -> list[str]:
        if self.nodes is None:
            return self.node_names or []
        try:
            return [_NAMED.decode(item).metadata.name for item in self.nodes.items or ()]
        except ValueError as error:
            raise BadInput(f"Nodes.items: {error}") from None

    def needs(self) -> str | None:
        return (self.pod.metadata.annotations or {}).get(NEEDS_ANNOTATION)


class FilterResult(Struct, rename="pascal"):
    """The candidates that are left, in the form of the request."""

    nodes: KubeNodes | None
    node_names: list[str] | None
    failed_nodes: Annotated[dict[str, str], Meta(description="Shown in the pod's status")]
    error: Annotated[str, Meta(description="Set while the cluster is not known yet")] = ""


class HostPriority(Struct, rename="pascal", gc=False):
    host: str
    score: Annotated[int, Meta(ge=0, le=10)]


_NAMED = msgspec.json.Decoder(_Named)


def _opted_in(site: Site, ask: ExtenderArgs) -> bool:
    """Other pods never wait behind slow queries."""
    return ask.needs() is not None


@query("POST /filter", slow=_opted_in)
def filter_nodes(site: Site, ask: ExtenderArgs) -> FilterResult:
    """Drop the nodes that cannot give a pod what its annotation asks for. Other pods pass."""
    if not _opted_in(site, ask):
        return FilterResult(ask.nodes, ask.node_names, {})
    names = ask.names()
    try:
        need = _need(ask)
        refused = refusals(site.cluster, need, names)
    except BadInput as error:
        refused = dict.fromkeys(names, f"the annotation {NEEDS_ANNOTATION} is wrong: {error}")
    except CartoError as error:  # the scheduler shows this, and tries again soon
        return FilterResult(None, None, {}, f"carto: {error}")
    failed = {name: f"carto: {reason}" for name, reason in refused.items()}
    if ask.nodes is None:
        return FilterResult(None, [name for name in names if name not in failed], failed)
    pairs = zip(names, ask.nodes.items or (), strict=True)
    return FilterResult(KubeNodes([item for n, item in pairs if n not in failed]), None, failed)


@query("POST /prioritize", slow=_opted_in)
def prioritize_nodes(site: Site, ask: ExtenderArgs) -> list[HostPriority]:
    """Score nodes from 0 to 10 by how near they are to the pod's group on the fabric."""
    names, about = ask.names(), ask.pod.metadata
    found = [0] * len(names)
    if _opted_in(site, ask) and (group := (about.labels or {}).get(GROUP_LABEL)):
        with suppress(BadInput):  # the filter has told of it
            key = group_key(about.namespace, group)
            found = scores(site.cluster, site.loaded_fabric, key, _need(ask), names)
    return list(map(HostPriority, names, found))


def _need(ask: ExtenderArgs) -> Need:
    try:
        need = msgspec.json.decode(ask.needs() or "{}", type=Need, strict=False)
    except msgspec.ValidationError as error:
        fields = ", ".join(Need.__struct_fields__)
        raise BadInput(f"{str(error)[:200]}; its fields are {fields}") from None
    except (msgspec.DecodeError, RecursionError):
        raise BadInput('it must be JSON, such as {"gpus_per_rank": 1}') from None
    if need.gpus_per_rank is None:
        need = replace(need, gpus_per_rank=-(-_gpu_limit(ask.pod) // need.ranks))
    return need


def _gpu_limit(pod: Pod) -> int:
    limits = [c.resources.limits or {} for c in pod.spec.containers or () if c.resources]
    amounts = [str(limit.get(name, 0)) for limit in limits for name in _GPU_RESOURCES]
    return sum(int(amount) for amount in amounts if amount.isdecimal() and len(amount) < 9)
