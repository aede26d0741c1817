"""Supervisors for local probes, forked from one process. Starting a Python for each takes as long as a short probe."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

INSIDE = Path(__file__).parent / "inside"
TIDYING_SECONDS = 10


class Supervisors:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._server: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    @contextmanager
    def start(self) -> Iterator[socket.socket]:
        """A new supervisor's input and output. On leaving, it has ended with all that it started."""
        ours, theirs = socket.socketpair()
        with ours:
            with theirs, self._lock:
                pid = self._fork(theirs)
            try:
                yield ours
            finally:
                if not _has_ended(ours):
                    os.kill(pid, signal.SIGKILL)

    def close(self) -> None:
        if self._server:
            (process, control), self._server = self._server, None
            control.close()
            process.wait()

    def _fork(self, end: socket.socket) -> int:
        # A repro that kills every Python of the user's must not fail the probes after it.
        if not self._server or self._server[0].poll() is not None:
            self.close()
            self._server = _start_server()
        control = self._server[1]
        socket.send_fds(control, [b"."], [end.fileno()])
        if not (pid := control.recv(32)):
            raise ChildProcessError(0, "its supervisor could not be made")
        return int(pid)


def _start_server() -> tuple[subprocess.Popen[bytes], socket.socket]:
    ours, theirs = socket.socketpair()
    with theirs:
        return subprocess.Popen(
            # Isolated and without `site`, so that no installed package runs in a supervisor.
            [sys.executable, "-I", "-S", "-B", INSIDE / "fork_server.py", INSIDE / "supervisor.py"],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            # Some builds of Python cannot start without it.
            env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
            start_new_session=True,
        ), ours


def _has_ended(channel: socket.socket) -> bool:
    """The end of its input tells a supervisor to tidy up and exit, which closes its output."""
    deadline = time.monotonic() + TIDYING_SECONDS
    channel.settimeout(TIDYING_SECONDS)
    with suppress(TimeoutError):
        try:
            channel.shutdown(socket.SHUT_WR)
            while channel.recv(2**16):
                if time.monotonic() > deadline:
                    return False
        except ConnectionError:
            pass
        return True
    return False
