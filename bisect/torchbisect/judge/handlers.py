"""Exceptions that a run went on from. One that is new means that the script may have left its work undone."""

import ast
import re

from torchbisect.core.probe import SCRIPT, Run
from torchbisect.core.values import Raised
from torchbisect.judge.exceptions import summary
from torchbisect.judge.judgement import GOOD, Judgement, Signature
from torchbisect.judge.obstacles import obstacle, other_failure
from torchbisect.judge.wording import alike
from torchbisect.pycode import syntax
from torchbisect.sandbox.tracebacks import last_exception

_HEADER = "Traceback (most recent call last):"
# A finaliser that fails interrupts nothing, and whether it does is often a matter of timing.
_IN_FINALISER = re.compile(r"^Exception ignored .*\n" + re.escape(_HEADER), re.M)
_IMPORT = re.compile(r"(?:try: *)?(?:import|from) ")


def handled(run: Run) -> tuple[Raised, ...]:
    """What the script caught, then the tracebacks that were printed without ending the run."""
    texts = (run.stdout, run.stderr) if run.exit_code == 0 or not run.raised else ()
    blocks = [block for text in texts for block in _IN_FINALISER.sub("", text).split(_HEADER)[1:]]
    # Nothing marks where a printed message ends and other output begins, so only its first line is kept.
    printed = [
        raised.but(message=raised.message.partition("\n")[0])
        for block in blocks
        for raised in last_exception(_HEADER + block)
    ]
    return (*run.caught, *printed)


def as_pass(signature: Signature, run: Run) -> Judgement:
    """The judgement of a run that did not show the failure."""
    new = newly_handled(run, signature.handled, signature.script)
    return obstacle(run) or (caught_something(new) if new else GOOD)


def newly_handled(run: Run, known: tuple[Raised, ...], script: str) -> list[Raised]:
    return [
        raised
        for raised in handled(run)
        if not any(alike(each, raised, script) for each in known) and not _is_optional_import(raised, script)
    ]


def caught_something(new: list[Raised]) -> Judgement:
    """The skip for these exceptions, by the most telling of them."""
    known = (found for each in new if (found := other_failure((each,))).code != "other-failure")
    reason = f"the script caught another error ({summary(new[0])})"
    return next(known, Judgement(result="skip", code="caught-something-new", reason=reason))


def look_alike(signature: Signature, run: Run) -> Judgement | None:
    """A skip if the run only looks bad, as a handler reported another error in the failure's place."""
    new = newly_handled(run, signature.handled, signature.script)
    now = handled(run)
    replaced = any(not any(alike(known, each) for each in now) for known in signature.handled)
    if shown := [raised for raised in new if replaced or is_printed(raised, run)]:
        found = caught_something(shown)
        return found if replaced or found.code != "caught-something-new" else None
    return None


def is_printed(raised: Raised, run: Run) -> bool:
    first = raised.message.strip().partition("\n")[0]
    return any(text and text in run.stdout + run.stderr for text in (first, raised.type))


def only_prints_its_end(script: str) -> bool:
    """Whether the script's one handler does what the interpreter would: it takes any error, prints it and ends."""
    if not (tree := syntax.parse(script)):
        return False
    match [node for node in ast.walk(tree) if isinstance(node, ast.Try)]:
        case [ast.Try(handlers=[ast.ExceptHandler(type=ast.Name(id="Exception"))], orelse=[]) as only]:
            return only is tree.body[-1]
    return False


def _is_optional_import(raised: Raised, script: str) -> bool:
    if not raised.frames:
        return raised.type in ("ImportError", "ModuleNotFoundError")
    frame = raised.frames[0]
    if not _IMPORT.match(frame.source):
        return False
    return frame.file != SCRIPT or not _guards_work(script, frame.line)


def _guards_work(script: str, line: int) -> bool:
    """Whether a failed import on this line makes the script leave out more than imports and flags."""
    if not (tree := syntax.parse(script)):
        return True
    tries = [node for node in ast.walk(tree) if isinstance(node, ast.Try)]
    around = [node for node in tries if node.lineno <= line <= (node.body[-1].end_lineno or 0)]
    if not around:
        return False
    inner = max(around, key=lambda node: node.lineno)
    left_out = [each for each in (*inner.body, *inner.orelse) if (each.end_lineno or 0) > line]
    if any(isinstance(node, ast.Call | ast.Assert) for each in left_out for node in ast.walk(each)):
        return True
    return any(
        isinstance(each, ast.Return | ast.Raise | ast.Continue)
        or re.match(r"(?:\w+\.)?(?:_?exit|quit)\(", ast.unparse(each))
        for handler in inner.handlers
        for each in handler.body
    )
