"""Which stream a call means, and how long a graph keeps its arrays."""

import gc
import time
import weakref

import pytest
from mpi4py import MPI

import mpix_gpu


@pytest.fixture(autouse=True)
def need_gpu(lib):
    if lib.stream is None:
        pytest.skip("a host queue has one stream")


class Foreign:
    """Shows an array only through the standard interface, with this stream."""

    def __init__(self, array, handle):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | {"stream": handle}


@pytest.mark.parametrize("on_default_stream", [False, True])
def test_a_capture_of_the_current_stream_takes_the_call(ring, lib, on_default_stream):
    total = lib.array([1.0])
    with mpix_gpu.Queue(ring, 0 if on_default_stream else lib.stream) as q:
        requests = [q.Send_init(total, q.rank), q.Recv_init(copy := lib.array([0.0]), q.rank)]
        q.Matchall(requests)
        lib.synchronize()

        def step():
            q.Allreduce(MPI.IN_PLACE, total)
            q.Exchange(requests)

        replay = lib.capture(step, lib.new_stream())
        q.wait()
        assert (total.tolist(), copy.tolist()) == ([1], [0])
        for _ in range(3):
            replay()
        lib.synchronize()
        q.Allreduce(MPI.IN_PLACE, total)
        q.wait()
        assert (total.tolist(), copy.tolist()) == ([q.size**4], [q.size**3])


def test_a_graph_replays_every_form_and_the_counted_exchange(q, lib):
    totals = [lib.array([1.0]) for _ in range(2)]
    out, into = lib.array([q.rank, 7]), lib.array([-1, -1])
    counts, got = lib.array([0, 1, 0, 0]), lib.array([0] * 4)
    request = q.Allreduce_init(MPI.IN_PLACE, totals[0])

    def step():
        request.Start()
        q.Waitall([request, q.Iallreduce(MPI.IN_PLACE, totals[1])])
        q.Neighbor_alltoallv_counted(out, counts, into, got)

    replay = lib.capture(step)
    replay()
    counts *= 2
    replay()
    lib.synchronize()
    assert [total.tolist() for total in totals] == [[q.size**2]] * 2
    assert (got.tolist(), into.tolist()) == ([2, 0, 0, 0], [q.previous, 7])


def test_an_operation_written_in_python_cannot_be_captured(q, lib, fails):
    op, total = MPI.Op.Create(lambda *_: None), lib.array([1.0])

    def step():
        q.Allreduce(MPI.IN_PLACE, total)
        with fails(MPI.ERR_UNSUPPORTED_OPERATION, "captur"):
            q.Allreduce(MPI.IN_PLACE, total, op)

    lib.capture(step)
    op.Free()


@pytest.mark.parametrize("way", ["own", "foreign", "persistent"])
def test_a_send_waits_for_the_stream_that_fills_its_array(q, lib, way):
    out, into, other = lib.array([0.0]), lib.array([0.0]), lib.new_stream()
    requests = [q.Send_init(out, q.next), q.Recv_init(into, q.previous)]
    q.Matchall(requests)
    out += 0  # so that no kernel is compiled later
    lib.synchronize()
    with lib.current(other):
        lib.delay()
        out += 7
        if way == "own":
            q.Sendrecv(out, q.next, recvbuf=into, source=q.previous)
        if way == "persistent":
            q.Exchange(requests)
    if way == "foreign":
        q.Sendrecv(Foreign(out, lib.handle(other)), q.next, recvbuf=into, source=q.previous)
    q.wait()
    assert into.tolist() == [7]


def test_calls_stay_in_order_when_the_stream_is_set(q, lib):
    total = lib.array([1.0])
    for _ in range(3):
        with lib.current(q.stream):
            lib.delay()
            q.Allreduce(MPI.IN_PLACE, total)
        q.set_stream(lib.new_stream())
    q.wait()
    assert total.tolist() == [q.size**3]


def test_a_graphs_arrays_go_when_it_is_destroyed(q, lib):
    arrays = [lib.array([1.0])]
    alive = weakref.ref(arrays[0])
    replay = lib.capture(lambda: q.Allreduce(MPI.IN_PLACE, arrays.pop()))
    replay()
    q.wait()
    assert alive() is not None
    del replay
    gc.collect()
    deadline = time.monotonic() + 30
    while alive() is not None and time.monotonic() < deadline:
        lib.synchronize()
        q.wait()
    assert alive() is None
