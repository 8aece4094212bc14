"""A placed job, and the hosts that fit one, for people."""

from collections import defaultdict
from collections.abc import Sequence

from carto.cluster.place.model import Fit, JobPlacement
from carto.fabric.traffic import GroupSpread
from carto.hostlist import compress
from carto.text.cluster import out_of_date
from carto.text.table import filled_table, lines
from carto.words import counted


def fit(answer: Fit) -> str:
    alike = defaultdict(list)
    for name, reason in answer.refused.items():
        alike[reason].append(name)
    reasons = [f"not {compress(names)}: {reason}" for reason, names in alike.items()]
    return lines([answer.hosts or "no host fits", *reasons]) + out_of_date(answer.error)


def placement(answer: JobPlacement) -> str:
    """The hosts in launch order come first. Those that give the same devices share a row."""
    alike = defaultdict(list)
    for host in answer.hosts:
        gpus = tuple(gpu for rank in host.ranks for gpu in rank.gpus)
        nics = tuple(dict.fromkeys(nic for rank in host.ranks for nic in rank.nics))
        alike[gpus, nics].append(host.name)
    rows = [
        (compress(names), compress(gpus) or None, nics or None)
        for (gpus, nics), names in alike.items()
    ]
    notes = [f"note: {note}" for note in answer.notes]
    if answer.max_cables:
        notes.insert(0, f"at most {counted(answer.max_cables, 'cable')} apart")
    parts = [
        lines([compress(host.name for host in answer.hosts)]),
        filled_table(("HOSTS", "GPUS", "NICS"), rows),
        _groups(answer.groups),
        lines(notes) + out_of_date(answer.error),
    ]
    return "\n".join(filter(None, parts))


def _groups(groups: Sequence[GroupSpread]) -> str:
    """The most that one group of each name spans."""
    rows = [(g.name, g.size, g.hosts, g.domains, g.leaves, g.max_cables) for g in groups]
    header = ("GROUP", "SIZE", "HOSTS", "DOMAINS", "LEAVES", "CABLES")
    return filled_table(header, rows) if rows else ""
