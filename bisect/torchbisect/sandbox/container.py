"""Running one container: no network, no privileges, a read-only image, and removed at the end."""

import signal
import socket
import struct
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from docker import DockerClient
from docker.errors import APIError, NotFound
from docker.types import LogConfig, Mount

from torchbisect.core.errors import Stopped
from torchbisect.sandbox.access import Access
from torchbisect.sandbox.engine import labels
from torchbisect.sandbox.job import converse
from torchbisect.sandbox.terminal import relay

POLL_SECONDS = 0.1
# After its own time and this much more, any later run may remove a container.
SPARE_SECONDS = 300


@dataclass(frozen=True)
class Container:
    image: str
    command: Sequence[str]
    seconds: float
    readable: Sequence[Path] = ()
    writable: Sequence[Path] = ()
    """Like `readable`, mounted at the same paths as on the host."""
    folder: str = "/"
    variables: Mapping[str, str] = field(default_factory=dict)
    name: str | None = None
    resources: Mapping[str, Any] = field(default_factory=dict)
    """Limits, devices and scratch space, as the SDK's `create_host_config` takes them."""


class Containers:
    """Errors are the SDK's own: call its methods under `engine_faults`."""

    def __init__(self, client: DockerClient, stop: threading.Event) -> None:
        self._api = client.api
        self._stop = stop

    def converse(self, container: Container, message: bytes) -> bytes | None:
        """All that it prints when it is sent `message`. None if it is still running when its time is up."""
        with self._created(container, attached=True) as name, self._attached(name) as channel:
            self._api.start(name)
            stream = converse(channel, message, container.seconds, self._stop)
        return stream and _unframed(stream)

    def run(self, container: Container) -> int:
        """Its exit status, as a shell gives it. One that is still running when its time is up is killed."""
        with self._created(container, attached=False) as name:
            self._api.start(name)
            for _ in range(int(container.seconds / POLL_SECONDS)):
                if self._stop.wait(POLL_SECONDS):
                    raise Stopped
                state = self._api.inspect_container(name)["State"]
                if not state["Running"]:
                    if state["ExitCode"] and state["OOMKilled"]:
                        break
                    return int(state["ExitCode"])
        return 128 + signal.SIGKILL

    def interact(self, container: Container) -> int:
        """Join it to this process's terminal until it ends, and give its exit status."""

        def resize(lines: int, columns: int) -> None:
            with suppress(APIError):  # It may have ended already.
                self._api.resize(name, lines, columns)

        with self._created(container, attached=True, tty=True) as name, self._attached(name) as channel:
            self._api.start(name)
            relay(channel, resize)
            return int(self._api.wait(name)["StatusCode"])

    def remove(self, name: str) -> None:
        with suppress(NotFound):
            try:
                self._api.remove_container(name, force=True, v=True)
            except APIError as error:
                if error.status_code != 409:
                    raise
                # The engine has begun to remove it already.
                self._api.wait(name, timeout=60, condition="removed")

    @cached_property
    def _access(self) -> Access:
        return Access(any("rootless" in each for each in self._api.info().get("SecurityOptions") or ()))

    @contextmanager
    def _created(self, container: Container, *, attached: bool, tty: bool = False) -> Iterator[str]:
        paths = dict.fromkeys(container.readable, True) | dict.fromkeys(container.writable, False)
        host = self._api.create_host_config(
            auto_remove=attached and not tty,
            network_mode="none",
            ipc_mode="private",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            mounts=[
                Mount(str(path), str(path), type="bind", read_only=paths[path]) for path in sorted(paths)
            ],
            log_config=LogConfig(type="none"),
            init=False,
            **container.resources,
        )
        created = self._api.create_container(
            container.image,
            entrypoint=list(container.command),
            name=container.name,
            user=self._access.grant(container.readable, container.writable),
            # The one name that resolves without a network, which torchrun needs of the host's name.
            hostname="localhost",
            working_dir=container.folder,
            environment=dict(container.variables),
            stdin_open=attached,
            tty=tty,
            labels=labels(container.seconds + SPARE_SECONDS),
            use_config_proxy=False,
            host_config=host,
        )
        try:
            yield str(created["Id"])
        finally:
            self.remove(created["Id"])

    @contextmanager
    def _attached(self, container: str) -> Iterator[socket.socket]:
        wanted = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        attached: Any = self._api.attach_socket(container, params=wanted)
        # The SDK hands out a file over the socket, except under TLS.
        channel = getattr(attached, "_sock", attached)
        try:
            yield channel
        finally:
            with suppress(OSError):
                channel.shutdown(socket.SHUT_RDWR)
            if response := getattr(attached, "_response", None):
                response.close()
            channel.close()


def _unframed(stream: bytes) -> bytes:
    """The engine puts eight bytes, which end in a length, before each piece of output."""
    pieces, at = [], 0
    while at + 8 <= len(stream):
        (size,) = struct.unpack_from(">I", stream, at + 4)
        pieces.append(stream[at + 8 : at + 8 + size])
        at += 8 + size
    return b"".join(pieces)
