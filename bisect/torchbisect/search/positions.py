"""A line as the rest of the search sees it: good end first, with priors and costs ready for look-up."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate

BEYOND_AN_END = 0.02
"""The prior that an end is not what it should be. It decides how soon a trusted end is run."""
EVEN_SHARE = 0.001
"""Spread over all points, so that a prior of zero cannot hide the culprit."""


class Positions:
    """The culprit is the first bad position: 0 when all are bad, and `size` when none is."""

    def __init__(
        self, size: int, mirrored: bool, priors: Sequence[float] | None, costs: Sequence[float] | None
    ) -> None:
        self.size = size
        self.mirrored = mirrored
        order = -1 if mirrored else 1
        inner = _shares(priors[1:][::order]) if priors else [1 / (size - 1)] * (size - 1)
        weights = [BEYOND_AN_END, *((1 - 2 * BEYOND_AN_END) * share for share in inner), BEYOND_AN_END]
        self._below = [0.0, *accumulate(weights)]
        self._costs = costs[::order] if costs else None
        # Costs within a factor of two form a class, of which only the best placed need be weighed.
        classes: dict[int, list[int]] = {}
        for position, cost in enumerate(self._costs or ()):
            classes.setdefault(int(math.log2(1 + cost)), []).append(position)
        self._classes: list[Sequence[int]] = list(classes.values()) or [range(size)]

    def flip(self, index: int) -> int:
        """A line's index as a position, or a position as a line's index."""
        return self.size - 1 - index if self.mirrored else index

    def cost(self, position: int) -> float:
        return self._costs[position] if self._costs else 0.0

    def mass(self, low: int, high: int) -> float:
        """The prior that `low < culprit <= high`, where `low` may be -1 and `high` may be `size`."""
        return self._below[high + 1] - self._below[low + 1]

    def split(self, low: int, high: int, share: float) -> int:
        """The first position after `low` by which `share` of `mass(low, high)` is reached."""
        wanted = self._below[low + 1] + share * self.mass(low, high)
        return bisect_left(self._below, wanted, low + 2, high + 1) - 1

    def around(self, position: int, first: int, last: int) -> Iterator[int]:
        """From `first` to `last`, each cost class's nearest positions before and from `position`."""
        position = min(max(position, first), last + 1)
        for members in self._classes:
            at = bisect_left(members, position)
            yield from (each for each in members[max(at - 1, 0) : at + 1] if first <= each <= last)


def _shares(weights: Sequence[float]) -> list[float]:
    largest = max(weights)
    scaled = [weight / largest if largest else 1.0 for weight in weights]
    total = sum(scaled)
    return [(1 - EVEN_SHARE) * weight / total + EVEN_SHARE / len(scaled) for weight in scaled]
