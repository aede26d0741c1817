"""The order of the stages, which is that of what the reader needs: a budget may end it anywhere."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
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
    Specified,
    Verified,
    note,
)
from torchbisect.investigation.locate import locate
from torchbisect.investigation.points import Edge, Point
from torchbisect.investigation.runs import Sample
from torchbisect.investigation.stages.backends import name_backend
from torchbisect.investigation.stages.blame import Culprit
from torchbisect.investigation.stages.calibrate import calibrate
from torchbisect.investigation.stages.find_range import find_range, try_newest
from torchbisect.investigation.stages.hypotheses import Hypothesis, Request, hypotheses
from torchbisect.investigation.stages.known_good import claimed_good, known_good
from torchbisect.investigation.stages.locks import blame_upgrades, reproduce_locked, upgrades_of, why_not_good
from torchbisect.investigation.stages.passes import name_pass
from torchbisect.investigation.stages.proposing import reproduce_any
from torchbisect.investigation.stages.provenance import check_provenance
from torchbisect.investigation.stages.reproduce import reproduce, try_version
from torchbisect.investigation.stages.sharpen import report_culprit, sharpen
from torchbisect.investigation.stages.shrink import (
    shrink_if_time_is_left,
    shrink_script,
    some_good,
    why_unshrinkable,
)
from torchbisect.investigation.stages.specifying import as_it_ran
from torchbisect.investigation.stages.start import Start
from torchbisect.investigation.stages.starts import starts
from torchbisect.investigation.stages.unsupported_pair import blame_unsupported_pair
from torchbisect.investigation.stages.verify import Verification
from torchbisect.investigation.stages.workaround import is_the_checkout, verify_workaround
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
    candidates, runs = hypothesis.candidates, hypothesis.runs
    # It is asked after the first finding, while the reported version is still in the cache.
    backend = cache(partial(name_backend, runs, bad, emit))
    if culprits := list(blame_unsupported_pair(bad, candidates, runs, emit) or ()):
        for culprit in culprits:
            report_culprit(culprit, emit)
        for culprit in sorted(culprits, key=lambda each: each.edge.change != "regression"):
            sharpen(culprit, candidates, request, emit)
    else:
        is_fixed = not options.only_range and try_newest(found.line, bad, runs, outside.environments, emit)
        taken_as_steady: list[Culprit] = []
        for culprit in find_range(hypothesis, bad, found.claimed, options, emit, is_fixed=is_fixed):
            culprits.append(culprit)
            report_culprit(culprit, emit)
            sharpen(culprit, candidates, request, emit)
            taken_as_steady += [] if runs.is_flaky else [culprit]
            backend()
        # Their few passes prove little if the repro has since turned out to be flaky.
        if is_fixed and runs.is_flaky:
            try_newest(found.line, bad, runs, outside.environments, emit)
        for culprit in taken_as_steady if runs.is_flaky else ():
            if culprit.runs.state(culprit.edge.good) == "good":
                report_culprit(culprit, emit)
                sharpen(culprit, candidates, request, emit)
    if backend() == "inductor" and options.until == "commits":
        name_pass(runs, bad, outside.environments, emit)
    if culprits and options.until == "commits":
        shrink_if_time_is_left(runs, bad, culprits[0].edge.good, outside.environments.seconds_left(), emit)


def find_fix(request: Request, outside: Outside, emit: Emit) -> None:
    """What a sweep asks of a report: whether the newest build still fails, and if not, since when."""
    if not (found := _reproduced(request, outside, emit)):
        return
    runs, newest = found.hypothesis.runs, newest_of(found.line)
    if try_newest(found.line, found.bad, runs, outside.environments, emit):
        for culprit in find_range(
            found.hypothesis, found.bad, found.claimed, request.options, emit, is_fixed=True, only_fix=True
        ):
            report_culprit(culprit, emit)
            sharpen(culprit, found.hypothesis.candidates, request, emit)
    elif any(runs.state(each) == "bad" for each in newest):
        emit(Concluded("found"))
    elif runs.state(last := newest[-1]) == "skip":
        raise Inconclusive(note("untestable", name=last.name, why=runs.why_skipped(last).reason))
    else:
        why = why_no_fix(Edge("fixed", found.bad, last), runs, outside.catalog.profiles)
        raise Inconclusive(note("pass-is-no-fix", name=last.name, why=why))


def shrink(request: Request, outside: Outside, emit: Emit) -> None:
    if _goes_by_locks(request):
        if not (locked := reproduce_locked(_hypotheses(request, outside, emit, "reproduce"), request, emit)):
            return
        runs, bad, good = (
            locked.hypothesis.runs,
            locked.bad,
            None if why_not_good(locked) else locked.good,
        )
    elif found := _reproduced(request, outside, emit):
        runs, bad = found.hypothesis.runs, found.bad
        good = next(iter(known_good(found.claimed, bad, found.hypothesis, runs, emit, may_build=False)), None)
        good = good or (None if why_unshrinkable(runs) else some_good(found.line, bad, runs))
    else:
        return
    if why := why_unshrinkable(runs):
        raise Inconclusive(why)
    emit(Concluded("found"))
    emit(Shrunk(runs.experiment.repro.script))
    shrink_script(runs, bad, good, emit)


def verify(request: Request, outside: Outside, emit: Emit, fix: str | Path) -> None:
    emit(Verified(str(fix), None))
    if is_the_checkout(fix, request):
        verify_workaround(
            request, Path(fix), lambda each: _hypotheses(each, outside, emit, "reproduce"), emit
        )
        return
    if not (tries := _hypotheses(request, outside, emit, "reproduce")):
        return
    # With an installed environment at either end, the two are compared as they are, and no history is read.
    by_ends = fix in request.options.good
    if not by_ends:
        # A mistyped name should fail before anything has run.
        proposal = Verification(tries[0], fix, emit).proposal
        emit(note("fix-base", base=proposal.base, commits=proposal.commits))

    def near_the_fix(hypothesis: Hypothesis) -> Iterator[Start]:
        if (is_named := bool(hypothesis.subject.bad)) or by_ends:
            yield from starts(hypothesis, request.options, {}, emit)
        if not by_ends and not hypothesis.subject.is_installed:
            near = Verification(hypothesis, fix, emit).without_it()
            yield from (Start(point, is_a_guess=is_named) for point in near)

    if not (held := reproduce(tries, request, {}, emit, near_the_fix)):
        return
    hypothesis, bad = held
    if (signature := hypothesis.runs.signature) and not signature.knows_a_pass:
        if claimed := claimed_good(hypothesis, bad, emit):
            calibrate(hypothesis.runs, bad, claimed, (), None, emit)
        elif signature.needs_comparison:
            raise Inconclusive(note("fix-needs-good"))
    verification = Verification(hypothesis, fix, emit)
    if by_ends:
        answer = verification.between_ends(
            bad, locate(hypothesis.candidates, bad.package, str(fix).split("==")[-1])
        )
    else:
        answer = verification.answer(bad, request.options.compiles)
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
        return outside.open_host(request.spec.runs_on), try_version(hypothesis, emit)
    return None


def _reproduced(request: Request, outside: Outside, emit: Emit) -> Reproduced | None:
    fitted = check_provenance(request.spec, outside.catalog, emit)
    held = reproduce_any(
        request, lambda asked, to: _hypotheses(asked, outside, to, "reproduce"), fitted, emit
    )
    if not held:
        return None
    hypothesis, bad = held
    candidates, claimed = hypothesis.candidates, claimed_good(hypothesis, bad, emit)
    line = release_line(candidates, candidates.series(bad.package), [bad, *claimed])
    others = line[: line.index(bad) + 1] if request.options.only_range else line
    calibrate(
        hypothesis.runs,
        bad,
        claimed,
        () if hypothesis.subject.has_flagged_good else others,
        hypothesis.spec.leads.symptom.factor,
        emit,
    )
    emit(Specified(as_it_ran(hypothesis, bad)))
    return Reproduced(hypothesis, bad, claimed, line)


def _goes_by_locks(request: Request) -> bool:
    return bool(request.locks) and not (request.spec.good or request.spec.bad)


def _search_locks(request: Request, outside: Outside, emit: Emit) -> bool:
    """False if pasted lock files both fail, which leaves the usual search."""
    tries = _hypotheses(request, outside, emit, "reproduce")
    if not tries or not (locked := reproduce_locked(tries, request, emit)):
        return True
    if ended := why_not_good(locked):
        if request.spec.good_lock:
            raise ended
        emit(ended.why)
        return False
    for culprit, candidates in blame_upgrades(locked, emit):
        report_culprit(culprit, emit)
        sharpen(culprit, candidates, request, emit)
    if request.options.until == "commits":
        shrink_if_time_is_left(
            locked.hypothesis.runs, locked.bad, locked.good, outside.environments.seconds_left(), emit
        )
    return True


def _hypotheses(request: Request, outside: Outside, emit: Emit, stage: str) -> Sequence[Hypothesis]:
    found = hypotheses(
        request, outside.catalog, outside.environments, outside.hardware, outside.open_host, emit
    )
    emit(Entered(stage))
    return found
