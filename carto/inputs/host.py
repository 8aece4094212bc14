"""From this machine, or from a path, to a Host. A file is recognised by its content.

A command needs one reader, so each is imported only when its kind of input turns up.
"""

import os
import re
from typing import TYPE_CHECKING

from carto.errors import BadInput, quoted
from carto.files import StrPath, decode, error_context, printable, read_bytes
from carto.formats.host.registry import OTHER_TEXT, READERS
from carto.host.host import Host
from carto.host.inventory import Inventory
from carto.inputs import site

if TYPE_CHECKING:
    from carto.formats.host.xml_tree import Element
    from carto.probes.source.base import Source

MAX_FILE_BYTES = 256 << 20
MAX_OVERLAY_BYTES = 16 << 20

_DESCRIPTIONS = ", ".join(reader.description for reader in READERS.values())
_ACCEPTED = f"carto reads {_DESCRIPTIONS}, and a directory or tar archive that holds sys/"


def discover(root: StrPath | None = None, *, overlay: StrPath | None = None) -> Host:
    """The running machine. `root` holds its `sys/`: by default /host if that has one, else /."""
    from carto.probes.live.machine import read_live

    return read_live(root, lambda source: scan_host(source, overlay))


def scan_host(source: "Source", overlay: StrPath | None, *, health: bool = True) -> Host:
    from carto.host.builder import build
    from carto.probes.scan import scan

    return _as_the_site_says(build(_with_overlay(scan(source, health=health), overlay)))


def load(path: StrPath, *, overlay: StrPath | None = None) -> Host:
    """A saved machine, from any input of docs/formats.md.

    `overlay` is an NCCL topology file with the PCI switches and locality that a guest hides.
    """
    return _as_the_site_says(_load(path, overlay))


def load_hosts(path: StrPath) -> dict[str, Host]:
    """The hosts of one NCCL file, by host_hash. One without a hash is named after the file."""
    from carto.formats.host.nccl import reader as nccl
    from carto.host.builder import build

    with error_context(path):
        hosts = nccl.read_hosts(_nccl_root(path, MAX_FILE_BYTES, "a file of several hosts"))
        built = {name: build(inventory) for name, inventory in hosts.items()}
    stem = printable(os.path.splitext(os.path.basename(path))[0])
    return {name or stem: _as_the_site_says(host) for name, host in built.items()}


def _as_the_site_says(host: Host) -> Host:
    if not site.has_roles():
        return host
    stated = Host.from_graph(site.with_site_roles(host.graph()))
    # Only the records that the probes made say which file failed, and how.
    records = {str(warning): warning for warning in host.warning_records}
    stated.warning_records = [records.get(str(w), w) for w in stated.warning_records]
    return stated


def _load(path: StrPath, overlay: StrPath | None) -> Host:
    with error_context(path):
        found = _scan(path) if os.path.isdir(path) else _read_file(path)
        if isinstance(found, Host):
            if overlay is not None:
                raise BadInput(
                    "this is a finished graph, which an overlay cannot change; overlay the "
                    "machine itself, a capture of it, or its hwloc or NCCL XML"
                )
            return found
    from carto.host.builder import build

    inventory = _with_overlay(found, overlay)
    with error_context(path):
        return build(inventory)


def _read_file(path: StrPath) -> Inventory | Host:
    from carto.formats.host import recognition

    data = read_bytes(path, MAX_FILE_BYTES)
    if recognition.may_be_tar(data):
        try:
            return _scan_archive(path, data)
        except BadInput:
            if recognition.is_tar(data):
                raise
    text = decode(data)
    first = _first_character(text)
    if first == "<":
        return _read_xml(text)
    if first != OTHER_TEXT and first in READERS:
        return READERS[first].read(text)
    from carto.formats.host import carto_file

    if stray := carto_file.first_stray_line(text):
        number, line = stray
        kind = recognition.likely_kind(data) or f"other text, as it begins {quoted(line, 40)}"
        raise BadInput(f"line {number}: this seems to be {kind}; {_ACCEPTED}")
    return READERS[OTHER_TEXT].read(text)


def _read_xml(text: str) -> Inventory | Host:
    from carto.formats.host import xml_tree

    root = xml_tree.parse(text)
    if reader := READERS.get(f"<{root.tag}>"):
        return reader.read(root)
    raise BadInput(f"line {root.line}: this seems to be {_xml_kind(root)}; {_ACCEPTED}")


def _scan(path: StrPath) -> Inventory:
    from carto.probes.scan import scan
    from carto.probes.source.saved import open_capture

    return scan(open_capture(os.fspath(path)))


def _scan_archive(path: StrPath, data: bytes) -> Inventory:
    if os.path.isfile(path):
        return _scan(path)
    from tempfile import NamedTemporaryFile

    with NamedTemporaryFile() as copy:  # a pipe can be read only once
        copy.write(data)
        copy.flush()
        return _scan(copy.name)


def _with_overlay(inventory: Inventory, path: StrPath | None) -> Inventory:
    if path is None:
        return inventory
    from carto.formats.host.nccl import reader as nccl
    from carto.host.overlay import overlaid

    with error_context(path):
        return overlaid(inventory, nccl.read(_nccl_root(path, MAX_OVERLAY_BYTES, "an overlay")))


def _nccl_root(path: StrPath, limit: int, what: str) -> "Element":
    from carto.formats.host import xml_tree

    text = decode(read_bytes(path, limit))
    root = xml_tree.parse(text) if _first_character(text) == "<" else None
    if root is None or root.tag != "system":
        kind = _xml_kind(root) if root else "no XML"
        raise BadInput(f"{what} must be an NCCL topology, but this seems to be {kind}")
    return root


def _first_character(text: str) -> str:
    return match[0] if (match := re.search(r"\S", text)) else ""


def _xml_kind(root: "Element") -> str:
    from carto.formats.host.recognition import XML_KINDS

    return XML_KINDS.get(root.tag) or f"XML whose top element is {quoted(root.tag)}"


def load_expected(path: str) -> Host:
    """A saved machine to compare others with."""
    from carto.host.check.expected import refuse_empty

    host = load(path)
    with error_context(path):
        return refuse_empty(host)
