"""Pairs of environments: the two that the user named, and those that only a cause sets apart."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from torchbisect.core.errors import BadInput, Unavailable
from torchbisect.core.probe import Candidate
from torchbisect.investigation import events
from torchbisect.investigation.events import Emit, Event, Rejected, note
from torchbisect.investigation.points import Edge, Point
from torchbisect.investigation.stages.blame import Crossing, swapped
from torchbisect.investigation.stages.hypotheses import Hypothesis, Request
from torchbisect.investigation.stages.known_good import claimed_good
from torchbisect.investigation.stages.locks import upgrades_of
from torchbisect.investigation.stages.starts import starts
from torchbisect.suite.model import Precision


class Sides(NamedTuple):
    good: Candidate
    bad: Candidate


def given_sides(hypothesis: Hypothesis, request: Request, emit: Emit) -> Sides:
    if request.locks:
        upgrades = upgrades_of(hypothesis, request)
        for each in (*upgrades.unhonoured(), *upgrades.choices_made()):
            emit(each)
        if not upgrades.changed:
            lost = upgrades.lost_differences
            raise Rejected(note("differences-lost", names=lost) if lost else note("locks-alike"))
        return Sides(upgrades.candidate(()), upgrades.candidate(upgrades.changed))
    bad = next(starts(hypothesis, request.options, {}, emit)).point
    if not (good := claimed_good(hypothesis, bad, emit)):
        raise BadInput(f"--good names no other version of {bad.package}.")
    return Sides(_installable(good[0], hypothesis), _installable(bad, hypothesis))


def _installable(point: Point, hypothesis: Hypothesis) -> Candidate:
    for choice in point.choices:
        with suppress(Unavailable):
            hypothesis.candidates.environments.plan(choice)
            return choice
    return point.choices[0]


def differing_versions(sides: Sides, hypothesis: Hypothesis) -> list[dict[str, str]]:
    """For each side. The packages that were asked for come first."""
    plans = [hypothesis.candidates.environments.plan(each) for each in sides]
    good, bad = (
        {name: version for name, version in plan.versions.items() if name not in plan.left_out}
        | {each.package: each.commit for each in plan.candidate.sources if each.commit}
        | {"python": plan.candidate.python}
        for plan in plans
    )
    return [
        {name: version for name, version in own.items() if other.get(name) != version}
        for own, other in ((good, bad), (bad, good))
    ]


@dataclass
class Watch:
    """Follows a search's events, for the environments on the two sides of what it finds."""

    _found: dict[Edge, events.Found] = field(default_factory=dict)
    _sides: dict[tuple[Edge, Precision], Sequence[Candidate]] = field(default_factory=dict)
    _swapped: dict[Edge, set[tuple[str, str]]] = field(default_factory=dict)

    def __call__(self, event: Event) -> None:
        match event:
            case events.Found():
                self._found[event.edge] = event
            case events.Refuted(edge):
                del self._found[edge]
            case events.About(edge, events.Named(sides=sides)):
                self._sides[edge, "commit"] = sides
            case events.About(edge, events.Isolated(changes=changes, sides=sides)):
                # The functions may be taken back, or give way to those of a commit that is only likely.
                names = {(each.path, each.name) for each in changes}
                if sides or not names or not names <= self._swapped.get(edge, set()):
                    self._sides[edge, "function"], self._swapped[edge] = sides, names

    def narrowest(self, hypothesis: Hypothesis) -> list[tuple[Precision, Sides]]:
        """For the verdict's first finding, the pairs that should flip its test, the most exact first."""
        if not (found := min(self._found.values(), key=lambda each: not each.leads, default=None)):
            return []
        finer: tuple[Precision, ...] = ("commit", "function")
        exact = [(each, Sides(*sides)) for each in finer if (sides := self._sides.get((found.edge, each)))]
        releases = _apart_in_one(Sides(*found.sides), found.edge.package, hypothesis)
        return exact[:1] or [("release", each) for each in releases]


def _apart_in_one(sides: Sides, package: str, hypothesis: Hypothesis) -> list[Sides]:
    """Each release comes with the dependencies of its day, and one of those may be what breaks another test."""
    before, after = (Point(package, "", tuple).only(each) for each in sides)
    good, bad = sides
    crossing = Crossing(Edge("regression", before, after), hypothesis.candidates, hypothesis.runs)
    for name, (old, new) in crossing.differences().items():
        good, bad = swapped(good, name, new), swapped(bad, name, old)
    # The two are left as they were only where the package cannot be moved alone, which its finding then says.
    return list(dict.fromkeys([Sides(good, sides.bad), Sides(sides.good, bad), sides]))
