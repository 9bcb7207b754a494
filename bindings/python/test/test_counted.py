"""Exchanges whose counts are read and written in stream order."""

import numpy
import pytest
from mpi4py import MPI
from numpy.testing import assert_array_equal

import mpix_gpu

RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size


def draw(rank, peers):
    """Returns a rank's counts, and a buffer with room to spare."""
    random = numpy.random.default_rng(rank)
    return random.integers(5, size=peers), random.integers(99, size=4 * peers + 1).astype("f4")


@pytest.mark.parametrize("name", ["Alltoallv_counted", "Neighbor_alltoallv_counted"])
def test_the_pieces_arrive_back_to_back_with_their_counts(q, lib, name):
    sources = [(rank, RANK) for rank in range(SIZE)]
    if "Neighbor" in name:
        sources = [(q.previous, 1), (q.next, 0), (RANK, 3), (RANK, 2)]
    pieces = []
    for rank, index in sources:
        counts, out = draw(rank, len(sources))
        pieces.append(numpy.split(out, counts.cumsum())[index])
    wanted = numpy.concatenate([*pieces, [-1, -1]]).astype("f4")
    counts, out = draw(RANK, len(sources))
    into, got = lib.array(numpy.full_like(wanted, -1)), lib.array(-counts)
    getattr(q, name)(lib.array(out), lib.array(counts), into, got)
    q.wait()
    assert got.tolist() == [len(piece) for piece in pieces]
    assert_array_equal(lib.host(into), wanted)


def test_the_counts_are_read_in_stream_order_and_count_the_datatypes_items(host, gate):
    point = MPI.DOUBLE.Create_contiguous(3).Commit()
    counts, got, into = numpy.zeros(SIZE, "i8"), numpy.zeros(SIZE, "i8"), numpy.zeros((SIZE, 3))
    host.call(counts.fill, 1)
    host.Alltoallv_counted([numpy.full((SIZE, 3), RANK, "f8"), point], counts, [into, point], got)
    point.Free()
    gate.set()
    host.wait()
    assert (got.tolist(), into.tolist()) == ([1] * SIZE, [[rank] * 3 for rank in range(SIZE)])


def test_a_buffers_count_is_its_capacity(fails):
    counts, got, into = numpy.array([3]), numpy.array([0]), numpy.zeros(3)
    with mpix_gpu.Queue(MPI.COMM_SELF) as queue:
        queue.Alltoallv_counted(None, 0 * counts, into, got)
        with fails(MPI.ERR_TRUNCATE, "truncated"):
            queue.Alltoallv_counted(numpy.ones(3), counts, [into, 2], got)
            queue.wait()
    assert (got[0], into[2]) == (3, 0)


def test_counts_and_buffers_that_do_not_fit_are_refused(host, fails):
    counts, data = numpy.zeros(SIZE, "i8"), numpy.zeros(4)
    for wrong in counts.tolist(), counts.astype("i4"), None:
        with fails(MPI.ERR_TYPE, "sendcounts must be an array of int64"):
            host.Alltoallv_counted(data, wrong, data.copy(), counts)
    with fails(MPI.ERR_ARG, "there are 3 recvcounts for 4 neighbours"):
        host.Neighbor_alltoallv_counted(data, data.astype("i8"), data.copy(), numpy.zeros(3, "i8"))
    with fails(MPI.ERR_TYPE, "differ in their type"):
        host.Alltoallv_counted(data, counts, data.astype("f4"), counts.copy())
    with fails(MPI.ERR_BUFFER, "the array has 32"):
        host.Alltoallv_counted(data, counts, [data.copy(), 5], counts.copy())
    assert host.test()
