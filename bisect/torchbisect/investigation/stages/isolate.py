"""The fewest executed Python functions whose change between two wheels flips the result. It needs no history."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from torchbisect.core.probe import Symbol
from torchbisect.history import Clues
from torchbisect.investigation.axes import confirm
from torchbisect.investigation.environments import Environments
from torchbisect.investigation.events import Detail, Emit, Entered, Isolated, note
from torchbisect.investigation.points import Edge, Point, fixed_point
from torchbisect.investigation.runs import Runs
from torchbisect.pycode.functions import compare, ranking
from torchbisect.pycode.functions.compare import Version
from torchbisect.pycode.functions.swap import needs
from torchbisect.search.groups import Broken, flipping_groups

MOST_GROUPS = 60
# With more functions than this, it pays to learn which of them any script would run.
FEW = 32
# A function that needs more new definitions than this takes a whole redesign with it, and never runs.
MOST_NEEDS = 30


@dataclass(frozen=True)
class Isolation:
    executed: frozenset[Symbol] = frozenset()
    swapped: tuple[Symbol, ...] = ()
    """Empty if none were found."""
    brought: tuple[Symbol, ...] = ()
    """What they call that only one of the wheels has, as after a renaming."""
    open_lines: Mapping[str, Mapping[bytes, float]] = field(default_factory=dict)
    """If none were found: by path, the changed lines of the likeliest functions that could not be swapped."""
    is_alike: bool = False
    """Every executed function is the same in both wheels, or was swapped to no effect."""


class _TooManyGroups(Exception):
    pass


@dataclass
class _Swaps:
    """Puts functions into the wheel at one `end` of the edge, as the wheel at the other end has them."""

    edge: Edge
    runs: Runs
    versions: Mapping[Point, Version]
    helpers: set[Symbol]
    tried: set[tuple[Point, frozenset[Symbol]]] = field(default_factory=set)
    cleared: set[Symbol] = field(default_factory=set)

    def other(self, end: Point) -> Point:
        return self.edge.good if end is self.edge.bad else self.edge.bad

    def brought(self, end: Point, group: Sequence[Symbol]) -> tuple[Symbol, ...]:
        lacking = {each for each in self.helpers if not self.versions[end].code.get(each)}
        return compare.mentioned(group, lacking, self.versions[self.other(end)].code)

    def point(self, end: Point, group: Sequence[Symbol]) -> Point:
        package, chosen = self.edge.package, self.runs.chosen
        changes = {"swapped": tuple(sorted(group)), "brought": self.brought(end, group)}
        lender = chosen(self.other(end)).version(package)
        return fixed_point(
            chosen(end).changing(package, via="function", python_from=lender, **changes), package
        )

    def test(self, end: Point, group: Sequence[Symbol]) -> bool | Broken[Symbol]:
        self.tried.add((end, frozenset(group)))
        if len(self.tried) > MOST_GROUPS:
            raise _TooManyGroups
        point, before = self.point(end, group), self.runs.settle(end)
        if (state := self.runs.check(point, before)) != "skip":
            self.cleared.update(group if state == before else ())
            return state != before
        run = self.runs.samples(point.choices[0])[-1].run
        return Broken(
            ranking.blamed(run, group, self.versions[self.other(end)].code, self.versions[end].code)
        )

    def flipping(self, ranked: Sequence[Symbol]) -> Iterator[tuple[Point, list[Symbol]]]:
        """A function that cannot run in the one wheel may run in the other."""
        for start in range(0, len(ranked), 2 * FEW):
            left = list(ranked[start : start + 2 * FEW])
            # Code mostly grows, so the newer wheel has what the older functions need.
            for end in (self.edge.after, self.edge.before):
                donor, base = (self.versions[each].code for each in (self.other(end), end))
                unfit = [each for each in left if len(needs([each], donor, base)) > MOST_NEEDS]
                fit = [each for each in left if each not in unfit]
                for group in flipping_groups(fit, partial(self.test, end), unfit):
                    yield end, group
                left = [each for each in left if each in unfit]


def clues_of(edge: Edge, runs: Runs, title: str) -> Clues:
    if not (failure := runs.failure(edge.bad)):
        return Clues()
    return Clues(
        script=runs.experiment.repro.script,
        raised=failure.run.raised or failure.run.caught or failure.run.warnings,
        trace=runs.traced(edge.bad).run.trace,
        text=f"{title}\n{failure.run.stdout[:2000]}",
    )


def isolate(
    edge: Edge,
    runs: Runs,
    environments: Environments,
    title: str,
    tell: Callable[[Detail], None],
    emit: Emit,
    suspicion: Callable[[set[Symbol]], Mapping[Symbol, float]] = lambda _: {},
) -> Isolation:
    """`suspicion` is what a history says of each definition."""
    ends = edge.before, edge.after
    sources = [runs.chosen(end).source(edge.package) for end in ends]
    if len({each.version for each in sources if each and each.via == "wheel"}) < 2:
        return Isolation()
    emit(Entered("functions"))
    if unknown := next((end for end in ends if not runs.trace(end)), None):
        tell(Isolated((), note("functions-untraced", name=unknown.name)))
        return Isolation()
    old, new = (Version(environments.code(edge.package, runs.chosen(end)), runs.trace(end)) for end in ends)
    executed = frozenset(old.executed | new.executed)
    changed = compare.differing(executed, old.code, new.code)
    helpers = compare.helpers(changed, old, new) | compare.helpers(changed, new, old)
    if not (symbols := [each for each in changed if each not in helpers]):
        return Isolation(executed, is_alike=True)
    if len(symbols) > FEW and (ordinary := runs.experiment.ordinary()):
        for end, version in zip(ends, (old, new), strict=True):
            version.ordinary = runs.of(ordinary).traced(end.only(runs.chosen(end))).run.trace
    ranked = ranking.rank(symbols, old, new, clues_of(edge, runs, title), suspicion(set(symbols)))
    swaps = _Swaps(edge, runs, {edge.before: old, edge.after: new}, helpers)
    best, on_both, count = None, False, len(symbols)
    with suppress(_TooManyGroups):
        for end, group in swaps.flipping(ranked):
            best = best or (end, group)
            # A swap can also hide the failure, as by making a compiler give up. The other wheel tells.
            if (there := swaps.test(swaps.other(end), group)) is not False:
                best, on_both = (end, group), there is True
                break
    if not best or not confirm(
        swaps.point(*best), best[0], "regression" if best[0] is edge.bad else "fixed", runs
    ):
        is_alike = not best and swaps.cleared >= set(symbols)
        tell(
            Isolated(
                (),
                note("functions-alike", count=count)
                if is_alike
                else note("functions-undecided", count=count),
            )
        )
        lines = ranking.weighted_lines([each for each in ranked if each not in swaps.cleared][:FEW], old, new)
        return Isolation(executed, open_lines=lines, is_alike=is_alike)
    end, group = best
    along = {*needs(group, old.code, new.code), *needs(group, new.code, old.code)} & set(changed)
    brought = tuple(sorted(along.union(*(swaps.brought(each, group) for each in ends)) - set(group)))
    why = note("functions-flip", count=count) if on_both else note("functions-flip-one-wheel", name=end.name)
    tell(Isolated(compare.changes([*group, *brought], old.code, new.code), why))
    return Isolation(executed, tuple(sorted(group)), brought)
