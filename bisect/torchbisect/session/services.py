"""One machine's means of running probes: its cache, indexes, histories and sandbox."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from torchbisect.builder import Builder
from torchbisect.cache.cache import Cache
from torchbisect.catalog.indexes import Catalog
from torchbisect.catalog.settings import general_index
from torchbisect.catalog.tags import choosing_for
from torchbisect.core.masking import hiding, mask
from torchbisect.environments.plan import Planner
from torchbisect.environments.store import Store
from torchbisect.environments.uv import Uv
from torchbisect.history.histories import Histories
from torchbisect.options import Options, secrets_of
from torchbisect.profiles import Profiles
from torchbisect.sandbox import Sandbox, open_sandbox
from torchbisect.sandbox.machine import this_machine
from torchbisect.session.jobs import SharedSandbox, default_jobs
from torchbisect.verdict import Download

if TYPE_CHECKING:
    from torchbisect.sandbox.images import Images


class Services:
    """The sandbox opens on first use, so a report with nothing to run needs none. `held` closes it all."""

    def __init__(
        self,
        options: Options,
        held: ExitStack,
        *,
        fetched: bool,
        stop: threading.Event,
        notify: Callable[[str], None],
        note: Callable[[str], None],
        on_download: Callable[[Download], None] = lambda _: None,
    ) -> None:
        """`notify` is for the one who watches, and `note` for what belongs in the verdict as well."""
        held.enter_context(hiding(secrets_of(options, general_index(options))))
        self.options, self.held, self.fetched, self.stop = options, held, fetched, stop
        self.notify: Callable[[str], None] = lambda text: notify(mask(text))
        self.on_download = on_download
        self.machine = this_machine()
        self.profiles = Profiles(options.profile)
        self.cache = Cache(options.cache_dir, options.cache_size, stop)
        self._as_given = options
        if not (options.has_jobs or options.ray):
            self.options = options.but(jobs=default_jobs(self.cache, options.memory))
        self.catalog = Catalog(options, self.profiles, self.cache, lambda text: note(mask(text)))
        held.callback(self.catalog.session.close)
        self.planner = Planner(self.catalog, Uv(self.cache, self.catalog.index_url, stop))
        self.histories = Histories(options, self.profiles, self.cache, held, self.catalog.newest_metadata)

    @cached_property
    def sandbox(self) -> Sandbox:
        scratch = self.cache.root / "scratch"
        scratch.mkdir(exist_ok=True)
        # Only a number of jobs that the user gave divides the limit on a run's memory.
        sandbox = self.held.enter_context(
            open_sandbox(
                self._as_given, fetched=self.fetched, scratch=scratch, stop=self.stop, notify=self.notify
            )
        )
        if sandbox.images:
            # The engine's SDK takes a tenth of a second to import, which a local run need not pay.
            from torchbisect.sandbox.glibc import glibc_of

            self.held.enter_context(choosing_for(glibc_of(sandbox.images, self.cache, self.stop)))
        return SharedSandbox(sandbox) if self.options.jobs > self._as_given.jobs else sandbox

    @cached_property
    def builder(self) -> Builder:
        upstream = not self.options.no_upstream
        return Builder(
            self.cache,
            self.profiles,
            self.catalog.index_url,
            self._images,
            self.stop,
            upstream=upstream,
        )

    @cached_property
    def store(self) -> Store:
        return Store(self.planner, self.histories, self.builder, in_container=self._images is not None)

    @property
    def _images(self) -> "Images | None":
        """The machine that drives a cluster runs nothing itself, so it needs no engine."""
        return None if self.options.ray else self.sandbox.images
