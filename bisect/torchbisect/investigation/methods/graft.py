"""Native commits without a build: only their changes to the C++ files that the failure runs are recompiled."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from torchbisect.builder.grafts.suspects import Suspect
from torchbisect.investigation.axes.grafts import NEWER, OLDER, Grafted, Grafts
from torchbisect.investigation.events import note
from torchbisect.investigation.methods.flip import Doubt, Flip, not_run
from torchbisect.verdict import CodeChange

TRIED_ALONE_FIRST = 2
MOST_GRAFTS = 40


@dataclass(frozen=True)
class GraftFlip(Flip):
    method = "graft"
    grafts: Grafts
    grafted: Grafted

    @classmethod
    def of(cls, grafted: Grafted, grafts: Grafts) -> "GraftFlip":
        return cls(grafted.commit, grafted.edge, grafts.commits, grafts.runs, grafts, grafted)

    def check_flips(self) -> Doubt | None:
        if not self._is_controlled():
            return Doubt(note("sides-differ-otherwise", commit=self.commit))
        if (held := self.grafts.flips_in_surrounding_code(self.grafted)) is None:
            return not_run(note("surroundings-untestable", commit=self.commit))
        if not held:
            return Doubt(note("surroundings-undo-it", commit=self.commit))
        return self.check_all_else_equal(against_parent=False)

    def check_enough(self) -> Doubt | None:
        """The wheels differ in all that was not recompiled, so the other one must always flip too."""
        side = self.grafted.side
        if there := _flip(self.grafts, 1 - side, self.grafted.suspect, every_way=side == NEWER):
            return None
        versions = [wheel.version(self.commits.package) for wheel in self.commits.wheels]
        facts = {"commit": self.commit, "here": versions[side], "there": versions[1 - side]}
        return (
            not_run(note("other-wheel-untestable", **facts))
            if there is None
            else Doubt(note("not-enough", **facts))
        )

    def check_lasts(self) -> Doubt | None:
        for span, following in self.later():
            for commit, state in self.grafts.later_states(self.grafted, span, following):
                if state == "skip":
                    return not_run(note("rewritten-later", commit=self.commit, later=commit))
                if state != span.states[1]:
                    return self.undone_by(commit, span)
        return None

    def result_of_branch(self, parent: str) -> None:
        """A graft carries one commit's change, and never a whole branch."""

    def of_original(self, original: str, parent: str) -> Flip | None:
        like = self.grafted.suspect
        suspect = self.grafts.as_suspect(self.commits.history.step(parent, original), like, like.units)
        grafted = self.grafts.flip(OLDER, suspect) and self.grafts.flip(NEWER, suspect)
        return self.of(grafted, self.grafts) if grafted else None

    def changes(self) -> tuple[CodeChange, ...]:
        return self.grafted.changes

    def _is_controlled(self) -> bool:
        """Whether both sides are grafts of the same files, and those behave as the wheel does when unchanged."""
        one, other = (each.choices[0].source(each.package) for each in (self.edge.before, self.edge.after))
        if not (one and one.graft and other and other.graft) or one.graft.units != other.graft.units:
            return False
        edited = (each for each in (one.graft, other.graft) if each.edits)
        return all(self.grafts.control_holds(self.grafted.side, each) for each in edited)


def search_grafts(grafts: Grafts, ranked: Sequence[Suspect]) -> Iterator[GraftFlip]:
    """Each commit whose change flips a wheel. One compile can clear all the commits to a file."""
    by_file = defaultdict(list)
    for suspect in ranked[TRIED_ALONE_FIRST:]:
        by_file[suspect.units[0].path].append(suspect)
    groups = [*([each] for each in ranked[:TRIED_ALONE_FIRST]), *by_file.values()]
    earlier = grafts.commits.states[0]
    while groups and len(grafts.tried) < MOST_GRAFTS:
        group = groups.pop(0)
        if len(group) == 1:
            if (flip := _flip(grafts, NEWER, group[0])) is None:
                flip = _flip(grafts, OLDER, group[0])
            if flip and (flip := _with_other_sources(flip, grafts)):
                yield GraftFlip.of(flip, grafts)
                # If it was not proved, only another change to the same code can be.
                units = set(flip.suspect.units)
                groups = [[each] for rest in groups for each in rest if units & set(each.units)]
                groups.sort(key=lambda each: not each[0].places & flip.suspect.places)
            continue
        graft, taken = grafts.undone(group)
        state = grafts.state(NEWER, graft, earlier) if len(taken) > 1 else "skip"
        taken = [each for each in group if each in taken]
        halves = [half for half in (taken[: len(taken) // 2], taken[len(taken) // 2 :]) if half]
        groups += [[each] for each in group if each not in taken]
        groups += halves if state == "skip" else []
        if state == earlier:
            groups = [
                [replace(each, score=each.score + ranked[0].score) for each in half] for half in halves
            ] + groups
        groups.sort(key=lambda each: -each[0].score)


def _flip(
    grafts: Grafts, side: int, suspect: Suspect, *, every_way: bool = False
) -> Grafted | Literal[False] | None:
    """Sources that only include a changed header may be left out, if they cannot be grafted and others carry it."""
    if (flip := grafts.flip(side, suspect, every_way=every_way)) is not None:
        return flip
    own = grafts.as_suspect(
        suspect.entry, suspect, [each for each in suspect.units if each.path in suspect.entry.paths]
    )
    is_whole = own.units != suspect.units and own.changes == suspect.changes
    return (grafts.flip(side, own, every_way=every_way) or None) if is_whole else None


def _with_other_sources(flip: Grafted, grafts: Grafts) -> Grafted | Literal[False]:
    """The rest of a commit may prevent the fault, or be needed for it, without being seen to run."""
    suspect = flip.suspect
    if not (others := grafts.other_sources(suspect)):
        return flip
    whole = _flip(grafts, flip.side, grafts.as_suspect(suspect.entry, suspect, (*suspect.units, *others)))
    return flip if whole is None else whole
