import random

import pytest

import carto
from carto.cpuset import parse_list
from carto.mapping import Hosts
from tests.mapping import reference
from tests.support.fabrics import Dump
from tests.support.machines import Machine
from tests.support.shared import EXAMPLES

FABRIC = carto.load_fabric(EXAMPLES / "topology.conf")


def ring_of_switches(folder):
    """No tree describes it, and some hosts hang off two switches."""
    dump = Dump()
    for i in range(7):
        dump.link(f"s{i}", f"s{(i + 1) % 7}")
        for j in range(i % 3 + 1):
            dump.adapter(f"h{i}x{j} mlx5_0", f"s{i}", *[f"s{(i + 3) % 7}"] * (j == 2))
    (path := folder / "dump").write_text(dump.text())
    return carto.load_fabric(path)


def cables(fabric, hosts, seats):
    return lambda a, b: fabric.distance(hosts[a // seats], hosts[b // seats]).distance


@pytest.mark.parametrize("seed", range(24))
def test_scattered_hosts_in_any_order_cost_their_cables(seed, tmp_path):
    rng = random.Random(seed)
    fabric = [FABRIC, carto.load_fabric("torus:4x3x3"), ring_of_switches(tmp_path)][seed % 3]
    names = [node.name for node in fabric.nodes("host")]
    hosts, seats = rng.sample(names, rng.randint(1, len(names))), rng.randint(1, 5)
    size = rng.randint(1, len(hosts) * seats)
    if seed % 2:
        processes = carto.Cart([size // (side := int(size**0.5)), side], [True, False])
    else:
        entries = [(rng.randrange(size), rng.randrange(size), 1) for _ in range(2 * size)]
        processes = reference.graph(size, entries)
    mapping = carto.map_ranks(processes, Hosts(hosts, seats), fabric=fabric, packed=seed > 17)

    assert (mapping.hosts, mapping.ranks_per_host) == (hosts, seats)
    assert len(set(mapping.slots)) == processes.size
    assert max(mapping.slots) < (processes.size if seed > 17 else len(hosts) * seats)
    apart = cables(fabric, hosts, seats)
    assert mapping.cost == pytest.approx(reference.cost(processes, apart, mapping.slots))
    in_order = reference.cost(processes, apart, range(processes.size))
    assert mapping.cost <= mapping.identity_cost == pytest.approx(in_order)


def test_a_job_that_fits_under_one_switch_goes_there():
    mapping = carto.map_ranks(carto.Cart([3]), Hosts("n01,n05,n13,n06,n09,n07"), fabric=FABRIC)
    assert {mapping.hosts[slot] for slot in mapping.slots} == {"n05", "n06", "n07"}


def test_a_block_of_a_torus_is_filled_as_a_box_even_across_its_seam():
    hosts = [f"node{x % 40 + 40 * y}" for x in range(-32, 4) for y in range(5, 35)]
    random.Random(0).shuffle(hosts)
    fabric = carto.load_fabric("torus:40x40")
    assert carto.map_ranks(carto.Cart([30, 36]), Hosts(hosts), fabric=fabric).cost == 1


@pytest.mark.parametrize("fabric", ["tree", "torus"])
def test_a_host_graph_takes_the_mapping_down_to_caches(fabric, tmp_path):
    host = carto.load(Machine(tmp_path, sockets=2, nodes=2, cores=4, l3_cores=2).root)
    fabric = FABRIC if fabric == "tree" else carto.load_fabric("torus:4")
    hosts = [node.name for node in fabric.nodes("host")][:4]
    cart = carto.Cart([8, 8], [True, True])
    mapping = carto.map_ranks(cart, Hosts(hosts, 16), fabric=fabric, host=host)

    assert mapping.cpus == [rank.cpus for rank in carto.plan(host, 16).ranks]

    def apart(a, b):
        first, second = (s // 16 * 16 + min(parse_list(mapping.cpus[s % 16])) for s in (a, b))
        inside = sum(first // cores != second // cores for cores in (8, 4, 2))
        return cables(fabric, hosts, 16)(a, b) + inside / 10

    assert mapping.cost == pytest.approx(reference.cost(cart, apart, mapping.slots))
    squares = 1 / 4 * apart(0, 16) + 1 / 8 * 0.3 + 1 / 8 * 0.2 + 1 / 4 * 0.1
    assert mapping.cost <= squares * 1.01 < mapping.identity_cost


def test_hosts_that_cannot_reach_each_other_are_named(tmp_path):
    (path := tmp_path / "conf").write_text("SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n3\n")
    with pytest.raises(carto.Infeasible, match="no path between 'n1' and 'n3'"):
        carto.map_ranks(carto.Cart([3]), Hosts("n[1-3]"), fabric=carto.load_fabric(path))


def test_hosts_are_spelt_as_the_launcher_knows_them(tmp_path):
    dump = Dump()
    dump.adapter("N1.example.com mlx5_0", "leaf"), dump.adapter("N2.example.com mlx5_0", "leaf")
    (tmp_path / "dump").write_text(dump.text())
    fabric = carto.load_fabric(tmp_path / "dump")
    assert carto.map_ranks(carto.Cart([2]), Hosts("n[1-2]"), fabric=fabric).hosts == ["n1", "n2"]
    with pytest.raises(carto.BadInput, match="more than once"):
        carto.map_ranks(carto.Cart([2]), Hosts("n1,N1.example.com"), fabric=fabric)
