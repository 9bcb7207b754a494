"""Builds the extension with the mpicc of an installed mpix-gpu."""

import os
import re
import shutil
import subprocess
import sys
from glob import glob
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError

SOURCES, HEADERS = (sorted(glob(f"src/mpix_gpu/*.{kind}")) for kind in "ch")
QUICKSTART = Path(__file__).resolve().parents[1].parent / "build/install/bin/mpicc"
# mpi4py's wheel knows an MPICH only by this name. Debian's and Cray's have others.
WHEEL_MPICH = "libmpi.so.12"


def is_ours(mpicc: str) -> bool:
    """True if this is mpix-gpu's mpicc. If not, pip shows the compiler's error."""
    probe = "#include <mpi.h>\nint version = MPIX_GPU_VERSION;\n"
    command = [mpicc, "-fsyntax-only", "-x", "c", "-"]
    return subprocess.run(command, input=probe, text=True).returncode == 0


def find_mpicc() -> str:
    names = [os.environ["MPICC"]] if os.environ.get("MPICC") else ["mpicc", str(QUICKSTART)]
    for name in names:
        if (path := shutil.which(name)) and is_ours(path):
            return path
    raise PlatformError(
        f"{names[0]} is not the mpicc of mpix-gpu. Install mpix-gpu first (./quickstart), "
        "and put its bin first in PATH, or set MPICC."
    )


def is_renamed_mpich(mpicc: str, library: Path) -> bool:
    """Builds an empty library of the wheel's name that depends on the MPI. Returns True if that MPI
    is an MPICH under another name."""
    library.parent.mkdir(parents=True, exist_ok=True)
    flags = ["-shared", f"-Wl,--as-needed,-soname,{WHEEL_MPICH}", "-o", str(library)]
    source = "int MPI_Finalize(void);\nint (*mpix_gpu_needs_mpi)(void) = MPI_Finalize;\n"
    subprocess.run([mpicc, "-x", "c", "-", *flags], input=source, text=True, check=True)
    return bool(re.search(rb"libmpi\w+\.so\.12\0", library.read_bytes()))


class BuildWithMpicc(build_ext):
    def give_mpich_the_wheels_name(self, mpicc: str) -> None:
        """mpi4py then finds the alias in the environment's lib folder if it is imported first, and
        through the extension's soname otherwise."""
        alias = Path(self.build_temp, WHEEL_MPICH)
        if not is_renamed_mpich(mpicc, alias):
            return
        self.compiler.linker_so.append(f"-Wl,-soname,{WHEEL_MPICH}")
        # It must not replace a real MPI. Some installers build in an environment of their own.
        prefixes = sys.prefix, os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX")
        present = [Path(prefix, "lib", WHEEL_MPICH) for prefix in prefixes if prefix]
        if all(b"mpix_gpu_needs_mpi" in each.read_bytes() for each in present if each.exists()):
            self.distribution.data_files = [("lib", [str(alias)])]

    def build_extensions(self) -> None:
        mpicc = find_mpicc()
        self.compiler.compiler_so = [mpicc, "-O2", "-fPIC"]
        self.compiler.linker_so = [mpicc, "-shared"]
        self.give_mpich_the_wheels_name(mpicc)
        # Python's own library folder may hold another MPI.
        self.compiler.library_dirs = []
        # An earlier build may have been for another installation.
        self.compiler.force = self.force = True
        super().build_extensions()


setup(
    ext_modules=[Extension("mpix_gpu._core", SOURCES, depends=HEADERS)],
    cmdclass={"build_ext": BuildWithMpicc},
)
