"""A finalizer can use the queue in the middle of any call."""

import contextlib
import gc
import threading
import weakref

import numpy
import pytest
from mpi4py import MPI

import mpix_gpu


def test_an_array_may_use_the_queue_as_it_is_let_go(host):
    ended = []

    def end():
        ended.append(host.test())

    status = MPI.Status()
    for tag in range(300):
        data = numpy.zeros(1)
        weakref.finalize(data, end)
        host.Sendrecv(None, host.rank, tag, data, host.rank, status=status)
    del data
    host.wait()
    assert (len(ended), status.tag) == (300, 299)


def test_a_request_that_is_freed_during_a_wait_is_waited_for(fails):
    with mpix_gpu.Queue(MPI.COMM_SELF, info={"timeout": 0.2}) as q:
        never, first = q.Irecv(numpy.zeros(1), 0), q.Irecv(numpy.zeros(1), MPI.PROC_NULL)
        q.wait()
        # Its owner is let go when 128 more objects have been held, the last of them by the wait.
        owner = numpy.zeros(1)
        weakref.finalize(owner, never.Free)
        q.Send(owner, MPI.PROC_NULL)
        del owner
        for _ in range(126):
            q.Send(numpy.zeros(1), MPI.PROC_NULL)
        passed = threading.Event()
        q.call(passed.set)
        passed.wait()
        first.Free()
        assert never
        with fails(MPI.ERR_OTHER, "timeout"):
            q.wait()


@contextlib.contextmanager
def collecting_after(allocations, finalizer):
    class Cycle:
        def __del__(self):
            finalizer()

    thresholds = gc.get_threshold()
    gc.collect()  # which also empties the lists of objects that cost no allocation
    cycle = Cycle()
    cycle.me = cycle
    del cycle
    gc.set_threshold(allocations)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
    gc.collect(1)


@pytest.mark.parametrize("finalizer_receives", [False, True])
@pytest.mark.parametrize("allocations", range(1, 13))
def test_a_collection_in_a_receive_or_a_test_loses_no_array(allocations, finalizer_receives, fails):
    with mpix_gpu.Queue(MPI.COMM_SELF) as q:
        arrays, status = [numpy.zeros(1)], MPI.Status()
        alive = weakref.ref(arrays[0])

        def receive():
            q.Recv(arrays.pop(), 0, 0, status)

        q.wait()
        q.Send(numpy.zeros(1), MPI.PROC_NULL)
        call, finalizer = (q.test, receive) if finalizer_receives else (receive, q.test)
        with collecting_after(allocations, finalizer):
            call()
        assert not arrays and alive() is not None
        q.abort()
        with fails(MPI.ERR_OTHER, "aborted"):
            q.wait()


def test_a_finalizer_at_the_queues_end_finds_all_ended(ring):
    seen = []
    with mpix_gpu.Queue(ring) as q:
        arrays = [numpy.zeros((3, 3)) for _ in range(4)]
        things = [q.Send_init(each, MPI.PROC_NULL) for each in arrays[:2]]
        things.append(q.Halo_create_grid(arrays[2]))
        things[2].start_gather(arrays[2])
        q.Send(arrays[3], MPI.PROC_NULL)
        while arrays:
            weakref.finalize(arrays.pop(), lambda: seen.append(any([q, *things])))
    assert seen == [False] * 4
