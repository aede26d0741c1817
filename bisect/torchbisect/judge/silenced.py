"""A pass in which the error is still there, as a warning or a line of a log."""

from torchbisect.judge.failures import Raises
from torchbisect.judge.judgement import Signature
from torchbisect.judge.messages import words
from torchbisect.judge.wording import ALIKE, likeness, unwrapped
from torchbisect.probe import Run

_MOST_LINES = 2000


def only_warns(signature: Signature, run: Run) -> bool:
    """Whether the run says what the error said, in a warning or in its output."""
    if not isinstance(signature, Raises):
        return False
    message = unwrapped(signature.chain)[-1].message
    wanted = words(message)
    if any(wanted and likeness(message, each.message) >= ALIKE for each in run.warnings):
        return True
    # A line of output may hold anything, so it must have all of a message that is long enough to be telling.
    lines = (*run.stderr.splitlines(), *run.stdout.splitlines())[:_MOST_LINES]
    return len(wanted) >= 3 and any(wanted <= words(line) for line in lines)
