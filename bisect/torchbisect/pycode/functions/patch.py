"""One commit's edits to some definitions, made to another version of them.

git refuses an edit whose neighbouring lines differ, as they nearly always do a release away. Here only the
lines of code that the commit itself replaces must be there.
"""

import ast
from collections.abc import Sequence
from difflib import SequenceMatcher

from torchbisect.core.errors import Unavailable
from torchbisect.core.probe import Symbol
from torchbisect.pycode.functions.code import Code
from torchbisect.pycode.functions.definitions import Definition
from torchbisect.pycode.functions.swap import swap


def patch(symbols: Sequence[Symbol], start: Code, goal: Code, base: Code) -> dict[str, bytes]:
    """The files of `base` that change when it gets the edits that lead from `start` to `goal`."""
    merged: dict[Symbol, bytes] = {}
    taken = []
    for symbol in symbols:
        # Such a file seems to have lost every definition, which is no edit that the commit made.
        if start.is_unparsable(symbol.path) or goal.is_unparsable(symbol.path):
            raise Unavailable(f"That version of {symbol.path} is not valid Python.")
        before, after, ours = (code.get(symbol) for code in (start, goal, base))
        if before and after and before.is_like(after):
            continue
        if before and after and not ours:
            raise Unavailable(f"The wheel has no {symbol.name} to change.")
        taken.append(symbol)
        if before and after and ours and not before.is_like(ours) and not after.origin:
            merged[symbol] = _merged(before, after, ours)

    def read(path: str) -> bytes | None:
        if not (module := goal.module(path)):
            return None
        lines = module.lines
        for symbol in (each for each in merged if each.path == path):
            spans = module.definitions[symbol.name].spans
            for span in spans:
                lines[span.start : span.stop] = [b""] * len(span)
            lines[spans[0].start] = merged[symbol]
        return b"".join(lines)

    donor = Code(read)
    if any(not donor.module(symbol.path) for symbol in merged) or not (files := swap(taken, (), donor, base)):
        raise Unavailable("The commit's edits do not fit the wheel's functions.")
    return files


def _merged(before: Definition, after: Definition, ours: Definition) -> bytes:
    old, new, present = map(_code_lines, (before, after, ours))
    # For each line of the old version, its place among ours.
    places = {
        block.a + step: block.b + step
        for block in _matcher(
            [_plain(each) for each in old], [_plain(each) for each in present]
        ).get_matching_blocks()
        for step in range(block.size)
    }
    edits = _matcher(*([(_indent(each), _plain(each)) for each in side] for side in (old, new))).get_opcodes()
    lines = list(present)
    for kind, first, last, new_first, new_last in reversed(edits):
        if kind == "equal":
            continue
        anchor = first if first < last or first in places else first - 1
        at = places.get(anchor, -1) + (anchor < first)
        if anchor not in places or any(places.get(each) != at + each - first for each in range(first, last)):
            raise Unavailable(f"The lines that the commit changes in {ours.name} are not the wheel's.")
        shift = _indent(present[places[anchor]]) - _indent(old[anchor])
        added = new[new_first:new_last]
        lines[at : at + last - first] = [
            b" " * (_indent(each) + shift) + each.lstrip() if shift else each for each in added
        ]
    return b"".join(lines)


def _code_lines(definition: Definition) -> list[bytes]:
    """Without blank lines, comments and docstrings, but with every line of any other string."""
    offset, lines = definition.text[:1].isspace(), definition.text.splitlines(keepends=True)
    docstrings, strings = set[int](), set[int]()
    for node in definition.nodes:
        body = getattr(node, "body", None)
        if isinstance(node, ast.Constant | ast.JoinedStr):
            strings.update(range(node.lineno - offset, (node.end_lineno or 0) - offset))
        elif isinstance(node, ast.FunctionDef) and body and len(body) > 1 and ast.get_docstring(node):
            docstrings.update(range(body[0].lineno - 1 - offset, body[0].end_lineno - offset))
    return [
        line
        for at, line in enumerate(lines)
        if at not in docstrings and (at in strings or line.strip()[:1] not in (b"", b"#"))
    ]


def _matcher(one: Sequence[object], other: Sequence[object]) -> "SequenceMatcher[object]":
    return SequenceMatcher(None, one, other, autojunk=False)


def _plain(line: bytes) -> bytes:
    """A formatter may have changed its quotes."""
    return line.strip().replace(b"'", b'"')


def _indent(line: bytes) -> int:
    return len(line) - len(line.lstrip())
