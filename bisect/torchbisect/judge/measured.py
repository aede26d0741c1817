"""The signature of a slowdown or of memory growth. Readings are logarithms, so gaps are ratios."""

import math
import re
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Literal

from torchbisect.judge.judgement import AGAIN, BAD, GOOD, Judgement, Signature, skip
from torchbisect.judge.obstacles import obstacle
from torchbisect.probe import Run

MOST_REPEATS = 8
# Added to each reading, so that a ratio of two amounts too small to matter does not look large.
_FLOORS = {"time": 0.01, "memory": 16 * 2**20, "gpu-memory": 2**20, "printed": 1e-9}
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_RATE = re.compile(r"/\s*s(?:ec)?\b|per sec|throughput|\bfps\b|flops|speed-?up", re.I)


class Measures(Signature):
    quantity: Literal["time", "memory", "gpu-memory", "printed"]
    pattern: str = ""
    higher_is_better: bool = False
    bad: tuple[float, ...] = ()
    good: tuple[float, ...] = ()
    """Readings of the reported version and of one that is clearly better. Without both, nothing is good."""

    def amount(self, run: Run) -> float | None:
        if self.quantity == "time" and run.ending == "timeout":
            return run.seconds
        if obstacle(run):
            return None
        if self.quantity == "printed":
            return printed_number(self.pattern, run)
        if self.quantity == "time":
            return run.seconds if run.work_seconds is None else run.work_seconds
        return run.peak_memory if self.quantity == "memory" else run.peak_gpu_memory

    def reading(self, run: Run) -> float | None:
        """Higher is worse."""
        if (amount := self.amount(run)) is None:
            return None
        return math.log(abs(amount) + _FLOORS[self.quantity]) * (-1 if self.higher_is_better else 1)

    def show(self, amount: float) -> str:
        if self.quantity == "printed":
            return f"{amount:.4g}"
        return f"{amount:.3g} s" if self.quantity == "time" else f"{amount / 2**20:.0f} MB"

    @property
    def gap(self) -> float:
        return fmean(self.bad) - fmean(self.good)

    def judge(self, runs: Sequence[Run]) -> Judgement:
        readings = [reading for run in runs if (reading := self.reading(run)) is not None]
        if len(readings) < len(runs):
            return obstacle(runs[-1]) or skip("it gave no number to compare")
        if not self.good:
            return skip("it was measured before there was anything to compare it with")
        distance = fmean(readings) - (fmean(self.bad) - self.gap / 2)
        noise = max(stdev(self.bad), stdev(self.good)) / math.sqrt(len(readings))
        if abs(distance) > max(min(2.5 * noise, self.gap / 2), self.gap / 10):
            return BAD if distance > 0 else GOOD
        return AGAIN if len(runs) < MOST_REPEATS else skip("it measures halfway between good and bad")


def printed_number(pattern: str, run: Run) -> float | None:
    """The last match's first group, or the first number in the match if it has no group."""
    matches = list(re.finditer(pattern, run.stdout, re.M)) or list(re.finditer(pattern, run.stderr, re.M))
    number = _NUMBER.search(matches[-1][1 if matches[-1].lastindex else 0] or "") if matches else None
    return float(number[0]) if number and math.isfinite(float(number[0])) else None


def prints_a_rate(pattern: str, run: Run) -> bool:
    return any(re.search(pattern, line) and _RATE.search(line) for line in run.stdout.splitlines())
