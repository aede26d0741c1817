"""The grouping, on made-up histories in which it is known what breaks each test."""

import random
from dataclasses import dataclass

import pytest

from torchbisect.catalog.release import Release
from torchbisect.core.outcomes import TestRecord as Record
from torchbisect.core.outcomes import exit_code_for
from torchbisect.core.probe import Run
from torchbisect.core.values import Frame, Raised
from torchbisect.suite.causes import Explaining
from torchbisect.suite.failures import Failure
from torchbisect.suite.model import Newer
from torchbisect.suite.newer import constraint
from torchbisect.suite.running import Job, Results, Selection, _Shard
from torchbisect.suite.sides import Sides
from torchbisect.suite.survey import compare, confirm
from torchbisect.verdict import CodeChange, Finding, Verdict

LAST = 20
FACES = ("cannot split the tensor", "index out of bounds", "expected a float")


@dataclass
class History:
    """A commit's number stands for its environment."""

    since: dict
    faces: dict
    meanwhile: dict
    """Commits at which a test fails with another number, and is mended again."""
    flaky: set
    searches: int = 0

    def outcome(self, test, commit, attempt):
        if test in self.flaky:
            # It looks broken in the two whole runs and in their repeat, and no longer.
            number = 1 if (commit == LAST if attempt < 2 else attempt % 2 and commit % 2) else None
        else:
            number = 1 if commit >= self.since[test] else 2 if commit == self.meanwhile.get(test) else None
        frames = (Frame(file="t.py", line=1),)
        return number and Failure(
            "raises", Raised(type="ValueError", message=f"{self.faces[test]}: {number}", frames=frames)
        )

    def run(self, jobs):
        found = []
        for job in jobs:
            outcomes = {
                test: self.outcome(test, job.candidate, job.attempt) for test in job.tests or self.faces
            }
            failed = {test: each for test, each in outcomes.items() if each}
            found.append(Results(passed=outcomes.keys() - failed, failed=failed))
        return found

    def search(self, test, check):
        self.searches += 1
        if not (commit := self.since.get(test)):
            return Verdict(status="inconclusive", reason="Noisy."), []
        finding = Finding(package="lib", change="regression", commit=str(commit))
        return Verdict(status="found", findings=(finding,)), [("commit", Sides(commit - 1, commit))]


@pytest.mark.parametrize("seed", range(40))
def test_each_test_is_put_under_its_own_cause_with_one_search_for_each_cause(seed):
    chance = random.Random(seed)
    commits = chance.sample(range(1, LAST, 2), chance.randint(1, 4))
    since = {f"t.py::t{each}": chance.choice(commits) for each in range(60)}
    flaky = {f"t.py::z{each}" for each in range(3)}
    meanwhile = {test: min(commits) for test in chance.sample(list(since), 10)}
    history = History(
        since, {test: chance.choice(FACES) for test in (*since, *sorted(flaky))}, meanwhile, flaky
    )
    survey = compare(*history.run([Job(0, 0), Job(LAST, 0)]))
    confirm(survey, history, Sides(0, LAST))
    (explaining := Explaining(survey, history, history.search, lambda _: None)).run()
    assert {
        test: int(each.cause.finding.commit) for each in explaining.found for test in each.cause.tests
    } == since
    assert {*survey.flaky, *(test for each in explaining.unexplained for test in each.tests)} == flaky
    assert history.searches <= len(commits) + len(flaky)


def test_a_process_that_hands_over_is_followed_by_another_until_nothing_is_gained():
    shard = _Shard(Job(0, 0), Results(), Selection(limit=1))
    begun = (Record(id="", state="collected", count=3), Record(id="t.py::a", state="passed"))
    assert shard.take(Run(tests=(*begun, Record(id="", state="ended", count=2))))
    late = (begun[0], Record(id="t.py::b", state="passed"), Record(id="t.py::c", state="started"))
    assert shard.take(Run(ending="timeout", exit_code=None, tests=late))
    assert not shard.results.failed
    assert not shard.take(Run(tests=(*begun, Record(id="", state="ended", count=1))))
    assert shard.results.troubles


@pytest.mark.parametrize(
    ("state", "code"), [("passed", 0), ("failed", 1), ("skipped", 5), ("started", 5), ("ended", 5)]
)
def test_a_command_that_ends_well_passes_only_if_the_one_test_did(state, code):
    assert exit_code_for([Record(id="t", state="sought"), Record(id="t", state=state)], 0) == code


def test_a_constraint_lets_in_no_release_that_was_not_seen_to_pass():
    releases = [Release(package="lib", version=f"1.{each}", day=None, wheels=()) for each in range(2, 6)]
    finding = Finding(package="lib", change="regression", releases=("1.1", "1.2"))
    assert (
        constraint(finding, releases, Newer(newest="1.5", cured=True, cured_in="1.5"))
        == "lib!=1.2,!=1.3,!=1.4"
    )
    assert constraint(finding, releases, Newer(newest="1.5", cured=None)) == "lib<1.2"


def test_a_test_that_meets_two_changed_functions_does_not_take_the_tests_of_one():
    history = History({"t::both": 5, "t::one": 3}, {"t::both": FACES[0], "t::one": FACES[1]}, {}, set())

    def search(test, check):
        changes = [
            CodeChange(path="lib.py", name=name, diff="") for name in ("f", "g")[: 1 + (test == "t::both")]
        ]
        finding = Finding(package="lib", change="regression", changes=tuple(changes))
        return Verdict(status="found", findings=(finding,)), [("function", Sides(0, history.since[test]))]

    survey = compare(*history.run([Job(0, 0), Job(LAST, 0)]))
    (explaining := Explaining(survey, history, search, lambda _: None)).run()
    assert [each.cause.tests for each in explaining.found] == [("t::both",), ("t::one",)]
