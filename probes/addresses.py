"""The IP addresses of the ports, which only a running machine or a capture of one can tell."""

from collections.abc import Iterable

from msgspec import Struct, json
from msgspec.structs import replace

from carto.host.inventory import Port
from carto.probes.source.base import LIBRARIES, Source

ADDRESSES = f"{LIBRARIES}/addresses"  # a file for each interface


class Addresses(Struct):
    hardware: list[str]
    ip: list[str]


def add_addresses(source: Source, ports: Iterable[Port]) -> None:
    interfaces, decode = set(source.names(ADDRESSES)), json.Decoder(Addresses).decode
    for port in ports:
        details = port.details
        name = port.name if port.type == "ethernet" else details.netdev
        identity = (details.mac or details.guid or "").replace(":", "")
        found = source.parse(f"{ADDRESSES}/{name}", decode) if name in interfaces else None
        # In a container, carto's eth0 may not be the host's eth0, so the MAC or GUID must match.
        if (
            found
            and identity
            and any(h.replace(":", "").endswith(identity) for h in found.hardware)
        ):
            port.details = replace(details, addresses=tuple(found.ip))
