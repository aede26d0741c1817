"""One commit's Python changes, taken out of a wheel that has them or put into one that lacks them."""

from dataclasses import dataclass
from pathlib import Path

from torchbisect.environments.plan import Plan
from torchbisect.histories import Histories
from torchbisect.probe import Source
from torchbisect.providers.wheel import Provider


@dataclass(frozen=True)
class Patch(Provider):
    histories: Histories

    def install(self, source: Source, plan: Plan, site_packages: Path) -> None:
        assert source.commit
        history = self.histories.open(source.package)
        (history.undo if source.via == "revert" else history.apply)(source.commit, site_packages)
