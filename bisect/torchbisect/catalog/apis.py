"""Whether a wheel has a dotted name such as `torch.compile`, from its directory and a few of its files."""

import ast
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

Presence = Literal["defined", "absent", "unknown"]
"""`defined` is by a Python file. What only compiled code defines is `unknown`."""

LARGEST_MODULE = 8 * 2**20
# A wheel with no more Python files than this is read whole, to see whether one adds names to another.
FEW_FILES = 50
MOST_STEPS = 60
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# With these, a module can gain names that its text does not spell out.
_DYNAMIC = {"globals", "locals", "vars", "exec", "setattr", "__dict__", "__path__", "modules", "meta_path"}


@dataclass
class _Module:
    """What a module's text says about its names. A module's own name is a tuple of its parts."""

    bound: dict[str, set[tuple[str, ...] | None]] = field(default_factory=dict)
    """For each name, the dotted names that it is imported from, and None if it is also made here."""
    copied: list[tuple[str, ...]] = field(default_factory=list)
    """The modules whose names it takes over."""
    quoted: set[str] = field(default_factory=set)
    is_dynamic: bool = False


class WheelNames:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self._paths, self._steps = archive, set(archive.namelist()), 0

    def presence(self, dotted: Sequence[str]) -> Presence:
        found = self._find(tuple(dotted))
        return "unknown" if found == "absent" and self._may_be_added(dotted) else found

    def _find(self, dotted: tuple[str, ...]) -> Presence:
        if not dotted or not self._exists(dotted[:1]):
            return "unknown"
        return self._within(dotted[:1], dotted[1:])

    def _within(self, owner: tuple[str, ...], rest: tuple[str, ...]) -> Presence:
        self._steps += 1
        path = self._text_of(owner)
        if not path or self._steps > MOST_STEPS:
            return "unknown"
        is_python = path.endswith(".py")
        if not rest:
            return "defined" if is_python else "unknown"
        if not (module := self._read(path, owner)):
            return "unknown"
        name, child = rest[0], (*owner, rest[0])
        found: set[Presence] = {self._within(child, rest[1:])} if self._exists(child) else set()
        for origin in module.bound.get(name, set()) - {child}:
            if origin:
                # An import of a name that seems absent shows that the reading has missed something.
                there = self._find(origin + rest[1:])
                found.add("unknown" if there == "absent" and not rest[1:] else there)
            else:
                found.add("defined" if is_python and not rest[1:] else "unknown")
        if not found:
            if module.is_dynamic or name in module.quoted or name in module.bound:
                return "unknown"
            found = {self._find(each + rest) for each in set(module.copied) - {owner}} - {"absent"}
        if len(found) > 1:
            return "defined" if "defined" in found else "unknown"
        return found.pop() if found else "absent"

    def _exists(self, module: tuple[str, ...]) -> bool:
        stem = "/".join(module)
        return any(path.startswith((f"{stem}/", f"{stem}.")) for path in self._paths)

    def _text_of(self, module: tuple[str, ...]) -> str | None:
        """The file that lists a module's names: its source, or for a compiled one, its stub."""
        stem = "/".join(module)
        is_compiled = any(
            path.startswith((f"{stem}.", f"{stem}/__init__.")) and path.endswith(".so")
            for path in self._paths
        )
        suffixes = (".pyi",) if is_compiled else (".py", ".pyi")
        paths = (f"{stem}{place}{suffix}" for suffix in suffixes for place in ("/__init__", ""))
        return next((path for path in paths if path in self._paths), None)

    def _read(self, path: str, name: tuple[str, ...]) -> _Module | None:
        if self._archive.getinfo(path).file_size > LARGEST_MODULE:
            return None
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self._archive.read(path))
            return _describe(tree, name if "/__init__." in path else name[:-1])
        except (SyntaxError, ValueError, RecursionError):
            return None

    def _may_be_added(self, dotted: Sequence[str]) -> bool:
        if any(path.endswith(".pth") or ".data/p" in path for path in self._paths):
            return True
        sources = [each for each in self._archive.infolist() if each.filename.endswith(".py")]
        if len(sources) > FEW_FILES:
            return False
        name = re.escape(dotted[-1])
        adds = re.compile(rf"""\.{name}\s*=[^=]|["'.]{name}["']|\bsetattr\(|\bsys\.modules\b""".encode())
        return any(
            each.file_size > LARGEST_MODULE or adds.search(self._archive.read(each)) for each in sources
        )


def _describe(tree: ast.Module, package: tuple[str, ...]) -> _Module:
    module, nodes = _Module(), list(_run_at_import(tree))
    for node in nodes:
        for name, origin in _bindings(node, package):
            if name == "*":
                module.copied.append(origin or ())
            else:
                module.bound.setdefault(name, set()).add(origin)
    for node in ast.walk(tree):
        if isinstance(node, ast.Global):
            module.quoted.update(node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            module.quoted.add(node.value)
    # `for name in dir(other): globals()[name] = ...` is `import *` written out.
    copying: set[ast.AST] = set()
    for node in nodes:
        match node:
            case ast.For(iter=ast.Call(func=ast.Name("dir"), args=[other])) if _is_dynamic(node):
                first, *more = ast.unparse(other).split(".")
                origins = module.bound.get(first) or {(*package, first)}
                module.copied += [(*origin, *more) if origin else () for origin in origins]
                copying.update(ast.walk(node))
    functions = {node.name: node for node in nodes if isinstance(node, _FUNCTIONS)}
    used = {_word(node) for node in nodes if node not in copying}
    while called := used & functions.keys():
        used.update(_word(node) for name in called for node in ast.walk(functions.pop(name)))
    module.is_dynamic = "__getattr__" in module.bound or not _DYNAMIC.isdisjoint(used)
    return module


def _run_at_import(node: ast.AST) -> Iterator[ast.AST]:
    """All of a module but the bodies of its functions and classes."""
    yield node
    is_definition = isinstance(node, (*_FUNCTIONS, ast.ClassDef))
    for child in ast.iter_child_nodes(node):
        if not (is_definition and isinstance(child, ast.stmt)):
            yield from _run_at_import(child)


def _bindings(node: ast.AST, package: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...] | None]]:
    match node:
        case ast.Import(names):
            for each in names:
                parts = tuple(each.name.split("."))
                yield (each.asname, parts) if each.asname else (parts[0], parts[:1])
        case ast.ImportFrom(source, names, level):
            base = package[: max(len(package) - level + 1, 0)] if level else ()
            base += tuple(source.split(".")) if source else ()
            for each in names:
                yield each.asname or each.name, base if each.name == "*" else (*base, each.name)
        case (
            ast.FunctionDef(name)
            | ast.AsyncFunctionDef(name)
            | ast.ClassDef(name)
            | ast.Name(name, ast.Store())
        ):
            yield name, None


def _word(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _is_dynamic(node: ast.AST) -> bool:
    return not _DYNAMIC.isdisjoint(map(_word, ast.walk(node)))
