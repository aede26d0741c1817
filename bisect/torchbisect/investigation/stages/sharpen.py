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
    Emit,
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
from torchbisect.investigation.runs import Runs
from torchbisect.investigation.stages.blame import Crossing, Culprit, blame
from torchbisect.investigation.stages.find_commit import CommitSearch
from torchbisect.investigation.stages.hypotheses import Request
from torchbisect.investigation.stages.isolate import isolate
from torchbisect.investigation.stages.nightlies import search_nightlies
from torchbisect.investigation.stages.pins import name_pin

UNEXPLAINED_DOUBT = 0.00001


def report_culprit(culprit: Culprit, emit: Emit) -> None:
    edge, runs = culprit.edge, culprit.runs
    held, sides = (
        culprit.series.held if culprit.series else {},
        (runs.chosen(edge.good), runs.chosen(edge.bad)),
    )
    emit(Found(edge, runs.counts(edge), held, culprit.leads, sides))
    for each in (*_gap(edge), *culprit.notes, *edge_notes(edge, runs)):
        emit(About(edge, each))


def _gap(edge: Edge) -> list[Note]:
    facts = {"count": edge.untestable, "before": edge.before.label, "after": edge.after.label}
    return [note("versions-untestable", **facts)] if edge.untestable else []


def _is_a_dependencys(edge: Edge, candidates: Candidates, runs: Runs) -> bool:
    """Each nightly has the dependencies of its day, and one of those may be what sets two of them apart."""
    crossing = Crossing(edge, candidates, runs)
    return bool(crossing.differences()) and crossing.moved_alone() is False


def sharpen(culprit: Culprit, candidates: Candidates, request: Request, emit: Emit) -> None:
    """Take a boundary between releases on to nightlies and the commit, and drop it if it does not hold."""
    edge, runs = culprit.edge, culprit.runs
    proof = _narrow(culprit, candidates, request, emit)
    if proof and proof.doubt and proof.doubt.is_past_the_release and culprit.unrun_before:
        emit(Refuted(edge))
        edge, notes = Edge(edge.change, edge.before, culprit.unrun_before), (*culprit.notes, proof.doubt.why)
        report_culprit(wider := replace(culprit, edge=edge, notes=notes, unrun_before=None), emit)
        sharpen(wider, candidates, request, emit)
        return
    # The runs that proved a commit have also shown that one pass is enough, unless the repro is flaky.
    if proof and not proof.missing and runs.looks_steady:
        return
    # A flaky repro can pass many times by luck, and a range in which no commit flips it is a sign of that.
    if runs.is_flaky and not proof and request.options.until == "commits":
        runs.settle(edge.good, UNEXPLAINED_DOUBT)
    holds_cold = runs.holds_cold(edge)
    if confirm(edge.before, edge.after, edge.change, runs):
        emit(About(edge, Recounted(runs.counts(edge))))
    elif runs.state(edge.good) != "good":
        _drop(edge, note("refuted", name=edge.good.name), runs, emit)
        return
    if not holds_cold and runs.state(edge.good) == "good":
        _drop(edge, note("differs-cold"), runs, emit)


def _drop(edge: Edge, why: Note, runs: Runs, emit: Emit) -> None:
    for event in (Refuted(edge), Concluded("inconclusive", note("noisy")), why):
        emit(event)


def _narrow(culprit: Culprit, candidates: Candidates, request: Request, emit: Emit) -> Proof | None:
    edge, series, runs, options = culprit.edge, culprit.series, culprit.runs, request.options
    profiles = candidates.profiles

    def tell(detail: Detail) -> None:
        emit(About(culprit.edge, detail))

    if (
        not series
        or options.until == "releases"
        or profiles.resolve(request.spec.package or series.package) != series.package
    ):
        return None
    emit(Entered("nightlies"))
    if isinstance(found := search_nightlies(edge, series, candidates, runs), Note):
        tell(found)
    elif found and culprit.separated and _is_a_dependencys(found, candidates, runs):
        tell(note("nightlies-show-a-dependency", before=found.before.label, after=found.after.label))
    elif found:
        edge = found
        # Nightlies may tell a pair apart where releases could not, and blame the other of the two.
        if not culprit.separated and (again := blame(found, series, candidates, runs, emit)[0]).separated:
            edge = again.edge
            sources = [
                runs.chosen(side).source(edge.package) for side in (culprit.edge.before, culprit.edge.after)
            ]
            old, new = (source.version if source else "" for source in sources)
            tell(BlameMoved(edge.package, (old, new) if old and old != new else None, again.notes))
        tell(NarrowedToNightlies(edge, runs.counts(edge)))
        for gap in _gap(edge):
            tell(gap)
    cloned = [profiles.resolve(text.partition("=")[0]) for text in options.repo]
    if options.until != "commits":
        return None
    if culprit.owner:
        name_pin(culprit.edge, culprit.owner, runs, candidates.environments, tell)
    if profiles[edge.package].repository or edge.package in cloned or not series.held:
        emit(Entered("commits"))
        try:
            search = CommitSearch(
                runs, candidates.environments, options.compiles, emit, tell, request.spec.leads.title
            )
            return search.find(edge, culprit.edge, culprit.unrun_before)
        except Unavailable as error:
            tell(note("no-history", why=str(error)))
            if cloned and edge.package not in cloned:
                tell(note("other-clones-only", packages=cloned))
            emit(Suggested(f"--repo={edge.package}=CLONE"))
    isolate(edge, runs, candidates.environments, request.spec.leads.title, tell, emit)
    return None
