"""Lets runs choose among the readings of one script: another error, a missing one, or the eager side's."""

import ast
import builtins
import re
from collections.abc import Iterator
from dataclasses import replace

from torchbisect.core.probe import SCRIPT, Run
from torchbisect.core.values import Raised
from torchbisect.investigation.events import Emit, Inconclusive, Proposed, note
from torchbisect.investigation.locate import find_release
from torchbisect.investigation.points import Point
from torchbisect.investigation.runs import Sample
from torchbisect.investigation.stages.hypotheses import Hypothesis
from torchbisect.investigation.stages.start import Start
from torchbisect.judge.check import Check
from torchbisect.judge.checks.differs_from import DiffersFromCheck, Disagrees
from torchbisect.judge.checks.prints import Prints, shows
from torchbisect.judge.checks.raises import Raises
from torchbisect.judge.checks.should_raise import ShouldRaiseCheck
from torchbisect.judge.exceptions import absent_api, summary
from torchbisect.judge.guess import Guess
from torchbisect.judge.judgement import Signature
from torchbisect.judge.messages import quotable
from torchbisect.judge.obstacles import obstacle, other_failure
from torchbisect.judge.quoting import quoted_lines, shares_a_name
from torchbisect.judge.staged import why_staged
from torchbisect.judge.wording import alike
from torchbisect.pycode import syntax
from torchbisect.pycode.assertions import states_a_value
from torchbisect.report.model import FROM_ANOTHER, Stated, Symptom
from torchbisect.report.prose import keywords
from torchbisect.report.script.observing import is_never_alike, was_made_to_print
from torchbisect.spec import Spec, stated

_DEVICE = re.compile(r"cpu|cuda(?::0)?|mps|[xhn]pu")
Reading = tuple[Hypothesis, Signature]


def rival_that_holds(hypothesis: Hypothesis, sample: Sample) -> Reading | None:
    """Another reading whose failure the run shows. An error that is not quoted must be the compiler's doing."""
    for rival, found in _matching(hypothesis, sample):
        # Beside a quoted error, the values may only be what the script prints on its way there.
        is_open = not hypothesis.spec.leads.symptom.raised
        if is_open and isinstance(found, Prints) and found.actual:
            eager = None if found.expected else _eagerly(hypothesis, sample)
            if found.expected or (eager and _prints_otherwise(found, eager)):
                return rival, found
        if not isinstance(found, Raises) or not found.described:
            continue
        if rival.spec.leads.symptom.raised or (
            (eager := _eagerly(hypothesis, sample)) and not obstacle(eager)
        ):
            return rival, found
    return _quoted_output(hypothesis, sample)


def _quoted_output(hypothesis: Hypothesis, sample: Sample) -> Reading | None:
    """The run prints just what the report shows, and the eager run prints something else."""
    spec, guess, output = hypothesis.spec, hypothesis.runs.failure_check, sample.run.stdout
    symptom, repro = spec.leads.symptom, hypothesis.runs.experiment.repro
    if not isinstance(guess, Guess) or symptom.raised or obstacle(sample.run) or is_never_alike(repro):
        return None
    lines = {line.strip() for line in output.split("\n")} - {""}
    wrong, right = quoted_lines(lines, symptom.complaint, repro.script)
    if not wrong or lines - wrong - right or not (eager := _eagerly(hypothesis, sample)) or obstacle(eager):
        return None
    differing = lines - {line.strip() for line in eager.stdout.split("\n")}
    if (
        not differing
        or differing - wrong
        or any(shows(each, "\n".join(differing)) for each in symptom.expected)
    ):
        return None
    actual, expected = ((Stated(text=each.strip()),) for each in (output, eager.stdout))
    symptom = Symptom(kind="wrong-result", actual=actual, expected=expected)
    rival = _judged_by(
        hypothesis, spec.but(leads=spec.leads.but(symptom=symptom)), guess.but(symptom=symptom)
    )
    return (rival, found) if isinstance(found := rival.runs.recognise(sample), Prints) else None


def why_not_counted(hypothesis: Hypothesis, sample: Sample, found: Signature, start: Start) -> str | None:
    """Most scripts fail somehow on some version."""
    leads, is_a_guess = hypothesis.spec.leads, start.is_a_guess
    is_described = (
        _is_tied_beyond_the_script(hypothesis, sample, found) if start.is_blind else found.described
    )
    if ((is_a_guess or leads.is_a_guess) and not is_described) or (
        leads.is_a_guess and found.needs_comparison
    ):
        return f"the report does not describe {found.description}"
    repro, stated_error = hypothesis.runs.experiment.repro, leads.symptom.raised
    if was_made_to_print(repro) and not hypothesis.spec.check:
        is_unnamed = not (hypothesis.subject.bad or hypothesis.subject.good)
        if (is_a_guess and isinstance(found, Disagrees)) or (is_unnamed and found.needs_comparison):
            return "the report names neither this version nor a result, and its script shows none"
    if isinstance(found, Raises) and not stated_error and _may_assert_the_fault(hypothesis, sample.run):
        return "the report does not say that this assertion fails, and it may hold where the fault is there"
    # A bystander's script may check values itself, but it may not be the source of the reporter's error.
    is_borrowed = FROM_ANOTHER in repro.edits and stated_error and leads.symptom.kind == "exception"
    is_borrowed = is_borrowed and isinstance(found, Raises) and not found.is_caught
    if (leads.model_diff or is_borrowed) and (why := why_staged(found, repro.script)):
        return why
    if (
        isinstance(found, Raises)
        and (is_a_guess or leads.is_a_guess)
        and not (stated_error and stated_error.message)
    ):
        if name := absent_api(found.chain[0]):
            return f"{name} does not exist here"
        if _is_another_assert(sample.run, repro.script, stated_error, by_value=not leads.is_a_guess):
            return "the report does not quote the assertion that fails"
    if leads.model and isinstance(found, Raises) and not leads.symptom.raised:
        eager = _eagerly(hypothesis, sample)
        return (
            None if eager and not obstacle(eager) else "the error is neither quoted nor the compiler's doing"
        )
    return None


def _is_tied_beyond_the_script(hypothesis: Hypothesis, sample: Sample, found: Signature) -> bool:
    """Any error about a script names what the script uses, so an old release's own limit would share those names."""
    guess = hypothesis.runs.failure_check
    if not isinstance(guess, Guess) or not (tree := syntax.parse(guess.script)):
        return found.described
    used = set(re.findall(r"\w+", ast.unparse(tree).lower()))
    names = tuple(each for each in guess.symptom.names if each.rpartition(".")[2] not in used)
    narrowed = _judged_by(hypothesis, hypothesis.spec, guess.but(symptom=guess.symptom.but(names=names)))
    return isinstance(again := narrowed.runs.recognise(sample), Signature) and again.described


def undecided(hypothesis: Hypothesis, sample: Sample) -> list[Spec]:
    """The other readings that the run fits, though it cannot show them to be meant."""
    # Every run takes some time, so a slowdown is only left open where the first reading could not be judged.
    found = [
        each.spec
        for each, signature in _matching(hypothesis, sample)
        if (
            sample.judgement.result != "good"
            if signature.needs_comparison
            else not isinstance(signature, Raises)
        )
    ]
    if _may_miss_an_error(hypothesis, sample) and not _compiles(hypothesis):
        named = hypothesis.spec.leads.wanted_errors or ()
        found += [hypothesis.spec.but(check=ShouldRaiseCheck(should_raise=name)) for name in named[:1]]
    return [stated(each, hypothesis.candidates.profiles) for each in found]


def missing_error(hypothesis: Hypothesis, sample: Sample, emit: Emit) -> Reading | None:
    """Any script that works finishes, so that counts only beside a run that does raise."""
    if not _may_miss_an_error(hypothesis, sample):
        return None
    leads = hypothesis.spec.leads
    # The script's own words are in many an error that it was not written to show.
    said = re.findall(r"\w{4,}", leads.text.replace(hypothesis.spec.repro.script.strip(), "").lower())
    for point, run in _controls(hypothesis, sample):
        if not run.raised or other_failure(run.raised).code != "other-failure":
            continue
        error = run.raised[0]
        is_named = not leads.wanted_errors or error.type in leads.wanted_errors
        is_akin = not point or shares_a_name([error.message], [*leads.symptom.names, *said])
        # A class of the package's own says as much as a message does, whatever its name ends in.
        is_singled_out = error.type.lower() in said and not hasattr(builtins, error.type)
        if (
            (is_singled_out or (is_named and is_akin))
            and error.frames[-1:]
            and "assert" not in _own_line(run)
        ):
            check = ShouldRaiseCheck(
                should_raise=error.type, message=quotable(error.message) if point else ""
            )
            rival = _judged_by(hypothesis, hypothesis.spec.but(check=check), check)
            if isinstance(found := rival.runs.recognise(sample), Signature):
                emit(
                    note("raised-on-another-version", error=summary(error), name=point.name)
                    if point
                    else note("raised-eagerly", error=summary(error))
                )
                return rival, found
    return None


def doubt_eager_error(hypothesis: Hypothesis, sample: Sample, found: Signature, emit: Emit) -> None:
    """Where compiled code is said to let something through, the quoted error may be the eager side's right one."""
    spec = hypothesis.spec
    if spec.check or spec.leads.wanted_errors is None or not isinstance(found, Raises):
        return
    if "assert" in _own_line(sample.run) or not (eager := _eagerly(hypothesis, sample)):
        return
    if any(alike(found.chain[0], each, found.script) for each in (*eager.raised[:1], *eager.caught)):
        hypothesis.runs.overrule(sample, other_failure(found.chain))
        other = spec.but(check=DiffersFromCheck(differs_from="eager"))
        emit(Proposed(stated(other, hypothesis.candidates.profiles)))
        raise Inconclusive(note("error-of-the-eager-side", failure=found.description))


def _matching(hypothesis: Hypothesis, sample: Sample) -> Iterator[Reading]:
    spec, guess = hypothesis.spec, hypothesis.runs.failure_check
    for symptom in spec.leads.rivals if isinstance(guess, Guess) else ():
        leads = spec.leads.but(symptom=symptom, rivals=())
        rival = _judged_by(hypothesis, spec.but(leads=leads), guess.but(symptom=symptom))
        if isinstance(found := rival.runs.recognise(sample), Signature):
            yield rival, found


def _judged_by(hypothesis: Hypothesis, spec: Spec, check: Check) -> Hypothesis:
    """It shares the runs so far, so a reading costs no probe of its own."""
    runs = hypothesis.runs
    experiment = runs.experiment.but(stated=check.error)
    return replace(hypothesis, spec=spec, runs=replace(runs, failure_check=check, experiment=experiment))


def _may_miss_an_error(hypothesis: Hypothesis, sample: Sample) -> bool:
    """A script that catches or expects the error says for itself whether it came."""
    spec, script = hypothesis.spec, hypothesis.spec.repro.script
    is_open = not spec.check and spec.leads.wanted_errors is not None
    is_meant = spec.leads.symptom.kind == "wrong-result" or _compiles(hypothesis)
    expects = syntax.has_handler(script) or re.search(r"[rR]aises\w*\(", script)
    return is_open and is_meant and not expects and not obstacle(sample.run)


def _controls(hypothesis: Hypothesis, sample: Sample) -> Iterator[tuple[Point | None, Run]]:
    """The eager run of a script that compiles, and for any other the version that is said to work and the newest."""
    if eager := _eagerly(hypothesis, sample):
        yield None, eager
        return
    candidates, runs, package = hypothesis.candidates, hypothesis.runs, hypothesis.subject.package
    for text in (*(each.text for each in hypothesis.subject.good[:1]), "latest"):
        if (release := find_release(candidates, package, text)) and release.pythons:
            point = candidates.series(package).point(release)
            if not runs.samples(point.choices[0]):
                runs.announce([point])
                runs.run(point.choices[:1], here=True)
            yield point, runs.samples(point.choices[0])[0].run


def _compiles(hypothesis: Hypothesis) -> bool:
    return bool(re.search(r"torch\.compile\b|dynamo\.optimize\b", hypothesis.spec.repro.script))


def _eagerly(hypothesis: Hypothesis, sample: Sample) -> Run | None:
    """The same run with the compiler turned off. None for a script that compiles nothing."""
    if not _compiles(hypothesis):
        return None
    trial = sample.tested.trial
    repro = trial.experiment.repro
    eager = trial.experiment.but(repro=repro.but(variables=repro.variables | {"TORCHDYNAMO_DISABLE": "1"}))
    return hypothesis.runs.unjudged(replace(trial, experiment=eager))


def _prints_otherwise(found: Prints, eager: Run) -> bool:
    return not obstacle(eager) and not any(shows(each, eager.stdout, False) for each in found.actual)


def _may_assert_the_fault(hypothesis: Hypothesis, run: Run) -> bool:
    """Some scripts assert what goes wrong. They fail wherever the fault is absent, as on another device or version."""
    leads, subject = hypothesis.spec.leads, hypothesis.subject
    if "assert" not in (line := _own_line(run)) or hypothesis.spec.check or not leads.is_from_a_report:
        return False
    if leads.is_a_guess and leads.device != hypothesis.spec.runs_on:
        return not states_a_value(line)
    words = f"{leads.title}\n{leads.symptom.complaint}"
    is_said_to_fail = keywords.mentions("exception", words) or keywords.mentions("wrong-result", words)
    return not (subject.bad or subject.good or is_said_to_fail)


def _is_another_assert(run: Run, script: str, quoted: Raised | None, *, by_value: bool) -> bool:
    """A bare assertion is known by its line, by being the script's only one, or by stating the right value."""
    if "assert" not in (line := _own_line(run)):
        return False
    if lines := [each.source for each in (quoted.frames if quoted else ()) if "assert" in each.source]:
        return _DEVICE.sub("", line) not in [_DEVICE.sub("", each) for each in lines]
    if by_value and states_a_value(line):
        return False
    return sum("assert" in each and "import " not in each for each in script.split("\n")) > 1


def _own_line(run: Run) -> str:
    """The last line of the script on the way to the error."""
    own = [each.source for error in run.raised[:1] for each in error.frames if each.file == SCRIPT]
    return own[-1] if own else ""
