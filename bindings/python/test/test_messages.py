import array
import pickle
import struct
import sys
from types import SimpleNamespace

import numpy
import pytest
from mpi4py import MPI
from numpy.testing import assert_array_equal

import mpix_gpu
from mpix_gpu._core import fields, layout
from mpix_gpu._halo import Model


@pytest.mark.parametrize("dtype", "bool int8 uint8 int32 int64 float16 float32 complex128".split())
@pytest.mark.parametrize("count", [1, 70000])
def test_a_message_goes_round_the_ring(q, lib, dtype, count):
    def values(rank):
        return ((numpy.arange(count) + rank) % 3).astype(dtype)

    into, status = lib.array(numpy.zeros(count + 2, dtype)), MPI.Status()
    q.Sendrecv(lib.array(values(q.rank)), q.next, 5, into[1:], q.previous, status=status)
    q.wait()
    assert_array_equal(lib.host(into), [0, *values(q.previous), 0])
    assert (status.source, status.tag) == (q.previous, 5)
    assert status.Get_count() == values(0).nbytes


def test_sends_and_receives_match_by_tag(q, lib):
    first, second, statuses = lib.array([0, 0]), lib.array([0]), []
    q.Send(lib.array([q.rank, 7]), q.next, tag=1)
    requests = [q.Isend(lib.array([9]), q.next, 2), q.Irecv(second, q.previous, 2)]
    mpix_gpu.Request.Waitall(requests, statuses)
    q.Recv(first)
    assert not any(requests)
    q.wait()
    assert (first.tolist(), second.tolist(), statuses[1].tag) == ([q.previous, 7], [9], 2)
    requests[0].Wait(statuses[1])
    assert statuses[1].tag == MPI.ANY_TAG


def test_persistent_requests_run_again(q, lib):
    out, into = lib.array([q.rank] * 3000), lib.array([0] * 3000)
    requests = [q.Recv_init(into, q.previous), q.Send_init(out, q.next)]
    q.Imatchall(requests)
    mpix_gpu.Prequest.Matchall(requests)
    assert requests[0].Is_matched() and requests[0].Get_device()
    q.Exchange(requests)
    q.wait()
    assert into.tolist() == [q.previous] * 3000
    out += 10
    requests[0].Start()
    q.Startall(requests[1:])
    q.Waitall(requests)
    q.wait()
    assert into.tolist() == [q.previous + 10] * 3000
    for request in requests:
        request.Free()
        request.free()


def test_a_ready_send_goes_from_the_queues_own_memory(host):
    memory = host.Alloc_mem(24)
    out, into = numpy.asarray(memory).view("i8"), numpy.zeros(3, "i8")
    out[:] = host.rank
    receive, send = host.Recv_init(into, host.previous), host.Rsend_init(memory, host.next)
    host.Matchall([receive, send])
    receive.Start()
    host.Barrier()
    host.Exchange([send])
    receive.Wait()
    receive.Free()
    send.Free()
    host.wait()
    host.Free_mem(memory)
    assert into.tolist() == [host.previous] * 3


def test_buffers_are_named_as_in_mpi4py(host):
    data = numpy.arange(12, dtype="i4")
    column = MPI.INT.Create_vector(3, 1, 4).Commit()
    place = MPI.INT.Create_hindexed([2], [MPI.Get_address(data[5:])]).Commit()
    for spec, wanted in [
        ([data, 2], [0, 1]),
        ((data[:3], MPI.INT), [0, 1, 2]),
        ([data, 2, "i"], [0, 1]),
        ([data, (2, 10), MPI.INT], [10, 11]),
        ([data, (None, 9)], [9, 10, 11]),
        ([data, 1, 4, MPI.INT], [4]),
        ([data[1:], 1, column], [1, 5, 9]),
        ([MPI.BOTTOM, 1, place], [5, 6]),
        (data.reshape(3, 4).T[:, 1:2], [4, 5, 6, 7]),
        (array.array("i", [3, 4]), [3, 4]),
        (data[:2].tobytes(), [0, 1]),
        (numpy.array([(1, 2)], "i4,i4"), [1, 2]),
        (numpy.int32(8), [8]),
        (data[:0], []),
        (None, []),
    ]:
        into = bytearray(b"\xff" * 20)
        host.Sendrecv(spec, host.rank, recvbuf=into, source=host.rank)
        host.wait()
        assert numpy.frombuffer(into, "i4").tolist() == (wanted + [-1] * 5)[:5]
    column.Free()
    place.Free()


def test_dates_and_foreign_byte_orders_move_but_do_not_add(host, fails):
    for out in numpy.array(["2020-02-29"], "M8[D]"), numpy.array([258], ">i4"):
        into = numpy.zeros_like(out)
        host.Sendrecv(out, host.rank, recvbuf=into)
        host.wait()
        assert into == out
        with fails(MPI.ERR_TYPE, "Allreduce"):
            host.Allreduce(out, into)


class OnGpu:
    __cuda_array_interface__ = {"shape": (2,), "typestr": "<f8", "data": (4096, False)}


def test_a_buffer_that_would_be_overrun_or_cannot_be_reached_is_refused(host, fails):
    data = numpy.zeros(4)
    for spec, error_class, words in [
        ([data, 5], MPI.ERR_BUFFER, "bytes 0 to 40, but the array has 32"),
        ([data, (2, 3)], MPI.ERR_BUFFER, "bytes 24 to 40"),
        ([data, (1, -1)], MPI.ERR_BUFFER, "bytes -8 to 0"),
        ([None, 1, MPI.INT], MPI.ERR_BUFFER, "the array has 0"),
        ([data, -1], MPI.ERR_COUNT, "-1"),
        ([bytearray(3), MPI.INT], MPI.ERR_COUNT, "whole number"),
        ([data, MPI.DATATYPE_NULL], MPI.ERR_TYPE, "DATATYPE_NULL"),
        (b"abc", MPI.ERR_BUFFER, "read-only"),
        (numpy.broadcast_to(data, (1, 4)), MPI.ERR_BUFFER, "read-only"),
        (OnGpu(), MPI.ERR_BUFFER, "on a GPU"),
    ]:
        with fails(error_class, words):
            host.Recv(spec)
    for spec in [1.0, 2.0], [], "text", numpy.array([None]), [data, 1.5], MPI.COMM_WORLD:
        with pytest.raises(TypeError):
            host.Recv(spec)
    with fails(MPI.ERR_BUFFER, "IN_PLACE"):
        host.Recv(MPI.IN_PLACE)
    with pytest.raises(OverflowError):
        host.Send(data, 2**32)
    assert host.test()


def test_an_error_is_mpi4pys_with_the_librarys_message(host, fails):
    with pytest.raises(MPI.Exception, match="MPIX_GpuSend: the destination is rank 99") as caught:
        host.Send(b"", 99)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.error_class) == (str(caught.value), MPI.ERR_RANK)
    status = MPI.Status()
    host.Sendrecv(b"abcd", host.next, 3, bytearray(2), status=status)
    with fails(MPI.ERR_TRUNCATE, "Queue_wait: .* has 4 bytes, but its receive has room for 2"):
        host.wait()
    assert (status.tag, status.error) == (3, MPI.ERR_TRUNCATE)
    with fails(MPI.ERR_REQUEST, "match"):
        host.Send_init(b"", host.next).Start()


def test_a_request_is_imported_where_the_mpi_allows_it(host, ring, fails):
    out, into = numpy.array([host.rank]), numpy.array([-1])
    plain = [ring.Recv_init(into, host.previous), ring.Send_init(out, host.next)]
    if "mpix-gpu" in MPI.Get_library_version():
        requests = [host.Request_import(plain[0], into), host.Request_import(plain[1], out)]
        host.Matchall(requests)
        host.Exchange(requests)
        host.wait()
        assert into == host.previous
    else:
        with fails(MPI.ERR_UNSUPPORTED_OPERATION, "patched MPICH"):
            host.Request_import(plain[0], into)
    for request in plain:
        request.Free()


def test_a_tensor_whose_bytes_are_not_its_values_is_refused(host, fails):
    torch = pytest.importorskip("torch")
    lazy = torch.ones(1, dtype=torch.complex64).conj()
    for tensor, words in (
        (lazy, "lazy"),
        (lazy.imag, "lazy"),
        (torch.ones(3, dtype=torch.complex64).conj().imag, "lazy"),
        (torch.ones(2, device="meta"), "meta"),
    ):
        with fails(MPI.ERR_BUFFER, words):
            host.Send(tensor, host.rank)


@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize("strides", [(32, 8), (8, 16), (64, 8)])
def test_a_cupy_array_tells_its_order_with_or_without_its_private_fields(
    private, strides, monkeypatch, fails
):
    c, fortran = strides == (32, 8), strides == (8, 16)

    class Array:
        dtype, shape, nbytes, data = numpy.dtype("f8"), (2, 4), 64, SimpleNamespace(ptr=4096)
        if private:
            _c_contiguous, _f_contiguous = c, fortran
        else:
            flags = SimpleNamespace(c_contiguous=c, f_contiguous=fortran)

    Array.strides = strides
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=Array))
    if c or fortran:
        assert layout(Array()) == ((MPI.DOUBLE.py2f(), 8, False), (2, 4), strides)
        model = Model(MPI.DOUBLE.py2f(), (2, 4), None if c else strides)
        address, _, size = fields((Array(),), (model,), True)
        assert (address, size) == (struct.pack("P", 4096), 64)
    else:
        with fails(MPI.ERR_BUFFER, "not contiguous"):
            layout(Array())
