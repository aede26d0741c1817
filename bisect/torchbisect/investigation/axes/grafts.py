"""The C++ files that a failure runs, recompiled with and without a commit's changes and grafted onto a wheel."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from torchbisect.builder.grafts.definitions import hunks
from torchbisect.builder.grafts.sources import encoded, read_blobs
from torchbisect.builder.grafts.suspects import (
    MOST_UNITS,
    Reach,
    Suspect,
    can_graft,
    changed_places,
    is_among,
    reach,
    suspects,
    within,
)
from torchbisect.core.errors import Unavailable
from torchbisect.core.probe import Candidate, Edit, Graft, Source, Trace, Unit
from torchbisect.core.values import Result
from torchbisect.history import Entry
from torchbisect.history.repository import ABSENT, FileChange
from torchbisect.investigation.axes import confirm
from torchbisect.investigation.axes.commits import CommitRange
from torchbisect.investigation.events import Doing, Emit, Note, note
from torchbisect.investigation.points import Edge, Point, fixed_point
from torchbisect.investigation.runs import Runs
from torchbisect.verdict import CodeChange

OLDER, NEWER = 0, 1
MOST_SURROUNDING = 2
_SOURCES, _GPU_SOURCES = (".c", ".cc", ".cpp", ".cxx"), (".cu", ".cuh", ".hip", ".mm", ".metal")
Way = Literal["hunks", "forced", "versions"]
"""A commit's hunks on the wheel's files, the same overruling what conflicts, or the files as the commit had them."""
WAYS: tuple[Way, ...] = ("hunks", "forced", "versions")


@dataclass(frozen=True)
class Grafted:
    """Two grafts onto one wheel, without a suspect's change and with it, whose results differ."""

    edge: Edge
    suspect: Suspect
    side: int
    way: Way
    changes: tuple[CodeChange, ...]

    @property
    def commit(self) -> str:
        return self.suspect.entry.hash


class Grafts:
    """The grafts onto a range's two wheels. A side is `OLDER` or `NEWER`."""

    def __init__(self, commits: CommitRange, runs: Runs, emit: Emit) -> None:
        self._emit, self._profile = emit, commits.environments.profiles[commits.package]
        self.commits, self.runs, self._repository = commits, runs, commits.history.repository
        self._sources = [
            commits.environments.sources(commits.package, wheel, end)
            for wheel, end in zip(commits.wheels, (commits.old, commits.commits[-1]), strict=True)
        ]
        self._reached: Reach = defaultdict(dict)
        self._ran: list[set[Unit]] = [set(), set()]
        self.tried: set[Graft] = set()
        self.faults: dict[tuple[int, tuple[Unit, ...]], Note] = {}
        """Why grafts of these sources onto that side do not count."""

    def suspects(self) -> list[Suspect]:
        """The commits that change what either wheel runs, likeliest first. `Unavailable` if that is unknown."""
        commits, profile = self.commits, self._profile.graft
        assert profile
        watched = [self._watched(side) for side in (OLDER, NEWER)]
        # What only the passing side goes on to call, as when it prints the result, is not at fault.
        operators = watched[commits.states.index("bad")][1].operators
        for side, (candidate, trace) in enumerate(watched):
            entered = commits.environments.entered(commits.package, candidate, trace.native)
            for place, units in reach(entered, self._sources[side], profile, operators).items():
                self._reached[place] |= units
                self._ran[side].update(units)
        top = max(commits.scores.values(), default=0) or 1
        found = [
            replace(each, score=each.score * (1 + 2 * commits.scores.get(each.entry.hash, 0) / top))
            for each in suspects(commits.entries, self._reached, self._sources, self._repository)
        ]
        return sorted(found, key=lambda each: -each.score)

    def whole(self, entry: Entry) -> tuple[Suspect | None, list[str]]:
        """All of the entry's C++ changes that can reach a run, and the paths of which that cannot be told."""
        profile, ranked = self._profile, self.suspects()
        ((_, changes),) = self._repository.changes([(entry.hash, entry.parent)])
        ran = sorted(self._ran[OLDER] | self._ran[NEWER], key=lambda unit: (unit.path, unit.variant))
        included = {path for each in self._sources for path in each.included([unit.path for unit in ran])}
        paths = {change.path for change in changes}
        units = [
            *(unit for each in ranked for unit in each.units),
            *(unit for unit in ran if unit.path in paths),
        ]
        carried = within(changes, units, self._sources)

        def is_idle(path: str) -> bool:
            if path.endswith(_GPU_SOURCES):
                return self.runs.experiment.device == "cpu"
            assert profile.graft
            return can_graft(path, profile.graft) and path.endswith(_SOURCES) and path not in included

        native = (
            each
            for each in paths & entry.paths
            if not each.endswith((".py", ".pyi")) or is_among(each, profile.native_paths)
        )
        beyond = sorted(
            each for each in set(native) - {change.path for change in carried} if not is_idle(each)
        )
        suspect = Suspect(entry, tuple(dict.fromkeys(units)), carried, frozenset(), 1.0) if units else None
        return suspect, beyond

    def flip(
        self, side: int, suspect: Suspect, *, every_way: bool = False
    ) -> Grafted | Literal[False] | None:
        """False if the commit makes no difference on this wheel, and None if that cannot be told."""
        commit, states, answer = suspect.entry.hash, self.commits.states, False
        # The other ways would also flip for a commit that both wheels have, or neither.
        held = [self.commits.history.is_ancestor(commit, each.commit) for each in self._sources]
        for way in WAYS if held == [False, True] else WAYS[:1]:
            if not (grafts := self._sides(side, suspect, way)):
                continue
            far = self.state(side, grafts[1 - side], states[1 - side])
            near = self.state(side, grafts[side], states[side]) if far == states[1 - side] else far
            if (far, near) == (states[1 - side], states[side]):
                points = [self._point(side, each) for each in grafts]
                if edge := confirm(points[0], points[1], self.commits.change, self.runs):
                    changes = self._changes(suspect, grafts)
                    return Grafted(edge, suspect, side, way, changes)
            if near != "skip" and not every_way:
                return False
            answer = answer or near != "skip"
        return False if answer else None

    def flips_in_surrounding_code(self, flip: Grafted) -> bool | None:
        """Whether it also flips with the executed code that its parent has as neither wheel does. None if untestable."""
        older, newer = (each.blobs for each in self._sources)
        paths = sorted({unit.path for unit in self._ran[flip.side]} & older.keys() & newer.keys())
        then = self._repository.files(flip.suspect.entry.parent or flip.commit, paths)
        steps: dict[str, list[FileChange]] = {"wheels": [], "parent": []}
        for path in (each for each in then if then[each].blob not in (older[each], newer[each])):
            steps["wheels"].append(FileChange(path, older[path], newer[path], ""))
            steps["parent"].append(FileChange(path, older[path], then[path].blob, ""))
        changed = changed_places(steps, self._repository)
        passing = (changed["parent"] - changed["wheels"]) & self._reached.keys()
        ranked = sorted(passing, key=lambda place: -max(self._reached[place].values()))
        if not (files := list(dict.fromkeys(path for path, _ in ranked))[:MOST_SURROUNDING]):
            return True
        units = [*flip.suspect.units, *(each for each in self._ran[flip.side] if each.path in files)]
        blobs = {path: then[path].blob for path in files} | {
            each.path: each.old for each in flip.suspect.changes
        }
        without = self._versions(flip.side, blobs)
        sides = without, [*without, *_edits(flip.suspect.changes, NEWER)]
        for edits, hoped in zip(sides, self.commits.states, strict=True):
            graft = self._graft(flip.side, units, edits).but(commit=flip.commit)
            if (state := self.state(flip.side, graft, hoped)) != hoped:
                return None if state == "skip" else False
        return True

    def undone(self, group: Sequence[Suspect]) -> tuple[Graft, list[Suspect]]:
        """The newer wheel without as many of these commits as come off cleanly, and which those are."""
        graft, taken = Graft(base=self._sources[NEWER].commit), list[Suspect]()
        for suspect in sorted(group, key=lambda each: -self.commits.positions[each.entry.hash]):
            edits = [*graft.edits, *_edits(suspect.changes, OLDER)]
            more = self._graft(NEWER, [*graft.units, *suspect.units], edits)
            if self._texts(NEWER, more):
                graft, taken = more, [*taken, suspect]
        return graft, taken

    def state(self, side: int, graft: Graft, hoped: Result) -> Result:
        """A skip unless the control holds. A graft that behaves as the wheel does is its own control."""
        if not graft.units or (side, graft.units) in self.faults or self._texts(side, graft) is None:
            return "skip"
        if graft not in self.tried:
            names = [unit.path.rpartition("/")[2] for unit in graft.units]
            wheel = self.commits.wheels[side].version(self.commits.package)
            self._emit(Doing(note("grafting", files=names, name=f"{self.commits.package} {wheel}")))
            self.tried.add(graft)
        state = self.runs.check(point := self._point(side, graft), hoped)
        if state == self.commits.states[side] and (not graft.commit or self.is_seen_to_run(point)):
            return state
        return state if self.control_holds(side, graft) else "skip"

    def control_holds(self, side: int, graft: Graft) -> bool:
        """Whether the same files, unchanged, behave as the wheel does and are seen to run."""
        control = self._point(side, graft.but(edits=(), commit=None))
        facts = {"files": [unit.path for unit in graft.units], "version": control.label}
        state = self.runs.check(control, self.commits.states[side])
        if state == "skip":
            why = self.runs.why_skipped(control).reason
            self.faults[side, graft.units] = note("control-untestable", why=why, **facts)
        elif state != self.commits.states[side]:
            self.faults[side, graft.units] = note("control-differs", **facts)
        elif not self.is_seen_to_run(control) and not self.is_seen_to_run(self._point(side, graft)):
            self.faults[side, graft.units] = note("graft-never-runs", **facts)
        return (side, graft.units) not in self.faults

    def is_seen_to_run(self, point: Point) -> bool:
        trace = self.runs.traced(point).run.trace
        return bool(trace and trace.native)

    def later_states(
        self, flip: Grafted, span: CommitRange, following: Sequence[Entry]
    ) -> Iterator[tuple[str, Result]]:
        """The result after each later commit to the same code, newest first. After the last, it is the wheel's."""
        grafts, suspect = self if span is self.commits else Grafts(span, self.runs, self._emit), flip.suspect
        grafts._ran = self._ran
        paths = [change.path for change in suspect.changes]
        # Its definitions count whether or not they are seen to run. Any way but the first also takes back what
        # others have changed since.
        places = changed_places({flip.commit: suspect.changes}, self._repository)[flip.commit]
        places.update(() if flip.way == "hunks" else self._reached)
        entries = {each.hash: each for each in following if each.native}
        pairs = [(each.hash, each.parent) for each in entries.values()]
        steps = {commit: changes for commit, changes in self._repository.changes(pairs, paths) if changes}
        rewrites = [
            each.hash for each in span.history.rewriting(suspect.entry, [entries[each] for each in steps])
        ]
        changed = changed_places(steps, self._repository)
        # Of a source that is not seen to run, any part may be the one that matters.
        unseen = {unit.path for unit in suspect.units} - {path for path, _ in self._reached}
        later = [
            commit
            for commit in steps
            if commit in rewrites
            or changed[commit] & places
            or unseen & {each.path for each in steps[commit]}
        ]
        undone: list[Edit] = []
        for commit, next_one in zip(later[-2::-1], later[::-1], strict=False):
            undone += _edits(steps[next_one], OLDER, forced=True)
            files = {path: file.blob for path, file in self._repository.files(commit, paths).items()}
            ways = [(NEWER, undone), *((side, grafts._versions(side, files)) for side in (NEWER, OLDER))]
            for side, edits in ways:
                graft = grafts._graft(side, suspect.units, edits).but(commit=commit)
                state = grafts.state(side, graft, span.states[1])
                if state != "skip" and grafts.control_holds(side, graft):
                    break
            else:
                state = "skip"
            yield commit, state

    def as_suspect(self, entry: Entry, like: Suspect, units: Sequence[Unit]) -> Suspect:
        """The entry's changes to these sources."""
        ((_, changes),) = self._repository.changes([(entry.hash, entry.parent)])
        return replace(like, entry=entry, units=tuple(units), changes=within(changes, units, self._sources))

    def other_sources(self, suspect: Suspect) -> list[Unit]:
        """Those that the commit also changes. A table that is filled as the library loads is not seen to run."""
        profile, taken = self._profile.graft, {unit.path for unit in suspect.units}
        assert profile
        return [
            Unit(path=path)
            for path in sorted(suspect.entry.paths - taken)
            if can_graft(path, profile) and not is_among(path, profile.variant_sources)
        ][:MOST_UNITS]

    def _watched(self, side: int) -> tuple[Candidate, Trace]:
        """The wheel with a breakpoint in each function, and what a run enters there."""
        point = self._point(side, Graft(base=self._sources[side].commit))
        if why := self.commits.environments.refusal(point.choices[0]):
            raise Unavailable(why)
        run = self.runs.traced(point).run
        if not run.trace or not self.runs.trace(point):
            raise Unavailable(run.detail)
        return point.choices[0], run.trace

    def _sides(self, side: int, suspect: Suspect, way: Way) -> tuple[Graft, Graft] | None:
        """Without the commit and with it. None unless they differ, and by nothing but its changes."""
        far = _edits(suspect.changes, 1 - side, forced=way == "forced")
        if way == "versions":
            blobs = {each.path: each.new if side == OLDER else each.old for each in suspect.changes}
            far = self._versions(side, blobs)
        away = self._graft(side, suspect.units, far).but(commit=suspect.entry.hash)
        back = self._graft(side, suspect.units, [*far, *_edits(suspect.changes, side)])
        near = away.but(edits=(), commit=None) if way == "hunks" else away.but(edits=back.edits)
        one, other = self._texts(side, away), self._texts(side, near)
        if not one or other is None or one == self._sources[side].read(one) | other:
            return None
        return (near, away) if side == OLDER else (away, near)

    def _graft(self, side: int, units: Iterable[Unit], edits: Iterable[Edit]) -> Graft:
        """Of a dispatched kernel, it takes the variant that this wheel runs."""
        sources, chosen = self._sources[side], set[Unit]()
        for unit in units:
            if unit.path in sources.blobs:
                chosen |= {each for each in self._ran[side] if each.path == unit.path} or {unit}
        edits = list(edits)
        present = sources.blobs.keys() | {edit.path for edit in edits if edit.old == ABSENT}
        edits = [edit for edit in edits if edit.path in present and edit.new != ABSENT]
        return Graft(
            base=sources.commit,
            units=tuple(sorted(chosen, key=lambda unit: (unit.path, unit.variant))),
            headers=tuple(sorted({edit.path for edit in edits} - {unit.path for unit in chosen})),
            edits=tuple(edits),
        )

    def _versions(self, side: int, blobs: dict[str, str]) -> list[Edit]:
        own = self._sources[side].blobs
        return [Edit(path=path, old=own.get(path, ABSENT), new=blob) for path, blob in blobs.items()]

    def _texts(self, side: int, graft: Graft) -> dict[str, str] | None:
        try:
            return self._sources[side].edited(graft.edits)
        except Unavailable:
            return None

    def _point(self, side: int, graft: Graft) -> Point:
        package, wheel = self.commits.package, self.commits.wheels[side]
        source = Source(package=package, version=wheel.version(package), via="graft", graft=graft)
        return fixed_point(wheel.using(source), package)

    def _changes(self, suspect: Suspect, grafts: Sequence[Graft]) -> tuple[CodeChange, ...]:
        """The grafted hunks, those in code that ran first."""
        paths = {edit.path for graft in grafts for edit in graft.edits}
        found = []
        for change in (each for each in suspect.changes if each.path in paths):
            blobs = read_blobs(self._repository, (change.old, change.new))
            old, new = (encoded(blobs[each]).decode(errors="replace") for each in (change.old, change.new))
            found += [CodeChange(path=change.path, name=name, diff=diff) for name, diff in hunks(old, new)]
        weights = {place: max(self._reached[place].values()) for place in suspect.places}
        return tuple(sorted(found, key=lambda each: -weights.get((each.path, each.name), 0)))


def _edits(changes: Iterable[FileChange], toward: int, *, forced: bool = False) -> list[Edit]:
    """Toward the older side they undo the changes, and toward the newer they make them."""
    return [
        Edit(path=each.path, old=ends[1 - toward], new=ends[toward], forced=forced)
        for each in changes
        for ends in [(each.old, each.new)]
    ]
