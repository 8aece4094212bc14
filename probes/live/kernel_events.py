"""The kernel's notices of hot-plug and of link changes. They are cues to rescan, nothing more."""

import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from msgspec import Struct

_SUBSYSTEMS = ("cpu", "node", "memory", "pci", "net", "infiniband", "nvme", "drm")
_RTMGRP_LINK, _RTMGRP_IPV4_IFADDR = 0x1, 0x10
_NETLINK_KOBJECT_UEVENT, _FROM_KERNEL = 15, 0x1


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
    """The feeds that this process can have: none in a sandbox that forbids netlink."""
    feeds = []
    with ExitStack() as stack:

        def netlink(protocol: int, groups: int) -> Feed:
            kind = socket.SOCK_RAW | socket.SOCK_NONBLOCK
            listening = stack.enter_context(socket.socket(socket.AF_NETLINK, kind, protocol))
            listening.bind((0, groups))
            return Feed(listening.fileno(), partial(listening.recv, 1))  # the rest is dropped

        with suppress(OSError):
            try:
                feeds.append(_hot_plug())
            except ImportError:  # no libudev: the same notices, but of every subsystem
                feeds.append(netlink(_NETLINK_KOBJECT_UEVENT, _FROM_KERNEL))
        with suppress(OSError):
            feeds.append(netlink(socket.NETLINK_ROUTE, _RTMGRP_LINK | _RTMGRP_IPV4_IFADDR))
        yield feeds


def _hot_plug() -> Feed:
    import pyudev

    # The default source is udevd, which containers and small systems lack.
    monitor = pyudev.Monitor.from_netlink(pyudev.Context(), source="kernel")
    for subsystem in _SUBSYSTEMS:
        monitor.filter_by(subsystem)
    monitor.start()
    return Feed(monitor.fileno(), partial(monitor.poll, timeout=0))
