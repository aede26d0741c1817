"""This machine's indexes, cache and runner, behind the interfaces that the investigation asks for."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from torchbisect.builder.grafts.sources import Sources
from torchbisect.builder.grafts.symbols import EnteredFunctions
from torchbisect.cache.journal import Journal
from torchbisect.catalog.release import Release
from torchbisect.core.errors import BadInput
from torchbisect.core.probe import Candidate, Source
from torchbisect.core.values import Device, digest
from torchbisect.environments.installed import python_of
from torchbisect.environments.plan import Plan
from torchbisect.environments.providers.wheel import Provider
from torchbisect.history import History, Placement
from torchbisect.history.changes import Proposal
from torchbisect.investigation.experiment import Experiment
from torchbisect.investigation.pipeline import Outside
from torchbisect.investigation.tester import Host, JournalTester
from torchbisect.profiles import Profiles
from torchbisect.pycode.functions.code import Code
from torchbisect.runners import Runner
from torchbisect.runners.local import LocalRunner
from torchbisect.session.services import Services


@dataclass(frozen=True)
class CachedEnvironments:
    services: Services
    deadline: float | None

    @property
    def profiles(self) -> Profiles:
        return self.services.profiles

    def plan(self, candidate: Candidate) -> Plan:
        return self.services.planner.plan(candidate)

    def installed(self, package: str, version: str) -> Candidate:
        found = self.services.planner.installation(python := python_of(version), package)
        if not found.folder:
            raise BadInput(
                f"{python} has no {package}: name another Python, as in installed=PATH, or another --package."
            )
        source = Source(package=package, version=found.versions.get(package, "unknown"))
        return Candidate(python=found.python, sources=(source,), as_of=date.today(), installed=python)

    def is_cached(self, release: Release, python: str) -> bool:
        return self.services.store.is_cached(release, python)

    def identity(self, candidate: Candidate) -> tuple[str, ...]:
        return tuple(
            part
            for provider, source, plan in self._changes(candidate)
            for part in provider.identity(source, plan)
        )

    def cost(self, candidate: Candidate) -> float:
        return sum(provider.cost(source, plan) for provider, source, plan in self._changes(candidate))

    def is_built(self, candidate: Candidate) -> bool:
        return all(provider.is_ready(source, plan) for provider, source, plan in self._changes(candidate))

    def refusal(self, candidate: Candidate) -> str | None:
        refusals = (provider.refusal(source, plan) for provider, source, plan in self._changes(candidate))
        return next(filter(None, refusals), None)

    def history(self, package: str) -> History:
        return self.services.histories.open(package)

    def proposal(self, package: str, fix: str | Path) -> Proposal:
        return self.services.histories.proposal(package, fix)

    def place(self, package: str, candidate: Candidate) -> Placement | None:
        return self.services.store.place(package, candidate)

    def untracked(self, package: str, candidate: Candidate) -> dict[str, str]:
        return self.services.store.untracked(package, candidate)

    def sources(self, package: str, candidate: Candidate, unplaced: str) -> Sources:
        grafting, place = self.services.store.grafting, self.place(package, candidate)
        base = grafting.base(package, self.plan(candidate), place) if place else unplaced
        return grafting.sources(package, base)

    def entered(self, package: str, candidate: Candidate, labels: Sequence[int]) -> EnteredFunctions:
        return self.services.store.grafting.entered(package, self.plan(candidate), labels)

    def code(self, package: str, candidate: Candidate) -> Code:
        return Code.under(self.services.store.wheel_folder(package, candidate, self.services.held))

    def seconds_left(self) -> float | None:
        return None if self.deadline is None else self.deadline - time.monotonic()

    def _changes(self, candidate: Candidate) -> Iterator[tuple[Provider, Source, Plan]]:
        for source in (each for each in candidate.sources if each.via != "wheel"):
            # A build of any commit resolves as that of any other does, and one resolution serves thousands.
            plan = self.plan(candidate.using(source.but(commit="0" * 40)) if source.commit else candidate)
            yield self.services.store.providers[source.via], source, plan


def outside(services: Services, entries: Sequence[str], deadline: float | None) -> Outside:
    """`entries` are journal lines from elsewhere."""
    options, environments = services.options, CachedEnvironments(services, deadline)

    @cache
    def journal_at(path: Path) -> Journal:
        return Journal(path, entries, fresh=options.fresh)

    def journal(experiment: Experiment) -> Journal:
        return journal_at(services.cache.root / "journals" / f"{digest(experiment.files)}.jsonl")

    @cache
    def open_host(device: Device) -> Host:
        runner = _runner(services, device)
        tester = JournalTester(runner, environments, journal, options, services.stop)
        shell = runner.shell if isinstance(runner, LocalRunner) else None
        return Host(
            tester,
            runner.machine,
            runner.sandbox,
            runner.workers,
            lambda each: journal(each).candidates,
            shell,
        )

    return Outside(services.catalog, environments, services.machine, open_host)


def _runner(services: Services, device: Device) -> Runner:
    if not services.options.ray:
        return LocalRunner(services)
    if not find_spec("ray"):
        raise BadInput("--ray needs Ray: install torchbisect[ray].")
    from torchbisect.runners.cluster import ClusterRunner

    return ClusterRunner(services, device)
