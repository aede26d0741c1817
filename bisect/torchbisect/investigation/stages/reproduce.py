"""Make the reported failure happen, and let that run fix the signature."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

from torchbisect.catalog.release import Release
from torchbisect.core.errors import NoRoom, Unavailable
from torchbisect.core.probe import Candidate
from torchbisect.investigation.axes.releases import newest_of, release_line
from torchbisect.investigation.candidates import Candidates
from torchbisect.investigation.events import (
    Concluded,
    Emit,
    Entered,
    Inconclusive,
    Lacks,
    Matched,
    Newest,
    Prepared,
    Probed,
    Proposed,
    Rejected,
    Specified,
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
from torchbisect.investigation.stages.lacks import what_is_missing
from torchbisect.investigation.stages.rivals import (
    doubt_eager_error,
    is_tied_beyond_the_script,
    missing_error,
    rival_that_holds,
    undecided,
    why_not_counted,
)
from torchbisect.investigation.stages.specifying import as_it_ran, check_on_offer
from torchbisect.investigation.stages.start import Start
from torchbisect.investigation.stages.starts import also_named, as_reported, starts
from torchbisect.investigation.stages.undeclared import check_declared
from torchbisect.investigation.work import hushes
from torchbisect.judge.checks.prints import Prints
from torchbisect.judge.checks.raises import Raises
from torchbisect.judge.exceptions import absent_api
from torchbisect.judge.judgement import Judgement, Signature, skip
from torchbisect.judge.quoting import is_output_quoted_in
from torchbisect.judge.silenced import SILENCED
from torchbisect.spec import Spec

# (runs, seconds) spent on a repro that passes. 20 passes leave a 1% chance of missing a failure in five.
PATIENCE = (20, 90.0)
PATIENCE_IF_INTERMITTENT = (100, 900.0)
LEAST_TRIES = 3
FAILURES_FOR_A_RATE = 4
CLAIM_DOUBT = 0.01
MOST_GUESSED_STARTS = 2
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
        return self.hypothesis.runs.samples(self.candidate)

    @property
    def passed(self) -> bool:
        return self.hypothesis.runs.state(self.start.point.only(self.candidate)) == "good"

    @property
    def passes(self) -> int:
        return sum(each.judgement.result == "good" for each in self.samples)

    @property
    def release(self) -> Release | None:
        return None if self.start.point.commit else self.start.point.release

    def is_of(self, hypothesis: Hypothesis) -> bool:
        return self.hypothesis.runs is hypothesis.runs

    def using(self, candidates: Candidates, release: Release) -> "Attempt":
        """The same release with other dependencies, which the rest of the search then keeps."""
        point = as_reported(candidates, release)
        hypothesis = replace(self.hypothesis, candidates=candidates)
        return Attempt(hypothesis, replace(self.start, point=point), point.choices[0])


def reproduce(
    hypotheses: Sequence[Hypothesis],
    request: Request,
    fitted: dict[str, str],
    emit: Emit,
    only: Starts | None = None,
) -> tuple[Hypothesis, Point] | None:
    """The hypothesis that held, and where. `fitted` has the versions that the reporter's traceback fits.

    With `only`, it is tried where that says, and not on the versions that the report suggests.
    """
    misses: list[Attempt] = []
    where = only or partial(starts, options=request.options, fitted=fitted, emit=emit)
    guesses = [each for each in hypotheses if each.spec.leads.is_a_guess]
    if not (read := [each for each in hypotheses if not each.spec.leads.is_a_guess]):
        for attempt in _first_tries(guesses, lambda each: islice(where(each), MOST_GUESSED_STARTS), misses):
            if signature := _run(attempt):
                return _accept(attempt, signature, emit, looks_later=False)
        return None
    attempts = _attempts(read, guesses, where, misses)
    for attempt in chain(attempts, () if only else _last_resorts(read[0], misses)):
        chosen = _choose(attempt, guesses, emit)
        if not only and not (chosen and chosen[1].described):
            check_declared(attempt.hypothesis, attempt.samples[-1], request)
        if chosen:
            return _accept(*chosen, emit, looks_later=not only)
    lacks_full = False
    if full := _without_shortcuts(misses):
        with suppress(NoRoom):
            if signature := _run(full):
                return _accept(full, signature, emit, looks_later=not only)
        lacks_full = full.hypothesis.runs.experiment.full and not (full.samples and full.passed)
    _explain_misses(misses, request, emit, is_confined=bool(only), lacks_full=lacks_full)
    return None


def try_version(hypothesis: Hypothesis, emit: Emit) -> Sample:
    """One probe on the version that stands as the subject's bad one."""
    subject, runs = hypothesis.subject, hypothesis.runs
    if not subject.bad or not subject.bad[0].is_given:
        raise Rejected(note("version-needed", package=subject.package))
    point = locate(hypothesis.candidates, subject.package, subject.bad[0].text)
    runs.announce([point])
    runs.observe([point], here=True)
    sample = runs.samples(runs.chosen(point))[0]
    _describe(hypothesis, point, emit)
    judgement, found = sample.judgement, runs.recognise(sample)
    if isinstance(found, Signature):
        emit(Probed(sample.tested, judgement := found.alone(sample.run)))
        emit(Tried(point, mark_of(point, judgement), ()))
        if not (isinstance(found, Prints) and found.needs_comparison):
            emit(Matched(found.description, not found.needs_comparison))
    elif offer := check_on_offer(hypothesis, sample):
        emit(offer)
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


def _first_tries(hypotheses: Sequence[Hypothesis], starts: Starts, made: list[Attempt]) -> Iterator[Attempt]:
    for hypothesis in hypotheses:
        for start in starts(hypothesis):
            for candidate in start.point.choices:
                if not (attempt := Attempt(hypothesis, start, candidate)).samples:
                    made.append(attempt)
                    yield attempt
                    if attempt.passed:
                        break


def _attempts(
    hypotheses: Sequence[Hypothesis], guesses: Sequence[Hypothesis], starts: Starts, made: list[Attempt]
) -> Iterator[Attempt]:
    """Every way of trying the report once, and then more runs of those that passed."""
    yield from _first_tries(hypotheses, starts, made)
    for miss in list({each.release: each for each in made}.values())[:MOST_GUESSED_STARTS]:
        yield from _beside(miss, guesses)
    for hypothesis in hypotheses:
        first = next((each for each in made if each.is_of(hypothesis)), None)
        if first and (release := first.release):
            pinned = with_every_pin(hypothesis.candidates, release, hypothesis.spec)
            if not (attempt := first.using(pinned, release)).samples:
                # It is nearer to what the reporter ran, so it is the one to repeat and to report on.
                made.insert(made.index(first), attempt)
                yield attempt
    for hypothesis in hypotheses:
        passed = next((each for each in made if each.is_of(hypothesis) and each.passed), None)
        while passed and _worth_another_run(passed):
            yield passed


def _beside(attempt: Attempt, guesses: Sequence[Hypothesis]) -> Iterator[Attempt]:
    """The guesses, on the release of this attempt."""
    for guess in guesses if (release := attempt.release) else ():
        if release and release.package == guess.subject.package:
            other = replace(attempt, hypothesis=guess).using(guess.candidates, release)
            if not other.samples:
                yield other


def _last_resorts(hypothesis: Hypothesis, misses: Sequence[Attempt]) -> Iterator[Attempt]:
    """Guesses. A pass on one says nothing about the report, so they do not count among the misses."""
    firsts = {id(each.hypothesis.runs): each for each in reversed(misses)}
    for first in reversed(firsts.values()):
        if release := first.release:
            for later in of_later_days(first.hypothesis.candidates, release, hypothesis.spec):
                why = note("dependencies-of-a-later-day", day=later.day)
                start = replace(first.start, why=why, is_a_guess=True)
                if not (attempt := replace(first, start=start).using(later, release)).samples:
                    yield attempt
                    while _worth_another_run(attempt):
                        yield attempt
    for start in also_named(hypothesis):
        if not (attempt := Attempt(hypothesis, start, start.point.choices[0])).samples:
            yield attempt


def _without_shortcuts(misses: Sequence[Attempt]) -> Attempt | None:
    """A failure may need a cold start, or Triton or an NVIDIA library merely to be there."""
    if not (miss := next((each for each in misses if each.passed), None)):
        return None
    full = miss.hypothesis.spec.leads.variant != "cpu" and any(each.run.lean for each in miss.samples)
    cold = all(each.run.warm for each in miss.samples)
    runs = miss.hypothesis.runs
    plain = runs.of(runs.experiment.but(full=full, cold=cold))
    return replace(miss, hypothesis=replace(miss.hypothesis, runs=plain)) if full or cold else None


def _choose(attempt: Attempt, guesses: Sequence[Hypothesis], emit: Emit) -> tuple[Attempt, Signature] | None:
    """Run it. A reading whose failure the report describes goes before one that is only taken to be meant."""
    signature, hypothesis, sample = _run(attempt), attempt.hypothesis, attempt.samples[-1]
    leads = hypothesis.spec.leads
    if signature and signature.described:
        doubt_eager_error(hypothesis, sample, signature, emit)
        # The slip that a later comment corrects may raise an error of the very class that the report names.
        is_quoted = not isinstance(signature, Raises) or (
            leads.symptom.raised and leads.symptom.raised.message
        )
        if is_quoted or leads.is_a_guess:
            return attempt, signature
    elif leads.is_a_guess:
        return None
    else:
        rival = rival_that_holds(hypothesis, sample)
        if not rival and len(attempt.samples) == 1 and not attempt.start.is_a_guess:
            rival = missing_error(hypothesis, sample, emit)
        if rival and (not attempt.start.is_blind or is_tied_beyond_the_script(rival[0], sample, rival[1])):
            return replace(attempt, hypothesis=rival[0]), rival[1]
    if not signature:
        return None
    for other in _beside(attempt, [each for each in guesses if each.spec.leads.is_a_correction]):
        if found := _run(other):
            return other, found
        found_too = other.hypothesis.runs.recognise(other.samples[-1])
        if (
            not signature.described
            and isinstance(found_too, Raises)
            and found_too.description != signature.description
        ):
            _describe(hypothesis, attempt.start.point.only(attempt.candidate), emit)
            emit(Proposed(as_it_ran(other.hypothesis, other.start.point)))
            raise Inconclusive(note("readings-undecided", name=attempt.start.point.name))
    for spec in undecided(hypothesis, sample) if signature.needs_comparison else ():
        emit(Proposed(spec))
    return attempt, signature


def _run(attempt: Attempt) -> Signature | None:
    hypothesis, point = attempt.hypothesis, attempt.start.point
    hypothesis.runs.announce([point])
    hypothesis.runs.run([attempt.candidate], attempt.start.then or likely_next(hypothesis, point), here=True)
    last = attempt.samples[-1]
    found = hypothesis.runs.recognise(last)
    if not isinstance(found, Signature):
        return None
    if why := why_not_counted(hypothesis, last, found, attempt.start):
        hypothesis.runs.overrule(last, skip("other-failure", why))
        return None
    return found


def _accept(
    attempt: Attempt, signature: Signature, emit: Emit, *, looks_later: bool
) -> tuple[Hypothesis, Point]:
    hypothesis, candidate, point = attempt.hypothesis, attempt.candidate, attempt.start.point
    runs, subject = hypothesis.runs, hypothesis.subject
    runs.adopt(signature)
    if attempt.start.why:
        emit(attempt.start.why)
    if candidate != point.choices[0] and not point.commit and not candidate.forced:
        emit(note("pins-dropped", name=point.name))
    point = point.only(candidate)
    runs.show([point])
    _describe(hypothesis, point, emit)
    if looks_later and (later := _later_failure(attempt, signature, emit)):
        return _accept(later[0], later[1], emit, looks_later=False)
    emit(Matched(signature.description, not signature.needs_comparison))
    is_quoted = looks_later and hypothesis.spec.leads.symptom.kind != "none"
    if is_quoted and isinstance(signature, Raises) and not signature.described:
        emit(note("failure-undescribed"))
    _learn_failure_rate(attempt)
    if point.commit and subject.bad and not subject.bad[0].is_given:
        # The search goes on from the release under the reporter's own commit, if that fails too.
        release = hypothesis.candidates.find(point.package, candidate.version(point.package))
        if release and runs.settle(plain := as_reported(hypothesis.candidates, release)) == "bad":
            return hypothesis, plain.only(runs.chosen(plain))
    return hypothesis, point


def _later_failure(attempt: Attempt, signature: Signature, emit: Emit) -> tuple[Attempt, Signature] | None:
    """Another failure that the report describes, on a later version that it calls bad.

    A report may quote an old release's error beside its own trouble, and bisecting that would find a false fix.
    """
    hypothesis, release = attempt.hypothesis, attempt.release
    subject, runs = hypothesis.subject, hypothesis.runs
    leads = hypothesis.spec.leads
    stated = leads.latest_bad.get(subject.package)
    if not release or not stated or signature.needs_comparison or any(each.is_given for each in subject.bad):
        return None
    later = find_release(hypothesis.candidates, subject.package, stated)
    if not later or not later.pythons or later.number <= release.number:
        return None
    point = as_reported(hypothesis.candidates, later)
    if (state := runs.settle(point)) == "skip":
        other = Attempt(hypothesis, Start(point), point.choices[0])
        found = runs.recognise(other.samples[0])
        if isinstance(found, Signature) and found.described:
            return other, found
        rival = rival_that_holds(hypothesis, other.samples[0])
        return rival and (replace(other, hypothesis=rival[0]), rival[1])
    if state == "good" and leads.symptom.has_other_trouble and runs.settle(point, CLAIM_DOUBT) == "good":
        emit(Suggested(f"--bad={release.version}"))
        for spec in undecided(hypothesis, runs.samples(runs.chosen(point))[0]):
            emit(Proposed(spec.but(bad=(f"{point.package}=={point.label}",))))
        facts = {"name": attempt.start.point.name, "later": point.label, "failure": signature.description}
        raise Inconclusive(note("error-of-another-version", **facts))
    return None


def _learn_failure_rate(attempt: Attempt) -> None:
    """Run it again, and more if it is flaky, so that later stages know what one pass is worth.

    A failure that came at the first try and is known by its message needs no repeat here: the final pair gets them.
    """
    runs, samples, point = attempt.hypothesis.runs, attempt.samples, attempt.start.point
    then = likely_next(attempt.hypothesis, point)
    # A second run also shows which printed values vary.
    if len(samples) < 2 and (isinstance(runs.signature, Prints) or not runs.looks_steady):
        runs.run([attempt.candidate], then, here=True)
    if isinstance(runs.signature, Prints):
        runs.adopt(runs.signature.steadied(samples[-1].run))
    while len(samples) < PATIENCE_IF_INTERMITTENT[0] and not runs.experiment.exclusive:
        results = [each.judgement.result for each in samples]
        if results.count("bad") >= FAILURES_FOR_A_RATE or not ("good" in results or runs.is_said_to_be_flaky):
            return
        runs.announce([point])
        runs.run([attempt.candidate] * runs.workers, then, here=True)


def _worth_another_run(attempt: Attempt) -> bool:
    most, seconds = PATIENCE_IF_INTERMITTENT if attempt.hypothesis.spec.flaky else PATIENCE
    count = attempt.passes
    if not attempt.passed:
        return False
    if asked := attempt.hypothesis.runs.min_runs:
        return count < asked
    spent = sum(each.run.seconds for each in attempt.samples if each.judgement.result == "good")
    return count < LEAST_TRIES or (count < most and spent < seconds)


def _describe(hypothesis: Hypothesis, point: Point, emit: Emit) -> None:
    runs, candidate, versions = hypothesis.runs, hypothesis.runs.chosen(point), None
    emit(Specified(as_it_ran(hypothesis, point)))
    with suppress(Unavailable):
        plan = hypothesis.candidates.environments.plan(candidate)
        versions = plan.versions
        for text in plan.notes:
            emit(note("resolution", text=text))
    emit(Prepared(runs.experiment.repro, candidate, versions))


def _explain_misses(
    misses: Sequence[Attempt], request: Request, emit: Emit, *, is_confined: bool, lacks_full: bool
) -> None:
    miss = next((each for each in misses if each.passed), misses[0])
    hypothesis, point, passes, spec = miss.hypothesis, miss.start.point, miss.passes, miss.hypothesis.spec
    _describe(hypothesis, point.only(miss.candidate), emit)
    hypothesis.runs.show([point.only(miss.candidate)])
    for other in (others := undecided(hypothesis, miss.samples[0])):
        emit(Proposed(other))
    if not any(each.passed and each.is_of(misses[0].hypothesis) for each in misses):
        skipped = next(one for each in misses for one in each.samples if one.judgement.result == "skip")
        _advise(hypothesis, skipped, request, emit)
        raise Inconclusive(note("untestable", name=point.name, why=skipped.judgement.reason))
    if hypothesis.subject.is_between_flags and not hypothesis.subject.is_installed:
        raise Rejected(note("bad-passes", version=point.label, runs=passes))
    if offer := check_on_offer(hypothesis, miss.samples[0]):
        emit(offer)
    if spec.leads.device != "cpu" and spec.runs_on == "cpu":
        raise Inconclusive(note("passes-on-cpu", runs=passes))
    if lacks_full:
        emit(Suggested("--full-install"))
        raise Inconclusive(note("passes-lean", name=point.name, runs=passes))
    # What came before it on the same version had more of the report's pins.
    for earlier in (each for each in misses[: misses.index(miss)] if each.start.point.place == point.place):
        if (why := earlier.samples[-1].judgement).code != "unavailable":
            raise Inconclusive(note("passes-without-pins", name=point.name, why=why.reason))
        emit(note("pins-dropped", name=point.name))
    if not miss.start.as_reported:
        if not is_confined:
            emit(Suggested("--bad=VERSION"))
        raise Inconclusive(note("substitute-passes", substitution=miss.start.why, runs=passes))
    if not hypothesis.subject.bad:
        _offer_an_undescribed_failure(misses, point, emit)
    _conclude_no_failure(miss, others, emit)
    # The report may name the wrong version. Only a quoted error can be told from a newer build's own.
    if (
        hypothesis.runs.experiment.stated
        and not hypothesis.runs.experiment.exclusive
        and not (request.options.only_range or is_confined)
    ):
        _try_the_newest(hypothesis, point, emit)


def _offer_an_undescribed_failure(misses: Sequence[Attempt], passed: Point, emit: Emit) -> None:
    """With no version named, a pass on one does not deny a report that another's failure may be about."""
    failing = [
        (release.number, release.version, found.description)
        for each in misses
        if (release := each.release) and each.is_of(misses[0].hypothesis) and each.samples
        if isinstance(found := each.hypothesis.runs.recognise(each.samples[0]), Signature)
        and not (isinstance(found, Raises) and absent_api(found.chain[0]))
        and not found.needs_comparison
    ]
    if failing:
        _, version, failure = max(failing)
        emit(Suggested(f"--bad={version}"))
        raise Inconclusive(note("fails-undescribed", name=passed.name, version=version, failure=failure))


def _conclude_no_failure(miss: Attempt, others: Sequence[Spec], emit: Emit) -> None:
    """It passes on the reported version, which denies the report unless that can be read in another way."""
    point, passes, spec = miss.start.point, miss.passes, miss.hypothesis.spec
    symptom, lines = spec.leads.symptom, miss.samples[0].run.stdout.split("\n")
    is_in_passing = symptom.raised and not symptom.raised.frames
    printed = [line for line in lines if line.strip()]
    # An error that is only named in a sentence may be an aside, and the output what the report is about.
    if is_in_passing and printed and all(is_output_quoted_in(each, symptom.complaint) for each in printed):
        emit(Suggested("--match=REGEX"))
        raise Inconclusive(note("passes-but-prints-alike", name=point.name))
    if others:
        raise Inconclusive(note("readings-undecided", name=point.name))
    emit(Concluded("not-reproduced", note("passes", name=point.name, runs=passes)))


def _advise(hypothesis: Hypothesis, skipped: Sample, request: Request, emit: Emit) -> None:
    if offer := check_on_offer(hypothesis, skipped):
        emit(offer)
    if remedy := _remedy(skipped.judgement, request):
        emit(remedy)
    if missing := what_is_missing(skipped):
        emit(Lacks(missing))


def _remedy(why: Judgement, request: Request) -> Suggested | None:
    if why.code in REMEDIES:
        return Suggested(REMEDIES[why.code])
    if request.options.metric or request.options.match or not request.spec.check:
        return Suggested("--metric=REGEX" if request.options.metric else "--match=REGEX")
    return None


def _try_the_newest(hypothesis: Hypothesis, passed: Point, emit: Emit) -> None:
    runs, candidates = hypothesis.runs, hypothesis.candidates
    point = newest_of(release_line(candidates, candidates.series(passed.package), [passed]))[-1]
    if point.place != passed.place:
        emit(Entered("newest"))
        runs.announce([point])
        runs.observe([point := point.only(point.choices[0])], here=True)
        while _worth_another_run(Attempt(hypothesis, Start(point), point.choices[0])):
            runs.observe([point], here=True)
        if runs.state(point) == "good" and (error := runs.experiment.stated) and hushes(point, error, runs):
            runs.rule_out(point, SILENCED)
        emit(Newest((mark := runs.mark(point),)))
        if mark.result == "bad":
            emit(
                Suggested(
                    f"--bad={mark.package}=={mark.version}" if point.beside else f"--bad={mark.version}"
                )
            )
