"""Symptoms that mean nothing without a good version to compare with: a number, or unexplained output."""

import math
from collections.abc import Sequence
from statistics import fmean

from torchbisect.investigation.axes import SIGNIFICANCE, readings
from torchbisect.investigation.events import (
    Emit,
    Entered,
    Inconclusive,
    Matched,
    OnlyAChange,
    Rejected,
    Suggested,
    note,
)
from torchbisect.investigation.points import Point
from torchbisect.investigation.runs import Runs
from torchbisect.judge.checks.measures import Measures
from torchbisect.judge.checks.prints import Prints
from torchbisect.judge.obstacles import obstacle
from torchbisect.judge.statistics import chance_of_gap
from torchbisect.search import outward

LEAST_PAIRS, MOST_PAIRS = 3, 10
# Releases differ a little anyway. Less is asked of a version that somebody says is good.
RATIO_IF_NAMED, RATIO_UNAIDED = 1.05, 1.5


def calibrate(
    runs: Runs, bad: Point, good: Sequence[Point], line: Sequence[Point], factor: float | None, emit: Emit
) -> None:
    """`good` are said to work. Failing those, a better version is sought along `line`, unless it is empty.

    `factor` is how much worse the report says that it became.
    """
    signature = runs.signature
    if isinstance(signature, Prints):
        _learn_right_output(runs, signature, good, emit)
    if not isinstance(signature, Measures):
        return
    emit(Entered("measuring"))
    best = _first_better(runs, signature, bad, good, RATIO_IF_NAMED)
    if not best and signature.is_direction_guessed:
        # Which way is better was only guessed from the output's words, and a version that is said to work knows.
        opposite = signature.but(higher_is_better=not signature.higher_is_better)
        best = _first_better(runs, opposite, bad, good, RATIO_IF_NAMED)
    if not best and not line:
        raise Rejected(note("measure-alike", good=good[0].label, bad=bad.label))
    is_guessed = not best and signature.is_direction_guessed
    if not (best := best or _better_release(runs, signature, bad, line, factor)):
        emit(Suggested("--good=VERSION" if signature.quantity == "printed" else "--metric=REGEX"))
        raise Inconclusive(note("none-better", name=bad.name, quantity=signature.description))
    runs.adopt(best)
    emit(Matched(best.description, reproduced=True))
    if is_guessed:
        emit(OnlyAChange())
        emit(note("direction-guessed", better="higher" if best.higher_is_better else "lower"))


def _learn_right_output(runs: Runs, prints: Prints, good: Sequence[Point], emit: Emit) -> None:
    """Take what a working version prints as right, unless it already prints what the report expects."""
    if not prints.has_steady_output:
        emit(Suggested("--match=REGEX"))
        raise Inconclusive(note("unsteady-output"))
    for point in good:
        if runs.settle(point) == ("skip" if prints.expected else "good"):
            made = [each.run for choice in point.choices for each in runs.samples(choice)]
            if clean := next((run for run in made if not obstacle(run) and run.stdout.strip()), None):
                runs.adopt(prints.but(good_reference=clean.stdout))
                emit(note("output-taken", name=point.name))
                emit(Matched(prints.description, reproduced=True) if prints.trusts_good else OnlyAChange())
                return
    if not prints.expected:
        emit(OnlyAChange())


def _better_release(
    runs: Runs, measures: Measures, bad: Point, line: Sequence[Point], factor: float | None
) -> Measures | None:
    at = line.index(bad)
    ratio = max(math.sqrt(factor), RATIO_IF_NAMED) if factor and factor < RATIO_UNAIDED**2 else RATIO_UNAIDED
    older = _first_better(runs, measures, bad, [line[at - back] for back in outward(at)], ratio)
    newer = _first_better(runs, measures, bad, line[at + 1 :][-1:], ratio)
    # An old version that is only a little better must not hide a large fault that was mended later.
    return newer if not older or (newer and newer.gap > 2 * older.gap) else older


def _first_better(
    runs: Runs, measures: Measures, bad: Point, points: Sequence[Point], ratio: float
) -> Measures | None:
    return next(filter(None, (_compare(runs, measures, bad, point, ratio) for point in points)), None)


def _compare(runs: Runs, measures: Measures, bad: Point, point: Point, ratio: float) -> Measures | None:
    runs.announce([point])
    for candidate in point.choices:
        if not runs.samples(candidate):
            runs.run([candidate])
        if readings(runs, measures, other := point.only(candidate)):
            break
    else:
        return None
    runs.show([other])
    while True:
        # The first run of an environment pays for its bytecode, so it is dropped once there are enough.
        worse, better = (
            each[len(each) > LEAST_PAIRS :]
            for each in (readings(runs, measures, side) for side in (bad, other))
        )
        if len(better) >= 2 and fmean(worse) - min(better) < math.log(ratio) / 2:
            return None
        if (
            min(len(worse), len(better)) >= LEAST_PAIRS
            and fmean(worse) - fmean(better) >= math.log(ratio)
            and chance_of_gap(worse, better) < SIGNIFICANCE
        ):
            return measures.but(bad=tuple(worse), good=tuple(better))
        if len(runs.samples(candidate)) > MOST_PAIRS:
            return None
        runs.announce([point])
        runs.run([runs.chosen(bad), candidate] if len(better) > 1 else [candidate])
