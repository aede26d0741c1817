"""The same boundary among the nightlies.

Nightlies follow the main branch, which a release leaves weeks before it appears and which gets fixes
before a release does. So the releases' dates only say where to start looking.
"""

from collections.abc import Sequence
from datetime import date, timedelta

from torchbisect.investigation.axes.releases import search_between
from torchbisect.investigation.candidates import Candidates
from torchbisect.investigation.events import Note, note
from torchbisect.investigation.points import Edge, Point, Series
from torchbisect.investigation.runs import Runs
from torchbisect.investigation.work import why_silenced
from torchbisect.search import outward

BEFORE_RELEASE, AFTER_RELEASE = timedelta(days=150), timedelta(days=21)


def search_nightlies(edge: Edge, series: Series, candidates: Candidates, runs: Runs) -> Edge | Note | None:
    """The two nightlies, why they were not found, or None if the package has none."""
    old, new = (point.release.day if point.release else None for point in (edge.before, edge.after))
    if (
        not old
        or not new
        or (edge.before.commit and edge.after.commit)
        or not candidates.nightlies(series.package)
    ):
        return None
    first = min(old, new) - BEFORE_RELEASE if edge.before.kind == "release" else old
    last = new + AFTER_RELEASE if edge.after.kind == "release" else new
    known = {point.label: point for point in (edge.before, edge.after)}
    available = candidates.nightlies(series.package, (first, last), runs.chosen(edge.after).python)
    points = [known.get(each.version) or series.point(each) for each in available]
    if len(points) < 2:
        return note("nightlies-gone")
    earlier, later = edge.states
    at_old, at_new = _last_by(points, old), _last_by(points, new)
    offsets = [0, *(-back for back in outward(at_new - at_old)), *outward(len(points) - 1 - at_new)]
    around = (at_new + offset for offset in sorted(offsets, key=abs))
    if (changed := next((at for at in around if runs.settle(points[at]) == later), None)) is None:
        return note("no-nightly-alike", version=edge.after.label)
    start = min(at_old, changed - 1)
    # Steps start at a week, as a release's branch is never cut the day before.
    backs = [0, *(back for back in outward(start) if back >= min(7, start))] if start >= 0 else []
    unchanged = next((start - back for back in backs if runs.settle(points[start - back]) == earlier), None)
    if unchanged is None:
        return note("older-than-nightlies", version=points[0].label)
    found = search_between(points[unchanged : changed + 1], edge.change, candidates, runs)
    return found if isinstance(found, Edge) and not why_silenced(found, runs) else note("nightlies-unclear")


def _last_by(points: Sequence[Point], day: date) -> int:
    days = [point.release.day if point.release else None for point in points]
    return max((at for at, each in enumerate(days) if each and each <= day), default=0)
