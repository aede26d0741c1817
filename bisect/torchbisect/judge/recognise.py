"""Whether a run shows what the report describes. The first that does fixes the signature."""

import re

from torchbisect.core.probe import SCRIPT, Run
from torchbisect.core.values import Raised, Value
from torchbisect.judge.compared import Disagrees, compare
from torchbisect.judge.exceptions import absent_api, missing_file, missing_name, summary
from torchbisect.judge.failures import (
    CRASHES,
    Crashes,
    Exits,
    HitsLimit,
    Matches,
    Raises,
    Warns,
    last_words,
    native_message,
    refused_at,
    same_crash,
    same_warning,
    script_lines,
    times_printed,
    warnings_of,
    while_importing,
)
from torchbisect.judge.handlers import (
    caught_something,
    handled,
    is_printed,
    newly_handled,
    only_prints_its_end,
)
from torchbisect.judge.judgement import BAD, GOOD, Judgement, Signature, skip
from torchbisect.judge.logged import in_logs
from torchbisect.judge.measured import NO_NUMBER, Measures, looks_higher_is_better
from torchbisect.judge.messages import numbers, numbers_identify, without_trailer, words
from torchbisect.judge.obstacles import is_out_of_memory, lacking, no_tests, obstacle
from torchbisect.judge.printed import (
    ANOTHER_RESULT,
    NO_OUTPUT,
    Prints,
    contradicts,
    now_agrees,
    same_but_for_numbers,
    shows,
    shows_scattered,
    turns_on_dtype,
)
from torchbisect.judge.quoting import is_quoted_in, shares_a_name
from torchbisect.judge.wording import alike, as_reported
from torchbisect.pycode import syntax
from torchbisect.report.model import Symptom
from torchbisect.report.script.observing import REFERENCE_MARK

_RANDOM = re.compile(r"rand|\.sample\(|normal_|uniform_|\bnn\.[A-Z]|dropout|\bempty")
_CAUGHT = " (which the script catches)"


class Claim(Value):
    """What is known of the failure before anything has run."""

    symptom: Symptom
    title: str = ""
    script: str = ""
    modules: tuple[str, ...] = ()
    """The import names of the packages under suspicion."""
    match: str | None = None
    metric: str | None = None
    on_gpu: bool = False
    has_good: bool = False
    """Some version is said to work, so that a mere difference in output can be looked for."""
    is_test: bool = False
    """A test runner gives the result by its status, and what it prints is no output to compare."""

    @property
    def is_measured(self) -> bool:
        return bool(self.metric) or (not self.match and self.symptom.kind in ("slow", "memory"))


def recognise(claim: Claim, run: Run, seed: int) -> Signature | Judgement:
    """The signature, or else whether the run passed or could not tell."""
    found = _recognise(claim, run, seed)
    if isinstance(found, Judgement):
        return found
    failure = found.chain if isinstance(found, Raises) else ()
    others = [each for each in handled(run) if not any(alike(own, each, claim.script) for own in failure)]
    if not failure and (mistake := _caught_its_own_mistake(others, claim)):
        return mistake
    if isinstance(found, Raises):
        found = found.but(times_printed=times_printed(failure[0], run))
    if run.failed_test and isinstance(found, Raises | Exits):
        found = found.but(description=f"{found.description}, in {run.failed_test}", test=run.failed_test)
    return found.but(script=claim.script, handled=tuple(others))


def _caught_its_own_mistake(caught: list[Raised], claim: Claim) -> Judgement | None:
    """A handler for any exception reports a slip in the script just as it would the bug."""
    for each in caught:
        in_script = bool(each.frames) and each.frames[-1].file == SCRIPT
        is_slip = in_script and each.type in ("NameError", "UnboundLocalError")
        is_quoted = is_quoted_in((each,), claim.symptom.complaint) or (
            claim.match and re.search(claim.match, each.message)
        )
        if is_slip and not is_quoted and re.search(r"except(?: \w*Exception\b|:)", claim.script):
            return caught_something([each])
    return None


def _recognise(claim: Claim, run: Run, seed: int) -> Signature | Judgement:
    if claim.match:
        description = f"output that matches {claim.match}"
        matches = Matches(description=description, pattern=claim.match, script=claim.script)
        judgement = matches.judge([run])
        # What the pattern matches is the user's word for the failure, even if it is an API that is missing.
        is_bad = judgement.result == "bad" or (
            judgement.absent and matches.but(handled=handled(run)).judge([run]).result == "bad"
        )
        return matches if is_bad else judgement
    symptom = claim.symptom
    found = _measurement(claim, run) if claim.is_measured else _failure(claim, run)
    found = found or (None if claim.metric else _quoted(claim, run))
    logged = symptom.logged and in_logs(symptom.logged, symptom.names, run, claim.script)
    if not found and isinstance(logged, Signature):
        return logged
    if not found and symptom.signal and _refuses_the_last_call(run, claim.script):
        return GOOD
    if isinstance(found, Exits) and (lack := _caught_a_lack(run)):
        return lack
    if answer := found or obstacle(run) or logged:
        return answer
    if REFERENCE_MARK in claim.script:
        disagrees = Disagrees(description="results that differ from those of the reference run")
        return disagrees if (compared := compare(run)) == BAD else compared
    if claim.is_measured:
        return skip("no-number", "nothing that it printed matches --metric" if claim.metric else NO_NUMBER)
    may_differ = symptom.kind == "none" and claim.has_good and not claim.is_test
    if not symptom.raised and (symptom.kind == "wrong-result" or may_differ):
        printed = _printed(claim, run, seed)
        if isinstance(printed, Prints):
            return printed if printed.actual else _caught_a_lack(run) or printed
        if printed != GOOD:
            return _caught_a_lack(run) or printed
    # With no failing run to compare with, any exception may be what kept the script from the failure.
    new = newly_handled(run, (), claim.script)
    return caught_something(new) if new else GOOD


def _caught_a_lack(run: Run) -> Judgement | None:
    """A skip if the script's own report of failure is about something that the machine lacks."""
    return next(filter(None, (lacking((each,)) for each in handled(run) if is_printed(each, run))), None)


def _measurement(claim: Claim, run: Run) -> Signature | None:
    if claim.metric:
        measures = Measures(
            description=f"the number printed as {claim.metric}",
            quantity="printed",
            pattern=claim.metric,
            higher_is_better=looks_higher_is_better(claim.metric, run),
        )
    elif claim.symptom.kind == "slow":
        measures = Measures(description="the script's time apart from imports", quantity="time")
    elif run.ending == "memory":
        return HitsLimit(description="memory that grows until the limit", ending="memory")
    elif is_out_of_memory(run.raised):
        return _raises(run.raised)
    elif claim.on_gpu and run.peak_gpu_memory:
        measures = Measures(description="the script's peak GPU memory", quantity="gpu-memory")
    else:
        measures = Measures(description="the script's peak memory apart from imports", quantity="memory")
    return measures if measures.but(handled=handled(run)).reading(run) is not None else None


def _failure(claim: Claim, run: Run) -> Signature | None:
    symptom = claim.symptom
    unspecific = symptom.kind == "none" or (symptom.kind == "exception" and not symptom.raised)
    if run.ending == "timeout" and symptom.kind in ("hang", "none"):
        description = f"a hang (no end after {run.seconds:.0f} s)"
        return HitsLimit(
            description=description,
            ending="timeout",
            printed=bool(run.stdout.strip()),
            importing=while_importing(run),
        )
    if run.ending == "signal" and run.signal in CRASHES and (symptom.kind == "crash" or unspecific):
        if run.signal and same_crash(symptom.signal or run.signal, run.signal):
            description = f"a crash by {run.signal}"
            return Crashes(
                description=description,
                signal=run.signal,
                last_words=native_message(run),
                importing=while_importing(run),
                lines=script_lines(run.stack),
            )
        return None
    if run.ending != "exit":
        return None
    if symptom.kind == "warning":
        return _warning(symptom.raised, run, claim.script)
    if symptom.raised:
        return _stated_exception(symptom.raised, run, claim.script)
    if no_tests(run):
        return None
    if run.raised and run.exit_code and _could_be_meant(claim, run.raised):
        return _raises(run.raised).but(described=_is_described(claim, run.raised))
    for each in run.caught if symptom.kind == "exception" and not run.raised else ():
        if is_printed(each, run) and _could_be_meant(claim, (each,)):
            described = _is_described(claim, (each,))
            if described or only_prints_its_end(claim.script):
                return Raises(description=summary(each, 400) + _CAUGHT, chain=(each,), described=described)
    blocked = obstacle(run)
    by_status_alone = blocked and blocked.code == "other-failure" and not run.raised
    if by_status_alone and 0 < (run.exit_code or 0) < 126 and (unspecific or symptom.kind == "wrong-result"):
        return Exits(
            description=f"exit status {run.exit_code}", code=run.exit_code or 0, last_words=last_words(run)
        )
    return None


def _quoted(claim: Claim, run: Run) -> Signature | None:
    """An exception that the report complains of, whatever kind of failure its words were taken for."""
    chain, symptom = run.raised, claim.symptom
    if run.ending != "exit" or not run.exit_code or not chain or lacking(chain) or absent_api(chain[0]):
        return None
    return _raises(chain) if is_quoted_in(chain, symptom.complaint) else None


def _is_described(claim: Claim, chain: tuple[Raised, ...]) -> bool:
    """Whether anything ties an exception to the report: it is the script's own check, or names what the words do."""
    frames, messages = chain[0].frames, [f"{each.type} {without_trailer(each.message)}" for each in chain]
    own = any(each.file == SCRIPT and re.search(r"assert|^raise\b", each.source) for each in frames[-1:])
    checked = own or (chain[0].type == "AssertionError" and "assert" in claim.script)
    return (
        checked
        or is_quoted_in(chain, claim.symptom.complaint)
        or shares_a_name(messages, claim.symptom.names)
    )


def _refuses_the_last_call(run: Run, script: str) -> bool:
    """With no crash to compare with, only the script's last statement is sure to be the one that crashed."""
    tree, lines = syntax.parse(script), refused_at(run)
    return bool(tree and tree.body and len(lines) == 1 and lines[0] >= tree.body[-1].lineno)


def _stated_exception(stated: Raised, run: Run, script: str) -> Signature | None:
    for chain in (run.raised, *((each,) for each in run.caught)):
        if not (raised := as_reported(stated, chain, script)):
            continue
        # A missing file or a failed collection must be quoted: its type or like words are not enough.
        lack = lacking(chain)
        if (no_tests(run) or (lack and lack.code == "missing-file")) and not _is_quoted(stated, raised):
            continue
        note = "" if chain is run.raised else _CAUGHT
        return Raises(
            description=summary(chain[0], 400) + note,
            chain=chain,
            numbers_identify=_quotes_numbers(stated, raised),
        )
    return None


def _is_quoted(stated: Raised, raised: Raised) -> bool:
    """`as_reported` has compared the names of missing files already, whose folders may differ."""
    return bool(stated.message) and (
        bool(missing_file(stated)) or words(stated.message) <= words(raised.message)
    )


def _quotes_numbers(stated: Raised, raised: Raised) -> bool:
    same = numbers(stated.message) == numbers(raised.message)
    return same and _is_quoted(stated, raised) and numbers_identify(raised)


def _could_be_meant(claim: Claim, chain: tuple[Raised, ...]) -> bool:
    """Whether an exception can be the failure of a report that does not quote one."""
    raised, kind = chain[0], claim.symptom.kind
    if kind == "wrong-result":
        return raised.type == "AssertionError" and not lacking(chain)
    if kind == "hang" or claim.symptom.signal or lacking(chain):
        return False
    # A report that is about something else has not begun while its script is still importing.
    importing = any(
        each.file == SCRIPT and each.source.startswith(("import ", "from ")) for each in raised.frames[:1]
    )
    if importing and (names := claim.symptom.names) and not any(each.startswith("import") for each in names):
        return False
    in_script = not raised.frames or raised.frames[-1].file == SCRIPT
    if in_script and raised.type in ("SyntaxError", "IndentationError", "NameError"):
        return False
    if in_script and raised.type == "ModuleNotFoundError":
        package, dot, _ = (missing_name(raised) or "").partition(".")
        return bool(dot) and package in claim.modules and claim.has_good
    # An API that is missing here is only a fault if some version is said to have it.
    return not absent_api(raised) or claim.has_good


def _raises(chain: tuple[Raised, ...]) -> Raises:
    return Raises(description=summary(chain[0], 400), chain=chain)


def _warning(stated: Raised | None, run: Run, script: str) -> Signature | None:
    shown = warnings_of(run)
    if stated:
        fitting = [
            each
            for each in shown
            if as_reported(stated, (each,), script) or same_warning(stated, each, script)
        ]
    else:
        fitting = shown if len(shown) == 1 else []
    if fitting:
        others = tuple(each for each in shown if each not in fitting)
        return Warns(
            description=summary(fitting[0], 400),
            warning=fitting[0],
            others=others,
            numbers_identify=bool(stated and _quotes_numbers(stated, fitting[0])),
        )
    # The script may turn warnings into errors to make its point.
    return _stated_exception(stated, run, script) if stated else None


def _printed(claim: Claim, run: Run, seed: int) -> Signature | Judgement:
    symptom, output = claim.symptom, run.stdout
    if not output.strip():
        return GOOD if "assert" in claim.script or symptom.kind == "none" else skip("no-output", NO_OUTPUT)
    if not symptom.expected and len(run.caught) == 1 and only_prints_its_end(claim.script):
        # `print(e)` gives a message with no type, which the report then quotes as its output.
        before, message, _ = output.strip().partition(run.caught[0].message.strip() or "\0")
        if (
            message
            and "\n" not in before
            and any(is_quoted_in(run.caught, each.text) for each in symptom.actual)
        ):
            return Raises(description=summary(run.caught[0], 400) + _CAUGHT, chain=run.caught)
    dtypes = turns_on_dtype(symptom.actual, symptom.expected)
    if unclear := [each for each in symptom.actual if each in symptom.expected]:
        # Output that the report gives as both wrong and right shows nothing until some version differs.
        symptom = symptom.but(actual=tuple(each for each in symptom.actual if each not in unclear))
        if not symptom.actual and all(shows(each, output, dtypes) for each in unclear):
            if not claim.has_good:
                return skip("not-compared", "it prints what the report gives as both wrong and right")
            symptom = symptom.but(expected=())
    # An exact reading goes first, as a wrong value may lie within the tolerance of the right one.
    exact = tuple(stated for stated in symptom.actual if shows(stated, output, dtypes, tolerant=False))
    if (
        not exact
        and symptom.actual
        and any(shows(each, output, dtypes, tolerant=False) for each in symptom.expected)
    ):
        return GOOD
    actual = exact or tuple(stated for stated in symptom.actual if shows(stated, output, dtypes))
    unshown = [each for each in symptom.actual if not shows(each, output, dtypes)]
    if unshown and not _RANDOM.search(claim.script):
        # A report also quotes the lines that are right, and those are printed with or without the fault.
        if now_agrees(symptom.actual, output):
            return GOOD
        if actual and contradicts(actual, unshown, output):
            actual = ()
    seen = " ".join((actual[0].text if actual else output).split())
    prints = Prints(
        description=f"the output {seen[:300]}",
        reference=output,
        actual=actual,
        expected=symptom.expected,
        described=bool(actual),
        seed=None if actual and symptom.expected else seed,
    )
    if actual or any(shows_scattered(stated, output) for stated in symptom.actual):
        return prints
    if any(shows(stated, output, dtypes) or shows_scattered(stated, output) for stated in symptom.expected):
        return GOOD
    random = _RANDOM.search(claim.script) and any(
        same_but_for_numbers(each, output) for each in symptom.actual
    )
    return prints if random or not symptom.actual else skip("another-result", ANOTHER_RESULT)
