"""The things that a search moves over."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from torchbisect.catalog.release import Release
from torchbisect.core.probe import Candidate
from torchbisect.core.values import Result

Direction = Literal["regression", "fixed"]
Place = tuple[str, str, str | None, bool, Release | None, str]


@dataclass(frozen=True, eq=False)
class Point:
    """A release, nightly or commit. It can be run in several ways, and the first that is no skip counts."""

    package: str
    label: str
    make_choices: Callable[[], Sequence[Candidate]]
    release: Release | None = None
    commit: str | None = None
    built: bool = False
    beside: Release | None = None
    """Set when this differs from the plain release only in running with a later version of its companion."""
    at: str = ""
    """The interpreter of an installed environment. Two of those may have one version."""

    @cached_property
    def choices(self) -> tuple[Candidate, ...]:
        return tuple(dict.fromkeys(self.make_choices()))

    @property
    def place(self) -> Place:
        """The same for all points of one version, whatever they run it with."""
        return self.package, self.label, self.commit, self.built, self.beside, self.at

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Point) and self.place == other.place and self.choices == other.choices

    def __hash__(self) -> int:
        return hash(self.place)

    def only(self, candidate: Candidate) -> "Point":
        return replace(self, make_choices=lambda: [candidate])

    @property
    def kind(self) -> Literal["release", "nightly", "commit"]:
        return "commit" if self.commit else "nightly" if self.release and self.release.nightly else "release"

    @property
    def name(self) -> str:
        name = f"{self.package} {self.commit[:7] if self.commit else self.label}"
        return f"{name} at {self.at}" if self.at else name


def position_of(point: Point, line: Sequence[Point]) -> int | None:
    """Where the line has the point's version."""
    return next((at for at, each in enumerate(line) if each.place == point.place), None)


def fixed_point(candidate: Candidate, package: str, commit: str | None = None) -> Point:
    """A point with one way to run it, labelled by its version of `package`."""
    return Point(package, commit or candidate.version(package), lambda: [candidate], commit=commit)


@dataclass(frozen=True)
class Series:
    """One package's releases and nightlies as points, with other packages either held or moving along."""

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
    def package(self) -> str:
        return self.after.package

    @property
    def bad(self) -> Point:
        return self.after if self.change == "regression" else self.before

    @property
    def good(self) -> Point:
        return self.before if self.change == "regression" else self.after

    @property
    def states(self) -> tuple[Result, Result]:
        return states_of(self.change)


def states_of(change: Direction) -> tuple[Result, Result]:
    """The results before the change and after it."""
    return ("good", "bad") if change == "regression" else ("bad", "good")
