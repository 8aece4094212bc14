"""Each host's leaf and spine, as labels. They are the switches of the exported topology.conf."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from carto.cluster.cluster import Cluster
from carto.cluster.crossing import on_fabric
from carto.cluster.names import DOMAIN, label_value
from carto.fabric.fabric import Fabric
from carto.fabric.hierarchy import TreeSwitch
from carto.fabric.host_names import HostNames
from carto.graph.names import natural
from carto.hostlist import expand

LEAF, SPINE = f"{DOMAIN}/leaf", f"{DOMAIN}/spine"

Labels = Mapping[str, str | None]  # None stands for a label that a Node should not have
NOWHERE: Labels = {LEAF: None, SPINE: None}


class Places:
    """Raises Infeasible for a fabric that has no tree."""

    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        lines = fabric.hierarchy().switches
        levels, domains = fabric.cabling.switch_levels(), fabric.cabling.nvlink_switches()
        self._levels = {name: level for name, level in levels.items() if name not in domains}
        self._present = set(map(label_value, self._levels))
        self._parents = {child: line for line in lines for child in expand(line.switches or "")}
        self._above: dict[str, set[str]] = defaultdict(set)
        for link in fabric.links:
            if self._levels.get(link.target, -1) > self._levels.get(link.source, len(levels)):
                self._above[link.source].add(link.target)
        self._hosts: dict[str, Labels] = {}
        for line in lines:
            if line.hosts:
                self._hosts |= dict.fromkeys(expand(line.hosts), self._place(line))
        self._spellings = HostNames(dict.fromkeys(self._hosts, ()))

    def labels(self, cluster: Cluster, current: Mapping[str, Labels]) -> dict[str, Labels]:
        """What each Node should have, given what each has. A GUID counts before a name."""
        records = [record for record in cluster.records if record.name in current]
        found = on_fabric(cluster, self._fabric, records)
        hosts = {record.name: host for record, host in zip(records, found, strict=True)}
        wanted = {node: self._of(hosts.get(node) or node) for node in current}
        if not self._fabric.cabling.adapters:  # a file of Slurm's lists dead switches too
            return wanted
        kept = {key: self._kept(key, wanted, current) for key in NOWHERE}
        return {
            node: {key: kept[key].get(value, value) for key, value in labels.items()}
            for node, labels in wanted.items()
        }

    def _of(self, host: str) -> Labels:
        fitting = [host] if host in self._hosts else self._spellings.fitting(host)
        return self._hosts[fitting[0]] if len(fitting) == 1 else NOWHERE

    def _place(self, leaf: TreeSwitch) -> Labels:
        """Spines with one leaf below them have no line in the export, but do give a label."""
        above = {name for member in leaf.members for name in self._above.get(member, ())}
        line = self._parents.get(leaf.name)
        while line and above.isdisjoint(line.members):
            line = self._parents.get(line.name)
        return {
            LEAF: self._value(leaf.members),
            SPINE: self._value(line.members if line else above),
        }

    def _value(self, switches: Iterable[str]) -> str | None:
        first = min(filter(self._levels.__contains__, switches), key=natural, default=None)
        return first and label_value(first)

    def _kept(
        self, key: str, wanted: Mapping[str, Labels], current: Mapping[str, Labels]
    ) -> dict[str | None, str | None]:
        """A group keeps its value when the switch that it is named after dies. No two share one."""
        pairs = Counter((labels[key], current[node].get(key)) for node, labels in wanted.items())
        kept: dict[str | None, str | None] = {}
        decided, taken = set(), set()
        for new, old in sorted(pairs, key=lambda pair: (-pairs[pair], str(pair))):
            if new and old and new not in decided:
                decided.add(new)
                if old not in self._present and old not in taken:
                    kept[new] = old
                    taken.add(old)
        return kept
