"""The last resort: compile commits, strongest suspects first."""

from torchbisect.investigation.case import Case, minutes
from torchbisect.investigation.commits.overlays import Narrowed
from torchbisect.investigation.commits.proof import Proof
from torchbisect.investigation.commits.span import Span, between
from torchbisect.investigation.narrow import narrow
from torchbisect.investigation.points import Edge, Point
from torchbisect.probe import Candidate
from torchbisect.search import Ask, NoBoundary

# A build, in runs. Its exact worth matters little once it dwarfs a run.
BUILD_COST = 1000.0
ALIKE = ("both-good", "both-bad", "reversed")


class _OverBudget(Exception):
    pass


def search_builds(span: Span) -> Proof | Narrowed | NoBoundary | None:
    """A proof, a narrower span, why the builds say nothing, or None when the budget refuses them."""
    case, package = span.case, span.package
    # One environment and one toolchain for every build, so that only the commit differs.
    base = span.bases[0]
    source = base.source(package)
    assert source

    def candidate(commit: str) -> Candidate:
        return base.using(source.but(via="build", commit=commit))

    def point(commit: str) -> Point:
        def choices() -> list[Candidate]:
            return [candidate(commit), candidate(commit).but(as_of=span.bases[1].as_of)]

        return Point(package, commit, choices, commit=commit, way="build")

    def check_budget(ask: Ask) -> None:
        for commit in (span.commits[index] for index in ask.indices):
            if not case.affords_build(package, candidate(commit)):
                raise _OverBudget
            if seconds := case.build_seconds(package, candidate(commit)):
                case.notebook.doing(f"building {package} at {commit[:7]}", ask.steps_left)
                case.workshop.notify(
                    f"Building {package} at {commit[:7]}, which takes about {minutes(seconds)}."
                )

    request = case.workshop.store.build_request(source.but(commit=span.old), base)
    costs = [
        1.0 if case.workshop.builder.is_built(request.but(commit=commit)) else BUILD_COST
        for commit in span.commits
    ]
    points = [point(commit) for commit in span.commits]
    # A commit's parent is nearly free to build, while any other suspect costs almost a clean build.
    priors = span.priors([span.may_matter(entry) for entry in span.entries], leader_first=True)
    try:
        found = narrow(
            case, points, span.edge.change, priors=priors, costs=costs, trust_ends=True, on_step=check_budget
        )
    except _OverBudget:
        return None
    if isinstance(found, Edge):
        if found.untestable:
            note = f"{between(found.untestable)} could not be built or tested."
            return Narrowed(span.within(found.before.label, found.after.label), note)
        return Proof(found.after.label, "build", found)
    return found


def why_builds_failed(case: Case, found: NoBoundary) -> str:
    if found.why in ALIKE:
        return "Builds of the two ends do not differ as the wheels do: the reduced build may lack the bug."
    skips = [
        trial.judgement.reason
        for stage, trial in case.notebook.trials
        if stage == "builds" and trial.judgement.result == "skip"
    ]
    return f"Builds could not decide: {skips[-1] if skips else 'their results were too noisy'}."
