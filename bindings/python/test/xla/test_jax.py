"""Every rank runs every test, on JAX's first device. JAX_PLATFORMS chooses that."""

import importlib
import threading

import numpy
import pytest
from mpi4py import MPI
from numpy.testing import assert_array_equal

import mpix_gpu

jax = pytest.importorskip("jax")
jnp, mg = jax.numpy, importlib.import_module("mpix_gpu.jax")

RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE
UP = RANK + 1 if RANK + 1 < SIZE else MPI.PROC_NULL
DOWN = RANK - 1 if RANK else MPI.PROC_NULL
ERRORS = mpix_gpu.Error, jax.errors.JaxRuntimeError, ValueError


@pytest.fixture(scope="module", params=[True, False][: 1 + (jax.default_backend() != "cpu")])
def q(request):
    """The first dimension has ends, and in the second each rank is its own neighbour."""
    grid = MPI.COMM_WORLD.Create_cart([SIZE, 1], [False, True])
    with mg.Queue(grid, info={"timeout": 60}, graphs=request.param) as queue:
        yield queue
    grid.Free()


def draw(shape, dtype="float32", seed=1):
    """Returns the arrays of all ranks. Their sums are exact."""
    return numpy.random.default_rng(seed).integers(0, 9, (SIZE, *shape)).astype(dtype)


def shift(x, q):
    return mg.sendrecv(x, q, dest=NEXT, source=PREVIOUS)


@pytest.mark.parametrize(
    ("dtype", "length"), [("float32", 70001), ("bfloat16", 3), ("complex64", 5), ("int8", 0)]
)
def test_each_call_gives_what_numpy_does(q, dtype, length):
    def calls(x):
        ended = mg.sendrecv(x, q, dest=UP, source=DOWN, tag=3)
        return shift(x, q), ended, mg.allreduce(x, q), mg.allgather(x, q), mg.alltoall(x, q)

    every = draw((SIZE, length), jnp.dtype(dtype))
    ended = every[DOWN] if RANK else numpy.zeros_like(every[0])
    wanted = every[PREVIOUS], ended, every.sum(0), every, every[:, RANK]
    for got, want in zip(jax.jit(calls)(every[RANK]), wanted, strict=True):
        assert got.dtype == dtype
        assert_array_equal(got.astype("complex64"), want.astype("complex64"))


def test_calls_work_outside_jit_and_under_vmap(q):
    every = draw((SIZE, 4))
    assert mg.allreduce(RANK, q, op=MPI.MAX) == SIZE - 1
    assert mg.allreduce(RANK == 0, q, op=MPI.LOR)
    swapped = jax.vmap(lambda x: mg.alltoall(x, q), 1, 1)(every[RANK])
    assert_array_equal(swapped, every[:, RANK])
    gathered = jax.vmap(lambda x: mg.allgather(x, q), 0, 1)(every[RANK])
    assert_array_equal(gathered, every)


def test_calls_take_and_fill_rows_of_larger_arrays(q):
    """On a GPU, XLA would fuse a call with a contiguous slice of a multiple of 256 bytes."""

    @jax.jit
    def rows(x):
        _, shifted = jax.lax.scan(lambda _, row: (None, shift(row, q)), None, x)
        return shifted, x.at[0].set(mg.allreduce(x[2], q))

    every = draw((4, 256))
    shifted, summed = rows(every[RANK])
    assert_array_equal(shifted, every[PREVIOUS])
    assert_array_equal(summed, [every[:, 2].sum(0), *every[RANK, 1:]])


def test_loops_make_each_call_once(q):
    @jax.jit
    def loops(x):
        x, seen = jax.lax.scan(lambda x, _: (shift(x, q), x), x, length=7)
        total = jax.lax.while_loop(
            lambda n: mg.allreduce(n, q) < 20 * SIZE, lambda n: shift(n, q) + 1, 0
        )
        return seen, total

    for offset in range(3):  # XLA replays a graph from the second run on
        seen, total = loops(RANK + offset)
        assert seen.tolist() == [(RANK - step) % SIZE + offset for step in range(7)]
        assert total == 20


def test_calls_keep_their_order_with_no_data_between_them(q):
    """Each rank delays other operands and ignores other results, and the messages share a tag."""

    @jax.jit
    def calls(matrix):
        slow = (matrix @ matrix @ matrix).sum()
        sent = [k // 2 + (slow if (k + RANK) % 3 == 0 else 0.0) for k in range(12)]
        got = [shift(jnp.full(5000, each), q) for each in sent]
        return [each[0] for each in got[RANK % 2 :: 2]]

    runs = [calls(jnp.zeros((200, 200))) for _ in range(10)]
    assert_array_equal(runs, [range(6)] * 10)


@pytest.mark.parametrize("corners", [False, True])
def test_a_halo_fills_its_ghosts_and_keeps_its_operand(q, corners):
    every = draw((6, 7, 2))
    halo = q.Halo_create_grid(every[0], (1, 2), 1, corners=corners)
    want = every.copy()
    columns = [4, 5, 2, 3, 4, 5, 2]
    want[:, 1:5] = every[:, 1:5][:, :, columns]
    reached = slice(None) if corners else slice(2, 6)
    want[1:, 0, reached] = want[:-1, 4, reached]
    want[:-1, 5, reached] = want[1:, 1, reached]
    x = jnp.asarray(every[RANK])
    assert_array_equal(mg.halo_gather(x, halo), want[RANK])
    assert_array_equal(x, every[RANK])
    both = jax.vmap(lambda x: mg.halo_gather(x, halo))(jnp.stack([x, 2 * x]))
    assert_array_equal(both, [want[RANK], 2 * want[RANK]])


@pytest.mark.parametrize("name", ["ends", "allreduce", "allgather", "alltoall", "faces", "corners"])
def test_the_gradient_is_the_adjoint_over_all_ranks(q, name):
    shape = (SIZE, 5) if name == "alltoall" else (5, 6)
    if name in ("faces", "corners"):
        halo = q.Halo_create_grid(draw(shape)[0], 1, (1, 2), corners=name == "corners")

    def call(x):
        if name == "ends":
            return mg.sendrecv(x, q, dest=UP, source=DOWN)
        return getattr(mg, name)(x, q) if name.startswith("all") else mg.halo_gather(x, halo)

    @jax.jit
    def products(x, weights):
        y, pull = jax.vjp(call, x)
        (pulled,) = pull(weights)
        (again,) = jax.vjp(lambda w: pull(w)[0], weights)[1](x)
        return jnp.vdot(y, weights), jnp.vdot(x, pulled), y, again, jax.jvp(call, [x], [x])[1]

    x = draw(shape)[RANK] + 1
    forward, backward, y, again, tangent = products(
        x, draw(jax.eval_shape(call, x).shape)[RANK] + 1
    )
    assert MPI.COMM_WORLD.allreduce(float(forward)) == MPI.COMM_WORLD.allreduce(float(backward))
    assert_array_equal(again, y)
    assert_array_equal(tangent, y)


def test_a_gradient_passes_a_scan_and_a_rank_that_ignores_the_result(q):
    def loss(x):
        y = jax.lax.scan(lambda x, _: (2 * shift(x, q), None), x, length=4)[0]
        y = shift(y, q)
        return y if RANK == 0 else 0.0 * x

    assert jax.jit(jax.grad(loss))(1.0) == (16 if RANK == -5 % SIZE else 0)


def test_bad_arguments_are_refused_while_tracing(q):
    x = jnp.zeros((SIZE + 1, 4))
    halo = q.Halo_create_grid(jax.ShapeDtypeStruct((4, 5), "float32"))
    for words, call in {
        "the queue has": lambda x: mg.sendrecv(x, q, dest=SIZE, source=0),
        "known when": lambda x: mg.sendrecv(x, q, dest=0, source=x[0, 0].astype(int)),
        "the tag is -1": lambda x: mg.sendrecv(x, q, dest=0, source=0, tag=-1),
        "suits float32": lambda x: mg.allreduce(x, q, op=MPI.BOR),
        "int4 cannot": lambda x: mg.allgather(x.astype("int4"), q),
        "must start with": lambda x: mg.alltoall(x, q),
        r"is for float32\[4, 5\]": lambda x: mg.halo_gather(x, halo),
        "not an mpix_gpu.jax.Queue": lambda x: mg.allgather(x, MPI.COMM_WORLD),
        "only with MPI.SUM": jax.grad(lambda x: mg.allreduce(x, q, op=MPI.MAX).sum()),
    }.items():
        with pytest.raises((mpix_gpu.Error, TypeError, NotImplementedError), match=words):
            jax.eval_shape(call, x)


def test_a_compiled_function_refuses_a_freed_queue(q):
    def calls(x):
        for _ in range(8):  # enough for XLA to make a graph
            x = shift(x, other) + 1
        return x

    with mg.Queue(MPI.COMM_WORLD) as other:
        compiled = jax.jit(calls).lower(0).compile()
        results = [compiled(0) for _ in range(3)]
    assert results == [8] * 3
    with pytest.raises(ERRORS, match="has been freed"):
        compiled(0).block_until_ready()
    try:
        q.wait()
    except jax.errors.JaxRuntimeError as error:
        assert "has been freed" in str(error)
    assert mg.allreduce(1, q) == SIZE


def test_an_abort_ends_a_wait_and_other_queues_go_on(q):
    with pytest.raises(ERRORS, match="queue has failed"), mg.Queue(MPI.COMM_WORLD) as other:
        if RANK == 0:
            threading.Timer(0.3, other.abort, ["enough"]).start()
        mg.sendrecv(1, other, dest=MPI.PROC_NULL, source=PREVIOUS)
        other.wait()
    assert mg.allreduce(1, q) == SIZE
