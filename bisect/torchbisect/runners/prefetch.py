"""Downloads for the next probes, made while the present one runs."""

import shutil
import threading
from collections.abc import Sequence
from contextlib import suppress

from torchbisect.environments.venv import UNPACKED_PER_PACKED
from torchbisect.errors import BisectError, Stopped
from torchbisect.probe import Candidate
from torchbisect.workshop import Workshop

# A guess must never crowd out what is in use, so it waits for room for this many of its kind.
ROOM_FACTOR = 4


class Prefetcher:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        self._changed = threading.Condition()
        self._wanted: list[Candidate] = []
        self._busy: tuple[Candidate, threading.Event] | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._work, name="prefetch", daemon=True)
        self._thread.start()

    def want(self, candidates: Sequence[Candidate], running: Sequence[Candidate] = ()) -> None:
        """Fetch `candidates` in turn, and give up a download that is neither among them nor `running`."""
        with self._changed:
            self._wanted = list(candidates)
            if self._busy and self._busy[0] not in (*candidates, *running):
                self._busy[1].set()
            self._changed.notify_all()

    def quiet(self) -> None:
        self.want(())
        with self._changed:
            self._changed.wait_for(lambda: self._busy is None)

    def close(self) -> None:
        self._closed = True
        self.want(())
        # A stalled index must not hold up the verdict. The cache survives a download that is cut off.
        self._thread.join(timeout=2)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._busy = None
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._wanted or self._closed)
                if self._closed:
                    return
                self._busy = candidate, stop = self._wanted.pop(0), threading.Event()
            # Whatever goes wrong here goes wrong again, and is reported, if the candidate is really needed.
            with suppress(BisectError, Stopped, OSError):
                store, cache = self._workshop.store, self._workshop.cache
                absent = store.absent_bytes(candidate) * UNPACKED_PER_PACKED
                if 0 < absent * ROOM_FACTOR < min(cache.cap, shutil.disk_usage(cache.root).free):
                    store.download(candidate, stop)
