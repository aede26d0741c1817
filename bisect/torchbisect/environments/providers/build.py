"""A commit compiled into a wheel of its own."""

from contextlib import ExitStack
from dataclasses import dataclass

from torchbisect.builder import Builder, BuildRequest
from torchbisect.catalog.indexes import Catalog
from torchbisect.core.probe import Source
from torchbisect.environments.plan import Plan
from torchbisect.environments.providers.wheel import Provider
from torchbisect.environments.uv import Locked
from torchbisect.history.histories import Histories


@dataclass(frozen=True)
class Build(Provider):
    catalog: Catalog
    histories: Histories
    builder: Builder

    def request(self, source: Source, plan: Plan) -> BuildRequest:
        """A build takes its era from the wheel that it stands in for, and its companion from the plan."""
        assert source.commit
        candidate, companion = plan.candidate, self.catalog.profiles[source.package].companion
        release = self.catalog.find(source.package, source.version, candidate.variant, candidate.python)
        return BuildRequest(
            package=source.package,
            commit=source.commit,
            python=candidate.python,
            era=(release and release.day) or candidate.as_of,
            requirements=tuple(
                f"{wheel.name} @ {wheel.url}" for wheel in plan.wheels if wheel.name == companion
            ),
            variant=candidate.variant,
        )

    def identity(self, source: Source, plan: Plan) -> tuple[str, ...]:
        return (self.builder.settings_key(self.request(source, plan)),)

    def is_ready(self, source: Source, plan: Plan) -> bool:
        return self.builder.is_built(self.request(source, plan))

    def cost(self, source: Source, plan: Plan) -> float:
        return self.builder.estimate(self.request(source, plan), self.histories.open(source.package).git_dir)

    def refusal(self, source: Source, plan: Plan) -> str | None:
        return self.builder.refusal(self.request(source, plan))

    def wheel(self, source: Source, plan: Plan, planned: Locked, held: ExitStack) -> Locked:
        history = self.histories.open(source.package)
        path = held.enter_context(
            self.builder.wheel(self.request(source, plan), history.git_dir, history.origin)
        )
        return Locked(name=planned.name, version=planned.version, url=path.as_uri(), size=path.stat().st_size)
