"""Running one build command, in a container with no network or as a local process."""

import fcntl
import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from torchbisect.errors import Fault, Stopped
from torchbisect.values import digest

if TYPE_CHECKING:
    from torchbisect.sandbox.images import Images

POLL_SECONDS = 0.1
KILLED = 128 + signal.SIGKILL
# A build takes every core that is idle and yields to anything else. The engine's default is 1024.
CPU_SHARES = 256
NICENESS = 10
MAX_PROCESSES = 4096
ABANDONED_AFTER_SECONDS = 2 * 86400
LOG_IN_CONTAINER = "/build.log"


@dataclass(frozen=True)
class Job:
    """Paths are the same inside a container and out."""

    workspace: Path
    script: str
    folder: Path
    variables: dict[str, str]
    readable: tuple[Path, ...]
    writable: tuple[Path, ...]
    log: Path


class Runner(Protocol):
    @property
    def system(self) -> str:
        """A name for the system's own compiler, which changes when that compiler does."""

    def settle(self, workspace: Path) -> None:
        """Make sure that no build left by a killed process still writes in `workspace`."""

    def run(self, job: Job) -> int:
        """The exit status, as a shell gives it."""


class LocalRunner:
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

    def run(self, job: Job) -> int:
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
    def __init__(self, images: "Images", stop: threading.Event) -> None:
        self._images = images
        self._stop = stop

    @cached_property
    def system(self) -> str:
        return self._images.identity("build")

    def settle(self, workspace: Path) -> None:
        from docker.errors import NotFound

        with _engine(), suppress(NotFound):
            self._images.client.api.remove_container(container_name(workspace), force=True)

    def run(self, job: Job) -> int:
        from docker.types import LogConfig, Mount

        from torchbisect.sandbox.engine import labels

        image = self._images.ensure("build")
        job.log.touch()
        mounts = [Mount(str(path), str(path), "bind", read_only=True) for path in job.readable]
        mounts += [Mount(str(path), str(path), "bind") for path in job.writable]
        mounts.append(Mount(LOG_IN_CONTAINER, str(job.log), "bind"))
        try:
            with _engine():
                container = self._images.client.containers.create(
                    image,
                    entrypoint=["/bin/sh", "-c", f"exec >>{LOG_IN_CONTAINER} 2>&1\n{job.script}"],
                    name=container_name(job.workspace),
                    labels=labels(ABANDONED_AFTER_SECONDS),
                    working_dir=str(job.folder),
                    environment=job.variables,
                    mounts=mounts,
                    tmpfs={"/tmp": "rw,exec"},
                    user=self._user,
                    network_mode="none",
                    read_only=True,
                    cap_drop=["ALL"],
                    security_opt=["no-new-privileges"],
                    cpu_shares=CPU_SHARES,
                    pids_limit=MAX_PROCESSES,
                    log_config=LogConfig(type="none"),
                    use_config_proxy=False,
                )
                container.start()
                return self._wait(str(container.id))
        finally:
            with suppress(Fault):
                self.settle(job.workspace)

    def _wait(self, container: str) -> int:
        while not self._stop.wait(POLL_SECONDS):
            state = self._images.client.api.inspect_container(container)["State"]
            if not state["Running"]:
                return KILLED if state["ExitCode"] and state["OOMKilled"] else int(state["ExitCode"])
        raise Stopped

    @cached_property
    def _user(self) -> str:
        """Whoever owns the cache. A rootless engine's root is that user."""
        rootless = any("rootless" in each for each in self._images.client.info().get("SecurityOptions") or ())
        return "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"


def container_name(workspace: Path) -> str:
    return f"torchbisect-build-{digest(workspace)}"


@contextmanager
def _engine() -> Iterator[None]:
    from docker.errors import DockerException

    from torchbisect.sandbox.engine import reason_of

    try:
        yield
    except (DockerException, OSError) as error:
        raise Fault(f"The Docker engine failed during a build: {reason_of(error)}.") from None
