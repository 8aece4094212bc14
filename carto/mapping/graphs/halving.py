"""Halving a graph exactly, with METIS."""

from typing import NamedTuple

import numpy as np
import pymetis

from carto.mapping.arrays import Array
from carto.mapping.traffic import Edges

_UNIT = 64  # METIS takes integer weights; this stands for the mean


class Subgraph(NamedTuple):
    """Some ranks and the links among them, which number them from 0."""

    ranks: Array
    inner: Edges
    outer: Edges  # to ranks elsewhere, which keep their own numbers; `starts` is unused


def extract(links: Edges, ranks: Array, numbers: Array) -> Subgraph:
    """`numbers` is scratch space: -1 for each rank, before and after."""
    firsts = links.starts[ranks]
    degrees = links.starts[ranks + 1] - firsts
    own = np.arange(len(ranks) + 1)
    sources = own[:-1].repeat(degrees)
    held = np.arange(len(sources)) + (firsts + degrees - degrees.cumsum()).repeat(degrees)
    targets, weights = links.targets[held], links.weights[held]
    numbers[ranks] = own[:-1]
    renumbered = numbers[targets]
    numbers[ranks] = -1
    stays = renumbered >= 0
    leaves, inner_sources = ~stays, sources[stays]
    return Subgraph(
        ranks,
        Edges(inner_sources, renumbered[stays], weights[stays], inner_sources.searchsorted(own)),
        Edges(sources[leaves], targets[leaves], weights[leaves], own),
    )


def halve(links: Edges, count: int, pull: Array, tries: int) -> Array:
    """Choose `count` ranks so that the links cut weigh little, less the `pull` of those chosen."""
    size = len(pull)
    chosen = _metis(links, count / size, tries)
    if not pull.any():
        return _balanced(links, chosen, count, pull)
    drawn = _metis(_anchored(links, pull), (count + 1) / (size + 2), tries)
    choices = chosen, ~chosen, drawn[:size] == drawn[size]
    return min(
        (_balanced(links, choice, count, pull) for choice in choices),
        key=lambda c: links.weights[c[links.sources] > c[links.targets]].sum() - pull[c].sum(),
    )


def _metis(links: Edges, share: float, tries: int) -> Array:
    _, halves = pymetis.part_graph(
        2,
        pymetis.CSRAdjacency(links.starts, links.targets),
        eweights=np.maximum(np.rint(links.weights * _UNIT), 1).astype(np.int64),
        tpwgts=[share, 1 - share],
        options=pymetis.Options(ncuts=tries, seed=0, ufactor=1),
    )
    return np.asarray(np.asarray(halves) == 0)


def _anchored(links: Edges, pull: Array) -> Edges:
    """Adds an anchor rank for each half, linked to the ranks that are pulled towards that half."""
    size, pulled = len(pull), np.flatnonzero(pull)
    anchors, strengths = size + (pull[pulled] < 0), abs(pull[pulled])
    sources = np.concatenate([links.sources, pulled, anchors])
    order = sources.argsort(kind="stable")
    return Edges(
        sources[order],
        np.concatenate([links.targets, anchors, pulled])[order],
        np.concatenate([links.weights, strengths, strengths])[order],
        sources[order].searchsorted(np.arange(size + 3)),
    )


def _balanced(links: Edges, chosen: Array, count: int, pull: Array) -> Array:
    """METIS may miss by a few ranks: move those that it costs least to move."""
    while surplus := int(chosen.sum()) - count:
        signs = np.where(chosen, 1, -1)
        ties = pull + np.bincount(links.sources, links.weights * signs[links.targets], len(pull))
        movable = np.flatnonzero(chosen == (surplus > 0))
        loosest = (ties * signs)[movable].argsort(kind="stable")[: (abs(surplus) + 3) // 4]
        chosen[movable[loosest]] ^= True
    return chosen
