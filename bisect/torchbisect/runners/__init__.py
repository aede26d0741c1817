"""Where probes run: on this machine, or on a Ray cluster."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from torchbisect.core.probe import Candidate, Probe, Run
from torchbisect.core.values import Hardware


class Runner(Protocol):
    workers: int
    machine: Hardware
    sandbox: str

    def run(self, probes: Sequence[Probe]) -> Iterator[tuple[int, Run]]:
        """Each probe's position and run, as it ends. A fault is raised after all that did end is given."""

    def prefetch(self, candidates: Sequence[Candidate]) -> None:
        """These may be wanted next, likeliest first, in place of those named before."""
