"""What runs on a node of a cluster, with that node's own cache and sandbox. It does not import Ray."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from torchbisect.builder import BuildRequest
from torchbisect.errors import BisectError, Unavailable
from torchbisect.options import Options, with_environment
from torchbisect.probe import Probe, Run
from torchbisect.runners.local import LocalRunner
from torchbisect.services import Services
from torchbisect.values import Hardware


@dataclass(frozen=True)
class Parcel:
    """A finished build on its way between machines."""

    request: BuildRequest
    filename: str
    wheel: bytes


def describe(options: Options, fetched: bool) -> tuple[Hardware, str] | BisectError:
    """The node's hardware and kind of sandbox. Errors are returned, as Ray would wrap them in its own."""
    try:
        with _services(options, fetched) as services:
            return services.machine, services.sandbox.kind
    except BisectError as error:
        return error


def run_probe(
    options: Options, fetched: bool, probe: Probe, parcels: list[Parcel]
) -> tuple[Run, list[Parcel]] | BisectError:
    """The run, and the builds that it took beyond those in `parcels`."""
    try:
        with _services(options, fetched) as services, ThreadPoolExecutor(1) as apart:
            unpack(services, parcels)
            try:
                run = apart.submit(LocalRunner(services).run_one, probe).result()
            except KeyboardInterrupt:
                # This is how Ray cancels a task. The sandbox then removes its container.
                services.stop.set()
                raise
            known = [parcel.request for parcel in parcels]
            return run, [parcel for parcel in pack(services, probe) if parcel.request not in known]
    except BisectError as error:
        return error


def pack(services: Services, probe: Probe) -> list[Parcel]:
    """The wheels that this machine has already built for `probe`."""
    parcels = []
    candidate = probe.steps[-1].candidate
    for source in (source for source in candidate.sources if source.via == "build"):
        with suppress(Unavailable):
            request = services.store.build.request(source, services.planner.plan(candidate))
            if services.builder.is_built(request):
                with services.builder.wheel(request, services.histories.open(source.package).git_dir) as path:
                    parcels.append(Parcel(request, path.name, path.read_bytes()))
    return parcels


def unpack(services: Services, parcels: list[Parcel]) -> None:
    def write(parcel: Parcel, folder: Path) -> None:
        (folder / Path(parcel.filename).name).write_bytes(parcel.wheel)

    for parcel in parcels:
        name = services.builder.entry_name(parcel.request)
        with services.cache.entry(name, partial(write, parcel), estimate=len(parcel.wheel)):
            continue


@contextmanager
def _services(options: Options, fetched: bool) -> Iterator[Services]:
    with ExitStack() as held:
        yield Services(
            with_environment(options), held, fetched=fetched, stop=threading.Event(), notify=print, note=print
        )
