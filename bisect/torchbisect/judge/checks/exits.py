"""`exits`: the run ends with a status."""

from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field

from torchbisect.core.probe import Run
from torchbisect.judge.check import Check, LiteralCheck
from torchbisect.judge.handlers import as_pass, look_alike
from torchbisect.judge.judgement import BAD, Judgement, Signature
from torchbisect.judge.obstacles import obstacle
from torchbisect.judge.wording import RELATED, likeness


class ExitsCheck(LiteralCheck):
    exits: Annotated[int, Field(strict=True, ge=1, le=255)]

    @classmethod
    def matching(cls, run: Run) -> Self | None:
        return cls(exits=run.exit_code) if run.ending == "exit" and 0 < (run.exit_code or 0) < 256 else None

    def signature(self, run: Run) -> Signature:
        return Exits.of(run).but(error=next((each.type for each in run.raised), ""))

    def judge(self, run: Run, first: Signature) -> Judgement:
        if run.ending != "exit" or run.exit_code != self.exits:
            return as_pass(first, run)
        # Python exits with 1 on any exception, as when a version lacks an API or the machine a file.
        assert isinstance(first, Exits)
        blocked, error = obstacle(run), next((each.type for each in run.raised), "")
        return blocked if blocked and (blocked.code != "other-failure" or error != first.error) else BAD


class Exits(Signature):
    """A script or command that signals its failure by status alone."""

    code: int
    last_words: str = ""
    error: str = ""
    """The type of the exception that gave the status, if one did."""

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(
            description=f"exit status {run.exit_code}", code=run.exit_code or 0, last_words=last_words(run)
        )

    def compare(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        if other := self.another_test(run):
            return other
        same = run.ending == "exit" and run.exit_code == self.code and not run.raised
        if not same or likeness(self.last_words, last_words(run)) < RELATED:
            return as_pass(self, run)
        blocked = obstacle(run)
        return blocked if blocked and blocked.code != "other-failure" else look_alike(self, run) or BAD

    def written(self) -> Check:
        return ExitsCheck(exits=self.code)


def last_words(run: Run) -> str:
    lines = [line for line in run.stdout.splitlines() if line.strip()]
    return lines[-1][:300] if lines else ""
