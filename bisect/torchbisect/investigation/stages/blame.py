"""Of all that changed across a boundary, what is to blame? Swap one thing at a time and see."""

from dataclasses import dataclass, replace
from fnmatch import fnmatch

from torchbisect.catalog.release import Release
from torchbisect.core.probe import SCRIPT, Candidate, Source
from torchbisect.core.values import Result
from torchbisect.investigation.axes import confirm
from torchbisect.investigation.axes.releases import search_between
from torchbisect.investigation.candidates import Candidates, forcing, name_of
from torchbisect.investigation.events import Emit, Entered, Note, note
from torchbisect.investigation.points import Direction, Edge, Point, Series, fixed_point
from torchbisect.investigation.runs import Runs
from torchbisect.profiles import Profile

PYTHON, VARIANT = "python", "cuda"
MOST_SWAPS = 10
MOST_DEPTH = 3


@dataclass(frozen=True)
class Culprit:
    edge: Edge
    series: Series | None
    """None for Python and the CUDA variant, which have no nightlies or commits to search."""
    runs: Runs
    notes: tuple[Note, ...] = ()
    separated: bool = True
    """False while something else changed too and runs could not tell the two apart."""
    leads: bool = False
    unrun_before: Point | None = None
    """The reported version, if a release between the edge and it did not run."""
    owner: Edge | None = None
    """For a dependency: the boundary of the package that brought it in."""


@dataclass(frozen=True)
class Crossing:
    """The two environments on either side of an edge."""

    edge: Edge
    candidates: Candidates
    runs: Runs

    @property
    def sides(self) -> tuple[Candidate, Candidate]:
        return self.runs.chosen(self.edge.before), self.runs.chosen(self.edge.after)

    def differences(self) -> dict[str, tuple[str, str]]:
        """Old and new versions of what can be swapped, the likeliest causes first."""
        old, new = self.sides
        before, after = (self.candidates.environments.plan(each).versions for each in self.sides)
        profiles = [self.candidates.profiles[source.package] for source in new.sources]
        gpu_only = [pattern for profile in profiles for pattern in profile.swappable_on_gpu]
        first = [*(each.name for each in profiles), *(name for each in profiles for name in each.swappable)]
        first += [
            name for name in after if self.runs.experiment.device == "cuda" and _matches(name, gpu_only)
        ]
        first += map(name_of, self.candidates.extras)
        # The CUDA libraries that no profile names are tied to the build, and are gigabytes each.
        unused = [*gpu_only, "nvidia-*", "cuda-*", *self.candidates.environments.plan(new).left_out]
        rest = [name for name in after if not _matches(name, unused)]
        found = {PYTHON: (old.python, new.python), VARIANT: (old.variant, new.variant)}
        found |= {
            name: (before[name], after[name]) for name in (*first, *rest) if name in before and name in after
        }
        return {
            name: pair for name, pair in found.items() if pair[0] != pair[1] and name != self.edge.package
        }

    def state(self, candidate: Candidate, expected: Result) -> Result:
        return self.runs.check(fixed_point(candidate, self.edge.package), expected)

    def carried_over(self, side: int) -> Result:
        """The result of one side's version of the package among the other side's dependencies."""
        package, setting = self.edge.package, self.sides[1 - side]
        candidate = setting.using(Source(package=package, version=self.sides[side].version(package)))
        profiles = [self.candidates.profiles[source.package] for source in candidate.sources]
        patterns = [name for each in profiles for name in each.swappable]
        patterns += [
            name
            for each in profiles
            for name in each.swappable_on_gpu
            if self.runs.experiment.device == "cuda"
        ]
        # Left alone, the package's own pins would move these too.
        kept = {
            name: version
            for name, version in self.candidates.environments.plan(setting).versions.items()
            if not candidate.source(name)
            and (_matches(name, patterns) or not self.candidates.profiles[package].swappable)
        }
        return self.state(forcing(candidate, kept), self.edge.states[side])

    def moved_alone(self) -> bool | None:
        """Whether the package itself flips the result with all else held. None if neither way runs."""
        for side in (1, 0):
            if (state := self.carried_over(side)) != "skip":
                return state == self.edge.states[side]
        return None

    def python_moved_alone(self) -> bool | None:
        """Whether the package's Python files flip the result on the other side's binaries. None if neither way runs."""
        package = self.edge.package
        for side in (0, 1):
            lender = self.sides[side].version(package)
            mixed = self.sides[1 - side].changing(package, via="overlay", python_from=lender)
            if (state := self.state(mixed, self.edge.states[side])) != "skip":
                return state == self.edge.states[side]
        return None

    def swap(self, name: str, versions: tuple[str, str]) -> tuple[bool | None, Candidate]:
        """Whether swapping one thing flips the result, and where. None if neither way runs."""
        for side, setting in enumerate(reversed(self.sides)):
            if (
                state := self.state(swapped(setting, name, versions[side]), self.edge.states[side])
            ) != "skip":
                return state == self.edge.states[side], setting
        return None, setting


def blame(edge: Edge, series: Series, candidates: Candidates, runs: Runs, emit: Emit) -> list[Culprit]:
    emit(Entered("blame"))
    crossing = Crossing(edge, candidates, runs)
    changed, companion = crossing.differences(), candidates.profiles[series.package].companion or ""
    notes = (
        (note("python-changed", old=changed[PYTHON][0], new=changed[PYTHON][1]),) if PYTHON in changed else ()
    )
    alone = crossing.moved_alone() if changed and not (edge.before.commit or edge.after.commit) else True
    # The binaries of a pair must match, but Python files can cross over. That is cheaper than a swap for each dependency.
    crossed = crossing.python_moved_alone() if alone is None and companion in changed else None
    if alone or crossed:
        return [Culprit(edge, series, runs, notes)]
    if others := [replace(each, owner=edge) for each in blame_dependencies(crossing)]:
        # It takes both when the package still flips the result with the new dependencies held.
        if crossing.carried_over(0) != edge.states[0]:
            return others
        return [
            Culprit(edge, series, runs, (*notes, note("takes-both", other=others[0].edge.package))),
            *others,
        ]
    if alone is None and companion in changed:
        return [_split_pair(crossing, series, companion, is_crossed=crossed is not None)]
    if edge.before.label == edge.after.label and companion in changed:
        edge, series = (
            _as_companion(crossing, companion),
            _paired_series(candidates, series.package, companion),
        )
        del changed[companion]
    unsure = (note("others-changed", names=list(changed)),) if changed else ()
    return [Culprit(edge, series, runs, unsure, separated=False)]


def blame_dependencies(crossing: Crossing, depth: int = MOST_DEPTH) -> list[Culprit]:
    """The first swap that flips the result and holds up, narrowed to two of that package's releases."""
    candidates, runs, change = crossing.candidates, crossing.runs, crossing.edge.change
    for name, (old, new) in list(crossing.differences().items())[:MOST_SWAPS]:
        flips, setting = crossing.swap(name, (old, new))
        if flips and name in (PYTHON, VARIANT):
            before, after = (
                Point(name, each, tuple).only(swapped(setting, name, each)) for each in (old, new)
            )
            if edge := confirm(before, after, change, runs):
                return [Culprit(edge, None, runs)]
        elif flips:
            series = _series_in(setting, name, candidates)
            points = [
                series.point(each) for each in releases_between(candidates, name, old, new, setting.python)
            ]
            if len(points) > 1:
                backwards: Direction = "fixed" if change == "regression" else "regression"
                found = search_between(
                    points, change if points[0].label == old else backwards, candidates, runs
                )
                if isinstance(found, Edge):
                    return _or_its_dependency(Crossing(found, candidates, runs), series, depth)
    return []


def _or_its_dependency(crossing: Crossing, series: Series, depth: int) -> list[Culprit]:
    """A release that raises its floor for another package brings that one along, and may have no part in the failure."""
    edge, runs = crossing.edge, crossing.runs
    along = [name for name in crossing.differences() if name not in series.held]
    if not along or crossing.moved_alone():
        return [Culprit(edge, series, runs)]
    if depth and (others := blame_dependencies(crossing, depth - 1)):
        return others
    return [Culprit(edge, series, runs, (note("others-changed", names=along),), separated=False)]


def swapped(candidate: Candidate, name: str, version: str) -> Candidate:
    if name == PYTHON:
        return candidate.but(python=version)
    if name == VARIANT:
        return candidate.but(variant=version)
    return candidate.using(Source(package=name, version=version))


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _series_in(setting: Candidate, package: str, candidates: Candidates) -> Series:
    """The package's releases, each swapped into `setting`."""
    leader = setting.sources[0].package
    paired = candidates.profiles[leader].companion == package

    def choices(release: Release) -> list[Candidate]:
        pairs = _paired_series(candidates, leader, package).choices(release) if paired else []
        return [swapped(setting, package, release.version), *pairs]

    return Series(
        package, choices, {each.package: each.version for each in setting.sources if each.package != package}
    )


def releases_between(
    candidates: Candidates, package: str, one: str, other: str, python: str
) -> list[Release]:
    ends = [candidates.find(package, version, python) for version in (one, other)]
    if not ends[0] or not ends[1]:
        return []
    low, high = sorted((ends[0], ends[1]), key=lambda release: release.number)
    inner = [each for each in candidates.releases(package) if low.number < each.number < high.number]
    return [low, *(each for each in inner if python in each.pythons), high]


def _split_pair(crossing: Crossing, series: Series, companion: str, *, is_crossed: bool) -> Culprit:
    """The two cannot be mixed. If `is_crossed`, the package's Python files were seen to make no difference."""
    edge, runs, package = crossing.edge, crossing.runs, series.package
    old, new = versions = crossing.differences()[companion]
    if crossing.swap(companion, versions)[0] is False:
        why = note("other-swapped-in-vain", other=companion, old=old, new=new)
    elif not is_crossed or _may_run_native_code(edge, runs, crossing.candidates.profiles[package]):
        why = note("inseparable", other=companion, old=old, new=new)
    else:
        series = _paired_series(crossing.candidates, package, companion)
        return Culprit(
            _as_companion(crossing, companion), series, runs, (note("other-cleared", other=package),)
        )
    return Culprit(edge, series, runs, (why,), separated=False)


def _may_run_native_code(edge: Edge, runs: Runs, profile: Profile) -> bool:
    """False only if the profile lists the files that call the package's binaries, and the failure enters none."""
    failure = runs.failure(edge.bad)
    if not profile.native_callers or not failure:
        return True
    frames = [frame for raised in failure.run.raised for frame in raised.frames if frame.file != SCRIPT]
    paths = [frame.file.removeprefix("site-packages/") for frame in frames]
    # An import that fails has run every module's set-up, which says nothing of what the failure needs.
    if not (frames and frames[0].function == "<module>"):
        if not (trace := runs.trace(edge.bad)):
            return True
        # The list may be incomplete. An operator's module has its package's name, as in `torch.ops.torchvision`.
        if {part for module in trace.native_modules for part in module.split(".")} & {*profile.import_names}:
            return True
        paths += [path for path, _ in trace.functions]
    return any(fnmatch(path, pattern) for path in paths for pattern in profile.native_callers)


def _as_companion(crossing: Crossing, companion: str) -> Edge:
    before, after = (
        replace(
            fixed_point(each, companion),
            release=crossing.candidates.find(companion, each.version(companion), each.python),
        )
        for each in crossing.sides
    )
    return replace(crossing.edge, before=before, after=after)


def _paired_series(candidates: Candidates, package: str, companion: str) -> Series:
    def choices(release: Release) -> list[Candidate]:
        partner = candidates.supporting(package, release) or candidates.releases(package)[-1]
        return [candidates.candidate(partner, pinned=pinned, beside=release) for pinned in (True, False)]

    return Series(companion, choices)
