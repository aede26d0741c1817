"""Make the reported failure happen, and let that run fix the signature."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain

from torchbisect.errors import Unavailable
from torchbisect.investigation.axes.releases import newest_of, release_line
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
from torchbisect.investigation.evidence import Sample, mark_of
from torchbisect.investigation.locate import (
    locate,
)
from torchbisect.investigation.points import Point
from torchbisect.investigation.stages.hypotheses import Hypothesis, Request
from torchbisect.investigation.stages.known_good import likely_next
from torchbisect.investigation.stages.starts import Start, also_named, as_reported, starts
from torchbisect.judge.judgement import Judgement, Signature, skip
from torchbisect.judge.printed import Prints
from torchbisect.judge.recognise import recognise
from torchbisect.probe import Candidate
from torchbisect.report.model import Report

# (runs, seconds) spent on a repro that passes. 20 passes leave a 1% chance of missing a failure in five.
PATIENCE = (20, 90.0)
PATIENCE_IF_INTERMITTENT = (100, 900.0)
LEAST_TRIES = 3
FAILURES_FOR_A_RATE = 4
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
    **dict.fromkeys(("needs-compiler", "missing-program"), "--base-image=IMAGE"),
    **dict.fromkeys(("absent-api", "unavailable"), "--bad=VERSION"),
}
Starts = Callable[[Hypothesis], Iterable[Start]]


@dataclass(frozen=True)
class Attempt:
    hypothesis: Hypothesis
    start: Start
    candidate: Candidate

    @property
    def samples(self) -> list[Sample]:
        return self.hypothesis.evidence.samples(self.candidate)

    @property
    def passed(self) -> bool:
        return all(each.judgement.result == "good" for each in self.samples)


def reproduce(
    hypotheses: Sequence[Hypothesis], request: Request, fitted: dict[str, str], only: Starts | None = None
) -> tuple[Hypothesis, Point] | None:
    """The hypothesis that held, and where. `fitted` has the versions that the reporter's traceback fits.

    With `only`, it is tried where that says, and not on the versions that the report suggests.
    """
    misses: list[Attempt] = []
    for attempt in _attempts(
        hypotheses, request, only or partial(starts, request=request, fitted=fitted), misses
    ):
        if signature := _run(attempt):
            return attempt.hypothesis, _accept(attempt, signature)
    # A pass on these says nothing about the report, so they do not count among the misses.
    for start in () if only else also_named(hypotheses[0], request.report):
        attempt = Attempt(hypotheses[0], start, start.point.choices[0])
        if not attempt.samples and (signature := _run(attempt)):
            return attempt.hypothesis, _accept(attempt, signature)
    _explain_misses(misses, request, is_confined=bool(only))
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
        passed = next((each for each in made if each.hypothesis is hypothesis and each.passed), None)
        while passed and _worth_another_run(passed, request):
            yield passed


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


def _accept(attempt: Attempt, signature: Signature) -> Point:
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
    evidence.emit(Matched(signature.description, not signature.needs_comparison))
    _learn_failure_rate(attempt)
    if point.commit and subject.bad and not subject.bad[0].flagged:
        # The search goes on from the release under the reporter's own commit, if that fails too.
        release = hypothesis.candidates.find(point.package, candidate.version(point.package))
        if release and evidence.settle(plain := as_reported(hypothesis.candidates, release)) == "bad":
            return plain.only(evidence.chosen(plain))
    return point


def _learn_failure_rate(attempt: Attempt) -> None:
    """Run it again, and more if it is flaky, so that later stages know what one pass is worth."""
    evidence, samples, point = attempt.hypothesis.evidence, attempt.samples, attempt.start.point
    then = likely_next(attempt.hypothesis, point)
    if len(samples) < 2:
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
    count = len(attempt.samples)
    if request.options.runs:
        return count < request.options.runs
    return count < LEAST_TRIES or (
        count < runs and sum(each.run.seconds for each in attempt.samples) < seconds
    )


def _describe(hypothesis: Hypothesis, candidate: Candidate) -> None:
    evidence, versions = hypothesis.evidence, None
    with suppress(Unavailable):
        plan = evidence.environments.plan(candidate)
        versions = plan.versions
        for text in plan.notes:
            evidence.emit(note("resolution", text=text))
    evidence.emit(Prepared(evidence.experiment.repro, candidate, versions))


def _explain_misses(misses: Sequence[Attempt], request: Request, *, is_confined: bool) -> None:
    miss = next((each for each in misses if each.passed), misses[0])
    hypothesis, point, runs, emit = (
        miss.hypothesis,
        miss.start.point,
        len(miss.samples),
        miss.hypothesis.evidence.emit,
    )
    _describe(hypothesis, miss.candidate)
    hypothesis.evidence.show([point.only(miss.candidate)])
    if not any(each.passed and each.hypothesis is misses[0].hypothesis for each in misses):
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
    if _may_need_full_install(miss, request.report):
        emit(Suggested("--full-install"))
    if not miss.start.as_reported:
        if not is_confined:
            emit(Suggested("--bad=VERSION"))
        raise Inconclusive(note("substitute-passes", substitution=miss.start.why, runs=runs))
    emit(Concluded("not-reproduced", note("passes", name=point.name, runs=runs)))
    claim = hypothesis.evidence.claim
    # The report may name the wrong version. Only a quoted error can be told from a newer build's own.
    if claim.symptom.raised and not claim.is_measured and not (request.options.only_range or is_confined):
        _try_the_newest(hypothesis, point)


def _may_need_full_install(miss: Attempt, report: Report) -> bool:
    """Whether the runs left out something that the report speaks of.

    Its list of installed packages does not count, as nearly every one has them all.
    """
    if not any(each.run.lean for each in miss.samples):
        return False
    if not (omitted := miss.hypothesis.evidence.environments.plan(miss.candidate).omitted):
        return False
    symptom = report.symptom
    texts = [
        report.title,
        *((symptom.raised.type, symptom.raised.message) if symptom.raised else ()),
        *(each.text for each in (*symptom.actual, *symptom.expected)),
        *(frame.file for each in report.sightings for frame in each.frames),
    ]
    # People write Triton and cuBLAS, where the files are called triton and libcublas.
    names = (*omitted.modules, *omitted.libraries, *chain(*omitted.libraries.values()))
    return omitted.but(modules=tuple(map(str.lower, names))).is_named_in("\n".join(texts).lower())


def _try_the_newest(hypothesis: Hypothesis, passed: Point) -> None:
    evidence, candidates = hypothesis.evidence, hypothesis.candidates
    point = newest_of(release_line(candidates, candidates.series(passed.package), [passed]))[-1]
    if point != passed:
        evidence.emit(Entered("newest"))
        evidence.announce([point])
        evidence.observe([point := point.only(point.choices[0])], here=True)
        evidence.emit(Newest((mark := evidence.mark(point),)))
        if mark.result == "bad":
            evidence.emit(
                Suggested(
                    f"--bad={mark.package}=={mark.version}" if point.beside else f"--bad={mark.version}"
                )
            )
