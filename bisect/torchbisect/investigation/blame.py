"""Stage 5: of all that changed across a boundary, what is to blame? Swap one thing at a time and see."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch

from torchbisect.catalog.release import Release
from torchbisect.investigation.case import Case
from torchbisect.investigation.narrow import confirm
from torchbisect.investigation.points import Edge, Point, Track, fixed_point
from torchbisect.investigation.recipes import forcing, name_of
from torchbisect.investigation.releases import search_between
from torchbisect.probe import Candidate, Source, Trace
from torchbisect.profiles import Profile
from torchbisect.values import Result

PYTHON, VARIANT = "python", "cuda"
MOST_SWAPS = 10


@dataclass(frozen=True)
class Culprit:
    edge: Edge
    track: Track | None
    """None for Python and the CUDA variant, which have no nightlies or commits to search."""
    separated: bool = True
    """False while the companion changed too and runs could not tell the two apart."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Crossing:
    """The two environments on either side of an edge."""

    case: Case
    edge: Edge
    old: Candidate
    new: Candidate

    def differences(self) -> dict[str, tuple[str, str]]:
        """Old and new versions of what can be swapped, the likeliest causes first."""
        before, after = (self.case.workshop.planner.plan(each).versions for each in (self.old, self.new))
        profiles = [self.case.catalog.profiles[source.package] for source in self.new.sources]
        gpu_only = [pattern for profile in profiles for pattern in profile.swappable_on_gpu]
        on_gpu = self.case.lab.experiment.device == "cuda"
        first = [
            *(profile.name for profile in profiles),
            *(name for profile in profiles for name in profile.swappable),
        ]
        first += [name for name in after if on_gpu and any(fnmatch(name, pattern) for pattern in gpu_only)]
        first += map(name_of, self.case.recipes.extras)
        # The CUDA libraries that no profile names are tied to the build, and are gigabytes each.
        rest = [
            name
            for name in after
            if not any(fnmatch(name, each) for each in (*gpu_only, "nvidia-*", "cuda-*"))
        ]
        found = {PYTHON: (self.old.python, self.new.python), VARIANT: (self.old.variant, self.new.variant)}
        found |= {
            name: (before[name], after[name]) for name in (*first, *rest) if name in before and name in after
        }
        return {
            name: pair
            for name, pair in found.items()
            if pair[0] != pair[1] and name != self.edge.after.package
        }

    def state(self, candidate: Candidate, label: str) -> Result:
        point = fixed_point(self.edge.after.package, label, candidate)
        return self.case.settle(point)

    def moved_alone(self) -> bool | None:
        """Whether the package itself flips the result with all else held. None if neither way runs."""
        package = self.edge.after.package
        for side, (setting, other) in enumerate(((self.old, self.new), (self.new, self.old))):
            source = other.source(package)
            assert source
            crossed = _holding(self.case, setting.using(source), setting, package)
            state = self.state(crossed, f"{source.version} with the other side's dependencies")
            if state != "skip":
                return state == self.edge.states[1 - side]
        return None

    def flipping(self) -> Iterator[tuple[str, Candidate]]:
        """What flips the result when swapped by itself, with the environment in which it does."""
        for name, versions in list(self.differences().items())[:MOST_SWAPS]:
            flips, setting = self.swap(name, versions)
            if flips:
                yield name, setting

    def swap(self, name: str, versions: tuple[str, str]) -> tuple[bool | None, Candidate]:
        """Whether swapping one thing flips the result, and where. None if neither way runs."""
        for side, setting in enumerate((self.new, self.old)):
            state = self.state(swapped(setting, name, versions[side]), f"with {name} {versions[side]}")
            if state != "skip":
                return state == self.edge.states[side], setting
        return None, setting


def blame(case: Case, edge: Edge, track: Track) -> list[Culprit]:
    crossing = Crossing(case, edge, case.survey.chosen(edge.before), case.survey.chosen(edge.after))
    changed = crossing.differences()
    notes = (f"Python changed here too, from {' to '.join(changed[PYTHON])}.",) if PYTHON in changed else ()
    alone = crossing.moved_alone() if changed and not (edge.before.commit or edge.after.commit) else True
    if alone:
        return [Culprit(edge, track, notes=notes)]
    others = blame_dependencies(crossing)
    companion = case.catalog.profiles[track.package].companion or ""
    if others:
        # It takes both when the package still flips the result with the new dependencies held.
        source = crossing.old.source(track.package)
        assert source
        crossed = _holding(case, crossing.new.using(source), crossing.new, track.package)
        if crossing.state(crossed, f"{source.version} with the other side's dependencies") != edge.states[0]:
            return others
        both = f"It takes this change together with that of {others[0].edge.after.package}."
        return [Culprit(edge, track, notes=(*notes, both)), *others]
    if alone is None and companion in changed:
        return [_split_pair(crossing, track, companion)]
    unsure = f"{', '.join(changed)} changed here too, and swapping could not rule that out."
    return [Culprit(edge, track, separated=False, notes=(unsure,))]


def blame_dependencies(crossing: Crossing) -> list[Culprit]:
    """The first swap that flips the result and holds up, narrowed to two of that package's releases."""
    case, changed = crossing.case, crossing.differences()
    for name, setting in crossing.flipping():
        old, new = changed[name]
        if name in (PYTHON, VARIANT):
            ends = [fixed_point(name, version, swapped(setting, name, version)) for version in (old, new)]
            if edge := confirm(case, ends[0], ends[1], crossing.edge.change):
                return [Culprit(edge, None)]
            continue
        held = {source.package: source.version for source in setting.sources if source.package != name}
        track = Track(name, _with_release_of(case, setting), held)
        points = _releases_between(case, track, old, new, setting.python)
        change = crossing.edge.change
        if points and points[0].label != old:
            change = "fixed" if change == "regression" else "regression"
        if len(points) > 1 and isinstance(found := search_between(case, points, change), Edge):
            return [Culprit(found, track)]
    return []


def swapped(candidate: Candidate, name: str, version: str) -> Candidate:
    if name == PYTHON:
        return candidate.but(python=version)
    if name == VARIANT:
        return candidate.but(variant=version)
    return candidate.using(Source(package=name, version=version))


def _with_release_of(case: Case, setting: Candidate) -> Callable[[Release], Sequence[Candidate]]:
    """A dependency's releases in an environment that is otherwise held, or else as pairs, for a companion."""

    def choices(release: Release) -> list[Candidate]:
        leader = setting.sources[0].package
        paired = case.catalog.profiles[leader].companion == release.package
        pairs = _paired_track(case, leader, release.package).choices(release) if paired else []
        return [swapped(setting, release.package, release.version), *pairs]

    return choices


def _holding(case: Case, candidate: Candidate, like: Candidate, moved: str) -> Candidate:
    """`candidate`, kept on `like`'s swappable versions where the moved package's own pins would change them."""
    profiles = [case.catalog.profiles[source.package] for source in candidate.sources]
    patterns = [name for profile in profiles for name in profile.swappable]
    if case.lab.experiment.device == "cuda":
        patterns += [name for profile in profiles for name in profile.swappable_on_gpu]
    wanted = case.workshop.planner.plan(like).versions
    if case.catalog.profiles[moved].swappable:
        wanted = {
            name: version for name, version in wanted.items() if any(fnmatch(name, each) for each in patterns)
        }
    return forcing(
        candidate, {name: version for name, version in wanted.items() if not candidate.source(name)}
    )


def _releases_between(case: Case, track: Track, one: str, other: str, python: str) -> list[Point]:
    ends = [
        case.catalog.find(track.package, version, case.recipes.variant, python) for version in (one, other)
    ]
    if not ends[0] or not ends[1]:
        return []
    low, high = sorted((ends[0], ends[1]), key=lambda release: release.number)
    inner = [
        each
        for each in case.releases(track.package)
        if low.number < each.number < high.number and python in each.pythons
    ]
    return [track.point(release) for release in (low, *inner, high)]


def _split_pair(crossing: Crossing, track: Track, companion: str) -> Culprit:
    """The two cannot be mixed, as their binaries must match. But Python files can cross over."""
    case, edge, package = crossing.case, crossing.edge, track.package
    state: Result = "skip"
    for side, (setting, other) in enumerate(((crossing.new, crossing.old), (crossing.old, crossing.new))):
        base, lender = setting.source(package), other.source(package)
        assert base and lender
        mixed = setting.using(base.but(via="overlay", python_from=lender.version))
        state = crossing.state(mixed, f"{lender.version}'s Python files on {base.version}")
        if state == edge.states[side]:
            return Culprit(edge, track)
        if state != "skip":
            break
    versions = crossing.differences()[companion]
    moved = f"{companion} went from {' to '.join(versions)} here too"
    if crossing.swap(companion, versions)[0] is False:
        return Culprit(
            edge, track, separated=False, notes=(f"{moved}, but swapping it alone changes nothing.",)
        )
    trace = case.lab.traced(case.survey.chosen(edge.bad)).run.trace
    if state == "skip" or not trace or _calls_native(case.catalog.profiles[package], trace):
        unsure = f"{moved}, and the two cannot be run apart."
        return Culprit(edge, track, separated=False, notes=(unsure,))
    cleared = f"{package} changed here too, but its Python files make no difference and its compiled code is not used."
    return Culprit(
        _as_companion(crossing, companion), _paired_track(case, package, companion), notes=(cleared,)
    )


def _calls_native(profile: Profile, trace: Trace) -> bool:
    if not profile.native_callers:
        return bool(profile.native_paths)
    return any(fnmatch(path, pattern) for path, _ in trace.functions for pattern in profile.native_callers)


def _as_companion(crossing: Crossing, companion: str) -> Edge:
    def point(candidate: Candidate) -> Point:
        source = candidate.source(companion)
        assert source
        release = crossing.case.catalog.find(companion, source.version, candidate.variant, candidate.python)
        return Point(companion, source.version, lambda: [candidate], release)

    return replace(crossing.edge, before=point(crossing.old), after=point(crossing.new))


def _paired_track(case: Case, package: str, companion: str) -> Track:
    def choices(release: Release) -> list[Candidate]:
        among = (
            case.catalog.nightlies(package, case.recipes.variant)
            if release.nightly
            else case.releases(package)
        )
        partner = case.recipes.supporting(package, release, among) or case.releases(package)[-1]
        return [case.recipes.candidate(partner, pinned=pinned, beside=release) for pinned in (True, False)]

    return Track(companion, choices)
