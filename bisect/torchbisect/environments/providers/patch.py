"""One commit's Python changes, taken out of a wheel that has them or put into one that lacks them."""

from dataclasses import dataclass
from pathlib import Path

from torchbisect.core.probe import Source
from torchbisect.environments.plan import Plan
from torchbisect.environments.providers.wheel import Provider
from torchbisect.history.histories import Histories
from torchbisect.history.overlay import rewrite
from torchbisect.pycode.functions.code import Code
from torchbisect.pycode.functions.patch import patch


@dataclass(frozen=True)
class Patch(Provider):
    histories: Histories

    def install(self, source: Source, plan: Plan, site_packages: Path) -> None:
        assert source.commit
        history = self.histories.open(source.package)
        if not source.swapped:
            (history.undo if source.via == "revert" else history.apply)(source.commit, site_packages)
            return
        parent, own = (Code(history.reader(each)) for each in (f"{source.commit}^", source.commit))
        start, goal = (own, parent) if source.via == "revert" else (parent, own)
        rewrite(site_packages, patch(source.swapped, start, goal, Code.under(site_packages)))
