"""The check for a spec that states none: a run counts if it shows what the report's words describe."""

import re

from torchbisect.core.probe import SCRIPT, Run
from torchbisect.core.values import Raised
from torchbisect.judge.check import Check
from torchbisect.judge.checks.crashes import (
    CRASHES,
    Crashes,
    CrashesCheck,
    refused_at,
    same_crash,
)
from torchbisect.judge.checks.differs_from import DiffersFromCheck
from torchbisect.judge.checks.exits import Exits
from torchbisect.judge.checks.hangs import HangsCheck, HitsLimit
from torchbisect.judge.checks.logs import LogsCheck, in_logs
from torchbisect.judge.checks.measures import NO_NUMBER, UsesMoreCheck
from torchbisect.judge.checks.prints import (
    ANOTHER_RESULT,
    NO_OUTPUT,
    Prints,
    check_of,
    contradicts,
    now_agrees,
    same_but_for_numbers,
    shows,
    shows_scattered,
    turns_on_dtype,
)
from torchbisect.judge.checks.raises import Raises, RaisesCheck
from torchbisect.judge.checks.warns import Warns, WarnsCheck, same_warning, warnings_of
from torchbisect.judge.exceptions import (
    absent_api,
    missing_file,
    missing_name,
    summary,
)
from torchbisect.judge.handlers import (
    caught_something,
    handled,
    is_printed,
    newly_handled,
    only_prints_its_end,
)
from torchbisect.judge.judgement import GOOD, Judgement, Signature, skip
from torchbisect.judge.messages import numbers, numbers_identify, without_trailer, words
from torchbisect.judge.obstacles import lacking, no_tests, obstacle
from torchbisect.judge.quoting import is_quoted_in, shares_a_name
from torchbisect.judge.wording import as_reported
from torchbisect.pycode import syntax
from torchbisect.pycode.assertions import checks_what_it_prints
from torchbisect.report.model import Symptom
from torchbisect.report.script.observing import reference_in

_LEFT_OUT = re.compile(r"(?i)\b(?:triton|nvidia)\b")
_RANDOM = re.compile(r"rand|\.sample\(|normal_|uniform_|\bnn\.[A-Z]|dropout|\bempty")


class Guess(Check):
    """Words are vague, so this takes several kinds of failure, and the first run that fails settles which."""

    symptom: Symptom = Symptom()
    script: str = ""
    modules: tuple[str, ...] = ()
    """The import names of the packages under suspicion."""
    on_gpu: bool = False
    has_good: bool = False
    """Some version is said to work, so that a mere difference in output can be looked for."""
    is_test: bool = False
    """A test runner gives the result by its status, and what it prints is no output to compare."""

    @property
    def error(self) -> Raised | None:
        return self.symptom.raised

    @property
    def is_measured(self) -> bool:
        return self.symptom.kind in ("slow", "memory")

    @property
    def awaits_a_hang(self) -> bool:
        return self.symptom.kind == "hang"

    def asks_for(self, error: Raised) -> bool:
        return is_quoted_in((error,), self.symptom.complaint)

    def find(self, run: Run, script: str, seed: int) -> Signature | Judgement:
        return _recognise(self, run, seed)

    def written(self) -> Check | None:
        """The nearest check that a spec can state before anything has run. None stands for any failure."""
        symptom, reference = self.symptom, reference_in(self.script)
        if self.is_measured:
            return self.resource(self.on_gpu)
        if symptom.logged:
            return LogsCheck.of(symptom.logged.artifact, symptom.logged.lines)
        if symptom.kind == "hang":
            return HangsCheck(hangs=True)
        if symptom.kind == "crash":
            return CrashesCheck(crashes=symptom.signal or True)
        if symptom.raised and symptom.kind == "warning":
            return WarnsCheck.of(symptom.raised)
        if symptom.raised and symptom.raised.type.isidentifier():
            return RaisesCheck.of(symptom.raised, caught=syntax.has_handler(self.script))
        if reference:
            return DiffersFromCheck(differs_from=reference)
        if symptom.kind != "wrong-result" or self.is_test or "assert" in self.script:
            return None
        return check_of(symptom.actual, symptom.expected) or (
            DiffersFromCheck(differs_from="good") if self.has_good else None
        )

    def resource(self, on_gpu: bool) -> Check:
        return UsesMoreCheck(
            uses_more="time" if self.symptom.kind == "slow" else "gpu-memory" if on_gpu else "memory"
        )


def _recognise(guess: Guess, run: Run, seed: int) -> Signature | Judgement:
    symptom, found = guess.symptom, None
    if not guess.is_measured:
        found = _failure(guess, run)
    elif isinstance(
        measured := guess.resource(guess.on_gpu and bool(run.peak_gpu_memory)).find(run, guess.script, seed),
        Signature,
    ):
        found = measured
    found = found or _quoted(guess, run)
    logged = symptom.logged and in_logs(symptom.logged, symptom.names, run, guess.script)
    if not found and isinstance(logged, Signature):
        return logged
    if not found and symptom.signal and _refuses_the_last_call(run, guess.script):
        return GOOD
    if isinstance(found, Exits) and (lack := _caught_a_lack(run)):
        return lack
    if answer := found or obstacle(run) or logged:
        return answer
    if reference := reference_in(guess.script):
        return DiffersFromCheck(differs_from=reference).find(run, guess.script, seed)
    if guess.is_measured:
        return skip("no-number", NO_NUMBER)
    may_differ = symptom.kind == "none" and guess.has_good and not guess.is_test
    if not symptom.raised and (symptom.kind == "wrong-result" or may_differ):
        printed = _printed(guess, run, seed)
        if isinstance(printed, Prints):
            return printed if printed.actual else _caught_a_lack(run) or printed
        if printed != GOOD:
            return _caught_a_lack(run) or printed
    # With no failing run to compare with, any exception may be what kept the script from the failure.
    new = newly_handled(run, (), guess.script)
    return caught_something(new) if new else GOOD


def _caught_a_lack(run: Run) -> Judgement | None:
    """A skip if the script's own report of failure is about something that the machine lacks."""
    return next(filter(None, (lacking((each,)) for each in handled(run) if is_printed(each, run))), None)


def _failure(guess: Guess, run: Run) -> Signature | None:
    symptom = guess.symptom
    unspecific = symptom.kind == "none" or (symptom.kind == "exception" and not symptom.raised)
    if run.ending == "timeout" and symptom.kind in ("hang", "none"):
        return HitsLimit.hang(run)
    if run.ending == "signal" and run.signal in CRASHES and (symptom.kind == "crash" or unspecific):
        return (
            Crashes.of(run) if run.signal and same_crash(symptom.signal or run.signal, run.signal) else None
        )
    if run.ending != "exit":
        return None
    if symptom.kind == "warning":
        return None if symptom.logged else _warning(symptom, run, guess.script)
    if symptom.raised:
        return _stated_exception(symptom.raised, run, guess.script)
    if no_tests(run):
        return None
    if run.raised and run.exit_code and _could_be_meant(guess, run.raised):
        return Raises.of(run.raised).but(described=_is_described(guess, run.raised))
    for each in run.caught if symptom.kind == "exception" and not run.raised else ():
        if is_printed(each, run) and _could_be_meant(guess, (each,)):
            described = _is_described(guess, (each,))
            if described or only_prints_its_end(guess.script):
                return Raises.of((each,), caught=True).but(described=described)
    blocked = obstacle(run)
    by_status_alone = blocked and blocked.code == "other-failure" and not run.raised
    if by_status_alone and 0 < (run.exit_code or 0) < 126 and (unspecific or symptom.kind == "wrong-result"):
        return Exits.of(run)
    return None


def _quoted(guess: Guess, run: Run) -> Signature | None:
    """An exception that the report complains of, whatever kind of failure its words were taken for."""
    chain, symptom = run.raised, guess.symptom
    if run.ending != "exit" or not run.exit_code or not chain or lacking(chain) or absent_api(chain[0]):
        return None
    return Raises.of(chain) if is_quoted_in(chain, symptom.complaint) else None


def _is_described(guess: Guess, chain: tuple[Raised, ...]) -> bool:
    """Whether anything ties an exception to the report: it is the script's own check, or names what the words do."""
    frames, messages = chain[0].frames, [f"{each.type} {without_trailer(each.message)}" for each in chain]
    own = any(each.file == SCRIPT and re.search(r"assert|^raise\b", each.source) for each in frames[-1:])
    checked = own or (chain[0].type == "AssertionError" and "assert" in guess.script)
    return (
        checked
        or is_quoted_in(chain, guess.symptom.complaint)
        or shares_a_name(messages, guess.symptom.names)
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
        return Raises.of(chain, caught=chain is not run.raised).but(
            numbers_identify=_quotes_numbers(stated, raised)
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


def _could_be_meant(guess: Guess, chain: tuple[Raised, ...]) -> bool:
    """Whether an exception can be the failure of a report that does not quote one."""
    raised, kind = chain[0], guess.symptom.kind
    if not guess.has_good and _expected_another_error(chain):
        return False
    if kind == "wrong-result":
        return raised.type == "AssertionError" and not lacking(chain)
    if kind == "hang" or guess.symptom.signal or lacking(chain):
        return False
    # A report that is about something else has not begun while its script is still importing.
    importing = any(
        each.file == SCRIPT and each.source.startswith(("import ", "from ")) for each in raised.frames[:1]
    )
    if importing and (names := guess.symptom.names) and not any(each.startswith("import") for each in names):
        return False
    in_script = not raised.frames or raised.frames[-1].file == SCRIPT
    if in_script and raised.type in ("SyntaxError", "IndentationError", "NameError"):
        return False
    if in_script and raised.type == "ModuleNotFoundError":
        package, dot, _ = (missing_name(raised) or "").partition(".")
        return bool(dot) and package in guess.modules and guess.has_good
    # An API that is missing here is only a fault if some version is said to have it.
    return not absent_api(raised) or guess.has_good


def _expected_another_error(chain: tuple[Raised, ...]) -> bool:
    """A handler's `assert` on the message may mark the bug's own error, and then it fails only on other errors."""
    last = chain[0].frames[-1] if chain[0].frames else None
    is_on_a_message = (
        last
        and last.file == SCRIPT
        and re.match(r"assert .*(?: in |==|match|search|startswith)", last.source)
    )
    return bool(is_on_a_message) and len(chain) > 1


def _warning(symptom: Symptom, run: Run, script: str) -> Signature | None:
    stated, shown = symptom.raised, warnings_of(run)
    if stated:
        fitting = [
            each
            for each in shown
            if as_reported(stated, (each,), script) or same_warning(stated, each, script)
        ]
    else:
        # The lean install brings warnings of its own, which the reporter never saw.
        own = [each for each in shown if not (run.lean and _LEFT_OUT.search(each.message))]
        fitting = own if len(own) == 1 else []
    if fitting:
        others = tuple(each for each in shown if each not in fitting)
        return Warns(
            description=summary(fitting[0], 400),
            warning=fitting[0],
            others=others,
            described=bool(stated) or shares_a_name([summary(fitting[0], 400)], symptom.names),
            numbers_identify=bool(stated and _quotes_numbers(stated, fitting[0])),
        )
    # The script may turn warnings into errors to make its point.
    return _stated_exception(stated, run, script) if stated else None


def _printed(guess: Guess, run: Run, seed: int) -> Signature | Judgement:
    symptom, output = guess.symptom, run.stdout
    if not output.strip():
        return GOOD if "assert" in guess.script or symptom.kind == "none" else skip("no-output", NO_OUTPUT)
    if not (symptom.actual or symptom.expected) and checks_what_it_prints(guess.script):
        return GOOD
    if not symptom.expected and len(run.caught) == 1 and only_prints_its_end(guess.script):
        # `print(e)` gives a message with no type, which the report then quotes as its output.
        before, message, _ = output.strip().partition(run.caught[0].message.strip() or "\0")
        if (
            message
            and "\n" not in before
            and any(is_quoted_in(run.caught, each.text) for each in symptom.actual)
        ):
            return Raises.of(run.caught, caught=True)
    dtypes = turns_on_dtype(symptom.actual, symptom.expected)
    if unclear := [each for each in symptom.actual if each in symptom.expected]:
        # Output that the report gives as both wrong and right shows nothing until some version differs.
        symptom = symptom.but(actual=tuple(each for each in symptom.actual if each not in unclear))
        if not symptom.actual and all(shows(each, output, dtypes) for each in unclear):
            if not guess.has_good:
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
    if unshown and not _RANDOM.search(guess.script):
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
    random = _RANDOM.search(guess.script) and any(
        same_but_for_numbers(each, output) for each in symptom.actual
    )
    return prints if random or not symptom.actual else skip("another-result", ANOTHER_RESULT)
