"""The sentences below the headline, shared by the terminal and Markdown."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

from torchbisect.render.summary import change, commit_link, listed, repository, short, span, versions
from torchbisect.render.text import Code, Line
from torchbisect.values import Result
from torchbisect.verdict import Finding, Mark, ProbeRecord, Progress, Verdict

OUTCOMES: dict[Result, str] = {"good": "passes", "bad": "fails", "skip": "skipped"}
_REPEATABLE = {"--good", "--bad", "--repo"}
_METHODS = {
    "overlay": "This commit and its parent were both run, each with its Python files laid over one wheel.",
    "build": "This commit and its parent were both compiled and run.",
    None: "This commit and its parent were both run.",
}


def title(finding: Finding, verdict: Verdict) -> str:
    return change(finding, verdict.only_a_change)


def facts(finding: Finding) -> list[Line]:
    """What is known of one finding, and on what evidence."""
    lines: list[Line] = []
    if finding.commit:
        lines += _proved(finding, finding.commit)
    elif finding.commit_range:
        first, last = (commit_link(finding, each) for each in finding.commit_range)
        lines.append(
            ("No single commit is proved. The change came after ", first, " and no later than ", last, ".")
        )
    if finding.counts:
        bad, good = finding.counts
        failing = f"{short(bad.label)} fails {bad.failures} of {bad.runs}"
        # Without a verb, a version would run into its count.
        passing = good.label if re.search(r"(?:^|\s)[a-z]+$", good.label) else f"{short(good.label)} fails"
        lines.append((f"Runs: {failing}; {passing} {good.failures} of {good.runs}.",))
    shown = {span(finding)}
    for name, ends in (("Nightlies", finding.nightlies), ("Narrowest", finding.between)):
        if ends and ends[0] and ends not in shown:
            shown.add(ends)
            lines.append((f"{name}: between {short(ends[0])} and {short(ends[1])}.",))
    if finding.held:
        lines.append((f"Held meanwhile: {versions(finding.held)}.",))
    return lines + [(note,) for note in finding.notes[:10]]


def describe(finding: Finding, commit: str) -> Line:
    """A commit with its subject and pull request."""
    line: Line = (commit_link(finding, commit),)
    if not (details := finding.commits.get(commit)):
        return line
    if subject := details.subject.removesuffix(f" (#{details.pull_request})"):
        line += (" ", Code(subject[:200]))
    if number := details.pull_request:
        # A link to github.com itself would leave a cross-reference on the pull request.
        home = (repository(finding) or "").replace("://github.com/", "://redirect.github.com/")
        line += (" (pull request ", Code(str(number), f"{home}/pull/{number}" if home else None), ")")
    return line


def _proved(finding: Finding, commit: str) -> list[Line]:
    fixed = finding.change == "fixed"
    undone = finding.evidence == "revert" or finding.proved_by == "revert"
    name = "Commit" if undone else "First fixed commit" if fixed else "First bad commit"
    lines: list[Line] = [(f"{name}: ", *describe(finding, commit))]
    if details := finding.commits.get(commit):
        about: list[Line] = []
        if details.author:
            about.append(("by ", Code(details.author[:80])))
        if details.date:
            about.append((f"on {details.date[:10]}",))
        if details.first_release:
            about.append((f"first released in {details.first_release}",))
        if details.picked_from:
            about.append(("as a cherry-pick of ", commit_link(finding, details.picked_from)))
        if about:
            lines.append(("Committed ", *[part for each in about for part in (", ", *each)][1:], "."))
    if not undone:
        evidence = _METHODS.get(finding.proved_by, _METHODS[None])
    elif fixed:
        evidence = "Undoing this commit on the passing wheel brings the failure back. Its parent was not run."
    else:
        evidence = (
            "Undoing this commit on the failing wheel cures it. Its parent was not run, "
            "so the commit may only have exposed an older bug."
        )
    return [*lines, (f"Evidence: {evidence[0].lower()}{evidence[1:]}",)]


def remarks(verdict: Verdict) -> list[str]:
    """What qualifies the headline."""
    said = [verdict.unsupported, verdict.reason, verdict.stopped]
    said += [
        f"{mark.package} {short(mark.version)} could not be judged"
        + (f": {mark.reason}" if mark.reason else ".")
        for mark in verdict.newest
        if mark.result == "skip"
    ]
    if verdict.only_a_change:
        said.append("Nothing says which output is right, so this shows a change and not a fault.")
    return list(dict.fromkeys(each for each in said if each))


def setting(verdict: Verdict) -> list[str]:
    """Where it ran, and how that differs from the reporter's machine."""
    lines = []
    if verdict.reported and verdict.probes:
        lines.append(f"{'Reproduced' if verdict.reproduced else 'Tried'} on {versions(verdict.reported)}.")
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
    # Once the failure has shown here, the differences explain nothing.
    if verdict.differences and not verdict.reproduced and not verdict.progress:
        lines.append(f"Unlike the report: {listed(verdict.differences)}.")
    return lines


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


def probed(probe: ProbeRecord) -> str:
    how = "commit undone" if probe.reverted else probe.via
    return versions(probe.packages) + (f" ({how})" if how != "wheel" else "")


def doing(progress: Progress) -> str:
    text = ": ".join(filter(None, (progress.stage, progress.doing)))
    if left := progress.steps_left:
        text += f" (about {left} step{'s' * (left != 1)} left)"
    return text


def next_step(verdict: Verdict) -> Sequence[str] | None:
    """The flags of the next command, none when the same command resumes; `None` when there is no next."""
    if verdict.needs_device and not verdict.next_flags and not verdict.reproduced:
        return ("--device=cpu",)
    unfinished = verdict.next_flags or verdict.stopped or verdict.status == "inconclusive"
    return verdict.next_flags if unfinished and not verdict.progress else None


def command_with(verdict: Verdict, flags: Sequence[str]) -> str:
    command = verdict.command or "bisect run REPORT"
    replaced = {flag.partition("=")[0] for flag in flags} - _REPEATABLE
    with suppress(ValueError):
        words = shlex.split(command)
        if (kept := [word for word in words if word.partition("=")[0] not in replaced]) != words:
            command = shlex.join(kept)
    return f"{command} {shlex.join(flags)}".strip()


def next_label(verdict: Verdict) -> str:
    if verdict.needs_device and not verdict.next_flags:
        return "To see whether it also fails on a CPU"
    return "To go further" if verdict.next_flags else "To resume" if verdict.stopped else "To try again"
