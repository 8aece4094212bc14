"""The machine that carto runs on."""

import os
from contextlib import closing

from carto.errors import BadInput
from carto.files import StrPath
from carto.host.inventory import Inventory
from carto.probes.live.addresses import add_addresses
from carto.probes.scan import scan
from carto.probes.source.deadline import Deadline
from carto.probes.source.directory import DirectorySource

CONTAINER_ROOT = "/host"


def scan_live(root: StrPath | None) -> Inventory:
    with closing(Deadline()) as deadline:
        inventory = scan(DirectorySource(live_root(root), deadline))
        inventory.hostname = inventory.hostname or os.uname().nodename
        add_addresses(inventory.ports, deadline)
    return inventory


def live_root(root: StrPath | None) -> str:
    if root is None:
        return CONTAINER_ROOT if os.path.isdir(f"{CONTAINER_ROOT}/sys/devices") else "/"
    if not os.path.isdir(os.path.join(root, "sys/devices")):
        raise BadInput(f"{os.fspath(root)}: no sys/devices here; give the folder that holds sys/")
    return os.fspath(root)
