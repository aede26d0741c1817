"""The order of the stages, which is that of what the reader needs: a budget may end it anywhere."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from torchbisect.catalog.indexes import Catalog
from torchbisect.core.values import Device, Hardware
from torchbisect.investigation.axes.releases import newest_of, release_line
from torchbisect.investigation.environments import Environments
from torchbisect.investigation.events import (
    Concluded,
    Emit,
    Entered,
    Inconclusive,
    Shrunk,
    Verified,
    note,
)
from torchbisect.investigation.points import Edge, Point
from torchbisect.investigation.runs import Sample
from torchbisect.investigation.stages.backends import name_backend
from torchbisect.investigation.stages.calibrate import calibrate
from torchbisect.investigation.stages.find_range import find_range, try_newest
from torchbisect.investigation.stages.hypotheses import Hypothesis, Request, hypotheses
from torchbisect.investigation.stages.known_good import claimed_good, known_good
from torchbisect.investigation.stages.locks import blame_upgrades, reproduce_locked, upgrades_of, why_not_good
from torchbisect.investigation.stages.passes import name_pass
from torchbisect.investigation.stages.provenance import check_provenance
from torchbisect.investigation.stages.reproduce import reproduce, try_version
from torchbisect.investigation.stages.sharpen import report_culprit, sharpen
from torchbisect.investigation.stages.shrink import (
    shrink_if_time_is_left,
    shrink_script,
    some_good,
    why_unshrinkable,
)
from torchbisect.investigation.stages.starts import Start, starts
from torchbisect.investigation.stages.unsupported_pair import blame_unsupported_pair
from torchbisect.investigation.stages.verify import Verification
from torchbisect.investigation.tester import Host
from torchbisect.investigation.work import why_no_fix


@dataclass(frozen=True)
class Outside:
    """All that the pipeline reaches beyond itself."""

    catalog: Catalog
    environments: Environments
    hardware: Hardware
    open_host: Callable[[Device], Host]


@dataclass(frozen=True)
class Reproduced:
    hypothesis: Hypothesis
    bad: Point
    claimed: Sequence[Point]
    """The versions that are said to work."""
    line: Sequence[Point]


def investigate(request: Request, outside: Outside, emit: Emit) -> None:
    options = request.options
    if _goes_by_locks(request) and _search_locks(request, outside, emit):
        return
    if not (found := _reproduced(request, outside, emit)):
        return
    hypothesis, bad = found.hypothesis, found.bad
    candidates, evidence = hypothesis.candidates, hypothesis.evidence
    if culprits := list(blame_unsupported_pair(bad, candidates, evidence) or ()):
        for culprit in culprits:
            report_culprit(culprit)
        for culprit in sorted(culprits, key=lambda each: each.edge.change != "regression"):
            sharpen(culprit, candidates, request)
    else:
        is_fixed = not options.only_range and try_newest(found.line, bad, evidence)
        for culprit in find_range(hypothesis, bad, found.claimed, options, is_fixed=is_fixed):
            culprits.append(culprit)
            report_culprit(culprit)
            sharpen(culprit, candidates, request)
    if name_backend(evidence, bad) == "inductor" and options.until == "commits":
        name_pass(evidence, bad)
    if culprits and options.until == "commits":
        shrink_if_time_is_left(evidence, bad, culprits[0].edge.good)


def find_fix(request: Request, outside: Outside, emit: Emit) -> None:
    """What a sweep asks of a report: whether the newest build still fails, and if not, since when."""
    if not (found := _reproduced(request, outside, emit)):
        return
    evidence, newest = found.hypothesis.evidence, newest_of(found.line)
    if try_newest(found.line, found.bad, evidence):
        for culprit in find_range(
            found.hypothesis, found.bad, found.claimed, request.options, is_fixed=True, only_fix=True
        ):
            report_culprit(culprit)
            sharpen(culprit, found.hypothesis.candidates, request)
    elif any(evidence.state(each) == "bad" for each in newest):
        emit(Concluded("found"))
    elif evidence.state(last := newest[-1]) == "skip":
        raise Inconclusive(note("untestable", name=last.name, why=evidence.why_skipped(last).reason))
    else:
        why = why_no_fix(Edge("fixed", found.bad, last), evidence)
        raise Inconclusive(note("pass-is-no-fix", name=last.name, why=why))


def shrink(request: Request, outside: Outside, emit: Emit) -> None:
    if _goes_by_locks(request):
        if not (locked := reproduce_locked(_hypotheses(request, outside, emit, "reproduce"), request)):
            return
        evidence, bad, good = (
            locked.hypothesis.evidence,
            locked.bad,
            None if why_not_good(locked) else locked.good,
        )
    elif found := _reproduced(request, outside, emit):
        evidence, bad = found.hypothesis.evidence, found.bad
        good = next(iter(known_good(found.claimed, bad, found.hypothesis, evidence, may_build=False)), None)
        good = good or (None if why_unshrinkable(evidence) else some_good(found.line, bad, evidence))
    else:
        return
    if why := why_unshrinkable(evidence):
        raise Inconclusive(why)
    emit(Concluded("found"))
    emit(Shrunk(evidence.experiment.repro.script))
    shrink_script(evidence, bad, good)


def verify(request: Request, outside: Outside, emit: Emit, fix: str | Path) -> None:
    emit(Verified(str(fix), None))
    if not (tries := _hypotheses(request, outside, emit, "reproduce")):
        return
    # A mistyped name should fail before anything has run.
    proposal = Verification(tries[0], fix).proposal
    emit(note("fix-base", base=proposal.base, commits=proposal.commits))

    def near_the_fix(hypothesis: Hypothesis) -> Iterator[Start]:
        if is_named := bool(hypothesis.subject.bad):
            yield from starts(hypothesis, request, {})
        yield from (Start(point, is_a_guess=is_named) for point in Verification(hypothesis, fix).without_it())

    if not (held := reproduce(tries, request, {}, near_the_fix)):
        return
    hypothesis, bad = held
    if (signature := hypothesis.evidence.signature) and not signature.knows_a_pass:
        if claimed := claimed_good(*held):
            calibrate(hypothesis.evidence, bad, claimed, ())
        elif signature.needs_comparison:
            raise Inconclusive(note("fix-needs-good"))
    answer = Verification(hypothesis, fix).answer(bad, request.options.compiles)
    emit(Verified(str(fix), answer.fixes))
    emit(Concluded("inconclusive" if answer.fixes is None else "found", answer.why))


def try_once(request: Request, outside: Outside, emit: Emit) -> None:
    _tried(request, outside, emit)


def open_shell(
    request: Request, outside: Outside, emit: Emit, attend: Callable[[Sequence[str], Callable[[], int]], None]
) -> None:
    """The probe runs first, since only a run shows which downloads it needs and whether a lean install will do."""
    if (tried := _tried(request, outside, emit)) and tried[1].run.ending != "unavailable":
        host, sample = tried
        assert host.shell
        # The watch on handlers would take the place of a debugger's own.
        probe = sample.tested.trial.probe.but(watch_handlers=False)
        attend(probe.steps[-1].command, partial(host.shell, probe, sample.run.downloads))


def _tried(request: Request, outside: Outside, emit: Emit) -> tuple[Host, Sample] | None:
    for hypothesis in _hypotheses(request, outside, emit, "try")[:1]:
        if request.locks:
            hypothesis = replace(hypothesis, candidates=upgrades_of(hypothesis, request).candidates())
        return hypothesis.evidence.host, try_version(hypothesis)
    return None


def _reproduced(request: Request, outside: Outside, emit: Emit) -> Reproduced | None:
    fitted = check_provenance(request.report, outside.catalog, emit)
    tries = [
        replace(each, tries_newest=not request.options.only_range)
        for each in _hypotheses(request, outside, emit, "reproduce")
    ]
    if not tries or not (held := reproduce(tries, request, fitted)):
        return None
    hypothesis, bad = held
    candidates, claimed = hypothesis.candidates, claimed_good(*held)
    line = release_line(candidates, candidates.series(bad.package), [bad, *claimed])
    others = line[: line.index(bad) + 1] if request.options.only_range else line
    calibrate(hypothesis.evidence, bad, claimed, () if hypothesis.subject.has_flagged_good else others)
    return Reproduced(hypothesis, bad, claimed, line)


def _goes_by_locks(request: Request) -> bool:
    return bool(request.locks) and not (request.options.good or request.options.bad)


def _search_locks(request: Request, outside: Outside, emit: Emit) -> bool:
    """False if pasted lock files both fail, which leaves the usual search."""
    tries = _hypotheses(request, outside, emit, "reproduce")
    if not tries or not (locked := reproduce_locked(tries, request)):
        return True
    if ended := why_not_good(locked):
        if request.options.good_lock:
            raise ended
        emit(ended.why)
        return False
    for culprit, candidates in blame_upgrades(locked):
        report_culprit(culprit)
        sharpen(culprit, candidates, request)
    if request.options.until == "commits":
        shrink_if_time_is_left(locked.hypothesis.evidence, locked.bad, locked.good)
    return True


def _hypotheses(request: Request, outside: Outside, emit: Emit, stage: str) -> Sequence[Hypothesis]:
    found = hypotheses(
        request, outside.catalog, outside.environments, outside.hardware, outside.open_host, emit
    )
    emit(Entered(stage))
    return found
