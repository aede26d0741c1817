"""What it takes to name a commit."""

from dataclasses import dataclass
from typing import Literal

from torchbisect.investigation.case import Case
from torchbisect.investigation.points import Edge
from torchbisect.probe import SCRIPT, Candidate, Run


@dataclass(frozen=True)
class Proof:
    commit: str
    method: Literal["overlay", "revert", "build"]
    edge: Edge
    """The two sides that were run: the parent and the commit, or the wheel without it and with it."""
    note: str | None = None


def reaches_the_failure(case: Case, edge: Edge) -> bool:
    """Whether the good side still runs what failed, rather than passing by never getting there."""
    failing, passing = (case.survey.chosen(point) for point in (edge.bad, edge.good))
    failed = next(trial.run for trial in case.lab.trials(failing) if trial.judgement.result == "bad")
    passed = case.lab.traced(passing).run.trace
    if passed is None:
        return False
    lines = _failing_lines(failed)
    if lines and passed.script_lines:
        return lines <= set(passed.script_lines)
    # With no line to go by, the good side must at least call into the package as the bad side does.
    return _uses(case, passing, edge.good.package) or not _uses(case, failing, edge.bad.package)


def _failing_lines(run: Run) -> set[int]:
    """The script's lines that led into a library. Its own `raise` or `assert` only reports the failure."""
    for frames in (*(raised.frames for raised in (*run.raised[:1], *run.caught[:1])), run.stack):
        if frames and not (frames[-1].file == SCRIPT and frames[-1].source.startswith(("raise", "assert"))):
            return {frame.line for frame in frames if frame.file == SCRIPT}
    return set()


def _uses(case: Case, candidate: Candidate, package: str) -> bool:
    trace = case.lab.traced(candidate).run.trace
    modules = case.catalog.profiles[package].import_names
    return trace is not None and any(
        path.split("/")[0].removesuffix(".py") in modules for path, _ in trace.functions
    )
