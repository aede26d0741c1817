"""A pass in which the error is still there: caught inside the package, or shown as a warning or in a log."""

from torchbisect.core.probe import Run, Trace
from torchbisect.core.values import Raised
from torchbisect.judge.judgement import skip
from torchbisect.judge.messages import words
from torchbisect.judge.wording import ALIKE, likeness

SILENCED = skip("silenced", "it only warns of the error or catches it, and gives no result")
_MOST_LINES = 2000


def warns_of(error: Raised, run: Run) -> bool:
    """Whether the run says what the error said, in a warning or in its output."""
    wanted = words(error.message)
    if any(wanted and likeness(error.message, each.message) >= ALIKE for each in run.warnings):
        return True
    # A line of output may hold anything, so it must have all of a message that is long enough to be telling.
    lines = (*run.stderr.splitlines(), *run.stdout.splitlines())[:_MOST_LINES]
    return len(wanted) >= 3 and any(wanted <= words(line) for line in lines)


def catches(error: Raised, trace: Trace) -> bool:
    """Packages raise and catch like errors all the time, so the type and all the words must be the same."""
    wanted = words(error.message[:300])
    return any(kind == error.type and words(message) == wanted for kind, message in trace.errors or ())
