"""Downloads for the next probes, made while the present one runs."""

import shutil
import threading
from collections.abc import Sequence
from contextlib import suppress

from torchbisect.core.errors import BisectError, Stopped
from torchbisect.core.probe import Candidate
from torchbisect.environments.venv import UNPACKED_PER_PACKED
from torchbisect.session.services import Services

# A guess must never crowd out what is in use, so it waits for room for this many of its kind.
ROOM_FACTOR = 4
# A stalled index must not hold up the verdict. The cache survives a download that is cut off.
CLOSING_SECONDS = 2


class Prefetcher:
    """One guess at a time. It pauses while a probe waits for other wheels, and goes on if it has come true."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._changed = threading.Condition()
        self._waiting: Candidate | None = None
        self._running: Sequence[Candidate] = ()
        self._downloads: dict[Candidate, threading.Event] = {}

    def want(
        self, candidates: Sequence[Candidate], running: Sequence[Candidate] = (), *, start: bool = True
    ) -> None:
        """Fetch the first of `candidates` that is not `running`, and give up a download that is neither.

        The later ones are left, because they run only if the search goes their way or lasts that long.
        Without `start`, those under way go on and no other begins.
        """
        with self._changed:
            self._running = running
            likeliest = next((each for each in candidates if each not in running), None)
            self._waiting = likeliest if start and likeliest not in self._downloads else None
            for candidate, stop in self._downloads.items():
                if candidate not in (*candidates, *running):
                    stop.set()
            self._start_next()

    def quiet(self, timeout: float | None = None) -> None:
        self.want(())
        with self._changed:
            self._changed.wait_for(lambda: not self._downloads, timeout)

    def close(self) -> None:
        self.quiet(CLOSING_SECONDS)

    def _start_next(self) -> None:
        if self._waiting and all(candidate in self._running for candidate in self._downloads):
            candidate, self._waiting = self._waiting, None
            stop = self._downloads[candidate] = threading.Event()
            threading.Thread(target=self._download, args=(candidate, stop), daemon=True).start()

    def _download(self, candidate: Candidate, stop: threading.Event) -> None:
        try:
            # Whatever goes wrong here goes wrong again, and is reported, if the candidate is really needed.
            with suppress(BisectError, Stopped, OSError):
                store, cache = self._services.store, self._services.cache
                store.traffic.give_way(stop)
                absent = store.absent_bytes(candidate) * UNPACKED_PER_PACKED
                if 0 < absent * ROOM_FACTOR < min(cache.cap, shutil.disk_usage(cache.root).free):
                    store.download(candidate, stop)
        finally:
            with self._changed:
                del self._downloads[candidate]
                self._start_next()
                self._changed.notify_all()
