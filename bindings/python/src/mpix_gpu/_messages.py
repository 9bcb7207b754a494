"""From mpi4py's ways of naming a buffer to an address, counts and a datatype, within its bounds."""

import itertools
import operator
import struct
from collections.abc import Sequence
from typing import Any, TypeAlias

from mpi4py import MPI

from ._arrays import Element
from ._core import locate, message
from ._errors import Error

# An array, None, MPI.IN_PLACE, or a list as in mpi4py: [array, count, datatype] and the like.
BufSpec: TypeAlias = Any
# The address (None is in place), the count, the datatype, what to keep alive, and its bytes.
Message = tuple[int | None, int, int, object, int]
# The same with counts and displacements.
Pieces = tuple[int | None, bytes, bytes, int, object, int]

_BYTE = Element(MPI.BYTE, MPI.BYTE.py2f(), 1, False)
_IN_PLACE = MPI.IN_PLACE
_SEQUENCES = (list, tuple)


def pack(letter: str, numbers: Sequence[int]) -> bytes:
    """A C array."""
    try:
        return struct.pack(f"{len(numbers)}{letter}", *numbers)
    except struct.error as error:
        raise Error(MPI.ERR_ARG, f"a list must hold integers within range: {error}") from None


class _Spec:
    """The general case, taken apart."""

    def __init__(self, spec: BufSpec, writes: bool, on_gpu: bool) -> None:
        array, *self.numbers = spec if isinstance(spec, list | tuple) and spec else [spec]
        self.is_bottom = array is MPI.BOTTOM
        if array is _IN_PLACE:
            raise Error(MPI.ERR_BUFFER, "this buffer cannot be MPI.IN_PLACE")
        if array is None or self.is_bottom:
            self.address, self.size, element, self.held = 0, 0, _BYTE, None
        else:
            self.address, self.size, element, _, self.held = locate(array, writes, on_gpu)
        self.datatype = element.datatype
        if self.numbers and isinstance(self.numbers[-1], MPI.Datatype | str):
            self.datatype = _datatype(self.numbers.pop())
        self.extent = self.datatype.extent

    def items(self, blocks: int) -> int:
        """How many the whole array holds for each block."""
        if self.size and (self.extent <= 0 or self.size % (self.extent * blocks)):
            raise Error(
                MPI.ERR_COUNT,
                f"the array's {self.size} bytes are not {blocks} times a whole number of items of "
                f"{self.extent} bytes; give a count",
            )
        return self.size // (self.extent * blocks) if self.size else 0

    def check(self, count: int, first: int) -> None:
        if count <= 0 or self.is_bottom or not self.datatype.size:
            return
        offset, length = self.datatype.Get_true_extent()
        low, high = sorted((first * self.extent, (first + count - 1) * self.extent))
        if low + offset < 0 or high + offset + length > self.size:
            raise Error(
                MPI.ERR_BUFFER,
                f"{count} items from item {first} on are bytes {low + offset} to "
                f"{high + offset + length}, but the array has {self.size}",
            )


def _datatype(name: MPI.Datatype | str) -> MPI.Datatype:
    if isinstance(name, str):
        from mpi4py.util.dtlib import from_numpy_dtype

        known = getattr(MPI.Datatype, "fromcode", from_numpy_dtype)
        return known(name)
    if name == MPI.DATATYPE_NULL:
        raise Error(MPI.ERR_TYPE, "the datatype is MPI.DATATYPE_NULL")
    return name


def any_message(spec: BufSpec, writes: bool, on_gpu: bool, blocks: int = 1) -> Message:
    """For `_core.message`. The count is that of one of `blocks` equal blocks."""
    if spec is None:
        return 0, 0, _BYTE.handle, None, 0
    parts = _Spec(spec, writes, on_gpu)
    numbers = parts.numbers
    if len(numbers) == 1 and isinstance(numbers[0], list | tuple):
        numbers = list(numbers[0])
    if len(numbers) > 2:
        raise TypeError("a buffer is [array, count, displacement, datatype], or fewer of these")
    given, first = [*numbers, None, None][:2]
    first = operator.index(first or 0)
    count = parts.items(blocks) - first // blocks if given is None else operator.index(given)
    parts.check(count * blocks, first)
    return (
        parts.address + first * parts.extent,
        count,
        parts.datatype.py2f(),
        parts.held,
        parts.size,
    )


def is_in_place(spec: BufSpec) -> bool:
    """Where MPI allows it, None says so too."""
    if type(spec) in _SEQUENCES and spec:
        return spec[0] is _IN_PLACE
    return spec is _IN_PLACE or spec is None


def message_or_in_place(spec: BufSpec, writes: bool, on_gpu: bool, blocks: int = 1) -> Message:
    if is_in_place(spec):
        return None, 0, _BYTE.handle, None, 0
    return message(spec, writes, on_gpu, blocks)


def _per_rank(numbers: Any, ranks: int, name: str) -> list[int]:
    if len(numbers) != ranks:
        raise Error(MPI.ERR_ARG, f"there are {len(numbers)} {name} for {ranks} ranks")
    return [operator.index(number) for number in numbers]


def pieces(spec: BufSpec, writes: bool, on_gpu: bool, ranks: int) -> Pieces:
    """For the collectives with a count for each rank."""
    parts = _Spec(spec, writes, on_gpu)
    numbers = parts.numbers
    if len(numbers) == 1 and isinstance(numbers[0], tuple) and len(numbers[0]) == 2:
        numbers = list(numbers[0])
    if len(numbers) > 2:
        raise TypeError("a buffer is [array, counts, displacements, datatype], or fewer of these")
    counts, displacements = [*numbers, None, None][:2]
    if counts is None:
        each, more = divmod(parts.items(1), ranks)
        counts = [each + (rank < more) for rank in range(ranks)]
    elif not hasattr(counts, "__len__"):
        counts = [counts] * ranks
    counts = _per_rank(counts, ranks, "counts")
    if displacements is None:
        displacements = [0, *itertools.accumulate(counts[:-1])]
    elif not hasattr(displacements, "__len__"):
        displacements = [rank * displacements for rank in range(ranks)]
    displacements = _per_rank(displacements, ranks, "displacements")
    for count, first in zip(counts, displacements, strict=True):
        parts.check(count, first)
    handle = parts.datatype.py2f()
    return (
        parts.address,
        pack("q", counts),
        pack("n", displacements),
        handle,
        parts.held,
        parts.size,
    )


NO_PIECES: Pieces = (0, b"", b"", _BYTE.handle, None, 0)
IN_PLACE_PIECES: Pieces = (None, *NO_PIECES[1:])
