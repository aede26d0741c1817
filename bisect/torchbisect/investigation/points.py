"""The things that a search moves over, and what the lab has found at each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from torchbisect.catalog.release import Release
from torchbisect.investigation.lab import Lab
from torchbisect.judge.judgement import Judgement
from torchbisect.probe import Candidate
from torchbisect.search import passes_needed
from torchbisect.values import Result
from torchbisect.verdict import Tally

Direction = Literal["regression", "fixed"]
LOOSE_DOUBT = 0.03


@dataclass(frozen=True)
class Point:
    """A release, nightly or commit. It can be run in several ways, and the first that is no skip counts."""

    package: str
    label: str
    make_choices: Callable[[], Sequence[Candidate]] = field(compare=False)
    release: Release | None = field(default=None, compare=False)
    commit: str | None = None
    way: str = ""
    """Tells apart points of one label that are run differently."""

    @cached_property
    def choices(self) -> tuple[Candidate, ...]:
        return tuple(dict.fromkeys(self.make_choices()))

    def only(self, candidate: Candidate) -> "Point":
        return replace(self, make_choices=lambda: [candidate])

    @property
    def kind(self) -> Literal["release", "nightly", "commit"]:
        return "commit" if self.commit else "nightly" if self.release and self.release.nightly else "release"

    @property
    def name(self) -> str:
        return f"{self.package} {self.label}"


def fixed_point(package: str, label: str, *choices: Candidate, commit: str | None = None) -> Point:
    return Point(package, label, lambda: choices, commit=commit)


@dataclass(frozen=True)
class Track:
    """One package's releases and nightlies as points, with everything else held or moving along."""

    package: str
    choices: Callable[[Release], Sequence[Candidate]]
    held: dict[str, str] = field(default_factory=dict)

    def point(self, release: Release) -> Point:
        return Point(self.package, release.version, lambda: self.choices(release), release)


@dataclass(frozen=True)
class Edge:
    """Two points that differ on the reported failure, with nothing testable between them."""

    change: Direction
    before: Point
    after: Point
    untestable: int = 0

    @property
    def bad(self) -> Point:
        return self.after if self.change == "regression" else self.before

    @property
    def good(self) -> Point:
        return self.before if self.change == "regression" else self.after

    @property
    def states(self) -> tuple[Result, Result]:
        return ("good", "bad") if self.change == "regression" else ("bad", "good")


class Survey:
    """The lab's results, point by point."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab

    def chosen(self, point: Point) -> Candidate:
        """The way of running `point` that counts, or that comes next."""
        usable = (choice for choice in point.choices if _state(self.lab.judgements(choice)) != "skip")
        return next(usable, point.choices[-1])

    def judgements(self, point: Point) -> list[Judgement]:
        return self.lab.judgements(self.chosen(point))

    def state(self, point: Point) -> Result | None:
        """Bad after one failure, good while there have only been passes, None before any run."""
        return _state(self.judgements(point))

    def why_skipped(self, point: Point) -> Judgement:
        skips = [each for choice in point.choices for each in self.lab.judgements(choice)]
        return next((each for each in skips if each.absent), skips[-1])

    def tally(self, point: Point, label: str | None = None) -> Tally:
        results = [each.result for each in self.judgements(point) if each.result != "skip"]
        return Tally(label=label or point.label, failures=results.count("bad"), runs=len(results))

    def observe(self, points: Sequence[Point], *, here: bool = False) -> None:
        """One more result for each, moving on to its next choice as long as they are skips."""
        while points:
            self.lab.observe([self.chosen(point) for point in points], here=here)
            points = [point for point in dict.fromkeys(points) if self.state(point) is None]

    def recall(self, point: Point) -> None:
        for choice in point.choices:
            self.lab.recall(choice)
            if _state(self.lab.judgements(choice)) != "skip":
                return

    def settle(self, point: Point, doubt: float | None = None) -> Result:
        """Run until it fails or has passed often enough.

        Without `doubt`, one pass will do while the repro has always failed: a search checks it later.
        """
        while (state := self.state(point)) not in ("bad", "skip"):
            failures, runs = self.failure_rate()
            needed = (
                1
                if doubt is None and failures == runs
                else passes_needed(failures, runs, doubt or LOOSE_DOUBT)
            )
            if len(self.judgements(point)) >= needed:
                return "good"
            self.observe([point])
        assert state
        return state

    @property
    def is_flaky(self) -> bool:
        failures, runs = self.failure_rate()
        return failures < runs

    def failure_rate(self, apart_from: Sequence[Point] = ()) -> tuple[int, int]:
        """Failures and runs in the environments that have failed."""
        left_out = [self.lab.trials(self.chosen(point)) for point in apart_from]
        failures = runs = 0
        for trials in self.lab.all_trials():
            results = [trial.judgement.result for trial in trials if trial.counted]
            if "bad" in results and not any(trials is other for other in left_out):
                failures += results.count("bad")
                runs += results.count("bad") + results.count("good")
        return failures, runs


def _state(judgements: Sequence[Judgement]) -> Result | None:
    results = {each.result for each in judgements}
    return "bad" if "bad" in results else "good" if "good" in results else "skip" if results else None
