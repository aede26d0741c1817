"""Releases and nightlies in order, and the search outward from one that fails."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from torchbisect.investigation.axes import Axis, bisect
from torchbisect.investigation.candidates import Candidates
from torchbisect.investigation.events import Bracketed, Emit
from torchbisect.investigation.experiment import Experiment
from torchbisect.investigation.locate import released_before
from torchbisect.investigation.points import Direction, Edge, Point, Series, position_of
from torchbisect.investigation.runs import Runs
from torchbisect.judge.judgement import Judgement, skip
from torchbisect.judge.wording import NEARLY_EQUAL, likeness
from torchbisect.pycode.apis import needed
from torchbisect.search import Ask, NoBoundary, outward

# A download, in runs.
DOWNLOAD_COST = 4.0
# Of the releases that a search jumped over, this many are run, nearest to the report first.
MOST_JUMPED = 16
# After this many steps in a row that cannot be tested for one reason, those further out are not installed.
LIKE_SKIPS, LIKE_ABSENCES = 3, 2


@dataclass(frozen=True)
class Unbounded:
    """No good point lies this way: the failure goes as far as `last`, and `beyond` could not be tested."""

    last: Point
    beyond: Point | None
    noisy: bool = False


def release_line(candidates: Candidates, series: Series, named: Sequence[Point]) -> list[Point]:
    """The releases, the newest nightly and the `named` points, oldest first."""
    releases, nightlies = candidates.releases(series.package), candidates.nightlies(series.package)[-1:]
    points = [series.point(release) for release in releases]
    if releases and not series.held:
        points += filter(None, [candidates.with_newest_companion(releases[-1])])
    newest = [
        each for each in nightlies if not releases or (each.day or date.max) >= (releases[-1].day or date.min)
    ]
    for point in (*map(series.point, newest), *named):
        if (known := position_of(point, points)) is not None:
            points[known] = point
        else:
            preceding = [at for at, each in enumerate(_precede(candidates, series, points, point)) if each]
            points.insert(preceding[-1] + 1 if preceding else 0, point)
    return points


def newest_of(line: Sequence[Point]) -> list[Point]:
    """The newest release, and the newest nightly if it comes after it."""
    wheels = [point for point in line if point.release and not point.commit]
    released = [
        point for point in wheels if point.release and not (point.release.nightly or point.release.candidate)
    ]
    last = [point for point in released if point.label == released[-1].label]
    return list(dict.fromkeys([*last, *wheels[-1:]]))


def download_costs(candidates: Candidates, points: Sequence[Point]) -> list[float]:
    """Told by the package's own wheel alone, as resolving every point would cost more than it saves."""
    is_cached = candidates.environments.is_cached
    return [
        0.0
        if each.release and is_cached(each.release, candidates.python_for([each.release]))
        else DOWNLOAD_COST
        for each in points
    ]


def search_between(
    points: Sequence[Point],
    change: Direction,
    candidates: Candidates,
    runs: Runs,
    *,
    emit: Emit | None = None,
    is_provisional: bool = False,
) -> Edge | NoBoundary:
    """Search wheels, oldest first. With `emit`, a verdict that is cut short has the range so far."""

    def show_range(ask: Ask) -> None:
        edge = Edge(change, points[ask.before], points[ask.after])
        if emit and (runs.state(edge.before), runs.state(edge.after)) == edge.states:
            emit(Bracketed(edge))

    axis = Axis(points, change, costs=download_costs(candidates, points), is_provisional=is_provisional)
    found = bisect(axis, runs, show_range)
    if emit:
        emit(Bracketed(found if isinstance(found, Edge) else None))
    return found


def look_outward(
    way: Sequence[Point],
    change: Direction,
    candidates: Candidates,
    runs: Runs,
    emit: Emit,
    *,
    gallop: bool = True,
    is_provisional: bool = False,
) -> Edge | Unbounded:
    """Where the failure ends along `way`, which starts at a bad point and leads away from it in time.

    Without `gallop` the range is the user's own, and any boundary in it will do.
    """

    def search(last: int) -> Edge | Unbounded | None:
        part = way[last::-1] if change == "regression" else way[: last + 1]
        found = search_between(part, change, candidates, runs, emit=emit, is_provisional=is_provisional)
        if isinstance(found, Edge):
            return found
        return None if found.why == "both-bad" else Unbounded(way[0], None, noisy=True)

    def first_boundary() -> Edge | Unbounded:
        for offset, then in _steps(way, candidates, runs) if gallop else [(len(way) - 1, [])]:
            # Those that the step jumps over get run whichever way it goes, so idle workers take some now.
            jumped = [each for each in way[offset - 1 : 0 : -1] if gallop and not runs.state(each)]
            beside = (jumped[len(jumped) // 2 :] or then * (offset > 1))[: runs.workers - 1]
            then = [each for each in then if each not in beside][:1]
            if not runs.state(way[offset]) and beside:
                runs.announce([way[offset], *beside])
                runs.observe([way[offset], *beside], then)
            if runs.settle(way[offset], then=then) == "good" and (found := search(offset)):
                return found
        # A good stretch may hide between the last failure and the first version that cannot be tested.
        states = [runs.state(point) for point in way]
        bad = max(at for at, state in enumerate(states) if state == "bad")
        beyond = next((at for at in range(bad + 1, len(way)) if states[at] == "skip"), len(way))
        while beyond - bad > 1:
            state = runs.settle(way[middle := (bad + beyond) // 2])
            if state == "good" and (found := search(middle)):
                return found
            bad, beyond = (bad, middle) if state == "skip" else (middle, beyond)
        if runs.retry(way[beyond : beyond + 1]) and runs.state(way[beyond]) != "skip":
            return first_boundary()
        return Unbounded(way[bad], way[beyond] if beyond < len(way) else None)

    found = first_boundary()
    # Growing steps may have jumped a good release, and then the boundary is another bug's. The commit
    # search still has to follow, so this takes no more than half of what is left of the budget.
    left, jumped = (
        candidates.environments.seconds_left,
        _jumped_over(way, found, runs)[: MOST_JUMPED * gallop],
    )
    floor = (left() or 0) / 2
    for at, point in enumerate(jumped):
        if floor > 0 and (left() or 0) < floor:
            break
        after = jumped[at + runs.workers :]
        if not runs.state(point):
            runs.announce(batch := jumped[at : at + runs.workers])
            runs.observe(batch, after[:1])
        if runs.check(point, "bad", after[:1]) == "good" and (nearer := search(way.index(point))):
            return nearer
    return found


def _steps(way: Sequence[Point], candidates: Candidates, runs: Runs) -> Iterator[tuple[int, list[Point]]]:
    """The offsets to try, each with the points that come next. They end where nothing further is likely to run.

    Every release of the bad stretch is run in the end, so going one by one installs the fewest. The steps grow
    only past a skip, far from the report, or once half of the time that was left has gone.
    """
    is_bounded = runs.state(way[-1]) == "good"

    def reach(seen_absent: str | None = None) -> int:
        if is_bounded or not (lacking := first_lacking(way, runs.experiment, candidates, seen_absent)):
            return len(way) - 1
        at, api = lacking
        if not runs.state(way[at]):
            runs.rule_out(way[at], skip("absent-api", f"its wheel has no {api}").but(absent=api))
        return at - 1

    left, end, skips = candidates.environments.seconds_left, reach(), list[Judgement]()
    offsets, floor, is_walking = list(range(1, end + 1)), (left() or 0) / 2, True
    while offsets:
        offset, *offsets = offsets
        yield offset, [way[each] for each in offsets[: runs.workers if is_walking else 1] if not skips]
        why = runs.why_skipped(way[offset]) if runs.state(way[offset]) == "skip" else None
        if is_walking and (why or offset >= MOST_JUMPED or (floor > 0 and (left() or 0) < floor)):
            offsets, is_walking = [each for each in outward(end) if each > offset], False
        skips = [*(each for each in skips if _is_like(each, why)), why] if why else []
        if why and why.absent and reach(why.absent) < offset:
            return
        if why and len(skips) == (LIKE_ABSENCES if why.absent else LIKE_SKIPS):
            offsets = offsets[-1:] if is_bounded else []


def _is_like(one: Judgement, other: Judgement) -> bool:
    return one.code == other.code and (bool(one.absent) or likeness(one.reason, other.reason) >= NEARLY_EQUAL)


def _jumped_over(way: Sequence[Point], found: Edge | Unbounded, runs: Runs) -> list[Point]:
    """The points that were not seen to fail or be untestable, though they lie within the bad stretch."""
    last = found.bad if isinstance(found, Edge) else found.last
    inside = way[1 : way.index(last)]
    known = set(runs.recall(inside))
    return [
        point
        for at, point in enumerate(inside)
        if at not in known or runs.state(point) == "good" or runs.is_unfinished(point)
    ]


def _precede(candidates: Candidates, series: Series, others: Sequence[Point], point: Point) -> Iterator[bool]:
    """For each of `others`, whether it comes before `point`."""
    by_date = candidates.profiles[series.package].nightly_order == "date"
    earlier = released_before(candidates, series, point.commit) if point.commit else []
    for other in others:
        ours, theirs = point.release, other.release
        assert ours and theirs
        dated = point.commit or other.commit or (by_date and (ours.nightly or theirs.nightly))
        if point.commit and other.kind == "release":
            yield any(theirs.number <= each.number for each in earlier)
        elif point.commit and other.commit and ours.day == theirs.day:
            yield not candidates.environments.history(series.package).is_ancestor(point.commit, other.commit)
        elif dated and ours.day and theirs.day:
            yield theirs.day <= ours.day
        else:
            yield theirs.number < ours.number


def first_lacking(
    way: Sequence[Point], experiment: Experiment, candidates: Candidates, seen_absent: str | None = None
) -> tuple[int, str] | None:
    """Going by the wheels' directories, where along `way` an API of the script's is gone, and which.

    The script ran on `way[0]`.
    """
    known, names = way[0].release, candidates.profiles[way[0].package].import_names
    apis = [] if experiment.inputs else needed(experiment.repro.script, names, seen_absent)

    def lacking(point: Point) -> str | None:
        if not known or not point.release or point.commit:
            return None
        release, python = point.release, candidates.python_for([point.release])
        return next(
            (api for api in apis if candidates.catalog.lacks(release, api, python, known=known)), None
        )

    at = bisect_left(way, True, lo=1, key=lambda point: bool(lacking(point))) if apis else len(way)
    return (at, api) if at < len(way) and (api := lacking(way[at])) else None
