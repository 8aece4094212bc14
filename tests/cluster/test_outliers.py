import pytest

import carto
from carto.cluster.outliers import outliers
from tests.support.clusters import save
from tests.support.faults import GPU, small_server, train, unplug
from tests.support.machines import Machine


@pytest.fixture(scope="module")
def graphs(kinds, tmp_path_factory):
    machine, found = small_server(tmp_path_factory.mktemp("server")), dict(kinds)
    train(machine, GPU, 32, 8)
    found["slow-gpu"] = machine.load().graph()
    train(machine, GPU, 32, 16)
    for node in (0, 1):
        machine.memory(node, machine.node_cpus[node], gib=256)
    found["fat"] = machine.load().graph()
    machine.memory(0, machine.node_cpus[0], gib=224)
    found["fat-less-a-dimm"] = machine.load().graph()
    for node in (0, 1):
        machine.memory(node, machine.node_cpus[node])
    unplug(machine, GPU[1])
    found["lost-gpu"] = machine.load().graph()
    login = Machine(tmp_path_factory.mktemp("login"), sockets=2, cores=1, threads=2)
    login.ethernet("eth0", login.pci("00:01.0/01:00.0", "ethernet", 0, (8, 4)), gbps=10)
    found["login"] = login.load().graph()
    return found


@pytest.mark.parametrize(
    ("counts", "odd"),
    [
        ({"server": 5, "close": 4, "login": 3}, {}),
        ({"server": 9, "close": 1, "login": 1}, {}),  # kinds of a single host
        ({"server": 12, "fat": 4}, {}),
        ({"server": 2, "lost-gpu": 1}, {"lost-gpu": "0000:33:00.0"}),
        ({"server": 3, "lost-gpu": 2, "close": 6}, {"lost-gpu": "is missing"}),
        ({"server": 8, "lost-gpu": 4}, {"lost-gpu": "is missing"}),
        ({"slow-gpu": 1, "server": 1}, {"slow-gpu": "PCIe link"}),  # the healthy one sets the norm
        ({"server": 9, "fat": 4, "fat-less-a-dimm": 1}, {"fat-less-a-dimm": "numa0: memory"}),
        ({"close": 4, "no-ib": 1, "narrow": 2}, {"no-ib": "mlx5_0", "narrow": "gpu0"}),
    ],
)
def test_outliers_are_those_that_differ_from_the_kind_they_resemble(tmp_path, graphs, counts, odd):
    kind_of = dict(enumerate(kind for kind, count in counts.items() for _ in range(count)))
    for number, kind in kind_of.items():
        save(tmp_path, graphs[kind], number)
    answer = outliers(carto.load_cluster(tmp_path))
    assert [one.host for one in answer.outliers] == [f"n{n}" for n in kind_of if kind_of[n] in odd]
    for one in answer.outliers:
        assert odd[kind_of[int(one.host[1:])]] in one.differences[0].message
        assert len(one.differences) == 1
    usual = sorted((count for kind, count in counts.items() if kind not in odd), reverse=True)
    assert [kind.count for kind in answer.kinds] == usual
