"""What runs on a node of a cluster, with that node's own cache and sandbox. It does not import Ray."""

import io
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from backports import tarfile  # Debian 12's Python 3.11.2 has no extraction filters.

from torchbisect.builder import BuildRequest
from torchbisect.core.errors import BisectError, Unavailable
from torchbisect.core.probe import Probe, Run
from torchbisect.core.values import Hardware
from torchbisect.options import Options, with_environment
from torchbisect.runners.local import LocalRunner
from torchbisect.session.services import Services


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
    options: Options, fetched: bool, probe: Probe, parcels: list[Parcel], *inputs: bytes
) -> tuple[Run, list[Parcel]] | BisectError:
    """The run, and the builds that it took beyond those in `parcels`. `inputs` are the probe's, as archives."""
    try:
        with _services(options, fetched) as services, ThreadPoolExecutor(1) as apart:
            unpack(services, parcels)
            for each, archive in zip(probe.inputs, inputs, strict=True):
                entry = services.cache.entry(each.entry, partial(_extract, archive), estimate=len(archive))
                services.held.enter_context(entry)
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


def archive_of(folder: Path) -> bytes:
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        archive.add(folder, ".")
    return packed.getvalue()


def _extract(packed: bytes, folder: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extractall(folder, filter="data")


@contextmanager
def _services(options: Options, fetched: bool) -> Iterator[Services]:
    with ExitStack() as held:
        yield Services(
            with_environment(options), held, fetched=fetched, stop=threading.Event(), notify=print, note=print
        )
