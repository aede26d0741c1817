"""What to say when no attempt showed the reported failure."""

import re
from collections.abc import Sequence

from torchbisect.investigation.axes.releases import newest_of, release_line
from torchbisect.investigation.events import (
    Concluded,
    Emit,
    Entered,
    Inconclusive,
    Lacks,
    Newest,
    Proposed,
    Rejected,
    Suggested,
    note,
)
from torchbisect.investigation.points import Point
from torchbisect.investigation.runs import Sample
from torchbisect.investigation.stages.attempt import Attempt, describe, worth_another_run
from torchbisect.investigation.stages.hypotheses import Hypothesis, Request
from torchbisect.investigation.stages.lacks import what_is_missing
from torchbisect.investigation.stages.rivals import (
    undecided,
)
from torchbisect.investigation.stages.specifying import check_on_offer
from torchbisect.investigation.stages.start import Start
from torchbisect.investigation.work import hushes
from torchbisect.judge.checks.raises import Raises
from torchbisect.judge.exceptions import absent_api
from torchbisect.judge.judgement import Judgement, Signature
from torchbisect.judge.quoting import is_output_quoted_in
from torchbisect.judge.silenced import SILENCED
from torchbisect.spec import Spec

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


def explain_misses(
    misses: Sequence[Attempt], request: Request, emit: Emit, *, is_confined: bool, lacks_full: bool
) -> None:
    miss = next((each for each in misses if each.passed), misses[0])
    hypothesis, point, passes, spec = miss.hypothesis, miss.start.point, miss.passes, miss.hypothesis.spec
    describe(hypothesis, point.only(miss.candidate), emit)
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
    _conclude_no_failure(miss, others, emit)
    # The report may name the wrong version. Only a quoted error can be told from a newer build's own.
    if (
        hypothesis.runs.experiment.stated
        and not hypothesis.runs.experiment.exclusive
        and not (request.options.only_range or is_confined)
    ):
        _try_the_newest(hypothesis, point, emit)


def offer_an_undescribed_failure(misses: Sequence[Attempt], emit: Emit) -> None:
    """With no version named, a pass on one does not deny a report that another's failure may be about."""
    failing = [
        (release, each, found)
        for each in misses
        if (release := each.release)
        and each.is_of(misses[0].hypothesis)
        and each.start.is_a_guess
        and each.samples
        if isinstance(found := each.hypothesis.runs.recognise(each.samples[0]), Signature)
        and not (isinstance(found, Raises) and absent_api(found.chain[0]))
        and not found.needs_comparison
    ]
    if failing:
        release, attempt, found = max(failing, key=lambda each: each[0].number)
        describe(attempt.hypothesis, attempt.start.point.only(attempt.candidate), emit)
        attempt.hypothesis.runs.show([each.start.point for each in misses if each.is_of(attempt.hypothesis)])
        emit(Suggested(f"--bad={release.version}"))
        raise Inconclusive(
            note("fails-undescribed", name=attempt.start.point.name, failure=found.description)
        )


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
    if _may_be_unseen(spec):
        raise Inconclusive(note("passes-with-nothing-to-seek", name=point.name))
    if others:
        raise Inconclusive(note("readings-undecided", name=point.name))
    emit(Concluded("not-reproduced", note("passes", name=point.name, runs=passes)))


def _may_be_unseen(spec: Spec) -> bool:
    """Compiled code can "fail" by recompiling or by falling back to eager, and a plain run shows neither."""
    symptom = spec.leads.symptom
    is_vague = symptom.kind in ("exception", "none") and not (symptom.raised or spec.check)
    return (
        is_vague
        and spec.leads.is_from_a_report
        and "torch.compile" in spec.repro.script
        and not re.search(r"fullgraph ?= ?True|assert", spec.repro.script)
        and not re.search(r"(?i)rais|throw|error|exception|crash", symptom.complaint)
    )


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
        while worth_another_run(Attempt(hypothesis, Start(point), point.choices[0])):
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
