"""The `git` program, run so that the user's surroundings cannot change what it prints or checks out."""

import hashlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from torchbisect.errors import Stopped, Unavailable

POLL_SECONDS = 0.2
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
# Personal settings that would make a checkout differ from its commit, or start work in the background.
_NEUTRAL = (
    "core.autocrlf=false",
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
)


class GitFailed(Unavailable):
    """`reason` holds git's own words."""

    def __init__(self, command: str, said: str) -> None:
        lines = [line.strip() for line in said.splitlines() if line.strip()]
        fatal = [line.partition(":")[2].strip() for line in lines if line.startswith(("fatal:", "error:"))]
        self.reason = (fatal or lines or ["no reason given"])[0].rstrip(".")[:300]
        super().__init__(f"The history cannot be read, as `git {command}` failed: {self.reason}.")


class Git:
    def __init__(
        self,
        folder: Path,
        *,
        personal: bool = False,
        stop: threading.Event | None = None,
        checkout: tuple[Path, Path] | None = None,
    ) -> None:
        """Commands on one repository. The user's settings (mirrors, credentials) count only if `personal`.

        `stop` ends a wait for a whole output with `Stopped`. `checkout` is a work tree and its index file.
        """
        self.folder = folder.absolute()
        self.stop = stop or threading.Event()
        self._personal = personal
        self._checkout = checkout

    def working_in(self, tree: Path, index: Path) -> "Git":
        return Git(self.folder, personal=self._personal, stop=self.stop, checkout=(tree, index))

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
        started = time.monotonic()
        with self._running(arguments, lines, subprocess.PIPE) as process:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    printed, said = process.communicate(timeout=POLL_SECONDS)
                    break
                if self.stop.is_set():
                    raise Stopped
                if timeout and time.monotonic() - started > timeout:
                    raise GitFailed(arguments[0], f"no answer came in {timeout:g} s")
        if process.returncode:
            raise GitFailed(arguments[0], said.decode(errors="replace"))
        return printed

    def stream(self, *arguments: str, lines: Iterable[str] = (), end: bytes = b"\n") -> Iterator[bytes]:
        """The output piece by piece, for output too large to hold. Leaving early stops the command."""
        with tempfile.TemporaryFile() as said, self._running(arguments, lines, said.fileno()) as process:
            assert process.stdout
            rest = b""
            while block := process.stdout.read(2**18):
                *whole, rest = (rest + block).split(end)
                yield from whole
            if rest:
                yield rest
            if process.wait():
                said.seek(0)
                raise GitFailed(arguments[0], said.read().decode(errors="replace"))

    @contextmanager
    def _running(
        self, arguments: tuple[str, ...], lines: Iterable[str], errors: int
    ) -> Iterator[subprocess.Popen[bytes]]:
        settings = [part for setting in _NEUTRAL if self._personal for part in ("-c", setting)]
        with tempfile.TemporaryFile() as feed:
            feed.writelines(os.fsencode(line) + b"\n" for line in lines)
            feed.seek(0)
            try:
                process = subprocess.Popen(
                    ["git", f"--git-dir={self.folder}", *settings, *arguments],
                    stdin=feed,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    env=self._variables(),
                    cwd=self._checkout and self._checkout[0],
                    # So that the helpers which hold a connection can be ended with it.
                    start_new_session=True,
                )
            except FileNotFoundError:
                raise Unavailable("The git program is not installed, so no history can be read.") from None
        with process:
            try:
                yield process
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGTERM)

    def _variables(self) -> dict[str, str]:
        fixed = {"LC_ALL": "C"}
        if self._checkout:
            fixed |= {"GIT_WORK_TREE": str(self._checkout[0]), "GIT_INDEX_FILE": str(self._checkout[1])}
        if self._personal:
            kept = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}
            give_up_when_stalled = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "120"}
            return (
                give_up_when_stalled | kept | fixed | {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1"}
            )
        kept = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        return kept | fixed | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def blob_id(content: bytes) -> str:
    """The name that git gives a file with this content."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()
