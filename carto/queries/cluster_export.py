"""A cluster's hosts, written for Slurm."""

from typing import Annotated

from msgspec import Meta, Struct

from carto.cluster.blocks import blocks, cluster_notes, node_names, omissions
from carto.errors import Infeasible
from carto.fabric.hierarchy import Hierarchy
from carto.formats.cluster.slurm_nodes import SlurmNodes, describe, write_gres, write_nodes
from carto.formats.fabric import topology_conf, topology_yaml
from carto.queries.query import Format, Parameters, query
from carto.queries.snapshot import Snapshot

_MOST_IN_A_THREAD = 100  # every host's own devices are unpacked


class ClusterExportParams(Parameters, frozen=True):
    block_size: (
        Annotated[int, Meta(ge=1, le=65535, description="Smaller NVLink domains get no block")]
        | None
    ) = None
    as_found: Annotated[
        bool, Meta(description="Write what a host has, even if its peers have more")
    ] = False


class SlurmCluster(Struct, frozen=True):
    """What slurm.conf, gres.conf and topology.conf say of a cluster."""

    nodes: SlurmNodes
    topology: Annotated[Hierarchy | None, Meta(description="Null if there are no blocks")]
    left_out: Annotated[list[str], Meta(description="The hosts that are in none of the files")]


def _topology(answer: SlurmCluster) -> Hierarchy:
    if answer.topology is None:
        raise Infeasible(
            "no NVLink domain has enough hosts for a block",
            advice="`carto fabric export` writes a tree of switches",
        )
    return answer.topology


NODES = Format[SlurmCluster](lambda answer: write_nodes(answer.nodes))
GRES = Format[SlurmCluster](lambda answer: write_gres(answer.nodes))
BLOCKS = Format[SlurmCluster](lambda answer: topology_conf.write(_topology(answer)))
YAML = Format[SlurmCluster](
    lambda answer: topology_yaml.write(_topology(answer)), topology_yaml.MEDIA_TYPE
)
_FORMATS = {"slurm": NODES, "gres": GRES, "topology": BLOCKS, "yaml": YAML, "text": NODES}
_FILES = {
    "slurm.conf": NODES,
    "gres.conf": GRES,
    "topology.conf": BLOCKS,
    "topology.yaml": YAML,
}


def _many_hosts(snapshot: Snapshot, params: ClusterExportParams) -> bool:
    return len(snapshot.cluster.entries) > _MOST_IN_A_THREAD


@query("GET /v1/cluster/export", slow=True, isolated=_many_hosts, **_FORMATS, **_FILES)
def cluster_export(snapshot: Snapshot, params: ClusterExportParams) -> SlurmCluster:
    """Describe the hosts for Slurm: NodeName lines, a gres.conf, and NVLink domains as blocks."""
    cluster = snapshot.cluster
    left_out = omissions(cluster)
    if not (names := node_names(cluster)):
        cause = next(iter(left_out.values()), "the cluster has no hosts")
        raise Infeasible(f"there is no host to write: {cause}")
    nodes = describe(cluster, names, cluster_notes(cluster), as_found=params.as_found)
    return SlurmCluster(nodes, blocks(cluster, params.block_size), list(left_out))
