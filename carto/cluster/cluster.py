"""One moment's view of all hosts."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct

from carto.cluster.records import Record
from carto.errors import BadInput, Infeasible, quoted
from carto.fabric.host_names import HostNames
from carto.graph.names import natural, unknown_name
from carto.host.host import Host

if TYPE_CHECKING:
    from carto.cluster.place.model import Fit, JobPlacement
    from carto.fabric.fabric import Fabric

STOPPED = "the host stopped reporting"
NO_RECORD = "the host has no record"


class Unreadable(Struct, frozen=True):
    """A host whose record cannot be used."""

    host: str
    message: Annotated[str, Meta(examples=["n07.json: line 1: bad JSON: it ends too early"])]


Entry = Record | Unreadable


class Cluster:
    """What `carto.load_cluster` returns. It never changes: a server replaces it whole."""

    def __init__(
        self,
        entries: Mapping[str, Entry],
        *,
        stale: Set[str] = frozenset(),
        stale_reason: str = STOPPED,
        groups: Mapping[str, Iterable[str]] | None = None,
        error: str | None = None,
    ) -> None:
        self.entries = dict(entries)
        self.stale = frozenset(stale)  # the hosts that stopped reporting
        self.stale_reason = stale_reason
        self.groups = {name: tuple(hosts) for name, hosts in (groups or {}).items()}  # of pods
        self.error = error  # why this view may be out of date

    @cached_property
    def names(self) -> list[str]:
        """In natural order, which the other lists follow."""
        return sorted(self.entries, key=natural)

    @cached_property
    def records(self) -> list[Record]:
        return [entry for entry in self._ordered if isinstance(entry, Record)]

    @cached_property
    def unreadable(self) -> list[Unreadable]:
        return [entry for entry in self._ordered if isinstance(entry, Unreadable)]

    @cached_property
    def copies(self) -> set[Record]:
        """The records that have another's GUIDs, as when one file is a copy of another."""
        claims = Counter(record.guids[0] for record in self.records if record.guids)
        return {record for record in self.records if record.guids and claims[record.guids[0]] > 1}

    def same_as(self, other: "Cluster") -> bool:
        mine, theirs = ((c.entries, c.stale, c.groups, c.error) for c in (self, other))
        return mine == theirs

    def record(self, name: str) -> Record:
        if (entry := self.entries.get(self.spelt(name))) is None:
            raise unknown_name("host", name, self.entries)
        if isinstance(entry, Unreadable):
            cause = f"the record of {quoted(entry.host)} is unreadable: {entry.message}"
            raise Infeasible(cause, code="unreadable-host")
        return entry

    def host(self, name: str) -> Host:
        """One host's own graph."""
        return self.record(name).host()

    def fit(self, *, fabric: "Fabric | None" = None, **job: Any) -> "Fit":
        """The hosts that can take a job. The keywords are the fields of POST /v1/cluster/fit."""
        from carto.cluster.place import placing, request

        return placing.fit(self, self._known(fabric), request.parsed(job, request.FitRequest))

    def place(self, count: int, *, fabric: "Fabric | None" = None, **job: Any) -> "JobPlacement":
        """Hosts, GPUs and NICs for a job, in launch order, as POST /v1/cluster/place gives them."""
        from carto.cluster.place import placing, request

        wanted = request.parsed(job | {"count": count}, request.PlaceRequest)
        return placing.place(self, self._known(fabric), wanted)

    def spelt(self, name: str) -> str:
        """The cluster's own name for a host. Letter case and a domain on one side do not count."""
        if name in self.entries:
            return name
        fitting = self._spellings.fitting(name.strip())
        if len(fitting) > 1:
            cause = f"{quoted(name)} is ambiguous: it could be {', '.join(fitting)}"
            raise BadInput(cause, code="ambiguous-name")
        return fitting[0] if fitting else name

    def _known(self, fabric: "Fabric | None") -> "Fabric | None":
        from carto.cluster.neighbors import fabric_of
        from carto.fabric.fabric import Fabric

        if not isinstance(fabric, Fabric | None):
            raise BadInput("fabric must be what carto.load_fabric returns")
        return fabric_of(self) if fabric is None else fabric

    @cached_property
    def _ordered(self) -> list[Entry]:
        return [self.entries[name] for name in self.names]

    @cached_property
    def _spellings(self) -> HostNames:
        return HostNames(dict.fromkeys(self.entries, ()))
