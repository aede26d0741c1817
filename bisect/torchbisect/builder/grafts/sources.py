"""The files that a graft needs, read from git. Nothing is checked out."""

import posixpath
import sys
import tempfile
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from torchbisect.builder.grafts.definitions import includes
from torchbisect.core.errors import Fault, Unavailable
from torchbisect.core.probe import Edit
from torchbisect.history.git import GitFailed
from torchbisect.history.repository import ABSENT, Repository
from torchbisect.profiles.graft import GraftProfile

_HEADERS = (".h", ".hh", ".hpp", ".inc", ".inl")


class Sources:
    """The repository at the commit that a wheel was made from."""

    def __init__(self, repository: Repository, profile: GraftProfile, commit: str) -> None:
        self.commit, self.repository, self._roots = commit, repository, tuple(profile.include)
        self.blobs = {
            path: file.blob for path, file in repository.files(commit).items() if file.mode.startswith("100")
        }
        self._includes: dict[str, list[str]] = {}

    def read(self, paths: Iterable[str]) -> dict[str, str]:
        """A file that the clone lacks is left out."""
        blobs = {path: self.blobs[path] for path in paths if path in self.blobs}
        texts = read_blobs(self.repository, blobs.values()) if blobs else {}
        return {path: texts[blob] for path, blob in blobs.items() if blob in texts}

    def prefetch(self, paths: Iterable[str]) -> None:
        """These files and every header, in one request. Following the includes would take one for each level."""
        if self.repository.can_fetch:
            headers = (path for path in self.blobs if path.endswith(_HEADERS))
            # What is really needed and still missing fails when it is read.
            with suppress(Fault):
                self.repository.prefetch(self.blobs[each] for each in {*paths, *headers} & self.blobs.keys())

    def edited(self, edits: Iterable[Edit]) -> dict[str, str]:
        """The new text of each file, or `Unavailable` if an edit conflicts."""
        texts: dict[str, str] = {}
        for edit in edits:
            base = self.blobs.get(edit.path, ABSENT)
            known = read_blobs(self.repository, (base, edit.old, edit.new))
            if not {base, edit.old, edit.new} <= known.keys():
                raise Unavailable(f"The clone lacks a version of {edit.path}.")
            texts[edit.path] = self._merge(edit, texts.get(edit.path, known[base]), known)
        return texts

    def included(self, paths: Iterable[str], edited: Mapping[str, str] | None = None) -> set[str]:
        """These files, and all of the repository that they include under any condition."""
        edited = edited or {}
        own = {path: self._resolved(path, text, edited) for path, text in edited.items()}
        found, fresh = set(paths), set(paths)
        while fresh:
            if unread := fresh - self._includes.keys():
                texts = self.read(unread)
                self._includes |= {path: self._resolved(path, texts.get(path, ""), ()) for path in unread}
            fresh = {each for path in fresh for each in own.get(path, self._includes[path])} - found
            found |= fresh
        return found

    def included_names(self, paths: Collection[str], edited: Mapping[str, str]) -> set[str]:
        """What the `#include` lines of these files say."""
        texts = self.read(paths) | {path: edited[path] for path in paths if path in edited}
        return {name for text in texts.values() for name in includes(text)}

    def _resolved(self, path: str, text: str, added: Collection[str]) -> list[str]:
        folders = (*self._roots, posixpath.dirname(path))
        choices = (
            [posixpath.normpath(f"{each or '.'}/{name}") for each in folders] for name in includes(text)
        )
        found = (
            next((each for each in places if each in self.blobs or each in added), "") for places in choices
        )
        return list(map(sys.intern, filter(None, found)))

    def _merge(self, edit: Edit, text: str, known: Mapping[str, str]) -> str:
        if text == known[edit.old]:
            return known[edit.new]
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, name) for name in ("ours", "base", "theirs")]
            for file, content in zip(files, (text, known[edit.old], known[edit.new]), strict=True):
                file.write_bytes(encoded(content))
            options = ["--stdout", *(["--theirs"] if edit.forced else [])]
            try:
                return _decoded(self.repository.git.output("merge-file", *options, *map(str, files)))
            except GitFailed:
                raise Unavailable(f"The change conflicts with others to {edit.path}.") from None


def read_blobs(repository: Repository, blobs: Iterable[str]) -> dict[str, str]:
    return {ABSENT: ""} | {name: _decoded(data) for name, data in repository.blobs(blobs).items()}


def encoded(text: str) -> bytes:
    return text.encode("latin-1")


def _decoded(data: bytes) -> str:
    """Every byte survives the way back, whatever the file's encoding."""
    return data.decode("latin-1")
