"""The versions of a few functions: a range of commits in which only those functions are swapped."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

from torchbisect.core.probe import Candidate, Symbol
from torchbisect.history import Entry
from torchbisect.investigation.axes.commits import CommitRange
from torchbisect.investigation.points import Point
from torchbisect.pycode.functions import compare

# The changes of this many suspects say which functions to try first.
SUSPECTS_READ = 40
WIDE = 300


@dataclass(frozen=True, kw_only=True)
class FunctionRange(CommitRange):
    """Only the entries that change one of the functions have a flag set."""

    plain: CommitRange = field(repr=False)
    swapped: tuple[Symbol, ...]
    brought: tuple[Symbol, ...]

    def overlay(self, commit: str, wheels: Sequence[Candidate]) -> Point:
        changes = {"commit": commit, "swapped": self.swapped, "brought": self.brought}
        choices = [wheel.changing(self.package, via="function", **changes) for wheel in wheels]
        return Point(self.package, commit, lambda: choices, commit=commit)

    def rest_of(self, entry: Entry) -> tuple[Symbol, ...]:
        """The other executed definitions that the commit changes."""
        return tuple(changed_by(entry, self.executed - {*self.swapped, *self.brought}, self))

    def sets_wheels_apart(self, entry: Entry) -> bool:
        """Whether the older wheel has the functions as the commit's parent does, and the newer as it does."""
        wheels = (self.environments.code(self.package, wheel) for wheel in self.wheels)
        sides = zip(wheels, self.sides_of(entry.hash), strict=True)
        return not any(compare.differing(self.swapped, *side) for side in sides)

    def along_with(self, more: Sequence[Symbol]) -> "FunctionRange":
        return by_function(self.plain, (*self.swapped, *more), self.brought)


def by_function(
    commits: CommitRange,
    swapped: tuple[Symbol, ...],
    brought: tuple[Symbol, ...],
) -> FunctionRange:
    def narrowed(entry: Entry) -> Entry:
        if changed_by(entry, (*swapped, *brought), commits):
            return entry.but(pin=False)
        return entry.but(python=False, native=False, pin=False, paths=frozenset())

    whole = {entry.hash: narrowed(entry) for entry in commits.whole}
    same = {each.name: getattr(commits, each.name) for each in fields(CommitRange)}
    ranged = FunctionRange(**same, plain=commits, swapped=swapped, brought=brought)
    outer, beyond = (each and by_function(each, swapped, brought) for each in (commits.outer, commits.beyond))
    entries = [whole[entry.hash] for entry in commits.entries]
    return replace(ranged, entries=entries, whole=list(whole.values()), outer=outer, beyond=beyond)


def changed_by(entry: Entry, symbols: Iterable[Symbol], commits: CommitRange) -> list[Symbol]:
    touched = [each for each in symbols if each.path in entry.paths]
    return compare.differing(touched, *commits.sides_of(entry.hash)) if touched else []


def suspicion(commits: CommitRange, symbols: Collection[Symbol]) -> dict[Symbol, float]:
    """For each definition, how well the likeliest commit that changes it ranks, from 0 to 1."""
    paths = {each.path for each in symbols}
    suspects = [entry for entry in commits.suspects() if entry.paths & paths][:SUSPECTS_READ]
    found: dict[Symbol, float] = {}
    for place, entry in enumerate(suspects):
        for symbol in (changed := changed_by(entry, symbols, commits)):
            # A commit that changes everything says little of any one function.
            found[symbol] = max(found.get(symbol, 0), (1 - place / SUSPECTS_READ) / len(changed) ** 0.5)
    return found


def authors_of(lines: Mapping[str, Mapping[bytes, float]], commits: CommitRange) -> dict[str, float]:
    """For each commit, how much of what it does to these files is adding or removing these lines."""
    entries = [entry for entry in commits.entries if entry.python and entry.paths & lines.keys()]
    found: dict[str, float] = defaultdict(float)
    for commit, path, edited in commits.history.edited_lines(entries, lines.keys()):
        found[commit] += sum(lines[path].get(each, 0) for each in edited) / math.sqrt(len(edited))
    return found


def led_by_authors(commits: CommitRange, authors: Mapping[str, float]) -> CommitRange:
    """With the commits that wrote the lines at fault as its first suspects."""
    best, most = (max(each.values(), default=0) or 1 for each in (commits.scores, authors))
    scores = {
        each: commits.scores.get(each, 0) / best / 4 + authors.get(each, 0) / most for each in commits.commits
    }
    return replace(commits, scores=scores) if any(authors.values()) else commits


def is_wide_and_remote(commits: CommitRange) -> bool:
    """Whether ranking its commits would download far more than the history of a few files."""
    return len(commits.entries) > WIDE and commits.history.repository.can_fetch
