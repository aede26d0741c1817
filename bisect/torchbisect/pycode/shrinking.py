"""Edits that make a script smaller or plainer, and which of them are worth a run."""

import ast
from collections.abc import Iterable

from torchbisect.pycode.script import Script


def with_backend(script: str, backend: str) -> str | None:
    """None unless the script compiles with Inductor."""
    tree, count = ast.parse(script), 0
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            node.decorator_list = [
                ast.Call(each, [], []) if ast.unparse(each) == "torch.compile" else each
                for each in node.decorator_list
            ]
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "torch.compile":
            chosen = {ast.unparse(each.value) for each in node.keywords if each.arg == "backend"}
            if chosen <= {"'inductor'"}:
                kept = [each for each in node.keywords if each.arg not in ("backend", "mode", "options")]
                node.keywords, count = [*kept, ast.keyword("backend", ast.Constant(backend))], count + 1
    return ast.unparse(tree) if count else None


def lines_of(script: str) -> list[str]:
    return [line.strip() for line in script.splitlines() if line.strip()]


def drops_statements(code: Script, best: Script) -> bool:
    lines, before = lines_of(code.text), lines_of(best.text)
    return set(lines) <= {*before, "pass"} and len(code.text) < len(best.text)


def cuts_expressions(code: Script, best: Script) -> bool:
    """New names and values would make the script shorter, but no easier to read."""
    is_shorter = len(code.text) < len(best.text) and len(lines_of(code.text)) <= len(lines_of(best.text))
    keeps_backend = "torch.compile" not in code.text or ("backend=" in code.text) == ("backend=" in best.text)
    return is_shorter and keeps_backend and {*_atoms(code)} <= {*_atoms(best)}


def _atoms(code: Script) -> Iterable[object]:
    for node in code.nodes:
        yield repr(node.value) if isinstance(node, ast.Constant) else None
        yield from (getattr(node, each, None) for each in ("id", "name", "arg", "attr"))
