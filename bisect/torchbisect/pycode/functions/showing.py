"""The hunks that flip a result, as the reader sees them and as the history is asked about them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from torchbisect.core.probe import Symbol
from torchbisect.pycode.functions import compare
from torchbisect.pycode.functions.code import Code
from torchbisect.pycode.functions.definitions import Definition
from torchbisect.pycode.functions.hunks import Hunk, by_definition, hunks
from torchbisect.verdict import CodeChange

CONTEXT = 2
# A change of so few lines may only hand on to a new function or a renamed table, which the reader then needs too.
SHORT = 8


def changes(group: Collection[Symbol], helpers: set[Symbol], old: Code, new: Code) -> tuple[CodeChange, ...]:
    """Only the hunks in `group`. After them come those `helpers` that they use and only one version has."""
    found, entire = [], []
    for symbol, before, after, taken in _parts(group, old, new):
        if before and after and taken:
            found.append(
                CodeChange(path=symbol.path, name=symbol.name, diff="".join(_diff(before, after, taken)))
            )
        else:
            entire.append(symbol)
    diffs = (re.findall(r"(?m)^[-+].*", each.diff) for each in (*found, *compare.changes(entire, old, new)))
    short = "\n".join(line for lines in diffs if len(lines) <= SHORT for line in lines)
    return (*found, *compare.changes([*entire, *_named_in(short, helpers, old, new)], old, new))


def _named_in(lines: str, helpers: set[Symbol], old: Code, new: Code) -> list[Symbol]:
    """The functions that the lines call or import, and the values that they or those functions read."""
    held = {symbol: each for symbol in sorted(helpers) if (each := new.get(symbol) or old.get(symbol))}
    called = {*re.findall(r"\b(?!__)(\w+)\(", lines), *re.findall(r"\bimport (\w+)", lines)}
    functions = [each for each in held if held[each].kind == "function" and held[each].short_name in called]
    read = set(re.findall(r"\w+", lines)).union(*(held[each].mentions for each in functions))
    return [
        *functions,
        *(each for each in held if held[each].kind in ("value", "call") and held[each].handle in read),
    ]


def telling_lines(group: Collection[Symbol], old: Code, new: Code) -> dict[str, dict[bytes, float]]:
    """By path, the lines that these hunks add or remove. Each definition's lines share a weight of one."""
    found = defaultdict[str, dict[bytes, float]](dict)
    for symbol, before, after, taken in _parts(group, old, new):
        ours, theirs = (each.text.splitlines() if each else [] for each in (before, after))
        if taken:
            ours = [ours[at] for hunk in taken for at in hunk.ours]
            theirs = [theirs[at] for hunk in taken for at in hunk.theirs]
        lines = {line.strip() for line in {*ours} ^ {*theirs} if re.search(rb"\w.*\W\w", line)}
        found[symbol.path] |= {line: 1 / len(lines) for line in lines}
    return found


def _parts(
    group: Collection[Symbol], old: Code, new: Code
) -> Iterator[tuple[Symbol, Definition | None, Definition | None, list[Hunk]]]:
    for symbol, numbers in by_definition(group).items():
        before, after = old.get(symbol), new.get(symbol)
        taken = [
            each for number, each in enumerate(hunks(before, after)) if numbers is None or number in numbers
        ]
        yield symbol, before, after, taken


def _diff(before: Definition, after: Definition, taken: Sequence[Hunk]) -> Iterator[str]:
    """Unified hunks, with the line numbers of the files. Context is only what both versions have."""
    ours, theirs = (each.text.decode(errors="replace").split("\n")[:-1] for each in (before, after))
    runs: list[list[Hunk]] = []
    for hunk in taken:
        last = runs[-1][-1] if runs else None
        gap = ours[last.ours.stop : hunk.ours.start] if last else []
        if last and len(gap) <= 2 * CONTEXT and gap == theirs[last.theirs.stop : hunk.theirs.start]:
            runs[-1].append(hunk)
        else:
            runs.append([hunk])
    for run in runs:
        first, last = run[0], run[-1]
        above = _shared(ours[: first.ours.start][::-1], theirs[: first.theirs.start][::-1])
        below = _shared(ours[last.ours.stop :], theirs[last.theirs.stop :])
        old = _span(before, first.ours.start - above, last.ours.stop + below)
        new = _span(after, first.theirs.start - above, last.theirs.stop + below)
        yield f"@@ -{old} +{new} @@\n"
        at = first.ours.start - above
        for hunk in run:
            yield from (f" {line}\n" for line in ours[at : hunk.ours.start])
            yield from (f"-{ours[each]}\n" for each in hunk.ours)
            yield from (f"+{theirs[each]}\n" for each in hunk.theirs)
            at = hunk.ours.stop
        yield from (f" {line}\n" for line in ours[at : at + below])


def _shared(ours: Sequence[str], theirs: Sequence[str]) -> int:
    return next(
        count for count in range(CONTEXT, -1, -1) if ours[:count] == theirs[:count] and count <= len(ours)
    )


def _span(definition: Definition, start: int, stop: int) -> str:
    numbers = [at + 1 for span in definition.spans for at in span]
    return f"{numbers[min(start, len(numbers) - 1)]},{stop - start}"
