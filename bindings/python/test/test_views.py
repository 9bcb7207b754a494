"""Arrays of any layout give the elements that NumPy's indexing gives."""

import math
import random

import numpy
import pytest
from mpi4py import MPI
from numpy.testing import assert_array_equal

import mpix_gpu


def permuted(array, axes):
    return array.permute(*axes) if hasattr(array, "permute") else array.transpose(axes)


class Layout:
    """A random view of a given shape into a larger array. PyTorch has no negative strides."""

    def __init__(self, draw, shape, lib):
        steps = [1, 1, 2, 3] if hasattr(lib, "torch") else [1, 1, 2, -1, -2]
        self.axes = draw.sample(range(len(shape)), len(shape))
        self.shape, self.slices, tight = [0] * len(shape), [None] * len(shape), draw.random() < 0.3
        for axis, extent in zip(self.axes, shape, strict=True):
            step, margin = (1, 0) if tight else (draw.choice(steps), draw.randint(0, 1))
            self.shape[axis] = abs(step) * extent + margin
            self.slices[axis] = slice(margin, None, step)
            if step < 0:
                self.slices[axis] = slice(self.shape[axis] - 1 - margin, None, step)

    def view(self, whole):
        return permuted(whole[tuple(self.slices)], self.axes)

    def holding(self, values):
        whole = numpy.full(self.shape, -1, values.dtype)
        self.view(whole)[...] = values
        return whole


class Case:
    """Each rank draws layouts of its own, and all draw the same shapes."""

    def __init__(self, q, lib, seed):
        self.q, self.lib, self.expected = q, lib, []
        self.shared, self.own = random.Random(seed), random.Random(f"{seed} {q.rank}")

    def values(self, *leading):
        shape = [*leading, *(self.shared.randint(1, 4) for _ in range(self.shared.randint(1, 3)))]
        dtype = self.shared.choice(["i1", "i2", "f4", "f8"])
        numbers = numpy.random.default_rng(self.shared.getrandbits(32))
        return numbers.integers(0, 100, shape).astype(dtype)

    def sent(self, values):
        layout = Layout(self.own, values.shape, self.lib)
        return layout.view(self.lib.array(layout.holding(values)))

    def received(self, values):
        layout = Layout(self.own, values.shape, self.lib)
        whole = self.lib.array(numpy.full(layout.shape, -1, values.dtype))
        self.expected.append((whole, layout.holding(values)))
        return layout.view(whole)

    def check(self):
        self.q.wait()
        for whole, wanted in self.expected:
            assert_array_equal(self.lib.host(whole), wanted)


@pytest.fixture
def ordered(ring, lib):
    with mpix_gpu.Queue(ring, lib.stream, order="C") as queue:
        yield queue


def test_messages_of_any_layout_meet_on_a_queue_in_c_order(ordered, ring, lib):
    q, case, (previous, following) = ordered, Case(ordered, lib, 1), ring.Shift(0, 1)
    for step in range(30):
        values = case.values(q.size)
        out, into = case.sent(values[q.rank]), case.received(values[previous])
        if step % 3 == 0:
            q.Sendrecv(out, following, 0, into, previous)
        elif step % 3 == 1:
            q.Waitall([q.Irecv(into, previous), q.Isend(out, following)])
        else:
            requests = [q.Recv_init(into, previous), q.Send_init(out, following)]
            q.Matchall(requests)
            q.Exchange(requests)
            for request in requests:
                request.Free()
    case.check()


def test_collectives_of_any_layout_meet_on_a_queue_in_c_order(ordered, lib):
    q, case, root = ordered, Case(ordered, lib, 2), ordered.size - 1
    for _ in range(6):
        values = case.values(q.size, q.size)
        row, is_root = values[0], q.rank == root
        q.Bcast((case.sent if is_root else case.received)(row), root)
        q.Allgather(case.sent(row[q.rank]), case.received(row))
        q.Iallgatherv(case.sent(row[q.rank]), case.received(row)).Wait()
        q.Gather(case.sent(row[q.rank]), case.received(row) if is_root else None, root)
        q.Scatter(case.sent(row) if is_root else None, case.received(row[q.rank]), root)
        request = q.Alltoall_init(case.sent(values[q.rank]), case.received(values[:, q.rank]))
        q.Exchange([request])
        request.Free()
    case.check()


def laid_out(lib, values, axes):
    """The dimensions lie in memory in the order of `axes`."""
    memory = lib.array(values.transpose(axes).copy())
    return permuted(memory, numpy.argsort(axes).tolist())


C, FORTRAN, CHANNELS_LAST = (0, 1, 2, 3), (3, 2, 1, 0), (0, 2, 3, 1)


def cube(rank, *shape):
    return numpy.arange(float(math.prod(shape))).reshape(shape) + 1000 * rank


def test_two_arrays_of_one_call_agree_whatever_their_orders(q, lib):
    shape, expected = (2 * q.size, 3, 4, 5), []

    def into(values, axes):
        expected.append((laid_out(lib, 0 * values, axes), values))
        return expected[-1][0]

    everyones = [cube(rank, *shape) for rank in range(q.size)]
    shares = numpy.concatenate([each[2 * q.rank : 2 * q.rank + 2] for each in everyones])
    for first in C, FORTRAN, CHANNELS_LAST:
        for second in sorted({C, FORTRAN, CHANNELS_LAST} - {first}):
            out, is_root = laid_out(lib, everyones[q.rank], first), q.rank == 0
            q.Sendrecv(out, q.next, 0, into(everyones[q.previous], second), q.previous)
            q.Alltoall(out, into(shares, second))
            q.Gather(out, into(numpy.concatenate(everyones), second) if is_root else None)
            whole = laid_out(lib, numpy.concatenate(everyones), second) if is_root else None
            q.Scatter(whole, into(everyones[q.rank], first))
    q.wait()
    for array, values in expected:
        assert_array_equal(lib.host(array), values)


def test_an_array_in_fortran_order_otherwise_travels_as_in_mpi4py(q, lib):
    flat, out = lib.array(numpy.zeros(6)), laid_out(lib, cube(q.rank, 2, 3), (1, 0))
    stacked = laid_out(lib, numpy.zeros((2, 3, q.size)), (2, 1, 0))
    q.Sendrecv(out, q.rank, 0, flat, q.rank)
    q.Allgather(out, stacked)
    q.wait()
    assert_array_equal(lib.host(flat), cube(q.rank, 2, 3).ravel("F"))
    assert_array_equal(lib.host(stacked), numpy.dstack([cube(k, 2, 3) for k in range(q.size)]))


def test_counts_and_displacements_of_a_view_count_its_elements(host):
    data = cube(0, 6, 5)[::-1, 1:3]
    for spec, wanted in [
        ([data, 4], data[:2]),
        ([data, (4, 6), MPI.DOUBLE], data[3:5]),
        ([data, MPI.BYTE], data),
        ([data[:, 0], (3, 1)], data[1:4, 0]),
        (numpy.broadcast_to(data[0], (3, 2)), data[[0, 0, 0]]),
        (memoryview(numpy.arange(6.0))[::-2], [5, 3, 1]),
        (data[:0], []),
    ]:
        into, status = numpy.full(12, -1.0), MPI.Status()
        host.Sendrecv(spec, host.rank, 0, into, host.rank, status=status)
        host.wait()
        assert_array_equal(into[: status.Get_count(MPI.DOUBLE)], numpy.ravel(wanted))
    table, ranks = numpy.zeros((2 * host.size, 4)), range(host.size)
    host.Allgatherv(cube(host.rank, 2), [table[::-1, ::2], 2, [4 * rank + 2 for rank in ranks]])
    host.wait()
    assert_array_equal(table[::-1, ::2][1::2], [cube(rank, 2) for rank in ranks])


def test_a_datatype_may_leave_the_cache_while_its_request_lives(host):
    data, into = numpy.arange(2000.0), numpy.zeros((300, 2))
    requests = [host.Recv_init(into[:, 0], host.rank), host.Send_init(data[:900:3], host.rank)]
    for step in range(2, 302):
        host.Sendrecv(data[step : 3 * step : step], host.rank, 1, into[step - 2], host.rank, 1)
    host.Matchall(requests)
    host.Exchange(requests)
    host.wait()
    assert_array_equal(into.T, [data[:900:3], 2 * numpy.arange(2, 302)])


def test_a_view_is_first_used_in_a_capture(q, lib):
    if lib.stream is None:
        pytest.skip("a host queue has no graphs")
    out, into = lib.array(cube(q.rank, 7, 23)), lib.array(numpy.zeros((7, 29)))
    q.Sendrecv(out[:, 0], q.next, 0, into[:, 0], q.previous)
    q.wait()
    replay = lib.capture(lambda: q.Sendrecv(out[:, 1::11], q.next, 0, into[:, 1::14], q.previous))
    replay()
    lib.synchronize()
    assert_array_equal(lib.host(into)[:, 1::14], cube(q.previous, 7, 23)[:, 1::11])


@pytest.mark.parametrize("axes", [FORTRAN, CHANNELS_LAST])
def test_a_reduction_takes_any_order_that_its_arrays_share(q, lib, fails, axes):
    out, into = (laid_out(lib, cube(q.rank, 2, 3, 4, 5), axes) for _ in range(2))
    q.Allreduce(out, into, MPI.MAX)
    q.Allreduce(MPI.IN_PLACE, out, MPI.MIN)
    q.wait()
    assert_array_equal(lib.host(into), cube(q.size - 1, 2, 3, 4, 5))
    assert_array_equal(lib.host(out), cube(0, 2, 3, 4, 5))
    plain = lib.array(cube(0, 2, 3, 4, 5))
    for pair in (out, plain), (plain, out), (MPI.IN_PLACE, plain[..., ::2]):
        with fails(MPI.ERR_BUFFER, "both in one order in memory"):
            q.Allreduce(*pair)


def test_a_halo_takes_channels_last(q, lib, fails):
    whole = cube(0, 2, 3, 4 * q.size, 5)
    rows = whole.take(range(4 * q.rank - 1, 4 * q.rank + 5), 2, mode="wrap")
    wanted = rows.take(range(-1, 6), 3, mode="wrap")
    start = numpy.pad(wanted[..., 1:-1, 1:-1], [(0, 0), (0, 0), (1, 1), (1, 1)])
    field = laid_out(lib, start, CHANNELS_LAST)
    with q.Halo_create_grid(field, corners=True, axes=(2, 3)) as halo:
        halo.gather(field)
        with fails(MPI.ERR_BUFFER, "another order in memory"):
            halo.gather(lib.array(start))
        with fails(MPI.ERR_BUFFER, "a field is not contiguous"):
            halo.gather(lib.array(numpy.zeros((2, 3, 6, 14)))[..., ::2])
    q.wait()
    assert_array_equal(lib.host(field), wanted)
    with fails(MPI.ERR_BUFFER, "model is not contiguous"):
        q.Halo_create_grid(field[:, :, ::2], axes=(2, 3))


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_dlpack_is_enough(q, lib):
    out, into = lib.array(cube(q.rank, 4, 6)), lib.array(numpy.zeros((3, 5)))
    total = lib.array(numpy.array([1, 2], "i4"))
    q.Sendrecv(OnlyDLPack(out[1:, ::3]), q.next, 0, OnlyDLPack(into[:, 1:3]), q.previous)
    q.Allreduce(MPI.IN_PLACE, OnlyDLPack(total))
    q.wait()
    assert_array_equal(lib.host(into)[:, 1:3], cube(q.previous, 4, 6)[1:, ::3])
    assert total.tolist() == [q.size, 2 * q.size]


def test_a_view_that_no_datatype_fits_is_refused(host, ring, fails):
    data = numpy.zeros((4, 6))
    gaps = MPI.DOUBLE.Create_vector(2, 1, 2).Commit()
    for spec, error_class, words in [
        (numpy.lib.stride_tricks.as_strided(data, (3, 2), (0, 8)), MPI.ERR_BUFFER, "overlap"),
        (numpy.lib.stride_tricks.as_strided(data, (3, 3), (16, 8)), MPI.ERR_BUFFER, "overlap"),
        ([data[:, :4], 6], MPI.ERR_COUNT, "rows of 4 items, and 6 is not"),
        ([data[:, :4], 20], MPI.ERR_BUFFER, "the array has 128"),
        ([data[:, :4], 1, gaps], MPI.ERR_TYPE, "so its datatype must be"),
        ([data[:, 0], MPI.C_DOUBLE_COMPLEX], MPI.ERR_TYPE, "rows of 8 bytes"),
    ]:
        with fails(error_class, words):
            host.Recv(spec)
    gaps.Free()
    with fails(MPI.ERR_BUFFER, "takes contiguous arrays"):
        host.Alltoallw([data[:, 0], [MPI.DOUBLE] * host.size], [data, [MPI.DOUBLE] * host.size])
    with fails(MPI.ERR_ARG, "the order is 'F'"):
        mpix_gpu.Queue(ring, order="F")
    assert host.test()
