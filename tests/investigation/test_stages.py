"""What the stages and the proof make of one kind of history each, against a table."""

import pytest

from support.table import Table
from support.worlds import Incident, World

CUTS = (0, 10, 30, 39)


def outcome(*incidents, cuts=CUTS, reported=0, options=None, **more):
    """For each change: the releases, the commit named, and the likely one with its missing check."""
    table = Table(World(40, cuts, incidents, reported, **more), **options or {})
    names = {commit_hash: commit.name for commit_hash, commit in table.by_hash.items()}
    return {
        (each.package, each.change): (
            each.releases,
            names.get(each.commit),
            names.get(each.likely),
            each.missing_check,
        )
        for each in table.verdict().findings
    }


def regression(*incidents, **more):
    return outcome(*incidents, **more)["toylib", "regression"][1:]


def test_both_ends_of_the_bad_stretch_are_found():
    assert outcome(Incident("python", 15, 33)) == {
        ("toylib", "regression"): (("1.1.0", "1.2.0"), "c15", None, None),
        ("toylib", "fixed"): (("1.2.0", "1.3.0"), "c33", None, None),
    }


@pytest.mark.parametrize("style", ["revert", "silent", "fix", "workaround"])
def test_a_culprit_that_was_undone_gives_way_to_the_one_that_stayed(style):
    assert regression(Incident("python", 12, 24, 27, style)) == ("c27", None, None)


def test_a_short_good_stretch_among_the_releases_is_found():
    found = outcome(Incident("python", 4, 22, 25), cuts=tuple(range(0, 40, 3)), reported=-1)
    assert found["toylib", "regression"][:2] == (("1.8.0", "1.9.0"), "c25")


@pytest.mark.parametrize("style", ["revert", "silent"])
def test_a_merge_gives_way_to_the_commit_that_it_brought(style):
    assert regression(Incident("merge", 14, 20, style=style)) == ("s0.1", None, None)


def test_a_cherry_pick_gives_way_to_its_original():
    found = outcome(Incident("python", 15), picks=((1, 15),))
    assert found["toylib", "regression"][:2] == (("1.1.0", "1.1.1"), "c15")


@pytest.mark.parametrize("kind", ["native", "generated"])
def test_a_cause_that_takes_a_build_is_named_only_by_building(kind):
    native = Incident("native", 2, 3)
    assert regression(Incident(kind, 15), native)[0] is None
    assert regression(Incident(kind, 15), native, builds=True) == ("c15", None, None)


def test_the_first_use_of_an_operator_that_broke_later_is_only_likely():
    assert regression(Incident("first-use", 15, 22)) == (None, "c15", "enough")
    assert regression(Incident("first-use", 15, 22), builds=True) == ("c22", None, None)


def test_an_error_with_like_words_is_not_the_start():
    assert regression(Incident("look-alike", 13, 18), Incident("python", 22)) == ("c22", None, None)


def test_a_dependency_takes_the_blame_from_the_package():
    assert list(outcome(Incident("dependency", 15))) == [("helper", "regression")]


def test_a_flaky_culprit_is_named():
    assert regression(Incident("python", 15), failure_rate=0.3) == ("c15", None, None)


def test_no_commit_is_sought_when_only_releases_are_asked_for():
    assert regression(Incident("python", 15), options={"until": "releases"}) == (None, None, None)
