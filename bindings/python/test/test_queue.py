"""Lifetimes, threads, failures and graphs."""

import contextlib
import gc
import os
import signal
import sys
import threading
import weakref

import numpy
import pytest
from mpi4py import MPI

import mpix_gpu


def test_a_queue_tells_its_paths_and_takes_settings(ring, fails):
    with mpix_gpu.Queue(ring, info={"name": "mine", "check": True}) as q:
        q.connect([0])
        assert q.Get_info(q.Get_rank())["transport"] == "self"
        assert q.Get_size() == ring.size
    assert not q
    with fails(MPI.ERR_COMM, "NULL"):
        q.Barrier()
    with fails(MPI.ERR_INFO_VALUE, "timeout"):
        mpix_gpu.Queue(ring, info={"timeout": "soon"})


def test_a_bad_stream_on_one_rank_fails_on_all(ring):
    with pytest.raises(MPI.Exception if ring.rank else TypeError):
        mpix_gpu.Queue(ring, None if ring.rank else "a stream")


def test_arrays_live_until_their_operations_end(host, gate):
    arrays = [numpy.ones((3, 3)) for _ in range(7)]
    halo = host.Halo_create_grid(arrays[0])
    host.Sendrecv(arrays[0], host.next, 0, arrays[1], host.previous, 0)
    host.Allreduce(MPI.IN_PLACE, [arrays[2], 9])
    host.Irecv(arrays[3], host.previous, 1).Free()
    host.Isend(arrays[4], host.next, 1).Wait()
    halo.start_gather(arrays[5])
    halo.Free()
    request = host.Send_init(arrays[6], MPI.PROC_NULL)
    alive = [weakref.ref(each) for each in arrays]
    del arrays
    for _ in range(200):
        host.Send(numpy.zeros(1), MPI.PROC_NULL)
    gc.collect()
    assert all(each() is not None for each in alive)
    gate.set()
    host.wait()
    assert [each() is not None for each in alive] == [False] * 6 + [True]
    request.Free()
    host.wait()
    assert alive[6]() is None


def test_a_freed_receive_keeps_its_array_past_a_test_and_is_completed_by_the_wait(host):
    array = numpy.zeros(1)
    alive = weakref.ref(array)
    host.Irecv(array, host.rank).Free()
    del array
    while not host.test():
        pass
    array = alive()
    host.Send(numpy.ones(1), host.rank)
    host.wait()
    assert array == 1


def test_a_loop_that_never_waits_lets_go_of_its_arrays(host):
    alive = []
    for step in range(500):
        data, passed = numpy.zeros(8), threading.Event()
        alive.append(weakref.ref(data))
        host.Allreduce(MPI.IN_PLACE, data)
        if step % 20 == 0:
            host.call(passed.set)
            passed.wait()
    assert sum(each() is not None for each in alive) <= 128


def test_calls_and_refusals_leave_nothing_behind(host):
    field, status, nobody = numpy.zeros((4, 4)), MPI.Status(), MPI.PROC_NULL
    counts, halo = [0] * host.size, host.Halo_create_grid(field)
    calls = [
        lambda: host.Recv([field, (2, 1), "d"], nobody, status=status),
        lambda: host.Isend(bytearray(3), nobody).Wait(status),
        lambda: host.Irecv(field, nobody).Free(),
        lambda: host.Send_init(field, nobody).Free(),
        lambda: host.Allgatherv(MPI.IN_PLACE, [field, counts, MPI.DOUBLE]),
        lambda: host.Iallreduce(MPI.IN_PLACE, field, MPI.BOR),
        lambda: host.Alltoallv_counted(field, field, field, counts),
        lambda: halo.gather([field]),
        lambda: halo.scatter(field, op=MPI.PROD),
        lambda: host.Send([field, 17], nobody),
        lambda: host.Send([field, 1, 2, 3], nobody),
        lambda: host.Recv(field, nobody, status=field),
        lambda: host.Waitall([field], [status]),
        lambda: host.Allreduce(field, field[0]),
        lambda: host.Allgatherv(field, [field, counts, [*counts, 1]]),
        lambda: halo.gather(field[1:]),
        lambda: halo.gather(field[:, 1]),
    ]

    def after(rounds):
        for call in calls * rounds:
            with contextlib.suppress(TypeError, mpix_gpu.Error):
                call()
        host.wait()
        gc.collect()
        # The cache of attributes holds the names that NumPy makes when it prints a dtype.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        return [*map(sys.getrefcount, (field, status, counts))], sys.getallocatedblocks()

    references, blocks = after(10)
    later_references, later_blocks = after(300)
    assert later_references == references
    assert later_blocks - blocks < 150


def test_a_bytearray_cannot_be_resized_under_the_stream(host, gate):
    data = bytearray(8)
    host.Bcast(data)
    with pytest.raises(BufferError):
        data.clear()
    gate.set()
    host.wait()
    data.clear()


def test_a_status_is_written_by_the_wait_with_its_last_outcome(host, gate):
    status = MPI.Status()
    status.tag = 77
    for tag in range(3):
        host.Sendrecv(b"a" * tag, host.rank, tag, bytearray(9), status=status)
    host.Sendrecv(b"", host.rank, 8, status=MPI.Status())
    assert not host.test() and status.tag == 77
    gate.set()
    host.wait()
    assert (status.tag, status.Get_count()) == (2, 2)


def test_other_threads_run_during_a_wait_but_may_not_use_the_queue(host, gate):
    refusals = []

    def intrude():
        while not refusals:
            try:
                host.connect([])
            except RuntimeError as error:
                refusals.append(str(error))
        gate.set()

    thread = threading.Timer(0.05, intrude)
    thread.start()
    while not refusals:
        try:
            host.wait()
        except RuntimeError as error:
            refusals.append(str(error))
    thread.join()
    assert refusals[0] == "another thread is using this queue"


def test_the_host_runs_ahead_of_more_functions_than_the_stream_holds(host):
    order = []
    for number in range(3000):
        host.call(order.append, number)
    host.wait()
    assert order == list(range(3000))


def test_an_interrupt_ends_a_wait_and_leaves_the_queue_well(host, gate):
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGUSR1)).start()
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        host.wait()
    signal.signal(signal.SIGUSR1, before)
    gate.set()
    host.Barrier()
    host.wait()


@pytest.mark.parametrize("start", ["start_gather", "start_scatter"])
def test_an_interrupt_as_a_start_returns_loses_no_field(host, start, monkeypatch):
    call = getattr(mpix_gpu._core, f"Halo_{start}")

    def interrupted(*arguments):
        call(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(mpix_gpu._core, f"Halo_{start}", interrupted)
    field = numpy.zeros((3, 3))
    alive = weakref.ref(field)
    with host.Halo_create_grid(field) as halo:
        with contextlib.suppress(KeyboardInterrupt):
            getattr(halo, start)(field)
        del field
        host.wait()
        assert alive() is not None


def test_a_functions_exception_fails_the_queue(ring):
    later = []
    with mpix_gpu.Queue(ring) as q:
        if q.rank == 0:
            q.call(q.Barrier)
            q.call(later.append, 1)
        with contextlib.suppress(mpix_gpu.Error):  # the queue may have failed by now
            q.Barrier()
        with pytest.raises(RuntimeError, match="must not use" if q.rank == 0 else "has failed"):
            q.wait()
    assert not later


def test_the_call_after_a_functions_exception_names_it_as_the_cause():
    with mpix_gpu.Queue(MPI.COMM_SELF) as q:
        q.call(int, "no number")
        with pytest.raises(mpix_gpu.Error, match="has failed") as caught:  # noqa: PT012
            while True:
                q.Barrier()
        assert isinstance(caught.value.__cause__, ValueError)
        with pytest.raises(ValueError, match="no number"):
            q.wait()


def test_the_call_after_a_truncation_raises_it_and_still_receives(host, fails):
    passed, array = threading.Event(), numpy.zeros(1)
    host.Send(numpy.ones(1), host.rank, 1)
    gate = threading.Event()
    host.call(gate.wait)
    host.Sendrecv(b"long", host.rank, 2, bytearray(1), host.rank, 2)
    host.call(passed.set)
    gate.set()
    passed.wait()
    with fails(MPI.ERR_TRUNCATE, "an earlier receive"):
        host.Irecv(array, host.rank, 1)
    with fails(MPI.ERR_TRUNCATE, "has room for 1"):
        host.wait()
    assert array == 1


def test_an_exception_leaves_the_with_block_without_the_other_ranks(ring):
    def fail_alone():
        with mpix_gpu.Queue(ring, info={"timeout": 0}) as q:
            q.Recv(bytearray(1), 0)
            raise ValueError("mine")

    if ring.rank == 0:
        with pytest.raises(ValueError, match="mine"):
            fail_alone()
        ring.Barrier()
        return
    with mpix_gpu.Queue(ring, info={"timeout": 0}) as q:
        ring.Barrier()
        q.Recv(bytearray(1), 0)
        with pytest.raises(mpix_gpu.Error, match="rank 0"):
            q.wait()


def test_a_graph_runs_again_and_keeps_its_arrays(q, lib):
    if lib.stream is None:
        pytest.skip("a host queue has no graphs")
    total, field = lib.array([1.0]), lib.array(numpy.full((3, 3), float(q.rank)))
    extra = [lib.array([2.0]), lib.array([0.0])]
    halo = q.Halo_create_grid(field)

    def step():
        q.Allreduce(MPI.IN_PLACE, total)
        q.Sendrecv(extra[0], q.next, recvbuf=extra[1], source=q.previous)
        halo.gather(field)

    step()
    q.wait()
    replay = lib.capture(step)
    alive = weakref.ref(extra.pop(0))
    for _ in range(3):
        replay()
    q.wait()
    assert alive() is not None
    assert (total.tolist(), extra[0].tolist()) == ([q.size**4], [2.0])
    assert lib.host(field)[:, 1].tolist() == [q.previous, q.rank, q.next]
    halo.Free()
