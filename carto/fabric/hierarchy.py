"""A fabric as Slurm's tree plugin needs it: each host and each switch has one switch above it.

Slurm counts a host once for each leaf that lists it, and then refuses large jobs. Of several top
switches it tries only one for a job that names its hosts, and refuses the job if that one lacks
a host. So rails become one leaf, and parallel spines become one switch.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, count, groupby

from msgspec import Struct

from carto.errors import Infeasible
from carto.fabric.cabling import INCOMPLETE_DUMP, Cable, Cabling
from carto.fabric.host_names import without_domain
from carto.fabric.leaves import Leaf, connected_hosts, one_leaf_each
from carto.fabric.zones import islands
from carto.graph.names import natural
from carto.hostlist import compress

_MAX_NAME = 56  # Slurm takes 64 characters, and a suffix may follow
_NODE_NAME = re.compile(r"""(?!(?:DEFAULT|ALL)$)[^\s,\[\]#="'\\]{1,255}""", re.IGNORECASE)


class TreeSwitch(Struct, frozen=True):
    """One line of a topology.conf. `hosts` and `switches` are host lists, and one is null.

    `members` are the fabric's own switches that the line stands for.
    """

    name: str
    hosts: str | None
    switches: str | None
    members: tuple[str, ...] = ()


class Block(Struct, frozen=True):
    """An NVLink domain. `hosts` is a host list."""

    name: str
    hosts: str


class Hierarchy(Struct, frozen=True):
    """The switches from the leaves up, or else blocks. `notes` are the file's comments.

    The adapters in `left_out` name no host.
    """

    switches: list[TreeSwitch]
    left_out: list[str]
    blocks: list[Block] = []
    block_sizes: list[int] = []
    notes: list[str] = []


def hierarchy(cabling: Cabling) -> Hierarchy:
    _check_exportable(cabling)
    names = {host: name for host, name in slurm_names(cabling).items() if is_node_name(name)}
    levels = cabling.switch_levels()
    neighbors, attached = _connections(cabling.cables, levels.keys(), names)
    if not attached:
        raise Infeasible("no host of this fabric is cabled to a switch")
    networks = islands(neighbors)
    network_of = {name: number for number, network in enumerate(networks) for name in network}
    lines = _Lines()
    for hosts in connected_hosts(attached, network_of):
        leaves = one_leaf_each({host: attached[host] for host in hosts}, levels, network_of)
        used = sorted({network_of[name] for leaf in leaves for name in leaf.switches})
        switches = {name: levels[name] for number in used for name in networks[number]}
        _write_tree(lines, leaves, switches, neighbors)
    return Hierarchy(lines.switches, [name for name in cabling.host_names() if name not in names])


def slurm_names(cabling: Cabling) -> dict[str, str]:
    """Slurm knows a discovered host by its short name."""
    discovered = {adapter.host for adapter in cabling.adapters}
    hosts = cabling.schedulable()
    return short_names(hosts, set(hosts) - discovered)


def short_names(hosts: Sequence[str], as_given: Collection[str] = ()) -> dict[str, str]:
    """Each host's name without its domain, unless two would then be the same."""
    short = {h: h if h in as_given else without_domain(h) for h in hosts}
    return short if len(set(short.values())) == len(hosts) else {name: name for name in hosts}


def is_node_name(name: str) -> bool:
    """Whether Slurm would take it for one node, and not for a list, a keyword or a comment."""
    return name.isprintable() and _NODE_NAME.fullmatch(name) is not None


def _check_exportable(cabling: Cabling) -> None:
    if cabling.tori:
        raise Infeasible("a torus or ring has no switches to write as a tree")
    for finding in cabling.findings:
        if finding.code == INCOMPLETE_DUMP:
            raise Infeasible(finding.message, advice="run ibnetdiscover again before exporting")


def _connections(
    cables: Iterable[Cable], switches: Collection[str], names: Mapping[str, str]
) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """The switches beside each switch, and those of each host under the name that `names` gives."""
    neighbors: dict[str, set[str]] = {name: set() for name in switches}
    attached: dict[str, set[str]] = defaultdict(set)
    for cable in cables:
        for near, far in (cable.one, cable.other), (cable.other, cable.one):
            if near in switches and far in switches:
                neighbors[near].add(far)
            elif near in switches and far in names:
                attached[names[far]].add(near)
    return neighbors, attached


class _Lines:
    """The lines so far. Each switch gets a unique name, without characters that Slurm expands."""

    def __init__(self) -> None:
        self.switches: list[TreeSwitch] = []
        self._taken: set[str] = set()
        self._numbers = count(2)

    def add(
        self,
        wanted: str,
        hosts: Iterable[str] = (),
        switches: Iterable[str] = (),
        members: Iterable[str] = (),
    ) -> str:
        name = base = re.sub(r"[^\w.-]+", "_", wanted, flags=re.ASCII)[:_MAX_NAME]
        while name in self._taken:
            name = f"{base}_{next(self._numbers)}"
        self._taken.add(name)
        below, children = (compress(sorted(n, key=natural)) or None for n in (hosts, switches))
        self.switches.append(TreeSwitch(name, below, children, tuple(sorted(members, key=natural))))
        return name


def _write_tree(
    lines: _Lines, leaves: list[Leaf], levels: Mapping[str, int], neighbors: Mapping[str, set[str]]
) -> None:
    """From the bottom up, each level's switches join the subtrees that they are cabled to."""
    subtrees = _Subtrees(lines)
    for leaf in leaves:
        first = min(leaf.switches, key=natural)  # which is the fullest changes with one lost cable
        subtrees.add_leaf(leaf, f"{first}-hosts" if levels[first] else first)
    upwards = sorted(levels, key=lambda name: (levels[name], natural(name)))
    for level, group in groupby(upwards, levels.__getitem__):
        switches = list(group)
        cables = [(a, b) for a in switches for b in neighbors[a] if levels[b] <= level]
        # Leaves that are cabled to each other have no switch above them to take the name of.
        subtrees.add_level(switches, cables, "" if level else "-group")
    if len(subtrees.tops) > 1:  # separate networks, on which every two of these hosts still meet
        lines.add("root", switches=list(subtrees.tops.values()))


class _Subtrees:
    """The subtrees written so far. One switch of each stands for it, as its key in `tops`."""

    def __init__(self, lines: _Lines) -> None:
        self._lines = lines
        self._towards_key: dict[str, str] = {}
        self.tops: dict[str, str] = {}  # the name on each subtree's highest line

    def add_leaf(self, leaf: Leaf, name: str) -> None:
        self._towards_key |= dict.fromkeys(leaf.switches, leaf.switches[0])
        self.tops[leaf.switches[0]] = self._lines.add(name, leaf.hosts, members=leaf.switches)

    def add_level(self, switches: list[str], cables: list[tuple[str, str]], suffix: str) -> None:
        """Subtrees that the cables connect get a line above them, named after the first switch."""
        touched = set(map(self._key, set(chain.from_iterable(cables))))
        old_tops = {key: self.tops.pop(key) for key in touched if key in self.tops}
        for one, other in cables:
            self._towards_key[self._key(one)] = self._key(other)
        below: dict[str, list[str]] = defaultdict(list)
        for key, top in old_tops.items():
            below[self._key(key)].append(top)
        parallel: dict[str, list[str]] = defaultdict(list)
        for name in switches:
            parallel[self._key(name)].append(name)
        for key, members in parallel.items():
            if len(children := below[key]) > 1:
                self.tops[key] = self._lines.add(members[0] + suffix, (), children, members)
            elif children:
                self.tops[key] = children[0]

    def _key(self, name: str) -> str:
        """Union-find, written out because importing networkx takes longer than most exports."""
        towards = self._towards_key
        while (above := towards.setdefault(name, name)) != name:
            towards[name] = towards.get(above, above)
            name = towards[name]
        return name
