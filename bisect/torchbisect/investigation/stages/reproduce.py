"""Make the reported failure happen, and let that run fix the signature."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from torchbisect.catalog.release import Release
from torchbisect.core.errors import NoRoom, Unavailable
from torchbisect.core.probe import Candidate
from torchbisect.investigation.axes.releases import newest_of, release_line
from torchbisect.investigation.candidates import Candidates
from torchbisect.investigation.events import (
    Concluded,
    Entered,
    Inconclusive,
    Matched,
    Newest,
    Prepared,
    Probed,
    Rejected,
    Suggested,
    Tried,
    note,
)
from torchbisect.investigation.locate import find_release, locate
from torchbisect.investigation.points import Point
from torchbisect.investigation.runs import Sample, mark_of
from torchbisect.investigation.stages.dependencies import of_later_days, with_every_pin
from torchbisect.investigation.stages.hypotheses import Hypothesis, Request
from torchbisect.investigation.stages.known_good import likely_next
from torchbisect.investigation.stages.starts import Start, also_named, as_reported, starts
from torchbisect.judge.failures import Raises
from torchbisect.judge.judgement import Judgement, Signature, skip
from torchbisect.judge.printed import Prints
from torchbisect.judge.quoting import is_output_quoted_in
from torchbisect.judge.recognise import recognise
from torchbisect.report.model import Report

# (runs, seconds) spent on a repro that passes. 20 passes leave a 1% chance of missing a failure in five.
PATIENCE = (20, 90.0)
PATIENCE_IF_INTERMITTENT = (100, 900.0)
LEAST_TRIES = 3
FAILURES_FOR_A_RATE = 4
CLAIM_DOUBT = 0.01
# The flag that helps, by the reason for which the repro could not be judged.
REMEDIES = {
    "timeout": "--timeout=30m",
    "memory": "--memory=SIZE",
    "missing-module": "--with=PACKAGE",
    "needs-gpu": "--device=cuda",
    "no-number": "--metric=REGEX",
    "no-tests": "--cmd=LINE",
    "missing-file": "--data=PATH",
    "needs-download": "--download-host=HOST",
    "not-compared": "--good=VERSION",
    **dict.fromkeys(("needs-compiler", "missing-program"), "--base-image=IMAGE"),
    **dict.fromkeys(("absent-api", "unavailable"), "--bad=VERSION"),
}
Starts = Callable[[Hypothesis], Iterable[Start]]


@dataclass(frozen=True, eq=False)
class Attempt:
    hypothesis: Hypothesis
    start: Start
    candidate: Candidate

    @property
    def samples(self) -> list[Sample]:
        return self.hypothesis.evidence.samples(self.candidate)

    @property
    def passed(self) -> bool:
        return self.hypothesis.evidence.state(self.start.point.only(self.candidate)) == "good"

    @property
    def passes(self) -> int:
        return sum(each.judgement.result == "good" for each in self.samples)

    @property
    def release(self) -> Release | None:
        return None if self.start.point.commit else self.start.point.release

    def is_of(self, hypothesis: Hypothesis) -> bool:
        return self.hypothesis.evidence is hypothesis.evidence

    def using(self, candidates: Candidates, release: Release) -> "Attempt":
        """The same release with other dependencies, which the rest of the search then keeps."""
        point = as_reported(candidates, release)
        hypothesis = replace(self.hypothesis, candidates=candidates)
        return Attempt(hypothesis, replace(self.start, point=point), point.choices[0])


def reproduce(
    hypotheses: Sequence[Hypothesis], request: Request, fitted: dict[str, str], only: Starts | None = None
) -> tuple[Hypothesis, Point] | None:
    """The hypothesis that held, and where. `fitted` has the versions that the reporter's traceback fits.

    With `only`, it is tried where that says, and not on the versions that the report suggests.
    """
    misses: list[Attempt] = []
    attempts = _attempts(hypotheses, request, only or partial(starts, request=request, fitted=fitted), misses)
    for attempt in chain(attempts, () if only else _last_resorts(hypotheses[0], request, misses)):
        if signature := _run(attempt):
            return attempt.hypothesis, _accept(attempt, signature, None if only else request.report)
    lacks_full = False
    if full := _without_shortcuts(misses, request.report):
        with suppress(NoRoom):
            if signature := _run(full):
                return full.hypothesis, _accept(full, signature, None if only else request.report)
        lacks_full = full.hypothesis.evidence.experiment.full and not (full.samples and full.passed)
    _explain_misses(misses, request, is_confined=bool(only), lacks_full=lacks_full)
    return None


def try_version(hypothesis: Hypothesis) -> Sample:
    """One probe on the version that stands as the subject's bad one."""
    subject, evidence, emit = hypothesis.subject, hypothesis.evidence, hypothesis.evidence.emit
    if not subject.bad or not subject.bad[0].flagged:
        raise Rejected(note("version-needed", package=subject.package))
    point = locate(hypothesis.candidates, subject.package, subject.bad[0].text)
    evidence.announce([point])
    evidence.observe([point], here=True)
    sample = evidence.samples(evidence.chosen(point))[0]
    _describe(hypothesis, evidence.chosen(point))
    judgement, found = sample.judgement, recognise(evidence.claim, sample.run, sample.tested.trial.seed)
    if isinstance(found, Signature):
        emit(Probed(sample.tested, judgement := found.alone(sample.run)))
        emit(Tried(point, mark_of(point, judgement), ()))
        if not (isinstance(found, Prints) and found.needs_comparison):
            emit(Matched(found.description, not found.needs_comparison))
    emit(Newest((mark_of(point, judgement),)))
    if judgement.result == "skip":
        emit(Concluded("inconclusive", note("untestable", name=point.name, why=judgement.reason)))
    else:
        emit(
            Concluded("found")
            if judgement.result == "bad"
            else Concluded("not-reproduced", note("passed-once"))
        )
    return sample


def _attempts(
    hypotheses: Sequence[Hypothesis], request: Request, starts: Starts, made: list[Attempt]
) -> Iterator[Attempt]:
    """Every way of trying the report once, and then more runs of those that passed."""
    for hypothesis in hypotheses:
        for start in starts(hypothesis):
            for candidate in start.point.choices:
                if not (attempt := Attempt(hypothesis, start, candidate)).samples:
                    made.append(attempt)
                    yield attempt
                    if attempt.passed:
                        break
    for hypothesis in hypotheses:
        first = next((each for each in made if each.is_of(hypothesis)), None)
        if first and (release := first.release):
            pinned = with_every_pin(hypothesis.candidates, release, request.report)
            if not (attempt := first.using(pinned, release)).samples:
                # It is nearer to what the reporter ran, so it is the one to repeat and to report on.
                made.insert(made.index(first), attempt)
                yield attempt
    for hypothesis in hypotheses:
        passed = next((each for each in made if each.is_of(hypothesis) and each.passed), None)
        while passed and _worth_another_run(passed, request):
            yield passed


def _last_resorts(hypothesis: Hypothesis, request: Request, misses: Sequence[Attempt]) -> Iterator[Attempt]:
    """Guesses. A pass on one says nothing about the report, so they do not count among the misses."""
    firsts = {id(each.hypothesis.evidence): each for each in reversed(misses)}
    for first in reversed(firsts.values()):
        if release := first.release:
            for later in of_later_days(first.hypothesis.candidates, release, request.report):
                why = note("dependencies-of-a-later-day", day=later.day)
                start = replace(first.start, why=why, is_a_guess=True)
                if not (attempt := replace(first, start=start).using(later, release)).samples:
                    yield attempt
                    while _worth_another_run(attempt, request):
                        yield attempt
    for start in also_named(hypothesis, request.report):
        if not (attempt := Attempt(hypothesis, start, start.point.choices[0])).samples:
            yield attempt


def _without_shortcuts(misses: Sequence[Attempt], report: Report) -> Attempt | None:
    """A failure may need a cold start, or Triton or an NVIDIA library merely to be there."""
    if not (miss := next((each for each in misses if each.passed), None)):
        return None
    full = report.variant != "cpu" and any(each.run.lean for each in miss.samples)
    cold = all(each.run.warm for each in miss.samples)
    evidence = miss.hypothesis.evidence
    plain = evidence.of(evidence.experiment.but(full=full, cold=cold))
    return replace(miss, hypothesis=replace(miss.hypothesis, evidence=plain)) if full or cold else None


def _run(attempt: Attempt) -> Signature | None:
    hypothesis, point = attempt.hypothesis, attempt.start.point
    hypothesis.evidence.announce([point])
    hypothesis.evidence.run([attempt.candidate], likely_next(hypothesis, point), here=True)
    last = attempt.samples[-1]
    found = recognise(hypothesis.evidence.claim, last.run, last.tested.trial.seed)
    if isinstance(found, Signature) and attempt.start.is_a_guess and not found.described:
        last.judgement = skip("other-failure", f"the report does not describe {found.description}")
        hypothesis.evidence.emit(Probed(last.tested, last.judgement))
        return None
    return found if isinstance(found, Signature) else None


def _accept(attempt: Attempt, signature: Signature, report: Report | None) -> Point:
    hypothesis, candidate, point = attempt.hypothesis, attempt.candidate, attempt.start.point
    evidence, subject = hypothesis.evidence, hypothesis.subject
    evidence.adopt(signature)
    if attempt.start.why:
        evidence.emit(attempt.start.why)
    if candidate != point.choices[0] and not point.commit and not candidate.forced:
        evidence.emit(note("pins-dropped", name=point.name))
    point = point.only(candidate)
    evidence.show([point])
    _describe(hypothesis, candidate)
    if report and (later := _later_failure(attempt, signature, report)):
        return _accept(*later, None)
    evidence.emit(Matched(signature.description, not signature.needs_comparison))
    if report and report.symptom.kind != "none" and isinstance(signature, Raises) and not signature.described:
        evidence.emit(note("failure-undescribed"))
    _learn_failure_rate(attempt)
    if point.commit and subject.bad and not subject.bad[0].flagged:
        # The search goes on from the release under the reporter's own commit, if that fails too.
        release = hypothesis.candidates.find(point.package, candidate.version(point.package))
        if release and evidence.settle(plain := as_reported(hypothesis.candidates, release)) == "bad":
            return plain.only(evidence.chosen(plain))
    return point


def _later_failure(
    attempt: Attempt, signature: Signature, report: Report
) -> tuple[Attempt, Signature] | None:
    """Another failure that the report describes, on a later version that it calls bad.

    A report may quote an old release's error beside its own trouble, and bisecting that would find a false fix.
    """
    hypothesis, release = attempt.hypothesis, attempt.release
    subject, evidence = hypothesis.subject, hypothesis.evidence
    stated = report.latest_bad.get(subject.package)
    if not release or not stated or signature.needs_comparison or any(each.flagged for each in subject.bad):
        return None
    later = find_release(hypothesis.candidates, subject.package, stated)
    if not later or not later.pythons or later.number <= release.number:
        return None
    point = as_reported(hypothesis.candidates, later)
    if (state := evidence.settle(point)) == "skip":
        other = Attempt(hypothesis, Start(point), point.choices[0])
        found = recognise(evidence.claim, other.samples[0].run, other.samples[0].tested.trial.seed)
        return (other, found) if isinstance(found, Signature) and found.described else None
    if state == "good" and report.symptom.has_other_trouble and evidence.settle(point, CLAIM_DOUBT) == "good":
        evidence.emit(Suggested(f"--bad={release.version}"))
        facts = {"name": attempt.start.point.name, "later": point.label, "failure": signature.description}
        raise Inconclusive(note("error-of-another-version", **facts))
    return None


def _learn_failure_rate(attempt: Attempt) -> None:
    """Run it again, and more if it is flaky, so that later stages know what one pass is worth.

    A failure that came at the first try and is known by its message needs no repeat here: the final pair gets them.
    """
    evidence, samples, point = attempt.hypothesis.evidence, attempt.samples, attempt.start.point
    then = likely_next(attempt.hypothesis, point)
    # A second run also shows which printed values vary.
    if len(samples) < 2 and (isinstance(evidence.signature, Prints) or not evidence.looks_steady):
        evidence.run([attempt.candidate], then, here=True)
    if isinstance(evidence.signature, Prints):
        evidence.adopt(evidence.signature.steadied(samples[-1].run))
    while len(samples) < PATIENCE_IF_INTERMITTENT[0] and not evidence.experiment.exclusive:
        results = [each.judgement.result for each in samples]
        if results.count("bad") >= FAILURES_FOR_A_RATE or not (
            "good" in results or evidence.claim.symptom.intermittent
        ):
            return
        evidence.announce([point])
        evidence.run([attempt.candidate] * evidence.host.workers, then, here=True)


def _worth_another_run(attempt: Attempt, request: Request) -> bool:
    runs, seconds = PATIENCE_IF_INTERMITTENT if request.report.symptom.intermittent else PATIENCE
    count = attempt.passes
    if not attempt.passed:
        return False
    if request.options.runs:
        return count < request.options.runs
    spent = sum(each.run.seconds for each in attempt.samples if each.judgement.result == "good")
    return count < LEAST_TRIES or (count < runs and spent < seconds)


def _describe(hypothesis: Hypothesis, candidate: Candidate) -> None:
    evidence, versions = hypothesis.evidence, None
    with suppress(Unavailable):
        plan = evidence.environments.plan(candidate)
        versions = plan.versions
        for text in plan.notes:
            evidence.emit(note("resolution", text=text))
    evidence.emit(Prepared(evidence.experiment.repro, candidate, versions))


def _explain_misses(
    misses: Sequence[Attempt], request: Request, *, is_confined: bool, lacks_full: bool
) -> None:
    miss = next((each for each in misses if each.passed), misses[0])
    hypothesis, point, runs, emit = (
        miss.hypothesis,
        miss.start.point,
        miss.passes,
        miss.hypothesis.evidence.emit,
    )
    _describe(hypothesis, miss.candidate)
    hypothesis.evidence.show([point.only(miss.candidate)])
    if not any(each.passed and each.is_of(misses[0].hypothesis) for each in misses):
        why: Judgement = next(
            one.judgement for each in misses for one in each.samples if one.judgement.result == "skip"
        )
        emit(
            Suggested(REMEDIES.get(why.code, "--metric=REGEX" if request.options.metric else "--match=REGEX"))
        )
        raise Inconclusive(note("untestable", name=point.name, why=why.reason))
    if hypothesis.subject.is_between_flags:
        raise Rejected(note("bad-passes", version=point.label, runs=runs))
    if request.report.device != "cpu" and request.device == "cpu":
        raise Inconclusive(note("passes-on-cpu", runs=runs))
    if lacks_full:
        emit(Suggested("--full-install"))
        raise Inconclusive(note("passes-lean", name=point.name, runs=runs))
    # What came before it on the same version had more of the report's pins.
    for earlier in (each for each in misses[: misses.index(miss)] if each.start.point.place == point.place):
        if (why := earlier.samples[-1].judgement).code != "unavailable":
            raise Inconclusive(note("passes-without-pins", name=point.name, why=why.reason))
        emit(note("pins-dropped", name=point.name))
    if not miss.start.as_reported:
        if not is_confined:
            emit(Suggested("--bad=VERSION"))
        raise Inconclusive(note("substitute-passes", substitution=miss.start.why, runs=runs))
    claim, lines = hypothesis.evidence.claim, miss.samples[0].run.stdout.split("\n")
    is_in_passing = claim.symptom.raised and not claim.symptom.raised.frames
    printed = [line for line in lines if line.strip()]
    # An error that is only named in a sentence may be an aside, and the output what the report is about.
    if (
        is_in_passing
        and printed
        and all(is_output_quoted_in(each, claim.symptom.complaint) for each in printed)
    ):
        emit(Suggested("--match=REGEX"))
        raise Inconclusive(note("passes-but-prints-alike", name=point.name))
    emit(Concluded("not-reproduced", note("passes", name=point.name, runs=runs)))
    # The report may name the wrong version. Only a quoted error can be told from a newer build's own.
    if claim.symptom.raised and not claim.is_measured and not (request.options.only_range or is_confined):
        _try_the_newest(hypothesis, point)


def _try_the_newest(hypothesis: Hypothesis, passed: Point) -> None:
    evidence, candidates = hypothesis.evidence, hypothesis.candidates
    point = newest_of(release_line(candidates, candidates.series(passed.package), [passed]))[-1]
    if point.place != passed.place:
        evidence.emit(Entered("newest"))
        evidence.announce([point])
        evidence.observe([point := point.only(point.choices[0])], here=True)
        while evidence.state(point) == "good" and len(evidence.judgements(point)) < LEAST_TRIES:
            evidence.observe([point], here=True)
        evidence.emit(Newest((mark := evidence.mark(point),)))
        if mark.result == "bad":
            evidence.emit(
                Suggested(
                    f"--bad={mark.package}=={mark.version}" if point.beside else f"--bad={mark.version}"
                )
            )
