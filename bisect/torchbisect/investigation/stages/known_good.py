"""The versions that are said to work. A flag that is wrong is an error; a claim in the text is dropped."""

from collections.abc import Sequence
from dataclasses import replace

from torchbisect.catalog.release import Release
from torchbisect.investigation.axes.releases import download_costs
from torchbisect.investigation.candidates import Candidates
from torchbisect.investigation.events import Emit, Rejected, note
from torchbisect.investigation.locate import built, find_release, locate, nearest_releases, release_or_nearest
from torchbisect.investigation.points import Direction, Point
from torchbisect.investigation.runs import Runs
from torchbisect.investigation.stages.hypotheses import Hypothesis
from torchbisect.judge.checks.prints import Prints
from torchbisect.options import is_installed
from torchbisect.search import Ask, Line, advise


def claimed_good(hypothesis: Hypothesis, bad: Point, emit: Emit) -> list[Point]:
    subject, candidates = hypothesis.subject, hypothesis.candidates
    package, series, points = subject.package, candidates.series(subject.package), []
    for named in subject.good:
        if named.is_given:
            if (point := locate(candidates, package, named.text)).place == bad.place:
                raise Rejected(note("good-is-bad", version=named.text))
            points.append(_on_the_older_wheel(point) if point.commit and _is_older(point, bad) else point)
        elif (release := find_release(candidates, package, named.text)) and release.pythons:
            points.append(series.point(release))
        else:
            emit(note("good-unavailable", name=f"{package} {named.text}"))
            points += map(series.point, nearest_releases(candidates, package, named.text))
    if not points and subject.good_companion:
        points += map(
            series.point, filter(None, [paired_with(candidates, package, subject.good_companion.text)])
        )
    return [point for point in points if point.place != bad.place]


def known_good(
    claimed: Sequence[Point], bad: Point, hypothesis: Hypothesis, runs: Runs, emit: Emit, *, may_build: bool
) -> list[Point]:
    """Those of the `claimed` that do pass."""
    signature, passing = runs.signature, []
    assert signature
    only_prints = isinstance(signature, Prints) and signature.needs_comparison
    for point in claimed:
        # Another version's binaries may be what fails, so a commit gets its own before it is disbelieved.
        if runs.settle(point, then=likely_next(hypothesis, bad)) != "good" and point.commit and may_build:
            point = built(point, hypothesis.candidates.environments, emit) or point
        # It was seen to work with the dependencies of its day, so the reporter's pins may be what fails it.
        dated = hypothesis.candidates.dated(point) if runs.settle(point) == "bad" else None
        if dated and runs.settle(dated) == "good":
            point = point.only(dated.choices[0])
        state = runs.settle(point)
        # One failure of a flaky repro settles nothing: the search will.
        if state == "good" or (state == "bad" and runs.is_flaky):
            passing.append(point)
        elif state == "skip":
            emit(note("good-untestable", name=point.name, why=runs.why_skipped(point).reason))
        elif not hypothesis.subject.has_flagged_good:
            emit(
                note("good-prints-alike", name=point.name)
                if only_prints
                else note("good-fails", name=point.name)
            )
        elif only_prints:
            raise Rejected(note("good-flag-prints-alike", good=point.label, bad=bad.label))
        else:
            raise Rejected(
                note("good-flag-fails", good=point.label, bad=bad.label, failure=signature.description)
            )
    return passing


def paired_with(candidates: Candidates, package: str, version: str | None) -> Release | None:
    """The release that goes with this version of its companion."""
    name = candidates.profiles[package].companion
    companion = release_or_nearest(candidates, name, version) if name and version else None
    return companion and candidates.supporting(package, companion)


def likely_next(hypothesis: Hypothesis, bad: Point) -> list[Point]:
    """To prefetch: the newest release or what `--good` names, and then the middle of the range that the flags give."""
    if hypothesis.subject.is_installed:
        return []
    subject, candidates = hypothesis.subject, hypothesis.candidates
    series = candidates.series(subject.package)
    named = [
        find_release(candidates, subject.package, each.text)
        for each in subject.good
        if each.is_given and not is_installed(each.text)
    ]
    good = [release for release in named if release and release.pythons]
    points = [series.point(release) for release in good]
    if hypothesis.tries_newest and not hypothesis.runs.signature:
        points = [*map(series.point, candidates.releases(subject.package)[-1:]), *points]
    if not subject.is_between_flags or len(good) != 1 or not bad.release:
        return points
    older, newer = sorted((good[0].number, bad.release.number))
    between = [
        series.point(each) for each in candidates.releases(subject.package) if older <= each.number <= newer
    ]
    if len(between) < 3:
        return points
    change: Direction = "regression" if older == good[0].number else "fixed"
    advice = advise(
        Line(len(between), change, costs=download_costs(candidates, between), trust_ends=True), []
    )
    return points + [between[index] for index in (advice.indices if isinstance(advice, Ask) else ())]


def _is_older(one: Point, other: Point) -> bool:
    days = [point.release.day for point in (one, other) if point.release and point.release.day]
    return len(days) == 2 and days[0] <= days[1]


def _on_the_older_wheel(point: Point) -> Point:
    first = point.choices[0].version(point.package)
    return replace(
        point,
        make_choices=lambda: sorted(point.choices, key=lambda each: each.version(point.package) == first),
    )
