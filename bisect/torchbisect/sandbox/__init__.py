"""Runs a `Probe` and says what happened, in a container or as a local process."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from torchbisect.core.errors import Fault
from torchbisect.core.probe import Environment, Probe, Run
from torchbisect.options import Options
from torchbisect.sandbox.job import NO_SUPPLIES, Supplies
from torchbisect.sandbox.limits import limits_for
from torchbisect.sandbox.local import LocalSandbox

if TYPE_CHECKING:
    from torchbisect.sandbox.images import Images


class Sandbox(Protocol):
    @property
    def kind(self) -> Literal["docker", "none"]: ...

    @property
    def images(self) -> "Images | None": ...

    def run(
        self,
        probe: Probe,
        environments: Sequence[Environment],
        gpu: str | None = None,
        supplies: Supplies = NO_SUPPLIES,
    ) -> Run:
        """Run each step in its environment, from any thread. A CUDA probe gets `gpu`, or else every GPU.

        Raises `Stopped` once the stop event is set, and `Fault` if the engine or the machine fails.
        """

    def shell(
        self, probe: Probe, environments: Sequence[Environment], gpu: str | None, supplies: Supplies
    ) -> int:
        """A shell on the user's terminal in place of the probe's last step, and its exit status."""


@contextmanager
def open_sandbox(
    options: Options, *, fetched: bool, scratch: Path, stop: threading.Event, notify: Callable[[str], None]
) -> Iterator[Sandbox]:
    """The sandbox that `options` ask for. `fetched` text is a stranger's and needs a container."""
    with ExitStack() as stack:
        sandbox: Sandbox | None = None
        if options.sandbox != "none":
            try:
                sandbox = _in_docker(options, stop, stack)
            except Fault as fault:
                if options.sandbox == "docker":
                    raise
                if fetched:
                    raise Fault(
                        f"{str(fault).rstrip('.')} (code from an issue runs outside a container only "
                        "with --sandbox none)."
                    ) from None
                notify(f"{str(fault).partition(': ')[0].rstrip('.')}, so the repro runs as a local process.")
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        limits = limits_for(options, memory, os.cpu_count() or 1)
        yield sandbox or stack.enter_context(closing(LocalSandbox(limits, scratch, stop)))


def _in_docker(options: Options, stop: threading.Event, stack: ExitStack) -> Sandbox:
    # The SDK takes a tenth of a second to import, which a local run need not pay.
    from torchbisect.sandbox.docker import DockerSandbox
    from torchbisect.sandbox.engine import connect, engine_faults
    from torchbisect.sandbox.images import Images

    client = stack.enter_context(closing(connect(connections=10 + 2 * options.jobs)))
    images = Images(client, options.base_image, upstream=not options.no_upstream, stop=stop)
    images.ensure("run")
    with engine_faults():
        info = client.info()
    return DockerSandbox(images, limits_for(options, info["MemTotal"], info["NCPU"]), info, stop)
