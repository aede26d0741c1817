"""The difference between two versions of a definition, cut into hunks that can each be swapped by itself."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import lru_cache

from torchbisect.core.probe import Symbol
from torchbisect.pycode.functions.code import Code
from torchbisect.pycode.functions.definitions import Definition, DefinitionKind

# No name in Python has this, so it can set a hunk's number apart from its definition's name.
_MARK = "#"


@dataclass(frozen=True)
class Hunk:
    """Lines of a definition's text, counted from zero."""

    ours: range
    theirs: range


def hunk_of(symbol: Symbol, number: int) -> Symbol:
    return symbol._replace(name=f"{symbol.name}{_MARK}{number}")


def whole(symbol: Symbol) -> Symbol:
    return symbol._replace(name=symbol.name.partition(_MARK)[0])


def by_definition(symbols: Iterable[Symbol]) -> dict[Symbol, set[int] | None]:
    """The numbers of each definition's hunks, or None where all of it is named."""
    found: dict[Symbol, set[int] | None] = {}
    for symbol in symbols:
        numbers, number = found.get(whole(symbol), set()), symbol.name.partition(_MARK)[2]
        found[whole(symbol)] = numbers | {int(number)} if number and numbers is not None else None
    return found


def hunks(ours: Definition | None, theirs: Definition | None) -> Sequence[Hunk]:
    """Those that change behaviour, numbered alike from either side. Empty if it only goes whole."""
    if not ours or not theirs or ours.kind != theirs.kind or ours.kind in ("class", "import", "block"):
        return ()
    if ours.text <= theirs.text:
        return _hunks(ours.text, theirs.text, ours.kind)
    return [Hunk(each.theirs, each.ours) for each in _hunks(theirs.text, ours.text, ours.kind)]


def mixed(ours: Definition, theirs: Definition, numbers: Collection[int]) -> Definition:
    """Their definition, but with our text outside these hunks."""
    taken = [each for number, each in enumerate(hunks(ours, theirs)) if number in numbers]
    return replace(theirs, text=_applied(ours.text, theirs.text, taken))


def lending(symbols: Iterable[Symbol], donor: Code, base: Code) -> Code:
    """The donor, where each definition of which only hunks are named is otherwise as `base` has it."""
    definitions = {}
    for symbol, numbers in by_definition(symbols).items():
        if numbers and (ours := base.get(symbol)) and (theirs := donor.get(symbol)):
            definitions[symbol] = mixed(ours, theirs, numbers)
    return donor.having(definitions)


@lru_cache(maxsize=1024)
def _hunks(ours: bytes, theirs: bytes, kind: DefinitionKind) -> tuple[Hunk, ...]:
    def version(taken: Sequence[Hunk]) -> Definition:
        return Definition("", kind, (), _applied(ours, theirs, taken))

    matcher = SequenceMatcher(None, ours.splitlines(), theirs.splitlines(), autojunk=False)
    edits = [
        Hunk(range(first, last), range(their_first, their_last))
        for change, first, last, their_first, their_last in matcher.get_opcodes()
        if change != "equal"
    ]
    found, unchanged, open_hunk = list[Hunk](), version([]), None
    for edit in edits:
        # An edit that leaves the code unparsable, as half of a new `try` does, runs on into the next.
        hunk = _joined(open_hunk, edit) if open_hunk else edit
        alone = version([hunk])
        open_hunk = None if alone.is_valid else hunk
        if not open_hunk and not (_may_be_idle(hunk, ours, theirs) and alone.is_like(unchanged)):
            found.append(hunk)
    while open_hunk and found:
        open_hunk = _joined(found.pop(), open_hunk)
        if version([open_hunk]).is_valid:
            return (*found, open_hunk)
    return tuple(found)


def _may_be_idle(hunk: Hunk, ours: bytes, theirs: bytes) -> bool:
    """Comparing behaviour is slow, so in a long definition a hunk only counts as idle if it is all comment."""
    lines = [
        *ours.splitlines()[hunk.ours.start : hunk.ours.stop],
        *theirs.splitlines()[hunk.theirs.start : hunk.theirs.stop],
    ]
    return len(ours) < 2**13 or all(line.strip()[:1] in (b"", b"#") for line in lines)


def _joined(first: Hunk, last: Hunk) -> Hunk:
    return Hunk(range(first.ours.start, last.ours.stop), range(first.theirs.start, last.theirs.stop))


def _applied(ours: bytes, theirs: bytes, taken: Sequence[Hunk]) -> bytes:
    lines, lent = ours.splitlines(keepends=True), theirs.splitlines(keepends=True)
    for hunk in reversed(taken):
        lines[hunk.ours.start : hunk.ours.stop] = lent[hunk.theirs.start : hunk.theirs.stop]
    return b"".join(lines)
