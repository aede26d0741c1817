"""Probes in Docker, one container each."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from docker.errors import APIError
from docker.types import DeviceRequest

from torchbisect.core.errors import Fault, Stopped
from torchbisect.core.probe import Environment, Probe, Run
from torchbisect.sandbox.container import Container, Containers
from torchbisect.sandbox.engine import engine_faults, reap, reason_of
from torchbisect.sandbox.images import Images
from torchbisect.sandbox.job import BOOTSTRAP, NO_SUPPLIES, SHELL_BOOTSTRAP, Job, Supplies, job_file
from torchbisect.sandbox.limits import Limits
from torchbisect.sandbox.reply import last_words, no_device, read_reply

MOST_FILES = 200_000
SHELL_SECONDS = 7 * 86400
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
        self._containers = Containers(images.client, stop)
        self._limits = limits
        self._info = info
        self._stop = stop
        with engine_faults():
            reap(images.client)

    def run(
        self,
        probe: Probe,
        environments: Sequence[Environment],
        gpu: str | None = None,
        supplies: Supplies = NO_SUPPLIES,
    ) -> Run:
        if self._stop.is_set():
            raise Stopped
        job = self._job(probe, environments, supplies)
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

    def shell(
        self, probe: Probe, environments: Sequence[Environment], gpu: str | None, supplies: Supplies
    ) -> int:
        job, on_gpu = self._job(probe, environments, supplies), probe.device == "cuda"
        with job_file(job) as file, engine_faults():
            image = self.images.ensure("run-gpu" if on_gpu else "run")
            usual = _container(job, image, device_requests(gpu, self._info)[:1] if on_gpu else [])
            container = replace(
                usual,
                command=[usual.command[0], *SHELL_BOOTSTRAP, str(file)],
                seconds=SHELL_SECONDS,
                readable=[*usual.readable, file],
                variables={**usual.variables, "TERM": os.environ.get("TERM", "dumb")},
            )
            return self._containers.interact(container)

    def _job(self, probe: Probe, environments: Sequence[Environment], supplies: Supplies) -> Job:
        return Job(
            probe,
            environments,
            self._limits,
            top="/tmp/probe",
            contained=True,
            enforced=bool(self._info.get("MemoryLimit") and self._info.get("PidsLimit")),
            disks=("/tmp", "/dev/shm"),
            variables=GPU_VARIABLES if probe.device == "cuda" else {},
            supplies=supplies,
        )

    def _run(self, job: Job, image: str, devices: list[DeviceRequest]) -> Run:
        reply = self._containers.converse(_container(job, image, devices), job.encode())
        if reply is None:
            raise Fault("The probe's container stopped answering and was removed.")
        if run := read_reply(reply, job):
            return run
        self.images.client.ping()
        if words := last_words(reply):
            raise Fault(f"The probe could not be run in its container: {words}.")
        detail = "Its container was killed, for lack of memory or from outside."
        return Run(ending="memory", detail=detail, exit_code=None)


def _container(job: Job, image: str, devices: list[DeviceRequest]) -> Container:
    limits = job.limits
    return Container(
        image,
        [str(job.environments[0].root / "bin" / "python"), *BOOTSTRAP],
        job.seconds,
        readable=[*(mount for each in job.environments for mount in each.mounts), *job.supplies.folders],
        writable=job.supplies.writable,
        variables={"LANG": "C.UTF-8"},
        resources={
            "mem_limit": limits.memory,
            "memswap_limit": limits.memory,
            "pids_limit": limits.processes,
            "shm_size": limits.shared_memory,
            # Executable, because Inductor loads the code that it compiles from there.
            "tmpfs": {"/tmp": f"rw,exec,nosuid,nodev,mode=1777,size={limits.disk},nr_inodes={MOST_FILES}"},
            "device_requests": devices or None,
        },
    )
