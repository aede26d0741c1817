"""How a test failed, and which failures look alike. Looks only choose what to search: runs decide the causes."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal

from torchbisect.core.probe import Run
from torchbisect.core.values import Raised
from torchbisect.judge.check import Check, holds
from torchbisect.judge.checks.crashes import CrashesCheck, same_crash
from torchbisect.judge.checks.exits import ExitsCheck
from torchbisect.judge.checks.hangs import HangsCheck
from torchbisect.judge.checks.raises import RaisesCheck
from torchbisect.judge.exceptions import own_frames, summary
from torchbisect.judge.messages import numbers, only_numbers_differ, words
from torchbisect.judge.wording import alike, unwrapped

# These say only that a result is wrong, so their messages are no clue to the cause.
_COMPARISONS = ("AssertionError", "Failed")


@dataclass(frozen=True, slots=True)
class Failure:
    kind: Literal["raises", "crashes", "hangs", "exits", "limit"]
    raised: Raised | None = None
    detail: str = ""
    """The signal, the exit status, or a sentence on the limit that was met."""
    is_shared: bool = False
    """It is that of the test's file or of pytest's start, so the test itself never ran."""

    @classmethod
    def ending(cls, run: Run, *, is_shared: bool) -> "Failure":
        """Of what was running when pytest died."""
        if run.ending == "timeout" or (run.exit_code and "\nTimeout (" in f"\n{run.stderr}"):
            return cls("hangs", is_shared=is_shared)
        if run.ending == "signal":
            return cls("crashes", detail=run.signal or "", is_shared=is_shared)
        if run.ending != "exit":
            return cls("limit", detail=run.detail, is_shared=is_shared)
        if run.raised:
            return cls("raises", run.raised[0], is_shared=is_shared)
        return cls("exits", detail=str(run.exit_code), is_shared=is_shared)

    def __str__(self) -> str:
        if self.raised:
            return summary(self.raised)
        wordings = {"crashes": "a crash by {}", "hangs": "a hang", "exits": "an exit with status {}"}
        return wordings.get(self.kind, "{}").format(self.detail)

    def look(self, test: str) -> tuple[object, ...]:
        """The same for the tests of one group."""
        if not self.raised:
            return self.kind, self.detail, None if self.is_shared else test.partition("[")[0]
        root = unwrapped((self.raised,))[-1]
        if root.type in _COMPARISONS and not self.is_shared:
            return root.type, test.partition("[")[0]
        return root.type, words(root.message)

    def resembles(self, other: "Failure", *, in_numbers: bool = False) -> bool:
        """Whether one test failed in the same way in two runs."""
        if not (self.raised and other.raised):
            is_same = self.detail == other.detail or same_crash(self.detail, other.detail)
            return self.kind == other.kind and is_same
        one, two = self.raised, other.raised
        if own_frames(one)[-1:] != own_frames(two)[-1:] or not alike(one, two):
            return False
        if not (in_numbers and only_numbers_differ(one.message, two.message)):
            return True
        # Two wheels' binaries may round differently.
        first, second = ([float(number) for number in numbers(each.message)] for each in (one, two))
        return len(first) == len(second) and all(map(partial(math.isclose, rel_tol=1e-3), first, second))

    def check(self, again: "Failure") -> Check | None:
        """One that both this and the same test's failure in another run meet."""
        if self.raised:
            check = RaisesCheck.of(self.raised)
            return (
                check
                if again.raised and holds(again.raised.message, check.message)
                else check.but(message="")
            )
        if self.kind == "crashes":
            return CrashesCheck(crashes=self.detail if self.detail == again.detail else True)
        if self.kind == "exits" and self.detail != "0":
            return ExitsCheck(exits=int(self.detail))
        return HangsCheck(hangs=True) if self.kind == "hangs" else None
