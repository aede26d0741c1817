"""The commits between two wheels, and the environments in which each can be tried."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from torchbisect.core.probe import Candidate, Symbol
from torchbisect.core.values import Result
from torchbisect.history import Entry, History, Placement
from torchbisect.history.histories import last_on_main
from torchbisect.investigation.axes import confirm
from torchbisect.investigation.candidates import forcing
from torchbisect.investigation.environments import Environments
from torchbisect.investigation.points import Direction, Edge, Point, fixed_point, states_of
from torchbisect.investigation.runs import Runs
from torchbisect.pycode.functions.code import Code
from torchbisect.pycode.functions.compare import differing
from torchbisect.search import priors_from_scores

WIDENINGS = (40, 400)
# With no more commits than this, even those that show no sign of guilt are worth listing.
FEW = 10


@dataclass(frozen=True)
class CommitRange:
    package: str
    change: Direction
    history: History
    environments: Environments
    wheels: tuple[Candidate, Candidate]
    """The plain wheels' environments, the older first."""
    old: str
    entries: Sequence[Entry]
    """What is being searched: the commits after `old`, each a child of the one before."""
    whole: Sequence[Entry]
    """All commits between the wheels, of which `entries` is a part."""
    outside: frozenset[str] = frozenset()
    """Commits that widening brought in, and that may not lie between the wheels at all."""
    exact: bool = False
    """It ends at the very commit from which the newer wheel was built."""
    outer: "CommitRange | None" = None
    """The range between the releases, where nightlies gave this narrower one."""
    beyond: "CommitRange | None" = None
    """From the newer release on to the reported one, if a release between the two could not be run."""
    executed: frozenset[Symbol] = frozenset()
    """The definitions that the repro uses on either wheel, once that is known."""
    scores: Mapping[str, float] = field(default_factory=dict)
    native_only: bool = False
    """Overlays have shown that the Python changes make no difference."""

    @property
    def states(self) -> tuple[Result, Result]:
        return states_of(self.change)

    @cached_property
    def commits(self) -> list[str]:
        """The old end, then every entry."""
        return [self.old, *(entry.hash for entry in self.entries)]

    @cached_property
    def positions(self) -> dict[str, int]:
        return {entry.hash: at for at, entry in enumerate(self.whole)}

    @property
    def has_native(self) -> bool:
        return any(entry.native for entry in self.entries)

    @cached_property
    def _changes_pins(self) -> bool:
        return any(entry.pin for entry in self.whole)

    def within(self, old: str, new: str) -> "CommitRange":
        return replace(self, old=old, entries=self.entries[self.commits.index(old) : self.commits.index(new)])

    def after(self, commit: str) -> "CommitRange":
        return replace(self, old=commit, entries=self.whole[self.positions[commit] + 1 :])

    def through(self, merge: Entry, parent: str) -> "CommitRange | None":
        """The commits that `merge` brought in by that parent, and the merge itself."""
        if not merge.parent or not (fork := self.history.merge_base(merge.parent, parent)):
            return None
        side = [*self.history.between(fork, parent), self.history.step(parent, merge.hash)]
        at = self.positions[merge.hash]
        outside = self.outside | {each.hash for each in side if merge.hash in self.outside}
        whole = [*self.whole[:at], *side, *self.whole[at + 1 :]]
        return replace(self, old=fork, entries=side, whole=whole, outside=outside)

    def sets_wheels_apart(self, entry: Entry) -> bool:
        """Whether the wheels' own files show that the commit lies between them."""
        return False

    def may_matter(self, entry: Entry) -> bool:
        return entry.native or entry.pin or (entry.python and not self.native_only)

    def suspects(self) -> list[Entry]:
        """The entries that may matter, likeliest first: those with some sign of guilt, or all if few."""
        ranked = sorted(
            filter(self.may_matter, self.entries), key=lambda each: -self.scores.get(each.hash, 0)
        )
        return [each for each in ranked if self.scores.get(each.hash) or len(ranked) <= FEW]

    def priors(self, possible: Sequence[bool], *, leader_first: bool = False) -> list[float]:
        """Over `commits`, with no weight where the change cannot be."""
        scores = [
            self.scores.get(each.hash, 0) for each, kept in zip(self.entries, possible, strict=True) if kept
        ]
        weights = iter(priors_from_scores([0.0, *scores], leader_first=leader_first)[1:])
        return [0.0, *(next(weights) if kept else 0.0 for kept in possible)]

    def overlay(self, commit: str, wheels: Sequence[Candidate]) -> Point:
        """The commit's Python files on each wheel, and then with the dependencies of the commit's day."""

        def choices() -> list[Candidate]:
            swapped = [wheel.changing(self.package, via="overlay", commit=commit) for wheel in wheels]
            if self._changes_pins:
                installed, pins = self.environments.plan(wheels[0]).versions, self.history.pins(commit)
                swapped = [
                    forcing(each, {name: pins[name] for name in pins if name in installed})
                    for each in swapped
                ]
            return [*swapped, *(candidate.but(as_of=self.history.day(commit)) for candidate in swapped)]

        return Point(self.package, commit, choices, commit=commit)

    def build(self, commit: str) -> Point:
        """One environment and one toolchain serve every build, so that only the commit differs."""
        candidate = self.wheels[0].changing(self.package, via="build", commit=commit)
        choices = [candidate, candidate.but(as_of=self.wheels[1].as_of)]
        return Point(self.package, commit, lambda: choices, commit=commit, built=True)

    def undone(self, commit: str) -> tuple[Point, Point]:
        """The newer wheel without the commit's change, and as it is."""
        return self._patched(self.wheels[1], "revert", commit), fixed_point(self.wheels[1], self.package)

    def applied(self, commit: str) -> tuple[Point, Point]:
        """The older wheel as it is, and with only the commit's change."""
        return fixed_point(self.wheels[0], self.package), self._patched(self.wheels[0], "apply", commit)

    def sides_of(self, commit: str) -> tuple[Code, Code]:
        """Its parent's code, and its own."""
        parent = (
            self.whole[self.positions[commit]].parent
            if commit in self.positions
            else self.history.parent(commit)
        )
        return Code(self.history.reader(parent or commit)), Code(self.history.reader(commit))

    def _patched(self, wheel: Candidate, via: str, commit: str) -> Point:
        """All of the commit, and if that conflicts, only its edits to what the repro executes."""

        def choices() -> list[Candidate]:
            whole, paths = wheel.changing(self.package, via=via, commit=commit), set[str]()
            if self.executed and (parent := self.history.parent(commit)):
                paths |= self.history.step(parent, commit).paths
            edited = (
                differing([each for each in self.executed if each.path in paths], *self.sides_of(commit))
                if paths
                else []
            )
            return [whole, wheel.changing(self.package, via=via, commit=commit, swapped=tuple(edited))]

        return Point(self.package, wheel.version(self.package), choices)


def flip_in_one_environment(before: Point, after: Point, change: Direction, runs: Runs) -> Edge | None:
    """Two commits may have run with dependencies of different days, which could be the real difference."""
    if any(runs.settle(end) == "skip" for end in (before, after)):
        return None
    for as_of in dict.fromkeys(runs.chosen(end).as_of for end in (after, before)):
        first, second = (end.only(end.choices[0].but(as_of=as_of)) for end in (before, after))
        if edge := confirm(first, second, change, runs):
            return edge
    return None


def commit_ranges(edge: Edge, runs: Runs, environments: Environments) -> Iterator[CommitRange]:
    """The likeliest range first, then wider ones: a wheel's place is a guess, and branches get cherry-picks."""
    package = edge.package
    history = environments.history(package)
    older, newer = (runs.chosen(point).changing(package) for point in (edge.before, edge.after))
    old, new = (_place(*each, environments) for each in ((edge.before, older), (edge.after, newer)))
    if not old or not new:
        return
    ends = [(old.commit, new.commit)] if old.exact and new.exact else []
    # A release's own branch has its cherry-picks. By `latest`, the main branch may have changed back again.
    ends += [(old.earliest, new.commit if new.exact else new.latest), (old.on_main, new.on_main)]
    if not (edge.before.commit and edge.after.commit):
        day = edge.after.release.day if edge.after.release else None
        released = last_on_main(history, new.latest, day) if day else new.latest
        ends.append((old.earliest, released))
        ends += [(history.shift(old.earliest, -by), history.shift(released, by // 4)) for by in WIDENINGS]
    inside: set[str] = set()
    for first, last in dict.fromkeys(ends):
        if first != last and history.is_ancestor(first, last):
            entries = history.between(first, last)
            inside = inside or {entry.hash for entry in entries}
            outside = frozenset(entry.hash for entry in entries) - inside
            yield CommitRange(
                package,
                edge.change,
                history,
                environments,
                (older, newer),
                first,
                entries,
                entries,
                outside,
                new.exact and last == new.commit,
            )


def _place(point: Point, wheel: Candidate, environments: Environments) -> Placement | None:
    if commit := point.commit:
        return Placement(commit=commit, on_main=commit, exact=True, earliest=commit, latest=commit)
    return environments.place(point.package, wheel)
