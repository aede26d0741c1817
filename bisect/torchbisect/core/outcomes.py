"""What a run of a test suite records beyond its ending."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from torchbisect.core.values import Raised, Value

# pytest's own status for a run without tests.
NO_RESULT = 5


class TestRecord(Value):
    """A test or a collector, by pytest's id. pytest as a whole has the empty id.

    `started` remains only for what never ended. `finished` is a file whose last test has run. `collected` and
    `ended` have the `count` of tests that were left to run. `sought` is the one test that was asked for.
    """

    id: str
    state: Literal["started", "passed", "failed", "skipped", "finished", "collected", "ended", "sought"]
    seconds: float = Field(default=0.0, ge=0, lt=1e9)
    raised: Raised | None = None
    count: int = 0


def exit_code_for(records: Sequence[TestRecord], code: int | None) -> int | None:
    """Where one test was asked for, a command that ends well has passed only if that test has."""
    states = {each.state for each in records}
    if code != 0 or "sought" not in states:
        return code
    return 1 if "failed" in states else 0 if "passed" in states and "started" not in states else NO_RESULT


class Call(Value):
    """A statement that calls into a package, as source that needs nothing of the project."""

    name: str
    """What was called. It is empty for the statement that failed."""
    imports: tuple[str, ...]
    source: str
    result: str | None = None
    """An expression for what it returned, if it did and that can be written."""
