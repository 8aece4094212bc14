"""From a folder of saved graphs, or from one graph's bytes, to a cluster's records."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime

import msgspec

from carto.cluster.cluster import Cluster, Entry, Unreadable
from carto.cluster.records import HardwareRegistry, Record
from carto.errors import CartoError
from carto.files import StrPath, decode, error_context, printable, read_bytes, stamp
from carto.formats.host import graph_json, packed_graph
from carto.host.host import HostGraph
from carto.inputs.host import MAX_FILE_BYTES, load

_ENDING = re.compile(r"\.(json|xml|carto|tar|tgz|txz|tar\.\w{2,3})$", re.IGNORECASE)
# Files that describe no host: editors' backups, half-written temporary files, and notes.
_NO_HOST = re.compile(
    r"[.#].*|.*~|.*\.(swp|bak|old|orig|new|part|lock|md|log)|.*\.(tmp|partial)(\.\w+)?"
    r"|.*\.(json|xml)[._-](?!(json|xml)$).*|tmp\w{8}|tmp\.\w+|4913|readme(\.\w+)?",
    re.IGNORECASE | re.DOTALL,
)
_GRAPH = msgspec.json.Decoder(HostGraph)

Stamp = tuple[str, int, int, int, int]  # a file's name, inode, size, and times of change

log = logging.getLogger("carto")


def load_cluster(folder: StrPath) -> Cluster:
    """The hosts of a folder that holds one saved machine for each, named after it."""
    reader = HostsFolder(folder)
    reader.refresh()
    return Cluster(reader.entries)


class HostsFolder:
    """Reads each file once, and again only after it was written."""

    def __init__(self, path: StrPath) -> None:
        self._path = os.fspath(path)
        self._registry = HardwareRegistry()
        self._stamps: dict[str, list[Stamp]] = {}
        self._listed_at: tuple[int, ...] = ()
        self.entries: dict[str, Entry] = {}

    def refresh(self) -> bool:
        """Return whether any entry changed. If listing the folder fails, the entries stay."""
        self._listed_at = self._folder_stamp()
        with error_context(self._path):
            stamps = self._list()  # before reading, so that a later write is not missed
        written = [name for name in stamps if stamps[name] != self._stamps.get(name)]
        entries = {name: entry for name, entry in self.entries.items() if name in stamps}
        entries.update((name, self._read(name, stamps[name])) for name in written)
        changed, self.entries, self._stamps = entries != self.entries, entries, stamps
        return changed

    def listing_changed(self) -> bool:
        """Whether a file was added, removed or renamed since the last refresh. Costs one stat."""
        return self._folder_stamp() != self._listed_at

    def invalidate(self, *, only_unreadable: bool) -> None:
        """Make the next refresh read files again, even if they seem unchanged."""
        for name, entry in self.entries.items():
            if isinstance(entry, Unreadable) or not only_unreadable:
                self._stamps.pop(name, None)

    def _folder_stamp(self) -> tuple[int, ...]:
        try:
            found = os.stat(self._path)
        except OSError:
            return ()
        return found.st_ino, found.st_mtime_ns

    def _list(self) -> dict[str, list[Stamp]]:
        stamps = defaultdict(list)
        with os.scandir(self._path) as files:
            for file in files:
                if _NO_HOST.fullmatch(file.name):
                    continue
                try:
                    if not file.is_file():
                        continue
                    found = stamp(file.stat())
                except FileNotFoundError:
                    continue
                except OSError:  # reading it will tell why
                    found = 0, 0, 0, 0
                stamps[printable(_ENDING.sub("", file.name))].append((file.name, *found))
        return stamps

    def _read(self, name: str, stamps: list[Stamp]) -> Entry:
        if len(stamps) > 1:
            files = printable(" and ".join(sorted(file for file, *_ in stamps)))
            return Unreadable(name, f"{files} both describe it; remove one")
        file, _, _, modified_ns, _ = stamps[0]
        path = os.path.join(self._path, file)

        def read() -> Record:
            updated = datetime.fromtimestamp(modified_ns // 10**9, UTC)
            with error_context(path):
                data = read_bytes(path, MAX_FILE_BYTES)
                if data.startswith(b"{"):
                    return _json_record(self._registry, name, data, updated)
            graph = load(path).graph()
            with error_context(path):
                return self._registry.record(name, graph, updated)

        return entry_of(name, read)


def _json_record(registry: HardwareRegistry, name: str, data: bytes, updated: datetime) -> Record:
    """Checking a graph takes longer than decoding it, so only new hardware is checked."""

    def checked() -> HostGraph:
        return graph_json.read(decode(data)).graph()

    try:
        graph = _GRAPH.decode(data)
    except (ValueError, RecursionError):  # the full reader is more lenient, and says where
        return registry.record(name, checked(), updated)
    return registry.record(name, graph, updated, checked)


def packed_record(registry: HardwareRegistry, name: str, text: str, updated: datetime) -> Record:
    graph = packed_graph.unpack(text)
    return registry.record(
        name, graph, updated, lambda: graph_json.read(decode(msgspec.json.encode(graph)))
    )


def entry_of(name: str, read: Callable[[], Record]) -> Entry:
    """Any error makes this one host unreadable, and leaves the rest of the cluster alone."""
    try:
        return read()
    except CartoError as error:
        return Unreadable(name, printable(str(error)))
    except Exception as error:
        log.exception("cannot read the record of %r", name)
        return Unreadable(name, f"internal error: {error!r}")
