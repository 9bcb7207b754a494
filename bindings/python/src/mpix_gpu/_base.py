"""The base class and helpers that a queue's mixins share."""

import struct
from collections.abc import Sequence
from typing import Any, TypeAlias

from mpi4py import MPI

from ._core import QueueState
from ._errors import Error

Array: TypeAlias = Any
# An array, None, MPI.IN_PLACE, or a list as in mpi4py: [array, count, datatype] and the like.
BufSpec: TypeAlias = Any


class QueueBase:
    _state: QueueState
    _on_gpu: bool
    rank: int
    size: int


def pack(letter: str, numbers: Sequence[int]) -> bytes:
    """Packs the numbers as a C array."""
    try:
        return struct.pack(f"{len(numbers)}{letter}", *numbers)
    except struct.error as error:
        raise Error(MPI.ERR_ARG, f"a list must hold integers within range: {error}") from None
