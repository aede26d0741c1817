"""`differs_from`: the script prints other results than it does eagerly, on the CPU or on a good version."""

import math
from collections.abc import Sequence
from typing import Literal

from torchbisect.core.probe import Run
from torchbisect.judge.check import Check
from torchbisect.judge.checks.prints import NO_OUTPUT, Prints
from torchbisect.judge.handlers import as_pass
from torchbisect.judge.judgement import BAD, GOOD, Judgement, Signature, skip
from torchbisect.judge.obstacles import obstacle
from torchbisect.judge.tokens import Token, equal, tokenize
from torchbisect.report.model import Repro
from torchbisect.report.script.observing import REFERENCE_MARK, reference_in, with_reference

# Fused kernels and other devices round differently, and that is no fault.
TOLERANCE = 1e-3


class DiffersFromCheck(Check):
    differs_from: Literal["eager", "cpu", "good"]

    @property
    def needs_good(self) -> bool:
        return self.differs_from == "good"

    def prepared(self, repro: Repro) -> Repro:
        return repro if self.differs_from == "good" else with_reference(repro, self.differs_from)

    def find(self, run: Run, script: str, seed: int) -> Signature | Judgement:
        if self.differs_from != "good":
            disagrees = Disagrees(description="results that differ from those of the reference run")
            return disagrees if (found := against_reference(run)) == BAD else found
        if not run.stdout.strip():
            return obstacle(run) or skip("no-output", NO_OUTPUT)
        description = f"the output {' '.join(run.stdout.split())[:300]}"
        return obstacle(run) or DiffersFromGood(description=description, reference=run.stdout, seed=seed)


class DiffersFromGood(Prints):
    """The good version's output is right by the spec's word, and any other is wrong."""

    trusts_good: bool = True

    def _by_output(self, output: str) -> Judgement:
        found = super()._by_output(output)
        return BAD if found.code == "another-result" else found


class Disagrees(Signature):
    def written(self) -> Check | None:
        reference = reference_in(self.script)
        return reference and DiffersFromCheck(differs_from=reference)

    def compare(self, runs: Sequence[Run]) -> Judgement:
        found = against_reference(runs[-1])
        return as_pass(self, runs[-1]) if found == GOOD else found


def against_reference(run: Run) -> Judgement:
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
