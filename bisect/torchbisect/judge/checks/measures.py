"""`measures` and `uses_more`: a number got worse. Readings are logarithms, so gaps are ratios."""

import math
import re
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Annotated, Literal

from pydantic import Field

from torchbisect.core.probe import Run
from torchbisect.judge.check import Check
from torchbisect.judge.checks.hangs import HitsLimit
from torchbisect.judge.checks.raises import Raises
from torchbisect.judge.handlers import as_pass, handled
from torchbisect.judge.judgement import AGAIN, BAD, GOOD, Judgement, Signature, skip
from torchbisect.judge.obstacles import is_out_of_memory, obstacle
from torchbisect.options import Regex

MOST_REPEATS = 8
NO_NUMBER = "it gave no number to compare"
# Added to each reading, so that a ratio of two amounts too small to matter does not look large.
_FLOORS = {"time": 0.01, "memory": 16 * 2**20, "gpu-memory": 2**20, "printed": 1e-9}
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_DIRECTION = re.compile(
    r"\b(?:(?P<lower>neg(?:ative)? log ?(?:likelihood|lik|prob\w*)|(?:fid|brier|error|loss) score"
    r"|false (?:positive|negative)s?|(?:m?s|sec|seconds) ?(?:/|per ) ?[a-z]+"
    r"|loss|err(?:ors?)?|nll|perplexity|ppl|r?mse|mae|[wc]er|fid|lpips|diff(?:erence)?|distance|drop|gap"
    r"|time|latency|elapsed|took|duration|overhead|cost|memory|mem|rss|ms|us|seconds|[kmg]i?b(?! ?/))"
    r"|(?P<higher>[a-z]* ?(?:/ ?|per )(?:s|sec|second|min|minute)|throughput|bandwidth|[fqt]ps|[gt]?flops"
    r"|speed(?: ?up)?|acc(?:uracy)?|score|precision|recall|f ?1|r ?2|au(?:c|roc|prc)|m ?ap|m? ?io ?u|dice"
    r"|p?snr|ssim|bleu|rouge|ndcg|mrr|top ?[15](?! ?err)|reward|(?:log ?)?likelihood|log ?(?:lik|prob\w*)|ll"
    r"|elbo|similarity|correlation|correct|success|hit rate|efficiency|utili[sz]ation))(?![a-z])"
)


_RESOURCES = {
    "time": "the script's time apart from imports",
    "memory": "the script's peak memory apart from imports",
    "gpu-memory": "the script's peak GPU memory",
}


class MeasuresCheck(Check):
    measures: Annotated[Regex, Field(min_length=1)]
    better: Literal["higher", "lower"] | None = None
    """Without it, the direction is guessed from the words beside the number."""

    @property
    def is_measured(self) -> bool:
        return True

    def find(self, run: Run, script: str, seed: int) -> Signature | Judgement:
        measures = Measures(
            description=f"the number printed as {self.measures}",
            quantity="printed",
            pattern=self.measures,
            higher_is_better=self.better == "higher"
            if self.better
            else looks_higher_is_better(self.measures, run),
            is_direction_guessed=not self.better,
        )
        return (
            measures.if_read(run)
            or obstacle(run)
            or skip("no-number", "it printed no finite number that the pattern matches")
        )


class UsesMoreCheck(Check):
    uses_more: Literal["time", "memory", "gpu-memory"]

    @property
    def is_measured(self) -> bool:
        return True

    def find(self, run: Run, script: str, seed: int) -> Signature | Judgement:
        if self.uses_more != "time" and run.ending == "memory":
            return HitsLimit(description="memory that grows until the limit", ending="memory")
        if self.uses_more != "time" and is_out_of_memory(run.raised):
            return Raises.of(run.raised)
        measures = Measures(description=_RESOURCES[self.uses_more], quantity=self.uses_more)
        return measures.if_read(run) or obstacle(run) or skip("no-number", NO_NUMBER)


class Measures(Signature):
    quantity: Literal["time", "memory", "gpu-memory", "printed"]
    pattern: str = ""
    higher_is_better: bool = False
    is_direction_guessed: bool = False
    bad: tuple[float, ...] = ()
    good: tuple[float, ...] = ()
    """Readings of the reported version and of one that is clearly better. Without both, nothing is good."""

    def amount(self, run: Run) -> float | None:
        if self.quantity == "time" and run.ending == "timeout":
            return run.seconds
        if as_pass(self, run) != GOOD:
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
        floor = _FLOORS[self.quantity]
        size = math.log(abs(amount) + floor)
        # The scale is mirrored at zero, so that negative amounts keep both their order and their ratios.
        signed = size if amount >= 0 else 2 * math.log(floor) - size
        return -signed if self.higher_is_better else signed

    def if_read(self, run: Run) -> "Measures | None":
        return self if self.but(handled=handled(run)).reading(run) is not None else None

    def written(self) -> Check:
        if self.quantity != "printed":
            return UsesMoreCheck(uses_more=self.quantity)
        return MeasuresCheck(measures=self.pattern, better="higher" if self.higher_is_better else "lower")

    def show(self, amount: float) -> str:
        if self.quantity == "printed":
            return f"{amount:.4g}"
        return f"{amount:.3g} s" if self.quantity == "time" else f"{amount / 2**20:.0f} MB"

    @property
    def gap(self) -> float:
        return fmean(self.bad) - fmean(self.good)

    @property
    def needs_comparison(self) -> bool:
        return True

    def alone(self, run: Run) -> Judgement:
        amount = self.show(self.amount(run) or 0)
        return skip(
            "not-compared", f"{self.description} is {amount}, and one run has nothing to compare with"
        )

    def compare(self, runs: Sequence[Run]) -> Judgement:
        readings = [reading for run in runs if (reading := self.reading(run)) is not None]
        if len(readings) < len(runs):
            passed = as_pass(self, runs[-1])
            return skip("no-number", NO_NUMBER) if passed == GOOD else passed
        if not self.good:
            return skip("not-compared", "it was measured before there was anything to compare it with")
        distance = fmean(readings) - (fmean(self.bad) - self.gap / 2)
        noise = max(stdev(self.bad), stdev(self.good)) / math.sqrt(len(readings))
        if abs(distance) > max(min(2.5 * noise, self.gap / 2), self.gap / 10):
            return BAD if distance > 0 else GOOD
        return (
            AGAIN if len(runs) < MOST_REPEATS else skip("halfway", "it measures halfway between good and bad")
        )


def printed_number(pattern: str, run: Run) -> float | None:
    number = _find_number(pattern, run)
    return float(number[0]) if number and math.isfinite(float(number[0])) else None


def looks_higher_is_better(pattern: str, run: Run) -> bool:
    """A guess from the words nearest to the number, as one line may print a loss and an accuracy."""
    if not (number := _find_number(pattern, run)):
        return False
    before = _plain(number.string[: number.start()].rpartition("\n")[2][-200:])
    after = _plain(number.string[number.end() :].partition("\n")[0][:200])
    # Words after the number are its unit or its name, unless they are the label of the next number.
    unit = re.split(r"[,;|(]", after)[0]
    if re.search(r"[\d:=]", unit):
        unit = "".join(re.findall(r"^ ?\w*/\w+", unit))
    rate = unit if re.search(r"/|\bper\b", unit) else ""
    for text in (rate, re.split(r"[,;|]", before)[-1], unit, before):
        if found := list(_DIRECTION.finditer(text)):
            return bool(found[-1]["higher"])
    return False


def _plain(label: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", label).lower()


def _find_number(pattern: str, run: Run) -> re.Match[str] | None:
    """The first number in the last match's first group, or in the whole match if it has no group."""
    matches = list(re.finditer(pattern, run.stdout, re.M)) or list(re.finditer(pattern, run.stderr, re.M))
    if not matches:
        return None
    start, end = matches[-1].span(1 if matches[-1].lastindex else 0)
    return _NUMBER.search(matches[-1].string, start, end)
