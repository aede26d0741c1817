"""The values that go into the search and come out of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from torchbisect.search.positions import Positions


@dataclass(frozen=True)
class Line:
    """Points 0 to `size - 1`, oldest first. In a regression the first should be good and the last bad."""

    size: int
    change: Literal["regression", "fixed"]
    priors: Sequence[float] | None = None
    """The weight that each point is the first changed one. Point 0's is unused."""
    costs: Sequence[float] | None = None
    """What the first run at each point costs beyond the run itself, in runs."""
    trust_ends: bool = False
    """Other evidence vouches for the ends, so run them only when the results call for it."""
    known_rate: tuple[int, int] = (0, 0)
    """(failures, runs) on points known to be bad, apart from the observations."""
    min_runs: int = 2
    """The least number of runs on each side of an answer."""
    doubt: float = 0.001
    """The chance of being wrong at which an answer is given."""

    def __post_init__(self) -> None:
        if self.size < 2:
            raise ValueError(f"A line needs at least its two ends, not {self.size} points.")
        if self.change not in ("regression", "fixed"):
            raise ValueError(f"A change is 'regression' or 'fixed', not {self.change!r}.")
        if not 0 <= self.known_rate[0] <= self.known_rate[1]:
            raise ValueError(f"known_rate is (failures, runs), which {self.known_rate} cannot be.")
        if self.min_runs < 1 or not 0 < self.doubt < 0.5:
            raise ValueError("min_runs must be at least 1, and doubt between 0 and 0.5.")
        for name in ("priors", "costs"):
            if (values := getattr(self, name)) is None:
                continue
            if len(values) != self.size or not all(0 <= value < math.inf for value in values):
                raise ValueError(f"{name} must be {self.size} finite numbers, none negative.")
            object.__setattr__(self, name, tuple(values))

    @cached_property
    def axis(self) -> Positions:
        """Kept, because making it is the only work that grows with the size of the line."""
        return Positions(self.size, self.change == "fixed", self.priors, self.costs)


@dataclass(frozen=True, slots=True)
class Observation:
    """One run."""

    index: int
    result: Literal["good", "bad", "skip"]


@dataclass(frozen=True)
class Ask:
    """Run these points, once for each time that they are named, and ask again."""

    indices: tuple[int, ...]
    steps_left: int
    """An estimate of the rounds to come, this one included."""
    before: int
    after: int
    """The narrowest range that is already as safe as an answer would be; failing that, the ends."""
    confirming: bool


@dataclass(frozen=True)
class Boundary:
    """The change came after `before` and no later than `after`. Nothing between them could be run."""

    before: int
    after: int
    confidence: float
    untried: int = 0
    """Points between the two that were never tried, because all samples around them were skips."""


@dataclass(frozen=True)
class NoBoundary:
    """Why the line has no answer.

    `untestable` means that nothing ran, or that all that ran was alike and the end that should have
    differed cannot be run. `noisy` means that the allowed number of runs did not settle it.
    """

    why: Literal["both-bad", "both-good", "reversed", "untestable", "noisy"]
    ran: tuple[int, int] | None = None
    """The oldest and the newest point that could be run."""
    alike: Literal["good", "bad"] | None = None
    """What all the points that ran were, when they did not differ."""


Advice = Ask | Boundary | NoBoundary
