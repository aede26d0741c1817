"""What counts as the failure. Each file in `checks/` has one kind, whose fields are its keys in a spec."""

from typing import Annotated, Self

from pydantic import ConfigDict, StringConstraints

from torchbisect.core.probe import Run
from torchbisect.core.values import Raised, Value
from torchbisect.judge.handlers import handled
from torchbisect.judge.judgement import BAD, Judgement, Signature
from torchbisect.report.model import Repro

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Check(Value):
    """A kind is named by its first field."""

    model_config = ConfigDict(extra="forbid")

    def find(self, run: Run, script: str, seed: int) -> Signature | Judgement:
        """The signature by which later runs are judged, if this run fails. Otherwise a pass or a skip."""
        raise NotImplementedError

    @classmethod
    def matching(cls, run: Run) -> Self | None:
        """A check of this kind that the run would fail, to offer in place of one that did not match."""
        return None

    def prepared(self, repro: Repro) -> Repro:
        """The repro with whatever it takes to observe this kind of failure."""
        return repro

    def asks_for(self, error: Raised) -> bool:
        """Whether this error is what the check looks for, though it may seem a slip in the script."""
        return False

    @property
    def error(self) -> Raised | None:
        """The exception that is the failure, which then is never taken for a fault of the set-up."""
        return None

    @property
    def is_measured(self) -> bool:
        """Its runs must have the machine to themselves, and go unobserved."""
        return False

    @property
    def awaits_a_hang(self) -> bool:
        return False

    @property
    def needs_good(self) -> bool:
        return False


class LiteralCheck(Check):
    """It judges every run by its own words, and never by likeness to the first failure."""

    def signature(self, run: Run) -> Signature:
        """What the run shows, if it turns out to fail."""
        raise NotImplementedError

    def judge(self, run: Run, first: Signature) -> Judgement:
        raise NotImplementedError

    def find(self, run: Run, script: str, seed: int) -> Signature | Judgement:
        first = self.signature(run).but(obeys=self.judge, script=script, handled=handled(run))
        return first if (judgement := self.judge(run, first)) == BAD else judgement


def holds(text: str, wanted: str) -> bool:
    """Line breaks and indentation do not count, as a pasted message has often been wrapped."""
    return " ".join(wanted.split()) in " ".join(text.split())
