"""The kept source tree: exactly one commit's files, and only those outputs that are safe to reuse.

A build can write anywhere in the tree, so it holds no `.git`: repositories and indexes lie outside it,
and no symbolic link in it is followed.
"""

import glob
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from torchbisect.builder.submodules import Submodules, absolute_url, declared_urls
from torchbisect.cache.cache import remove_tree
from torchbisect.core.errors import Unavailable
from torchbisect.core.values import digest
from torchbisect.history.git import Git
from torchbisect.profiles.build import BuildProfile, is_inside_tree

GITLINK = "160000"
# setuptools never removes a deleted module from its folders, and does not look at headers. CMake's cache
# holds old options and globs, and would stop it from writing again what it had put among the sources.
NEVER_KEPT = ("build/lib.*", "build/temp.*", "build/bdist.*", "*.egg-info/*", "*.pyc", "*CMakeCache.txt")


@dataclass(frozen=True)
class Part:
    """A repository or submodule. `prefix` is empty or ends in a slash; `files` maps paths to blobs."""

    prefix: str
    git: Git
    commit: str
    files: dict[str, str]

    @cached_property
    def pyproject(self) -> dict[str, Any]:
        blob = self.files.get("pyproject.toml")
        try:
            return tomllib.loads(self.git.text("cat-file", "blob", blob) + "\n") if blob else {}
        except tomllib.TOMLDecodeError:
            raise Unavailable("Its pyproject.toml cannot be read.") from None


@dataclass(frozen=True)
class SourceTree:
    parts: tuple[Part, ...]
    skipped: tuple[str, ...]

    @property
    def files(self) -> dict[str, str]:
        return {part.prefix + path: blob for part in self.parts for path, blob in part.files.items()}


def gather(
    git: Git, commit: str, origin: str | None, submodules: Submodules, skip: Sequence[str]
) -> SourceTree:
    """Everything that `commit` consists of, with its submodules fetched."""
    parts, skipped = [], []
    waiting = [("", git, commit, origin)]
    while waiting:
        prefix, git, commit, origin = waiting.pop()
        files, links = {}, {}
        for entry in os.fsdecode(git.output("ls-tree", "-r", "-z", commit)).split("\0")[:-1]:
            details, _, path = entry.partition("\t")
            mode, _, target = details.split()
            if not is_inside_tree(path):
                raise Unavailable(f"The commit {commit[:12]} has a path that leaves its tree.")
            if mode == GITLINK:
                links[path] = target
            else:
                files[path] = target
        parts.append(Part(prefix, git, commit, files))
        urls = declared_urls(git, commit) if links else {}
        for path, pinned in links.items():
            if path not in urls or _matches(prefix + path, skip):
                skipped.append(prefix + path)
            else:
                url = absolute_url(urls[path], origin)
                waiting.append((f"{prefix}{path}/", submodules.holding(url, pinned, origin), pinned, url))
    return SourceTree(tuple(parts), tuple(skipped))


class Tree:
    def __init__(self, folder: Path, indexes: Path) -> None:
        self.folder = folder
        self._indexes = indexes

    def check_out(self, sources: SourceTree, profile: BuildProfile, *, fresh: bool) -> bool:
        """Make the tree `sources`, rewriting only files that differ. Says whether any output was kept."""
        self._indexes.mkdir(parents=True, exist_ok=True)
        for leftover in self._indexes.glob("*.lock"):
            leftover.unlink()
        self._folder("")
        files, before = sources.files, self._remember(sources)
        placeholders = {f"{path}/{name}" for path in sources.skipped for name in profile.placeholders}
        kept = False
        for path in list(self._files()):
            if path in files:
                continue
            if fresh or path in before or not _matches(path, profile.keep) or _matches(path, NEVER_KEPT):
                (self.folder / path).unlink()
            else:
                kept = True
        self._remove_empty_folders(() if fresh else profile.keep)
        for part in sources.parts:
            index = self._indexes / digest(part.prefix, part.git.folder)
            git = part.git.working_in(self._folder(part.prefix), index)
            # Files that were only handed to a container's user would otherwise be rewritten, and compiled anew.
            git.maybe("update-index", "-q", "--ignore-submodules", "--refresh")
            git.text("read-tree", "--reset", "-u", part.commit)
        for path in profile.folders:
            self._folder(path)
        if profile.license_placeholders:
            placeholders |= self._missing_licenses(sources.parts[0])
        for path in placeholders:
            folder, _, name = path.rpartition("/")
            placeholder = self._folder(folder) / name
            placeholder.unlink(missing_ok=True)
            placeholder.touch()
            os.utime(placeholder, (0, 10**9))  # or it would look newer than every output
        return kept

    def _missing_licenses(self, top: Part) -> set[str]:
        """A path for each pattern of `project.license-files` that matches no file in the tree."""
        project = top.pyproject.get("project")
        patterns = project.get("license-files") if isinstance(project, dict) else None
        return {
            _example_of(pattern)
            for pattern in (patterns if isinstance(patterns, list) else ())
            if isinstance(pattern, str)
            and is_inside_tree(pattern)
            and not any(glob.iglob(pattern, root_dir=self.folder, recursive=True))
        }

    def _remember(self, sources: SourceTree) -> set[str]:
        """Every path that was ever a source here, so that one left behind is not taken for an output."""
        record = self._indexes / "sources"
        before = set(os.fsdecode(record.read_bytes()).split("\0")) if record.exists() else set()
        with record.open("ab") as file:
            file.write(b"".join(b"\0" + os.fsencode(path) for path in sources.files.keys() - before))
        return before

    def _files(self, prefix: str = "") -> Iterator[str]:
        with os.scandir(self.folder / prefix) as entries:
            for entry in list(entries):
                if entry.is_dir(follow_symlinks=False):
                    yield from self._files(f"{prefix}{entry.name}/")
                else:
                    yield prefix + entry.name

    def _remove_empty_folders(self, keep: Sequence[str]) -> None:
        # An empty folder imports as a namespace package. CMake, though, expects those that it made.
        for folder, _, files in os.walk(self.folder, topdown=False):
            path = os.path.relpath(folder, self.folder)
            if not files and path != "." and not _matches(f"{path}/", keep) and not os.listdir(folder):
                os.rmdir(folder)

    def _folder(self, path: str) -> Path:
        """A real folder at `path`, whatever was there or on the way to it."""
        folder = self.folder
        for name in ("", *path.split("/")):
            folder = folder / name
            if folder.is_symlink() or folder.is_file():
                folder.unlink()
            folder.mkdir(exist_ok=True)
        return folder

    def remove(self) -> None:
        remove_tree(self.folder)
        remove_tree(self._indexes)


def _example_of(pattern: str) -> str:
    """A path that the glob pattern matches."""
    return re.sub(r"\*+|\?", "_", re.sub(r"\[(.)[^]]*\]", r"\1", pattern.replace("**/", "")))


def _matches(path: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in patterns)
