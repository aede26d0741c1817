"""How often bad and good points fail. Neither rate is known, so each is averaged over a grid."""

import math
from functools import lru_cache
from itertools import count
from typing import NamedTuple

Grid = tuple[tuple[float, float], ...]
"""(failure rate, prior weight) pairs."""

# Half of all repros always fail. The rest are spread about evenly, thinning out below one in ten.
BAD_RATES: Grid = (
    (1.0, 0.5),
    (0.97, 0.03),
    (0.9, 0.05),
    (0.8, 0.06),
    (0.65, 0.08),
    (0.5, 0.09),
    (0.37, 0.07),
    (0.27, 0.05),
    (0.19, 0.04),
    (0.12, 0.02),
    (0.07, 0.008),
    (0.03, 0.002),
)
GOOD_RATES: Grid = ((0.0, 0.6), (0.01, 0.33), (0.03, 0.07))


class Fit(NamedTuple):
    log_likelihood: float
    rate: float
    """The mean failure rate, given the runs."""


@lru_cache(maxsize=1 << 15)
def as_bad(failures: int, passes: int) -> Fit:
    """How well runs fit points that have the bug."""
    return _fit(BAD_RATES, failures, passes)


@lru_cache(maxsize=1 << 15)
def as_good(failures: int, passes: int) -> Fit:
    """How well runs fit points that do not have the bug."""
    return _fit(GOOD_RATES, failures, passes)


def _fit(grid: Grid, failures: int, passes: int) -> Fit:
    logs = [
        math.log(weight) + _log_power(rate, failures) + _log_power(1 - rate, passes) for rate, weight in grid
    ]
    top = max(logs)
    weights = [math.exp(each - top) for each in logs]
    total = sum(weights)
    mean = sum(weight * rate for weight, (rate, _) in zip(weights, grid, strict=True)) / total
    return Fit(top + math.log(total), mean)


def _log_power(base: float, exponent: int) -> float:
    if base == 0:
        return -math.inf if exponent else 0.0
    return exponent * math.log(base)


@lru_cache(maxsize=1 << 12)
def passes_needed(failures: int, runs: int, doubt: float = 0.01) -> int:
    """The passes in a row that a bad point would give with a chance of at most `doubt`.

    `failures` of `runs` is what was seen on bad points.
    """
    if not 0 <= failures <= runs or not 0 < doubt < 1:
        raise ValueError(f"Cannot judge by {failures} failures in {runs} runs with a doubt of {doubt}.")
    seen = runs - failures
    enough = as_bad(failures, seen).log_likelihood + math.log(doubt)
    return next(more for more in count(1) if as_bad(failures, seen + more).log_likelihood <= enough)
