"""From a version as it was written to the points that can be run for it."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta

from packaging.version import InvalidVersion, Version

from torchbisect.catalog.release import Release
from torchbisect.core.errors import BadInput, Unavailable
from torchbisect.core.probe import Candidate
from torchbisect.investigation.candidates import Candidates
from torchbisect.investigation.environments import Environments
from torchbisect.investigation.events import Building, Emit, Rejected, Suggested, note
from torchbisect.investigation.points import Point, Series
from torchbisect.options import is_installed

_DATE = re.compile(r"20\d\d-\d\d-\d\d|20\d{6}")
_COMMIT = re.compile(r"[0-9a-f]{7,40}")
NIGHTLY_GAP = timedelta(days=7)


def locate(candidates: Candidates, package: str, text: str) -> Point:
    """The one point that a spec's version names."""
    if is_installed(text):
        existing = candidates.environments.installed(package, text)
        return Point(package, existing.version(package), lambda: [existing], at=existing.installed or "")
    if release := find_release(candidates, package, text):
        if not release.pythons:
            raise Rejected(note("no-wheel", name=f"{package} {release.version}"))
        return candidates.series(package).point(release)
    known = [release.version for release in candidates.releases(package)]
    if not known:
        raise Rejected(note("no-wheel", name=package))
    if not _COMMIT.fullmatch(text) or _DATE.fullmatch(text):
        raise Rejected(note("unknown-version", name=f"{package} {text}", first=known[0], last=known[-1]))
    try:
        point = at_commit(candidates, candidates.series(package), text)
    except Unavailable as error:
        raise BadInput(str(error)) from None
    if not point:
        raise Rejected(note("unknown-commit", package=package, ref=text))
    return point


def find_release(candidates: Candidates, package: str, text: str) -> Release | None:
    if text in ("latest", "nightly"):
        listed = candidates.nightlies(package) if text == "nightly" else candidates.releases(package)
        return next(reversed(listed), None)
    if not _DATE.fullmatch(text):
        return candidates.find(package, text)
    try:
        day = date.fromisoformat(text)
    except ValueError:
        raise Rejected(note("not-a-date", text=text)) from None
    by_then = [each for each in candidates.releases(package) if each.day and each.day <= day]
    return next(reversed(candidates.nightlies(package, (day - NIGHTLY_GAP, day)) or by_then), None)


def nearest_releases(candidates: Candidates, package: str, text: str) -> list[Release]:
    """For a version that no index has, such as `X.Y.Za0`: X.Y.Z or the next there is, then the one before."""
    try:
        number = Version(Version(text).base_version)
    except InvalidVersion:
        return []
    releases = candidates.releases(package)
    later = [
        each
        for each in releases
        if each.number >= number and each.number.release[:2] == (number.major, number.minor)
    ]
    return [*later[:1], *[each for each in releases if each.number < number][-1:]]


def release_or_nearest(candidates: Candidates, package: str, text: str) -> Release | None:
    return find_release(candidates, package, text) or next(
        iter(nearest_releases(candidates, package, text)), None
    )


def at_commit(
    candidates: Candidates, series: Series, ref: str, bases: Sequence[Release] = ()
) -> Point | None:
    """The commit's Python files, on each of the releases around it in turn."""
    package, history = series.package, candidates.environments.history(series.package)
    if not (commit := history.resolve(ref)):
        return None
    if not bases:
        earlier = released_before(candidates, series, commit)
        bases = [*[each for each in candidates.releases(package) if each not in earlier][:1], *earlier[-1:]]

    def choices() -> list[Candidate]:
        return [
            each.changing(package, via="overlay", commit=commit)
            for base in bases
            for each in series.choices(base)
        ]

    return Point(package, commit, choices, bases[0].but(day=history.day(commit)), commit)


def released_before(candidates: Candidates, series: Series, commit: str) -> list[Release]:
    """The releases older than the first one to hold `commit`. Dates cannot say, as a release is cut early."""
    environments, releases = candidates.environments, candidates.releases(series.package)
    history = environments.history(series.package)
    day, tags = history.day(commit), history.tags_holding(commit)

    def holds(release: Release) -> bool:
        if release.number in tags:
            return tags[release.number]
        if release.day and release.day < day:
            return False
        try:
            placement = environments.place(series.package, series.choices(release)[-1])
        except Unavailable:
            placement = None
        # A wheel that the clone does not reach is most likely newer than all of it.
        return not placement or history.is_ancestor(commit, placement.commit)

    if all(each.day or each.number in tags for each in releases):
        first = next((at for at, each in enumerate(releases) if holds(each)), len(releases))
    else:
        first = bisect_left(releases, True, key=holds)  # Each question costs a download.
    if first == len(releases) and not history.is_ancestor(commit, history.tip):
        # No release will ever hold a commit on a side branch, however old it is.
        return [each for each in releases if not each.day or each.day <= day]
    return releases[:first]


def built(point: Point, environments: Environments, emit: Emit) -> Point | None:
    """A commit's point compiled, if that can be done."""
    candidate = point.choices[-1].changing(point.package, via="build", commit=point.commit)
    compiled = replace(point, built=True).only(candidate)
    return compiled if affords(compiled, environments, emit) else None


def affords(point: Point, environments: Environments, emit: Emit) -> bool:
    """Whether the machine and the budget have room for a build. If not, the verdict says why."""
    if why := environments.refusal(point.choices[0]):
        emit(note("build-refused", why=why))
        return False
    seconds, left = environments.cost(point.choices[0]), environments.seconds_left()
    if left is not None and seconds > left:
        emit(note("build-over-budget", seconds=seconds))
        emit(Suggested(f"--budget={int(seconds * 2 / 60) + 6}m"))
        return False
    if seconds:
        emit(Building(note("building", name=point.name, seconds=seconds)))
    return True
