"""Bytecode for the standard library, and for the modules that a run imported.

A read-only environment cannot keep its own, and compiling everything costs more than the install. A run
only names files. They are compiled here, by an interpreter that never looks at the environment.
"""

import os
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from torchbisect.cache.cache import Cache
from torchbisect.core.probe import Environment

MOST_FILES = 20_000
# A run compiles less source than this much sooner than an interpreter starts.
LEAST_BYTES = 8 * 1024
FILES_PER_PROCESS = 200
TIMEOUT_SECONDS = 300
POLL_SECONDS = 0.01
_SELDOM_IMPORTED = r"/lib/python[\d.]+/(site-packages|test|idlelib|lib2to3|tkinter|turtledemo)/"
_COMPILE = """
import py_compile, sys
for path in sys.stdin.buffer.read().decode().splitlines():
    try:
        py_compile.compile(path, doraise=True)
    except Exception:
        pass
"""


def compile_imported(
    cache: Cache,
    environment: Environment,
    imported: Iterable[str],
    interpreter: Path,
    python: str,
    wheel_folders: Sequence[Path],
) -> None:
    """Compile what lacks bytecode, and share it with later environments. The cache trusts no other bytecode."""
    site_packages = environment.site_packages
    tag = f"cpython-{python.replace('.', '')}"
    wanted = {}
    for name in list(imported)[:MOST_FILES]:
        source = Path(name)
        compiled = source.parent / "__pycache__" / f"{source.stem}.{tag}.pyc"
        inside = (
            name.endswith(".py")
            and name.isprintable()
            and not source.is_absolute()
            and ".." not in source.parts
        )
        if inside and not os.path.exists(site_packages / compiled) and os.path.isfile(site_packages / source):
            wanted[source] = compiled
    paths = [str(site_packages / source) for source in wanted]
    if sum(map(os.path.getsize, paths)) < LEAST_BYTES:
        return
    processes = min(len(os.sched_getaffinity(0)), 1 + len(paths) // FILES_PER_PROCESS)
    shares = ["\n".join(paths[first::processes]).encode() for first in range(processes)]
    with cache.growing(environment.root) as added:
        _try_to_run(interpreter, ["-c", _COMPILE], shares, cache.stop)
        added += (str(site_packages.relative_to(environment.root) / each) for each in wanted.values())
    owners = {entry.name: folder for folder in wheel_folders for entry in folder.iterdir()}
    by_wheel = defaultdict(list)
    for source in wanted:
        if folder := owners.get(source.parts[0]):
            by_wheel[folder].append(source)
    for folder, sources in by_wheel.items():
        with cache.growing(folder) as added:
            for source in sources:
                with suppress(OSError):
                    # A file that an overlay replaced is no longer the wheel's.
                    if (folder / source).samefile(site_packages / source):
                        (folder / wanted[source]).parent.mkdir(exist_ok=True)
                        os.link(site_packages / wanted[source], folder / wanted[source])
                        added.append(str(wanted[source]))


def refresh_standard_library(prefix: Path) -> None:
    """Some of a conda interpreter's bytecode arrives older than its source, and every run would redo it."""
    for marker in {path.resolve() for path in prefix.glob("lib/python3*/os.py")}:
        words = ["-m", "compileall", "-q", "-x", _SELDOM_IMPORTED, str(marker.parent)]
        _try_to_run(prefix / "bin/python3", words, [b""], threading.Event())


def _try_to_run(
    interpreter: Path, words: Sequence[str], inputs: Sequence[bytes], stop: threading.Event
) -> None:
    """One process for each input. Bytecode only saves time, so a failure to make it is no fault."""
    command, deadline = [str(interpreter), "-I", "-S", *words], time.monotonic() + TIMEOUT_SECONDS
    with suppress(OSError), ExitStack() as running:
        processes = []
        for given in inputs:
            file = running.enter_context(tempfile.TemporaryFile())
            file.write(given)
            file.seek(0)
            quiet = subprocess.DEVNULL
            process = subprocess.Popen(command, stdin=file, stdout=quiet, stderr=quiet, env={}, cwd="/")
            processes.append(running.enter_context(process))
            running.callback(process.kill)
        while any(process.poll() is None for process in processes):
            if stop.wait(POLL_SECONDS) or time.monotonic() > deadline:
                return
