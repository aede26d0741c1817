"""Welch's t-test, for the few samples that slow probes allow."""

import math
from collections.abc import Sequence
from statistics import fmean, variance

# Identical readings, as of memory, must not make any difference at all look certain.
LEAST_SPREAD = 0.005


def chance_of_gap(high: Sequence[float], low: Sequence[float]) -> float:
    """The one-sided p-value for `high` having the greater mean. Each needs two samples."""
    shares = [max(variance(sample), LEAST_SPREAD**2) / len(sample) for sample in (high, low)]
    freedom = sum(shares) ** 2 / (shares[0] ** 2 / (len(high) - 1) + shares[1] ** 2 / (len(low) - 1))
    return _upper_tail((fmean(high) - fmean(low)) / math.sqrt(sum(shares)), freedom)


def _upper_tail(t: float, freedom: float, slices: int = 400) -> float:
    """Student's distribution, integrated over the angle atan(t / sqrt(freedom)), where it is a cosine's power."""
    start = math.atan(t / math.sqrt(freedom))
    width = (math.pi / 2 - start) / slices
    scale = math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)) / math.sqrt(math.pi)
    return (
        scale
        * width
        * sum(math.pow(math.cos(start + (step + 0.5) * width), freedom - 1) for step in range(slices))
    )
