"""Boil each commit's diff down to what it says about some leads, in one pass and little memory."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from torchbisect.history.clues import WORD, Leads
from torchbisect.history.line import Entry
from torchbisect.history.repository import Repository

# Commits per request to a partial clone's remote, and per `git` process.
_BATCH = 1000
_DEFINED = re.compile(r"\s*(?:async )?(?:def|class) (\w+)")
_COMMENT = re.compile(r"\s*(//|/\*|\* |# |>>>)")
_LINE_CAP = 500


@dataclass(slots=True)
class FileDiff:
    path: str
    lines: int = 0
    net: Counter[str] = field(default_factory=Counter)
    """For each lead word in a changed line of code, the lines that gained it less those that lost it."""
    functions: set[str] = field(default_factory=set)
    """The Python functions and classes that changed."""
    around: set[str] = field(default_factory=set)
    """Words of the leads in the first lines of the definitions that changed."""
    phrase: bool = False
    """A changed line holds a part of the error's message."""


def read_diffs(
    repository: Repository, entries: Sequence[Entry], leads: Leads, matters: Callable[[str], bool]
) -> Iterator[tuple[str, list[FileDiff]]]:
    """Each commit with its files that matter. A file that cannot be read has only its path."""
    for start in range(0, len(entries), _BATCH):
        pairs = [(entry.hash, entry.parent) for entry in entries[start : start + _BATCH]]
        changed = dict(repository.changes(pairs))
        every = [change for changes in changed.values() for change in changes]
        kept = {change.path for change in every if matters(change.path)}
        readable = kept - repository.prefetch_if_possible(change for change in every if change.path in kept)
        left_out = _fewest_paths({change.path for change in every} - readable, readable)
        diffs = {
            commit: {change.path: FileDiff(change.path) for change in changes if change.path in kept}
            for commit, changes in changed.items()
        }
        if readable:
            patch = repository.git.stream(
                *("diff-tree", "--stdin", "-r", "-p", "-U0", "--no-renames", "--root", "--", ":/"),
                *(f":(exclude,literal,top){path}" for path in left_out),
                lines=(f"{commit} {parent or ''}".strip() for commit, parent in pairs),
            )
            _fill(diffs, patch, leads)
        yield from ((commit, list(files.values())) for commit, files in diffs.items())


def _fewest_paths(unwanted: set[str], wanted: set[str]) -> list[str]:
    """Folders in place of their files where possible, as git tries every path at every file."""
    needed = {path[:at] for path in wanted for at, letter in enumerate(path) if letter == "/"}
    found = set()
    for path in unwanted:
        folders = (path[:at] for at, letter in enumerate(path) if letter == "/")
        found.add(next((folder for folder in folders if folder not in needed), path))
    return sorted(found)


def _fill(diffs: dict[str, dict[str, FileDiff]], patch: Iterator[bytes], leads: Leads) -> None:
    phrases = re.compile("|".join(map(re.escape, leads.phrases)) or "(?!)")
    words = frozenset(leads.words)
    files: dict[str, FileDiff] = {}
    file, in_hunk, enclosing = FileDiff(""), False, ""
    for raw in patch:
        line = raw[:_LINE_CAP].decode(errors="replace")
        if in_hunk and line.startswith(("+", "-")):
            file.lines += 1
            code = line[1:]
            if not code.strip() or _COMMENT.match(code):
                continue
            if defined := _DEFINED.match(code):
                enclosing = defined[1]
            file.functions.add(enclosing)
            for word in words.intersection(WORD.findall(code.lower())):
                file.net[word] += 1 if line[0] == "+" else -1
            file.phrase = file.phrase or bool(phrases.search(code))
        elif line.startswith("@@"):
            header = line.partition(" @@")[2]
            defined = _DEFINED.match(header)
            in_hunk, enclosing = True, defined[1] if defined else ""
            file.around |= words.intersection(WORD.findall(header.partition("(")[0].lower()))
        elif line.startswith("diff --git "):
            both = line.removeprefix("diff --git a/")
            file, in_hunk = files.get(both[: (len(both) - 3) // 2]) or FileDiff(""), False
        elif line in diffs:
            files, in_hunk = diffs[line], False
