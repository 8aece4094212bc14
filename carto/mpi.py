"""For mpi4py: a Cartesian communicator whose ranks are reordered for the hosts they run on.

Only the communicator's own methods are called, so carto does not need mpi4py.
"""

import os
import socket
from collections.abc import Iterable, Sequence
from typing import Any

from carto.errors import BadInput, CartoError
from carto.fabric.fabric import Fabric
from carto.files import StrPath
from carto.inputs.fabric import load_fabric
from carto.integers import integers
from carto.mapping import processes_for
from carto.process.cart import Cart
from carto.process.dims import dims_create

_Report = tuple[str, Cart] | CartoError  # a process's host and grid


def create_cart(
    comm: Any,
    dims: Iterable[int],
    periods: Sequence[bool] | bool | None = None,
    *,
    weights: Sequence[float] | None = None,
    fabric: Fabric | StrPath | None = None,
    hostname: str | None = None,
) -> Any:
    """As `comm.Create_cart`, with neighbours on one host, or else few cables apart on `fabric`.

    It is collective, and an error on any process is raised on all. Zeros in `dims` are filled as by
    `dims_create`. Only rank 0 reads `fabric`. `hostname` is this process's host, as the fabric
    calls it. Processes past the grid's size get COMM_NULL.
    """
    if comm.Is_inter():
        raise BadInput("an intercommunicator cannot have a Cartesian topology")
    report: _Report
    try:
        cart = _grid(comm.Get_size(), dims, periods, weights)
        report = str(hostname or socket.gethostname()), cart
    except Exception as error:
        report = _shareable(error).at(f"rank {comm.Get_rank()}")
    reports, answers = comm.gather(report, root=0), None
    if comm.Get_rank() == 0:
        try:
            answers = _new_ranks(reports, fabric)
        except Exception as error:  # whatever it is, the others are waiting
            answers = [_shareable(error)] * len(reports)
    if isinstance(rank := comm.scatter(answers, root=0), CartoError):
        raise rank
    ordered = comm.Split(0, rank)
    try:
        return ordered.Create_cart(cart.dims, cart.periods, reorder=False)
    finally:
        ordered.Free()


def _grid(size: int, dims: Iterable[int], periods: Any, weights: Sequence[float] | None) -> Cart:
    lengths: Sequence[int] = integers(dims, "dims", 0)
    if 0 in lengths:
        lengths = dims_create(size, lengths)
    cart = Cart(
        lengths, [periods] * len(lengths) if isinstance(periods, bool) else periods, weights
    )
    if cart.size > size:
        raise BadInput(f"the grid has {cart.size:,} ranks, but the communicator only {size:,}")
    return cart


def _new_ranks(reports: Sequence[_Report], fabric: Fabric | StrPath | None) -> list[Any]:
    hosts, carts = [], []
    for rank, report in enumerate(reports):
        if isinstance(report, CartoError):
            raise report
        hosts.append(report[0])
        carts.append(report[1])
        if carts[rank] != carts[0]:
            raise BadInput(f"rank {rank} asks for {carts[rank]}, but rank 0 for {carts[0]}")
    if isinstance(fabric, str | os.PathLike):
        fabric = load_fabric(fabric)
    elif not isinstance(fabric, Fabric | None):
        raise BadInput(f"fabric must be a Fabric or a path, not a {type(fabric).__name__}")
    ranks = list(range(len(reports)))
    for rank, process in enumerate(processes_for(carts[0], hosts[: carts[0].size], fabric)):
        ranks[process] = rank
    return ranks


def _shareable(error: Exception) -> CartoError:
    """Another library's error might not survive pickling."""
    return error if isinstance(error, CartoError) else CartoError(repr(error))
