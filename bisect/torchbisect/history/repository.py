"""Read commits, trees and blobs in bulk, fetching what a partial clone lacks in batches."""

import os
import re
import secrets
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from torchbisect.core.errors import Fault
from torchbisect.history.git import Git, GitFailed

HEAD = "refs/heads/torchbisect-head"
ABSENT = "0" * 40
SYMLINK = "120000"
SUBMODULE = "160000"
_FETCH = (
    # A pack appears whole or not at all, which loose objects do not.
    *("-c", "fetch.unpackLimit=1", "-c", "fetch.writeCommitGraph=false"),
    *("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no"),
    "--update-shallow",
)


class File(NamedTuple):
    mode: str
    blob: str


class FileChange(NamedTuple):
    """One path's blob before and after a commit. `mode` is the later one, unless the path was deleted."""

    path: str
    old: str
    new: str
    mode: str


class Repository:
    def __init__(self, folder: Path, origin: str, *, can_fetch: bool, stop: threading.Event) -> None:
        """`stop` ends what waits for the network. What is here can still be read after it."""
        self.git_dir = folder / "clone.git"
        self.git = Git(folder / "reader.git")
        self.remote = Git(self.git_dir, personal=True, stop=stop)
        self.origin = origin
        self.can_fetch = can_fetch
        self._fetching = threading.Lock()

    def resolve(self, ref: str) -> str | None:
        """The commit that a hash, tag or branch names, be the branch local or remote-tracking."""
        if not re.fullmatch(r"\w[\w./+~^!-]*", ref):
            return None
        found = self.git.maybe("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
        return found or self.branch(ref)

    def obtain(self, commit: str, *, needed: bool = False) -> str | None:
        """Like `resolve` for a full hash, but ask the remote for a commit that no fetched branch holds.

        If it is `needed`, a remote that cannot answer is a `Fault`, and does not mean that there is no such commit.
        """
        if self.can_fetch and not self.resolve(commit):
            try:
                self.fetch([commit], negotiate=True)
            except GitFailed as error:
                if needed and error.pauses:
                    raise Fault(
                        f"{commit[:12]} cannot be fetched from {self.origin}: {error.reason}."
                    ) from None
        return self.resolve(commit)

    def branch(self, name: str) -> str | None:
        """The most advanced of the local and remote-tracking branches with this name."""
        listed = self.git.text(
            "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes"
        )
        pattern = rf"^(\w+) refs/(?:heads|remotes/[^/\n]+)/{re.escape(name)}$"
        tips: list[str] = sorted(set(re.findall(pattern, listed, re.MULTILINE)))
        if len(tips) > 1:
            return max(tips, key=lambda tip: int(self.git.text("rev-list", "--count", tip)))
        return tips[0] if tips else None

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.git.maybe("merge-base", "--is-ancestor", "--end-of-options", older, newer) is not None

    def parent(self, commit: str) -> str | None:
        return self.git.maybe("rev-parse", "--verify", "--quiet", "--end-of-options", f"{commit}^")

    def files(self, commit: str, paths: Sequence[str] = ()) -> dict[str, File]:
        """The commit's files at or under `paths`, or all of them."""
        found = {}
        listing = ("ls-tree", "-r", "-z", "--full-tree", "--end-of-options", commit, *paths)
        for row in self.git.stream(*listing, end=b"\0"):
            about, _, path = os.fsdecode(row).partition("\t")
            mode, _, blob = about.split()
            found[path] = File(mode, blob)
        return found

    def changes(
        self, commits: Iterable[tuple[str, str | None]], paths: Sequence[str] = ()
    ) -> Iterator[tuple[str, list[FileChange]]]:
        """What each (commit, parent) changes, in order. A rename is a deletion and an addition."""
        options = ("--stdin", "-r", "-z", "--raw", "--no-renames", "--root", "--always")
        pairs = (f"{commit} {parent}" if parent else commit for commit, parent in commits)
        fields = self.git.stream("diff-tree", *options, "--", *paths, lines=pairs, end=b"\0")
        commit = ""
        changes: list[FileChange] = []
        for field in fields:
            if field.startswith(b":"):
                old_mode, mode, old, new, _ = field[1:].decode().split()
                changes.append(
                    FileChange(os.fsdecode(next(fields)), old, new, old_mode if new == ABSENT else mode)
                )
                continue
            if commit:
                yield commit, changes
            commit, changes = field.decode(), []
        if commit:
            yield commit, changes

    def blobs(self, names: Iterable[str]) -> dict[str, bytes]:
        """Contents by name. Those that the repository lacks and cannot fetch are left out."""
        wanted = set(names) - {ABSENT}
        wanted -= self.prefetch(wanted)
        printed = self.git.output("cat-file", "--batch", lines=wanted) if wanted else b""
        found, position = {}, 0
        while position < len(printed):
            start = printed.index(b"\n", position) + 1
            name, _, size = printed[position:start].decode().split()
            found[name] = printed[start : start + int(size)]
            position = start + int(size) + 1
        return found

    def prefetch(self, names: Iterable[str]) -> set[str]:
        """Fetch the missing ones among these blobs in one request, and return those still missing."""
        missing = self.missing(names)
        if not (missing and self.can_fetch):
            return missing
        with self._fetching:
            try:
                if missing := self.missing(missing):
                    self.fetch(missing, negotiate=False)
            except GitFailed as error:
                raise Fault(f"Files cannot be fetched for {self.origin}: {error.reason}.") from None
        return self.missing(missing)

    def prefetch_if_possible(self, changes: Iterable[FileChange]) -> set[str]:
        """Fetch both sides of these changes, and return the paths that cannot be compared all the same."""
        files = [change for change in changes if change.mode != SUBMODULE]
        names = {name for change in files for name in (change.old, change.new)}
        try:
            missing = self.prefetch(names)
        except Fault:
            missing = self.missing(names)
        return {change.path for change in files if change.old in missing or change.new in missing}

    def missing(self, names: Iterable[str]) -> set[str]:
        wanted = set(names) - {ABSENT}
        rows = self.git.stream("cat-file", "--batch-check=%(objectname)", lines=wanted) if wanted else ()
        return {row[:40].decode() for row in rows if row.endswith(b" missing")}

    def fetch(self, names: Iterable[str], *, negotiate: bool) -> None:
        """Fetch objects by name and touch no ref. Blobs need no negotiation, as they have no history."""
        self.remote.text(
            *("-c", f"fetch.negotiationAlgorithm={'default' if negotiate else 'noop'}"),
            *(*_FETCH, "--filter=blob:none", "--stdin", "origin"),
            lines=names,
        )

    def fetch_ref(self, address: str, ref: str) -> str | None:
        """The commit that `ref` names there, now fetched. None if there is no such ref.

        A fetch has the server list only this ref. `ls-remote` would receive those of every pull request.
        """
        own = f"refs/fetched-{secrets.token_hex(8)}"
        try:
            self.remote.text(*_FETCH, "--end-of-options", address, f"{ref}:{own}", remote=address)
            return (self.git_dir / own).read_text().strip()
        except GitFailed as error:
            if "couldn't find remote ref" in error.said:
                return None
            raise
        finally:
            (self.git_dir / own).unlink(missing_ok=True)
