"""From two wheels to one commit, by the cheapest method first: overlays, single functions, reverts, grafts, builds."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice, tee

from torchbisect.core.errors import Unavailable
from torchbisect.investigation.axes import edge_notes
from torchbisect.investigation.axes.commits import CommitRange, commit_ranges
from torchbisect.investigation.axes.functions import (
    authors_of,
    by_function,
    is_wide_and_remote,
    led_by_authors,
    suspicion,
)
from torchbisect.investigation.axes.grafts import Grafts
from torchbisect.investigation.environments import Environments
from torchbisect.investigation.events import (
    Detail,
    Doing,
    Emit,
    Entered,
    Isolated,
    Named,
    NarrowedToNightlies,
    Suspected,
    note,
)
from torchbisect.investigation.methods.build import search_builds
from torchbisect.investigation.methods.flip import Flip, NoFlip, OnRange
from torchbisect.investigation.methods.function import search_functions
from torchbisect.investigation.methods.graft import search_grafts
from torchbisect.investigation.methods.overlay import search_overlays, wheels_differ_in_python
from torchbisect.investigation.methods.revert import search_reverts
from torchbisect.investigation.points import Edge, Point
from torchbisect.investigation.proof import Proof, prove
from torchbisect.investigation.runs import Runs
from torchbisect.investigation.stages.isolate import Isolation, clues_of, isolate
from torchbisect.options import Compile

SUSPECTS_SHOWN = 10
Search = Callable[[CommitRange, Runs, OnRange], Flip | CommitRange | NoFlip]


@dataclass(frozen=True)
class Reached:
    """How far a method got. With neither `proof` nor `no_flip`, it narrowed the range to `commits`."""

    commits: CommitRange
    proof: Proof | None = None
    no_flip: NoFlip | None = None
    looks_native: bool = False
    """No executed Python function explains the change."""
    authors: Mapping[str, float] = field(default_factory=dict)
    """Of the lines at fault or in doubt. They are undone first, but no likelier than a native suspect."""

    @property
    def is_proved(self) -> bool:
        return bool(self.proof and not self.proof.missing)

    @property
    def leaves_the_nightlies(self) -> bool:
        """Whether the nightlies' boundary turned out to be another than that of the releases."""
        doubt, outer = self.proof and self.proof.doubt, self.commits.outer
        return bool(doubt and outer and doubt.instead is outer)


@dataclass(frozen=True)
class CommitSearch:
    runs: Runs
    environments: Environments
    compiles: Compile
    emit: Emit
    tell: Callable[[Detail], None] = lambda _: None
    """Given all that is learnt about the finding."""
    title: str = ""
    _isolated: dict[Edge, Isolation] = field(default_factory=dict)

    def find(self, edge: Edge, releases: Edge, reported: Point | None) -> Proof | None:
        """`edge` is the narrowest boundary known, and `releases` the one that the finding began with.

        `reported` is the reported version, if a release between the boundary and it did not run.
        """
        tell, counts = self.tell, self.runs.counts
        self.emit(Doing(note("reading-history", package=edge.package)))
        is_narrower = releases != edge and releases.package == edge.package
        outer = next(self._ranges(releases), None) if is_narrower else None
        onward = reported and reported.package == edge.package and Edge(edge.change, releases.after, reported)
        beyond = next(self._ranges(onward), None) if onward else None
        reached = self._by_every_method(edge, outer, beyond)
        # A patch release has only the commits that were picked for it, so the nightlies may show another cause.
        is_elsewhere = (
            outer
            and outer.exact
            and reached
            and not reached.proof
            and not outer.history.is_ancestor(reached.commits.whole[0].hash, outer.commits[-1])
        )
        if outer and (not reached or reached.leaves_the_nightlies or is_elsewhere):
            tell(NarrowedToNightlies(None, counts(releases)))
            inner = reached.commits.positions if reached else {}
            reached = self._by_every_method(releases, None, beyond)
            if reached and reached.proof and reached.proof.flip.commit in inner:
                tell(NarrowedToNightlies(edge, counts(edge)))
        if not reached:
            tell(note("history-lacks-wheels", before=edge.before.name, after=edge.after.name))
            return None
        self._show(reached)
        if proof := reached.proof:
            tell(Isolated(proof.flip.changes()))
            for each in [proof.doubt.why] if proof.doubt else _naming(proof):
                tell(each)
        elif not reached.no_flip:
            tell(note("commits-untestable", count=len(reached.commits.entries) - 1))
        return proof

    def proved_commit(self, edge: Edge) -> str | None:
        reached = self._by_every_method(edge, None, None)
        return reached.proof.flip.commit if reached and reached.proof and reached.is_proved else None

    def _ranges(self, edge: Edge) -> Iterator[CommitRange]:
        return commit_ranges(edge, self.runs, self.environments)

    def _by_every_method(
        self, edge: Edge, outer: CommitRange | None, beyond: CommitRange | None
    ) -> Reached | None:
        """None if the history has no such range."""

        def ranked(commits: CommitRange) -> CommitRange:
            return replace(commits, outer=outer, beyond=beyond, scores=self._scores(commits, edge))

        ranges = self._ranges(edge)
        first = next(ranges, None)
        # Nightlies from before the older release's branch was cut show some earlier change.
        if not first or (outer and first.history.is_ancestor(first.commits[-1], outer.old)):
            return None
        if is_wide_and_remote(first):
            unranked = Reached(replace(first, outer=outer, beyond=beyond), no_flip=NoFlip.UNDECIDED)
            if (by_lines := self._by_function(unranked, iter(()), edge)).is_proved:
                return by_lines
        for_overlays, for_native, for_functions, for_builds = tee(ranges, 4)
        reached = self._search(search_overlays, whole := ranked(first))
        if reached.no_flip == NoFlip.ALIKE and reached.commits is whole:
            # If the wheels' Python files do differ, the ends were misplaced. Otherwise the cause is native, and
            # a wider range would only turn up the commit that began to use the native code.
            if wheels_differ_in_python(whole, self.runs):
                wider = (self._search(search_overlays, ranked(each)) for each in for_overlays)
                reached = next((each for each in wider if not each.no_flip), reached)
            else:
                self.tell(note("python-makes-no-difference"))
                native = (ranked(each) for each in islice(for_native, 3) if each.has_native)
                whole = replace(whole if whole.has_native else next(native, whole), native_only=True)
                reached = replace(reached, commits=whole)
        if not whole.native_only and (not reached.proof or reached.proof.missing == "enough"):
            others = map(ranked, islice(for_functions, 3 * (reached.commits is whole)))
            reached = self._by_function(reached, others, edge)
        python = reached
        for method in ("graft", "revert") if reached.looks_native else ("revert", "graft"):
            if reached.is_proved or reached.leaves_the_nightlies:
                return reached
            if method == "revert" and not reached.proof and not whole.native_only:
                reached = undone if (undone := self._by_reverting(python)).proof else reached
            if method == "graft" and self.compiles != "none" and whole.has_native:
                reached = _better(reached, self._by_grafting(whole))
        if reached.is_proved or reached.leaves_the_nightlies or not whole.has_native:
            return reached
        widest = (ranked(each) for each in for_builds if len(each.entries) > len(whole.entries))
        return self._by_building(reached, chain([whole], islice(widest, 1)))

    def _search(self, search: Search, commits: CommitRange) -> Reached:
        """Search, and go on for as long as a check shows that the cause lies elsewhere in the range."""
        undecided = Reached(commits, no_flip=NoFlip.UNDECIDED)
        if not commits.entries:
            return undecided
        self._show(undecided)
        found = search(commits, self.runs, lambda narrower: self._show(Reached(narrower)))
        if not isinstance(found, Flip):
            return Reached(commits, no_flip=found) if isinstance(found, NoFlip) else Reached(found)
        # The checks take runs too, and until they are done the range is no safer than the commit.
        self._show(undecided)
        reached = Reached(commits, proof := prove(found))
        if not proof.doubt or not proof.doubt.instead or reached.leaves_the_nightlies:
            return reached
        further = self._search(search, proof.doubt.instead)
        if proof.missing == "lasts":
            self.tell(proof.doubt.why)
        return reached if further.no_flip and proof.missing != "lasts" else further

    def _by_function(self, reached: Reached, others: Iterator[CommitRange], edge: Edge) -> Reached:
        """Find the functions at fault between the wheels, and then search only their versions."""
        found = self._isolated[edge] = self._isolated.get(edge) or isolate(
            edge,
            self.runs,
            self.environments,
            self.title,
            self.tell,
            self.emit,
            partial(suspicion, reached.commits),
        )
        self.emit(Entered("commits"))
        # A function that cannot be swapped whole can still have one commit's edits undone.
        commits = replace(reached.commits, executed=found.executed)
        reached = replace(reached, commits=commits, authors=authors_of(found.lines, commits))
        if not found.swapped:
            return replace(reached, looks_native=found.is_alike)
        for commits in chain([led_by_authors(reached.commits, reached.authors)], others):
            # What the functions call seldom matters, and each further definition can keep a version from running.
            for brought in dict.fromkeys([(), found.brought]):
                versions = by_function(replace(commits, executed=found.executed), found.swapped, brought)
                if (searched := self._search(search_functions, versions)).is_proved:
                    break
            # It may complete what overlays left unproved, but where the two disagree neither is named.
            if searched.proof and not reached.proof:
                return searched
            if searched.proof and reached.proof and reached.proof.flip.commit == searched.proof.flip.commit:
                return searched if searched.is_proved else reached
            if searched.no_flip != NoFlip.ALIKE:
                # Its suspects are the better ones, but a range of them has passed none of the checks.
                is_better = reached.no_flip and not reached.proof
                return (
                    replace(reached, commits=searched.commits, no_flip=NoFlip.UNDECIDED)
                    if is_better
                    else reached
                )
        return reached

    def _by_reverting(self, reached: Reached) -> Reached:
        proofs = list(map(prove, search_reverts(reached.commits, self.runs, reached.authors)))
        # Of two changes that each suffice and are each needed, neither is the one.
        proved = [proof for proof in proofs if not proof.missing]
        return replace(reached, proof=(proved or proofs)[0]) if proofs and len(proved) < 2 else reached

    def _by_grafting(self, commits: CommitRange) -> Reached | None:
        """None where grafts cannot be made. With no flip, the commits that change what ran lead the suspects."""
        if not self.environments.profiles[commits.package].graft or commits.wheels[0] == commits.wheels[1]:
            return None
        self.emit(Entered("grafts"))
        try:
            ranked = (grafts := Grafts(commits, self.runs, self.emit)).suspects()
        except Unavailable as error:
            self.tell(note("grafts-impossible", why=str(error)))
            return None
        top = max(commits.scores.values(), default=0)
        commits = replace(
            commits, scores={**commits.scores, **{each.entry.hash: top + each.score for each in ranked}}
        )
        self._show(reached := Reached(commits, no_flip=NoFlip.UNDECIDED))
        for flip in search_grafts(grafts, ranked):
            found = Reached(commits, proof := prove(flip))
            if proof.missing == "not-a-carrier" and proof.doubt and proof.doubt.instead:
                inside = self._by_grafting(proof.doubt.instead)
                found = inside if inside and inside.proof else found
            if found.is_proved or found.leaves_the_nightlies:
                return found
            # The search for a better one may take the rest of the budget.
            self._show(reached := reached if reached.proof else found)
        for each in (
            *islice(grafts.faults.values(), 3),
            *(() if reached.proof else [note("grafts-in-vain")]),
        ):
            self.tell(each)
        return reached

    def _by_building(self, reached: Reached, ranges: Iterator[CommitRange]) -> Reached:
        """Builds do not borrow binaries, so they overrule whatever overlays left open."""
        if self.compiles != "all":
            self.tell(note("builds-off"))
            return reached
        self.emit(Entered("builds"))
        narrowed = [] if reached.no_flip or reached.proof else [reached.commits]
        for commits in chain(narrowed, ranges):
            if (
                built := self._search(partial(search_builds, emit=self.emit), commits)
            ).no_flip != NoFlip.ALIKE:
                return reached if built.no_flip else built
            if commits in narrowed:
                reached = replace(
                    reached, commits=replace(commits, entries=commits.whole), no_flip=NoFlip.UNDECIDED
                )
        self.tell(note("builds-alike"))
        return reached

    def _scores(self, commits: CommitRange, edge: Edge) -> dict[str, float]:
        """How suspicious each commit looks."""
        if len(possible := list(filter(commits.may_matter, commits.entries))) < 2:
            return {entry.hash: 1.0 for entry in possible}
        scores = commits.history.rank(commits.entries, clues_of(edge, self.runs, self.title))
        return {entry.hash: score for entry, score in zip(commits.entries, scores, strict=True)}

    def _show(self, reached: Reached) -> None:
        commits, proof = reached.commits, reached.proof
        hashes = dict.fromkeys(
            [*([proof.flip.commit] if proof else []), *(entry.hash for entry in commits.suspects())]
        )
        suspects = tuple(map(commits.history.describe, islice(hashes, SUSPECTS_SHOWN)))
        ends = None if proof or reached.no_flip else (commits.old, commits.commits[-1])
        self.tell(Suspected(suspects, ends, proof.missing if proof else None, proof.checks if proof else {}))


def _better(python: Reached, grafted: Reached | None) -> Reached:
    """What the Python methods have shown stands, unless a graft does better."""
    if grafted and (grafted.is_proved or (not python.proof and (grafted.proof or python.no_flip))):
        return grafted
    return python


def _naming(proof: Proof) -> Iterator[Detail]:
    flip, history = proof.flip, proof.flip.commits.history
    sides = flip.runs.chosen(flip.edge.good), flip.runs.chosen(flip.edge.bad)
    yield Named(history.describe(flip.commit), flip.method, flip.runs.counts(flip.edge), sides)
    yield from (*flip.notes(), *edge_notes(flip.edge, flip.runs))
    if proof.picked_as:
        yield note("cherry-picked", commit=proof.picked_as)
    for relation, other in history.relatives(flip.commit):
        yield note("relative", commit=flip.commit, relation=relation, other=other.hash, day=other.date)
