import random

from hypothesis import given, settings
from hypothesis import strategies as st

from support.search import play
from torchbisect.search import Ask, Boundary, Line, Observation, advise

repeatable = settings(max_examples=150, deadline=None, derandomize=True, database=None)
workers = st.integers(1, 8)


@st.composite
def lines(draw, known_rates=((0, 0), (1, 1), (8, 8), (3, 9))):
    size = draw(st.integers(2, 24))

    def maybe(*values):
        return draw(st.none() | st.lists(st.sampled_from(values), min_size=size, max_size=size))

    return Line(
        size,
        draw(st.sampled_from(["regression", "fixed"])),
        priors=maybe(0, 1e-300, 1, 40, 1e300),
        costs=maybe(0, 1, 5, 1000),
        trust_ends=draw(st.booleans()),
        known_rate=draw(st.sampled_from(known_rates)),
        min_runs=draw(st.integers(1, 3)),
    )


@repeatable
@given(lines(), workers, st.data())
def test_any_steady_history_ends_in_a_true_answer(line, workers, data):
    history = data.draw(st.text("gbs", min_size=line.size, max_size=line.size))
    played = play(line, history, workers, data.draw(st.lists(st.integers(0, line.size - 1), max_size=6)))
    forward = history if line.change == "regression" else history[::-1]
    if isinstance(played.answer, Boundary):
        before, after = played.pair
        assert history[before] + history[after] == ("gb" if line.change == "regression" else "bg")
        assert {history[index] for index in played.points if before < index < after} <= {"s"}
        assert min(map(played.runs_at, played.pair)) >= line.min_runs
    else:
        assert (forward[0], forward[-1]) != ("g", "b")
        assert played.answer.why != "noisy"


@repeatable
@given(lines(), workers, st.data())
def test_any_results_at_all_get_sound_and_repeatable_advice(line, workers, data):
    one = st.builds(Observation, st.integers(0, line.size - 1), st.sampled_from(["good", "bad", "skip"]))
    batches = data.draw(st.lists(st.tuples(one, st.sampled_from([1, 1, 2, 7, 400])), max_size=12))
    seen = [observation for observation, count in batches for _ in range(count)]
    advice = advise(line, seen, workers)
    assert advice == advise(
        Line(**{name: getattr(line, name) for name in line.__match_args__}), seen, workers
    )
    if isinstance(advice, Ask):
        only_skipped = {each.index for each in seen} - {each.index for each in seen if each.result != "skip"}
        assert set(advice.indices) <= set(range(line.size)) - only_skipped
        assert 1 <= len(advice.indices) <= workers
        assert 0 <= advice.before < advice.after < line.size
    elif isinstance(advice, Boundary):
        good, bad = (advice.before, advice.after)[:: 1 if line.change == "regression" else -1]
        assert {Observation(good, "good"), Observation(bad, "bad")} <= set(seen)


@settings(repeatable, max_examples=40)
@given(lines(), workers, st.integers(0, 1000))
def test_the_search_ends_whatever_each_run_gives(line, workers, seed):
    rng = random.Random(seed)
    odds = [[rng.random() ** 3 for _ in "gbs"] for _ in range(line.size)]
    played = play(line, lambda index: rng.choices("gbs", odds[index])[0], workers)
    assert len(played.seen) < 700
