"""From two wheels to one commit, cheapest evidence first: overlays, single functions, undoing, and builds."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice, tee

from torchbisect.core.errors import Unavailable
from torchbisect.investigation.axes import confirm, edge_notes
from torchbisect.investigation.axes.builds import search_builds
from torchbisect.investigation.axes.commits import CommitRange, Flip, commit_ranges
from torchbisect.investigation.axes.functions import FunctionRange, authors_of, by_function, suspicion
from torchbisect.investigation.axes.grafts import Grafts, search_grafts
from torchbisect.investigation.axes.overlays import NoFlip, search_overlays, wheels_differ_in_python
from torchbisect.investigation.events import (
    Detail,
    Doing,
    Entered,
    Isolated,
    Named,
    NarrowedToNightlies,
    Suspected,
    note,
)
from torchbisect.investigation.points import Edge
from torchbisect.investigation.proof import Proof, prove
from torchbisect.investigation.runs import Evidence
from torchbisect.investigation.stages.blame import Culprit
from torchbisect.investigation.stages.isolate import clues_of, isolate
from torchbisect.options import Compile
from torchbisect.pycode.functions import compare
from torchbisect.verdict import CodeChange

SUSPECTS_SHOWN = 10
MOST_UNDONE = 12
Tell = Callable[[Detail], None]
Search = Callable[[CommitRange, Evidence, Callable[[CommitRange], None]], Flip | CommitRange | NoFlip]


@dataclass(frozen=True)
class Outcome:
    """How far a method got. With neither `proof` nor `no_flip`, it narrowed the range to `commits`."""

    commits: CommitRange
    proof: Proof | None = None
    no_flip: NoFlip | None = None
    looks_native: bool = False
    """No executed Python function explains the change."""
    authors: Mapping[str, float] = field(default_factory=dict)
    """Of the lines that could not be swapped. They are undone first, but no likelier than a native suspect."""

    @property
    def is_proved(self) -> bool:
        return bool(self.proof and not self.proof.missing)

    @property
    def leaves_the_nightlies(self) -> bool:
        """Whether the nightlies' boundary turned out to be another than that of the releases."""
        doubt, outer = self.proof and self.proof.doubt, self.commits.outer
        return bool(doubt and outer and doubt.instead is outer)


def find_commit(edge: Edge, culprit: Culprit, title: str, tell: Tell, *, compiles: Compile) -> Proof | None:
    """`edge` is the narrowest boundary known, and the culprit's is the one that the finding began with."""
    releases, evidence, reported = culprit.edge, culprit.evidence, culprit.unrun_before
    evidence.emit(Doing(note("reading-history", package=edge.package)))
    is_narrower = releases != edge and releases.package == edge.package
    outer = next(commit_ranges(releases, evidence), None) if is_narrower else None
    onward = reported and reported.package == edge.package and Edge(edge.change, releases.after, reported)
    beyond = next(commit_ranges(onward, evidence), None) if onward else None
    outcome = _by_every_method(edge, outer, beyond, evidence, title, tell, compiles=compiles)
    # A patch release has only the commits that were picked for it, so the nightlies may show another cause.
    is_elsewhere = (
        outer
        and outer.exact
        and outcome
        and not outcome.proof
        and not outer.history.is_ancestor(outcome.commits.whole[0].hash, outer.commits[-1])
    )
    if outer and (not outcome or outcome.leaves_the_nightlies or is_elsewhere):
        tell(NarrowedToNightlies(None, evidence.counts(releases)))
        inner = outcome.commits.positions if outcome else {}
        outcome = _by_every_method(releases, None, beyond, evidence, title, tell, compiles=compiles)
        if outcome and outcome.proof and outcome.proof.flip.commit in inner:
            tell(NarrowedToNightlies(edge, evidence.counts(edge)))
    if not outcome:
        tell(note("history-lacks-wheels", before=edge.before.name, after=edge.after.name))
        return None
    _show(outcome, tell)
    if outcome.proof:
        tell(Isolated(_changes(outcome.proof.flip, outcome.commits, evidence)))
    if outcome.proof and outcome.proof.doubt:
        tell(outcome.proof.doubt.why)
    elif outcome.proof:
        _name(outcome.proof, outcome.commits, evidence, tell)
    elif not outcome.no_flip:
        tell(note("commits-untestable", count=len(outcome.commits.entries) - 1))
    return outcome.proof


def proved_commit(edge: Edge, evidence: Evidence, *, may_graft: bool) -> str | None:
    """The commit at a boundary that is no finding of the verdict's, if it passes every check without a build."""
    compiles: Compile = "files" if may_graft else "none"
    outcome = _by_every_method(edge, None, None, evidence, "", lambda _: None, compiles=compiles)
    return outcome.proof.flip.commit if outcome and outcome.proof and outcome.is_proved else None


def _by_every_method(
    edge: Edge,
    outer: CommitRange | None,
    beyond: CommitRange | None,
    evidence: Evidence,
    title: str,
    tell: Tell,
    *,
    compiles: Compile,
) -> Outcome | None:
    """None if the history has no such range."""

    def ranked(commits: CommitRange) -> CommitRange:
        return replace(commits, outer=outer, beyond=beyond, scores=_scores(commits, edge, evidence, title))

    ranges = commit_ranges(edge, evidence)
    first = next(ranges, None)
    # Nightlies from before the older release's branch was cut show some earlier change.
    if not first or (outer and first.history.is_ancestor(first.commits[-1], outer.old)):
        return None
    for_overlays, for_native, for_functions, for_builds = tee(ranges, 4)
    outcome = _search(search_overlays, whole := ranked(first), evidence, tell)
    if outcome.no_flip == NoFlip.ALIKE and outcome.commits is whole:
        # If the wheels' Python files do differ, the ends were misplaced. Otherwise the cause is native, and
        # a wider range would only turn up the commit that began to use the native code.
        if wheels_differ_in_python(whole, evidence):
            wider = (_search(search_overlays, ranked(each), evidence, tell) for each in for_overlays)
            outcome = next((each for each in wider if not each.no_flip), outcome)
        else:
            tell(note("python-makes-no-difference"))
            native = (ranked(each) for each in islice(for_native, 3) if each.has_native)
            whole = replace(whole if whole.has_native else next(native, whole), native_only=True)
            outcome = replace(outcome, commits=whole)
    if not whole.native_only and (not outcome.proof or outcome.proof.missing == "enough"):
        others = map(ranked, islice(for_functions, 3 * (outcome.commits is whole)))
        outcome = _by_function(outcome, others, edge, evidence, title, tell)
    python = outcome
    for method in ("graft", "undo") if outcome.looks_native else ("undo", "graft"):
        if outcome.is_proved or outcome.leaves_the_nightlies:
            return outcome
        if method == "undo" and not outcome.proof and not whole.native_only:
            outcome = undone if (undone := _undo_suspects(python, evidence)).proof else outcome
        if method == "graft" and compiles != "none" and whole.has_native:
            outcome = _better(outcome, _by_grafting(whole, evidence, tell))
    if outcome.is_proved or outcome.leaves_the_nightlies or not whole.has_native:
        return outcome
    if compiles != "all":
        tell(note("builds-off"))
        return outcome
    evidence.emit(Entered("builds"))
    widest = (ranked(each) for each in for_builds if len(each.entries) > len(whole.entries))
    return _by_building(outcome, chain([whole], islice(widest, 1)), evidence, tell)


def _better(python: Outcome, grafted: Outcome | None) -> Outcome:
    """What the Python methods have shown stands, unless a graft does better."""
    if grafted and (grafted.is_proved or (not python.proof and (grafted.proof or python.no_flip))):
        return grafted
    return python


def _search(search: Search, commits: CommitRange, evidence: Evidence, tell: Tell) -> Outcome:
    """Search, and go on for as long as a check shows that the cause lies elsewhere in the range."""
    undecided = Outcome(commits, no_flip=NoFlip.UNDECIDED)
    if not commits.entries:
        return undecided
    _show(undecided, tell)
    found = search(commits, evidence, lambda reached: _show(Outcome(reached), tell))
    if not isinstance(found, Flip):
        return Outcome(commits, no_flip=found) if isinstance(found, NoFlip) else Outcome(found)
    # The checks take runs too, and until they are done the range is no safer than the commit.
    _show(undecided, tell)
    outcome = Outcome(commits, proof := prove(found, commits, evidence))
    if not proof.doubt or not proof.doubt.instead or outcome.leaves_the_nightlies:
        return outcome
    further = _search(search, proof.doubt.instead, evidence, tell)
    if proof.missing == "lasts":
        tell(proof.doubt.why)
    return outcome if further.no_flip and proof.missing != "lasts" else further


def _by_function(
    outcome: Outcome, others: Iterator[CommitRange], edge: Edge, evidence: Evidence, title: str, tell: Tell
) -> Outcome:
    """Find the functions at fault between the wheels, and then search only their versions."""
    found = isolate(edge, evidence, title, tell, partial(suspicion, outcome.commits))
    evidence.emit(Entered("commits"))
    if not found.swapped:
        # A function that cannot be swapped whole can still have one commit's edits undone.
        commits = replace(outcome.commits, executed=found.executed)
        authors = authors_of(found.open_lines, commits)
        return replace(outcome, commits=commits, looks_native=found.is_alike, authors=authors)
    for commits in chain([outcome.commits], others):
        # What the functions call seldom matters, and each further definition can keep a version from running.
        for brought in dict.fromkeys([(), found.brought]):
            versions = by_function(replace(commits, executed=found.executed), found.swapped, brought)
            if (searched := _search(search_overlays, versions, evidence, tell)).is_proved:
                break
        # It may complete what overlays left unproved, but where the two disagree neither is named.
        if searched.proof and not outcome.proof:
            return searched
        if searched.proof and outcome.proof and outcome.proof.flip.commit == searched.proof.flip.commit:
            return searched if searched.is_proved else outcome
        if searched.no_flip != NoFlip.ALIKE:
            # Its suspects are the better ones, but a range of them has passed none of the checks.
            is_better = outcome.no_flip and not outcome.proof
            return Outcome(searched.commits, no_flip=NoFlip.UNDECIDED) if is_better else outcome
    return outcome


def _changes(flip: Flip, commits: CommitRange, evidence: Evidence) -> tuple[CodeChange, ...]:
    """What the commit does to the code that was swapped, or to as much of it as the failure executes."""
    if flip.changes or flip.method == "build":
        return flip.changes
    old, new = commits.sides_of(flip.commit)
    if isinstance(commits, FunctionRange):
        rest = set(commits.rest_of(commits.history.step(flip.edge.before.commit or flip.commit, flip.commit)))
        called = (each for code in (new, old) for each in compare.mentioned(commits.swapped, rest, code))
        return compare.changes([*commits.swapped, *commits.brought, *called], old, new)
    if flip.method == "revert":
        paths = commits.whole[commits.positions[flip.commit]].paths
        return compare.changes(sorted(each for each in commits.executed if each.path in paths), old, new)
    if flip.method != "overlay" or not (trace := evidence.traced(flip.edge.bad).run.trace):
        return ()
    return compare.changes(
        sorted(compare.executed(trace, new if commits.change == "regression" else old)), old, new
    )


def _undo_suspects(outcome: Outcome, evidence: Evidence) -> Outcome:
    """Where overlays cannot run, undo each suspect's Python changes on the newer wheel."""
    commits, proofs = outcome.commits, []
    best, most = (max(each.values(), default=0) or 1 for each in (commits.scores, outcome.authors))
    scores = {
        each: commits.scores.get(each, 0) / best / 4 + outcome.authors.get(each, 0) / most
        for each in commits.commits
    }
    for entry in [entry for entry in replace(commits, scores=scores).suspects() if entry.python][
        :MOST_UNDONE
    ]:
        without, wheel = commits.undone(entry.hash)
        if evidence.settle(without) == commits.states[0] and (
            edge := confirm(without, wheel, commits.change, evidence)
        ):
            proofs.append(prove(Flip(entry.hash, "revert", edge), commits, evidence))
    # Of two changes that each suffice and are each needed, neither is the one.
    proved = [proof for proof in proofs if not proof.missing]
    return replace(outcome, proof=(proved or proofs)[0]) if proofs and len(proved) < 2 else outcome


def _by_grafting(commits: CommitRange, evidence: Evidence, tell: Tell) -> Outcome | None:
    """None where grafts cannot be made. With no flip, the commits that change what ran lead the suspects."""
    if not evidence.profiles[commits.package].graft or commits.wheels[0] == commits.wheels[1]:
        return None
    evidence.emit(Entered("grafts"))
    try:
        ranked = (grafts := Grafts(commits, evidence)).suspects()
    except Unavailable as error:
        tell(note("grafts-impossible", why=str(error)))
        return None
    top = max(commits.scores.values(), default=0)
    commits = replace(
        commits, scores={**commits.scores, **{each.entry.hash: top + each.score for each in ranked}}
    )
    _show(outcome := Outcome(commits, no_flip=NoFlip.UNDECIDED), tell)
    for flip in search_grafts(grafts, ranked):
        found = Outcome(commits, proof := prove(flip, grafts.commits, evidence))
        if proof.missing == "not-a-carrier" and proof.doubt and proof.doubt.instead:
            inside = _by_grafting(proof.doubt.instead, evidence, tell)
            found = inside if inside and inside.proof else found
        if found.is_proved or found.leaves_the_nightlies:
            return found
        outcome = outcome if outcome.proof else found
    for each in (*islice(grafts.faults.values(), 3), *(() if outcome.proof else [note("grafts-in-vain")])):
        tell(each)
    return outcome


def _by_building(outcome: Outcome, ranges: Iterator[CommitRange], evidence: Evidence, tell: Tell) -> Outcome:
    """Builds do not borrow binaries, so they overrule whatever overlays left open."""
    narrowed = [] if outcome.no_flip or outcome.proof else [outcome.commits]
    for commits in chain(narrowed, ranges):
        if (built := _search(search_builds, commits, evidence, tell)).no_flip != NoFlip.ALIKE:
            return outcome if built.no_flip else built
        if commits in narrowed:
            outcome = replace(
                outcome, commits=replace(commits, entries=commits.whole), no_flip=NoFlip.UNDECIDED
            )
    tell(note("builds-alike"))
    return outcome


def _scores(commits: CommitRange, edge: Edge, evidence: Evidence, title: str) -> dict[str, float]:
    """How suspicious each commit looks."""
    if len(possible := list(filter(commits.may_matter, commits.entries))) < 2:
        return {entry.hash: 1.0 for entry in possible}
    scores = commits.history.rank(commits.entries, clues_of(edge, evidence, title))
    return {entry.hash: score for entry, score in zip(commits.entries, scores, strict=True)}


def _show(outcome: Outcome, tell: Tell) -> None:
    commits, proof = outcome.commits, outcome.proof
    hashes = dict.fromkeys(
        [*([proof.flip.commit] if proof else []), *(entry.hash for entry in commits.suspects())]
    )
    suspects = tuple(map(commits.history.describe, islice(hashes, SUSPECTS_SHOWN)))
    reached = None if proof or outcome.no_flip else (commits.old, commits.commits[-1])
    tell(Suspected(suspects, reached, proof.missing if proof else None, proof.checks if proof else {}))


def _name(proof: Proof, commits: CommitRange, evidence: Evidence, tell: Tell) -> None:
    flip = proof.flip
    tell(Named(commits.history.describe(flip.commit), flip.method, evidence.counts(flip.edge)))
    if flip.method == "overlay":
        tell(
            note(
                "binaries",
                name=f"{commits.package} {evidence.chosen(flip.edge.after).version(commits.package)}",
            )
        )
    for each in edge_notes(flip.edge, evidence):
        tell(each)
    if proof.picked_as:
        tell(note("cherry-picked", commit=proof.picked_as))
    for relation, other in commits.history.relatives(flip.commit):
        tell(note("relative", commit=flip.commit, relation=relation, other=other.hash, day=other.date))
