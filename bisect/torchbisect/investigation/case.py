"""What every stage works with, once the report has been reproduced."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from torchbisect.catalog.indexes import Catalog
from torchbisect.catalog.release import Release
from torchbisect.errors import Fault, Unavailable
from torchbisect.investigation.lab import Lab
from torchbisect.investigation.notebook import Notebook, mark
from torchbisect.investigation.points import Edge, Point, Survey, fixed_point
from torchbisect.investigation.recipes import Recipes
from torchbisect.options import Options
from torchbisect.probe import Candidate
from torchbisect.report.model import Report
from torchbisect.values import Result
from torchbisect.verdict import Finding, Mark, Tally
from torchbisect.workshop import Workshop

SURPRISE_DOUBT = 0.0005


@dataclass
class Case:
    report: Report
    workshop: Workshop
    notebook: Notebook
    recipes: Recipes
    survey: Survey
    deadline: float | None
    _shown: dict[Point, Point] = field(default_factory=dict)

    @property
    def lab(self) -> Lab:
        return self.survey.lab

    @property
    def options(self) -> Options:
        return self.workshop.options

    @property
    def catalog(self) -> Catalog:
        return self.workshop.catalog

    @property
    def seconds_left(self) -> float | None:
        return None if self.deadline is None else self.deadline - time.monotonic()

    def build_seconds(self, package: str, candidate: Candidate) -> float:
        source = candidate.source(package)
        assert source
        request = self.workshop.store.build_request(source, candidate)
        return self.workshop.builder.estimate(request, self.workshop.histories.open(package).git_dir)

    def affords_build(self, package: str, candidate: Candidate) -> bool:
        """Whether the budget has room for this build. If not, the verdict says so."""
        seconds, left = self.build_seconds(package, candidate), self.seconds_left
        if left is None or seconds <= left:
            return True
        self.notebook.note(
            f"Building {package} would take about {minutes(seconds)}, more than the budget has left."
        )
        self.notebook.suggest(f"--budget={math.ceil(seconds * 2 / 60) + 5}m")
        return False

    def releases(self, package: str) -> list[Release]:
        """The releases that have a wheel for this machine."""
        return [
            release for release in self.catalog.releases(package, self.recipes.variant) if release.pythons
        ]

    def dated(self, point: Point) -> Point | None:
        """A wheel's point with the dependencies of its own day, whatever the report pins."""
        if point.commit or not point.release:
            return None
        label = f"{point.label} with the dependencies of its day"
        return fixed_point(point.package, label, self.recipes.candidate(point.release, pinned=False))

    def show(self, points: Sequence[Point]) -> None:
        """List these among the versions tried."""
        self._shown |= {point: point for point in points if point.release and not point.commit}

    def announce(
        self, points: Sequence[Point], steps_left: int | None = None, then: Sequence[Point] = ()
    ) -> None:
        """Say what runs now, and let the runner fetch what may come next."""
        self.show(points)
        self.notebook.doing(", ".join(dict.fromkeys(point.name for point in points)), steps_left)
        guesses = []
        for point in then:
            # Its choices may take metadata from the index, and a guess is not worth stopping for.
            with suppress(Fault, Unavailable):
                guesses.append(point.choices[0])
        self.lab.runner.prefetch(guesses)

    def settle(self, point: Point, doubt: float | None = None, then: Sequence[Point] = ()) -> Result:
        self.announce([point], then=then)
        return self.survey.settle(point, doubt)

    def check(self, point: Point, expected: Result) -> Result:
        """Like `settle`, but a few lucky passes cannot overturn a failure that is expected."""
        state = self.settle(point)
        if (state, expected) == ("good", "bad") and self.survey.is_flaky:
            return self.settle(point, SURPRISE_DOUBT)
        return state

    def mark(self, point: Point) -> Mark:
        state = self.survey.state(point) or "skip"
        reason = self.survey.why_skipped(point).reason if state == "skip" else ""
        return mark(point.package, point.label, state, reason)

    def marks(self) -> tuple[Mark, ...]:
        def order(point: Point) -> tuple[Any, ...]:
            assert point.release
            by_date = self.catalog.profiles[point.package].nightly_order == "date" and point.release.day
            return point.package, by_date.toordinal() if by_date else 0, point.release.number

        return tuple(
            self.mark(point) for point in sorted(self._shown.values(), key=order) if self.survey.state(point)
        )

    def counts(self, edge: Edge) -> tuple[Tally, Tally]:
        return self.survey.tally(edge.bad), self.survey.tally(edge.good)

    def finding(self, edge: Edge, held: dict[str, str]) -> Finding:
        ends = (edge.before.label, edge.after.label)
        kinds = {edge.before.kind, edge.after.kind}
        untestable = f"{edge.untestable} between {ends[0]} and {ends[1]} could not be tested."
        return Finding(
            package=edge.after.package,
            change=edge.change,
            releases=ends if kinds == {"release"} else None,
            nightlies=ends if kinds == {"nightly"} else None,
            between=ends,
            counts=self.counts(edge),
            held=held,
            repository=self.catalog.profiles[edge.after.package].repository,
            notes=(untestable,) if edge.untestable else (),
        )


def minutes(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"
