"""From this machine, or from a path, to a Host."""

import os
from contextlib import closing

from carto.errors import BadInput
from carto.files import StrPath, naming
from carto.host.build import build
from carto.host.host import Host
from carto.host.inventory import Inventory
from carto.probes.scan import scan
from carto.probes.source.base import Source
from carto.probes.source.deadline import Deadline
from carto.probes.source.directory import DirectorySource

CONTAINER_ROOT = "/host"


def discover(root: StrPath | None = None) -> Host:
    """The running machine. `root` holds its `sys/`: by default /host if that has one, else /."""
    from carto.probes.live.addresses import add_addresses

    root = live_root(root)
    with naming(root), closing(Deadline()) as deadline:
        inventory = scan(DirectorySource(root, deadline))
        inventory.hostname = inventory.hostname or os.uname().nodename
        add_addresses(inventory.ports, deadline)
        return build(inventory)


def load(path: StrPath) -> Host:
    """A saved machine: a directory that holds `sys/`, or a tar archive of one."""
    with naming(path):
        return build(_read(os.fspath(path)))


def live_root(root: StrPath | None) -> str:
    if root is None:
        return CONTAINER_ROOT if os.path.isdir(f"{CONTAINER_ROOT}/sys/devices") else "/"
    if not os.path.isdir(os.path.join(root, "sys/devices")):
        raise BadInput(f"{os.fspath(root)}: no sys/devices here; give the folder that holds sys/")
    return os.fspath(root)


def _read(path: str) -> Inventory:
    if os.path.isdir(path):
        return scan(DirectorySource(os.path.join(path, _machine_folder(DirectorySource(path)))))
    from carto.probes.source.archive import ArchiveSource

    with open(path, "rb") as file:
        archive = ArchiveSource(file)
    if folder := _machine_folder(archive):
        archive.enter(folder)
    return scan(archive)


def _machine_folder(source: Source) -> str:
    """The folder that holds sys/: the top, or the one folder that wraps it."""

    def holds_machine(folder: str) -> bool:
        return not {"devices", "class", "bus"}.isdisjoint(source.names(f"{folder}/sys"))

    if holds_machine(""):
        return ""
    wrappers = [name for name in source.names("") if holds_machine(name)]
    if len(wrappers) != 1:
        cause = f"{len(wrappers)} machines" if wrappers else "no sys/ folder with a machine"
        raise BadInput(f"found {cause} in it; give the folder that holds sys/")
    return source.resolve(wrappers[0])
