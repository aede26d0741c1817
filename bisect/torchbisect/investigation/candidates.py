"""The releases that can be tried, and the environment for each: its Python and its dependencies.

A package's companion is the one that it is built against, as torchvision is against torch.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from torchbisect.catalog.indexes import Catalog
from torchbisect.catalog.release import Release, nightly_day
from torchbisect.catalog.tags import PYTHONS, latest_patch, minor_of
from torchbisect.core.errors import Unavailable
from torchbisect.core.probe import Candidate, Source
from torchbisect.core.values import Hardware
from torchbisect.investigation.environments import Environments
from torchbisect.investigation.points import Point, Series
from torchbisect.profiles import Profiles
from torchbisect.sandbox.variants import choose_variant

NEIGHBOURS = 10


@dataclass(frozen=True)
class Candidates:
    catalog: Catalog
    environments: Environments
    variant: str = "cpu"
    machine: Hardware = field(default_factory=Hardware)
    python: str | None = None
    """Held for as long as there are wheels for it."""
    extras: tuple[str, ...] = ()
    """Other packages that the script needs."""
    pins: dict[str, str] = field(default_factory=dict)
    """The reporter's versions, the companion's included."""
    held: tuple[str, ...] = ()
    """`--with`, which holds in every probe."""
    locked: tuple[str, ...] = ()
    """A lock file's pins, which go with the reporter's."""
    also_pinned: frozenset[str] = frozenset()
    """Packages whose pins count, though neither the script nor the package under test names them."""
    day: date = date.min
    """With the reporter's pins go the dependencies of this day, unless the release is newer."""

    @property
    def profiles(self) -> Profiles:
        return self.catalog.profiles

    @property
    def wanted_python(self) -> str:
        return self.python or "{}.{}".format(*sys.version_info)

    def releases(self, package: str) -> list[Release]:
        """The releases that have a wheel for this machine."""
        return [release for release in self.catalog.releases(package, self.variant) if release.pythons]

    def nightly_variant(self, package: str) -> str:
        """A CUDA variant's nightlies end some day, and the nearest one that is still built takes over."""
        current = self.catalog.nightly_variants(package) if self.variant != "cpu" else ()
        return choose_variant(self.variant, self.machine, current) or self.variant

    def nightlies(
        self, package: str, days: tuple[date, date] | None = None, python: str = ""
    ) -> list[Release]:
        """The listed ones by date, or with `days` all of that period that can still be had."""
        found: dict[str, Release] = {}
        for variant in dict.fromkeys((self.nightly_variant(package), self.variant)):
            if days:
                listed = self.catalog.nightlies_since(package, variant, *days, python or self.wanted_python)
                listed = [each for each in listed if each.day and days[0] <= each.day <= days[1]]
            else:
                listed = self.catalog.nightlies(package, variant)
            found |= {each.version: each for each in listed if each.pythons}
        return sorted(found.values(), key=lambda each: (each.day, each.number))

    def find(self, package: str, version: str, python: str = "") -> Release | None:
        variants = dict.fromkeys(
            (self.variant, self.nightly_variant(package) if nightly_day(version) else self.variant)
        )
        found = (self.catalog.find(package, version, each, python or self.wanted_python) for each in variants)
        return next(filter(None, found), None)

    def series(self, package: str) -> Series:
        return Series(package, self.choices)

    def dated(self, point: Point) -> Point | None:
        """A wheel's point with the dependencies of its own day, whatever the report pins."""
        if point.commit or not point.release:
            return None
        return replace(point, release=None).only(self.candidate(point.release, pinned=False))

    def with_newest_companion(self, release: Release) -> Point | None:
        """A package's last release may go on accepting new versions of its companion, which need trying too."""
        name, usual = self.profiles[release.package].companion, self.companion(release, self.pins)
        if not name or not usual or name in map(name_of, self.held):
            return None
        supported = self.supported(release) or ()
        later = [
            each for each in self.releases(name) if each.number > usual.number and each.number in supported
        ]
        if not (later := [each for each in later if set(each.pythons) & set(release.pythons)]):
            return None
        as_of = max(each.day or date.today() for each in (release, later[-1]))
        candidate = self.candidate(release, pinned=False, beside=later[-1]).but(as_of=as_of)
        return Point(release.package, release.version, lambda: [candidate], release, beside=later[-1])

    def choices(self, release: Release) -> list[Candidate]:
        """With the reporter's pins, and then with the dependencies of the release's own day."""
        return [self.candidate(release, pinned=True), self.candidate(release, pinned=False)]

    def candidate(self, release: Release, *, pinned: bool, beside: Release | None = None) -> Candidate:
        """`beside` is the companion to use, whether or not the two were meant to go together."""
        beside = beside or self.companion(release, self.pins if pinned else {})
        releases = [release, *filter(None, [beside])]
        names = {each.package for each in releases}
        python = self.python_for(releases)
        held = [text for text in self.held if name_of(text) not in names]
        pins = self._pins(releases, python) if pinned else {}
        taken = names | {name_of(text) for text in held}
        wanted = [*self.extras, *(f"{name}=={version}" for name, version in pins.items())]
        return Candidate(
            python=python,
            sources=tuple(Source(package=each.package, version=each.version) for each in releases),
            as_of=max(release.day or date.today(), self.day if pinned else date.min),
            requirements=(*(text for text in wanted if name_of(text) not in taken), *held),
            forced=tuple(text for text in held if Requirement(text).specifier),
            variant=self._variant_for(releases[-1]),
            locked=self.locked if pinned else (),
        )

    def supported(self, release: Release) -> SpecifierSet | None:
        """The versions of its companion that a release declares. None if it has no companion."""
        if not (companion := self.profiles[release.package].companion):
            return None
        specifier = SpecifierSet()
        for need in self.declared(release):
            if canonicalize_name(need.name) == companion:
                specifier &= need.specifier
        return SpecifierSet(",".join(str(each).partition("+")[0] for each in specifier), prereleases=True)

    def companion(self, release: Release, pins: dict[str, str]) -> Release | None:
        name, supported = self.profiles[release.package].companion, self.supported(release)
        if not name or supported is None:
            return None
        python = self.python_for([release])
        listed = self.releases(name)
        if held := [Requirement(text).specifier for text in self.held if name_of(text) == name]:
            supported, pins = held[0], {}
        exact = [each.version for each in supported if each.operator == "=="]
        for version in (*exact, pins.get(name)):
            found = self.find(name, version, python) if version else None
            if found and found.number in supported and set(found.pythons) & set(release.pythons):
                return found
        allowed = [
            each for each in listed if each.number in supported and set(each.pythons) & set(release.pythons)
        ]
        by_then = [each for each in allowed if not each.day or not release.day or each.day <= release.day]
        if by_then or allowed:
            return by_then[-1] if by_then else allowed[0]
        # No such wheel exists, and the probe's reason will say which one is missing.
        return Release(package=name, version=exact[0] if exact else str(supported), day=None, wheels=())

    def supporting(self, package: str, companion: Release) -> Release | None:
        """The release or nightly of `package` that was made for this version of its companion."""
        day = companion.day or date.today()
        among = self.nightlies(package) if companion.nightly else self.releases(package)
        nearest = sorted(among, key=lambda each: abs((each.day or day) - day))
        return next(
            (each for each in nearest[:NEIGHBOURS] if companion.number in (self.supported(each) or ())), None
        )

    def python_for(self, releases: Sequence[Release]) -> str:
        wanted = self.wanted_python
        shared = [python for python in PYTHONS if all(python in each.pythons for each in releases)]
        return min(
            shared or releases[0].pythons or [wanted], key=lambda each: abs(minor_of(each) - minor_of(wanted))
        )

    def holding_python(self, release: Release, allowed: str = "") -> "Candidates":
        """With the Python that fits `release` and the most releases around it, if none was named.

        It is one that the specifier `allowed` takes, where there is such a one.
        """
        if self.python:
            return self
        leader = self.companion(release, self.pins) or release
        line = self.catalog.releases(leader.package, self.variant)
        at = sum(each.number < leader.number for each in line)
        around = line[max(0, at - NEIGHBOURS) : at + NEIGHBOURS]
        fitting = [python for python in leader.pythons if python in release.pythons]
        host = sys.version_info.minor

        def merit(python: str) -> tuple[bool, int, int]:
            is_allowed = latest_patch(python) in SpecifierSet(allowed)
            return is_allowed, sum(python in each.pythons for each in around), -abs(minor_of(python) - host)

        return replace(self, python=max(fitting, key=merit, default=None))

    def declared(self, release: Release, python: str | None = None) -> list[Requirement]:
        python = python or self.python_for([release])
        try:
            wheel = release.wheel_for(python)
            return self.catalog.contents.requirements(wheel, python) if wheel else []
        except Unavailable:
            return []

    def _pins(self, releases: Sequence[Release], python: str) -> dict[str, str]:
        """Those of the reporter's pins that concern this script: a pip list holds much else."""
        concerned = {*map(name_of, self.extras), *self.also_pinned}
        for release in releases:
            profile = self.profiles[release.package]
            concerned |= {*profile.swappable, *profile.undeclared}
            if not profile.swappable:
                concerned |= {canonicalize_name(need.name) for need in self.declared(release, python)}
        return {name: version for name, version in self.pins.items() if name in concerned}

    def _variant_for(self, release: Release) -> str:
        if self.variant == "cpu":
            return self.variant
        available = self.catalog.variants(release.package, release.version)
        return choose_variant(self.variant, self.machine, available) or self.variant


def name_of(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def forcing(candidate: Candidate, versions: dict[str, str]) -> Candidate:
    """`candidate` with these exact versions, whatever its packages declare."""
    exact = tuple(f"{name}=={version}" for name, version in versions.items())

    def others(texts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(text for text in texts if name_of(text) not in versions)

    return candidate.but(
        requirements=others(candidate.requirements) + exact, forced=others(candidate.forced) + exact
    )
