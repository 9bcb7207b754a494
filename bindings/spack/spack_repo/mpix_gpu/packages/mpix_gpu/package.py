from pathlib import Path

from spack.package import conflicts, depends_on, license, variant, version
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage
from spack_repo.builtin.build_systems.cuda import CudaPackage
from spack_repo.builtin.build_systems.rocm import ROCmPackage


class MpixGpu(AutotoolsPackage, CudaPackage, ROCmPackage):
    """MPI messages, halo exchanges and collectives between GPUs, in stream order, with no CPU on
    the path. This is the layer over an MPI."""

    # The checkout that holds this recipe.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("BSD-3-Clause")
    version("main", branch="main")

    variant("fortran", default=True, description="Build the Fortran module")
    variant("ofi", default=True, description="Reach other nodes through libfabric")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("python@3.9:", type="build", when="+fortran")
    depends_on("autoconf", type="build")
    depends_on("automake", type="build")
    depends_on("libtool", type="build")
    depends_on("mpi@3:", type=("build", "link", "run"))
    depends_on("cuda@12:", when="+cuda")
    depends_on("hip@5.2:", when="+rocm")
    depends_on("libfabric@1.15:", when="+ofi")
    depends_on("hwloc@2:", when="+ofi")
    conflicts("+cuda +rocm", msg="a build has one GPU back end")

    def configure_args(self) -> list[str]:
        spec, mpi = self.spec, self.spec["mpi"]
        args = [f"MPICC={mpi.mpicc}", f"MPICXX={mpi.mpicxx}", *self.enable_or_disable("fortran")]
        if spec.satisfies("+fortran"):
            args.append(f"MPIFC={mpi.mpifc}")
        # Cray MPICH has no launcher of its own.
        if not Path(mpi.mpicc).with_name("mpiexec").exists():
            args.append("MPIEXEC=srun")
        for switch, name in ("ofi", "libfabric"), ("cuda", "cuda"), ("rocm", "hip"):
            wanted = spec.satisfies(f"+{switch}")
            args.append(f"--with-{name}={spec[name].prefix}" if wanted else f"--without-{name}")
        args += self.with_or_without("hwloc", variant="ofi")
        for name, targets in ("cuda", "cuda_arch"), ("hip", "amdgpu_target"):
            if targets in spec.variants and "none" not in spec.variants[targets].value:
                args.append(f"--with-{name}-arch={','.join(spec.variants[targets].value)}")
        return args
