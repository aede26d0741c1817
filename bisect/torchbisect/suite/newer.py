"""Whether a later release cures a cause, and the requirement that avoids it."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import takewhile

from packaging.version import InvalidVersion, Version

from torchbisect.catalog.release import Release
from torchbisect.core.probe import Candidate, Source
from torchbisect.investigation.candidates import Candidates
from torchbisect.suite.model import Newer
from torchbisect.suite.running import Job, Results, Suite
from torchbisect.suite.survey import Broken
from torchbisect.verdict import Finding

MOST_EXCLUDED = 6
# Each may cost a download.
MOST_TRIED = 4


def releases_from(finding: Finding, candidates: Candidates) -> list[Release]:
    """The first that has a regression, and all later ones."""
    if finding.change != "regression" or not (ends := _numbers(finding)):
        return []
    return [each for each in candidates.releases(finding.package) if each.number > ends[0]]


def on_newer(
    broken: Mapping[str, Broken],
    releases: Sequence[Release],
    bad: Candidate,
    candidates: Candidates,
    suite: Suite,
) -> Newer | None:
    """`releases` start where the tests broke, and `bad` is the suite's failing side."""
    if not releases:
        return None
    version = candidates.environments.plan(bad).versions.get(releases[0].package)
    known = max((at for at, each in enumerate(releases) if each.version == version), default=0)
    if not (later := [each for each in releases[known + 1 :] if bad.python in each.pythons]):
        return Newer(newest=releases[-1].version, cured=False if known == len(releases) - 1 else None)

    @cache
    def results(release: Release, attempt: int) -> Results:
        return suite.run([Job(_moved(bad, release, candidates), attempt, list(broken))])[0]

    def is_cured(release: Release) -> bool:
        return all(results(release, attempt).passes(test) for attempt in (0, 1) for test in broken)

    newest = results(later[-1], 0)
    newer = Newer(newest=later[-1].version, cured=None, passing=sum(map(newest.passes, broken)))
    # A bug may come back, so a constraint lets in no release that has not been run.
    if cured := list(takewhile(is_cured, later[::-1][:MOST_TRIED])):
        return newer.but(cured=True, cured_in=cured[-1].version)
    remains = any(each.recurs(newest.failure(test)) for test, each in broken.items())
    return newer.but(cured=False if remains else None)


def constraint(finding: Finding, releases: Sequence[Release], newer: Newer | None) -> str | None:
    """It also rules out the releases that could not be tested next to the boundary."""
    if not (ends := _numbers(finding)):
        return None
    if finding.change == "fixed":
        return f"{finding.package}>={ends[1]}"
    if not releases:
        return None
    if not (newer and newer.cured_in):
        return f"{finding.package}<{releases[0].number}"
    bad = [each.number for each in releases if each.number < Version(newer.cured_in)]
    if len(bad) > MOST_EXCLUDED:
        return f"{finding.package}>={newer.cured_in}"
    return finding.package + ",".join(f"!={each}" for each in bad)


def _numbers(finding: Finding) -> tuple[Version, Version] | None:
    """None for Python, a CUDA variant, and a package that came or went."""
    if not finding.releases or finding.package in ("python", "cuda"):
        return None
    try:
        return Version(finding.releases[0] or ""), Version(finding.releases[1])
    except InvalidVersion:
        return None


def _moved(candidate: Candidate, release: Release, candidates: Candidates) -> Candidate:
    """With this release, and with the releases that are built against it or that it is built against."""
    along = [candidates.companion(release, {})] + [
        candidates.supporting(each.package, release)
        for each in candidate.sources
        if candidates.profiles[each.package].companion == release.package
    ]
    for each in filter(None, (release, *along)):
        candidate = candidate.using(Source(package=each.package, version=each.version))
    return candidate.but(as_of=max(candidate.as_of, release.day or candidate.as_of))
