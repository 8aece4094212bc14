"""The kernel's hot-plug and link events. They are only cues to rescan, never a source of facts."""

import os
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from msgspec import Struct

_SUBSYSTEMS = ("cpu", "node", "memory", "pci", "net", "infiniband", "nvme", "drm")
_NETLINK_KOBJECT_UEVENT, _FROM_KERNEL = 15, 0x1
_RTMGRP_LINK, _RTMGRP_IPV4_IFADDR = 0x1, 0x10
_RTM_NEWLINK, _RTM_DELLINK, _IFLA_IFNAME = 16, 17, 3
# A netlink header, and the start of an ifinfomsg or ifaddrmsg: the type and the interface's index.
_HEADER = struct.Struct("=4xH10x4xI")
_LINK_ATTRIBUTES = 32  # the offset of the first
_ATTRIBUTE = struct.Struct("=HH")  # its length and type
_MAX_MESSAGE_BYTES = 8192  # the rest is dropped


class KernelEvent(Struct, frozen=True):
    interface: str | None = None  # the network interface, if the event is about one
    overflow: bool = False  # the socket's buffer was full, so any event may have been lost


class EventSocket(Struct):
    listening: socket.socket
    receive: Callable[[], KernelEvent | None]

    def fileno(self) -> int:
        return self.listening.fileno()

    def consume(self) -> KernelEvent | None:
        """Read an event once the socket is readable. None if it cannot concern the graph."""
        try:
            # Asking for the error also clears it, which pyudev never does.
            if not self.listening.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                return self.receive()
        except BlockingIOError:
            return None
        except OSError:  # it overflowed just now
            pass
        # The kernel drops events, and says no more about it, until the buffer has been emptied.
        with suppress(OSError):
            while True:
                self.listening.recv(1, socket.MSG_DONTWAIT)
        return KernelEvent(overflow=True)


@contextmanager
def kernel_events() -> Iterator[list[EventSocket]]:
    """The sockets that this process can open: none in a sandbox that forbids netlink."""
    sockets = []
    with ExitStack() as stack:

        def netlink(
            protocol: int, groups: int, parse: Callable[[bytes], KernelEvent | None]
        ) -> EventSocket:
            kind = socket.SOCK_RAW | socket.SOCK_NONBLOCK
            listening = stack.enter_context(socket.socket(socket.AF_NETLINK, kind, protocol))
            listening.bind((0, groups))
            return EventSocket(listening, lambda: parse(listening.recv(_MAX_MESSAGE_BYTES)))

        with suppress(OSError):
            try:
                sockets.append(_hot_plug(stack))
            except ImportError:  # no libudev
                sockets.append(netlink(_NETLINK_KOBJECT_UEVENT, _FROM_KERNEL, parse_uevent))
        with suppress(OSError):
            groups = _RTMGRP_LINK | _RTMGRP_IPV4_IFADDR
            sockets.append(netlink(socket.NETLINK_ROUTE, groups, parse_route_message))
        yield sockets


def _hot_plug(stack: ExitStack) -> EventSocket:
    import pyudev

    # The default source is udevd, which containers and small systems lack.
    monitor = pyudev.Monitor.from_netlink(pyudev.Context(), source="kernel")
    monitor.start()
    listening = stack.enter_context(socket.socket(fileno=os.dup(monitor.fileno())))
    return EventSocket(listening, partial(_receive_device, monitor))


def _receive_device(monitor: Any) -> KernelEvent | None:
    device = monitor.poll(timeout=0)
    return None if device is None else _device_event(device.subsystem, device.device_path)


def parse_uevent(message: bytes) -> KernelEvent | None:
    pairs = (field.partition("=") for field in os.fsdecode(message).split("\0"))
    values = {name: value for name, _, value in pairs}
    return _device_event(values.get("SUBSYSTEM"), values.get("DEVPATH", ""))


def _device_event(subsystem: str | None, path: str) -> KernelEvent | None:
    if subsystem not in _SUBSYSTEMS:
        return None
    return KernelEvent(os.path.basename(path) if subsystem == "net" else None)


def parse_route_message(message: bytes) -> KernelEvent | None:
    """The interface whose link or address changed."""
    kind, index = _HEADER.unpack_from(message)
    if kind not in (_RTM_NEWLINK, _RTM_DELLINK):
        try:
            return KernelEvent(socket.if_indextoname(index))
        except OSError:  # it is gone, which a link message tells
            return None
    offset = _LINK_ATTRIBUTES
    while offset + _ATTRIBUTE.size <= len(message):
        length, attribute = _ATTRIBUTE.unpack_from(message, offset)
        if attribute == _IFLA_IFNAME:
            name = message[offset + _ATTRIBUTE.size : offset + length]
            return KernelEvent(os.fsdecode(name.rstrip(b"\0")))
        offset += max(length + -length % 4, _ATTRIBUTE.size)  # each is padded to four bytes
    return KernelEvent()
