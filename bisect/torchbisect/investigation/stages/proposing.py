"""Tries the report as it was read, and then what can be proposed in its place, until a run accepts a spec."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

from torchbisect.core.errors import Unavailable
from torchbisect.investigation.events import (
    Emit,
    Event,
    Inconclusive,
    Matched,
    Probed,
    Progressed,
    Rejected,
    Rewritten,
    Started,
    Tried,
    note,
)
from torchbisect.investigation.points import Point
from torchbisect.investigation.stages.consulting import model_specs
from torchbisect.investigation.stages.hypotheses import Hypothesis, Request
from torchbisect.investigation.stages.reproduce import reproduce
from torchbisect.investigation.stages.undeclared import Undeclared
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

    attempt = partial(_attempt, prepare, fitted)

    def from_the_model() -> Iterator[list[Spec]]:
        for spec in model_specs(request, lambda: tries[-1].probes, tries[0]):
            yield [spec.but(device="cpu") if lacks_device and not (spec.device or spec.cuda) else spec]

    tries, ended = [_Trying(emit)], None
    try:
        try:
            if held := attempt(replace(request, guesses=_guesses(request.specs)), tries[0]):
                return held
        except Inconclusive as error:
            ended = error
        lacks_device = bool(ended and ended.why.code == "needs-device")
        proposals = chain(_without_a_model(request, lacks_device=lacks_device), from_the_model())
        for specs in () if tries[0].has_matched else proposals:
            tries.append(trying := _Trying(emit))
            trying.held += _marks(specs[0], lacks_device=lacks_device)
            try:
                if held := attempt(replace(request, specs=specs), trying):
                    return held
            except (Inconclusive, Rejected, Unavailable) as error:
                if trying.has_matched:
                    raise
                if isinstance(error, Inconclusive) and error.why.code == "model-needs-sandbox":
                    tries[0](error.why)
                    break
            if lacks_device and trying.probes:
                ended = Inconclusive(note("tried-on-cpu"))
        if ended:
            raise ended
        return None
    finally:
        if not any(each.has_matched for each in tries):
            tries[0].release()


def _attempt(
    prepare: Prepare, fitted: dict[str, str], request: Request, emit: Emit
) -> tuple[Hypothesis, Point] | None:
    found = [replace(each, tries_newest=not request.options.only_range) for each in prepare(request, emit)]
    try:
        return reproduce(found, request, fitted, emit) if found else None
    except Undeclared as lack:
        emit(note("undeclared-added", package=lack.package))
        return _attempt(prepare, fitted, lack.added_to(request), emit)


def _guesses(specs: Sequence[Spec]) -> list[Spec]:
    known = [(each.repro.script, each.repro.variables) for each in specs]
    return [
        each
        for each in other_scripts(specs[0])
        if each.leads.is_a_correction or (each.repro.script, each.repro.variables) not in known
    ]


def _without_a_model(request: Request, *, lacks_device: bool) -> Iterator[Sequence[Spec]]:
    if lacks_device:
        specs = [each for each in map(on_the_cpu, request.specs) if each]
    else:
        specs = [] if request.spec.is_runnable else other_scripts(request.spec)
    if specs:
        yield specs


def _marks(spec: Spec, *, lacks_device: bool) -> list[Event]:
    """What a verdict has to say if it rests on this proposal."""
    marks: list[Event] = [note("reproduced-on-cpu")] if lacks_device else []
    if model := spec.leads.model:
        is_changed = bool(spec.leads.model_diff)
        marks += [Rewritten(model, spec.leads.model_diff)]
        marks += [note("script-by-model", model=model) if is_changed else note("read-by-model", model=model)]
    return marks
