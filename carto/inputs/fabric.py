"""From files, or a torus's size, to a Fabric."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod

from carto import hostlist
from carto.budget import Budget
from carto.errors import BadInput
from carto.fabric.cabling import Cabling, host_torus
from carto.fabric.fabric import Fabric
from carto.fabric.merge import merge
from carto.fabric.switched import SwitchedFabric
from carto.fabric.torus import NumberedTorus, TorusFabric
from carto.files import StrPath, decode, error_context, read_bytes
from carto.formats.fabric import ibnetdiscover, topology_conf, topology_yaml

MAX_FILE_BYTES = 256 << 20
MAX_LINES = 1 << 23
MAX_INCLUDES = 1000


def load_fabric(*sources: StrPath) -> Fabric:
    """One fabric from Slurm's topology.conf or topology.yaml, ibnetdiscover output or `torus:4x4`.

    Several sources are joined at the hosts that they share. `topology.yaml#name` picks one of the
    topologies in that file.
    """
    if not sources:
        raise BadInput("name at least one fabric file")
    distinct = dict.fromkeys(os.fspath(source) for source in sources)
    cabling = merge([_read(source, _Files()) for source in distinct])
    if not cabling.tori:
        return SwitchedFabric(cabling)
    return NumberedTorus(cabling) if cabling.tori[0].hosts is None else TorusFabric(cabling)


class _Files:
    """Reads a file and those that it includes, which share its limits."""

    def __init__(self) -> None:
        self._includes = Budget(MAX_INCLUDES, "there are more than {} includes")
        self._bytes = Budget(MAX_FILE_BYTES, "the files have more than {} bytes")
        self._lines = Budget(MAX_LINES, "there are more than {} lines")

    def include(self, path: str) -> str:
        self._includes.spend(1)
        return self.read(path)

    def read(self, path: str) -> str:
        self._bytes.spend(len(data := read_bytes(path, MAX_FILE_BYTES)))
        if b"\0" in data:
            raise BadInput("it is not UTF-8 text: it holds NUL bytes")
        self._lines.spend((text := decode(data)).count("\n"))
        return text


def _read(source: str, files: _Files) -> Cabling:
    with error_context(source):
        if source.lower().startswith("torus:"):
            return _torus(source)
        path, topology = source, None
        if "#" in source and not os.path.exists(source):
            path, _, topology = source.rpartition("#")
        text = files.read(path)
        if ibnetdiscover.recognises(text) and not topology:
            with _without_collections():
                cabling = ibnetdiscover.read(text)
        elif topology_yaml.recognises(text) or path.lower().endswith((".yaml", ".yml")):
            cabling = topology_yaml.read(text, topology)
        elif topology:
            raise BadInput("only a topology.yaml has topologies to choose from with #")
        else:
            cabling = topology_conf.read(_conf_lines(files, path, text))
        if not (cabling.nodes or cabling.host_names()):
            raise BadInput("it names no host and no switch")
        return cabling


@contextmanager
def _without_collections() -> Iterator[None]:
    """A dump makes no cycles, and the collector would walk its long lists again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _torus(source: str) -> Cabling:
    """torus:4x4x8, or with the names of its hosts torus:4x4x8:n[001-128]."""
    _, size, *named = source.split(":", 2)
    words = [word.strip() for word in size.lower().split("x")]
    if not all(word.isdecimal() and len(word) < 20 and int(word) for word in words):
        raise BadInput("a torus is written as its lengths, each at least 1: torus:4x4x8")
    dims = list(map(int, words))
    if not named:
        return Cabling(tori=[host_torus("torus", dims, None)])
    hosts = hostlist.expand(named[0])
    found = host_torus("torus", dims, [(name, cell) for cell, name in enumerate(hosts)])
    if len(hosts) != prod(dims):
        raise BadInput(f"the list names {len(hosts):,} hosts for {prod(dims):,} places")
    return Cabling(tori=[found])


def _conf_lines(files: _Files, path: str, text: str) -> Iterator[topology_conf.Line]:
    """With each Include replaced by its file. As in Slurm, paths start from the first's folder."""
    stack = [(os.path.realpath(path), topology_conf.lines(text))]
    while stack:
        for location, line in stack[-1][1]:
            if (name := topology_conf.included(line)) is None:
                yield location, line
                continue
            with error_context(f"{location}: {name}"):
                if "\0" in name:
                    raise BadInput("a path cannot hold a NUL byte")
                inner = os.path.join(os.path.dirname(path), name)
                if (real := os.path.realpath(inner)) in dict(stack):
                    raise BadInput("the file includes itself")
                stack.append((real, topology_conf.lines(files.include(inner), f"{name}, ")))
            break
        else:
            stack.pop()
