"""A probe as the supervisor (`inside/supervisor.py`) takes it, and the exchange with that program."""

import functools
import json
import socket
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from torchbisect.errors import BadInput, Stopped
from torchbisect.probe import SCRIPT, STAND_IN_THREAD, Environment, Probe
from torchbisect.sandbox.limits import Limits

# Isolated and without `site`, so that no installed package runs in the supervisor.
BOOTSTRAP = (
    "-I",
    "-S",
    "-B",
    "-c",
    "import json,sys; job=json.loads(sys.stdin.buffer.readline().decode()); exec(job['program']); main(job)",
)
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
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
    "native",
)
REPLY_BYTES = 24 * 2**20
GRACE_SECONDS = 30


@functools.cache
def inside(name: str) -> str:
    return (Path(__file__).parent / "inside" / name).read_text(encoding="utf-8")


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
        helpers = ("sitecustomize.py", "observer.py", "tracer.py", "cuda_check.py")
        files = {f"{self.top}/observer/{name}": inside(name) for name in helpers}
        files |= {f"{self.work}/{_checked(name)}": text for name, text in self.probe.files.items()}
        message = {
            "program": inside("supervisor.py"),
            "top": self.top,
            "work": self.work,
            "folders": [self.work, f"{self.top}/tmp", f"{self.top}/home"],
            "files": files,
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

    def _stage(self, index: int, check: bool) -> dict[str, object]:
        variables = self._variables(index)
        records = f"{self.top}/records/{index}"
        if check:
            command = ("python", f"{self.top}/observer/cuda_check.py")
            return {"command": command, "variables": variables, "records": records}
        omitted = self.environments[index].omitted
        settings = {
            "records": records,
            "work": self.work,
            "script": SCRIPT,
            "site_packages": str(self.environments[index].site_packages),
            "seed": self.probe.seed,
            "trace": self.probe.trace and index == len(self.probe.steps) - 1,
            "watch_handlers": self.probe.watch_handlers,
            "omitted": omitted.modules if omitted else (),
            "optional_in": omitted.optional_in if omitted else (),
        }
        variables["TORCHBISECT_OBSERVE"] = json.dumps(settings)
        variables["PYTHONPATH"] = _joined(f"{self.top}/observer", variables.get("PYTHONPATH"))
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
            **self.probe.steps[index].variables,
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        return variables | {"PATH": _joined(str(root / "bin"), variables["PATH"])}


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
