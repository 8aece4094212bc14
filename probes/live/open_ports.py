"""The ports that this process can open. A pod sees all of a host's, and may open only its own."""

import socket
from contextlib import suppress
from pathlib import Path

from carto.graph.model import Node, port_details
from carto.host.host import Host
from carto.host.plan.ports import kernel_name
from carto.probes.infiniband import verbs_devices
from carto.probes.live.visible_gpus import may_open
from carto.probes.source.directory import DirectorySource


def open_ports(host: Host, root: str | None) -> list[str]:
    """`root` holds the `sys/` and `dev/` to go by. None is for a graph of this very machine."""
    files = Path(root or "/", "dev")
    verbs = verbs_devices(DirectorySource(root or "/"))
    interfaces = None
    with suppress(OSError):  # a sandbox forbids netlink
        interfaces = None if root else {name for _, name in socket.if_nameindex()}

    def is_open(port: Node) -> bool:
        if (name := kernel_name(port)) is None:
            return True
        device = name.rpartition(":")[0]
        if not device:
            return interfaces is None or name in interfaces
        if port_details(port).protocol == "slingshot":
            return may_open(files / device)
        return device not in verbs or may_open(files / "infiniband" / verbs[device])

    return [port.name for port in host.nodes("nic") if is_open(port)]
