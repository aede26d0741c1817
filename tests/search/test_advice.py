import math
import random
from itertools import cycle, pairwise

import pytest

from support.search import flaky, play, step
from torchbisect.search import Ask, Boundary, Line, NoBoundary, Observation, advise, outward, passes_needed


def test_a_repro_known_to_be_steady_is_confirmed_in_the_least_runs():
    played = play(Line(2, "regression", known_rate=(10, 10)), "gb")
    assert (played.pair, len(played.seen)) == ((0, 1), 4)
    assert len(play(Line(2, "regression"), "gb").seen) > 4


def test_min_runs_holds_on_both_sides():
    played = play(Line(9, "fixed", known_rate=(10, 10), min_runs=7), "bbbbggggg")
    assert (played.runs_at(3), played.runs_at(4)) == (7, 7)


def test_a_known_low_rate_calls_for_many_passes():
    played = play(Line(2, "regression", known_rate=(4, 20)), flaky("gb", 0.2, random.Random(1)))
    assert played.pair == (0, 1)
    assert 0.8 ** played.runs_at(0) < 0.002


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_confirmation_alternates_between_the_sides(workers):
    played = play(Line(30, "regression", min_runs=6), step(30, 11), workers)
    order = [index for ask in played.asks if ask.confirming for index in ask.indices]
    assert set(order) == {10, 11}
    assert all(one != other for one, other in pairwise(order))


def test_idle_workers_do_not_multiply_the_confirming_runs():
    assert len(play(Line(2, "regression", known_rate=(10, 10)), "gb", workers=32).seen) == 4


def test_results_known_beforehand_are_not_asked_for_again():
    played = play(Line(100, "regression", known_rate=(6, 6)), step(100, 52), known=[0, 99, 50, 54])
    assert {index for ask in played.asks for index in ask.indices} == {51, 52}


def test_one_stray_failure_on_the_good_side_is_not_blamed():
    history = step(200, 150)
    for stray in range(2, 12):
        runs = iter(range(10_000))
        played = play(Line(200, "regression"), lambda at: "b" if next(runs) == stray else history[at])  # noqa: B023
        assert played.pair == (149, 150)


def test_flaky_reversed_ends_are_not_called_alike():
    rng = random.Random(2)
    assert {play(Line(8, "regression"), flaky("bbbbgggg", 0.5, rng)).answer.why for _ in range(20)} == {
        "reversed"
    }


@pytest.mark.parametrize("workers", [1, 4])
def test_flaky_land_revert_and_reland_gives_one_of_the_landings(workers):
    rng = random.Random(3)
    history = "g" * 20 + "b" * 25 + "g" * 30 + "b" * 25
    pairs = {play(Line(100, "regression"), flaky(history, 0.6, rng), workers).pair for _ in range(15)}
    assert pairs <= {(19, 20), (74, 75)}


def test_a_rate_too_low_to_tell_from_noise_ends_as_noisy():
    letters = {0: cycle("g" * 60 + "b"), 1: cycle("b" + "g" * 24)}
    played = play(Line(2, "regression"), lambda index: next(letters[index]))
    assert played.answer == NoBoundary("noisy", (0, 1))


@pytest.mark.parametrize(("start", "stop"), [(1, 19_999), (3000, 12_000), (9990, 10_400)])
def test_a_long_untestable_stretch_is_crossed_in_few_probes(start, stop):
    played = play(Line(20_000, "regression"), "g" * start + "s" * (stop - start) + "b" * (20_000 - stop))
    assert played.pair == (start - 1, stop)
    assert played.answer.untried == len(set(range(start, stop)) - played.points) > 0
    assert len(played.points) <= 4 * math.log2(20_000)


def test_a_few_skips_by_chance_are_not_taken_for_a_stretch():
    rng = random.Random(5)
    for _ in range(300):
        history = "".join(rng.choice((letter, "s")) for letter in step(40, rng.randrange(1, 40)))
        history = f"g{history}b"
        played = play(Line(42, "regression", known_rate=(10, 10)), history)
        skips = [index for index in played.points if played.answer.before < index < played.answer.after]
        assert played.pair == (history.rindex("g"), history.index("b")) or len(skips) >= 12


def test_a_testable_island_in_an_untestable_stretch_is_found():
    history = "g" + "s" * 600 + "g" * 100 + "b" * 100 + "s" * 400 + "b"
    assert play(Line(len(history), "regression"), history).pair == (700, 701)


@pytest.mark.parametrize(("size", "cost", "most"), [(20_000, 1, 33), (20_000, 1000, 9), (30, 5, 12)])
def test_a_line_that_cannot_be_run_is_given_up_early(size, cost, most):
    played = play(Line(size, "regression", costs=[cost] * size), "s" * size)
    assert played.answer == NoBoundary("untestable")
    assert len(played.seen) <= most


def test_a_bug_as_old_as_the_first_testable_point_says_where_that_is():
    played = play(Line(30, "regression"), "s" * 12 + "b" * 18)
    assert played.answer == NoBoundary("untestable", (12, 29), "bad")


def test_a_point_with_skips_and_results_counts_by_its_results():
    letters = cycle("sg")
    line = Line(3, "regression")
    assert play(line, lambda at: next(letters) if at == 1 else "ggb"[at], known=[1, 1]).pair == (1, 2)


def test_a_point_that_stops_running_widens_the_answer():
    letters = iter("g" + "s" * 100)
    played = play(Line(3, "regression"), lambda at: next(letters) if at == 1 else "ggb"[at])
    assert played.pair == (0, 2)
    assert played.runs_at(1) < 12


@pytest.mark.parametrize("change", ["regression", "fixed"])
def test_the_range_for_a_spent_budget_narrows_and_keeps_the_culprit(change):
    rng = random.Random(4)
    history = step(500, 123) if change == "regression" else step(500, 377)[::-1]
    for rate in (1.0, 0.5):
        asks = play(Line(500, change), flaky(history, rate, rng)).asks
        assert (asks[0].before, asks[0].after) == (0, 499)
        assert all(ask.before < 123 <= ask.after for ask in asks)
        assert asks[-1].after - asks[-1].before < 500 / 3


def test_one_pass_does_not_narrow_the_range():
    seen = [Observation(99, "bad"), Observation(0, "good"), Observation(50, "good")]
    assert advise(Line(100, "regression"), seen).before == 0


@pytest.mark.parametrize("workers", [1, 3])
def test_steps_left_is_near_the_truth_for_a_steady_repro(workers):
    asks = play(Line(2000, "regression", known_rate=(6, 6)), step(2000, 700), workers).asks
    assert all(abs(ask.steps_left - (len(asks) - done)) <= 4 for done, ask in enumerate(asks))


def test_a_line_keeps_its_own_copy_of_priors_and_costs():
    costs = [0.0] * 3
    line = Line(3, "regression", costs=costs)
    costs[1] = 5
    assert line == Line(3, "regression", costs=(0, 0, 0))
    assert isinstance(advise(line, []), Ask)


def test_confidence_meets_the_doubt_allowed():
    loose, strict = (play(Line(2, "regression", doubt=doubt), "gb") for doubt in (0.05, 0.0001))
    assert isinstance(loose.answer, Boundary)
    assert 0.95 <= loose.answer.confidence < 0.9999 <= strict.answer.confidence < 1


@pytest.mark.parametrize(
    "call",
    [
        lambda: Line(1, "regression"),
        lambda: Line(2, "never-worked"),
        lambda: Line(3, "fixed", priors=[1, 1]),
        lambda: Line(2, "fixed", priors=[1, math.nan]),
        lambda: Line(2, "fixed", costs=[1, -1]),
        lambda: Line(2, "fixed", known_rate=(3, 2)),
        lambda: Line(2, "fixed", min_runs=0),
        lambda: Line(2, "fixed", doubt=0),
        lambda: advise(Line(2, "fixed"), [Observation(2, "bad")]),
        lambda: advise(Line(2, "fixed"), [Observation(1, "again")]),
        lambda: advise(Line(2, "fixed"), [], workers=0),
        lambda: passes_needed(2, 1),
        lambda: passes_needed(1, 1, doubt=0),
    ],
)
def test_impossible_arguments_are_refused(call):
    with pytest.raises(ValueError, match=r"\.$"):
        call()


@pytest.mark.parametrize("rate", [0.2, 0.5, 0.8])
def test_passes_needed_nears_the_textbook_count_once_the_rate_is_known(rate):
    assert passes_needed(int(rate * 200), 200) == pytest.approx(math.log(0.01, 1 - rate), abs=2.5)


def test_passes_needed_falls_as_a_repro_proves_steady():
    needed = [passes_needed(runs, runs) for runs in range(12)]
    assert needed == sorted(needed, reverse=True)
    assert needed[1] > 5
    assert needed[-1] == 1
    assert passes_needed(3, 3, doubt=0.001) > needed[3]


def test_outward_doubles_and_ends_at_the_count():
    assert [outward(count) for count in (0, 1, 2, 3, 8, 9)] == [
        [],
        [1],
        [1, 2],
        [1, 2, 3],
        [1, 2, 4, 8],
        [1, 2, 4, 8, 9],
    ]
