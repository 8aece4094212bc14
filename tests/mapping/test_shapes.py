"""Each host's sockets and caches come from its own record, and are never guessed."""

import json

import msgspec
import pytest

import carto
from carto.cpuset import parse_list
from carto.mapping import Hosts
from carto.queries.map import mapping as query
from carto.queries.snapshot import Snapshot
from tests.mapping import reference
from tests.mapping.test_hosts import FABRIC, cables
from tests.support.machines import Machine
from tests.support.serving import carto_command
from tests.support.shared import EXAMPLES

SHAPES = {"n05": (2, 2), "n01": (1, 8), "n06": (2, 2), "n02": (4, 1)}  # sockets, and their cores
ASK = {"hosts": list(SHAPES), "ranks_per_host": 4, "within_hosts": True}
GRID = {"cart": {"dims": [8, 2]}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    for name, (sockets, cores) in SHAPES.items():
        host = Machine(tmp_path_factory.mktemp(name), sockets=sockets, cores=cores).load()
        (folder / f"{name}.json").write_bytes(msgspec.json.encode(host.graph()))
    return folder


def ask(machine=ASK, processes=GRID, **loaded):
    snapshot = Snapshot(
        loaded_fabric=FABRIC, loaded_host=carto.load(EXAMPLES / "guest.xml"), **loaded
    )
    return query.answer(snapshot, query.parse({"processes": processes, "machine": machine}))


def test_unlike_hosts_each_get_their_own_cpus_and_costs(folder):
    cluster, names, cart = carto.load_cluster(folder), list(SHAPES), carto.Cart([8, 2])
    mapping = ask(loaded_cluster=cluster, live=True)
    plans = [carto.plan(cluster.host(name), 4).ranks for name in names]
    assert [shape.hosts for shape in mapping.shapes] == [["n05", "n06"], ["n01"], ["n02"]]
    assert mapping.shapes[1].cpus == [rank.cpus for rank in plans[1]]
    assert (mapping.cpus, mapping.shapes[0].assumed) == (None, False)

    def socket(slot):
        cpu = min(parse_list(plans[slot // 4][slot % 4].cpus))
        return slot // 4, cpu // SHAPES[names[slot // 4]][1]

    def apart(a, b):
        return cables(FABRIC, names, 4)(a, b) + 0.3 * (socket(a) != socket(b))

    assert mapping.cost == pytest.approx(reference.cost(cart, apart, mapping.slots))
    assert mapping.identity_cost == pytest.approx(reference.cost(cart, apart, range(16)))
    assert query.format("rankfile").render(mapping).splitlines() == [
        f"rank {rank}={names[slot // 4]} slot={plans[slot // 4][slot % 4].slots}"
        for rank, slot in enumerate(mapping.slots)
    ]
    options = f"map --cart 8x2 --hosts {','.join(names)} --ranks-per-host 4 --json".split()
    done = carto_command(*options, "--cluster", folder, "--fabric", EXAMPLES / "topology.conf")
    assert json.loads(done.output) == msgspec.to_builtins(mapping)


def test_a_host_without_a_record_or_with_too_few_cores_is_named(folder):
    cluster = carto.load_cluster(folder)
    with pytest.raises(carto.Infeasible, match="no record of n03, n04"):
        carto.map_ranks(GRID, Hosts("n[01-04]", 4), fabric=FABRIC, host=cluster)
    with pytest.raises(carto.Infeasible, match=r"^n02: 8 ranks"):
        carto.map_ranks(GRID, Hosts("n[01-02]", 8), fabric=FABRIC, host=cluster)


def test_the_answering_machine_stands_for_the_hosts_only_if_told_so():
    small, one = ASK | {"ranks_per_host": 1}, {"cart": {"dims": [1]}}
    with pytest.raises(carto.Infeasible, match="hosts_alike") as refusal:
        ask(small, one, live=True)
    assert refusal.value.code == "unknown-shape"
    with pytest.raises(carto.CartoError, match="not known yet"):
        ask(small, one, cluster_awaited="it is being read")
    mapping = ask(small | {"hosts_alike": True}, one, live=True)
    assert [shape.assumed for shape in mapping.shapes] == [True]
    assert "every host is taken to be like" in query.format("text").render(mapping)
