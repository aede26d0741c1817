"""The smallest script that fails in the same way, and still passes where the whole one does.

pysource-minimize proposes the edits. A run takes seconds, so most proposals are turned down without one: whole
statements go first, and only what is left has its expressions cut.
"""

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from pysource_minimize import CouldNotMinimize, minimize

from torchbisect.core.errors import Fault, Stopped
from torchbisect.core.probe import SCRIPT, Candidate, Run
from torchbisect.investigation.events import Doing, Emit, Entered, Note, Shrunk, note
from torchbisect.investigation.points import Point
from torchbisect.investigation.runs import Runs
from torchbisect.investigation.tester import Trial
from torchbisect.judge.checks.hangs import HitsLimit
from torchbisect.judge.checks.measures import Measures
from torchbisect.judge.edited import fails_alike, is_own_check, passes_edited
from torchbisect.pycode.script import Script
from torchbisect.pycode.shrinking import cuts_expressions, drops_statements, lines_of, with_backend
from torchbisect.search import outward, passes_needed


@dataclass(frozen=True)
class Allowance:
    """Counted in the runs' own seconds, so that a replay ends where the first time did."""

    runs: int
    seconds: float


IN_A_VERDICT = Allowance(runs=40, seconds=90)
WORTH_SHRINKING = 20
OLDER_TRIED = 3


class _Spent(Exception):
    pass


def why_unshrinkable(runs: Runs) -> Note | None:
    repro = runs.experiment.repro
    if not Script.of(repro.script) or not any(SCRIPT in word for word in repro.command):
        return note("nothing-to-shrink")
    return note("measure-unshrinkable") if isinstance(runs.signature, Measures) else None


def shrink_if_time_is_left(runs: Runs, bad: Point, good: Point, left: float | None, emit: Emit) -> None:
    """An extra to a verdict that is whole already, so nothing that goes wrong here may spoil it."""
    failure = runs.failure(bad)
    if not failure or why_unshrinkable(runs) or runs.state(good) != "good":
        return
    if left is not None and left < 2 * IN_A_VERDICT.seconds:
        return
    if len(lines_of(ast.unparse(ast.parse(runs.experiment.repro.script)))) >= WORTH_SHRINKING:
        with suppress(Stopped, Fault):
            shrink_script(runs, bad, good, emit, IN_A_VERDICT)


def some_good(line: Sequence[Point], bad: Point, runs: Runs) -> Point | None:
    """A few tries at a version that passes, since only that tells a smaller repro from a plain mistake."""
    at = line.index(bad)
    first, *older = [line[at - back] for back in outward(at)][:OLDER_TRIED] or [bad]
    return next(
        (each for each in (first, line[-1], *older) if each != bad and runs.settle(each) == "good"), None
    )


def shrink_script(
    runs: Runs, bad: Point, good: Point | None, emit: Emit, allowance: Allowance | None = None
) -> None:
    """Each smaller script is emitted as it is found, so being stopped loses nothing."""
    emit(Entered("shrink"))
    shrinker = _Shrinker(runs, bad, good, allowance, emit)
    if not good:
        emit(note("shrunk-unchecked"))
    with suppress(_Spent, CouldNotMinimize):
        # A run that gets as far as Inductor takes several times as long, and a test without it says more.
        for backend in ("eager", "aot_eager"):
            if (plainer := with_backend(shrinker.best, backend)) and shrinker.accepts(
                lambda *_: True, plainer
            ):
                break
        for is_wanted in (drops_statements, *[cuts_expressions] * bool(good)):
            minimize(shrinker.best, partial(shrinker.accepts, is_wanted), retries=0)


@dataclass
class _Shrinker:
    runs: Runs
    bad: Point
    good: Point | None
    allowance: Allowance | None
    emit: Emit
    spent: list[float] = field(default_factory=list)
    refused: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        failure, signature = self.runs.failure(self.bad), self.runs.signature
        assert failure and signature
        self.reference, self.seed, self.signature = failure.run, failure.tested.trial.seed, signature
        self.is_own_check = is_own_check(signature)
        self.best = ast.unparse(ast.parse(self.runs.experiment.repro.script))

    def accepts(self, is_wanted: Callable[[Script, Script], bool], text: str) -> bool:
        if text == self.best:
            return True
        code, best = Script.of(text), Script.of(self.best)
        if text in self.refused or not code or not best or not is_wanted(code, best):
            return False
        is_whole = set(code.undefined) <= set(best.undefined) and (code.modules or not best.modules)
        if not is_whole or not self._holds(text):
            self.refused.add(text)
            return False
        self.best = text
        self.emit(Shrunk(text + "\n"))
        return True

    def _holds(self, text: str) -> bool:
        failures, total = self.runs.failure_rate()
        attempts = range(1 if failures == total else passes_needed(failures, total))
        self.emit(Doing(note("shrinking", lines=len(lines_of(self.best)), runs=len(self.spent))))
        bad = (self._run(text, self.runs.chosen(self.bad), each) for each in attempts)
        exact = self.is_own_check and not self.good
        if not any(fails_alike(self.signature, self.reference, run, exact=exact) for run in bad):
            return False
        good = (self._run(text, self.runs.chosen(self.good), each) for each in attempts) if self.good else ()
        return all(passes_edited(self.signature, run) for run in good)

    def _run(self, text: str, candidate: Candidate, attempt: int) -> Run:
        if (most := self.allowance) and (len(self.spent) >= most.runs or sum(self.spent) >= most.seconds):
            raise _Spent
        whole = self.runs.experiment
        # Taking out a line can leave a loop without its end.
        patience = whole.timeout if isinstance(self.signature, HitsLimit) else 3 * self.reference.seconds + 10
        experiment = whole.but(
            repro=whole.repro.but(script=text + "\n"), timeout=min(whole.timeout, patience)
        )
        seed = self.seed + attempt * (self.signature.seed is None)
        run = self.runs.unjudged(Trial(experiment, candidate, attempt, seed))
        self.spent.append(run.seconds)
        return run
