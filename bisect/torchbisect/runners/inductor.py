"""Which probes start with Inductor's look at the compiler already made, and when that is prepared.

`sandbox/inside/inductor.py` prepares it, in an environment that holds only torch and its dependencies.
Which instruction sets the compiler and the processor support is shared by all releases. The precompiled
header belongs to one wheel, and is shared by the environments that are made from it.
"""

import os
import re
import secrets
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path

from torchbisect.core.errors import BisectError, Unavailable
from torchbisect.core.probe import SCRIPT, Candidate, Probe, Run, Source, Step
from torchbisect.core.values import Value, digest
from torchbisect.environments.plan import Plan
from torchbisect.environments.uv import Locked
from torchbisect.sandbox.job import Warm, inside
from torchbisect.sandbox.local import host_compiler
from torchbisect.sandbox.machine import cpu_flags
from torchbisect.session.services import Services

PACKAGE = "torch"
# Releases from 2.5 on have this file, and the functions that a warm start answers for.
TRIALS_FILE = "torch/_inductor/cpu_vec_isa.py"
# Inductor imports this when it first lowers a graph, for any device.
LOWERING_FILE = "torch/_inductor/codegen/cuda_combined_scheduling.py"
HEADER_BYTES = 200 * 2**20
PREPARING_SECONDS = 600
_COMPILES = re.compile(r"torch\.compile\b|torch\._inductor\b")
_OTHER_BACKEND = re.compile(r"""backend\s*=\s*["'](?!inductor)""")
_BUILD_FAILED = re.compile(r"CppCompileError|C\+\+ compile error|undefined symbol")

Prepare = Callable[[Probe, Path, str], bool]
"""Runs a probe that may write to a folder, if its site-packages has a file, and says whether it succeeded."""


class Preparation(Value):
    trials: tuple[str, ...]
    site: str
    """The site-packages in which the header was compiled. Assertions in the header quote it."""


class WarmStart(Value):
    warm: Warm
    prepared: Preparation | None = None
    """None if all that it has is other releases' trials."""

    def may_have_changed(self, run: Run) -> bool:
        """A compiler's messages differ under a header from elsewhere, and a borrowed trial may be wrong."""
        if LOWERING_FILE not in run.imported:
            return False
        shown = run.model_dump_json(exclude={"imported"})
        return bool(_BUILD_FAILED.search(shown) or (self.prepared and self.prepared.site in shown))

    @property
    def certain(self) -> Warm | None:
        """The part that is in no doubt: trials with which this very wheel has compiled and run a kernel."""
        return self.warm.but(folder=None) if self.prepared else None


class WarmStarts:
    def __init__(self, services: Services) -> None:
        self._services, self._cache = services, services.cache
        self._lowers: dict[str | None, bool] = {}
        """By script, whether any of its runs has got as far as Inductor."""
        self._failed: set[str] = set()
        self._ahead: set[str] = set()
        self._waiting: deque[Callable[[], None]] = deque()
        self._idle_worker = ThreadPoolExecutor(1, "warm")
        services.held.callback(self._idle_worker.shutdown, cancel_futures=True)

    def learn(self, probe: Probe, run: Run) -> None:
        script = probe.files.get(SCRIPT)
        self._lowers[script] = self._lowers.get(script, False) or LOWERING_FILE in run.imported

    @contextmanager
    def hold(self, probe: Probe, prepare: Prepare, *, has_idle_worker: bool) -> Iterator[WarmStart | None]:
        """What the probe's last step may start with. An idle worker prepares its wheel meanwhile, for later probes."""
        with ExitStack() as held:
            start = None
            # A warm start only saves time, so the probe goes on without one that cannot be made.
            with suppress(BisectError, OSError):
                start = self._start(probe, prepare, held, has_idle_worker)
            yield start

    def _start(
        self, probe: Probe, prepare: Prepare, held: ExitStack, has_idle_worker: bool
    ) -> WarmStart | None:
        step = probe.steps[-1]
        if probe.cold or probe.exclusive or probe.device != "cpu" or step.variables:
            return None
        plan = self._services.planner.plan(step.candidate)
        if step.candidate.installed or not (wheel := _wheel(plan)):
            return None
        source = step.candidate.source(PACKAGE)
        if self._will_lower(probe) and not (source and source.via == "build"):
            name = f"warm/{digest(wheel.identity, step.candidate.python, self._toolchain)}"
            make = partial(self._make, plan, wheel, prepare)
            is_begun = self._cache.has(name) or name in self._ahead
            # Without any trials, the probe would make them slowly while the idle worker made them too.
            if has_idle_worker and self._shared_trials() and not is_begun and name not in self._failed:
                self._ahead.add(name)
                self._waiting.append(partial(self._make_ahead, name, make))
            elif is_begun or self._is_worth_it(name, bool(plan.changes)):
                try:
                    folder = held.enter_context(self._cache.entry(name, make, estimate=HEADER_BYTES))
                except BisectError:
                    self._failed.add(name)
                else:
                    prepared = _prepared(folder)
                    return WarmStart(warm=Warm(trials=prepared.trials, folder=folder), prepared=prepared)
        trials = self._shared_trials()
        return WarmStart(warm=Warm(trials=trials)) if trials else None

    def prepare_ahead(self) -> None:
        """Start what `hold` left to the idle worker. This comes once the probe has its wheels, which both need."""
        with suppress(IndexError):
            self._idle_worker.submit(self._waiting.popleft())

    def _make_ahead(self, name: str, make: Callable[[Path], None]) -> None:
        try:
            with self._cache.entry(name, make, estimate=HEADER_BYTES):
                return
        except (BisectError, OSError):
            self._failed.add(name)
        finally:
            self._ahead.discard(name)

    def _will_lower(self, probe: Probe) -> bool:
        """Until a script has run, its text is all there is to go by."""
        text = "\n".join(probe.files.values())
        looks_so = bool(_COMPILES.search(text)) and not _OTHER_BACKEND.search(text)
        return self._lowers.get(probe.files.get(SCRIPT), looks_so)

    def _make(self, plan: Plan, wheel: Locked, prepare: Prepare, folder: Path) -> None:
        given = plan.candidate
        source = Source(package=PACKAGE, version=(given.source(PACKAGE) or wheel).version)
        # A package that a report names runs as soon as Python starts, so none may be installed here.
        bare = Candidate(python=given.python, sources=(source,), as_of=given.as_of, variant=given.variant)
        found = _wheel(self._services.planner.plan(bare))
        if not found or found.identity != wheel.identity:
            raise Unavailable("The wheel cannot be installed by itself.")
        step = Step(candidate=bare, command=("python", SCRIPT, str(folder), *self._shared_trials()))
        probe = Probe(steps=(step,), files={SCRIPT: inside("inductor.py")}, timeout=PREPARING_SECONDS)
        if not prepare(probe, folder, TRIALS_FILE):
            raise Unavailable("Inductor could not be made to compile.")
        trials = " ".join({*self._shared_trials(), *_prepared(folder).trials})
        self._cache.memo("trials", self._toolchain, lambda: trials, max_age=0)

    def _is_worth_it(self, name: str, is_changed: bool) -> bool:
        """Most releases of a search run once, and their headers would only fill the disk."""
        now = secrets.token_hex()
        has_run = self._cache.memo("probed", name, lambda: now) != now
        return name not in self._failed and (has_run or is_changed or not self._shared_trials())

    def _shared_trials(self) -> tuple[str, ...]:
        return tuple(self._cache.memo("trials", self._toolchain, str).split())

    @cached_property
    def _toolchain(self) -> str:
        """All that a preparation depends on, apart from the wheel."""
        images, path = self._services.sandbox.images, host_compiler()
        compiler = images.ensure("run") if images else path and (path, os.stat(path).st_mtime)
        return digest(compiler, cpu_flags(), inside("inductor.py"))


def _wheel(plan: Plan) -> Locked | None:
    return next((wheel for wheel in plan.wheels if wheel.name == PACKAGE), None)


def _prepared(folder: Path) -> Preparation:
    return Preparation.model_validate_json((folder / "prepared.json").read_bytes())
