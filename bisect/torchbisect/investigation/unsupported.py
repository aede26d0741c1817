"""A reported pair that was never meant to go together: hold each side in turn and move the other."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

from torchbisect.catalog.release import Release
from torchbisect.investigation.blame import Culprit, blame
from torchbisect.investigation.case import Case
from torchbisect.investigation.points import Edge, Track
from torchbisect.investigation.releases import line_of, look_outward
from torchbisect.investigation.reproduce import Anchor
from torchbisect.probe import Candidate


def unsupported_pair(anchor: Anchor) -> tuple[Release, Release] | None:
    """The package's release and its companion's, if the first's metadata rules out the second."""
    case, candidate = anchor.lead.case, anchor.candidate
    found = [
        case.catalog.find(each.package, each.version, candidate.variant, candidate.python)
        for each in candidate.sources
    ]
    if len(found) < 2 or not found[0] or not found[1] or anchor.point.commit:
        return None
    supported = case.recipes.supported(found[0])
    if supported is None or found[1].number in supported:
        return None
    case.notebook.write(
        unsupported=f"{found[0].package} {found[0].version} requires {found[1].package}{supported}, "
        f"so running it with {found[1].package} {found[1].version} is unsupported."
    )
    return found[0], found[1]


def hold_each_side(anchor: Anchor, leader: Release, companion: Release) -> Iterator[Culprit]:
    case = anchor.lead.case
    recipes = case.recipes

    def mixed(one: Release, other: Release) -> list[Candidate]:
        ways = [recipes.candidate(one, pinned=pinned, beside=other) for pinned in (True, False)]
        later = max(one.day or date.today(), other.day or date.today())
        return (
            [anchor.candidate] if (one, other) == (leader, companion) else [*ways, ways[-1].but(as_of=later)]
        )

    among = (
        case.catalog.nightlies(leader.package, recipes.variant)
        if companion.nightly
        else case.releases(leader.package)
    )
    moves = (
        (
            leader,
            recipes.supporting(leader.package, companion, among),
            companion,
            lambda each: mixed(each, companion),
        ),
        (
            companion,
            replace(recipes, held=()).companion(leader, {}),
            leader,
            lambda each: mixed(leader, each),
        ),
    )
    for start, goal, held, choices in moves:
        if goal and goal.pythons:
            track = Track(start.package, choices, {held.package: held.version})
            yield from _move(case, track, start, goal)


def _move(case: Case, track: Track, start: Release, goal: Release) -> Sequence[Culprit]:
    case.notebook.enter("releases")
    ends = [track.point(start), track.point(goal)]
    line = line_of(case, track, ends)
    first, last = map(line.index, ends)
    way = line[first : last + 1] if first < last else line[last : first + 1][::-1]
    found = look_outward(case, way, "fixed" if first < last else "regression")
    if isinstance(found, Edge):
        case.notebook.enter("blame")
        return blame(case, found, track)
    held = " ".join(next(iter(track.held.items())))
    case.notebook.note(
        f"With {held} held, no {track.package} from {start.version} to {goal.version} was found to pass."
    )
    return []
