"""The git program on the host, with the user's settings but nothing of a build's making."""

import os
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from torchbisect.errors import Fault, Stopped

# Settings that would make a checkout differ from its commit, or start work in the background.
NEUTRAL = (
    "core.autocrlf=false",
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
)


class GitFailed(Fault):
    """`reason` holds git's own words."""

    def __init__(self, action: str, stderr: str) -> None:
        lines = stderr.strip().splitlines() or ["no reason given"]
        telling = next((line for line in lines if line.startswith(("fatal:", "error:"))), lines[-1])
        self.reason = telling.removeprefix("fatal: ").removeprefix("error: ").rstrip(".")
        super().__init__(f"git {action} failed while a build was prepared: {self.reason}.")


class Git:
    def __init__(self, git_dir: Path, stop: threading.Event) -> None:
        self.git_dir = git_dir.absolute()
        self.stop = stop

    def __call__(self, *arguments: str, **variables: str) -> str:
        # GIT_DIR and its like may be set by a hook or by `git bisect run`.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name not in ("GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
        }
        fixed = {"GIT_DIR": str(self.git_dir), "GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1"}
        try:
            process = subprocess.Popen(
                ["git", *(part for setting in NEUTRAL for part in ("-c", setting)), *arguments],
                env=inherited | fixed | {"LC_ALL": "C"} | variables,
                cwd=variables.get("GIT_WORK_TREE"),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise Fault(f"A build needs git, which cannot be started: {error.strerror}.") from None
        with process:
            try:
                stdout, stderr = self._finish(process)
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGTERM)
        if process.returncode:
            raise GitFailed(arguments[0], stderr.decode(errors="replace"))
        return os.fsdecode(stdout)

    def maybe(self, *arguments: str) -> str | None:
        """The answer to a question that git refuses when there is none."""
        try:
            return self(*arguments)
        except GitFailed:
            return None

    def _finish(self, process: "subprocess.Popen[bytes]") -> tuple[bytes, bytes]:
        while not self.stop.is_set():
            with suppress(subprocess.TimeoutExpired):
                return process.communicate(timeout=0.2)
        raise Stopped
