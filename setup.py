"""Builds the Cython modules: the engine once per instruction set, the rest for the baseline CPU."""

import os
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("fastknn/_core")
PLATFORM = sysconfig.get_platform().lower()

# Instruction set -> its flags for (GCC or Clang, MSVC). cpu.pyx probes for the same features.
AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
X86 = {
    "avx512": ([*AVX512, "-mavx512vnni"], ["/arch:AVX512"]),
    "avx512bw": (AVX512, ["/arch:AVX512"]),
    "avx2": (AVX2, ["/arch:AVX2"]),
}
ARM = {"neon": (["-march=armv8.2-a+dotprod"], [])}
ISAS: dict[str, tuple[list[str], list[str]]] = {"portable": ([], [])}
if PLATFORM.endswith(("x86_64", "amd64")):
    ISAS |= X86
elif PLATFORM.endswith(("aarch64", "arm64")):
    ISAS |= ARM


class BuildExt(build_ext):
    """Adds each compiler's spelling of: optimise, never contract into FMA, OpenMP, instruction set."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extension(self, ext: Extension) -> None:
        msvc = self.compiler.compiler_type == "msvc"
        name = ext.name.rpartition(".")[2]
        if msvc:
            ext.extra_compile_args = ["/O2", "/fp:precise"]
        else:
            # Spelled out, as CFLAGS in the environment replaces Python's own. --debug is for sanitizers.
            level = ["-O1", "-g1"] if self.debug else ["-O3", "-g0", "-fwrapv"]
            ext.extra_compile_args = [*level, "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno"]
        if name.startswith("engine_"):
            isa = name.removeprefix("engine_")
            ext.extra_compile_args += ISAS[isa][msvc]
            # Kernels rely on inlining to turn their constant arguments into specialised loops.
            inline = "__forceinline" if msvc else "inline __attribute__((always_inline))"
            ext.define_macros = [
                *ext.define_macros,
                (f"FASTKNN_{isa.upper()}", "1"),
                ("CYTHON_INLINE", inline),
            ]
        elif name == "threads":
            if msvc:
                ext.extra_compile_args += ["/openmp"]
            elif PLATFORM.startswith("macosx"):
                ext.extra_compile_args += ["-Xpreprocessor", "-fopenmp"]
                ext.extra_link_args = ["-lomp"]
            else:
                ext.extra_compile_args += ["-fopenmp"]
                ext.extra_link_args = ["-fopenmp"]
        super().build_extension(ext)


def extension(source: Path) -> Extension:
    return Extension(
        f"fastknn._core.{source.stem}",
        [source.as_posix()],
        include_dirs=[str(CORE), numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        depends=[header.as_posix() for header in sorted(CORE.rglob("*.h"))],
    )


setup(
    ext_modules=cythonize(
        [
            extension(source)
            for source in sorted(CORE.glob("*.pyx"))
            if not source.stem.startswith("engine_") or source.stem.removeprefix("engine_") in ISAS
        ],
        build_dir="build/cython",
        # Set here because Cython ignores the directives of an included file.
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "initializedcheck": False,
            "auto_pickle": False,
        },
    ),
    cmdclass={"build_ext": BuildExt},
)
