"""The downloads of one process: those that are needed go first, and their progress is reported."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from torchbisect.core.errors import Stopped
from torchbisect.environments.download import Transfer
from torchbisect.environments.uv import Locked
from torchbisect.verdict import Download

REPORT_SECONDS = 1.0
POLL_SECONDS = 0.05
# A paused guess holds a connection, and a lock that another process may be waiting for.
LONGEST_PAUSE_SECONDS = 30.0


class Traffic:
    def __init__(self) -> None:
        self.on_download: Callable[[Download], None] = lambda _: None
        self._lock = threading.Lock()
        self._waiters = 0
        self._needed: Counter[str] = Counter()
        self._transfers: dict[str, Transfer] = {}

    @contextmanager
    def transfer(self, wheel: Locked, stop: threading.Event, *, guess: bool) -> Iterator[Transfer]:
        """Follow one download. If it is given up, what it had received no longer counts."""
        transfer = Transfer(stop, partial(self.give_way, stop, wheel)) if guess else Transfer(stop)
        self._transfers[wheel.identity] = transfer
        try:
            yield transfer
        except BaseException:
            del self._transfers[wheel.identity]
            raise

    @contextmanager
    def priority(self, wheels: Sequence[Locked]) -> Iterator[None]:
        """Pause every guess meanwhile, except where it is fetching one of these wheels."""
        identities = Counter(wheel.identity for wheel in wheels)
        with self._lock:
            self._needed += identities
            self._waiters += 1
        try:
            yield
        finally:
            with self._lock:
                self._waiters -= 1
                self._needed -= identities

    def give_way(self, stop: threading.Event, wheel: Locked | None = None) -> None:
        """Block a guess for as long as something else has priority."""
        deadline = time.monotonic() + LONGEST_PAUSE_SECONDS
        while self._waiters and not (wheel and self._needed[wheel.identity]):
            if stop.wait(POLL_SECONDS) or time.monotonic() > deadline:
                stop.set()
                raise Stopped

    @contextmanager
    def reporting(self, name: str, wheels: Sequence[Locked]) -> Iterator[None]:
        """Report on these wheels, whoever is fetching them. There is no `done` if the block raises."""
        start, ended = time.monotonic(), threading.Event()
        size = sum(wheel.size or 0 for wheel in wheels) if all(wheel.size for wheel in wheels) else None

        def report(*, done: bool = False) -> None:
            transfers = filter(None, (self._transfers.get(wheel.identity) for wheel in wheels))
            received = size if done and size else sum(transfer.received for transfer in transfers)
            seconds = time.monotonic() - start
            self.on_download(Download(name=name, received=received, size=size, seconds=seconds, done=done))

        def keep_reporting() -> None:
            while not ended.wait(REPORT_SECONDS):
                report()

        report()
        reporter = threading.Thread(target=keep_reporting, daemon=True)
        reporter.start()
        try:
            yield
        finally:
            ended.set()
            reporter.join()
        report(done=True)
