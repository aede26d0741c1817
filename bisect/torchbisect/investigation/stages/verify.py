"""Does the repro fail without a change and pass with it? The cheapest provider that can carry it decides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path

from torchbisect.catalog.release import Release
from torchbisect.core.errors import Unavailable
from torchbisect.core.probe import Candidate, Symbol
from torchbisect.history.changes import Proposal, pull_request_in
from torchbisect.investigation.axes import confirm
from torchbisect.investigation.axes.commits import CommitRange
from torchbisect.investigation.axes.functions import by_function, changed_by
from torchbisect.investigation.axes.grafts import NEWER, OLDER, Grafts
from torchbisect.investigation.environments import Environments
from torchbisect.investigation.events import Emit, Entered, Note, Suggested, note
from torchbisect.investigation.locate import affords, released_before
from torchbisect.investigation.points import Edge, Point, fixed_point
from torchbisect.investigation.runs import Runs
from torchbisect.investigation.stages.find_commit import CommitSearch
from torchbisect.investigation.stages.hypotheses import Hypothesis
from torchbisect.investigation.work import why_no_work
from torchbisect.judge.checks.prints import Prints
from torchbisect.options import Compile
from torchbisect.pycode.functions import compare

NIGHTLY_GAP = timedelta(days=7)
_UNCARRIED = ("fix-uncarried", "fix-undecided", "fix-beyond-grafts", "fix-needs-build")


@dataclass(frozen=True)
class Answer:
    fixes: bool | None
    why: Note
    is_weak: bool = False
    """Another commit would explain the run just as well, so any other answer goes first, and alone it is no answer."""


@dataclass(frozen=True)
class Verification:
    hypothesis: Hypothesis
    fix: str | Path
    emit: Emit

    @property
    def environments(self) -> Environments:
        return self.hypothesis.candidates.environments

    @property
    def runs(self) -> Runs:
        return self.hypothesis.runs

    @property
    def package(self) -> str:
        return self.hypothesis.subject.package

    @cached_property
    def proposal(self) -> Proposal:
        return self.environments.proposal(self.package, self.fix)

    @cached_property
    def releases(self) -> list[Release]:
        """The wheels nearest to the change's base. On a release's branch, only that release's will do."""
        candidates, history = self.hypothesis.candidates, self.environments.history(self.package)
        base = self.proposal.base
        fork, day = history.merge_base(base, history.tip) or base, history.day(base)
        earlier = released_before(candidates, candidates.series(self.package), fork)
        later = candidates.releases(self.package)[len(earlier) :]
        if fork != base and later:
            line = [each for each in later if each.number.release[:2] == later[0].number.release[:2]]
            return [each for each in line if each.day and each.day <= day][-1:] or line[:1]
        nightlies = candidates.nightlies(self.package, (day - NIGHTLY_GAP, day + NIGHTLY_GAP))
        nearest = [each for each in nightlies if each.day and each.day > day][:1] or nightlies[-1:]
        return [*nearest, *earlier[-1:], *later[:1]]

    def without_it(self) -> Iterator[Point]:
        """Where the failure may show if the reported version does not show it, or there is none."""
        wheels = [self._choices(each)[0] for each in self.releases]
        for wheel in wheels:
            commits = self._range(wheel, wheel)
            yield _first(commits.overlay(self.proposal.base, [wheel]))
            yield (
                commits.undone(self.proposal.commit)[0]
                if self._holds(wheel)
                else fixed_point(wheel, self.package)
            )

    def answer(self, bad: Point, compiles: Compile) -> Answer:
        self.emit(Entered("verify"))
        if not self.releases:
            return Answer(None, note("no-wheel", name=self.package))
        entry = self._range(*[self._choices(self.releases[0])[0]] * 2).entries[0]
        if not (entry.python or entry.native):
            return (
                Answer(None, note("fix-only-pins"))
                if entry.pin
                else Answer(False, note("fix-changes-nothing"))
            )
        found = self._natively(bad, compiles) if entry.native else None
        found = found or self._in_python(bad)
        if found.fixes is None and found.why.code in _UNCARRIED:
            found = self._by_another_commit(compiles) or found
        if found.fixes is None and entry.native and compiles == "all":
            return self._by_building() or found
        if found.fixes is None and entry.native:
            self.emit(Suggested("--compile=all"))
        return found

    def between_ends(self, bad: Point, good: Point) -> Answer:
        """Two whole environments, of which one is installed."""
        self.emit(Entered("verify"))
        how = note("carried-installed", without=bad.name, within=good.name)
        return self._between(bad, good, how, is_exact=True) or Answer(None, note("noisy"))

    def _in_python(self, bad: Point) -> Answer:
        answers, base, commit = [], self.proposal.base, self.proposal.commit
        for wheel in self._wheels():
            commits, name = self._range(wheel, wheel), f"{self.package} {wheel.version(self.package)}"
            without, with_ = (_first(commits.overlay(each, [wheel])) for each in (base, commit))
            found = self._between(without, with_, note("carried-whole", name=name), is_exact=True)
            holds, gap = self._holds(wheel), self._native_gap(wheel)
            # The change may rely on native code that has landed since the wheel was built.
            if found and found.fixes is False and gap:
                found = replace(found, is_weak=found.is_weak or not holds)
            elif found:
                found = replace(found, is_weak=False)
            if found and not found.is_weak:
                return found
            patched = commits.undone(commit) if holds else commits.applied(commit)
            how = note("carried-undone", name=name) if holds else note("carried-applied", name=name)
            found = found or self._between(*patched, how)
            # Leaving out a part that conflicts is fair, but not one that was put in and breaks the repro.
            changed = patched[not holds]
            conflicts = not found and self.runs.settle(changed) == "skip"
            if (
                conflicts
                and self.runs.why_skipped(changed).code == "unavailable"
                and (symbols := self._changed_and_run(bad, commits))
            ):
                functions = by_function(commits, symbols, ())
                without, with_ = (functions.overlay(each, [wheel]) for each in (base, commit))
                found = self._between(without, with_, note("carried-functions", name=name))
                # What it adds elsewhere may be the fix.
                found = found if found and found.fixes else None
            if found:
                is_weak = found.fixes is False and (holds or gap)
                answers.append(replace(found, is_weak=found.is_weak or is_weak))
        return _together(answers)

    def _natively(self, bad: Point, compiles: Compile) -> Answer | None:
        """None if the repro runs nothing of the native half, so that the Python half is all that counts."""
        if compiles == "none" or not self.environments.profiles[self.package].graft:
            return Answer(None, note("fix-needs-build"))
        wheels = list(self._wheels())
        lacking, holding = ([each for each in wheels if self._holds(each) == held] for held in (False, True))
        failing = [each for each in lacking if self.runs.state(fixed_point(each, self.package)) == "bad"]
        commits = self._range((failing or lacking or holding)[0], (holding or failing or lacking)[0])
        try:
            suspect, beyond = (grafts := Grafts(commits, self.runs, self.emit)).whole(
                entry := commits.entries[0]
            )
        except Unavailable as error:
            return Answer(None, note("grafts-impossible", why=str(error)))
        if beyond or (suspect and entry.python and self._changed_and_run(bad, commits)):
            return Answer(
                None, note("fix-beyond-grafts", paths=beyond) if beyond else note("fix-needs-build")
            )
        if not suspect:
            return None if entry.python else Answer(False, note("fix-never-runs"))
        answers = []
        for side, wheel in zip((OLDER, NEWER), commits.wheels, strict=True):
            state = self.runs.settle(point := fixed_point(wheel, self.package))
            how = note("carried-graft", name=point.name)
            fails, unneeded = note("fix-fails", how=how), note("fix-unneeded", how=how)
            if self._holds(wheel) != (side == NEWER) or state == "skip":
                continue
            if state != commits.states[side]:
                answers.append(Answer(False, fails if side == NEWER else unneeded, True))
            elif flip := grafts.flip(side, suspect, every_way=side == OLDER):
                answers.append(self._checked(flip.edge, how))
            elif flip is False:
                is_weak = side == NEWER or self._native_gap(wheel)
                answers.append(Answer(False, fails if side == OLDER else unneeded, is_weak))
        for fault in grafts.faults.values():
            self.emit(fault)
        return _together(answers)

    def _by_another_commit(self, compiles: Compile) -> Answer | None:
        """A change that has landed and cannot be carried is no fix if the result turns at some other commit."""
        sides = {
            (self._holds(each), self.runs.settle(point := fixed_point(each, self.package))): point
            for each in self._wheels()
        }
        if not (before := sides.get((False, "bad"))) or not (after := sides.get((True, "good"))):
            return None
        self.emit(Entered("commits"))
        edge = Edge("fixed", before, after)
        search = CommitSearch(
            self.runs, self.environments, "none" if compiles == "none" else "files", self.emit
        )
        if not (commit := search.proved_commit(edge)):
            return None
        history, proposal = self.environments.history(self.package), self.proposal
        own = history.is_ancestor(commit, proposal.head) and not history.is_ancestor(commit, proposal.base)
        # The merge that brought the change in is the change itself.
        if own or history.is_ancestor(proposal.head, commit) != history.is_ancestor(
            proposal.head, f"{commit}^"
        ):
            return None
        return Answer(False, note("fix-is-elsewhere", commit=commit))

    def _by_building(self) -> Answer | None:
        wheel = self._choices(self.releases[0])[0]
        commits = self._range(wheel, wheel)
        # The host fetches submodules, so a stranger may not say where from.
        if (
            isinstance(self.fix, str)
            and pull_request_in(self.fix)
            and ".gitmodules" in commits.entries[0].paths
        ):
            return Answer(None, note("fix-moves-submodules"))
        self.emit(Entered("builds"))
        without, with_ = (_first(commits.build(each)) for each in commits.commits)
        for point in (without, with_):
            if not affords(point, commits.environments, self.emit):
                return None
            if self.runs.settle(point) == "skip" and point is without:
                return Answer(None, note("builds-failed", why=self.runs.why_skipped(point).reason))
        return self._between(without, with_, note("carried-build"), is_exact=True)

    def _between(self, without: Point, with_: Point, how: Note, *, is_exact: bool = False) -> Answer | None:
        """None if this way cannot tell. `is_exact` sides have all of the base's files, and all of the change's."""
        runs = self.runs
        if (state := runs.check(without, "bad")) != "bad":
            return Answer(False, note("fix-unneeded", how=how), True) if state == "good" else None
        if runs.settle(with_) == "good" and (edge := confirm(without, with_, "fixed", runs)):
            return self._checked(edge, how)
        if runs.state(with_) == "skip":
            why = runs.why_skipped(with_)
            # A missing module or a limit may be this machine's doing.
            is_its_own = why.code in ("other-failure", "another-result", "absent-api", "caught-something-new")
            said = note("fix-fails-otherwise", how=how, why=why.reason)
            return Answer(False if is_its_own else None, said) if is_exact else None
        return Answer(False, note("fix-fails", how=how)) if runs.state(with_) == "bad" else None

    def _checked(self, edge: Edge, how: Note) -> Answer:
        if why := why_no_work(edge, self.runs, self.environments.profiles):
            return Answer(None, note("fix-avoids-the-failure", how=how, why=why))
        if isinstance(signature := self.runs.signature, Prints) and not signature.knows_a_pass:
            return Answer(None, note("fix-only-changes", how=how))
        bad, good = self.runs.counts(edge)
        return Answer(
            True, note("fix-passes", how=how, failures=bad.failures, runs=bad.runs, passes=good.runs)
        )

    def _wheels(self) -> Iterator[Candidate]:
        """With the dependencies of each one's own day, unless it takes the reporter's to fail."""
        for release in self.releases:
            choices = self._choices(release)
            failing = (each for each in choices if self.runs.settle(fixed_point(each, self.package)) == "bad")
            yield next(failing, choices[0])

    def _choices(self, release: Release) -> Sequence[Candidate]:
        return self.hypothesis.candidates.choices(release)[::-1]

    def _holds(self, wheel: Candidate) -> bool:
        environments = self.environments
        place = environments.place(self.package, wheel)
        return bool(
            place and environments.history(self.package).is_ancestor(self.proposal.head, place.commit)
        )

    def _native_gap(self, wheel: Candidate) -> bool:
        """Whether native code changed between the wheel and the change's base, so that their binaries differ."""
        environments = self.environments
        history, place = environments.history(self.package), environments.place(self.package, wheel)
        ours = self.proposal.head if self._holds(wheel) else self.proposal.base
        if not place or not (fork := history.merge_base(place.commit, ours)):
            return True
        return any(each.native for end in (place.commit, ours) for each in history.between(fork, end))

    def _range(self, older: Candidate, newer: Candidate) -> CommitRange:
        environments = self.environments
        history = environments.history(self.package)
        entries = [history.step(self.proposal.base, self.proposal.commit)]
        return CommitRange(
            self.package, "fixed", history, environments, (older, newer), self.proposal.base, entries, entries
        )

    def _changed_and_run(self, bad: Point, commits: CommitRange) -> tuple[Symbol, ...]:
        if not (trace := self.runs.traced(bad).run.trace):
            return ()
        executed = compare.executed(trace, commits.environments.code(self.package, self.runs.chosen(bad)))
        return tuple(changed_by(commits.entries[0], executed, commits))


def _first(point: Point) -> Point:
    """A commit's date says nothing of the dependencies that its branch needs, so the wheel's stay."""
    return point.only(point.choices[0])


def _together(answers: Sequence[Answer]) -> Answer:
    firm = [each for each in answers if not each.is_weak]
    if len({each.fixes for each in firm}) > 1:
        return Answer(None, note("fix-disagrees", one=firm[0].why, other=firm[-1].why))
    if answers and not firm:
        return Answer(None, note("fix-undecided", seen=answers[0].why))
    return next(iter(firm), Answer(None, note("fix-uncarried")))
