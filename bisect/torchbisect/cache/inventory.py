"""A checksum of each file of a cache entry, by which the entry is known to be whole."""

import errno
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from isal.isal_zlib import crc32

Inventory = dict[str, int]
"""Checksums by relative path."""
_UNREADABLE = -1
_BLOCK_BYTES = 2**18
_ZEROS = bytes(_BLOCK_BYTES)
_PACK = re.compile(r"clone\.git/objects/pack/pack-\w+\.(pack|idx|rev|promisor)")


class Differences(NamedTuple):
    changed: list[str]
    """Those that are missing too."""
    added: list[str]


class _Seen(NamedTuple):
    stamp: int
    changed: int
    links: int
    checksum: int


class Inspector:
    """It reads a file once, and again only when the file's inode has changed.

    No program can set an inode's change time back, so an edit shows even if it restores the other times.
    """

    def __init__(self) -> None:
        self._seen: dict[int, _Seen] = {}

    def take(self, folder: Path, names: Iterable[str] | None = None) -> Inventory:
        """Of all that lies under `folder`, or of those of `names` that exist.

        A new hard link changes an inode too. Its source was checked just before, so it is not read again.
        """
        found = _listed(folder) if names is None else _existing(folder, names)
        return {name: self._checksum(f"{folder}/{name}", status, linked=True) for name, status in found}

    def compare(self, known: Inventory, folder: Path) -> Differences:
        unmatched, added, top = dict(known), [], f"{folder}/"
        for name, status in _listed(folder):
            if name not in known:
                added.append(name)
            elif known[name] == self._checksum(top + name, status):
                del unmatched[name]
        return Differences([*unmatched, *_cut_refs(folder)], added)

    def _checksum(self, path: str, status: os.stat_result, *, linked: bool = False) -> int:
        # The permissions of other users are left out, because they are widened for a container's user.
        kind = stat.S_IFMT(status.st_mode) | status.st_mode & (stat.S_IRUSR | stat.S_IXUSR)
        if stat.S_ISDIR(kind):
            return kind
        stamp = hash((status.st_dev, status.st_size, status.st_mtime_ns, kind))
        seen = self._seen.get(status.st_ino)
        if seen and seen.stamp == stamp and seen.changed == status.st_ctime_ns:
            return seen.checksum
        if seen and seen.stamp == stamp and linked and status.st_nlink > seen.links:
            checksum = seen.checksum
        else:
            try:
                checksum = _read(path, kind, status.st_size)
            except OSError:
                return _UNREADABLE
        self._seen[status.st_ino] = _Seen(stamp, status.st_ctime_ns, status.st_nlink, checksum)
        return checksum


def scan(folder: Path | str) -> Iterator[tuple[str, os.stat_result]]:
    """All that lies under `folder`. Others may be adding and removing files meanwhile."""
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        with suppress(OSError), os.scandir(f"{folder}/{prefix}") as entries:
            for entry in entries:
                try:
                    status = entry.stat(follow_symlinks=False)
                except OSError:
                    continue
                yield prefix + entry.name, status
                if stat.S_ISDIR(status.st_mode):
                    waiting.append(f"{prefix}{entry.name}/")


def packs(folder: Path) -> list[str]:
    """The git packs of a clone. Its other new files may be temporary."""
    names = (str(path.relative_to(folder)) for path in folder.glob("clone.git/objects/pack/pack-*"))
    return list(filter(_PACK.fullmatch, names))


def is_bytecode(name: str) -> bool:
    return "__pycache__/" in name


def _listed(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """The folders for bytecode come and go with it, so they are not listed."""
    for name, status in scan(folder):
        if not (stat.S_ISDIR(status.st_mode) and name.rpartition("/")[2] == "__pycache__"):
            yield name, status


def _existing(folder: Path, names: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    for name in names:
        with suppress(OSError):
            yield name, os.lstat(f"{folder}/{name}")


def _read(path: str, kind: int, size: int) -> int:
    """Blocks of zeros count only through the size, so the holes of a sparse file need not be read."""
    checksum = crc32(b"%d %d" % (kind, size))
    if stat.S_ISLNK(kind):
        return crc32(os.fsencode(os.readlink(path)), checksum)
    if not stat.S_ISREG(kind):
        return checksum
    handle, offset = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), 0
    try:
        while offset < size:
            block = os.pread(handle, min(_BLOCK_BYTES, size - offset), offset)
            if block == _ZEROS[: len(block)]:
                offset = _next_block(handle, offset + _BLOCK_BYTES, size)
            else:
                checksum = crc32(block, crc32(b"%d" % offset, checksum))
                offset += _BLOCK_BYTES
    finally:
        os.close(handle)
    return checksum


def _next_block(handle: int, offset: int, size: int) -> int:
    """The first block from `offset` on that is no hole."""
    try:
        return os.lseek(handle, offset, os.SEEK_DATA) // _BLOCK_BYTES * _BLOCK_BYTES
    except OSError as error:
        return size if error.errno == errno.ENXIO else offset


def _cut_refs(folder: Path) -> Iterator[str]:
    """A clone's lists of refs are rewritten at each opening, so no checksum is known. They end with a line."""
    for name in ("clone.git/packed-refs", "clone.git/shallow"):
        with suppress(FileNotFoundError):
            if (folder / name).read_bytes()[-1:] not in (b"", b"\n"):
                yield name
