"""Compiling the kernels, with Zig's C++ compiler: it comes from PyPI, and builds for every platform from any.

setup.py runs this file before anything is installed, so it imports only the standard library.
"""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PACKAGE = Path(__file__).parents[2]
LIBRARIES = Path("core", "kernels", "built")  # within the package
_SYSTEMS = {"linux": ("linux-gnu.2.28", ".so"), "win32": ("windows-gnu", ".dll"), "darwin": ("macos.11.0", ".dylib")}
_MACHINES = {"AMD64": "x86_64", "arm64": "aarch64", "ARM64": "aarch64"}  # by Zig's names
_FLAGS = (
    *("-std=c++20", "-O3", "-g0", "-fPIC", "-fvisibility=hidden", "-fno-math-errno", "-I."),
    "-fvisibility-global-new-delete=force-hidden",  # or Blender's own would take the place of those in memory.hpp
    "-ffp-contract=off",  # so that processors with and without fused multiply-add agree
    *("-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-D_LIBCPP_VERBOSE_ABORT(...)=__builtin_trap()"),
)
_CHECKED = ("-DSUPPLE_CHECK_BOUNDS", "-U_LIBCPP_HARDENING_MODE", "-D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_FAST")


class Compiler:
    def __init__(self, system: str = sys.platform, machine: str = platform.machine()) -> None:
        """For a platform, as `sys.platform` and `platform.machine` name it."""
        machine = _MACHINES.get(machine, machine)
        system, self._suffix = _SYSTEMS[system]
        # Blender asks for SSE 4.2 and no more, and so do we. That level's tuning would split every wide load in two.
        processor = "x86_64_v2-slow_unaligned_mem_32" if machine == "x86_64" else "baseline"
        self._target = (f"--target={machine}-{system}", f"-mcpu={processor}")
        self._flags = (*self._target, *_FLAGS, *(_CHECKED if os.environ.get("SUPPLE_CHECK_BOUNDS") else ()))

    def library(self, source: Path) -> Path:
        """It is named by all that goes into it, so a changed source never meets an old library."""
        recipe = hashlib.sha256(" ".join(self._flags).encode() + _with_includes(source))
        return PACKAGE / LIBRARIES / f"{source.stem}-{recipe.hexdigest()[:12]}{self._suffix}"

    def compile(self, source: Path) -> Path:
        library = self.library(source)
        if library.exists():
            return library
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            code, linked = Path(folder, "kernel.o").absolute(), Path(folder, library.name).absolute()
            _zig("c++", *self._flags, "-c", source, "-o", code)
            # Linked as C, which leaves out the C++ runtime and the minute that it takes to build.
            strict = ["-Wl,--no-undefined"] if self._suffix == ".so" else []
            _zig("cc", *self._target, *strict, "-shared", "-s", "-O2", code, "-o", linked)
            return linked.replace(library)

    def compile_all(self) -> list[Path]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(self.compile, PACKAGE.rglob("*.cpp")))

    def install(self, package: Path) -> None:
        """Into a copy of the package. They are compiled here, where the next build finds them."""
        (package / LIBRARIES).mkdir(parents=True, exist_ok=True)
        for library in self.compile_all():
            shutil.copy(library, package / LIBRARIES)


def _with_includes(source: Path) -> bytes:
    text = source.read_bytes()
    return text + b"".join(_with_includes(PACKAGE / name.decode()) for name in re.findall(rb'#include "(.+)"', text))


def _zig(*words: object) -> None:
    subprocess.run([sys.executable, "-m", "ziglang", *map(str, words)], cwd=PACKAGE, check=True)
