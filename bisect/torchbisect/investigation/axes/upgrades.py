"""The environments between two lock files: the one that works, with some of the other's versions."""

import sys
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from fnmatch import fnmatch
from functools import cache, cached_property, partial

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchbisect.catalog.release import Release
from torchbisect.catalog.tags import PYTHONS, latest_patch, minor_of
from torchbisect.core.errors import Unavailable
from torchbisect.core.probe import Candidate, Source
from torchbisect.investigation.candidates import Candidates, forcing, name_of
from torchbisect.investigation.events import Note, note
from torchbisect.projects.pins import Lock, Pin

Pinned = dict[str, str]
PARALLEL_REQUESTS = 8


@dataclass(frozen=True)
class Upgrades:
    """An upgrade is any difference: a package may also go down, come or go."""

    base: Candidates
    locks: tuple[Lock, Lock]
    package: str
    """One that both have, by which their environments are named."""
    sides: tuple[Pinned, Pinned]
    """The pins that can be honoured, the good lock's first."""
    written: tuple[Pinned, Pinned]
    releases: dict[tuple[str, str], Release]
    extras: tuple[str, ...]
    """What the repro needs and neither lock has."""
    _needs: dict[tuple[str, str], list[Requirement]] = field(default_factory=dict)

    @cached_property
    def changed(self) -> list[str]:
        """Those that can move alone come first, and a package before one that it is only tied to."""

        def rank(name: str) -> tuple[int, int, str]:
            along = self.along([name])
            needs = [each for side in self.sides for each in self._declared(name, side)]
            return len(along), -len({canonicalize_name(each.name) for each in needs} & along), name

        return sorted(self._differing, key=rank)

    def swapped(self) -> "Upgrades":
        return replace(self, sides=self.sides[::-1], written=self.written[::-1])

    def along(self, names: Iterable[str]) -> set[str]:
        """With the upgrades that their declared requirements, or others' on them, make move too."""
        taken = set(names)
        while True:
            versions = self.versions(taken)
            clashes = [
                {name, other}
                for name in self._differing
                for need in self._declared(name, versions)
                if (other := canonicalize_name(need.name)) in self._differing
                and (name in taken) != (other in taken)
                and not _fits(need, versions)
                and _fits(need, self.sides[name in taken])
            ]
            if not clashes:
                return taken
            taken = taken.union(*clashes)

    def versions(self, taken: Collection[str]) -> Pinned:
        good, bad = self.sides
        return {name: each for name, each in good.items() if name not in taken} | {
            name: bad[name] for name in taken if name in bad
        }

    def candidate(self, taken: Collection[str], leader: str = "") -> Candidate:
        """`leader` and the packages with a profile are its sources."""
        versions, held = self.versions(taken), [*map(name_of, self.base.held)]
        named = dict.fromkeys((leader or self.package, *self._profiled(versions)))
        sources = [
            Source(package=name, version=versions[name])
            for name in named
            if name in versions and name not in held
        ]
        candidate = Candidate(
            python=self.base.wanted_python,
            sources=tuple(sources),
            as_of=max((each.day for each in self.releases.values() if each.day), default=date.today()),
            requirements=(*self.extras, *self.base.held),
            forced=tuple(text for text in self.base.held if Requirement(text).specifier),
            variant=self.base.variant,
            locked=_exact({name: each for name, each in self.sides[0].items() if name in versions}),
        )
        moved = {
            name: versions[name] for name in sorted(taken) if name in versions and name not in (*named, *held)
        }
        return forcing(candidate, moved)

    def candidates(self, taken: Collection[str] = (), free: Collection[str] = ()) -> Candidates:
        """For moving one package among these versions. Those in `free` go by what it declares."""
        versions = self.versions(taken)
        kept = {name: each for name, each in versions.items() if name not in free}
        imported = [text for text in self.base.extras if name_of(text) in versions]
        moved = {
            name: kept[name] for name in sorted(taken) if name in kept and name not in self._profiled(kept)
        }
        return replace(
            self.base,
            extras=tuple(
                dict.fromkeys((*self.extras, *map(name_of, imported), *(set(free) & versions.keys())))
            ),
            pins={name: kept[name] for name in self._profiled(kept)},
            held=(*self.base.held, *_exact(moved)),
            locked=_exact({name: each for name, each in self.sides[0].items() if name in kept}),
        )

    def unhonoured(self) -> list[Note]:
        """The pins of either lock that its environment does not have."""
        found = []
        for side, written, taken in zip(("good", "bad"), self.written, ((), self.changed), strict=True):
            installed = self.sides[side == "bad"]
            with suppress(Unavailable):
                installed = self.base.environments.plan(self.candidate(taken)).versions
            missed = [
                f"{name} {version}" + (f" (ran with {installed[name]})" if name in installed else "")
                for name, version in written.items()
                if name not in installed
                or installed[name] not in SpecifierSet(f"=={version}", prereleases=True)
            ]
            found += [note("pins-unhonoured", side=side, pins=missed, python=self.base.wanted_python)] * bool(
                missed
            )
        return found

    def choices_made(self) -> list[Note]:
        """Wherever a lock's markers and extras left a pin out, or left it open which one holds."""
        found, python = [], self.base.wanted_python
        for side, lock, taken in zip(("good", "bad"), self.locks, self.written, strict=True):
            fitting = lock.fitting(python)
            ambiguous = [
                note("pin-chosen", name=name, versions=sorted(versions, key=Version), taken=taken[name])
                for name, pins in sorted(fitting.items())
                if len(versions := {pin.version for pin in pins}) > 1
            ]
            optional = [
                f"{name} {taken[name]}"
                for name, pins in sorted(fitting.items())
                if not lock.is_usual(pins[0], python)
            ]
            excluded = sorted(
                {f"{pin.name} {pin.version}" for pin in lock.pins}
                - {f"{name} {pin.version}" for name, pins in fitting.items() for pin in pins}
            )
            facts = {"side": side, "python": python}
            notes = (
                note("pins-ambiguous", pins=ambiguous, **facts),
                note("pins-optional", pins=optional, **facts),
                note("pins-excluded", pins=excluded, **facts),
            )
            found += [each for each in notes if each.facts["pins"]]
        return found

    @property
    def lost_differences(self) -> list[str]:
        """The packages in which the locks differ, and their environments cannot."""
        tied = _tied(self.base, [pin.name for lock in self.locks for pin in lock.pins])
        old, new = (each.foreign | {name_of(text): text for text in each.loose} for each in self.locks)
        differing = {name for name, _ in old.items() ^ new.items()}
        # Markers, extras and local versions can hide a difference from both environments.
        names = {pin.name for lock in self.locks for pin in lock.pins}
        differing |= {name for name in names if self.locks[0].versions(name) != self.locks[1].versions(name)}
        ambiguous = {
            name
            for lock in self.locks
            for name, pins in lock.fitting(self.base.wanted_python).items()
            if len({pin.version for pin in pins}) > 1
        }
        return sorted(differing - ({*self._differing} - ambiguous) - tied)

    @cached_property
    def _differing(self) -> list[str]:
        good, bad = self.sides
        return sorted({name for name, _ in good.items() ^ bad.items()} - set(map(name_of, self.base.held)))

    def _profiled(self, versions: Pinned) -> list[str]:
        profiles = self.base.catalog.profiles
        return sorted(
            versions.keys() & profiles.known.keys(), key=lambda name: (not profiles[name].companion, name)
        )

    def _declared(self, name: str, versions: Pinned) -> list[Requirement]:
        if (key := (name, versions.get(name, ""))) not in self._needs:
            release = self.releases.get(key)
            self._needs[key] = self.base.declared(release, self.base.wanted_python) if release else []
        return self._needs[key]


def upgrades_between(
    locks: tuple[Lock, Lock],
    candidates: Candidates,
    python: str | None,
    allowed: str,
    barred: Collection[str],
) -> Upgrades | None:
    """None if they share no package. `allowed` is a specifier for Python, and `barred` packages are not sought."""
    wanted = list(
        dict.fromkeys(
            Pin(name=pin.name, version=pin.version)
            for lock in locks
            for pin in lock.pins
            if pin.name not in barred
        )
    )
    tied = _tied(candidates, [pin.name for pin in wanted])

    def find(pin: Pin) -> Release | None:
        return None if pin.name in tied else candidates.find(pin.name, pin.version)

    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        found = zip(wanted, pool.map(find, wanted), strict=True)
        releases = {(pin.name, pin.version): release for pin, release in found if release}

    written = cache(partial(_written, locks))

    def lacking(python: str) -> list[tuple[str, str]]:
        pins = (pin for side in written(python) for pin in side.items())
        return [pin for pin in pins if pin not in releases or python not in releases[pin].pythons]

    def demerit(python: str) -> tuple[list[bool], bool, int, int]:
        bounds = (allowed, locks[1].python, locks[0].python)
        is_barred = [latest_patch(python) not in SpecifierSet(each) for each in bounds]
        # A Python on which the markers rule every difference out lacks few wheels, and shows nothing.
        is_alike = written(python)[0] == written(python)[1]
        return is_barred, is_alike, len(lacking(python)), abs(minor_of(python) - sys.version_info.minor)

    python = python or min(PYTHONS, key=demerit)
    (good, bad), missed = written(python), set(lacking(python))
    kept = [
        {name: releases[name, each].version for name, each in side.items() if (name, each) not in missed}
        for side in (good, bad)
    ]
    # A version that cannot be had must not pass for a package that came or went, so the other one stands in.
    unpinned = [*(name for name, _ in missed), *(name for lock in locks for name in lock.unpinned)]
    both = {name: side[name] for name in unpinned for side in kept if name in side}
    if not (shared := [name for name in both | kept[1] if name in both | kept[0]]):
        return None
    profiles, imported = candidates.profiles, list(map(name_of, candidates.extras))
    package = min(
        shared,
        key=lambda name: (
            name not in profiles.known,
            not profiles[name].companion,
            good.get(name) == bad.get(name),
            name not in imported,
        ),
    )
    loose = [text for lock in locks for text in lock.loose if name_of(text) not in (*good, *bad, *barred)]
    return Upgrades(
        replace(candidates, python=python),
        locks,
        package,
        (both | kept[0], both | kept[1]),
        (good, bad),
        {(name, each.version): each for (name, _), each in releases.items()},
        tuple({name_of(text): text for text in loose}.values()),
    )


def _written(locks: tuple[Lock, Lock], python: str) -> list[Pinned]:
    """One version of each package. Of several that fit, one that the other lock lacks is taken, and then the newest."""
    good, bad = (
        {name: {pin.version for pin in pins} for name, pins in lock.fitting(python).items()} for lock in locks
    )
    return [
        {
            name: max(versions - other.get(name, set()) or versions, key=Version)
            for name, versions in side.items()
        }
        for side, other in ((good, bad), (bad, good))
    ]


def _tied(candidates: Candidates, names: Collection[str]) -> set[str]:
    """A build names the exact GPU libraries that it needs, so they follow it and are never pinned."""
    owners = [profile for name, profile in candidates.profiles.known.items() if name in names]
    patterns = [
        each
        for owner in owners
        if owner.gpu_only.packages
        for each in (*owner.gpu_only.packages, "nvidia-*-cu1?")
    ]
    patterns += ["nvidia-cu*", "nvidia-nv*", "cuda-*"] * bool(patterns)
    return {name for name in names if any(fnmatch(name, each) for each in patterns)}


def _fits(need: Requirement, versions: Pinned) -> bool:
    public = SpecifierSet(",".join(str(each).partition("+")[0] for each in need.specifier), prereleases=True)
    return (version := versions.get(canonicalize_name(need.name))) is not None and version in public


def _exact(versions: Pinned) -> tuple[str, ...]:
    return tuple(f"{name}=={version}" for name, version in sorted(versions.items()))
