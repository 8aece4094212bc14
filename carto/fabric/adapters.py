"""A host's ports on the fabric, found by GUID or by name."""

import re
from collections import defaultdict
from collections.abc import Iterable

from carto.fabric.cabling import Adapter
from carto.graph.names import guid as plain_guid

HOST_AND_PORT = re.compile(r"\s*([^\s/]+)[\s/]+(\S.*?)\s*")  # `n1 mlx5_0`, or `n1/mlx5_0:1`


class Adapters:
    def __init__(self, adapters: Iterable[Adapter]) -> None:
        self.of_host: dict[str, list[Adapter]] = defaultdict(list)
        self._by_guid: dict[str, list[Adapter]] = defaultdict(list)
        for adapter in adapters:
            self.of_host[adapter.host].append(adapter)
            for guid in filter(None, {adapter.port_guid, adapter.node_guid}):
                self._by_guid[guid].append(adapter)

    def with_guid(self, guid: str | None) -> list[Adapter]:
        """The port that has this GUID, or else all ports of the card that has it."""
        if not self._by_guid:
            return []
        wanted = guid if guid in self._by_guid else plain_guid(guid or "")
        found = self._by_guid.get(wanted or "", [])
        return [port for port in found if port.port_guid == wanted] or found

    def named(self, host: str, name: str) -> list[Adapter]:
        """One port, as in `mlx5_0:1`, or all those of a card, as in `mlx5_0`."""
        ports = self.of_host.get(host, [])
        ends = [(port.end or "").lower() for port in ports]
        wanted = name.lower()
        return [p for p, end in zip(ports, ends, strict=True) if wanted in (end, _card(end))]


def _card(end: str) -> str:
    return end.rpartition(":")[0]
