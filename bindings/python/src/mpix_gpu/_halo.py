"""Halos, whose fields all have the shape, dtype and order of one model array."""

import contextlib
import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from mpi4py import MPI

from . import _core
from ._arrays import C_ORDER, FORTRAN_ORDER
from ._base import QueueBase, pack
from ._errors import Error

Array: TypeAlias = Any
Widths: TypeAlias = int | Sequence[int]
_Arguments: TypeAlias = tuple[int | bytes, ...]


class Model(NamedTuple):
    """The properties that all of a halo's fields must have."""

    nfields: int
    datatype: int
    shape: tuple[int, ...]
    order: int
    components: int


def _model(array: Array, dimensions: int, nfields: int) -> Model:
    """The first dimensions index a cell, and the others are its components."""
    datatype, orders = _core.layout(array)
    shape = tuple(array.shape)
    if len(shape) < dimensions:
        raise Error(MPI.ERR_DIMS, f"the shape is {shape}, for {dimensions} dimensions")
    components = math.prod(shape[dimensions:])
    order = C_ORDER if orders & C_ORDER else FORTRAN_ORDER
    if order == FORTRAN_ORDER and components != 1:
        raise Error(MPI.ERR_BUFFER, "a cell's components must lie together: use C order")
    pack("i", [nfields])
    return Model(operator.index(nfields), datatype, shape, order, components)


class Halo:
    """A halo from `Halo_create_grid` or `Halo_create_indexed`. Its calls never block the host."""

    def __init__(self, queue: QueueBase, handle: int, model: Model) -> None:
        self._state, self._on_gpu = queue._state, queue._on_gpu
        self._handle, self._model = handle, model
        # These keep fields alive, by their identity.
        self._started: dict[int, object] = {}  # from a start to its wait
        self._in_kernels: dict[int, object] = {}  # those in handles for kernels
        self._state.dependants.add(self)

    def __bool__(self) -> bool:
        return self._handle != 0

    def __enter__(self) -> "Halo":
        return self

    def __exit__(self, *_: object) -> None:
        self.free()

    def _end(self) -> object:
        held = self._started, self._in_kernels
        self._handle, self._started, self._in_kernels = 0, {}, {}
        self._state.dependants.discard(self)
        return held

    def _keep(self, fields: tuple[Array, ...], kept: dict[int, object]) -> "_core._Fields":
        """Holds the fields before the call, since an interrupt may be raised as that returns."""
        found = _core.fields(fields, self._model, self._on_gpu)
        kept.update(zip(map(id, found[1]), found[1], strict=True))
        return found

    def gather(self, *fields: Array) -> None:
        """Copies owned cells into the neighbours' ghost cells."""
        found = _core.fields(fields, self._model, self._on_gpu)
        _core.Halo_gather(self._state, self._handle, found)

    def scatter(self, *fields: Array, op: MPI.Op = MPI.SUM) -> None:
        """Combines ghost cells into their owners, by SUM, MIN, MAX or REPLACE."""
        found = _core.fields(fields, self._model, self._on_gpu)
        _core.Halo_scatter(self._state, self._handle, found, op.py2f())

    def start_gather(self, *fields: Array) -> None:
        _core.Halo_start_gather(self._state, self._handle, self._keep(fields, self._started))

    def start_scatter(self, *fields: Array, op: MPI.Op = MPI.SUM) -> None:
        found = self._keep(fields, self._started)
        _core.Halo_start_scatter(self._state, self._handle, found, op.py2f())

    def wait(self) -> None:
        """Completes a start. Kernels between the two may use the interior."""
        _core.Halo_wait(self._state, (self._handle, tuple(self._started.values()), 0))
        self._started = {}

    def Get_device_gather(self, *fields: Array) -> int:
        """Returns the handle for a kernel that uses mpix_gpu_device.h."""
        found = self._keep(fields, self._in_kernels)
        return _core.Halo_get_device_gather(self._state, self._handle, found)

    def Get_device_scatter(self, *fields: Array, op: MPI.Op = MPI.SUM) -> int:
        found = self._keep(fields, self._in_kernels)
        return _core.Halo_get_device_scatter(self._state, self._handle, found, op.py2f())

    def Free(self) -> None:
        """Collective, but never blocks. Its enqueued uses still complete."""
        handle = bytearray(struct.pack("P", self._handle))
        try:
            held = (*self._started.values(), *self._in_kernels.values())
            _core.Halo_free(self._state, (handle, held, 0))
        finally:
            if not any(handle):
                self._end()

    def free(self) -> None:
        """As `Free`, but does nothing if there is nothing to free."""
        if self:
            self.Free()


def _spread(widths: Widths, dimensions: int, name: str) -> list[int]:
    numbers = list(widths) if hasattr(widths, "__iter__") else [widths] * dimensions
    if len(numbers) != dimensions:
        raise Error(MPI.ERR_DIMS, f"{name} has {len(numbers)} numbers, for {dimensions} dimensions")
    return [operator.index(number) for number in numbers]


def _indices(lists: Sequence[Sequence[int]], neighbours: int, cells: int) -> tuple[bytes, bytes]:
    if len(lists) != neighbours:
        raise Error(MPI.ERR_ARG, f"there are {len(lists)} lists for {neighbours} neighbours")
    indices = [i for each in lists for i in (each.tolist() if hasattr(each, "tolist") else each)]
    if indices and max(indices) >= cells:
        raise Error(MPI.ERR_ARG, f"the index {max(indices)} is past the field's {cells} cells")
    return pack("i", [len(each) for each in lists]), pack("n", indices)


class Halos(QueueBase):
    _dimensions: int

    def _create_halo(
        self, call: "_core._Call", describe: Callable[[], tuple[Model, _Arguments]]
    ) -> Halo:
        no_info = MPI.INFO_NULL.py2f()
        try:
            model, arguments = describe()
            cell = MPI.Datatype.f2py(model.datatype).Create_contiguous(model.components).Commit()
        except Exception:
            # The other ranks are in the call, and must fail too.
            with contextlib.suppress(Error):
                nothing = -1, 0, 0, 0, 0, 0, MPI.BYTE.py2f(), 1, no_info
                _core.Halo_create_indexed(self._state, *nothing)
            raise
        try:
            handle = call(self._state, *arguments, cell.py2f(), model.nfields, no_info)
        finally:
            cell.Free()
        return Halo(self, handle, model)

    def Halo_create_grid(
        self,
        like: Array,
        below: Widths = 1,
        above: Widths | None = None,
        *,
        owned: Sequence[int] | None = None,
        starts: Sequence[int] | None = None,
        corners: bool = False,
        nfields: int = 1,
    ) -> Halo:
        """Collective, on a Cartesian communicator, for fields with the layout of `like`.

        `below` and `above` are the ghost layers. All other cells are owned, unless `starts` and
        `owned` place them. Dimensions past the communicator's are the components of a cell.
        """

        def describe() -> tuple[Model, _Arguments]:
            count = self._dimensions
            if not count:
                raise Error(MPI.ERR_TOPOLOGY, "a grid needs a queue on a Cartesian communicator")
            model = _model(like, count, nfields)
            sizes, low = model.shape[:count], _spread(below, count, "below")
            high = low if above is None else _spread(above, count, "above")
            first = low if starts is None else _spread(starts, count, "starts")
            inside = [sizes[d] - first[d] - high[d] for d in range(count)]
            inside = inside if owned is None else _spread(owned, count, "owned")
            order = MPI.ORDER_C if model.order == C_ORDER else MPI.ORDER_FORTRAN
            place = pack("i", sizes), pack("i", inside), pack("i", first), order
            return model, (count, *place, pack("i", low), pack("i", high), bool(corners))

        return self._create_halo(_core.Halo_create_grid, describe)

    def Halo_create_indexed(
        self,
        like: Array,
        ranks: Sequence[int],
        owned: Sequence[Sequence[int]],
        ghosts: Sequence[Sequence[int]],
        *,
        nfields: int = 1,
    ) -> Halo:
        """Collective, for meshes and particles. The first dimension of `like` counts the cells.

        Each of `ranks` has a list in `owned` and in `ghosts`. A's k-th owned index for B pairs with
        B's k-th ghost index for A.
        """

        def describe() -> tuple[Model, _Arguments]:
            model, count = _model(like, 1, nfields), len(ranks)
            lists = [part for each in (owned, ghosts) for part in _indices(each, count, len(like))]
            return model, (count, pack("i", ranks), *lists)

        return self._create_halo(_core.Halo_create_indexed, describe)
