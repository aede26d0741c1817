"""Score commits by how much their diffs have to do with a failure.

A commit collects signs: it changes a function that ran, adds or removes a word of the error, and so on.
Each sign counts for more the fewer commits of the range show it, and a large diff, which shows many
signs by chance, counts for less.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from torchbisect.core.errors import Fault
from torchbisect.history.clues import WORD, Clues, Leads, read_leads
from torchbisect.history.diffs import FileDiff, read_diffs
from torchbisect.history.git import GitFailed
from torchbisect.history.layout import TEST_PATH, Effect, Layout
from torchbisect.history.line import Entry
from torchbisect.history.repository import Repository
from torchbisect.profiles import Profile

Sign = tuple[str, str]
"""What kind of thing a commit touches, and which."""

_FILE, _FUNCTION, _PHRASE = 3.0, 4.0, 5.0
# What a word is worth when its line is only reworded, and when it is in a test or far from the failure.
_REWORDED, _IN_A_TEST, _FAR_AWAY = 0.4, 0.3, 0.25
# Each further sign counts this much less, so that many weak ones cannot outweigh a strong one.
_FADING = 0.7
_SOURCE = (".py", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".pyx", ".rs")
_MOST_RAISING_FILES = 5


def rank(repository: Repository, profile: Profile, entries: Sequence[Entry], clues: Clues) -> list[float]:
    live = [entry for entry in entries if entry.python or entry.native or entry.pin]
    if not live:
        return [0.0] * len(entries)
    ends = (live[0].parent or live[0].hash, live[-1].hash)
    layout = Layout.at(repository, profile, *ends)
    leads = read_leads(clues)
    scene = _Scene(layout, leads, _raising_files(repository, layout, ends, leads))
    signs, sizes = {}, {}
    for commit, files in read_diffs(repository, live, leads, scene.matters):
        signs[commit] = scene.signs(files)
        sizes[commit] = sum(file.lines + 5 for file in files if scene.affects(file.path))
    for row in repository.git.stream("log", "--no-walk", "--stdin", "--format=%H %s", lines=signs):
        commit, _, subject = row.decode(errors="replace").partition(" ")
        for word in leads.words.keys() & WORD.findall(subject.lower()):
            signs[commit]["subject", word] = leads.words[word]
    shown_by = Counter(sign for each in signs.values() for sign in each)

    def score(commit: str) -> float:
        strengths = (weight * _rarity(shown_by[sign], len(live)) for sign, weight in signs[commit].items())
        total = sum(strength * _FADING**at for at, strength in enumerate(sorted(strengths, reverse=True)))
        # Squared, so that as a prior a few strong suspects outweigh hundreds of faint ones.
        return (total / (1 + math.log1p(sizes[commit] / 100) / 3)) ** 2

    return [score(entry.hash) if entry.hash in signs else 0.0 for entry in entries]


def _rarity(count: int, among: int) -> float:
    return math.log((among + 1) / (count + 0.5)) / math.log((among + 1) / 1.5) if among > 1 else 1.0


class _Scene:
    """Where the failure happened, against which each changed file is held."""

    def __init__(self, layout: Layout, leads: Leads, raising: set[str]) -> None:
        self._layout, self._leads, self._raising = layout, leads, raising
        self._tops = {root.rpartition("/")[2] for root in layout.roots}
        # Folders that every path has say nothing about nearness.
        self._everywhere = {"src", "csrc", "init", *(part for root in layout.roots for part in _parts(root))}
        places = {
            path: weight for path, weight in leads.files.items() if path.partition("/")[0] in self._tops
        }
        places |= dict.fromkeys(raising, 1.0)
        strongest = sorted(places, key=lambda path: -places[path])[:50]
        self._places = [
            (_parts(path) - self._everywhere, places[path] / places[strongest[0]]) for path in strongest
        ]
        self._nearness = cache(self._measure_nearness)
        self.affects = cache(lambda path: layout.effect(path) != Effect.NONE)

    def matters(self, path: str) -> bool:
        """Tests do too: the one that comes with a change often reads like the repro."""
        return self.affects(path) or (path.endswith(_SOURCE) and bool(TEST_PATH.fullmatch(path)))

    def signs(self, files: list[FileDiff]) -> dict[Sign, float]:
        found: dict[Sign, float] = {}

        def show(kind: str, what: str, weight: float) -> None:
            if weight:
                found[kind, what] = max(found.get((kind, what), 0.0), weight)

        words = self._leads.words
        for file in files:
            if not self.affects(file.path):
                for word in filter(file.net.get, file.net):
                    show("test", word, words[word] * _IN_A_TEST)
                continue
            near = self._nearness(file.path)
            for word, net in file.net.items():
                show("word", word, words[word] * near * (1 if net else _REWORDED))
            for word in file.around:
                show("definition", word, words[word] * near)
            for word in words.keys() & (_parts(file.path) - self._everywhere):
                show("path", word, words[word] * _REWORDED)
            name = self._layout.installed(file.path) or ""
            show(
                "file",
                file.path,
                _FILE * (1.0 if file.path in self._raising else self._leads.files.get(name, 0)),
            )
            for function in file.functions:
                show(
                    "function",
                    f"{name}:{function}",
                    _FUNCTION * self._leads.functions.get((name, function), 0),
                )
            show("phrase", "", _PHRASE * file.phrase)
            if Effect.PIN in self._layout.effect(file.path):
                pinned = self._layout.profile.pin_files.get(file.path, "")
                ran = any(path.startswith(f"{pinned}/") for path in self._leads.files)
                show("pin", pinned, _FILE if ran else words.get(pinned, 0.0))
        return found

    def _measure_nearness(self, path: str) -> float:
        """By the names that two paths share, so that `torch/csrc/jit` is near `torch/jit`."""
        if not self._places or path in self._raising or self._layout.installed(path) in self._leads.files:
            return 1.0
        parts = _parts(path) - self._everywhere
        shared = max(weight * len(parts & place) / max(1, len(place)) for place, weight in self._places)
        return _FAR_AWAY + (1 - _FAR_AWAY) * shared


def _parts(path: str) -> set[str]:
    return {part.strip("_") for part in re.sub(r"\.\w+$", "", path.lower()).split("/")}


def _raising_files(repository: Repository, layout: Layout, ends: tuple[str, str], leads: Leads) -> set[str]:
    """The files that the error names or that hold its message. A traceback stops short of native ones."""
    found: set[str] = set()
    for commit in ends if leads.phrases or leads.native_files else ():
        files = repository.files(commit)
        sources = {path for path in files if path.endswith(_SOURCE) and layout.effect(path) != Effect.NONE}
        for named in leads.native_files:
            same = {
                path for path in sources if f"/{named}".endswith(f"/{path}") or path.endswith(f"/{named}")
            }
            found |= same if len(same) <= _MOST_RAISING_FILES else set()
        if not leads.phrases:
            continue
        with suppress(Fault):
            repository.prefetch(files[path].blob for path in sources)
        held: dict[str, set[str]] = {}
        searches = (f"-e{phrase}" for phrase in leads.phrases)
        # It fails when nothing matches, and after searching the rest when a blob is missing.
        with suppress(GitFailed):
            patterns = (f":(top)*{suffix}" for suffix in _SOURCE)
            for row in repository.git.stream("grep", "-FIz", *searches, commit, "--", *patterns):
                path, _, line = row.decode(errors="replace").removeprefix(f"{commit}:").partition("\0")
                if path in sources:
                    held.setdefault(path, set()).update(each for each in leads.phrases if each in line)
        most = max(map(len, held.values()), default=0)
        best = {path for path, phrases in held.items() if len(phrases) == most}
        if len(best) <= _MOST_RAISING_FILES and most * 2 >= min(len(leads.phrases), 6):
            found |= best
    return found
