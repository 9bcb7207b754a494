"""Describes the cells of an array to the library, given which of its dimensions index them."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from mpi4py import MPI

from . import _core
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


def _sort_dimensions(shape: tuple[int, ...], strides: tuple[int, ...]) -> list[int]:
    """Lists the dimensions slowest first. In C and Fortran order that includes those of one
    element. In another order each of them stays behind the dimension before it."""
    if 0 in shape or list(strides) == sorted(strides, reverse=True):
        return list(range(len(shape)))
    if list(strides) == sorted(strides):
        return list(reversed(range(len(shape))))
    known, keys = iter(strides), [math.inf]
    for extent in shape:
        keys.append(next(known) if extent > 1 else keys[-1])
    return sorted(range(len(shape)), key=lambda d: -keys[d + 1])


def find_cells(array: Array, given_axes: Sequence[int], nfields: int) -> Cells:
    element, given_shape, strides = _core.layout(array)
    shape = tuple(given_shape)
    axes = _check_axes(given_axes, shape)
    slowest_first = _sort_dimensions(shape, strides)
    is_c_order = slowest_first == sorted(slowest_first)
    extents = [shape[d] for d in slowest_first]
    places = [slowest_first.index(axis) for axis in axes]
    if sorted(places) not in (places, places[::-1]):
        raise Error(
            MPI.ERR_DIMS,
            f"the strides of the axes {tuple(axes)} must ascend or descend; pass a copy in C order",
        )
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
        Model(element.handle, shape, None if is_c_order else strides, offsets),
        math.prod(extents[max(places) + 1 :]),
        [extents[place] for place in places],
        [math.prod(extents[a + 1 : b + 1]) for a, b in zip(slower, places, strict=True)],
        MPI.ORDER_C if places == sorted(places) else MPI.ORDER_FORTRAN,
    )
