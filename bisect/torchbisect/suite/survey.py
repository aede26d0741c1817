"""Which tests an upgrade breaks, and which of those a given change flips."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from torchbisect.suite.failures import Failure
from torchbisect.suite.running import Job, Results, Suite
from torchbisect.suite.sides import Sides

# A test has hung once it takes this long, and ten times as long as the slowest did on the side that works.
LEAST_HANG_SECONDS = 30.0


@dataclass(frozen=True)
class Broken:
    """A test that fails on the bad side and passes on the good one."""

    failure: Failure
    again: Failure
    """How it failed the second time."""
    seconds: float

    def recurs(self, failure: Failure | None, *, in_numbers: bool = False) -> bool:
        """Numbers count only if they were the same both times."""
        in_numbers = in_numbers and self.failure.resembles(self.again, in_numbers=True)
        earlier = self.failure, self.again
        return bool(failure and any(failure.resembles(each, in_numbers=in_numbers) for each in earlier))


@dataclass
class Survey:
    broken: dict[str, Broken] = field(default_factory=dict)
    unrelated: list[str] = field(default_factory=list)
    flaky: list[str] = field(default_factory=list)
    uncompared: dict[str, Failure] = field(default_factory=dict)
    """These fail on the bad side, and did not run on the good one."""
    dependent: dict[str, Failure] = field(default_factory=dict)
    """These are broken only together with other tests of their files."""
    unrun: list[str] = field(default_factory=list)
    """These pass on the good side, and the bad one has no result for them."""


def hang_limit(good: Results) -> float:
    slowest = max((seconds for test, seconds in good.seconds.items() if test in good.passed), default=0.0)
    return float(round(max(LEAST_HANG_SECONDS, 10 * slowest, 3 * good.start_seconds)))


def compare(good: Results, bad: Results) -> Survey:
    """From one whole run on each side. The tests of a file that cannot be collected are known from the other side."""
    survey = Survey()
    known = sorted(good.passed | good.failed.keys() | bad.failed.keys())
    stand_ins = {id(bad.failure(test)) for test in good.passed}
    for test in known:
        if not (failure := bad.failure(test)):
            survey.unrun += [test] * (good.passes(test) and test not in bad.passed)
        elif good.passes(test):
            survey.broken[test] = Broken(
                failure, failure, good.seconds.get(test, 0.0) + bad.seconds.get(test, 0.0)
            )
        elif good.failure(test):
            survey.unrelated.append(test)
        elif id(failure) not in stand_ins:
            survey.uncompared[test] = failure
    return survey


def confirm(survey: Survey, suite: Suite, sides: Sides) -> None:
    """Run the broken tests again on both sides, and set aside those that come out otherwise."""
    if not (tests := list(survey.broken)):
        return
    good, bad = suite.run([Job(side, 1, tests) for side in sides])
    doubtful = {}
    for test in tests:
        first = survey.broken.pop(test)
        if (again := bad.failure(test)) and good.passes(test):
            survey.broken[test] = Broken(first.failure, again, first.seconds)
        elif bad.passes(test) or good.failure(test):
            doubtful[test] = first
        else:
            survey.uncompared[test] = first.failure
    # They stay among the broken until these runs have ended, which a budget may prevent.
    survey.broken |= doubtful
    steady = list(doubtful)
    for attempt in (1, 2):
        if steady:
            good, bad = suite.run([Job(side, attempt, steady, with_neighbours=True) for side in sides])
            steady = [test for test in steady if good.passes(test) and bad.failure(test)]
    survey.dependent = {test: doubtful[test].failure for test in steady}
    survey.flaky += [test for test in doubtful if test not in survey.dependent]
    for test in doubtful:
        del survey.broken[test]


def groups(failures: Mapping[str, Failure]) -> list[list[str]]:
    """The tests by the look of their failures, the largest group first."""
    found: dict[object, list[str]] = defaultdict(list)
    for test, failure in failures.items():
        found[failure.look(test)].append(test)
    return sorted(found.values(), key=lambda tests: -len(tests))


def flipped(
    broken: Mapping[str, Broken], group: Sequence[str], suite: Suite, sides: Sides, attempts: Iterable[int]
) -> tuple[list[str], list[str]]:
    """The tests that pass on one side and fail as before on the other in every attempt, and those that waver.

    With other numbers in its message, a test may have been broken there only for a while. The test that was searched
    leads `group`, and its cause is proved to last: where even its numbers differ, those of its group may too.
    """
    left, wavering = list(broken), list[str]()
    for count, attempt in enumerate(attempts):
        if not left:
            break
        good, bad = suite.run([Job(side, attempt, left) for side in sides])
        wavering += [test for test in left if count and (bad.passes(test) or good.failure(test))]
        is_exact = not group or broken[group[0]].recurs(bad.failure(group[0]), in_numbers=True)
        excused = set(() if is_exact else group)
        left = [
            test
            for test in left
            if good.passes(test) and broken[test].recurs(bad.failure(test), in_numbers=test not in excused)
        ]
    return left, wavering
