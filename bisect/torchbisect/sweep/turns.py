"""Many investigations that take turns, so that the runs which need one environment come together.

Each has a thread, as a stage waits for its runs in the middle of a search. Only one thread goes at a time.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from torchbisect.core.errors import Stopped
from torchbisect.core.probe import Candidate
from torchbisect.core.values import Device
from torchbisect.investigation.pipeline import Outside
from torchbisect.investigation.tester import Host, Tested, Tester, Trial

# Nobody goes on to the newest build while another has yet to reproduce, so that all get there together.
_STAGES = ("reading", "reproduce", "measuring", "newest", "releases")
PATIENCE = 4


@dataclass(eq=False)
class Lane:
    """One investigation, and the trials that it is waiting for."""

    seconds_left: float
    stage: str = "reading"
    turns: int = 0
    trials: Sequence[Trial] = ()
    results: list[Tested] = field(default_factory=list)
    error: Exception | None = None
    go: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))


class Turns:
    def __init__(self, outside: Outside, on_batch: Callable[[Candidate, int], None]) -> None:
        self._outside, self._on_batch = outside, on_batch
        self._paused = threading.Semaphore(0)
        self._lanes: list[Lane] = []

    def start(self, work: Callable[[Lane, Outside], None], seconds: float) -> None:
        """Run `work` until it first needs a run. Its runs may take `seconds` in all."""

        def run() -> None:
            try:
                work(lane, replace(self._outside, open_host=partial(self._host, lane)))
            finally:
                self._lanes.remove(lane)
                self._paused.release()

        self._lanes.append(lane := Lane(seconds))
        threading.Thread(target=run, daemon=True).start()
        self._paused.acquire()

    def finish(self) -> None:
        last: object = None
        while self._lanes:
            groups: dict[object, list[Lane]] = defaultdict(list)
            for lane in self._lanes:
                groups[_environment(lane)].append(lane)
            order = sorted(
                groups, key=lambda key: (key != last, min(map(_rank, groups[key])), -len(groups[key]))
            )
            device = groups[last := order[0]][0].trials[0].experiment.device
            host, batch = self._outside.open_host(device), groups[order.pop(0)]
            self._on_batch(batch[0].trials[0].candidate, len(batch))
            # Workers that this environment leaves idle start on the next.
            while (
                order
                and len(batch) < host.workers
                and groups[order[0]][0].trials[0].experiment.device == device
            ):
                batch += groups[order.pop(0)]
            self._run(host.tester, batch, [groups[key][0].trials[0].candidate for key in order[:2]])
            for lane in batch:
                lane.go.release()
                self._paused.acquire()

    def _run(self, tester: Tester, batch: Sequence[Lane], prefetch: Sequence[Candidate]) -> None:
        owners = {id(trial): lane for lane in batch for trial in lane.trials}
        try:
            for tested in tester.test([trial for lane in batch for trial in lane.trials], prefetch):
                owners.pop(id(tested.trial)).results.append(tested)
        except Exception as error:
            for lane in dict.fromkeys(owners.values()):
                lane.trials = [trial for trial in lane.trials if id(trial) in owners]
                if len(batch) == 1 or isinstance(error, Stopped):
                    lane.error = error
                else:
                    self._run(tester, [lane], ())  # Alone, to see whose fault it was.

    def _host(self, lane: Lane, device: Device) -> Host:
        host = self._outside.open_host(device)
        return replace(host, tester=_Waiting(lane, host.tester, self._paused), workers=1)


@dataclass(frozen=True)
class _Waiting:
    lane: Lane
    tester: Tester
    paused: threading.Semaphore

    def test(self, trials: Sequence[Trial], prefetch: Sequence[Candidate] = ()) -> Iterator[Tested]:
        lane = self.lane
        if all(trial.replay_only for trial in trials):
            yield from self.tester.test(trials)
            return
        if lane.seconds_left <= 0:
            raise Stopped
        lane.trials, lane.results, lane.error = trials, [], None
        lane.turns += 1
        self.paused.release()
        lane.go.acquire()
        lane.seconds_left -= sum(each.run.seconds for each in lane.results)
        yield from lane.results
        if lane.error:
            raise lane.error


def _environment(lane: Lane) -> object:
    trial = lane.trials[0]
    wheels = tuple((each.package, each.version) for each in trial.candidate.sources)
    return trial.experiment.device, trial.candidate.python, wheels


def _rank(lane: Lane) -> int:
    # One that goes through release after release in search of its failure must not hold up the rest.
    if lane.stage == "reproduce" and lane.turns > PATIENCE:
        return len(_STAGES)
    return _STAGES.index(lane.stage) if lane.stage in _STAGES else len(_STAGES)
