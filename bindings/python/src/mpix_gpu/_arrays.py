"""The extension's slow paths: new types and dtypes, unusual tensors, and other libraries'
arrays."""

import atexit
import functools
import math
import os
import re
import sys
from typing import Any, NamedTuple

from mpi4py import MPI

from . import _core
from ._errors import Error

C_ORDER, FORTRAN_ORDER = 1, 2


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


def tensor_orders(tensor: Any) -> int:
    if tensor.is_conj() or tensor.is_neg():
        raise Error(MPI.ERR_BUFFER, "the tensor is a lazy view: call resolve_conj or resolve_neg")
    if not tensor.is_cuda and not tensor.is_cpu:
        raise Error(MPI.ERR_BUFFER, f"a tensor on {tensor.device} cannot be reached")
    return _orders(tensor.shape, tensor.stride(), 1)


def _orders(shape: tuple[int, ...], strides: tuple[int, ...] | None, item: int) -> int:
    if strides is None or 0 in shape:
        return C_ORDER
    steps = [(extent, stride) for extent, stride in zip(shape, strides, strict=True) if extent > 1]
    orders = 0
    for order, inner_first in (C_ORDER, steps[::-1]), (FORTRAN_ORDER, steps):
        extents = [extent for extent, _ in inner_first]
        if all(s == item * math.prod(extents[:d]) for d, (_, s) in enumerate(inner_first)):
            orders |= order
    return orders


def place_other(array: Any) -> tuple[object, Element, int, int, int, bool, bool]:
    """Returns the object to keep alive, the element, the address, the bytes, the orders, whether it
    is on a GPU, and whether it is read-only. For a memoryview, the caller finds the last five."""
    face = getattr(array, "__cuda_array_interface__", None)
    on_gpu = face is not None
    if face is None:
        try:
            view = memoryview(array)  # which also keeps a bytearray from being resized
        except TypeError:
            face = getattr(array, "__array_interface__", None)
        else:
            return view, _element_of_view(view), 0, 0, 0, False, False
    if face is None or not isinstance(face.get("data"), tuple):
        raise TypeError(f"a {type(array).__name__} is not an array or a buffer")
    code, shape, (address, read_only) = face["typestr"], face["shape"], face["data"]
    if code[1] == "O" or face.get("mask") is not None:
        raise TypeError("an array of Python objects, or one with a mask, cannot be sent")
    if on_gpu and "stream" in face:
        TYPES_WITH_STREAMS.add(type(array))
    size = int(code[2:].partition("[")[0]) * (4 if code[1] == "U" else 1)
    found = element("V" if code[0] == _FOREIGN else code[1], size)
    orders = _orders(shape, face.get("strides"), size)
    return array, found, address, size * math.prod(shape), orders, on_gpu, read_only


def _element_of_view(view: memoryview) -> Element:
    if "O" in re.sub(":[^:]*:", "", view.format):
        raise TypeError("an array of Python objects cannot be sent")
    native = "@=<" if _FOREIGN == ">" else "@=>!"
    return element(_STRUCT_KINDS.get(view.format.lstrip(native), "V"), view.itemsize)
