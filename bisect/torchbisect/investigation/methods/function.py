"""Commits whose other files cannot run on either wheel: only their versions of a few functions are swapped."""

from dataclasses import dataclass

from torchbisect.investigation.axes.commits import CommitRange
from torchbisect.investigation.axes.functions import FunctionRange
from torchbisect.investigation.axes.surroundings import Surroundings
from torchbisect.investigation.events import note
from torchbisect.investigation.methods.flip import Doubt, Flip, NoFlip, OnRange, not_run
from torchbisect.investigation.methods.overlay import OverlayFlip, search_overlays
from torchbisect.investigation.runs import Runs
from torchbisect.pycode.functions import compare
from torchbisect.verdict import CodeChange


def search_functions(commits: CommitRange, runs: Runs, on_range: OnRange) -> Flip | CommitRange | NoFlip:
    return search_overlays(commits, runs, on_range, FunctionFlip)


@dataclass(frozen=True)
class FunctionFlip(OverlayFlip):
    method = "function"
    swaps_every_file = False
    commits: FunctionRange

    def check_flips(self) -> Doubt | None:
        return super().check_flips() or self._check_whole_commit() or self._check_surrounding_code()

    def check_other_wheel(self) -> Doubt | None:
        if self.entry.native:
            return Doubt(note("changes-native-code", commit=self.commit))
        return super().check_other_wheel()

    def check_lasts(self) -> Doubt | None:
        return super().check_lasts() or self._check_later_surroundings()

    def changes(self) -> tuple[CodeChange, ...]:
        commits, (old, new) = self.commits, self.commits.sides_of(self.commit)
        rest = set(commits.rest_of(commits.history.step(self.edge.before.commit or self.commit, self.commit)))
        called = (each for code in (new, old) for each in compare.mentioned(commits.swapped, rest, code))
        return compare.changes([*commits.swapped, *commits.brought, *called], old, new)

    def _check_whole_commit(self) -> Doubt | None:
        """A commit that only moves work out of a function flips that function alone, but not the whole."""
        commits, commit, parent = self.commits, self.commit, self.entry.parent or ""
        if not (rest := commits.rest_of(self.entry)):
            return None
        wider = commits.along_with(rest)
        sides = [
            (wider.overlay(parent, [wheel]), wider.overlay(commit, [wheel])) for wheel in commits.wheels[::-1]
        ]
        for before, after in (*sides, commits.applied(commit)):
            if (result := self.flips_between(before, after)) is not None:
                return None if result else Doubt(note("rest-undoes-it", commit=commit), wider)
        return not_run(note("rest-untestable", commit=commit))

    def _check_surrounding_code(self) -> Doubt | None:
        """The other executed code, as the commit and its parent have it, does not cancel the flip."""
        commits, commit = self.commits, self.commit
        around, sides = Surroundings(commits), commits.sides_of(commit)
        if any(map(around.is_set_elsewhere, sides)):
            return Doubt(note("set-elsewhere", commit=commit))
        widenings = list(around.widenings(sides))
        for more in widenings:
            wider = around.including([*more, *commits.rest_of(self.entry)])
            for wheel in commits.wheels[::-1]:
                before, after = (wider.overlay(each, [wheel]) for each in (self.entry.parent or "", commit))
                if (result := self.flips_between(before, after)) is not None:
                    why = note("surroundings-undo-it", commit=commit)
                    return None if result else Doubt(why, commits.along_with(more))
        return not_run(note("surroundings-untestable", commit=commit)) if widenings else None

    def _check_later_surroundings(self) -> Doubt | None:
        """A later commit may bring the earlier result back for a while, from a function that was not swapped."""
        commits, around, (earlier, later) = self.commits, Surroundings(self.commits), self.commits.states
        following = {each.hash for each in commits.after(self.commit).entries}
        for commit in around.later([each for each in commits.plain.whole if each.hash in following]):
            for more in around.widenings(commits.sides_of(commit)[1:]):
                state = self.runs.check(around.including(more).overlay(commit, commits.wheels[::-1]), later)
                if state == earlier:
                    why = note("undone-later", commit=self.commit, later=commit)
                    return Doubt(why, commits.along_with(more).after(commit))
                if state == later:
                    break
            else:
                return not_run(note("later-untestable", commit=self.commit, later=commit))
        return None
