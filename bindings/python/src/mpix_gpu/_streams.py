"""From the libraries' streams to the driver's."""

import operator
import sys
from typing import Any

STREAM_HOST, STREAM_CUDA, STREAM_HIP = range(3)


def identify(stream: Any) -> tuple[int, int]:
    """The kind and the handle."""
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
