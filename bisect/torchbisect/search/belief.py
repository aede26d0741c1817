"""The chance that the culprit lies in each segment. The work grows with the points run, not the line."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from itertools import accumulate

from torchbisect.search.counts import Counts
from torchbisect.search.model import Line
from torchbisect.search.rates import as_bad, as_good


@dataclass(frozen=True)
class Belief:
    """Segment 0 includes "all are bad", and the last segment "all are good"."""

    chances: list[float]
    unweighted: list[float]
    """The same with all segments equally likely beforehand. An answer must convince under both, so
    that a ranking can speed the search but never stand in for runs."""
    leader: int
    bad_rate: float
    good_rate: float
    """The failure rates, supposing that the culprit is in the leading segment."""

    def doubt(self, segment: int) -> float:
        return 1 - min(self.chances[segment], self.unweighted[segment])

    def safe_segments(self, doubt: float) -> tuple[int, int]:
        """The first and last segment of the narrowest range that leaves out at most `doubt`."""
        both = (self.chances, self.unweighted)
        first = min(_negligible(chances, doubt / 2) for chances in both)
        spare = min(_negligible(chances[::-1], doubt / 2) for chances in both)
        return first, len(self.chances) - 1 - spare


def _negligible(chances: list[float], limit: float) -> int:
    return bisect_left(list(accumulate(chances)), limit)


def weigh(line: Line, counts: Counts) -> Belief:
    points = counts.points
    known_failures, known_runs = line.known_rate
    bad_failures = known_failures + sum(point.failures for point in points)
    bad_passes = known_runs - known_failures + sum(point.passes for point in points)
    good_failures = good_passes = 0
    fits = [(as_good(0, 0), as_bad(bad_failures, bad_passes))]
    for _, failures, passes in points:
        good_failures += failures
        good_passes += passes
        bad_failures -= failures
        bad_passes -= passes
        fits.append((as_good(good_failures, good_passes), as_bad(bad_failures, bad_passes)))
    logs = [good.log_likelihood + bad.log_likelihood for good, bad in fits]
    top = max(logs)
    likelihoods = [math.exp(each - top) for each in logs]
    edges = [counts.first - 1, *(point.position for point in points), counts.last + 1]
    masses = map(line.axis.mass, edges, edges[1:])
    chances = _normalised([mass * each for mass, each in zip(masses, likelihoods, strict=True)])
    leader = chances.index(max(chances))
    good, bad = fits[leader]
    return Belief(chances, _normalised(likelihoods), leader, bad.rate, good.rate)


def _normalised(weights: list[float]) -> list[float]:
    total = sum(weights)
    return [weight / total for weight in weights]
