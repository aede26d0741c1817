"""One way to try a report: a script on a version, with one choice of dependencies."""

from contextlib import suppress
from dataclasses import dataclass, replace

from torchbisect.catalog.release import Release
from torchbisect.core.errors import Unavailable
from torchbisect.core.probe import Candidate
from torchbisect.investigation.candidates import Candidates
from torchbisect.investigation.events import (
    Emit,
    Prepared,
    Specified,
    note,
)
from torchbisect.investigation.points import Point
from torchbisect.investigation.runs import Sample
from torchbisect.investigation.stages.hypotheses import Hypothesis
from torchbisect.investigation.stages.specifying import as_it_ran
from torchbisect.investigation.stages.start import Start
from torchbisect.investigation.stages.starts import as_reported

# (runs, seconds) spent on a repro that passes. 20 passes leave a 1% chance of missing a failure in five.
PATIENCE = (20, 90.0)
PATIENCE_IF_INTERMITTENT = (100, 900.0)
LEAST_TRIES = 3


@dataclass(frozen=True, eq=False)
class Attempt:
    hypothesis: Hypothesis
    start: Start
    candidate: Candidate

    @property
    def samples(self) -> list[Sample]:
        return self.hypothesis.runs.samples(self.candidate)

    @property
    def passed(self) -> bool:
        return self.hypothesis.runs.state(self.start.point.only(self.candidate)) == "good"

    @property
    def passes(self) -> int:
        return sum(each.judgement.result == "good" for each in self.samples)

    @property
    def release(self) -> Release | None:
        return None if self.start.point.commit else self.start.point.release

    def is_of(self, hypothesis: Hypothesis) -> bool:
        return self.hypothesis.runs is hypothesis.runs

    def using(self, candidates: Candidates, release: Release) -> "Attempt":
        """The same release with other dependencies, which the rest of the search then keeps."""
        point = as_reported(candidates, release)
        hypothesis = replace(self.hypothesis, candidates=candidates)
        return Attempt(hypothesis, replace(self.start, point=point), point.choices[0])


def worth_another_run(attempt: Attempt) -> bool:
    most, seconds = PATIENCE_IF_INTERMITTENT if attempt.hypothesis.spec.flaky else PATIENCE
    count = attempt.passes
    if not attempt.passed:
        return False
    if asked := attempt.hypothesis.runs.min_runs:
        return count < asked
    spent = sum(each.run.seconds for each in attempt.samples if each.judgement.result == "good")
    return count < LEAST_TRIES or (count < most and spent < seconds)


def describe(hypothesis: Hypothesis, point: Point, emit: Emit) -> None:
    runs, candidate, versions = hypothesis.runs, hypothesis.runs.chosen(point), None
    emit(Specified(as_it_ran(hypothesis, point)))
    with suppress(Unavailable):
        plan = hypothesis.candidates.environments.plan(candidate)
        versions = plan.versions
        for text in plan.notes:
            emit(note("resolution", text=text))
    emit(Prepared(runs.experiment.repro, candidate, versions))
