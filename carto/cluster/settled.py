"""One view of the cluster for as long as nothing that judges a host has changed.

A bound pod or a counter makes a new Cluster many times a second, and each would be checked anew.
"""

from carto.cluster.cluster import Cluster, Entry
from carto.cluster.records import Record

_views = (Cluster({}),) * 2  # the one in use, and the newest that is like it


def settled(cluster: Cluster) -> Cluster:
    """This view, or an earlier one that judges hosts alike. Its groups may be out of date."""
    global _views
    kept, newest = _views
    if cluster is not newest:
        kept = kept if _alike(newest, cluster) else cluster
        _views = kept, cluster
    return kept


def _alike(old: Cluster, new: Cluster) -> bool:
    if (old.stale, old.stale_reason, old.error) != (new.stale, new.stale_reason, new.error):
        return False
    return old.entries.keys() == new.entries.keys() and all(
        entry is old.entries[name] or _facts(entry) == _facts(old.entries[name])
        for name, entry in new.entries.items()
    )


def _facts(entry: Entry) -> object:
    if not isinstance(entry, Record):
        return entry
    places = entry.ports, entry.guids, entry.uuids, entry.attachments, entry.nvlink_domain
    return entry.judged, entry.faults, [(f.code, f.node) for f in entry.findings], places
