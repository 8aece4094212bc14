"""The parts of a Kubernetes Pod that carto reads, and the GPUs that it requests."""

import math
import re
from collections import Counter
from fractions import Fraction

from msgspec import Struct, field

from carto.errors import BadInput, quoted

_WHOLE = re.compile(r"(nvidia|amd)\.com/gpu")
_SHARE = re.compile(r"nvidia\.com/(mig-.+|.+\.shared)")
# A site can rename its GPUs, but these vendors' other resources may also be network cards.
_POSSIBLE = re.compile(r"^(nvidia|amd)\.com/|gpu", re.IGNORECASE)

_QUANTITY = re.compile(r"\+?([0-9]{1,20}(?:\.[0-9]{0,9})?(?:[eE][+-]?[0-9]{1,2})?)([a-zA-Z]*)")
_UNITS = {"": Fraction(1), "m": Fraction(1, 1000)}
_UNITS |= {unit: Fraction(1000**power) for power, unit in enumerate("kMGTPE", 1)}
_UNITS |= {f"{unit}i": Fraction(1024**power) for power, unit in enumerate("KMGTPE", 1)}

Quantity = str | int | float


class ObjectMeta(Struct):
    name: str = ""
    namespace: str = "default"
    uid: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class Resources(Struct):
    limits: dict[str, Quantity] | None = None
    requests: dict[str, Quantity] | None = None


class Container(Struct, rename="camel"):
    resources: Resources | None = None
    restart_policy: str | None = None


class ResourceClaim(Struct):
    name: str = ""


class PodSpec(Struct, rename="camel"):
    containers: list[Container] | None = None
    init_containers: list[Container] | None = None
    resource_claims: list[ResourceClaim] | None = None


class Pod(Struct):
    metadata: ObjectMeta = field(default_factory=ObjectMeta)
    spec: PodSpec = field(default_factory=PodSpec)


class GpuRequest(Struct, frozen=True):
    """What a pod's own text tells of its GPUs."""

    whole: int = 0
    shares: int = 0  # MIG instances or time slices, of which several may lie on one GPU
    possible: bool = False  # it has a claim or a resource that may or may not be a GPU


def gpu_request(spec: PodSpec) -> GpuRequest:
    amounts = _effective_requests(spec)
    return GpuRequest(
        whole=sum(amount for name, amount in amounts.items() if _WHOLE.fullmatch(name)),
        shares=sum(amount for name, amount in amounts.items() if _SHARE.fullmatch(name)),
        possible=bool(amounts or spec.resource_claims),
    )


def _effective_requests(spec: PodSpec) -> Counter[str]:
    """The most that runs at once: init containers take turns, but a sidecar stays."""
    running, peak = Counter[str](), Counter[str]()
    for container in spec.init_containers or ():
        if container.restart_policy == "Always":
            running += _requests(container)
        else:
            peak |= running + _requests(container)
    for container in spec.containers or ():
        running += _requests(container)
    return peak | running


def _requests(container: Container) -> Counter[str]:
    """Those that could be GPUs. A limit stands for a request that is not given."""
    resources = container.resources or Resources()
    given = (resources.limits or {}) | (resources.requests or {})
    names = filter(_POSSIBLE.search, given)
    return Counter({name: _amount(name, given[name]) for name in names})


def _amount(resource: str, quantity: Quantity) -> int:
    match = _QUANTITY.fullmatch(str(quantity))
    if match is None or match[2] not in _UNITS:
        raise BadInput(f"Pod.spec: {quoted(str(quantity))} is not a quantity of {quoted(resource)}")
    return math.ceil(Fraction(match[1]) * _UNITS[match[2]])
