"""The dtypes that reductions and scatters take, and the errors for the others."""

import numpy
import pytest
from mpi4py import MPI
from numpy.testing import assert_array_equal

import mpix_gpu

RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_halves_are_summed_in_float_and_scattered(q, lib, name):
    def rounded(values):
        return lib.host(lib.cast(lib.cast(lib.array(values), name), "float32")).astype("f4")

    # The ranks' values are exact in both types, and their sums in float32.
    values = numpy.random.default_rng(1).integers(-255, 256, (SIZE, 50)).astype("f4")
    values[0] *= 16
    wanted = rounded(values.sum(0))
    total = lib.cast(lib.array(values[RANK]), name)
    field = lib.cast(lib.array(numpy.full((3, 3), 0.5, "f4")), name)
    q.Allreduce(MPI.IN_PLACE, total)
    with q.Halo_create_grid(field) as halo:
        halo.scatter(field)
    q.wait()
    assert_array_equal(lib.host(lib.cast(total, "float32")), wanted)
    assert lib.host(lib.cast(field, "float32"))[1, 1] == 2.5


@pytest.mark.parametrize(("name", "shift"), [("FLOAT16", 10), ("BFLOAT16", 7)])
def test_a_half_type_can_be_given_for_plain_bits(host, name, shift):
    two = 0x4000
    for datatype in getattr(mpix_gpu, name), name.lower():
        bits = numpy.array([two if RANK in (0, SIZE - 1) else 0], "u2")
        host.Allreduce(MPI.IN_PLACE, [bits, datatype])
        host.wait()
        assert bits[0] == two + ((SIZE > 1) << shift)


@pytest.mark.parametrize("dtype", [">f8", "datetime64[s]", [("x", "f4")], "complex64"])
def test_a_dtype_that_cannot_be_reduced_is_named(host, dtype):
    data = numpy.zeros((3, 3), dtype)
    with host.Halo_create_grid(data) as halo:
        for call in (
            lambda: host.Allreduce(MPI.IN_PLACE, data, MPI.MAX),
            lambda: host.Scan_init(data, data.copy(), MPI.MAX),
            lambda: halo.scatter(data, op=MPI.MAX),
        ):
            with pytest.raises(mpix_gpu.Error) as caught:
                call()
            assert caught.value.Get_error_class() in (MPI.ERR_OP, MPI.ERR_TYPE)
            assert str(caught.value).endswith(f"(the dtype is {data.dtype})")
