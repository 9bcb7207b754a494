"""Chooses the compiler wrapper of the MPI that mpi4py uses."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

WRAPPERS = "mpicc", "mpicc.openmpi", "mpicc.mpich"
# Prints the file in which a library, or else mpi4py, finds MPI.
_PROBE = """
import ctypes, os, sys
if len(sys.argv) == 1:
    import mpi4py
    mpi4py.rc.initialize = False
    from mpi4py import MPI
function = ctypes.CDLL(sys.argv[1] if sys.argv[1:] else MPI.__file__, os.RTLD_LAZY).PMPI_Initialized
place = (ctypes.c_char_p * 4)()
ctypes.CDLL(None).dladdr(function, place)
print(os.path.realpath(os.fsdecode(place[0])))
"""


def _probe(*library: str) -> str | None:
    # pip hides the installed packages from a build with these two variables.
    hiding = "PYTHONPATH", "PYTHONNOUSERSITE"
    visible = {name: value for name, value in os.environ.items() if name not in hiding}
    for environment in visible, os.environ:
        command = [sys.executable, "-c", _PROBE, *library]
        run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        if run.returncode == 0:
            return run.stdout.strip()
    return None


def _library_of(mpicc: str, scratch: Path) -> str | None:
    probe = str(scratch / "probe.so")
    source = "int MPI_Finalize(void);\nint (*needs_mpi)(void) = MPI_Finalize;\n"
    command = [mpicc, "-shared", "-fPIC", "-x", "c", "-", "-o", probe]
    built = subprocess.run(command, input=source, text=True).returncode == 0
    return _probe(probe) if built else None


def find_mpicc(scratch: Path) -> str:
    """MPICC comes first. With no mpi4py that loads, it is the first wrapper that is found."""
    if name := os.environ.get("MPICC"):
        if path := shutil.which(name):
            return os.path.abspath(path)
        raise SystemExit(f"mpix-gpu: MPICC is {name}, which is not a program")
    wanted = _probe()
    folders = [str(Path(sys.executable).parent), *os.get_exec_path()]
    if wanted:
        folders.insert(0, str(Path(wanted).parents[1] / "bin"))
    found = [shutil.which(name, path=folder) for folder in folders for name in WRAPPERS]
    for path in dict.fromkeys(filter(None, found)):
        if not wanted or _library_of(path, scratch) == wanted:
            return os.path.abspath(path)
    which = f"{wanted}, which mpi4py uses" if wanted else "any MPI"
    raise SystemExit(f"mpix-gpu: found no mpicc for {which}. Install its headers, or set MPICC.")
