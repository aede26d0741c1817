"""The names of a package that a script uses."""

import ast
from collections.abc import Iterable, Iterator, Sequence

from torchbisect.pycode import syntax

Dotted = list[str]
_CONDITIONAL = (
    ast.If,
    ast.IfExp,
    ast.BoolOp,
    ast.Try,
    ast.With,
    ast.For,
    ast.While,
    ast.Match,
    ast.Lambda,
    ast.ListComp,
    ast.SetComp,
    ast.DictComp,
    ast.GeneratorExp,
)


def called(tree: ast.Module, modules: Sequence[str]) -> list[Dotted]:
    """The package's functions that the script calls, and the methods that it calls on anything."""
    imported, found = _imported(tree), []
    for call in (node.func for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if (whole := _in_full(call, imported))[0] in modules:
            found.append(whole)
        elif isinstance(call, ast.Attribute) and syntax.dotted(call).partition(".")[0] not in imported:
            found.append([call.attr])
    return found


def needed(script: str, modules: Sequence[str], seen_absent: str | None = None) -> list[str]:
    """The names that the script cannot run without: it uses them on every path, or a run has missed them."""
    if not (tree := syntax.parse(script)):
        return []
    imported = _imported(tree)

    def names(nodes: Iterable[ast.AST]) -> Iterator[Dotted]:
        for node in nodes:
            if isinstance(node, ast.Attribute):
                yield _in_full(node, imported)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{each.name}".split(".") for each in node.names)
            elif isinstance(node, ast.Import):
                yield from (each.name.split(".") for each in node.names if "." in each.name)

    last = (seen_absent or "").rpartition(".")[2]
    found = [*names(_always_evaluated(tree)), *(each for each in names(ast.walk(tree)) if each[-1] == last)]
    # A script may well add a name to the package itself.
    stored = {
        node.attr
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    }
    return sorted({".".join(each) for each in found if each[0] in modules and not stored & {*each}})


def _imported(tree: ast.Module) -> dict[str, str]:
    imported: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported |= {each.asname or each.name: each.name for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
    return imported


def _in_full(node: ast.AST, imported: dict[str, str]) -> Dotted:
    first, *rest = syntax.dotted(node).split(".")
    return [*imported.get(first, first).split("."), *rest]


def _always_evaluated(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        children: Iterable[ast.AST] = node.decorator_list
    elif isinstance(node, ast.AnnAssign):
        children = filter(None, [node.value])
    else:
        children = ast.iter_child_nodes(node)
    for child in children:
        if not isinstance(child, _CONDITIONAL):
            yield child
            yield from _always_evaluated(child)
