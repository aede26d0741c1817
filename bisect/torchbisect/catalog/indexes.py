"""All the indexes as one catalog: the general one, and a profile's own for releases and nightlies."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date, timedelta
from typing import Literal
from urllib.parse import urlsplit

from packaging.version import InvalidVersion, Version

from torchbisect.cache.cache import Cache
from torchbisect.catalog.contents import Contents
from torchbisect.catalog.http import fall_back_on, open_session
from torchbisect.catalog.memos import drop_exposed
from torchbisect.catalog.pages import Page, read_page
from torchbisect.catalog.release import Release, Wheel, nightly_day
from torchbisect.catalog.settings import general_index
from torchbisect.catalog.tags import fits_platform, other_glibc
from torchbisect.catalog.unlisted import find_unlisted, sweep
from torchbisect.core.errors import Fault
from torchbisect.options import Options
from torchbisect.profiles import Profiles

Channel = Literal["release", "candidate", "nightly"]
# A variant's nightly builds can fail for some days without having ended.
NIGHTLY_GAP = timedelta(days=7)
_CUDA = re.compile(r"cu\d+")


class Catalog:
    def __init__(
        self, options: Options, profiles: Profiles, cache: Cache, notify: Callable[[str], None]
    ) -> None:
        self.options, self.profiles, self.cache, self.notify = options, profiles, cache, notify
        self.index_url = general_index(options)
        drop_exposed(cache)
        self.session = open_session(cache.stop)
        self.contents = Contents(self.session, cache)
        self._pages: dict[str, Page] = {}
        self._listings: dict[tuple[str, str, int | None], dict[Version, Release]] = {}
        self._unlisted: dict[tuple[str, str, str, str], Release | None] = {}
        self._unreachable: set[str] = set()

    def exists(self, package: str, variant: str) -> bool:
        return bool(self._listing(package, variant)) or self._general(package).exists

    def releases(self, package: str, variant: str) -> list[Release]:
        """Releases and release candidates, oldest first, whether or not they fit this machine."""
        oldest = Version(self.profiles[package].oldest or "0")
        listing = self._listing(package, variant)
        return [
            listing[number] for number in sorted(listing) if not number.is_prerelease and number >= oldest
        ]

    def newest_metadata(self, package: str) -> str:
        """Of its newest release, since projects move. Empty if it has none."""
        wheels = [wheel for release in self.releases(package, "cpu") for wheel in release.wheels]
        return self.contents.metadata(wheels[-1]) if wheels else ""

    def nightlies(self, package: str, variant: str) -> list[Release]:
        """The listed nightlies by date, which is not always the order of their versions."""
        listed = (release for release in self._listing(package, variant).values() if release.nightly)
        return sorted(listed, key=lambda release: (release.day, release.number))

    def nightlies_since(
        self, package: str, variant: str, first: date, last: date, python: str
    ) -> list[Release]:
        """The listed nightlies, after any unlisted ones from `first` to `last` that can still be had."""
        listed = self.nightlies(package, variant)
        index = self._index(package, "nightly")
        if not listed or not listed[0].day or listed[0].day <= first or not index:
            return listed
        last = min(last, listed[0].day - timedelta(days=1))
        try:
            older = sweep(
                self.session, listed[0], index, self.releases(package, variant), first, last, python
            )
        except Fault:
            return listed
        self._unlisted |= {(package, variant, release.version, python): release for release in older}
        return older + listed

    def find(self, package: str, version: str, variant: str, python: str | None = None) -> Release | None:
        """The release or nightly of that number. `python` lets an unlisted nightly be looked for."""
        try:
            number = Version(Version(version).public)
        except InvalidVersion:
            return None
        listing = self._listing(package, variant)
        if number in listing:
            return listing[number]
        if nightly_day(str(number)):
            return self._find_unlisted(package, str(number), variant, python) if python else None
        posts = [each for each in listing if each.is_postrelease and Version(each.base_version) == number]
        return listing[max(posts)] if posts else None

    def lacks(self, release: Release, api: str, python: str, *, known: Release) -> bool:
        """Whether `release` lacks a dotted name such as `torch.compile`. False also means "cannot tell".

        Nothing is installed. Compiled code can add names that no file shows, so a name only counts as
        lacking if the same reading does find it in `known`, a release that has it.
        """
        # Releases that lie years apart share no Python.
        wheel = release.wheel_for(python)
        other = next(filter(None, map(known.wheel_for, (python, *known.pythons))), None)
        if not wheel or not other:
            return False
        parts = api.split(".")
        for dotted in (parts[:length] for length in range(2, len(parts) + 1)):
            if self.contents.presence(wheel, dotted) == "absent":
                return self.contents.presence(other, dotted) == "defined"
        return False

    def variants(self, package: str, version: str) -> set[str]:
        """The CUDA variants in which a profile's own indexes have this version."""
        channels: tuple[Channel, ...] = ("nightly",) if nightly_day(version) else ("release", "candidate")
        wheels = [wheel for channel in channels for wheel in self._own_page(package, channel, "").wheels]
        named = {
            wheel.variant or ""
            for wheel in wheels
            if wheel.version == version and fits_platform(wheel.filename)
        }
        return {variant for variant in named if _CUDA.fullmatch(variant)}

    def nightly_variants(self, package: str) -> set[str]:
        """The CUDA variants whose nightlies for this platform are still being built."""
        built = [
            (wheel.variant or "", day)
            for wheel in self._own_page(package, "nightly", "").wheels
            if (day := nightly_day(wheel.version)) and fits_platform(wheel.filename)
        ]
        newest = max((day for _, day in built), default=date.min)
        return {variant for variant, day in built if _CUDA.fullmatch(variant) and newest - day <= NIGHTLY_GAP}

    def beside(self, package: str, owner: Release, variant: str) -> tuple[Wheel, ...]:
        """The wheels of a dependency, such as Triton, on the index that `owner` comes from."""
        channel: Channel = "nightly" if owner.nightly else "candidate" if owner.candidate else "release"
        return self._own(package, channel, variant, owner=owner.package)

    def _find_unlisted(self, package: str, version: str, variant: str, python: str) -> Release | None:
        key = (package, variant, version, python)
        if key not in self._unlisted:
            found = None
            if (index := self._index(package, "nightly")) and (listed := self.nightlies(package, variant)):
                found = find_unlisted(self.session, listed[0], index, version, python)
            self._unlisted[key] = found
        return self._unlisted[key]

    def _listing(self, package: str, variant: str) -> dict[Version, Release]:
        key = (package, variant, other_glibc())
        if key not in self._listings:
            self._listings[key] = self._list(package, variant)
        return self._listings[key]

    def _list(self, package: str, variant: str) -> dict[Version, Release]:
        general = _by_version(self._general(package).wheels)
        released = _by_version(self._own(package, "release", variant))
        nightly = _by_version(
            wheel for wheel in self._own(package, "nightly", variant) if nightly_day(wheel.version)
        )
        # Candidates carry the final number, and the channel keeps them after the release.
        newest = max(
            (number for number in (*general, *released) if not number.is_prerelease), default=Version("0")
        )
        candidates = {
            number: wheels
            for number, wheels in _by_version(self._own(package, "candidate", variant)).items()
            if number > newest and not number.is_prerelease
        }
        listing = {}
        for number, wheels in (general | candidates | released | nightly).items():
            # Upload times on a profile's own index get rewritten, so the general index's come first.
            days = [wheel.uploaded for wheel in general.get(number, wheels) if wheel.uploaded]
            listing[number] = Release(
                package=package,
                version=wheels[0].version,
                day=nightly_day(str(number)) or min(days, default=None),
                wheels=tuple(wheels),
                candidate=number in candidates,
            )
        return listing

    def _general(self, package: str) -> Page:
        return self._page(f"{self.index_url}{package}/", package)

    def _own(
        self, package: str, channel: Channel, variant: str, owner: str | None = None
    ) -> tuple[Wheel, ...]:
        page = self._own_page(package, channel, f"{variant}/", owner)
        if not page.exists:
            page = self._own_page(package, channel, "", owner)
        # A variant's page also lists other platforms' wheels, which must not displace the general index's.
        return tuple(
            wheel
            for wheel in page.wheels
            if wheel.variant in (variant, None) and fits_platform(wheel.filename)
        )

    def _own_page(self, package: str, channel: Channel, folder: str, owner: str | None = None) -> Page:
        index = self._index(owner or package, channel)
        if not index or urlsplit(index).netloc in self._unreachable:
            return Page(exists=False)
        try:
            page = self._page(f"{index.rstrip('/')}/{folder}{package}/", package)
        except Fault:
            if self._flagged(owner or package, channel):
                raise
            self._unreachable.add(urlsplit(index).netloc)
            self.notify(f"{index} cannot be reached, so wheels come from the general index.")
            return Page(exists=False)
        # PyTorch's pages link to a second host, and the first has the same files at the same paths.
        fall_back_on(index, (wheel.url for wheel in page.wheels))
        return page

    def _index(self, package: str, channel: Channel) -> str | None:
        if (flagged := self._flagged(package, channel)) or self.options.no_upstream:
            return flagged
        profile = self.profiles[package]
        own = {
            "release": profile.release_index,
            "candidate": profile.candidate_index,
            "nightly": profile.nightly_index,
        }
        return own[channel]

    def _flagged(self, package: str, channel: Channel) -> str | None:
        releases = self.options.release_index_url
        if channel == "candidate":
            return (
                f"{releases.rstrip('/')}/test"
                if releases and self.profiles[package].candidate_index
                else None
            )
        return releases if channel == "release" else self.options.nightly_index_url

    def _page(self, url: str, package: str) -> Page:
        if url not in self._pages:
            self._pages[url] = read_page(self.session, self.cache, url, package)
        return self._pages[url]


def _by_version(wheels: Iterable[Wheel]) -> dict[Version, list[Wheel]]:
    grouped = defaultdict(list)
    for wheel in wheels:
        grouped[Version(wheel.version)].append(wheel)
    return dict(grouped)
