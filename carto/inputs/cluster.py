"""From a folder of saved graphs, or from one graph's bytes, to a cluster's records."""

import logging
import os
import re
import stat
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime

import msgspec

from carto.cluster.cluster import STOPPED, Cluster, Entry, Unreadable
from carto.cluster.heartbeats import behind_most
from carto.cluster.records import HardwareRegistry, Record
from carto.errors import BadInput, CartoError
from carto.files import StrPath, decode, error_context, printable, read_bytes, stamp
from carto.formats.cluster.alike_graphs import AlikeGraphs
from carto.formats.host import graph_json, packed_graph
from carto.host.host import HostGraph
from carto.inputs.host import MAX_FILE_BYTES, load, load_hosts
from carto.inputs.site import with_site_roles
from carto.probes.source.batch import Batch
from carto.probes.source.deadline import STALLED
from carto.words import some

STALE_AFTER_S = 86400

_ENDING = re.compile(r"\.(json|xml|carto|tar|tgz|txz|tar\.\w{2,3})$", re.IGNORECASE)
# Files that describe no host: editors' backups, half-written temporary files, notes, and
# copies. Those are called `n01 (1)` or `n01 copy`, and no host's name has such characters.
_NO_HOST = re.compile(
    r"[.#].*|.*~|.*\.(swp|bak|old|orig|new|part|lock|md|log)|.*\.(tmp|partial)(\.\w+)?"
    r"|.*\.(json|xml)[._-](?!(json|xml)$).*|tmp\w{8}|tmp\.\w+|4913|readme(\.\w+)?"
    r"|.*[\s()].*|.*\.sync-conflict-.*|thumbs\.db|desktop\.ini",
    re.IGNORECASE | re.DOTALL,
)

Stamp = tuple[str, int, int, int, int]  # a file's name, inode, size, and times of change
Files = tuple[Stamp, ...]  # those that describe one host

log = logging.getLogger("carto")


def load_cluster(folder: StrPath, *, stale_after: float | None = None) -> Cluster:
    """The hosts of a folder that holds one saved machine for each, named after it.

    It may also be one file in which NCCL dumped the hosts of an NVLink domain.

    A host is stale if its file is over `stale_after` seconds old; 0 means never. By default it is
    stale if its file is a day older than most, so that a folder saved long ago is still of use.
    """
    reader = hosts_reader(folder)
    reader.refresh()
    return reader.cluster(stale_after)


def hosts_reader(path: StrPath, timeout_s: float | None = None) -> "HostsFolder":
    is_dump = os.fspath(path).lower().endswith(".xml") and not os.path.isdir(path)
    return (NcclDump if is_dump else HostsFolder)(path, timeout_s)


class HostsFolder:
    """Reads each file once, and again only after it was written.

    With a timeout, a file that hangs is left behind, and `error` names it.
    """

    def __init__(self, path: StrPath, timeout_s: float | None = None) -> None:
        self._path = os.fspath(path)
        self._registry, self._graphs = HardwareRegistry(), AlikeGraphs()
        self._folder_stamps = Batch(_folder_stamp, timeout_s)
        self._listings = Batch(_listing, timeout_s)
        self._file_stamps = Batch(self._stamp, timeout_s)
        self._reads = Batch(self._read, timeout_s)
        self._files: dict[str, Files] = {}  # as they were when each entry was read
        self._listed_at: tuple[int, ...] | None = None
        self._identity: tuple[int, ...] = ()  # of the folder that the entries came from
        self.listed = False
        self.entries: dict[str, Entry] = {}
        self.error: str | None = None

    def refresh(self) -> bool:
        """Return whether any entry changed. If listing the folder fails, the entries stay."""
        self._listed_at = self._folder_stamps.results([self._path]).get(self._path)
        listing = self._listings.results([self._path]).get(self._path)
        if listing is None:
            self.error = printable(f"{self._path}: {STALLED}")
            return False
        if listing == [] and self.entries and self._identify() != self._identity:
            listing = BadInput(f"{self._path}: an empty folder took its place; is it mounted?")
        if isinstance(listing, BadInput):
            self.error = printable(str(listing))
            raise listing
        # Stamps are taken before reading, so that a later write is not missed.
        files, hung = self._files_by_host(listing)
        kept = files.keys() | map(_host_name, hung)
        entries = {name: entry for name, entry in self.entries.items() if name in kept}
        written = {name: found for name, found in files.items() if found != self._files.get(name)}
        read = self._reads.results(written.values())
        self._graphs = AlikeGraphs()  # a server need not keep what that has learnt
        for name, found in written.items():
            if found in read:
                entries[name] = read[found]
            else:  # its last record is known to be out of date
                hung.append(found[0][0])
                entries.pop(name, None)
                del files[name]
        for file in hung:
            name, cause = _host_name(file), f"{os.path.join(self._path, file)}: {STALLED}"
            entries.setdefault(name, Unreadable(name, printable(cause)))
        self.error = (
            printable(f"{self._path}: {STALLED} for {some(sorted(hung))}") if hung else None
        )
        changed, self.entries, self._files = entries != self.entries, entries, files
        self.listed, self._identity = True, (self._listed_at or ())[:2]
        return changed

    def cluster(self, stale_after: float | None) -> Cluster:
        """The hosts as of the last refresh. `stale_after` is that of `load_cluster`."""
        records = [entry for entry in self.entries.values() if isinstance(entry, Record)]
        written = {record.name: record.updated.timestamp() for record in records}
        if stale_after is None:
            stale = {name for name, lag in behind_most(written).items() if lag > STALE_AFTER_S}
            cause = "its file is over a day older than most"
        else:
            # A file that is dated next year would otherwise pass for fresh until then.
            now = time.time()
            stale = {name for name, at in written.items() if 0 < stale_after < abs(now - at)}
            cause = f"its file was not written in the last {stale_after:,.0f} s"
        reason = f"{STOPPED}: {cause}; export it again, or set --stale-after"
        return Cluster(self.entries, stale=stale, stale_reason=reason, error=self.error)

    def listing_changed(self) -> bool:
        """Whether a file was added, removed or renamed since the last refresh. Costs one stat."""
        return self._folder_stamps.results([self._path]).get(self._path) != self._listed_at

    def invalidate(self, *, only_unreadable: bool) -> None:
        """Make the next refresh read files again, even if they seem unchanged."""
        for name, entry in self.entries.items():
            if isinstance(entry, Unreadable) or not only_unreadable:
                self._files.pop(name, None)

    def _identify(self) -> tuple[int, ...]:
        return self._folder_stamps.results([self._path]).get(self._path, ())[:2]

    def _files_by_host(self, listing: list[str]) -> tuple[dict[str, Files], list[str]]:
        """Also the files that did not answer."""
        stamps, files = self._file_stamps.results(listing), defaultdict[str, Files](tuple)
        for file, found in stamps.items():
            if found:
                files[_host_name(file)] += (found,)
        return files, [file for file in listing if file not in stamps]

    def _stamp(self, file: str) -> Stamp | None:
        """None for what is no file."""
        try:
            found = os.stat(f"{self._path}/{file}")
        except FileNotFoundError:
            return None
        except OSError:  # reading it will tell why
            return file, 0, 0, 0, 0
        return (file, *stamp(found)) if stat.S_ISREG(found.st_mode) else None

    def _read(self, stamps: Files) -> Entry:
        name = _host_name(stamps[0][0])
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
                    return _json_record(self._registry, self._graphs, name, data, updated)
            graph = load(path).graph()
            with error_context(path):
                return self._registry.record(name, graph, updated)

        return entry_of(name, read)


class NcclDump(HostsFolder):
    """Its hosts have no names, so each is called by its host_hash."""

    def refresh(self) -> bool:
        stamped = self._folder_stamps.results([self._path]).get(self._path)
        if stamped is None:
            self.error = printable(f"{self._path}: {STALLED}")
        if stamped is None or (self.listed and stamped == self._listed_at):
            return False
        try:
            graphs = {name: host.graph() for name, host in load_hosts(self._path).items()}
        except CartoError as error:
            self.error = printable(str(error))
            raise
        updated = datetime.fromtimestamp(stamped[-1] // 10**9 if stamped else 0, UTC)
        self.entries = {n: self._registry.record(n, graph, updated) for n, graph in graphs.items()}
        self.listed, self._listed_at, self.error = True, stamped, None
        return True


def _host_name(file: str) -> str:
    return printable(_ENDING.sub("", file))


def _listing(folder: str) -> list[str] | BadInput:
    try:
        return [file for file in os.listdir(folder) if not _NO_HOST.fullmatch(file)]
    except OSError as error:
        advice = "; a file must be NCCL's dump, named *.xml" * isinstance(error, NotADirectoryError)
        return BadInput(f"{folder}: {error.strerror}{advice}")


def _folder_stamp(folder: str) -> tuple[int, ...]:
    try:
        found = os.stat(folder)
    except OSError:
        return ()
    return found.st_dev, found.st_ino, found.st_mtime_ns


def _json_record(
    registry: HardwareRegistry, graphs: AlikeGraphs, name: str, data: bytes, updated: datetime
) -> Record:
    """Checking a graph takes longer than decoding it, so only new hardware is checked."""

    def checked() -> HostGraph:
        return graph_json.read(decode(data)).graph()

    try:
        graph, known = graphs.decode(data)
    except (ValueError, RecursionError):  # the full reader is more lenient, and says where
        return registry.record(name, with_site_roles(checked()), updated)
    return registry.record(name, with_site_roles(graph), updated, checked, known)


def packed_record(registry: HardwareRegistry, name: str, text: str, updated: datetime) -> Record:
    graph = with_site_roles(packed_graph.unpack(text))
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
