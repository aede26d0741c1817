"""From the broken tests to their causes: search one test, then run all the others across what was found."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from torchbisect.core.errors import BadInput, Stopped
from torchbisect.judge.check import Check
from torchbisect.suite.model import Cause, Precision, Unexplained
from torchbisect.suite.running import Suite
from torchbisect.suite.sides import Sides
from torchbisect.suite.survey import Broken, Survey, flipped, groups
from torchbisect.verdict import Verdict

MOST_SEARCHES = 30
TRIES_IN_A_GROUP = 2
MOST_FAILURES_SHOWN = 10
# With the two whole runs and their repeat, a test that fails at random has at most 1 chance in 256 of a cause.
ROUNDS = 2
Search = Callable[[str, Check], tuple[Verdict, list[tuple[Precision, Sides]]]]
"""One test's verdict, and the pairs of environments that should flip it."""


@dataclass
class Found:
    """A cause, with what the later steps need of it."""

    cause: Cause
    sides: Sides
    broken: dict[str, Broken]

    @property
    def change(self) -> object:
        """The same for two searches that end at one change. Two releases may be many changes apart."""
        finding = self.cause.finding
        if self.cause.precision == "release":
            return id(self)
        return finding.package, finding.commit or (finding.releases, finding.changes)

    def add(self, broken: dict[str, Broken]) -> None:
        self.broken |= broken
        failures = {test: each.failure for test, each in self.broken.items()}
        counts = Counter[str]()
        for group in groups(failures):
            counts[str(failures[group[0]])] += len(group)
        self.cause = self.cause.but(
            tests=tuple(self.broken),
            failures=dict(counts.most_common(MOST_FAILURES_SHOWN)),
            unstarted=sum(each.is_shared for each in failures.values()),
        )


@dataclass
class Explaining:
    """It takes tests out of `survey.broken` as they are dealt with, so it is sound wherever it is stopped."""

    survey: Survey
    suite: Suite
    search: Search
    say: Callable[[str], None]
    rounds: int = ROUNDS
    by_release: bool = False
    """Nothing finer than releases was asked for, so all that one release breaks is one cause."""
    found: list[Found] = field(default_factory=list)
    unexplained: list[Unexplained] = field(default_factory=list)

    def run(self) -> None:
        broken = self.survey.broken
        for _ in range(MOST_SEARCHES):
            if not broken:
                return
            group = groups({test: each.failure for test, each in broken.items()})[0]
            # A time is rounded, so that noise does not choose among quick tests.
            self._explain(sorted(group, key=lambda test: (round(broken[test].seconds), test)))
        self.give_up(f"It was not searched, as {MOST_SEARCHES} larger groups had been.")

    def give_up(self, why: str) -> None:
        for group in groups({test: each.failure for test, each in self.survey.broken.items()}):
            self._set_aside(group, why)

    def _explain(self, group: Sequence[str]) -> None:
        broken, verdict, why = self.survey.broken, None, "No check describes this failure."
        for test in group[:TRIES_IN_A_GROUP]:
            if test not in broken or not (check := broken[test].failure.check(broken[test].again)):
                continue
            self.say(
                f"Searching {test}, for {len(group)} of the {len(broken)} tests left: {broken[test].failure}"
            )
            try:
                verdict, pairs = self.search(test, check)
            except BadInput:
                why = "On its own, it does not pass on one side and fail on the other, so it depends on other tests."
                continue
            if verdict.stopped:
                self._set_aside(group, verdict.stopped, verdict)
                raise Stopped
            why = verdict.reason or "The change that its search found did not flip it among the other tests."
            for precision, sides in pairs:
                if test in broken and self._attribute(test, group, verdict, precision, sides):
                    return
        self._set_aside([test for test in group if test in broken], why, verdict)

    def _attribute(
        self, test: str, group: Sequence[str], verdict: Verdict, precision: Precision, sides: Sides
    ) -> bool:
        broken, kin = self.survey.broken, set(group)
        new = Found(Cause(tests=(), verdict=verdict, precision=precision), sides, {})
        found = next((each for each in self.found if each.change == new.change), None)
        # Every broken test flips between two releases, whatever its cause, so only those that fail alike are tried.
        # Several functions may be several causes that this test meets, until a second search ends at the same ones.
        is_several = precision == "function" and len(new.cause.finding.changes) > 1 and not found
        others = {} if is_several or (precision == "release" and not self.by_release) else broken
        tried = {each: broken[each] for each in (test, *group, *others) if each in broken}
        self.say(f"Running {len(tried)} tests on both sides of the {precision} that was found")
        tests, wavering = flipped(tried, (test, *group), self.suite, sides, range(2, 2 + self.rounds))
        # Nothing but its runs ties a test that fails in another way to this change, so it gets twice as many.
        strangers = {each: tried[each] for each in tests if each not in kin and test in tests}
        more = range(2 + self.rounds, 2 + 2 * self.rounds)
        kept, _ = flipped(strangers, (), self.suite, sides, more)
        for each in wavering:
            self.survey.flaky.append(each)
            del broken[each]
        if test not in tests:
            return False
        if not found:
            self.found.append(found := new)
        joining = kin.union(kept)
        found.add({each: broken.pop(each) for each in tests if each in joining})
        return True

    def _set_aside(self, tests: Sequence[str], why: str, verdict: Verdict | None = None) -> None:
        if failures := [self.survey.broken.pop(test).failure for test in tests if test in self.survey.broken]:
            self.unexplained.append(
                Unexplained(tests=tuple(tests), failure=str(failures[0]), why=why, verdict=verdict)
            )
