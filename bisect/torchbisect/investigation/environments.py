"""All that stages may ask about environments and histories. A table can answer in place of a machine."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from torchbisect.builder.grafts.sources import Sources
from torchbisect.builder.grafts.symbols import EnteredFunctions
from torchbisect.catalog.release import Release
from torchbisect.core.errors import Unavailable
from torchbisect.core.probe import Candidate
from torchbisect.core.values import digest
from torchbisect.environments.plan import Plan
from torchbisect.history import History, Placement
from torchbisect.history.changes import Proposal
from torchbisect.profiles import Profiles
from torchbisect.pycode.functions.code import Code


class Environments(Protocol):
    @property
    def profiles(self) -> Profiles: ...

    def plan(self, candidate: Candidate) -> Plan:
        """Its exact wheels, or `Unavailable`."""

    def installed(self, package: str, version: str) -> Candidate:
        """The environment that `installed[=PYTHON]` names."""

    def is_cached(self, release: Release, python: str) -> bool: ...

    def identity(self, candidate: Candidate) -> tuple[str, ...]:
        """What affects its result beyond its plan, such as a build's settings."""

    def cost(self, candidate: Candidate) -> float:
        """Seconds that making it would take now, downloads apart."""

    def is_built(self, candidate: Candidate) -> bool:
        """Whether it needs no compiler now. Unlike `cost`, this is cheap to ask of every commit."""

    def refusal(self, candidate: Candidate) -> str | None:
        """Why it cannot be made on this machine, whatever the budget."""

    def history(self, package: str) -> History:
        """The package's git history, or `Unavailable`."""

    def proposal(self, package: str, fix: str | Path) -> Proposal:
        """A change in that history. A path is a clone with uncommitted work, which then serves as the history."""

    def place(self, package: str, candidate: Candidate) -> Placement | None:
        """Where the candidate's wheel of `package` lies in that history."""

    def untracked(self, package: str, candidate: Candidate) -> dict[str, str]:
        """A hash of each file of that wheel that a build made, which no overlay can swap."""

    def sources(self, package: str, candidate: Candidate, unplaced: str) -> Sources:
        """The C++ files that the candidate's wheel was made from, or those of commit `unplaced`."""

    def entered(self, package: str, candidate: Candidate, labels: Sequence[int]) -> EnteredFunctions:
        """The functions of the candidate's wheel that a `Trace.native` stands for."""

    def code(self, package: str, candidate: Candidate) -> Code:
        """The Python files of that wheel."""

    def seconds_left(self) -> float | None:
        """Of the budget."""


def environment_key(environments: Environments, candidate: Candidate) -> str:
    """Equal for candidates that come to the same files."""
    try:
        return environments.plan(candidate).key
    except Unavailable:
        return digest(candidate)
