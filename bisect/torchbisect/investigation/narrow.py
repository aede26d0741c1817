"""The loop between the pure search and the lab, the same for releases, nightlies and commits."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, median

from torchbisect.investigation.ahead import after_this_step
from torchbisect.investigation.case import Case
from torchbisect.investigation.points import Direction, Edge, Point
from torchbisect.judge.measured import Measures
from torchbisect.judge.statistics import chance_of_gap
from torchbisect.search import Ask, Boundary, Line, NoBoundary, Observation, advise

MEASURED_RUNS = 5
SIGNIFICANCE = 0.01


def narrow(
    case: Case,
    points: Sequence[Point],
    change: Direction,
    *,
    priors: Sequence[float] | None = None,
    costs: Sequence[float] | None = None,
    trust_ends: bool = False,
    on_step: Callable[[Ask], None] | None = None,
) -> Edge | NoBoundary:
    """Where along `points`, oldest first, the failure begins or ends. `on_step` sees each step beforehand."""
    survey = case.survey
    tried = _recall(case, points)
    measures = case.lab.signature if isinstance(case.lab.signature, Measures) else None
    line = Line(
        size=len(points),
        change=change,
        priors=priors,
        costs=costs,
        trust_ends=trust_ends,
        known_rate=survey.failure_rate(apart_from=[points[index] for index in tried]),
        min_runs=case.options.runs or (MEASURED_RUNS if measures else 2),
    )
    workers = 1 if case.lab.experiment.exclusive else case.lab.runner.workers
    while True:
        observations = [
            Observation(index, each.result)
            for index in tried
            for each in survey.judgements(points[index])
            if each.result != "again"
        ]
        advice = advise(line, observations, workers)
        if isinstance(advice, NoBoundary):
            return advice
        if isinstance(advice, Boundary):
            edge = Edge(change, points[advice.before], points[advice.after], advice.after - advice.before - 1)
            # Results from other hardware may steer the search, but the answer has to hold on this one.
            if elsewhere := [
                end for end in (edge.before, edge.after) if not case.lab.ran_here(survey.chosen(end))
            ]:
                survey.observe(elsewhere, here=True)
                continue
            return edge if not measures or _is_a_step(case, measures, edge) else NoBoundary("noisy")
        if on_step:
            on_step(advice)
        asked = [points[index] for index in advice.indices]
        guesses = [points[index] for index in after_this_step(line, observations, advice)]
        case.announce(asked, advice.steps_left, then=[point for point in guesses if point.release])
        survey.observe(asked)
        # The search alternates sides by the last observation, so the newest goes last.
        tried = [index for index in tried if index not in advice.indices] + list(
            dict.fromkeys(advice.indices)
        )


def confirm(case: Case, before: Point, after: Point, change: Direction) -> Edge | None:
    edge = narrow(case, [before, after], change)
    return edge if isinstance(edge, Edge) else None


def measured_step(case: Case, edge: Edge) -> str | None:
    """A sentence with the numbers on both sides, when the symptom is one."""
    if not isinstance(measures := case.lab.signature, Measures):
        return None
    sides = []
    for point in (edge.before, edge.after):
        runs = [trial.run for trial in case.lab.trials(case.survey.chosen(point))]
        amounts = [amount for run in runs if (amount := measures.amount(run)) is not None]
        sides.append(
            f"{measures.show(median(amounts))} on {point.commit[:7] if point.commit else point.label} ({len(amounts)} runs)"
        )
    chance = chance_of_gap(*(_readings(case, measures, point) for point in (edge.bad, edge.good)))
    return f"Medians: {sides[0]}, {sides[1]}; Welch's t-test gives p = {max(chance, 1e-9):.1g}."


def _recall(case: Case, points: Sequence[Point]) -> list[int]:
    """The points that have results, from this investigation or an earlier one."""
    met = {
        (source.package, source.commit or source.version)
        for candidate in (
            *case.lab.journal.candidates,
            *(trial.candidate for _, trial in case.notebook.trials),
        )
        for source in candidate.sources
    }
    likely = [
        index
        for index, point in enumerate(points)
        if (point.package, point.commit or point.label) in met or index in (0, len(points) - 1)
    ]
    for index in likely:
        case.survey.recall(points[index])
    known = [index for index in likely if case.survey.state(points[index])]
    case.show([points[index] for index in known])
    return known


def _readings(case: Case, measures: Measures, point: Point) -> list[float]:
    trials = case.lab.trials(case.survey.chosen(point))
    return [reading for trial in trials if (reading := measures.reading(trial.run)) is not None]


def _is_a_step(case: Case, measures: Measures, edge: Edge) -> bool:
    """A slow drift crosses the halfway mark somewhere too, and that place is not to blame."""
    bad, good = (_readings(case, measures, point) for point in (edge.bad, edge.good))
    if min(len(bad), len(good)) < 2:
        return False
    step = fmean(bad) - fmean(good)
    return chance_of_gap(bad, good) < SIGNIFICANCE and step >= min(measures.gap * 0.6, math.log(2))
