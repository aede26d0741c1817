"""The compiler of an era, behind ccache, under the names that builds look for."""

import os
import platform
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from torchbisect.cache.cache import Cache, write_atomically
from torchbisect.environments.conda import conda_prefix

SYSTEM = "system"
# Newer compilers reject old code. None is newer than the run image's, whose libstdc++ the wheel will use.
GCC_SINCE = ((date(2024, 1, 1), "12"), (date(2022, 7, 1), "11"), (date(2020, 7, 1), "9"), (date.min, "7"))
# Older than the run image's C library, and than 2.34, whose headers break much code of before 2022.
GLIBC = "2.28"
COMPILER_BYTES = 800 * 2**20
CCACHE_BYTES = 60 * 2**20
DRIVERS = {"cc": "gcc", "gcc": "gcc", "c++": "g++", "g++": "g++"}
BINUTILS = ("ar", "as", "ld", "nm", "objcopy", "objdump", "ranlib", "readelf", "strip")
# Python's own flags ask for it, and it takes time. gcc makes the same code either way.
NO_DEBUG_INFO = "-g0"
MEMORY_PER_JOB = 2 * 2**30


def compiler_of(era: date) -> str:
    return next(version for since, version in GCC_SINCE if since <= era)


def tool_bytes(compiler: str | None) -> int:
    return CCACHE_BYTES + (0 if compiler == SYSTEM else COMPILER_BYTES)


def parallel_jobs() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(len(os.sched_getaffinity(0)), memory // MEMORY_PER_JOB))


@dataclass(frozen=True)
class Toolchain:
    ccache: Path
    compiler: Path | None
    """None stands for the system's."""

    @property
    def prefixes(self) -> tuple[Path, ...]:
        return (self.ccache, self.compiler) if self.compiler else (self.ccache,)

    def write_programs(self, folder: Path) -> None:
        """Fill `folder`, which goes first on PATH. Files that are right already keep their times."""
        ccache = [str(self.ccache / "bin/ccache")]
        if self.compiler:
            stem = f"{self.compiler}/bin/{platform.machine()}-conda-linux-gnu-"
            # Old Python headers include crypt.h, which the compiler's own C library lacks.
            crypt = ["-idirafter", str(self.compiler / "include")]
            programs = {name: [*ccache, stem + driver, *crypt] for name, driver in DRIVERS.items()}
            programs |= {name: [stem + name] for name in BINUTILS}
        else:
            programs = {name: [*ccache, f"/usr/bin/{driver}"] for name, driver in DRIVERS.items()}
        for stray in folder.glob("*"):
            if stray.name not in programs:
                stray.unlink()
        for name, words in programs.items():
            last = f" {NO_DEBUG_INFO}" if name in DRIVERS else ""
            path, text = folder / name, f'#!/bin/sh\nexec {shlex.join(words)} "$@"{last}\n'
            if not path.exists() or path.read_text() != text:
                write_atomically(path, text)
            path.chmod(0o755)


@contextmanager
def held_toolchain(cache: Cache, compiler: str) -> Iterator[Toolchain]:
    """`compiler` is a version of gcc, or `system`."""
    with ExitStack() as held:
        prefix = None
        if compiler != SYSTEM:
            target = "linux-64" if platform.machine() == "x86_64" else f"linux-{platform.machine()}"
            specs = [f"{driver}_impl_{target} {compiler}.*" for driver in ("gcc", "gxx")]
            specs += [f"sysroot_{target} {GLIBC}.*", "libxcrypt"]
            prefix = held.enter_context(conda_prefix(cache, specs, COMPILER_BYTES))
        yield Toolchain(held.enter_context(conda_prefix(cache, ["ccache"], CCACHE_BYTES)), prefix)


def compiler_variables() -> dict[str, str]:
    jobs = str(parallel_jobs())
    return {
        "CC": "gcc",
        "CXX": "g++",
        # A conda Python would link with a linker and a sysroot of its own, which do not suit this compiler.
        "LDSHARED": "gcc -pthread -shared",
        "LDCXXSHARED": "g++ -pthread -shared",
        "MAX_JOBS": jobs,
        "CMAKE_BUILD_PARALLEL_LEVEL": jobs,
        "MAKEFLAGS": f"-j{jobs}",
        # A checkout is always moments old. ccache goes by content, and nothing edits files while it reads.
        "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime",
    }
