"""Reads the arrays of libraries that offer only DLPack."""

import ctypes
from typing import Any

from mpi4py import MPI

from ._errors import Error

_CPU, _CUDA, _CUDA_HOST, _ROCM, _ROCM_HOST, _CUDA_MANAGED = 1, 2, 3, 10, 11, 13
# DLPack's number for the default stream of each kind of GPU memory, which is its handle too.
_DEFAULT_STREAMS = {_CUDA: 1, _CUDA_MANAGED: 1, _ROCM: 0}
_KINDS = {0: "i", 1: "u", 2: "f", 4: "bfloat", 5: "c", 6: "b"}
_READ_ONLY, _IS_COPIED = 1, 2


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _export(array: Any, stream: int | None) -> object:
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
    except TypeError:  # a producer from before DLPack 1
        return array.__dlpack__(stream=stream)


def _open(capsule: object) -> tuple[_Tensor, int]:
    """Returns the tensor and its flags."""
    name = _name_of(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(_pointer_of(capsule, name)), 0
    if name == b"dltensor_versioned":
        versioned = _VersionedTensor.from_address(_pointer_of(capsule, name))
        if versioned.major == 1:
            return versioned.tensor, versioned.flags
    raise Error(MPI.ERR_BUFFER, "__dlpack__ has not given an unused tensor of DLPack 0 or 1")


class Exported:
    """An array that has been exported. Its capsule stays unused, and so frees the tensor when this
    object ends. On a GPU, the producer makes `stream` wait for its work on the array."""

    def __init__(self, array: Any) -> None:
        device = int(array.__dlpack_device__()[0])
        if device not in (_CPU, _CUDA_HOST, _ROCM_HOST, *_DEFAULT_STREAMS):
            raise Error(MPI.ERR_BUFFER, f"an array on DLPack's device {device} cannot be reached")
        self.stream = _DEFAULT_STREAMS.get(device)
        self._capsule = _export(array, self.stream)
        tensor, flags = _open(self._capsule)
        if flags & _IS_COPIED:
            raise Error(MPI.ERR_BUFFER, "__dlpack__ has given a copy of the array")
        if tensor.bits * tensor.lanes % 8:
            raise TypeError(f"an array with elements of {tensor.bits} bits cannot be sent")
        self.read_only = bool(flags & _READ_ONLY)
        self.address: int = tensor.data + tensor.byte_offset
        self.itemsize: int = tensor.bits * tensor.lanes // 8
        self.kind = _KINDS.get(tensor.code, "V") if tensor.lanes == 1 else "V"
        self.dtype = f"{self.kind}{self.itemsize}"
        self.shape = tuple(tensor.shape[d] for d in range(tensor.ndim))
        self.strides = None
        if tensor.strides:
            self.strides = tuple(tensor.strides[d] * self.itemsize for d in range(tensor.ndim))
