"""Telling archives from text, and naming the kinds of file that people give by mistake."""

import io
import re
from importlib import import_module
from typing import IO, cast

_COMPRESSED = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma"}  # the module for each
_FOR_FABRIC = ", which belongs after --fabric"
_SIGNATURES = {
    rb"\A(\xff\xfe|\xfe\xff)": "UTF-16 text, which must be saved as UTF-8",
    rb"\APK\x03\x04": "a zip archive",
    rb"\A\x28\xb5\x2f\xfd": "compressed with zstd, which must be undone first",
    rb"\A(\x1f\x8b|BZh|\xfd7zXZ)": "compressed but no tar archive, so it must be unpacked first",
    rb"\0": "binary",
    rb"(?im)^[ \t]*(SwitchName|BlockName|BlockSizes)=": f"a Slurm topology.conf{_FOR_FABRIC}",
    rb"(?m)^[ -]*topology:": f"a Slurm topology.yaml{_FOR_FABRIC}",
    rb"(?m)^(vendid=|DR path|(Switch|Ca)\s+\d|(SW|CA) +\d)": f"ibnetdiscover output{_FOR_FABRIC}",
    rb"(?i)Name=gpu|AutoDetect=": "a gres.conf",
    rb"GPU0.*CPU Affinity": "output of nvidia-smi topo",
    rb"(?m)^Machine( \(|$)": "hwloc's text output, where `lstopo machine.xml` writes XML",
    rb"(?m)^(strict )?(di)?graph\b": "a Graphviz file",
    rb"\A(\xef\xbb\xbf)?\s*\[": "a JSON list",
}
XML_KINDS = {
    "topology": "hwloc XML",
    "graphs": "an NCCL graph file (NCCL_GRAPH_FILE), which holds no topology",
    "topologydiff": "a difference between two hwloc topologies",
    "graphml": "GraphML, which carto writes but does not read",
    "html": "a web page",
}


def unpacked(file: IO[bytes]) -> IO[bytes]:
    """The file's content, whether it is compressed or not."""
    head = file.read(8)
    file.seek(0)
    for magic, module in _COMPRESSED.items():
        if head.startswith(magic):
            return cast(IO[bytes], import_module(module).open(file))
    return file


def may_be_tar(data: bytes) -> bool:
    """Unpacks nothing, since bzip2's first bytes cost as much as a whole block."""
    return data.startswith(tuple(_COMPRESSED)) or is_tar(data)


def is_tar(data: bytes) -> bool:
    try:
        return unpacked(io.BytesIO(data)).read(512)[257:262] == b"ustar"
    except Exception:  # each kind of compression has its own errors
        return True  # the archive's reader says how it is damaged


def likely_kind(data: bytes) -> str | None:
    head = data[:16384]
    return next((kind for pattern, kind in _SIGNATURES.items() if re.search(pattern, head)), None)
