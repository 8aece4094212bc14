"""Where a job can go, and where it should."""

from carto.cluster.place import placing
from carto.cluster.place.model import Fit, JobPlacement
from carto.cluster.place.request import FitRequest, PlaceRequest
from carto.cluster.settled import settled
from carto.queries.fabric import long_layout, many_hosts, order_formats
from carto.queries.query import Parameters, query
from carto.queries.snapshot import Snapshot
from carto.text import placement as text

THREAD_RANKS = 1 << 17  # each is an entry of the answer


class FitJob(FitRequest, Parameters, frozen=True, kw_only=True):
    """What a job needs on each host. A class is the farthest that it accepts."""


class PlaceJob(PlaceRequest, Parameters, frozen=True, kw_only=True):
    """A job, and what is in use. A class is the farthest that it accepts."""


def _many_candidates(snapshot: Snapshot, params: FitRequest) -> bool:
    return many_hosts(params.candidates, len(snapshot.cluster.entries))


def _large_job(snapshot: Snapshot, params: PlaceJob) -> bool:
    long = long_layout(params.parallel, params.count, params.ranks)
    return long or params.count * params.ranks > THREAD_RANKS or _many_candidates(snapshot, params)


@query(
    "POST /v1/cluster/fit",
    slow=True,
    isolated=_many_candidates,
    urgent=True,
    ledger=True,
    text=text.fit,
)
def fit(snapshot: Snapshot, params: FitJob) -> Fit:
    """List the healthy hosts that can take a job, and say why the others cannot."""
    cluster = settled(snapshot.cluster)
    return placing.fit(cluster, snapshot.known_fabric, params, snapshot.golden)


@query(
    "POST /v1/cluster/place",
    slow=True,
    isolated=_large_job,
    urgent=True,
    ledger=True,
    text=text.placement,
    **order_formats(lambda job: ([host.name for host in job.hosts], len(job.hosts[0].ranks))),
)
def place(snapshot: Snapshot, params: PlaceJob) -> JobPlacement:
    """Choose a job's hosts, their launch order, and each rank's cores, GPUs and NICs."""
    cluster = settled(snapshot.cluster)
    return placing.place(cluster, snapshot.known_fabric, params, snapshot.golden)
