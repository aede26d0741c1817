"""For a dependency that is to blame: the commit with which the package that pins it took the change in."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from packaging.version import InvalidVersion, Version

from torchbisect.core.errors import Unavailable
from torchbisect.history import Entry
from torchbisect.investigation.axes.commits import CommitRange, commit_ranges
from torchbisect.investigation.environments import Environments
from torchbisect.investigation.events import Detail, note
from torchbisect.investigation.points import Edge
from torchbisect.investigation.runs import Runs


def name_pin(
    edge: Edge, owner: Edge, runs: Runs, environments: Environments, tell: Callable[[Detail], None]
) -> None:
    """`edge` lies between two releases of the dependency, and `owner` between two of the package that pins it."""
    if edge.package not in environments.profiles[owner.package].pin_files.values():
        return
    with suppress(Unavailable, InvalidVersion):
        if commits := next(commit_ranges(owner, runs, environments), None):
            # Of a pin that was moved, moved back and moved again, the last move is the one that stayed.
            for entry, old, new in [*_crossings(commits, edge.package, Version(edge.after.label))][-1:]:
                subject = commits.history.describe(entry.hash).subject
                facts = {"package": owner.package, "name": edge.package, "old": old, "new": new}
                tell(note("pin-moved", commit=entry.hash, subject=subject, **facts))


def _crossings(commits: CommitRange, package: str, first: Version) -> Iterator[tuple[Entry, str, str]]:
    """The commits that move the pin from one side of the change to the other. `first` is the first release with it."""
    for entry in commits.entries:
        if entry.pin and entry.parent:
            old, new = (commits.history.pins(each).get(package) for each in (entry.parent, entry.hash))
            if old and new and (Version(old) < first) != (Version(new) < first):
                yield entry, old, new
