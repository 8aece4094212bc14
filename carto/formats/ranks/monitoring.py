"""Open MPI's monitoring output, read as the bytes that each rank sent to each other.

E lines count the program's messages and I lines the library's own, which carry the collectives.
C lines count the collectives again, as if they were sent directly, so they are left out.
S lines count what a rank put into another's window, and R lines what it fetched from there.
"""

import re
from collections import Counter, defaultdict
from itertools import accumulate

from carto.errors import BadInput
from carto.mapping.request import check_graph_size
from carto.process.graph import ProcessGraphSpec
from carto.words import some

_FIRST, _LAST = "# POINT TO POINT", "# COLLECTIVES"  # all that is counted stands between these
# mpirun merges the ranks' output in pieces, so a record may start anywhere in a line.
_RECORD = re.compile(
    r"(?:(?P<kind>[EISRC])[ \t]+(?P<rank>[0-9]{1,9})[ \t]+(?P<peer>[0-9]{1,9})"
    r"|(?:O2A|A2O|A2A)[ \t]+(?P<member>[0-9]{1,9}|-1))"
    r"[ \t]+(?P<bytes>[0-9]{1,20}) bytes(?:[ \t]+[0-9]+ msgs sent)?|msgs sent"
)
_WORLD = re.compile(r"MPI_COMM_WORLD\s+procs: ([0-9,]+)")
_TAG = re.compile(r"([0-9]{1,9}\]<std(?:out|err)>):")
_TAG_START = re.compile(r"(?:\[[^][\n]*\])?\[[^][\n]*,$")
_ADVICE = "have each rank write a file, with --mca pml_monitoring_enable_output 3"

_Pair = tuple[int, int]


def recognises(text: str) -> bool:
    return bool(re.search(r"POINT TO POINT|\]<std(?:out|err)>:|bytes[ \t]+[0-9]+ msgs sent", text))


class Monitored:
    """The output of one run, added a file at a time."""

    def __init__(self) -> None:
        self.size = 0  # of MPI_COMM_WORLD, as far as it shows
        self._bytes: dict[str, dict[_Pair, int]] = {kind: {} for kind in "EISR"}
        self._complete: set[int] = set()

    def add_file(self, text: str, rank: int) -> None:
        """The file that one rank wrote."""
        last = text.rstrip().rpartition("\n")[2]
        if _LAST not in text or not (last == _LAST or re.match(r"A2A\s.* msgs sent$", last)):
            raise BadInput("it is cut short, or is not Open MPI's monitoring output")
        if others := self._add(text) - {rank}:
            raise BadInput(f"it holds the output of rank {min(others)}, not {rank}")
        self.size = max(self.size, rank + 1)
        check_graph_size(self.size, 0)

    def add_all(self, text: str) -> None:
        """All ranks' files end to end, or a log with their output among other text."""
        self._add(text := _untagged(text))
        lost = [str(rank) for rank in range(self.size) if rank not in self._complete]
        # Without headings, these are chosen lines, as from grep.
        if _FIRST in text and lost and ("A2A" in text or text.count(_LAST) < self.size):
            raise BadInput(
                f"of {self.size:,} ranks, the output of {some(lost)} is missing or cut short",
                advice="give all ranks' files, as their folder or their prefix",
            )

    def graph(self) -> ProcessGraphSpec:
        sent = Counter(self._bytes["E"])
        sent.update(self._bytes["I"])
        one_sided = Counter(self._bytes["S"])
        one_sided.update({(peer, rank): n for (rank, peer), n in self._bytes["R"].items()})
        # osc/pt2pt sends one-sided data as messages, which E and I have then counted.
        if any(count > sent[pair] for pair, count in one_sided.items()):
            sent.update(one_sided)
        if not (pairs := sorted(+sent)):
            raise BadInput("it records no bytes between ranks")
        degrees = Counter(rank for rank, _ in pairs)
        index = list(accumulate(degrees[rank] for rank in range(self.size)))
        return ProcessGraphSpec(index, [peer for _, peer in pairs], [sent[pair] for pair in pairs])

    def _add(self, text: str) -> set[int]:
        """Gives the ranks whose records these are."""
        ranks = set()
        for record in _RECORD.finditer(text):
            kind, own, other, member, count = record.groups()
            if count is None:
                cause = f"line {_line(record)}: a record is damaged, or mixed with other output"
                raise BadInput(cause, advice=_ADVICE)
            if (rank := int(own or member)) < 0:
                continue
            ranks.add(rank)
            self.size = max(self.size, rank + 1, int(other or 0) + 1)
            if kind not in self._bytes:
                self._complete.add(rank)
            elif (pair := (rank, int(other))) in self._bytes[kind]:
                raise BadInput(
                    f"line {_line(record)}: rank {rank} reports on rank {other} a second time",
                    advice="give the output of one run, once",
                )
            elif rank != pair[1]:
                self._bytes[kind][pair] = int(count)
        members = max(_WORLD.findall(text), key=len, default="").split(",")
        in_order = next((i for i, word in enumerate(members) if word != str(i)), len(members))
        self.size = max(self.size, in_order)
        check_graph_size(self.size, sum(map(len, self._bytes.values())))
        return ranks


def _untagged(text: str) -> str:
    """Puts each rank's pieces together again, by the tags of `mpirun --tag-output`."""
    pieces, streams = _TAG.split(text), defaultdict(list)
    if all(piece.startswith(" ") for piece in pieces[2::2]):  # as Open MPI 5 writes them
        pieces[2::2] = [piece[1:] for piece in pieces[2::2]]
    for tag, piece in zip(["", *pieces[1::2]], pieces[::2], strict=True):
        start = _TAG_START.search(piece, max(len(piece) - 200, 0))
        streams[tag].append(piece[: start.start()] if start else piece)
    return "\n".join(map("".join, streams.values()))


def _line(record: re.Match[str]) -> int:
    return record.string.count("\n", 0, record.start()) + 1
