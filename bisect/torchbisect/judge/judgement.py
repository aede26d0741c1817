"""The judge's answer, and what every kind of signature provides."""

from collections.abc import Sequence
from typing import Literal

from torchbisect.probe import Run
from torchbisect.values import Value


class Judgement(Value):
    result: Literal["good", "bad", "skip", "again"]
    reason: str = ""
    code: str = ""
    """A stable name for the kind of reason."""
    absent: str | None = None
    """For a skip: the API that the script uses and this version does not have."""


GOOD = Judgement(result="good")
BAD = Judgement(result="bad")
AGAIN = Judgement(result="again")
OTHER_NUMBERS = "other-numbers"
"""The code of a failure whose message differs from the reproduced one in its numbers. `reason` quotes it."""


def skip(reason: str) -> Judgement:
    return Judgement(result="skip", reason=reason)


class Signature(Value):
    """The symptom as it showed in the run that reproduced the report."""

    description: str
    seed: int | None = None
    """Set when runs can only be compared under this one seed."""

    def judge(self, runs: Sequence[Run]) -> Judgement:
        """`runs` is one run, or several of one candidate after the answer `again`."""
        raise NotImplementedError

    def exactly(self) -> "Signature | None":
        """A signature that takes a message with other numbers for a pass, if the numbers identify the failure."""
        return None
