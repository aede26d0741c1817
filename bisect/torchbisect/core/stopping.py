"""Waiting for work that cannot itself be interrupted."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from torchbisect.core.errors import Stopped

T = TypeVar("T")
POLL_SECONDS = 0.1


def unless_stopped(stop: threading.Event, work: Callable[[], T]) -> T:
    """The result of `work`, or `Stopped` as soon as `stop` is set.

    The work is then left to end by itself on a daemon thread, so it must write nothing that is kept.
    """
    if stop.is_set():
        raise Stopped
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not wait([result], POLL_SECONDS).done:
        if stop.is_set():
            raise Stopped
    return result.result()
