"""Runs of one wheel with some of the other's code, and the order in which to make them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from torchbisect.core.probe import Run, Symbol
from torchbisect.investigation.points import Edge, Point, fixed_point
from torchbisect.investigation.runs import Runs
from torchbisect.judge.exceptions import missing_name
from torchbisect.pycode.functions import compare, ranking
from torchbisect.pycode.functions.hunks import by_definition, hunk_of, lending, whole
from torchbisect.pycode.functions.moves import Move, Moves
from torchbisect.pycode.functions.usage import PARTICULAR
from torchbisect.search.groups import Broken, fewest, flipping_groups

MOST_GROUPS = 60
# Probes for cutting a flip down to its hunks. A function that was rewritten could take dozens.
MOST_CUTS = 8
# When this many cuts in a row cannot run, the rest hangs together.
MOST_BROKEN_CUTS = 3
# The ranking is mostly right, and a small group seldom holds something that cannot run.
FIRST_ROUNDS, LATER_ROUND = (3, 8, 16), 32
# The likeliest moves get this many more tries when they break a run.
MOST_MENDED, MOST_MENDINGS = 3, 2


class OutOfProbes(Exception):
    pass


@dataclass
class Swaps:
    """Puts code into the wheel at one `end` of the edge, as the wheel at the other end has it."""

    edge: Edge
    runs: Runs
    moves: Mapping[Point, Moves]
    helpers: set[Symbol]
    ranked: Sequence[Symbol]
    cleared: dict[Point, set[Symbol]] = field(default_factory=dict)
    """What was swapped into each end to no effect."""
    _tried: set[tuple[Point, Move]] = field(default_factory=set)
    _broke: dict[Move, Run] = field(default_factory=dict)

    def other(self, end: Point) -> Point:
        return self.edge.good if end is self.edge.bad else self.edge.bad

    def in_order(self, group: Collection[Symbol]) -> list[Symbol]:
        """The likeliest first, and so before those that only let it run."""
        places = {each: at for at, each in enumerate(self.ranked)}
        return sorted(group, key=lambda each: (places.get(whole(each), len(places)), each))

    def brought(self, end: Point, group: Collection[Symbol]) -> tuple[Symbol, ...]:
        donor, base = self.moves[end].donor.code, self.moves[end].base.code
        lacking = {each for each in self.helpers if not base.get(each)}
        return compare.mentioned(list(by_definition(group)), lacking, lending(group, donor, base))

    def point(self, end: Point, group: Collection[Symbol]) -> Point:
        package, chosen, swapped = self.edge.package, self.runs.chosen, []
        # However all of a definition's hunks are named, it is one environment with one set of runs.
        for symbol, numbers in sorted(by_definition(group).items()):
            is_whole = numbers is None or len(numbers) == len(self.moves[end].weights(symbol))
            swapped += [symbol] if is_whole else [hunk_of(symbol, each) for each in sorted(numbers or ())]
        changes = {"swapped": tuple(swapped), "brought": self.brought(end, swapped)}
        lender = chosen(self.other(end)).version(package)
        return fixed_point(
            chosen(end).changing(package, via="function", python_from=lender, **changes), package
        )

    def flips(self, end: Point, group: Collection[Symbol]) -> bool | None:
        """None if it cannot be judged."""
        before = self.runs.settle(end)
        state = self.runs.check(self.point(end, group), before)
        return None if state == "skip" else state != before

    def flipping(self, headers: Sequence[Move]) -> Iterator[tuple[Point, Move]]:
        """Code that flips an end. Raises `OutOfProbes` when too many groups have been tried."""
        # Code mostly grows, so the newer wheel has what the older functions need.
        ends, ranked = (self.edge.after, self.edge.before), self.ranked
        later: dict[Point, list[Move]] = {end: [] for end in ends}
        sizes = [len(ranked)] if len(ranked) <= sum(FIRST_ROUNDS) else list(FIRST_ROUNDS)
        waiting, headers = list(ranked), list(headers)
        while waiting or headers or any(later.values()):
            is_first = len(waiting) == len(ranked)
            size = sizes.pop(0) if sizes else LATER_ROUND
            left, waiting = waiting[:size], waiting[size:]
            for end in ends:
                choices = {each: self.moves[end].of(each) for each in left}
                firsts = [first for first, _ in choices.values() if first]
                moves, later[end], unfit = [*firsts, *later[end]], [], list[Move]()
                yield from self._among(end, moves, unfit)
                broken = [each for each in unfit if each in firsts[:MOST_MENDED] and is_first]
                for _ in range(MOST_MENDINGS):
                    mended, broken = [each for move in broken if (each := self._mended(end, move))], []
                    yield from self._among(end, mended, broken)
                # What cannot run in the one wheel may run in the other.
                left = [each for each, (first, _) in choices.items() if not first or first in unfit]
                later[end] += [second for _, second in choices.values() if second]
            # A run with other headers takes as long as several without.
            if len(sizes) <= 1:
                yield from self._among(ends[0], headers, [])
                headers = []
        for end in ends:
            # It may take several together that were tried in different rounds.
            if (together := [frozenset([each]) for each in sorted(self.cleared.get(end, ()))]) and self._test(
                end, together
            ) is True:
                yield end, _united(fewest(together, partial(self._test, end)))

    def smallest(self, end: Point, group: Move) -> Move:
        """As few of its hunks as were seen to flip `end`, within `MOST_CUTS` probes."""
        weights = self._parts(end, group)
        best, tried = list(weights), dict[Move, bool | None]()

        def test(part: Sequence[Symbol]) -> bool:
            nonlocal best
            if set(part) >= set(best):
                return True
            if (cut := frozenset(part)) not in tried:
                last = [*tried.values()][-MOST_BROKEN_CUTS:]
                if len(tried) == MOST_CUTS or last == [None] * MOST_BROKEN_CUTS:
                    raise OutOfProbes
                tried[cut] = bool(part) and self.flips(end, part)
            if (flips := bool(tried[cut])) and len(part) < len(best):
                best = list(part)
            return flips

        with suppress(OutOfProbes):
            _cut(weights, test, lambda: best)
        return group if len(best) == len(weights) else frozenset(best)

    def _among(self, end: Point, moves: Sequence[Move], unfit: list[Move]) -> Iterator[tuple[Point, Move]]:
        fresh = [each for each in dict.fromkeys(moves) if not self._is_cleared(end, each)]
        for group in flipping_groups(fresh, partial(self._test, end), unfit):
            yield end, _united(group)

    def _is_cleared(self, end: Point, move: Move) -> bool:
        cleared = self.cleared.get(end, set())
        return all(each in cleared or whole(each) in cleared for each in move)

    def _test(self, end: Point, moves: Sequence[Move]) -> bool | Broken[Move]:
        self._tried.add((end, group := _united(moves)))
        if len(self._tried) > MOST_GROUPS:
            raise OutOfProbes
        if (flips := self.flips(end, group)) is not None:
            self.cleared.setdefault(end, set()).update(() if flips else group)
            return flips
        run = self.runs.samples(self.point(end, group).choices[0])[-1].run
        donor, base = self.moves[end].donor.code, self.moves[end].base.code
        blamed = ranking.blamed(run, sorted(by_definition(group)), lending(group, donor, base), base)
        at_fault = [move for symbol in blamed for move in moves if symbol in map(whole, move)]
        self._broke |= dict.fromkeys(at_fault[:1] if len(moves) > 1 else moves, run)
        return Broken(at_fault)

    def _mended(self, end: Point, move: Move) -> Move | None:
        """The move with what its run lacked, or without the hunk that broke it, or with the function that broke."""
        if not (run := self._broke.get(move)) or not run.raised:
            return None
        moves, parts = self.moves[end], set(self._parts(end, move))
        if suppliers := set(moves.supplying(missing_name(run.raised[-1]) or "")[:1]) - move:
            return move.union(*(moves.with_partners(each) or {each} for each in suppliers))
        for frame in run.raised[-1].frames[:-4:-1]:
            path = frame.file.removeprefix("site-packages/")
            if at_fault := {each for each in parts if each.path == path and moves.adds(each, frame.source)}:
                return frozenset(parts - at_fault) or None
            for each in moves.holding(path, frame.source):
                if each not in by_definition(move):
                    return move | (moves.with_partners(each) or {each})
        return None

    def _parts(self, end: Point, group: Move) -> dict[Symbol, int]:
        """Its hunks and their weights. A definition that only goes whole is one part."""
        weights: dict[Symbol, int] = {}
        for symbol, numbers in by_definition(self.in_order(group)).items():
            every = enumerate(self.moves[end].weights(symbol))
            taken = {hunk_of(symbol, at): weight for at, weight in every if numbers is None or at in numbers}
            weights |= taken or {symbol: PARTICULAR}
        return weights


def _cut(
    weights: Mapping[Symbol, int], test: Callable[[Sequence[Symbol]], bool], best: Callable[[], list[Symbol]]
) -> None:
    """Try what is likeliest to be spare first: hunks that did not run, then whole definitions, then single hunks."""
    for least in sorted(set(weights.values()), reverse=True):
        if test([each for each in weights if weights[each] >= least]):
            break

    def of_definitions(kept: Sequence[Symbol]) -> bool:
        return test([each for each in best() if whole(each) in kept])

    fewest(list(by_definition(best())), of_definitions)
    fewest(sorted(best(), key=lambda each: -weights[each]), test)


def _united(moves: Iterable[Move]) -> Move:
    return frozenset[Symbol]().union(*moves)
