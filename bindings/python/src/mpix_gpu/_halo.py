"""A halo, and its exchanges."""

import struct
from typing import NamedTuple

from mpi4py import MPI

from . import _core
from ._base import Array, QueueBase


class Model(NamedTuple):
    """What one field's array must be like. With no shape, it need only be large enough."""

    datatype: int = 0
    shape: tuple[int, ...] | None = None
    # Those of the dimensions with several elements, or None for C order.
    strides: tuple[int, ...] | None = None
    # The library sees a field at each of these bytes of the array.
    offsets: tuple[int, ...] = (0,)
    # The bytes that the halo reaches.
    low: int = 0
    high: int = 0


class Halo:
    """A halo of a queue. Its calls never block the host. A field that is None is left out, and
    the neighbours must leave out the same ones."""

    def __init__(
        self, queue: QueueBase, handle: int, models: tuple[Model, ...], addressed: tuple[Array, ...]
    ) -> None:
        self._state, self._on_gpu = queue._state, queue._on_gpu
        self._handle, self._models = handle, models
        self._addressed = addressed  # the arrays whose addresses are in its pieces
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
        held = self._started, self._in_kernels, self._addressed
        self._handle, self._started, self._in_kernels, self._addressed = 0, {}, {}, ()
        self._state.dependants.discard(self)
        return held

    def _find(self, fields: tuple[Array, ...]) -> "_core._Fields":
        found = _core.fields(fields, self._models, self._on_gpu)
        return (found[0], found[1] + self._addressed, found[2]) if self._addressed else found

    def _keep(self, fields: tuple[Array, ...], kept: dict[int, object]) -> "_core._Fields":
        """Holds the fields before the call, since an interrupt may be raised as that returns."""
        found = self._find(fields)
        kept.update(zip(map(id, found[1]), found[1], strict=True))
        return found

    def gather(self, *fields: Array) -> None:
        """Copies owned cells into the neighbours' ghost cells."""
        found = self._find(fields)
        _core.Halo_gather(self._state, self._handle, found)

    def scatter(self, *fields: Array, op: MPI.Op = MPI.SUM) -> None:
        """Combines ghost cells into their owners, by SUM, MIN, MAX or REPLACE."""
        found = self._find(fields)
        _core.Halo_scatter(self._state, self._handle, found, op)

    def start_gather(self, *fields: Array) -> None:
        _core.Halo_start_gather(self._state, self._handle, self._keep(fields, self._started))

    def start_scatter(self, *fields: Array, op: MPI.Op = MPI.SUM) -> None:
        found = self._keep(fields, self._started)
        _core.Halo_start_scatter(self._state, self._handle, found, op)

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
        return _core.Halo_get_device_scatter(self._state, self._handle, found, op)

    def Free(self) -> None:
        """Collective, but never blocks. Its enqueued uses still complete."""
        handle = bytearray(struct.pack("P", self._handle))
        try:
            held = (*self._started.values(), *self._in_kernels.values(), *self._addressed)
            _core.Halo_free(self._state, (handle, held, 0))
        finally:
            if not any(handle):
                self._end()

    def free(self) -> None:
        """As `Free`, but does nothing if there is nothing to free."""
        if self:
            self.Free()
