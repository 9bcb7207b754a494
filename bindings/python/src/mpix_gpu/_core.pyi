# The types of the C extension.
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Protocol, TypeAlias, TypeVar

from mpi4py import MPI

from ._arrays import Element
from ._halo import Model

_Kind = TypeVar("_Kind", bound=Request)
# The addresses, what to keep alive, and the bytes of that.
_Fields: TypeAlias = tuple[bytes, tuple[object, ...], int]

VERSION: int
READ: int
WRITTEN: int
OR_IN_PLACE: int
FOR_EACH_NEIGHBOR: int
FOR_EACH_RANK: int
IGNORED: int
KINDS: dict[type, int]
ELEMENTS: dict[object, Element]

class _Dependant(Protocol):
    # Returns what it kept alive.
    def _end(self) -> object: ...

class QueueState:
    in_c_order: bool
    # Requests and halos, whose arrays the library may use until they are freed or the queue ends.
    @property
    def dependants(self) -> set[_Dependant]: ...
    # Requests that were freed while active, which the next wait completes.
    @property
    def abandoned(self) -> list[Request]: ...
    # The exceptions of the functions in the stream.
    @property
    def raised(self) -> list[BaseException]: ...
    # A host queue has no router.
    def begin(
        self, queue: int, stream: int, router: Callable[..., int | None] | None, /
    ) -> None: ...
    def set_stream(self, stream: int, /) -> None: ...
    def is_capturing(self) -> bool: ...
    def end(self) -> None: ...

class Request:
    _state: QueueState
    _handle: int
    def __bool__(self) -> bool: ...
    def _end(self) -> object: ...
    def _free(self) -> None: ...

def set_up(mpi: ModuleType, error: Callable[[int, str], BaseException], /) -> None: ...
def half_type(is_bfloat: bool, /) -> int: ...
def abort(queue: int, reason: bytes, /) -> None: ...
def test(state: QueueState, /) -> bool: ...
def wait_briefly(state: QueueState, /) -> bool: ...
def wait_after_mark(state: QueueState, /) -> bool: ...
def poll_mark(state: QueueState, polls: int, /) -> bool: ...

# The element, the shape and the strides of an array with no gaps. Dimensions of one element have
# no stride.
def layout(array: object, /) -> tuple[Element, tuple[int, ...], tuple[int, ...]]: ...
def fields(arrays: tuple[object, ...], models: tuple[Model, ...], on_gpu: bool, /) -> _Fields: ...
def pieces(triples: bytes, /) -> bytes: ...

class _ListCall(Protocol):
    def __call__(
        self, requests: Sequence[Request], statuses: Sequence[MPI.Status] = ..., /
    ) -> bool: ...

Matchall: _ListCall
Imatchall: _ListCall
Startall: _ListCall
Waitall: _ListCall
Exchange: _ListCall

class _RequestCall(Protocol):
    def __call__(self, state: QueueState, kind: type[_Kind], /, *arguments: object) -> _Kind: ...

Isend: _RequestCall
Irecv: _RequestCall
Send_init: _RequestCall
Rsend_init: _RequestCall
Recv_init: _RequestCall
Request_import: _RequestCall

class _Call(Protocol):
    def __call__(self, state: QueueState, /, *arguments: object) -> int: ...

Queue_create: _Call
Queue_free: _Call
Queue_call: _Call
Queue_connect: _Call
Queue_get_info: _Call
Queue_mark: _Call
Queue_await_stream: _Call
Alloc_mem: _Call
Free_mem: _Call
Send: _Call
Recv: _Call
Sendrecv: _Call
Is_matched: _Call
Request_get_device: _Call
Halo_create_grid: _Call
Halo_create_indexed: _Call
Halo_create_pieces: _Call
Halo_join: _Call
Halo_query_field: _Call
Halo_gather: _Call
Halo_scatter: _Call
Halo_start_gather: _Call
Halo_start_scatter: _Call
Halo_wait: _Call
Halo_free: _Call
Halo_get_device_gather: _Call
Halo_get_device_scatter: _Call
Alltoallv_counted: _Call
Neighbor_alltoallv_counted: _Call
# The other collectives have three forms each, which _forms.py finds by name.
