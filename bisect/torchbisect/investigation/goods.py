"""The versions that are said to work. A flag that is wrong is an error; a claim in the text is dropped."""

from collections.abc import Sequence
from dataclasses import replace

from torchbisect.errors import BadInput
from torchbisect.investigation.ahead import after_the_report
from torchbisect.investigation.locate import built, find_release, locate, stand_ins
from torchbisect.investigation.points import Point
from torchbisect.investigation.reproduce import Anchor, paired_with
from torchbisect.judge.printed import Prints


def named_goods(anchor: Anchor) -> list[Point]:
    lead = anchor.lead
    case, package = lead.case, lead.subject.package
    points = []
    for named in lead.subject.good:
        if named.flagged:
            point = locate(case, lead.track, named.text)
            if point == anchor.point:
                raise BadInput(
                    f"--good {named.text} is the version that fails, so there is nothing to bisect."
                )
            points.append(
                _on_the_older_wheel(point) if point.commit and _is_older(point, anchor.point) else point
            )
        elif (release := find_release(case, package, named.text)) and release.pythons:
            points.append(lead.track.point(release))
        else:
            case.notebook.note(
                f"{package} {named.text} is said to work but cannot be had, so the nearest releases were tried."
            )
            points += map(lead.track.point, stand_ins(case, package, named.text))
    if not points and (named_companion := lead.subject.good_companion):
        companion = case.catalog.profiles[package].companion or ""
        points += map(lead.track.point, filter(None, [paired_with(lead, {companion: named_companion.text})]))
    return [point for point in points if point != anchor.point]


def check_goods(anchor: Anchor, goods: Sequence[Point]) -> list[Point]:
    """Those that do pass."""
    case = anchor.lead.case
    flagged = any(named.flagged for named in anchor.lead.subject.good)
    signature = case.lab.signature
    only_prints = isinstance(signature, Prints) and not signature.is_stated
    does = "ends normally and prints" if only_prints else "fails"
    passing, then = [], after_the_report(anchor.lead, anchor.point)
    for point in goods:
        # Borrowed binaries may be what fails, so a commit gets its own before it is disbelieved.
        if case.settle(point, then=then) != "good" and point.commit:
            point = built(case, point) or point
        # Whoever saw it work did not have today's pins.
        if case.settle(point) == "bad" and (dated := case.dated(point)) and case.settle(dated) == "good":
            point = point.only(dated.choices[0])
        state = case.settle(point)
        if state == "bad" and case.survey.is_flaky:
            passing.append(point)  # One failure of a flaky repro settles nothing: the search will.
        elif state == "good":
            passing.append(point)
        elif state == "bad" and flagged:
            raise BadInput(
                f"--good {point.label} {does} just as {anchor.point.label} does, so there is nothing to bisect."
            )
        elif state == "bad":
            case.notebook.note(
                f"{point.name} is said to work, but it {'prints the same' if only_prints else 'fails too'}."
            )
        else:
            case.notebook.note(
                f"{point.name} is said to work, but could not be tested: {case.survey.why_skipped(point).reason}."
            )
    return passing


def _is_older(one: Point, other: Point) -> bool:
    days = [point.release.day for point in (one, other) if point.release and point.release.day]
    return len(days) == 2 and days[0] <= days[1]


def _on_the_older_wheel(point: Point) -> Point:
    first = point.choices[0].source(point.package)
    return replace(
        point,
        make_choices=lambda: sorted(point.choices, key=lambda each: each.source(point.package) == first),
    )
