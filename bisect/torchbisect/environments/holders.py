"""Probes that take turns when the disk has no room for all their environments at once."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from torchbisect.core.errors import NoRoom, Stopped
from torchbisect.core.stopping import POLL_SECONDS

T = TypeVar("T")
# A probe with several steps may be waiting for an environment that it holds itself, so the wait must end.
LONGEST_WAIT_SECONDS = 300.0


class Holders:
    def __init__(self, stop: threading.Event) -> None:
        self._stop, self._retrying = stop, threading.Lock()
        self._present: set[ExitStack] = set()

    @contextmanager
    def admit(self, acquire: Callable[[ExitStack], T]) -> Iterator[T]:
        """Hold what `acquire` puts on the stack. If there is no room, try again as the other holders leave."""
        with ExitStack() as held:
            try:
                acquired = self._attempt(acquire, held)
            except NoRoom:
                with self._retrying:
                    acquired = self._retry(acquire, held)
            yield acquired

    def _retry(self, acquire: Callable[[ExitStack], T], held: ExitStack) -> T:
        while True:
            others = self._present.copy()
            try:
                return self._attempt(acquire, held)
            except NoRoom:
                if not (others and self._one_leaves(others)):
                    raise

    def _attempt(self, acquire: Callable[[ExitStack], T], held: ExitStack) -> T:
        with ExitStack() as attempt:
            self._present.add(held)
            attempt.callback(self._present.discard, held)
            acquired = acquire(attempt)
            held.push(attempt.pop_all())
            return acquired

    def _one_leaves(self, others: set[ExitStack]) -> bool:
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        while others <= self._present:
            if self._stop.wait(POLL_SECONDS):
                raise Stopped
            if time.monotonic() > deadline:
                return False
        return True
