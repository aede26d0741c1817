"""Guesses at the points that will be run next, so that their wheels can be fetched meanwhile."""

from collections.abc import Sequence

from torchbisect.environments.plan import locked
from torchbisect.environments.venv import wheel_entry
from torchbisect.investigation.case import Case
from torchbisect.investigation.locate import find_release
from torchbisect.investigation.points import Direction, Point
from torchbisect.investigation.setup import Lead
from torchbisect.search import Ask, Line, Observation, advise
from torchbisect.values import Result

# A download, in runs.
DOWNLOAD_COST = 4.0
# The search may run known points again before a costly step. A guess sees through this many such rounds.
REPEATS_FORESEEN = 4


def after_the_report(lead: Lead, bad: Point) -> list[Point]:
    """The versions that are said to work, and then the middle of a range that flags have given."""
    case, package = lead.case, lead.subject.package
    named = [find_release(case, package, each.text) for each in lead.subject.good]
    goods = [release for release in named if release and release.pythons]
    points = [lead.track.point(release) for release in goods]
    if not lead.subject.is_between_flags or len(goods) != 1 or not bad.release:
        return points
    older, newer = sorted((goods[0].number, bad.release.number))
    way = [lead.track.point(each) for each in case.releases(package) if older <= each.number <= newer]
    if len(way) < 3:
        return points
    change: Direction = "regression" if older == goods[0].number else "fixed"
    advice = advise(Line(len(way), change, costs=download_costs(case, way), trust_ends=True), [])
    return points + [way[index] for index in (advice.indices if isinstance(advice, Ask) else ())]


def after_this_step(line: Line, observations: Sequence[Observation], ask: Ask) -> list[int]:
    """The first untried point that each outcome leads to, if known points go on behaving as they have."""
    known = {each.index: each.result for each in observations}
    untried = [index for index in ask.indices if index not in known]
    if len(untried) > 1:
        return []
    results: tuple[Result, ...] = ("bad", "good")
    futures = [known | {index: result} for index in untried for result in results] or [known]
    return [index for future in futures for index in _first_untried(line, observations, ask, future)]


def download_costs(case: Case, points: Sequence[Point]) -> list[float]:
    return [0.0 if _is_at_hand(case, point) else DOWNLOAD_COST for point in points]


def _first_untried(
    line: Line, observations: Sequence[Observation], ask: Ask, results: dict[int, Result]
) -> list[int]:
    for _ in range(REPEATS_FORESEEN):
        if ask.confirming:
            break
        observations = [*observations, *(Observation(index, results[index]) for index in ask.indices)]
        if not isinstance(advice := advise(line, observations), Ask):
            break
        ask = advice
        if untried := [index for index in ask.indices if index not in results]:
            return untried
    return []


def _is_at_hand(case: Case, point: Point) -> bool:
    """Told by the package's own wheel alone, as resolving every point would cost more than it saves."""
    wheel = point.release and point.release.wheel_for(case.recipes.python_for([point.release]))
    return bool(wheel and case.workshop.cache.has(wheel_entry(locked(point.package, wheel))))
