"""Whether the side that passes did the work that fails on the other, or only got round it."""

import ast
import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile

from torchbisect.core.probe import SCRIPT, Run, Trace
from torchbisect.core.values import Frame, Raised
from torchbisect.investigation.events import Note, note
from torchbisect.investigation.points import Edge, Point
from torchbisect.investigation.runs import Runs
from torchbisect.judge.checks.differs_from import Disagrees
from torchbisect.judge.checks.prints import Prints
from torchbisect.judge.checks.raises import Raises
from torchbisect.judge.edited import is_own_check
from torchbisect.judge.guess import Guess
from torchbisect.judge.obstacles import obstacle
from torchbisect.judge.silenced import catches, warns_of
from torchbisect.judge.wording import unwrapped
from torchbisect.profiles import Profiles
from torchbisect.pycode import syntax

_BRANCHES = re.compile(r"\b(if|try|for|while|and|or|exit|suppress)\b")
# Compiled code runs without passing through the script's lines.
_COMPILES = re.compile(r"compile|dynamo|jit\.|export")
_NONE = re.compile(r"\bNone\b")
NOT_TRACED = note("work-untraced")


def why_no_fix(edge: Edge, runs: Runs, profiles: Profiles) -> Note | None:
    """As `why_no_work`, between releases. A script with one path through it that prints the right result needs no trace."""
    signature, script = runs.signature, runs.experiment.repro.script
    shows_its_work = isinstance(signature, Prints | Disagrees) and signature.knows_a_pass
    return (
        None
        if shows_its_work and script and not _BRANCHES.search(script)
        else why_no_work(edge, runs, profiles)
    )


def why_no_work(edge: Edge, runs: Runs, profiles: Profiles) -> Note | None:
    """None only if the good side was seen to run the script's lines that failed, and to hush up no such error."""
    script, failure = runs.experiment.repro.script, runs.failure(edge.bad)
    if not failure or not runs.signature:
        return NOT_TRACED
    if not (trace := _passing_trace(edge, runs)):
        return NOT_TRACED
    if runs.failure(edge.good):
        return None  # It fails there in the open, with other numbers than the reported ones.
    if why := why_silenced(edge, runs):
        return why
    if not (lines := _failing_lines(failure.run)):
        return _why_idle(trace, edge, runs, profiles[edge.package].import_names)
    # A regression may begin with the package's first call back into the script, whose line then never ran before.
    calls_back = _COMPILES.search(script) or edge.change == "regression"
    due = (
        set(_before_the_package(failure.run) if calls_back else lines) if _BRANCHES.search(script) else set()
    )
    # A command-line program ends by an exit when all is well, and the script then has nothing left to do.
    may_exit = edge.change == "regression" and _is_last_call(script, lines[-1])
    if (lines[-1] in trace.exit_lines and not may_exit) or not due <= set(trace.script_lines):
        return note("work-avoided")
    return None


def why_silenced(edge: Edge, runs: Runs) -> Note | None:
    """Whether the good side still meets the error, and only warns of it or catches it."""
    signature, failure, check = runs.signature, runs.failure(edge.bad), runs.failure_check
    if not failure or not isinstance(signature, Raises) or is_own_check(signature) or runs.failure(edge.good):
        return None
    error, printed = (
        unwrapped(signature.chain)[-1],
        runs.samples(runs.chosen(edge.good))[0].run.stdout,
    )
    # Before a regression, a pass that prints a result is not worth a traced run of its own.
    has_result = edge.change == "regression" and printed.strip() and "None" not in printed
    if (has_result and not runs.is_traced(edge.good)) or not (trace := _passing_trace(edge, runs)):
        return None
    gives_nothing = bool({*_failing_lines(failure.run)} & {*trace.none_lines})
    # With a result, it may be a fallback. Before a regression it is also the usual notice of an error to come.
    is_checked = "assert" in runs.experiment.repro.script or (
        isinstance(check, Guess) and check.symptom.expected
    )
    if not gives_nothing and (edge.change == "regression" or is_checked):
        return None
    if warns_of(error, runs.traced(edge.good).run):
        return note("work-only-warns")
    if catches(error, trace):
        return note("work-only-catches")
    # The warning may be in other words, or hidden. All that shows then is that the result has gone.
    prints_none = len(_NONE.findall(printed)) > len(_NONE.findall(failure.run.stdout))
    is_lost = edge.change == "fixed" and gives_nothing and prints_none and not is_checked
    return note("work-gives-none") if is_lost else None


def hushes(point: Point, error: Raised, runs: Runs) -> bool:
    """With no failing run to go by: whether a pass that gives no result still warns of this error or catches it."""
    run = runs.samples(runs.chosen(point))[0].run
    if not error.message or (run.stdout.strip() and "None" not in run.stdout):
        return False
    return warns_of(error, run) or catches(error, runs.traced(point).run.trace or Trace())


def _why_idle(good: Trace, edge: Edge, runs: Runs, modules: Sequence[str]) -> Note | None:
    """With no failing line to go by, the good side must get as far as the bad side, and call into the package."""

    def calls_the_package(trace: Trace) -> bool:
        return any(path.split("/")[0].removesuffix(".py") in modules for path, _ in trace.functions)

    if calls_the_package(good) and not good.exit_lines:
        return None
    if not (bad := runs.trace(edge.bad)):
        return NOT_TRACED
    leaves_early = good.exit_lines and set(good.script_lines) < set(bad.script_lines)
    is_idle = calls_the_package(bad) and not calls_the_package(good)
    return note("work-avoided") if leaves_early or is_idle else None


def _passing_trace(edge: Edge, runs: Runs) -> Trace | None:
    """None unless the good side passed under tracing too. Tracing spoils a measurement, so a clean end will do."""
    traced = runs.traced(edge.good)
    is_clean = runs.experiment.exclusive and not obstacle(traced.run)
    return traced.run.trace if runs.shows(traced, "good") or is_clean else None


def _failing_lines(run: Run) -> list[int]:
    """The script's lines that led into a library, outermost first."""
    return [frame.line for frame in _failing_frames(run) if frame.file == SCRIPT]


def _before_the_package(run: Run) -> list[int]:
    frames = dropwhile(lambda frame: frame.file != SCRIPT, _failing_frames(run))
    return [frame.line for frame in takewhile(lambda frame: frame.file == SCRIPT, frames)]


def _failing_frames(run: Run) -> tuple[Frame, ...]:
    """None where the script's own `raise` or `assert` ends them, as that only reports the failure."""
    for frames in (*(raised.frames for raised in (*run.raised[:1], *run.caught[:1])), run.stack):
        if frames and not (frames[-1].file == SCRIPT and frames[-1].source.startswith(("raise", "assert"))):
            return frames
    return ()


def _is_last_call(script: str, line: int) -> bool:
    """Whether the line is the script's last statement, and a single call whose result goes unused."""
    tree = syntax.parse(script)
    last = tree.body[-1] if tree and tree.body else None
    while isinstance(last, ast.If) and not last.orelse:
        last = last.body[-1]
    calls = [node for node in ast.walk(last) if isinstance(node, ast.Call)] if last else []
    return isinstance(last, ast.Expr) and calls == [last.value] and last.lineno <= line
