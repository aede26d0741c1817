"""A commit's Python and data files, or another wheel's, in place of the wheel's own."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from torchbisect.core.probe import Candidate, Source
from torchbisect.environments.plan import Plan
from torchbisect.environments.providers.wheel import Provider
from torchbisect.environments.uv import Locked
from torchbisect.history import Placement
from torchbisect.history.histories import Histories


@dataclass(frozen=True)
class Overlay(Provider):
    histories: Histories
    place: Callable[[str, Candidate], Placement | None]
    hold_wheels: Callable[[Sequence[Locked], Candidate, ExitStack], list[Path]]

    def local_identity(self, source: Source, plan: Plan) -> tuple[str, ...]:
        """Which of the wheel's files are deleted depends on where the clone at hand places the wheel."""
        base = self.place(source.package, plan.candidate) if source.commit else None
        return (base.commit,) if base else ()

    def install(self, source: Source, plan: Plan, site_packages: Path) -> None:
        if source.commit:
            base = self.place(source.package, plan.candidate)
            self.histories.open(source.package).lay(
                source.commit, site_packages, base.commit if base else None
            )
            return
        lenders = [wheel for wheel in plan.lenders if wheel.name == source.package]
        with ExitStack() as held:
            (lender,) = self.hold_wheels(lenders, plan.candidate, held)
            _borrow_python(lender, site_packages)


def _borrow_python(lender: Path, site_packages: Path) -> None:
    """Swap in another wheel's Python files, but for the one that describes the binaries."""
    for package in (folder for folder in lender.iterdir() if (folder / "__init__.py").exists()):
        installed = site_packages / package.name
        for file in [*installed.rglob("*.py"), *installed.rglob("*.pyc")]:
            if file != installed / "version.py":
                file.unlink()
        for file in package.rglob("*.py"):
            target = site_packages / file.relative_to(lender)
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                os.link(file, target)
