"""Sessions at Python's or IPython's prompt, turned into scripts that print what the prompt echoed."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from torchbisect.pycode import syntax
from torchbisect.report.structure import tracebacks
from torchbisect.report.structure.magics import plain_cell

PROMPT = re.compile(r"\s{0,12}(?:>>>|In ?\[[\d ]{0,6}\]:)(?: |$|(?=[a-z]))")
_MORE = re.compile(r"\s{0,16}\.\.\.:?(?: |$)")
_OUT = re.compile(r"\s*Out ?\[\d+\]: ?")
ECHO_EDIT = "printed the values that an interactive prompt would echo"


@dataclass
class Exchange:
    source: list[str]
    output: list[str] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return any(tracebacks.begins_error(line.strip()) for line in self.output)


def entries(lines: list[str]) -> list[Exchange]:
    """`lines` start with a prompt."""
    found: list[Exchange] = []
    for line in lines:
        if prompt := PROMPT.match(line):
            text = line[prompt.end() :]
            # Some people put the first prompt in front of a statement's later lines as well.
            if found and not found[-1].output and (text.startswith(" ") and _unfinished(found[-1])):
                found[-1].source.append(text)
            else:
                found.append(Exchange([text.strip()]))
        elif not found[-1].output and (more := _MORE.match(line)):
            found[-1].source.append(line[more.end() :])
        elif not found[-1].output and line and not _OUT.match(line) and _unfinished(found[-1], line):
            found[-1].source.append(line)
        elif line or found[-1].output:
            found[-1].output.append(_OUT.sub("", line, count=1) if _OUT.match(line) else line)
    return found


def _unfinished(entry: Exchange, line: str = " ") -> bool:
    if len(entry.source) > 200 or tracebacks.begins_error(line.strip()):
        return False
    text = "\n".join(entry.source)
    opened = sum(map(text.count, "([{")) > sum(map(text.count, ")]}"))
    return (
        opened or (entry.source[0].endswith(":") and line.startswith(" ")) or entry.source[-1].startswith("@")
    )


def script_of(session: list[Exchange]) -> tuple[str, list[str]]:
    """The script and the edits that made it."""
    edits = ["removed the prompts and output of an interactive session"]
    last_failure = max((n for n, entry in enumerate(session) if entry.failed), default=-1)
    parts = []
    for number, entry in enumerate(session):
        cell = plain_cell(typed := "\n".join(entry.source))
        if cell.code != typed:
            edits.append("removed IPython's own commands")
        edits += (f"left out `{command.splitlines()[0][:100]}`" for command in cell.left_out)
        source = cell.code.rstrip()
        tree = syntax.parse(source)
        if entry.failed and (number < last_failure or tree is None):
            edits.append("left out a statement that failed earlier in the session")
            continue
        if tree and tree.body and entry.output and not entry.failed and "__version__" not in source:
            shown = echo(source, [each for each in tree.body[-1:] if isinstance(each, ast.Expr)])
            edits += [ECHO_EDIT] if shown != source else []
            source = shown
        if source and source not in ("exit()", "quit()", "exit"):
            parts.append(source)
    return "\n".join(parts), list(dict.fromkeys(edits))


def without_magic(line: str) -> str | None:
    """One line of a script that is not known to be a cell. None if nothing is left of it."""
    code = plain_cell(line).code
    return None if not code or code.startswith(("%", "!")) else code


def echo(source: str, statements: Sequence[ast.stmt]) -> str:
    """Pass these expressions to `displayhook`, which is what the prompt does: `None` prints nothing.

    An assignment to a name is followed by that name's value.
    """
    lines = [line.encode() for line in source.split("\n")]
    for each in reversed(statements):
        if isinstance(each, ast.Assign) and isinstance(name := each.targets[0], ast.Name) and each.end_lineno:
            line, end = lines[each.end_lineno - 1], each.end_col_offset
            lines[each.end_lineno - 1] = line[:end] + f"; displayhook({name.id})".encode() + line[end:]
        if not isinstance(each, ast.Expr) or each.end_lineno is None or isinstance(each.value, ast.Constant):
            continue
        if isinstance(each.value, ast.Call) and syntax.dotted(each.value.func) in ("print", "displayhook"):
            continue
        opening, closing = (b"((", b"))") if isinstance(each.value, ast.Tuple) else (b"(", b")")
        last = lines[each.end_lineno - 1]
        lines[each.end_lineno - 1] = last[: each.end_col_offset] + closing + last[each.end_col_offset :]
        first = lines[each.lineno - 1]
        lines[each.lineno - 1] = (
            first[: each.col_offset] + b"displayhook" + opening + first[each.col_offset :]
        )
    return b"\n".join(lines).decode()
