import pytest

import carto
from carto import BadInput, TooLarge
from carto.hostlist import expand

TREE = """\
SwitchName=a Nodes=n[1-2]
SwitchName=b Nodes=n[3-4]
SwitchName=top Switches=a,b
"""
YAML = """\
- topology: rings
  ring:
    rings:
      - {ring: r1, nodes: "n[1-6]"}
      - {ring: r2, nodes: "n[7-8]"}
- topology: switches
  cluster_default: true
  tree:
    switches:
      - switch: top
        children: a,b
        nodes:
      - switch: a
        nodes: n[1-2]
      - switch: b
        nodes: [n3, n4]
- topology: racks
  block:
    block_sizes: [2, 4]
    blocks:
      - {block: b1, nodes: "n[1-2]"}
      - {block: b2, nodes: "n[3-4]"}
      - {block: b3, nodes: "n[5-6]"}
- topology: plain
  flat: true
- topology: cube
  torus3d:
    toruses:
      - name: t
        dims: {x: 4, y: 2, z: 2}
        nodes: n[1-16]
- topology: parts
  torus3d:
    toruses:
      - name: t
        dims: {x: 8, y: 2, z: 1}
        regions:
          - &region {anchor: {x: 0, y: 0, z: 0}, dims: {x: 2, y: 2, z: 1}, nodes: "n[1-4]"}
          - {<<: *region, anchor: {x: 4}, nodes: "n[5-8]"}
"""


@pytest.mark.parametrize(
    "text",
    [
        TREE.replace("\n", "\r\n"),
        "\ufeff" + TREE,
        TREE.replace("SwitchName", "switchname").replace("Nodes", "NODES"),
        TREE.replace("=", " = ").replace("\n", "  # why\n\n\t"),
        TREE.replace(" Nodes", " \\\n  Nodes").replace("a,b", "a,\\\nb"),
        TREE.replace("n[1-2]", '"n1,n2,n1" LinkSpeed=100').rstrip(),
        YAML,
    ],
)
def test_every_spelling_gives_the_same_tree(load, text):
    fabric = load(text)
    route = fabric.distance("n1", "n4")
    assert (route.path, route.bandwidth_gbps) == (["n1", "a", "top", "b", "n4"], None)
    assert set(fabric.links) == set(load(TREE).links)
    assert [fabric.find_node(name).details.level for name in ("a", "top")] == [0, 1]


def test_a_host_under_two_leaves_does_not_join_them(load):
    fabric = load("SwitchName=a Nodes=n1,both\nSwitchName=b Nodes=n2,both")
    assert fabric.counts() == {"host": 3, "switch": 2}
    assert fabric.hops("both", ["n1", "n2"]) == [2, 2]
    assert fabric.distance("n1", "n2").distance is None


def test_a_switch_may_have_the_name_of_a_host(load):
    assert load("SwitchName=n1 Nodes=n[1-2]").distance("n1", "n2").path == ["n1", "n1@switch", "n2"]


@pytest.mark.parametrize(
    ("sizes", "hops"),
    [("2", [2, 4, 4]), ("2,4", [2, 4, 6]), ("2,8", [2, 4, 4]), ("2,8,4,4", [2, 4, 6])],
)
def test_blocks_are_joined_by_their_sizes_and_then_all_together(load, sizes, hops):
    blocks = "".join(f"BlockName=b{i} Nodes=n[{2 * i}-{2 * i + 1}]\n" for i in range(4))
    assert load(f"{blocks}BlockSizes={sizes}").hops("n0", ["n1", "n2", "n7"]) == hops


def test_the_default_sizes_double_up_to_sixteen_blocks(load):
    fabric = load("".join(f"BlockName=b{i} Nodes=n{i}a,n{i}b\n" for i in range(64)))
    others = ["n0b", "n1a", "n2a", "n4a", "n8a", "n16a", "n63a"]
    assert fabric.hops("n0a", others) == [2, 4, 6, 8, 10, 12, 12]


def test_a_job_larger_than_every_size_takes_whole_racks(load):
    racks = "".join(f"BlockName=r{i} Nodes=r{i}n[1-6]\n" for i in range(3))
    fabric = load(f"{racks}BlockSizes=6")
    assert fabric.check() == []
    assert fabric.select(12, "r0n[1-6],r1n[1-5],r2n[1-6]") == expand("r[0,2]n[1-6]")


SHOWN_TREE = """\
SwitchName=a Level=0 LinkSpeed=1 Nodes=n[1-2]
SwitchName=b Level=0 LinkSpeed=1 Nodes=n[3-4]
SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-4] Switches=a,b
"""
SHOWN_BLOCKS = "".join(
    f"BlockName=b{i} BlockIndex={i} Nodes=n[{2 * i + 1}-{2 * i + 2}] BlockSize=2\n"
    for i in range(4)
)
SHOWN_PAIRS = """\
AggregatedBlock=b[0-1] BlockIndex=4 Nodes=n[1-4] BlockSize=4
AggregatedBlock=b[2-3] BlockIndex=5 Nodes=n[5-8] BlockSize=4
"""
SHOWN_YAML = """\
%YAML 1.1
---
- topology: racks
  cluster_default: true
  block:
    block_sizes: []
    blocks:
    - block: b0
      nodes: n[1-2]
    - block: b1
      nodes: n[3-4]
    - block: b2
      nodes: n[5-8]
  flat: false
  ring: {}
  torus3d: {}
  tree: {}
...
"""


def test_the_tree_that_scontrol_shows(load):
    assert set(load(SHOWN_TREE).links) == set(load(TREE).links)


@pytest.mark.parametrize(
    ("text", "hops"),
    [
        (SHOWN_BLOCKS + SHOWN_PAIRS, [2, 4, 6]),
        (SHOWN_BLOCKS, [2, 4, 4]),
        (SHOWN_BLOCKS.replace(" BlockSize=2", ""), [2, 4, 4]),
        ("RingName=r Nodes=n[1-8] RingSize=8", [1, 2, 1]),
        (SHOWN_YAML, [2, 4, 6]),
        (SHOWN_YAML.replace("flat: false", "flat: {}"), [2, 4, 6]),
    ],
    ids=["two sizes", "one size", "before 24.11", "ring", "topoconf", "later topoconf"],
)
def test_what_else_scontrol_shows(load, text, hops):
    assert load(text).hops("n1", ["n2", "n3", "n8"]) == hops


def test_rings_in_a_conf(load):
    assert load("RingName=r Nodes=n[1-5]").distance("n1", "n4").path == ["n1", "n5", "n4"]


@pytest.mark.parametrize(
    ("name", "hops"),
    [
        ("rings", {"n2": 1, "n4": 3, "n6": 1, "n7": None}),
        ("racks", {"n2": 2, "n3": 4, "n5": 6}),
        ("plain", {"n2": 2, "n16": 2}),
        ("cube", {"n2": 1, "n4": 1, "n5": 1, "n15": 4}),
        ("parts", {"n3": 1, "n5": 4, "n8": 4}),
    ],
)
def test_each_kind_of_yaml_topology(save, name, hops):
    assert carto.load_fabric(f"{save(YAML)}#{name}").hops("n1", hops) == list(hops.values())


def test_yaml_keeps_names_that_look_like_other_values(load):
    fabric = load("- topology: t\n  tree:\n    switches: [{switch: no, nodes: [010, 1e3]}]")
    assert fabric.distance("010", "1e3").path == ["010", "no", "1e3"]


def test_include(tmp_path):
    (tmp_path / "main").write_text("Include leaves\nSwitchName=top Switches=a,b")
    (tmp_path / "leaves").write_text(TREE.rpartition("SwitchName")[0])
    assert carto.load_fabric(tmp_path / "main").distance("n1", "n3").distance == 4
    (tmp_path / "leaves").write_text("\ninclude main")
    with pytest.raises(BadInput, match="leaves, line 2: main: the file includes itself"):
        carto.load_fabric(tmp_path / "main")


def torus(fields):
    one = f"{{name: t, dims: {{x: 2, y: 1, z: 1}}, {fields}}}"
    return f"- topology: t\n  torus3d: {{toruses: [{one}]}}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "defines no switch"),
        ("#BlockName=b Nodes=n1\nBlockSizes=2", "outside its comments"),
        ("hello", "line 1: expected SwitchName="),
        ("\0\0", "not UTF-8"),
        ("\nSwitchName=a Node=n1", "line 2: unknown key 'Node'"),
        ("SwitchName=a Nodes=n1 nodes=n2", "given twice"),
        ("SwitchName=a[1-2] Nodes=n1", "expected one name"),
        ("SwitchName=a Nodes=n[1-", "line 1: .* unmatched bracket"),
        (TREE + "SwitchName=a Nodes=n9", r"line 4: 'a' is already defined \(line 1\)"),
        ("SwitchName=a Switches=b", "child switch 'b' is not defined"),
        ("SwitchName=a Switches=b\nSwitchName=b Switches=a", "cycle"),
        (TREE + "BlockName=b Nodes=n1", "cannot be mixed"),
        ("BlockName=b Nodes=n1\nBlockSizes=2,6", "power of two"),
        ("RingName=a Nodes=n1,n2\nRingName=b Nodes=n1", "on both 'a' and 'b'"),
        ("TorusName=t Dims=2x2x2 Nodes=n[1-8]", "line 1: .* use `scontrol show topoconf`"),
        ("Include nowhere", "line 1: nowhere: No such file"),
        ("---\n- topology: [", "line .*not YAML"),
        ("- topology: t\n  flat: true", "nothing in the file names a host"),
        ("- topology: t\n  mesh: {}", "exactly one of tree"),
        ("- topology: t\n  tree: {switches: [{switch: s, node: n1}]}", "unknown field `node`"),
        ("- topology: t\n  tree: {switches: [{switch: s, nodes: a, nodes: b}]}", "'nodes' twice"),
        ("--- !!python/object/apply:os.getcwd []", "defines no topology"),
        (torus('nodes: "n[1-3]"'), "3 hosts do not fit in 2 places"),
        (torus("regions: [{anchor: {x: 2}, dims: {x: 1, y: 1, z: 1}}]"), "does not fit"),
        (torus("nodes: [a, a]"), "listed twice"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(load, text, cause):
    with pytest.raises(BadInput, match=cause):
        load(text)


def test_an_unknown_topology_lists_the_others(save):
    with pytest.raises(BadInput, match="it has 'rings', 'switches'"):
        carto.load_fabric(f"{save(YAML)}#ring")


@pytest.mark.parametrize(
    "text",
    [
        "SwitchName=a Nodes=n[0-99999999999]",
        "".join(f"SwitchName=s{i} Nodes=n[1-999999]\n" for i in range(1000)),
        "---\n" + "[" * 100,
        "---\n- &a0 [x]\n" + "".join(f"- &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(20)),
        "---\n&a [" + "*a," * 1000 + "]",
        f"---\n- &a {'x' * 100_000}\n- [{'*a,' * 10_000}]",
    ],
    ids=["range", "ranges", "nesting", "aliases", "loop", "long alias"],
)
def test_a_file_that_would_explode_is_refused(load, text):
    with pytest.raises(TooLarge, match="limit"):
        load(text)
