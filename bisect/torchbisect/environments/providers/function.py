"""Single functions of a commit, or of another wheel, in place of the wheel's own."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from torchbisect.core.probe import Candidate, Source
from torchbisect.environments.plan import Plan
from torchbisect.environments.providers.wheel import Provider
from torchbisect.environments.uv import Locked
from torchbisect.history.histories import Histories
from torchbisect.history.overlay import rewrite
from torchbisect.pycode.functions.code import Code
from torchbisect.pycode.functions.swap import swap

# Raise it when the same source would give other files, so that earlier runs are not replayed.
FORMAT = "2"


@dataclass(frozen=True)
class Function(Provider):
    histories: Histories
    hold_wheels: Callable[[Sequence[Locked], Candidate, ExitStack], list[Path]]

    def identity(self, source: Source, plan: Plan) -> tuple[str, ...]:
        return (FORMAT,)

    def install(self, source: Source, plan: Plan, site_packages: Path) -> None:
        with ExitStack() as held:
            if source.commit:
                donor = Code(self.histories.open(source.package).reader(source.commit))
            else:
                lenders = [wheel for wheel in plan.lenders if wheel.name == source.package]
                donor = Code.under(self.hold_wheels(lenders, plan.candidate, held)[0])
            rewrite(site_packages, swap(source.swapped, source.brought, donor, Code.under(site_packages)))
