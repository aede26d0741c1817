"""Turn a ranking's scores into priors. Only their order and the leader's margin are believed."""

import math
from collections.abc import Sequence
from itertools import groupby

CLEAR_MARGIN = 2.0
"""A score at least this many times the next is a clear first suspect."""
# A weight above a half is split off in two probes, and one above a sixteenth in six.
CLEAR_WEIGHTS = (0.55, 0.075, 0.075, 0.075, 0.075)
CLOSE_WEIGHTS = (0.25, 0.19, 0.15, 0.12, 0.11)
LESSER_SUSPECTS = 0.05
"""Shared by all further suspects. What is left, a tenth or more, is spread over every point."""


def priors_from_scores(scores: Sequence[float], *, leader_first: bool = False) -> list[float]:
    """Priors for `Line`, indexed like `scores`. A score of 0 means no sign, and point 0's is unused.

    With `leader_first`, the first suspect counts as clear however narrow its lead.
    """
    if not all(0 <= score < math.inf for score in scores):
        raise ValueError("Scores must be finite numbers, none negative.")
    points = range(1, len(scores))
    ranked = sorted((point for point in points if scores[point]), key=scores.__getitem__, reverse=True)
    clear = leader_first or len(ranked) < 2 or scores[ranked[0]] >= CLEAR_MARGIN * scores[ranked[1]]
    by_rank = list((CLEAR_WEIGHTS if clear else CLOSE_WEIGHTS)[: len(ranked)])
    lesser = [rank**-1.5 for rank in range(len(by_rank) + 1, len(ranked) + 1)]
    total = sum(lesser)
    by_rank += [LESSER_SUSPECTS * weight / total for weight in lesser]

    even = (1 - sum(by_rank)) / max(len(points), 1)
    priors = [even if point else 0.0 for point in range(len(scores))]
    rank = 0
    for _, group in groupby(ranked, key=scores.__getitem__):
        tied = list(group)
        weight = sum(by_rank[rank : rank + len(tied)]) / len(tied)
        for point in tied:
            priors[point] += weight
        rank += len(tied)
    return priors
