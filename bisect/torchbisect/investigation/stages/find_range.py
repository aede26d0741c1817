"""The unbroken bad stretch that holds the report: where it ends, where it begins, and who is to blame."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from torchbisect.investigation.axes.releases import (
    Unbounded,
    look_outward,
    newest_of,
    release_line,
)
from torchbisect.investigation.candidates import Candidates
from torchbisect.investigation.environments import Environments
from torchbisect.investigation.events import Bracketed, Concluded, Emit, Entered, NeverWorked, Newest, note
from torchbisect.investigation.points import Direction, Edge, Point, fixed_point, position_of
from torchbisect.investigation.runs import SURPRISE_DOUBT, Runs
from torchbisect.investigation.stages.blame import Crossing, Culprit, blame, blame_dependencies
from torchbisect.investigation.stages.hypotheses import Hypothesis
from torchbisect.investigation.stages.known_good import known_good, likely_next
from torchbisect.investigation.stages.never_worked import why_it_never_worked
from torchbisect.investigation.stages.reworded import accept_rewording
from torchbisect.investigation.work import why_no_fix, why_silenced
from torchbisect.judge.silenced import SILENCED
from torchbisect.options import Options

NEWEST_DOUBT = 0.01


def try_newest(line: Sequence[Point], bad: Point, runs: Runs, environments: Environments, emit: Emit) -> bool:
    """Whether the newest build that can be tested passes."""
    emit(Entered("newest"))
    points, marks, doubts = newest_of(line), [], {}
    for at, point in enumerate(points):
        # A second failure shows what a pass is worth, and saves more runs than it takes.
        if runs.check(point, "good", points[at + 1 :]) == "good" and runs.failure_rate()[1] < 2:
            runs.observe([bad])
        runs.settle(point, NEWEST_DOUBT)
        accept_rewording(bad, point, [runs], environments, emit)
        marks.append(mark := runs.mark(point))
        if mark.result == "good" and (
            why := why_no_fix(Edge("fixed", bad, point), runs, environments.profiles)
        ):
            doubts[mark] = why
        emit(Newest(tuple(marks), dict(doubts)))
    judged = [mark.result for mark in marks if mark.result != "skip" and mark not in doubts]
    return judged[-1:] == ["good"]


def find_range(
    hypothesis: Hypothesis,
    bad: Point,
    claimed: Sequence[Point],
    options: Options,
    emit: Emit,
    *,
    is_fixed: bool,
    only_fix: bool = False,
) -> Iterator[Culprit]:
    """The nearer boundary first. The other is not looked for until the caller is done with that one."""
    candidates, series = hypothesis.candidates, hypothesis.candidates.series(bad.package)
    line = release_line(candidates, series, [bad, *claimed])
    at = line.index(bad)
    ways: dict[Direction, list[Point]] = {"regression": line[at::-1], "fixed": line[at:]}
    if only_fix:
        del ways["regression"]
    views = {"regression": hypothesis.runs.exactly(), "fixed": hypothesis.runs}

    def is_reworded(last: Point, other: Point) -> bool:
        return accept_rewording(last, other, list(views.values()), candidates.environments, emit)

    def passing(change: Direction) -> list[Point]:
        said = [point for point in ways[change] if point in claimed]
        for point in said:
            if views[change].settle(point, then=likely_next(hypothesis, bad)) == "skip":
                is_reworded(bad, point)
        return known_good(said, bad, hypothesis, views[change], emit, may_build=options.compiles == "all")

    emit(Entered("releases"))
    # A wrong flag is refused before the search. A claim in the text waits until its side's turn.
    checked = {
        change: passing(change)
        for change in ways
        if hypothesis.subject.has_flagged_good or options.only_range
    }
    named: list[Direction] = [change for change, way in ways.items() if set(claimed) & set(way)]
    leading = named[0] if named else "regression"
    by_pins = [] if only_fix else _blame_pins(bad, candidates, views["regression"], emit)
    yield from (replace(culprit, leads=True) for culprit in by_pins)
    for change in sorted(ways, key=lambda each: each != ("fixed" if is_fixed else leading)):
        runs, way = views[change], ways[change]
        emit(Entered("releases"))
        good = next(iter(checked[change] if checked else passing(change)), None)
        if not good and (
            (any(checked.values()) and options.only_range) or (by_pins and change == "regression")
        ):
            continue
        if good:
            # Dates cannot order a release against two commits, as it comes from a branch.
            way = [bad, good] if good.commit and bad.commit else [*way[: position_of(good, way)], good]
        elif options.only_range and (untestable := [each for each in claimed if runs.state(each) == "skip"]):
            if not (ends := [way.index(each) for each in untestable if each in way]):
                continue
            way = way[: max(ends) + 1]
        gallop = not (good and hypothesis.subject.is_between_flags)
        look = partial(_boundary, way, change, candidates, runs, emit, is_reworded, gallop=gallop)
        # A boundary that rested on single runs may fall when the caller narrows and confirms it. Then it is sought again.
        for found in (look(is_provisional=each) for each in (True, False)):
            for culprit in _culprits(found, way, change, line, replace(hypothesis, runs=runs), emit):
                yield replace(culprit, leads=change == leading)
            if isinstance(found, Unbounded) or runs.state(found.good) == "good":
                break


def _boundary(
    way: Sequence[Point],
    change: Direction,
    candidates: Candidates,
    runs: Runs,
    emit: Emit,
    is_reworded: Callable[[Point, Point], bool],
    *,
    gallop: bool,
    is_provisional: bool,
) -> Edge | Unbounded:
    """A release that only silences the error is not where the bug was absent, so the search goes on past it."""
    while True:
        found = look_outward(
            way, change, candidates, runs, emit, gallop=gallop, is_provisional=is_provisional
        )
        last = found.last if isinstance(found, Unbounded) else found.bad
        if any(is_reworded(last, each) for each in way[way.index(last) + 1 :][:1]):
            emit(Bracketed(None))
            continue
        if isinstance(found, Unbounded):
            return found
        # A fix that the newest build has lost again is rarer than a flaky failure that passes by luck.
        is_surprising = change == "fixed" and runs.state(way[-1]) == "bad"
        if is_surprising and runs.settle(found.good, SURPRISE_DOUBT) == "bad":
            emit(Bracketed(None))
            continue
        if change == "fixed" or not why_silenced(found, runs):
            return found
        emit(Bracketed(None))
        runs.rule_out(found.good, SILENCED)


def _culprits(
    found: Edge | Unbounded,
    way: Sequence[Point],
    change: Direction,
    line: Sequence[Point],
    hypothesis: Hypothesis,
    emit: Emit,
) -> list[Culprit]:
    candidates, runs = hypothesis.candidates, hypothesis.runs
    inside = way[1 : way.index(found.bad if isinstance(found, Edge) else found.last)]
    known = {inside[at] for at in runs.recall(inside)}
    unrun = [point.label for point in inside if point not in known or runs.state(point) != "bad"]
    notes = (note("releases-unrun", versions=unrun),) if unrun else ()
    if isinstance(found, Unbounded):
        may_pass = runs.state(way[-1]) == "good" or any(
            point not in known or not _fails_somehow(point, runs) for point in inside
        )
        culprits = _explain_no_boundary(found, change, hypothesis, emit, may_pass=may_pass)
        for each in notes:
            emit(each)
        return culprits
    if change == "fixed" and (why := why_no_fix(found, runs, candidates.profiles)):
        emit(Bracketed(None))
        emit(note("pass-is-no-fix", name=found.after.name, why=why))
        return []
    series, reported = candidates.series(found.package), way[0] if unrun and change == "regression" else None
    return [
        replace(culprit, notes=(*culprit.notes, *notes), unrun_before=reported)
        for culprit in blame(_between_releases(found, line, runs), series, candidates, runs, emit)
    ]


def _blame_pins(point: Point, candidates: Candidates, runs: Runs, emit: Emit) -> list[Culprit]:
    """The reporter's pins may be the whole cause: does it pass with the dependencies of its own day?"""
    dated = candidates.dated(point)
    if not dated or runs.check(dated, "good") != "good":
        return []
    emit(Entered("blame"))
    return blame_dependencies(Crossing(Edge("regression", dated, point), candidates, runs))


def _blame_later_dependencies(
    first: Point, older: Point, candidates: Candidates, runs: Runs, emit: Emit
) -> list[Culprit]:
    """A new API may have been sound, and have come out after a dependency had already broken it."""
    earlier = first.choices[-1].but(as_of=older.choices[-1].as_of)
    if runs.check(point := fixed_point(earlier, first.package), "good") != "good":
        return []
    emit(Entered("blame"))
    return blame_dependencies(Crossing(Edge("regression", point, first), candidates, runs))


def _between_releases(edge: Edge, line: Sequence[Point], runs: Runs) -> Edge:
    """An end that is a nightly or a commit gives way to the next release outward, if that behaves alike."""

    def released(point: Point, step: int, state: str) -> Point:
        if (
            point.kind == "release"
            or (at := position_of(point, line)) is None
            or not 0 <= (at := at + step) < len(line)
        ):
            return point
        return line[at] if runs.state(line[at]) == state else point

    before, after = released(edge.before, -1, edge.states[0]), released(edge.after, 1, edge.states[1])
    return replace(edge, before=before, after=after) if before.kind == after.kind == "release" else edge


def _explain_no_boundary(
    found: Unbounded, change: Direction, hypothesis: Hypothesis, emit: Emit, *, may_pass: bool
) -> list[Culprit]:
    last, candidates, runs = found.last, hypothesis.candidates, hypothesis.runs
    if change == "regression" and (by_pins := _blame_pins(last, candidates, runs, emit)):
        return by_pins
    if found.noisy:
        emit(Concluded("inconclusive", note("noisy")))
        emit(note("noisy-start") if change == "regression" else note("noisy-end"))
        return []
    if (
        change == "regression"
        and not may_pass
        and (since := why_it_never_worked(found, candidates, runs, hypothesis.spec.leads))
    ):
        if found.beyond and (
            by_dependency := _blame_later_dependencies(last, found.beyond, candidates, runs, emit)
        ):
            return by_dependency
        emit(NeverWorked(last, since))
    elif found.beyond:
        facts = {
            "name": last.name,
            "next": found.beyond.label,
            "why": runs.why_skipped(found.beyond).reason,
        }
        emit(note("fails-back-to", **facts) if change == "regression" else note("fails-up-to", **facts))
    elif change == "regression":
        emit(note("fails-on-oldest", name=last.name))
    return []


def _fails_somehow(point: Point, runs: Runs) -> bool:
    """Whether it was seen not to work, if perhaps in another way than the report says."""
    state = runs.state(point)
    return state == "bad" or (
        state == "skip" and runs.why_skipped(point).code in ("other-failure", "absent-api")
    )
