"""Comparing paths by their class."""

from collections.abc import Iterable
from typing import get_args

from carto.graph.model import PathClass, Route

_RANKS = {name: rank for rank, name in enumerate(get_args(PathClass))}


def class_rank(path_class: PathClass | None) -> int:
    """0 for SELF, rising to UNKNOWN."""
    return _RANKS[path_class or "UNKNOWN"]


def worst(classes: Iterable[PathClass | None]) -> PathClass | None:
    return max(classes, key=class_rank, default=None)


def link_grade(route: Route) -> tuple[int, float]:
    """Between two GPUs, lower is better: the path's class, and then minus its NVLink speed."""
    speed = route.bandwidth_gbps if route.path_class == "NVL" else None
    return class_rank(route.path_class), -(speed or 0)
