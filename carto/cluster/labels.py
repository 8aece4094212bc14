"""A few facts about a host, as labels for node selectors."""

from collections.abc import Mapping
from contextlib import suppress

from carto.cluster.names import DOMAIN, label_value
from carto.errors import Infeasible
from carto.graph.model import is_management
from carto.host.check import health
from carto.host.host import Host
from carto.host.plan.need import nic_classes
from carto.host.plan.paths import worst

HEALTHY = f"{DOMAIN}/healthy"
_HEALTH_WORDS = {"healthy": "true", "unknown": "unknown", "broken": "false"}
_OF_WORKING_LINKS = [f"{DOMAIN}/{k}" for k in ("infiniband-ports", "gpu-to-rdma", "nvlink-domain")]


def labels(host: Host) -> dict[str, str | None]:
    """None stands for a label that does not apply."""
    to_rdma = None
    with suppress(Infeasible):
        to_rdma = worst(nic_classes(host, "rdma").values())
    facts = {
        "healthy": _HEALTH_WORDS[health(host).verdict],
        "numa-nodes": sum(bool(node.cpus) for node in host.nodes("memory")),
        "gpus": len(host.nodes("gpu")),
        "infiniband-ports": sum(
            p.usable and not is_management(p) for p in host.nodes("infiniband")
        ),
        "gpu-to-rdma": to_rdma,
        "nvlink-domain": label_value(host.nvlink_domain) if host.nvlink_domain else None,
    }
    return {f"{DOMAIN}/{key}": None if fact is None else str(fact) for key, fact in facts.items()}


def updated(current: Mapping[str, str], new: Mapping[str, str | None]) -> dict[str, str | None]:
    """The labels to set. An unknown verdict does not clear a broken one."""
    stays_broken = current.get(HEALTHY) == "false" and new[HEALTHY] == "unknown"
    return {**new, HEALTHY: "false"} if stays_broken else dict(new)


def withdrawal(current: Mapping[str, str]) -> dict[str, str | None]:
    """The changes that take back what only a running agent can vouch for.

    A host that was last seen broken stays so, since silence is no sign of a repair.
    """
    changes: dict[str, str | None] = {key: None for key in _OF_WORKING_LINKS if key in current}
    if current.get(HEALTHY) == "true":
        changes[HEALTHY] = "unknown"
    return changes
