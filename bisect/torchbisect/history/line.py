"""The main branch as a sequence: its commits by first parent, oldest first."""

from datetime import UTC, date, datetime
from functools import cached_property
from typing import NamedTuple

from torchbisect.core.errors import Unavailable
from torchbisect.core.values import Value
from torchbisect.history.repository import Repository


class Entry(Value):
    """A commit of a range. With no flag set it cannot affect the package."""

    hash: str
    parent: str | None
    day: date
    python: bool = False
    """It changes files that an overlay lays."""
    native: bool = False
    """It changes something that takes effect only in a build."""
    pin: bool = False
    """It changes one of the profile's `pin_files`."""
    merged: tuple[str, ...] = ()
    """For a merge, its parents other than `parent`."""
    paths: frozenset[str] = frozenset()
    """The files that give it its flags, by their path under site-packages if they have one."""


class Link(NamedTuple):
    hash: str
    parent: str | None
    day: date
    merged: tuple[str, ...] = ()


def descent(repository: Repository, old: str, new: str) -> list[Link]:
    """A chain of children from `old` to `new`, by first parent wherever that leads back to `old`."""
    rows = {}
    for row in repository.git.stream(
        "log", "--ancestry-path", "--format=%ct %H %P", "--end-of-options", f"{old}..{new}", "--"
    ):
        seconds, commit, *parents = row.decode().split()
        rows[commit] = utc_day(int(seconds)), parents
    if not rows:
        return first_parents(repository, f"{old}..{new}")
    links, commit = [], next(iter(rows)) if new not in rows else new
    while commit in rows:
        day, parents = rows[commit]
        parent = next((each for each in parents if each in rows or each == old), parents[0])
        links.append(Link(commit, parent, day, tuple(each for each in parents if each != parent)))
        commit = parent
    return links[::-1]


def first_parents(repository: Repository, revisions: str) -> list[Link]:
    links = []
    options = ("--first-parent", "--reverse", "--timestamp", "--parents", "--end-of-options")
    for row in repository.git.stream("rev-list", *options, revisions, "--"):
        seconds, commit, *parents = row.decode().split()
        links.append(Link(commit, parents[0] if parents else None, utc_day(int(seconds))))
    return links


def utc_day(seconds: int) -> date:
    return datetime.fromtimestamp(seconds, UTC).date()


class MainLine:
    def __init__(self, repository: Repository, branches: tuple[str, ...]) -> None:
        self._repository = repository
        tip = next(filter(None, map(repository.branch, branches)), None) or repository.resolve("HEAD")
        if tip is None:
            raise Unavailable(f"The repository {repository.origin} has no commits on a main branch.")
        self.tip = tip

    @cached_property
    def links(self) -> list[Link]:
        return first_parents(self._repository, self.tip)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {link.hash: position for position, link in enumerate(self.links)}

    def branch_point(self, commit: str) -> str | None:
        """The newest commit of the line that `commit` descends from, itself included."""
        if commit in self.positions:
            return commit
        base = self._repository.git.maybe("merge-base", "--end-of-options", commit, self.tip)
        if base is None or base in self.positions:
            return base
        # The branch was merged back, so the merge base is on the branch itself.
        ancestors = (row.decode() for row in self._repository.git.stream("rev-list", "--topo-order", base))
        return next((each for each in ancestors if each in self.positions), None)

    def shift(self, commit: str, count: int) -> str:
        start = self.branch_point(commit)
        if start is None:
            return commit
        return self.links[max(0, min(self.positions[start] + count, len(self.links) - 1))].hash
