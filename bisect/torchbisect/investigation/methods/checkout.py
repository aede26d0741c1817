"""The checks that are common to the methods that can put any one commit's code into an environment."""

from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

from torchbisect.core.values import Result
from torchbisect.history import Entry
from torchbisect.investigation.axes.commits import CommitRange
from torchbisect.investigation.events import note
from torchbisect.investigation.methods.flip import Doubt, Flip, not_run
from torchbisect.investigation.points import Point

# Of the later commits that touch the same files but not the same lines, this many are run, evenly spread.
MOST_LATER = 24


class CheckoutFlip(Flip):
    tries_neighbours: ClassVar[bool] = True
    """Runs are cheap enough to try later commits that only touch the same files."""

    def point_at(self, commit: str, span: CommitRange) -> Point:
        first = self.runs.chosen(self.edge.after).changing(self.commits.package)
        return span.overlay(commit, [first, *span.wheels[::-1]])

    def result_at(self, point: Point) -> Result:
        return self.runs.check(point, self.commits.states[1])

    def result_of_branch(self, parent: str) -> Result:
        return self.result_at(self.point_at(parent, self.commits))

    def check_enough(self) -> Doubt | None:
        """A commit from a widened range may be in both wheels or in neither, so it has to flip one of them."""
        commits, commit = self.commits, self.commit
        if commit not in commits.outside or commits.sets_wheels_apart(self.entry):
            return None
        if self.flips_between(*commits.undone(commit)) or self.flips_between(*commits.applied(commit)):
            return None
        return Doubt(note("outside-the-wheels", commit=commit))

    def check_lasts(self) -> Doubt | None:
        return next(filter(None, (self.check_lasts_in(*each) for each in self.later())), None)

    def check_lasts_in(self, span: CommitRange, following: Sequence[Entry]) -> Doubt | None:
        entry = self._as_used() if any(each.paths & self.entry.paths for each in following) else self.entry
        rewrites = {each.hash for each in self.commits.history.rewriting(entry, following)}
        looks_nearby = self.tries_neighbours and span is not self.commits.beyond
        if (nearby := self.touching(entry, following) if looks_nearby else []) is None:
            return not_run(note("later-unknown", commit=self.commit))
        tried = [at for at, each in enumerate(following) if each.hash in rewrites or each.hash in nearby]
        for at, end in pairwise([*tried, len(following)]):
            # Up to the next such commit the result should be the same, so the last before it can stand in.
            for commit in dict.fromkeys((following[at].hash, following[end - 1].hash)):
                if (state := self.result_at(point := self.point_at(commit, span))) != "skip":
                    break
            if state == self.commits.states[0]:
                return self.undone_by(commit, span)
            if state == "skip" and following[at].hash in rewrites:
                return not_run(note("rewritten-later", commit=self.commit, later=following[at].hash))
            # A commit that is broken in another way was seen not to bring the earlier result back.
            if state == "skip" and self.runs.is_unfinished(point):
                return not_run(note("later-untestable", commit=self.commit, later=commit))
        return None

    def touching(self, entry: Entry, following: Sequence[Entry]) -> list[str] | None:
        """The later commits that change the entry's files, or files that the failure executes. None if unknown."""
        if not any(each.python for each in following):
            return []
        if not (trace := self.runs.trace(self.edge.bad)):
            return None
        paths = entry.paths | {path for path, _ in trace.functions}
        found = [each.hash for each in following if each.python and each.paths & paths]
        return found[:: -(-len(found) // MOST_LATER) or 1]

    def _as_used(self) -> Entry:
        """The commit less the modules that neither side imports, which cannot bear on the result."""
        entry, sides = self.entry, (self.edge.bad, self.edge.good)
        if entry.native or not all(self.runs.traced(side).run.imported for side in sides):
            return entry
        imported = {path for side in sides for path in self.runs.traced(side).run.imported}
        return entry.but(
            paths=frozenset(path for path in entry.paths if path in imported or not path.endswith(".py"))
        )
