"""The exported topology.conf, by the rules of Slurm's tree plugin."""

import random
from itertools import combinations

import pytest

import carto
from carto.formats.fabric.topology_conf import write
from carto.hostlist import expand
from tests.support.fabrics import Dump, fat_tree, tree_conf
from tests.support.serving import carto_command


def exported(fabric):
    return [line for line in write(fabric.hierarchy()).splitlines() if not line.startswith("#")]


def test_rails_make_one_leaf_and_parallel_spines_one_switch(load):
    assert exported(load(fat_tree(leaves=2, rails=4, spines=3).text())) == [
        "SwitchName=leaf1r0 Nodes=n[1-4]",
        "SwitchName=leaf2r0 Nodes=n[5-8]",
        "SwitchName=spine1 Switches=leaf1r0,leaf2r0",
    ]


@pytest.mark.parametrize("planes", [1, 4])
def test_a_lost_or_misplaced_cable_leaves_a_host_with_its_rack(load, planes):
    dump = Dump()
    for host in range(8):
        for rail in range(4):
            rack = 1 if (host, rail) == (1, 0) else host // 4
            if (host, rail) not in [(0, 1), (5, 0), (6, 1)]:
                dump.adapter(f"n{host} mlx5_{rail}", f"rack{rack}rail{rail}")
    for rack in range(2):
        for rail in range(4):
            dump.link(f"rack{rack}rail{rail}", f"spine{rail % planes}")
    *leaves, top = load(dump.text()).hierarchy().switches
    assert [leaf.hosts for leaf in leaves] == ["n[0-3]", "n[4-7]"]
    assert expand(top.switches) == [leaf.name for leaf in leaves]


def test_a_storage_switch_with_every_host_does_not_hide_the_leaves(load):
    dump = fat_tree(leaves=3)
    for host in range(1, 13):
        dump.adapter(f"n{host} mlx5_9", "a-storage")
    assert exported(load(dump.text())) == exported(load(fat_tree(leaves=3).text()))


def test_one_top_switch_has_every_host_though_spines_lack_cables(load):
    dump = Dump()
    for leaf in range(3):
        dump.adapter(f"n{leaf} mlx5_0", f"leaf{leaf}")
        for spine in {0, 1, 2} - {leaf}:
            dump.link(f"leaf{leaf}", f"spine{spine}")
    assert exported(load(dump.text()))[3:] == ["SwitchName=spine0 Switches=leaf[0-2]"]


def test_hosts_without_a_common_network_get_no_common_switch(load):
    fabric = load("SwitchName=a Nodes=a[1-2],both[1-5]\nSwitchName=b Nodes=b1,both[1-5]")
    assert [leaf.hosts for leaf in fabric.hierarchy().switches] == ["a[1-2],both[1-5]", "b1"]


def test_a_tree_stays_as_it_is(load):
    assert sorted(exported(load(tree_conf(2, 3, 4)))) == sorted(tree_conf(2, 3, 4).splitlines())


@pytest.mark.parametrize("seed", range(60))
def test_any_cabling_gives_trees_of_hosts_that_reach_each_other(load, seed):
    chance, dump = random.Random(seed), Dump()
    switches = [f"s{number}" for number in range(chance.randint(3, 12))]
    hosts = [f"n{number}" for number in range(chance.randint(2, 20))]
    for host in hosts:
        for rail, name in enumerate(chance.sample(switches, chance.randint(1, 3))):
            dump.adapter(f"{host} mlx5_{rail}", name)
    for _ in range(chance.randint(0, 16)):
        dump.link(*chance.sample([*switches, "x", "y", "z"], 2))
    fabric = load(dump.text())
    lines = fabric.hierarchy().switches
    children = [child for line in lines for child in expand(line.switches or "")]
    assert sorted(host for line in lines for host in expand(line.hosts or "")) == sorted(hosts)
    assert len(children) == len(set(children))
    tree = load(write(fabric.hierarchy()))
    pairs = list(combinations(hosts, 2))
    real = {pair for pair in pairs if fabric.distance(*pair).distance}
    written = {pair for pair in pairs if tree.distance(*pair).distance}
    assert written <= real
    assert written == real or len(real) < len(pairs)


def two_leaves_by_ports():
    """As `ibnetdiscover --ports` orders it: the last node found first, and ports downwards."""
    dump = Dump()
    dump.adapter("n0 mlx5_0", "near")
    dump.link("near", "far")
    for host in 1, 2, 3:
        dump.adapter(f"n{host} mlx5_0", "far")
    return "".join(reversed(dump.ports_text().splitlines(keepends=True)))


def two_leaves_by_records():
    """As `ibnetdiscover` orders it: the switches before the adapters."""
    header, *records = fat_tree(leaves=2, hosts=2).text().strip().split("\n\n")
    return "\n\n".join([header, *sorted(records, reverse=True)]) + "\n"


@pytest.mark.parametrize("written", [two_leaves_by_records, two_leaves_by_ports])
def test_no_cut_of_a_dump_changes_the_export_unnoticed(load, written):
    text = written()
    whole = exported(load(text))
    last_line = text.rstrip().rindex("\n")
    for end in range(len(text)):
        try:
            lines = exported(load(text[:end]))
        except carto.CartoError:
            continue
        assert end > last_line
        assert lines == whole


def test_a_refused_export_keeps_the_old_file(save):
    dump = save("".join(two_leaves_by_ports().splitlines(keepends=True)[:3]))
    target = save("old")
    done = carto_command("fabric", "export", "--fabric", dump, "-o", target)
    assert (done.exit_code, target.read_text()) == (1, "old")
    assert "cut short: it lacks lines of far" in done.output
    assert "incomplete-dump" in carto_command("fabric", "check", "--fabric", dump).output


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
    others = "SwitchName=leaf1 Nodes=x\nSwitchName=leaf1_2 Nodes=y"
    assert write(load(dump.text(), others).hierarchy()).splitlines()[1:] == [
        "# Adapters left out because they name no host: 1",
        "SwitchName=leaf1_1 Nodes=n[1-2]",
        "SwitchName=leaf2 Nodes=n[3-4]",
        "SwitchName=spine1-hosts Nodes=manager",
        "SwitchName=spine1 Switches=leaf1_1,leaf2,spine1-hosts",
        "SwitchName=edge-a Nodes=a",
        "SwitchName=edge-b Nodes=b",
        "SwitchName=edge-a-group Switches=edge-a,edge-b",
        "SwitchName=leaf1_2 Nodes=x",
        "SwitchName=leaf1_2_2 Nodes=y",
    ]


def test_a_torus_has_no_tree():
    with pytest.raises(carto.Infeasible, match="no switches"):
        carto.load_fabric("torus:2x2").hierarchy()
