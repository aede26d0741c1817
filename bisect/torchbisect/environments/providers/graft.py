"""A few C++ files, recompiled and loaded ahead of the wheel's libraries."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from torchbisect.builder.grafts import symbols
from torchbisect.builder.grafts.compiler import LIBRARY_BITS, OUTPUT, STOCK_SUFFIX, TABLE, Compiler
from torchbisect.builder.grafts.sources import Sources
from torchbisect.builder.grafts.wheel import libraries_of, module_of, shipped_blobs
from torchbisect.core.errors import Unavailable
from torchbisect.core.probe import Candidate, Source
from torchbisect.environments.plan import Plan
from torchbisect.environments.providers.wheel import Provider
from torchbisect.environments.uv import Locked
from torchbisect.history import Placement
from torchbisect.history.histories import Histories
from torchbisect.profiles import Profiles
from torchbisect.profiles.graft import GraftProfile

# The tracer in the sandbox looks here.
WATCH_FOLDER = "torchbisect-watch"


@dataclass(frozen=True)
class Grafting(Provider):
    profiles: Profiles
    histories: Histories
    compiler: Compiler
    hold_wheels: Callable[[Sequence[Locked], Candidate, ExitStack], list[Path]]
    _sources: dict[str, Sources] = field(default_factory=dict)

    def identity(self, source: Source, plan: Plan) -> tuple[str, ...]:
        return (self.compiler.settings(self._profile(source.package)),)

    def refusal(self, source: Source, plan: Plan) -> str | None:
        return self.compiler.refusal()

    def install(self, source: Source, plan: Plan, site_packages: Path) -> None:
        assert source.graft
        profile, watch = self._profile(source.package), site_packages / WATCH_FOLDER
        with ExitStack() as held:
            wheel = held.enter_context(self._wheel(source.package, plan))
            if source.graft.units:
                sources, python = self.sources(source.package, source.graft.base), plan.candidate.python
                made = held.enter_context(self.compiler.graft(source.graft, sources, wheel, profile, python))
                module = module_of(site_packages, profile)
                module.rename(f"{module}{STOCK_SUFFIX}")
                shutil.copyfile(made / OUTPUT, module)
                tables = {module_of(wheel, profile): made / TABLE}
            else:
                tables = held.enter_context(self.compiler.tables(wheel, profile))
            watch.mkdir()
            shutil.copyfile(held.enter_context(self.compiler.watcher()), watch / "watch.so")
            for index, table in enumerate(tables.values()):
                shutil.copyfile(table, watch / str(index))
            (watch / "libraries").write_text("".join(f"{each.relative_to(wheel)}\n" for each in tables))

    def sources(self, package: str, commit: str) -> Sources:
        if commit not in self._sources:
            repository = self.histories.open(package).repository
            self._sources[commit] = Sources(repository, self._profile(package), commit)
        return self._sources[commit]

    def base(self, package: str, plan: Plan, place: Placement) -> str:
        """The commit whose C++ is most like the wheel's.

        A guessed place goes by the Python files, whose cherry-picks draw it past the day on which the branch
        was cut. Sources of that later day may not fit the wheel's headers, so here the headers decide.
        """
        if place.exact:
            return place.commit
        with self._wheel(package, plan) as wheel:
            shipped = shipped_blobs(wheel, self._profile(package))
        history, agreeing = self.histories.open(package), 0
        scores = {place.earliest: 0}
        steps = ((each.hash, each.parent) for each in history.between(place.earliest, place.latest))
        for commit, changes in history.repository.changes(steps):
            agreeing += sum((each.new in shipped) - (each.old in shipped) for each in changes)
            scores[commit] = agreeing
        return max(scores, key=lambda commit: (scores[commit], commit == place.commit))

    def entered(self, package: str, plan: Plan, labels: Iterable[int]) -> symbols.EnteredFunctions:
        """The functions behind the `Trace.native` of a graft with no units."""
        numbers = defaultdict(set)
        for label in labels:
            numbers[label >> LIBRARY_BITS].add(label % 2**LIBRARY_BITS)
        with self._wheel(package, plan) as wheel:
            libraries = libraries_of(wheel, self._profile(package))
            found = [symbols.entered(each, numbers[at]) for at, each in enumerate(libraries) if at in numbers]
        return symbols.EnteredFunctions(
            frozenset(function for each in found for function in each.functions),
            frozenset(file for each in found for file in each.unplaced),
        )

    @contextmanager
    def _wheel(self, package: str, plan: Plan) -> Iterator[Path]:
        with ExitStack() as held:
            yield self.hold_wheels(
                [each for each in plan.wheels if each.name == package], plan.candidate, held
            )[0]

    def _profile(self, package: str) -> GraftProfile:
        if not (profile := self.profiles[package].graft):
            raise Unavailable(f"The profile of {package} has no graft section.")
        return profile
