"""Keeping a group of pods together, though the scheduler asks about one pod at a time."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence, Set
from contextlib import suppress
from functools import lru_cache, partial
from zlib import crc32

from msgspec import Struct

from carto.cluster.annotation import GroupSize
from carto.cluster.cluster import Cluster
from carto.cluster.crossing import on_fabric
from carto.cluster.fit import suspects
from carto.cluster.place.placing import select
from carto.cluster.records import Record
from carto.cluster.reservations import RESERVATIONS, Reservation
from carto.cluster.settled import settled
from carto.errors import Infeasible, TooLarge
from carto.fabric.fabric import Fabric
from carto.host.host import Host

TOP_SCORE = 10  # as kube-scheduler defines it
MAX_MEMBERS = 8  # a larger group is sampled evenly
_TORUS_ROOM = 8  # a torus has no leaves, so a group without a size starts where this many fit
_UNREACHABLE = 1 << 16  # cables


class GroupPod(Struct, frozen=True):
    """The pod that the scheduler asks about."""

    uid: str
    group: str
    size: GroupSize


class Gathering:
    """One pod's turn. `names` are the scheduler's candidates, of which the `refused` do not fit."""

    def __init__(
        self,
        cluster: Cluster,
        fabric: Fabric,
        expected: Host | None,
        pod: GroupPod,
        names: Sequence[str],
        refused: Iterable[str] = (),
    ) -> None:
        self._cluster, self._fabric, self._pod = settled(cluster), fabric, pod
        self._expected = expected
        self._select = partial(
            select, self._cluster, fabric, within=pod.size.within, expected=expected
        )
        self._bound = frozenset(cluster.groups.get(pod.group, ()))
        self._places = places_of(self._cluster, fabric)
        self._listed = [name for name in names if name in self._places]
        self._offered = set(self._listed).difference(refused)
        self._measured: dict[frozenset[str], dict[str, int]] = {}

    def next_hosts(self) -> list[str]:
        """The group's hosts that have room, or else the one that it takes next.

        Infeasible if the rest of the group cannot stay `within`.
        """
        return self._first(self._reserve())

    def scores(self) -> dict[str, int]:
        """10 for the next hosts, and less by cables to the group, where those are known."""
        found = self._reserve()
        first, ahead = set(self._first(found)), set(found.ahead)
        cables = self._cables(found.placed or set(found.ahead[:1]))
        keys = {name: (name not in first, name not in ahead, n) for name, n in cables.items()}
        keys |= dict.fromkeys(first, (False, False, 0))
        # By rank and not in proportion, so that one far host does not make all others look alike.
        levels = sorted(set(keys.values()))
        steps = max(len(levels) - 1, 1)
        score = {key: TOP_SCORE + (1 - TOP_SCORE) * i // steps for i, key in enumerate(levels)}
        return {name: score[key] for name, key in keys.items()}

    def _first(self, found: Reservation) -> list[str]:
        return sorted(self._offered & found.placed) or list(found.ahead[:1])

    def _reserve(self) -> Reservation:
        pod, bound, offered = self._pod, self._bound, self._offered
        with RESERVATIONS.lock:
            old = RESERVATIONS.of(pod.group)
            # A pod that is asked about again did not stay where it was sent.
            given = {
                host: uid
                for host, uid in old.given.items()
                if host not in bound and (uid != pod.uid or not uid)
            }
            placed = bound | (given.keys() - offered)
            is_full = offered.isdisjoint(placed)
            left = max((pod.size.count or 0) - len(placed), int(is_full))
            ahead = [host for host in old.ahead if host in offered and host not in placed]
            strayed = not bound <= {*old.placed, *old.ahead}
            if strayed:  # the scheduler preferred another node, so none of these took a pod
                given = {host: uid for host, uid in given.items() if host not in offered}
            if len(ahead) < left or strayed or old.size != pod.size:
                ahead = self._choose(placed, left)
            if is_full and ahead:
                given[ahead[0]] = pod.uid
            found = Reservation(pod.size, placed, tuple(ahead[:left]), given)
            RESERVATIONS.write(pod.group, found)
            return found

    def _choose(self, placed: Set[str], count: int) -> list[str]:
        """So many more hosts, or without `within` as many as there are."""
        if not count:
            return []
        offered, within = self._offered, self._pod.size.within
        others = RESERVATIONS.of_others(self._pod.group)
        free = (offered - placed).difference(*(other.held(offered) for other in others))
        if within is None:
            free = free or offered - placed
        if not placed:
            return self._start(free, {host for o in others for host in (*o.placed, *o.ahead)})
        if within == "nvlink":
            domains = set(map(self._domain, placed))
            free = {name for name in free if self._domain(name) in domains}
        more = self._nearest(placed, count, free)
        if within is not None:
            self._select(len(placed) + count, [*placed, *more])  # it raises if they are too far
        return more

    def _start(self, free: Set[str], shared: Set[str]) -> list[str]:
        """Where the group fits. Other groups may fill the `shared` hosts, so those come last."""
        count, within = self._pod.size.count, self._pod.size.within
        if count is None:
            roomy = self._compact(self._most_room(free), free)
            # By name, so that groups of small pods do not all begin on one host.
            return roomy and [roomy[crc32(self._pod.group.encode()) % len(roomy)]]
        best = self._compact(count, free) if within is None else self._select(count, free)
        if not shared.isdisjoint(best):
            with suppress(Infeasible):
                apart = self._select(len(best), free - shared)
                return min(apart, best, key=self._span)
        return best

    def _nearest(self, placed: Set[str], count: int, free: Set[str]) -> list[str]:
        """The nearest hosts to those placed. Of equally near ones, the most compact."""
        cables = self._cables(placed)
        rings = defaultdict(list)
        for name in free:
            rings[cables.get(name, _UNREACHABLE)].append(name)
        chosen: list[str] = []
        for _, ring in sorted(rings.items()):
            if chosen and len(chosen) + len(ring) <= count:
                chosen += sorted(ring)
            elif len(chosen) < count:
                chosen += self._compact(count - len(chosen), ring)
        return chosen

    def _compact(self, count: int, free: Collection[str]) -> list[str]:
        """Fewer, if not so many are connected."""
        count = min(count, len(free))
        while count:
            with suppress(Infeasible, TooLarge):
                return self._select(count, free)
            count //= 2
        return []

    def _most_room(self, free: Iterable[str]) -> int:
        """The free, healthy hosts under the leaf that has the most."""
        if (levels := self._fabric.levels) is None:
            return _TORUS_ROOM
        faulty = suspects(self._cluster, self._fabric, self._expected)
        paths = (levels.paths.get(self._places[name]) for name in free if name not in faulty)
        leaves = Counter(path[0] for path in paths if path)
        return max(leaves.values(), default=1)

    def _cables(self, group: Set[str]) -> dict[str, int]:
        """The sum of each candidate's cables to the group, if it reaches any of it."""
        if (found := self._measured.get(key := frozenset(group))) is None:
            starts = [self._places[name] for name in sorted(self._places.keys() & group)]
            starts = starts[:: -(-len(starts) // MAX_MEMBERS) or 1]
            ends = list(map(self._places.__getitem__, self._listed))
            rows = [
                [_UNREACHABLE if n is None else n for n in self._fabric.hops(s, ends)]
                for s in starts
            ]
            totals = zip(self._listed, map(sum, zip(*rows, strict=True)), strict=bool(rows))
            found = {name: total for name, total in totals if total < _UNREACHABLE * len(rows)}
            self._measured[key] = found
        return found

    def _span(self, hosts: Iterable[str]) -> int:
        span = self._fabric.span([self._places[name] for name in hosts])
        return _UNREACHABLE if span is None else span

    def _domain(self, name: str) -> str | None:
        entry = self._cluster.entries.get(name)
        return entry.nvlink_domain if isinstance(entry, Record) else None


@lru_cache(1)
def places_of(cluster: Cluster, fabric: Fabric) -> dict[str, str]:
    """The fabric's name for each host that is on it."""
    found = zip(cluster.records, on_fabric(cluster, fabric, cluster.records), strict=True)
    return {record.name: place for record, place in found if place}
