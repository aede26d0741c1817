"""Make the reported failure happen, and let that run fix the signature."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice, repeat, zip_longest
from typing import NoReturn

from torchbisect.core.errors import NoRoom
from torchbisect.investigation.events import (
    Concluded,
    Emit,
    Inconclusive,
    Matched,
    Newest,
    Probed,
    Proposed,
    Rejected,
    Suggested,
    Tried,
    note,
)
from torchbisect.investigation.locate import find_release, locate
from torchbisect.investigation.points import Point
from torchbisect.investigation.runs import Sample, mark_of
from torchbisect.investigation.stages.attempt import (
    PATIENCE_IF_INTERMITTENT,
    Attempt,
    describe,
    worth_another_run,
)
from torchbisect.investigation.stages.dependencies import of_later_days, with_every_pin
from torchbisect.investigation.stages.hypotheses import Hypothesis, Request
from torchbisect.investigation.stages.known_good import likely_next
from torchbisect.investigation.stages.misses import explain_misses, offer_an_undescribed_failure
from torchbisect.investigation.stages.rivals import (
    doubt_eager_error,
    missing_error,
    rival_that_holds,
    undecided,
    why_not_counted,
)
from torchbisect.investigation.stages.specifying import as_it_ran, check_on_offer
from torchbisect.investigation.stages.start import Start
from torchbisect.investigation.stages.starts import also_named, as_reported, starts
from torchbisect.investigation.stages.undeclared import check_declared
from torchbisect.judge.checks.prints import Prints
from torchbisect.judge.checks.raises import Raises
from torchbisect.judge.checks.warns import Warns
from torchbisect.judge.judgement import Signature, skip

FAILURES_FOR_A_RATE = 4
CLAIM_DOUBT = 0.01
MOST_GUESSED_STARTS = 2
Starts = Callable[[Hypothesis], Iterable[Start]]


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
    attempts = _attempts(read, guesses, where, misses, emit if not only else None)
    for attempt in chain(attempts, () if only else _last_resorts(read[0], misses)):
        chosen = _choose(attempt, guesses, emit)
        if not only and not (chosen and chosen[1].described):
            check_declared(attempt.hypothesis, attempt.samples[-1], request)
        if chosen and attempt.hypothesis.spec.leads.is_only_offered:
            attempt.hypothesis.runs.overrule(
                attempt.samples[-1], skip("other-failure", "it may be meant to fail")
            )
            _leave_open(misses[0], attempt, emit)
        if chosen:
            return _accept(*chosen, emit, looks_later=not only)
    lacks_full = False
    if full := _without_shortcuts(misses):
        with suppress(NoRoom):
            if signature := _run(full):
                return _accept(full, signature, emit, looks_later=not only)
        lacks_full = full.hypothesis.runs.experiment.full and not (full.samples and full.passed)
    explain_misses(misses, request, emit, is_confined=bool(only), lacks_full=lacks_full)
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
    describe(hypothesis, point, emit)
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
    """Script by script. A quoted error can be told on any release, so a sweep for one takes the scripts in turn."""
    error = hypotheses[0].spec.leads.symptom.raised if hypotheses else None
    ways = [zip(repeat(each), starts(each)) for each in hypotheses]
    in_turn = error and error.message and not hypotheses[0].subject.bad
    for hypothesis, start in _interleaved(ways) if in_turn else chain(*ways):
        for candidate in start.point.choices:
            if not (attempt := Attempt(hypothesis, start, candidate)).samples:
                made.append(attempt)
                yield attempt
                if attempt.passed:
                    break


def _interleaved(ways: Sequence[Iterable[tuple[Hypothesis, Start]]]) -> Iterator[tuple[Hypothesis, Start]]:
    return filter(None, chain.from_iterable(zip_longest(*ways)))


def _attempts(
    hypotheses: Sequence[Hypothesis],
    guesses: Sequence[Hypothesis],
    starts: Starts,
    made: list[Attempt],
    offer: Emit | None,
) -> Iterator[Attempt]:
    """Every way of trying the report once, and then more runs of those that passed.

    `offer` is None where the caller has chosen the versions, and no other may be tried or offered.
    """
    yield from _first_tries(hypotheses, starts, made)
    for miss in list({each.release: each for each in made}.values())[:MOST_GUESSED_STARTS]:
        yield from _beside(miss, guesses)
    if offer and not hypotheses[0].subject.bad:
        offer_an_undescribed_failure(made, offer)
    # The report's words may have been read the wrong way round. A pass here is no miss, as it says nothing.
    for start in also_named(hypotheses[0]) if offer else ():
        if not (attempt := Attempt(hypotheses[0], start, start.point.choices[0])).samples:
            yield attempt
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
        while passed and worth_another_run(passed):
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
                    while worth_another_run(attempt):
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
        if rival and not why_not_counted(rival[0], sample, rival[1], attempt.start):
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
            _leave_open(attempt, other, emit)
    for spec in undecided(hypothesis, sample) if signature.needs_comparison else ():
        emit(Proposed(spec))
    return attempt, signature


def _leave_open(first: Attempt, other: Attempt, emit: Emit) -> NoReturn:
    describe(first.hypothesis, first.start.point.only(first.candidate), emit)
    emit(Proposed(as_it_ran(other.hypothesis, other.start.point)))
    raise Inconclusive(note("readings-undecided", name=other.start.point.name))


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
    describe(hypothesis, point, emit)
    if looks_later and (later := _later_failure(attempt, signature, emit)):
        return _accept(later[0], later[1], emit, looks_later=False)
    emit(Matched(signature.description, not signature.needs_comparison))
    is_quoted = looks_later and hypothesis.spec.leads.symptom.kind != "none"
    if is_quoted and isinstance(signature, Raises | Warns) and not signature.described:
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
