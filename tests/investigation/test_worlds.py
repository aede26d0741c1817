"""Generated histories with a known truth, through the real pipeline and judge. benchmarks/worlds.py runs 5,000."""

from collections import Counter
from dataclasses import replace

import pytest

from support.real_world import both_answers
from support.table import Table, play
from support.worlds import Incident, World, generate


def test_hardly_a_commit_is_wrong_and_nearly_every_testable_one_is_named():
    total = Counter()
    for seed in range(200):
        total.update({name: int(count) for name, count in play(generate(seed)).items()})
    assert total["named"] > 120 and total["wrong"] < 0.005 * total["named"]
    assert total["due"] > 50 and total["missed"] <= 0.05 * total["due"]


@pytest.mark.parametrize("seed", [4, 5])
def test_the_table_answers_as_real_wheels_do(seed, tmp_path):
    real, table = both_answers(replace(generate(seed), failure_rate=1.0, builds=False), tmp_path)
    assert real == table
    assert any(commit for *_, commit in real)


# Each is the smallest form of a generated world that once got a wrong commit or a false fix.
SHRUNK = {
    "a native cause takes over where the commit cannot be undone": World(
        60, (0, 59), (Incident("first-use", 7, 12), Incident("python", 5, 7, style="workaround")), 0, seed=11
    ),
    "the good stretch lies in a release that cannot run": World(
        60, (0, 37, 42, 56, 59), (Incident("python", 31, 40, 44), Incident("broken", 41, 49)), 2, seed=539
    ),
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
}


@pytest.mark.parametrize("name", SHRUNK)
def test_a_world_that_once_went_wrong(name):
    counts = play(SHRUNK[name])
    assert (counts["wrong"], counts["false fixes"]) == (0, 0)


def test_a_cherry_pick_that_was_found_by_function_is_traced_with_its_lines():
    incidents = (Incident("python", 17, style="fix"), Incident("broken", 12, 17))
    table = Table(World(30, (0, 2, 6, 13, 21, 28, 29), incidents, 10, picks=((3, 17),), seed=12540))
    (finding,) = table.verdict().findings
    assert (table.by_hash[finding.commit].name, finding.proved_by) == ("c17", "function")
    assert [each.name for each in finding.changes] == ["slot"]


# The kinds that still get a wrong commit. docs/limits.md describes them.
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
    assert not play(STILL_WRONG[name])["wrong"]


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
