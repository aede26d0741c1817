"""Play a search to its end against a history that a test describes."""

from dataclasses import dataclass

from torchbisect.search import Ask, Observation, advise

RESULTS = {"g": "good", "b": "bad", "s": "skip"}


@dataclass
class Played:
    answer: object
    seen: list
    asks: list

    @property
    def points(self):
        return {each.index for each in self.seen}

    @property
    def pair(self):
        return self.answer.before, self.answer.after

    def runs_at(self, index):
        return sum(each.index == index for each in self.seen)


def play(line, history, workers=1, known=()):
    """`history` is a string of g, b and s, a letter a point, or a function from an index to a letter."""
    letter = history if callable(history) else history.__getitem__
    seen = [Observation(index, RESULTS[letter(index)]) for index in known]
    asks = []
    while isinstance(advice := advise(line, seen, workers), Ask):
        assert 1 <= len(advice.indices) <= workers
        assert 0 <= advice.before < advice.after < line.size
        assert advice.steps_left >= 1
        assert len(seen) < 3000, "the search does not end"
        asks.append(advice)
        seen += [Observation(index, RESULTS[letter(index)]) for index in advice.indices]
    return Played(advice, seen, asks)


def step(size, culprit):
    return "g" * culprit + "b" * (size - culprit)


def flaky(history, rate, rng):
    """`history`, with its bad points failing only at `rate`."""
    return lambda index: "g" if history[index] == "b" and rng.random() >= rate else history[index]
