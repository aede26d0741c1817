import math
import random
from dataclasses import replace
from itertools import permutations

import pytest

from support.search import flaky, play, step
from torchbisect.search import Line, Observation, advise, priors_from_scores


def builds(size, scores, change="regression", known_rate=(10, 10)):
    priors = priors_from_scores([scores.get(index, 0) for index in range(size)])
    return Line(size, change, priors, [1000] * size, trust_ends=True, known_rate=known_rate)


@pytest.mark.parametrize("change", ["regression", "fixed"])
def test_a_clear_suspect_takes_two_builds_wherever_it_is(change):
    for suspect in range(1, 40):
        history = step(40, suspect) if change == "regression" else step(40, 40 - suspect)[::-1]
        played = play(builds(40, {7: 1, 20: 2, 33: 1.5} | {suspect: 9}, change), history)
        assert played.points == set(played.pair) == {suspect - 1, suspect}


def test_a_narrow_leader_can_be_built_first():
    scores = [0.0] * 40
    scores[7], scores[20], scores[33] = 1.1, 1.0, 0.9
    line = replace(builds(40, {}), priors=priors_from_scores(scores, leader_first=True))
    assert play(line, step(40, 7)).points == {6, 7}
    assert play(replace(line, priors=priors_from_scores(scores)), step(40, 7)).points > {6, 7}


@pytest.mark.parametrize("lead", [5, 50])
def test_each_of_five_suspects_takes_at_most_six_builds_in_any_order(lead):
    for order in permutations((1, 30, 31, 70, 99)):
        line = builds(100, dict(zip((*order, 10, 50, 80), (lead, 4, 3, 2, 1, 0.9, 0.8, 0.7), strict=True)))
        for culprit in order:
            played = play(line, step(100, culprit))
            assert played.pair == (culprit - 1, culprit)
            assert len(played.points) <= 6, (order, culprit)


@pytest.mark.parametrize("size", [3, 4, 8, 16, 32])
def test_a_misleading_ranking_at_most_doubles_the_builds(size):
    rng = random.Random(size)
    for _ in range(8):
        suspects = rng.sample(range(1, size), rng.randrange(1, size))
        line = builds(size, {suspect: 3.0**-rank for rank, suspect in enumerate(suspects)})
        for culprit in range(1, size):
            played = play(line, step(size, culprit))
            assert played.pair == (culprit - 1, culprit)
            assert len(played.points - {0, size - 1}) <= 2 * math.ceil(math.log2(size))


def test_a_strong_prior_does_not_stand_in_for_runs():
    priors = [0.0] * 50
    priors[20] = 1.0
    line = Line(50, "regression", priors, trust_ends=True)
    rng = random.Random(0)
    assert {play(line, flaky(step(50, 19), 0.5, rng)).pair for _ in range(30)} == {(18, 19)}


@pytest.mark.parametrize(("letter", "why"), [("g", "both-good"), ("b", "both-bad")])
def test_trusted_ends_are_built_soon_when_nothing_differs(letter, why):
    played = play(builds(2000, {700: 1}), letter * 2000)
    assert played.answer.why == why
    assert len(played.points) <= 7


def test_a_failed_build_of_the_parent_leads_to_the_grandparent():
    played = play(builds(2000, {700: 1}), "g" * 699 + "s" + "b" * 1300)
    assert played.points == {698, 699, 700}
    assert played.pair == (698, 700)


def test_a_flaky_repro_is_repeated_rather_than_more_points_built():
    rng = random.Random(0)
    for _ in range(5):
        played = play(builds(2000, {}, known_rate=(5, 10)), flaky(step(2000, 1234), 0.5, rng))
        assert played.pair == (1233, 1234)
        assert len(played.points) <= 13


def test_a_cached_point_near_the_middle_goes_first():
    costs = [5.0] * 21
    costs[1] = costs[8] = 0
    assert advise(Line(21, "regression", costs=costs, trust_ends=True), []).indices == (8,)


@pytest.mark.parametrize("workers", [1, 4])
def test_nothing_is_built_while_overlays_can_narrow_the_range(workers):
    costs = [1 if index % 10 == 0 else 1000 for index in range(201)]
    played = play(Line(201, "regression", costs=costs, known_rate=(6, 6)), step(201, 137), workers)
    assert played.pair == (136, 137)
    assert all(130 < index < 140 for index in played.points if costs[index] == 1000)


def test_costs_follow_their_points_when_looking_for_a_fix():
    costs = [5.0] * 21
    costs[8] = 0
    seen = [Observation(0, "bad"), Observation(20, "good")]
    assert advise(Line(21, "fixed", costs=costs), seen).indices == (8,)


def test_priors_keep_the_order_of_scores_and_leave_no_point_out():
    scores = [99, 0, 3, 3, 8, 0, 1, 7, 2, 0.5, 0.1]
    priors = priors_from_scores(scores)
    assert priors[0] == 0
    assert sum(priors) == pytest.approx(1)
    assert min(priors[1:]) >= 0.1 / 10
    assert sorted(range(1, 11), key=priors.__getitem__) == sorted(range(1, 11), key=scores.__getitem__)
    assert priors[2] == priors[3]


@pytest.mark.parametrize("score", [0, 4])
def test_equal_scores_give_even_priors(score):
    assert priors_from_scores([score] * 9)[1:] == pytest.approx([1 / 8] * 8)


@pytest.mark.parametrize("score", [-1, math.inf, math.nan])
def test_impossible_scores_are_refused(score):
    with pytest.raises(ValueError, match="Scores"):
        priors_from_scores([0, score])
