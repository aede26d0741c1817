"""The answer for a test suite. `SuiteVerdict.to_json` is a stored format: keys may be added, never changed."""

from typing import Literal

from pydantic import Field

from torchbisect.core.values import Value
from torchbisect.verdict import SCHEMA, Finding, Verdict

Precision = Literal["commit", "function", "release"]


class Newer(Value):
    """How a cause's tests fare on later releases of its package."""

    newest: str
    cured: bool | None
    """Whether all pass on `newest`. None if they fail there in another way, or could not be run."""
    cured_in: str | None = None
    """They pass on this release and on every later one. No more than four are tried, from the newest back."""
    passing: int = 0
    """How many of them pass on `newest`."""


class Cause(Value):
    tests: tuple[str, ...]
    """Each passed without the change and failed with it, every time."""
    verdict: Verdict
    """That of the first of `tests`. The cause is its first finding."""
    precision: Precision
    """How small the change is across which the tests were run."""
    failures: dict[str, int] = {}
    """How many of the tests fail with each error."""
    unstarted: int = 0
    """How many fail before they start, as their file cannot be imported. Other causes may hide behind that."""
    newer: Newer | None = None
    """How the tests fare on later releases, if those were tried."""
    constraint: str | None = None
    """A requirement that avoids it."""
    script: str | None = None
    """A spec that needs nothing of the project, and flips at the same change."""
    report: str | None = None
    """The path of the report to file upstream."""
    spec: str | None = None
    """The path of the first test as a spec."""

    @property
    def finding(self) -> Finding:
        return self.verdict.findings[0]


class Unexplained(Value):
    tests: tuple[str, ...]
    failure: str
    why: str
    verdict: Verdict | None = None
    """As far as a search got."""


class SuiteVerdict(Value):
    """Every string may hold text from a run: renderers must escape it."""

    schema_version: int = Field(default=SCHEMA, alias="schema")
    status: Literal["found", "not-reproduced", "inconclusive"] = "inconclusive"
    """`found` only when every test that the upgrade breaks has a cause."""
    good: dict[str, str] = {}
    """On the side that works, the versions of the packages that differ."""
    bad: dict[str, str] = {}
    """The same on the side that fails."""
    tests: int = 0
    """How many tests the suite has."""
    causes: tuple[Cause, ...] = ()
    """The one that breaks most tests comes first."""
    unexplained: tuple[Unexplained, ...] = ()
    """Groups of tests that fail on the bad side and have no cause, each with the reason."""
    unrelated: tuple[str, ...] = ()
    """These fail on both sides."""
    flaky: tuple[str, ...] = ()
    """These gave another result when they ran again, with another seed and without the other files."""
    reason: str | None = None
    stopped: str | None = None
    notes: tuple[str, ...] = ()
    command: str | None = None

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True, indent=2)

    @property
    def exit_code(self) -> int:
        return int(self.status == "inconclusive" or bool(self.stopped))
