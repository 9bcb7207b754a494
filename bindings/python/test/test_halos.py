import numpy
import pytest
from mpi4py import MPI
from numpy.testing import assert_array_equal


def tile(whole, rank, below, above):
    """Four rows of the periodic whole, and all of its columns, with ghosts."""
    rows = numpy.arange(4 * rank - below[0], 4 * rank + 4 + above[0])
    columns = numpy.arange(-below[1], whole.shape[1] + above[1])
    return whole.take(rows, 0, mode="wrap").take(columns, 1, mode="wrap")


@pytest.mark.parametrize(("order", "cell"), [("C", ()), ("F", ()), ("C", (2, 3))])
def test_a_gather_fills_the_ghosts(q, lib, order, cell):
    below, above = (1, 2), (2, 0)
    wholes = numpy.random.default_rng(1).integers(1, 999, (2, 4 * q.size, 5, *cell))
    wanted = [tile(whole, q.rank, below, above) for whole in wholes]
    fields = []
    for full in wanted:
        field = numpy.zeros(full.shape, full.dtype, order)
        field[1:5, 2:] = full[1:5, 2:]
        fields.append(lib.array(field))
    with q.Halo_create_grid(fields[0], below, above, corners=True, nfields=2) as halo:
        halo.start_gather(*fields)
        halo.wait()
    q.wait()
    for field, full in zip(fields, wanted, strict=True):
        assert_array_equal(lib.host(field), full)


def test_a_scatter_combines_into_a_padded_tile(q, lib):
    field, other = lib.array(numpy.ones((6, 7))), lib.array(numpy.arange(42.0).reshape(6, 7))
    with q.Halo_create_grid(field, owned=(2, 3), starts=(2, 1)) as halo:
        halo.scatter(field)
        halo.start_scatter([other], op=MPI.MAX)
        halo.wait()
        assert halo.Get_device_gather(field) != halo.Get_device_scatter(field)
    q.wait()
    assert_array_equal(lib.host(field)[2:4], [[1, 3, 2, 3, 1, 1, 1]] * 2)
    assert_array_equal(lib.host(other)[2, 1:4], [29, 30, 31])


def test_lists_pair_owned_cells_with_ghosts(q, lib):
    field = lib.array([[q.rank, 1], [q.rank, 2], [0, 0], [0, 0]])
    lists = [q.next, q.previous], [numpy.array([1, 0]), []], [[], [2, 3]]
    with q.Halo_create_indexed(field, *lists) as halo:
        halo.gather(field)
    q.wait()
    assert field.tolist()[2:] == [[q.previous, 2], [q.previous, 1]]


def test_a_field_must_be_like_the_model(host, fails):
    field = numpy.zeros((4, 5))
    with host.Halo_create_grid(field) as halo:
        for others, error_class, words in [
            ([field, field], MPI.ERR_ARG, "has 1 fields, not 2"),
            ([field.astype("i8")], MPI.ERR_TYPE, "dtype"),
            ([field.reshape(5, 4)], MPI.ERR_BUFFER, r"shape \(5, 4\)"),
            ([numpy.asfortranarray(field)], MPI.ERR_BUFFER, "in C order"),
        ]:
            with fails(error_class, words):
                halo.gather(*others)
    with fails(MPI.ERR_REQUEST, "NULL"):
        halo.gather(field)


def test_a_creation_that_python_refuses_on_one_rank_fails_on_all(host):
    field, first = numpy.zeros((4, 5)), host.rank == 0
    with pytest.raises(TypeError if first else MPI.Exception):
        host.Halo_create_grid(field, 1.5 if first else 1)
    with pytest.raises(MPI.Exception, match="past the field's 4 cells" if first else "rank 0"):
        host.Halo_create_indexed(field, [host.rank], [[0]], [[4 if first else 3]])
    host.Halo_create_grid(field).Free()
