"""What errors and warnings share: a message that may come back with other numbers."""

from collections.abc import Sequence

from torchbisect.core.values import Raised
from torchbisect.judge.exceptions import own_frames, summary
from torchbisect.judge.judgement import BAD, GOOD, OTHER_NUMBERS, Judgement, Signature
from torchbisect.judge.messages import numbers, only_numbers_differ, without_trailer, words


class Worded(Signature):
    """A failure that is known by its message."""

    numbers_identify: bool = False
    """The report quotes the message with these very numbers, and they are whole."""
    exact: bool = False

    def exactly(self) -> Signature | None:
        return self.but(exact=True) if self.numbers_identify else None

    def _by_numbers(self, pairs: Sequence[tuple[Raised, Raised]]) -> Judgement:
        """Each pair is the reproduced message and a like one of the run that is being judged."""
        by_numbers = all(only_numbers_differ(one.message, other.message) for one, other in pairs)
        if not by_numbers and not all(_asserts_another_value(*pair) for pair in pairs):
            return BAD
        if self.exact:
            return GOOD
        raised = pairs[0][1]
        one_line = raised.but(message=" ".join(without_trailer(raised.message).split()))
        return Judgement(result="bad", code=OTHER_NUMBERS, reason=summary(one_line, 400))


def _asserts_another_value(one: Raised, other: Raised) -> bool:
    """One `assert` of the user's is tripped by any wrong value, and only its message tells them apart."""
    is_own = one.type == other.type == "AssertionError" and own_frames(one)[-1:] == list(one.frames[-1:])
    first, second = (summary(each, 400) for each in (one, other))
    return is_own and (words(first), numbers(first)) != (words(second), numbers(second))
