"""Stage 6: the same boundary among the nightlies.

Nightlies follow the main branch, which a release leaves weeks before it appears and which gets fixes
before a release does. So the releases' dates only say where to start looking.
"""

from collections.abc import Sequence
from datetime import date, timedelta

from torchbisect.investigation.case import Case
from torchbisect.investigation.points import Edge, Point, Track
from torchbisect.investigation.releases import search_between
from torchbisect.search import outward
from torchbisect.values import Result

BEFORE_RELEASE, AFTER_RELEASE = timedelta(days=150), timedelta(days=21)


def search_nightlies(case: Case, edge: Edge, track: Track) -> Edge | str | None:
    """The two nightlies, a sentence on why they were not found, or None if the package has none."""
    old, new = (point.release.day if point.release else None for point in (edge.before, edge.after))
    variant, python = case.recipes.variant, case.survey.chosen(edge.after).python
    if not old or not new or not case.catalog.nightlies(track.package, variant):
        return None
    first = min(old, new) - BEFORE_RELEASE if edge.before.kind == "release" else old
    last = new + AFTER_RELEASE if edge.after.kind == "release" else new
    available = case.catalog.nightlies_since(track.package, variant, first, last, python)
    known = {point.label: point for point in (edge.before, edge.after)}
    points = [
        known.get(each.version) or track.point(each)
        for each in available
        if each.pythons and each.day and first <= each.day <= last
    ]
    if len(points) < 2:
        return "The nightlies of that time can no longer be had."
    earlier, later = edge.states
    at_old, at_new = _last_by(points, old), _last_by(points, new)
    around = [at_new - back for back in outward(at_new - at_old)] + [
        at_new + ahead for ahead in outward(len(points) - 1 - at_new)
    ]
    changed = _first_in_state(case, points, [at_new, *sorted(around, key=lambda at: abs(at - at_new))], later)
    if changed is None:
        return f"No nightly around {edge.after.label} that can be had behaves as it does."
    start = min(at_old, changed - 1)
    # Steps start at a week, as a release's branch is never cut the day before.
    backs = [0, *(back for back in outward(start) if back >= min(7, start))] if start >= 0 else []
    unchanged = _first_in_state(case, points, [start - back for back in backs], earlier)
    if unchanged is None:
        return f"The change is older than {points[0].label}, the oldest nightly of that time that can be had."
    found = search_between(case, points[unchanged : changed + 1], edge.change)
    return found if isinstance(found, Edge) else "The nightlies gave no clear boundary."


def _last_by(points: Sequence[Point], day: date) -> int:
    days = [point.release.day if point.release else None for point in points]
    return max((at for at, each in enumerate(days) if each and each <= day), default=0)


def _first_in_state(case: Case, points: Sequence[Point], order: Sequence[int], state: Result) -> int | None:
    return next((at for at in order if case.settle(points[at]) == state), None)
