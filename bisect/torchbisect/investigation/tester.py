"""The one way in which stages get runs: from the journal where it has them, else from a runner.

So running the stages over a journal with a runner that refuses gives the verdict for that journal, and
resuming, a spent budget and SIGTERM need no code of their own.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from torchbisect.cache.journal import FORMAT, Journal, JournalEntry
from torchbisect.core.errors import Unavailable
from torchbisect.core.probe import Candidate, Probe, Run
from torchbisect.core.values import Hardware, digest
from torchbisect.investigation.environments import Environments, environment_key
from torchbisect.investigation.experiment import Experiment
from torchbisect.judge.obstacles import is_setup_fault
from torchbisect.options import Options
from torchbisect.runners import Runner


@dataclass(frozen=True)
class Trial:
    """A script, its data and a candidate."""

    experiment: Experiment
    candidate: Candidate
    attempt: int
    seed: int
    trace: bool = False
    cold: bool = False
    here: bool = False
    """A journalled run from other hardware will not do."""
    replay_only: bool = False
    """Wanted only if the journal has it."""

    @property
    def probe(self) -> Probe:
        return self.experiment.probe(
            self.candidate, self.attempt, self.seed, trace=self.trace, cold=self.cold
        )


@dataclass(frozen=True, eq=False)
class Tested:
    """What happened in a trial. What it means is for the judge, whose signature may come from a later run."""

    trial: Trial
    run: Run
    ran_here: bool = True
    entry: JournalEntry | None = None


class Tester(Protocol):
    def test(self, trials: Sequence[Trial], prefetch: Sequence[Candidate] = ()) -> Iterator[Tested]:
        """Each trial's run, as it ends. `prefetch` may be wanted next, likeliest first."""


@dataclass(frozen=True)
class Host:
    """Where the trials run."""

    tester: Tester
    hardware: Hardware
    sandbox: str
    workers: int = 1
    journalled: Callable[[Experiment], set[Candidate]] = lambda _: set()
    shell: Callable[[Probe, Sequence[str]], int] | None = None
    """Opens a shell in place of a probe, with these downloads. Only this machine can."""


@dataclass(frozen=True)
class JournalTester:
    runner: Runner
    environments: Environments
    journal: Callable[[Experiment], Journal]
    options: Options
    stop: threading.Event
    _downloaded: set[tuple[str, str]] = field(default_factory=set)
    """What runs were given in this search. A branch of a model may have moved since the journal was written."""

    def test(self, trials: Sequence[Trial], prefetch: Sequence[Candidate] = ()) -> Iterator[Tested]:
        wanted = []
        for trial in trials:
            try:
                self.environments.plan(trial.candidate)
            except Unavailable as error:
                if not trial.replay_only:
                    last = len(trial.probe.steps) - 1
                    yield Tested(
                        trial, Run(ending="unavailable", detail=str(error), exit_code=None, step=last)
                    )
                continue
            if entry := self._replay(trial):
                yield Tested(trial, entry.run, entry.machine == digest(self.runner.machine), entry)
            elif not trial.replay_only:
                wanted.append(trial)
        if wanted:
            self.runner.prefetch(prefetch)
            for position, run in self.runner.run([trial.probe for trial in wanted]):
                self._downloaded.update(run.downloaded)
                yield Tested(wanted[position], run, entry=self._write(wanted[position], run))

    def _key(self, probe: Probe) -> str:
        steps = [
            (environment_key(self.environments, step.candidate), step.command, step.variables)
            for step in probe.steps
        ]
        settings = self.environments.identity(probe.steps[-1].candidate)
        return digest(
            probe.but(steps=(), timeout=0), steps, self.runner.sandbox, self.options.memory, *settings
        )

    def _replay(self, trial: Trial) -> JournalEntry | None:
        probe = trial.probe
        entry = self.journal(trial.experiment).find(
            self._key(probe),
            digest(self.runner.machine),
            probe.timeout,
            anywhere=not trial.here and not probe.exclusive,
        )
        if not entry or (entry.run.lean and self.options.full_install):
            return None
        # Traces from older releases lack what the checks of a commit now go by.
        is_partial = (trace := entry.run.trace) and trace.errors is None
        # The user may have mended it since. Once nothing may run, though, the old result is all there is.
        mendable = (
            entry.run.step < len(probe.steps) - 1
            or entry.run.ending == "unavailable"
            or is_setup_fault(entry.run, trial.experiment.stated)
        )
        is_current = len(self._downloaded.intersection(entry.run.downloaded)) == len(entry.run.downloads)
        return None if (mendable or is_partial or not is_current) and not self.stop.is_set() else entry

    def _write(self, trial: Trial, run: Run) -> JournalEntry | None:
        # An installed environment may be rebuilt at any time, so its runs are never replayed.
        if trial.candidate.installed or run.ending == "disk" or "No space left on device" in run.stderr:
            return None
        entry = JournalEntry(
            format=FORMAT,
            key=self._key(trial.probe),
            machine=digest(self.runner.machine),
            candidate=trial.candidate,
            timeout=trial.experiment.timeout,
            run=run,
        )
        self.journal(trial.experiment).append(entry)
        return entry
