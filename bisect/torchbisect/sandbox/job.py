"""A probe as the supervisor (`inside/supervisor.py`) takes it, and the exchange with that program."""

import functools
import json
import os
import socket
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from torchbisect.core.errors import BadInput, Stopped
from torchbisect.core.probe import PROGRAMS, SCRIPT, STAND_IN_THREAD, Environment, Input, Probe
from torchbisect.core.values import Value
from torchbisect.sandbox.limits import Limits

# Isolated and without `site`, so that no installed package runs in the supervisor.
BOOTSTRAP = (
    "-I",
    "-S",
    "-B",
    "-c",
    "import json,sys; job=json.loads(sys.stdin.buffer.readline().decode()); exec(job['program']); main(job)",
)
# Triton looks for the driver with `ldconfig`, which is in `sbin`.
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
# From 2.41, glibc loads a library that asks for an executable stack, as those of torch 1.11 and 1.12 do,
# only with this setting. Older versions ignore it.
EXECUTABLE_STACK = "glibc.rtld.execstack=2"
RECORD_KINDS = (
    "raised",
    "caught",
    "warnings",
    "usage",
    "imported",
    "lines",
    "exits",
    "functions",
    "covered",
    "starts",
    "operators",
    "native_modules",
    "errors",
    "nones",
    "native",
    "downloads",
    "tests",
    "calls",
)
REPLY_BYTES = 24 * 2**20
GRACE_SECONDS = 30
SHELL_BOOTSTRAP = (
    *BOOTSTRAP[:-1],
    "import json,sys; job=json.load(open(sys.argv[1])); exec(job['program']); open_shell(job)",
)


@functools.cache
def inside(name: str) -> str:
    return (Path(__file__).parent / "inside" / name).read_text(encoding="utf-8")


class Downloads(NamedTuple):
    """What a repro without a network gets when it asks one of `origins` for an address."""

    origins: tuple[str, ...] = ()
    fetched: dict[str, Path] = {}
    refused: dict[str, str] = {}
    closed: str | None = None
    """Why nothing more will be fetched."""


class Warm(Value):
    """What `inside/inductor.py` has prepared for a probe's last step."""

    trials: tuple[str, ...]
    """The keys of the trials of instruction sets that are known to pass."""
    folder: Path | None = None
    """Holds the precompiled headers."""


class Supplies(NamedTuple):
    """The folders on this machine that a probe uses, beyond its environments."""

    inputs: dict[Input, Path] = {}
    downloads: Downloads = Downloads()
    warm: Warm | None = None
    writable: tuple[Path, ...] = ()
    """Never for a probe that holds any code of a report."""

    @property
    def folders(self) -> list[Path]:
        """Those that it only reads."""
        warm = [self.warm.folder] if self.warm and self.warm.folder else []
        return [*self.inputs.values(), *self.downloads.fetched.values(), *warm]


NO_SUPPLIES = Supplies()


@dataclass(frozen=True)
class Job:
    probe: Probe
    environments: Sequence[Environment]
    limits: Limits
    top: str
    """A folder that the supervisor makes, for everything that the probe writes."""
    contained: bool = False
    enforced: bool = False
    """The kernel holds the limits on memory and processes. If not, the supervisor polls."""
    disks: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    supplies: Supplies = NO_SUPPLIES

    @property
    def work(self) -> str:
        return f"{self.top}/work"

    @property
    def lean(self) -> bool:
        return any(environment.omitted for environment in self.environments)

    @property
    def stages(self) -> list[tuple[int, bool]]:
        """What the supervisor runs in turn: (index of a step, whether this is the check before it)."""
        checks = (True, False) if self.probe.device == "cuda" else (False,)
        return [(index, check) for index in range(len(self.probe.steps)) for check in checks]

    @property
    def seconds(self) -> float:
        """A supervisor that has not answered by then never will."""
        return len(self.stages) * self.probe.timeout + GRACE_SECONDS

    def encode(self) -> bytes:
        helpers = (
            "sitecustomize.py",
            "observer.py",
            "tracer.py",
            "mirror.py",
            "inductor.py",
            "cuda_check.py",
            "pytest_outcomes.py",
            "record_calls.py",
        )
        files = {f"{self.top}/observer/{name}": inside(name) for name in helpers}
        files |= {f"{self.work}/{_checked(name)}": text for name, text in self.probe.files.items()}
        message = {
            "program": inside("supervisor.py"),
            "top": self.top,
            "work": self.work,
            "folders": [self.work, f"{self.top}/tmp", f"{self.top}/home"],
            "files": files,
            "inputs": list(self._placed()),
            "steps": [self._stage(index, check) for index, check in self.stages],
            "timeout": self.probe.timeout,
            "limits": self.limits.model_dump(),
            "contained": self.contained,
            "enforced": self.enforced,
            "disks": self.disks,
            "kinds": RECORD_KINDS,
            "stand_in_thread": STAND_IN_THREAD if self.lean else None,
        }
        return json.dumps(message).encode() + b"\n"

    def _placed(self) -> Iterator[tuple[str, str, bool]]:
        """Each supply, where the probe finds it, and whether that is a link or a copy.

        Only a mount keeps the repro from writing through a link into the cache.
        """
        for each, folder in self.supplies.inputs.items():
            yield (
                str(folder / each.CONTENT),
                f"{self.work}/{each.place}",
                self.contained and not each.writable,
            )
        if (warm := self.supplies.warm) and warm.folder:
            yield str(warm.folder), f"{self.top}/warm", self.contained

    def _stage(self, index: int, check: bool) -> dict[str, object]:
        variables = self._variables(index)
        records = f"{self.top}/records/{index}"
        if check:
            command = ("python", f"{self.top}/observer/cuda_check.py")
            return {"command": command, "variables": variables, "records": records}
        omitted, downloads = self.environments[index].omitted, self.supplies.downloads
        fetched = {url: str(folder) for url, folder in downloads.fetched.items()}
        settings: dict[str, object] = {
            "records": records,
            "work": self.work,
            "script": SCRIPT,
            "site_packages": str(self.environments[index].site_packages),
            "seed": self.probe.seed,
            "trace": self.probe.trace and index == len(self.probe.steps) - 1,
            "watch_handlers": self.probe.watch_handlers,
            "omitted": omitted.modules if omitted else (),
            "optional_in": omitted.optional_in if omitted else (),
            "downloads": downloads._asdict() | {"fetched": fetched} if downloads.origins else None,
        }
        own = [
            os.path.normpath(f"{self.work}/{name}") for each in self.probe.inputs for name in each.import_from
        ]
        variables["PYTHONPATH"] = _joined(
            ":".join([f"{self.top}/observer", *own]), variables.get("PYTHONPATH")
        )
        if (warm := self.supplies.warm) and index == len(self.probe.steps) - 1:
            settings["warm"] = {"trials": warm.trials, "folder": f"{self.top}/warm", "variables": variables}
        variables = variables | {"TORCHBISECT_OBSERVE": json.dumps(settings)}
        return {"command": self.probe.steps[index].command, "variables": variables, "records": records}

    def _variables(self, index: int) -> dict[str, str]:
        root = self.environments[index].root
        variables = {
            "PATH": SYSTEM_PATH,
            "HOME": f"{self.top}/home",
            "TMPDIR": f"{self.top}/tmp",
            "USER": "repro",
            "LOGNAME": "repro",
            "LANG": "C.UTF-8",
            "VIRTUAL_ENV": str(root),
            "PYTHONHASHSEED": str(self.probe.seed % 2**32),
            "PYTHONNOUSERSITE": "1",
            # What was printed before a crash or a hang is evidence.
            "PYTHONUNBUFFERED": "1",
            **self.variables,
            **self.environments[index].variables,
            **self.probe.steps[index].variables,
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        if any(name.startswith(f"{PROGRAMS}/") for name in self.probe.files):
            variables["PATH"] = _joined(f"{self.work}/{PROGRAMS}", variables["PATH"])
        return variables | {
            "PATH": _joined(str(root / "bin"), variables["PATH"]),
            "GLIBC_TUNABLES": _joined(EXECUTABLE_STACK, variables.get("GLIBC_TUNABLES")),
        }


@contextmanager
def job_file(job: Job) -> Iterator[Path]:
    """For a shell, whose standard input is the user's. Only the file is ever opened to a container's user."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "job.json")).write_bytes(job.encode())
        yield file


def _joined(first: str, rest: str | None) -> str:
    return f"{first}:{rest}" if rest else first


def _checked(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in name:
        raise BadInput(f"The file name {name!r} does not lie inside the repro's folder.")
    return str(path)


def converse(channel: socket.socket, message: bytes, seconds: float, stop: threading.Event) -> bytes | None:
    """Send a job and read until the other end closes. None if that takes longer than `seconds`."""
    deadline = time.monotonic() + seconds
    unsent, reply = memoryview(message), bytearray()
    channel.settimeout(0.1)
    while len(reply) < REPLY_BYTES:
        if stop.is_set():
            raise Stopped
        if time.monotonic() > deadline:
            return None
        try:
            with suppress(TimeoutError):
                if unsent:
                    unsent = unsent[channel.send(unsent) :]
                elif data := channel.recv(2**16):
                    reply += data
                else:
                    break
        except ConnectionError:
            break
    return bytes(reply)
