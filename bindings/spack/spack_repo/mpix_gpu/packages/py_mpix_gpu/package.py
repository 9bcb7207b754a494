from pathlib import Path

from spack.package import EnvironmentModifications, depends_on, license, version
from spack_repo.builtin.build_systems.python import PythonPackage


class PyMpixGpu(PythonPackage):
    """MPI messages, halo exchanges and collectives in stream order, for mpi4py."""

    # The checkout that holds this recipe.
    git = Path(__file__).resolve().parents[6].as_uri()
    build_directory = "bindings/python"

    license("BSD-3-Clause")
    version("main", branch="main")

    depends_on("c", type="build")
    depends_on("mpix-gpu")
    depends_on("python@3.10:", type=("build", "link", "run"))
    depends_on("py-setuptools@64:", type="build")
    depends_on("py-mpi4py@3.1:", type=("build", "run"))

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        env.set("MPICC", self.spec["mpix-gpu"].prefix.bin.mpicc)
