"""The order of the stages once the failure has been reproduced."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchbisect.errors import BadInput
from torchbisect.investigation.backends import name_backend
from torchbisect.investigation.blame import Crossing, Culprit, blame, blame_dependencies
from torchbisect.investigation.calibrate import calibrate_measure, calibrate_output
from torchbisect.investigation.case import Case
from torchbisect.investigation.commits import search_commits
from torchbisect.investigation.goods import check_goods, named_goods
from torchbisect.investigation.narrow import measured_step
from torchbisect.investigation.nightlies import search_nightlies
from torchbisect.investigation.notebook import Page
from torchbisect.investigation.points import Direction, Edge, Point, fixed_point
from torchbisect.investigation.releases import Reach, line_of, look_outward, try_newest
from torchbisect.investigation.reproduce import Anchor
from torchbisect.investigation.unsupported import hold_each_side, unsupported_pair
from torchbisect.judge.measured import Measures
from torchbisect.judge.printed import Prints
from torchbisect.verdict import Finding


def explain(anchor: Anchor) -> None:
    case = anchor.lead.case
    goods = named_goods(anchor)
    line = line_of(case, anchor.lead.track, [anchor.point, *goods])
    if not _calibrate(anchor, line, goods):
        return
    pair = unsupported_pair(anchor)
    culprits = hold_each_side(anchor, *pair) if pair else _along_the_line(anchor, line, goods)
    pages = [(culprit, _write(case, culprit)) for culprit in culprits]
    if pair and not pages:
        case.notebook.conclude(
            "inconclusive", "It also fails with the supported pairs nearby, or they cannot be run."
        )
        case.notebook.suggest(f"--bad={pair[1].package}==SUPPORTED_VERSION")
    name_backend(anchor)
    for culprit, page in sorted(pages, key=lambda each: each[0].edge.change != "regression"):
        _sharpen(case, culprit, page)


def _calibrate(anchor: Anchor, line: Sequence[Point], goods: Sequence[Point]) -> bool:
    case, signature = anchor.lead.case, anchor.lead.case.lab.signature
    if isinstance(signature, Prints):
        if not signature.has_steady_output:
            case.notebook.conclude(
                "inconclusive", "The output differs from run to run, so versions cannot be compared by it."
            )
            case.notebook.suggest("--match=REGEX")
            return False
        calibrate_output(case, signature, goods)
    if isinstance(signature, Measures):
        case.notebook.enter("measuring")
        if not calibrate_measure(anchor, signature, line, goods):
            if any(named.flagged for named in anchor.lead.subject.good):
                raise BadInput(
                    f"--good {goods[0].label} and {anchor.point.label} measure alike, so there is nothing to bisect."
                )
            case.notebook.conclude(
                "inconclusive",
                f"No version tried does clearly better than {anchor.point.name} on {signature.description}.",
            )
            case.notebook.suggest("--metric=REGEX" if signature.quantity != "printed" else "--good=VERSION")
            return False
        case.notebook.write(reproduced=True)
    return True


def _along_the_line(anchor: Anchor, line: list[Point], goods: Sequence[Point]) -> Iterator[Culprit]:
    case, track = anchor.lead.case, anchor.lead.track
    at = line.index(anchor.point)
    whole = not case.options.only_range
    if whole:
        case.notebook.enter("newest")
        try_newest(case, line, then=[*goods, *line[:at][-1:]])
    case.notebook.enter("releases")
    goods = check_goods(anchor, goods)
    line = line_of(case, track, [anchor.point, *goods])
    at = line.index(anchor.point)
    by_pins = _blame_pins(anchor)
    yield from by_pins
    ways: dict[Direction, list[Point]] = {"regression": line[at::-1], "fixed": line[at:]}
    reaches = []
    for change, way in sorted(ways.items(), key=lambda each: not set(goods) & set(each[1])):
        good = next((point for point in way if point in goods), None)
        if not good and ((goods and not whole) or (by_pins and change == "regression")):
            continue
        case.notebook.enter("releases")
        # Between two flags the range is the user's. Otherwise the stretch that holds the report is wanted.
        flagged = all(
            named.flagged for named in (*anchor.lead.subject.bad, *anchor.lead.subject.good)
        ) and bool(anchor.lead.subject.bad)
        if good and (good.commit and anchor.point.commit):
            way = [anchor.point, good]
        found = look_outward(
            case, way[: way.index(good) + 1] if good else way, change, gallop=not (good and flagged)
        )
        if isinstance(found, Edge):
            case.notebook.enter("blame")
            yield from blame(case, _between_releases(case, found, line), track)
        else:
            reaches.append((change, found))
            _write_reach(anchor, change, found, is_whole_way=not good)
    if whole:
        case.notebook.enter("newest")
        try_newest(case, line, carefully=True)
    if not case.notebook.findings:
        noisy = any(reach.noisy for _, reach in reaches)
        why = (
            "The results were too noisy to place a boundary."
            if noisy
            else "No version that could be tested passes."
        )
        case.notebook.conclude("inconclusive", why)
        case.notebook.suggest("--runs=20" if noisy else "--good=VERSION")


def _blame_pins(anchor: Anchor) -> list[Culprit]:
    """The reporter's pins may be the whole cause: does it pass with the dependencies of its own day?"""
    case, point = anchor.lead.case, anchor.point
    if point.commit or not point.release:
        return []
    dated = fixed_point(
        point.package,
        f"{point.label} with the dependencies of its day",
        case.recipes.candidate(point.release, pinned=False),
    )
    if case.settle(dated) != "good":
        return []
    case.notebook.enter("blame")
    return blame_dependencies(
        Crossing(case, Edge("regression", dated, point), dated.choices[0], anchor.candidate)
    )


def _between_releases(case: Case, edge: Edge, line: Sequence[Point]) -> Edge:
    """An end that is a nightly or a commit gives way to the next release outward, if that behaves the same."""

    def released(point: Point, step: int, state: str) -> Point:
        at = line.index(point) + step
        if _is_release(point) or not 0 <= at < len(line) or not _is_release(line[at]):
            return point
        return line[at] if case.survey.state(line[at]) == state else point

    before, after = released(edge.before, -1, edge.states[0]), released(edge.after, 1, edge.states[1])
    both = _is_release(before) and _is_release(after)
    return replace(edge, before=before, after=after) if both else edge


def _is_release(point: Point) -> bool:
    return bool(point.release and not point.release.nightly and not point.commit)


def _write_reach(anchor: Anchor, change: Direction, reach: Reach, *, is_whole_way: bool) -> None:
    case, signature = anchor.lead.case, anchor.lead.case.lab.signature
    skipped = case.survey.why_skipped(reach.beyond) if reach.beyond else None
    if reach.noisy:
        case.notebook.note(f"Runs did not settle where it {'began' if change == 'regression' else 'ended'}.")
        return
    # Output that nobody called wrong, or a time that nobody can beat, is not a thing that never worked.
    is_a_fault = not isinstance(signature, Measures) and not (
        isinstance(signature, Prints) and not (signature.actual or signature.expected)
    )
    if (
        change == "regression"
        and is_a_fault
        and is_whole_way
        and _is_release(reach.last)
        and (not skipped or skipped.absent)
    ):
        since = (
            f"{skipped.absent} appeared in {reach.last.label}"
            if skipped
            else f"{reach.last.label} is the oldest release that can be had"
        )
        finding = Finding(
            package=reach.last.package,
            change="never-worked",
            releases=(None, reach.last.label),
            between=(None, reach.last.label),
            notes=(f"{since}, and it already fails there.",),
        )
        case.notebook.add(finding)
        case.notebook.write(
            only_a_change=case.notebook.sheet.only_a_change and len(case.notebook.findings) > 1
        )
    elif reach.beyond and skipped:
        far = "back" if change == "regression" else "on"
        case.notebook.note(
            f"It fails as far {far} as {reach.last.name}. {reach.beyond.label} could not be tested: {skipped.reason}."
        )


def _write(case: Case, culprit: Culprit) -> Page:
    finding = case.finding(culprit.edge, culprit.track.held if culprit.track else {})
    step = measured_step(case, culprit.edge)
    return case.notebook.add(finding.but(notes=(*finding.notes, *culprit.notes, *filter(None, [step]))))


def _sharpen(case: Case, culprit: Culprit, page: Page) -> None:
    edge, track, options = culprit.edge, culprit.track, case.options
    profiles = case.catalog.profiles
    if (
        not track
        or options.until == "releases"
        or (options.package and profiles.resolve(options.package) != track.package)
    ):
        return
    case.notebook.enter("nightlies")
    found = None if edge.before.commit and edge.after.commit else search_nightlies(case, edge, track)
    if isinstance(found, str):
        page.note(found)
    elif found:
        edge = found
        if not culprit.separated and (again := blame(case, found, track)[0]).separated:
            edge = again.edge
            page.write(**dict(_write_over(case, culprit, again, page)))
        narrower = case.finding(edge, track.held)
        page.write(nightlies=narrower.nightlies, between=narrower.between, counts=narrower.counts)
        for note in narrower.notes:
            page.note(note)
    package = edge.after.package
    if options.until == "commits" and (
        profiles[package].repository or package in case.workshop.histories.given or not track.held
    ):
        case.notebook.enter("commits")
        search_commits(case, edge, page)


def _write_over(case: Case, first: Culprit, second: Culprit, page: Page) -> Finding:
    """Nightlies told the pair apart where releases could not, and may have moved the blame."""
    package = second.edge.after.package
    sources = [case.survey.chosen(point).source(package) for point in (first.edge.before, first.edge.after)]
    ends = tuple(source.version for source in sources if source)
    releases = ends if page.finding.releases and len(set(ends)) == 2 else None
    return page.finding.but(
        package=package,
        releases=releases,
        notes=second.notes,
        repository=case.catalog.profiles[package].repository,
    )
