"""Hosts that are read together come out as each does when it is read alone."""

import json
import random

import msgspec
import pytest

import carto
from carto.cluster.cluster import Unreadable
from carto.formats.cluster import alike_graphs
from carto.formats.cluster.alike_graphs import AlikeGraphs
from carto.host.compare.identity import split
from carto.host.host import HostGraph
from tests.support.clusters import individual

STYLES = {
    "carto": msgspec.json.encode,
    "python": lambda graph: json.dumps(graph).encode(),
    "jq -S": lambda graph: json.dumps(graph, indent=2, sort_keys=True).encode() + b"\n",
    "windows": lambda graph: json.dumps(graph, indent="\t").replace("\n", "\r\n").encode(),
}


def plain(graph, number):
    return json.loads(msgspec.json.encode(individual(graph, number)))


def of_type(graph, type, chance):
    return chance.choice([node for node in graph["nodes"] if node["type"] == type])


def nest(graph, _):
    """The usual lists come first, but in a field that carto passes over."""
    usual = dict(graph)
    graph.clear()
    graph.update(before=usual, **usual | {"links": usual["links"][1:]})


EDITS = [
    lambda g, c: None,
    lambda g, c: of_type(g, "cpu", c).update(usable=False),
    lambda g, c: of_type(g, "socket", c)["details"].update(model="another"),
    lambda g, c: of_type(g, "pci", c)["details"].update(aer={"fatal": 3}),
    lambda g, c: of_type(g, "pci", c)["details"].update(lost=True),
    lambda g, c: of_type(g, "gpu", c)["details"]["link"].update(width=2),
    lambda g, c: of_type(g, "infiniband", c)["details"].update(link_errors={"link_downed": 9}),
    lambda g, c: of_type(g, "infiniband", c).update(usable=False),
    lambda g, c: of_type(g, "memory", c)["details"].update(bytes=c.choice([-1, 1 << 30, 1 << 70])),
    lambda g, c: of_type(g, "ethernet", c).update(name=c.choice(g["nodes"])["name"]),
    lambda g, c: g["nodes"].pop(c.randrange(len(g["nodes"]))),
    lambda g, c: g["links"].pop(c.randrange(len(g["links"]))),
    lambda g, c: c.choice(g["links"]).update(weight=c.choice([-1, 7, "7"])),
    lambda g, c: g["nodes"].insert(c.randrange(len(g["nodes"])), c.choice(g["nodes"])),
    lambda g, c: g.update(hostname=c.choice(["nodes", "links"])),
    lambda g, c: g.update(free_form=True),
    lambda g, c: g.update(format=2),
    lambda g, c: g.update(warnings=["unreadable: sys/class/net"], nvlink_domain="rack"),
    nest,
]


def damaged(data, chance):
    at = chance.randrange(len(data))
    return chance.choice([data[:at], data[:at] + b"\xff" + data[at:], data[:at] + data[at + 1 :]])


def facts(entry):
    if isinstance(entry, Unreadable):
        return entry
    # Alike hosts share their findings, in the names of the first.
    findings = [(finding.severity, finding.code) for finding in entry.findings]
    own = entry.ports, entry.guids, entry.uuids, entry.attachments, entry.stands_apart
    return entry.hardware.id, findings, own, entry.host().graph()


@pytest.mark.parametrize("style", STYLES)
def test_no_fault_hides_among_alike_hosts(kinds, tmp_path, monkeypatch, style):
    chance, listed = random.Random(style), []
    for number, edit in enumerate([EDITS[0]] * 2 + EDITS + [None] * 6):
        graph = plain(kinds["server"], number)
        if edit:
            edit(graph, chance)
        data = STYLES[style](graph)
        listed.append(f"n{number}.json")
        (tmp_path / listed[-1]).write_bytes(data if edit else damaged(data, chance))
    monkeypatch.setattr("os.listdir", lambda _: listed)
    quick = carto.load_cluster(tmp_path)
    monkeypatch.setattr(alike_graphs, "MAX_KNOWN", 0)
    slow = carto.load_cluster(tmp_path)
    assert slow.unreadable
    assert len({record.hardware for record in slow.records}) > 5
    assert list(map(facts, quick.entries.values())) == list(map(facts, slow.entries.values()))


@pytest.mark.parametrize("style", STYLES)
def test_the_shortcut_is_taken_and_splits_alike(kinds, style):
    graphs, shortcuts = AlikeGraphs(), 0
    for number, kind in enumerate(["server", "close", "far"] * 3):
        data = STYLES[style](plain(kinds[kind], number))
        graph, known = graphs.decode(data)
        assert graph == msgspec.json.decode(data, type=HostGraph)
        assert split(graph, known) == split(graph)
        shortcuts += known is not None
    assert shortcuts >= 6
