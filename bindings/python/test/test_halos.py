import weakref

import numpy
import pytest
from mpi4py import MPI
from numpy.testing import assert_array_equal

import mpix_gpu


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


def with_ghosts(rank, size, seed, width, cell=()):
    """Returns a tile with zeros for ghosts, and the same after a gather with corners."""
    whole = numpy.random.default_rng(seed).integers(1, 999, (4 * size, 4 + seed, *cell))
    full = tile(whole, rank, (width, width), (width, width))
    field = numpy.zeros_like(full)
    field[width:-width, width:-width] = full[width:-width, width:-width]
    return field, full


@pytest.mark.parametrize("order", "CF")
def test_the_axes_may_lie_anywhere_among_the_components(q, lib, order):
    for axes in (0, 1), (1, 2), (-2, -1), (0, 2), (3, 1):
        field, full = (
            numpy.moveaxis(each, (0, 1), axes).copy(order)
            for each in with_ghosts(q.rank, q.size, 1, 1, (2, 3))
        )
        fields = lib.array(field), lib.array(2 * field)
        with q.Halo_create_grid(fields[0], axes=axes, corners=True, nfields=2) as halo:
            halo.gather(*fields)
        q.wait()
        assert_array_equal(lib.host(fields[0]), full)
        assert_array_equal(lib.host(fields[1]), 2 * full)


def test_axes_that_do_not_fit_are_refused(host, fails):
    field = numpy.zeros((4, 300, 4))
    for error_class, words, options in [
        (MPI.ERR_DIMS, "there are 1 axes, for 2", {"axes": [1]}),
        (MPI.ERR_DIMS, "but the shape is", {"axes": (1, 3)}),
        (MPI.ERR_DIMS, "must ascend or descend", {"axes": (2, -1)}),
        (MPI.ERR_ARG, "count as 300 fields", {"axes": (0, 2)}),
        (MPI.ERR_ARG, "nfields is 0", {"nfields": 0}),
    ]:
        with fails(error_class, words):
            host.Halo_create_grid(field, **options)
    with fails(MPI.ERR_ARG, "dimension 1 has room for 2 owned cells, not 3"):
        host.Halo_create_grid(numpy.zeros((4, 2, 4)), axes=(0, 2), owned=(2, 3))


def test_a_joined_halo_exchanges_the_fields_that_are_given(q, lib):
    u, u_full = with_ghosts(q.rank, q.size, 0, 1)
    v, v_full = (each.astype("f4") for each in with_ghosts(q.rank, q.size, 1, 2))
    w, w_full = (
        numpy.moveaxis(each, 2, 0).copy() for each in with_ghosts(q.rank, q.size, 2, 1, [2])
    )
    fields = [lib.array(each) for each in (u, v, w)]
    with (
        q.Halo_create_grid(fields[0], corners=True) as first,
        q.Halo_create_grid(fields[1], 2, corners=True) as second,
        q.Halo_create_grid(fields[2], axes=(1, 2), corners=True) as third,
    ):
        halo = q.Halo_join([third, first, second])
    for given, wanted in [
        ((None, fields[0], None), (u_full, v, w)),
        ((fields[2], None, fields[1]), (u_full, v_full, w_full)),
    ]:
        halo.gather(*given)
        q.wait()
        for field, values in zip(fields, wanted, strict=True):
            assert_array_equal(lib.host(field), values)


def doubles_at(*cells):
    return MPI.DOUBLE.Create_indexed_block(1, cells).Commit()


def test_pieces_pair_in_order_and_bound_their_fields(q, lib, fails):
    types = doubles_at(1, 0), doubles_at(4), doubles_at(2, 3), doubles_at(2)
    owned = [(q.next, 0, types[0]), (q.next, 1, types[1])]
    ghosts = [(q.previous, 1, types[2]), (q.previous, 0, types[3])]
    u, v = lib.array([q.rank, 7.0, 0]), lib.array([0, 0, 0, 0, 10.0 + q.rank])
    with q.Halo_create_pieces(owned, ghosts, nfields=2) as halo:
        for datatype in types:
            datatype.Free()
        halo.gather(u, v)
        with fails(MPI.ERR_BUFFER, "bytes 16 to 40 of field 1, but the array has 24"):
            halo.gather(v, u)
    q.wait()
    assert (u.tolist()[2], v.tolist()[2:4]) == (10 + q.previous, [7, q.previous])


def test_a_halo_keeps_the_arrays_that_its_pieces_address(host):
    out, into = numpy.array([1.0 + host.rank]), numpy.zeros(1)
    types = [MPI.DOUBLE.Create_hindexed([1], [a.ctypes.data]).Commit() for a in (out, into)]
    lists = [(host.next, -1, types[0])], [(host.previous, -1, types[1])]
    with host.Halo_create_pieces(*lists, nfields=0, addressed=[out, into]) as part:
        halo = host.Halo_join([part])
    for datatype in types:
        datatype.Free()
    alive = weakref.ref(out)
    del out
    host.wait()
    assert alive() is not None
    halo.gather()
    halo.Free()
    host.wait()
    assert (into[0], alive()) == (1 + host.previous, None)


def test_bad_pieces_and_parts_are_refused(host, ring, fails):
    field = numpy.zeros((4, 4))
    with pytest.raises(TypeError, match=r"ghosts\[0\] is not a rank, a field and"):
        host.Halo_create_pieces([], [(0, 0, "d")])
    with fails(MPI.ERR_COUNT, "no parts"):
        host.Halo_join([])
    with mpix_gpu.Queue(ring) as other:
        part = other.Halo_create_grid(field)
        with fails(MPI.ERR_ARG, r"parts\[0\] belongs to another queue"):
            host.Halo_join([part])
    good = host.Halo_create_grid(field)
    with pytest.raises(MPI.Exception, match="rank 0" if host.rank else "has been freed"):
        host.Halo_join([good if host.rank else part])


def test_a_field_must_be_like_the_model(host, fails):
    field = numpy.zeros((4, 5))
    with host.Halo_create_grid(field) as halo:
        for others, error_class, words in [
            ([field, field], MPI.ERR_ARG, "has 1 fields, not 2"),
            ([field.astype("i8")], MPI.ERR_TYPE, "dtype is int64"),
            ([field.reshape(5, 4)], MPI.ERR_BUFFER, r"shape \(5, 4\)"),
            ([numpy.asfortranarray(field)], MPI.ERR_BUFFER, "another order"),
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
