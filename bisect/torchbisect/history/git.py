"""The `git` program, run so that the user's surroundings cannot change what it prints or checks out."""

import base64
import hashlib
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from torchbisect.core.errors import Stopped, Unavailable
from torchbisect.core.github_token import github_server, github_token

GitConfig = Sequence[tuple[str, str]]
POLL_SECONDS = 0.2
# Failures of the network or the server, as git words them, each with the pauses before the next attempts.
_THROTTLED = re.compile(r"(returned error:|HTTP) 429|temporarily limiting|rate limit", re.IGNORECASE)
_BROKEN_OFF = re.compile(
    r"(returned error:|HTTP) (408|5\d\d)|RPC failed; curl|early EOF|unexpected disconnect|Connection reset"
    r"|Empty reply|Recv failure|non-properly terminated|SSL_ERROR_SYSCALL"
)
# A machine that is offline should soon go on with what its cache has.
_UNREACHABLE = re.compile(
    r"Could not resolve|Failed to connect|unable to connect|timed out|too slow|no answer came"
)
_PAUSES = ((_THROTTLED, (5.0, 20.0, 60.0)), (_BROKEN_OFF, (1.0, 3.0, 9.0)), (_UNREACHABLE, (1.0,)))
_TOKEN_REFUSED = re.compile(
    r"(returned error:|HTTP) (30\d|40[0-4])|Authentication failed|could not read (Username|Password)"
    r"|repository '.*' not found"
)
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
_lent: dict[Path, GitConfig] = {}


class GitFailed(Unavailable):
    """`reason` holds git's own words. `pauses` is empty unless asking again later may help."""

    def __init__(self, command: str, said: str, remark: str = "") -> None:
        self.command, self.said = command, without_credentials(said)
        self.pauses = next((pauses for pattern, pauses in _PAUSES if pattern.search(said)), ())
        lines = [line.strip() for line in self.said.splitlines() if line.strip()]
        fatal = [line.partition(":")[2].strip() for line in lines if line.startswith(("fatal:", "error:"))]
        self.reason = (fatal or lines or ["no reason given"])[0].rstrip(".")[:300] + remark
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
        self._is_down = False

    def working_in(self, tree: Path, index: Path) -> "Git":
        return Git(self.folder, personal=self._personal, stop=self.stop, checkout=(tree, index))

    def text(
        self, *arguments: str, lines: Iterable[str] = (), timeout: float | None = None, remote: str = "origin"
    ) -> str:
        printed = self.output(*arguments, lines=lines, timeout=timeout, remote=remote)
        return printed.decode(errors="replace").rstrip("\n")

    def maybe(self, *arguments: str) -> str | None:
        """None where git says no by failing."""
        try:
            return self.text(*arguments)
        except GitFailed:
            return None

    def output(
        self, *arguments: str, lines: Iterable[str] = (), timeout: float | None = None, remote: str = "origin"
    ) -> bytes:
        """What the command prints when it is fed `lines`. `remote` is the name or address that it may fetch from.

        In a partial clone any command may fetch, so each personal one is tried again when the network fails.
        """
        if not self._personal:
            return self._once(arguments, lines, timeout, ())
        feed, failures = list(lines), 0
        while True:
            try:
                printed = self._with_token(arguments, feed, timeout, remote)
            except GitFailed as error:
                # One outage is waited for once, and not again by each question that follows.
                if self._is_down or failures >= len(error.pauses):
                    self._is_down = bool(error.pauses)
                    raise
                self._pause(error.pauses[failures])
                failures += 1
            else:
                self._is_down = False
                return printed

    def _pause(self, seconds: float) -> None:
        if self.stop.wait(seconds):
            raise Stopped

    def _with_token(
        self, arguments: Sequence[str], lines: Sequence[str], timeout: float | None, remote: str
    ) -> bytes:
        """With GitHub's token if `remote` is on its server. If that is refused, as the user's git would ask."""
        token, server, remark = github_token(), github_server(), ""
        if token and self._address(remote).lower().startswith(server):
            try:
                return self._once(arguments, lines, timeout, _authorization(server, token))
            except GitFailed as error:
                if not _TOKEN_REFUSED.search(error.said):
                    raise
                remark = "; with GITHUB_TOKEN it failed too"
        try:
            return self._once(arguments, lines, timeout, ())
        except GitFailed as error:
            # GitHub also throttles by asking for a name, as it does for a private repository.
            is_asked_who = f"could not read Username for '{server.rstrip('/')}'" in error.said
            if not token and (is_asked_who or _THROTTLED.search(error.said)):
                remark = "; GitHub allows more with GITHUB_TOKEN set"
            raise GitFailed(error.command, error.said, remark) from None

    def _address(self, remote: str) -> str:
        """Where git would really go, as the user's settings may name a mirror."""
        with suppress(GitFailed):
            return self._once(("ls-remote", "--get-url", "--", remote), (), None, ()).decode(errors="replace")
        return ""

    def _once(
        self, arguments: Sequence[str], lines: Iterable[str], timeout: float | None, more: GitConfig
    ) -> bytes:
        started = time.monotonic()
        with self._running(arguments, lines, subprocess.PIPE, more) as process:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    printed, said = process.communicate(timeout=POLL_SECONDS)
                    break
                if self.stop.is_set():
                    raise Stopped
                if timeout and time.monotonic() - started > timeout:
                    raise GitFailed(_command(arguments), f"no answer came in {timeout:g} s")
        if process.returncode:
            raise GitFailed(_command(arguments), said.decode(errors="replace"))
        return printed

    def stream(self, *arguments: str, lines: Iterable[str] = (), end: bytes = b"\n") -> Iterator[bytes]:
        """The output piece by piece, for output too large to hold. Leaving early stops the command."""
        with tempfile.TemporaryFile() as said, self._running(arguments, lines, said.fileno(), ()) as process:
            assert process.stdout
            rest = b""
            while block := process.stdout.read(2**18):
                *whole, rest = (rest + block).split(end)
                yield from whole
            if rest:
                yield rest
            if process.wait():
                said.seek(0)
                raise GitFailed(_command(arguments), said.read().decode(errors="replace"))

    @contextmanager
    def _running(
        self, arguments: Sequence[str], lines: Iterable[str], errors: int, more: GitConfig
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
                    env=self._variables(more),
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

    def _variables(self, more: GitConfig) -> dict[str, str]:
        fixed = {"LC_ALL": "C"}
        if self._checkout:
            fixed |= {"GIT_WORK_TREE": str(self._checkout[0]), "GIT_INDEX_FILE": str(self._checkout[1])}
        if self._personal:
            kept = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}
            kept |= _as_variables([*_lent.get(self.folder, ()), *more])
            give_up_when_stalled = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "120"}
            return (
                give_up_when_stalled | kept | fixed | {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1"}
            )
        kept = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        return kept | fixed | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def lend_credentials(folder: Path, url: str) -> None:
    """Have this process fetch for that repository from `url`, which its configuration names without credentials."""
    bare = without_credentials(url)
    _lent[folder.absolute()] = [(f"url.{url}.insteadOf", bare)] if bare != url else []


def _authorization(server: str, token: str) -> GitConfig:
    encoded = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    return (
        # A public repository never asks who is there, so a credential helper would not be used.
        # The empty value drops the user's headers, of which one may be an Authorization too.
        (f"http.{server}.extraHeader", ""),
        (f"http.{server}.extraHeader", f"Authorization: Basic {encoded}"),
        # After a redirect, git would send the header to the new host.
        (f"http.{server}.followRedirects", "false"),
        # If the token is refused, git would blame the user's stored password and erase it.
        ("credential.helper", ""),
    )


def _as_variables(settings: GitConfig) -> dict[str, str]:
    """For settings that hold a secret: a command line is public, and a file would outlast the job."""
    first = int(count) if (count := os.environ.get("GIT_CONFIG_COUNT", "")).isdecimal() else 0
    variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings, first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def _command(arguments: Sequence[str]) -> str:
    return _command(arguments[2:]) if arguments[0] == "-c" else arguments[0]


def without_credentials(text: str) -> str:
    return re.sub(r"(https?://)[^/@\s]*@", r"\1", text)


def blob_id(content: bytes) -> str:
    """The name that git gives a file with this content."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()
