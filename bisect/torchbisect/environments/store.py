"""Environments in the cache: wheels linked together, then changed by an overlay, a revert or a build."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from torchbisect.builder import Builder
from torchbisect.environments.bytecode import compile_imported
from torchbisect.environments.lean import STAND_IN_FORMAT, place_stand_ins
from torchbisect.environments.plan import Plan, Planner
from torchbisect.environments.traffic import Traffic
from torchbisect.environments.uv import Locked, Uv
from torchbisect.environments.venv import assemble, environment_at, held_interpreter, held_wheels, wheel_entry
from torchbisect.grafts.compiler import Compiler
from torchbisect.histories import Histories
from torchbisect.history import Placement
from torchbisect.probe import Candidate, Environment
from torchbisect.providers.build import Build
from torchbisect.providers.function import Function
from torchbisect.providers.graft import Grafting
from torchbisect.providers.overlay import Overlay
from torchbisect.providers.patch import Patch
from torchbisect.providers.wheel import Provider
from torchbisect.values import digest

# Folders, bytecode and overlaid files: all else is shared with the wheels.
OWN_BYTES = 2**20
# Raised when providers come to install other files for the same source, so that old environments are not reused.
CHANGES_FORMAT = 2


@dataclass(frozen=True)
class Held:
    environment: Environment
    compile: Callable[[Iterable[str]], None]
    """Makes bytecode for these imported files."""


class Store:
    def __init__(
        self, planner: Planner, histories: Histories, builder: Builder, *, in_container: bool
    ) -> None:
        self._planner, self._histories = planner, histories
        self._uv, self._cache = planner.uv, planner.uv.cache
        self._in_container = in_container
        self.build = Build(planner.catalog, histories, builder)
        self.grafting = Grafting(
            planner.catalog.profiles, histories, Compiler(self._cache, builder.runner), self._hold_wheels
        )
        self.providers: dict[str, Provider] = {
            "wheel": Provider(),
            "overlay": Overlay(histories, self.place, self._hold_wheels),
            "revert": Patch(histories),
            "apply": Patch(histories),
            "function": Function(histories, self._hold_wheels),
            "build": self.build,
            "graft": self.grafting,
        }
        self._placements: dict[tuple[str, str], Placement | None] = {}
        self.traffic = Traffic()
        self.is_warm = True
        """No version that was needed has had to be downloaded yet."""

    @contextmanager
    def hold(self, candidate: Candidate, *, full: bool = False) -> Iterator[Held]:
        """The candidate's environment, which is lean where it may be, unless `full` is set."""
        plan, python = self._plan(candidate, full), candidate.python
        with ExitStack() as held, ExitStack() as preparing:
            preparing.enter_context(self.traffic.priority(plan.installed))
            wheels = [self._provided(wheel, plan, held) for wheel in plan.installed]
            with ThreadPoolExecutor(1) as meanwhile:
                interpreter = held_interpreter(self._cache, python, host_will_do=not self._in_container)
                fetching = meanwhile.submit(held.enter_context, interpreter)
                folders = self._hold_wheels(wheels, candidate, held)
            prefix = fetching.result()
            preparing.close()

            def make(root: Path) -> None:
                site_packages = assemble(root, prefix, python, folders).site_packages
                for source in plan.changes:
                    self.providers[source.via].install(source, plan, site_packages)
                # These come last, because an overlay deletes the files that it does not know.
                if plan.omitted:
                    place_stand_ins(self._cache, folders, plan.omitted, site_packages)

            lean = (plan.omitted, STAND_IN_FORMAT) if plan.omitted else ()
            formats = (*lean, *[CHANGES_FORMAT] * bool(plan.changes))
            formats += tuple(self.grafting.identity(each, plan) for each in plan.changes if each.graft)
            name = f"environments/{digest(plan.key, [folder.name for folder in folders], prefix, *formats)}"
            needs = [path for path in (*folders, prefix) if path.is_relative_to(self._cache.root)]
            root = held.enter_context(self._cache.entry(name, make, estimate=OWN_BYTES, needs=needs))
            environment = environment_at(root, prefix, python).but(omitted=plan.omitted)

            grown: set[Path] = set()

            def compile_(imported: Iterable[str]) -> None:
                interpreter, stop = prefix / f"bin/python{python}", self._uv.stop
                changed = compile_imported(
                    environment.site_packages, imported, interpreter, python, folders, stop
                )
                if changed is not None:
                    grown.update((root, *changed))

            try:
                yield Held(environment, compile_)
            finally:
                for path in grown:
                    self._cache.remeasure(path)

    def rule_out_lean(self, candidate: Candidate) -> None:
        """Install it in full from now on. The mark is never used again, so it is evicted before the wheels."""
        with self._cache.entry(_full_mark(self._planner.plan(candidate)), lambda _: None):
            return

    def absent_bytes(self, candidate: Candidate, *, full: bool = False) -> int:
        """What would have to be downloaded for it."""
        wheels = self._plan(candidate, full).installed
        return sum(wheel.size or 0 for wheel in wheels if not self._cache.has(wheel_entry(wheel)))

    def download(self, candidate: Candidate, stop: threading.Event) -> None:
        """Fetch the wheels of a guess, which gives way to all that is needed."""
        wheels = self._plan(candidate, False).installed
        with held_wheels(Uv(self._cache, self._uv.index_url, stop), wheels, traffic=self.traffic, guess=True):
            return

    def place(self, package: str, candidate: Candidate) -> Placement | None:
        """Where in its history the wheel that `candidate` uses for `package` lies."""
        wheel = next(wheel for wheel in self._planner.plan(candidate).wheels if wheel.name == package)
        if (package, wheel.version) not in self._placements:
            with ExitStack() as held:
                (folder,) = self._hold_wheels([wheel], candidate, held)
                day = self._day(package, candidate)
                self._placements[package, wheel.version] = self._histories.open(package).place(
                    wheel.version, day, folder
                )
        return self._placements[package, wheel.version]

    def untracked(self, package: str, candidate: Candidate) -> dict[str, str]:
        """A hash of each file of the candidate's wheel of `package` that is not in its history."""
        placement = self.place(package, candidate)
        with ExitStack() as held:
            folder = self.wheel_folder(package, candidate, held)
            return self._histories.open(package).untracked(folder, placement)

    def wheel_folder(self, package: str, candidate: Candidate, held: ExitStack) -> Path:
        """The unpacked wheel that `candidate` uses for `package`, which must only be read."""
        wheel = next(wheel for wheel in self._planner.plan(candidate).wheels if wheel.name == package)
        return self._hold_wheels([wheel], candidate, held)[0]

    def _hold_wheels(self, wheels: Sequence[Locked], candidate: Candidate, held: ExitStack) -> list[Path]:
        remote = (wheel for wheel in wheels if not wheel.url.startswith("file:"))
        absent = [wheel for wheel in remote if not self._cache.has(wheel_entry(wheel))]
        versions = [wheel for wheel in absent if candidate.source(wheel.name)]
        if versions:
            self.is_warm = False
        named = next((f"{wheel.name} {wheel.version}" for wheel in (*versions, *wheels)), "")
        with (
            self.traffic.priority(wheels),
            self.traffic.reporting(named, absent) if absent else nullcontext(),
        ):
            return held.enter_context(held_wheels(self._uv, wheels, traffic=self.traffic))

    def _plan(self, candidate: Candidate, full: bool) -> Plan:
        plan = self._planner.plan(candidate)
        return plan.but(omitted=None) if full or self._cache.has(_full_mark(plan)) else plan

    def _day(self, package: str, candidate: Candidate) -> date:
        source = candidate.source(package)
        release = source and self._planner.catalog.find(
            package, source.version, candidate.variant, candidate.python
        )
        return (release and release.day) or candidate.as_of

    def _provided(self, wheel: Locked, plan: Plan, held: ExitStack) -> Locked:
        source = plan.candidate.source(wheel.name)
        return self.providers[source.via].wheel(source, plan, wheel, held) if source else wheel


def _full_mark(plan: Plan) -> str:
    return f"full-installs/{plan.key}"
