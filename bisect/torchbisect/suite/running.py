"""Many tests run in an environment, in as many processes as it takes for each to get a result."""

import hashlib
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from torchbisect.core.probe import Candidate, Run
from torchbisect.core.values import Value
from torchbisect.investigation.experiment import Experiment
from torchbisect.investigation.tester import Host, Trial
from torchbisect.judge.obstacles import obstacle
from torchbisect.suite.failures import Failure

SELECTION = ".torchbisect/tests.json"
# A process hands over to the next after this long, so that a run that is stopped loses little.
SLICE_SECONDS = 120.0


class Selection(Value):
    """What `sandbox/inside/pytest_outcomes.py` runs. Tests and files are given by `key`."""

    only: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    done: tuple[str, ...] = ()
    shard: int = 0
    shards: int = 1
    limit: float
    """Seconds after which one test has hung."""
    seconds: float = SLICE_SECONDS


def key(name: str) -> str:
    return hashlib.sha256(name.encode("utf-8", "replace")).hexdigest()[:12]


def file_of(test: str) -> str:
    return test.partition("::")[0]


@dataclass
class Results:
    """Of one run of many tests."""

    passed: set[str] = field(default_factory=set)
    skipped: set[str] = field(default_factory=set)
    failed: dict[str, Failure] = field(default_factory=dict)
    """By test, or by the class, file or folder that could not be collected. pytest's start has the empty id."""
    seconds: dict[str, float] = field(default_factory=dict)
    start_seconds: float = 0.0
    """The longest that a process took beyond its tests."""
    troubles: list[str] = field(default_factory=list)
    """What went wrong outside any test."""

    def failure(self, test: str) -> Failure | None:
        if test in self.failed or test in self.passed or test in self.skipped:
            return self.failed.get(test)
        holders = [test[: found.start()] for found in re.finditer("::|/", test.partition("[")[0])]
        return next((self.failed[each] for each in (*holders[::-1], "") if each in self.failed), None)

    def passes(self, test: str) -> bool:
        return test in self.passed and test not in self.failed

    @property
    def count(self) -> int:
        return len(self.passed | self.skipped | self.failed.keys())


@dataclass(frozen=True)
class Job:
    candidate: Candidate
    attempt: int
    """It is also the seed."""
    tests: Collection[str] = ()
    """With none, the whole suite."""
    with_neighbours: bool = False
    """The other tests of their files run too."""


@dataclass
class _Shard:
    job: Job
    results: Results
    selection: Selection
    done: set[str] = field(default_factory=set)
    left: int | None = None
    """Tests that have yet to run, once that is known."""

    def take(self, run: Run) -> bool:
        """Record a process's results, and say whether another is needed."""
        results, before = self.results, len(self.done)
        ended = [each.count for each in run.tests if each.state == "ended"]
        self.left = sum(each.count for each in run.tests if each.state == "collected")
        has_run = False
        for each in run.tests:
            if each.state in ("collected", "ended"):
                continue
            is_shared = not self.left or "::" not in each.id
            if each.state == "started":
                # The limit of the whole process may have come just as this test began.
                if run.ending == "timeout" and has_run:
                    continue
                results.failed[each.id] = Failure.ending(run, is_shared=is_shared)
            elif each.state == "failed":
                results.failed.setdefault(each.id, Failure("raises", each.raised, is_shared=is_shared))
            elif each.state != "finished":
                (results.passed if each.state == "passed" else results.skipped).add(each.id)
            if "::" in each.id:
                results.seconds[each.id], has_run = each.seconds, True
            self.done.add(each.id)
        results.start_seconds = max(
            results.start_seconds, (run.seconds - sum(each.seconds for each in run.tests)) * bool(ended)
        )
        self.left = sum(ended) if ended else self.left
        is_cut = any(ended) or any(each.state == "started" for each in run.tests)
        if run.ending == "exit" and run.detail:
            results.troubles.append(run.detail)
        if is_cut and len(self.done) > before and "" not in self.done:
            return True
        if not run.tests and (run.raised or run.signal):
            results.failed[""] = Failure.ending(run, is_shared=True)
        elif "" not in self.done and (is_cut or not ended or run.exit_code != 0):
            why = obstacle(run)
            when = "After its last test" if ended and not is_cut else "pytest did not get to its end"
            results.troubles.append(f"{when}: {why.reason if why else 'the command ran no pytest'}.")
        return False


@dataclass(frozen=True)
class Suite:
    experiment: Experiment
    """It runs the user's command with the plugin's variable set."""
    host: Host
    limit: float
    on_progress: Callable[[int, int], None] = lambda done, left: None

    def within(self, limit: float) -> "Suite":
        return replace(self, limit=min(self.limit, limit))

    def run(self, jobs: Sequence[Job], prefetch: Sequence[Candidate] = ()) -> list[Results]:
        """Each job's files are dealt out among the workers that the other jobs leave."""
        results, shards = [Results() for _ in jobs], list[_Shard]()
        for job, own in zip(jobs, results, strict=True):
            only, files = (tuple(sorted({*map(key, each)})) for each in (job.tests, map(file_of, job.tests)))
            count = max(1, min(self.host.workers // len(jobs), len(files) or self.host.workers))
            selection = Selection(
                only=() if job.with_neighbours else only, files=files, shards=count, limit=self.limit
            )
            shards += [_Shard(job, own, selection.but(shard=each)) for each in range(count)]
        while shards:
            trials = [self._trial(each) for each in shards]
            waiting, shards = dict(zip(map(id, trials), shards, strict=True)), []
            for tested in self.host.tester.test(trials, prefetch):
                if (shard := waiting[id(tested.trial)]).take(tested.run):
                    shards.append(shard)
            if shards:
                self.on_progress(sum(each.count for each in results), sum(each.left or 0 for each in shards))
        return results

    def _trial(self, shard: _Shard) -> Trial:
        done = (each for each in shard.done if each == file_of(each) or file_of(each) not in shard.done)
        selection = shard.selection.but(done=tuple(sorted(map(key, done))))
        experiment = self.experiment.but(
            extra_files=self.experiment.extra_files | {SELECTION: selection.model_dump_json()},
            # The plugin ends a test that hangs, so this is only for a command that hangs outside pytest.
            timeout=self.experiment.timeout + SLICE_SECONDS + self.limit,
        )
        return Trial(experiment, shard.job.candidate, shard.job.attempt, shard.job.attempt, here=True)
