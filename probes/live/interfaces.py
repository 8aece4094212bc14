"""The interfaces of carto's own network namespace."""

import socket

import psutil

from carto.probes.addresses import Addresses
from carto.probes.source.deadline import Deadline


def read_addresses() -> dict[str, Addresses]:
    try:
        interfaces = Deadline().call(psutil.net_if_addrs)
    except TimeoutError:
        raise
    except OSError:  # a sandbox forbids netlink: the addresses stay unknown
        return {}
    return {
        name: Addresses(
            hardware=[entry.address for entry in entries if entry.family == psutil.AF_LINK],
            ip=[
                entry.address.partition("%")[0]
                for entry in entries
                if entry.family in (socket.AF_INET, socket.AF_INET6)
            ],
        )
        for name, entries in interfaces.items()
    }
