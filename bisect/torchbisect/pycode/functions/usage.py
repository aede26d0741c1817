"""Which lines of one version's definitions ran, and what they do with names."""

import ast
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from torchbisect.core.probe import Symbol
from torchbisect.pycode.functions.compare import Version
from torchbisect.pycode.functions.definitions import Definition

UNRUN, ORDINARY, PARTICULAR = range(3)
"""A line did not run, ran for an ordinary script too, or ran only for the repro."""


@dataclass(frozen=True)
class CallShape:
    name: str
    positional: int | None
    """None if some are unpacked, so that neither they nor the keywords are all known."""
    keywords: frozenset[str]

    def suits(self, definition: Definition | None) -> bool:
        if not definition or not (given := definition.signature):
            return True
        is_bound = bool(definition.owner) and b"@staticmethod" not in definition.text.partition(b"def ")[0]
        ordered = [each.arg for each in (*given.posonlyargs, *given.args)][is_bound:]
        if not given.kwarg and self.keywords - {*ordered, *(each.arg for each in given.kwonlyargs)}:
            return False
        if self.positional is None:
            return True
        required = ordered[self.positional : len(ordered) - len(given.defaults)]
        required += [
            each.arg for each, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if not default
        ]
        return self.keywords >= set(required) and (bool(given.vararg) or self.positional <= len(ordered))


@dataclass
class Names:
    asks: set[str] = field(default_factory=set)
    """Attributes that are read, and keywords that are passed."""
    offers: set[str] = field(default_factory=set)
    """Attributes that are set, and parameters. A string may be a key, and so both asks and offers."""
    attributes: set[str] = field(default_factory=set)
    """Those of `offers` that are attributes."""
    strings: set[str] = field(default_factory=set)
    calls: set[CallShape] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)


def names_in(definition: Definition, lines: Iterable[int]) -> Names:
    """`lines` are counted from zero in its own text."""
    found, nodes = Names(), _by_line(definition)
    for node in (node for line in lines for node in nodes.get(line, ())):
        match node:
            case ast.Attribute(attr=name, ctx=ast.Store()):
                found.offers.add(name)
                found.attributes.add(name)
            case ast.Attribute(attr=name) | ast.keyword(arg=str(name)):
                found.asks.add(name)
            case ast.Constant(value=str(name)) if name.isidentifier():
                found.asks.add(name)
                found.offers.add(name)
                found.strings.add(name)
            case ast.arg(arg=name):
                found.offers.add(name)
                found.variables.add(name)
            case ast.Name(id=name) | ast.FunctionDef(name=name) | ast.alias(name=name):
                found.variables.add(name)
            case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)):
                keywords = frozenset(each.arg for each in node.keywords if each.arg)
                is_unpacked = len(keywords) < len(node.keywords) or ast.Starred in map(type, node.args)
                found.calls.add(CallShape(name, None if is_unpacked else len(node.args), keywords))
    return found


@lru_cache(maxsize=4)
def _by_line(definition: Definition) -> dict[int, list[ast.AST]]:
    found: dict[int, list[ast.AST]] = {}
    for node in definition.running():
        found.setdefault(getattr(node, "lineno", 0) - definition.first_parsed_line, []).append(node)
    return found


class Usage:
    def __init__(self, version: Version, paths: Collection[str]) -> None:
        """`paths` are the files in which either version executed something."""
        self.version, self.code, self._paths = version, version.code, paths
        self._weights: dict[Symbol, list[int]] = {}
        self._names: dict[Symbol, Names] = {}

    @cached_property
    def words(self) -> set[str]:
        found = set[bytes]()
        for module in filter(None, map(self.code.module, self._paths)):
            found.update(re.findall(rb"\w+", module.source))
        return {each.decode() for each in found}

    def names(self, symbol: Symbol) -> Names:
        """Of the lines that ran."""
        if symbol not in self._names:
            definition, weights = self.code.get(symbol), self.weights(symbol)
            ran = {at for at, weight in enumerate(weights) if weight}
            self._names[symbol] = names_in(definition, ran) if definition and ran else Names()
        return self._names[symbol]

    def weights(self, symbol: Symbol) -> list[int]:
        """For each line of its text. A trace has only some lines of a statement, and none of a heading."""
        if symbol not in self._weights:
            self._weights[symbol] = self._weigh(symbol, each) if (each := self.code.get(symbol)) else []
        return self._weights[symbol]

    def _weigh(self, symbol: Symbol, definition: Definition) -> list[int]:
        ran, particular = self.version.covered
        places = [(symbol.path, at + 1) for span in definition.spans for at in span]
        traced = [(each in ran) + (each in particular) for each in places]
        if definition.kind != "function" or not any(traced):
            is_used = definition.kind != "function" or symbol in self.version.executed
            return [max(each, ORDINARY * is_used) for each in traced]
        weights, first = list(traced), definition.first_parsed_line
        for node in definition.nodes:
            if isinstance(node, ast.stmt | ast.ExceptHandler) and node.lineno >= first:
                start = min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - first
                body = getattr(node, "body", None)
                stop = (body[0].lineno if body else (node.end_lineno or 0) + 1) - first
                is_heading = getattr(node, "name", None) == definition.short_name
                weight = max([ORDINARY * is_heading, *traced[start:stop]])
                weights[start:stop] = [weight] * len(weights[start:stop])
        return weights
