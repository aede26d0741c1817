"""The smallest script that fails in the same way, and still passes where the whole one does.

pysource-minimize proposes the edits. A run takes seconds, so most proposals are turned down without one: whole
statements go first, and only what is left has its expressions cut.
"""

import ast
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from pysource_minimize import CouldNotMinimize, minimize

from torchbisect.core.errors import Fault, Stopped
from torchbisect.core.probe import SCRIPT, Candidate, Run
from torchbisect.investigation.events import Doing, Entered, Note, Shrunk, note
from torchbisect.investigation.points import Point
from torchbisect.investigation.runs import Evidence
from torchbisect.investigation.tester import Trial
from torchbisect.judge.edited import fails_alike, is_own_check, passes_edited
from torchbisect.judge.failures import HitsLimit
from torchbisect.judge.measured import Measures
from torchbisect.pycode.script import Code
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


def why_unshrinkable(evidence: Evidence) -> Note | None:
    repro = evidence.experiment.repro
    if not Code.of(repro.script) or not any(SCRIPT in word for word in repro.command):
        return note("nothing-to-shrink")
    return note("measure-unshrinkable") if isinstance(evidence.signature, Measures) else None


def shrink_if_time_is_left(evidence: Evidence, bad: Point, good: Point) -> None:
    """An extra to a verdict that is whole already, so nothing that goes wrong here may spoil it."""
    failure, left = evidence.failure(bad), evidence.environments.seconds_left()
    if not failure or why_unshrinkable(evidence) or evidence.state(good) != "good":
        return
    if left is not None and left < 2 * IN_A_VERDICT.seconds:
        return
    if len(lines_of(ast.unparse(ast.parse(evidence.experiment.repro.script)))) >= WORTH_SHRINKING:
        with suppress(Stopped, Fault):
            shrink_script(evidence, bad, good, IN_A_VERDICT)


def some_good(line: Sequence[Point], bad: Point, evidence: Evidence) -> Point | None:
    """A few tries at a version that passes, since only that tells a smaller repro from a plain mistake."""
    at = line.index(bad)
    first, *older = [line[at - back] for back in outward(at)][:OLDER_TRIED] or [bad]
    return next(
        (each for each in (first, line[-1], *older) if each != bad and evidence.settle(each) == "good"), None
    )


def shrink_script(
    evidence: Evidence, bad: Point, good: Point | None, allowance: Allowance | None = None
) -> None:
    """Each smaller script is emitted as it is found, so being stopped loses nothing."""
    evidence.emit(Entered("shrink"))
    shrinker = _Shrinker(evidence, bad, good, allowance)
    if not good:
        evidence.emit(note("shrunk-unchecked"))
    with suppress(_Spent, CouldNotMinimize):
        # A run that gets as far as Inductor takes several times as long, and a test without it says more.
        for backend in ("eager", "aot_eager"):
            if (plainer := _with_backend(shrinker.best, backend)) and shrinker.accepts(
                lambda *_: True, plainer
            ):
                break
        for is_wanted in (_drops_statements, *[_cuts_expressions] * bool(good)):
            minimize(shrinker.best, partial(shrinker.accepts, is_wanted), retries=0)


@dataclass
class _Shrinker:
    evidence: Evidence
    bad: Point
    good: Point | None
    allowance: Allowance | None
    spent: list[float] = field(default_factory=list)
    refused: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        failure, signature = self.evidence.failure(self.bad), self.evidence.signature
        assert failure and signature
        self.reference, self.seed, self.signature = failure.run, failure.tested.trial.seed, signature
        self.is_own_check = is_own_check(signature)
        self.best = ast.unparse(ast.parse(self.evidence.experiment.repro.script))

    def accepts(self, is_wanted: Callable[[Code, Code], bool], text: str) -> bool:
        if text == self.best:
            return True
        code, best = Code.of(text), Code.of(self.best)
        if text in self.refused or not code or not best or not is_wanted(code, best):
            return False
        is_whole = set(code.undefined) <= set(best.undefined) and (code.modules or not best.modules)
        if not is_whole or not self._holds(text):
            self.refused.add(text)
            return False
        self.best = text
        self.evidence.emit(Shrunk(text + "\n"))
        return True

    def _holds(self, text: str) -> bool:
        failures, runs = self.evidence.failure_rate()
        attempts = range(1 if failures == runs else passes_needed(failures, runs))
        self.evidence.emit(Doing(note("shrinking", lines=len(lines_of(self.best)), runs=len(self.spent))))
        bad = (self._run(text, self.evidence.chosen(self.bad), each) for each in attempts)
        exact = self.is_own_check and not self.good
        if not any(fails_alike(self.signature, self.reference, run, exact=exact) for run in bad):
            return False
        good = (
            (self._run(text, self.evidence.chosen(self.good), each) for each in attempts) if self.good else ()
        )
        return all(passes_edited(self.signature, run) for run in good)

    def _run(self, text: str, candidate: Candidate, attempt: int) -> Run:
        if (most := self.allowance) and (len(self.spent) >= most.runs or sum(self.spent) >= most.seconds):
            raise _Spent
        whole = self.evidence.experiment
        # Taking out a line can leave a loop without its end.
        patience = whole.timeout if isinstance(self.signature, HitsLimit) else 3 * self.reference.seconds + 10
        experiment = whole.but(
            repro=whole.repro.but(script=text + "\n"), timeout=min(whole.timeout, patience)
        )
        seed = self.seed + attempt * (self.signature.seed is None)
        (tested,) = self.evidence.host.tester.test([Trial(experiment, candidate, attempt, seed)])
        self.spent.append(tested.run.seconds)
        return tested.run


def _with_backend(script: str, backend: str) -> str | None:
    """None unless the script compiles with Inductor."""
    tree, count = ast.parse(script), 0
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            node.decorator_list = [
                ast.Call(each, [], []) if ast.unparse(each) == "torch.compile" else each
                for each in node.decorator_list
            ]
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "torch.compile":
            chosen = {ast.unparse(each.value) for each in node.keywords if each.arg == "backend"}
            if chosen <= {"'inductor'"}:
                kept = [each for each in node.keywords if each.arg not in ("backend", "mode", "options")]
                node.keywords, count = [*kept, ast.keyword("backend", ast.Constant(backend))], count + 1
    return ast.unparse(tree) if count else None


def lines_of(script: str) -> list[str]:
    return [line.strip() for line in script.splitlines() if line.strip()]


def _drops_statements(code: Code, best: Code) -> bool:
    lines, before = lines_of(code.text), lines_of(best.text)
    return set(lines) <= {*before, "pass"} and len(code.text) < len(best.text)


def _cuts_expressions(code: Code, best: Code) -> bool:
    """New names and values would make the script shorter, but no easier to read."""
    is_shorter = len(code.text) < len(best.text) and len(lines_of(code.text)) <= len(lines_of(best.text))
    keeps_backend = "torch.compile" not in code.text or ("backend=" in code.text) == ("backend=" in best.text)
    return is_shorter and keeps_backend and {*_atoms(code)} <= {*_atoms(best)}


def _atoms(code: Code) -> Iterable[object]:
    for node in code.nodes:
        yield repr(node.value) if isinstance(node, ast.Constant) else None
        yield from (getattr(node, each, None) for each in ("id", "name", "arg", "attr"))
