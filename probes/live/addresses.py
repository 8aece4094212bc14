"""The IP addresses of the ports."""

import socket
from collections.abc import Iterable

from msgspec.structs import replace

from carto.host.inventory import Port
from carto.probes.source.deadline import Deadline


def add_addresses(ports: Iterable[Port], deadline: Deadline) -> None:
    import psutil

    try:
        interfaces = deadline.call(psutil.net_if_addrs)
    except OSError:  # stalled, or netlink is forbidden: the addresses stay unknown
        return
    for port in ports:
        details = port.details
        entries = interfaces.get(port.name if port.type == "ethernet" else details.netdev or "")
        # In a network namespace of its own, carto's eth0 is not the host's.
        hardware = [e.address for e in entries or () if e.family == psutil.AF_LINK]
        identity = (details.mac or details.guid or "").replace(":", "")
        if entries and identity and any(h.replace(":", "").endswith(identity) for h in hardware):
            ip = (e.address for e in entries if e.family in (socket.AF_INET, socket.AF_INET6))
            port.details = replace(details, addresses=tuple(a.partition("%")[0] for a in ip))
