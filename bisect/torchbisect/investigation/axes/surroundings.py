"""The executed code around the swapped functions, where a commit has it as neither wheel does.

Such code can make or hide the failure for a while, and then a function's flip is not its commit's.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from torchbisect.core.probe import Symbol
from torchbisect.history import Entry
from torchbisect.investigation.axes.functions import FunctionRange
from torchbisect.pycode.functions.code import Code
from torchbisect.pycode.functions.compare import differing

# Past this many executed files, as under a compiler, only those that hold the swapped functions are read.
MOST_FILES = 24
MOST_READ, MOST_RUN = 48, 4


class Surroundings:
    def __init__(self, commits: FunctionRange) -> None:
        self._commits = commits
        self._wheels = [commits.environments.code(commits.package, wheel) for wheel in commits.wheels]
        paths = {each.path for each in commits.executed}
        self._paths = paths if len(paths) <= MOST_FILES else {each.path for each in commits.swapped}

    @cached_property
    def _symbols(self) -> list[Symbol]:
        others = self._commits.executed - {*self._commits.swapped, *self._commits.brought}
        return sorted(each for each in others if each.path in self._paths)

    def widenings(self, versions: Sequence[Code]) -> Iterator[list[Symbol]]:
        """What else to swap with these versions: all that differs, or failing that what only they have changed."""
        if strays := [each for code in versions for each in self._strays(code, self._symbols)]:
            pairs = [(code, wheel) for code in versions for wheel in self._wheels]
            every = sorted({each for pair in pairs for each in differing(self._symbols, *pair)})
            yield every
            if (own := sorted(set(strays))) != every:
                yield own
            if (passing := self._passing(strays)) and passing != own:
                yield passing

    def later(self, following: Sequence[Entry]) -> list[str]:
        """A few of the commits that leave such code, first those whose change is gone again by the newer wheel."""
        entries = [each for each in following if each.paths & self._paths]
        strays = {}
        for entry in entries[:: -(-len(entries) // MOST_READ) or 1]:
            before, after = self._commits.sides_of(entry.hash)
            changed = differing([each for each in self._symbols if each.path in entry.paths], before, after)
            if found := self._strays(after, changed):
                strays[entry.hash] = bool(self._passing(found))
        return sorted(strays, key=lambda commit: not strays[commit])[:MOST_RUN]

    def is_set_elsewhere(self, code: Code) -> bool:
        """Whether a statement that defines nothing, and that neither wheel has, names something that was swapped."""
        names = {each.name.rpartition(".")[2].encode() for each in self._commits.swapped}
        for path in self._paths:
            ours, *theirs = (
                module.statements if (module := each.module(path)) else set()
                for each in (code, *self._wheels)
            )
            if any(names.intersection(re.findall(rb"\w+", each)) for each in ours.difference(*theirs)):
                return True
        return False

    def including(self, more: Sequence[Symbol]) -> FunctionRange:
        """For running single commits. A search needs `along_with`, which reads every commit."""
        return replace(self._commits, swapped=tuple(dict.fromkeys((*self._commits.swapped, *more))))

    def _strays(self, code: Code, symbols: Sequence[Symbol]) -> list[Symbol]:
        return differing(differing(symbols, self._wheels[0], code), self._wheels[1], code)

    def _passing(self, strays: Sequence[Symbol]) -> list[Symbol]:
        return sorted(set(strays) - set(differing(strays, *self._wheels)))
