"""The arguments that a `setup.py` gives to `setup`, worked out from its syntax. It is never run."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from torchbisect.pycode import syntax

# Names can double a list on each line, so its length is bounded.
_LONGEST = 10_000


@dataclass(frozen=True)
class Computed:
    """A value that only running the script would give."""

    source: str
    strings: frozenset[str] = frozenset()
    """Those that it is made from, which may name a file."""


def setup_arguments(tree: ast.Module) -> dict[str, Any] | None:
    """Strings, lists and dictionaries, with `Computed` for each unknown part. None if no call is seen."""
    script = _Script()
    script.follow(tree.body)
    return script.arguments


def flattened(value: Any) -> Iterator[str | Computed]:
    """The requirements in a value. setuptools takes a string as lines, and lists within lists."""
    if isinstance(value, str):
        lines = (line.partition(" #")[0].strip() for line in value.splitlines())
        yield from (line for line in lines if line and not line.startswith("#"))
    elif isinstance(value, list):
        yield from (line for each in value for line in flattened(each))
    elif value is not None:
        yield value if isinstance(value, Computed) else Computed(str(value)[:100])


@dataclass
class _Script:
    names: dict[str, Any] = field(default_factory=dict)
    arguments: dict[str, Any] | None = None

    def follow(self, statements: Iterable[ast.stmt], under: str = "") -> None:
        """`under` is the condition or loop that they depend on."""
        for statement in statements:
            match statement:
                case ast.Assign(targets=targets, value=value):
                    for target in targets:
                        self._store(target, value, under)
                case ast.AnnAssign(target=target, value=ast.expr() as value):
                    self._store(target, value, under)
                case ast.AugAssign(target=target, value=value):
                    self._store(target, value, under, adds=True)
                case ast.Expr(value=ast.Call() as call):
                    self._call(call, under)
                case ast.With(items=items, body=body):
                    for item in (each for each in items if each.optional_vars):
                        self.names[ast.unparse(item.optional_vars or item)] = self._computed(
                            item.context_expr
                        )
                    self.follow(body, under)
                case ast.FunctionDef(name=name, body=body):
                    self.names[name] = self._computed(statement)
                    self.follow(body if _calls_setup(statement) else (), under)
                case ast.If() | ast.For() | ast.While() | ast.Try():
                    head = "" if _calls_setup(statement) else ast.unparse(statement).partition("\n")[0]
                    self.follow(_inside(statement), under or head.rstrip(":"))

    def _call(self, call: ast.Call, under: str) -> None:
        if _is_setup(call):
            self.arguments = self._keywords(call)
        elif isinstance(method := call.func, ast.Attribute) and isinstance(
            self._value(method.value), list | dict
        ):
            if method.attr in ("append", "extend", "insert", "add") and call.args:
                self._store(method.value, call.args[-1], under, adds=True)
            elif (
                method.attr == "update" and not under and isinstance(table := self._value(method.value), dict)
            ):
                given = [self._value(each) for each in call.args] + [self._keywords(call)]
                for each in given:
                    table |= each if isinstance(each, dict) else {"": each}
            else:
                self._store(method.value, call, under, adds=True)

    def _store(self, target: ast.expr, node: ast.expr, under: str, *, adds: bool = False) -> None:
        if isinstance(node, ast.Call) and _is_setup(node):
            self._call(node, under)
        home, key = self.names, ast.unparse(target)
        if isinstance(target, ast.Subscript):
            home, key = self._value(target.value), self._value(target.slice)
        if not (isinstance(home, dict) and isinstance(key, str)):
            return
        value = self._value(node)
        if under and not isinstance(value, Computed):
            value = Computed(f"{ast.unparse(node)[:100]} {under[:100]}")
        if isinstance(old := home.get(key), dict) and (adds or under):
            old |= value if isinstance(value, dict) else {"": value}
        else:
            home[key] = self._joined([old, value], node) if (adds or under) and key in home else value

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name) if name in self.names:
                return self.names[name]
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return self._joined([self._value(each) for each in items], node)
            case (
                ast.Starred(value=inner)
                | ast.Call(func=ast.Name(id="list" | "tuple" | "set" | "sorted"), args=[inner])
            ):
                return self._value(inner)
            case ast.Dict(keys=keys, values=values):
                return self._table(
                    (key and self._value(key), each) for key, each in zip(keys, values, strict=True)
                )
            case ast.Call(func=ast.Name(id="dict"), args=[]):
                return self._keywords(node)
            case ast.Subscript(value=table, slice=key):
                home, name = self._value(table), self._value(key)
                if isinstance(home, dict) and isinstance(name, str) and name in home:
                    return home[name]
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                sides = [self._value(left), self._value(right)]
                if all(isinstance(each, str) for each in sides) and sum(map(len, sides)) < _LONGEST:
                    return "".join(sides)
                if any(isinstance(each, list) for each in sides):
                    return self._joined(sides, node)
            case ast.Call(func=ast.Attribute(value=owner, attr="split" | "splitlines" | "strip" as method)):
                text, given = self._value(owner), [self._value(each) for each in node.args]
                if isinstance(text, str) and all(isinstance(each, str) and each for each in given):
                    return getattr(text, method)(*given)
        return self._computed(node)

    def _keywords(self, call: ast.Call) -> dict[str, Any]:
        return self._table((each.arg, each.value) for each in call.keywords)

    def _table(self, pairs: Iterable[tuple[Any, ast.expr]]) -> dict[str, Any]:
        """What has no known key goes under the empty one."""
        table: dict[str, Any] = {}
        for key, node in pairs:
            value = self._value(node)
            if key is None and isinstance(value, dict):
                table |= value
            else:
                table |= {key: value} if isinstance(key, str) else {"": self._computed(node)}
        return table

    def _joined(self, values: list[Any], node: ast.expr) -> list[Any] | Computed:
        items = [item for each in values for item in (each if isinstance(each, list) else [each])]
        return items if len(items) < _LONGEST else self._computed(node)

    def _computed(self, node: ast.expr | ast.stmt) -> Computed:
        parts = [
            each.value if isinstance(each, ast.Constant) else self.names.get(each.id)
            for each in ast.walk(node)
            if isinstance(each, ast.Constant | ast.Name)
        ]
        strings = {each for each in parts if isinstance(each, str)}
        strings.update(*(each.strings for each in parts if isinstance(each, Computed)))
        return Computed(ast.unparse(node)[:100], frozenset(strings))


def _inside(statement: ast.If | ast.For | ast.While | ast.Try) -> list[ast.stmt]:
    handlers = statement.handlers if isinstance(statement, ast.Try) else []
    return [*statement.body, *statement.orelse, *(each for handler in handlers for each in handler.body)]


def _is_setup(call: ast.Call) -> bool:
    return syntax.dotted(call.func).rpartition(".")[2] == "setup"


def _calls_setup(statement: ast.stmt) -> bool:
    return any(isinstance(each, ast.Call) and _is_setup(each) for each in ast.walk(statement))
