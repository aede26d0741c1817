"""One package's history, open for questions. Safe to share between threads."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from functools import cached_property
from pathlib import Path

from packaging.version import Version

from torchbisect.cache.cache import Cache
from torchbisect.history import ranking, rewrites, testfiles
from torchbisect.history.clone import open_repository
from torchbisect.history.clues import Clues
from torchbisect.history.kinship import Kinship, Relation
from torchbisect.history.layout import SOURCE_FOLDERS, Effect, Layout
from torchbisect.history.line import Entry, Link, MainLine, descent, utc_day
from torchbisect.history.overlay import Overlays
from torchbisect.history.placing import Placement, Placer
from torchbisect.history.releases import first_release, tagged_versions
from torchbisect.history.repository import Repository
from torchbisect.profiles import Profile
from torchbisect.verdict import Commit


class History:
    def __init__(self, repository: Repository, profile: Profile) -> None:
        self._repository, self._profile = repository, profile
        self._line = MainLine(repository, profile.branches)
        self._kinship = Kinship(repository, self._line.tip)
        self._overlays = Overlays(repository, self._line, profile)
        self._described: dict[str, Commit] = {}
        self.repository = repository
        self.git_dir = repository.git_dir
        """A bare repository in the cache, from which work trees may be made."""
        self.origin = repository.origin
        """The URL, or a clone's own origin or else its path. It holds no credentials."""
        self.tip = self._line.tip

    def resolve(self, ref: str) -> str | None:
        return (
            self._repository.obtain(ref)
            if re.fullmatch("[0-9a-f]{40}", ref)
            else self._repository.resolve(ref)
        )

    def day(self, commit: str) -> date:
        """When it landed, in UTC."""
        return utc_day(self._kinship.message(commit).committed)

    def parent(self, commit: str) -> str | None:
        return self._repository.parent(commit)

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self._repository.is_ancestor(older, newer)

    def tags_holding(self, commit: str) -> dict[Version, bool]:
        """For each tagged version, whether it descends from `commit`."""
        holding = tagged_versions(self._repository, self._profile, [commit]).values()
        everything = tagged_versions(self._repository, self._profile).values()
        return dict.fromkeys(everything, False) | dict.fromkeys(holding, True)

    def shift(self, commit: str, count: int) -> str:
        """`count` commits later along main, or earlier if negative, stopping at its ends."""
        return self._line.shift(commit, count)

    def describe(self, commit: str) -> Commit:
        if commit not in self._described:
            message = self._kinship.message(commit)
            original = self._kinship.original(message)
            landed = self._kinship.message(original) if original else message
            landings = [message.hash, landed.hash, *self._kinship.picks(landed)]
            self._described[commit] = Commit(
                hash=message.hash,
                subject=message.subject,
                author=message.author,
                date=utc_day(message.committed).isoformat(),
                pull_request=message.pull_request,
                first_release=first_release(self._repository, self._profile, landings),
                picked_from=original,
                approvers=landed.approvers,
            )
        return self._described[commit]

    def relatives(self, commit: str) -> list[tuple[Relation, Commit]]:
        found = self._kinship.relatives(self._kinship.message(commit))
        return [(relation, self.describe(other)) for relation, other in found]

    def place(self, version: str, day: date, site_packages: Path) -> Placement | None:
        """Where the wheel installed there, published on `day`, lies. None if the clone does not cover it."""
        return Placer(self._repository, self._line, self._profile).place(version, day, site_packages)

    def merge_base(self, one: str, other: str) -> str | None:
        return self._repository.git.maybe("merge-base", "--end-of-options", one, other)

    def between(self, old: str, new: str) -> list[Entry]:
        """The commits after `old` up to `new`, oldest first, each a child of the one before."""
        return self._entries(descent(self._repository, old, new), old, new)

    def step(self, parent: str, commit: str) -> Entry:
        """A merge as the change that it makes to one of its parents."""
        return self._entries([Link(commit, parent, self.day(commit))], parent, commit)[0]

    def rewriting(self, entry: Entry, later: Sequence[Entry]) -> list[Entry]:
        """Those of `later` that take out a line that `entry` put in, or put back one that it took out."""
        return rewrites.rewriting(
            self._repository, entry, [each for each in later if each.paths & entry.paths]
        )

    def edited_lines(
        self, entries: Sequence[Entry], paths: Iterable[str]
    ) -> Iterator[tuple[str, str, set[bytes]]]:
        """(commit, path, the lines that it adds or removes there), for these paths under site-packages."""
        places = {folder + path: path for path in paths for folder in self._source_folders}
        for commit, place, lines in rewrites.edited_lines(self._repository, entries, list(places)):
            yield commit, places[place], lines

    def pins(self, commit: str) -> dict[str, str]:
        """Versions by package, from the profile's `pin_files`. A file that pins a hash says nothing."""
        packages = self._profile.pin_files
        files = self._repository.files(commit, list(packages)) if packages else {}
        contents = self._repository.blobs(file.blob for file in files.values())
        found = {}
        for path in files.keys() & packages.keys():
            stated = rf"^(?:{re.escape(packages[path])}\s*==\s*|v)?(\d+\.\d[\w.]*)\s*(?:[;#].*)?$"
            text = contents.get(files[path].blob, b"").decode(errors="replace")
            if version := re.search(stated, text, re.MULTILINE | re.IGNORECASE):
                found[path] = version[1]
        return {package: found[path] for path, package in packages.items() if path in found}

    def reader(self, commit: str) -> Callable[[str], bytes | None]:
        """Reads the commit's files by their paths under site-packages."""

        def read(path: str) -> bytes | None:
            places = [folder + path for folder in self._source_folders]
            files = self._repository.files(commit, places)
            blob = next((files[place].blob for place in places if place in files), None)
            return self._repository.blobs([blob]).get(blob) if blob else None

        return read

    def lay(self, commit: str, site_packages: Path, base: str | None) -> None:
        """Give the installed wheel this commit's Python and data files. `base` is the wheel's own commit."""
        self._overlays.lay(commit, site_packages, base)

    def undo(self, commit: str, site_packages: Path) -> None:
        """Take this commit's Python changes out of the installed wheel: all of them, or none."""
        self._overlays.patch(commit, site_packages, reverse=True)

    def apply(self, commit: str, site_packages: Path) -> None:
        """Put this commit's Python changes into the installed wheel: all of them, or none."""
        self._overlays.patch(commit, site_packages, reverse=False)

    def untracked(self, site_packages: Path, placement: Placement | None) -> dict[str, str]:
        """A hash of each file of the installed wheel that an overlay leaves as it is."""
        ends = (placement.commit, placement.earliest, placement.latest) if placement else ()
        return self._overlays.untracked(site_packages, set(ends))

    def tests(self, commit: str, test_id: str) -> dict[str, str]:
        """Text by path: the file of the test `path::name`, and the helpers that it may import."""
        layout = Layout.at(self._repository, self._profile, commit)
        return testfiles.collect(self._repository, layout, commit, test_id)

    def rank(self, entries: Sequence[Entry], clues: Clues) -> list[float]:
        """A score for each entry, comparable only within this call. Zero means no sign of guilt."""
        return ranking.rank(self._repository, self._profile, entries, clues)

    @cached_property
    def _source_folders(self) -> list[str]:
        """Where the package lies today, and where it may have lain. Listing each commit would be too slow."""
        roots = Layout.at(self._repository, self._profile, self.tip).roots
        return list(dict.fromkeys([*(root[: root.rfind("/") + 1] for root in roots), *SOURCE_FOLDERS]))

    def _entries(self, links: Sequence[Link], old: str, new: str) -> list[Entry]:
        layout = Layout.at(self._repository, self._profile, old, new)
        steps = self._repository.changes((link.hash, link.parent) for link in links)
        entries = []
        for link, (_, changes) in zip(links, steps, strict=True):
            effects = {change.path: layout.effect(change.path, change.mode) for change in changes}
            python, native, pin = (
                any(kind in effect for effect in effects.values())
                for kind in (Effect.PYTHON, Effect.NATIVE, Effect.PIN)
            )
            paths = frozenset(sys.intern(layout.installed(path) or path) for path in effects if effects[path])
            entries.append(Entry(**link._asdict(), python=python, native=native, pin=pin, paths=paths))
        return entries


@contextmanager
def open_history(profile: Profile, where: str | None, cache: Cache, *, upstream: bool) -> Iterator[History]:
    """`where` is a clone's path or a URL. Without it the profile's repository is used, if `upstream`."""
    with open_repository(profile, where, cache, upstream=upstream) as repository:
        yield History(repository, profile)
