"""The `git` program, run so that the user's surroundings cannot change what it prints."""

import hashlib
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchbisect.errors import Unavailable

# A hook or a script around us may have set these for another repository.
_OF_ANOTHER_REPOSITORY = {
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
}


class GitFailed(Unavailable):
    def __init__(self, command: str, said: str) -> None:
        lines = [line.strip() for line in said.splitlines() if line.strip()]
        fatal = [line.partition(":")[2].strip() for line in lines if line.startswith(("fatal:", "error:"))]
        self.reason = (fatal or lines or ["no reason given"])[0].rstrip(".")[:300]
        super().__init__(f"The history cannot be read, as `git {command}` failed: {self.reason}.")


class Git:
    """Commands on one repository. The user's settings (mirrors, credentials) count only if `personal`."""

    def __init__(self, folder: Path, *, personal: bool = False) -> None:
        self.folder = folder
        self._personal = personal

    def text(self, *arguments: str, lines: Iterable[str] = (), timeout: float | None = None) -> str:
        """What the command prints when it is fed `lines`."""
        return self.output(*arguments, lines=lines, timeout=timeout).decode(errors="replace").rstrip("\n")

    def maybe(self, *arguments: str) -> str | None:
        """None where git says no by failing."""
        try:
            return self.text(*arguments)
        except GitFailed:
            return None

    def output(self, *arguments: str, lines: Iterable[str] = (), timeout: float | None = None) -> bytes:
        with self._start(arguments, lines, subprocess.PIPE) as process:
            try:
                printed, said = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                raise GitFailed(arguments[0], f"no answer came in {timeout:g} s") from None
            finally:
                process.kill()
        if process.returncode:
            raise GitFailed(arguments[0], said.decode(errors="replace"))
        return printed

    def stream(self, *arguments: str, lines: Iterable[str] = (), end: bytes = b"\n") -> Iterator[bytes]:
        """The output piece by piece, for output too large to hold. Leaving early stops the command."""
        with tempfile.TemporaryFile() as said, self._start(arguments, lines, said.fileno()) as process:
            assert process.stdout
            try:
                rest = b""
                while block := process.stdout.read(2**18):
                    *whole, rest = (rest + block).split(end)
                    yield from whole
                if rest:
                    yield rest
                if process.wait():
                    said.seek(0)
                    raise GitFailed(arguments[0], said.read().decode(errors="replace"))
            finally:
                process.kill()

    def _start(
        self, arguments: tuple[str, ...], lines: Iterable[str], errors: int
    ) -> subprocess.Popen[bytes]:
        with tempfile.TemporaryFile() as feed:
            feed.writelines(os.fsencode(line) + b"\n" for line in lines)
            feed.seek(0)
            try:
                return subprocess.Popen(
                    ["git", f"--git-dir={self.folder}", *arguments],
                    stdin=feed,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    env=self._variables(),
                )
            except FileNotFoundError:
                raise Unavailable("The git program is not installed, so no history can be read.") from None

    def _variables(self) -> dict[str, str]:
        if self._personal:
            kept = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}
            give_up_when_stalled = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "120"}
            return give_up_when_stalled | kept | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        kept = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        return kept | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}


def blob_id(content: bytes) -> str:
    """The name that git gives a file with this content."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()
