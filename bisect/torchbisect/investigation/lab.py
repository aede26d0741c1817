"""Runs of one experiment: from the journal where it has them, else from the runner, and then judged.

Everything that the stages learn comes through here. So running them over a journal with a runner that
refuses gives the verdict for that journal: resuming, a spent budget and SIGTERM need no code of their own.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from torchbisect.environments.plan import Planner
from torchbisect.errors import BadInput, Unavailable
from torchbisect.investigation.experiment import Experiment
from torchbisect.journal import FORMAT, Entry, Journal
from torchbisect.judge.judgement import AGAIN, Judgement, Signature, skip
from torchbisect.judge.obstacles import obstacle
from torchbisect.probe import Candidate, Probe, Run
from torchbisect.runners import Runner
from torchbisect.values import digest
from torchbisect.verdict import ONLY_TRACED


@dataclass
class Trial:
    """One run in this investigation. Its judgement is revised while the signature takes shape."""

    candidate: Candidate
    run: Run
    seed: int
    entry: Entry | None
    judgement: Judgement = AGAIN
    counted: bool = True
    """False for a run that was only judged together with a later one."""


@dataclass
class Lab:
    experiment: Experiment
    planner: Planner
    runner: Runner
    journal: Journal
    record: Callable[[Trial], None]
    signature: Signature | None = None
    _trials: dict[str, list[Trial]] = field(default_factory=dict)

    def trials(self, candidate: Candidate) -> list[Trial]:
        """Candidates that resolve to the same files share their runs."""
        return self._trials.setdefault(self._environment(candidate), [])

    def judgements(self, candidate: Candidate) -> list[Judgement]:
        return [
            trial.judgement for trial in self.trials(candidate) if trial.counted and trial.judgement != AGAIN
        ]

    def all_trials(self) -> list[list[Trial]]:
        return list(self._trials.values())

    def run(self, candidates: Sequence[Candidate], *, here: bool = False) -> list[Trial]:
        """One more run of each. With `here`, a journalled run from other hardware will not do."""
        asked: Counter[str] = Counter()
        probes = []
        for candidate in candidates:
            environment = self._environment(candidate)
            probes.append(self._probe(candidate, len(self.trials(candidate)) + asked[environment]))
            asked[environment] += 1
        return self._obtain(probes, here=here, keep=True)

    def observe(self, candidates: Sequence[Candidate], *, here: bool = False) -> None:
        """One more judgement of each, which takes several runs where the judge asks for them."""
        while candidates:
            trials = self.run(candidates, here=here)
            candidates = [
                trial.candidate for trial in trials if self.trials(trial.candidate)[-1].judgement == AGAIN
            ]

    def recall(self, candidate: Candidate) -> None:
        """Take in what the journal already has, so that a search starts from all that is known."""
        while self._journalled(self._probe(candidate, len(self.trials(candidate))), here=False):
            self.run([candidate])

    def ran_here(self, candidate: Candidate) -> bool:
        return any(
            not trial.entry or trial.entry.machine == self._machine for trial in self.trials(candidate)
        )

    def traced(self, candidate: Candidate) -> Trial:
        """A run that records what it executes. It is no evidence for the search, as tracing changes timing."""
        seed = next((trial.seed for trial in self.trials(candidate) if trial.judgement.result == "bad"), 0)
        probe = self.experiment.probe(candidate, 0, seed, trace=True)
        return self._obtain([probe], here=False, keep=False)[0]

    def adopt(self, signature: Signature) -> None:
        """Judge every run so far by `signature`."""
        self.signature = signature
        for trials in self._trials.values():
            for count in range(1, len(trials) + 1):
                self._judge(trials[:count])

    @property
    def _machine(self) -> str:
        return digest(self.runner.machine)

    def _environment(self, candidate: Candidate) -> str:
        try:
            return self.planner.plan(candidate).key
        except Unavailable:
            return digest(candidate)

    def _probe(self, candidate: Candidate, attempt: int) -> Probe:
        fixed = self.signature.seed if self.signature else None
        return self.experiment.probe(candidate, attempt, attempt if fixed is None else fixed)

    def _key(self, probe: Probe) -> str:
        steps = [(self._environment(step.candidate), step.command, step.variables) for step in probe.steps]
        memory = self.planner.catalog.options.memory
        return digest(probe.but(steps=(), timeout=0), steps, self.runner.sandbox, memory)

    def _journalled(self, probe: Probe, *, here: bool) -> Entry | None:
        anywhere = not here and not probe.exclusive
        return self.journal.find(self._key(probe), self._machine, probe.timeout, anywhere=anywhere)

    def _obtain(self, probes: Sequence[Probe], *, here: bool, keep: bool) -> list[Trial]:
        trials: dict[int, Trial] = {}
        wanted = []
        for index, probe in enumerate(probes):
            try:
                self.planner.plan(probe.steps[-1].candidate)
            except Unavailable as error:
                run = Run(ending="unavailable", detail=str(error), exit_code=None, step=len(probe.steps) - 1)
                trials[index] = self._take(probe, run, None, keep)
                continue
            if entry := self._journalled(probe, here=here):
                trials[index] = self._take(probe, entry.run, entry, keep)
            else:
                wanted.append(index)
        if wanted:
            for position, run in self.runner.run([probes[index] for index in wanted]):
                probe = probes[wanted[position]]
                trials[wanted[position]] = self._take(probe, run, self._write(probe, run), keep)
        return [trials[index] for index in range(len(probes))]

    def _write(self, probe: Probe, run: Run) -> Entry | None:
        candidate = probe.steps[-1].candidate
        # A full disk, a dead device or a wheel that is not served may all be over by the next try.
        passing = run.ending in ("disk", "device") or "No space left on device" in run.stderr
        if passing or (run.ending == "unavailable" and not self.planner.plan(candidate).changes):
            return None
        entry = Entry(
            format=FORMAT,
            key=self._key(probe),
            machine=self._machine,
            candidate=candidate,
            timeout=probe.timeout,
            run=run,
        )
        self.journal.append(entry)
        return entry

    def _take(self, probe: Probe, run: Run, entry: Entry | None, keep: bool) -> Trial:
        if run.step < len(probe.steps) - 1:
            why = obstacle(run)
            raise BadInput(f"The script given to --before did not run: {why.reason if why else 'it failed'}.")
        trial = Trial(probe.steps[-1].candidate, run, probe.seed, entry)
        if keep:
            self.trials(trial.candidate).append(trial)
            self._judge(self.trials(trial.candidate))
        elif self.signature:
            trial.judgement = (
                self.signature.judge([run]) if not self.experiment.exclusive else skip(ONLY_TRACED)
            )
        self.record(trial)
        return trial

    def _judge(self, trials: Sequence[Trial]) -> None:
        """Judge the last trial, together with those before it that were too close to call."""
        if not self.signature:
            return
        first = len(trials) - 1
        while first and trials[first - 1].judgement == AGAIN:
            first -= 1
        judgement = self.signature.judge([trial.run for trial in trials[first:]])
        for trial in trials[first:]:
            trial.judgement, trial.counted = judgement, trial is trials[-1]
