"""Which of the definitions that two runs executed differ between their versions, and how."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from torchbisect.core.probe import Symbol, Trace
from torchbisect.pycode.functions.code import Code
from torchbisect.pycode.functions.definitions import Definition
from torchbisect.verdict import CodeChange

# Two definitions with this share of their lines in common are one that was renamed or moved.
SAME_DEFINITION = 0.5


@dataclass
class Version:
    code: Code
    trace: Trace | None
    ordinary: Trace | None = None
    """Of a script that uses the same machinery and has no bug."""

    @cached_property
    def executed(self) -> set[Symbol]:
        return executed(self.trace, self.code) if self.trace else set()

    @cached_property
    def covered(self) -> tuple[set[tuple[str, int]], set[tuple[str, int]]]:
        """The (path, line) that ran, and those of them that the ordinary script does not run."""
        ours, usual = (
            {(path, line) for path, lines in (trace.covered if trace else ()) for line in lines}
            for trace in (self.trace, self.ordinary)
        )
        return ours, ours - usual


def executed(trace: Trace, code: Code) -> set[Symbol]:
    """The functions that ran, their classes, and the values and imports that they name."""
    found = set()
    for path, line in trace.starts:
        if (module := code.module(path)) and (definition := module.at(line)):
            found.add(Symbol(path, definition.name))
    waiting = list(found)
    while waiting:
        symbol = waiting.pop()
        owner = Symbol(symbol.path, symbol.name.rpartition(".")[0])
        for each in (*code.references(symbol), owner):
            definition = code.get(each)
            if each not in found and definition and definition.kind != "function":
                found.add(each)
                # A table names many things that are never used, so only an import is followed further.
                waiting += [each] * (definition.kind == "import")
    return found


def differing(symbols: Iterable[Symbol], old: Code, new: Code) -> list[Symbol]:
    def differs(before: Definition | None, after: Definition | None) -> bool:
        return not before.is_like(after) if before else after is not None

    return sorted(each for each in symbols if differs(old.get(each), new.get(each)))


def helpers(changed: Sequence[Symbol], side: Version, other: Version) -> set[Symbol]:
    """What only `side` has, and only reaches through other changes. They come along with those.

    The rest act by being there: a method that overrides one, or a function that a decorator registers.
    """
    ours = {symbol: each for symbol in changed if (each := side.code.get(symbol))}
    # A new method that hands on to its namesake elsewhere is not reached through itself.
    named = {
        name
        for symbol in ours.keys() & side.executed
        for name in ours[symbol].mentions
        if name != ours[symbol].handle or other.code.get(symbol)
    }
    inherited = {each.name.rpartition(".")[2] for each in other.executed if "." in each.name}
    found = set()
    for symbol, each in ours.items():
        if each.owner:
            in_new_class = not other.code.get(symbol._replace(name=each.owner))
            follows = in_new_class or (each.handle in named and each.short_name not in inherited)
        else:
            follows = each.short_name in named or not (each.is_decorated or each.kind == "call")
        if follows and not other.code.get(symbol):
            found.add(symbol)
    return found


def mentioned(symbols: Sequence[Symbol], among: set[Symbol], code: Code) -> tuple[Symbol, ...]:
    """Those of `among` that `symbols` name, at any remove. Another class's method is only known by its name."""
    found, names = set[Symbol](), set[str]()
    while symbols:
        names.update(*(each.mentions for each in map(code.get, symbols) if each))
        symbols = [each for each in among - found if (held := code.get(each)) and held.handle in names]
        found.update(symbols)
    return tuple(sorted(found))


def changes(symbols: Sequence[Symbol], old: Code, new: Code) -> tuple[CodeChange, ...]:
    """A diff for each that differs. A definition that was renamed or moved is set against its older self."""
    symbols, found = [each for each in dict.fromkeys(symbols) if differing([each], old, new)], {}
    gone = {each: before for each in symbols if not new.get(each) and (before := old.get(each))}
    for symbol in (each for each in symbols if each not in gone):
        before, after = old.get(symbol), new.get(symbol)
        alike = {each: _likeness(gone[each], after) for each in gone if after and not before}
        if alike and alike[nearest := max(alike, key=alike.__getitem__)] >= SAME_DEFINITION:
            before = gone.pop(nearest)
        found[symbol] = before, after
    found |= {symbol: (before, None) for symbol, before in gone.items()}
    # An import that was only added or removed serves the other changes, and is no change by itself.
    telling = [
        symbol
        for symbol, pair in found.items()
        if all(pair) or not any(each and each.origin for each in pair)
    ]
    diffs = {symbol: "".join(_hunks(*found[symbol])) for symbol in telling or found}
    # One that only moved has no diff.
    return tuple(
        CodeChange(path=each.path, name=each.name, diff=diff) for each, diff in diffs.items() if diff
    )


def changed_lines(symbol: Symbol, code: Code, other: Code) -> dict[int, str]:
    """By number, the lines of the definition in `code` that `other` has not."""
    ours, theirs = code.get(symbol), {line.strip() for line in _lines(other.get(symbol))}
    numbers = (at + 1 for span in (ours.spans if ours else ()) for at in span)
    return {at: line for at, line in zip(numbers, _lines(ours), strict=False) if line.strip() not in theirs}


def _hunks(before: Definition | None, after: Definition | None) -> Iterator[str]:
    """With the line numbers of the files."""
    offsets = [each.spans[0].start if each else 0 for each in (before, after)]
    for line in list(difflib.unified_diff(_lines(before), _lines(after), n=2))[2:]:
        if heading := re.fullmatch(r"@@ -(\d+)(\S*) \+(\d+)(\S*) @@\n", line):
            line = f"@@ -{int(heading[1]) + offsets[0]}{heading[2]} +{int(heading[3]) + offsets[1]}{heading[4]} @@\n"
        yield line


def _likeness(one: Definition, other: Definition) -> float:
    if one.kind != other.kind:
        return 0.0
    return (one.short_name == other.short_name) + difflib.SequenceMatcher(
        None, _lines(one), _lines(other)
    ).ratio()


def _lines(definition: Definition | None) -> list[str]:
    return definition.text.decode(errors="replace").splitlines(keepends=True) if definition else []
