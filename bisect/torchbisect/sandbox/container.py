"""Probes in Docker, one container each."""

import os
import socket
import struct
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal

from docker.errors import APIError, NotFound
from docker.types import DeviceRequest, LogConfig, Mount

from torchbisect.errors import Fault, Stopped
from torchbisect.probe import Environment, Probe, Run
from torchbisect.sandbox.engine import engine_faults, labels, reap, reason_of
from torchbisect.sandbox.images import Images
from torchbisect.sandbox.job import BOOTSTRAP, Job, converse
from torchbisect.sandbox.limits import Limits
from torchbisect.sandbox.reply import last_words, no_device, read_reply

NOBODY = 65534
MOST_FILES = 200_000
# Where NVIDIA's runtime may put the driver's libraries and tools.
GPU_VARIABLES = {"LD_LIBRARY_PATH": "/usr/local/nvidia/lib:/usr/local/nvidia/lib64"}
_GPU_WORDS = ("device driver", "nvidia", "cdi")


def device_requests(gpu: str | None, info: Mapping[str, Any]) -> list[DeviceRequest]:
    """The ways to ask for one GPU, or for all, in the order worth trying on this engine."""
    which: dict[str, Any] = {"count": -1} if gpu is None else {"device_ids": [gpu]}
    runtime = DeviceRequest(capabilities=[["gpu"]], **which)
    cdi = DeviceRequest(driver="cdi", device_ids=[f"nvidia.com/gpu={'all' if gpu is None else gpu}"])
    listed = any(
        each.get("ID", "").startswith("nvidia.com/gpu") for each in info.get("DiscoveredDevices") or ()
    )
    # Podman, which alone reports Buildah's version, accepts the other request and attaches nothing.
    return [cdi, runtime] if listed or "BuildahVersion" in info else [runtime, cdi]


class DockerSandbox:
    kind: Literal["docker", "none"] = "docker"

    def __init__(
        self, images: Images, limits: Limits, info: Mapping[str, Any], stop: threading.Event
    ) -> None:
        self.images = images
        self._api = images.client.api
        self._limits = limits
        self._info = info
        self._stop = stop
        with engine_faults():
            reap(images.client)

    def run(self, probe: Probe, environments: Sequence[Environment], gpu: str | None = None) -> Run:
        if self._stop.is_set():
            raise Stopped
        job = Job(
            probe,
            environments,
            self._limits,
            top="/tmp/probe",
            contained=True,
            enforced=bool(self._info.get("MemoryLimit") and self._info.get("PidsLimit")),
            disks=("/tmp", "/dev/shm"),
            variables=GPU_VARIABLES if probe.device == "cuda" else {},
        )
        with engine_faults():
            if probe.device == "cpu":
                return self._run(job, self.images.ensure("run"), [])
            refusals = []
            for request in device_requests(gpu, self._info):
                try:
                    return self._run(job, self.images.ensure("run-gpu"), [request])
                except APIError as error:
                    if not any(word in reason_of(error).lower() for word in _GPU_WORDS):
                        raise
                    refusals.append(reason_of(error))
            return no_device(f"the Docker engine has no GPU to give ({refusals[0]})")

    def _run(self, job: Job, image: str, devices: list[DeviceRequest]) -> Run:
        message = job.encode()
        container = self._create(job, image, devices)
        try:
            with self._attached(container) as channel:
                self._api.start(container)
                stream = converse(channel, message, job.seconds, self._stop)
        finally:
            self._remove(container)
        if stream is None:
            raise Fault("The probe's container stopped answering and was removed.")
        reply = _unframed(stream)
        if run := read_reply(reply, job):
            return run
        self._api.ping()
        if words := last_words(reply):
            raise Fault(f"The probe could not be run in its container: {words}.")
        detail = "Its container was killed, for lack of memory or from outside."
        return Run(ending="memory", detail=detail, exit_code=None)

    def _create(self, job: Job, image: str, devices: list[DeviceRequest]) -> str:
        limits = job.limits
        folders = sorted({str(mount) for environment in job.environments for mount in environment.mounts})
        host = self._api.create_host_config(
            auto_remove=True,
            network_mode="none",
            ipc_mode="private",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            mem_limit=limits.memory,
            memswap_limit=limits.memory,
            pids_limit=limits.processes,
            shm_size=limits.shared_memory,
            # Executable, because Inductor loads the code that it compiles from there.
            tmpfs={"/tmp": f"rw,exec,nosuid,nodev,mode=1777,size={limits.disk},nr_inodes={MOST_FILES}"},
            mounts=[Mount(folder, folder, type="bind", read_only=True) for folder in folders],
            log_config=LogConfig(type="none"),
            device_requests=devices or None,
            init=False,
        )
        created = self._api.create_container(
            image,
            entrypoint=[str(job.environments[0].root / "bin" / "python"), *BOOTSTRAP],
            # The user's own number can read the user's cache whatever its permissions.
            user=f"{os.getuid() or NOBODY}:{os.getgid() or NOBODY}",
            # The one name that resolves without a network, which torchrun needs of the host's name.
            hostname="localhost",
            working_dir="/",
            environment={"LANG": "C.UTF-8"},
            stdin_open=True,
            labels=labels(job.seconds + 300),
            use_config_proxy=False,
            host_config=host,
        )
        return str(created["Id"])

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

    def _remove(self, container: str) -> None:
        with suppress(NotFound):
            try:
                self._api.remove_container(container, force=True, v=True)
            except APIError as error:
                if error.status_code != 409:
                    raise
                # The engine has begun to remove it already.
                self._api.wait(container, timeout=60, condition="removed")


def _unframed(stream: bytes) -> bytes:
    """The engine puts eight bytes, which end in a length, before each piece of output."""
    pieces, at = [], 0
    while at + 8 <= len(stream):
        (size,) = struct.unpack_from(">I", stream, at + 4)
        pieces.append(stream[at + 8 : at + 8 + size])
        at += 8 + size
    return b"".join(pieces)
