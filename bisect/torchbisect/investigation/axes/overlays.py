"""Commits without a compiler: each one's Python files in place of a wheel's."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from itertools import pairwise

from torchbisect.core.probe import Candidate
from torchbisect.investigation.axes import Axis, bisect
from torchbisect.investigation.axes.commits import CommitRange, Flip, flip_in_one_environment
from torchbisect.investigation.points import Edge, Point, fixed_point
from torchbisect.investigation.runs import Evidence
from torchbisect.search import Ask

MOST_SKIPS_BETWEEN_WHEELS = 6
# Across this many native commits, Python files seldom fit either wheel's binaries.
MANY_NATIVE = 200


class NoFlip(Enum):
    ALIKE = auto()
    """Both ends behave the same: the cause is in what this method leaves alone, or outside the range."""
    UNDECIDED = auto()


class _NoCommonWheel(Exception):
    pass


def search_overlays(
    commits: CommitRange, evidence: Evidence, on_range: Callable[[CommitRange], None]
) -> Flip | CommitRange | NoFlip:
    """A commit that flips the result, or a smaller range whose inside cannot be tested."""
    possible = [entry.python or entry.pin for entry in commits.entries]
    wheels = _usable_wheels(commits, evidence) if any(possible) else NoFlip.ALIKE
    if isinstance(wheels, NoFlip):
        return wheels
    points = [commits.overlay(commit, wheels) for commit in commits.commits]
    asked = {0, len(points) - 1}

    def watch(ask: Ask) -> None:
        if _is_between_wheels([points[index] for index in sorted(asked)], evidence):
            raise _NoCommonWheel
        asked.update(ask.indices)
        ends = points[ask.before], points[ask.after]
        if _on_one_wheel(*ends, evidence):
            on_range(commits.within(ends[0].label, ends[1].label))

    try:
        found = bisect(Axis(points, commits.change, commits.priors(possible)), evidence, watch)
    except _NoCommonWheel:
        return NoFlip.UNDECIDED
    if not isinstance(found, Edge):
        return NoFlip.ALIKE if found.why in ("both-good", "both-bad") else NoFlip.UNDECIDED
    # Across two wheels, the difference might be the binaries' and not the commit's.
    for wheel in wheels:
        before, after = (commits.overlay(point.label, [wheel]) for point in (found.before, found.after))
        if edge := flip_in_one_environment(before, after, commits.change, evidence):
            return (
                commits.within(before.label, after.label)
                if found.untestable
                else Flip(after.label, commits.method, edge)
            )
    return NoFlip.UNDECIDED


def wheels_differ_in_python(commits: CommitRange, evidence: Evidence) -> bool:
    """Whether one wheel's Python files carry its behaviour over to the other's binaries."""
    for side, expected in enumerate(commits.states):
        lender = commits.wheels[side].version(commits.package)
        mixed = commits.wheels[1 - side].changing(commits.package, via="overlay", python_from=lender)
        if (state := evidence.check(fixed_point(mixed, commits.package), expected)) != "skip":
            return state == expected
    return False


def _usable_wheels(commits: CommitRange, evidence: Evidence) -> Sequence[Candidate] | NoFlip:
    """The better first. The newer has every operator that the commits may call."""
    ends, alike = (commits.old, commits.commits[-1]), False
    if sum(entry.native for entry in commits.entries) > MANY_NATIVE:
        trial = commits.overlay(commits.old, commits.wheels[1:])
        if evidence.settle(trial.only(trial.choices[0])) == "skip":
            return NoFlip.UNDECIDED
    for own in (1, 0):
        wheels, other = list(dict.fromkeys((commits.wheels[own], commits.wheels[1 - own]))), 1 - own
        far = evidence.check(commits.overlay(ends[other], wheels[:1]), commits.states[other])
        if far == "skip":
            continue
        near = evidence.check(commits.overlay(ends[own], wheels[:1]), commits.states[own])
        if (far, near) == (commits.states[other], commits.states[own]):
            return wheels[:1] if alike else wheels
        # A second, native cause in this wheel would hide a Python one, which the other wheel still shows.
        alike = alike or near != "skip"
    if alike:
        return NoFlip.ALIKE
    # Neither wheel runs the far end, but between them they may still cover the range.
    middle = commits.overlay(commits.commits[len(commits.commits) // 2], commits.wheels[::-1])
    return NoFlip.UNDECIDED if evidence.settle(middle) == "skip" else commits.wheels[::-1]


def _on_one_wheel(one: Point, other: Point, evidence: Evidence) -> bool:
    return evidence.chosen(one).version(one.package) == evidence.chosen(other).version(one.package)


def _is_between_wheels(tried: Sequence[Point], evidence: Evidence) -> bool:
    """Whether the result flips only where the wheel does, across commits that run on neither.

    Finding that gap's edges would take dozens of probes and prove nothing.
    """
    states = [evidence.state(point) for point in tried]
    ran = [at for at, state in enumerate(states) if state in ("good", "bad")]
    flips = [(one, other) for one, other in pairwise(ran) if states[one] != states[other]]
    return bool(flips) and all(
        states[one:other].count("skip") >= MOST_SKIPS_BETWEEN_WHEELS
        and not _on_one_wheel(tried[one], tried[other], evidence)
        for one, other in flips
    )
