"""The commits between two wheels, ranked, and the environments in which they can be tried."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from torchbisect.errors import Unavailable
from torchbisect.histories import last_on_main
from torchbisect.history import Clues, Entry, History, Placement
from torchbisect.investigation.case import Case
from torchbisect.investigation.points import Edge, Point
from torchbisect.probe import Candidate
from torchbisect.search import priors_from_scores

WIDENINGS = (40, 400)


@dataclass(frozen=True)
class Span:
    case: Case
    edge: Edge
    history: History
    old: str
    new: str
    cleared: bool = False
    """Overlays have shown that the range's Python changes make no difference."""
    favourite: str | None = None
    """A commit that runs point to, short of proving it."""

    @property
    def package(self) -> str:
        return self.edge.after.package

    @cached_property
    def entries(self) -> list[Entry]:
        return self.history.between(self.old, self.new)

    @cached_property
    def changes_pins(self) -> bool:
        return any(entry.pin for entry in self.entries)

    @cached_property
    def commits(self) -> list[str]:
        """The old end, then every entry."""
        return [self.old, *(entry.hash for entry in self.entries)]

    @cached_property
    def bases(self) -> tuple[Candidate, Candidate]:
        """The plain wheels' environments, the older first."""

        def wheel(point: Point) -> Candidate:
            candidate = self.case.survey.chosen(point)
            source = candidate.source(self.package)
            assert source
            return candidate.using(source.but(via="wheel", commit=None))

        return wheel(self.edge.before), wheel(self.edge.after)

    @cached_property
    def scores(self) -> list[float]:
        """How suspicious each entry looks."""
        if sum(map(self.may_matter, self.entries)) < 2:
            return [float(self.may_matter(entry)) for entry in self.entries]
        failing = self.case.survey.chosen(self.edge.bad)
        run = next(trial.run for trial in self.case.lab.trials(failing) if trial.judgement.result == "bad")
        clues = Clues(
            script=self.case.lab.experiment.repro.script,
            raised=run.raised or run.caught or run.warnings,
            trace=self.case.lab.traced(failing).run.trace,
            text=f"{self.case.report.title}\n{run.stdout[:2000]}",
        )
        scores = self.history.rank(self.entries, clues)
        top = 10 * max(scores, default=0) + 1
        pairs = zip(scores, self.entries, strict=True)
        return [
            top if entry.hash == self.favourite else score * self.may_matter(entry) for score, entry in pairs
        ]

    def may_matter(self, entry: Entry) -> bool:
        return entry.native or entry.pin or (entry.python and not self.cleared)

    def suspects(self) -> list[Entry]:
        """The entries that may matter, likeliest first: those with some sign of guilt, or all if few."""
        ranked = sorted(zip(self.scores, self.entries, strict=True), key=lambda pair: -pair[0])
        possible = [(score, entry) for score, entry in ranked if self.may_matter(entry)]
        return [entry for score, entry in possible if score or len(possible) <= 10]

    def priors(self, possible: Sequence[bool], *, leader_first: bool = False) -> list[float]:
        """Over `commits`, with no weight where the change cannot be."""
        scores = [score for score, kept in zip(self.scores, possible, strict=True) if kept]
        weights = iter(priors_from_scores([0.0, *scores], leader_first=leader_first)[1:])
        return [0.0, *(next(weights) if kept else 0.0 for kept in possible)]

    def within(self, old: str, new: str) -> "Span":
        return replace(self, old=old, new=new)


def spans(case: Case, edge: Edge, history: History) -> Iterator[Span]:
    """The likeliest range first, then wider ones: a wheel's place is a guess, and branches get cherry-picks."""
    span = Span(case, edge, history, "", "")
    old, new = (
        _place(span, point, base) for point, base in zip((edge.before, edge.after), span.bases, strict=True)
    )
    ranges = []
    if old.exact and new.exact and old.commit != new.commit and history.is_ancestor(old.commit, new.commit):
        ranges.append((old.commit, new.commit))
    # By `latest`, the main branch may have changed back again.
    ranges += [(old.earliest, new.latest), (old.on_main, new.on_main)]
    if not (edge.before.commit and edge.after.commit):
        day = edge.after.release.day if edge.after.release else None
        released = last_on_main(history, new.latest, day) if day else new.latest
        ranges.append((old.earliest, released))
        ranges += [(history.shift(old.earliest, -by), history.shift(released, by // 4)) for by in WIDENINGS]
    for first, last in dict.fromkeys(ranges):
        if first != last and history.is_ancestor(first, last):
            yield span.within(first, last)


def _place(span: Span, point: Point, base: Candidate) -> Placement:
    if commit := point.commit:
        return Placement(commit=commit, on_main=commit, exact=True, earliest=commit, latest=commit)
    if not (placement := span.case.workshop.store.place(span.package, base)):
        raise Unavailable(f"The history of {span.package} does not reach {point.label}.")
    return placement


def between(count: int) -> str:
    return "The commit between" if count == 1 else f"The {count} commits between"
