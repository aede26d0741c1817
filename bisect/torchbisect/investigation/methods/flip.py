"""What a method claims, and what it must be able to say about that claim."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, Literal

from torchbisect.core.values import Result
from torchbisect.history import Entry
from torchbisect.investigation.axes import confirm
from torchbisect.investigation.axes.commits import CommitRange
from torchbisect.investigation.events import Method, Note, note
from torchbisect.investigation.points import Edge, Point
from torchbisect.investigation.runs import Runs
from torchbisect.verdict import CodeChange

# The chance that a flaky failure passes by luck on the good side of a commit that gets named.
NAMING_DOUBT = 0.0001
OnRange = Callable[[CommitRange], None]
"""Given the range that a search has reached, after each step."""


class NoFlip(Enum):
    ALIKE = auto()
    """Both ends behave the same: the cause is in what this method leaves alone, or outside the range."""
    UNDECIDED = auto()


@dataclass(frozen=True)
class Doubt:
    """Why a check did not pass. `instead` is where the real cause lies, if the check has shown that."""

    why: Note
    instead: CommitRange | None = None
    result: Literal["failed", "not-run"] = "failed"
    is_past_the_release: bool = False
    """The result changes back after the newer release, so the reported failure began later than the range."""


def not_run(why: Note) -> Doubt:
    return Doubt(why, result="not-run")


@dataclass(frozen=True)
class Flip(ABC):
    """The result differs between the edge's sides, and only `commit` sets them apart.

    `proof.prove` asks the questions, in the same order for every method. A check returns None if it passes.
    """

    method: ClassVar[Method]
    commit: str
    edge: Edge
    commits: CommitRange
    runs: Runs

    @abstractmethod
    def check_flips(self) -> Doubt | None:
        """With and without the commit, all else equal, and with files that really differ."""

    @abstractmethod
    def check_enough(self) -> Doubt | None:
        """Where the wheels differ in something that was not swapped, the change flips the other wheel too."""

    @abstractmethod
    def check_lasts(self) -> Doubt | None:
        """None of the `later` commits brings the earlier result back."""

    @abstractmethod
    def result_of_branch(self, parent: str) -> Result | None:
        """The result at another parent of a merge. None if this method has to search the branch to tell."""

    @abstractmethod
    def of_original(self, original: str, parent: str) -> "Flip | None":
        """The same flip at the commit that this one was cherry-picked from, if it shows there."""

    def changes(self) -> tuple[CodeChange, ...]:
        """What the commit does to the code that was swapped, or to as much of it as the failure executes."""
        return ()

    def notes(self) -> list[Note]:
        return []

    @property
    def entry(self) -> Entry:
        return self.commits.whole[self.commits.positions[self.commit]]

    def later(self) -> list[tuple[CommitRange, Sequence[Entry]]]:
        """The commits after this one, by the range in which each can be tried."""
        commits, outer = self.commits, self.commits.outer
        spans = [(commits, commits.after(self.commit).entries)]
        if outer and commits.whole[-1].hash in outer.positions:
            spans.append((outer, outer.after(commits.whole[-1].hash).entries))
        if beyond := commits.beyond:
            # From a patch release, that range starts on the main branch before the commit that was picked.
            landed = commits.history.describe(self.commit).picked_from or self.commit
            spans.append((beyond, (beyond.after(landed) if landed in beyond.positions else beyond).entries))
        return spans

    def undone_by(self, commit: str, span: CommitRange) -> Doubt:
        """The earlier result is back at this later commit, which lies in `span`."""
        commits = self.commits
        instead = span.after(commit) if span is commits else span if span is commits.outer else None
        why = note("undone-later", commit=self.commit, later=commit)
        return Doubt(why, instead, is_past_the_release=span is commits.beyond)

    def check_all_else_equal(self, *, against_parent: bool) -> Doubt | None:
        """The sides differ in nothing but the commit, and their results hold when they are run again."""
        entry, edge = self.entry, self.edge
        before, after = (
            self.runs.chosen(side).changing(self.commits.package) for side in (edge.before, edge.after)
        )
        alike = before == after or (entry.pin and before.sources == after.sources)
        adjacent = not against_parent or edge.before.commit == entry.parent
        if alike and adjacent and confirm(edge.before, edge.after, self.commits.change, self.runs):
            fails_now_and_then = self.runs.is_flaky and self.runs.settle(edge.good, NAMING_DOUBT) != "good"
            return Doubt(note("noisy")) if fails_now_and_then else None
        return Doubt(note("sides-differ-otherwise", commit=self.commit))

    def flips_between(self, before: Point, after: Point) -> bool | None:
        """None if a side cannot be run."""
        for side, expected in zip((before, after), self.commits.states, strict=True):
            if (state := self.runs.check(side, expected)) != expected:
                return None if state == "skip" else False
        # The commit's own two sides have been repeated, which shows what a single run is worth.
        return self.runs.looks_steady or bool(confirm(before, after, self.commits.change, self.runs))
