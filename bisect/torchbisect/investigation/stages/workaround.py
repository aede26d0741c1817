"""Does the repro fail without what has changed in the user's own checkout, and pass with it?"""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from torchbisect.core.errors import BadInput
from torchbisect.investigation.candidates import name_of
from torchbisect.investigation.events import Concluded, Emit, Entered, Verified, note
from torchbisect.investigation.points import Point
from torchbisect.investigation.stages.hypotheses import Hypothesis, Request
from torchbisect.investigation.stages.locks import reproduce_locked, upgrades_of
from torchbisect.investigation.stages.reproduce import reproduce
from torchbisect.investigation.stages.starts import as_reported
from torchbisect.projects.checkout import changed_since, checkout_at, git_of

DOUBT = 0.01
_MAIN_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")


def is_the_checkout(fix: str | Path, request: Request) -> bool:
    project = request.spec.project
    return bool(
        project and isinstance(fix, Path) and fix.expanduser().resolve() == project.expanduser().resolve()
    )


def verify_workaround(
    request: Request, fix: Path, prepare: Callable[[Request], Sequence[Hypothesis]], emit: Emit
) -> None:
    root = Path(os.path.abspath(fix.expanduser()))
    base, commits = _base_of(root)
    emit(note("fix-base", base=base, commits=commits))
    assert request.gather
    with checkout_at(root, base) as earlier:
        without = replace(request, bundle=request.gather(earlier))
    if not (tries := prepare(without)):
        return
    if request.locks:
        held = (locked := reproduce_locked(tries, without, emit)) and (locked.hypothesis, locked.bad)
    else:
        held = reproduce(tries, without, {}, emit)
    if not held:
        return
    before, bad = held
    if not before.runs.signature or not before.runs.signature.knows_a_pass:
        emit(Concluded("inconclusive", note("workaround-needs-check")))
        return
    after = next(each for each in prepare(request) if each.spec == before.spec)
    emit(Entered("verify"))
    runs, point = before.runs.of(after.runs.experiment), _with_its_dependencies(bad, after, without, request)
    # The versions that were tried are listed as they are without the change.
    point = replace(point, release=None)
    how = note("carried-checkout", name=point.name)
    before.runs.observe([bad])
    state, fixes = runs.settle(point, DOUBT), None
    # A flaky failure says how many passes it takes, and only the runs without the change know of it.
    for _ in range(before.runs.failure_rate()[1] * 4 if before.runs.is_flaky else 1):
        if state == "good":
            runs.observe([point])
            state = runs.settle(point)
    if state == "good":
        (failures, count), passes = before.runs.failure_rate(), len(runs.judgements(point))
        fixes, why = True, note("fix-passes", how=how, failures=failures, runs=count, passes=passes)
    elif state == "bad":
        fixes, why = False, note("fix-fails", how=how)
    else:
        skipped = runs.why_skipped(point)
        fixes = False if skipped.code in ("other-failure", "another-result", "absent-api") else None
        why = note("fix-fails-otherwise", how=how, why=skipped.reason)
    emit(Verified(str(fix), fixes))
    emit(Concluded("inconclusive" if fixes is None else "found", why))


def _base_of(root: Path) -> tuple[str, int]:
    """The last commit for uncommitted work, or else where the branch began, with the commits since then."""
    if not (found := git_of(root)) or not (head := found[0].maybe("rev-parse", "--verify", "HEAD")):
        raise BadInput(f"{root} has no commit, so what has changed in it is not known.")
    if changed_since(root, head):
        return head, 0
    git = found[0]
    forks = (git.maybe("merge-base", head, name) for name in _MAIN_BRANCHES)
    base = next((each for each in forks if each and each != head), None) or git.maybe(
        "rev-parse", "--verify", "HEAD^"
    )
    if not base:
        raise BadInput(f"Nothing has changed in {root}: make the workaround there first.")
    return base, int(git.text("rev-list", "--count", f"{base}..{head}"))


def _with_its_dependencies(bad: Point, after: Hypothesis, without: Request, request: Request) -> Point:
    """The failing versions, unless the change is a bound that rules them out."""
    if request.locks:
        upgrades = upgrades_of(after, request)
        return bad.only(upgrades.candidate(upgrades.changed))
    if not (release := bad.release) or bad.commit:
        return bad
    added = set(request.bundle.requirements) - set(without.bundle.requirements)
    bounds = [Requirement(text).specifier for text in added if name_of(text) == bad.package]
    allowed = [
        each
        for each in after.candidates.releases(bad.package)
        if all(each.number in bound for bound in bounds)
    ]
    is_ruled_out = allowed and any(release.number not in bound for bound in bounds)
    return as_reported(after.candidates, allowed[-1] if is_ruled_out else release)
