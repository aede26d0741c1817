"""Edits that make a script show what its reporter saw by other means: at a prompt, in a log, or side by side."""

import ast
import re
from typing import Literal

from torchbisect.pycode import syntax
from torchbisect.pycode.script import Script
from torchbisect.report.model import Logged, Repro, Symptom
from torchbisect.report.structure import logs, transcripts

REFERENCE_MARK = "--- for reference, "
_LAST_RESULTS = "printed its last results"
_AGAIN = """
import os, subprocess, sys
if "REFERENCE_RUN" not in os.environ:
    print("{mark}{how} ---", flush=True)
    subprocess.run([sys.executable, {start}], env={{**os.environ, "REFERENCE_RUN": "1"{more}}}, check=True)
"""
Reference = Literal["eager", "cpu"]
_REFERENCES: dict[Reference, dict[str, str]] = {
    "eager": {"how": "without torch.compile", "start": "__file__", "more": ', "TORCHDYNAMO_DISABLE": "1"'},
    "cpu": {"how": "on the CPU", "start": '"-c", open(__file__).read().replace("cuda", "cpu")', "more": ""},
}
_RANDOM = re.compile(r"rand|dropout|bernoulli|multinomial|normal|uniform|\bnn\.[A-Z]", re.I)
_DRAWN_WHILE_RUNNING = re.compile(r"rand|bernoulli|multinomial|normal_|normal\(|uniform|rrelu|gumbel", re.I)
# What these print differs between two correct runs, or with the compiler turned off.
_NEVER_ALIKE = re.compile(
    r"\btime\b|timeit|empty|\bid\(|data_ptr|memory_|is_(?:dynamo_)?compiling|[Cc]ounter|explain|eval_frame"
    r"|backend ?= ?[A-Za-z]|[Dd]ropout|\.stride\(|_version\b|float16|\.half\(|autocast"
)


def with_echo(code: Script, symptom: Symptom) -> tuple[Script, list[str]]:
    """Code from a notebook shows its values by naming them, or in comments. As a script it shows nothing."""
    stated = [each.text.partition("\n")[0] for each in (*symptom.actual, *symptom.expected)]
    lines = [*code.text.split("\n"), ""]

    def remark(statement: ast.stmt) -> str:
        end = statement.end_lineno or 1
        return syntax.comment_of(lines[end - 1]) or (lines[end] if lines[end].startswith("#") else "")

    silent = not _checks(code) and not any(name in ("print", "displayhook") for name, _ in code.calls)
    shown = [
        each
        for each in code.tree.body
        if any(text in remark(each) for text in stated)
        or (
            silent
            and isinstance(each, ast.Expr)
            and (each is code.tree.body[-1] or remark(each) or not isinstance(each.value, ast.Call))
        )
    ]
    echoed = Script.of(transcripts.echo(code.text, shown))
    return (echoed, [transcripts.ECHO_EDIT]) if echoed and echoed.text != code.text else (code, [])


def with_logging(repro: Repro, logged: Logged) -> Repro:
    """Versions differ in which graph breaks they log, so a silent log needs Dynamo's own count beside it."""
    script, edits = repro.script, [f"set TORCH_LOGS={logged.artifact}"]
    if count := logs.COUNTERS.get(logged.artifact):
        script += f'\nfrom torch._dynamo.utils import counters\nprint("{logs.COUNT_MARK}", {count})\n'
        edits.append("printed Dynamo's own count of what is logged")
    variables = repro.variables | {"TORCH_LOGS": logged.artifact}
    return repro.but(script=script, variables=variables, edits=(*repro.edits, *edits))


def beside_reference(repro: Repro, *, against_cpu: bool) -> Repro | None:
    """The script followed by a second run of itself, eager or on the CPU, if the two ought to print alike."""
    code = Script.of(repro.script)
    if not code or len(repro.command) != 2 or _checks(code) or is_never_alike(repro):
        return None
    if against_cpu and "cuda" in code.text and not _RANDOM.search(code.text):
        reference: Reference = "cpu"
    elif re.search(r"torch\.compile\b", code.text) and not _draws_under_the_compiler(code):
        reference = "eager"
    else:
        return None
    if not any(name in ("print", "displayhook") for name, _ in code.calls):
        results = [each for each in code.tree.body if isinstance(each, ast.Assign)][-3:]
        if (text := transcripts.echo(code.text, results)) == code.text:
            return None
        repro = repro.but(script=f"from sys import displayhook\n{text}", edits=(*repro.edits, _LAST_RESULTS))
    compared = with_reference(repro, reference)
    return compared if syntax.compiles(compared.script) else None


def with_reference(repro: Repro, reference: Reference) -> Repro:
    """The script followed by a second run of itself, in place of any that it had."""
    if reference_in(repro.script) == reference:
        return repro
    text, edits = repro.script, list(repro.edits)
    if earlier := reference_in(text):
        text = text.replace(_AGAIN.format(mark=REFERENCE_MARK, **_REFERENCES[earlier]), "")
    elif _RANDOM.search(text):
        text = (
            f"import random, numpy, torch\nrandom.seed(0), numpy.random.seed(0), torch.manual_seed(0)\n{text}"
        )
        edits.append("seeded the random numbers")
    edits.append(f"ran it a second time {_REFERENCES[reference]['how']}, to compare what it prints")
    return repro.but(
        script=text + _AGAIN.format(mark=REFERENCE_MARK, **_REFERENCES[reference]), edits=tuple(edits)
    )


def reference_in(script: str) -> Reference | None:
    return next((name for name, each in _REFERENCES.items() if REFERENCE_MARK + each["how"] in script), None)


def is_never_alike(repro: Repro) -> bool:
    return bool(_NEVER_ALIKE.search(repro.script))


def was_made_to_print(repro: Repro) -> bool:
    """The reporter's own script shows no result."""
    return bool({transcripts.ECHO_EDIT, _LAST_RESULTS} & {*repro.edits})


def has_random_input(repro: Repro) -> bool:
    return bool(_RANDOM.search(repro.script))


def _checks(code: Script) -> bool:
    return any("assert" in name for name, _ in code.calls) or any(
        isinstance(node, ast.Assert | ast.Raise) for node in code.nodes
    )


def _draws_under_the_compiler(code: Script) -> bool:
    """Inductor has a generator of its own, so compiled code rightly draws other numbers than eager code."""
    functions = (node for node in code.nodes if isinstance(node, ast.FunctionDef | ast.Lambda))
    texts = (ast.unparse(each) for each in functions if getattr(each, "name", "") != "__init__")
    # A function that calls torch.compile itself is the harness, where inputs are made.
    return any(
        _DRAWN_WHILE_RUNNING.search(text) and not re.search(r"= torch\.compile\(", text) for text in texts
    )
