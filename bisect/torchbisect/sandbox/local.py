"""Probes as local processes. This keeps runs apart and tidy; it does not contain hostile code."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from torchbisect.cache.cache import remove_tree
from torchbisect.core.errors import Fault, Stopped
from torchbisect.core.probe import Environment, Probe, Run
from torchbisect.sandbox.forks import Supervisors
from torchbisect.sandbox.job import (
    NO_SUPPLIES,
    SHELL_BOOTSTRAP,
    SYSTEM_PATH,
    Job,
    Supplies,
    converse,
    job_file,
)
from torchbisect.sandbox.limits import Limits
from torchbisect.sandbox.reply import last_words, read_reply

# multiprocessing makes sockets under TMPDIR, and a socket's whole path must fit in 108 bytes.
LONGEST_SCRATCH = 48


class LocalSandbox:
    kind: Literal["docker", "none"] = "none"
    images = None

    def __init__(self, limits: Limits, scratch: Path, stop: threading.Event) -> None:
        scratch = scratch.resolve()
        self._scratch = scratch if len(bytes(scratch)) <= LONGEST_SCRATCH else Path(tempfile.gettempdir())
        self._limits = limits
        self._stop = stop
        self._supervisors = Supervisors()

    def run(
        self,
        probe: Probe,
        environments: Sequence[Environment],
        gpu: str | None = None,
        supplies: Supplies = NO_SUPPLIES,
    ) -> Run:
        if self._stop.is_set():
            raise Stopped
        with self._job(probe, environments, gpu, supplies) as job, self._supervisors.start() as channel:
            reply = converse(channel, job.encode(), job.seconds, self._stop)
        if run := read_reply(reply or b"", job):
            return run
        raise Fault(f"The probe ended without a result: {last_words(reply or b'') or 'it was killed'}.")

    def shell(
        self, probe: Probe, environments: Sequence[Environment], gpu: str | None, supplies: Supplies
    ) -> int:
        with self._job(probe, environments, gpu, supplies) as job, job_file(job) as file:
            return subprocess.call([sys.executable, *SHELL_BOOTSTRAP, file])

    @contextmanager
    def _job(
        self, probe: Probe, environments: Sequence[Environment], gpu: str | None, supplies: Supplies
    ) -> Iterator[Job]:
        top = self._scratch.resolve() / f"probe-{secrets.token_hex(6)}"
        variables = _host_variables(probe, gpu)
        try:
            self._scratch.mkdir(parents=True, exist_ok=True)
            yield Job(probe, environments, self._limits, str(top), variables=variables, supplies=supplies)
        except OSError as error:
            raise Fault(f"The probe could not be started: {error.strerror}.") from None
        finally:
            remove_tree(top)

    def close(self) -> None:
        self._supervisors.close()


def host_compiler() -> str | None:
    return shutil.which("g++", path=SYSTEM_PATH) or shutil.which("g++")


def _host_variables(probe: Probe, gpu: str | None) -> dict[str, str]:
    # Not the user's whole PATH: a `pytest` or `torchrun` found there would test another environment.
    compiler = host_compiler()
    folders = [*SYSTEM_PATH.split(":"), *([os.path.dirname(compiler)] if compiler else [])]
    variables = {"PATH": ":".join(dict.fromkeys(folders))}
    if probe.device == "cpu":
        return variables | {"CUDA_VISIBLE_DEVICES": ""}
    for name in ("LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES"):
        if name in os.environ:
            variables[name] = os.environ[name]
    # Numbered as nvidia-smi and the engine number them.
    variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    return variables if gpu is None else variables | {"CUDA_VISIBLE_DEVICES": gpu}
