"""A script with what another part of its thread adds to it or corrects in it."""

import ast
import builtins
from difflib import SequenceMatcher

from torchbisect.pycode.script import Script

_ALIKE = 0.6
_MOST_LINES = 400
_MAKES_INPUT = {"tensor", "ones", "zeros", "rand", "randn", "manual_seed"}
_IN_ANY_SCRIPT = {*dir(builtins), "displayhook", *_MAKES_INPUT} - {"compile"}


def corrected(code: Script, later: Script) -> Script | None:
    """With the definitions of `later` in place of its own, and with those that it lacks before their first use."""
    lines, changes = code.text.split("\n"), list[tuple[int, int, list[str]]]()
    for statement in later.tree.body:
        names, text = _bound(statement), later.text.split("\n")[_start(statement) : statement.end_lineno]
        if old := next((each for each in code.tree.body if names and _bound(each) == names), None):
            changes.append((_start(old), old.end_lineno or 0, text))
        elif isinstance(statement, ast.Import | ast.ImportFrom) or names & {*code.undefined, *later.defined}:
            users = (each for each in code.tree.body if names & _used(each))
            at = _start(next(users, code.tree.body[0]))
            changes.append((at, at, text))
        else:
            return None  # It does something of its own, so it is another script.
    if not later.defined & {*code.defined, *code.undefined} and not later.imports.keys() & {*code.undefined}:
        return None
    for start, end, text in sorted(changes, key=lambda each: each[:2])[::-1]:
        lines[start:end] = text
    whole = Script.of("\n".join(lines))
    return whole if whole and ast.dump(whole.tree) != ast.dump(code.tree) else None


def is_revision(first: str, later: str) -> bool:
    one, other = ([line.strip() for line in text.split("\n") if line.strip()] for text in (first, later))
    return one != other and SequenceMatcher(None, one[:_MOST_LINES], other[:_MOST_LINES]).ratio() >= _ALIKE


def shares_a_call(first: str, later: str) -> bool:
    one, other = (
        {name.rpartition(".")[2] for name, _ in code.calls} if (code := Script.of(each)) else set()
        for each in (first, later)
    )
    return bool(one & other - _IN_ANY_SCRIPT)


def supplies(file: Script, module: str, code: Script) -> bool:
    """Whether a piece of code that has no name defines all that `code` takes from this module."""
    taken = set()
    for node in code.nodes:
        match node:
            case ast.Attribute(ast.Name(name), attribute) if name == module:
                taken.add(attribute)
            case ast.ImportFrom(name, aliases) if name == module:
                taken |= {each.name for each in aliases}
    return bool(taken) and taken <= file.defined


def without_unused_packages(code: Script, kept: set[str]) -> tuple[Script, list[str]] | None:
    """Less the imports of other packages that nothing uses, any of which may fail or be private."""
    used, lines, dropped = _used(code.tree), code.text.split("\n"), list[str]()
    for statement in reversed(code.tree.body):
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            continue
        alone = Script(ast.unparse(statement), ast.Module([statement], []))
        if alone.modules and not {*alone.modules} & kept and not alone.imports.keys() & {*used, "*"}:
            del lines[_start(statement) : statement.end_lineno]
            dropped[:0] = alone.modules
    whole = Script.of("\n".join(lines)) if dropped else None
    return (whole, list(dict.fromkeys(dropped))) if whole else None


def _start(statement: ast.stmt) -> int:
    return min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ()))) - 1


def _bound(statement: ast.stmt) -> set[str]:
    script = Script("", ast.Module([statement], []))
    if isinstance(statement, ast.Assign | ast.AnnAssign | ast.FunctionDef | ast.ClassDef):
        return script.defined
    return set()


def _used(node: ast.AST) -> set[str]:
    return {
        each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)
    }
