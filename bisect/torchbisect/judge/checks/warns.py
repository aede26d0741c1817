"""`warns`: the run gives a warning."""

import re
from collections.abc import Sequence
from typing import Self

from torchbisect.core.probe import Run
from torchbisect.core.values import Raised
from torchbisect.judge.check import Check, LiteralCheck, Text, holds
from torchbisect.judge.exceptions import summary
from torchbisect.judge.handlers import as_pass
from torchbisect.judge.judgement import BAD, GOOD, Judgement, Signature, skip
from torchbisect.judge.messages import (
    name_replaced,
    quotable,
)
from torchbisect.judge.worded import Worded
from torchbisect.judge.wording import ALIKE, RELATED, alike, likeness
from torchbisect.report.model import Repro


class WarnsCheck(LiteralCheck):
    warns: Text

    @classmethod
    def of(cls, warning: Raised) -> Self:
        return cls(warns=quotable(warning.message) or warning.type)

    @classmethod
    def matching(cls, run: Run) -> Self | None:
        return next(map(cls.of, warnings_of(run)), None)

    def prepared(self, repro: Repro) -> Repro:
        """Python hides a library's DeprecationWarning unless it is asked for."""
        return repro.but(variables={"PYTHONWARNINGS": "default"} | repro.variables)

    def signature(self, run: Run) -> Signature:
        warning = self._warning_in(run) or Raised(type="")
        return Warns(description=summary(warning, 400), warning=warning)

    def judge(self, run: Run, first: Signature) -> Judgement:
        return BAD if self._warning_in(run) else as_pass(first, run)

    def _warning_in(self, run: Run) -> Raised | None:
        return next(
            (each for each in warnings_of(run) if holds(f"{each.type}: {each.message}", self.warns)), None
        )


class Warns(Worded):
    warning: Raised
    others: tuple[Raised, ...] = ()
    """The other warnings of the run that reproduced it."""

    def compare(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        shown = warnings_of(run)
        if pairs := [(self.warning, each) for each in shown if same_warning(self.warning, each, self.script)]:
            found = self._by_numbers(pairs)
            return as_pass(self, run) if found == GOOD else found
        for each in shown:
            is_new = not any(alike(other, each) for other in self.others)
            if is_new and likeness(self.warning.message, each.message) >= RELATED:
                return skip(
                    "other-failure", f"it gives what may be the same warning reworded ({summary(each)})"
                )
        return as_pass(self, run)

    def written(self) -> Check:
        return WarnsCheck.of(self.warning)


def same_warning(one: Raised, other: Raised, script: str) -> bool:
    return likeness(one.message, other.message) >= ALIKE and not name_replaced(
        one.message, other.message, script
    )


def warnings_of(run: Run) -> list[Raised]:
    """Python's warnings, then the lines that native code and loggers write as warnings."""
    lines = re.findall(
        r"^(?:\[W[^\]]*\]|W\d{4} [^\]]*\]|WARNING\b[:\w.]*)(?: Warning:)?(.+)", run.stderr, re.M
    )
    return [*run.warnings, *(Raised(type="Warning", message=line.strip()) for line in lines)]
