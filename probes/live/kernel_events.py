"""The kernel's hot-plug and link events. carto ignores their content, and only rescans."""

import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from msgspec import Struct

_SUBSYSTEMS = ("cpu", "node", "memory", "pci", "net", "infiniband", "nvme", "drm")
_RTMGRP_LINK, _RTMGRP_IPV4_IFADDR = 0x1, 0x10
_NETLINK_KOBJECT_UEVENT, _FROM_KERNEL = 15, 0x1


class EventSocket(Struct):
    descriptor: int
    receive: Callable[[], object]

    def consume(self) -> bool:
        """Read an event once `descriptor` is readable, and say whether it matters."""
        try:
            return self.receive() is not None
        except BlockingIOError:
            return False
        except OSError:  # a burst overflowed the buffer, and events were lost
            return True


@contextmanager
def kernel_events() -> Iterator[list[EventSocket]]:
    """The sockets that this process can open: none in a sandbox that forbids netlink."""
    sockets = []
    with ExitStack() as stack:

        def netlink(protocol: int, groups: int) -> EventSocket:
            kind = socket.SOCK_RAW | socket.SOCK_NONBLOCK
            listening = stack.enter_context(socket.socket(socket.AF_NETLINK, kind, protocol))
            listening.bind((0, groups))
            return EventSocket(
                listening.fileno(), partial(listening.recv, 1)
            )  # the rest is dropped

        with suppress(OSError):
            try:
                sockets.append(_hot_plug())
            except ImportError:  # no libudev: the same events, but of every subsystem
                sockets.append(netlink(_NETLINK_KOBJECT_UEVENT, _FROM_KERNEL))
        with suppress(OSError):
            sockets.append(netlink(socket.NETLINK_ROUTE, _RTMGRP_LINK | _RTMGRP_IPV4_IFADDR))
        yield sockets


def _hot_plug() -> EventSocket:
    import pyudev

    # The default source is udevd, which containers and small systems lack.
    monitor = pyudev.Monitor.from_netlink(pyudev.Context(), source="kernel")
    for subsystem in _SUBSYSTEMS:
        monitor.filter_by(subsystem)
    monitor.start()
    return EventSocket(monitor.fileno(), partial(monitor.poll, timeout=0))
