"""A buffer's name is accepted exactly when all that it names lies in its array."""

import random

import numpy
import pytest
from mpi4py import MPI

CELLS = 12


def committed(datatype, bound, extent):
    resized = datatype.Create_resized(4 * bound, 4 * extent).Commit()
    datatype.Free()
    return resized


@pytest.mark.parametrize("seed", range(4))
def test_random_names_move_what_they_say_or_are_refused(host, fails, seed):
    draw = random.Random(seed)
    data, accepted = numpy.arange(CELLS, dtype="i4"), 0
    for _ in range(100):
        cells, extent = draw.sample(range(-2, 5), draw.randint(1, 3)), draw.randint(-3, 4)
        datatype = committed(MPI.INT.Create_indexed_block(1, cells), 0, extent)
        count, first = draw.randint(1, 4), draw.randint(-2, 5)
        named = [(first + item) * extent + cell for item in range(count) for cell in cells]
        spec = draw.choice([[data, (count, first), datatype], (data, count, first, datatype)])
        into = numpy.full(len(named), -1, "i4")
        if all(0 <= cell < CELLS for cell in named):
            host.Sendrecv(spec, host.rank, recvbuf=into, source=host.rank)
            host.wait()
            assert into.tolist() == named
            accepted += 1
        else:
            with fails(MPI.ERR_BUFFER, f"bytes {4 * min(named)} to {4 * max(named) + 4},"):
                host.Send(spec, host.rank)
            with fails(MPI.ERR_BUFFER, f"bytes {4 * min(named)} to {4 * max(named) + 4},"):
                host.Alltoallv([data, count, [first] * host.size, datatype], into)
        datatype.Free()
    assert accepted > 5


@pytest.mark.parametrize("numbers", [(2**61, 0), (1, 2**61), (1, -(2**63)), (2**63 - 1, 2)])
def test_numbers_that_would_wrap_round_are_refused(host, fails, numbers):
    data, (count, first) = numpy.zeros(4), numbers
    with fails(MPI.ERR_BUFFER, "past all memory"):
        host.Recv([data, count, first])
    with fails(MPI.ERR_BUFFER, "past all memory"):
        host.Allgather(MPI.IN_PLACE, [data, count, first])
    with fails(MPI.ERR_BUFFER, "past all memory"):
        host.Allgatherv(MPI.IN_PLACE, [data, count, [first] * host.size])
    with pytest.raises(OverflowError):
        host.Recv([data, 2**64])
    assert host.test()


def test_a_list_of_the_wrong_length_is_refused_before_it_is_read(host, fails):
    with fails(MPI.ERR_ARG, f"{2**40} displacements for {host.size} ranks"):
        host.Allgatherv(MPI.IN_PLACE, [numpy.zeros(4), 0, range(2**40)])


def test_a_name_that_changes_while_it_is_read_counts_as_it_was(host):
    class Emptier:
        def __index__(self):
            spec.clear()
            return 1

    spec, into = [numpy.arange(3.0), Emptier(), 2, MPI.DOUBLE], numpy.zeros(1)
    host.Sendrecv(spec, host.rank, recvbuf=into, source=host.rank)
    host.wait()
    assert into == 2
