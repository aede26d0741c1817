"""Where overlays cannot run: undo each suspect's Python changes on the newer wheel."""

from torchbisect.investigation.commits.proof import Proof, reaches_the_failure
from torchbisect.investigation.commits.span import Span
from torchbisect.investigation.narrow import confirm
from torchbisect.investigation.points import fixed_point

MOST_REVERTS = 8


def try_reverts(span: Span) -> list[Proof]:
    """Every suspect whose undoing brings back the older behaviour. Only a lone one proves anything."""
    case, base = span.case, span.bases[1]
    source = base.source(span.package)
    assert source
    wheel = fixed_point(span.package, source.version, base)
    proofs = []
    for entry in [entry for entry in span.suspects() if entry.python][:MOST_REVERTS]:
        candidate = base.using(source.but(via="revert", commit=entry.hash))
        undone = fixed_point(span.package, f"{source.version} without {entry.hash[:7]}", candidate)
        if case.settle(undone) != span.edge.states[0]:
            continue
        edge = confirm(case, undone, wheel, span.edge.change)
        if edge and reaches_the_failure(case, edge):
            proofs.append(Proof(entry.hash, "revert", edge))
    return proofs
