"""Each collective against mpi4py's own, with the same arguments."""

import numpy
import pytest
from mpi4py import MPI
from numpy.testing import assert_array_equal

RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
ROOT = SIZE - 1
COUNTS = [rank % 3 for rank in range(1, SIZE + 1)]
PLACES = [2 * (SIZE - 1 - rank) for rank in range(SIZE)]
MINE = COUNTS[RANK]


def at_root(then, otherwise=None):
    return then if RANK == ROOT else otherwise


# Each gets a communicator or a queue, and two arrays of 2 * SIZE numbers.
CALLS = {
    "Bcast": lambda c, a, b: c.Bcast(b, root=ROOT),
    "Gather": lambda c, a, b: c.Gather(a[:2], at_root(b), ROOT),
    "Gather in place": lambda c, a, b: c.Gather(at_root(MPI.IN_PLACE, a[:2]), b, ROOT),
    "Gatherv": lambda c, a, b: c.Gatherv(a[:MINE], at_root([b, COUNTS]), ROOT),
    "Scatter": lambda c, a, b: c.Scatter(at_root(a), b[:2], ROOT),
    "Scatter in place": lambda c, a, b: c.Scatter(a, at_root(MPI.IN_PLACE, b[:2]), ROOT),
    "Scatterv": lambda c, a, b: c.Scatterv([a, (COUNTS, PLACES)], b[:MINE], ROOT),
    "Allgather": lambda c, a, b: c.Allgather(a[:1], [b, 1]),
    "Allgather in place": lambda c, a, b: c.Allgather(MPI.IN_PLACE, b),
    "Allgatherv": lambda c, a, b: c.Allgatherv(a[:MINE], [b, COUNTS, PLACES, MPI.DOUBLE]),
    "Allgatherv in even parts": lambda c, a, b: c.Allgatherv(a[:2], b),
    "Alltoall": lambda c, a, b: c.Alltoall(a, b),
    "Alltoall in place": lambda c, a, b: c.Alltoall(MPI.IN_PLACE, b),
    "Alltoallv": lambda c, a, b: c.Alltoallv([a, (COUNTS, PLACES)], [b, (MINE, 2)]),
    "Alltoallv in place": lambda c, a, b: c.Alltoallv(MPI.IN_PLACE, [b, (1, PLACES)]),
    "Reduce": lambda c, a, b: c.Reduce(a, at_root(b), MPI.MAX, ROOT),
    "Reduce in place": lambda c, a, b: c.Reduce(at_root(MPI.IN_PLACE, a), b, root=ROOT),
    "Allreduce": lambda c, a, b: c.Allreduce(a, b),
    "Allreduce in place": lambda c, a, b: c.Allreduce(MPI.IN_PLACE, b, op=MPI.MIN),
    "Reduce_scatter_block": lambda c, a, b: c.Reduce_scatter_block(a, b[:2]),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_collective_gives_what_mpi4pys_does(q, lib, ring, name):
    random = numpy.random.default_rng(RANK)
    out, wanted = random.integers(99, size=(2, 2 * SIZE)).astype("f8")
    into = lib.array(wanted)
    CALLS[name](q, lib.array(out), into)
    q.wait()
    CALLS[name](ring, out, wanted)
    assert_array_equal(lib.host(into), wanted)


def test_the_first_block_holds_a_scattered_sum_in_place(host):
    data = numpy.arange(SIZE)
    host.Reduce_scatter_block(MPI.IN_PLACE, data)
    host.wait()
    assert data[0] == RANK * SIZE


def test_in_place_may_head_a_tuple(host):
    data = numpy.full(SIZE, RANK)
    host.Alltoallv((MPI.IN_PLACE, None), [data, (1, range(SIZE))])
    host.wait()
    assert_array_equal(data, numpy.arange(SIZE))


def test_an_operation_written_in_python_runs_on_host_queues(host):
    def concatenate(first, second, _):
        digits = numpy.frombuffer(second, "i8")
        digits[:] = int(f"{numpy.frombuffer(first, 'i8')[0]}{digits[0]}")

    op, digits = MPI.Op.Create(concatenate), numpy.array([RANK + 1])
    host.Allreduce(MPI.IN_PLACE, digits, op)
    host.wait()
    op.Free()
    assert str(digits[0]) == "".join(str(rank + 1) for rank in range(SIZE))


def test_arrays_that_do_not_fit_each_other_are_refused(host, fails):
    data = numpy.zeros(SIZE)
    with fails(MPI.ERR_COUNT, f"gives {SIZE} items, but recvbuf has {SIZE + 1}"):
        host.Allreduce(data, numpy.zeros(SIZE + 1))
    with fails(MPI.ERR_TYPE, "differ in their type"):
        host.Allreduce(data, data.astype("i8"))
    with fails(MPI.ERR_BUFFER, f"the array has {8 * SIZE}"):
        host.Allgather(data[:2], [data, 2])
    with fails(MPI.ERR_BUFFER, f"the array has {8 * SIZE}"):
        host.Allgatherv(data[:1], [data, (1, range(1, SIZE + 1))])
    with fails(MPI.ERR_ARG, f"{SIZE + 1} counts for {SIZE} ranks"):
        host.Allgatherv(data[:1], [data, [0] * (SIZE + 1)])
    with fails(MPI.ERR_ROOT, "root"):
        host.Gather(data, None, root=SIZE)
    assert host.test()
