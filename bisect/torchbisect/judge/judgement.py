"""The judge's answer, and what every kind of signature provides."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Final, Literal

from torchbisect.core.probe import Run
from torchbisect.core.values import Raised, Value

if TYPE_CHECKING:
    from torchbisect.judge.check import Check

ReasonCode = Literal[
    # The run ended at one of the sandbox's limits, or never began. These are values of `Run.ending`.
    "timeout",
    "memory",
    "output",
    "processes",
    "disk",
    "device",
    "unavailable",
    # Something that the script needs is not there.
    "missing-file",
    "missing-program",
    "missing-module",
    "absent-api",
    "needs-download",
    "needs-gpu",
    "needs-compiler",
    # It ran, and showed neither the failure nor a pass.
    "no-tests",
    "other-failure",
    "caught-something-new",
    "another-result",
    "partly-gone",
    "silenced",
    "no-output",
    "no-number",
    "halfway",
    "not-compared",
    # It is bad, with a difference.
    "other-numbers",
]
"""Stable names for the kinds of reason."""


class Judgement(Value):
    result: Literal["good", "bad", "skip", "again"]
    reason: str = ""
    code: ReasonCode | Literal[""] = ""
    """Set whenever there is a reason."""
    absent: str | None = None
    """For a skip: the API that the script uses and this version does not have."""

    @property
    def is_unfinished(self) -> bool:
        """The run was cut short by a limit of the sandbox, so it does not show what the code does."""
        return self.code in ("timeout", "memory", "output", "processes", "disk", "device")


GOOD = Judgement(result="good")
BAD = Judgement(result="bad")
AGAIN = Judgement(result="again")
OTHER_NUMBERS: Final = "other-numbers"
"""The code of a failure whose message differs from the reproduced one in its numbers. `reason` quotes it."""


def skip(code: ReasonCode, reason: str) -> Judgement:
    return Judgement(result="skip", code=code, reason=reason)


class Signature(Value):
    """The symptom as it showed in the run that reproduced the report."""

    description: str
    seed: int | None = None
    """Set when runs can only be compared under this one seed."""
    script: str = ""
    handled: tuple[Raised, ...] = ()
    """The exceptions, other than the failure, that the reproducing run caught or printed and went on from."""
    described: bool = True
    """False for a failure that is only taken to be the reported one because the script has no other."""
    test: str = ""
    """Under a test runner, the test that failed."""
    obeys: Callable[[Run, Any], Judgement] | None = None
    """A written check's own rule, which then takes the place of `compare`."""

    @property
    def needs_comparison(self) -> bool:
        """A time, or output that nobody quoted, is no failure until some version is seen to differ."""
        return False

    @property
    def knows_a_pass(self) -> bool:
        """Whether a good run is known to be right, and not merely different."""
        return not self.needs_comparison

    def judge(self, runs: Sequence[Run]) -> Judgement:
        """`runs` is one run, or several of one candidate after the answer `again`."""
        return self.another_test(runs[-1]) or self.obeys(runs[-1], self) if self.obeys else self.compare(runs)

    def compare(self, runs: Sequence[Run]) -> Judgement:
        """The judgement by likeness to the run that reproduced the failure."""
        raise NotImplementedError

    def written(self) -> "Check | None":
        """The nearest check that a spec can state."""
        return None

    def another_test(self, run: Run) -> Judgement | None:
        """Another test is another failure, whatever its message."""
        is_other = self.test and run.failed_test and run.failed_test != self.test
        return skip("other-failure", f"another test fails ({run.failed_test})") if is_other else None

    def alone(self, run: Run) -> Judgement:
        """The judgement of the run that gave this signature, with no other version to compare it with."""
        return BAD

    def exactly(self) -> "Signature | None":
        """A signature that takes a message with other numbers for a pass, if the numbers identify the failure."""
        return None
