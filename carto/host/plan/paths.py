"""Comparing paths by their class."""

from collections.abc import Iterable
from typing import get_args

from carto.graph.model import PathClass

_RANKS = {name: rank for rank, name in enumerate(get_args(PathClass))}


def class_rank(path_class: PathClass | None) -> int:
    """0 for SELF, rising to UNKNOWN."""
    return _RANKS[path_class or "UNKNOWN"]


def worst(classes: Iterable[PathClass | None]) -> PathClass | None:
    return max(classes, key=class_rank, default=None)
