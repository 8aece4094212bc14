"""What a query is asked about."""

from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import Struct

from carto.errors import CartoError, Infeasible
from carto.host.host import Host
from carto.probes.live.processor import Processor

if TYPE_CHECKING:
    from carto.cluster.cluster import Cluster
    from carto.fabric.fabric import Fabric


class ScanHealth(Struct, frozen=True):
    """The state of a server's rescans. After an error or a stall it keeps the last good graph."""

    last_success: datetime
    error: str | None = None
    stalled: bool = False


class Snapshot(Struct, frozen=True, kw_only=True):
    """The host, fabric and cluster at one moment.

    A server replaces it whole, so no query sees a half-built graph.
    """

    loaded_host: Host | None = None
    loaded_fabric: "Fabric | None" = None
    loaded_cluster: "Cluster | None" = None
    cluster_awaited: str | None = None  # why an expected cluster has not been loaded yet
    golden: Host | None = None  # what every host of the cluster should be like
    live: bool = False  # the host is the machine that carto runs on
    generation: int = 1
    processor: Processor | None = None
    scan: ScanHealth | None = None

    @property
    def host(self) -> Host:
        if self.loaded_host is None:
            raise Infeasible("no host graph is loaded", code="no-host")
        return self.loaded_host

    @property
    def known_fabric(self) -> "Fabric | None":
        """The fabric that was loaded, or else the one that the cluster's records show."""
        if self.loaded_fabric is not None or self.loaded_cluster is None:
            return self.loaded_fabric
        from carto.cluster.neighbors import fabric_of

        return fabric_of(self.loaded_cluster)

    @property
    def fabric(self) -> "Fabric":
        if (fabric := self.known_fabric) is not None:
            return fabric
        cause = "no fabric is loaded"
        if (self.loaded_cluster is not None or self.cluster_awaited) and self.cluster.records:
            cause += ", and no host's record has an LLDP neighbour or an NVLink domain"
        raise Infeasible(f"{cause}; name its file with --fabric", code="no-fabric")

    @property
    def cluster(self) -> "Cluster":
        if self.loaded_cluster is not None:
            return self.loaded_cluster
        if self.cluster_awaited:
            raise CartoError(
                f"the cluster is not known yet: {self.cluster_awaited}", code="not-ready"
            )
        raise Infeasible("no cluster is loaded; name its folder with --hosts", code="no-cluster")


class Sources(Struct, frozen=True, kw_only=True):
    """Where a Snapshot comes from: the options that say what to read."""

    input: str | None = None
    root: str | None = None
    overlay: str | None = None
    fabric: tuple[str, ...] = ()
    hosts: str | None = None
    stale_after: int | None = None

    def read_host(self) -> Host:
        from carto.inputs.host import discover, load

        if self.input is None:
            return discover(self.root, overlay=self.overlay)
        return load(self.input, overlay=self.overlay)

    def read_for_a_rank(self) -> Snapshot:
        """Every rank of a job scans at once, so none asks the cards for their counters."""
        from carto.inputs.host import scan_host
        from carto.probes.live.machine import read_live

        if self.input is not None:
            return self.read()
        host = read_live(self.root, lambda live: scan_host(live, self.overlay, health=False))
        return Snapshot(loaded_host=host, live=True)

    def read_fabric(self) -> "Fabric | None":
        if not self.fabric:
            return None
        from carto.inputs.fabric import load_fabric

        return load_fabric(*self.fabric)

    def read_cluster(self) -> "Cluster | None":
        if self.hosts is None:
            return None
        from carto.inputs.cluster import load_cluster

        return load_cluster(self.hosts, stale_after=self.stale_after)

    def read(self, *, host: bool = True) -> Snapshot:
        return Snapshot(
            loaded_host=self.read_host() if host else None,
            loaded_fabric=self.read_fabric(),
            loaded_cluster=self.read_cluster(),
            live=host and self.input is None,
        )
