"""The groups of a parallel job, such as its tensor, data and pipeline groups."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from math import gcd, prod
from typing import Annotated, Any, Literal, NamedTuple, get_args

import msgspec
from msgspec import Meta, Struct

from carto.errors import BadInput, TooLarge, quoted
from carto.integers import listed, shown
from carto.words import counted, split_commas

Pattern = Literal["ring", "chain", "all-to-all"]

MAX_GROUPS = 16
MAX_HOSTS = 1 << 14
MAX_RANKS = 1 << 20

# In Megatron's order. A weight is about the gigabytes that a GPU sends to a neighbour in one step
# of a 70-billion-parameter transformer; docs/place.md derives them.
USUAL: dict[str, tuple[Pattern, float]] = {
    "tp": ("ring", 500),
    "sp": ("all-to-all", 100),
    "cp": ("ring", 30),
    "ep": ("all-to-all", 100),
    "fsdp": ("ring", 20),
    "dp": ("ring", 10),
    "pp": ("chain", 1),
}

_WRITTEN = re.compile(r"([\w.]+)\s*=\s*([0-9]{1,9})(?::([a-z-]+))?(?::([0-9.e+-]+))?", re.ASCII)


class ParallelGroup(Struct, frozen=True, forbid_unknown_fields=True):
    """Ranks that talk to each other. The usual names have a pattern and a weight by default."""

    name: Annotated[str, Meta(min_length=1, max_length=64, examples=["dp"])]
    size: Annotated[int, Meta(ge=1, le=MAX_RANKS, examples=[1])]
    pattern: Pattern | None = None
    weight: Annotated[float, Meta(ge=0, le=1e18)] | None = None


Parallel = str | Sequence[ParallelGroup | Mapping[str, Any]] | None


class Team(NamedTuple):
    """Hosts of which every two exchange `weight` times the product of their `members`."""

    hosts: tuple[int, ...]
    members: tuple[int, ...]
    weight: float


class Dimension(NamedTuple):
    """All groups of one name. `host_sets` and `teams` leave out what stays within a host."""

    name: str
    size: int
    pattern: Pattern
    weight: float
    host_sets: set[tuple[int, ...]]
    teams: list[Team]


class Parallelism:
    """A job's traffic between its hosts, which are numbered in launch order."""

    def __init__(
        self, parallel: Parallel, count: int, ranks: int, order: str | None = None
    ) -> None:
        groups = _groups(parallel, order)
        _check_sizes(groups, count, ranks)
        self.count = count
        self.dimensions: list[Dimension] = []
        self.shape: list[int] = []  # the hosts as a grid, fastest first
        stride, local = 1, ranks
        for group in groups:
            self.dimensions.append(_dimension(group, stride, count, ranks))
            inside = gcd(local, group.size)
            self.shape += [group.size // inside] * (group.size > inside)
            stride, local = stride * group.size, local // inside
        self.teams = [team for one in self.dimensions for team in one.teams if team.weight]


def parallelism(
    parallel: Parallel, count: int, ranks: int, order: str | None = None
) -> Parallelism | None:
    if parallel:
        return Parallelism(parallel, count, ranks, order)
    if order:
        raise BadInput("order: there are no groups to order; give parallel too")
    return None


def ranks_of(parallel: Parallel) -> int:
    """How many the job has in all."""
    return prod(group.size for group in _groups(parallel, None))


def _groups(parallel: Parallel, order: str | None) -> list[ParallelGroup]:
    is_text = isinstance(parallel, str)
    given = split_commas(parallel) if isinstance(parallel, str) else parallel
    entries = listed(given, "parallel", MAX_GROUPS)
    try:
        groups = msgspec.convert(
            list(map(_written, entries)) if is_text else entries,
            list[ParallelGroup],
            strict=not is_text,
            from_attributes=True,
        )
    except msgspec.ValidationError as error:
        raise BadInput(f"parallel: {str(error)[:200]}") from None
    names = [group.name.lower() for group in groups]
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise BadInput(f"parallel: {quoted(twice[0])} is named twice")
    wanted = names
    if order:
        wanted = re.findall(r"[\w.]+", order.lower())
        if missing := [name for name in names if name not in wanted]:
            raise BadInput(f"order: {quoted(order)} lacks {quoted(missing[0])}")
    elif is_text and USUAL.keys() >= set(names):
        wanted = list(USUAL)
    return sorted(groups, key=lambda group: wanted.index(group.name.lower()))


def _written(text: str) -> dict[str, str | None]:
    if not (match := _WRITTEN.fullmatch(text.lower())):
        raise BadInput(f"parallel: {quoted(text)} is not like dp=16 or halo=4:chain:2.5")
    name, size, pattern, weight = match.groups()
    if pattern not in (None, *get_args(Pattern)):
        raise BadInput(f"parallel: {quoted(pattern)} is not one of {', '.join(get_args(Pattern))}")
    return {"name": name, "size": size, "pattern": pattern, "weight": weight}


def _check_sizes(groups: Sequence[ParallelGroup], count: int, ranks: int) -> None:
    if (total := prod(group.size for group in groups)) != count * ranks:
        raise BadInput(
            f"parallel: the sizes multiply to {shown(total)}, but {counted(count, 'host')} of "
            f"{counted(ranks, 'rank')} make {shown(count * ranks)}"
        )
    if count > MAX_HOSTS or total > MAX_RANKS:
        raise TooLarge(f"the limits for parallel are {MAX_HOSTS:,} hosts and {MAX_RANKS:,} ranks")


def _dimension(group: ParallelGroup, stride: int, count: int, ranks: int) -> Dimension:
    pattern, weight = USUAL.get(group.name.lower(), (None, 1))
    if not (pattern := group.pattern or pattern):
        raise BadInput(
            f"parallel: {quoted(group.name)} needs a pattern, as it is none of {', '.join(USUAL)}"
        )
    weight = weight if group.weight is None else group.weight
    # This many groups in a row lie on the same hosts, so one stands for them all.
    alike, extent = gcd(stride, ranks), stride * group.size
    rows = Counter(
        tuple([rank // ranks for rank in range(first, first + extent, stride)])
        for start in range(0, count * ranks if ranks % extent else 0, extent)
        for first in range(start, start + stride, alike)
    )
    rows = Counter({hosts: times * alike for hosts, times in rows.items() if hosts[0] != hosts[-1]})
    teams = _teams(rows, pattern, weight)
    return Dimension(group.name, group.size, pattern, weight, set(rows), teams)


def _teams(rows: Mapping[tuple[int, ...], int], pattern: Pattern, weight: float) -> list[Team]:
    """`rows` counts the groups by the host of each member."""
    if pattern == "all-to-all":
        return [
            Team(tuple(members), tuple(members.values()), 2 * times * weight / (len(hosts) - 1))
            for hosts, times in rows.items()
            for members in [Counter(hosts)]
        ]
    pairs = Counter[tuple[int, int]]()
    for hosts, times in rows.items():
        ends: Iterable[tuple[int, int]] = pairwise(hosts)
        for pair in [*ends, (hosts[0], hosts[-1])] if pattern == "ring" else ends:
            pairs[pair] += times
    return [
        Team(pair, (1, 1), times * weight) for pair, times in pairs.items() if pair[0] != pair[1]
    ]


def parted(teams: Iterable[Team], places: Sequence[object]) -> float:
    """The traffic between hosts that are in different places."""
    total = 0.0
    for hosts, members, weight in teams:
        if len(hosts) == 2:
            total += weight * members[0] * members[1] * (places[hosts[0]] != places[hosts[1]])
            continue
        together = Counter[object]()
        for host, ranks in zip(hosts, members, strict=True):
            together[places[host]] += ranks
        total += weight * (sum(members) ** 2 - sum(n * n for n in together.values())) / 2
    return total
