"""Stages 7 and 8: from two wheels to one commit, cheapest evidence first."""

from dataclasses import replace

from torchbisect.errors import Unavailable
from torchbisect.history import History
from torchbisect.investigation.case import Case
from torchbisect.investigation.commits.builds import ALIKE, search_builds, why_builds_failed
from torchbisect.investigation.commits.overlays import Narrowed, search_overlays, wheels_differ_in_python
from torchbisect.investigation.commits.proof import Proof
from torchbisect.investigation.commits.reverts import try_reverts
from torchbisect.investigation.commits.span import Span, spans
from torchbisect.investigation.narrow import measured_step
from torchbisect.investigation.notebook import Page
from torchbisect.investigation.points import Edge
from torchbisect.search import NoBoundary

SUSPECTS_SHOWN = 10


def search_commits(case: Case, edge: Edge, page: Page) -> None:
    package = edge.after.package
    try:
        case.notebook.doing(f"reading the history of {package}")
        history = case.workshop.histories.open(package)
        ranges = list(spans(case, edge, history))
    except Unavailable as error:
        page.note(
            str(error)
            if "--repo" in str(error)
            else f"{error} Give a clone with --repo to go on to the commit."
        )
        if (given := case.workshop.histories.given) and package not in given:
            page.note(f"--repo names only {', '.join(given)}.")
        case.notebook.suggest(f"--repo={package}=CLONE")
        return
    if not ranges:
        page.note(f"The history has no commits between {edge.before.label} and {edge.after.label}.")
        return
    found = _without_building(ranges, page)
    proof = found if isinstance(found, Proof) else _by_building(found, ranges, page)
    if proof:
        _name(case, history, proof, page)
        _trace_to_main(ranges[0], proof, page)


def _trace_to_main(span: Span, proof: Proof, page: Page) -> None:
    """A cherry-pick gives way to its original, if that can be proved against its own parent too."""
    original = span.history.describe(proof.commit).picked_from
    parent = span.history.parent(original) if original else None
    if original and parent and isinstance(found := search_overlays(span.within(parent, original)), Proof):
        _name(span.case, span.history, found, page)
        page.note(f"It reached the release branch as {proof.commit[:7]}, which was also proved.")


def _without_building(ranges: list[Span], page: Page) -> Proof | Span:
    span = ranges[0]
    _list_suspects(span, page)
    found = search_overlays(span)
    if found == "alike":
        # Either the cause is native, or the ends were misplaced. In the first case a wider range would only
        # turn up the commit that began to use the native code.
        misplaced = len(ranges) > 1 and wheels_differ_in_python(span)
        wider = (search_overlays(each) for each in ranges[1:] if misplaced)
        found = next((each for each in wider if each != "alike"), found)
        if isinstance(found, str):
            span = next((each for each in ranges[:4] if any(entry.native for entry in each.entries)), span)
            span = replace(span, cleared=True)
            page.note("The Python changes in this range make no difference when laid over one wheel.")
            _list_suspects(span, page)
            return span
    if isinstance(found, Proof):
        return found
    if isinstance(found, Narrowed):
        span = _keep(found, page)
    proofs = try_reverts(span) if len(span.entries) > 1 and not span.favourite else []
    if len(proofs) > 1:
        page.note(
            f"Undoing any of {', '.join(proof.commit[:7] for proof in proofs)} flips the result, so none is named."
        )
        _list_suspects(span, page, first=[proof.commit for proof in proofs])
    return proofs[0] if len(proofs) == 1 else span


def _by_building(span: Span, ranges: list[Span], page: Page) -> Proof | None:
    case = span.case
    if not any(entry.native for entry in span.entries):
        return None
    if case.options.no_build:
        page.note("Going further takes builds from source, which are switched off.")
        return None
    case.notebook.enter("builds")
    found = search_builds(span)
    wider = next((each for each in ranges if len(each.entries) > len(span.entries)), None)
    if isinstance(found, NoBoundary) and found.why in ALIKE and wider and not page.finding.commit_range:
        found = search_builds(replace(wider, cleared=span.cleared))
    if isinstance(found, Narrowed):
        _keep(found, page)
    elif isinstance(found, NoBoundary):
        page.note(why_builds_failed(case, found))
    return found if isinstance(found, Proof) else None


def _keep(narrowed: Narrowed, page: Page) -> Span:
    span = replace(narrowed.span, favourite=narrowed.suspect)
    page.note(narrowed.note)
    if not narrowed.suspect:
        page.write(commit_range=(span.old, span.new))
    _list_suspects(span, page)
    return span


def _list_suspects(span: Span, page: Page, first: list[str] | None = None) -> None:
    suspects = list(dict.fromkeys([*(first or []), *(entry.hash for entry in span.suspects())]))[
        :SUSPECTS_SHOWN
    ]
    page.write(
        suspects=tuple(suspects), commits={commit: span.history.describe(commit) for commit in suspects}
    )


def _name(case: Case, history: History, proof: Proof, page: Page) -> None:
    commit = history.describe(proof.commit)
    finding = page.finding
    if not commit.first_release and finding.releases:
        commit = commit.but(first_release=finding.releases[1])
    labels = (
        {proof.edge.after: proof.commit[:7], proof.edge.before: "its parent"}
        if proof.method != "revert"
        else {}
    )
    counts = [case.survey.tally(point, labels.get(point)) for point in (proof.edge.bad, proof.edge.good)]
    page.write(
        commit=proof.commit,
        evidence="revert" if proof.method == "revert" else "parent",
        proved_by=proof.method,
        commits={proof.commit: commit},
        suspects=(),
        commit_range=None,
        counts=tuple(counts),
    )
    for note in filter(None, (proof.note, measured_step(case, proof.edge))):
        page.note(note)
    for relation, other in history.relatives(proof.commit):
        page.note(
            f"{proof.commit[:7]} {'' if relation == 'reverts' else 'was '}{relation} {other.hash[:7]} ({other.date})."
        )
