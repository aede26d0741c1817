"""Where no commit's own files can run: each suspect's Python changes are undone on the newer wheel."""

from collections.abc import Iterator, Mapping, Sequence

from torchbisect.history import Entry
from torchbisect.investigation.axes import confirm
from torchbisect.investigation.axes.commits import CommitRange
from torchbisect.investigation.axes.functions import FunctionRange, led_by_authors
from torchbisect.investigation.events import note
from torchbisect.investigation.methods.flip import Doubt, Flip, not_run
from torchbisect.investigation.methods.function import FunctionFlip
from torchbisect.investigation.methods.overlay import OverlayFlip
from torchbisect.investigation.runs import Runs
from torchbisect.pycode.functions import compare
from torchbisect.verdict import CodeChange

MOST_UNDONE = 12


def search_reverts(commits: CommitRange, runs: Runs, authors: Mapping[str, float]) -> Iterator[Flip]:
    """Each suspect whose undoing flips the result. `authors` weighs those that wrote the lines in doubt."""
    suspects = [entry for entry in led_by_authors(commits, authors).suspects() if entry.python]
    for entry in suspects[:MOST_UNDONE]:
        without, wheel = commits.undone(entry.hash)
        if runs.settle(without) == commits.states[0] and (
            edge := confirm(without, wheel, commits.change, runs)
        ):
            yield RevertFlip(entry.hash, edge, commits, runs)


class RevertFlip(OverlayFlip):
    method = "revert"
    swaps_every_file = False
    against_parent = False

    def check_lasts_in(self, span: CommitRange, following: Sequence[Entry]) -> Doubt | None:
        """Undoing it on this wheel did flip the result. But that also works for a change that landed again."""
        earlier = self.commits.states[0]
        for each in self.commits.history.rewriting(self.entry, following):
            why, without = (
                note("rewritten-later", commit=self.commit, later=each.hash),
                span.undone(each.hash)[0],
            )
            if span is not self.commits or (state := self.runs.check(without, earlier)) == "skip":
                return not_run(why)
            if state == earlier:
                return Doubt(why)
        return None

    def of_original(self, original: str, parent: str) -> Flip | None:
        """The original is not in the wheel and cannot be undone, so it is tried against its parent."""
        return self._against_its_parent().of_original(original, parent)

    def changes(self) -> tuple[CodeChange, ...]:
        if isinstance(self.commits, FunctionRange):
            return self._against_its_parent().changes()
        executed = sorted(each for each in self.commits.executed if each.path in self.entry.paths)
        return compare.changes(executed, *self.commits.sides_of(self.commit))

    def _against_its_parent(self) -> OverlayFlip:
        if isinstance(self.commits, FunctionRange):
            return FunctionFlip(self.commit, self.edge, self.commits, self.runs)
        return OverlayFlip(self.commit, self.edge, self.commits, self.runs)
