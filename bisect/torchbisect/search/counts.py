"""The runs so far, counted by position and cut down to a stretch that holds a single change."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from torchbisect.search.model import Line, Observation
from torchbisect.search.positions import Positions
from torchbisect.search.rates import passes_needed

STUCK = 8
"""Skips in a row after which a point that once ran is given up. Otherwise it would be asked for ever."""
COSTLY = 100
"""From this cost on, a point is as good as a build."""
NEGLIGIBLE = 3
"""Once a stretch is known to be untestable, so few points between two skips are not worth a sample."""


class Count(NamedTuple):
    position: int
    failures: int
    passes: int

    @property
    def runs(self) -> int:
        return self.failures + self.passes


class Opening(NamedTuple):
    """Untried positions, `first` to `last`, where a probe is worth making."""

    first: int
    last: int
    chance: float
    """That a probe here can be run, relative to one far from any skip."""


@dataclass(frozen=True)
class Counts:
    """The points that ran divide the positions into segments: segment `i` ends at `points[i]`."""

    axis: Positions
    points: list[Count]
    skips: list[int]
    first: int
    last: int
    """The stretch of positions under search."""

    def bounds(self, segment: int) -> tuple[int, int]:
        """The points on each side of a segment, or the positions just outside the stretch."""
        low = self.points[segment - 1].position if segment else self.first - 1
        high = self.points[segment].position if segment < len(self.points) else self.last + 1
        return low, high

    def skips_in(self, segment: int) -> list[int]:
        low, high = self.bounds(segment)
        return self.skips[bisect_right(self.skips, low) : bisect_left(self.skips, high)]

    def openings(self, segment: int) -> list[Opening]:
        """Where a segment can still be split. Skips come in stretches, so probes keep away from them."""
        low, high = self.bounds(segment)
        skips = self.skips_in(segment)
        if not skips:
            return [Opening(low + 1, high - 1, 1.0)] if high - low > 1 else []
        span = skips[-1] - skips[0] + 1
        # Next to a lone skip, then ever further, and at most halfway: a bisection for the stretch's edge.
        stride = span * span
        found = []
        if (room := skips[0] - low) > 1:
            found.append(Opening(low + 1, skips[0] - min(stride, room // 2), 0.7))
        # A few skips in a row may be chance. After that many, the stretch is sampled in so many parts.
        many, parts = (8, 4) if min(map(self.axis.cost, skips)) >= COSTLY else (12, 16)
        ignored = 0 if len(skips) < many else max(span // parts, NEGLIGIBLE)
        for left, right in pairwise(skips):
            if (untried := right - left - 1) > ignored:
                middle = (left + right) // 2
                found.append(Opening(middle, middle, 0.4 * (untried / span) ** 2))
        if (room := high - skips[-1]) > 1:
            found.append(Opening(skips[-1] + min(stride, room // 2), high - 1, 0.7))
        return found

    def steady(self) -> bool:
        """No point has both passed and failed."""
        return not any(failures and passes for _, failures, passes in self.points)

    def contradiction(self) -> tuple[Count, Count] | None:
        """The last point that never failed though an earlier one did: (that earlier one, the point)."""
        found = failed = None
        for point in self.points:
            if point.failures:
                failed = point
            elif failed:
                found = (failed, point)
        return found


def tally(line: Line, observations: Iterable[Observation]) -> Counts:
    counts: dict[int, list[int]] = {}
    for observation in observations:
        count = counts.get(observation.index)
        if count is None:
            if not 0 <= observation.index < line.size:
                raise ValueError(f"Point {observation.index} is not on a line of {line.size}.")
            count = counts[observation.index] = [0, 0, 0]
        result = observation.result
        if result == "good":
            count[1] += 1
            count[2] = 0
        elif result == "bad":
            count[0] += 1
            count[2] = 0
        elif result == "skip":
            count[2] += 1
        else:
            raise ValueError(f"A result is good, bad or skip, not {result!r}.")
    points, skips = [], []
    flip = line.axis.flip
    for index in sorted(counts, reverse=line.axis.mirrored):
        failures, passes, latest_skips = counts[index]
        if (failures or passes) and latest_skips < STUCK:
            points.append(Count(flip(index), failures, passes))
        else:
            skips.append(flip(index))
    return Counts(line.axis, points, skips, 0, line.size - 1)


def last_change(line: Line, counts: Counts) -> Counts:
    """Where a surely good point follows a surely bad one, keep only the last good-to-bad stretch."""
    points = counts.points
    first_bad = next((at for at, point in enumerate(points) if point.failures > 1), len(points))
    doubtful = [at for at in range(first_bad, len(points)) if not points[at].failures]
    if not doubtful:
        return counts
    # These points were picked for having failed, so each one's first failure says nothing of the rate.
    failed = [point for point in points if point.failures]
    failures = line.known_rate[0] + sum(point.failures - 1 for point in failed)
    runs = line.known_rate[1] + sum(point.runs - 1 for point in failed)
    needed = max(line.min_runs, passes_needed(failures, runs, line.doubt))
    good = [at for at in doubtful if points[at].passes >= needed]
    end = len(points)
    if good and good[-1] == end - 1 and not counts.openings(end):
        end = points.index(failed[-1]) + 1
        good = [at for at in good if at < end]
        counts = replace(counts, points=points[:end], last=failed[-1].position)
    if good:
        counts = replace(counts, points=points[good[-1] : end], first=points[good[-1]].position)
    return counts
