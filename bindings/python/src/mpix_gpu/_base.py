"""What the parts of a queue share."""

from typing import TYPE_CHECKING, Protocol

from ._keeper import Keeper

if TYPE_CHECKING:
    from ._request import Request


class Dependant(Protocol):
    """A request or halo, which ends with its queue."""

    def _end(self) -> None: ...


class QueueBase:
    _handle: int
    _gate: bytearray  # lets one thread at a time into the library
    _keeper: Keeper
    _on_gpu: bool
    # The library may use their buffers until they are freed, whether the program has them or not.
    _dependants: set[Dependant]
    # Requests that were freed while active, which the next wait completes.
    _abandoned: list["Request"]
    rank: int
    size: int
