"""A module's source, cut into the definitions that can be swapped one at a time. Nothing is ever imported."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal

from torchbisect.core.values import digest

DefinitionKind = Literal["function", "class", "value", "import", "block", "call", "file"]
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True)
class Definition:
    """All statements that bind one name, as a property's getter and setter do.

    A class is only its heading, and each member is `Class.member`. A `block` is an `if`, `try` or loop.
    A `call` is a statement such as `register(add, rule)`. It is named after its first words, and so is a
    function called `_` after those of its decorator. A `file` is all of a C++ header, and has no name.
    """

    name: str
    kind: DefinitionKind
    spans: tuple[range, ...]
    """Lines, counted from zero."""
    text: bytes
    origin: tuple[int, str, str | None] | None = None
    """For an import: its leading dots, the module, and the name that is taken from it."""
    body_end: int = 0
    """For a class, the line after its last member."""

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def handle(self) -> str:
        return "." * bool(self.owner) + self.short_name

    @property
    def owner(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def nodes(self) -> list[ast.AST]:
        if self.kind == "file":
            return []
        # The `if` lets an indented member parse as it stands, and the `pass` completes a heading.
        indent = self.text[: len(self.text) - len(self.text.lstrip(b" \t"))]
        text = b"if 1:\n" * bool(indent) + self.text + (indent + b" pass\n") * (self.kind == "class")
        return _nodes(text)

    @property
    def first_parsed_line(self) -> int:
        """The number that `nodes` give the first line of its text."""
        return 1 + self.text[:1].isspace()

    @property
    def is_valid(self) -> bool:
        return self.kind == "file" or bool(self.nodes)

    @cached_property
    def variables(self) -> set[str]:
        """The names that it binds inside itself."""
        stored = {
            node.id for node in self.nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        inner = {node.name for node in self.nodes if isinstance(node, (*_FUNCTIONS, ast.alias))}
        return stored | inner | set(self.parameters)

    @cached_property
    def signature(self) -> ast.arguments | None:
        functions = (node for node in self.nodes if isinstance(node, _FUNCTIONS))
        return next((each.args for each in functions), None) if self.kind == "function" else None

    @cached_property
    def behaviour(self) -> str:
        """Equal where only layout, comments, docstrings or a function's annotations differ."""
        return digest(repr([_described(node) for node in self.running()]) if self.nodes else repr(self.text))

    @cached_property
    def names(self) -> set[str]:
        return {node.id for node in self.nodes if isinstance(node, ast.Name)}

    @cached_property
    def attributes(self) -> set[tuple[str, str]]:
        """Each `name.attribute`. The name is empty after any other expression."""
        found = (node for node in self.nodes if isinstance(node, ast.Attribute))
        return {(node.value.id if isinstance(node.value, ast.Name) else "", node.attr) for node in found}

    @cached_property
    def mentions(self) -> set[str]:
        """The `handle` of everything that it may use. A bare name never reaches another class's member."""
        attributes = {attribute for _, attribute in self.attributes}
        members = attributes | (self.names if self.owner and self.kind == "value" else set())
        return self.names | attributes | {f".{each}" for each in members}

    @cached_property
    def parameters(self) -> list[str]:
        found = ast.walk(self.signature) if self.signature else ()
        return [node.arg for node in found if isinstance(node, ast.arg)]

    @property
    def is_decorated(self) -> bool:
        return self.text.lstrip().startswith(b"@")

    def is_like(self, other: "Definition | None") -> bool:
        if other is None or (self.origin and self.origin == other.origin):
            return other is not None
        return self.text == other.text or self.behaviour == other.behaviour

    @cached_property
    def imports(self) -> list["Definition"]:
        """Those inside it."""
        inside = self.nodes if self.kind != "import" and b"import" in self.text else ()
        return [
            each
            for node in inside
            if isinstance(node, ast.Import | ast.ImportFrom)
            for each in _imports(node, "")
        ]

    def running(self) -> Iterator[ast.AST]:
        """Its nodes but for docstrings and a function's annotations."""
        waiting = self.nodes[:1]
        while waiting:
            yield (node := waiting.pop())
            hint = getattr(node, "returns", None) or (isinstance(node, ast.arg) and node.annotation)
            waiting += [
                each for each in ast.iter_child_nodes(node) if each is not hint and not _is_prose(each)
            ]


@dataclass(frozen=True)
class Module:
    source: bytes
    """It ends with a line break."""
    definitions: dict[str, Definition]
    """In the file's order."""
    statements: set[bytes]
    """Those at its top level that bind no name, such as `config.strict = True`."""

    @property
    def lines(self) -> list[bytes]:
        """Not kept, as they take twice the memory of the source."""
        return self.source.splitlines(keepends=True)

    def at(self, line: int) -> Definition | None:
        """The definition that holds this line, counted from one."""
        held = (each for each in self.definitions.values() if any(line - 1 in span for span in each.spans))
        return next((each for each in held if each.kind != "import"), None)

    def members(self, name: str) -> list[Definition]:
        return [each for each in self.definitions.values() if each.name.startswith(f"{name}.")]

    def end_of(self, name: str) -> int:
        return self.definitions[name].body_end or self.definitions[name].spans[-1].stop


@lru_cache(maxsize=128)
def read_module(source: bytes) -> Module | None:
    """None if this Python cannot parse it."""
    if not (tree := _parse(source)):
        return None
    source = _ended(source)
    lines = source.splitlines(keepends=True)
    found: dict[str, Definition] = {}
    for each in _definitions(tree.body, lines, ""):
        if earlier := found.get(each.name):
            kind = each.kind if each.kind == earlier.kind or earlier.kind == "import" else earlier.kind
            # `import a.b` after `import a` binds the very same module.
            if "class" in (earlier.kind, each.kind) or (each.origin and each.origin == earlier.origin):
                continue
            each = replace(
                earlier, kind=kind, spans=earlier.spans + each.spans, text=earlier.text + each.text
            )
        found[each.name] = each
    loose = (node for node in tree.body if not _is_prose(node) and not any(_bound(node)))
    return Module(source, found, {ast.unparse(node).encode(errors="replace") for node in loose})


def read_header(source: bytes) -> Module:
    source = _ended(source)
    return Module(source, {"": Definition("", "file", (range(len(source.splitlines())),), source)}, set())


def _ended(source: bytes) -> bytes:
    return source if source.endswith(b"\n") else source + b"\n"


# The trees of all that a compiler executes would take hundreds of megabytes, so only the last few are kept.
@lru_cache(maxsize=32)
def _nodes(source: bytes) -> list[ast.AST]:
    tree = _parse(source)
    return list(ast.walk(tree)) if tree else []


def _parse(source: bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _definitions(body: Sequence[ast.stmt], lines: Sequence[bytes], prefix: str) -> Iterator[Definition]:
    for node in body:
        span = range(_first_line(node), node.end_lineno or node.lineno)
        if isinstance(node, ast.Import | ast.ImportFrom) and not prefix:
            yield from _imports(node, prefix)
        elif isinstance(node, ast.ClassDef) and node.body[0].lineno > node.lineno:
            heading = range(span.start, _first_line(node.body[0]))
            yield Definition(
                prefix + node.name, "class", (heading,), _text(lines, heading), body_end=span.stop
            )
            yield from _definitions(node.body, lines, f"{prefix}{node.name}.")
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and not prefix:
            yield Definition(_call_name(node.value), "call", (span,), _text(lines, span))
        elif isinstance(node, _FUNCTIONS) and node.name == "_" and node.decorator_list:
            yield Definition(
                prefix + _call_name(node.decorator_list[0]), "function", (span,), _text(lines, span)
            )
        elif not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)):
            is_block = hasattr(node, "body") and not isinstance(node, ast.ClassDef)
            kind: DefinitionKind = (
                "function" if isinstance(node, _FUNCTIONS) else "block" if is_block else "value"
            )
            for name in dict.fromkeys(_bound(node)):
                yield Definition(prefix + name, kind, (span,), _text(lines, span))


def _call_name(node: ast.expr) -> str:
    """As `register(aten add)`. A dot would make it a member's name."""
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Call):
        node = node.func
    parts = [node.func, *node.args[:1]] if isinstance(node, ast.Call) else [node]
    callee, *first = (" ".join(re.findall(r"\w+", ast.unparse(each))[:4]) for each in parts)
    return f"{callee}({''.join(first)})"


def _imports(node: ast.Import | ast.ImportFrom, prefix: str) -> Iterator[Definition]:
    span = range(node.lineno - 1, node.end_lineno or node.lineno)
    for alias in node.names:
        alone: ast.stmt
        origin: tuple[int, str, str | None]
        if isinstance(node, ast.ImportFrom):
            alone = ast.ImportFrom(node.module, [alias], node.level)
            origin = (node.level, node.module or "", alias.name)
        else:
            alone, origin = ast.Import([alias]), (0, alias.name if alias.asname else _root(alias.name), None)
        text = f"{ast.unparse(alone)}\n".encode()
        yield Definition(prefix + (alias.asname or _root(alias.name)), "import", (span,), text, origin)


def _bound(node: ast.AST) -> Iterator[str]:
    """The names that a statement binds in its own scope. `table[key] = value` counts as binding `table`."""
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or _root(node.name)
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        yield from [node.value.id] if isinstance(node.value, ast.Name) else []
    elif not isinstance(node, ast.expr) or isinstance(node, ast.Tuple | ast.List | ast.Starred):
        for child in ast.iter_child_nodes(node):
            yield from _bound(child)


def _described(node: ast.AST) -> list[object]:
    """Its type and plain fields, and the length of each list, which keeps the tree's shape."""
    found: list[object] = [type(node).__name__]
    for name, value in ast.iter_fields(node):
        if isinstance(value, list):
            found.append(
                [each if isinstance(each, str) else each is None for each in value if not _is_prose(each)]
            )
        elif name not in ("returns", "annotation", "kind"):
            found.append(True if isinstance(value, ast.AST) else value)
    return found


def _is_prose(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _first_line(node: ast.stmt) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - 1


def _text(lines: Sequence[bytes], span: range) -> bytes:
    return b"".join(lines[span.start : span.stop])


def _root(dotted: str) -> str:
    return dotted.partition(".")[0]
