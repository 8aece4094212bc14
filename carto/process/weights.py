"""How much traffic a dimension or an edge carries, which guides rank mapping."""

from collections.abc import Iterable
from numbers import Real

from carto.errors import BadInput
from carto.integers import MAX_LIST, listed, one_each, shown

MAX_WEIGHT = 1e30  # sums of products with distances stay finite


def checked_weights(values: Iterable[float], count: int, of: str) -> tuple[float, ...]:
    found = one_each(listed(values, "weights", max(count, MAX_LIST)), "weights", count, of)
    # min and max can miss a NaN, but the sum cannot.
    if (
        set(map(type, found)) <= {int, float}
        and min(found, default=0) >= 0
        and max(found, default=0) <= MAX_WEIGHT
        and sum(found) >= 0
    ):
        return found
    return tuple(checked_weight(value, f"weights[{index}]") for index, value in enumerate(found))


def checked_weight(value: float, name: str) -> float:
    is_number = isinstance(value, (float, int, Real)) and not isinstance(value, bool)
    if not (is_number and 0 <= value <= MAX_WEIGHT):
        raise BadInput(f"{name} must be a number from 0 to {MAX_WEIGHT:g}, not {shown(value)}")
    return float(value)
