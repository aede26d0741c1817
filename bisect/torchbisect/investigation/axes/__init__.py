"""Ordered points, and the one search over them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median

from torchbisect.core.values import Result
from torchbisect.investigation.events import Note, note
from torchbisect.investigation.points import Direction, Edge, Point
from torchbisect.investigation.runs import Runs
from torchbisect.judge.checks.measures import Measures
from torchbisect.judge.checks.raises import Raises
from torchbisect.judge.exceptions import summary
from torchbisect.judge.messages import word_replaced
from torchbisect.judge.statistics import chance_of_gap
from torchbisect.judge.wording import same_failure
from torchbisect.search import Ask, Boundary, Line, NoBoundary, Observation, advise

MEASURED_RUNS = 5
SIGNIFICANCE = 0.01
# The search may run known points again before a costly step. Prefetching looks past this many such rounds.
REPEATS_FORESEEN = 4
# More timeouts in a row than this are the code's doing, and not chance.
MOST_RETRIED = 2
# Among so few ranked points the first guess is mostly right, and a second one beside it would be wasted.
FEW_RANKED = 16


@dataclass(frozen=True)
class Axis:
    points: Sequence[Point]
    """Oldest first."""
    change: Direction
    priors: Sequence[float] | None = None
    """The weight that each point is the first changed one."""
    costs: Sequence[float] | None = None
    """What each point's first run costs beyond the run itself, in runs."""
    trust_ends: bool = False
    is_provisional: bool = False
    """A narrower search follows. While the failure looks steady, one run of each side will do until then."""


def bisect(axis: Axis, runs: Runs, on_step: Callable[[Ask], None] | None = None) -> Edge | NoBoundary:
    """Where along the axis the failure begins or ends. `on_step` sees each step before it runs."""
    # A replay takes the steps of the first time for as long as it can, and so ends where that did.
    points, tried, is_replay = axis.points, runs.recall(axis.points, from_journal=False), True
    line = Line(
        size=len(points),
        change=axis.change,
        priors=axis.priors,
        costs=axis.costs,
        trust_ends=axis.trust_ends,
        known_rate=runs.failure_rate(apart_from=[points[index] for index in tried]),
        min_runs=runs.min_runs or (MEASURED_RUNS if isinstance(runs.signature, Measures) else 2),
    )
    while True:
        observations = [
            Observation(index, each.result)
            for index in tried
            for each in runs.judgements(points[index])
            if each.result == "skip" or (each.result != "again" and runs.state(points[index]) != "skip")
        ]
        advice = advise(line, observations, runs.workers)
        if isinstance(advice, Ask) and not advice.confirming and axis.priors and len(points) <= FEW_RANKED:
            advice = advise(line, observations)
        if isinstance(advice, NoBoundary):
            if advice.why == "untestable" and runs.retry([points[0], points[-1]]):
                continue
            return advice
        if isinstance(advice, Boundary):
            edge = Edge(
                axis.change, points[advice.before], points[advice.after], advice.after - advice.before - 1
            )
            between = [points[at] for at in tried if advice.before < at < advice.after]
            if len(between) <= MOST_RETRIED and runs.retry(between):
                continue
            # Results from other hardware may steer the search, but the answer has to hold on this one.
            if elsewhere := [end for end in (edge.before, edge.after) if not _ran_here(runs, end)]:
                runs.observe(elsewhere, here=True)
                continue
            # A search makes many such claims in a row, and a lucky streak in any one of them misplaces the answer.
            if runs.is_flaky and runs.state(edge.good) == "good" and runs.check(edge.good, "good") != "good":
                continue
            return edge if _is_a_step(runs, edge) else NoBoundary("noisy")
        if (
            axis.is_provisional
            and advice.confirming
            and runs.looks_steady
            and (seen := _seen(axis, tried, runs))
        ):
            return seen
        asked = [points[index] for index in advice.indices]
        if is_replay and not all(map(runs.is_journalled, asked)):
            tried, is_replay = [at for at in runs.recall(points) if at not in tried] + tried, False
            continue
        if on_step:
            on_step(advice)
        runs.announce(asked, advice.steps_left)
        downloads = any(point.release for point in asked)
        runs.observe(
            asked, [points[at] for at in _next_points(line, observations, advice)] if downloads else ()
        )
        # The search alternates sides by the last observation, so the newest goes last.
        tried = [index for index in tried if index not in advice.indices] + list(
            dict.fromkeys(advice.indices)
        )


def confirm(before: Point, after: Point, change: Direction, runs: Runs) -> Edge | None:
    edge = bisect(Axis([before, after], change), runs)
    return edge if isinstance(edge, Edge) else None


def edge_notes(edge: Edge, runs: Runs) -> list[Note]:
    """What the two sides showed, where "passes" and "fails" do not say it all."""
    notes = []
    for side in (edge.before, edge.after):
        if (failure := runs.failure(side)) and failure.judgement.reason:
            notes.append(note("other-numbers", name=side.name, message=failure.judgement.reason))
        elif failure and isinstance(signature := runs.signature, Raises):
            pair = same_failure(signature.chain, failure.run.raised, signature.script)
            if pair and word_replaced(pair[0].message, pair[1].message):
                notes.append(note("other-words", name=side.name, message=summary(pair[1], 400)))
    if isinstance(measures := runs.signature, Measures):
        sides = []
        for side in (edge.before, edge.after):
            found = (measures.amount(each.run) for each in runs.samples(runs.chosen(side)))
            amounts = [amount for amount in found if amount is not None]
            sides.append(
                note("median", amount=measures.show(median(amounts)), name=side.name, runs=len(amounts))
            )
        chance = chance_of_gap(*(readings(runs, measures, side) for side in (edge.bad, edge.good)))
        notes.append(note("measured-step", before=sides[0], after=sides[1], chance=max(chance, 1e-9)))
    return notes


def readings(runs: Runs, measures: Measures, point: Point) -> list[float]:
    found = (measures.reading(each.run) for each in runs.samples(runs.chosen(point)))
    return [reading for reading in found if reading is not None]


def _seen(axis: Axis, tried: Sequence[int], runs: Runs) -> Edge | None:
    """The one place where the results so far change, if both its sides ran on this machine."""
    states = {at: state for at in sorted(tried) if (state := runs.state(axis.points[at])) != "skip"}
    changes = [(one, other) for one, other in pairwise(states) if states[one] != states[other]]
    if len(changes) != 1:
        return None
    ((before, after),) = changes
    edge = Edge(axis.change, axis.points[before], axis.points[after], after - before - 1)
    is_sound = (states[before], states[after]) == edge.states and not any(
        map(runs.is_unfinished, axis.points[before + 1 : after][:MOST_RETRIED])
    )
    return edge if is_sound and _ran_here(runs, edge.before) and _ran_here(runs, edge.after) else None


def _ran_here(runs: Runs, point: Point) -> bool:
    return any(each.tested.ran_here for each in runs.samples(runs.chosen(point)))


def _is_a_step(runs: Runs, edge: Edge) -> bool:
    """A slow drift in a measurement crosses the halfway mark somewhere too, and that place is not to blame."""
    if not isinstance(measures := runs.signature, Measures):
        return True
    bad, good = (readings(runs, measures, point) for point in (edge.bad, edge.good))
    if min(len(bad), len(good)) < 2:
        return False
    step = fmean(bad) - fmean(good)
    return chance_of_gap(bad, good) < SIGNIFICANCE and step >= min(measures.gap * 0.6, math.log(2))


def _next_points(line: Line, observations: Sequence[Observation], ask: Ask) -> list[int]:
    """The first untried point that each outcome leads to, if known points go on behaving as they have."""
    known = {each.index: each.result for each in observations}
    untried = [index for index in ask.indices if index not in known]
    if len(untried) > 1:
        return []
    results: tuple[Result, ...] = ("bad", "good")
    futures = [known | {index: result} for index in untried for result in results] or [known]
    return [index for future in futures for index in _first_untried(line, observations, ask, future)]


def _first_untried(
    line: Line, observations: Sequence[Observation], ask: Ask, results: dict[int, Result]
) -> list[int]:
    for _ in range(REPEATS_FORESEEN):
        if ask.confirming:
            break
        observations = [*observations, *(Observation(index, results[index]) for index in ask.indices)]
        if not isinstance(advice := advise(line, observations), Ask):
            break
        ask = advice
        if untried := [index for index in ask.indices if index not in results]:
            return untried
    return []
