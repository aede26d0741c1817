"""Interpreters and compilers of any era, from conda-forge."""

import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from torchbisect.cache.cache import Cache
from torchbisect.core.errors import Fault, Stopped, Unavailable
from torchbisect.core.stopping import POLL_SECONDS
from torchbisect.core.values import digest
from torchbisect.environments import conda_install

INTERPRETER_BYTES = 400 * 2**20


def python_spec(python: str) -> str:
    """The ordinary CPython build: neither PyPy nor, from 3.13, the free-threaded one."""
    minor = int(python.split(".")[1])
    return f"python {python}.* " + (f"*_cp3{minor}" if minor >= 13 else "*cpython" if minor >= 6 else "*")


@contextmanager
def conda_prefix(cache: Cache, specs: Sequence[str], estimate: int = INTERPRETER_BYTES) -> Iterator[Path]:
    """Hold a prefix with `specs` installed. It only works at this path, so mount it at the same one."""
    with cache.entry(
        f"conda/{digest(sorted(specs))}", lambda at: _install(specs, at, cache.stop), estimate=estimate
    ) as path:
        yield path


def _install(specs: Sequence[str], prefix: Path, stop: threading.Event) -> None:
    """In a process of its own, because rattler's threads go on writing after their task is cancelled."""
    command = [sys.executable, "-P", "-m", conda_install.__name__, str(prefix), *specs]
    with tempfile.TemporaryFile() as complaints:
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=complaints, stderr=complaints, start_new_session=True
        ) as process:
            # Leaving this block closes the installer's input, which ends it.
            while process.poll() is None:
                if stop.wait(POLL_SECONDS):
                    raise Stopped
        complaints.seek(0)
        reason = complaints.read().decode(errors="replace").strip().rpartition("\n")[2]
    wanted = ", ".join(spec.replace(".*", "").split(" *")[0] for spec in specs)
    if process.returncode == conda_install.UNSOLVABLE:
        raise Unavailable(f"conda-forge has no {wanted} for this platform.")
    if process.returncode:
        raise Fault(
            f"{wanted} could not be fetched from conda-forge: {reason or 'the installer was killed'}."
        )
