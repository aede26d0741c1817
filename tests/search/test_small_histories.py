"""Every deterministic history of a few points."""

import math
from itertools import product

import pytest

from support.search import play, step
from torchbisect.search import Boundary, Line, NoBoundary

STEADY = (6, 6)


def histories(letters, sizes):
    return ["".join(each) for size in sizes for each in product(letters, repeat=size)]


def expected(history):
    """The answer for a history that, skips apart, changes at most once and from good to bad."""
    ran = [index for index, letter in enumerate(history) if letter != "s"]
    if not ran:
        return NoBoundary("untestable")
    if "g" in history and "b" in history:
        return history.rindex("g"), history.index("b")
    alike, end = ("good", history[-1]) if "g" in history else ("bad", history[0])
    return "untestable" if end == "s" else f"both-{alike}", alike


@pytest.mark.parametrize(("workers", "trust_ends"), [(1, False), (3, False), (1, True), (3, True)])
def test_every_history_with_one_change_and_any_skips(workers, trust_ends):
    for history in histories("gbs", range(2, 7)):
        if "bg" in history.replace("s", ""):
            continue
        line = Line(len(history), "regression", trust_ends=trust_ends, known_rate=STEADY)
        played = play(line, history, workers)
        answer = played.answer
        if isinstance(answer, Boundary):
            assert played.pair == expected(history), history
            assert answer.untried == 0
            assert min(map(played.runs_at, played.pair)) >= 2
        else:
            assert expected(history) in (answer, (answer.why, answer.alike)), history
        assert all(played.runs_at(at) <= 1 for at, letter in enumerate(history) if letter == "s")


def test_a_fix_is_a_regression_read_backwards():
    for history in histories("gbs", range(2, 6)):
        last = len(history) - 1
        forward = play(Line(last + 1, "regression", known_rate=STEADY), history)
        backward = play(Line(last + 1, "fixed", known_rate=STEADY), history[::-1])
        assert [last - each.index for each in backward.seen] == [each.index for each in forward.seen]
        if isinstance(forward.answer, Boundary):
            assert backward.pair == (last - forward.answer.after, last - forward.answer.before)
        else:
            assert backward.answer.why == forward.answer.why


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("known_rate", [(0, 0), STEADY])
def test_several_changes_give_a_true_pair(workers, known_rate):
    for middle in histories("gb", range(1, 7)):
        history = f"g{middle}b"
        before, after = play(Line(len(history), "regression", known_rate=known_rate), history, workers).pair
        assert history[before : after + 1] == "gb", history


def test_of_the_changes_that_were_seen_the_one_nearest_the_bad_end_wins():
    for history in histories("gb", range(2, 8)):
        line = Line(len(history), "regression", known_rate=STEADY)
        played = play(line, history, known=range(line.size))
        if "gb" in history:
            assert played.pair == (history.rindex("gb"), history.rindex("gb") + 1), history
        elif "bg" in history:
            assert played.answer.why == "reversed", history


@pytest.mark.parametrize("known_rate", [(0, 0), STEADY])
def test_reversed_ends_are_reported_without_trying_the_middle(known_rate):
    played = play(Line(40, "fixed", known_rate=known_rate), step(40, 7))
    assert played.answer == NoBoundary("reversed", (0, 39))
    assert played.points == {0, 39}


@pytest.mark.parametrize("workers", [1, 2, 3, 7])
def test_rounds_are_those_of_an_even_split(workers):
    for size in (3, 4, 5, 9, 10, 17, 28, 33, 65):
        for culprit in range(1, size):
            played = play(Line(size, "regression", known_rate=STEADY), step(size, culprit), workers)
            rounds = [ask for ask in played.asks if not ask.confirming and set(ask.indices) - {0, size - 1}]
            assert played.pair == (culprit - 1, culprit)
            assert len(rounds) <= math.ceil(math.log(size - 1, workers + 1) - 1e-9)
