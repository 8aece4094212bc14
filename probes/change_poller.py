"""A few reads that tell whether a machine is worth scanning again.

They find the changes for which the kernel sends no event: an InfiniBand port's state, the host's
links as seen from another network namespace, and a machine in a plain directory.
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

READS_PER_POLL = 32

_NAMES_PER_READ = 64  # a listing of this many names costs about as much as reading a file

_Read = tuple[Callable[[str], object], str]  # a function, and the path that it reads


class ChangePoller:
    """Each poll reads the CPU list, the device lists and the ports' states.

    To bound its cost, virtual functions, long lists and any further ports are read in turns.
    """

    def __init__(self, root: str) -> None:
        self._root = root.rstrip("/") + "/"
        self._seen: dict[_Read, object] = {}
        self._every_poll: list[_Read] = []
        self._in_turn: deque[tuple[_Read, int]] = deque()

    def changed(self) -> bool:
        """Whether anything differs from when it was last read. True the first time."""
        if self._seen and all(_value_of(read) == self._seen[read] for read in self._due()):
            return False
        seen, every_poll, in_turn = {}, list[_Read](), deque[tuple[_Read, int]]()
        for read, urgent in self._reads():
            value = seen[read] = _value_of(read)
            cost = 1 + len(value) // _NAMES_PER_READ if isinstance(value, list) else 1
            if urgent and cost <= READS_PER_POLL // 2 and len(every_poll) < READS_PER_POLL:
                every_poll.append(read)
            else:
                in_turn.append((read, cost))
        self._seen, self._every_poll, self._in_turn = seen, every_poll, in_turn
        return True

    def _due(self) -> Iterator[_Read]:
        yield from self._every_poll
        budget = READS_PER_POLL // 2
        for _ in range(len(self._in_turn)):
            read, cost = self._in_turn[0]
            self._in_turn.rotate(-1)
            yield read
            if (budget := budget - cost) <= 0:
                return

    def _reads(self) -> Iterator[tuple[_Read, bool]]:
        """Each read, and whether it should be part of every poll."""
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


def _value_of(read: _Read) -> object:
    function, path = read
    try:
        return function(path)
    except OSError:
        return None
