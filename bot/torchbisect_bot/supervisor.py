"""Runs the engine while watching for signals, the job's time limit and `/bisect cancel`."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait

from rich.console import Console

from torchbisect.core.errors import BisectError
from torchbisect.engine import Control, Outcome
from torchbisect.render import progress_display
from torchbisect.verdict import Verdict
from torchbisect_bot import log

# A runner kills a step ten seconds after its first signal, and posting needs some of them.
SIGNAL_GRACE = 5.0
GRACE = 120.0
_ENGINE_THREAD = "torchbisect-engine"


class Supervisor:
    def __init__(self, signalled: threading.Event, deadline: float, entries: Sequence[str]) -> None:
        self._signalled, self._deadline, self._entries = signalled, deadline, list(entries)
        self._stop = threading.Event()
        self._why: str | None = None
        self._stopped_at = 0.0
        self.latest: Verdict | None = None

    @property
    def entries(self) -> tuple[str, ...]:
        """The journal lines that it was given, and those of the runs that have ended since."""
        return tuple(dict.fromkeys(self._entries[:]))

    def stop(self, why: str) -> None:
        if not self._why:
            self._why, self._stopped_at = why, time.monotonic()
            self._stop.set()

    def run(self, work: Callable[[Control], Outcome], tick: Callable[[], None], every: float) -> Outcome:
        """`tick` may talk to GitHub, on a thread of its own so that a slow answer delays nothing."""
        result: Future[Outcome] = Future()
        over = threading.Event()

        def ticking() -> None:
            while not over.wait(every):
                try:
                    tick()
                except BisectError as fault:
                    log.say(f"Progress was not updated: {fault}")

        threading.Thread(target=self._work, args=(work, result), name=_ENGINE_THREAD, daemon=True).start()
        threading.Thread(target=ticking, daemon=True).start()
        try:
            while not wait([result], timeout=0.1).done:
                if self._out_of_patience():
                    so_far = self.latest or Verdict(status="inconclusive")
                    verdict = so_far.but(progress=None, stopped=self._why)
                    return Outcome(verdict=verdict, entries=self.entries, runs=())
        finally:
            over.set()
        outcome = result.result()
        if self._why and outcome.verdict.stopped:
            verdict = outcome.verdict.but(stopped=self._why)
            return Outcome(verdict=verdict, entries=outcome.entries, runs=outcome.runs)
        return outcome

    def _out_of_patience(self) -> bool:
        if self._signalled.is_set():
            self.stop("The job was cancelled or ran out of time.")
        if time.monotonic() > self._deadline:
            self.stop("The job's time limit was reached.")
        grace = SIGNAL_GRACE if self._signalled.is_set() else GRACE
        return bool(self._why) and time.monotonic() - self._stopped_at > grace

    def _work(self, work: Callable[[Control], Outcome], result: Future[Outcome]) -> None:
        try:
            # Some runners give a step a terminal, and a spinner would fill their log.
            with progress_display(Console(stderr=True, force_terminal=False)) as show:

                def on_progress(verdict: Verdict) -> None:
                    self.latest = verdict
                    show(verdict)

                control = Control(
                    stop=self._stop,
                    on_progress=on_progress,
                    notify=log.say,
                    entries=self.entries,
                    on_entry=self._entries.append,
                )
                outcome = work(control)
                show(outcome.verdict)
            result.set_result(outcome)
        except BaseException as problem:
            result.set_exception(problem)


def let_engine_finish() -> None:
    """An engine that was too slow to wait for may still be removing its containers."""
    for thread in threading.enumerate():
        if thread.name == _ENGINE_THREAD:
            thread.join(30)
