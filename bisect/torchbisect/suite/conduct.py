"""The order of a suite's steps, in one session. A budget may end it anywhere, and the journal resumes it."""

import math
import shlex
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from torchbisect.core.errors import BadInput, Fault
from torchbisect.core.masking import mask, masked
from torchbisect.investigation import pipeline
from torchbisect.investigation.events import Emit, Event, Interrupted, note
from torchbisect.investigation.pipeline import Outside
from torchbisect.investigation.stages.blame import PYTHON, VARIANT
from torchbisect.investigation.stages.hypotheses import Hypothesis, Request, hypotheses
from torchbisect.investigation.stages.locks import upgrades_of
from torchbisect.judge.check import Check
from torchbisect.options import Options, command_line
from torchbisect.render.summary import listed
from torchbisect.report.model import Repro
from torchbisect.session.session import Control, Session
from torchbisect.spec import Spec
from torchbisect.suite.causes import ROUNDS, TRIES_IN_A_GROUP, Explaining, Found, Search
from torchbisect.suite.model import Precision, SuiteVerdict, Unexplained
from torchbisect.suite.newer import constraint, on_newer, releases_from
from torchbisect.suite.reducing import reduce
from torchbisect.suite.running import SELECTION, Job, Results, Suite
from torchbisect.suite.sides import Sides, Watch, differing_versions, given_sides
from torchbisect.suite.survey import Survey, compare, confirm, groups, hang_limit
from torchbisect.verdict import ProbeRecord, Progress, Verdict

_DEPENDENT = "The upgrade breaks it, but only after other tests of its file, so it cannot be searched alone."
_UNCOMPARED = "It fails on the bad side, and has no result on the other to compare with."


def explain_suite(options: Options, control: Control, *, fetched: bool = False) -> SuiteVerdict:
    """`fetched` says that the checkout is a stranger's."""
    if not (options.project and options.cmd):
        raise BadInput(
            "A suite needs --project and --cmd: the checkout, and the command that runs pytest in it."
        )
    if options.good_lock and (options.good or options.bad):
        raise BadInput("Lock files give the versions, so --good and --bad cannot be used with them.")
    if not (options.good_lock or (options.good and options.bad)) or options.has_installed_end:
        raise BadInput(
            "A suite needs two sides: give releases with --good and --bad, or --good-lock and --bad-lock."
        )
    with ExitStack() as held:
        progress = _Progress(control)
        # Each spec has a command of its own, which the flag would replace.
        session = Session(
            options.but(cmd=None), replace(control, on_progress=progress.show), held, fetched=fetched
        )
        work = _Work(session, options, progress)
        spec = work.spec(f"BISECT_TESTS={SELECTION}")
        ended = session.conduct(spec, work.stages, "", command_line(["suite"], options)).verdict
        return masked(work.verdict(ended))


def _hypothesis(request: Request, outside: Outside, emit: Emit) -> Hypothesis:
    return hypotheses(
        request, outside.catalog, outside.environments, outside.hardware, outside.open_host, emit
    )[0]


@dataclass
class _Progress:
    """Shows the searches' runs as those of one long search."""

    control: Control
    earlier: tuple[ProbeRecord, ...] = ()

    def show(self, verdict: Verdict) -> None:
        if self.control.on_progress:
            self.control.on_progress(verdict.but(probes=self.earlier + verdict.probes))

    def say(self, text: str) -> None:
        if self.control.notify:
            self.control.notify(mask(text))
        self.show(Verdict(status="inconclusive", progress=Progress(stage="suite", doing=mask(text))))


@dataclass
class _Work:
    session: Session
    options: Options
    progress: _Progress
    facts: SuiteVerdict = field(default_factory=SuiteVerdict)
    survey: Survey = field(default_factory=Survey)
    explaining: Explaining | None = None

    def spec(self, variable: str) -> Spec:
        """The user's command, with the variable that tells the pytest plugin what to run."""
        return Spec(
            cmd=f"export {variable}; {self.options.cmd}", repro=Repro(script="", packages=("pytest",))
        )

    def spec_of(self, test: str) -> Spec:
        return self.spec(f"BISECT_TEST={shlex.quote(test)}")

    def stages(self, request: Request, outside: Outside, emit: Emit) -> None:
        hypothesis, say = _hypothesis(request, outside, emit), self.progress.say
        sides = given_sides(hypothesis, request, emit)
        good, bad = differing_versions(sides, hypothesis)
        self.facts = self.facts.but(good=good, bad=bad)
        suite = Suite(
            hypothesis.runs.experiment,
            outside.open_host(request.spec.runs_on),
            request.spec.seconds,
            lambda done, left: say(f"{done} tests have run, and {left} are left"),
        )
        say("Running the suite on the good side")
        (before,) = suite.run([Job(sides.good, 0)], prefetch=[sides.bad])
        if not self._has_run(before, "good"):
            return
        suite = suite.within(hang_limit(before))
        self.explaining = explaining = Explaining(
            self.survey,
            suite,
            self._searching(request, hypothesis, suite.limit + 2 * before.start_seconds),
            say,
            rounds=max(ROUNDS, self.options.runs or 0),
            by_release=self.options.until != "commits",
        )
        try:
            say(f"{len(before.passed)} of {before.count} tests pass. Running the suite on the bad side")
            (after,) = suite.run([Job(sides.bad, 0)])
            if not self._has_run(after, "bad"):
                return
            self.survey = explaining.survey = compare(before, after)
            if (self.survey.unrun or not self.survey.broken) and {*after.troubles} - {*before.troubles}:
                self.facts = self.facts.but(reason="On the bad side, the command fails outside any test.")
            say(f"{len(self.survey.broken)} tests fail only there. Running those again on both sides")
            confirm(self.survey, suite, sides)
            try:
                explaining.run()
            finally:
                # This takes no run, so the causes that were found have it even when the budget is spent.
                for each in explaining.found:
                    later = releases_from(each.cause.finding, hypothesis.candidates)
                    each.cause = each.cause.but(constraint=constraint(each.cause.finding, later, None))
            self._look_ahead(explaining, sides, hypothesis)
            for each in explaining.found:
                self._reduce(each, request, outside)
        except Fault as fault:
            if not explaining.found:
                raise
            emit(Interrupted(note("fault", why=str(fault))))

    def _has_run(self, results: Results, side: str) -> bool:
        troubles = [f"On the {side} side: {each}" for each in dict.fromkeys(results.troubles)]
        self.facts = self.facts.but(tests=max(self.facts.tests, results.count))
        if results.passed or (side == "bad" and results.count):
            self.facts = self.facts.but(notes=(*self.facts.notes, *troubles))
            return True
        why = [*results.troubles, *(f"The first failure is {each}" for each in results.failed.values())]
        why.append("All were skipped." if results.skipped else "pytest found none.")
        self.facts = self.facts.but(reason=f"No test passes on the {side} side. {why[0]}")
        return False

    def _searching(self, request: Request, hypothesis: Hypothesis, hang_seconds: float) -> Search:
        # Those who read a report have no lock files of ours, so its spec has the pins themselves.
        written = upgrades_of(hypothesis, request).written if request.locks else ()
        pins = {
            key: tuple(f"{name}=={version}" for name, version in side.items())
            for key, side in zip(("good_lock", "bad_lock"), written, strict=False)
        }

        def search(test: str, check: Check) -> tuple[Verdict, list[tuple[Precision, Sides]]]:
            spec, watch = self.spec_of(test).but(check=check), Watch()

            def stages(own: Request, outside: Outside, emit: Emit) -> None:
                def watching(event: Event) -> None:
                    watch(event)
                    emit(event)

                timed = own.spec.but(timeout=math.ceil(hang_seconds)) if check.awaits_a_hang else own.spec
                specs = [timed.but(**pins)]
                # With the whole suite's packages, its runs share the environments that exist already.
                options = request.options.but(only_range=True)
                pipeline.investigate(replace(request, specs=specs, options=options), outside, watching)

            verdict = self.session.conduct(spec, stages, f"--cmd={mask(spec.cmd or '')}").verdict
            self.progress.show(verdict)
            self.progress.earlier += verdict.probes
            if verdict.stopped_code == "fault":
                raise Fault(verdict.stopped)
            return verdict, [] if verdict.stopped else watch.narrowest(hypothesis)

        return search

    def _look_ahead(self, explaining: Explaining, sides: Sides, hypothesis: Hypothesis) -> None:
        candidates = hypothesis.candidates
        for found in explaining.found:
            later = releases_from(found.cause.finding, candidates)
            if later and not self.options.only_range:
                self.progress.say(
                    f"Running {len(found.broken)} tests on later releases of {later[0].package}"
                )
                newer = on_newer(found.broken, later, sides.bad, candidates, explaining.suite)
                found.cause = found.cause.but(
                    newer=newer, constraint=constraint(found.cause.finding, later, newer)
                )

    def _reduce(self, found: Found, request: Request, outside: Outside) -> None:
        if (package := found.cause.finding.package) in (PYTHON, VARIANT):
            return
        failures = {test: each.failure for test, each in found.broken.items() if each.failure.kind != "hangs"}
        for test, *_ in groups(failures)[:TRIES_IN_A_GROUP]:
            self.progress.say(f"Reducing {test} to a script that needs only {package}")
            alone = replace(request, specs=[request.spec.but(cmd=self.spec_of(test).cmd)])
            experiment = _hypothesis(alone, outside, lambda _: None).runs.experiment
            host, modules = (
                outside.open_host(experiment.device),
                outside.catalog.profiles[package].import_names,
            )
            if script := reduce(found, failures[test], experiment, modules, host):
                found.cause = found.cause.but(script=script)
                return

    def verdict(self, ended: Verdict) -> SuiteVerdict:
        """`ended` has the notes on the checkout, and says whether the work was cut short."""
        survey, explaining = self.survey, self.explaining
        if explaining:
            explaining.give_up("No cause had been confirmed for it when the work ended.")
        causes = [each.cause for each in explaining.found] if explaining else []
        unexplained = [
            *(explaining.unexplained if explaining else ()),
            *(
                Unexplained(tests=tuple(each), failure=str(failures[each[0]]), why=why)
                for failures, why in ((survey.uncompared, _UNCOMPARED), (survey.dependent, _DEPENDENT))
                for each in groups(failures)
            ),
        ]
        notes = [*self.facts.notes, *ended.notes]
        if survey.unrun:
            some = listed([*survey.unrun[:3], *["more"] * (len(survey.unrun) > 3)])
            notes.append(
                f"The bad side skips or lacks {len(survey.unrun)} of the tests that pass on the good one: {some}."
            )
        reason = self.facts.reason or ended.reason
        is_open = reason or unexplained or (ended.stopped and not causes)
        return self.facts.but(
            status="inconclusive" if is_open else "found" if causes else "not-reproduced",
            causes=tuple(sorted(causes, key=lambda each: -len(each.tests))),
            unexplained=tuple(sorted(unexplained, key=lambda each: -len(each.tests))),
            unrelated=tuple(survey.unrelated),
            flaky=tuple(sorted(survey.flaky)),
            reason=reason,
            stopped=ended.stopped,
            notes=tuple(notes),
            command=ended.command,
        )
