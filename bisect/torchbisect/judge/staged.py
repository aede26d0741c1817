"""Whether a failure is the script's own doing. Anyone can write a script that raises the error of a report."""

import ast
import re

from torchbisect.core.probe import SCRIPT
from torchbisect.judge.checks.exits import Exits
from torchbisect.judge.checks.raises import Raises
from torchbisect.judge.judgement import Signature
from torchbisect.judge.messages import words
from torchbisect.judge.wording import ALIKE, unwrapped
from torchbisect.pycode.script import Script


def why_staged(found: Signature, script: str) -> str | None:
    if isinstance(found, Exits):
        return "the script chose its own exit status"
    if not isinstance(found, Raises) or not (code := Script.of(script)):
        return None
    if found.is_caught:
        return "the script catches the error, which has to end the run"
    if any(name.rpartition(".")[2] == found.chain[0].type for name, _ in code.calls):
        return "the script makes the exception itself"
    last = found.chain[0].frames[-1] if found.chain[0].frames else None
    is_own = not last or last.file == SCRIPT
    if last and is_own and _is_raise(code, last.line):
        return "the error comes from the script's own raise or assert"
    # An error from compiled code has the script's frame last, and so has Python's own.
    if (
        last
        and is_own
        and re.fullmatch(r"(?:Name|UnboundLocal|ZeroDivision|Key|Syntax)Error", found.chain[0].type)
    ):
        return "the error comes from the script and not from the package"
    texts = (each.value for each in code.nodes if isinstance(each, ast.Constant))
    spelt = words(" ".join(each for each in texts if isinstance(each, str)))
    said = words(unwrapped(found.chain)[-1].message)
    return (
        "the script supplies the error's words" if said and len(said & spelt) >= ALIKE * len(said) else None
    )


def _is_raise(code: Script, line: int) -> bool:
    statements = (each for each in code.nodes if isinstance(each, ast.Raise | ast.Assert))
    return any(each.lineno <= line <= (each.end_lineno or each.lineno) for each in statements)
