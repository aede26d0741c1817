import random

import pytest

from torchbisect.search.groups import Broken, flipping_groups


def search(size, causes, broken=(), blames=True):
    asked, untested = set(), []

    def test(group):
        asked.add(frozenset(group))
        if found := [each for each in group if each in broken]:
            return Broken(found if blames else ())
        return causes <= set(group)

    return next(flipping_groups(range(size), test, untested), None), len(asked), untested


@pytest.mark.parametrize("cause", [0, 7, 100, 299])
def test_one_cause_among_hundreds_takes_few_tests(cause):
    found, tests, _ = search(300, {cause})
    assert found == [cause] and tests <= 20


def test_causes_that_only_act_together_are_found_across_groups():
    assert sorted(search(200, {3, 90, 150})[0]) == [3, 90, 150]


@pytest.mark.parametrize("blames", [True, False])
def test_what_cannot_run_is_set_aside(blames):
    broken = set(random.Random(0).sample(range(90), 8))
    found, tests, untested = search(100, {95}, broken, blames)
    assert (found, set(untested)) == ([95], broken)
    assert tests <= (22 if blames else 70)


def test_no_cause_gives_no_group():
    assert search(20, {99}) == (None, 1, [])


def test_where_most_items_break_a_run_each_costs_little_more_than_one_test():
    found, tests, _ = search(100, {40}, set(range(100)) - set(range(0, 100, 4)), blames=False)
    assert found == [40] and tests <= 52


def test_a_pair_that_only_runs_together_is_not_taken_for_a_cause():
    def test(group):
        return Broken() if (0 in group) != (5 in group) else 3 in group

    assert next(flipping_groups(range(8), test, [])) == [3]
