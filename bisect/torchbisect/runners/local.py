"""Probes on this machine, up to `--jobs` at once and one at a time on each GPU."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import cycle
from pathlib import Path

from torchbisect.catalog.weights import Downloader, allowed_origins
from torchbisect.core.errors import Stopped, Unavailable
from torchbisect.core.probe import SCRIPT, Candidate, Environment, Probe, Run
from torchbisect.core.values import digest
from torchbisect.environments.lean import asks_for
from torchbisect.environments.store import Held
from torchbisect.projects.extensions import with_extensions
from torchbisect.runners.inductor import LOWERING_FILE, WarmStarts
from torchbisect.runners.prefetch import Prefetcher
from torchbisect.sandbox.job import Supplies, Warm
from torchbisect.session.services import Services

LOCK_POLL_SECONDS = 0.02


class _Spoilt(Exception):
    """The environment's files changed during a run, and another run may have changed them."""


class LocalRunner:
    def __init__(self, services: Services) -> None:
        self._services = services
        self.workers, self.machine, self.sandbox = (
            services.options.jobs,
            services.machine,
            str(services.sandbox.kind),
        )
        self._store = services.store
        self._upcoming: Sequence[Candidate] = ()
        self._running: Sequence[Candidate] = ()
        self._has_idle_worker = False
        self._store.traffic.on_download = services.on_download
        self._imported: frozenset[str] = frozenset()
        self._downloaders: dict[str, Downloader] = {}
        self._used: set[Path] = set()
        self._warm_starts = WarmStarts(services)
        self._prefetcher = Prefetcher(services)
        services.held.callback(self._prefetcher.close)
        self._compiler = services.held.enter_context(ThreadPoolExecutor(1, "bytecode"))
        self._compiling: list[Future[None]] = []

    def prefetch(self, candidates: Sequence[Candidate]) -> None:
        self._upcoming = candidates

    def run(self, probes: Sequence[Probe]) -> Iterator[tuple[int, Run]]:
        self._running = [step.candidate for probe in probes for step in probe.steps]
        self._has_idle_worker = len(probes) < self.workers
        self._prefetcher.want(self._upcoming, self._running, start=False)
        failure: BaseException | None = None
        with ThreadPoolExecutor(1 if any(probe.exclusive for probe in probes) else self.workers) as pool:
            futures = {pool.submit(self.run_one, probe): index for index, probe in enumerate(probes)}
            for future in as_completed(futures):
                if error := future.exception():
                    failure = failure or error
                else:
                    yield futures[future], future.result()
        if failure:
            raise failure

    def run_one(self, probe: Probe) -> Run:
        with ExitStack() as held:
            probe, lack = with_extensions(probe, self._services, held)
            run = self._unspoilt(probe)
        return run.but(detail=run.detail or lack)

    def _unspoilt(self, probe: Probe) -> Run:
        """Outside a container a run can change files that others share. It is then repeated with none beside it."""
        if self.sandbox == "docker":
            return self._lean_or_full(probe, check=False)
        with suppress(_Spoilt), self._services.cache.lock("unconfined", shared=True):
            return self._lean_or_full(probe, check=True)
        with self._services.cache.lock("unconfined"):
            return self._lean_or_full(probe, check=False)

    def _lean_or_full(self, probe: Probe, *, check: bool) -> Run:
        """A lean run that may have missed what was left out is void, and is repeated on the full install."""
        if run := self._attempt(probe, full=False, check=check):
            return run
        for step in probe.steps:
            self._store.rule_out_lean(step.candidate)
        run = self._attempt(probe, full=True, check=check)
        assert run
        return run

    def shell(self, probe: Probe, downloads: Sequence[str]) -> int:
        """A shell in the probe's environment, with the downloads that its run asked for."""
        probe, _ = with_extensions(probe, self._services, self._services.held)
        downloader = self._downloader(probe)
        downloader.fetch(downloads, downloader.downloads)
        supplies = self._supplies(probe)
        closed = supplies.downloads._replace(closed="a shell has only the downloads that the repro asked for")
        with ExitStack() as held:
            full = self._needs_full_install(probe)
            environments = [
                held.enter_context(self._store.hold(step.candidate, full=full)).environment
                for step in probe.steps
            ]
            gpu = held.enter_context(self._gpu(probe))
            return self._services.sandbox.shell(probe, environments, gpu, supplies._replace(downloads=closed))

    def _downloader(self, probe: Probe) -> Downloader:
        """One for each script, so that the reports of a sweep do not share their caps."""
        services = self._services
        # A local process has the network, and the user's tokens are for it to use.
        origins = allowed_origins(services.options) if self.sandbox == "docker" else ()
        key = digest(probe.files.get(SCRIPT), probe.inputs)
        return self._downloaders.setdefault(key, Downloader(origins, services.cache, services.held))

    def _supplies(self, probe: Probe) -> Supplies:
        inputs = {each: self._services.cache.root / each.entry for each in probe.inputs}
        return Supplies(inputs, self._downloader(probe).downloads)

    def _run_supplied(self, probe: Probe, environments: Sequence[Environment], warm: Warm | None) -> Run:
        """A run that asks for a new download is void, and is repeated once that has been fetched or refused."""
        while True:
            supplies = self._supplies(probe)._replace(warm=warm)
            with self._turn(["machine"], shared=not probe.exclusive), self._gpu(probe) as gpu:
                run = self._services.sandbox.run(probe, environments, gpu, supplies)
            if not run.downloads or not self._downloader(probe).fetch(run.downloads, supplies.downloads):
                fetched = supplies.downloads.fetched
                return run.but(
                    downloaded=tuple(
                        (url, fetched[url].name if url in fetched else "") for url in run.downloads
                    )
                )

    def _prepare(self, probe: Probe, folder: Path, needed: str, *, full: bool) -> bool:
        """Run a script of our own that fills `folder`, unless its packages lack the file `needed`."""
        with self._store.hold(probe.steps[0].candidate, full=full) as held:
            if not (held.environment.site_packages / needed).exists():
                return False
            self._compile_ahead(held)
            with self._turn(["machine"], shared=True):
                run = self._services.sandbox.run(
                    probe, [held.environment], None, Supplies(writable=(folder,))
                )
            # The probe that is waiting will import much the same.
            self._imported = self._imported.union(run.imported)
            held.compile(run.imported)
        return run.exit_code == 0

    def _needs_full_install(self, probe: Probe) -> bool:
        if probe.full or probe.device != "cpu":
            return True
        plans = (self._services.planner.plan(step.candidate) for step in probe.steps)
        return any(plan.omitted and asks_for(probe, plan.omitted) for plan in plans)

    def _attempt(self, probe: Probe, *, full: bool, check: bool) -> Run | None:
        if self._services.stop.is_set():
            raise Stopped
        with ExitStack() as held:
            try:
                full = full or self._needs_full_install(probe)
                start = held.enter_context(
                    self._warm_starts.hold(
                        probe, partial(self._prepare, full=full), has_idle_worker=self._has_idle_worker
                    )
                )
                environments = [
                    held.enter_context(self._store.hold(step.candidate, full=full)) for step in probe.steps
                ]
            except Unavailable as error:
                return Run(ending="unavailable", detail=str(error), exit_code=None, step=len(probe.steps) - 1)
            self._compile_ahead(environments[-1])
            self._warm_starts.prepare_ahead()
            if probe.exclusive:
                self._prefetcher.quiet()
                wait(self._compiling)
            else:
                # A search that the cache has served so far is steered towards what else it holds.
                self._prefetcher.want(self._upcoming, self._running, start=not self._store.is_warm)
            made = [each.environment for each in environments]
            run = self._run_supplied(probe, made, start.warm if start else None)
            if start and start.may_have_changed(run):
                run = self._run_supplied(probe, made, start.certain)
            if check and not all(each.is_intact() for each in environments):
                raise _Spoilt
            if not run.lean and any(each.omitted for each in made):
                return None
            self._warm_starts.learn(probe, run)
            self._imported = self._imported.union(run.imported)
            self._compiling = [future for future in self._compiling if not future.done()]
            self._compiling.append(
                self._compiler.submit(self._compile, held.pop_all(), environments[run.step], run)
            )
            return run.but(
                imported=run.imported if probe.trace else (),
                warm=bool(start) and LOWERING_FILE in run.imported,
            )

    def _compile_ahead(self, held: Held) -> None:
        """A new version imports much what earlier ones did. The run would compile that, and could not keep it."""
        if held.environment.root not in self._used:
            self._used.add(held.environment.root)
            held.compile(self._imported)

    def _compile(self, held: ExitStack, environment: Held, run: Run) -> None:
        with held:
            if not self._services.stop.is_set():
                environment.compile(run.imported)

    @contextmanager
    def _gpu(self, probe: Probe) -> Iterator[str | None]:
        if probe.device != "cuda" or not self.machine.gpus:
            yield None
            return
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",") if visible else [str(index) for index in range(len(self.machine.gpus))]
        if not probe.every_gpu:
            with self._turn([f"gpu-{gpu}" for gpu in gpus]) as name:
                yield name.removeprefix("gpu-")
            return
        with ExitStack() as held:
            for gpu in sorted(gpus):
                held.enter_context(self._turn([f"gpu-{gpu}"]))
            yield visible or None

    @contextmanager
    def _turn(self, names: Sequence[str], *, shared: bool = False) -> Iterator[str]:
        """Hold whichever of these locks comes free first. They also hold between runs that share a cache."""
        with ExitStack() as held:
            for name in cycle(names):
                with suppress(BlockingIOError):
                    held.enter_context(self._services.cache.lock(name, shared=shared, wait=False))
                    break
                if self._services.stop.wait(LOCK_POLL_SECONDS):
                    raise Stopped
            yield name
