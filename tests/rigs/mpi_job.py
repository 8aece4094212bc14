"""The programs of mpi.sh."""

import sys

import carto

MESSAGE, BROADCAST = 1_000_000, 300_000


def cart(fabric_file, *grids):
    """Counts the neighbours on different hosts, and the cables between them, as MPI tells them."""
    from mpi4py import MPI

    from carto.mpi import create_cart

    world = MPI.COMM_WORLD
    fabric = carto.load_fabric(fabric_file) if world.rank == 0 else None

    def measure(comm):
        pairs = []
        if comm != MPI.COMM_NULL:
            assert comm.Get_topology() == MPI.CART
            for axis in range(comm.ndim):
                source, dest = comm.Shift(axis, 1)
                here = MPI.Get_processor_name()
                pairs.append((here, comm.sendrecv(here, dest, source=source)))
            comm.Free()
        if pairs := world.reduce(pairs):
            return sum(a != b for a, b in pairs), sum(fabric.distance(*p).distance for p in pairs)
        return None

    for grid in grids:
        dims = [int(length) for length in grid.split("x")]
        ours = create_cart(world, dims, True)
        dims = world.bcast(ours.dims if world.rank == 0 else None)
        alone, cabled = measure(ours), measure(create_cart(world, dims, True, fabric=fabric_file))
        plain, theirs = (measure(world.Create_cart(dims, True, reorder=r)) for r in (False, True))
        if world.rank == 0:
            print(f"{dims}: in order {plain}, reorder {theirs}, carto {alone}, on fabric {cabled}")
            assert alone[0] <= plain[0]
            assert cabled[1] <= plain[1]


def errors(fabric_file):
    from mpi4py import MPI

    from carto.mpi import create_cart

    world = MPI.COMM_WORLD
    odd = world.rank == 2
    for dims, options in (
        ([2, -2] if odd else [2, 2], {}),
        ([4] if odd else [2, 2], {}),
        ([3, 0], {}),
        ([3, 3], {}),
        ([2, 2], {"fabric": "missing.conf"}),
        ([2, 2], {"fabric": fabric_file, "hostname": "x9" if odd else None}),
    ):
        try:
            message = create_cart(world, dims, **options)
        except carto.CartoError as error:
            message = str(error)
        assert isinstance(message, str)
        assert set(world.allgather(message)) == {message}
        if odd:
            print("on all ranks:", message)


def talk():
    from mpi4py import MPI

    world, data = MPI.COMM_WORLD, bytearray(MESSAGE)
    other = (world.rank + world.size // 2) % world.size
    world.Sendrecv(data, other, recvbuf=bytearray(MESSAGE), source=other)
    world.Bcast(bytearray(BROADCAST))


def weigh(*paths):
    """Each byte of `talk` must count once. MPI's own chatter adds a little."""
    from carto.inputs.process_graph import load_process_graph

    for path in paths:
        graph = load_process_graph(path)
        share = sum(graph.weights) / (graph.size * MESSAGE + (graph.size - 1) * BROADCAST)
        print(f"{path}: {graph.size} ranks, {share:.4f} of the bytes sent")
        assert 0.9999 < share < 1.01


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
