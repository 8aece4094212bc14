"""Limits on totals, for inputs in which a few bytes such as `0-65535` stand for much."""

from carto.errors import TooLarge


class Budget:
    """`complaint` has a {} where the limit goes."""

    def __init__(self, limit: int, complaint: str) -> None:
        self._left = limit
        self._complaint = complaint.format(f"the limit of {limit:,}")

    def spend(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise TooLarge(self._complaint)
