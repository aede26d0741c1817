"""Reaching the Docker engine, and clearing it of containers whose run has died."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import docker
from docker import DockerClient
from docker.errors import APIError, DockerException

from torchbisect.core.errors import Fault

OWNER_LABEL = "torchbisect.owner"
EXPIRY_LABEL = "torchbisect.expires"


def connect(connections: int = 10) -> DockerClient:
    try:
        client = docker.from_env(timeout=10, max_pool_size=connections)
        client.ping()
    except (DockerException, OSError) as error:
        if "Permission" in str(error):
            raise Fault("This user may not use the Docker engine: join the docker group.") from None
        raise Fault("No Docker engine answers: start one, or point DOCKER_HOST at one.") from None
    client.api.timeout = 120
    return client


def reason_of(error: Exception) -> str:
    """The engine's own words on one line, without the request that the SDK puts before them."""
    text = error.explanation if isinstance(error, APIError) and error.explanation else str(error)
    return " ".join(str(text).split())[:300].rstrip(".")


@contextmanager
def engine_faults() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise Fault(f"The Docker engine refused a request: {reason_of(error)}.") from None
    except (DockerException, OSError):
        raise Fault("The Docker engine stopped answering: start it and run the same command again.") from None


def labels(seconds: float) -> dict[str, str]:
    """Marks a container as this process's, and as abandoned in any case after `seconds`."""
    return {OWNER_LABEL: _identity(os.getpid()), EXPIRY_LABEL: str(int(time.time() + seconds))}


def reap(client: DockerClient) -> None:
    """A running container ends with its owner. One that was made but never started needs this."""
    for container in client.api.containers(all=True, filters={"label": OWNER_LABEL}):
        if _abandoned(container["Labels"]):
            with suppress(APIError):
                client.api.remove_container(container["Id"], force=True, v=True)


def _abandoned(marks: dict[str, str]) -> bool:
    expiry = marks.get(EXPIRY_LABEL, "")
    if expiry.isdecimal() and int(expiry) < time.time():
        return True
    place, _, process = marks[OWNER_LABEL].partition("/")
    pid = process.partition("/")[0]
    # A process number from another machine or container says nothing here.
    return place == _place() and pid.isdecimal() and _identity(int(pid)) != marks[OWNER_LABEL]


def _place() -> str:
    """Names this view of the process table. Users can be hidden from each other in it."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}.{os.stat('/proc/self/ns/pid').st_ino}.{os.getuid()}"
    return f"unknown.{os.getpid()}"


def _identity(pid: int) -> str:
    """With its start time, since process numbers are used again."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ""
    return "" if state == "Z" else f"{_place()}/{pid}/{fields[18]}"
