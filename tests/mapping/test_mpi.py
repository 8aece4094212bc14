"""create_cart, with a thread for each process. tests/rigs/mpi.sh runs it under Open MPI."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

import carto
from carto.mpi import create_cart
from tests.mapping import reference
from tests.mapping.test_hosts import FABRIC
from tests.support.shared import EXAMPLES


class Comm:
    """A process that misses a collective call breaks the barrier."""

    def __init__(self, rank, board, barrier):
        self.rank, self.board, self.barrier = rank, board, barrier

    def Is_inter(self):
        return False

    def Get_rank(self):
        return self.rank

    def Get_size(self):
        return len(self.board)

    def gather(self, value, root):
        self.board[self.rank] = pickle.dumps(value)
        self.barrier.wait()
        values = list(map(pickle.loads, self.board))
        self.barrier.wait()
        return values

    def scatter(self, values, root):
        return self.gather(values, root)[root][self.rank]

    def Split(self, color, key):
        return Comm(sorted(self.gather(key, 0)).index(key), self.board, self.barrier)

    def Create_cart(self, dims, periods, reorder):
        cart = carto.Cart(dims, periods)
        return (cart, self.rank) if self.rank < cart.size else None

    def Free(self):
        self.board = None


def run(size, call):
    board, barrier = [None] * size, Barrier(size, timeout=30)
    with ThreadPoolExecutor(size) as pool:
        running = [pool.submit(call, Comm(rank, board, barrier)) for rank in range(size)]
    return [each.exception() or each.result() for each in running]


@pytest.mark.parametrize(
    ("hosts", "dims", "fabric", "cost"),
    [
        ("12121212", [0], None, 2 / 8),
        ("111111122223", [2, 0], None, 7 / 24),
        ("15261526", [0], FABRIC, (2 + 4 + 2 + 4) / 8),
        ("15155", [4], EXAMPLES / "topology.conf", 2 * 4 / 4),
        ("111", [3], FABRIC, 0),
    ],
)
def test_neighbours_share_hosts(hosts, dims, fabric, cost):
    names = [f"n0{digit}" for digit in hosts]
    answers = run(
        len(names), lambda c: create_cart(c, dims, True, fabric=fabric, hostname=names[c.rank])
    )
    cart = answers[0][0]
    assert answers[cart.size :] == [None] * (len(names) - cart.size)
    where = {rank: name for (_, rank), name in zip(answers[: cart.size], names, strict=False)}
    apart = (lambda a, b: FABRIC.distance(a, b).distance) if fabric else str.__ne__
    assert reference.cost(cart, apart, where) == pytest.approx(cost)
    for host in names:
        ranks = [rank for rank in where if where[rank] == host]
        assert ranks == sorted(ranks)


def test_an_order_that_is_as_good_as_any_stays():
    answers = run(4, lambda c: create_cart(c, [2, 2], hostname="baba"[c.rank]))
    assert [rank for _, rank in answers] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("rank", "odd", "cause"),
    [
        (2, {"dims": [2, -2]}, "rank 2: dims[1] must be at least 0"),
        (3, {"dims": [4]}, "rank 3 asks for"),
        (1, {"dims": [3, 3]}, "9 ranks, but the communicator only 4"),
        (1, {"dims": (1 // 0 for _ in "x")}, "rank 1: ZeroDivisionError"),
        (2, {"hostname": "x9"}, "x9"),
        (0, {"fabric": "/no/such/file"}, "/no/such/file"),
        (0, {"fabric": 7}, "a Fabric or a path"),
    ],
)
def test_an_error_on_one_process_is_raised_on_all(rank, odd, cause):
    usual = {"dims": [2, 2], "fabric": FABRIC, "hostname": "n01"}
    for error in run(4, lambda c: create_cart(c, **usual | (odd if c.rank == rank else {}))):
        assert isinstance(error, carto.CartoError)
        assert cause in str(error)
