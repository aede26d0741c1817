"""Stages 2 to 4: the newest build, a good point, and the ends of the bad stretch around the report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from torchbisect.investigation.ahead import download_costs
from torchbisect.investigation.ancestry import released_before
from torchbisect.investigation.case import Case
from torchbisect.investigation.narrow import narrow
from torchbisect.investigation.points import Direction, Edge, Point, Track
from torchbisect.search import Ask, NoBoundary, outward
from torchbisect.verdict import Finding

NEWEST_DOUBT = 0.01


@dataclass(frozen=True)
class Reach:
    """No good point lies this way: the failure goes as far as `last`, and `beyond` could not be tested."""

    last: Point
    beyond: Point | None
    noisy: bool = False


def line_of(case: Case, track: Track, named: Sequence[Point]) -> list[Point]:
    """The releases, the newest nightly and the `named` points, oldest first."""
    releases = case.releases(track.package)
    nightlies = [each for each in case.catalog.nightlies(track.package, case.recipes.variant) if each.pythons]
    points = [track.point(release) for release in releases]
    newest = (
        nightlies[-1:]
        if nightlies and (not releases or (nightlies[-1].day or date.max) >= (releases[-1].day or date.min))
        else []
    )
    for point in (*map(track.point, newest), *named):
        if point in points:
            points[points.index(point)] = point
        else:
            preceding = [at for at, each in enumerate(_precede(case, track, points, point)) if each]
            points.insert(preceding[-1] + 1 if preceding else 0, point)
    return points


def newest_of(line: Sequence[Point]) -> list[Point]:
    """The newest release, and the newest nightly if it comes after it."""
    wheels = [point for point in line if point.release and not point.commit]
    released = [
        point
        for point in wheels
        if point.release and not point.release.nightly and not point.release.candidate
    ]
    return list(dict.fromkeys([*released[-1:], *wheels[-1:]]))


def try_newest(
    case: Case, line: Sequence[Point], then: Sequence[Point] = (), *, carefully: bool = False
) -> None:
    points = newest_of(line)
    for at, point in enumerate(points):
        case.settle(point, NEWEST_DOUBT if carefully else None, then=[*points[at + 1 :], *then])
        if carefully or case.survey.state(point) != "good":
            done = points[: at + 1]
            case.notebook.write(
                newest=tuple(
                    case.mark(each) for each in done if carefully or case.survey.state(each) != "good"
                )
            )


def look_outward(case: Case, way: Sequence[Point], change: Direction, *, gallop: bool = True) -> Edge | Reach:
    """Where the failure ends along `way`, which starts at a bad point and leads away from it in time."""
    offsets = outward(len(way) - 1) if gallop else [len(way) - 1]
    absences = 0
    for position, offset in enumerate(offsets):
        state = case.settle(way[offset], then=[way[each] for each in offsets[position + 1 :][:1]])
        if state == "good" and (found := _search(case, way[: offset + 1], change)):
            return found
        absences = absences + 1 if state == "skip" and case.survey.why_skipped(way[offset]).absent else 0
        if absences == 2:
            break
    return _last_testable(case, way, change)


def search_between(case: Case, points: Sequence[Point], change: Direction) -> Edge | NoBoundary:
    """Search wheels, oldest first, keeping the range so far in the verdict."""

    def keep_range(ask: Ask) -> None:
        before, after = points[ask.before], points[ask.after]
        if {case.survey.state(before), case.survey.state(after)} == {
            "good",
            "bad",
        } and not case.notebook.findings:
            case.notebook.provisional = Finding(
                package=after.package, change=change, between=(before.label, after.label)
            )

    found = narrow(case, points, change, costs=download_costs(case, points), on_step=keep_range)
    if isinstance(found, NoBoundary):
        case.notebook.provisional = None
    return found


def _precede(case: Case, track: Track, others: Sequence[Point], point: Point) -> Iterator[bool]:
    """For each of `others`, whether it comes before `point`."""
    by_date = case.catalog.profiles[track.package].nightly_order == "date"
    earlier = released_before(case, track, point.commit) if point.commit else []
    for other in others:
        ours, theirs = point.release, other.release
        assert ours and theirs
        dated = point.commit or other.commit or (by_date and (ours.nightly or theirs.nightly))
        if point.commit and other.kind == "release":
            yield any(theirs.number <= each.number for each in earlier)
        elif point.commit and other.commit and ours.day == theirs.day:
            yield not case.workshop.histories.open(track.package).is_ancestor(point.commit, other.commit)
        elif dated and ours.day and theirs.day:
            yield theirs.day <= ours.day
        else:
            yield theirs.number < ours.number


def _search(case: Case, way: Sequence[Point], change: Direction) -> Edge | Reach | None:
    """None when the far end fails after all, so that looking outward goes on."""
    found = search_between(case, way[::-1] if change == "regression" else way, change)
    if isinstance(found, Edge):
        return found
    return None if found.why == "both-bad" else Reach(way[0], None, noisy=True)


def _last_testable(case: Case, way: Sequence[Point], change: Direction) -> Edge | Reach:
    """A good stretch may hide between the last failure and the first version that cannot be tested."""
    states = [case.survey.state(point) for point in way]
    bad = max(at for at, state in enumerate(states) if state == "bad")
    beyond = next((at for at in range(bad + 1, len(way)) if states[at] == "skip"), len(way))
    while beyond - bad > 1:
        middle = (bad + beyond) // 2
        state = case.settle(way[middle])
        if state == "good" and (found := _search(case, way[: middle + 1], change)):
            return found
        bad, beyond = (bad, middle) if state == "skip" else (middle, beyond)
    return Reach(way[bad], way[beyond] if beyond < len(way) else None)
