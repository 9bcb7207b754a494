"""Loads the extension and mpi4py, and makes sure that both run on the same MPI."""

import ctypes
import importlib
import os
import sys


class _Place(ctypes.Structure):
    _fields_ = (("path", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


def _mpi_library(extension: str | None) -> str | None:
    """Returns the path of the library in which an extension finds MPI."""
    place = _Place()
    try:
        # A lookup in a library sees only what that depends on, whatever else is loaded.
        function = ctypes.CDLL(extension, os.RTLD_LAZY).PMPI_Initialized
    except (OSError, AttributeError):
        return None
    found = ctypes.CDLL(None).dladdr(function, ctypes.byref(place))
    return os.path.realpath(os.fsdecode(place.path)) if found else None


def _advice(theirs: str | None, ours: str | None) -> str:
    return (
        f"mpi4py runs on {theirs}, but mpix_gpu was built for {ours}. Build mpi4py with the mpicc "
        "of mpix-gpu: MPICC=DIR/bin/mpicc pip install --force-reinstall --no-cache-dir "
        "--no-binary mpi4py mpi4py"
    )


def load() -> None:
    # The library sets this too when it is loaded. But it may have been loaded earlier, as mpi4py's
    # MPI, and PyTorch would overwrite a value that Python has not seen.
    os.environ.setdefault("CUDA_MODULE_LOADING", "EAGER")
    # Load ours first, so that an mpi4py for the same family of MPI uses the loaded library.
    try:
        core = importlib.import_module("mpix_gpu._core")
    except ImportError as error:
        if "MPIX_Gpu" not in str(error) or "mpi4py.MPI" not in sys.modules:
            raise
        theirs = _mpi_library(sys.modules["mpi4py.MPI"].__file__)
        advice = _advice(theirs, "the patched MPICH") + "; or import mpix_gpu before mpi4py.MPI"
        raise ImportError(advice) from error
    ours = _mpi_library(core.__file__)
    if ours:
        os.environ.setdefault("MPI4PY_LIBMPI", ours)  # the one that mpi4py's wheel is to take
    importlib.import_module("mpi4py")
    try:
        theirs = _mpi_library(importlib.import_module("mpi4py.MPI").__file__)
    except (ImportError, RuntimeError) as error:
        raise ImportError(_advice("an MPI that cannot be loaded", ours)) from error
    if theirs and ours and theirs != ours:
        raise ImportError(_advice(theirs, ours))


load()
