"""Each collective against mpi4py's own, with the same arguments."""

import gc
import inspect
import sys
import weakref

import numpy
import pytest
from mpi4py import MPI
from numpy.testing import assert_array_equal

import mpix_gpu

RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
ROOT = SIZE - 1
COUNTS = [rank % 3 for rank in range(1, SIZE + 1)]
PLACES = [2 * (SIZE - 1 - rank) for rank in range(SIZE)]
MINE = COUNTS[RANK]
BYTES, DOUBLES = [8 * place for place in PLACES], [MPI.DOUBLE] * SIZE


def at_root(then, otherwise=None):
    return then if RANK == ROOT else otherwise


class Nonblocking:
    """Makes a queue's collectives in their nonblocking form."""

    def __init__(self, queue):
        self.queue = queue

    def __getattr__(self, name):
        method = getattr(self.queue, f"I{name.lower()}")
        return lambda *args, **kwargs: method(*args, **kwargs).Wait()


class Persistent(Nonblocking):
    def __getattr__(self, name):
        def run(*args, **kwargs):
            request = getattr(self.queue, f"{name}_init")(*args, **kwargs)
            request.Start()
            request.Wait()
            request.Free()

        return run


FORMS = (lambda queue: queue, Nonblocking, Persistent)

# Each gets a communicator or a queue, and two arrays of 2 * SIZE numbers.
CALLS = {
    "Barrier": lambda c, a, b: c.Barrier(),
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
    "Alltoallw": lambda c, a, b: c.Alltoallw(
        [a, COUNTS, BYTES, DOUBLES], [b, [[MINE] * SIZE, BYTES], DOUBLES]
    ),
    "Alltoallw in place": lambda c, a, b: c.Alltoallw(
        MPI.IN_PLACE, [b, [2] * SIZE, BYTES, DOUBLES]
    ),
    "Reduce_scatter": lambda c, a, b: c.Reduce_scatter(a[: sum(COUNTS)], b[:MINE], COUNTS),
    "Scan": lambda c, a, b: c.Scan(a, b),
    "Scan in place": lambda c, a, b: c.Scan(MPI.IN_PLACE, b, MPI.MAX),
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
    results = [lib.array(wanted) for _ in FORMS]
    for form, into in zip(FORMS, results, strict=True):
        CALLS[name](form(q), lib.array(out), into)
    q.wait()
    CALLS[name](ring, out, wanted)
    for into in results:
        assert_array_equal(lib.host(into), wanted)


def test_several_requests_are_active_and_start_again(q, lib):
    small, large, near = (lib.array(numpy.ones(size, "i8")) for size in (1, 5000, 4))
    requests = [
        q.Allreduce_init(MPI.IN_PLACE, small, MPI.SUM, MPI.INFO_NULL),
        q.Allreduce_init(MPI.IN_PLACE, large, info=MPI.INFO_NULL),
        q.Neighbor_allgather_init(lib.array([RANK]), near),
    ]
    q.Startall(requests)
    once = q.Ibarrier()
    q.Waitall([once, *requests])
    q.Exchange(requests)
    q.wait()
    assert not once
    assert {*small.tolist(), *large.tolist()} == {SIZE**2}
    assert near.tolist() == [q.previous, q.next, RANK, RANK]
    assert requests[0].Get_device()


@pytest.mark.parametrize("name", ["Iallreduce", "Allreduce_init"])
def test_a_request_keeps_both_arrays_until_it_has_ended(host, name):
    arrays = [numpy.ones(3), numpy.zeros(3)]
    alive = [weakref.ref(each) for each in arrays]
    request = getattr(host, name)(*arrays)
    del arrays
    host.wait()
    gc.collect()
    if isinstance(request, mpix_gpu.Prequest):
        request.Start()
    into = alive[1]()
    assert alive[0]() is not None
    request.Free()
    host.wait()
    assert into.tolist() == [SIZE] * 3
    assert alive[0]() is None


def test_each_form_has_its_own_name_and_signature(host):
    assert [*inspect.signature(host.Bcast_init).parameters] == ["buf", "root", "info"]
    with pytest.raises(TypeError, match=r"Queue.Igatherv\(\) missing .* 'recvbuf'"):
        host.Igatherv(None)


def test_the_first_block_holds_a_scattered_sum_in_place(host):
    data = numpy.arange(SIZE)
    host.Reduce_scatter_block(MPI.IN_PLACE, data)
    host.wait()
    assert data[0] == RANK * SIZE


def test_rank_0_needs_no_result_of_an_exclusive_scan(host):
    for form in FORMS:
        below = numpy.zeros(1, "i8")
        form(host).Exscan(numpy.array([RANK + 1]), below if RANK else None)
        host.wait()
        assert below[0] == sum(range(RANK + 1))


def test_shares_of_a_sum_in_place_come_first(host):
    data = numpy.arange(sum(COUNTS))
    host.Reduce_scatter(MPI.IN_PLACE, data, COUNTS)
    host.wait()
    assert_array_equal(data[:MINE], SIZE * (sum(COUNTS[:RANK]) + numpy.arange(MINE)))


FOUR = ([1] * 4, [0, 8, 16, 24], [MPI.DOUBLE] * 4)
NEIGHBOR_CALLS = {
    "allgather": lambda q, a, b: q.Neighbor_allgather(a[:1], b),
    "allgatherv": lambda q, a, b: q.Neighbor_allgatherv(a[:1], [b, [1] * 4]),
    "alltoall": lambda q, a, b: q.Neighbor_alltoall(a, b),
    "alltoallv": lambda q, a, b: q.Neighbor_alltoallv([a, (1, range(4))], b),
    "alltoallw": lambda q, a, b: q.Neighbor_alltoallw([a, *FOUR], [b, *FOUR]),
}


@pytest.mark.parametrize("name", NEIGHBOR_CALLS)
def test_what_is_sent_downwards_comes_from_above(q, lib, name):
    blocks = 0 if "gather" in name else numpy.array([1, 0, 3, 2])
    wanted = 10 * numpy.array([q.previous, q.next, RANK, RANK]) + blocks
    for form in FORMS:
        into = lib.array(numpy.zeros(4))
        NEIGHBOR_CALLS[name](form(q), lib.array(10.0 * RANK + numpy.arange(4)), into)
        q.wait()
        assert_array_equal(lib.host(into), wanted)


def test_neighbor_calls_need_a_topology(fails):
    data = numpy.zeros(4)
    with mpix_gpu.Queue(MPI.COMM_WORLD) as queue, fails(MPI.ERR_TOPOLOGY, "has no neighbours"):
        queue.Neighbor_alltoall(data, data.copy())


def test_typed_blocks_and_shares_that_do_not_fit_are_refused(host, fails):
    data = numpy.zeros(4)
    with fails(MPI.ERR_BUFFER, "bytes 25 to 33, but the array has 32"):
        host.Neighbor_alltoallw([data, [1] * 4, [0, 8, 16, 25], FOUR[2]], [data, *FOUR])
    with fails(MPI.ERR_ARG, "with lists of 4"):
        host.Neighbor_alltoallw([data, *FOUR], [data, FOUR[0], FOUR[1], MPI.DOUBLE])
    for numbers in ([2, 2], (FOUR[0], None), (FOUR[0], 8)):
        with fails(MPI.ERR_ARG, "with lists of 4"):
            host.Neighbor_alltoallw([data, *FOUR], [data, numbers, FOUR[2]])
    with fails(MPI.ERR_TYPE, "a float is not a datatype"):
        host.Neighbor_alltoallw([data, [1.5] * 4], [data, *FOUR])
    with fails(MPI.ERR_COUNT, "do not add up to the 4 items"):
        host.Reduce_scatter(data, data.copy(), [5] * SIZE)
    with fails(MPI.ERR_COUNT, "gets 2 items, but recvbuf has 1"):
        host.Reduce_scatter(numpy.zeros(2 * SIZE), data[:1], [2] * SIZE)
    with fails(MPI.ERR_ARG, f"{SIZE + 1} recvcounts"):
        host.Reduce_scatter(data, data.copy(), [0] * (SIZE + 1))
    assert host.test()


def test_in_place_may_head_a_tuple(host):
    data = numpy.full(SIZE, RANK)
    host.Alltoallv((MPI.IN_PLACE, None), [data, (1, range(SIZE))])
    host.wait()
    assert_array_equal(data, numpy.arange(SIZE))


def concatenate(first, second, _):
    digits = numpy.frombuffer(second, "i8")
    digits[:] = int(f"{numpy.frombuffer(first, 'i8')[0]}{digits[0]}")


def test_an_operation_written_in_python_is_applied_in_rank_order(q, lib):
    op = MPI.Op.Create(concatenate)
    for form in FORMS:
        digits = lib.array([RANK + 1])
        form(q).Allreduce(MPI.IN_PLACE, digits, op)
        q.wait()
        assert str(digits.tolist()[0]) == "".join(str(rank + 1) for rank in range(SIZE))
    op.Free()


def test_a_request_keeps_its_operation(host):
    op = MPI.Op.Create(concatenate)
    references = sys.getrefcount(op)
    request = host.Allreduce_init(MPI.IN_PLACE, numpy.array([1]), op)
    assert sys.getrefcount(op) == references + 1
    request.Free()
    host.wait()
    assert sys.getrefcount(op) == references
    op.Free()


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
