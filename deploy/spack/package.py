"""Halocline for Spack. docs/install.md says how to build a checkout with it."""

from spack.package import EnvironmentModifications, depends_on, version
from spack_repo.builtin.build_systems.cargo import CargoPackage


class Halocline(CargoPackage):
    """Runs stencil solvers with OpenACC or OpenMP directives, unchanged, on many GPUs."""

    has_code = False
    version("develop")

    depends_on("c", type="build")
    depends_on("rust@1.100:", type="build")
    depends_on("node-js@26:", type="build")
    depends_on("npm", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("mpi")
    depends_on("llvm@17: +clang", type=("build", "run"))
    depends_on("gcc languages=c,c++,fortran", type="run")
    depends_on("gmake", type="run")
    depends_on("bubblewrap", type="run")
    depends_on("postgresql@14:", type="run")

    build_directory = "cli"
    build_args = ("--locked",)

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        env.set("MPICC", self.spec["mpi"].mpicc)
        env.set("LIBCLANG_PATH", self.spec["llvm"].prefix.lib)
