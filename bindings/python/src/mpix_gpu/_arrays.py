"""The extension's slow paths: new types and dtypes, unusual tensors, and other libraries'
arrays."""

import atexit
import functools
import math
import os
import re
import sys
from typing import Any, NamedTuple, NoReturn

from mpi4py import MPI

from . import _core
from ._dlpack import Exported
from ._errors import Error


class Element(NamedTuple):
    handle: int
    size: int
    is_complex: bool


_NUMBERS = {
    "b1": MPI.C_BOOL,
    "i1": MPI.INT8_T,
    "i2": MPI.INT16_T,
    "i4": MPI.INT32_T,
    "i8": MPI.INT64_T,
    "u1": MPI.UINT8_T,
    "u2": MPI.UINT16_T,
    "u4": MPI.UINT32_T,
    "u8": MPI.UINT64_T,
    "f4": MPI.FLOAT,
    "f8": MPI.DOUBLE,
    "f16": MPI.LONG_DOUBLE,
    "c8": MPI.C_FLOAT_COMPLEX,
    "c16": MPI.C_DOUBLE_COMPLEX,
    "c32": MPI.C_LONG_DOUBLE_COMPLEX,
}
_FOREIGN = ">" if sys.byteorder == "little" else "<"
_STRUCT_KINDS = {"?": "b", **dict.fromkeys("bhilqn", "i"), **dict.fromkeys("BHILQN", "u")}
_STRUCT_KINDS |= {**dict.fromkeys("efdg", "f"), **dict.fromkeys(("Zf", "Zd", "Zg"), "c")}
_TORCH_KINDS = {"bool": "b", "int": "i", "uint": "u", "float": "f", "complex": "c"}
# NumPy has no letter for the kind of bfloat16.
_BFLOAT = "bfloat"
_TORCH_KINDS["bfloat"] = _BFLOAT
NUMPY, CUPY, TORCH = 1, 2, 3
_LIBRARIES = {NUMPY: ("numpy", "ndarray"), CUPY: ("cupy", "ndarray"), TORCH: ("torch", "Tensor")}
_opaque: list[MPI.Datatype] = []
# The types other than CuPy's and PyTorch's whose arrays have named a stream.
TYPES_WITH_STREAMS: set[type] = set()


@functools.cache
def element(kind: str, size: int) -> Element:
    """A dtype that MPI cannot reduce, such as a record, is still sent as bytes."""
    if size == 2 and kind in ("f", _BFLOAT):
        return Element(_core.half_type(kind == _BFLOAT), size, False)
    datatype = _NUMBERS.get(f"{kind}{size}")
    if not datatype:
        datatype = MPI.BYTE.Create_contiguous(size).Commit()
        _opaque.append(datatype)
    return Element(datatype.py2f(), max(size, 1), kind == "c")


os.register_at_fork(after_in_child=_opaque.clear)


@atexit.register
def _free_datatypes() -> None:
    while _opaque and not MPI.Is_finalized():
        _opaque.pop().Free()


def datatype_named(code: str) -> MPI.Datatype:
    if code in ("e", "f2", "float16", "bfloat16"):
        return MPI.Datatype.f2py(_core.half_type(code == "bfloat16"))
    from mpi4py.util.dtlib import from_numpy_dtype

    known = getattr(MPI.Datatype, "fromcode", from_numpy_dtype)
    return known(code)


def learn_kind(array: object) -> int:
    for kind, (module, name) in _LIBRARIES.items():
        if isinstance(array, getattr(sys.modules.get(module), name, ())):
            _core.KINDS[type(array)] = kind
            return kind
    return 0


def learn_dtype(array: Any) -> Element:
    dtype = array.dtype
    if hasattr(array, "element_size"):
        name = str(dtype).removeprefix("torch.").rstrip("0123456789")
        found = element(_TORCH_KINDS.get(name, "V"), array.element_size())
    elif dtype.hasobject:
        raise TypeError("an array of Python objects cannot be sent")
    else:
        kind = _BFLOAT if dtype.name == "bfloat16" else dtype.kind
        found = element(kind if dtype.isnative else "V", dtype.itemsize)
    _core.ELEMENTS[dtype] = found
    return found


def dtype_name(array: Any) -> str:
    if hasattr(array, "dtype"):
        return str(array.dtype)
    for name in "__cuda_array_interface__", "__array_interface__":
        if face := getattr(array, name, None):
            return str(face["typestr"])
    return repr(memoryview(array).format)


def name_dtypes(refusal: tuple[Error, tuple[object, ...]]) -> None:
    """Adds the dtypes of a call's arrays to its error."""
    error, held = refusal
    arrays = [each for each in held if each is not None and not isinstance(each, MPI.Op)]
    if names := dict.fromkeys(map(dtype_name, arrays)):
        error.message += f" (the dtype is {' and '.join(names)})"


def refuse_tensor(tensor: Any) -> NoReturn:
    if tensor.is_conj() or tensor.is_neg():
        raise Error(MPI.ERR_BUFFER, "the tensor is a lazy view: call resolve_conj or resolve_neg")
    raise Error(MPI.ERR_BUFFER, f"a tensor on {tensor.device} cannot be reached")


def _describe_other(held: Any) -> tuple[tuple[int, ...], tuple[int, ...] | None, int]:
    """Returns the shape, the strides if they are given, and the bytes of an element."""
    if isinstance(held, memoryview | Exported):
        return held.shape or (), held.strides, held.itemsize
    face = getattr(held, "__cuda_array_interface__", None) or held.__array_interface__
    return tuple(face["shape"]), face.get("strides"), _size_of(face["typestr"])


def shape_of_other(held: Any) -> tuple[int, ...]:
    return _describe_other(held)[0]


def strides_of_other(held: Any) -> tuple[int, ...]:
    shape, strides, size = _describe_other(held)
    if strides is None:
        return tuple(size * math.prod(shape[d + 1 :]) for d in range(len(shape)))
    return tuple(strides)


def stream_of_other(held: Any) -> int | None:
    if isinstance(held, Exported):
        return held.stream
    stream: int | None = held.__cuda_array_interface__.get("stream")
    return stream


def _size_of(typestr: str) -> int:
    return int(typestr[2:].partition("[")[0]) * (4 if typestr[1] == "U" else 1)


def _place_exported(held: Exported) -> tuple[object, Element, int, int, bool, bool]:
    if on_gpu := held.stream is not None:
        TYPES_WITH_STREAMS.add(Exported)
    found, size = element(held.kind, held.itemsize), held.itemsize * math.prod(held.shape)
    return held, found, held.address, size, on_gpu, held.read_only


def place_other(array: Any) -> tuple[object, Element, int, int, bool, bool]:
    """Returns the object to keep alive, the element, the address, the bytes, whether it is on a
    GPU, and whether it is read-only. For a memoryview, the caller finds the last four."""
    face = getattr(array, "__cuda_array_interface__", None)
    on_gpu = face is not None
    if face is None:
        try:
            view = memoryview(array)  # which also keeps a bytearray from being resized
        except TypeError:
            face = getattr(array, "__array_interface__", None)
        else:
            return view, _element_of_view(view), 0, 0, False, False
    if face is None and hasattr(array, "__dlpack__"):
        return _place_exported(Exported(array))
    if face is None or not isinstance(face.get("data"), tuple):
        raise TypeError(f"a {type(array).__name__} is not an array or a buffer")
    code, shape, (address, read_only) = face["typestr"], face["shape"], face["data"]
    if code[1] == "O" or face.get("mask") is not None:
        raise TypeError("an array of Python objects, or one with a mask, cannot be sent")
    if on_gpu and "stream" in face:
        TYPES_WITH_STREAMS.add(type(array))
    size = _size_of(code)
    found = element("V" if code[0] == _FOREIGN else code[1], size)
    return array, found, address, size * math.prod(shape), on_gpu, read_only


def _element_of_view(view: memoryview) -> Element:
    if "O" in re.sub(":[^:]*:", "", view.format):
        raise TypeError("an array of Python objects cannot be sent")
    native = "@=<" if _FOREIGN == ">" else "@=>!"
    return element(_STRUCT_KINDS.get(view.format.lstrip(native), "V"), view.itemsize)
