"""A build back end for pip, which makes a wheel of the package with the C library inside."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from find_mpi import find_mpicc

SOURCE = Path(__file__).resolve().parents[3]
LIBRARY = "libmpix_gpu.so.0"
_PRODUCTS = shutil.ignore_patterns(
    *(".*", "build", "build-mpich*", "autom4te.cache", "*.egg-info", "__pycache__"),
    *("Makefile", "config.status", "*.o", "*.lo", "*.la", "*.so"),
)


class UnsupportedOperation(Exception):
    pass


def _run(folder: Path, *command: str | Path, **variables: str) -> None:
    if subprocess.run(command, cwd=folder, env=os.environ | variables).returncode:
        raise SystemExit(f"mpix-gpu: {shlex.join(map(str, command))} has failed")


def _left_out(folder: str, names: list[str]) -> set[str]:
    """A checkout may hold the products of builds, and virtual environments."""
    kept = {"build-mpich"} if Path(folder).name == "maint" else set()
    environments = {name for name in names if Path(folder, name, "pyvenv.cfg").exists()}
    return _PRODUCTS(folder, names) - kept | environments


def _has_our_calls(mpicc: str) -> bool:
    probe = b"#include <mpi.h>\nint version = MPIX_GPU_VERSION;\n"
    command = [mpicc, "-fsyntax-only", "-x", "c", "-"]
    return subprocess.run(command, input=probe, capture_output=True).returncode == 0


def _build_library(tree: Path, mpicc: str) -> None:
    if not (tree / "configure").exists():
        if not shutil.which("autoreconf"):
            raise SystemExit("mpix-gpu: a build from git needs autoconf, automake and libtool")
        _run(tree, "./autogen.sh")
    options = shlex.split(os.environ.get("CONFIGURE_FLAGS", ""))
    _run(tree, "./configure", "--disable-fortran", f"MPICC={mpicc}", *options)
    _run(tree, "make", f"-j{len(os.sched_getaffinity(0))}", "libmpix_gpu.la")


def _write_wrapper(tree: Path, mpicc: str) -> Path:
    """Writes an mpicc for setup.py, whose extension finds the library in its own folder."""
    (tree / "layer").mkdir()
    shutil.copy(tree / "src/layer/mpi.h", tree / "layer")
    compile_ = shlex.join([mpicc, f"-I{tree}/layer", f"-I{tree}/mpix_gpu/include"])
    link = shlex.join([f"-L{tree}/.libs", "-lmpix_gpu", "-Wl,-rpath,$ORIGIN"])
    wrapper = tree / "layer/mpicc"
    wrapper.write_text(
        f'#!/bin/sh\ncase " $* " in *" -shared "*) exec {compile_} "$@" {link} ;; esac\n'
        f'exec {compile_} "$@"\n'
    )
    wrapper.chmod(0o755)
    return wrapper


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    """Builds in a copy of the source. An MPI that already has the library needs no second one."""
    with tempfile.TemporaryDirectory() as scratch:
        mpicc, tree = find_mpicc(Path(scratch)), Path(scratch, "source")
        shutil.copytree(SOURCE, tree, symlinks=True, ignore=_left_out)
        package, wheels = tree / "bindings/python", Path(scratch, "wheels")
        if not _has_our_calls(mpicc):
            _build_library(tree, mpicc)
            shutil.copy(tree / ".libs" / LIBRARY, package / "src/mpix_gpu")
            mpicc = str(_write_wrapper(tree, mpicc))
        hook = "import sys, setuptools.build_meta as tools; tools.build_wheel(sys.argv[1])"
        _run(package, sys.executable, "-c", hook, wheels, MPICC=mpicc)
        (wheel,) = wheels.glob("*.whl")
        shutil.copy(wheel, wheel_directory)
        return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("`make dist` makes the source archive, and pip can install that")
