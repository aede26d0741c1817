"""Find the commit that an installed wheel was built from."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from packaging.version import InvalidVersion, Version

from torchbisect.core.values import Value
from torchbisect.history import wheel
from torchbisect.history.git import blob_id
from torchbisect.history.layout import Layout
from torchbisect.history.line import Link, MainLine
from torchbisect.history.releases import tagged_versions
from torchbisect.history.repository import ABSENT, Repository
from torchbisect.profiles import Profile

_GIT_VERSION = re.compile(
    r"""^_*git_(?:version|revision)_*\s*(?::[^=\n]+)?=\s*['"]([0-9a-f]{40})['"]""", re.M
)
_STAMP = re.compile(rb"""^_*version_*\s*(?::[^=\n]+)?=\s*['"]""", re.MULTILINE | re.IGNORECASE)
_NIGHTLY = re.compile(r"(\d{4})-(\d\d)-(\d\d) nightly release \(([0-9a-f]{40})\)")
# A patch release can come long after its branch was cut.
_LOOK_BACK = timedelta(days=365)
_LOOK_BACK_COMMITS = 500
# Commits that the wheel agrees with may be cherry-picks, but hardly this many in a row.
_MARGIN = 3


class Placement(Value):
    commit: str
    """The wheel's own commit, which may be on a release branch, or else the best match on main."""
    on_main: str
    exact: bool
    earliest: str
    """On main, at or before the wheel's branch point. For an exact placement it is `on_main`."""
    latest: str
    """On main, at or after all that the wheel holds. For an exact placement it is `on_main`."""


@dataclass(frozen=True)
class _Contents:
    blobs: dict[str, str]
    """The wheel's Python files, by path under site-packages."""
    stamped: frozenset[str]
    """Those that state the version, which a build may have rewritten."""
    git_version: str | None


@dataclass(frozen=True)
class _Agreement:
    """How a stretch of main compares with a wheel. Numbers are positions in the stretch."""

    scores: list[tuple[int, int]]
    """For each commit: files that match, then the negated count of files that the wheel lacks."""
    gains: list[int]
    """Commits that gave a file the wheel's content."""
    losses: list[int]
    """Commits that took a file away from the wheel's content for good."""
    strangers: set[str]
    """Files whose content main never had, though it has the path."""


class Placer:
    def __init__(self, repository: Repository, line: MainLine, profile: Profile) -> None:
        self._repository, self._line, self._profile = repository, line, profile

    def place(self, version: str, day: date, site_packages: Path) -> Placement | None:
        stretch = self._stretch(day)
        ends = {self._line.tip, *(link.hash for link in stretch[:1] + stretch[-1:])}
        layout = wheel.narrowed(Layout.at(self._repository, self._profile, *ends), site_packages)
        contents = _read(site_packages, layout)
        if contents.git_version and (commit := self._built_from(contents.git_version)):
            return self._at(commit, exact=True)
        named = [each for each in self._named_for(version) if self._agrees(each, layout, contents)]
        if len(named) == 1:
            # A wheel that names a commit unknown here is only like the one that its version names.
            return self._at(named[0], exact=contents.git_version is None)
        return self._by_content(stretch, layout, contents, day) if stretch and contents.blobs else None

    def _at(self, commit: str, *, exact: bool) -> Placement | None:
        point = self._line.branch_point(commit)
        if point is None:
            return None
        return Placement(commit=commit, on_main=point, exact=exact, earliest=point, latest=point)

    def _built_from(self, git_version: str) -> str | None:
        if not (commit := self._repository.obtain(git_version)):
            return None
        nightly = _NIGHTLY.match(self._repository.git.text("log", "-1", "--format=%s", commit))
        return self._repository.resolve(nightly[4]) if nightly else commit

    def _named_for(self, version: str) -> list[str]:
        """The commits that the `nightly` branch or the tags give for this version."""
        try:
            parsed = Version(version.partition("+")[0])
        except InvalidVersion:
            return []
        if parsed.dev and (branch := self._repository.branch("nightly")):
            subjects = self._repository.git.text("log", "--first-parent", "--format=%s", "-5000", branch)
            sources = {each[3] for each in _NIGHTLY.findall(subjects) if "".join(each[:3]) == str(parsed.dev)}
            return sorted(filter(None, map(self._repository.resolve, sources)))
        tags = [
            tag for tag, each in tagged_versions(self._repository, self._profile).items() if each == parsed
        ]
        return sorted(set(filter(None, map(self._repository.resolve, tags))))

    def _agrees(self, commit: str, layout: Layout, contents: _Contents) -> bool:
        """Tags get moved, and wheels get built from something else than their tag."""
        tracked = self._python_files(commit, layout)
        return all(
            tracked.get(path, blob) == blob
            for path, blob in contents.blobs.items()
            if path not in contents.stamped
        )

    def _python_files(self, commit: str, layout: Layout) -> dict[str, str]:
        files = self._repository.files(commit, layout.roots).items()
        return {name: file.blob for path, file in files if (name := _python_name(layout, path))}

    def _stretch(self, day: date) -> list[Link]:
        """The commits of main from which a wheel of this day could come."""
        links = self._line.links
        last = next(
            (at for at in reversed(range(len(links))) if links[at].day <= day + timedelta(days=1)), -1
        )
        first = next((at for at, link in enumerate(links) if link.day >= day - _LOOK_BACK), last)
        return links[max(0, min(first, last - _LOOK_BACK_COMMITS)) : last + 1]

    def _by_content(
        self, stretch: list[Link], layout: Layout, contents: _Contents, day: date
    ) -> Placement | None:
        seen = self._compare(stretch, layout, contents)
        top = max(seen.scores)
        tied = [at for at, score in enumerate(seen.scores) if score == top]
        # Among equals, a build takes the newest commit that exists when it starts.
        best = next((at for at in reversed(tied) if stretch[at].day < day), tied[0])
        if not self._covers(stretch, seen, best, contents, day):
            return None
        matching = [at for at, score in enumerate(seen.scores) if score[0] == top[0]]
        first, last = matching[0], max(matching[-1:] + seen.gains[-1:])
        if seen.strangers or (seen.losses and seen.losses[0] <= best):
            # A release branch. It was cut before the first commit that the wheel lacks, and its
            # cherry-picks, which match nothing where they met older code, may be of any day to the release.
            cut = min([first + 1, *seen.losses[:1]])
            before = [0, *(at for at in seen.gains if at < cut)]
            first = max(0, before[max(0, len(before) - _MARGIN)] - 1)
            last = len(stretch) - 1 if seen.strangers else last
        commit = stretch[best].hash
        return Placement(
            commit=commit,
            on_main=commit,
            exact=False,
            earliest=stretch[first].hash,
            latest=stretch[last].hash,
        )

    def _covers(
        self, stretch: list[Link], seen: _Agreement, best: int, contents: _Contents, day: date
    ) -> bool:
        """False for another project's wheel, and for one from beyond either end of the clone."""
        matched, strangers = seen.scores[best][0], len(seen.strangers)
        if matched == 0 or matched < len(contents.blobs.keys() - contents.stamped) / 4:
            return False
        if strangers and day > self._line.links[-1].day:
            return bool(seen.losses) and strangers < matched / 10
        cut_off = stretch[0].parent is None and (self._repository.git_dir / "shallow").exists()
        return not (strangers and cut_off and not any(at <= best for at in seen.gains))

    def _compare(self, stretch: list[Link], layout: Layout, contents: _Contents) -> _Agreement:
        wanted = contents.blobs
        tree = self._python_files(stretch[0].hash, layout)
        matching = {path for path, blob in tree.items() if wanted.get(path) == blob}
        extra = tree.keys() - wanted.keys()
        tracked, ever_matched = set(tree), set(matching)
        scores, gains = [(len(matching), -len(extra))], set()
        lost_at: dict[str, int] = {}
        steps = self._repository.changes(((link.hash, link.parent) for link in stretch[1:]), layout.roots)
        for at, (_, changes) in enumerate(steps, start=1):
            # Deletions first, so that a move of the whole package changes nothing.
            for change in sorted(changes, key=lambda change: change.new != ABSENT):
                if not (path := _python_name(layout, change.path)):
                    continue
                tracked.add(path)
                if path not in wanted:
                    (extra.discard if change.new == ABSENT else extra.add)(path)
                elif change.new == wanted[path]:
                    if path not in ever_matched:
                        gains.add(at)
                    matching.add(path)
                    ever_matched.add(path)
                    lost_at.pop(path, None)
                elif path in matching:
                    matching.remove(path)
                    # Wheels built in a used folder keep files that were deleted long before.
                    if change.new != ABSENT:
                        lost_at[path] = at
            scores.append((len(matching), -len(extra)))
        strangers = (wanted.keys() & tracked) - ever_matched - contents.stamped
        return _Agreement(scores, sorted(gains), sorted(lost_at.values()), strangers)


def _python_name(layout: Layout, path: str) -> str | None:
    return layout.installed(path) if path.endswith(".py") else None


def _read(site_packages: Path, layout: Layout) -> _Contents:
    blobs, stamped, git_version = {}, set(), None
    for path in sorted(wheel.files_under(site_packages, layout.roots)):
        if not path.endswith(".py"):
            continue
        content = (site_packages / path).read_bytes()
        blobs[path] = blob_id(content)
        if wheel.is_version_file(path) or (path.count("/") <= 1 and _STAMP.search(content)):
            stamped.add(path)
            if found := _GIT_VERSION.search(content.decode(errors="replace")):
                git_version = git_version or found[1]
    return _Contents(blobs, frozenset(stamped), git_version)
