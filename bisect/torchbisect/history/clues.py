"""What a failure points at: words, files and functions, each with a weight."""

import keyword
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

from torchbisect.core.probe import Trace
from torchbisect.core.values import Frame, Raised, Value

Key = TypeVar("Key")
WORD = re.compile(r"[a-z_][a-z0-9_]{2,}")
_MARKER = re.compile(r"\s*[~^]+(\.\.\.)?(\s*<--- HERE)?\s*")
_QUOTED = re.compile(r"""['"`]([\w.:]+)(?:\(\))?['"`]|\b(\w+)\(\)|\b(\w+(?:_|::)\w+)""")
_QUOTED_PATH = re.compile(r"(?:site|dist)-packages/([\w/.-]+\.py)")
_NATIVE_PATH = re.compile(r"(?<![\w-])((?:[\w-]{1,80}/){0,12}[\w-]{1,80}\.(?:cpp|cc|cu|cuh|h|hpp|c))\"?:\d+")
_PLAIN = """the and for not with from that this are was has have had but can cannot could should when which
than then only into its does any all one got must been being will after before more now none true false
self cls args kwargs print here line file traceback most recent call last error module"""
_NO_CLUE = frozenset((*keyword.kwlist, *_PLAIN.split()))
_OUTERMOST_FIRST = "most recent call last"
_TEXT_CAP = 20_000
_PHRASE_WORDS = 4

# How much a word counts, by where it was seen.
_MARKED, _NAMED, _FAILING_LINE, _SCRIPT, _MESSAGE, _BACKGROUND = 6.0, 3.0, 2.0, 1.5, 1.0, 0.5


class Clues(Value):
    script: str = ""
    raised: tuple[Raised, ...] = ()
    """From the failing run, with paths like `site-packages/torch/jit/x.py`."""
    trace: Trace | None = None
    text: str = ""
    """The report's title and what the run printed."""


@dataclass(frozen=True)
class Leads:
    """Paths are under site-packages, but for `native_files`, which are as a message spelled them."""

    words: dict[str, float]
    files: dict[str, float]
    functions: dict[tuple[str, str], float]
    native_files: tuple[str, ...]
    phrases: tuple[str, ...]
    """Runs of words from the error's message, by which the code that raises it can be found."""


def read_leads(clues: Clues) -> Leads:
    words: dict[str, float] = {}
    files: dict[str, float] = {}
    functions: dict[tuple[str, str], float] = {}

    def note(text: str, weight: float) -> None:
        _raise_to(words, (word for word in WORD.findall(text.lower()) if word not in _NO_CLUE), weight)

    note(re.sub(r"#.*", "", clues.script[:_TEXT_CAP]), _SCRIPT)
    title, _, printed = clues.text[:_TEXT_CAP].partition("\n")
    note(title, _MESSAGE)
    note(printed, _BACKGROUND)
    if clues.trace:
        # Where a traceback leads into a package, what else ran has mostly done its work.
        share = 0.5 if any(_installed(frame) for each in clues.raised for frame in each.frames) else 1.0
        note(" ".join(clues.trace.operators), _MESSAGE * share)
        _raise_to(files, (path for path, _ in clues.trace.functions), 0.4 * share)
        _raise_to(functions, clues.trace.functions, 0.7 * share)
    messages = [raised.message[:_TEXT_CAP] for raised in clues.raised]
    for message in messages:
        note(re.sub(r"(?<!\S)\S*/\S*", "", message), _BACKGROUND)
        note(_headline(message), _MESSAGE)
        note(" ".join(map("".join, _QUOTED.findall(_headline(message)))), _NAMED)
        _raise_to(files, _QUOTED_PATH.findall(message), 1.0)
    for text in messages or [printed]:
        for depth, (line, marked) in enumerate(_marked(text)):
            closeness = 0.5**depth if messages else 0.5 ** (depth + 1)
            note(line, _FAILING_LINE * closeness)
            note(marked, _NAMED * closeness)
            # In `a.b` it is the last name that could not be had.
            note("".join(re.findall(r"^[\w.]*\.(\w+)", marked)) or marked, _MARKED * closeness)
    for raised in clues.raised:
        for depth, frame in enumerate(reversed(raised.frames)):
            closeness = max(0.4, 0.8**depth)
            note(f"{frame.source} {frame.function}", _FAILING_LINE * closeness)
            if path := _installed(frame):
                # A module's body on the way to a failing import is only passed through.
                passing = frame.function == "<module>" and frame.source.startswith(("import ", "from "))
                _raise_to(files, [path], closeness / 3 if passing and depth else closeness)
                _raise_to(functions, [(path, frame.function)], 1.5 * closeness)
    native_files = {path for text in (*messages, printed) for path in _NATIVE_PATH.findall(text)}
    phrases = {phrase for message in messages for phrase in _phrases(_headline(message))}
    return Leads(words, files, functions, tuple(sorted(native_files)[:20]), tuple(sorted(phrases)))


def _raise_to(weights: dict[Key, float], keys: Iterable[Key], weight: float) -> None:
    for key in keys:
        weights[key] = max(weights.get(key, 0.0), weight)


def _installed(frame: Frame) -> str:
    return frame.file.partition("site-packages/")[2]


def _headline(message: str) -> str:
    """The first line, or the last where the message wraps a traceback of its own."""
    lines = message.strip().splitlines() or [""]
    return lines[-1 if _OUTERMOST_FIRST in message else 0][:300]


def _marked(text: str) -> list[tuple[str, str]]:
    """(line, underlined part) wherever the text quotes source with a marker under it, innermost first."""
    found = [
        (line, "".join(letter for letter, mark in zip(line, under, strict=False) if mark in "~^"))
        for line, under in pairwise(text.splitlines())
        if _MARKER.fullmatch(under)
    ]
    return found[::-1] if _OUTERMOST_FIRST in text else found


def _phrases(headline: str) -> Iterable[str]:
    # Numbers, names and quoted values were filled in, so the source has only the words between them.
    for run in re.findall(r"(?<![\w'\"])[A-Za-z]+(?: [A-Za-z]+\b)+", headline):
        words = run.split()
        for start in range(len(words) - _PHRASE_WORDS + 1):
            yield " ".join(words[start : start + _PHRASE_WORDS])
