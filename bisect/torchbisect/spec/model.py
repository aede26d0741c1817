"""The spec. docs/reports.md describes its written form."""

import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, StrictBool

from torchbisect.core.values import Device, Value
from torchbisect.judge.check import Check
from torchbisect.options import (
    CudaVariant,
    Duration,
    PackageName,
    PythonVersion,
    RequirementText,
    Variable,
    VersionText,
)
from torchbisect.report.model import Leads, Repro

TIMEOUT = 600.0
# A reported hang is met on every failing run, so each wait is kept short.
HANG_TIMEOUT = 60.0


class Spec(Value):
    """A field that has a flag's name means what the flag does. All but `leads` is obeyed."""

    model_config = ConfigDict(extra="forbid")

    package: PackageName | None = None
    bad: tuple[VersionText, ...] = ()
    """`NAME==VERSION` for each package that fails. No other version stands in."""
    good: tuple[VersionText, ...] = ()
    """Those that work. If they fail too, the verdict says so and the search goes on."""
    check: Check | None = None
    """What counts as the failure. With none, the first failing run shows it."""
    flaky: StrictBool = False
    """The failure comes and goes, so many more passes are needed."""
    python: PythonVersion | None = None
    device: Literal["cpu", "cuda", "mps", "other"] | None = None
    cuda: CudaVariant | None = None
    with_: tuple[RequirementText, ...] = ()
    env: tuple[Variable, ...] = ()
    """Written as a table. A printed spec has `***` for a value that may be a secret."""
    cmd: str | None = None
    """A shell line, or a list of words. The script is `repro.py`."""
    test: str | None = None
    timeout: Duration | None = None
    project: Path | None = None
    """Like all paths, it must lie in the spec's folder or the current one, and not be hidden."""
    data: tuple[Path, ...] = ()
    good_lock: Path | tuple[RequirementText, ...] | None = None
    """A path, or a list of pins. So is `bad_lock`."""
    bad_lock: Path | tuple[RequirementText, ...] | None = None
    before: str | None = None
    """The text of a script that runs first."""
    before_on: tuple[RequirementText, ...] = ()
    date: datetime.date | None = None
    """The day of the report, whose dependencies are tried if those of the release's day do not show the failure."""
    versions: dict[PackageName, VersionText] = {}
    """Of the other packages on the failing side. Unlike `with`, they give way where they cannot be installed."""

    repro: Repro = Repro(script="")
    header: dict[str, Any] = {}
    """The rest of a written spec's PEP 723 table."""
    leads: Leads = Leads()
    """What a reader made of a report's words. The written form has no key for it."""

    @property
    def is_runnable(self) -> bool:
        return bool(
            self.repro.script or self.cmd or self.test or self.repro.command != Repro(script="").command
        )

    @property
    def runs_on(self) -> Device:
        wanted = self.device or ("cuda" if self.cuda else self.leads.device)
        return "cuda" if wanted == "cuda" else "cpu"

    @property
    def foreign_device(self) -> str | None:
        """One that it needs and that no probe can have."""
        wanted = self.device or self.leads.device
        return wanted if wanted in ("mps", "other") else None

    @property
    def seconds(self) -> float:
        """The limit for one run."""
        hangs = self.leads.symptom.kind == "hang" or (self.check and self.check.awaits_a_hang)
        return self.timeout or (HANG_TIMEOUT if hangs else TIMEOUT)


KEYS = {field.rstrip("_"): field for field in Spec.model_fields if field not in ("repro", "header", "leads")}
"""The keys of `[tool.bisect]`, in the order in which they are written, and their fields."""
