"""The last resort: compile commits, strongest suspects first."""

from dataclasses import dataclass, replace

from torchbisect.core.values import Result
from torchbisect.investigation.axes import Axis, bisect
from torchbisect.investigation.axes.commits import CommitRange, flip_in_one_environment
from torchbisect.investigation.events import Emit, note
from torchbisect.investigation.locate import affords
from torchbisect.investigation.methods.checkout import CheckoutFlip
from torchbisect.investigation.methods.flip import Doubt, Flip, NoFlip, OnRange, not_run
from torchbisect.investigation.points import Edge, Point
from torchbisect.investigation.runs import Runs
from torchbisect.search import Ask

# A build, in runs. Its exact worth matters little once it dwarfs a run.
BUILD_COST = 1000.0


@dataclass(frozen=True)
class BuildFlip(CheckoutFlip):
    method = "build"
    tries_neighbours = False
    emit: Emit

    def point_at(self, commit: str, span: CommitRange) -> Point:
        return span.build(commit)

    def result_at(self, point: Point) -> Result:
        return super().result_at(point) if affords(point, self.commits.environments, self.emit) else "skip"

    def check_flips(self) -> Doubt | None:
        return self.check_all_else_equal(against_parent=True)

    def check_lasts(self) -> Doubt | None:
        return super().check_lasts() or self._check_workarounds()

    def of_original(self, original: str, parent: str) -> None:
        """That would take two clean builds of another branch."""

    def _check_workarounds(self) -> Doubt | None:
        """Python may undo a native change for a while. The newer wheel has that change, so overlays can show it."""
        commits, (earlier, later) = self.commits, self.commits.states
        if (nearby := self.touching(self.entry, commits.after(self.commit).entries)) is None:
            return not_run(note("later-unknown", commit=self.commit))
        for commit in nearby:
            if (
                state := self.runs.check(point := commits.overlay(commit, commits.wheels[1:]), later)
            ) == earlier:
                instead = replace(commits.after(commit), native_only=False)
                return Doubt(note("undone-later", commit=self.commit, later=commit), instead)
            if state == "skip" and self.runs.is_unfinished(point):
                return not_run(note("later-untestable", commit=self.commit, later=commit))
        return None


class _CannotBuild(Exception):
    pass


def search_builds(
    commits: CommitRange, runs: Runs, on_range: OnRange, emit: Emit
) -> Flip | CommitRange | NoFlip:
    """A commit that flips the result, or a smaller range whose inside cannot be built."""
    points, environments = [commits.build(each) for each in commits.commits], commits.environments
    last: list[int] = []

    def before_step(ask: Ask) -> None:
        if (runs.state(points[ask.before]), runs.state(points[ask.after])) == commits.states:
            on_range(commits.within(points[ask.before].label, points[ask.after].label))
        last.extend(ask.indices)
        if not all(affords(points[index], environments, emit) for index in ask.indices):
            raise _CannotBuild

    costs = [1.0 if environments.is_built(point.choices[0]) else BUILD_COST for point in points]
    # A commit's parent is nearly free to build, while any other suspect costs almost a clean build.
    priors = commits.priors([commits.may_matter(entry) for entry in commits.entries], leader_first=True)
    try:
        found = bisect(Axis(points, commits.change, priors, costs, trust_ends=True), runs, before_step)
    except _CannotBuild:
        return NoFlip.UNDECIDED
    if isinstance(found, Edge):
        if found.untestable:
            return commits.within(found.before.label, found.after.label)
        edge = flip_in_one_environment(found.before, found.after, commits.change, runs)
        return BuildFlip(found.after.label, edge, commits, runs, emit) if edge else NoFlip.UNDECIDED
    if found.why in ("both-good", "both-bad", "reversed"):
        return NoFlip.ALIKE
    skipped = [points[index] for index in last if runs.state(points[index]) == "skip"]
    emit(note("builds-failed", why=runs.why_skipped(skipped[-1]).reason) if skipped else note("noisy"))
    return NoFlip.UNDECIDED
