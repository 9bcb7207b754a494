"""The primitive behind all calls, with its rules for lowering, derivatives and batches."""

import dataclasses
import enum
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy
from jax._src.core import abstract_token
from jax.extend import core
from jax.interpreters import ad, batching, mlir
from mpi4py import MPI

from .._arrays import element
from ._effect import EFFECTS, ORDER
from ._handlers import ON_HOST
from ._queue import Halo, Queue

Kind = enum.IntEnum(
    "Kind", "SENDRECV ALLREDUCE ALLGATHER REDUCE_SCATTER ALLTOALL HALO_GATHER HALO_SCATTER", start=0
)


@dataclasses.dataclass(frozen=True)
class Call:
    kind: Kind
    queue: Queue
    dest: int = 0
    source: int = 0
    tag: int = 0
    op: int = 0  # a Fortran handle
    halo: Halo | None = None

    def __repr__(self) -> str:
        return self.kind.name.lower()

    def encode(self, shape: Sequence[int], dtype: Any) -> Any:
        """Returns the xla_call of _xla.c."""
        has_blocks = self.kind in (Kind.ALLTOALL, Kind.REDUCE_SCATTER)
        count = math.prod(shape[1:] if has_blocks else shape)
        datatype = element("bfloat" if dtype == jnp.bfloat16 else dtype.kind, dtype.itemsize).handle
        message = self.dest, self.source, self.tag
        halo = numpy.uint64(self.halo._handle if self.halo else 0).astype(numpy.int64)
        numbers = count, datatype, self.kind, self.queue._key, *message, self.op, halo
        return numpy.array(numbers, numpy.int64)


_primitive = core.Primitive("mpix_gpu")


def bind(x: jax.Array, call: Call) -> jax.Array:
    result: jax.Array = _primitive.bind(x, call=call)
    return result


_compiled = jax.jit(bind, static_argnums=1)


def _run(x: jax.Array, *, call: Call) -> Any:
    with jax.disable_jit(False):
        return _compiled(jax.device_put(x, call.queue.device), call)


def _describe(x: Any, *, call: Call) -> tuple[Any, frozenset[core.Effect]]:
    shape = x.shape
    if call.kind == Kind.ALLGATHER:
        shape = (call.queue.size, *shape)
    elif call.kind == Kind.REDUCE_SCATTER:
        shape = shape[1:]
    return jax.core.ShapedArray(shape, x.dtype), EFFECTS


def _lower_pure(ctx: Any, function: Any, avals: Sequence[Any], x: Any) -> Any:
    pure = ctx.replace(avals_in=avals, avals_out=avals, tokens_in=mlir.TokenSet(), tokens_out=None)
    return mlir.lower_fun(function, multiple_results=False)(pure, x)[0]


def _lower(ctx: Any, x: Any, *, call: Call, on_gpu: bool) -> Any:
    lower = jax.ffi.ffi_lowering(
        call.queue._target if on_gpu else ON_HOST,
        has_side_effect=True,
        operand_output_aliases={0: 0} if call.halo else {},
    )
    (operand,), token_type = ctx.avals_in, abstract_token
    with_token = ctx.replace(avals_in=[operand, token_type], avals_out=[*ctx.avals_out, token_type])
    # The barriers keep XLA from fusing slices with the call. It aborts on a fusion with a token.
    x = _lower_pure(ctx, jax.lax.optimization_barrier, ctx.avals_in, x)
    result, token = lower(
        with_token, x, ctx.tokens_in.get(ORDER), call=call.encode(operand.shape, operand.dtype)
    )
    is_empty = call.kind == Kind.SENDRECV and call.source == MPI.PROC_NULL
    ending = jnp.zeros_like if is_empty else jax.lax.optimization_barrier
    ctx.set_tokens_out(ctx.tokens_in.update_tokens(mlir.TokenSet({ORDER: token})))
    return [_lower_pure(ctx, ending, ctx.avals_out, result)]


def _jvp(primals: Any, tangents: Any, *, call: Call) -> tuple[jax.Array, Any]:
    if call.kind == Kind.ALLREDUCE and call.op != MPI.SUM.py2f():
        raise NotImplementedError("allreduce has a derivative only with MPI.SUM")
    return bind(primals[0], call), bind(ad.instantiate_zeros(tangents[0]), call)


_TRANSPOSED = {
    Kind.ALLGATHER: Kind.REDUCE_SCATTER,
    Kind.REDUCE_SCATTER: Kind.ALLGATHER,
    Kind.HALO_GATHER: Kind.HALO_SCATTER,
    Kind.HALO_SCATTER: Kind.HALO_GATHER,
}


def _transpose(cotangent: Any, _: Any, *, call: Call) -> list[jax.Array]:
    """A cotangent of zeros is sent too, since the peers wait for it."""
    given = ad.instantiate_zeros(cotangent)
    kind = _TRANSPOSED.get(call.kind, call.kind)
    result = bind(given, dataclasses.replace(call, kind=kind, dest=call.source, source=call.dest))
    if not call.halo:
        return [result]
    # A gather overwrites the ghosts, and a scatter keeps them.
    if call.kind == Kind.HALO_GATHER:
        return [jnp.where(call.halo._received(), 0, result)]
    return [given + jnp.where(call.halo._received(), result, 0)]


def _batch(operands: Any, axes: Any, *, call: Call) -> tuple[jax.Array, int]:
    if call.halo:  # its shape is fixed
        return jax.lax.map(lambda x: bind(x, call), jnp.moveaxis(operands[0], axes[0], 0)), 0
    result = bind(jnp.moveaxis(operands[0], axes[0], -1), call)
    return result, result.ndim - 1


_primitive.def_impl(_run)
_primitive.def_effectful_abstract_eval(_describe)
for _platform in "cpu", "cuda", "rocm":
    _rule = functools.partial(_lower, on_gpu=_platform != "cpu")
    mlir.register_lowering(_primitive, _rule, platform=_platform)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
