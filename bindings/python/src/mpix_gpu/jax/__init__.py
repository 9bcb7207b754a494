"""Messages, collectives and halos as functions of JAX, which run in XLA's stream.

with mpix_gpu.jax.Queue(comm) as q:
    total = jax.jit(lambda x: mpix_gpu.jax.allreduce(x, q))(x)
"""

import importlib.util

if not importlib.util.find_spec("jax"):
    raise ModuleNotFoundError("mpix_gpu.jax needs JAX: pip install jax", name="jax")

from ._functions import allgather, allreduce, alltoall, halo_gather, sendrecv
from ._queue import Halo, Queue

__all__ = ["Halo", "Queue", "allgather", "allreduce", "alltoall", "halo_gather", "sendrecv"]
