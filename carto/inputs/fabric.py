"""From files, or a torus's size, to a Fabric."""

import os
from collections.abc import Iterator

from carto.errors import BadInput, TooLarge
from carto.fabric.merge import merge
from carto.fabric.network import Fabric
from carto.fabric.wiring import Wiring
from carto.files import StrPath, decode, naming, read_bytes
from carto.formats import topology_conf

MAX_FILE_BYTES = 256 << 20
MAX_INCLUDES = 1000


def load_fabric(*sources: StrPath) -> Fabric:
    """One fabric from Slurm's topology.conf or topology.yaml, ibnetdiscover output or `torus:4x4`.

    Several sources are joined at the hosts that they share.
    """
    if not sources:
        raise BadInput("name at least one fabric file")
    distinct = dict.fromkeys(os.fspath(source) for source in sources)
    return Fabric(merge([_read(source) for source in distinct]))


def _read(source: str) -> Wiring:
    with naming(source):
        return topology_conf.read(_conf_lines(source, decode(read_bytes(source, MAX_FILE_BYTES))))


def _conf_lines(path: str, text: str) -> Iterator[topology_conf.Line]:
    """With each Include replaced by its file. As in Slurm, paths start from the first's folder."""
    stack = [(os.path.realpath(path), topology_conf.lines(text))]
    files, room = 0, MAX_FILE_BYTES - len(text)
    while stack:
        for place, line in stack[-1][1]:
            if (name := topology_conf.included(line)) is None:
                yield place, line
                continue
            with naming(f"{place}: {name}"):
                if "\0" in name:
                    raise BadInput("a path cannot hold a NUL byte")
                inner = os.path.realpath(os.path.join(os.path.dirname(path), name))
                if inner in dict(stack):
                    raise BadInput("the file includes itself")
                if (files := files + 1) > MAX_INCLUDES:
                    raise TooLarge(f"there are more than the limit of {MAX_INCLUDES:,} includes")
                data = read_bytes(inner, room)
            room -= len(data)
            stack.append((inner, topology_conf.lines(decode(data), f"{name}, ")))
            break
        else:
            stack.pop()
