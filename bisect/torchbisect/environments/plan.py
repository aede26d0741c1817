"""From a `Candidate` to the exact wheels that make it. Nothing is downloaded but metadata."""

import math
from collections.abc import Sequence

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename

from torchbisect.catalog.indexes import Catalog
from torchbisect.catalog.release import Release, Wheel, nightly_day
from torchbisect.catalog.tags import PLATFORM, best_fit
from torchbisect.core.errors import Unavailable
from torchbisect.core.probe import Candidate, Omitted, Source
from torchbisect.core.values import Value, digest
from torchbisect.environments.installed import Installation, installation
from torchbisect.environments.lean import omitted_from
from torchbisect.environments.uv import UNDATED, Locked, Resolution, Uv


class Plan(Value):
    candidate: Candidate
    wheels: tuple[Locked, ...]
    """A source that is built still has its release's wheel here, for the sake of its dependencies."""
    notes: tuple[str, ...] = ()
    lenders: tuple[Locked, ...] = ()
    """Wheels that only supply Python files for an overlay."""
    omitted: Omitted | None = None
    """What a CPU run does without. It is no part of `key`, as a lean run counts only if it made no difference."""

    @property
    def left_out(self) -> tuple[str, ...]:
        """The names of the wheels that a lean install leaves out."""
        return self.omitted.packages if self.omitted else ()

    @property
    def installed(self) -> tuple[Locked, ...]:
        return tuple(wheel for wheel in self.wheels if wheel.name not in self.left_out)

    @property
    def changes(self) -> tuple[Source, ...]:
        return tuple(source for source in self.candidate.sources if source.via != "wheel")

    @property
    def key(self) -> str:
        """Equal for candidates that come to the same files, on any machine."""
        if self.candidate.installed:
            return digest(self.candidate.installed)
        return digest(self.candidate.python, sorted(wheel.identity for wheel in self.wheels), self.changes)

    @property
    def versions(self) -> dict[str, str]:
        return {wheel.name: wheel.version for wheel in self.wheels}


def locked(name: str, wheel: Wheel) -> Locked:
    return Locked(name=name, version=wheel.version, url=wheel.url, sha256=wheel.sha256, size=wheel.size)


class Planner:
    def __init__(self, catalog: Catalog, uv: Uv) -> None:
        self.catalog, self.uv = catalog, uv
        self._plans: dict[Candidate, Plan | Unavailable] = {}
        self._said_undated = False

    def installation(self, python: str, package: str) -> Installation:
        return installation(python, self.catalog.profiles[package].import_names)

    def plan(self, candidate: Candidate) -> Plan:
        if candidate.installed:
            versions = self.installation(candidate.installed, candidate.sources[0].package).versions
            return Plan(
                candidate=candidate,
                wheels=tuple(Locked(name=name, version=each, url="") for name, each in versions.items()),
            )
        if candidate not in self._plans:
            try:
                self._plans[candidate] = self._plan(candidate)
            except Unavailable as error:
                self._plans[candidate] = error
        if isinstance(plan := self._plans[candidate], Unavailable):
            raise plan
        return plan

    def _plan(self, candidate: Candidate) -> Plan:
        """The sources are picked here and not by uv, so they may come from any index and in any pair."""
        forced: dict[str, Requirement] = {
            canonicalize_name(each.name): each for each in map(Requirement, _overrides(candidate))
        }
        direct: dict[str, Wheel] = {}
        needs = [Requirement(text) for text in (*candidate.requirements, *candidate.locked)]
        owners: dict[str, Release] = {}
        has_day = True
        for source in candidate.sources:
            release, direct[source.package] = self._wheel(source, candidate)
            has_day &= release.day is not None
            profile = self.catalog.profiles[source.package]
            if direct[source.package].variant:
                owners |= dict.fromkeys(map(canonicalize_name, profile.same_variant), release)
            declared = self.catalog.contents.requirements(direct[source.package], candidate.python)
            needs += [*declared, *map(Requirement, profile.undeclared)]
            needs += map(Requirement, profile.commits_may_import if source.commit else ())
            for need in declared:
                name = canonicalize_name(need.name)
                if name in profile.from_own_index and (
                    wheel := self._beside(forced.get(name, need), release, candidate)
                ):
                    direct[name] = wheel
                    needs += self.catalog.contents.requirements(wheel, candidate.python)
        wanted: set[str] = {canonicalize_name(need.name) for need in needs}
        while True:
            for extra in sorted((wanted & owners.keys()) - direct.keys()):
                asked = [forced[extra]] if extra in forced else needs
                direct[extra] = self._of_same_variant(extra, asked, owners[extra], candidate)
                needs += self.catalog.contents.requirements(direct[extra], candidate.python)
            rest = self._resolve(needs, list(direct), candidate)
            # An extra may itself depend on a package that must match the variant.
            if not (wanted := {wheel.name for wheel in rest.wheels} & owners.keys()):
                break
        pinned = {
            canonicalize_name(text.partition("==")[0]) for text in _overrides(candidate) if "==" in text
        }
        is_open = any(wheel.name not in pinned for wheel in rest.wheels)
        if is_open and (UNDATED in rest.notes or not has_day) and not self._said_undated:
            self._said_undated = True
            self.catalog.notify(UNDATED)
        lenders = [
            self._locked(source.package, self._wheel(source.but(version=source.python_from), candidate)[1])
            for source in candidate.sources
            if source.python_from
        ]
        wheels = (*(self._locked(name, wheel) for name, wheel in direct.items()), *rest.wheels)
        plan = Plan(candidate=candidate, wheels=wheels, notes=rest.notes, lenders=tuple(lenders))
        return plan.but(
            omitted=omitted_from(candidate, plan.versions, self.catalog.profiles, self.catalog.options)
        )

    def _resolve(
        self, needs: Sequence[Requirement], direct: Sequence[str], candidate: Candidate
    ) -> Resolution:
        return self.uv.resolve(
            list({str(need) for need in needs if canonicalize_name(need.name) not in direct}),
            python=candidate.python,
            as_of=candidate.as_of,
            overrides=_overrides(candidate),
            excludes=direct,
        )

    def _locked(self, name: str, wheel: Wheel) -> Locked:
        return locked(name, wheel).but(size=self.catalog.contents.size(wheel))

    def _wheel(self, source: Source, candidate: Candidate) -> tuple[Release, Wheel]:
        release = self.catalog.find(source.package, source.version, candidate.variant, candidate.python)
        if release is None:
            raise Unavailable(f"No index has {source.package} {source.version}.")
        if wheel := release.wheel_for(candidate.python):
            return release, wheel
        where = f"Python {candidate.python} on {PLATFORM}" if release.pythons else PLATFORM
        raise Unavailable(f"{source.package} {source.version} has no wheel for {where}.")

    def _beside(self, need: Requirement, owner: Release, candidate: Candidate) -> Wheel | None:
        return next(iter(self._fitting(canonicalize_name(need.name), need.specifier, owner, candidate)), None)

    def _fitting(self, name: str, allowed: SpecifierSet, owner: Release, candidate: Candidate) -> list[Wheel]:
        """The wheels in the channel and variant that `owner` comes from, newest first."""
        listed = self.catalog.beside(name, owner, candidate.variant)
        numbers = {wheel: parse_wheel_filename(wheel.filename)[1] for wheel in listed}
        fitting = [
            wheel
            for wheel, number in numbers.items()
            if allowed.contains(number, prereleases=True) and best_fit([wheel.filename], candidate.python)
        ]
        return sorted(fitting, key=numbers.__getitem__, reverse=True)

    def _of_same_variant(
        self, name: str, needs: Sequence[Requirement], owner: Release, candidate: Candidate
    ) -> Wheel:
        """Of the wheels that accept `owner`, or else of all, the nearest to it in time."""

        def days_apart(wheel: Wheel) -> float:
            # Upload times on a package's own index are not build dates, so the catalog's day is taken.
            day = nightly_day(wheel.version)
            if not day and (release := self.catalog.find(name, wheel.version, candidate.variant)):
                day = release.day
            return abs((day - (owner.day or candidate.as_of)).days) if day else math.inf

        def accepts_owner(wheel: Wheel) -> bool:
            declared = self.catalog.contents.requirements(wheel, candidate.python)
            allowed = _allowed(owner.package, declared)
            return allowed.contains(f"{owner.version}+{candidate.variant}", prereleases=True)

        wheels = sorted(self._fitting(name, _allowed(name, needs), owner, candidate), key=days_apart)
        if not wheels:
            raise Unavailable(
                f"The index of {owner.package} {owner.version} has no {name} that fits its {candidate.variant} build."
            )
        return next(filter(accepts_owner, wheels), wheels[0])


def _overrides(candidate: Candidate) -> tuple[str, ...]:
    taken: set[str] = {canonicalize_name(Requirement(text).name) for text in candidate.forced}
    taken.update(source.package for source in candidate.sources)
    return (*candidate.forced, *(text for text in candidate.locked if text.partition("==")[0] not in taken))


def _allowed(name: str, needs: Sequence[Requirement]) -> SpecifierSet:
    return SpecifierSet(
        ",".join(str(need.specifier) for need in needs if canonicalize_name(need.name) == name)
    )
