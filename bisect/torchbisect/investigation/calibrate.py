"""Symptoms that mean nothing without a good version to compare with: a number, or unexplained output."""

import math
from collections.abc import Sequence
from statistics import fmean

from torchbisect.investigation.case import Case
from torchbisect.investigation.narrow import SIGNIFICANCE
from torchbisect.investigation.points import Point
from torchbisect.investigation.reproduce import Anchor
from torchbisect.judge.measured import Measures
from torchbisect.judge.obstacles import obstacle
from torchbisect.judge.printed import Prints
from torchbisect.judge.statistics import chance_of_gap
from torchbisect.probe import Candidate
from torchbisect.search import outward

LEAST_PAIRS, MOST_PAIRS = 3, 10
# Releases differ a little anyway. Less is asked of a version that somebody says is good.
RATIO_IF_NAMED, RATIO_UNAIDED = 1.05, 1.5


def calibrate_output(case: Case, signature: Prints, goods: Sequence[Point]) -> None:
    """Take what a working version prints as right, unless it already prints what the report expects."""
    for good in goods:
        if case.settle(good) == ("skip" if signature.expected else "good"):
            runs = [trial.run for choice in good.choices for trial in case.lab.trials(choice)]
            if clean := next((run for run in runs if not obstacle(run) and run.stdout.strip()), None):
                case.lab.adopt(signature.but(good_reference=clean.stdout))
                case.notebook.note(f"What {good.name} prints was taken as the right output.")
                case.notebook.write(only_a_change=True)
                return
    case.notebook.write(only_a_change=not signature.expected)


def calibrate_measure(
    anchor: Anchor, measures: Measures, line: Sequence[Point], goods: Sequence[Point]
) -> bool:
    """Find a version that is clearly better than the reported one. False if there is none."""
    case, factor = anchor.lead.case, anchor.lead.claim.symptom.factor
    unaided = (
        max(math.sqrt(factor), RATIO_IF_NAMED) if factor and factor < RATIO_UNAIDED**2 else RATIO_UNAIDED
    )
    at = line.index(anchor.point)

    def first_better(points: Sequence[Point], ratio: float) -> Measures | None:
        return next(filter(None, (_compare(anchor, measures, point, ratio) for point in points)), None)

    best = first_better(goods, RATIO_IF_NAMED)
    if not best and not any(named.flagged for named in anchor.lead.subject.good):
        older = first_better([line[at - back] for back in outward(at)], unaided)
        newer = None if case.options.only_range else first_better(line[at + 1 :][-1:], unaided)
        # An old version that is only a little better must not hide a large fault that was mended later.
        best = newer if not older or (newer and newer.gap > 2 * older.gap) else older
    if best:
        case.lab.adopt(best)
    return best is not None


def _compare(anchor: Anchor, measures: Measures, point: Point, ratio: float) -> Measures | None:
    case = anchor.lead.case

    def readings(candidate: Candidate) -> list[float]:
        found = (measures.reading(trial.run) for trial in case.lab.trials(candidate))
        return [reading for reading in found if reading is not None]

    case.announce([point])
    for candidate in point.choices:
        if not case.lab.trials(candidate):
            case.lab.run([candidate])
        if readings(candidate):
            break
    else:
        return None
    while True:
        # The first run of an environment pays for its bytecode, so it is dropped once there are enough.
        bad, good = (
            each[len(each) > LEAST_PAIRS :] for each in (readings(anchor.candidate), readings(candidate))
        )
        if len(good) >= 2 and fmean(bad) - min(good) < math.log(ratio) / 2:
            return None
        pairs = min(len(bad), len(good))
        if (
            pairs >= LEAST_PAIRS
            and fmean(bad) - fmean(good) >= math.log(ratio)
            and chance_of_gap(bad, good) < SIGNIFICANCE
        ):
            return measures.but(bad=tuple(bad), good=tuple(good))
        if len(case.lab.trials(candidate)) > MOST_PAIRS:
            return None
        case.announce([point])
        case.lab.run([anchor.candidate, candidate] if len(good) > 1 else [candidate])
