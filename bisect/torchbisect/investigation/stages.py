"""The order of the stages once the failure has been reproduced."""

from collections.abc import Sequence

from torchbisect.errors import BadInput
from torchbisect.investigation.backends import name_backend
from torchbisect.investigation.blame import Culprit, blame
from torchbisect.investigation.calibrate import calibrate_measure, calibrate_output
from torchbisect.investigation.case import Case
from torchbisect.investigation.commits import search_commits
from torchbisect.investigation.goods import named_goods
from torchbisect.investigation.narrow import measured_step
from torchbisect.investigation.nightlies import search_nightlies
from torchbisect.investigation.notebook import Page
from torchbisect.investigation.points import Point
from torchbisect.investigation.releases import line_of
from torchbisect.investigation.reproduce import Anchor
from torchbisect.investigation.stretch import find_stretch
from torchbisect.investigation.unsupported import hold_each_side, unsupported_pair
from torchbisect.judge.measured import Measures
from torchbisect.judge.printed import Prints


def explain(anchor: Anchor) -> None:
    case = anchor.lead.case
    goods = named_goods(anchor)
    line = line_of(case, anchor.lead.track, [anchor.point, *goods])
    if not _calibrate(anchor, line, goods):
        return
    pair = unsupported_pair(anchor)
    culprits = hold_each_side(anchor, *pair) if pair else find_stretch(anchor, line, goods)
    pages = [(culprit, _write(case, culprit)) for culprit in culprits]
    if pair and not pages:
        case.notebook.conclude(
            "inconclusive", "It also fails with the supported pairs nearby, or they cannot be run."
        )
        case.notebook.suggest(f"--bad={pair[1].package}==SUPPORTED_VERSION")
    elif not case.notebook.findings:
        case.notebook.suggest("--runs=20" if case.survey.is_flaky else "--good=VERSION")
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
            _move_blame(case, culprit, again, page)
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


def _move_blame(case: Case, first: Culprit, second: Culprit, page: Page) -> None:
    """Nightlies told a pair apart where releases could not, and may have blamed the other of the two."""
    package = second.edge.after.package
    sources = [case.survey.chosen(point).source(package) for point in (first.edge.before, first.edge.after)]
    ends = tuple(source.version for source in sources if source)
    releases = ends if page.finding.releases and len(set(ends)) == 2 else None
    repository = case.catalog.profiles[package].repository
    page.write(package=package, releases=releases, notes=second.notes, repository=repository)
