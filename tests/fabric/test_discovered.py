"""ibnetdiscover's output, and several subnets as one fabric."""

import pytest

from carto import BadInput
from tests.support.fabrics import Dump, fat_tree

both_syntaxes = pytest.mark.parametrize("written", [Dump.text, Dump.ports_text])


def names(fabric, type="host"):
    return [node.name for node in fabric.nodes(type)]


def port_guid(adapter, port=1):
    return f"0x{adapter[1] + port:016x}"


@both_syntaxes
def test_a_fat_tree(load, written):
    fabric = load("ibwarn: [7] timed out\n" + written(fat_tree(rails=2, cables=3)))
    assert fabric.counts() == {"host": 16, "switch": 10}
    assert fabric.hops("n1", ["n1", "n2", "n5"]) == [0, 2, 4]
    assert fabric.distance("n1", "n16").bandwidth_gbps == 200
    assert fabric.distance("leaf1r0", "leaf2r0").bandwidth_gbps == 600
    assert fabric.distance("leaf1r0", "leaf1r1").path[1].startswith("spine")
    assert fabric.find_node("n3 mlx5_1").name == fabric.find_node("N3.example").name == "n3"


@both_syntaxes
def test_only_a_name_merges_adapters(load, written):
    dump = Dump()
    nameless = [
        *["MT4129 ConnectX7   Mellanox Technologies", "localhost HCA-1", "ubuntu mlx5_0"] * 2,
        *["localhost.localdomain HCA-2", "", "HCA-1", "QLogic Infiniband HCA", "a;b[1] HCA-1"],
    ]
    named = ["n1 HCA-1", "n1.example HCA-2", "n2.a mlx5_0", "n2.b mlx5_0", "nvidia mlx5_0"]
    for description in [*nameless, *named, "Mellanox Technologies Aggregation Node"]:
        dump.adapter(description, "leaf")
    hosts = names(fabric := load(written(dump)))
    assert hosts[:4] == ["n1", "n2.a", "n2.b", "nvidia"]
    assert [name[:2] for name in hosts[4:]] == ["H-"] * len(nameless)
    assert fabric.select(4) == hosts[:4]
    assert [finding.code for finding in fabric.check()] == ["shared-name", "nameless-adapters"]
    assert fabric.find_host("n2") is None
    assert fabric.find_host("n2.c") is None


@both_syntaxes
def test_switch_names(load, written):
    dump = Dump()
    for name in "MF0;a:MQM9701/U1", "MF0;b:CS7500/L01/U1", "MF0;c:X/U1", "c", "Voltaire # 40":
        dump.adapter("n1", name)
    found = names(fabric := load(written(dump)), "switch")
    assert [name[:2] for name in found[:3]] == ["S-"] * 3
    assert found[3:] == ["a", "b-L01-U1"]
    assert fabric.find_node("Voltaire # 40").type == "switch"


@both_syntaxes
@pytest.mark.parametrize(
    ("rate", "gbps"), [("4xQDR", 40), ("4xFDR10", 40), ("2xNDR", 200), ("4x???", None)]
)
def test_rates(load, written, rate, gbps):
    dump = Dump()
    dump.adapter("n1 mlx5_0", "leaf 4xXDR", rate=rate)
    assert load(written(dump)).distances("n1")[0].bandwidth_gbps == gbps


def test_a_selection_names_hosts_as_the_scheduler_does(load):
    dump = Dump()
    first = dump.adapter("N1.example.com mlx5_0", "leaf")
    dump.adapter("N2.example.com mlx5_0", "leaf")
    fabric = load(dump.text())
    assert fabric.select(2, "n[1-2]") == ["n1", "n2"]
    assert fabric.select(2) == ["N1", "N2"]  # as in the export
    assert fabric.select(1, port_guid(first)) == ["N1"]


def test_between_adapters(load):
    dump = Dump()
    fast, slow = dump.adapter("a mlx5_0", "r0"), dump.adapter("a mlx5_1", "r1", rate="4xEDR")
    dual, cut = dump.adapter("b mlx5_0", "r0", "r1"), dump.adapter("b mlx5_1", "apart")
    dump.cable(left := dump.adapter("a mlx5_2"), right := dump.adapter("c mlx5_0"))
    dump.link("r0", "r1", rate="4xNDR")
    fabric = load(dump.text())

    def between(*ends):
        ports = (e if isinstance(e, str) else fabric.find_adapter(port_guid(*e)) for e in ends)
        route = fabric.between(*ports)
        return route.distance, route.bandwidth_gbps

    assert between([fast], [dual, 1]) == between("a", "b") == (2, 200)
    assert between([fast], [dual, 2]) == (3, 200)
    assert between([slow], "b") == between("b", [slow]) == (2, 100)
    assert between([fast], [slow]) == (3, 100)
    assert between([fast], [fast]) == (0, None)
    assert between([left], [right]) == between([right], "a") == (1, 200)
    assert between([fast], [cut]) == between([left], "b") == between([fast], "c") == (None, None)
    assert fabric.find_adapter(port_guid(fast, 0)).peer == "r0"
    assert fabric.find_adapter(port_guid(dual, 0)) is None
    assert fabric.find_host("a", [port_guid(dual, 0)]).name == "b"
    assert fabric.find_host("a", ["0x0000000099999999"]).name == "a"


def test_subnets_meet_at_hosts_and_keep_their_switches_apart(load):
    one, two = Dump(0x1000), Dump(0x2000)
    for dump, hosts in (one, ["a", "both"]), (two, ["BOTH.example", "b"]):
        for name in hosts:
            dump.adapter(f"{name} mlx5_0", "leaf")
    fabric = load(one.text(), two.ports_text(), "SwitchName=leaf Nodes=b,c")
    assert names(fabric) == ["a", "both", "b", "c"]
    assert names(fabric, "switch") == ["leaf@1", "leaf@2", "leaf@3"]
    assert fabric.hops("both", ["a", "b", "c"]) == [2, 2, None]
    assert fabric.distance("a", "b").distance is None
    assert len(fabric.find_node("both").details.guids) == 3
    with pytest.raises(BadInput, match="ambiguous"):
        fabric.find_node("leaf")


def test_two_dumps_of_one_subnet_add_nothing(load):
    dump = fat_tree(cables=2)
    nameless = dump.adapter("localhost HCA-1", "leaf1")
    twice = load(dump.ports_text(), dump.text())
    assert twice.counts() == load(dump.text()).counts()
    assert twice.distance("leaf1", "spine1").bandwidth_gbps == 400
    assert twice.find_adapter(port_guid(nameless)).peer == "leaf1"


def test_the_grouped_listing_and_routers(load):
    fabric = load(
        'Chassis 1 (guid 0x1)\nSwitch 24 "S-01" # "s" base port 0 lid 1 lmc 0\n'
        '[1][ext 6] "H-10"[1](11) # "n1 HCA-1" lid 2 4xDDR s=2 w=2\n'
        '[2][ext 5] "R-20"[1](21) # "gateway" lid 3 4xDDR\n'
    )
    assert [(n.name, n.bandwidth_gbps) for n in fabric.distances("s")] == [("n1", 20)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('Ca 1 "H-10" # "n1 HCA-1"', "lists no cable"),
        ('Switch 8 "S-01" # "a"\n[1] "S-02"[1] # "b" lid 2 4xEDR', "cut short: .* S-0+2"),
        ("ibwarn: [9] mad_rpc_open_port: can't open UMAD port", "the scan failed"),
        ('Ca 1 "H-10" # "n1"\n[1](11) "S-00', "line 2: not as ibnetdiscover"),
        ("CA 1 1 0x11 4x EDR - SW 2 1 0x20 ( 'n1' - 'le", "line 1: not as ibnetdiscover"),
    ],
)
def test_a_broken_dump_is_refused_with_its_cause(load, text, cause):
    with pytest.raises(BadInput, match=cause):
        load(text)
