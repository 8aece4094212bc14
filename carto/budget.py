"""Limits on totals, for inputs in which a few bytes such as `0-65535` stand for much."""

from carto.errors import TooLarge


class Budget:
    """Raises TooLarge once more than `limit` is spent. `message` has a {} for the limit."""

    def __init__(self, limit: int, message: str) -> None:
        self._left = limit
        self._message = message.format(f"the limit of {limit:,}")

    def spend(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise TooLarge(self._message)
