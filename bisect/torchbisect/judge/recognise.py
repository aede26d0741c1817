"""Whether a run fails a check. The first that does gives the signature by which later runs are judged."""

import re

from torchbisect.core.probe import SCRIPT, Run
from torchbisect.core.values import Raised
from torchbisect.judge.check import Check
from torchbisect.judge.checks.exits import Exits
from torchbisect.judge.checks.raises import Raises, times_printed
from torchbisect.judge.handlers import caught_something, handled
from torchbisect.judge.judgement import Judgement, Signature
from torchbisect.judge.wording import alike


def recognise(check: Check, script: str, run: Run, seed: int) -> Signature | Judgement:
    """The signature, or else whether the run passed or could not tell."""
    found = check.find(run, script, seed)
    if isinstance(found, Judgement):
        return found
    failure = found.chain if isinstance(found, Raises) else ()
    others = [each for each in handled(run) if not any(alike(own, each, script) for own in failure)]
    if not failure and (mistake := _caught_its_own_mistake(others, check, script)):
        return mistake
    if isinstance(found, Raises):
        found = found.but(times_printed=times_printed(failure[0], run))
    if run.failed_test and isinstance(found, Raises | Exits):
        found = found.but(description=f"{found.description}, in {run.failed_test}", test=run.failed_test)
    return found.but(script=script, handled=tuple(others))


def _caught_its_own_mistake(caught: list[Raised], check: Check, script: str) -> Judgement | None:
    """A handler for any exception reports a slip in the script just as it would the bug."""
    for each in caught:
        in_script = bool(each.frames) and each.frames[-1].file == SCRIPT
        is_slip = in_script and each.type in ("NameError", "UnboundLocalError")
        if is_slip and not check.asks_for(each) and re.search(r"except(?: \w*Exception\b|:)", script):
            return caught_something([each])
    return None
