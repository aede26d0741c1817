"""Which versions really ran? A frame's file, line and source text fit only some releases."""

import math
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

from packaging.version import InvalidVersion, Version

from torchbisect.catalog.indexes import Catalog
from torchbisect.catalog.release import Release, Wheel
from torchbisect.core.errors import Fault, Unavailable
from torchbisect.core.values import Frame
from torchbisect.investigation.events import Doing, Emit, Note, note
from torchbisect.profiles import Profile
from torchbisect.report.model import Sighting
from torchbisect.spec import Spec

MOST_SIGHTINGS, MOST_FILES = 4, 8
FAR = 1000
"""In lines. A frame whose text is not in its file at all counts as this far from its place."""
_INSTALLED = re.compile(r"(?:site|dist)-packages/(?:[^/]+\.egg/)?(.+)")
_STANDARD_LIBRARY = re.compile(r"/lib/python\d[\d.]*/|/Lib/|^<")


def check_provenance(spec: Spec, catalog: Catalog, emit: Emit) -> dict[str, str]:
    """Note what the frames say, and return the newest fitting version where the reporter's does not fit."""
    fitted: dict[str, str] = {}
    seen: dict[str, set[tuple[str, int]]] = {}
    for sighting in spec.leads.sightings[:MOST_SIGHTINGS]:
        for profile in catalog.profiles.known.values():
            if not (frames := _frames_in(profile, sighting.frames)):
                continue
            emit(Doing(note("matching-frames", package=profile.name)))
            claimed = sighting.claimed.get(profile.name) or (
                spec.leads.bad.get(profile.name) if sighting.by_reporter else None
            )
            if (
                not claimed
                and not sighting.by_reporter
                and seen.get(profile.name, set()) >= set(map(_place, frames))
            ):
                continue  # somebody quoting an earlier traceback
            seen.setdefault(profile.name, set()).update(map(_place, frames))
            try:
                fits = _match(catalog, profile.name, frames, claimed, sighting, emit)
            except Fault as fault:
                emit(note("frames-unmatched", why=str(fault)))
                return {}
            if fits and sighting.by_reporter:
                fitted.setdefault(profile.name, fits[-1].version)
    opening = next((each for each in spec.leads.sightings if each.by_reporter and each.raised), None)
    if opening and (elsewhere := _foreign(opening, spec, catalog)):
        emit(elsewhere)
    return fitted


def nearest_to_frames(spec: Spec, catalog: Catalog, releases: Sequence[Release]) -> list[Release]:
    """Those that have the reporter's lines, the closest to their places first. That dates a source build too."""
    own = [
        frame for each in spec.leads.sightings[:MOST_SIGHTINGS] if each.by_reporter for frame in each.frames
    ]
    profile = catalog.profiles[releases[0].package] if releases else None
    frames = [each for each in _frames_in(profile, own, in_a_checkout=True) if each.source] if profile else []
    if not frames or not catalog.contents.serves_parts(_wheel_of(releases[-1])):
        return []

    def distance(release: Release) -> float:
        files = _files(catalog, release, frames) or {}
        letters = {path: [*map(_letters, text.split("\n"))] for path, text in files.items()}
        gaps = [_lines_away(frame, letters.get(frame.file, ())) for frame in frames]
        return math.inf if min(gaps) == FAR else sum(map(math.log1p, gaps))

    with ThreadPoolExecutor(6) as pool:
        distances = list(pool.map(distance, releases))
    ranked = sorted(range(len(releases)), key=lambda at: (distances[at], -at))
    return [releases[at] for at in ranked if distances[at] < math.inf]


def _lines_away(frame: Frame, lines: Sequence[str]) -> int:
    shown = _letters(frame.source)
    return min([FAR, *(abs(at - frame.line) for at, line in enumerate(lines, 1) if line and line == shown)])


def _place(frame: Frame) -> tuple[str, int]:
    return frame.file, frame.line


def _match(
    catalog: Catalog,
    package: str,
    frames: Sequence[Frame],
    claimed: str | None,
    sighting: Sighting,
    emit: Emit,
) -> list[Release]:
    releases = catalog.releases(package, "cpu")
    named = [release for release in releases if claimed and _is(release, claimed)]
    # A source build or a nightly is no release, so a match would say nothing new.
    if (claimed and not named) or not releases:
        return []
    # A claim is doubted only when its wheels were read and do not fit.
    if any(_fits(catalog, release, frames) is not False for release in named):
        return []
    with ThreadPoolExecutor(6) as pool:
        verdicts = list(pool.map(lambda release: _fits(catalog, release, frames), releases))
    fits = [release for release, fit in zip(releases, verdicts, strict=True) if fit]
    emit(
        note(
            "frames-fit",
            author=None if sighting.by_reporter else sighting.author,
            package=package,
            versions=[release.version for release in fits],
            claimed=claimed,
            unread=verdicts.count(None),
            releases=len(releases),
        )
    )
    return fits


def _is(release: Release, claimed: str) -> bool:
    """1.5 may mean any 1.5.x."""
    try:
        number = Version(claimed)
    except InvalidVersion:
        return False
    return release.number == number or (
        not number.is_prerelease and release.number.release[:2] == number.release
    )


def _frames_in(profile: Profile, frames: Sequence[Frame], *, in_a_checkout: bool = False) -> list[Frame]:
    """The frames inside the package, with paths as in its wheel. The innermost files tell most."""
    inside = []
    checkout = re.compile(rf".*/((?:{'|'.join(map(re.escape, profile.import_names))})/.+)")
    for frame in frames:
        path = frame.file.replace("\\", "/")
        found = _INSTALLED.search(path) or (in_a_checkout and checkout.match(path))
        if found and found[1].split("/")[0] in profile.import_names and found[1].endswith(".py"):
            # Markdown turns an unfenced __init__.py into init.py.
            inside.append(frame.but(file=re.sub(r"/\**_*init_*\**\.py$", "/__init__.py", found[1])))
    files = list(dict.fromkeys(frame.file for frame in reversed(inside)))[:MOST_FILES]
    return [
        frame for frame in inside if frame.file in files and (frame.source or frame.function.isidentifier())
    ]


def _wheel_of(release: Release) -> Wheel:
    """Python files are alike on every platform, and Linux is what most reporters have."""
    return max(
        release.wheels, key=lambda each: ("linux" in each.filename, "x86_64" in each.filename, each.filename)
    )


def _files(catalog: Catalog, release: Release, frames: Sequence[Frame]) -> dict[str, str] | None:
    """None when the wheel cannot be read."""
    try:
        return catalog.contents.files(_wheel_of(release), sorted({frame.file for frame in frames}))
    except Unavailable:
        return None


def _fits(catalog: Catalog, release: Release, frames: Sequence[Frame]) -> bool | None:
    if (files := _files(catalog, release, frames)) is None:
        return None
    return all(_line_fits(frame, files.get(frame.file, "").split("\n")) for frame in frames)


def _line_fits(frame: Frame, lines: Sequence[str]) -> bool:
    if not 0 < frame.line <= len(lines) or not lines[frame.line - 1].strip():
        return False
    if shown := _letters(frame.source):
        actual = _letters(lines[frame.line - 1])
        return bool(actual) and (actual.startswith(shown) or shown.startswith(actual))
    line = lines[frame.line - 1]
    indent = len(line) - len(line.lstrip())
    defined = (re.match(r"( *)(?:async )?def (\w+)", each) for each in reversed(lines[: frame.line]))
    enclosing = next((found[2] for found in defined if found and len(found[1]) < indent), "")
    return _letters(enclosing) == _letters(frame.function)


def _letters(text: str) -> str:
    """Unfenced text loses its asterisks and underscores."""
    return re.sub(r"[\W_]", "", text)


def _foreign(sighting: Sighting, spec: Spec, catalog: Catalog) -> Note | None:
    """A note when the failure is raised outside the packages that could be bisected."""
    frames = [
        frame
        for frame in sighting.frames
        if not _STANDARD_LIBRARY.search(frame.file) or _INSTALLED.search(frame.file)
    ]
    if not frames:
        return None
    path = frames[-1].file.replace("\\", "/")
    installed = _INSTALLED.search(path)
    parts = PurePosixPath(installed[1] if installed else path).parts
    # A script that uses no package with a profile is about one of those that it does use.
    used = () if catalog.profiles.known.keys() & {*spec.repro.packages} else spec.repro.packages
    ours = set(catalog.profiles.modules(*spec.leads.bad, *filter(None, [spec.package]), *used))
    if ours & set(parts) or (not installed and (spec.is_runnable or len(parts) < 2)):
        return None
    place = {"path": "/".join(parts[-3:]), "line": frames[-1].line}
    if installed or not path.startswith("/"):
        return note("raised-in-other-project", project=parts[0].removesuffix(".py"), **place)
    return note("raised-in-own-code", **place)
