"""Describes the cells of an array to the library, given which of its dimensions index them."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from mpi4py import MPI

from . import _core
from ._arrays import C_ORDER, FORTRAN_ORDER
from ._base import Array
from ._errors import Error
from ._halo import Model

MOST_FIELDS = 256


class Cells(NamedTuple):
    """The components that vary faster than all axes form a cell. Each of the others is a field of
    its own for the library. Those between two axes pad the faster one."""

    model: Model
    components: int
    extents: list[int]
    padded_extents: list[int]
    order: int


def _check_axes(axes: Sequence[int], shape: tuple[int, ...]) -> list[int]:
    given = [operator.index(axis) for axis in axes]
    if len(shape) < len(given):
        raise Error(MPI.ERR_DIMS, f"the shape is {shape}, for {len(given)} dimensions")
    if not all(-len(shape) <= axis < len(shape) for axis in given):
        raise Error(MPI.ERR_DIMS, f"the axes are {tuple(given)}, but the shape is {shape}")
    found = [axis % len(shape) for axis in given]
    if sorted(set(found)) not in (found, found[::-1]):
        raise Error(MPI.ERR_DIMS, f"the axes are {tuple(given)}, but must ascend or descend")
    return found


def find_cells(array: Array, given_axes: Sequence[int], nfields: int) -> Cells:
    element, orders = _core.layout(array)
    shape, order = tuple(array.shape), C_ORDER if orders & C_ORDER else FORTRAN_ORDER
    axes = _check_axes(given_axes, shape)
    slowest_first = sorted(range(len(shape)), reverse=order == FORTRAN_ORDER)
    extents = [shape[d] for d in slowest_first]
    places = [slowest_first.index(axis) for axis in axes]
    apart = [place for place in range(max(places)) if place not in places]
    count = math.prod(extents[place] for place in apart)
    if count > 1 and count * nfields > MOST_FIELDS:
        raise Error(
            MPI.ERR_ARG,
            f"{nfields} fields of {count} components that do not lie together count as "
            f"{count * nfields} fields, but a halo has at most {MOST_FIELDS}",
        )
    steps = [
        [index * math.prod(extents[place + 1 :]) * element.size for index in range(extents[place])]
        for place in apart
    ]
    offsets = tuple(sum(each) for each in itertools.product(*steps))
    slower = [max((other for other in places if other < each), default=each - 1) for each in places]
    return Cells(
        Model(element.handle, shape, order, offsets),
        math.prod(extents[max(places) + 1 :]),
        [extents[place] for place in places],
        [math.prod(extents[a + 1 : b + 1]) for a, b in zip(slower, places, strict=True)],
        MPI.ORDER_C if places == sorted(places) else MPI.ORDER_FORTRAN,
    )
