"""The search's one decision: answer, confirm, or probe further."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Literal

from torchbisect.search.belief import Belief, weigh
from torchbisect.search.choice import bits_per_run, split_belief, split_segment
from torchbisect.search.counts import Count, Counts, last_change, tally
from torchbisect.search.model import Advice, Ask, Boundary, Line, NoBoundary, Observation
from torchbisect.search.rates import passes_needed

WORTH_CONFIRMING = 0.9
PASSING_LENIENCE = 3
RUNS_PER_HALVING = 70
"""Sets the limit on runs: about five times what a repro that fails one time in five needs."""


def advise(line: Line, observations: Sequence[Observation], workers: int = 1) -> Advice:
    """What to run next, or the answer. The same arguments always give the same advice."""
    if workers < 1:
        raise ValueError(f"A search needs at least one worker, not {workers}.")
    everything = tally(line, observations)
    counts = last_change(line, everything)
    latest = line.axis.flip(observations[-1].index) if observations else None
    advice = _Search(line, everything, counts, weigh(line, counts), workers, latest).advise()
    if isinstance(advice, Ask):
        repeats = len(observations) - len(everything.points) - len(everything.skips)
        if repeats >= RUNS_PER_HALVING * (math.log2(line.size) + 4) + 2 * line.min_runs:
            return NoBoundary("noisy", _extent(line, everything))
    return advice


def outward(count: int) -> list[int]:
    """The offsets 1, 2, 4, ... at which to look for a good point, ending with `count`."""
    if count < 1:
        return []
    return [*(1 << power for power in range((count - 1).bit_length())), count]


def _in_order(line: Line, one: int, other: int) -> tuple[int, int]:
    """Two positions as the line's indices, oldest first."""
    older, newer = sorted((line.axis.flip(one), line.axis.flip(other)))
    return older, newer


def _extent(line: Line, counts: Counts) -> tuple[int, int] | None:
    points = counts.points
    return _in_order(line, points[0].position, points[-1].position) if points else None


@dataclass(frozen=True)
class _Search:
    """One call's view of the line, in positions: the good end is 0 whichever way the change goes."""

    line: Line
    everything: Counts
    counts: Counts
    belief: Belief
    workers: int
    latest: int | None

    def advise(self) -> Advice:
        if ends := self._unrun_ends():
            return self._ask(ends, self.belief.leader)
        counts, belief = self.counts, self.belief
        if self._looks_deterministic():
            if contradiction := counts.contradiction():
                # Flaky, or more than one change? Repeating the two shows which.
                return self._ask(self._in_turn(*contradiction), belief.leader)
            return self._bisect(sum(not point.failures for point in counts.points))
        if belief.chances[belief.leader] >= WORTH_CONFIRMING and not counts.openings(belief.leader):
            return self._conclude(belief.leader)
        return self._ask(split_belief(counts, belief, self.workers), belief.leader)

    def _unrun_ends(self) -> list[int]:
        if self.line.trust_ends:
            return []
        tried = {point.position for point in self.everything.points}.union(self.everything.skips)
        return [end for end in (self.line.size - 1, 0) if end not in tried]

    def _looks_deterministic(self) -> bool:
        failures, runs = self.line.known_rate
        return failures == runs and self.counts.steady()

    def _bisect(self, segment: int) -> Advice:
        """Plain bisection, which no search beats while every result can be believed."""
        if not self.counts.openings(segment):
            return self._conclude(segment)
        picks = split_segment(self.counts, segment, self.workers)
        at_stake = sum(map(self.line.axis.cost, picks))
        # Before a costly step, rerun a side if a wrong result there would waste more than a run costs.
        chances = self.belief.chances
        sides = zip(self.counts.bounds(segment), (chances[:segment], chances[segment + 1 :]), strict=True)
        shaky = [side for side, beyond in sides if sum(beyond) * at_stake > 1]
        return self._ask(shaky or picks, segment)

    def _conclude(self, segment: int) -> Advice:
        """The segment cannot be split: answer, or run its two sides in turn."""
        points = self.counts.points
        if not points:
            return NoBoundary("untestable")
        inner = 0 < segment < len(points)
        low, high = (points[segment - 1], points[segment]) if inner else (points[0], points[-1])
        doubt = self.belief.doubt(segment)
        if segment == len(points):
            # Passes alone can never rule out a rare failure, and this answer blames nobody.
            doubt = (1 - self.belief.unweighted[segment]) / PASSING_LENIENCE
        # A side that is called bad must itself have failed, however the runs elsewhere point.
        called_bad = [high] if inner else [low, high] if segment == 0 else []
        if (
            doubt > self.line.doubt
            or min(low.runs, high.runs) < self.line.min_runs
            or any(point.failures < min(2, self.line.min_runs) for point in called_bad)
        ):
            return self._ask(self._in_turn(low, high), segment, confirming=True)
        if not inner:
            return self._no_change("good" if segment else "bad")
        untried = high.position - low.position - 1 - len(self.counts.skips_in(segment))
        return Boundary(*_in_order(self.line, low.position, high.position), 1 - doubt, untried)

    def _no_change(self, alike: Literal["good", "bad"]) -> NoBoundary:
        ran = _extent(self.line, self.everything)
        if alike == "bad" and self.counts.last < self.line.size - 1:
            return NoBoundary("reversed", ran)
        if (0 if alike == "bad" else self.line.size - 1) in self.everything.skips:
            return NoBoundary("untestable", ran, alike)
        return NoBoundary("both-bad" if alike == "bad" else "both-good", ran, alike)

    def _in_turn(self, one: Count, other: Count) -> list[int]:
        """Alternate, so that a machine that changes over time cannot pass for a difference."""
        if self.latest == one.position or (self.latest != other.position and other.runs < one.runs):
            one, other = other, one
        wanted = max(2, 2 * self._runs_per_side() - one.runs - other.runs)
        return list(islice(cycle((one.position, other.position)), min(wanted, self.workers)))

    def _runs_per_side(self) -> int:
        """About how many runs each side of an answer will need."""
        failures, runs = self.line.known_rate
        points = self.counts.points
        start = next((at for at, point in enumerate(points) if point.failures), len(points))
        # The runs still to come will sharpen the rate too, which three more failures stand for.
        failures += 3 + sum(point.failures for point in points[start:])
        runs += 3 + sum(point.runs for point in points[start:])
        return max(self.line.min_runs, passes_needed(failures, runs, self.line.doubt))

    def _ask(self, positions: list[int], segment: int, confirming: bool = False) -> Ask:
        first, last = self.belief.safe_segments(self.line.doubt)
        end = self.line.size - 1
        low, high = max(self.counts.bounds(first)[0], 0), min(self.counts.bounds(last)[1], end)
        before, after = _in_order(self.line, low, high) if low < high else (0, end)
        indices = tuple(map(self.line.axis.flip, positions[: self.workers]))
        return Ask(indices, self._steps_left(segment, confirming), before, after, confirming)

    def _steps_left(self, segment: int, confirming: bool) -> int:
        confirmation = 2 * self._runs_per_side()
        if confirming:
            done = sum(point.runs for point in self.counts.points[max(segment - 1, 0) : segment + 1])
            return max(1, math.ceil((confirmation - done) / self.workers))
        rounds = (confirmation - 2) / self.workers
        if self._looks_deterministic():
            rounds += self._bits_within(segment) / math.log2(self.workers + 1)
        else:
            bits = sum(
                chance * (self._bits_within(each) - math.log2(chance))
                for each, chance in enumerate(self.belief.chances)
                if chance > 0.01
            )
            rounds += bits / min(
                max(bits_per_run(self.belief), 0.02) * self.workers, math.log2(self.workers + 1)
            )
        return max(1, math.ceil(rounds))

    def _bits_within(self, segment: int) -> float:
        low, high = self.counts.bounds(segment)
        return math.log2(high - low)
