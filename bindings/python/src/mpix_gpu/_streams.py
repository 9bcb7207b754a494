"""Finds the handles of CuPy's and PyTorch's streams, and chooses the stream for each call."""

import operator
import sys
from collections.abc import Callable
from typing import Any

from . import _core
from ._arrays import CUPY, TORCH, TYPES_WITH_STREAMS, stream_of_other

STREAM_HOST, STREAM_CUDA, STREAM_HIP = range(3)
_LEGACY_HANDLES = 0, 1


def identify(stream: Any) -> tuple[int, int]:
    """Returns the stream's kind and handle."""
    if stream is None:
        return STREAM_HOST, 0
    cupy, torch = sys.modules.get("cupy"), sys.modules.get("torch")
    if torch and isinstance(stream, torch.cuda.Stream):
        return STREAM_HIP if torch.version.hip else STREAM_CUDA, stream.cuda_stream
    if cupy and type(stream).__module__.startswith("cupy") and hasattr(stream, "ptr"):
        return STREAM_HIP if cupy.cuda.runtime.is_hip else STREAM_CUDA, stream.ptr
    if hasattr(stream, "__cuda_stream__"):
        return STREAM_CUDA, operator.index(stream.__cuda_stream__()[1])
    if isinstance(stream, int) and not isinstance(stream, bool) and 0 <= stream < 2**64:
        return STREAM_CUDA, stream
    raise TypeError(f"{stream!r} is not a stream of CuPy or PyTorch, a handle, or None")


class Router:
    """Relates a GPU queue's calls to the current streams of CuPy and PyTorch."""

    def __init__(self, state: _core.QueueState, stream: Any, handle: int) -> None:
        self._state, self.handle = state, handle
        # Each library has a current stream for each GPU. -1 stands for the current GPU.
        self._device: int = getattr(stream, "device_index", getattr(stream, "device_id", -1))
        self._ask_cupy: Callable[[int], Any] | None = None
        self._ask_torch: Callable[[int], int] | None = None

    def _find_libraries(self) -> None:
        """The program may import one, or start its use of the GPU, after the queue is made."""
        if not self._ask_cupy and (cupy := sys.modules.get("cupy")):
            self._ask_cupy = cupy.cuda.get_current_stream
        if not self._ask_torch and (torch := sys.modules.get("torch")) and torch.cuda._initialized:
            # PyTorch's public call would take longer than all the rest of our call.
            self._ask_torch = torch._C._cuda_getCurrentRawStream

    def route(self, *arrays: Any) -> int | None:
        """Returns a stream that is being captured, if the call belongs there. If not, the queue
        waits for the arrays' streams, as `__cuda_array_interface__` asks."""
        if (not self._ask_cupy and "cupy" in sys.modules) or (
            not self._ask_torch and "torch" in sys.modules
        ):
            self._find_libraries()
        own = self.handle
        of_cupy = self._ask_cupy(self._device).ptr if self._ask_cupy else own
        of_torch = self._ask_torch(self._device) if self._ask_torch else own
        if of_cupy == of_torch == own and not TYPES_WITH_STREAMS:
            return None

        captured = self._find_capture(of_cupy, of_torch)
        # A queue whose own stream has joined the capture stays there.
        if captured and (own in _LEGACY_HANDLES or not self._state.is_capturing()):
            return captured
        for array_type in set(map(type, arrays)):
            kind = _core.KINDS.get(array_type)
            stream = of_cupy if kind == CUPY else of_torch if kind == TORCH else own
            if stream != own:
                _core.Queue_await_stream(self._state, stream)
            elif array_type in TYPES_WITH_STREAMS:
                self._await_named_streams([each for each in arrays if type(each) is array_type])
        return None

    def _find_capture(self, of_cupy: int, of_torch: int) -> int | None:
        torch = sys.modules.get("torch")
        if torch and of_torch not in (self.handle, 0) and torch.cuda.is_current_stream_capturing():
            return of_torch
        if of_cupy not in (self.handle, 0):
            cuda = sys.modules["cupy"].cuda
            if not cuda.runtime.is_hip and cuda.get_current_stream(self._device).is_capturing():
                return of_cupy
        return None

    def _await_named_streams(self, arrays: list[Any]) -> None:
        for stream in set(map(stream_of_other, arrays)) - {None}:
            _core.Queue_await_stream(self._state, stream)
