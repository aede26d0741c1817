"""A C++ file as its top-level definitions. No parser would do: without the build's macros, the files are not C++."""

import re
from collections.abc import Iterator
from difflib import unified_diff
from itertools import groupby
from typing import NamedTuple

_COMMENT_OR_STRING = re.compile(r"""//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')""", re.DOTALL)
_STRUCTURE = re.compile(
    r"""^[ \t]*\#(?:\\\n|[^\n])*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|[{};]""", re.MULTILINE
)
_SCOPE = re.compile(r'(?:\bnamespace\b[\w\s:]*|\bextern\s*"C"\s*)$')
_TEMPLATE = re.compile(r"\btemplate\s*<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>")
_TYPE = re.compile(
    r"\b(?:struct|class|union|enum(?: class)?)\s+(?:[A-Z][A-Z\d_]{3,}\s+(?=\w)(?!final\b))*(\w+)[^(]*$"
)
_CALL = re.compile(r"\b(\w+)\s*(?:<[^()]*>\s*)?\(([^()]*)")
_ATTRIBUTE = re.compile(
    r"\b(?:__attribute__|alignas|decltype)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\[\[.*?\]\]"
)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)', re.MULTILINE)
_GOES_ON = re.compile(r"[^\n]*\n\s*?^[ \t]+\S", re.MULTILINE)
WORD = re.compile(r"[A-Za-z_]\w*")


class NativeDefinition(NamedTuple):
    name: str
    """For what a macro defines, as in `KERNEL(add, out) {`, its arguments joined by `_`."""
    code: str
    """Without comments."""
    last_line: int


def includes(text: str) -> list[str]:
    return _INCLUDE.findall(text)


def definitions(text: str) -> Iterator[NativeDefinition]:
    code = _COMMENT_OR_STRING.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    start, depth, line = 0, 0, 1
    for token in _STRUCTURE.finditer(code):
        mark, at = token[0].lstrip()[0], token.start()
        if mark == "{":
            depth += bool(depth or not _SCOPE.search(code, max(start, at - 200), at))
        elif mark == "}":
            # Both branches of an `#if` may open a brace that closes once, so the margin has the last word.
            depth = 0 if code[at - 1] == "\n" and not _GOES_ON.match(code, at) else max(depth - 1, 0)
        if depth or mark in "\"'":
            continue
        piece, start = code[start : token.end()], token.end()
        line += piece.count("\n")
        if name := _name(token[0] if mark == "#" else piece):
            yield NativeDefinition(name, piece, line)


def fingerprints(text: str) -> set[tuple[str, int]]:
    """Each definition's name and a hash of its code, which comments and spacing do not change."""
    return {(each.name, hash("".join(each.code.split()))) for each in definitions(text)}


def hunks(old: str, new: str) -> Iterator[tuple[str, str]]:
    """The unified diff, in a piece for each definition. git's own headers often name the one before."""
    sides = {"-": list(definitions(old)), "+": list(definitions(new))}

    def name_of(hunk: str) -> str:
        header, *rows = hunk.splitlines()
        at = next(at for at, row in enumerate(rows) if row[:1] != " ")
        sign = rows[at][0]
        line = int(re.findall(rf"\{sign}(\d+)", header)[0]) + at
        if rows[at][1:].lstrip().startswith("#include"):
            return ""
        return next((each.name for each in sides[sign] if each.last_line >= line), "")

    rows = list(unified_diff(old.splitlines(), new.splitlines(), lineterm=""))[2:]
    pieces = re.split(r"^(?=@@ )", "".join(f"{row}\n" for row in rows), flags=re.MULTILINE)[1:]
    for name, group in groupby(pieces, name_of):
        yield name, "".join(group).rstrip("\n")


def _name(piece: str) -> str:
    if piece.lstrip().startswith("#"):
        defined = re.match(r"\s*#\s*define\s+(\w+)", piece)
        return defined[1] if defined else ""
    head = _ATTRIBUTE.sub("", _TEMPLATE.sub("", piece[:2000].partition("{")[0]))
    if _SCOPE.search(head):
        return ""
    if kind := _TYPE.search(head):
        return kind[1]
    before_value = re.split(r"(?<!operator)(?<![=!<>])=", head, maxsplit=1)[0]
    calls = list(_CALL.finditer(before_value))
    if function := next((call for call in calls if not call[1].isupper()), None):
        return function[1]
    if calls:
        return "_".join(WORD.findall(calls[-1][2]))
    return next(reversed(WORD.findall(before_value)), "")
