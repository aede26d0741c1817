"""IPython's own syntax in a cell, turned into plain Python. IPython's parser finds it, and nothing is run."""

import ast
import re
from dataclasses import dataclass, field
from functools import lru_cache

from torchbisect.pycode import syntax

WRITEFILE = re.compile(r"%%(?:write)?file +(?:\./)?(\w+\.py)\b")
# Whether a line may be IPython's. Only its parser can tell for sure, as the line may be inside a string.
MAGIC = re.compile(
    r"^[ \t]*(?:%%?[a-z]|!+ ?[a-z./{$]|[\w., ]{1,80}= ?(?:!|%[a-z])|\?*[\w.]+\?\??$|\?\??\w)", re.M
)
_WRAPPING = ("time", "timeit", "capture", "prun", "memit")
_SHELLS = ("bash", "sh", "shell", "system", "sx", "script")
_OPTIONS = re.compile(r"^(?:-[nrp] ?\d+ +|-[a-zA-Z] +|--no-raise-error +)*")
_INSTALL = re.compile(r"\b(pip3?|conda|mamba) +(?:-\S+ +){0,9}install\b(.*)")
# IPython runs these without their `%`.
_BARE = re.compile(
    r"^(?=(?:pip|conda) +(?:-\S+ +)*(?:install|uninstall|list|freeze|show)\b|(?:cd|ls|cat) +[\w./~])", re.M
)
# The parser reads a cell again for each command in it, so their number is bounded.
_ESCAPE = re.compile(r"^[ \t]*[%!?,;/]|= *[%!]|\?$", re.M)
_MOST_ESCAPES = 50


@dataclass
class Cell:
    code: str
    left_out: list[str] = field(default_factory=list)
    """The commands that the code does not do."""

    @property
    def installs(self) -> list[str]:
        found = (
            each for command in self.left_out for each in _INSTALL.finditer(command.replace("\\\n", " "))
        )
        return [f"{each[1]} install{each[2]}" for each in found]


@lru_cache(256)
def plain_cell(source: str) -> Cell:
    """A cell that is not IPython's either comes back as it is."""
    first, _, body = source.lstrip("\n").partition("\n")
    if file := WRITEFILE.match(first):
        return Cell(f"# {file[1]}\n{body}".rstrip())
    if cell_magic := re.match(r"%%(\w+)", first):
        if cell_magic[1] in _WRAPPING:
            setup = (
                _OPTIONS.sub("", first.removeprefix("%%timeit").lstrip() + " ")
                if cell_magic[1] == "timeit"
                else ""
            )
            body = re.sub(rf"\A(?:\s*%%(?:{'|'.join(_WRAPPING)})\b.*)+", "", body)
            return plain_cell(f"{setup.strip()}\n{body}".strip("\n"))
        return Cell("", [f"{first}\n{body}" if cell_magic[1] in _SHELLS else first])
    if not (MAGIC.search(source) or _BARE.search(source)) or syntax.parse(source):
        return Cell(source)
    marked = _BARE.sub("%", source)
    if len(_ESCAPE.findall(marked)) > _MOST_ESCAPES:
        return Cell(source)
    from IPython.core.inputtransformer2 import TransformerManager  # Most reports do without its import.

    try:
        text = TransformerManager().transform_cell(marked)  # type: ignore[no-untyped-call]
    except (SyntaxError, RuntimeError, IndexError):
        return Cell(source)
    return _without_calls(text, tree) if (tree := syntax.parse(text)) else Cell(source)


def _without_calls(text: str, tree: ast.Module) -> Cell:
    """The parser has made each command a call of `get_ipython()`, on one line."""
    cell, lines = Cell(""), list[str | None](text.rstrip("\n").split("\n"))
    for node in ast.walk(tree):
        if not (isinstance(node, ast.Expr | ast.Assign) and isinstance(call := node.value, ast.Call)):
            continue
        words = [
            each.value for each in call.args if isinstance(each, ast.Constant) and isinstance(each.value, str)
        ]
        if not (
            words and ast.unparse(call.func).startswith("get_ipython().") and call.lineno == call.end_lineno
        ):
            continue
        before = (lines[call.lineno - 1] or "").encode()[: call.col_offset].decode()
        is_assigned = isinstance(node, ast.Assign)
        if not (python := _in_python(words, is_assigned=is_assigned)):
            cell.left_out.append(f"%{' '.join(words)}".strip() if words[1:] else f"!{words[0].strip()}")
            python = "[]" if is_assigned else "pass" if before else ""
        lines[call.lineno - 1] = before + python or None
    cell.code = "\n".join(line for line in lines if line is not None)
    return cell


def _in_python(words: list[str], *, is_assigned: bool) -> str:
    """`words` are a shell's command, or a magic's name and the rest of its line."""
    match words:
        case [command] if is_assigned and not _INSTALL.search(command):
            return f"__import__('subprocess').getoutput({command.strip()!r}).splitlines()"
        case [name, rest] if name in _WRAPPING and syntax.parse(statement := _OPTIONS.sub("", rest.strip())):
            return statement
        case ["env" | "set_env", rest] if not is_assigned and (
            given := re.fullmatch(r"(\w+)(?: ?= ?| +)(.*)", rest)
        ):
            return f"import os; os.environ[{given[1]!r}] = {given[2]!r}"
    return ""
