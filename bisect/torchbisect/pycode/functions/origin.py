"""The statement of a package that words an error. It is sought in a trace, as a compiler hides its own frames."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from torchbisect.core.probe import Symbol, Trace
from torchbisect.pycode.functions.code import Code

# Fewer characters than this begin too many messages.
SHORTEST = 8
_LITERAL = re.compile(rb"""(?=["']([^"'{%%\\\n]{%d,}))""" % SHORTEST)


@dataclass(frozen=True)
class Origin:
    symbol: Symbol
    words: bytes
    """How the message begins, as the source has it."""
    condition: str
    """The innermost test or handler that leads to the statement."""


def origin_of(message: str, trace: Trace, code: Code) -> Origin | None:
    """The executed string with which the message begins. None unless one statement has the longest."""
    text = message.strip().encode(errors="replace")
    found: set[Origin] = set()
    for path, numbers in trace.covered:
        if not (module := code.module(path)):
            continue
        lines = module.lines
        for number in (each for each in numbers if 0 < each <= len(lines)):
            for words in filter(text.startswith, _LITERAL.findall(lines[number - 1])):
                if definition := module.at(number):
                    tests = [*_conditions(ast.parse(module.source), number)]
                    found.add(Origin(Symbol(path, definition.name), words, "".join(tests[-1:])))
    longest = max((len(each.words) for each in found), default=0)
    best = [each for each in found if len(each.words) == longest]
    return best[0] if len(best) == 1 else None


def is_reworded(one: Origin, other: Origin, codes: tuple[Code, Code]) -> bool:
    """Whether one message took the other's place: a version that has both words tells two faults apart."""
    sides = zip((other, one), (code.get(one.symbol) for code in codes), strict=True)
    # A new message may well quote the old one, so only how its strings begin counts.
    is_replaced = all(
        held and not any(each.startswith(theirs.words) for each in _LITERAL.findall(held.text))
        for theirs, held in sides
    )
    return (one.symbol, one.condition) == (other.symbol, other.condition) and is_replaced


def _conditions(node: ast.AST, line: int) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        if not getattr(child, "lineno", line) <= line <= getattr(child, "end_lineno", line):
            continue
        if isinstance(node, ast.If):
            yield "not " * (child in node.orelse) + ast.unparse(node.test)
        elif isinstance(node, ast.Assert):
            yield f"not {ast.unparse(node.test)}"
        elif isinstance(node, ast.ExceptHandler) and node.type:
            yield f"except {ast.unparse(node.type)}"
        yield from _conditions(child, line)
