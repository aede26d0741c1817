"""Whether a run shows what the report describes. The first that does fixes the signature."""

import re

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
    same_crash,
    warnings_of,
    while_importing,
)
from torchbisect.judge.judgement import GOOD, Judgement, Signature, skip
from torchbisect.judge.measured import Measures, prints_a_rate
from torchbisect.judge.obstacles import absent_api, missing_name, obstacle, summary, surroundings
from torchbisect.judge.printed import (
    ANOTHER_RESULT,
    Prints,
    same_but_for_numbers,
    shows,
    shows_scattered,
    turns_on_dtype,
)
from torchbisect.judge.wording import ALIKE, as_reported, likeness
from torchbisect.probe import SCRIPT, Run
from torchbisect.report.model import Symptom
from torchbisect.values import Raised, Value

_RANDOM = re.compile(r"rand|\.sample\(|normal_|uniform_|\bnn\.[A-Z]|dropout|\bempty")


class Claim(Value):
    """What is known of the failure before anything has run."""

    symptom: Symptom
    script: str = ""
    modules: tuple[str, ...] = ()
    """The import names of the packages under suspicion."""
    match: str | None = None
    metric: str | None = None
    on_gpu: bool = False
    has_good: bool = False
    """Some version is said to work, so that a mere difference in output can be looked for."""

    @property
    def is_measured(self) -> bool:
        return bool(self.metric) or (not self.match and self.symptom.kind in ("slow", "memory"))


def recognise(claim: Claim, run: Run, seed: int) -> Signature | Judgement:
    """The signature, or else whether the run passed or could not tell."""
    if claim.match:
        matches = Matches(description=f"output that matches {claim.match}", pattern=claim.match)
        judgement = matches.judge([run])
        return matches if judgement.result == "bad" else judgement
    found = _measurement(claim, run) if claim.is_measured else _failure(claim, run)
    if answer := found or obstacle(run):
        return answer
    if claim.is_measured:
        return skip(
            "nothing that it printed matches --metric" if claim.metric else "it gave no number to compare"
        )
    symptom = claim.symptom
    if symptom.raised:
        return _caught_something_else(run) or GOOD
    if symptom.kind == "wrong-result" or (symptom.kind == "none" and claim.has_good):
        return _printed(claim, run, seed)
    return GOOD


def _measurement(claim: Claim, run: Run) -> Signature | None:
    if claim.metric:
        measures = Measures(
            description=f"the number printed as {claim.metric}",
            quantity="printed",
            pattern=claim.metric,
            higher_is_better=prints_a_rate(claim.metric, run),
        )
    elif claim.symptom.kind == "slow":
        measures = Measures(description="the script's time apart from imports", quantity="time")
    elif run.ending == "memory":
        return HitsLimit(description="memory that grows until the limit", ending="memory")
    elif run.raised and re.search(r"out of memory|OutOfMemory|MemoryError", summary(run.raised[0])):
        return _raises(run.raised)
    elif claim.on_gpu and run.peak_gpu_memory:
        measures = Measures(description="the script's peak GPU memory", quantity="gpu-memory")
    else:
        measures = Measures(description="the script's peak memory apart from imports", quantity="memory")
    return measures if measures.reading(run) is not None else None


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
            )
        return None
    if run.ending != "exit":
        return None
    if symptom.kind == "warning":
        return _warning(symptom.raised, run)
    if symptom.raised:
        return _stated_exception(symptom.raised, run)
    if run.raised and run.exit_code and _could_be_meant(claim, run.raised):
        return _raises(run.raised)
    # 126 and 127 are the shell's own, for a command that it cannot start.
    if (
        run.exit_code
        and run.exit_code < 126
        and not run.raised
        and (unspecific or symptom.kind == "wrong-result")
    ):
        return Exits(
            description=f"exit status {run.exit_code}", code=run.exit_code, last_words=last_words(run)
        )
    return None


def _stated_exception(stated: Raised, run: Run) -> Signature | None:
    if run.raised and as_reported(stated, run.raised):
        return _raises(run.raised)
    for caught in run.caught:
        if as_reported(stated, (caught,)):
            return Raises(
                description=f"{summary(caught, 400)} (which the script catches)",
                chain=(caught,),
                tolerated=tuple(other for other in run.caught if other != caught),
            )
    return None


def _could_be_meant(claim: Claim, chain: tuple[Raised, ...]) -> bool:
    """Whether an exception can be the failure of a report that does not quote one."""
    raised, kind = chain[0], claim.symptom.kind
    if kind == "wrong-result":
        return raised.type == "AssertionError" and not surroundings(chain)
    if kind == "hang" or claim.symptom.signal or surroundings(chain):
        return False
    in_script = not raised.frames or raised.frames[-1].file == SCRIPT
    if in_script and raised.type in ("SyntaxError", "IndentationError", "NameError", "FileNotFoundError"):
        return False
    if in_script and raised.type == "ModuleNotFoundError":
        package, dot, _ = (missing_name(raised) or "").partition(".")
        return bool(dot) and package in claim.modules and claim.has_good
    # An API that is missing here is only a fault if some version is said to have it.
    return not absent_api(raised) or claim.has_good


def _raises(chain: tuple[Raised, ...]) -> Raises:
    return Raises(description=summary(chain[0], 400), chain=chain)


def _caught_something_else(run: Run) -> Judgement | None:
    unexpected = [
        caught for caught in run.caught if caught.type not in ("ImportError", "ModuleNotFoundError")
    ]
    return skip(f"the script caught another error ({summary(unexpected[0])})") if unexpected else None


def _warning(stated: Raised | None, run: Run) -> Signature | None:
    shown = warnings_of(run)
    if stated:
        fitting = [
            each
            for each in shown
            if as_reported(stated, (each,)) or likeness(stated.message, each.message) >= ALIKE
        ]
    else:
        fitting = shown if len(shown) == 1 else []
    if fitting:
        others = tuple(each for each in shown if each not in fitting)
        return Warns(description=summary(fitting[0], 400), warning=fitting[0], others=others)
    # The script may turn warnings into errors to make its point.
    return _stated_exception(stated, run) if stated else None


def _printed(claim: Claim, run: Run, seed: int) -> Signature | Judgement:
    symptom, output = claim.symptom, run.stdout
    if not output.strip():
        return (
            GOOD
            if "assert" in claim.script or symptom.kind == "none"
            else skip("it prints nothing to compare")
        )
    dtypes = turns_on_dtype(symptom.actual, symptom.expected)
    # An exact reading goes first, as a wrong value may lie within the tolerance of the right one.
    exact = tuple(stated for stated in symptom.actual if shows(stated, output, dtypes, tolerant=False))
    if (
        not exact
        and symptom.actual
        and any(shows(each, output, dtypes, tolerant=False) for each in symptom.expected)
    ):
        return GOOD
    actual = exact or tuple(stated for stated in symptom.actual if shows(stated, output, dtypes))
    seen = " ".join((actual[0].text if actual else output).split())
    prints = Prints(
        description=f"the output {seen[:300]}",
        reference=output,
        actual=actual,
        expected=symptom.expected,
        seed=None if actual and symptom.expected else seed,
    )
    if actual or any(shows_scattered(stated, output) for stated in symptom.actual):
        return prints
    if any(shows(stated, output, dtypes) or shows_scattered(stated, output) for stated in symptom.expected):
        return GOOD
    random = _RANDOM.search(claim.script) and any(
        same_but_for_numbers(each, output) for each in symptom.actual
    )
    return prints if random or not symptom.actual else skip(ANOTHER_RESULT)
