from collections.abc import Callable
from typing import Protocol, SupportsIndex

from ._arrays import Element
from ._messages import Message

class _Call(Protocol):
    def __call__(
        self, gate: bytearray, /, *arguments: SupportsIndex | bytes | bytearray | None
    ) -> int: ...

STATUS_BYTES: int
VERSION: int
KINDS: dict[type, int]
ELEMENTS: dict[object, Element]

def abort(queue: int, reason: bytes, /) -> int: ...

# The address, the bytes, the element, the orders in which it is contiguous, and what to keep alive.
def locate(
    array: object, writes: bool, on_gpu: bool, /
) -> tuple[int, int, Element, int, object]: ...
def message(spec: object, writes: bool, on_gpu: bool, blocks: int = 1, /) -> Message: ...
def set_error_maker(maker: Callable[[int, str], BaseException], /) -> None: ...

Queue_create: _Call
Queue_free: _Call
Queue_wait: _Call
Queue_test: _Call
Queue_call: _Call
Queue_connect: _Call
Queue_get_info: _Call
Queue_mark: _Call
Queue_test_mark: _Call
Queue_poll_mark: _Call
Queue_is_capturing: _Call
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
Matchall: _Call
Imatchall: _Call
Is_matched: _Call
Startall: _Call
Waitall: _Call
Exchange: _Call
Request_free: _Call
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
