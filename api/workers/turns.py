"""Which queries may have a worker process now."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager


class Turn:
    """One query's claim on some of the workers' shares of memory."""

    def __init__(self, shares: int, urgent: bool) -> None:
        self.shares = shares
        self.urgent = urgent
        self.granted = asyncio.Event()
        self.preempted = False
        self.on_preempted: Callable[[], object] = lambda: None


class Turns:
    """First come, first served, but an urgent query waits only for other urgent ones.

    It takes a `spare` share if there is one. Otherwise the newest ordinary query must give way.
    """

    def __init__(self, shares: int, spare: int) -> None:
        self._shares = shares
        self._spare = spare
        self._turns: list[Turn] = []

    @asynccontextmanager
    async def take(self, shares: int, urgent: bool) -> AsyncIterator[Turn]:
        self._turns.append(turn := Turn(shares, urgent))
        try:
            self._grant()
            await turn.granted.wait()
            yield turn
        finally:
            self._turns.remove(turn)
            self._grant()

    def _grant(self) -> None:
        running = [turn for turn in self._turns if turn.granted.is_set()]
        waiting = [turn for turn in self._turns if not turn.granted.is_set()]
        for turn in sorted(waiting, key=lambda turn: not turn.urgent):
            available = self._shares + (self._spare if turn.urgent else 0)
            if sum(other.shares for other in running) + turn.shares > available:
                ordinary = [other for other in running if not other.urgent]
                if turn.urgent and ordinary:
                    ordinary[-1].preempted = True
                    ordinary[-1].on_preempted()
                return
            running.append(turn)
            turn.granted.set()
