"""Improving an arrangement by moving a host's part of the job to a leaf that it talks to more."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise

from carto.fabric.levels import Path
from carto.fabric.select.pieces import Memberships

_ROUNDS = 4
_MAX_LEAVES = 12  # a host that talks to more gains little anywhere


class Moves:
    """`at` gives the leaf of each place in the job, and is changed in place."""

    def __init__(
        self, teams: Memberships, at: list[Path], room: Mapping[Path, int], spans: Sequence[int]
    ) -> None:
        self._teams, self._at, self._room = teams, at, room
        self._steps = [wider - span for span, wider in pairwise(spans)]
        self._hosts: dict[Path, set[int]] = defaultdict(set)
        self._ranks: dict[int, Counter[Path]] = defaultdict(Counter)  # of each team, by leaf
        for host, leaf in enumerate(at):
            self._put(host, leaf)
        self._nearness = cache(self._shared_levels)

    def settle(self) -> None:
        for _ in range(_ROUNDS):
            if not sum(map(self._improve, range(len(self._at)))):
                break

    def _improve(self, host: int) -> bool:
        """To a leaf with room, or else in exchange for the host there that loses least."""
        home = self._at[host]
        near = {leaf for team, _, _ in self._teams[host] for leaf in self._ranks[team]}
        if not 1 < len(near) <= _MAX_LEAVES:
            return False
        self._take(host)
        stay = self._pull(host, home)
        gain, target = max((self._pull(host, leaf) - stay, leaf) for leaf in near)
        if gain > 0:
            self._put(host, target)
            if len(self._hosts[target]) <= self._room[target]:
                return True
            loss, other = min((self._loss(h, home), h) for h in self._hosts[target] - {host})
            if loss < gain:
                self._take(other)
                self._put(other, home)
                return True
            self._take(host)
        self._put(host, home)
        return False

    def _loss(self, host: int, target: Path) -> int:
        home = self._at[host]
        self._take(host)
        loss = self._pull(host, home) - self._pull(host, target)
        self._put(host, home)
        return loss

    def _pull(self, host: int, leaf: Path) -> int:
        """The traffic times cables that the host saves there. It must be taken out."""
        return sum(
            weight * ranks * self._nearness(leaf, other)
            for team, _, weight in self._teams[host]
            for other, ranks in self._ranks[team].items()
        )

    def _shared_levels(self, one: Path, other: Path) -> int:
        return sum(step for step, a, b in zip(self._steps, one, other, strict=False) if a == b)

    def _put(self, host: int, leaf: Path) -> None:
        self._at[host] = leaf
        self._hosts[leaf].add(host)
        for team, ranks, _ in self._teams[host]:
            self._ranks[team][leaf] += ranks

    def _take(self, host: int) -> None:
        leaf = self._at[host]
        self._hosts[leaf].remove(host)
        for team, ranks, _ in self._teams[host]:
            own = self._ranks[team]
            own[leaf] -= ranks
            if not own[leaf]:
                del own[leaf]
