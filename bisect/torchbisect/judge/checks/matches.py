"""`matches`: a pattern is in the output."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from torchbisect.core.probe import Run
from torchbisect.core.values import Raised
from torchbisect.judge.check import Check
from torchbisect.judge.exceptions import summary
from torchbisect.judge.handlers import as_pass, handled, look_alike
from torchbisect.judge.judgement import BAD, Judgement, Signature
from torchbisect.judge.obstacles import obstacle
from torchbisect.judge.quoting import without_echoes
from torchbisect.options import Regex


class MatchesCheck(Check):
    matches: Annotated[Regex, Field(min_length=1)]

    def asks_for(self, error: Raised) -> bool:
        return bool(re.search(self.matches, error.message))

    def find(self, run: Run, script: str, seed: int) -> Signature | Judgement:
        matches = Matches(
            description=f"output that matches {self.matches}", pattern=self.matches, script=script
        )
        judgement = matches.judge([run])
        # What the pattern matches is the user's word for the failure, even if it is an API that is missing.
        is_bad = judgement.result == "bad" or (
            judgement.absent and matches.but(handled=handled(run)).judge([run]).result == "bad"
        )
        return matches if is_bad else judgement


class Matches(Signature):
    pattern: str

    def compare(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        if any(
            re.search(self.pattern, without_echoes(text, self.script), re.M)
            for text in (run.stdout, run.stderr)
        ):
            return self._unasked(run) or look_alike(self.but(handled=self._known(run)), run) or BAD
        # The error that gave the match is no pass when it comes back in other words.
        others = tuple(each for each in self.handled if not self.quotes(summary(each, 2000)))
        return as_pass(self.but(handled=others), run)

    def quotes(self, error: str) -> bool:
        """Whether the pattern asks for this error, and not just for any error."""
        found = re.finditer(self.pattern, error, re.M)
        return any(each[0].strip(": ").lower() not in ("", "error", "exception") for each in found)

    def _known(self, run: Run) -> tuple[Raised, ...]:
        return (*self.handled, *(each for each in handled(run) if self.quotes(summary(each, 2000))))

    def _unasked(self, run: Run) -> Judgement | None:
        """A broad pattern also matches the complaint about a missing file or an empty test run."""
        blocked = obstacle(run)
        if not blocked or blocked.code not in ("missing-file", "no-tests"):
            return None
        errors = [f"{each.type}: {each.message}" for each in run.raised] or [blocked.reason]
        return None if any(map(self.quotes, errors)) else blocked
