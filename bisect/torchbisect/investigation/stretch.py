"""The unbroken bad stretch that holds the report: where it begins, where it ends, and who is to blame."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchbisect.investigation.blame import Crossing, Culprit, blame, blame_dependencies
from torchbisect.investigation.case import Case
from torchbisect.investigation.goods import check_goods
from torchbisect.investigation.points import Direction, Edge, Point
from torchbisect.investigation.releases import Reach, line_of, look_outward, try_newest
from torchbisect.investigation.reproduce import Anchor
from torchbisect.judge.measured import Measures
from torchbisect.judge.printed import Prints
from torchbisect.verdict import Finding


def find_stretch(anchor: Anchor, line: Sequence[Point], goods: Sequence[Point]) -> Iterator[Culprit]:
    case = anchor.lead.case
    if not case.options.only_range:
        case.notebook.enter("newest")
        try_newest(case, line, then=[*goods, *line[: line.index(anchor.point)][-1:]])
    case.notebook.enter("releases")
    yield from _both_ends(anchor, check_goods(anchor, goods))
    if not case.options.only_range:
        case.notebook.enter("newest")
        try_newest(case, line, carefully=True)


def _both_ends(anchor: Anchor, goods: Sequence[Point]) -> Iterator[Culprit]:
    case, track = anchor.lead.case, anchor.lead.track
    line = line_of(case, track, [anchor.point, *goods])
    at = line.index(anchor.point)
    by_pins = _blame_pins(case, anchor.point)
    yield from by_pins
    ways: dict[Direction, list[Point]] = {"regression": line[at::-1], "fixed": line[at:]}
    for change, way in sorted(ways.items(), key=lambda each: not set(goods) & set(each[1])):
        good = next((point for point in way if point in goods), None)
        if not good and ((goods and case.options.only_range) or (by_pins and change == "regression")):
            continue
        case.notebook.enter("releases")
        found = _look(anchor, way, change, good)
        if isinstance(found, Edge):
            case.notebook.enter("blame")
            yield from blame(case, _between_releases(case, found, line), track)
        elif change == "regression" and (older_pins := _blame_pins(case, found.last)):
            yield from older_pins
        elif change == "regression" and not good and (finding := _never_worked(case, found)):
            case.notebook.write(
                only_a_change=case.notebook.sheet.only_a_change and bool(case.notebook.findings)
            )
            case.notebook.add(finding)
        else:
            _write_reach(case, change, found)


def _look(anchor: Anchor, way: Sequence[Point], change: Direction, good: Point | None) -> Edge | Reach:
    case, subject = anchor.lead.case, anchor.lead.subject
    if not good:
        return look_outward(case, way, change)
    # Dates cannot order a release against two commits, as it comes from a branch.
    way = [anchor.point, good] if good.commit and anchor.point.commit else way[: way.index(good) + 1]
    # Between two flags the range is the user's. Otherwise the boundary nearest the report is wanted.
    return look_outward(case, way, change, gallop=not subject.is_between_flags)


def _blame_pins(case: Case, point: Point) -> list[Culprit]:
    """The reporter's pins may be the whole cause: does it pass with the dependencies of its own day?"""
    dated = case.dated(point)
    if not dated or case.settle(dated) != "good":
        return []
    case.notebook.enter("blame")
    edge = Edge("regression", dated, point)
    return blame_dependencies(Crossing(case, edge, case.survey.chosen(dated), case.survey.chosen(point)))


def _between_releases(case: Case, edge: Edge, line: Sequence[Point]) -> Edge:
    """An end that is a nightly or a commit gives way to the next release outward, if that behaves alike."""

    def released(point: Point, step: int, state: str) -> Point:
        at = line.index(point) + step
        if point.kind == "release" or not 0 <= at < len(line):
            return point
        return line[at] if case.survey.state(line[at]) == state else point

    before, after = released(edge.before, -1, edge.states[0]), released(edge.after, 1, edge.states[1])
    return replace(edge, before=before, after=after) if before.kind == after.kind == "release" else edge


def _never_worked(case: Case, reach: Reach) -> Finding | None:
    signature, first = case.lab.signature, reach.last.label
    # Output that nobody quoted as wrong, or a time that nothing beats, is not a thing that never worked.
    if isinstance(signature, Measures) or (isinstance(signature, Prints) and not signature.is_stated):
        return None
    absent = case.survey.why_skipped(reach.beyond).absent if reach.beyond else None
    if reach.noisy or reach.last.kind != "release" or (reach.beyond and not absent):
        return None
    since = f"{absent} appeared in {first}" if absent else f"{first} is the oldest release that can be had"
    return Finding(
        package=reach.last.package,
        change="never-worked",
        releases=(None, first),
        between=(None, first),
        notes=(f"{since}, and it already fails there.",),
    )


def _write_reach(case: Case, change: Direction, reach: Reach) -> None:
    notebook = case.notebook
    if reach.noisy:
        notebook.conclude("inconclusive", "The results were too noisy to place a boundary.")
        notebook.note(f"Runs did not settle where it {'began' if change == 'regression' else 'ended'}.")
        return
    if not notebook.sheet.reason:
        notebook.conclude("inconclusive", "No version that could be tested passes.")
    if reach.beyond:
        far = "as far back as" if change == "regression" else "up to"
        why = case.survey.why_skipped(reach.beyond).reason
        notebook.note(f"It fails {far} {reach.last.name}. {reach.beyond.label} could not be tested: {why}.")
