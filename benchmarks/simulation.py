"""Run the search on made-up histories whose culprit is known, and hold it to its targets.

    python benchmarks/simulation.py [--scale 0.1] [--seed N] [TABLE ...]

It exits 1 if a target is missed.
"""

import argparse
import math
import random
import sys
import time
import tracemalloc
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from statistics import mean, median

from torchbisect.search import Ask, Boundary, Line, NoBoundary, Observation, advise, priors_from_scores

COMMITS = 2000
BUILD = 1000.0
TRIALS = {1.0: 1000, 0.5: 400, 0.2: 300}
"""By failure rate. No error in 300 trials puts the error rate under 1% with 95% confidence."""


@dataclass(frozen=True)
class World:
    """Points from `culprit` on fail at `bad_rate`, and earlier ones at `good_rate`."""

    culprit: int
    bad_rate: float = 1.0
    good_rate: float = 0.0
    untestable: Collection[int] = ()

    def run(self, index: int, rng: random.Random) -> Observation:
        if index in self.untestable:
            return Observation(index, "skip")
        rate = self.bad_rate if index >= self.culprit else self.good_rate
        return Observation(index, "bad" if rng.random() < rate else "good")


@dataclass(frozen=True)
class Trial:
    world: World
    answer: Boundary | NoBoundary
    runs: int
    points: frozenset[int]
    search_rounds: int
    """Rounds other than those of the ends and of confirmation."""

    @property
    def wrong(self) -> bool:
        """It excludes the culprit, invents one, or says of ends that differ that they do not."""
        differs = self.world.bad_rate != self.world.good_rate
        if isinstance(self.answer, Boundary):
            return not (differs and self.answer.before < self.world.culprit <= self.answer.after)
        return differs and self.answer.why in ("both-bad", "both-good", "reversed")

    @property
    def narrowest(self) -> bool:
        if self.wrong or not isinstance(self.answer, Boundary):
            return False
        return all(at in self.world.untestable for at in range(self.answer.before + 1, self.answer.after))


@dataclass
class Table:
    title: str
    head: Sequence[str]
    rows: list[list[str]] = field(default_factory=list)
    missed: bool = False

    def add(self, *cells: object, met: bool) -> None:
        self.rows.append([*map(str, cells), "met" if met else "MISSED"])
        self.missed |= not met

    def __str__(self) -> str:
        lines = [[*self.head, "target"], ["---"] * (len(self.head) + 1), *self.rows]
        return "\n".join([self.title, "", *(f"| {' | '.join(line)} |" for line in lines), ""])


def play(line: Line, world: World, rng: random.Random, workers: int = 1) -> Trial:
    seen: list[Observation] = []
    rounds = 0
    while isinstance(advice := advise(line, seen, workers), Ask):
        rounds += not advice.confirming and not set(advice.indices) <= {0, line.size - 1}
        seen += [world.run(index, rng) for index in advice.indices]
    return Trial(world, advice, len(seen), frozenset(each.index for each in seen), rounds)


def untestable(kind: str, rng: random.Random) -> frozenset[int]:
    """30% of the commits between the ends: one by one, or in stretches of 10 to 300."""
    wanted = 0 if kind == "none" else int(0.3 * COMMITS)
    if kind == "scattered":
        return frozenset(rng.sample(range(1, COMMITS - 1), wanted))
    found: set[int] = set()
    while len(found) < wanted:
        length = min(rng.randint(10, 300), wanted - len(found))
        start = rng.randrange(1, COMMITS - length)
        found.update(range(start, start + length))
    return frozenset(found)


def times(trials: int, scale: float) -> range:
    return range(max(1, round(trials * scale)))


def flaky(rng: random.Random, scale: float) -> Table:
    table = Table(
        "One culprit in 2,000 commits; the search is not told the rates",
        ["bad fails", "good fails", "untestable", "trials", "wrong", "narrowest", "median runs", "mean runs"],
    )
    line = Line(COMMITS, "regression")
    for rate, noise, kind in product(TRIALS, (0.0, 0.01), ("none", "scattered", "stretches")):
        trials = [
            play(line, World(rng.randrange(1, COMMITS), rate, noise, untestable(kind, rng)), rng)
            for _ in times(TRIALS[rate], scale)
        ]
        wrong = sum(trial.wrong for trial in trials)
        narrowest = mean(trial.narrowest for trial in trials)
        runs = [trial.runs for trial in trials]
        thrifty = {
            1.0: mean(runs) <= math.ceil(math.log2(COMMITS)) + 12,
            0.5: median(runs) <= 100,
            0.2: median(runs) <= 250,
        }[rate]
        sharp = noise > 0 or (narrowest >= 0.95 and (thrifty or kind != "none"))
        cells = (len(trials), wrong, f"{narrowest:.1%}", f"{median(runs):.0f}", f"{mean(runs):.1f}")
        table.add(rate, noise, kind, *cells, met=wrong <= 0.01 * len(trials) and sharp)
    return table


def innocent(rng: random.Random, scale: float) -> Table:
    table = Table(
        "No culprit: every point fails at one rate",
        ["points", "all fail", "untestable", "trials", "invented", "median runs"],
    )
    shapes = ((COMMITS, "none"), (COMMITS, "scattered"), (2, "none"))
    for (size, kind), rate in product(shapes, (1.0, 0.5, 0.2, 0.01, 0.0)):
        line = Line(size, "regression")
        trials = [
            play(line, World(0, rate, rate, untestable(kind, rng)), rng)
            for _ in times(TRIALS.get(rate, 300), scale)
        ]
        wrong = sum(trial.wrong for trial in trials)
        runs = f"{median(trial.runs for trial in trials):.0f}"
        table.add(size, rate, kind, len(trials), wrong, runs, met=wrong <= 0.01 * len(trials))
    return table


def calibration(rng: random.Random, scale: float) -> Table:
    """At the usual doubt errors are too rare to count, so this lets the search answer early."""
    table = Table(
        "Confidence against truth (64 points; half of the repros fail at a rate from 0.1 to 1)",
        ["doubt allowed", "answers", "mean confidence", "right"],
    )
    for doubt in (0.2, 0.05, 0.01):
        line = Line(64, "regression", min_runs=1, doubt=doubt)
        answers = []
        for _ in times(1000, scale):
            rate = rng.choice((1.0, rng.uniform(0.1, 1)))
            trial = play(line, World(rng.randrange(1, 64), rate, rng.choice((0.0, 0.01))), rng)
            if isinstance(trial.answer, Boundary):
                answers.append((trial.answer.confidence, not trial.wrong))
        claimed, right = (mean(column) for column in zip(*answers, strict=True))
        margin = 3 * math.sqrt(claimed * (1 - claimed) / len(answers))
        table.add(doubt, len(answers), f"{claimed:.1%}", f"{right:.1%}", met=right >= claimed - margin)
    return table


def rankings(rng: random.Random, clear: bool) -> tuple[Line, list[int]]:
    """A line of builds with 5 to 200 suspects, sometimes close together, and the suspects in order."""
    count = rng.choice((5, 14, 200))
    width = rng.choice((count, 3 * count, COMMITS - 1))
    start = rng.randint(1, COMMITS - width)
    suspects = rng.sample(range(start, start + width), count)
    scores = [0.0] * COMMITS
    for suspect, score in zip(suspects, sorted(rng.uniform(1, 2) for _ in suspects)[::-1], strict=True):
        scores[suspect] = score
    scores[suspects[0]] *= 3 if clear else 1
    priors = priors_from_scores(scores, leader_first=True)
    return Line(COMMITS, "regression", priors, [BUILD] * COMMITS, True, known_rate=(6, 6)), suspects


def builds(rng: random.Random, scale: float) -> Table:
    table = Table(
        "Builds to prove a commit among 2,000, ends included (deterministic, no failed builds)",
        ["culprit", "trials", "mean builds", "most", "allowed"],
    )
    blind = 2 * math.ceil(math.log2(COMMITS)) + 2
    rows: list[tuple[str, bool, Callable[[list[int]], int], int]] = [
        ("a clear first suspect", True, lambda suspects: suspects[0], 2),
        ("ranked 2 to 5, behind a clear first", True, lambda suspects: rng.choice(suspects[1:5]), 6),
        ("ranked 1 to 5, none clear", False, lambda suspects: rng.choice(suspects[:5]), 6),
        ("ranked last", True, lambda suspects: suspects[-1], blind),
        ("anywhere, the ranking misleads", True, lambda _: rng.randrange(1, COMMITS), blind),
    ]
    for name, clear, pick, allowed in rows:
        trials = []
        for _ in times(300, scale):
            line, suspects = rankings(rng, clear)
            trials.append(play(line, World(pick(suspects)), rng))
        counts = [len(trial.points) for trial in trials]
        met = max(counts) <= allowed and all(trial.narrowest for trial in trials)
        table.add(name, len(trials), f"{mean(counts):.1f}", max(counts), allowed, met=met)
    return table


def workers(rng: random.Random, scale: float) -> Table:
    table = Table(
        "Rounds over 2,000 commits, apart from the ends and confirmation (deterministic, no skips)",
        ["workers", "trials", "mean rounds", "most", "allowed"],
    )
    line = Line(COMMITS, "regression")
    for count in (1, 2, 3, 7, 15):
        trials = [play(line, World(rng.randrange(1, COMMITS)), rng, count) for _ in times(300, scale)]
        rounds = [trial.search_rounds for trial in trials]
        allowed = math.ceil(math.log(COMMITS, count + 1))
        met = max(rounds) <= allowed and all(trial.narrowest for trial in trials)
        table.add(count, len(trials), f"{mean(rounds):.1f}", max(rounds), allowed, met=met)
    return table


def scaling(rng: random.Random, scale: float) -> Table:
    table = Table(
        "Ten times the commits: about three more points, and at most ten times the planning",
        ["commits", "mean points", "CPU ms a search", "peak MB"],
    )

    def search(size: int) -> Trial:
        line = Line(size, "regression", [1.0] * size, [1.0] * size)
        return play(line, World(rng.randrange(1, size)), rng)

    last_points = last_seconds = math.inf
    for size in (200, 2000, 20000):
        started = time.process_time()
        trials = [search(size) for _ in times(100, scale)]
        seconds = (time.process_time() - started) / len(trials)
        points = mean(len(trial.points) for trial in trials)
        tracemalloc.start()
        search(size)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        met = points <= last_points + 3.7 and seconds <= 10 * last_seconds
        table.add(size, f"{points:.1f}", f"{seconds * 1000:.1f}", f"{peak:.1f}", met=met)
        last_points, last_seconds = points, seconds
    return table


TABLES = {each.__name__: each for each in (flaky, innocent, calibration, builds, workers, scaling)}


def simulate(names: Sequence[str], seed: int, scale: float) -> Iterator[Table]:
    return (TABLES[name](random.Random(f"{seed} {name}"), scale) for name in names)


def main() -> int:
    parser = argparse.ArgumentParser(description="Simulate the search and hold it to its targets.")
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)}; default: all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of trials")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"there is no table named {', '.join(sorted(unknown))}")
    missed = False
    for table in simulate(arguments.tables or list(TABLES), arguments.seed, arguments.scale):
        print(table, flush=True)
        missed |= table.missed
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
