"""Commits without a compiler: their Python files laid over a wheel."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from torchbisect.investigation.commits.proof import Proof, reaches_the_failure
from torchbisect.investigation.commits.span import Span, between
from torchbisect.investigation.narrow import confirm, narrow
from torchbisect.investigation.points import Edge, Point, fixed_point
from torchbisect.investigation.recipes import forcing
from torchbisect.probe import Candidate, Source
from torchbisect.search import Ask

Failure = Literal["alike", "cannot-run", "unproved"]
MOST_SKIPS_BETWEEN_WHEELS = 6


class _NoCommonWheel(Exception):
    pass


@dataclass(frozen=True)
class Narrowed:
    """The change lies in this smaller span, but no one commit was proved."""

    span: Span
    note: str
    suspect: str | None = None


def search_overlays(span: Span) -> Proof | Narrowed | Failure:
    """`alike` when both ends behave the same on one wheel's binaries: the cause is native, or lies outside."""
    possible = [entry.python or entry.pin for entry in span.entries]
    if not any(possible):
        return "alike"
    bases = _usable_bases(span)
    if isinstance(bases, str):
        return bases
    points = [overlay(span, commit, bases) for commit in span.commits]
    asked = {0, len(points) - 1}

    def watch_gap(ask: Ask) -> None:
        if _is_between_wheels(span, [points[index] for index in sorted(asked)]):
            raise _NoCommonWheel
        asked.update(ask.indices)

    try:
        found = narrow(span.case, points, span.edge.change, priors=span.priors(possible), on_step=watch_gap)
    except _NoCommonWheel:
        return "cannot-run"
    if not isinstance(found, Edge):
        return "alike" if found.why in ("both-good", "both-bad") else "unproved"
    # Across two wheels, the difference might be the binaries' and not the commit's.
    for base in bases:
        ends = [overlay(span, point.label, [base]) for point in (found.before, found.after)]
        if edge := _confirmed(span, ends):
            return _conclude(span, edge, base)
    return "unproved"


def wheels_differ_in_python(span: Span) -> bool:
    """Whether one wheel's Python files carry its behaviour over to the other's binaries."""
    older, newer = span.bases
    for side, (base, lender) in enumerate(((newer, older), (older, newer))):
        version = _version(span, lender)
        source = Source(
            package=span.package, version=_version(span, base), via="overlay", python_from=version
        )
        point = fixed_point(span.package, f"{version}'s Python files", base.using(source))
        state = span.case.check(point, span.edge.states[side])
        if state != "skip":
            return state == span.edge.states[side]
    return False


def overlay(span: Span, commit: str, bases: Sequence[Candidate]) -> Point:
    def choices() -> list[Candidate]:
        laid = [_laid(span, commit, base) for base in bases]
        return [*laid, *(candidate.but(as_of=span.history.day(commit)) for candidate in laid)]

    return Point(span.package, commit, choices, commit=commit)


def _laid(span: Span, commit: str, base: Candidate) -> Candidate:
    version = _version(span, base)
    candidate = base.using(Source(package=span.package, version=version, via="overlay", commit=commit))
    if not span.changes_pins:
        return candidate
    installed = span.case.workshop.planner.plan(base).versions
    return forcing(
        candidate, {name: pin for name, pin in span.history.pins(commit).items() if name in installed}
    )


def _version(span: Span, base: Candidate) -> str:
    source = base.source(span.package)
    assert source
    return source.version


def _usable_bases(span: Span) -> Sequence[Candidate] | Failure:
    """The wheels to lay commits over, the better first. The newer has every operator that they may call."""
    older, newer = span.bases
    expected = dict(zip((span.old, span.new), span.edge.states, strict=True))
    for bases in ((newer, older), (older, newer)):
        own, far = (span.new, span.old) if bases[0] is newer else (span.old, span.new)
        states = {far: span.case.check(overlay(span, far, bases[:1]), expected[far])}
        if states[far] == "skip":
            continue
        states[own] = span.case.check(overlay(span, own, bases[:1]), expected[own])
        if states == expected:
            return list(dict.fromkeys(bases))
        if states[own] != "skip":
            return "alike"
    # Neither wheel runs the far end, but between them they may still cover the range.
    middle = overlay(span, span.commits[len(span.commits) // 2], (newer, older))
    return "cannot-run" if span.case.settle(middle) == "skip" else (newer, older)


def _is_between_wheels(span: Span, tried: Sequence[Point]) -> bool:
    """Whether the result flips only where the wheel does, across commits that run on neither.

    Finding that gap's edges would take dozens of probes and prove nothing.
    """
    survey = span.case.survey
    states = [survey.state(point) for point in tried]
    ran = [at for at, state in enumerate(states) if state in ("good", "bad")]
    flips = [(one, other) for one, other in pairwise(ran) if states[one] != states[other]]
    return bool(flips) and all(
        states[one:other].count("skip") >= MOST_SKIPS_BETWEEN_WHEELS
        and len({_version(span, survey.chosen(tried[at])) for at in (one, other)}) == 2
        for one, other in flips
    )


def _confirmed(span: Span, ends: Sequence[Point]) -> Edge | None:
    """The two commits' results in one and the same environment."""
    case = span.case
    if any(case.settle(end) == "skip" for end in ends):
        return None
    for as_of in dict.fromkeys(case.survey.chosen(end).as_of for end in reversed(ends)):
        alike = [
            fixed_point(span.package, end.label, end.choices[0].but(as_of=as_of), commit=end.commit)
            for end in ends
        ]
        if edge := confirm(case, alike[0], alike[1], span.edge.change):
            return edge
    return None


def _conclude(span: Span, edge: Edge, base: Candidate) -> Proof | Narrowed:
    case, commits = span.case, span.commits
    first, last = commits.index(edge.before.label), commits.index(edge.after.label)
    narrower = span.within(edge.before.label, edge.after.label)
    if last - first > 1:
        return Narrowed(narrower, f"{between(last - first - 1)} could not be tested as overlays.")
    version, commit = _version(span, base), edge.after.label
    if not reaches_the_failure(case, edge):
        return Narrowed(
            narrower,
            f"The result flips at {commit[:7]}, but the side that passes never runs the code that failed.",
        )
    # The wheel's binaries hold native changes that the commit never saw, and one of those may be the cause.
    older, newer = span.bases
    foreign = span.entries[last:] if base == newer else span.entries[: last - 1]
    if older != newer and any(entry.native for entry in foreign):
        other = older if base == newer else newer
        side = 1 if base == newer else 0
        if (
            case.check(overlay(span, commits[first + side], [other]), edge.states[side])
            == edge.states[1 - side]
        ):
            note = f"The result flips at {commit[:7]} on the binaries of {version}, not of {_version(span, other)}."
            return Narrowed(span, note, commit)
    return Proof(commit, "overlay", edge, f"Both sides ran on the binaries of {span.package} {version}.")
