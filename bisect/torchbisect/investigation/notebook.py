"""What has been learnt so far. It makes a sound `Verdict` at any moment."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torchbisect.catalog.release import nightly_day
from torchbisect.investigation.lab import Trial
from torchbisect.probe import Candidate
from torchbisect.verdict import UNDECIDED, Finding, Mark, ProbeRecord, Progress, Status, Verdict


@dataclass
class Notebook:
    on_progress: Callable[[Verdict], None] | None = None
    on_entry: Callable[[str], None] | None = None
    sheet: Verdict = field(default_factory=lambda: Verdict(status="inconclusive"))
    findings: list[Finding] = field(default_factory=list)
    provisional: Finding | None = None
    """The range of the search that is under way. It never makes the status `found`."""
    trials: list[tuple[str, Trial]] = field(default_factory=list)
    marks: Callable[[], tuple[Mark, ...]] = tuple
    progress: Progress = field(default_factory=lambda: Progress(stage="reading"))

    def write(self, **facts: Any) -> None:
        self.sheet = self.sheet.but(**facts)

    def note(self, text: str) -> None:
        if text not in self.sheet.notes:
            self.write(notes=(*self.sheet.notes, text))

    def suggest(self, *flags: str) -> None:
        self.write(next_flags=tuple(dict.fromkeys((*self.sheet.next_flags, *flags))))

    def conclude(self, status: Status, reason: str) -> None:
        self.write(status=status, reason=reason)

    def add(self, finding: Finding) -> "Page":
        self.provisional = None
        self.findings.append(finding)
        return Page(self, len(self.findings) - 1)

    def enter(self, stage: str) -> None:
        self.progress = Progress(stage=stage)

    def doing(self, what: str, steps_left: int | None = None) -> None:
        self.progress = self.progress.but(doing=what, steps_left=steps_left)
        if self.on_progress:
            self.on_progress(self.verdict().but(progress=self.progress))

    def record(self, trial: Trial) -> None:
        self.trials.append((self.progress.stage, trial))
        if self.on_entry and trial.entry:
            self.on_entry(trial.entry.line())

    def verdict(self) -> Verdict:
        provisional = [self.provisional] if self.provisional else []
        verdict = self.sheet.but(
            findings=(*self.findings, *provisional),
            probes=tuple(_record(stage, trial) for stage, trial in self.trials),
            tried=self.marks(),
        )
        if self.findings:
            return verdict.but(status="found", reason=None, reproduced=True)
        return verdict if provisional else verdict.but(only_a_change=False)


@dataclass(frozen=True)
class Page:
    """One finding, which later stages sharpen."""

    notebook: Notebook
    index: int

    @property
    def finding(self) -> Finding:
        return self.notebook.findings[self.index]

    def write(self, **facts: Any) -> None:
        self.notebook.findings[self.index] = self.finding.but(**facts)

    def note(self, text: str) -> None:
        if text not in self.finding.notes:
            self.write(notes=(*self.finding.notes, text))


def packages_of(candidate: Candidate) -> dict[str, str]:
    """The versions that set a candidate apart: its sources, and what was swapped in."""
    sources = {each.package: each.commit or each.python_from or each.version for each in candidate.sources}
    return sources | dict(text.split("==", 1) for text in candidate.forced if "==" in text)


def mark(package: str, version: str, result: str, reason: str = "") -> Mark:
    nightly = nightly_day(version) is not None
    return Mark.model_validate(
        {"package": package, "version": version, "result": result, "reason": reason, "nightly": nightly}
    )


def _record(stage: str, trial: Trial) -> ProbeRecord:
    ways = {source.via for source in trial.candidate.sources}
    judgement = trial.judgement
    return ProbeRecord(
        packages=packages_of(trial.candidate),
        via="build" if "build" in ways else "wheel" if ways == {"wheel"} else "overlay",
        result="skip" if judgement.result == "again" else judgement.result,
        reason=UNDECIDED if judgement.result == "again" else judgement.reason,
        python=trial.candidate.python,
        stage=stage,
        seconds=round(trial.run.seconds, 2),
        reverted="revert" in ways,
    )
