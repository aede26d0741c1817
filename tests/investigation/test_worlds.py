"""Generated histories with a known truth, through the real pipeline and judge. benchmarks/worlds.py runs 5,000."""

from collections import Counter

import pytest

from support.real_world import both_answers
from support.table import Table, play
from support.truth import FALSEHOODS, false_statements
from support.worlds import Incident, World, generate
from torchbisect.verdict import Finding, Mark, Verdict

CUTS = (0, 10, 20, 30, 39)


def world_of(*incidents, reported=0, **more):
    return World(40, CUTS, incidents, reported, **more)


def false_in(world):
    counts = play(world)
    return [kind for kind in FALSEHOODS if counts[kind]]


@pytest.fixture(scope="module")
def total():
    total = Counter()
    for seed in range(200):
        counts = play(generate(seed))
        total.update({name: int(count) for name, count in counts.items()})
        total[seed] = counts["false"]
    return total


def test_nearly_every_testable_culprit_is_named(total):
    assert total["due"] > 50 and total["missed"] <= 0.1 * total["due"]


def test_hardly_a_verdict_holds_a_false_statement(total):
    assert total["named"] > 100
    # In these two a native cause comes and goes between the wheels, where no run without a build can see it.
    assert [seed for seed in range(200) if total[seed]] == [17, 168]


REAL = {
    "a merge and a warning": world_of(Incident("merge", 12, 15), Incident("silenced", 22, 26)),
    "a new line and an indirect dependency": world_of(
        Incident("new-line", 13), Incident("dependency", 35), indirect=True, gives_dependency="pin"
    ),
}


@pytest.mark.parametrize("name", REAL)
def test_the_table_answers_as_real_wheels_do(name, tmp_path):
    real, table = both_answers(REAL[name], tmp_path)
    assert real == table
    assert any(commit for *_, commit in real[-1])


def claim(change, *releases, package="toylib", **more):
    return {"findings": (Finding(package=package, change=change, releases=releases, **more),)}


def newest(result):
    return {"newest": (Mark(package="toylib", version="1.4.0", result=result),)}


PLAIN, MENDED = world_of(Incident("python", 13)), world_of(Incident("python", 13, 25))
SILENCED, UPGRADED = world_of(Incident("silenced", 13, 25)), world_of(Incident("upgrade", 35))
TWO_VALUES = world_of(Incident("two-values", 13, 26), symptom="assert")
FIRST_VALUE = claim("regression", "1.1.0", "1.2.0", commit="c13")
STATEMENTS = [
    (PLAIN, claim("regression", "1.1.0", "1.2.0", commit="c13") | newest("bad"), []),
    (PLAIN, claim("regression", "1.0.0", "1.3.0", likely="c14", commit_range=("c12", "c20")), []),
    (PLAIN, claim("regression", "1.1.0", "1.2.0", commit="c14"), ["commit"]),
    (PLAIN, claim("regression", "1.1.0", "1.2.0", commit_range=("c13", "c20")), ["commit range"]),
    (PLAIN, claim("regression", "1.2.0", "1.3.0"), ["releases"]),
    (PLAIN, claim("regression", "1.0", "2.0", package="helper"), ["package"]),
    (PLAIN, claim("never-worked", None, "1.2.0"), ["never worked"]),
    (PLAIN, newest("good"), ["newest"]),
    (PLAIN, {"status": "not-reproduced"}, ["not reproduced"]),
    (PLAIN, {"reproduced": True, "reported": {"toylib": "1.1.0"}}, ["reproduced"]),
    (world_of(Incident("python", 13), misstated=True), {"status": "not-reproduced"}, []),
    (MENDED, claim("fixed", "1.2.0", "1.3.0", commit="c25") | newest("good"), []),
    (SILENCED, claim("fixed", "1.2.0", "1.3.0") | newest("good"), ["newest", "fixed"]),
    (world_of(Incident("new-api", 13, 15)), claim("never-worked", None, "1.2.0"), []),
    (world_of(Incident("new-api", 13, 15)), claim("never-worked", None, "1.3.0"), ["releases"]),
    (world_of(Incident("new-helper", 13, 15)), claim("never-worked", None, "1.2.0"), ["never worked"]),
    (UPGRADED, claim("regression", "1.0", "2.0", package="helper"), []),
    (world_of(Incident("dependency", 15)), claim("regression", "1.1.0", "1.2.0"), ["package"]),
    (TWO_VALUES, claim("regression", "1.2.0", "1.3.0", commit="c26"), []),
    (
        world_of(Incident("generated", 12, 16), Incident("merge", 15, 18)),
        claim("regression", "1.1.0", "1.2.0", commit="s1.1"),
        [],
    ),
    (TWO_VALUES, FIRST_VALUE, ["releases", "commit"]),
    (TWO_VALUES, FIRST_VALUE | {"notes": ("1.2.0 says: got 3",)}, []),
]


@pytest.mark.parametrize(("world", "said", "false"), STATEMENTS)
def test_each_kind_of_false_statement_is_told_from_a_true_one(world, said, false):
    verdict = Verdict(**{"status": "found"} | said)
    assert list(false_statements(world, verdict, (world.commits | world.releases).get)) == false


HIDDEN_GOOD = World(
    60, (0, 37, 42, 56, 59), (Incident("python", 31, 40, 44), Incident("broken", 41, 49)), 2, seed=539
)
# Each is the smallest form of a generated world that once got a false statement.
SHRUNK = {
    "a native cause takes over where the commit cannot be undone": World(
        60, (0, 59), (Incident("first-use", 7, 12), Incident("python", 5, 7, style="workaround")), 0, seed=11
    ),
    "two wrong values trip one assert": TWO_VALUES,
    "single functions point at another commit than whole overlays": World(
        60,
        (0, 56, 59),
        (Incident("python", 41, 47), Incident("python", 43), Incident("first-use", 22, 59)),
        0,
        seed=49,
    ),
    "Python works around a native cause for a while": World(
        120, (0, 119), (Incident("native", 14, 16, 20, "workaround"),), 0, builds=True, seed=1216
    ),
    "the error becomes a warning": SILENCED,
    "the error is swallowed": world_of(Incident("silenced", 13, 25, style="silent")),
    "the culprit only makes a silenced error loud again": world_of(
        Incident("silenced", 12, 14), Incident("python", 17)
    ),
    "a helper of the script is newer than the last good release": world_of(Incident("new-helper", 13, 15)),
    "a comment has a right value": world_of(Incident("python", 13), symptom="right-comment"),
    "a comment has a right value, and no release is wrong": world_of(symptom="right-comment", misstated=True),
    "a dependency broke an old release, and the report does not give its version": UPGRADED,
    "the report gives the dependency's version in prose": world_of(
        Incident("upgrade", 35), gives_dependency="prose"
    ),
    "the report pins an indirect dependency": world_of(
        Incident("upgrade", 35), indirect=True, gives_dependency="pin"
    ),
    "an old release's unrelated error is mentioned": world_of(
        Incident("old-error", 5, 13), symptom="wrong-comment"
    ),
    "the releases of an earlier stretch are given, as the good one between cannot run": HIDDEN_GOOD,
}


@pytest.mark.parametrize("name", SHRUNK)
def test_a_world_that_once_went_wrong(name):
    assert not false_in(SHRUNK[name])


@pytest.mark.parametrize("symptom", ["error", "hook"])
def test_a_commit_that_adds_the_failing_line_is_named(symptom):
    counts = play(world_of(Incident("new-line", 13), symptom=symptom))
    assert counts["culprit named"] and not counts["false"]


def test_an_api_that_was_broken_from_its_start_never_worked():
    (finding,) = Table(world_of(Incident("new-api", 13, 15))).verdict().findings
    assert (finding.change, finding.releases) == ("never-worked", (None, "1.2.0"))


def test_a_function_whose_surroundings_cannot_run_is_only_likely():
    incidents = (Incident("python", 17, style="fix"), Incident("broken", 12, 17))
    table = Table(World(30, (0, 2, 6, 13, 21, 28, 29), incidents, 10, picks=((3, 17),), seed=12540))
    (finding,) = table.verdict().findings
    assert (finding.commit, table.by_hash[finding.likely].name) == (None, "p3.1")
    assert finding.checks["flips"] == "not-run"
    assert [each.name for each in finding.changes] == ["slot"]


ONCE_WRONG = {
    "the newest release only warns, and the reported one passes": 6317,
    "the newest release fails now and then, and the reported one passes": 5431,
    "the error comes through the script's hook in one release and directly in another": 4816,
    "a silenced error lies before one that comes through a hook": 4361,
    "a flaky failure looks steady for a dozen runs": 140,
    "the one run without the reporter's pins times out": 20035,
    "the one run of a good release inside the range times out": 23084,
    "a dependency's flaky failure passes four times on the older release": 23078,
    "a flaky failure passes nine times at the commit before a later one": 20308,
    "the newer binaries fail by themselves, and Python shows a later range": 22873,
}


@pytest.mark.parametrize("name", ONCE_WRONG)
def test_a_world_that_went_wrong_gets_no_false_statement(name):
    assert not false_in(generate(ONCE_WRONG[name]))


# The kinds that still get a false statement.
STILL_WRONG = {
    "a Python cause begins before one in the binaries ends": World(
        30, (0, 29), (Incident("generated", 23, 29), Incident("python", 25, style="fix")), 2, seed=13688
    ),
    "a release that cannot run hides the first landing": World(
        30, (0, 6, 29), (Incident("broken", 5, 7), Incident("python", 5, 7, 9)), 6, seed=11651
    ),
    "builds pass over a short good stretch": World(
        60,
        (0, 59),
        (Incident("native", 30, 32, 35, "workaround"),),
        1,
        nightly_every=3,
        builds=True,
        seed=12015,
    ),
}


@pytest.mark.xfail(strict=True, raises=AssertionError)
@pytest.mark.parametrize("name", STILL_WRONG)
def test_a_world_that_still_goes_wrong(name):
    assert not false_in(STILL_WRONG[name])


def test_a_search_that_is_stopped_anywhere_has_the_culprit_in_its_range_and_no_suspect_outside():
    world = World(60, (0, 10, 50, 59), (Incident("python", 33),), 0)
    ranges = set()
    for probes in range(1, len(Table(world).verdict().probes)):
        table = Table(world, probes)
        verdict = table.verdict()
        for finding in verdict.findings:
            assert finding.commit in (None, table.hash(world.main[33]))
            if finding.commit_range:
                first, last = (table.by_hash[each].day for each in finding.commit_range)
                assert first < 33 <= last
                assert all(first < table.by_hash[each].day <= last for each in finding.suspects)
                ranges.add((first, last))
    assert len(ranges) >= 3
