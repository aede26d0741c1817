"""Running one build command, in a container with no network or as a local process."""

import fcntl
import os
import shlex
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from torchbisect.core.errors import Fault, Stopped
from torchbisect.core.values import digest

if TYPE_CHECKING:
    from torchbisect.sandbox.images import Images

POLL_SECONDS = 0.1
KILLED = 128 + signal.SIGKILL
# A build takes every core that is idle and yields to anything else. The engine's default is 1024.
CPU_SHARES = 256
NICENESS = 10
MAX_PROCESSES = 4096
LONGEST_BUILD_SECONDS = 2 * 86400


@dataclass(frozen=True)
class BuildJob:
    """Paths are the same inside a container and out."""

    workspace: Path
    script: str
    folder: Path
    variables: dict[str, str]
    readable: tuple[Path, ...]
    writable: tuple[Path, ...]
    log: Path


class BuildRunner(Protocol):
    @property
    def system(self) -> str:
        """A name for the system's own compiler, which changes when that compiler does."""

    def settle(self, workspace: Path) -> None:
        """Make sure that no build left by a killed process still writes in `workspace`."""

    def run(self, job: BuildJob) -> int:
        """The exit status, as a shell gives it."""


class LocalBuildRunner:
    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop

    @cached_property
    def system(self) -> str:
        try:
            return subprocess.run(["/usr/bin/g++", "--version"], capture_output=True, text=True).stdout
        except OSError:
            return ""

    def settle(self, workspace: Path) -> None:
        with self._running(workspace):
            pass

    def run(self, job: BuildJob) -> int:
        with (
            self._running(job.workspace) as lock,
            job.log.open("ab") as log,
            subprocess.Popen(
                ["nice", f"-n{NICENESS}", "/bin/sh", "-c", job.script],
                cwd=job.folder,
                env=job.variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                pass_fds=[lock],
            ) as process,
        ):
            try:
                while not self._stop.is_set():
                    with suppress(subprocess.TimeoutExpired):
                        status = process.wait(POLL_SECONDS)
                        return status if status >= 0 else 128 - status
                raise Stopped
            finally:
                _end_session(process.pid)

    @contextmanager
    def _running(self, workspace: Path) -> Iterator[int]:
        """A lock that the build inherits, so that it is held for as long as the build lives."""
        path = workspace / "running"
        try:
            with path.open("a") as file:
                while True:
                    with suppress(BlockingIOError):
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        break
                    if self._stop.wait(POLL_SECONDS):
                        raise Stopped
                try:
                    yield file.fileno()
                finally:
                    fcntl.flock(file, fcntl.LOCK_UN)
        except FileNotFoundError as error:
            raise Fault(f"The build could not be started: {error.filename} is missing.") from None


def _end_session(leader: int) -> None:
    """ninja gives each compiler a process group of its own, so killing the leader's is not enough."""
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if os.getsid(int(process)) == leader:
                os.kill(int(process), signal.SIGKILL)


class ContainerRunner:
    """It imports the engine's SDK late, which takes a tenth of a second that a local run need not pay."""

    def __init__(self, images: "Images", stop: threading.Event) -> None:
        from torchbisect.sandbox.container import Containers

        self._images = images
        self._containers = Containers(images.client, stop)

    @cached_property
    def system(self) -> str:
        return self._images.identity("build")

    def settle(self, workspace: Path) -> None:
        from torchbisect.sandbox.engine import engine_faults

        with engine_faults():
            self._containers.remove(container_name(workspace))

    def run(self, job: BuildJob) -> int:
        from torchbisect.sandbox.container import Container
        from torchbisect.sandbox.engine import engine_faults

        job.log.touch()
        container = Container(
            self._images.ensure("build"),
            ["/bin/sh", "-c", f"exec >>{shlex.quote(str(job.log))} 2>&1\n{job.script}"],
            LONGEST_BUILD_SECONDS,
            readable=job.readable,
            writable=(*job.writable, job.log),
            folder=str(job.folder),
            variables=job.variables,
            name=container_name(job.workspace),
            resources={"tmpfs": {"/tmp": "rw,exec"}, "cpu_shares": CPU_SHARES, "pids_limit": MAX_PROCESSES},
        )
        with engine_faults():
            return self._containers.run(container)


def container_name(workspace: Path) -> str:
    return f"torchbisect-build-{digest(workspace)}"
