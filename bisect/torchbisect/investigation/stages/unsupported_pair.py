"""A reported pair that was never meant to go together: hold each side in turn and move the other."""

from dataclasses import replace
from datetime import date

from torchbisect.catalog.release import Release
from torchbisect.core.probe import Candidate
from torchbisect.investigation.axes.releases import look_outward, release_line
from torchbisect.investigation.candidates import Candidates
from torchbisect.investigation.events import Emit, Entered, Inconclusive, Suggested, Unsupported, note
from torchbisect.investigation.points import Edge, Point, Series
from torchbisect.investigation.runs import Runs
from torchbisect.investigation.stages.blame import Culprit, blame


def blame_unsupported_pair(
    bad: Point, candidates: Candidates, runs: Runs, emit: Emit
) -> list[Culprit] | None:
    """None unless the package's metadata rules out the companion that it ran with."""
    reported = runs.chosen(bad)
    found = [candidates.find(each.package, each.version, reported.python) for each in reported.sources]
    if len(found) < 2 or not (leader := found[0]) or not (companion := found[1]) or bad.commit:
        return None
    if (supported := candidates.supported(leader)) is None or companion.number in supported:
        return None
    other = f"{companion.package} {companion.version}"
    emit(
        Unsupported(note("unsupported", name=bad.name, needs=f"{companion.package}{supported}", other=other))
    )

    def mixed(one: Release, beside: Release) -> list[Candidate]:
        ways = [candidates.candidate(one, pinned=pinned, beside=beside) for pinned in (True, False)]
        later = max(one.day or date.today(), beside.day or date.today())
        return [reported] if (one, beside) == (leader, companion) else [*ways, ways[-1].but(as_of=later)]

    moves = (
        (
            leader,
            candidates.supporting(leader.package, companion),
            companion,
            lambda each: mixed(each, companion),
        ),
        (
            companion,
            replace(candidates, held=()).companion(leader, {}),
            leader,
            lambda each: mixed(leader, each),
        ),
    )
    culprits = []
    for start, goal, held, choices in moves:
        if goal and goal.pythons:
            series = Series(start.package, choices, {held.package: held.version})
            culprits += _move(series, start, goal, candidates, runs, emit)
    if not culprits:
        emit(Suggested(f"--bad={companion.package}==SUPPORTED_VERSION"))
        raise Inconclusive(note("supported-pairs-fail"))
    return culprits


def _move(
    series: Series, start: Release, goal: Release, candidates: Candidates, runs: Runs, emit: Emit
) -> list[Culprit]:
    emit(Entered("releases"))
    ends = [series.point(start), series.point(goal)]
    line = release_line(candidates, series, ends)
    first, last = map(line.index, ends)
    way = line[first : last + 1] if first < last else line[last : first + 1][::-1]
    found = look_outward(way, "fixed" if first < last else "regression", candidates, runs, emit)
    if isinstance(found, Edge):
        return blame(found, series, candidates, runs, emit)
    held = " ".join(*series.held.items())
    emit(
        note("none-passes-beside", held=held, package=series.package, first=start.version, last=goal.version)
    )
    return []
