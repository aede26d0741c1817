"""Commits without a compiler: each one's Python files in place of a wheel's."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import ClassVar

from torchbisect.core.probe import Candidate
from torchbisect.investigation.axes import Axis, bisect
from torchbisect.investigation.axes.commits import CommitRange, flip_in_one_environment
from torchbisect.investigation.events import Method, Note, note
from torchbisect.investigation.methods.checkout import CheckoutFlip
from torchbisect.investigation.methods.flip import Doubt, Flip, NoFlip, OnRange, not_run
from torchbisect.investigation.points import Edge, Point, fixed_point
from torchbisect.investigation.runs import Runs
from torchbisect.pycode.functions import compare
from torchbisect.search import Ask
from torchbisect.verdict import CodeChange

MOST_SKIPS_BETWEEN_WHEELS = 6
# Across this many native commits, Python files seldom fit either wheel's binaries.
MANY_NATIVE = 200
_LIBRARY = re.compile(r"\.(so(\.[\d.]+)?|pyd|dylib|dll|a)$")


class OverlayFlip(CheckoutFlip):
    method: ClassVar[Method] = "overlay"
    swaps_every_file: ClassVar[bool] = True
    against_parent: ClassVar[bool] = True

    def check_flips(self) -> Doubt | None:
        if not (self.entry.python or self.entry.pin):
            return Doubt(note("changes-nothing", commit=self.commit))
        return self.check_all_else_equal(against_parent=self.against_parent)

    def check_enough(self) -> Doubt | None:
        return super().check_enough() or self.check_other_wheel()

    def check_other_wheel(self) -> Doubt | None:
        commits, commit, package = self.commits, self.commit, self.commits.package
        older, newer = (wheel.version(package) for wheel in commits.wheels)
        on_newer = self.runs.chosen(self.edge.after).version(package) == newer
        if older == newer or self._swaps_all_that_differs(on_newer=on_newer):
            return None
        other, parent = commits.wheels[not on_newer], self.entry.parent or commit
        facts = {"commit": commit, "here": newer if on_newer else older, "there": other.version(package)}
        there = self.flips_between(commits.overlay(parent, [other]), commits.overlay(commit, [other]))
        if there is None:
            there = self.flips_between(*(commits.applied(commit) if on_newer else commits.undone(commit)))
        if there is None:
            return not_run(note("other-wheel-untestable", **facts))
        return self._check_needed(newer) if there else Doubt(note("not-enough", **facts))

    def of_original(self, original: str, parent: str) -> Flip | None:
        commits = self.commits
        for wheel in commits.wheels[::-1]:
            sides = commits.overlay(parent, [wheel]), commits.overlay(original, [wheel])
            if edge := flip_in_one_environment(*sides, commits.change, self.runs):
                return replace(self, commit=original, edge=edge)
        return None

    def changes(self) -> tuple[CodeChange, ...]:
        if not (trace := self.runs.traced(self.edge.bad).run.trace):
            return ()
        old, new = self.commits.sides_of(self.commit)
        failing = new if self.commits.change == "regression" else old
        return compare.changes(sorted(compare.executed(trace, failing)), old, new)

    def notes(self) -> list[Note]:
        package = self.commits.package
        name = f"{package} {self.runs.chosen(self.edge.after).version(package)}"
        return [note("binaries", name=name)] if self.swaps_every_file else []

    def _swaps_all_that_differs(self, *, on_newer: bool) -> bool:
        if not self.swaps_every_file:
            return False
        commits, at = self.commits, self.commits.positions[self.commit]
        one, two = (commits.environments.untracked(commits.package, wheel) for wheel in commits.wheels)
        differing = {path for path, _ in one.items() ^ two.items()}
        only_libraries = all(_LIBRARY.search(path) for path in differing)
        # The wheel's binaries have the native changes on its side of the commit, which the commit itself never had.
        foreign = any(entry.native for entry in (commits.whole[at + 1 :] if on_newer else commits.whole[:at]))
        return not differing or (only_libraries and not foreign)

    def _check_needed(self, newer: str) -> Doubt | None:
        """Later commits ran on the newer binaries too, where a native cause could have taken over from this one."""
        commits, runs, (earlier, later) = self.commits, self.runs, self.commits.states
        without = commits.undone(self.commit)[0]
        facts = {"commit": self.commit, "version": newer}
        if (undone := runs.check(without, earlier)) == later:
            return Doubt(note("not-needed", **facts))
        # Where it cannot be undone, the last commit's Python must still show the change on the older binaries.
        last = commits.overlay(commits.whole[-1].hash, commits.wheels[:1])
        if undone == "skip" and self.swaps_every_file and runs.check(last, later) != later:
            why = note("native-may-take-over", **facts)
            return not_run(why) if runs.state(last) == "skip" else Doubt(why)
        return not_run(note("undoing-unfinished", **facts)) if runs.is_unfinished(without) else None


class _NoCommonWheel(Exception):
    pass


def search_overlays(
    commits: CommitRange, runs: Runs, on_range: OnRange, kind: type[OverlayFlip] = OverlayFlip
) -> Flip | CommitRange | NoFlip:
    """A commit that flips the result, or a smaller range whose inside cannot be tested."""
    possible = [entry.python or entry.pin for entry in commits.entries]
    wheels = _usable_wheels(commits, runs) if any(possible) else NoFlip.ALIKE
    if isinstance(wheels, NoFlip):
        return wheels
    points = [commits.overlay(commit, wheels) for commit in commits.commits]
    asked = {0, len(points) - 1}

    def watch(ask: Ask) -> None:
        if _is_between_wheels([points[index] for index in sorted(asked)], runs):
            raise _NoCommonWheel
        asked.update(ask.indices)
        ends = points[ask.before], points[ask.after]
        if _on_one_wheel(*ends, runs) and not _has_native_cause(commits, runs):
            on_range(commits.within(ends[0].label, ends[1].label))

    try:
        found = bisect(Axis(points, commits.change, commits.priors(possible)), runs, watch)
    except _NoCommonWheel:
        return NoFlip.UNDECIDED
    if not isinstance(found, Edge):
        return NoFlip.ALIKE if found.why in ("both-good", "both-bad") else NoFlip.UNDECIDED
    # Across two wheels, the difference might be the binaries' and not the commit's.
    for wheel in wheels:
        before, after = (commits.overlay(point.label, [wheel]) for point in (found.before, found.after))
        if edge := flip_in_one_environment(before, after, commits.change, runs):
            if not found.untestable:
                return kind(after.label, edge, commits, runs)
            if not _has_native_cause(commits, runs):
                return commits.within(before.label, after.label)
    return NoFlip.UNDECIDED


def wheels_differ_in_python(commits: CommitRange, runs: Runs) -> bool:
    """Whether one wheel's Python files carry its behaviour over to the other's binaries."""
    for side, expected in enumerate(commits.states):
        lender = commits.wheels[side].version(commits.package)
        mixed = commits.wheels[1 - side].changing(commits.package, via="overlay", python_from=lender)
        if (state := runs.check(fixed_point(mixed, commits.package), expected)) != "skip":
            return state == expected
    return False


def _usable_wheels(commits: CommitRange, runs: Runs) -> Sequence[Candidate] | NoFlip:
    """The better first. The newer has every operator that the commits may call."""
    ends, alike = (commits.old, commits.commits[-1]), False
    if sum(entry.native for entry in commits.entries) > MANY_NATIVE:
        trial = commits.overlay(commits.old, commits.wheels[1:])
        if runs.settle(trial.only(trial.choices[0])) == "skip":
            return NoFlip.UNDECIDED
    for own in (1, 0):
        wheels, other = list(dict.fromkeys((commits.wheels[own], commits.wheels[1 - own]))), 1 - own
        far = runs.check(commits.overlay(ends[other], wheels[:1]), commits.states[other])
        if far == "skip":
            continue
        near = runs.check(commits.overlay(ends[own], wheels[:1]), commits.states[own])
        if (far, near) == (commits.states[other], commits.states[own]):
            return wheels[:1] if alike else wheels
        # A second, native cause in this wheel would hide a Python one, which the other wheel still shows.
        alike = alike or near != "skip"
    if alike:
        return NoFlip.ALIKE
    # Neither wheel runs the far end, but between them they may still cover the range.
    middle = commits.overlay(commits.commits[len(commits.commits) // 2], commits.wheels[::-1])
    return NoFlip.UNDECIDED if runs.settle(middle) == "skip" else commits.wheels[::-1]


def _has_native_cause(commits: CommitRange, runs: Runs) -> bool:
    """Whether the newer binaries were seen to show the change by themselves. It may then predate any Python cause."""
    return runs.state(commits.overlay(commits.old, commits.wheels[1:])) == commits.states[1]


def _on_one_wheel(one: Point, other: Point, runs: Runs) -> bool:
    return runs.chosen(one).version(one.package) == runs.chosen(other).version(one.package)


def _is_between_wheels(tried: Sequence[Point], runs: Runs) -> bool:
    """Whether the result flips only where the wheel does, across commits that run on neither.

    Finding that gap's edges would take dozens of probes and prove nothing.
    """
    states = [runs.state(point) for point in tried]
    ran = [at for at, state in enumerate(states) if state in ("good", "bad")]
    flips = [(one, other) for one, other in pairwise(ran) if states[one] != states[other]]
    return bool(flips) and all(
        states[one:other].count("skip") >= MOST_SKIPS_BETWEEN_WHEELS
        and not _on_one_wheel(tried[one], tried[other], runs)
        for one, other in flips
    )
