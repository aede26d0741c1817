"""The only place where a commit gets named. Every method's claim goes through the same six checks."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from typing import Literal

from torchbisect.history import Entry
from torchbisect.investigation.axes import confirm
from torchbisect.investigation.axes.commits import CommitRange, Flip, flip_in_one_environment
from torchbisect.investigation.axes.functions import FunctionRange
from torchbisect.investigation.axes.grafts import NEWER, OLDER, GraftFlip
from torchbisect.investigation.axes.surroundings import Surroundings
from torchbisect.investigation.events import Note, note
from torchbisect.investigation.locate import affords
from torchbisect.investigation.points import Edge, Point
from torchbisect.investigation.runs import Evidence
from torchbisect.investigation.work import NOT_TRACED, why_no_work
from torchbisect.judge.judgement import OTHER_NUMBERS
from torchbisect.verdict import Check, CheckResult

# Of the later commits that touch the same files but not the same lines, this many are run, evenly spread.
MOST_LATER = 24
_LIBRARY = re.compile(r"\.(so(\.[\d.]+)?|pyd|dylib|dll|a)$")


@dataclass(frozen=True)
class Doubt:
    """Why a check did not pass. `instead` is where the real cause lies, if the check has shown that."""

    why: Note
    instead: CommitRange | None = None
    result: Literal["failed", "not-run"] = "failed"
    is_past_the_release: bool = False
    """The result changes back after the newer release, so the reported failure began later than the range."""


def _not_run(why: Note) -> Doubt:
    return Doubt(why, result="not-run")


@dataclass(frozen=True)
class Proof:
    """The commit is named only if nothing is `missing`."""

    flip: Flip
    missing: Check | None = None
    doubt: Doubt | None = None
    picked_as: str | None = None

    @property
    def checks(self) -> dict[Check, CheckResult]:
        """The first check that does not pass ends the proof."""
        passed = takewhile(lambda name: name != self.missing, _CHECKS)
        results: dict[Check, CheckResult] = dict.fromkeys(_CHECKS, "not-run")
        results.update(dict.fromkeys(passed, "passed"))
        return results | ({self.missing: self.doubt.result} if self.missing and self.doubt else {})


def prove(flip: Flip, commits: CommitRange, evidence: Evidence) -> Proof:
    for name, check in _CHECKS.items():
        if doubt := check(flip, commits, evidence):
            return Proof(flip, name, doubt)
    # This comes last, as the traced runs of the checks start cold and have mostly settled it.
    if not evidence.holds_cold(flip.edge):
        return Proof(flip, "flips", Doubt(note("differs-cold")))
    original = _original(flip, commits, evidence)
    return Proof(original, picked_as=flip.commit) if original else Proof(flip)


def _flips(flip: Flip, commits: CommitRange, evidence: Evidence) -> Doubt | None:
    """With and without the commit, all else equal, and with files that really differ."""
    entry, edge = commits.whole[commits.positions[flip.commit]], flip.edge
    before, after = (evidence.chosen(side).changing(commits.package) for side in (edge.before, edge.after))
    alike = before == after or (entry.pin and before.sources == after.sources)
    adjacent = flip.method in ("revert", "graft") or edge.before.commit == entry.parent
    if isinstance(flip, GraftFlip) and not flip.is_controlled:
        return Doubt(note("sides-differ-otherwise", commit=flip.commit))
    if isinstance(flip, GraftFlip) and not (held := flip.grafts.flips_in_surrounding_code(flip)):
        if held is None:
            return _not_run(note("surroundings-untestable", commit=flip.commit))
        return Doubt(note("surroundings-undo-it", commit=flip.commit))
    if not (entry.python or entry.pin or flip.method in ("build", "graft")):
        return Doubt(note("changes-nothing", commit=flip.commit))
    if not (alike and adjacent and confirm(edge.before, edge.after, commits.change, evidence)):
        return Doubt(note("sides-differ-otherwise", commit=flip.commit))
    if isinstance(commits, FunctionRange) and flip.method == "function":
        return _flips_whole(entry, commits, evidence) or _flips_in_surrounding_code(entry, commits, evidence)
    return None


def _flips_whole(part: Entry, commits: FunctionRange, evidence: Evidence) -> Doubt | None:
    """A commit that only moves work out of a function flips that function alone, but not the whole."""
    if not (rest := commits.rest_of(part)):
        return None
    wider = commits.along_with(rest)
    sides = [
        (wider.overlay(part.parent or "", [wheel]), wider.overlay(part.hash, [wheel]))
        for wheel in commits.wheels[::-1]
    ]
    for before, after in (*sides, commits.applied(part.hash)):
        if (result := _flips_between(before, after, commits, evidence)) is not None:
            return None if result else Doubt(note("rest-undoes-it", commit=part.hash), wider)
    return _not_run(note("rest-untestable", commit=part.hash))


def _flips_in_surrounding_code(entry: Entry, commits: FunctionRange, evidence: Evidence) -> Doubt | None:
    """The other executed code, as the commit and its parent have it, does not cancel the flip."""
    around, sides = Surroundings(commits), commits.sides_of(entry.hash)
    if any(map(around.is_set_elsewhere, sides)):
        return Doubt(note("set-elsewhere", commit=entry.hash))
    widenings = list(around.widenings(sides))
    for more in widenings:
        wider = around.including([*more, *commits.rest_of(entry)])
        for wheel in commits.wheels[::-1]:
            before, after = (wider.overlay(each, [wheel]) for each in (entry.parent or "", entry.hash))
            if (result := _flips_between(before, after, commits, evidence)) is not None:
                why = note("surroundings-undo-it", commit=entry.hash)
                return None if result else Doubt(why, commits.along_with(more))
    return _not_run(note("surroundings-untestable", commit=entry.hash)) if widenings else None


def _flips_between(before: Point, after: Point, commits: CommitRange, evidence: Evidence) -> bool | None:
    """None if it cannot be run."""
    for side, expected in zip((before, after), commits.states, strict=True):
        if (state := evidence.check(side, expected)) != expected:
            return None if state == "skip" else False
    return bool(confirm(before, after, commits.change, evidence))


def _is_this_failure(flip: Flip, commits: CommitRange, evidence: Evidence) -> Doubt | None:
    """The judge has ruled out other errors. This rules out the same words with numbers that are not the report's."""
    other = any(each.code == OTHER_NUMBERS for each in evidence.judgements(flip.edge.bad))
    if other and evidence.exactly().state(flip.edge.bad) != "bad":
        return Doubt(note("other-failure-flips", commit=flip.commit))
    return None


def _did_the_work(flip: Flip, commits: CommitRange, evidence: Evidence) -> Doubt | None:
    """The judge has seen that the passing side caught nothing new. It must also have run what failed."""
    if not (why := why_no_work(flip.edge, evidence)):
        return None
    said = note("avoids-the-failure", commit=flip.commit, why=why)
    return _not_run(said) if why == NOT_TRACED else Doubt(said)


def _is_enough(flip: Flip, commits: CommitRange, evidence: Evidence) -> Doubt | None:
    """Where the wheels differ in something that was not swapped, the change flips the other wheel too."""
    package, commit, at = commits.package, flip.commit, commits.positions[flip.commit]

    def flips(before: Point, after: Point) -> bool | None:
        return _flips_between(before, after, commits, evidence)

    if isinstance(flip, GraftFlip):
        return _graft_is_enough(flip, commits)
    is_in_the_wheels = isinstance(commits, FunctionRange) and commits.sets_wheels_apart(commits.whole[at])
    if commit in commits.outside and not (
        is_in_the_wheels or flips(*commits.undone(commit)) or flips(*commits.applied(commit))
    ):
        return Doubt(note("outside-the-wheels", commit=commit))
    if flip.method == "function" and commits.whole[at].native:
        return Doubt(note("changes-native-code", commit=commit))
    older, newer = (wheel.version(package) for wheel in commits.wheels)
    if flip.method == "build" or older == newer:
        return None
    on_newer = evidence.chosen(flip.edge.after).version(package) == newer
    one, two = (commits.environments.untracked(package, wheel) for wheel in commits.wheels)
    differing = {path for path, _ in one.items() ^ two.items()}
    only_libraries = all(_LIBRARY.search(path) for path in differing)
    # The wheel's binaries have the native changes on its side of the commit, which the commit itself never had.
    foreign = any(entry.native for entry in (commits.whole[at + 1 :] if on_newer else commits.whole[:at]))
    if flip.method == "overlay" and (not differing or (only_libraries and not foreign)):
        return None
    other, parent = commits.wheels[not on_newer], commits.whole[at].parent or commit
    facts = {"commit": commit, "here": newer if on_newer else older, "there": other.version(package)}
    if (there := flips(commits.overlay(parent, [other]), commits.overlay(commit, [other]))) is False:
        return Doubt(note("not-enough", **facts))
    if not there and not (alone := flips(*(commits.applied(commit) if on_newer else commits.undone(commit)))):
        if alone is None:
            return _not_run(note("other-wheel-untestable", **facts))
        return Doubt(note("not-enough", **facts))
    # Later commits ran on the newer binaries too, where a native cause could have taken over from this one.
    if (undone := evidence.check(commits.undone(commit)[0], commits.states[0])) == commits.states[1]:
        return Doubt(note("not-needed", commit=commit, version=newer))
    # Where it cannot be undone, the last commit's Python must still show the change on the older binaries.
    last = commits.overlay(commits.whole[-1].hash, commits.wheels[:1])
    if (
        undone == "skip"
        and flip.method == "overlay"
        and evidence.check(last, commits.states[1]) != commits.states[1]
    ):
        why = note("native-may-take-over", commit=commit, version=newer)
        return _not_run(why) if evidence.state(last) == "skip" else Doubt(why)
    if evidence.is_unfinished(commits.undone(commit)[0]):
        return _not_run(note("undoing-unfinished", commit=commit, version=newer))
    return None


def _graft_is_enough(flip: GraftFlip, commits: CommitRange) -> Doubt | None:
    """The wheels differ in all that was not recompiled, so the other one must always flip too."""
    if there := flip.grafts.flip(1 - flip.side, flip.suspect, every_way=flip.side == NEWER):
        return None
    versions = [wheel.version(commits.package) for wheel in commits.wheels]
    facts = {"commit": flip.commit, "here": versions[flip.side], "there": versions[1 - flip.side]}
    if there is None:
        return _not_run(note("other-wheel-untestable", **facts))
    return Doubt(note("not-enough", **facts))


def _later(flip: Flip, commits: CommitRange) -> list[tuple[CommitRange, Sequence[Entry]]]:
    """The commits after the flip, by the range in which each can be tried."""
    outer = commits.outer
    spans = [(commits, commits.after(flip.commit).entries)]
    if outer and commits.whole[-1].hash in outer.positions:
        spans.append((outer, outer.after(commits.whole[-1].hash).entries))
    if beyond := commits.beyond:
        # From a patch release, that range starts on the main branch before the commit that was picked.
        landed = commits.history.describe(flip.commit).picked_from or flip.commit
        spans.append((beyond, (beyond.after(landed) if landed in beyond.positions else beyond).entries))
    return spans


def _graft_lasts(flip: GraftFlip, commits: CommitRange) -> Doubt | None:
    for span, following in _later(flip, commits):
        for commit, state in flip.grafts.later_states(flip, span, following):
            if state == "skip":
                return _not_run(note("rewritten-later", commit=flip.commit, later=commit))
            if state != span.states[1]:
                instead = span.after(commit) if span is commits else span if span is commits.outer else None
                why = note("undone-later", commit=flip.commit, later=commit)
                return Doubt(why, instead, is_past_the_release=span is commits.beyond)
    return None


def _lasts(flip: Flip, commits: CommitRange, evidence: Evidence) -> Doubt | None:
    """No later commit, up to the release that has the change, brings the earlier result back."""
    (earlier, later), outer = commits.states, commits.outer
    # Nightlies go on past the release. One whose own commit is unknown may still have this one as a cherry-pick.
    if outer and commits.history.is_ancestor(flip.commit, outer.old):
        return Doubt(note("outside-the-releases", commit=flip.commit), outer)
    if outer and not commits.history.is_ancestor(flip.commit, outer.commits[-1]):
        without, wheel = outer.undone(flip.commit)
        if outer.exact or evidence.settle(without) != earlier or evidence.state(wheel) != later:
            return Doubt(note("outside-the-releases", commit=flip.commit), outer)
    if isinstance(flip, GraftFlip):
        return _graft_lasts(flip, commits)
    lasts_in = _undoing_lasts_in if flip.method == "revert" else _lasts_in
    for span, following in _later(flip, commits):
        if doubt := lasts_in(span, following, flip, commits, evidence):
            return doubt
    if isinstance(commits, FunctionRange) and flip.method == "function":
        return _is_cancelled_nearby(flip, commits, evidence)
    return _is_worked_around(flip, commits, evidence) if flip.method == "build" else None


def _undoing_lasts_in(
    span: CommitRange, following: Sequence[Entry], flip: Flip, commits: CommitRange, evidence: Evidence
) -> Doubt | None:
    """Undoing it on this wheel did flip the result. But that also works for a change that landed again."""
    entry, earlier = commits.whole[commits.positions[flip.commit]], commits.states[0]
    for each in commits.history.rewriting(entry, following):
        why, without = note("rewritten-later", commit=flip.commit, later=each.hash), span.undone(each.hash)[0]
        if span is not commits or (state := evidence.check(without, earlier)) == "skip":
            return _not_run(why)
        if state == earlier:
            return Doubt(why)
    return None


def _lasts_in(
    span: CommitRange, following: Sequence[Entry], flip: Flip, commits: CommitRange, evidence: Evidence
) -> Doubt | None:
    entry, (earlier, later) = commits.whole[commits.positions[flip.commit]], commits.states
    first = evidence.chosen(flip.edge.after).changing(commits.package)
    if any(each.paths & entry.paths for each in following):
        entry = _as_used(entry, flip.edge, evidence)
    rewrites = {each.hash for each in commits.history.rewriting(entry, following)}
    looks_nearby = flip.method == commits.method and span is not commits.beyond
    if (nearby := _touching(entry, following, flip.edge, evidence) if looks_nearby else []) is None:
        return _not_run(note("later-unknown", commit=flip.commit))
    tried = [at for at, each in enumerate(following) if each.hash in rewrites or each.hash in nearby]
    for at, end in pairwise([*tried, len(following)]):
        # Up to the next such commit the result should be the same, so the last before it can stand in.
        for commit in dict.fromkeys((following[at].hash, following[end - 1].hash)):
            point = (
                span.build(commit)
                if flip.method == "build"
                else span.overlay(commit, [first, *span.wheels[::-1]])
            )
            runs = flip.method != "build" or affords(point, commits.environments, evidence.emit)
            if (state := evidence.check(point, later) if runs else "skip") != "skip":
                break
        if state == earlier:
            instead = span.after(commit) if span is commits else span if span is commits.outer else None
            why = note("undone-later", commit=flip.commit, later=commit)
            return Doubt(why, instead, is_past_the_release=span is commits.beyond)
        if state == "skip" and following[at].hash in rewrites:
            return _not_run(note("rewritten-later", commit=flip.commit, later=following[at].hash))
        # A commit that is broken in another way was seen not to bring the earlier result back.
        if state == "skip" and evidence.is_unfinished(point):
            return _not_run(note("later-untestable", commit=flip.commit, later=commit))
    return None


def _is_cancelled_nearby(flip: Flip, commits: FunctionRange, evidence: Evidence) -> Doubt | None:
    """A later commit may bring the earlier result back for a while, from a function that was not swapped."""
    around, (earlier, later) = Surroundings(commits), commits.states
    following = {each.hash for each in commits.after(flip.commit).entries}
    for commit in around.later([each for each in commits.plain.whole if each.hash in following]):
        for more in around.widenings(commits.sides_of(commit)[1:]):
            state = evidence.check(around.including(more).overlay(commit, commits.wheels[::-1]), later)
            if state == earlier:
                why = note("undone-later", commit=flip.commit, later=commit)
                return Doubt(why, commits.along_with(more).after(commit))
            if state == later:
                break
        else:
            return _not_run(note("later-untestable", commit=flip.commit, later=commit))
    return None


def _is_worked_around(flip: Flip, commits: CommitRange, evidence: Evidence) -> Doubt | None:
    """Python may undo a native change for a while. The newer wheel has that change, so overlays can show it."""
    entry, (earlier, later) = commits.whole[commits.positions[flip.commit]], commits.states
    if (nearby := _touching(entry, commits.after(flip.commit).entries, flip.edge, evidence)) is None:
        return _not_run(note("later-unknown", commit=flip.commit))
    for commit in nearby:
        if (state := evidence.check(point := commits.overlay(commit, commits.wheels[1:]), later)) == earlier:
            instead = replace(commits.after(commit), native_only=False)
            return Doubt(note("undone-later", commit=flip.commit, later=commit), instead)
        if state == "skip" and evidence.is_unfinished(point):
            return _not_run(note("later-untestable", commit=flip.commit, later=commit))
    return None


def _is_no_carrier(flip: Flip, commits: CommitRange, evidence: Evidence) -> Doubt | None:
    """A merge is the cause only if each branch that it joins still had the earlier result."""
    entry = commits.whole[commits.positions[flip.commit]]
    for parent in entry.merged:
        if flip.method == "graft":
            return Doubt(note("merge", commit=flip.commit), commits.through(entry, parent))
        wheels = [evidence.chosen(flip.edge.after).changing(commits.package), *commits.wheels[::-1]]
        point = commits.build(parent) if flip.method == "build" else commits.overlay(parent, wheels)
        runs = flip.method != "build" or affords(point, commits.environments, evidence.emit)
        if (state := evidence.check(point, commits.states[1]) if runs else "skip") != commits.states[0]:
            why = note("merge", commit=flip.commit)
            return _not_run(why) if state == "skip" else Doubt(why, commits.through(entry, parent))
    return None


def _original(flip: Flip, commits: CommitRange, evidence: Evidence) -> Flip | None:
    """A cherry-pick gives way to its original, if that flips the result against its own parent too."""
    original = commits.history.describe(flip.commit).picked_from
    if flip.method == "build" or not original or not (parent := commits.history.parent(original)):
        return None
    if isinstance(flip, GraftFlip):
        suspect = flip.grafts.as_suspect(commits.history.step(parent, original), flip.suspect)
        grafted = flip.grafts.flip(OLDER, suspect) and flip.grafts.flip(NEWER, suspect)
        if (
            not grafted
            or _is_this_failure(grafted, commits, evidence)
            or _did_the_work(grafted, commits, evidence)
        ):
            return None
        return grafted
    for wheel in commits.wheels[::-1]:
        sides = commits.overlay(parent, [wheel]), commits.overlay(original, [wheel])
        if edge := flip_in_one_environment(*sides, commits.change, evidence):
            traced = Flip(original, commits.method, edge)
            doubt = _is_this_failure(traced, commits, evidence) or _did_the_work(traced, commits, evidence)
            return None if doubt else traced
    return None


def _as_used(entry: Entry, edge: Edge, evidence: Evidence) -> Entry:
    """Less the modules that neither side imports, which cannot bear on the result."""
    if entry.native or not all(evidence.traced(side).run.imported for side in (edge.bad, edge.good)):
        return entry
    imported = {path for side in (edge.bad, edge.good) for path in evidence.traced(side).run.imported}
    return entry.but(
        paths=frozenset(path for path in entry.paths if path in imported or not path.endswith(".py"))
    )


def _touching(entry: Entry, following: Sequence[Entry], edge: Edge, evidence: Evidence) -> list[str] | None:
    """The later commits that change the entry's files, or files that the failure executes. None if those are unknown."""
    if not any(each.python for each in following):
        return []
    if not (trace := evidence.trace(edge.bad)):
        return None
    paths = entry.paths | {path for path, _ in trace.functions}
    found = [each.hash for each in following if each.python and each.paths & paths]
    return found[:: -(-len(found) // MOST_LATER) or 1]


# Those that can send the search elsewhere come first, so that no run is spent on the wrong commit.
_CHECKS: dict[Check, Callable[[Flip, CommitRange, Evidence], Doubt | None]] = {
    "flips": _flips,
    "not-a-carrier": _is_no_carrier,
    "lasts": _lasts,
    "same-failure": _is_this_failure,
    "did-the-work": _did_the_work,
    "enough": _is_enough,
}
