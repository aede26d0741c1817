"""Environments in the cache: wheels linked together, then changed by an overlay, a revert or a build."""

import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

from torchbisect.builder import Builder
from torchbisect.builder.grafts.compiler import Compiler
from torchbisect.cache.inventory import scan
from torchbisect.catalog.release import Release
from torchbisect.core.errors import Stopped
from torchbisect.core.probe import Candidate, Environment
from torchbisect.core.values import digest
from torchbisect.environments.bytecode import compile_imported
from torchbisect.environments.holders import Holders
from torchbisect.environments.installed import environment_of
from torchbisect.environments.lean import STAND_IN_FORMAT, place_stand_ins
from torchbisect.environments.plan import Plan, Planner, locked
from torchbisect.environments.providers.build import Build
from torchbisect.environments.providers.function import Function
from torchbisect.environments.providers.graft import Grafting
from torchbisect.environments.providers.overlay import Overlay
from torchbisect.environments.providers.patch import Patch
from torchbisect.environments.providers.wheel import Provider
from torchbisect.environments.traffic import Traffic
from torchbisect.environments.uv import Locked, Uv
from torchbisect.environments.venv import (
    WHOLE,
    Hollow,
    assemble,
    entry_for,
    environment_at,
    held_interpreter,
    held_wheels,
    wheel_entry,
)
from torchbisect.history import Placement
from torchbisect.history.histories import Histories

# Folders, bytecode and overlaid files: all else is shared with the wheels.
OWN_BYTES = 2**20
# Raised when providers come to install other files for the same source, so that old environments are not reused.
CHANGES_FORMAT = 2
NVIDIA_DRIVER = Path("/dev/nvidiactl")
_LENT: ContextVar[dict[Locked, Path]] = ContextVar("lent")


@dataclass(frozen=True)
class Held:
    environment: Environment
    compile: Callable[[Iterable[str]], None]
    """Makes bytecode for these imported files."""
    is_intact: Callable[[], bool]
    """Whether its files are still as they were installed. The next `hold` mends them if they are not."""


class Store:
    def __init__(
        self, planner: Planner, histories: Histories, builder: Builder, *, in_container: bool
    ) -> None:
        self._planner, self._histories = planner, histories
        self._uv, self._cache = planner.uv, planner.uv.cache
        self._in_container = in_container
        self.build = Build(planner.catalog, histories, builder)
        self.grafting = Grafting(
            planner.catalog.profiles,
            histories,
            Compiler(self._cache, builder.runner, upstream=builder.upstream),
            self._hold_wheels,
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
        self._holders = Holders(self._cache.stop)
        self.traffic = Traffic()
        self.is_warm = True
        """No version that was needed has had to be downloaded yet."""

    @contextmanager
    def hold(self, candidate: Candidate, *, full: bool = False) -> Iterator[Held]:
        """The candidate's environment, which is lean where it may be, unless `full` is set."""
        if python := candidate.installed:
            with environment_of(
                python, self._planner.installation(python, candidate.sources[0].package)
            ) as existing:
                yield Held(existing, lambda _: None, lambda: True)
            return
        with self._holders.admit(partial(self._acquire, self._plan(candidate, full))) as held:
            yield held

    def rule_out_lean(self, candidate: Candidate) -> None:
        """Install it in full from now on. The mark is never used again, so it is evicted before the wheels."""
        with self._cache.entry(_full_mark(self._planner.plan(candidate)), lambda _: None):
            return

    def absent_bytes(self, candidate: Candidate, *, full: bool = False) -> int:
        """What would have to be downloaded for it."""
        plan = self._plan(candidate, full)
        return sum(wheel.size or 0 for wheel in self._absent(plan.installed, self._hollow(plan)))

    def is_cached(self, release: Release, python: str) -> bool:
        """Whether its wheel is here, whole or hollow."""
        wheel, package = release.wheel_for(python), release.package
        hollow = {package: self._planner.catalog.profiles[package].gpu_only.hollow}
        return bool(wheel and not self._absent([locked(package, wheel)], hollow))

    def download(self, candidate: Candidate, stop: threading.Event) -> None:
        """Prefetch the candidate's wheels. The download pauses while a probe is waiting for others."""
        plan, uv = self._plan(candidate, False), Uv(self._cache, self._uv.index_url, stop)
        with held_wheels(uv, plan.installed, traffic=self.traffic, guess=True, hollow=self._hollow(plan)):
            return

    def place(self, package: str, candidate: Candidate) -> Placement | None:
        """Where in its history the wheel that `candidate` uses for `package` lies."""
        wheel = self._planned(package, candidate)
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
            (folder,) = self._hold_wheels([self._planned(package, candidate)], candidate, held)
            return self._histories.open(package).untracked(folder, placement)

    def wheel_folder(self, package: str, candidate: Candidate, held: ExitStack) -> Path:
        """The Python files of the wheel that `candidate` uses for `package`.

        They are a copy, so that the wheel can be evicted or mended while they are held, and no run reaches them.
        """
        if candidate.installed and (
            existing := self._planner.installation(candidate.installed, package).folder
        ):
            return existing
        wheel = self._planned(package, candidate)
        compiled = self._planner.catalog.profiles[package].compiled_at_run_time
        patterns = [pattern for each in compiled.values() for pattern in each]

        def make(target: Path) -> None:
            with ExitStack() as copying:
                (folder,) = self._hold_wheels([wheel], candidate, copying)
                headers = {str(path.relative_to(folder)) for each in patterns for path in folder.glob(each)}
                sizes = {
                    name: each.st_size
                    for name, each in scan(folder)
                    if name.endswith((".py", ".pyi")) or name in headers
                }
                self._cache.reserve(target, sum(sizes.values()))
                for name in (name for name in sizes if (folder / name).is_file()):
                    (target / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(folder / name, target / name)

        name = f"sources/{package}-{digest(wheel_entry(wheel), patterns)}"
        return held.enter_context(self._cache.entry(name, make))

    def _planned(self, package: str, candidate: Candidate) -> Locked:
        return next(wheel for wheel in self._planner.plan(candidate).wheels if wheel.name == package)

    def _acquire(self, plan: Plan, held: ExitStack) -> Held:
        python = plan.candidate.python
        with self.traffic.priority(plan.installed):
            wheels = [self._provided(wheel, plan, held) for wheel in plan.installed]
            with ThreadPoolExecutor(1) as meanwhile:
                interpreter = held_interpreter(self._cache, python, host_will_do=not self._in_container)
                fetching = meanwhile.submit(held.enter_context, interpreter)
                folders = self._hold_wheels(wheels, plan.candidate, held, self._hollow(plan))
            prefix = fetching.result()
        with self._lending(dict(zip(wheels, folders, strict=True))):
            return self._assembled(plan, folders, prefix, held)

    @contextmanager
    def _lending(self, folders: dict[Locked, Path]) -> Iterator[None]:
        """Let providers use these held wheels. A second hold would wait for the first if it found damage."""
        token = _LENT.set(folders)
        try:
            yield
        finally:
            _LENT.reset(token)

    def _assembled(self, plan: Plan, folders: Sequence[Path], prefix: Path, held: ExitStack) -> Held:
        python = plan.candidate.python

        def make(root: Path) -> None:
            site_packages = assemble(root, prefix, python, folders).site_packages
            for source in plan.changes:
                self.providers[source.via].install(source, plan, site_packages)
            # These come last, because an overlay deletes the files that it does not know.
            if plan.omitted:
                place_stand_ins(self._cache, folders, plan.omitted, site_packages)

        needs = [path for path in (*folders, prefix) if path.is_relative_to(self._cache.root)]
        name = self._entry_name(plan, folders, prefix)
        root = held.enter_context(self._cache.entry(name, make, estimate=OWN_BYTES, needs=needs))
        environment = environment_at(root, prefix, python).but(omitted=plan.omitted)

        def compile_(imported: Iterable[str]) -> None:
            with suppress(Stopped):
                interpreter = prefix / f"bin/python{python}"
                compile_imported(self._cache, environment, imported, interpreter, python, folders)

        return Held(environment, compile_, lambda: all(map(self._cache.is_intact, (root, *needs))))

    def _entry_name(self, plan: Plan, folders: Sequence[Path], prefix: Path) -> str:
        """It stands for all that goes into the environment."""
        changes = [
            (
                CHANGES_FORMAT,
                self._planner.catalog.profiles[source.package],
                self.providers[source.via].identity(source, plan),
                self.providers[source.via].local_identity(source, plan),
            )
            for source in plan.changes
        ]
        wheels = [*(folder.name for folder in folders), *map(wheel_entry, plan.lenders)]
        lean = (plan.omitted, STAND_IN_FORMAT) if plan.omitted else ()
        return f"environments/{digest(plan.key, wheels, prefix, *lean, *changes)}"

    def _hold_wheels(
        self, wheels: Sequence[Locked], candidate: Candidate, held: ExitStack, hollow: Hollow | None = None
    ) -> list[Path]:
        lent = _LENT.get({})
        if all(wheel in lent for wheel in wheels):
            return [lent[wheel] for wheel in wheels]
        hollow = self._hollow(self._plan(candidate, False)) if hollow is None else hollow
        absent = self._absent([wheel for wheel in wheels if not wheel.url.startswith("file:")], hollow)
        versions = [wheel for wheel in absent if candidate.source(wheel.name)]
        if versions:
            self.is_warm = False
        named = next((f"{wheel.name} {wheel.version}" for wheel in (*versions, *wheels)), "")
        with (
            self.traffic.priority(wheels),
            self.traffic.reporting(named, absent) if absent else nullcontext(),
        ):
            return held.enter_context(held_wheels(self._uv, wheels, traffic=self.traffic, hollow=hollow))

    def _absent(self, wheels: Sequence[Locked], hollow: Hollow) -> list[Locked]:
        return [wheel for wheel in wheels if not self._cache.has(entry_for(self._cache, wheel, hollow))]

    def _hollow(self, plan: Plan) -> Hollow:
        """Only the driver reads GPU code. A lean run in a container has no driver, but one outside may have."""
        if not plan.omitted or (not self._in_container and NVIDIA_DRIVER.exists()):
            return WHOLE
        return {name: self._planner.catalog.profiles[name].gpu_only.hollow for name in plan.versions}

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
