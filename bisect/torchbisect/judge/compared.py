"""The signature of a script that prints its results and then those of a reference run."""

import math
from collections.abc import Sequence

from torchbisect.core.probe import Run
from torchbisect.judge.handlers import as_pass
from torchbisect.judge.judgement import BAD, GOOD, Judgement, Signature, skip
from torchbisect.judge.obstacles import obstacle
from torchbisect.judge.printed import NO_OUTPUT
from torchbisect.judge.tokens import Token, equal, tokenize
from torchbisect.report.script.observing import REFERENCE_MARK

# Fused kernels and other devices round differently, and that is no fault.
TOLERANCE = 1e-3


class Disagrees(Signature):
    def judge(self, runs: Sequence[Run]) -> Judgement:
        found = compare(runs[-1])
        return as_pass(self, runs[-1]) if found == GOOD else found


def compare(run: Run) -> Judgement:
    if blocked := obstacle(run):
        return blocked
    own, _, rest = run.stdout.partition(REFERENCE_MARK)
    first, second = tokenize(own), tokenize(rest.partition("\n")[2])
    if not first or not second:
        return skip("no-output", NO_OUTPUT)
    labels = [[each.text for each in tokens if not each.is_value] for tokens in (first, second)]
    if labels[0] != labels[1]:
        return skip(
            "another-result", "it prints other words than its reference run, and not only other values"
        )
    return GOOD if len(first) == len(second) and all(map(_close, first, second)) else BAD


def _close(one: Token, other: Token) -> bool:
    same = equal(one, other, tolerant=True)
    if same or one.number is None or other.number is None:
        return same
    whole = one.number.is_integer() and other.number.is_integer()
    return not whole and math.isclose(one.number, other.number, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
