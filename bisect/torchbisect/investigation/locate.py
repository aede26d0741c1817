"""From a version as it was written to the points that can be run for it."""

import re
from collections.abc import Sequence
from datetime import date, timedelta

from packaging.version import InvalidVersion, Version

from torchbisect.catalog.release import Release
from torchbisect.catalog.tags import PLATFORM
from torchbisect.errors import BadInput, Unavailable
from torchbisect.investigation.ancestry import released_before
from torchbisect.investigation.case import Case
from torchbisect.investigation.points import Point, Track
from torchbisect.probe import Candidate, Source

_DATE = re.compile(r"20\d\d-\d\d-\d\d|20\d{6}")
_COMMIT = re.compile(r"[0-9a-f]{7,40}")
NIGHTLY_GAP = timedelta(days=7)


def locate(case: Case, track: Track, text: str) -> Point:
    """The one point that a flag names, or `BadInput`."""
    package = track.package
    if release := find_release(case, package, text):
        if not release.pythons:
            raise BadInput(f"{package} {release.version} has no wheel for {PLATFORM}.")
        return track.point(release)
    if _COMMIT.fullmatch(text) and not _DATE.fullmatch(text):
        try:
            return at_commit(case, track, text)
        except Unavailable as error:
            raise BadInput(str(error)) from None
    known = [release.version for release in case.releases(package)]
    choice = f": its releases go from {known[0]} to {known[-1]}" if known else f" for {PLATFORM}"
    raise BadInput(f"No index has a wheel of {package} {text}{choice}.")


def find_release(case: Case, package: str, text: str) -> Release | None:
    catalog, variant = case.catalog, case.recipes.variant
    nightlies = (
        [each for each in catalog.nightlies(package, variant) if each.pythons] if text == "nightly" else []
    )
    if text in ("latest", "nightly"):
        return next(reversed(nightlies if text == "nightly" else case.releases(package)), None)
    if not _DATE.fullmatch(text):
        return catalog.find(package, text, variant, case.recipes.wanted_python)
    try:
        day = date.fromisoformat(text)
    except ValueError:
        raise BadInput(f"{text} is not a date.") from None
    nightlies = catalog.nightlies_since(package, variant, day - NIGHTLY_GAP, day, case.recipes.wanted_python)
    recent = [
        each for each in nightlies if each.pythons and each.day and day - NIGHTLY_GAP <= each.day <= day
    ]
    return next(
        reversed(recent or [each for each in case.releases(package) if each.day and each.day <= day]), None
    )


def stand_ins(case: Case, package: str, text: str) -> list[Release]:
    """For a version that no index has, such as `X.Y.Za0`: X.Y.Z or the next there is, then the one before."""
    try:
        number = Version(Version(text).base_version)
    except InvalidVersion:
        return []
    releases = case.releases(package)
    later = [
        each
        for each in releases
        if each.number >= number and each.number.release[:2] == (number.major, number.minor)
    ]
    return [*later[:1], *[each for each in releases if each.number < number][-1:]]


def at_commit(case: Case, track: Track, ref: str, bases: Sequence[Release] = ()) -> Point:
    """The commit's Python files, over each of the releases around it in turn."""
    history = case.workshop.histories.open(track.package)
    if not (commit := history.resolve(ref)):
        raise Unavailable(f"The history of {track.package} has no commit {ref}.")
    if not bases:
        earlier = released_before(case, track, commit)
        later = [each for each in case.releases(track.package) if each not in earlier]
        bases = [*later[:1], *earlier[-1:]]
    if not bases:
        raise Unavailable(f"{track.package} has no wheel for {PLATFORM} to lay a commit over.")

    def choices() -> list[Candidate]:
        return [
            candidate.using(Source(package=track.package, version=base.version, via="overlay", commit=commit))
            for base in bases
            for candidate in track.choices(base)
        ]

    return Point(track.package, commit, choices, bases[0].but(day=history.day(commit)), commit)


def built(case: Case, point: Point) -> Point | None:
    """A commit's point compiled, if builds are allowed and one fits the budget."""
    source = point.choices[-1].source(point.package)
    if not source or not point.commit or case.options.no_build:
        return None
    candidate = point.choices[-1].using(source.but(via="build"))
    if not case.affords_build(point.package, candidate):
        return None
    return Point(point.package, point.label, lambda: [candidate], point.release, point.commit, way="build")
