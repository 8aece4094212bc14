"""One leaf for each host, on a fabric where a host may have a cable to several.

A network is a set of switches that are connected. `attached` gives each host's switches.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping

from msgspec import Struct

from carto.graph.names import natural


class Leaf(Struct, frozen=True):
    """Switches with mostly the same hosts, as a rack's rails have. The first has the most."""

    switches: list[str]
    hosts: list[str]


def connected_hosts(
    attached: Mapping[str, set[str]], network_of: Mapping[str, int]
) -> list[list[str]]:
    """Splits the hosts into sets in which every two share a network, as hosts do not forward."""
    alike: dict[frozenset[int], list[str]] = defaultdict(list)
    for host, switches in attached.items():
        alike[frozenset(network_of[name] for name in switches)].append(host)
    parts: list[list[frozenset[int]]] = []
    parts_on: dict[int, set[int]] = defaultdict(set)
    for networks in sorted(alike, key=lambda key: (-len(alike[key]), -len(key), sorted(key))):
        near = sorted({number for network in networks for number in parts_on[network]})
        fitting = (number for number in near if all(networks & other for other in parts[number]))
        if (chosen := next(fitting, len(parts))) == len(parts):
            parts.append([])
        parts[chosen].append(networks)
        for network in networks:
            parts_on[network].add(chosen)
    return [[host for networks in part for host in alike[networks]] for part in parts]


def one_leaf_each(
    attached: Mapping[str, set[str]], levels: Mapping[str, int], network_of: Mapping[str, int]
) -> list[Leaf]:
    """Each host goes to the leaf that has most of its switches, so a lost rail does not move it.

    On a tie the network with more hosts wins, and then the smaller leaf: a storage switch that
    has every host says nothing about which are near.
    """
    sets = list(map(frozenset, attached.values()))  # hosts with the same switches go together
    lowest: dict[frozenset[str], list[str]] = {}
    network_hosts = Counter[int]()
    for switches, count in Counter(sets).items():
        level = min(levels[name] for name in switches)
        lowest[switches] = [name for name in switches if levels[name] == level]
        network_hosts.update({network_of[name]: count for name in switches})
    hosts_on: dict[str, list[str]] = defaultdict(list)
    for host, switches in zip(attached, sets, strict=True):
        for name in lowest[switches]:
            hosts_on[name].append(host)
    leaf_of = _join_rails(hosts_on)
    leaves = {name: Leaf([], []) for name in sorted(set(leaf_of.values()), key=natural)}
    for name, first in leaf_of.items():
        leaves[first].switches.append(name)
    preferred = sorted(leaves, key=lambda n: (-network_hosts[network_of[n]], len(hosts_on[n])))
    rank = {name: index for index, name in enumerate(preferred)}
    chosen: dict[frozenset[str], Leaf] = {}
    for switches, own in lowest.items():
        votes = Counter(leaf_of[name] for name in own)
        chosen[switches] = leaves[min(votes, key=lambda name: (-votes[name], rank[name]))]
    for host, switches in zip(attached, sets, strict=True):
        chosen[switches].hosts.append(host)
    return [leaf for leaf in leaves.values() if leaf.hosts]


def _join_rails(hosts_on: Mapping[str, list[str]]) -> dict[str, str]:
    """Maps each switch to the first of its leaf: a fuller one, over half of whose hosts it has."""
    leaf_of: dict[str, str] = {}
    firsts: dict[str, list[str]] = defaultdict(list)  # each host's switches that started a leaf
    for name in sorted(hosts_on, key=lambda name: (-len(hosts_on[name]), natural(name))):
        shared = Counter(first for host in hosts_on[name] for first in firsts[host])
        alike = [first for first, hosts in shared.items() if 2 * hosts > len(hosts_on[first])]
        leaf_of[name] = min(alike, key=lambda first: (-shared[first], first), default=name)
        if not alike:
            for host in hosts_on[name]:
                firsts[host].append(name)
    return leaf_of
