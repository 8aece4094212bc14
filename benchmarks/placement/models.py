"""Kinds of host as plain facts, from which synthetic ones are built and all are judged."""

from typing import NamedTuple


class HostModel(NamedTuple):
    """Core N has the CPUs N and N + `cores`."""

    name: str
    near: tuple[tuple[str, ...], ...]  # for each GPU, its nearest NICs
    island: int  # GPUs are joined by NVLink in runs of this many
    cores: int = 32
    nic_type: str = "infiniband"
    nic_class: str = "PIX"

    @property
    def gpus(self):
        return len(self.near)


def switched(name, gpus_per_switch, nics_per_switch, island=8, gpus=8, cores=32):
    def nics(switch):
        return tuple(f"mlx5_{switch * nics_per_switch + n}:1" for n in range(nics_per_switch))

    near = tuple(nics(gpu // gpus_per_switch) for gpu in range(gpus))
    return HostModel(name, near, island, cores)


SYNTHETIC = [
    switched("a NIC for each GPU", 1, 1),
    switched("two GPUs and two NICs on each switch", 2, 2),
    switched("two GPUs for each NIC", 2, 1),
    switched("NVLink in pairs", 1, 1, island=2),
    switched("NVLink in pairs, two NICs for each pair", 2, 2, island=2),
]
TIOGA = HostModel("Tioga", tuple((f"hsi{gpu // 2}",) for gpu in range(8)), 8, 64, "nic", "NODE")
