"""From this machine, or from a path, to a Host."""

import os

from carto.files import StrPath, decode, naming, read_bytes
from carto.formats import graph_json, hwloc, xml_tree
from carto.formats.nccl import reader
from carto.host.build import build
from carto.host.host import Host
from carto.probes.scan import scan
from carto.probes.source.saved import open_capture

MAX_FILE_BYTES = 256 << 20


def discover(root: StrPath | None = None, *, overlay: StrPath | None = None) -> Host:
    """The running machine. `root` holds its `sys/`: by default /host if that has one, else /."""
    from carto.probes.live.machine import scan_live

    return build(scan_live(root))


def load(path: StrPath, *, overlay: StrPath | None = None) -> Host:
    """A saved machine: carto's JSON, a directory that holds `sys/`, or a tar archive of one."""
    with naming(path):
        text = decode(read_bytes(path, MAX_FILE_BYTES)) if os.path.isfile(path) else ""
        if text.lstrip().startswith("{"):
            return graph_json.read(text)
        if text.lstrip().startswith("<"):
            root = xml_tree.parse(text)
            return build(hwloc.read(root) if root.tag == "topology" else reader.read(root))
        return build(scan(open_capture(os.fspath(path))))
