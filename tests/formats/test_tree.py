"""`carto show` and `carto matrix` on machines that would not fit a screen."""

from carto.text.tree import tree
from tests.support.machines import Machine


def test_alike_sockets_share_a_line(tmp_path):
    machine = Machine(tmp_path, sockets=24, cores=1)
    machine.pci("00:01.0/01:00.0", "gpu", 5)
    lines = tree(machine.load().graph()).splitlines()
    assert lines[1:5] == [
        "├─ socket0-4,6-23",
        "│  └─ numa0-4,6-23  CPUs 0-4,6-23  each 64 GiB, 1 core",
        "└─ socket5",
        "   └─ numa5  64 GiB  CPUs 5  1 core",
    ]
    assert "gpu0" in lines[5]


def test_very_many_root_ports_share_a_line(tmp_path):
    machine = Machine(tmp_path)
    for bus in range(1, 81):
        machine.ethernet(
            f"eth{bus}", machine.pci(f"00:{bus // 8:02x}.{bus % 8}/{bus:02x}:00.0", "ethernet")
        )
    lines = tree(machine.load().graph()).splitlines()
    assert lines[3:] == ["      └─ 80 branches  eth1-80 (ethernet 100 Gb/s)"]


def test_a_wide_matrix_keeps_the_gpus_as_columns(tmp_path):
    machine = Machine(tmp_path)
    for slot in range(12):
        card = machine.pci(f"00:{slot:02x}.0", "ethernet")
        machine.ethernet(f"eth{slot}", card)
        machine.rdma(f"mlx5_{slot}", card, netdev=f"eth{slot}")
    assert machine.load().matrix().columns == ["numa0"]
    machine.pci("00:1f.0", "gpu")
    matrix = machine.load().matrix()
    assert (len(matrix.rows), matrix.columns) == (13, ["gpu0"])
    assert len(machine.load().matrix("nic").columns) == 24
