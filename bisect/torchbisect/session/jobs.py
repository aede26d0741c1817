"""How many probes run at once when the user has not said, and how that is kept from changing a result."""

import os
import shutil
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from torchbisect.cache.cache import Cache
from torchbisect.core.probe import Environment, Probe, Run
from torchbisect.sandbox import Sandbox
from torchbisect.sandbox.job import NO_SUPPLIES, Supplies

if TYPE_CHECKING:
    from torchbisect.sandbox.images import Images

MEMORY_EACH = 4 * 2**30
# A lean environment with torch, the one that is fetched ahead of it, and their precompiled headers.
DISK_EACH = 3 * 2**30
# A round of N probes only cuts a range into N + 1 parts, and each may cost a download.
MOST = 4
_CGROUP = Path("/sys/fs/cgroup")


def jobs_for(cores: int, memory: int, disk: int, memory_each: int | None = None) -> int:
    return max(1, min(cores, memory * 3 // 4 // (memory_each or MEMORY_EACH), disk // DISK_EACH, MOST))


def default_jobs(cache: Cache, memory_each: int | None) -> int:
    cores, memory = len(os.sched_getaffinity(0)), os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    # Inside a container, those are the host's. The files say "max" where there is no limit.
    with suppress(OSError, ValueError):
        quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
        cores = min(cores, quota // period)
    with suppress(OSError, ValueError):
        memory = min(memory, int((_CGROUP / "memory.max").read_text()))
    return jobs_for(cores, memory, min(cache.cap, shutil.disk_usage(cache.root).free), memory_each)


class SharedSandbox:
    """A run that lacks memory or time beside another is repeated alone, and all later ones run alone too."""

    def __init__(self, inner: Sandbox) -> None:
        self._inner = inner
        self._changed = threading.Condition()
        self._running = self._started = 0
        self._one_at_a_time = False

    @property
    def kind(self) -> Literal["docker", "none"]:
        return self._inner.kind

    @property
    def images(self) -> "Images | None":
        return self._inner.images

    def run(
        self,
        probe: Probe,
        environments: Sequence[Environment],
        gpu: str | None = None,
        supplies: Supplies = NO_SUPPLIES,
    ) -> Run:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: not (self._one_at_a_time and self._running))
                self._running, self._started = self._running + 1, self._started + 1
                began_alone, number = self._running == 1, self._started
            try:
                run = self._inner.run(probe, environments, gpu, supplies)
                with self._changed:
                    if run.ending not in ("memory", "timeout") or (began_alone and number == self._started):
                        return run
                    self._one_at_a_time = True
            finally:
                with self._changed:
                    self._running -= 1
                    self._changed.notify_all()

    def shell(
        self, probe: Probe, environments: Sequence[Environment], gpu: str | None, supplies: Supplies
    ) -> int:
        return self._inner.shell(probe, environments, gpu, supplies)
