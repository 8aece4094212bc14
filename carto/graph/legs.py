"""What a path adds up to."""

from collections.abc import Callable, Iterable
from math import inf

from carto.graph.model import Link

# Its weight, its narrowest known link, and the highest rank among its kinds of link.
Leg = tuple[int, float, int]
START: Leg = (0, inf, 0)

Extend = Callable[[Leg, Link], Leg]  # adds one link to a leg
Out = dict[str, dict[str, Link]]  # the links that leave each node, by target


def join(first: Leg, second: Leg) -> Leg:
    return first[0] + second[0], min(first[1], second[1]), max(first[2], second[2])


def adjacency(names: Iterable[str], links: Iterable[Link]) -> Out:
    """Without self-links, and with the lightest of parallel links."""
    out: Out = {name: {} for name in names}
    for link in links:
        leaving = out[link.source]
        rival = leaving.get(link.target)
        if link.source != link.target and (rival is None or link.weight < rival.weight):
            leaving[link.target] = link
    return out
