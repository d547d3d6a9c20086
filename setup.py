"""Builds the extension modules; everything else is in pyproject.toml."""

import shutil
import sysconfig
from glob import glob
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Without -ffp-contract, strict C11 gets no fused multiply-adds.
GCC_FLAGS = ["-std=c11", "-O3", "-g0", "-ffp-contract=fast", "-fno-math-errno", "-fno-wrapv"]

# Linked into every extension.
SHARED_SOURCE = "csrc/subnormals.c"

# With the limited API, one wheel serves every Python from 3.15 on, except free-threaded builds.
USES_LIMITED_API = not sysconfig.get_config_var("Py_GIL_DISABLED")


class BuildExtensions(build_ext):
    """Chooses the compiler flags; on Windows, also the compiler."""

    def build_extensions(self) -> None:
        """Build every extension with the same flags."""
        flags = self.configure_msvc() if self.compiler.compiler_type == "msvc" else GCC_FLAGS
        # Compiled once, as parallel builds would overwrite this object while others link it.
        shared_objects = self.compiler.compile(
            [SHARED_SOURCE], self.build_temp, extra_postargs=flags
        )
        for extension in self.extensions:
            extension.extra_compile_args = flags
            extension.extra_objects = shared_objects
        self.parallel = self.parallel or True
        super().build_extensions()

    def configure_msvc(self) -> list[str]:
        """Replace cl, which has no vector types, with clang-cl, and return the flags."""
        if not (clang_cl := shutil.which("clang-cl")):
            self.warn("clang-cl is not on PATH, so the loops are built without SIMD.")
            return ["/std:c11"]
        compiler = self.compiler
        if not compiler.initialized:
            compiler.initialize(self.plat_name)
        compiler.cc = clang_cl
        compiler.compile_options.remove("/GL")  # link-time code generation needs cl's objects
        # As plain -I directories, Visual Studio's would hide clang's own <immintrin.h>.
        system_includes = [f"/imsvc{directory}" for directory in type(compiler).include_dirs]
        return [*system_includes, *(f"/clang:{flag}" for flag in GCC_FLAGS)]


def describe_extension(source: Path) -> Extension:
    """Describe one module of lssvm_fast._native."""
    core_sources = sorted({path.as_posix() for path in Path("csrc").glob("*.c")} - {SHARED_SOURCE})
    return Extension(
        f"lssvm_fast._native.{source.stem}",
        [source.as_posix(), *(core_sources if source.stem == "loops" else [])],
        depends=[SHARED_SOURCE, *sorted(glob("csrc/*.h"))],
        include_dirs=["csrc"],
        define_macros=[("Py_LIMITED_API", "0x030F0000")] if USES_LIMITED_API else [],
        py_limited_api=USES_LIMITED_API,
    )


setup(
    ext_modules=cythonize(
        [describe_extension(path) for path in sorted(Path("lssvm_fast/_native").glob("*.pyx"))],
        build_dir="build/cython",
        compiler_directives={
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "freethreading_compatible": True,
        },
    ),
    cmdclass={"build_ext": BuildExtensions},
    options={"bdist_wheel": {"py_limited_api": "cp315"}} if USES_LIMITED_API else {},
)
