"""The fewest lines of executed code whose change between two wheels flips the result. It needs no history."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from torchbisect.core.probe import Symbol
from torchbisect.history import Clues
from torchbisect.investigation.axes import confirm
from torchbisect.investigation.environments import Environments
from torchbisect.investigation.events import Detail, Emit, Entered, Isolated, note
from torchbisect.investigation.ordinary import ordinary
from torchbisect.investigation.points import Edge, Point
from torchbisect.investigation.runs import Runs
from torchbisect.investigation.stages.swaps import OutOfProbes, Swaps
from torchbisect.profiles import Profile
from torchbisect.pycode.functions import compare, ranking, showing, tables
from torchbisect.pycode.functions.compare import Version
from torchbisect.pycode.functions.hunks import by_definition
from torchbisect.pycode.functions.moves import Move, Moves
from torchbisect.pycode.functions.swap import needs
from torchbisect.pycode.functions.usage import Usage

# With more functions than this, it pays to learn which of them any script would run.
FEW = 32


@dataclass(frozen=True)
class Isolation:
    executed: frozenset[Symbol] = frozenset()
    swapped: tuple[Symbol, ...] = ()
    """The Python definitions that hold the lines. Empty if none were found."""
    brought: tuple[Symbol, ...] = ()
    """What they call that only one of the wheels has, as after a renaming."""
    lines: Mapping[str, Mapping[bytes, float]] = field(default_factory=dict)
    """By path, the lines that flip the result, or else those of the likeliest functions that could not be swapped."""
    is_alike: bool = False
    """Every executed function is the same in both wheels, or was swapped to no effect."""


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
    runs.trace_together(ends)
    if unknown := next((end for end in ends if not runs.trace(end)), None):
        tell(Isolated((), note("functions-untraced", name=unknown.name)))
        return Isolation()
    old, new = (Version(environments.code(edge.package, runs.chosen(end)), runs.trace(end)) for end in ends)
    executed = frozenset(old.executed | new.executed)
    changed = compare.differing(executed, old.code, new.code)
    helpers = compare.helpers(changed, old, new) | compare.helpers(changed, new, old)
    naming = tables.naming(runs.experiment.repro.script, executed, changed, old.code, new.code)
    symbols = [each for each in dict.fromkeys((*changed, *naming)) if each not in helpers]
    headers = _headers(environments.profiles[edge.package], executed, old, new)
    if not symbols and not headers:
        return Isolation(executed, is_alike=True)
    if len(symbols) > FEW and (usual := ordinary(runs.experiment)):
        baseline, points = runs.of(usual), [end.only(runs.chosen(end)) for end in ends]
        baseline.trace_together(points)
        old.ordinary, new.ordinary = (baseline.traced(each).run.trace for each in points)
    ranked = ranking.rank(symbols, old, new, clues_of(edge, runs, title), suspicion(set(symbols)), naming)
    older, newer = (Usage(each, {symbol.path for symbol in executed}) for each in (old, new))
    named, count = set[str]().union(*naming.values()), len(symbols)
    moves = {
        edge.before: Moves(symbols, newer, older, named),
        edge.after: Moves(symbols, older, newer, named),
    }
    swaps = Swaps(edge, runs, moves, helpers, ranked)

    def show(end: Point, group: Move, *, on_both: bool) -> None:
        why = (
            note("functions-flip", count=count)
            if on_both
            else note("functions-flip-one-wheel", name=end.name)
        )
        sides = runs.chosen(swaps.point(end, group)), runs.chosen(end)
        changes = showing.changes(swaps.in_order(group), helpers & executed, old.code, new.code)
        tell(Isolated(changes, why, sides if end is edge.bad else sides[::-1]))

    found = _find(swaps, headers, show)
    if not found or not confirm(
        swaps.point(*found), found[0], "regression" if found[0] is edge.bad else "fixed", runs
    ):
        cleared = set[Symbol]().union(*swaps.cleared.values())
        is_alike = not found and cleared >= set(symbols)
        why = note("functions-alike", count=count) if is_alike else note("functions-undecided", count=count)
        tell(Isolated((), why))
        lines = ranking.weighted_lines([each for each in ranked if each not in cleared][:FEW], old, new)
        return Isolation(executed, lines=lines, is_alike=is_alike)
    group = sorted(each for each in by_definition(found[1]) if each.path.endswith(".py"))
    along = {*needs(group, old.code, new.code), *needs(group, new.code, old.code)} & set(changed)
    brought = tuple(sorted(along.union(*(swaps.brought(each, group) for each in ends)) - set(group)))
    return Isolation(executed, tuple(group), brought, showing.telling_lines(found[1], old.code, new.code))


def _find(swaps: Swaps, headers: list[Move], show: Callable[..., None]) -> tuple[Point, Move] | None:
    """Each step is shown, as a budget may end the next."""
    best = None
    with suppress(OutOfProbes):
        for end, group in swaps.flipping(headers):
            if not best:
                show(end, group, on_both=False)
            least = swaps.smallest(end, group)
            # A swap can also hide the failure, as by making a compiler give up. The other wheel tells.
            there = swaps.flips(swaps.other(end), least)
            # The other wheel may need more of the change than this one does.
            if not there and least != group and swaps.flips(swaps.other(end), group):
                least, there = least | swaps.smallest(swaps.other(end), group), True
                least = least if all(swaps.flips(each, least) for each in swaps.moves) else group
            if there is not False or not best:
                best = end, least
                show(end, least, on_both=bool(there))
            # A fix may have several parts. That the very failure returns without this one is no chance.
            if there is not False or (end is swaps.edge.good and swaps.edge.change == "fixed"):
                break
    return best


def _headers(profile: Profile, executed: frozenset[Symbol], old: Version, new: Version) -> list[Move]:
    """The changed files that the package compiled as it ran, in the profile's groups."""
    paths, found = {each.path for each in executed}, []
    for compiler in sorted(profile.compiled_at_run_time.keys() & paths):
        for pattern in profile.compiled_at_run_time[compiler]:
            files = {Symbol(path, "") for each in (old, new) for path in each.code.paths(pattern)}
            found.append(frozenset(compare.differing(files, old.code, new.code)))
    return list(filter(None, found))
