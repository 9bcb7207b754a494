from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Protocol, TypeAlias

from mpi4py import MPI
from typing_extensions import Self

from ._arrays import Element
from ._halo import Model

# Each ends with what to keep alive, and the bytes of that. Before them are: the address (None is in
# place), the count and the datatype; the same with counts and displacements; the addresses.
_Message: TypeAlias = tuple[int | None, int, int, object, int]
_Pieces: TypeAlias = tuple[int | None, bytes, bytes, int, object, int]
_Fields: TypeAlias = tuple[bytes, tuple[object, ...], int]

VERSION: int
READ: int
WRITTEN: int
MAY_BE_IN_PLACE: int
KINDS: dict[type, int]
ELEMENTS: dict[object, Element]

class _Dependant(Protocol):
    def _end(self) -> None: ...

class Keeper:
    # Requests and halos, whose arrays the library may use until they are freed or the queue ends.
    @property
    def dependants(self) -> set[_Dependant]: ...
    # Requests that were freed while active, which the next wait completes.
    @property
    def abandoned(self) -> list[Request]: ...
    def begin(self, queue: int, on_gpu: bool, /) -> None: ...
    def hold(self, size: int, /, *objects: object) -> None: ...
    def is_capturing(self) -> bool: ...
    def release(self) -> None: ...
    def end(self) -> None: ...

class Request:
    _keeper: Keeper
    _handle: int
    _held: object
    _bytes: int
    _persistent: bool
    _active: bool
    def __new__(
        cls, keeper: Keeper, handle: int, held: object, size: int, persistent: bool, /
    ) -> Self: ...
    def __bool__(self) -> bool: ...
    def _end(self) -> None: ...
    def _free(self) -> None: ...

def set_up(mpi: ModuleType, error: Callable[[int, str], BaseException], /) -> None: ...
def abort(queue: int, reason: bytes, /) -> None: ...

# The datatype of an element, and the orders in which the array is contiguous.
def layout(array: object, /) -> tuple[int, int]: ...
def message(spec: object, use: int, on_gpu: bool, blocks: int = 1, /) -> _Message: ...
def pieces(spec: object, use: int, on_gpu: bool, ranks: int, /) -> _Pieces: ...
def fields(arrays: tuple[object, ...], model: Model, on_gpu: bool, /) -> _Fields: ...

class _ListCall(Protocol):
    def __call__(
        self, requests: Sequence[Request], statuses: Sequence[MPI.Status] = ..., /
    ) -> bool: ...

Matchall: _ListCall
Imatchall: _ListCall
Startall: _ListCall
Waitall: _ListCall
Exchange: _ListCall

class _Call(Protocol):
    def __call__(self, keeper: Keeper, /, *arguments: object) -> int: ...

Queue_create: _Call
Queue_free: _Call
Queue_wait: _Call
Queue_test: _Call
Queue_poll: _Call
Queue_call: _Call
Queue_connect: _Call
Queue_get_info: _Call
Queue_mark: _Call
Queue_poll_mark: _Call
Alloc_mem: _Call
Free_mem: _Call
Send: _Call
Recv: _Call
Isend: _Call
Irecv: _Call
Sendrecv: _Call
Send_init: _Call
Rsend_init: _Call
Recv_init: _Call
Request_import: _Call
Is_matched: _Call
Request_get_device: _Call
Halo_create_grid: _Call
Halo_create_indexed: _Call
Halo_gather: _Call
Halo_scatter: _Call
Halo_start_gather: _Call
Halo_start_scatter: _Call
Halo_wait: _Call
Halo_free: _Call
Halo_get_device_gather: _Call
Halo_get_device_scatter: _Call
Barrier: _Call
Bcast: _Call
Gather: _Call
Scatter: _Call
Allgather: _Call
Alltoall: _Call
Gatherv: _Call
Scatterv: _Call
Allgatherv: _Call
Alltoallv: _Call
Reduce: _Call
Allreduce: _Call
Reduce_scatter_block: _Call
