"""A job's traffic on a fabric: how far its groups spread, and the hosts and order with least."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Annotated

from msgspec import Meta, Struct

from carto.errors import Infeasible
from carto.fabric.levels import Levels, Path, climbed
from carto.fabric.select.grouped import arrangements
from carto.graph.names import natural
from carto.process.parallel import Parallelism, Pattern, Team
from carto.words import counted

Domains = Mapping[str, str]  # the NVLink domain of each host that has one


class GroupSpread(Struct, frozen=True):
    """How far the groups of one name spread. Each count is that of the worst group."""

    name: str
    size: int
    pattern: Pattern
    weight: float
    hosts: int
    domains: Annotated[int | None, Meta(description="Of NVLink; null if the hosts have none")]
    leaves: int | None
    max_cables: int | None
    traffic: Annotated[float | None, Meta(description="Above the leaves, of all these groups")]


def least_traffic(
    job: Parallelism,
    levels: Levels,
    domains: Domains,
    candidates: Iterable[str],
    plain: Sequence[list[str]],
    within: int | None,
) -> Iterator[list[str]]:
    """Hosts in launch order, the best first, down to the best of the `plain` choices.

    None has more traffic above the leaves than any of those.
    """
    compact = plain[-1]
    free = set(candidates)
    paths = {name: path for name, path in levels.paths.items() if name in free}
    if not job.teams or not all(map(paths.__contains__, chain(*plain))):
        return iter([compact])
    spans = [span for span in levels.spans if span <= (within or span)] or levels.spans[:1]
    if domains:
        paths, spans = _with_domain_level(paths, spans, domains)

    def cost(order: list[str]) -> float:
        return climbed(job.teams, list(map(paths.__getitem__, order)), spans)

    if not cost(compact) and not domains:
        return iter([compact])
    found = sorted([*plain[::-1], *arrangements(job, paths, spans, compact)], key=cost)
    if not domains:
        return iter(found)
    most = min(above_leaves(job.teams, one, levels, domains) for one in plain)
    return (one for one in found if above_leaves(job.teams, one, levels, domains) <= most)


def in_one_domain(names: Iterable[str], domains: Domains, count: int) -> set[str]:
    """Those of the domain that has the fewest of them, but enough."""
    members: dict[str, set[str]] = defaultdict(set)
    for name in filter(domains.__contains__, names):
        members[domains[name]].add(name)
    if fitting := [domain for domain in sorted(members) if len(members[domain]) >= count]:
        return min(map(members.__getitem__, fitting), key=len)
    raise Infeasible(no_domain(count, max(map(len, members.values()), default=0)))


def no_domain(count: int, most: int) -> str:
    found = f"the most in one is {most:,}" if most else "none of them is known to be in one"
    return f"no NVLink domain has {counted(count, 'free host')}; {found}"


def above_leaves(
    teams: Sequence[Team], hosts: Sequence[str], levels: Levels, domains: Domains
) -> float:
    """Each pair's weight, times the levels that it climbs above its leaf."""
    paths = [levels.paths[name] for name in hosts]
    total = climbed(teams, paths, levels.spans)
    if domains:  # a pair climbs only if it differs both in its domain and at that level
        own = [domains.get(name, n) for n, name in enumerate(hosts)]
        both = [[(part, at) for part in path] for path, at in zip(paths, own, strict=True)]
        total += climbed(teams, [[at] * len(levels.spans) for at in own], levels.spans)
        total -= climbed(teams, both, levels.spans)
    return rounded(total) if total > 1e-9 * sum(team.weight for team in teams) else 0.0


def rounded(traffic: float) -> float:
    """Without the error that adding in another order would change."""
    return float(f"{traffic:.12g}")


def group_spreads(
    job: Parallelism,
    hosts: Sequence[str],
    levels: Levels | None,
    domains: Domains,
    span: Callable[[Sequence[str]], int | None],
) -> list[GroupSpread]:
    """Without `levels`, or where `span` does not know the hosts' distance, the traffic is null."""
    known = levels if levels and all(map(levels.paths.__contains__, hosts)) else None
    leaves = [known.paths[name][0] for name in hosts] if known else []
    own = [domains.get(name, n) for n, name in enumerate(hosts)]
    # Hosts of one leaf and domain are equally far from the others, so two stand for them all.
    alike: dict[object, list[str]] = defaultdict(list)
    places = [(leaves[n], domains.get(name)) if known else n for n, name in enumerate(hosts)]
    for place, name in zip(places, hosts, strict=True):
        alike[place].append(name)
    across = cache(lambda used: span([name for place in used for name in alike[place][:2]]))
    spreads = []
    for name, size, pattern, weight, host_sets, teams in job.dimensions:
        cables = {across(frozenset(map(places.__getitem__, members))) for members in host_sets}
        traffic = None if teams else 0.0
        if known and None not in cables:
            traffic = above_leaves(teams, hosts, known, domains)
        spreads.append(
            GroupSpread(
                name,
                size,
                pattern,
                weight,
                _most_parts(host_sets, hosts),
                _most_parts(host_sets, own) if any(map(domains.get, hosts)) else None,
                _most_parts(host_sets, leaves) if known else None,
                None if None in cables else max(filter(None, cables), default=0),
                traffic,
            )
        )
    return spreads


def by_leaf(hosts: Iterable[str], levels: Levels | None, domains: Domains) -> list[str]:
    """Pod by pod, leaf by leaf and domain by domain, so that a ring leaves each only once."""
    ordered = sorted(hosts, key=natural)
    known = levels.paths if levels else {}
    paths = _with_domains({name: known.get(name, (-1,)) for name in ordered}, domains)
    firsts: dict[Path, int] = {}
    keys = {
        name: [firsts.setdefault(path[-n:], len(firsts)) for n in range(1, len(path) + 1)]
        for name, path in paths.items()
    }
    return sorted(ordered, key=keys.__getitem__)


def _most_parts(host_sets: Iterable[Sequence[int]], places: Sequence[object]) -> int:
    return max((len(set(map(places.__getitem__, hosts))) for hosts in host_sets), default=1)


def _with_domain_level(
    paths: Mapping[str, Path], spans: list[int], domains: Domains
) -> tuple[dict[str, Path], list[int]]:
    """Leaving a domain weighs as much as leaving a leaf, unless the two are the same."""
    # A job that must stay within a zone has only that part of a domain.
    parts = {n: f"{paths[n][len(spans) - 1]} {own}" for n, own in domains.items() if n in paths}
    found = _with_domains(paths, parts)
    if len({path[0] for path in found.values()}) > len({path[1] for path in found.values()}):
        return found, [2, *(span + 2 for span in spans)]
    return {name: path[1:] for name, path in found.items()}, spans


def _with_domains(paths: Mapping[str, Path], domains: Domains) -> dict[str, Path]:
    """A level below the leaves. A domain counts as under the leaf that has most of its hosts."""
    votes: dict[str | Path, Counter[Path]] = defaultdict(Counter)
    for name, path in paths.items():
        votes[domains.get(name, path)][path] += 1
    above = {key: (n, *own.most_common(1)[0][0]) for n, (key, own) in enumerate(votes.items())}
    return {name: above[domains.get(name, path)] for name, path in paths.items()}
