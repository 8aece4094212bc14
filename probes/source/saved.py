"""Opening a captured machine."""

import os

from carto.errors import BadInput
from carto.probes.source.base import Source
from carto.probes.source.directory import DirectorySource


def open_capture(path: str) -> Source:
    """A directory or a tar archive that holds sys/, perhaps inside one wrapping folder."""
    if os.path.isdir(path):
        return DirectorySource(machine_directory(path))
    from carto.probes.source.archive import ArchiveSource

    with open(path, "rb") as file:
        archive = ArchiveSource(file)
    if folder := _machine_folder(archive):
        archive.enter(folder)
    return archive


def machine_directory(path: str) -> str:
    return os.path.join(path, _machine_folder(DirectorySource(path)))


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
