"""Symptoms that mean nothing without a good version to compare with: a number, or unexplained output."""

import math
from collections.abc import Sequence
from statistics import fmean

from torchbisect.investigation.axes import SIGNIFICANCE, readings
from torchbisect.investigation.events import (
    Entered,
    Inconclusive,
    Matched,
    OnlyAChange,
    Rejected,
    Suggested,
    note,
)
from torchbisect.investigation.points import Point
from torchbisect.investigation.runs import Evidence
from torchbisect.judge.measured import Measures
from torchbisect.judge.obstacles import obstacle
from torchbisect.judge.printed import Prints
from torchbisect.judge.statistics import chance_of_gap
from torchbisect.search import outward

LEAST_PAIRS, MOST_PAIRS = 3, 10
# Releases differ a little anyway. Less is asked of a version that somebody says is good.
RATIO_IF_NAMED, RATIO_UNAIDED = 1.05, 1.5


def calibrate(evidence: Evidence, bad: Point, good: Sequence[Point], line: Sequence[Point]) -> None:
    """`good` are said to work. Failing those, a better version is sought along `line`, unless it is empty."""
    signature, emit = evidence.signature, evidence.emit
    if isinstance(signature, Prints):
        _learn_right_output(evidence, signature, good)
    if not isinstance(signature, Measures):
        return
    emit(Entered("measuring"))
    best = _first_better(evidence, signature, bad, good, RATIO_IF_NAMED)
    if not best and signature.quantity == "printed":
        # Which way is better was only guessed from the output's words, and a version that is said to work knows.
        opposite = signature.but(higher_is_better=not signature.higher_is_better)
        best = _first_better(evidence, opposite, bad, good, RATIO_IF_NAMED)
    if not best and not line:
        raise Rejected(note("measure-alike", good=good[0].label, bad=bad.label))
    is_guessed = not best and signature.quantity == "printed"
    if not (best := best or _better_release(evidence, signature, bad, line)):
        emit(Suggested("--good=VERSION" if signature.quantity == "printed" else "--metric=REGEX"))
        raise Inconclusive(note("none-better", name=bad.name, quantity=signature.description))
    evidence.adopt(best)
    emit(Matched(best.description, reproduced=True))
    if is_guessed:
        emit(OnlyAChange())
        emit(note("direction-guessed", better="higher" if best.higher_is_better else "lower"))


def _learn_right_output(evidence: Evidence, prints: Prints, good: Sequence[Point]) -> None:
    """Take what a working version prints as right, unless it already prints what the report expects."""
    if not prints.has_steady_output:
        evidence.emit(Suggested("--match=REGEX"))
        raise Inconclusive(note("unsteady-output"))
    for point in good:
        if evidence.settle(point) == ("skip" if prints.expected else "good"):
            runs = [each.run for choice in point.choices for each in evidence.samples(choice)]
            if clean := next((run for run in runs if not obstacle(run) and run.stdout.strip()), None):
                evidence.adopt(prints.but(good_reference=clean.stdout))
                evidence.emit(note("output-taken", name=point.name))
                evidence.emit(OnlyAChange())
                return
    if not prints.expected:
        evidence.emit(OnlyAChange())


def _better_release(
    evidence: Evidence, measures: Measures, bad: Point, line: Sequence[Point]
) -> Measures | None:
    factor, at = evidence.claim.symptom.factor, line.index(bad)
    ratio = max(math.sqrt(factor), RATIO_IF_NAMED) if factor and factor < RATIO_UNAIDED**2 else RATIO_UNAIDED
    older = _first_better(evidence, measures, bad, [line[at - back] for back in outward(at)], ratio)
    newer = _first_better(evidence, measures, bad, line[at + 1 :][-1:], ratio)
    # An old version that is only a little better must not hide a large fault that was mended later.
    return newer if not older or (newer and newer.gap > 2 * older.gap) else older


def _first_better(
    evidence: Evidence, measures: Measures, bad: Point, points: Sequence[Point], ratio: float
) -> Measures | None:
    return next(filter(None, (_compare(evidence, measures, bad, point, ratio) for point in points)), None)


def _compare(
    evidence: Evidence, measures: Measures, bad: Point, point: Point, ratio: float
) -> Measures | None:
    evidence.announce([point])
    for candidate in point.choices:
        if not evidence.samples(candidate):
            evidence.run([candidate])
        if readings(evidence, measures, other := point.only(candidate)):
            break
    else:
        return None
    evidence.show([other])
    while True:
        # The first run of an environment pays for its bytecode, so it is dropped once there are enough.
        worse, better = (
            each[len(each) > LEAST_PAIRS :]
            for each in (readings(evidence, measures, side) for side in (bad, other))
        )
        if len(better) >= 2 and fmean(worse) - min(better) < math.log(ratio) / 2:
            return None
        if (
            min(len(worse), len(better)) >= LEAST_PAIRS
            and fmean(worse) - fmean(better) >= math.log(ratio)
            and chance_of_gap(worse, better) < SIGNIFICANCE
        ):
            return measures.but(bad=tuple(worse), good=tuple(better))
        if len(evidence.samples(candidate)) > MOST_PAIRS:
            return None
        evidence.announce([point])
        evidence.run([evidence.chosen(bad), candidate] if len(better) > 1 else [candidate])
