"""The sentences around the findings, shared by the terminal and Markdown."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

from rich.filesize import decimal

from torchbisect.core.values import Result
from torchbisect.render.summary import headline, headline_reason, listed, short, versions
from torchbisect.verdict import Download, Mark, Progress, Verdict

OUTCOMES: dict[Result, str] = {"good": "passes", "bad": "fails", "skip": "skipped"}
_REPEATABLE = {"--repo", "--data", "--download-host"}


def explanation(verdict: Verdict) -> str | None:
    """The reason for the answer, unless the headline holds it."""
    return None if headline_reason(verdict) else verdict.reason


def caveats(verdict: Verdict) -> list[str]:
    """What qualifies the answer, less what the headline or a finding has said."""
    lines = [verdict.stopped, verdict.unsupported]
    if verdict.only_a_change:
        lines.append("Nothing in the report says which output is right.")
    lines += [
        f"{mark.package} {short(mark.version)} could not be judged"
        + (f": {mark.reason.rstrip('.')}." if mark.reason else ".")
        for mark in verdict.newest
        if mark.result == "skip"
    ]
    # Once the failure has shown here, the differences explain nothing.
    if verdict.differences and not verdict.reproduced and not verdict.progress:
        lines.append(f"Unlike the report: {listed(verdict.differences)}.")
    said = {verdict.reason, headline_reason(verdict)}
    said.update(note for finding in verdict.findings for note in finding.notes[:10])
    return [line for line in dict.fromkeys((*lines, *verdict.notes[:20])) if line and line not in said]


def setting(verdict: Verdict) -> list[str]:
    """The versions and the machine that it ran on."""
    lines = []
    where = f"on {versions(verdict.reported)}"
    in_answer = any(f"{verb} {where}" in headline(verdict) for verb in ("Reproduced", "Does not reproduce"))
    if verdict.reported and verdict.probes and not in_answer:
        lines.append(f"{'Reproduced' if verdict.reproduced else 'Tried'} {where}.")
    if machine := verdict.machine:
        parts = [f"{machine.os} {machine.architecture}".strip(), machine.cpu]
        parts += [
            f"{len(same)} x {gpu}" if len(same := list(group)) > 1 else gpu
            for gpu, group in groupby(machine.gpus)
        ]
        parts.append(machine.driver and f"driver {machine.driver}")
        parts.append({"docker": "in containers", "none": "with no sandbox"}.get(verdict.sandbox or "", ""))
        if any(parts):
            lines.append(f"Hardware: {', '.join(filter(None, parts))}.")
    return lines


def shrunk_title(verdict: Verdict) -> str:
    before, after = (
        sum(map(bool, map(str.strip, (each or "").splitlines()))) for each in (verdict.script, verdict.shrunk)
    )
    return f"The same failure in {after} line{'s' * (after != 1)} of {before}"


def shells(verdict: Verdict) -> Sequence[str]:
    """Those of the first finding that has any."""
    return next((each.shells for each in verdict.findings if each.shells and not verdict.progress), ())


def strips(verdict: Verdict) -> dict[str, list[tuple[Result, str]]]:
    """For each package, its stretches of versions that came out alike."""
    rows: dict[str, list[Mark]] = {}
    for mark in verdict.tried:
        rows.setdefault(mark.package + " nightlies" * mark.nightly, []).append(mark)
    return {
        name: [(result, _stretch(list(marks))) for result, marks in groupby(row, lambda mark: mark.result)]
        for name, row in rows.items()
    }


def _stretch(marks: list[Mark]) -> str:
    names = [short(mark.version) for mark in marks]
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} … {names[-1]} ({len(names)} tried)"


def doing(progress: Progress) -> str:
    text = ": ".join(filter(None, (progress.stage, progress.doing)))
    if left := progress.steps_left:
        text += f" (about {left} step{'s' * (left != 1)} left)"
    if progress.download and not progress.download.done:
        text += f"; {downloading(progress.download)}"
    return text


def downloading(download: Download) -> str:
    minutes, seconds = divmod(round(download.seconds), 60)
    time = f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s" if seconds else "under 1s"
    total = f" of {decimal(download.size)}" if download.size and not download.done else ""
    verb = "downloaded" if download.done else "downloading"
    return f"{verb} {download.name}: {decimal(download.received)}{total} in {time}"


def next_step(verdict: Verdict) -> Sequence[str] | None:
    """The flags of the next command, none when the same command resumes; `None` when there is no next."""
    if verdict.needs_device and not verdict.next_flags and not verdict.reproduced:
        return None if verdict.probes else ("--device=cpu",)
    unfinished = verdict.next_flags or verdict.stopped or verdict.status == "inconclusive"
    return verdict.next_flags if unfinished and not verdict.progress else None


def command_with(verdict: Verdict, flags: Sequence[str]) -> str:
    command = verdict.command or "bisect run REPORT"
    replaced = set(map(_setting, flags)) - _REPEATABLE
    with suppress(ValueError):
        words = shlex.split(command)
        if (kept := [word for word in words if _setting(word) not in replaced]) != words:
            command = shlex.join(kept)
    return f"{command} {shlex.join(flags)}".strip()


def _setting(flag: str) -> str:
    """What a flag sets: `--good` and `--bad` take one version for each package."""
    return flag.partition("==" if "==" in flag and flag.startswith(("--good=", "--bad=")) else "=")[0]


def next_label(verdict: Verdict) -> str:
    if verdict.needs_device and not verdict.next_flags:
        return "To see whether it also fails on a CPU"
    return "To go further" if verdict.next_flags else "To resume" if verdict.stopped else "To try again"
