"""Tries the report as it was read, and then what can be proposed in its place, until a run accepts a spec."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from torchbisect.core.errors import Unavailable
from torchbisect.investigation.events import (
    Emit,
    Event,
    Inconclusive,
    Matched,
    Probed,
    Progressed,
    Rejected,
    Started,
    Tried,
    note,
)
from torchbisect.investigation.points import Point
from torchbisect.investigation.stages.hypotheses import Hypothesis, Request
from torchbisect.investigation.stages.reproduce import reproduce
from torchbisect.spec import Spec
from torchbisect.spec.guesses import on_the_cpu, other_scripts

Prepare = Callable[[Request, Emit], Sequence[Hypothesis]]


@dataclass
class _Trying:
    """Passes on the progress of a try. What the try concludes is held back until a run has shown the failure."""

    emit: Emit
    held: list[Event] = field(default_factory=list)
    probes: list[Probed] = field(default_factory=list)
    has_matched: bool = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, Probed) and not self.has_matched:
            self.probes.append(event)
        if isinstance(event, Matched):
            self.has_matched = True
            self.release()
        if self.has_matched or (isinstance(event, Progressed | Started) and not isinstance(event, Tried)):
            self.emit(event)
        else:
            self.held.append(event)

    def release(self) -> None:
        while self.held:
            self.emit(self.held.pop(0))


def reproduce_any(
    request: Request, prepare: Prepare, fitted: dict[str, str], emit: Emit
) -> tuple[Hypothesis, Point] | None:
    """If no proposal holds either, the verdict is that of the report as it was read."""

    def attempt(asked: Request, trying: _Trying) -> tuple[Hypothesis, Point] | None:
        found = [replace(each, tries_newest=not asked.options.only_range) for each in prepare(asked, trying)]
        return reproduce(found, asked, fitted, trying) if found else None

    tries, ended = [_Trying(emit)], None
    try:
        try:
            if held := attempt(replace(request, guesses=_guesses(request.specs)), tries[0]):
                return held
        except Inconclusive as error:
            ended = error
        lacks_device = bool(ended and ended.why.code == "needs-device")
        for specs in () if tries[0].has_matched else _proposals(request, lacks_device=lacks_device):
            tries.append(trying := _Trying(emit))
            if lacks_device:
                trying(note("reproduced-on-cpu"))
            with suppress(Inconclusive, Rejected, Unavailable):
                if held := attempt(replace(request, specs=specs), trying):
                    return held
            if lacks_device and trying.probes:
                tries[0](note("tried-on-cpu"))
        if ended:
            raise ended
        return None
    finally:
        if not any(each.has_matched for each in tries):
            tries[0].release()


def _guesses(specs: Sequence[Spec]) -> list[Spec]:
    known = [each.repro.script for each in specs]
    return [
        each
        for each in other_scripts(specs[0])
        if each.leads.is_a_correction or each.repro.script not in known
    ]


def _proposals(request: Request, *, lacks_device: bool) -> Iterator[Sequence[Spec]]:
    if lacks_device:
        specs = [each for each in map(on_the_cpu, request.specs) if each]
    else:
        specs = [] if request.spec.is_runnable else other_scripts(request.spec)
    if specs:
        yield specs
