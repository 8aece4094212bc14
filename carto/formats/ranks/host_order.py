"""Hosts in launch order, as each launcher takes them."""

from collections.abc import Callable, Sequence


def hosts(names: Sequence[str], ranks: int) -> str:
    return "".join(f"{name}\n" for name in names)


def by_rank(names: Sequence[str], ranks: int) -> str:
    return "".join(f"{name}\n" * ranks for name in names)


ORDER_FORMATS: dict[str, Callable[[Sequence[str], int], str]] = {
    "hosts": hosts,
    "torchrun": hosts,
    "srun": by_rank,
    "mpirun": by_rank,
}
