"""The kernel's notices of hot-plug and of link changes. They are cues to rescan, nothing more."""

import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from msgspec import Struct

_SUBSYSTEMS = ("cpu", "node", "memory", "pci", "net", "infiniband", "nvme", "drm")
_RTMGRP_LINK, _RTMGRP_IPV4_IFADDR = 0x1, 0x10


class Feed(Struct):
    descriptor: int
    receive: Callable[[], object]

    def take(self) -> bool:
        """Consume a notice once `descriptor` is readable, and say whether it matters."""
        try:
            return self.receive() is not None
        except BlockingIOError:
            return False
        except OSError:  # a burst overflowed the buffer, and notices were lost
            return True


@contextmanager
def kernel_events() -> Iterator[list[Feed]]:
    """The feeds that this process can have: none without libudev and netlink."""
    feeds = []
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            feeds.append(_hot_plug())
        with suppress(OSError):
            kind = socket.SOCK_RAW | socket.SOCK_NONBLOCK
            links = stack.enter_context(
                socket.socket(socket.AF_NETLINK, kind, socket.NETLINK_ROUTE)
            )
            links.bind((0, _RTMGRP_LINK | _RTMGRP_IPV4_IFADDR))
            feeds.append(Feed(links.fileno(), partial(links.recv, 1)))  # the rest is dropped
        yield feeds


def _hot_plug() -> Feed:
    import pyudev

    # The default source is udevd, which containers and small systems lack.
    monitor = pyudev.Monitor.from_netlink(pyudev.Context(), source="kernel")
    for subsystem in _SUBSYSTEMS:
        monitor.filter_by(subsystem)
    monitor.start()
    return Feed(monitor.fileno(), partial(monitor.poll, timeout=0))
