"""Halos over arrays that are all like one model."""

import contextlib
import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from mpi4py import MPI

from . import _core
from ._arrays import C_ORDER, FORTRAN_ORDER, Element
from ._base import QueueBase
from ._core import locate
from ._errors import Error
from ._messages import pack

Array: TypeAlias = Any
Widths: TypeAlias = int | Sequence[int]
_Arguments: TypeAlias = tuple[int | bytes, ...]
_ORDERS = {C_ORDER: "C", FORTRAN_ORDER: "Fortran"}


class _Model:
    """The first dimensions place a cell, and the others are its components."""

    def __init__(self, array: Array, dimensions: int) -> None:
        self.element: Element
        _, _, self.element, orders, _ = locate(array, False, True)
        self.shape: tuple[int, ...] = tuple(array.shape)
        if len(self.shape) < dimensions:
            raise Error(MPI.ERR_DIMS, f"the shape is {self.shape}, for {dimensions} dimensions")
        self.components = math.prod(self.shape[dimensions:])
        self.order = C_ORDER if orders & C_ORDER else FORTRAN_ORDER
        if self.order == FORTRAN_ORDER and self.components != 1:
            raise Error(MPI.ERR_BUFFER, "a cell's components must lie together: use C order")


class Halo:
    """From `Halo_create_grid` or `Halo_create_indexed`. The stream waits, not the host."""

    def __init__(self, queue: QueueBase, handle: int, model: _Model, nfields: int) -> None:
        self._queue, self._handle, self._model, self._nfields = queue, handle, model, nfields
        self._pack = struct.Struct(f"{nfields}P").pack
        self._started: list[object] = []  # from a start to its wait
        self._lent: list[object] = []  # to kernels
        queue._dependants.add(self)

    def __bool__(self) -> bool:
        return self._handle != 0

    def __enter__(self) -> "Halo":
        return self

    def __exit__(self, *_: object) -> None:
        self.free()

    def _end(self) -> None:
        self._handle, self._started, self._lent = 0, [], []
        self._queue._dependants.discard(self)

    def _fields(self, fields: Sequence[Array]) -> tuple[bytes, list[object]]:
        if len(fields) == 1 and isinstance(fields[0], list | tuple):
            fields = fields[0]
        if len(fields) != self._nfields:
            raise Error(MPI.ERR_ARG, f"the halo has {self._nfields} fields, not {len(fields)}")
        model, queue, addresses, held, size = self._model, self._queue, [], [], 0
        for field in fields:
            address, size, element, orders, kept = locate(field, True, queue._on_gpu)
            if element.handle != model.element.handle:
                raise Error(MPI.ERR_TYPE, "a field's dtype is not that of the halo's model")
            if field.shape != model.shape or not orders & model.order:
                raise Error(
                    MPI.ERR_BUFFER,
                    f"a field of shape {tuple(field.shape)} is not like the halo's model, which "
                    f"has shape {model.shape} in {_ORDERS[model.order]} order",
                )
            addresses.append(address)
            held.append(kept)
        queue._keeper.hold(held, size * len(held))
        return self._pack(*addresses), held

    def gather(self, *fields: Array) -> None:
        """Copies owned cells into the neighbours' ghost cells."""
        _core.Halo_gather(self._queue._gate, self._handle, self._fields(fields)[0])

    def scatter(self, *fields: Array, op: MPI.Op = MPI.SUM) -> None:
        """Combines ghost cells into their owners, by SUM, MIN, MAX or REPLACE."""
        _core.Halo_scatter(self._queue._gate, self._handle, self._fields(fields)[0], op.py2f())

    def start_gather(self, *fields: Array) -> None:
        addresses, held = self._fields(fields)
        _core.Halo_start_gather(self._queue._gate, self._handle, addresses)
        self._started = held

    def start_scatter(self, *fields: Array, op: MPI.Op = MPI.SUM) -> None:
        addresses, held = self._fields(fields)
        _core.Halo_start_scatter(self._queue._gate, self._handle, addresses, op.py2f())
        self._started = held

    def wait(self) -> None:
        """Ends a start. Kernels between the two may use the interior."""
        self._queue._keeper.hold(self._started)
        _core.Halo_wait(self._queue._gate, self._handle)
        self._started = []

    def Get_device_gather(self, *fields: Array) -> int:
        """The handle for a kernel that uses mpix_gpu_device.h."""
        addresses, held = self._fields(fields)
        self._lent += held
        return _core.Halo_get_device_gather(self._queue._gate, self._handle, addresses)

    def Get_device_scatter(self, *fields: Array, op: MPI.Op = MPI.SUM) -> int:
        addresses, held = self._fields(fields)
        self._lent += held
        return _core.Halo_get_device_scatter(self._queue._gate, self._handle, addresses, op.py2f())

    def Free(self) -> None:
        """Collective, but never blocks. Its enqueued uses still complete."""
        handle = bytearray(struct.pack("P", self._handle))
        self._queue._keeper.hold(self._started + self._lent)
        try:
            _core.Halo_free(self._queue._gate, handle)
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
        self, call: "_core._Call", describe: Callable[[], tuple[_Model, _Arguments]], nfields: int
    ) -> Halo:
        no_info = MPI.INFO_NULL.py2f()
        try:
            model, arguments = describe()
            pack("i", [nfields])
            cell = model.element.datatype.Create_contiguous(model.components).Commit()
        except Exception:
            # The other ranks are in the call, and must fail too.
            with contextlib.suppress(Error):
                nothing = -1, 0, 0, 0, 0, 0, MPI.BYTE.py2f(), 1, no_info
                _core.Halo_create_indexed(self._gate, *nothing, self._handle)
            raise
        try:
            handle = call(self._gate, *arguments, cell.py2f(), nfields, no_info, self._handle)
        finally:
            cell.Free()
        return Halo(self, handle, model, nfields)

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

        def describe() -> tuple[_Model, _Arguments]:
            count = self._dimensions
            if not count:
                raise Error(MPI.ERR_TOPOLOGY, "a grid needs a queue on a Cartesian communicator")
            model = _Model(like, count)
            sizes, low = model.shape[:count], _spread(below, count, "below")
            high = low if above is None else _spread(above, count, "above")
            first = low if starts is None else _spread(starts, count, "starts")
            inside = [sizes[d] - first[d] - high[d] for d in range(count)]
            inside = inside if owned is None else _spread(owned, count, "owned")
            order = MPI.ORDER_C if model.order == C_ORDER else MPI.ORDER_FORTRAN
            place = pack("i", sizes), pack("i", inside), pack("i", first), order
            return model, (count, *place, pack("i", low), pack("i", high), bool(corners))

        return self._create_halo(_core.Halo_create_grid, describe, nfields)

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

        def describe() -> tuple[_Model, _Arguments]:
            model, count = _Model(like, 1), len(ranks)
            lists = [part for each in (owned, ghosts) for part in _indices(each, count, len(like))]
            return model, (count, pack("i", ranks), *lists)

        return self._create_halo(_core.Halo_create_indexed, describe, nfields)
