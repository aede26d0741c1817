"""Who a container runs as, and how that user gets at the folders that are mounted for it."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

NOBODY = 65534


class Access:
    def __init__(self, rootless: bool) -> None:
        self._rootless = rootless
        self._open: set[tuple[Path, int]] = set()

    def grant(self, readable: Sequence[Path], writable: Sequence[Path]) -> str:
        """The `uid:gid` of a user without privileges on the host, who can now use these paths."""
        if self._rootless and writable:
            # A rootless engine's root is whoever started it, and its other users cannot be given files.
            return "0:0"
        if os.getuid() and not self._rootless:
            # The user's own number can read the user's cache whatever its permissions.
            return f"{os.getuid()}:{os.getgid() or NOBODY}"
        for path in readable:
            # A build's tools are rewritten each time. An environment only gains bytecode in its first runs.
            with suppress(FileNotFoundError):
                state = (path, path.stat().st_ctime_ns)
                if (writable or state not in self._open) and not _open_to_all(path):
                    self._open.add(state)
        for path in writable:
            for name, status in _walk(str(path)):
                if status.st_uid != NOBODY:
                    os.lchown(name, NOBODY, NOBODY)
        return f"{NOBODY}:{NOBODY}"


def _open_to_all(top: Path) -> bool:
    """Undo a strict umask below `top`, and say if that changed anything. Its parents keep it private."""
    changed = False
    for name, status in _walk(str(top.resolve())):
        wanted = 0o055 if status.st_mode & stat.S_IXUSR else 0o044
        if status.st_mode & wanted != wanted:
            changed = True
            with suppress(OSError):
                os.chmod(name, stat.S_IMODE(status.st_mode) | wanted)
    return changed


def _walk(path: str) -> Iterator[tuple[str, os.stat_result]]:
    """`path` and all below it, but for symbolic links, which could lead out of it."""
    with suppress(FileNotFoundError):
        status = os.lstat(path)
        if not stat.S_ISLNK(status.st_mode):
            yield path, status
        if stat.S_ISDIR(status.st_mode):
            for name in os.listdir(path):
                yield from _walk(f"{path}/{name}")
