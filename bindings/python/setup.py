"""Builds the extension with the mpicc of an installed mpix-gpu."""

import os
import shutil
import subprocess
from glob import glob
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError

SOURCES, HEADERS = (sorted(glob(f"src/mpix_gpu/*.{kind}")) for kind in "ch")
QUICKSTART = Path(__file__).resolve().parents[1].parent / "build/install/bin/mpicc"


def is_ours(mpicc: str) -> bool:
    """If not, the compiler says why, and pip shows that when the build fails."""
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


class BuildWithMpicc(build_ext):
    def build_extensions(self) -> None:
        mpicc = find_mpicc()
        self.compiler.compiler_so = [mpicc, "-O2", "-fPIC"]
        self.compiler.linker_so = [mpicc, "-shared"]
        # Python's own library folder may hold another MPI.
        self.compiler.library_dirs = []
        # An earlier build may have been for another installation.
        self.compiler.force = self.force = True
        super().build_extensions()


setup(
    ext_modules=[Extension("mpix_gpu._core", SOURCES, depends=HEADERS)],
    cmdclass={"build_ext": BuildWithMpicc},
)
