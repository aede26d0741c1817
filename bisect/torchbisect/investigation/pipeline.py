"""The order of the stages, which is that of what the reader needs: a budget may end it anywhere."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torchbisect.catalog.indexes import Catalog
from torchbisect.errors import Unavailable
from torchbisect.investigation.axes import confirm, edge_notes
from torchbisect.investigation.axes.releases import release_line
from torchbisect.investigation.candidates import Candidates
from torchbisect.investigation.environments import Environments
from torchbisect.investigation.events import (
    About,
    BlameMoved,
    Concluded,
    Detail,
    Emit,
    Entered,
    Found,
    NarrowedToNightlies,
    Note,
    Refuted,
    Suggested,
    note,
)
from torchbisect.investigation.points import Edge
from torchbisect.investigation.stages.backends import name_backend
from torchbisect.investigation.stages.blame import Culprit, blame
from torchbisect.investigation.stages.calibrate import calibrate
from torchbisect.investigation.stages.find_commit import find_commit
from torchbisect.investigation.stages.find_range import find_range, try_newest
from torchbisect.investigation.stages.hypotheses import Hypothesis, Request, hypotheses
from torchbisect.investigation.stages.isolate import isolate
from torchbisect.investigation.stages.known_good import claimed_good
from torchbisect.investigation.stages.nightlies import search_nightlies
from torchbisect.investigation.stages.passes import name_pass
from torchbisect.investigation.stages.provenance import check_provenance
from torchbisect.investigation.stages.reproduce import reproduce, try_version
from torchbisect.investigation.stages.unsupported_pair import blame_unsupported_pair
from torchbisect.investigation.tester import Host
from torchbisect.values import Device, Hardware


@dataclass(frozen=True)
class Outside:
    """All that the pipeline reaches beyond itself."""

    catalog: Catalog
    environments: Environments
    hardware: Hardware
    open_host: Callable[[Device], Host]


def investigate(request: Request, outside: Outside, emit: Emit) -> None:
    options, fitted = request.options, check_provenance(request.report, outside.catalog, emit)
    if not (tries := _hypotheses(request, outside, emit, "reproduce")) or not (
        held := reproduce(tries, request, fitted)
    ):
        return
    hypothesis, bad = held
    candidates, evidence, claimed = hypothesis.candidates, hypothesis.evidence, claimed_good(*held)
    line = release_line(candidates, candidates.series(bad.package), [bad, *claimed])
    others = line[: line.index(bad) + 1] if options.only_range else line
    calibrate(evidence, bad, claimed, () if hypothesis.subject.has_flagged_good else others)
    if pair := blame_unsupported_pair(bad, candidates, evidence):
        for culprit in pair:
            _report(culprit)
        for culprit in sorted(pair, key=lambda each: each.edge.change != "regression"):
            _sharpen(culprit, candidates, request)
    else:
        is_fixed = not options.only_range and try_newest(line, bad, evidence)
        for culprit in find_range(hypothesis, bad, claimed, options, is_fixed=is_fixed):
            _report(culprit)
            _sharpen(culprit, candidates, request)
    if name_backend(evidence, bad) == "inductor" and options.until == "commits":
        name_pass(evidence, bad)


def try_once(request: Request, outside: Outside, emit: Emit) -> None:
    for hypothesis in _hypotheses(request, outside, emit, "try")[:1]:
        try_version(hypothesis)


def _hypotheses(request: Request, outside: Outside, emit: Emit, stage: str) -> Sequence[Hypothesis]:
    found = hypotheses(
        request, outside.catalog, outside.environments, outside.hardware, outside.open_host, emit
    )
    emit(Entered(stage))
    return found


def _report(culprit: Culprit) -> None:
    edge, evidence = culprit.edge, culprit.evidence
    evidence.emit(
        Found(edge, evidence.counts(edge), culprit.series.held if culprit.series else {}, culprit.leads)
    )
    for each in (*_gap(edge), *culprit.notes, *edge_notes(edge, evidence)):
        evidence.emit(About(edge, each))


def _gap(edge: Edge) -> list[Note]:
    facts = {"count": edge.untestable, "before": edge.before.label, "after": edge.after.label}
    return [note("versions-untestable", **facts)] if edge.untestable else []


def _sharpen(culprit: Culprit, candidates: Candidates, request: Request) -> None:
    """Take a boundary between releases on to nightlies and the commit."""
    edge, series, evidence, options = culprit.edge, culprit.series, culprit.evidence, request.options
    profiles = evidence.profiles

    def tell(detail: Detail) -> None:
        evidence.emit(About(culprit.edge, detail))

    if (
        not series
        or options.until == "releases"
        or profiles.resolve(options.package or series.package) != series.package
    ):
        return
    evidence.emit(Entered("nightlies"))
    if isinstance(found := search_nightlies(edge, series, candidates, evidence), Note):
        tell(found)
    elif found:
        edge = found
        # Nightlies may tell a pair apart where releases could not, and blame the other of the two.
        if not culprit.separated and (again := blame(found, series, candidates, evidence)[0]).separated:
            edge = again.edge
            sources = [
                evidence.chosen(side).source(edge.package)
                for side in (culprit.edge.before, culprit.edge.after)
            ]
            old, new = (source.version if source else "" for source in sources)
            tell(BlameMoved(edge.package, (old, new) if old and old != new else None, again.notes))
        tell(NarrowedToNightlies(edge, evidence.counts(edge)))
        for gap in _gap(edge):
            tell(gap)
    cloned = [profiles.resolve(text.partition("=")[0]) for text in options.repo]
    if options.until == "commits" and (
        profiles[edge.package].repository or edge.package in cloned or not series.held
    ):
        evidence.emit(Entered("commits"))
        try:
            find_commit(edge, culprit, request.report.title, tell, compiles=options.compiles)
        except Unavailable as error:
            tell(note("no-history", why=str(error)))
            if cloned and edge.package not in cloned:
                tell(note("other-clones-only", packages=cloned))
            evidence.emit(Suggested(f"--repo={edge.package}=CLONE"))
            isolate(edge, evidence, request.report.title, tell)
    # A flaky repro can pass many times by luck, and show that only in the runs since.
    first = culprit.edge
    if evidence.state(first.good) == "bad" and not confirm(first.before, first.after, first.change, evidence):
        for event in (
            Refuted(first),
            Concluded("inconclusive", note("noisy")),
            note("refuted", name=first.good.name),
        ):
            evidence.emit(event)
