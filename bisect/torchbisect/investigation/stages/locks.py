"""From two lock files to the fewest upgrades that break the repro, and on to each one's releases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from torchbisect.catalog.release import Release
from torchbisect.core.probe import Candidate
from torchbisect.investigation.axes import confirm
from torchbisect.investigation.axes.releases import look_outward
from torchbisect.investigation.axes.upgrades import Upgrades, upgrades_between
from torchbisect.investigation.candidates import Candidates, name_of
from torchbisect.investigation.events import Emit, Entered, Inconclusive, Rejected, note
from torchbisect.investigation.points import Direction, Edge, Point, Series
from torchbisect.investigation.runs import Runs
from torchbisect.investigation.stages.blame import Culprit, blame, releases_between
from torchbisect.investigation.stages.calibrate import calibrate
from torchbisect.investigation.stages.hypotheses import Hypothesis, Request, is_allowed
from torchbisect.investigation.stages.reproduce import reproduce
from torchbisect.investigation.stages.start import Start
from torchbisect.judge.judgement import Judgement
from torchbisect.profiles import Profiles
from torchbisect.projects.origins import Origins, may_come_from
from torchbisect.search.groups import Broken, fewest

MOST_CAUSES = 3
ABSENT = "absent"


@dataclass(frozen=True)
class LockedFailure:
    """The failure, seen with one lock and not with the other."""

    hypothesis: Hypothesis
    upgrades: Upgrades
    good: Point
    bad: Point


def upgrades_of(hypothesis: Hypothesis, request: Request) -> Upgrades:
    assert request.locks
    candidates, options, bundle = hypothesis.candidates, request.options, request.bundle
    names = {name for lock in request.locks for name in (*lock.unpinned, *(pin.name for pin in lock.pins))}
    barred = {name for name in names if not is_allowed(name, options, candidates.profiles)}
    # `pip freeze` lists the project itself, which is here as the checkout.
    locks = [each.without(bundle.shadowed) for each in request.locks]
    origins = Origins(request.options.but(package=request.spec.package), candidates.profiles)
    locks = [each.withholding(origins.private(each.indexes)) for each in locks]
    python = hypothesis.spec.python or hypothesis.spec.leads.python
    if not (upgrades := upgrades_between((locks[0], locks[1]), candidates, python, bundle.python, barred)):
        raise Rejected(note("locks-share-nothing"))
    declared = (*bundle.requirements, *hypothesis.runs.experiment.repro.requirements)
    sure = [
        *(text for text in declared if text in candidates.extras),
        *(name for name in candidates.extras if name in (*candidates.profiles.known, "pytest")),
    ]
    return replace(upgrades, extras=(*upgrades.extras, *_not_in_locks(sure, request)))


def reproduce_locked(hypotheses: Sequence[Hypothesis], request: Request, emit: Emit) -> LockedFailure | None:
    ways: dict[Candidate, Upgrades] = {}

    def start(upgrades: Upgrades, *, is_a_guess: bool = False) -> Start:
        ways[(point := _point(upgrades, upgrades.changed)).choices[0]] = upgrades
        why = note("differences-lost", names=lost) if (lost := upgrades.lost_differences) else None
        return Start(point, not lost, why, is_a_guess)

    def starts(hypothesis: Hypothesis) -> Iterator[Start]:
        upgrades, runs = upgrades_of(hypothesis, request), hypothesis.runs
        unpinned = [text for lock in upgrades.locks for text in (*lock.loose, *lock.foreign)]
        indexes = _unused_indexes(request, hypothesis.candidates.profiles)
        for each in (
            *upgrades.unhonoured(),
            *upgrades.choices_made(),
            *[note("entries-unpinned", entries=sorted({*unpinned}))] * bool(unpinned),
            *[note("indexes-unused", lines=indexes)] * bool(indexes),
        ):
            emit(each)
        if not upgrades.changed:
            lost = upgrades.lost_differences
            raise (
                Inconclusive(note("differences-lost", names=lost)) if lost else Rejected(note("locks-alike"))
            )
        yield (first := start(upgrades))
        # A package's name is only guessed from its module's, so the locks get their chance without such guesses.
        private = [name for lock in upgrades.locks for name in (*lock.foreign, *lock.own)]
        guesses = [
            text
            for text in _not_in_locks(hypothesis.candidates.extras, request)
            if not may_come_from(name_of(text), private)
        ]
        if runs.state(first.point) == "skip" and guesses:
            yield (first := start(upgrades := replace(upgrades, extras=(*upgrades.extras, *guesses))))
        if runs.state(first.point) == "good":
            yield start(upgrades.swapped(), is_a_guess=not request.spec.good_lock)

    if not (held := reproduce(hypotheses, request, {}, emit, starts)):
        return None
    hypothesis, bad = held
    runs = hypothesis.runs
    upgrades = ways[bad.choices[0]]
    if request.spec.good_lock and upgrades.written != upgrades_of(hypothesis, request).written:
        raise Rejected(note("locks-swapped"))
    calibrate(runs, bad, [good := _point(upgrades, ())], (), None, emit)
    emit(Entered("upgrades"))
    return LockedFailure(hypothesis, upgrades, good, bad)


def why_not_good(locked: LockedFailure) -> Inconclusive | None:
    runs = locked.hypothesis.runs
    if (state := runs.settle(locked.good)) == "skip":
        return Inconclusive(note("good-lock-untestable", why=runs.why_skipped(locked.good).reason))
    if state == "bad" and runs.signature and runs.signature.needs_comparison:
        return Inconclusive(note("locks-print-alike"))
    return Inconclusive(note("good-lock-fails")) if state == "bad" else None


def blame_upgrades(locked: LockedFailure, emit: Emit) -> Iterator[tuple[Culprit, Candidates]]:
    """Each comes with the candidates among which its package moves."""
    upgrades, runs = locked.upgrades, locked.hypothesis.runs
    skipped: dict[tuple[str, ...], Judgement] = {}

    def breaks(names: Sequence[str]) -> bool | Broken[str]:
        point = _point(upgrades, taken := sorted(upgrades.along(names)))
        if (state := runs.check(point, "bad")) == "skip":
            skipped[tuple(taken)] = runs.why_skipped(point)
        return Broken() if state == "skip" else state == "bad"

    left, told = upgrades.changed, set[str]()
    for _ in range(MOST_CAUSES):
        emit(Entered("upgrades"))
        taken = upgrades.along(needed := fewest(left, breaks))
        steps = [
            note("upgrade", name=name, old=_label(upgrades, name, 0), new=_label(upgrades, name, 1))
            for name in sorted(taken)
        ]
        emit(note("fewest-upgrades", count=len(upgrades.changed), steps=steps))
        # One more probe shows whether pinning these back would be enough. It comes first, as the budget may end.
        left = [name for name in left if upgrades.along([name]).isdisjoint(needed)]
        rest = bool(left) and breaks(left)
        if isinstance(rest, Broken):
            why = skipped[tuple(sorted(upgrades.along(left)))]
            facts = {"held": sorted(set(upgrades.changed) - set(left)), "why": why.reason}
            emit(
                note("rest-fails-otherwise", **facts)
                if why.code == "other-failure"
                else note("rest-not-run", **facts)
            )
            told.add(why.reason)
        for names, why in sorted(skipped.items(), key=lambda pair: len(pair[0])):
            if why.code == "other-failure" and why.reason not in told:
                emit(note("upgrades-fail-otherwise", names=list(names), why=why.reason))
                told.add(why.reason)
        for name in needed:
            others = [each for each in needed if each != name]
            # Another is needed as well only if the repro passed without it, and a skip is no pass.
            sure = [each for each in others if breaks([one for one in needed if one != each]) is False]
            yield from _narrowed(upgrades, name, others, sure, runs, emit)
        if rest is not True:
            return
    emit(note("more-causes"))


def _narrowed(
    upgrades: Upgrades, name: str, others: Sequence[str], sure: Sequence[str], runs: Runs, emit: Emit
) -> Iterator[tuple[Culprit, Candidates]]:
    """The one upgrade as a boundary between two releases, while the `others` stay upgraded.

    Those in `sure` are known to be needed too.
    """
    without, taken = upgrades.along(others), upgrades.along([*others, name])
    candidates = upgrades.candidates(taken, free=taken - without)
    old, new = (upgrades.versions(each).get(name) for each in (without, taken))
    good, bad = (
        Point(name, version or ABSENT, tuple, upgrades.releases.get((name, version or ""))).only(
            upgrades.candidate(each, name)
        )
        for version, each in ((old, without), (new, taken))
    )
    if runs.settle(good) != "good":
        emit(note("upgrade-inseparable", name=name))
        return
    notes = tuple(note("takes-both", other=other) for other in sure)
    if not old or not new:
        if taken - without == {name} and (edge := confirm(good, bad, "regression", runs)):
            yield Culprit(edge, None, runs, notes), candidates
        return
    beside = [each for each in bad.choices[0].sources if each.package not in taken - without]

    def choices(release: Release) -> list[Candidate]:
        usual = candidates.candidate(release, pinned=True)
        return [
            usual.but(sources=(*usual.sources, *(each for each in beside if not usual.source(each.package))))
        ]

    series = Series(name, choices, {each.package: each.version for each in beside})
    change: Direction = "regression" if Version(old) < Version(new) else "fixed"
    inner = [
        series.point(each)
        for each in releases_between(candidates, name, old, new, candidates.wanted_python)[1:-1]
    ]
    emit(Entered("releases"))
    found = look_outward(
        [bad, *(inner[::-1] if change == "regression" else inner), good], change, candidates, runs, emit
    )
    for culprit in blame(found, series, candidates, runs, emit) if isinstance(found, Edge) else ():
        yield replace(culprit, notes=(*culprit.notes, *notes), leads=True), candidates


def _point(upgrades: Upgrades, taken: Sequence[str]) -> Point:
    candidate = upgrades.candidate(taken)
    label = (
        f"{upgrades.versions(taken)[upgrades.package]} with {len(taken)} of {len(upgrades.changed)} upgrades"
    )
    return Point(upgrades.package, label, lambda: [candidate])


def _label(upgrades: Upgrades, name: str, side: int) -> str:
    return upgrades.sides[side].get(name, ABSENT)


def _unused_indexes(request: Request, profiles: Profiles) -> list[str]:
    origins, found = Origins(request.options.but(package=request.spec.package), profiles), set[str]()
    for lock in request.locks or ():
        indexes = lock.indexes
        found |= {indexes[name] for name in origins.private(indexes)}
        found |= {url for url in lock.other_indexes if not origins.is_public("", url)}
    return sorted(found)


def _not_in_locks(requirements: Sequence[str], request: Request) -> list[str]:
    named = {name for lock in request.locks or () for name in (*lock.unpinned, *lock.own, *lock.indexes)}
    return [text for text in requirements if name_of(text) not in named]
