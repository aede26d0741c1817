"""From a boundary between releases to a finding, and on to its nightlies and commit."""

from dataclasses import replace

from torchbisect.core.errors import Unavailable
from torchbisect.investigation.axes import confirm, edge_notes
from torchbisect.investigation.candidates import Candidates
from torchbisect.investigation.events import (
    About,
    BlameMoved,
    Concluded,
    Detail,
    Entered,
    Found,
    NarrowedToNightlies,
    Note,
    Recounted,
    Refuted,
    Suggested,
    note,
)
from torchbisect.investigation.points import Edge
from torchbisect.investigation.proof import Proof
from torchbisect.investigation.runs import Evidence
from torchbisect.investigation.stages.blame import Crossing, Culprit, blame
from torchbisect.investigation.stages.find_commit import find_commit
from torchbisect.investigation.stages.hypotheses import Request
from torchbisect.investigation.stages.isolate import isolate
from torchbisect.investigation.stages.nightlies import search_nightlies

UNEXPLAINED_DOUBT = 0.00001


def report_culprit(culprit: Culprit) -> None:
    edge, evidence = culprit.edge, culprit.evidence
    held, sides = (
        culprit.series.held if culprit.series else {},
        (evidence.chosen(edge.good), evidence.chosen(edge.bad)),
    )
    evidence.emit(Found(edge, evidence.counts(edge), held, culprit.leads, sides))
    for each in (*_gap(edge), *culprit.notes, *edge_notes(edge, evidence)):
        evidence.emit(About(edge, each))


def _gap(edge: Edge) -> list[Note]:
    facts = {"count": edge.untestable, "before": edge.before.label, "after": edge.after.label}
    return [note("versions-untestable", **facts)] if edge.untestable else []


def _is_a_dependencys(edge: Edge, candidates: Candidates, evidence: Evidence) -> bool:
    """Each nightly has the dependencies of its day, and one of those may be what sets two of them apart."""
    crossing = Crossing(edge, candidates, evidence)
    return bool(crossing.differences()) and crossing.moved_alone() is False


def sharpen(culprit: Culprit, candidates: Candidates, request: Request) -> None:
    """Take a boundary between releases on to nightlies and the commit, and drop it if it does not hold."""
    edge, evidence = culprit.edge, culprit.evidence
    proof = _narrow(culprit, candidates, request)
    if proof and proof.doubt and proof.doubt.is_past_the_release and culprit.unrun_before:
        evidence.emit(Refuted(edge))
        edge, notes = Edge(edge.change, edge.before, culprit.unrun_before), (*culprit.notes, proof.doubt.why)
        report_culprit(wider := replace(culprit, edge=edge, notes=notes, unrun_before=None))
        sharpen(wider, candidates, request)
        return
    # The runs that proved a commit have also shown that one pass is enough, unless the repro is flaky.
    if proof and not proof.missing and evidence.looks_steady:
        return
    # A flaky repro can pass many times by luck, and a range in which no commit flips it is a sign of that.
    if evidence.is_flaky and not proof and request.options.until == "commits":
        evidence.settle(edge.good, UNEXPLAINED_DOUBT)
    holds_cold = evidence.holds_cold(edge)
    if confirm(edge.before, edge.after, edge.change, evidence):
        evidence.emit(About(edge, Recounted(evidence.counts(edge))))
    elif evidence.state(edge.good) != "good":
        _drop(edge, note("refuted", name=edge.good.name), evidence)
        return
    if not holds_cold and evidence.state(edge.good) == "good":
        _drop(edge, note("differs-cold"), evidence)


def _drop(edge: Edge, why: Note, evidence: Evidence) -> None:
    for event in (Refuted(edge), Concluded("inconclusive", note("noisy")), why):
        evidence.emit(event)


def _narrow(culprit: Culprit, candidates: Candidates, request: Request) -> Proof | None:
    edge, series, evidence, options = culprit.edge, culprit.series, culprit.evidence, request.options
    profiles = evidence.profiles

    def tell(detail: Detail) -> None:
        evidence.emit(About(culprit.edge, detail))

    if (
        not series
        or options.until == "releases"
        or profiles.resolve(options.package or series.package) != series.package
    ):
        return None
    evidence.emit(Entered("nightlies"))
    if isinstance(found := search_nightlies(edge, series, candidates, evidence), Note):
        tell(found)
    elif found and culprit.separated and _is_a_dependencys(found, candidates, evidence):
        tell(note("nightlies-show-a-dependency", before=found.before.label, after=found.after.label))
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
            return find_commit(edge, culprit, request.report.title, tell, compiles=options.compiles)
        except Unavailable as error:
            tell(note("no-history", why=str(error)))
            if cloned and edge.package not in cloned:
                tell(note("other-clones-only", packages=cloned))
            evidence.emit(Suggested(f"--repo={edge.package}=CLONE"))
            isolate(edge, evidence, request.report.title, tell)
    return None
