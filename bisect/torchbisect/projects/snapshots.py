"""Copies of the user's files in the cache, named by their content. The originals are only read."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from torchbisect.cache.cache import Cache
from torchbisect.core.errors import BadInput
from torchbisect.core.probe import Input
from torchbisect.core.values import digest


@dataclass(frozen=True)
class Limit:
    size: int
    files: int

    def __str__(self) -> str:
        return f"{self.size // 2**20:,} MB or {self.files:,} files"


# A copy lives in each run's memory, and data is only mounted.
COPIED, MOUNTED = Limit(500 * 2**20, 50_000), Limit(5000 * 2**20, 200_000)


class TooLarge(BadInput):
    pass


@dataclass(frozen=True)
class Snapshots:
    cache: Cache
    held: ExitStack

    def take(
        self, root: Path, files: Iterable[Path], place: str, *, writable: bool
    ) -> tuple[Input, list[Path]]:
        """`files` are `root` or lie under it. With the input come those that could not be taken."""
        limit, kept, links, left_out, size = COPIED if writable else MOUNTED, [], {}, [], 0
        for path in files:
            # A checkout's links are kept as links, since one that leads out of it could lead to anything.
            if writable and path != root and path.is_symlink():
                if (target := Path(os.path.realpath(path))).is_relative_to(root.resolve()):
                    links[path] = os.path.relpath(target, path.parent.resolve())
                else:
                    left_out.append(path)
            elif path.is_file():
                kept.append(path)
                size += path.stat().st_size
            else:
                left_out.append(path)
            if size > limit.size or len(kept) + len(links) + len(left_out) > limit.files:
                advice = (
                    "have git ignore large files, and give them with --data"
                    if writable
                    else "give a part of it"
                )
                raise TooLarge(f"{root} holds more than {limit}, which is the limit: {advice}.")
        contents = [(str(path.relative_to(root)), _fingerprint(path)) for path in sorted(kept)]
        contents += [(str(path.relative_to(root)), target) for path, target in sorted(links.items())]
        name = f"inputs/{digest(contents)}"
        # A container's user may have to be given each copy, so the folder above them keeps others out.
        (self.cache.root / "inputs").mkdir(0o700, exist_ok=True)
        (self.cache.root / "inputs").chmod(0o700)
        self.held.enter_context(self.cache.entry(name, partial(_copy, root, kept, links), estimate=size))
        return Input(entry=name, place=place, writable=writable), left_out


def files_under(path: Path, *, follow: bool = False) -> Iterator[Path]:
    """A file, or all that a folder holds but for bytecode. A link to a folder is listed, unless it is followed."""
    if not path.is_dir():
        yield path
    for folder, children, names in os.walk(path, followlinks=follow):
        children[:] = [each for each in children if each not in ("__pycache__", ".git")]
        yield from (Path(folder, each) for each in children if Path(folder, each).is_symlink() and not follow)
        yield from (Path(folder, each) for each in names)


def _fingerprint(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() + "x" * _is_program(path)
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None


def _is_program(path: Path) -> bool:
    return bool(path.stat().st_mode & stat.S_IXUSR)


def _copy(root: Path, files: list[Path], links: dict[Path, str], entry: Path) -> None:
    if root.is_dir():
        (entry / Input.CONTENT).mkdir()
    for path in (*files, *links):
        copy = entry / Input.CONTENT / path.relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path in links:
            copy.symlink_to(links[path])
        else:
            shutil.copyfile(path, copy)
            copy.chmod((0o755 if _is_program(path) else 0o644) & (path.stat().st_mode | 0o600))
