import pytest

import carto
from carto.formats.fabric.topology_conf import write
from tests.support.fabrics import Dump, fat_tree, tree_conf


def found(fabric, **options):
    return [(f.severity, f.code, f.node) for f in fabric.check(**options)]


def test_sound_fabrics_have_no_findings(load):
    dump = fat_tree(pods=3, cores=2, rails=2, cables=2)
    assert found(load(dump.text())) == found(load(tree_conf(2, 3, 4))) == []
    dump.adapter("manager mlx5_0", "spine1")
    assert found(load(dump.text())) == []


def test_each_fault_is_named_once(load):
    dump = Dump()
    for leaf in range(1, 7):
        for number in range(leaf * 4, leaf * 4 + 4 - (leaf == 6)):
            rate = {4: "1xHDR", 8: "4xEDR"}.get(number, "4xHDR")
            dump.adapter(f"n{number} mlx5_0", f"leaf{leaf}", rate=rate)
            if number != 12:
                dump.adapter(f"n{number} mlx5_1", "storage")
        dump.link(f"leaf{leaf}", "spine1", cables=1 if leaf == 4 else 2)
        dump.link(f"leaf{leaf}", "spine2", rate="2xHDR" if leaf == 5 else "4xHDR")
    fabric = load(dump.text())
    assert found(fabric, hosts="n[4-28]") == [
        ("error", "absent-hosts", None),
        ("error", "slow-cable", "n4"),
        ("error", "slow-cable", "leaf5"),
        ("error", "missing-uplinks", "leaf4"),
        ("warning", "slow-cable", "n8"),
        ("warning", "few-hosts", "leaf6"),
        ("warning", "missing-adapters", "n12"),
    ]
    absent, _, slow, uplinks, *_ = fabric.check("n[4-28]")
    assert absent.affects == ("n27", "n28")
    assert "leaf5[7] to spine2[5] runs at 2xHDR" in slow.message
    assert "2 of the 3 uplinks that its peers have; 1 of 2 to spine1" in uplinks.message
    assert uplinks.affects == ("n16", "n17", "n18", "n19")


def test_a_dump_without_the_record_of_a_switch(load):
    text = fat_tree().text().partition('\nSwitch\t4 "')[0]
    assert ("error", "incomplete-dump", "spine1") in found(load(text))


def test_separate_trees(load):
    fabric = load("SwitchName=a Nodes=n[1-3]\nSwitchName=b Nodes=n[4-5]")
    assert [(f.code, f.affects) for f in fabric.check()] == [("disconnected", ("n4", "n5"))]


def test_an_export_keeps_every_distance(load):
    fabric = load(fat_tree(pods=2, leaves=2, hosts=2, cores=2, rails=2).text())
    hosts = [node.name for node in fabric.nodes("host")]
    assert load(write(fabric.hierarchy())).spread(hosts) == fabric.spread(hosts)


def test_an_export_holds_only_what_slurm_takes(load):
    dump = fat_tree(leaves=2, hosts=2, spines=1)
    dump.adapter("manager.example mlx5_0", "spine1")
    dump.adapter("localhost HCA-1", "leaf1")
    for name in "ab":
        dump.adapter(f"{name} mlx5_0", f"edge-{name}")
    dump.link("edge-a", "edge-b")
    blocks = "BlockName=leaf1 Nodes=x\nBlockName=leaf1_2 Nodes=y"
    assert write(load(dump.text(), blocks).hierarchy()).splitlines()[1:] == [
        "# Adapters left out because they name no host: 1",
        "SwitchName=edge-a Nodes=a",
        "SwitchName=edge-b Nodes=b",
        "SwitchName=leaf1_1 Nodes=n[1-2]",
        "SwitchName=leaf2 Nodes=n[3-4]",
        "SwitchName=leaf1_2 Nodes=x",
        "SwitchName=leaf1_2_2 Nodes=y",
        "SwitchName=spine1-hosts Nodes=manager",
        "SwitchName=spine1 Switches=leaf1_1,leaf2,spine1-hosts",
        "SwitchName=root Switches=edge-a,edge-b",
    ]


def test_a_torus_has_no_tree():
    with pytest.raises(carto.Infeasible, match="no switches"):
        carto.load_fabric("torus:2x2").hierarchy()
