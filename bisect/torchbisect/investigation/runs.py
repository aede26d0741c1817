"""One experiment's runs so far, judged and grouped by environment."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from torchbisect.catalog.release import nightly_day
from torchbisect.core.errors import Fault, Unavailable
from torchbisect.core.probe import Candidate, Run, Trace
from torchbisect.core.values import Result
from torchbisect.investigation.environments import Environments, environment_key
from torchbisect.investigation.events import Doing, Emit, Probed, Rejected, Tried, note
from torchbisect.investigation.experiment import Experiment
from torchbisect.investigation.points import Edge, Place, Point
from torchbisect.investigation.tester import Host, Tested, Trial
from torchbisect.judge.check import Check
from torchbisect.judge.checks.prints import Prints
from torchbisect.judge.judgement import AGAIN, BAD, OTHER_NUMBERS, Judgement, Signature
from torchbisect.judge.obstacles import obstacle
from torchbisect.judge.recognise import recognise
from torchbisect.judge.worded import Worded
from torchbisect.search import passes_needed
from torchbisect.verdict import Mark, Tally

LOOSE_DOUBT, CLAIM_DOUBT, SURPRISE_DOUBT = 0.03, 0.002, 0.0005
# After this many skips in a row, the passes that came before them no longer make a point good.
SKIPS_THAT_UNDO_A_PASS = 3
MIXED_SHARE = 0.15


@dataclass
class Sample:
    tested: Tested
    judgement: Judgement = AGAIN
    counted: bool = True
    """False for a run that was only judged together with a later one."""

    @property
    def run(self) -> Run:
        return self.tested.run


@dataclass
class Runs:
    """A stage asks this to run points until their results are settled. It reports each run as it ends."""

    experiment: Experiment
    failure_check: Check
    _host: Host
    _environments: Environments
    _emit: Emit
    min_runs: int | None = None
    is_said_to_be_flaky: bool = False
    signature: Signature | None = None
    """Until a run has fixed it, runs are judged by the check."""
    exact: Signature | None = None
    """Has the last word on failures that differ from the reproduced one only in their numbers."""
    _keys: dict[Candidate, str] = field(default_factory=dict)
    _samples: dict[str, list[Sample]] = field(default_factory=dict)
    _traces: dict[str, Sample] = field(default_factory=dict)
    _shown: dict[Place, Point] = field(default_factory=dict)
    _ruled_out: dict[Point, Judgement] = field(default_factory=dict)

    def adopt(self, signature: Signature) -> None:
        """Judge every run so far by `signature`."""
        self.signature = signature
        for samples in self._samples.values():
            for count in range(1, len(samples) + 1):
                self._judge(samples[:count])
        self.show(list(self._shown.values()))

    def exactly(self) -> "Runs":
        """The same runs, with only the very message counting as the failure where numbers identify it."""
        return replace(self, exact=self.signature and self.signature.exactly())

    def of(self, experiment: Experiment) -> "Runs":
        """For another experiment that may show the same failure."""
        return replace(self, experiment=experiment, _samples={}, _traces={}, _shown={}, _ruled_out={})

    def recognise(self, sample: Sample) -> Signature | Judgement:
        """What the check makes of a run, whatever signature has been adopted."""
        return recognise(
            self.failure_check, self.experiment.repro.script, sample.run, sample.tested.trial.seed
        )

    def overrule(self, sample: Sample, judgement: Judgement) -> None:
        sample.judgement = judgement
        self._emit(Probed(sample.tested, judgement))

    def unjudged(self, trial: Trial) -> Run:
        """A run that is not judged, and counts toward no point."""
        (tested,) = self._host.tester.test([trial])
        return tested.run

    def samples(self, candidate: Candidate) -> list[Sample]:
        """Candidates that come to the same files share their runs."""
        if not (key := self._keys.get(candidate)):
            key = self._keys[candidate] = environment_key(self._environments, candidate)
        return self._samples.setdefault(key, [])

    def run(
        self,
        candidates: Sequence[Candidate],
        then: Sequence[Point] = (),
        *,
        here: bool = False,
        cold: bool = False,
    ) -> None:
        """One more run of each. The wheels of `then` are fetched meanwhile."""
        asked: Counter[int] = Counter()
        trials, prefetch = [], []
        for candidate in candidates:
            samples = self.samples(candidate)
            trial = self._trial(candidate, len(samples) + asked[id(samples)], here=here)
            trials.append(replace(trial, cold=cold))
            asked[id(samples)] += 1
        for point in (each for each in then if each not in self._ruled_out):
            # Its choices may take metadata from the index, and a guess is not worth stopping for.
            with suppress(Fault, Unavailable):
                prefetch.append(point.choices[0])
        for tested in self._host.tester.test(trials, prefetch):
            self._add(tested)

    def observe(self, points: Sequence[Point], then: Sequence[Point] = (), *, here: bool = False) -> None:
        """One more result for each: past runs too close to call, and on to its next choice after a skip."""
        left = [(point, self.chosen(point)) for point in points if point not in self._ruled_out]
        while left:
            self.run([candidate for _, candidate in left], then, here=here)
            left = [
                (point, self.chosen(point))
                for point, candidate in dict(left).items()
                if self.state(point) is None or self.samples(candidate)[-1].judgement == AGAIN
            ]
        self.show(points)

    def settle(self, point: Point, doubt: float | None = None, then: Sequence[Point] = ()) -> Result:
        """Run until it fails or has passed often enough.

        Without `doubt`, one pass will do while the repro has always failed: a search checks it later.
        """
        while (state := self.state(point)) is None or (
            state == "good" and self._passes(point) < self._passes_needed(doubt)
        ):
            self.announce([point])
            missing = self._passes_needed(doubt) - self._passes(point) if state else 1
            self.observe([point] * min(missing, self.workers), then)
        self.show([point])
        return state

    def check(self, point: Point, expected: Result, then: Sequence[Point] = ()) -> Result:
        """Like `settle`, for a result that a claim rests on: neither one timeout nor a few lucky passes decide it."""
        state = self.settle(point, then=then)
        if state == "skip" and self.retry([point]):
            state = self.settle(point, then=then)
        if state == "good" and self.is_flaky:
            return self.settle(point, SURPRISE_DOUBT if expected == "bad" else CLAIM_DOUBT)
        return state

    def retry(self, points: Sequence[Point]) -> bool:
        """Run again what has run only once and met a limit, which a busy machine can cause. False if there is none."""
        again = [
            choice
            for point in points
            if self.is_unfinished(point)
            for choice in point.choices
            if len(samples := self.samples(choice)) == 1 and samples[0].judgement.is_unfinished
        ]
        for candidate in again:
            while not (samples := self.samples(candidate))[1:] or samples[-1].judgement == AGAIN:
                self.run([candidate])
        self.show(points)
        return bool(again)

    def holds_cold(self, edge: Edge) -> bool:
        """Whether both sides behave so without a warm start too, which could both hide a failure and cause one."""

        def is_unconfirmed(point: Point) -> bool:
            candidate, state = self.chosen(point), self.state(point)
            traced = self._traces.get(environment_key(self._environments, candidate))
            runs = (*self.samples(candidate), traced)
            return not any(each and not each.run.warm and self.shows(each, state) for each in runs)

        # A flaky failure may take several runs to come again.
        for _ in range(self._passes_needed(None)):
            if sides := list(filter(is_unconfirmed, (edge.bad, edge.good))):
                self.announce(sides)
                self.run([self.chosen(each) for each in sides], cold=True)
        return self.state(edge.good) == "good" and not any(map(is_unconfirmed, (edge.bad, edge.good)))

    def shows(self, sample: Sample, result: Result | None) -> bool:
        """Whether one run has this result, with other numbers counting as they do in a point's state."""
        return [each.result for each in self._judged([replace(sample, counted=True)])] == [result]

    def rule_out(self, point: Point, why: Judgement) -> None:
        """Make it a skip, whatever its runs show and even if there are none."""
        self._ruled_out[point] = why
        self.show([point])

    def is_unfinished(self, point: Point) -> bool:
        """Whether it is a skip only because its runs met a limit, so that nothing is known of its code."""
        return self.state(point) == "skip" and all(each.is_unfinished for each in self.judgements(point))

    def is_journalled(self, point: Point) -> bool:
        """Whether its next run would come from the journal."""
        return bool(self._from_journal(point))

    def recall(self, points: Sequence[Point], *, from_journal: bool = True) -> list[int]:
        """Take in what the journal has, and return the positions of the points that have results."""
        ran = [samples[0].tested.trial.candidate for samples in self._samples.values() if samples]
        journalled = self._host.journalled(self.experiment) if from_journal else ()
        met = {
            (source.package, source.commit or source.version)
            for candidate in (*journalled, *ran)
            for source in candidate.sources
        }
        # Resolving every point would take far longer than the search.
        likely = [
            at
            for at, point in enumerate(points)
            if (point.package, point.commit or point.label) in met or at in (0, len(points) - 1)
        ]
        for point in (points[at] for at in likely if from_journal):
            while tested := self._from_journal(point):
                self._add(tested)
        known = [at for at in likely if self.state(points[at])]
        self.show([points[at] for at in known])
        return known

    def traced(self, point: Point) -> Sample:
        """A run that records what it executes. It does not count in the search, as tracing changes timing."""
        self.trace_together([point])
        return self._traces[environment_key(self._environments, self.chosen(point))]

    def trace_together(self, points: Sequence[Point]) -> None:
        """Make their traced runs side by side."""
        left = {self.chosen(point) for point in points if not self.is_traced(point)}
        for attempt in range(2):
            trials = []
            for candidate in sorted(left, key=repr):
                failures = (each for each in self.samples(candidate) if each.judgement.result == "bad")
                seed = next((each.tested.trial.seed for each in failures), 0)
                trials.append(Trial(self.experiment, candidate, attempt, seed, trace=True))
            for tested in self._host.tester.test(trials) if trials else ():
                judgement = self.signature.judge([tested.run]) if self.signature else AGAIN
                key = environment_key(self._environments, tested.trial.candidate)
                self._traces[key] = Sample(tested, judgement)
                self._emit(Probed(tested, judgement))
                if not judgement.is_unfinished:
                    left.discard(tested.trial.candidate)

    def is_traced(self, point: Point) -> bool:
        return environment_key(self._environments, self.chosen(point)) in self._traces

    def trace(self, point: Point) -> Trace | None:
        """All that the point executes. None if the traced run met a limit, as its trace is then only a part."""
        sample = self.traced(point)
        return None if sample.judgement.is_unfinished else sample.run.trace

    def chosen(self, point: Point) -> Candidate:
        """The way of running `point` that counts, or that comes next."""
        usable = (choice for choice in point.choices if _state(self._judged(self.samples(choice))) != "skip")
        return next(usable, point.choices[-1])

    def judgements(self, point: Point) -> list[Judgement]:
        if why := self._ruled_out.get(point):
            return [why]
        return self._judged(self.samples(self.chosen(point)))

    def state(self, point: Point) -> Result | None:
        """Bad after one failure, good while it goes on passing, None before any run."""
        return _state(self.judgements(point))

    def failure(self, point: Point) -> Sample | None:
        """Its first run that showed the failure, or the failure with other numbers."""
        return next(
            (each for each in self.samples(self.chosen(point)) if each.judgement.result == "bad"), None
        )

    def why_skipped(self, point: Point) -> Judgement:
        if why := self._ruled_out.get(point):
            return why
        judged = (each for choice in point.choices for each in self._judged(self.samples(choice)))
        skips = [each for each in judged if each.result == "skip"]
        return next((each for each in skips if each.absent), skips[-1])

    def counts(self, edge: Edge) -> tuple[Tally, Tally]:
        def tally(point: Point) -> Tally:
            results = [each.result for each in self.judgements(point) if each.result != "skip"]
            return Tally(label=point.label, failures=results.count("bad"), runs=len(results))

        return tally(edge.bad), tally(edge.good)

    @property
    def is_flaky(self) -> bool:
        failures, runs = self.failure_rate()
        return failures < runs

    @property
    def looks_steady(self) -> bool:
        """Whether the failure is known by its message or its quoted output, and shows no sign of coming and going."""
        is_doubted = self.min_runs or self.is_said_to_be_flaky or self.is_flaky
        is_quoted = isinstance(self.signature, Prints) and self.signature.described
        return (isinstance(self.signature, Worded) or is_quoted) and not is_doubted

    @property
    def workers(self) -> int:
        return 1 if self.experiment.exclusive else self._host.workers

    def failure_rate(self, apart_from: Sequence[Point] = ()) -> tuple[int, int]:
        """Failures and runs in the environments that have failed."""
        left_out = {id(self.samples(self.chosen(point))) for point in apart_from}
        failures = runs = 0
        for samples in self._samples.values():
            results = [each.result for each in self._judged(samples)]
            if "bad" in results and id(samples) not in left_out:
                failures += results.count("bad")
                runs += results.count("bad") + results.count("good")
        return failures, runs

    def announce(self, points: Sequence[Point], steps_left: int | None = None) -> None:
        self._emit(
            Doing(note("running", names=list(dict.fromkeys(each.name for each in points))), steps_left)
        )

    def mark(self, point: Point) -> Mark:
        state = replace(self, exact=None).state(point) or "skip"
        return mark_of(point, self.why_skipped(point) if state == "skip" else Judgement(result=state))

    def show(self, points: Sequence[Point]) -> None:
        """List the wheels among these as versions that were tried."""
        for point in points:
            if (release := point.beside or point.release) and not point.commit and self.state(point):
                self._shown[point.place] = point
                # A late patch of an old series still stands before the next series. Only nightlies may go by date.
                by_date = (
                    release.nightly and self._environments.profiles[release.package].nightly_order == "date"
                )
                day = release.day.toordinal() if by_date and release.day else 0
                made = () if point in self._ruled_out else self.samples(self.chosen(point))
                runs = tuple(each.run for each in made)
                self._emit(Tried(point, self.mark(point), (day, release.number), self.signature, runs))

    def _from_journal(self, point: Point) -> Tested | None:
        candidate = self.chosen(point)
        trial = replace(self._trial(candidate, len(self.samples(candidate))), replay_only=True)
        return next(iter(self._host.tester.test([trial])), None)

    def _passes(self, point: Point) -> int:
        return sum(each.result == "good" for each in self.judgements(point))

    def _passes_needed(self, doubt: float | None) -> int:
        failures, runs = self.failure_rate()
        return (
            1 if doubt is None and failures == runs else passes_needed(failures, runs, doubt or LOOSE_DOUBT)
        )

    def _trial(self, candidate: Candidate, attempt: int, *, here: bool = False) -> Trial:
        fixed = self.signature.seed if self.signature else None
        return Trial(self.experiment, candidate, attempt, attempt if fixed is None else fixed, here=here)

    def _add(self, tested: Tested) -> Tested:
        if self.experiment.before and tested.run.step == 0:
            raise Rejected(note("before-failed", why=(obstacle(tested.run) or BAD).reason))
        samples = self.samples(tested.trial.candidate)
        samples.append(Sample(tested))
        self._judge(samples)
        return tested

    def _judge(self, samples: Sequence[Sample]) -> None:
        """Judge the last run, together with those before it that were too close to call."""
        first, last = len(samples) - 1, samples[-1]
        while first and samples[first - 1].judgement == AGAIN:
            first -= 1
        if self.signature:
            judgement = self.signature.judge([each.run for each in samples[first:]])
        else:
            found = self.recognise(last)
            judgement = BAD if isinstance(found, Signature) else found
        for sample in samples[first:]:
            sample.judgement, sample.counted = judgement, sample is last
            self._emit(Probed(sample.tested, judgement))

    def _judged(self, samples: Sequence[Sample]) -> list[Judgement]:
        return [
            self.exact.judge([each.run])
            if self.exact and each.judgement.code == OTHER_NUMBERS
            else each.judgement
            for each in samples
            if each.counted and each.judgement.result != "again"
        ]


def mark_of(point: Point, judgement: Judgement) -> Mark:
    package, version = (
        (point.beside.package, point.beside.version) if point.beside else (point.package, point.label)
    )
    return Mark(
        package=package,
        version=version,
        result="skip" if judgement.result == "again" else judgement.result,
        reason=judgement.reason,
        reason_code=judgement.code,
        nightly=nightly_day(version) is not None,
    )


def _state(judgements: Sequence[Judgement]) -> Result | None:
    if any(each.result == "bad" for each in judgements):
        return "bad"
    # Passes among runs that often fail in another way may be a flaky failure in other words.
    others = sum(each.code == "other-failure" for each in judgements)
    is_mixed = others > 1 and others >= len(judgements) * MIXED_SHARE
    if not is_mixed and any(each.result == "good" for each in judgements[-SKIPS_THAT_UNDO_A_PASS:]):
        return "good"
    return "skip" if judgements else None
