"""Whether this machine can do what a bisection needs, and how to mend what it cannot."""

import re
import shutil
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import date
from pathlib import Path
from typing import Any

import click
import requests
from docker.errors import APIError, DockerException
from docker.types import DeviceRequest

from torchbisect.cache.cache import Cache, gigabytes
from torchbisect.catalog.settings import general_index
from torchbisect.core.errors import BisectError, Fault
from torchbisect.core.masking import hiding, masked
from torchbisect.core.probe import SCRIPT, Candidate, Probe, Run, Step
from torchbisect.core.values import Hardware, Value
from torchbisect.history.git import Git
from torchbisect.options import Options, secrets_of
from torchbisect.profiles import Profiles
from torchbisect.render import plain
from torchbisect.sandbox.container import Container, Containers
from torchbisect.sandbox.docker import device_requests
from torchbisect.sandbox.engine import connect, reason_of
from torchbisect.sandbox.images import Images
from torchbisect.sandbox.machine import this_machine
from torchbisect.session.services import Services

# Two versions of torch 2.x with their CUDA libraries: both sides of a boundary.
ENOUGH_DISK = 12 * 2**30
# Partial clones are not dependable before it.
OLDEST_GIT = (2, 25)
SECONDS = 10
# What torch.compile and inline extensions call on a CPU.
PROGRAMS = ("g++", "openssl", "ninja")
LIST_MISSING = f"import shutil; print(*(name for name in {PROGRAMS} if not shutil.which(name)))"


class Diagnosis(Value):
    name: str
    ok: bool
    detail: str
    remedy: str = ""


def show_checks(options: Options) -> int:
    results = checks(options)
    for check in results:
        click.echo(f"{'ok  ' if check.ok else 'FAIL'}  {check.name:<14} {plain(check.detail)}")
        if check.remedy:
            click.echo(f"{'':<21}{plain(check.remedy)}")
    return 0 if all(check.ok for check in results) else 1


def checks(options: Options) -> list[Diagnosis]:
    with hiding(secrets_of(options, general_index(options))), ThreadPoolExecutor() as pool:
        indexes = [pool.submit(_index, *index) for index in _indexes(options)]
        return masked([*_sandbox(options), _disk(options), *(index.result() for index in indexes), _git()])


def _failed(name: str, error: BisectError, remedy: str) -> Diagnosis:
    detail, colon, advice = str(error).rpartition(": ")
    # The engine's own words have colons too, but never name a flag or an action of ours.
    if colon and re.match(r"(start|join|name) ", advice):
        return Diagnosis(name=name, ok=False, detail=f"{detail}.", remedy=advice[0].upper() + advice[1:])
    return Diagnosis(name=name, ok=False, detail=str(error), remedy=remedy)


def _sandbox(options: Options) -> list[Diagnosis]:
    machine = this_machine()
    if options.sandbox == "none":
        engine = Diagnosis(name="engine", ok=True, detail="Not needed with --sandbox none.")
        return [engine, _probe(options), gpu_check(machine, None)]
    try:
        with closing(connect()) as client:
            engine = _engine(client.info())
            images = Images(client, options.base_image, upstream=not options.no_upstream)
            try:
                image = Diagnosis(name="image", ok=True, detail=f"{images.ensure('run')} is ready.")
            except Fault as fault:
                remedy = "Name a Debian-like image that can reach its packages with --base-image."
                return [engine, _failed("image", fault, remedy), gpu_check(machine, None)]
            return [engine, image, _probe(options.but(sandbox="docker")), gpu_check(machine, images)]
    except Fault as fault:
        return [_failed("engine", fault, "Start Docker."), gpu_check(machine, None)]
    except (DockerException, OSError) as error:
        detail = f"The Docker engine fails: {reason_of(error)}."
        return [
            Diagnosis(name="engine", ok=False, detail=detail, remedy="Restart it."),
            gpu_check(machine, None),
        ]


def _engine(info: Mapping[str, Any]) -> Diagnosis:
    name = f"Docker {info.get('ServerVersion')}"
    if info.get("MemoryLimit") and info.get("PidsLimit"):
        return Diagnosis(name="engine", ok=True, detail=f"{name} answers.")
    return Diagnosis(
        name="engine",
        ok=False,
        detail=f"{name} cannot limit memory and processes, so they are only polled.",
        remedy="Use cgroup v2 with systemd for a rootless engine, or use the system's engine.",
    )


def _probe(options: Options) -> Diagnosis:
    python = "{}.{}".format(*sys.version_info)
    candidate = Candidate(python=python, sources=(), as_of=date.today())
    remedy = "Choose another folder with --cache-dir."
    try:
        with ExitStack() as held:
            services = Services(
                options.but(ray=None), held, fetched=False, stop=threading.Event(), notify=print, note=print
            )
            remedy = "Check the disk, and the way to conda-forge: BISECT_CONDA_CHANNEL names a mirror."
            environment = held.enter_context(services.store.hold(candidate)).environment
            remedy = (
                "Use a --cache-dir whose programs may run and which the engine sees at the same path, "
                "and a --base-image with glibc."
            )
            probe = Probe(steps=(Step(candidate=candidate),), files={SCRIPT: LIST_MISSING}, timeout=60)
            run = services.sandbox.run(probe, [environment])
    except BisectError as error:
        return _failed("probe", error, remedy)
    if run.ending != "exit" or run.exit_code:
        remedy = "Raise --memory." if run.ending == "memory" else remedy
        return Diagnosis(name="probe", ok=False, detail=f"A script did not run: {_cause(run)}", remedy=remedy)
    where = "as a local process" if options.sandbox == "none" else "in a container"
    missing = ", ".join(run.stdout.split())
    return Diagnosis(
        name="probe",
        ok=True,
        detail=f"Python {python} ran a script {where}.",
        remedy=missing and f"Repros that compile code also need {missing}: install what is missing.",
    )


def _cause(run: Run) -> str:
    return (
        run.detail
        or run.stderr.strip().rpartition("\n")[2]
        or f"it ended with {run.signal or run.exit_code}."
    )


def gpu_check(machine: Hardware, images: Images | None) -> Diagnosis:
    if not machine.gpus:
        return Diagnosis(
            name="GPU",
            ok=True,
            detail="nvidia-smi shows none, so reports that need CUDA cannot be run here.",
            remedy="If this machine has an NVIDIA card, install its driver.",
        )
    cards = f"{', '.join(machine.gpus)}, driver {machine.driver}"
    if images and (reason := _why_no_gpu_inside(images)):
        return Diagnosis(
            name="GPU",
            ok=False,
            detail=f"{cards}, but a container cannot use it: {reason}.",
            remedy="Install the NVIDIA Container Toolkit, set it up for Docker and restart Docker.",
        )
    return Diagnosis(name="GPU", ok=True, detail=f"{cards}.")


def _why_no_gpu_inside(images: Images) -> str | None:
    reasons = []
    for request in device_requests(None, images.client.info()):
        try:
            if _lists_gpus(images, request):
                return None
            reasons.append("nvidia-smi fails there")
        except (APIError, Fault) as error:
            reasons.append(reason_of(error))
    return reasons[0]


def _lists_gpus(images: Images, request: DeviceRequest) -> bool:
    resources = {"device_requests": [request]}
    container = Container(images.ensure("run-gpu"), ["nvidia-smi", "-L"], seconds=60, resources=resources)
    return Containers(images.client, threading.Event()).run(container) == 0


def _disk(options: Options) -> Diagnosis:
    try:
        cache = Cache(options.cache_dir, options.cache_size)
    except BisectError as error:
        return _failed("disk", error, "Choose another folder with --cache-dir.")
    free, held = shutil.disk_usage(cache.root).free, sum(record.size for record in cache.records())
    detail = (
        f"{gigabytes(free)} free at {cache.folder}, which holds {gigabytes(held)} of {gigabytes(cache.cap)}."
    )
    # The default cap gives way to what is in use.
    cap = options.cache_size or ENOUGH_DISK
    if min(free + held, cap) >= ENOUGH_DISK:
        return Diagnosis(name="disk", ok=True, detail=detail)
    action = "Raise --cache-size" if cap < ENOUGH_DISK else "Free some space or use --cache-dir"
    remedy = f"{action}: two CUDA builds of torch need {gigabytes(ENOUGH_DISK)}."
    return Diagnosis(name="disk", ok=False, detail=detail, remedy=remedy)


def _indexes(options: Options) -> list[tuple[str, str, str]]:
    """(name, a page that must answer, the flag that replaces it) for each index that may be contacted."""
    profile = Profiles(options.profile)[options.package or "torch"]
    found = [("package index", f"{general_index(options)}{profile.name}/", "--index-url")]
    for kind, given, own in (
        ("release", options.release_index_url, profile.release_index),
        ("nightly", options.nightly_index_url, profile.nightly_index),
    ):
        if address := given or (None if options.no_upstream else own):
            found.append((f"{kind} index", f"{address.rstrip('/')}/{profile.name}/", f"--{kind}-index-url"))
    return found


def _index(name: str, page: str, flag: str) -> Diagnosis:
    root, package, _ = page.rsplit("/", 2)
    problem = _why_not_served(page)
    # PyTorch's indexes have a folder for each variant, and a mirror may have nothing else.
    if problem and problem.startswith("answers") and flag != "--index-url":
        problem = problem if _why_not_served(f"{root}/cpu/{package}/") else None
    if not problem:
        return Diagnosis(name=name, ok=True, detail=f"{root} lists {package}.")
    remedy = f"Check the network and proxy settings, or name a mirror with {flag}."
    if problem.endswith("404"):
        problem, remedy = (
            f"{problem} for {package}",
            f"Name another index with {flag}.",
        )
    return Diagnosis(name=name, ok=False, detail=f"{root} {problem}.", remedy=remedy)


def _why_not_served(page: str) -> str | None:
    try:
        with requests.get(page, timeout=SECONDS, stream=True) as response:
            return None if response.ok else f"answers with status {response.status_code}"
    except requests.exceptions.SSLError:
        return "has a certificate that is not trusted"
    except requests.RequestException:
        return "cannot be reached"


def _git() -> Diagnosis:
    said = ""
    with suppress(OSError, BisectError):
        said = Git(Path()).text("--version", timeout=SECONDS)
    version = re.search(r"(\d+)\.(\d+)", said)
    if version and (int(version[1]), int(version[2])) >= OLDEST_GIT:
        return Diagnosis(name="git", ok=True, detail=f"{said}.")
    detail = f"{said} is too old." if version else "git is not installed."
    return Diagnosis(
        name="git", ok=False, detail=detail, remedy="Install git {}.{} or newer.".format(*OLDEST_GIT)
    )
