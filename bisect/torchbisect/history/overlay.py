"""Change an installed wheel's Python files to those of a commit, or undo or apply one commit on them.

The files are hard links into a store that other environments share, so none is ever written to:
it is unlinked and made anew.
"""

import glob
import hashlib
import posixpath
import tempfile
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path

from torchbisect.cache.cache import remove_tree
from torchbisect.core.errors import Unavailable
from torchbisect.history import wheel
from torchbisect.history.git import GitFailed, blob_id
from torchbisect.history.layout import Effect, Layout
from torchbisect.history.line import MainLine
from torchbisect.history.repository import ABSENT, SYMLINK, File, Repository
from torchbisect.profiles import Profile

_BINARY = (".so", ".pyd", ".dylib", ".dll")


class _Conflict(Exception):
    pass


class Overlays:
    def __init__(self, repository: Repository, line: MainLine, profile: Profile) -> None:
        self._repository, self._line, self._profile = repository, line, profile
        self._later_blobs: dict[tuple[str | None, tuple[str, ...]], dict[str, set[str]]] = {}

    def lay(self, commit: str, site_packages: Path, base: str | None) -> None:
        layout = self._layout(site_packages, commit)
        wanted = self._laid_files(commit, layout)
        if not any(path.endswith(".py") for path in wanted):
            raise Unavailable(f"Commit {commit[:10]} does not hold the package {self._profile.name}.")
        layout = self._layout(site_packages, commit, base or self._line.tip)
        present = wheel.files_under(site_packages, layout.roots)
        differing = {
            path: file
            for path, file in wanted.items()
            if path not in present or blob_id((site_packages / path).read_bytes()) != file.blob
        }
        contents = self._repository.blobs(file.blob for file in differing.values())
        # A mirror may leave out large files. The wheel's own copy is the best there is of such data.
        if lost := [
            path for path, file in differing.items() if file.blob not in contents and path.endswith(".py")
        ]:
            raise Unavailable(f"The clone lacks the content of {lost[0]} at commit {commit[:10]}.")
        stale = self._stale(present - wanted.keys(), site_packages, layout, base)
        edits = {path: contents[file.blob] for path, file in differing.items() if file.blob in contents}
        programs = {path for path, file in differing.items() if file.mode == "100755"}
        rewrite(site_packages, edits, stale, programs)

    def untracked(self, site_packages: Path, commits: set[str]) -> dict[str, str]:
        layout = self._layout(site_packages, *commits or [self._line.tip])
        tracked = {path for commit in commits for path in self._laid_files(commit, layout)}
        shipped = wheel.recorded(site_packages, self._profile.name) or wheel.files_under(
            site_packages, layout.roots
        )
        found = {}
        for path in shipped - tracked:
            about_the_build = (
                wheel.is_version_file(path) or ".dist-info/" in path or path.startswith(("bin/", "../"))
            )
            if not about_the_build and _stays_inside(path) and (site_packages / path).is_file():
                with (site_packages / path).open("rb") as file:
                    found[path] = hashlib.file_digest(file, "sha1").hexdigest()
        return found

    def patch(self, commit: str, site_packages: Path, *, reverse: bool) -> None:
        done = "undone" if reverse else "applied"
        parent = self._repository.parent(commit)
        if parent is None:
            raise Unavailable(f"Commit {commit[:10]} has no parent in this clone, so it cannot be {done}.")
        layout = self._layout(site_packages, commit, parent)
        before = self._laid_files(parent, self._layout(site_packages, parent))
        after = self._laid_files(commit, self._layout(site_packages, commit))
        if not reverse:
            # Applying a change is undoing its opposite.
            before, after = after, before
        nothing = File("", ABSENT)
        sides = {
            path: (before.get(path, nothing).blob, after.get(path, nothing).blob) for path in before | after
        }
        sides = {path: pair for path, pair in sides.items() if pair[0] != pair[1]}
        names = {name for pair in sides.values() for name in pair} - {ABSENT}
        contents = self._repository.blobs(names)
        if names - contents.keys():
            raise Unavailable(f"The clone lacks the content of a file that commit {commit[:10]} changes.")
        present = wheel.files_under(site_packages, layout.roots)
        results = {}
        for path, (old, new) in sorted(sides.items()):
            now = (site_packages / path).read_bytes() if path in present else None
            try:
                result = self._undone(now, contents.get(old), contents.get(new))
            except _Conflict:
                raise Unavailable(
                    f"Commit {commit[:10]} cannot be {done} on this wheel: its {path} differs."
                ) from None
            if result != now:
                results[path] = result
        if not results:
            raise Unavailable(f"Commit {commit[:10]}, {done}, changes no Python file of this wheel.")
        edits = {path: result for path, result in results.items() if result is not None}
        programs = {path for path in edits if before[path].mode == "100755"}
        rewrite(site_packages, edits, results.keys() - edits.keys(), programs)

    def _undone(self, now: bytes | None, old: bytes | None, new: bytes | None) -> bytes | None:
        """A file's content without the change from `old` to `new`. None is no file."""
        if now in (new, old):
            return old
        if now is None:
            # The wheel does not ship this file.
            return None
        if old is not None and new is not None:
            with tempfile.TemporaryDirectory() as folder, suppress(GitFailed):
                sides = [Path(folder, name) for name in ("now", "new", "old")]
                for side, content in zip(sides, (now, new, old), strict=True):
                    side.write_bytes(content)
                return self._repository.git.output("merge-file", "--stdout", *map(str, sides))
        raise _Conflict

    def _layout(self, site_packages: Path, *commits: str) -> Layout:
        return wheel.narrowed(Layout.at(self._repository, self._profile, *commits), site_packages)

    def _laid_files(self, commit: str, layout: Layout) -> dict[str, File]:
        """By path under site-packages. A symbolic link stands for its target within the commit."""
        found = {}
        for path, file in self._repository.files(commit, layout.roots).items() if layout.roots else ():
            name = layout.installed(path)
            if not name or not _stays_inside(path) or Effect.PYTHON not in layout.effect(path, file.mode):
                continue
            if target := self._followed(commit, path, file):
                found[name] = target
        return found

    def _followed(self, commit: str, path: str, file: File) -> File | None:
        for _ in range(8):
            if file.mode != SYMLINK:
                return file if file.mode.startswith("100") else None
            link = self._repository.blobs([file.blob]).get(file.blob, b"/").decode(errors="replace")
            path = posixpath.normpath(posixpath.join(posixpath.dirname(path), link))
            if not _stays_inside(path) or not (target := self._repository.files(commit, [path]).get(path)):
                return None
            file = target
        return None

    def _stale(self, extra: set[str], site_packages: Path, layout: Layout, base: str | None) -> set[str]:
        """Of the files that the commit lacks, those that no build generated."""
        extra = {path for path in extra if not wheel.is_version_file(path) and not path.endswith(_BINARY)}
        record = wheel.recorded(site_packages, self._profile.name)
        stale = extra - record if record else set()
        if base:
            stale |= extra & self._laid_files(base, layout).keys()
        doubtful = extra - stale
        if base and record:
            # A guessed base lacks files that were cherry-picked into the wheel, but main has their content.
            doubtful = {path for path in doubtful if path.endswith(".py")}
            later = self._blobs_since(base, layout) if doubtful else {}
            doubtful &= later.keys()
            return stale | {
                each for each in doubtful if blob_id((site_packages / each).read_bytes()) in later[each]
            }
        return stale | (doubtful & self._blobs_since(None, layout).keys()) if doubtful else stale

    def _blobs_since(self, base: str | None, layout: Layout) -> dict[str, set[str]]:
        """Each file that main added after `base`, with its contents. With no base, only the names."""
        if (base, layout.roots) not in self._later_blobs:
            point = base and self._line.branch_point(base)
            links = self._line.links[self._line.positions[point] + 1 if point else 0 :]
            added: dict[str, set[str]] = {}
            for _, changes in self._repository.changes(
                ((each.hash, each.parent) for each in links), layout.roots
            ):
                for change in changes:
                    name = layout.installed(change.path) or ""
                    if change.old == ABSENT and Effect.PYTHON in layout.effect(change.path, change.mode):
                        added.setdefault(name, set())
                    if base and name in added:
                        added[name].add(change.new)
            self._later_blobs[base, layout.roots] = added
        return self._later_blobs[base, layout.roots]


def _stays_inside(path: str) -> bool:
    return "\0" not in path and not {"", ".", ".."} & set(path.split("/"))


def rewrite(
    site_packages: Path, edits: dict[str, bytes], removals: Iterable[str] = (), programs: Container[str] = ()
) -> None:
    for name in removals:
        _remove(site_packages / name)
        _prune((site_packages / name).parent, site_packages)
    for name, content in edits.items():
        path = site_packages
        for part in name.split("/")[:-1]:
            path /= part
            if path.is_symlink() or path.is_file():
                path.unlink()
            path.mkdir(exist_ok=True)
        path = site_packages / name
        _remove(path)
        with path.open("xb") as file:
            file.write(content)
        path.chmod(0o755 if name in programs else 0o644)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    path.unlink(missing_ok=True)
    bytecode = path.parent / "__pycache__"
    if bytecode.is_symlink():
        bytecode.unlink()
    elif path.suffix == ".py":
        for compiled in bytecode.glob(f"{glob.escape(path.stem)}.*.pyc"):
            compiled.unlink()


def _prune(folder: Path, site_packages: Path) -> None:
    """An emptied folder would still import, as a namespace package."""
    while folder != site_packages and all(child.name == "__pycache__" for child in folder.iterdir()):
        remove_tree(folder)
        folder = folder.parent
