"""Registers the handlers of _xla.c with XLA."""

import ctypes

import jax
import numpy

from .. import _core

ON_HOST, IN_STREAM = "mg_xla_on_host", "mg_xla_in_stream"
IN_STREAM_OR_GRAPH, _FIND_STREAM = "mg_xla_in_stream_or_graph", "mg_xla_find_stream"

library = ctypes.CDLL(_core.__file__)
library.mg_xla_add_queue.argtypes = ctypes.c_void_p, ctypes.c_void_p
library.mg_xla_add_queue.restype = ctypes.c_int64
library.mg_xla_lock_queue.argtypes = (ctypes.c_int64,)
library.mg_xla_unlock_queue.argtypes = ctypes.c_int64, ctypes.c_int


def _register() -> None:
    jax.ffi.register_ffi_target(ON_HOST, jax.ffi.pycapsule(library[ON_HOST]), "cpu")
    for platform in "CUDA", "ROCM":
        jax.ffi.register_ffi_target(
            _FIND_STREAM, jax.ffi.pycapsule(library[_FIND_STREAM]), platform
        )
        for name in IN_STREAM, IN_STREAM_OR_GRAPH:
            handler = jax.ffi.pycapsule(library[name])
            jax.ffi.register_ffi_target(name, {"prepare": handler, "execute": handler}, platform)


def find_stream(device: jax.Device) -> int:
    """Returns the stream in which XLA runs the GPU's computations. Only a handler can ask."""
    stream = ctypes.c_void_p()
    operand = jax.device_put(numpy.zeros(1, numpy.int32), device)
    ask = jax.ffi.ffi_call(_FIND_STREAM, operand, has_side_effect=True)
    address = numpy.array([ctypes.addressof(stream), 0], numpy.int64)
    jax.block_until_ready(ask(operand, address=address))
    return stream.value or 0


_register()
