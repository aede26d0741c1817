"""The last resort: compile commits, strongest suspects first."""

from collections.abc import Callable

from torchbisect.investigation.axes import Axis, bisect
from torchbisect.investigation.axes.commits import CommitRange, Flip, flip_in_one_environment
from torchbisect.investigation.axes.overlays import NoFlip
from torchbisect.investigation.events import note
from torchbisect.investigation.locate import affords
from torchbisect.investigation.points import Edge
from torchbisect.investigation.runs import Evidence
from torchbisect.search import Ask

# A build, in runs. Its exact worth matters little once it dwarfs a run.
BUILD_COST = 1000.0


class _CannotBuild(Exception):
    pass


def search_builds(
    commits: CommitRange, evidence: Evidence, on_range: Callable[[CommitRange], None]
) -> Flip | CommitRange | NoFlip:
    """A commit that flips the result, or a smaller range whose inside cannot be built."""
    points, environments = [commits.build(each) for each in commits.commits], evidence.environments
    last: list[int] = []

    def before_step(ask: Ask) -> None:
        if (evidence.state(points[ask.before]), evidence.state(points[ask.after])) == commits.states:
            on_range(commits.within(points[ask.before].label, points[ask.after].label))
        last.extend(ask.indices)
        if not all(affords(points[index], environments, evidence.emit) for index in ask.indices):
            raise _CannotBuild

    costs = [1.0 if environments.is_built(point.choices[0]) else BUILD_COST for point in points]
    # A commit's parent is nearly free to build, while any other suspect costs almost a clean build.
    priors = commits.priors([commits.may_matter(entry) for entry in commits.entries], leader_first=True)
    try:
        found = bisect(Axis(points, commits.change, priors, costs, trust_ends=True), evidence, before_step)
    except _CannotBuild:
        return NoFlip.UNDECIDED
    if isinstance(found, Edge):
        if found.untestable:
            return commits.within(found.before.label, found.after.label)
        edge = flip_in_one_environment(found.before, found.after, commits.change, evidence)
        return Flip(found.after.label, "build", edge) if edge else NoFlip.UNDECIDED
    if found.why in ("both-good", "both-bad", "reversed"):
        return NoFlip.ALIKE
    skipped = [points[index] for index in last if evidence.state(points[index]) == "skip"]
    evidence.emit(
        note("builds-failed", why=evidence.why_skipped(skipped[-1]).reason) if skipped else note("noisy")
    )
    return NoFlip.UNDECIDED
