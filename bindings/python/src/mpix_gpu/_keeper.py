"""Keeps alive what the stream may still touch, and writes the statuses."""

import ctypes
from collections.abc import Sequence

from mpi4py import MPI

from . import _core

# A loop over the same arrays never gets this far. One over new arrays lets go of them as the stream
# passes, at the cost of an event for each so many.
_MOST_OBJECTS, _MOST_BYTES = 64, 32 << 20


class Keeper:
    def __init__(self, gate: bytearray, queue: int, on_gpu: bool) -> None:
        self._gate, self._queue, self._on_gpu = gate, queue, on_gpu
        self._recent: dict[int, object] = {}
        self._recent_bytes = 0
        self._marked: dict[int, object] = {}  # until the stream passes the mark
        self._captured: dict[int, object] = {}  # until the queue ends
        self._statuses: dict[tuple[int, ...], tuple[bytearray, Sequence[MPI.Status]]] = {}

    def is_capturing(self) -> bool:
        return self._on_gpu and _core.Queue_is_capturing(self._gate, self._queue) != 0

    def hold(self, held: Sequence[object], size: int = 0) -> None:
        """For all of an operation's objects at once, before it is enqueued."""
        if self._on_gpu and _core.Queue_is_capturing(self._gate, self._queue):
            self._captured.update((id(each), each) for each in held)
            return
        recent = self._recent
        for each in held:
            if id(each) not in recent:
                break
        else:
            return
        is_full = len(recent) >= _MOST_OBJECTS or self._recent_bytes >= _MOST_BYTES
        if is_full and not all(id(each) in recent or id(each) in self._marked for each in held):
            recent = self._advance()
        self._recent_bytes += size
        for each in held:
            recent[id(each)] = each

    def _advance(self) -> dict[int, object]:
        if _core.Queue_test_mark(self._gate, self._queue):
            _core.Queue_mark(self._gate, self._queue)
            self._marked, self._recent, self._recent_bytes = self._recent, {}, 0
        return self._recent

    def statuses(self, statuses: Sequence[MPI.Status]) -> bytearray | None:
        """Room that the library writes at the host's next wait."""
        if not all(isinstance(status, MPI.Status) for status in statuses):
            raise TypeError("a status must be an MPI.Status")
        if self.is_capturing():
            return None
        key = tuple(map(id, statuses))
        known = self._statuses.pop(key, None)
        room = known[0] if known else bytearray(len(statuses) * _core.STATUS_BYTES)
        # What a refused call leaves must be what was there.
        if not known:
            room[:] = b"".join(
                ctypes.string_at(MPI._addressof(status), _core.STATUS_BYTES) for status in statuses
            )
        self._statuses[key] = room, tuple(statuses)
        return room

    def release(self) -> None:
        """The stream is idle, and the library has written the statuses."""
        size = _core.STATUS_BYTES
        for room, statuses in self._statuses.values():
            for k, status in enumerate(statuses):
                ctypes.memmove(MPI._addressof(status), bytes(room[k * size :][:size]), size)
        self._statuses, self._recent, self._marked = {}, {}, {}
        self._recent_bytes = 0

    def end(self) -> None:
        self.release()
        self._captured = {}
        self._on_gpu = False
