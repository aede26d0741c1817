"""Which points to run next: those that tell the most for what they cost."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate

from torchbisect.search.belief import Belief
from torchbisect.search.counts import Counts

POOR_VALUE = 1 / 16
"""A round waits for its slowest probe, so a worker idles rather than take one this much worse."""
RUNS_TO_SETTLE = 3
"""Settling a flaky point takes about this many times the runs that yield one bit."""


def entropy(chance: float) -> float:
    if not 0 < chance < 1:
        return 0.0
    return -chance * math.log2(chance) - (1 - chance) * math.log2(1 - chance)


def bits_per_run(belief: Belief, bad: float = 0.5) -> float:
    """What one run tells about a point that is bad with the chance `bad`."""
    fails = bad * belief.bad_rate + (1 - bad) * belief.good_rate
    noise = bad * entropy(belief.bad_rate) + (1 - bad) * entropy(belief.good_rate)
    return max(entropy(fails) - noise, 0.0)


def split_segment(counts: Counts, segment: int, workers: int) -> list[int]:
    """Untried points that divide one segment evenly, taking every result at its word."""
    axis = counts.axis
    low, high = counts.bounds(segment)
    whole = axis.mass(low, high)
    openings = counts.openings(segment)
    values: dict[int, float] = {}
    for idle in range(workers, 0, -1):
        share = 1 / (idle + 1)
        middle = axis.split(low, high, share)
        rest = axis.mass(low, high)
        options = [
            (entropy(_centred(axis.mass(low, at) / rest, share)) * chance / (1 + axis.cost(at)), at)
            for first, last, chance in openings
            for at in axis.around(middle, max(first, low + 1), last)
        ]
        if not options:
            break
        value, low = max(options)
        # A pick that has little of the segment left to divide is worth that much less.
        values[low] = value * min(1.0, 2 * share * rest / whole * (workers + 1))
    floor = max(values.values()) * POOR_VALUE
    return [at for at, value in values.items() if value >= floor]


def split_belief(counts: Counts, belief: Belief, workers: int) -> list[int]:
    """Points, new or already run, that divide the belief when any one result may mislead."""
    below = [0.0, *accumulate(belief.chances)]
    ran = {point.position for point in counts.points}
    picks: list[tuple[float, int]] = []
    for worker in range(1, workers + 1):
        value, at = max(_options(counts, belief, below, worker / (workers + 1)))
        if at in ran or all(at != other for _, other in picks):
            picks.append((value, at))
    floor = max(picks)[0] * POOR_VALUE
    return [at for value, at in picks if value >= floor]


def _options(counts: Counts, belief: Belief, below: list[float], share: float) -> Iterator[tuple[float, int]]:
    """(bits per cost, position) near `share` of the belief. Beyond a point that ran, nothing beats it."""
    # A pass says less than a failure, so the best probe is a little likelier to be good than bad.
    target = share * (1 - 0.25 * math.sqrt(max(1 - belief.bad_rate, 0.0)))
    segment = bisect_left(below, target, 1, len(below) - 1) - 1
    axis = counts.axis
    low, high = counts.bounds(segment)
    if segment > 0:
        yield bits_per_run(belief, _centred(below[segment], share)), low
    if segment < len(counts.points):
        yield bits_per_run(belief, _centred(below[segment + 1], share)), high
    inside = belief.chances[segment]
    middle = axis.split(low, high, (target - below[segment]) / inside)
    for first, last, chance in counts.openings(segment):
        for at in axis.around(middle, first, last):
            bad = _centred(below[segment] + inside * axis.mass(low, at) / axis.mass(low, high), share)
            value = bits_per_run(belief, bad)
            if cost := axis.cost(at):
                # A costly point is paid for once and can then be run until it is settled.
                rate = bits_per_run(belief)
                value = max(value / (1 + cost), entropy(bad) * rate / (cost * rate + RUNS_TO_SETTLE))
            yield value * chance, at


def _centred(chance: float, share: float) -> float:
    """`chance`, stretched so that a worker's own `share` of the way counts as the middle."""
    if chance <= share:
        return chance / share / 2
    return 1 - (1 - chance) / (1 - share) / 2
