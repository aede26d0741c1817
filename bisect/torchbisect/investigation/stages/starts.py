"""The versions on which a report is tried, likeliest first."""

from collections.abc import Iterator
from contextlib import suppress

from torchbisect.catalog.release import Release
from torchbisect.core.errors import Unavailable
from torchbisect.investigation.candidates import Candidates, forcing, name_of
from torchbisect.investigation.events import (
    Emit,
    Inconclusive,
    Rejected,
    note,
)
from torchbisect.investigation.locate import (
    at_commit,
    built,
    find_release,
    locate,
    nearest_releases,
    release_or_nearest,
)
from torchbisect.investigation.points import Point, Series
from torchbisect.investigation.stages.hypotheses import Hypothesis
from torchbisect.investigation.stages.known_good import paired_with
from torchbisect.investigation.stages.provenance import nearest_to_frames
from torchbisect.investigation.stages.start import Start
from torchbisect.investigation.stages.unnamed import unnamed_starts
from torchbisect.options import Options

MOST_NAMED = 3


def starts(hypothesis: Hypothesis, options: Options, fitted: dict[str, str], emit: Emit) -> Iterator[Start]:
    subject, candidates = hypothesis.subject, hypothesis.candidates
    package, series = subject.package, candidates.series(subject.package)
    if subject.bad and subject.bad[0].is_given:
        yield from _given(hypothesis, options, emit)
        return
    for named in subject.bad:
        yield from _stated(candidates, package, named.text, hypothesis.spec.leads.built_from.get(package))
    companion = candidates.profiles[package].companion or ""
    # People name the companion that they meant to install, and the traceback shows the one that ran.
    if (
        companion in fitted
        and subject.bad
        and (release := release_or_nearest(candidates, package, subject.bad[0].text))
    ):
        why = note("traceback-fits", name=f"{companion} {fitted[companion]}")
        yield Start(as_reported(candidates, release, fitted[companion]), False, why)
    paired = None if subject.bad else paired_with(candidates, package, (subject.pins | fitted).get(companion))
    if paired:
        why = note("version-paired", package=package, version=paired.version, other=companion)
        yield Start(as_reported(candidates, paired), why=why)
    if package in fitted and (release := candidates.find(package, fitted[package])):
        yield Start(series.point(release), why=note("traceback-fits", name=f"{package} {release.version}"))
    elif not subject.bad and not paired:
        yield from unnamed_starts(hypothesis)
    elif subject.bad:
        yield from _like_the_traceback(hypothesis)


def _like_the_traceback(hypothesis: Hypothesis) -> Iterator[Start]:
    """A source build keeps an old number for months, and a pasted listing may be of another environment."""
    subject, candidates = hypothesis.subject, hypothesis.candidates
    tried = [
        near for each in subject.bad for near in nearest_releases(candidates, subject.package, each.text)
    ]
    minors = [each for each in candidates.releases(subject.package) if not each.number.micro]
    for release in nearest_to_frames(hypothesis.spec, candidates.catalog, minors)[:1]:
        if release.number.release[:2] not in [each.number.release[:2] for each in tried]:
            why = note("traceback-is-like", name=f"{release.package} {release.version}")
            yield Start(candidates.series(release.package).point(release), False, why, is_a_guess=True)


def also_named(hypothesis: Hypothesis) -> Iterator[Start]:
    """The report's other versions, since its words may have been read the wrong way round."""
    subject, candidates = hypothesis.subject, hypothesis.candidates
    if any(each.is_given for each in (*subject.bad, *subject.good)):
        return
    for text in hypothesis.spec.leads.named.get(subject.package, ())[:MOST_NAMED]:
        if (release := release_or_nearest(candidates, subject.package, text)) and release.pythons:
            why = note("version-on-other-side", version=release.version)
            yield Start(candidates.series(subject.package).point(release), why=why, is_a_guess=True)


def _given(hypothesis: Hypothesis, options: Options, emit: Emit) -> Iterator[Start]:
    candidates, python = hypothesis.candidates, hypothesis.spec.python
    for named in hypothesis.subject.bad:
        point = locate(candidates, hypothesis.subject.package, named.text)
        if point.release and not point.commit:
            if python and python not in point.release.pythons:
                raise Rejected(note("no-wheel-for-python", name=point.name, python=python))
            yield Start(as_reported(candidates, point.release))
            continue
        # A pass on one wheel's binaries says nothing of the other's.
        yield from (Start(point.only(candidate)) for candidate in point.choices)
        if (
            point.commit
            and options.compiles == "all"
            and (compiled := built(point, candidates.environments, emit))
        ):
            yield Start(compiled)


def _stated(candidates: Candidates, package: str, text: str, ref: str | None) -> Iterator[Start]:
    release, name = find_release(candidates, package, text), f"{package} {text}"
    if release and release.pythons:
        yield Start(as_reported(candidates, release))
        return
    lacking = note("no-wheel", name=name) if release else note("not-on-index", name=name)
    if not (nearest := nearest_releases(candidates, package, text)):
        raise Inconclusive(lacking)
    if ref:
        point = None
        with suppress(Unavailable):
            point = at_commit(
                candidates,
                Series(package, lambda base: as_reported(candidates, base).choices),
                ref,
                nearest[:1],
            )
        if point:
            yield Start(point, False, note("source-build", name=name, commit=ref, version=nearest[0].version))
        else:
            lacking = note("source-build-unavailable", name=name, commit=ref)
    for each in nearest:
        yield Start(
            as_reported(candidates, each), False, note("substitute", lacking=lacking, version=each.version)
        )


def as_reported(candidates: Candidates, release: Release, companion: str | None = None) -> Point:
    """The reporter's own environment, even where its packages' metadata forbids it."""
    name = candidates.profiles[release.package].companion
    stated = (
        None if name in set(map(name_of, candidates.held)) else companion or candidates.pins.get(name or "")
    )
    beside = find_release(candidates, name, stated) if name and stated else None
    if beside and not set(beside.pythons) & set(release.pythons):
        beside = None
    pinned = candidates.candidate(release, pinned=True, beside=beside)
    pins = {
        name: version
        for name, version in candidates.pins.items()
        if f"{name}=={version}" in pinned.requirements
    }
    dated = candidates.candidate(release, pinned=False, beside=beside)
    choices = [pinned, forcing(pinned, pins), dated, *candidates.choices(release)]
    return Point(release.package, release.version, lambda: choices, release)
