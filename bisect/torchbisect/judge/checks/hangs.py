"""`hangs`: the run does not end."""

from collections.abc import Sequence
from typing import Literal, Self

from torchbisect.core.probe import Ending, Run
from torchbisect.judge.check import Check
from torchbisect.judge.exceptions import while_importing
from torchbisect.judge.handlers import as_pass
from torchbisect.judge.judgement import BAD, GOOD, Judgement, Signature, skip
from torchbisect.judge.obstacles import obstacle


class HangsCheck(Check):
    hangs: Literal[True]

    @classmethod
    def matching(cls, run: Run) -> Self | None:
        return cls(hangs=True) if run.ending == "timeout" else None

    @property
    def awaits_a_hang(self) -> bool:
        return True

    def find(self, run: Run, script: str, seed: int) -> Signature | Judgement:
        return HitsLimit.hang(run) if run.ending == "timeout" else obstacle(run) or GOOD


class HitsLimit(Signature):
    """A hang, or growth until the sandbox kills it."""

    ending: Ending
    printed: bool = False
    importing: bool = False

    @classmethod
    def hang(cls, run: Run) -> Self:
        return cls(
            description=f"a hang (no end after {run.seconds:.0f} s)",
            ending="timeout",
            printed=bool(run.stdout.strip()),
            importing=while_importing(run),
        )

    def compare(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        if run.ending != self.ending:
            return as_pass(self, run)
        if (self.printed and not run.stdout.strip()) or (while_importing(run) and not self.importing):
            return skip(
                "timeout" if self.ending == "timeout" else "memory",
                "it is stopped before it gets as far as the reported failure",
            )
        return BAD

    def written(self) -> Check | None:
        return HangsCheck(hangs=True) if self.ending == "timeout" else None
