"""The answer in one line: whether it still fails, and where it broke."""

import re
from collections.abc import Iterable, Mapping

from torchbisect.render.text import Phrase, Span, flat
from torchbisect.verdict import Finding, Mark, Verdict

# The notes of a finding whose package was not seen to flip the result on its own.
_INSEPARABLE = frozenset({"inseparable", "others-changed"})


def headline(verdict: Verdict) -> str:
    return flat(answer(verdict))


def answer(verdict: Verdict, *, only_fix: bool = False) -> Phrase:
    """With `only_fix`, nobody asked where it broke, so that is not said to be missing."""
    if verdict.progress:
        return sentence([("Still bisecting",), *_changes(verdict)])
    if verdict.needs_device and not verdict.reproduced:
        return (f"This needs {_device(verdict.needs_device)}, which this machine lacks.",)
    if verdict.status == "no-repro":
        return (
            f"Nothing to run. Missing: {listed(verdict.missing)}." if verdict.missing else "Nothing to run.",
        )
    if verdict.fix:
        return _verified(verdict, Span(short(verdict.fix)))
    if verdict.status == "not-reproduced":
        return sentence([(_not_reproduced(verdict),)])
    clauses = [*_today(verdict), *_changes(verdict)]
    why = headline_reason(verdict)
    if verdict.status != "found" and not clauses:
        return ("Inconclusive: ", why) if why else ("Inconclusive.",)
    if (
        verdict.status != "found"
        and not only_fix
        and all(finding.change == "fixed" for finding in verdict.findings)
    ):
        clauses.append(
            ("stopped before finding where it broke" if verdict.stopped else "where it broke is not known",)
        )
    elif verdict.stopped:
        clauses.append(("stopped before the end",))
    where = ("On the CPU, not the report's device: ",) * verdict.is_on_another_device
    return (*where, *sentence(clauses or [("Reproduced",)]), *((" ", why) if why else ()))


def known_so_far(verdict: Verdict) -> list[str]:
    """What is certain while a search goes on. One run on a version of the user's choice is no search."""
    if (
        not (verdict.progress and verdict.reproduced)
        or verdict.only_a_change
        or verdict.progress.stage == "try"
    ):
        return []
    clauses = [f"reproduces on {versions(verdict.reported)}" if verdict.reported else "reproduces"]
    # A pass may yet turn out to be no fix, so it is only said to pass.
    for result, verb in (("bad", "still fails"), ("good", "passes")):
        names = [
            f"the newest {'nightly' if mark.nightly else 'release'} ({short(mark.version)})"
            for mark in verdict.newest
            if mark.result == result
        ]
        clauses += [f"{verb} on {listed(dict.fromkeys(names))}"] if names else []
    return clauses


def newest_release(verdict: Verdict) -> str | None:
    """Whether the newest release is affected, which release triage asks of every report."""
    if verdict.progress:
        return None
    mark, affected = verdict.newest_release, verdict.newest_release_affected
    if affected is not None and mark:
        return f"Newest release affected: {'yes' if affected else 'no'} ({_build(mark)})."
    return "Newest release affected: not known."


def _verified(verdict: Verdict, fix: Span) -> Phrase:
    if verdict.fixes is not None:
        return (fix, " fixes it." if verdict.fixes else " does not fix it.")
    why = headline_reason(verdict)
    return ("Whether ", fix, " fixes it is not known.", *((" ", why) if why else ()))


def headline_reason(verdict: Verdict) -> str | None:
    """Why there is no answer, where the headline has to say so itself."""
    lacks_device = verdict.needs_device and not verdict.reproduced
    if verdict.status != "inconclusive" or verdict.progress or lacks_device:
        return None
    return verdict.reason or verdict.stopped


def in_headline(finding: Finding, verdict: Verdict) -> bool:
    """Whether the headline gives both ends of a finding. Of a fix, it gives only the first good version."""
    return finding.change != "fixed" or verdict.only_a_change or verdict.progress is not None


def sentence(clauses: Iterable[Phrase]) -> Phrase:
    parts = [part for clause in clauses for part in ("; ", *clause)]
    return (*parts[1:], ".")


def listed(items: Iterable[str], last: str = "and") -> str:
    *others, final = list(items) or [""]
    return f"{', '.join(others)} {last} {final}" if others else final


def short(version: str) -> str:
    return version[:7] if re.fullmatch(r"[0-9a-f]{40}", version) else version


def versions(packages: Mapping[str, str]) -> str:
    return " + ".join(f"{name} {short(version)}" for name, version in packages.items())


def span(finding: Finding) -> tuple[str | None, str] | None:
    """The boundary as people know it. Releases, where both ends are known, say more than two nightlies."""
    if finding.releases and finding.releases[0]:
        return finding.releases
    return finding.between or finding.nightlies or finding.releases


def commit_link(finding: Finding, commit: str) -> Span:
    home = repository(finding)
    linkable = home and re.fullmatch(r"[0-9a-f]{7,64}", commit)
    return Span(short(commit), f"{home}/commit/{commit}" if linkable else None)


def repository(finding: Finding) -> str | None:
    home = (finding.repository or "").rstrip("/").removesuffix(".git")
    return home if re.fullmatch(r"https?://[\w.-]+(?::\d+)?(?:/[\w.~-]+)*", home, re.ASCII) else None


def _change(finding: Finding, verdict: Verdict) -> str:
    """Such as "torchvision broke between 0.4.2 and 0.5.0"."""
    before, after = span(finding) or (None, None)
    if finding.change == "never-worked":
        return f"no working {finding.package} was found" + (f", back to {short(after)}" if after else "")
    if verdict.only_a_change:
        is_second = finding.change == "fixed" and any(
            each.change == "regression" for each in verdict.findings
        )
        verb = "changed the output" + " again" * is_second
    else:
        verb = "broke" if finding.change == "regression" else "fixed it"
    if before and after and not (finding.commit or finding.changes) and _INSEPARABLE & {*finding.note_codes}:
        ends = f"{short(before)} and {short(after)}"
        return f"{finding.package}, or what changed with it, {verb} between {ends}"
    if before and after:
        return f"{finding.package} {verb} between {short(before)} and {short(after)}"
    return f"{finding.package} {verb}" + (f" by {short(after)}" if after else "")


def _today(verdict: Verdict) -> list[Phrase]:
    judged = [mark for mark in verdict.newest if mark.result != "skip"]
    failing = listed(_build(mark) for mark in judged if mark.result == "bad")
    passing = listed(_build(mark) for mark in judged if mark.result == "good")
    fixes = [_fix(finding) for finding in verdict.findings if finding.change == "fixed"]
    fix: Phrase = tuple(part for each in fixes for part in (" and ", *each))[1:]
    # A search that was stopped knows a version that has the fix, and perhaps not the first.
    fixed_in = "Fixed as of " if verdict.stopped else "Fixed in "
    if verdict.only_a_change:
        return [("The output changed, which may not be a fault",)]
    if verdict.matched and not verdict.reproduced:
        return []  # What was matched is not known to be a failure.
    if judged and judged[-1].result == "bad":
        if fix:
            return [(fixed_in, *fix, f", but fails on {failing}")]
        return [(f"Passes on {passing}, but fails on {failing}" if passing else f"Still fails on {failing}",)]
    remains = f", still fails on {failing}" if failing else ""
    if fix:
        return [(fixed_in, *fix, remains)]
    if passing:
        return [(f"{'Already fixed: passes' if verdict.reproduced else 'Passes'} on {passing}{remains}",)]
    if verdict.reproduced:
        return [(f"Reproduced on {versions(verdict.reported)}" if verdict.reported else "Reproduced",)]
    return []


def _changes(verdict: Verdict) -> list[Phrase]:
    clauses: list[Phrase] = []
    for finding in verdict.findings:
        if in_headline(finding, verdict):
            clauses.append((_change(finding, verdict), *_commit(finding, ", at ", ", likely at ")))
    if verdict.unsupported:
        clauses.append(("the reported versions are not supported together",))
    return clauses


def _fix(finding: Finding) -> Phrase:
    ends = span(finding)
    name = f"{finding.package} {short(ends[1])}" if ends else finding.package
    return (name, *_commit(finding, " by ", ", likely by "))


def _commit(finding: Finding, if_proved: str, if_likely: str) -> Phrase:
    if finding.commit:
        return (if_proved, commit_link(finding, finding.commit))
    return (if_likely, commit_link(finding, finding.likely), " (not proved)") if finding.likely else ()


def _not_reproduced(verdict: Verdict) -> str:
    newer = [mark for mark in verdict.newest if verdict.reported.get(mark.package) != mark.version]
    if verdict.newest and not newer:
        return f"Passes on {listed(map(_build, verdict.newest))}"
    passing = [versions(verdict.reported)] if verdict.reported else []
    passing += [_build(mark) for mark in newer if mark.result == "good"]
    failing = listed(_build(mark) for mark in newer if mark.result == "bad")
    where = f" on {listed(passing, 'or')}" if passing else ""
    return f"Does not reproduce{where}" + (f", but fails on {failing}" if failing else "")


def _build(mark: Mark) -> str:
    return f"{mark.package} {'nightly ' * mark.nightly}{short(mark.version)}"


def _device(name: str) -> str:
    return {"cuda": "a CUDA GPU", "mps": "an Apple GPU (MPS)", "other": "an accelerator"}.get(name, name)
