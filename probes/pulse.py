"""A few reads that tell whether a machine is worth scanning again.

They cover what gives no event: an InfiniBand port's state, the host's links as seen from another
network namespace, and a machine in a plain directory.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator

from carto.probes.cpu import CPUS
from carto.probes.ethernet import NET
from carto.probes.infiniband import RDMA
from carto.probes.numa import NODES
from carto.probes.pci import DEVICES
from carto.probes.source.directory import DirectorySource, read_file

READS_PER_BEAT = 32

_NAMES_PER_READ = 64  # a listing of this many names costs about as much as reading a file

_Sign = tuple[Callable[[str], object], str]


class Pulse:
    """Each beat reads the CPU list, the device lists and the ports' states.

    Its cost is bounded: virtual functions, long lists and any surplus of ports take turns.
    """

    def __init__(self, root: str) -> None:
        self._root = root.rstrip("/") + "/"
        self._seen: dict[_Sign, object] = {}
        self._every_beat: list[_Sign] = []
        self._in_turn: deque[tuple[_Sign, int]] = deque()

    def moved(self) -> bool:
        """Whether anything differs from when it was last read. True the first time."""
        if self._seen and all(_observe(sign) == self._seen[sign] for sign in self._due()):
            return False
        seen, every_beat, in_turn = {}, list[_Sign](), deque[tuple[_Sign, int]]()
        for sign, urgent in self._signs():
            value = seen[sign] = _observe(sign)
            cost = 1 + len(value) // _NAMES_PER_READ if isinstance(value, list) else 1
            if urgent and cost <= READS_PER_BEAT // 2 and len(every_beat) < READS_PER_BEAT:
                every_beat.append(sign)
            else:
                in_turn.append((sign, cost))
        self._seen, self._every_beat, self._in_turn = seen, every_beat, in_turn
        return True

    def _due(self) -> Iterator[_Sign]:
        yield from self._every_beat
        budget = READS_PER_BEAT // 2
        for _ in range(len(self._in_turn)):
            sign, cost = self._in_turn[0]
            self._in_turn.rotate(-1)
            yield sign
            if (budget := budget - cost) <= 0:
                return

    def _signs(self) -> Iterator[tuple[_Sign, bool]]:
        source, root = DirectorySource(self._root), self._root
        for folder in (CPUS, NODES):
            yield (read_file, f"{root}{source.resolve(folder)}/online"), True
        for folder in (DEVICES, NET, RDMA):
            yield (os.listdir, root + source.resolve(folder)), True
        for name in source.names(RDMA):
            folder = source.resolve(f"{RDMA}/{name}")
            physical = not source.link_name(f"{folder}/device/physfn")
            for port in source.numbered(f"{folder}/ports", ""):
                yield (read_file, f"{root}{folder}/ports/{port}/state"), physical
        for name in source.names(NET):
            folder = source.resolve(f"{NET}/{name}")
            if "/virtual/" not in folder or source.names(f"{folder}/bonding"):
                physical = not source.link_name(f"{folder}/device/physfn")
                yield (read_file, f"{root}{folder}/operstate"), physical


def _observe(sign: _Sign) -> object:
    try:
        return sign[0](sign[1])
    except OSError:
        return None
