"""A switched fabric as nested sets of hosts that are near each other.

A domain is the hosts within some number of cables of a switch. In a tree or a fat tree these are
its leaves, its pods and the whole. They may overlap, as when a host is under two leaves.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

_MAX_RADIUS = 16  # past it, all that is connected counts as equally far
_MAX_ENTRIES = 1 << 21  # and likewise past this many groups in all domains together


class Domain(Struct, eq=False):
    """`groups` are sets of hosts with the same switches; no two are further apart than `span`."""

    groups: frozenset[int]
    span: int
    parts: "Sequence[Domain]" = ()


def islands(neighbors: Mapping[str, Iterable[str]]) -> list[list[str]]:
    """The sets of switches that are connected."""
    found, seen = [], set[str]()
    for start in neighbors:
        if start not in seen:
            seen.add(start)
            island = [start]
            for name in island:  # grows
                island += (new := [other for other in neighbors[name] if other not in seen])
                seen.update(new)
            found.append(island)
    return found


def domains(
    attached: Sequence[Iterable[str]],
    neighbors: Mapping[str, Iterable[str]],
    pairs: Iterable[tuple[int, int]],
) -> list[Domain]:
    """From each group's switches, each switch's neighbours, and the groups cabled to each other.

    Domain N is group N by itself. Each later one is at least as wide as those before it.
    """
    known = {(alone := frozenset([group])): Domain(alone, 0) for group in range(len(attached))}
    singles, entries = list(known.values()), 0

    def joined(parts: Iterable[Domain], span: int) -> Domain:
        nonlocal entries
        distinct = sorted(set(parts), key=order.__getitem__)
        if len(distinct) == 1:
            return distinct[0]
        if (found := unions.get(key := tuple(distinct))) is None:
            entries += sum(len(part.groups) for part in distinct)
            groups = frozenset().union(*(part.groups for part in distinct))
            found = unions[key] = known.setdefault(groups, Domain(groups, span, distinct))
            order.setdefault(found, len(order))
        return found

    order = {domain: place for place, domain in enumerate(singles)}
    unions: dict[tuple[Domain, ...], Domain] = {}
    for pair in pairs:
        joined(map(singles.__getitem__, pair), 1)
    below: dict[str, list[Domain]] = defaultdict(list)
    for single, switches in zip(singles, attached, strict=True):
        for name in switches:
            below[name].append(single)
    balls = {name: joined(below[name], 2) for name in neighbors if name in below}
    for radius in range(2, _MAX_RADIUS):
        near = {
            name: frozenset(filter(None, [balls.get(name), *map(balls.get, others)]))
            for name, others in neighbors.items()
        }
        # An odd span has a cable at its middle, as between two leaves that are cabled directly.
        for ball, others in dict.fromkeys((ball, near[name]) for name, ball in balls.items()):
            for other in sorted(others, key=order.__getitem__):
                nested = ball.groups <= other.groups or other.groups <= ball.groups
                if not nested and entries < _MAX_ENTRIES:
                    joined([ball, other], 2 * radius - 1)
        grown = dict(balls)
        for name, around in near.items():
            if around and entries < _MAX_ENTRIES:
                grown[name] = joined(around, 2 * radius)
        if grown == balls:
            break
        balls = grown
    for island in islands(neighbors):
        if parts := [balls[name] for name in island if name in balls]:
            joined(parts, 2 * _MAX_RADIUS)
    return list(known.values())
