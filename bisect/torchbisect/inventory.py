"""The names and sizes of a cache entry's files, by which it is known to be whole."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISDIR

Inventory = dict[str, int]
"""Sizes by relative path."""
FOLDER = -1
_PACK = re.compile(r"clone\.git/objects/pack/pack-\w+\.(pack|idx|rev|promisor)")


def scan(folder: Path | str, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """All that lies under `folder`. Others may be adding and removing files meanwhile."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            try:
                status = entry.stat(follow_symlinks=False)
            except OSError:
                continue
            yield prefix + entry.name, status
            if S_ISDIR(status.st_mode):
                yield from scan(entry.path, f"{prefix}{entry.name}/")


def take(folder: Path) -> Inventory:
    return {name: _size(status) for name, status in scan(folder) if not name.endswith("__pycache__")}


def grown(known: Inventory, folder: Path) -> Inventory:
    """`known`, with the bytecode and git packs that have been added since.

    A size that is known stays, or damage would pass for growth. Other new files may be temporary.
    """
    added = {name: size for name, size in take(folder).items() if is_bytecode(name) or _PACK.fullmatch(name)}
    return added | known


def mend(known: Inventory, folder: Path) -> Inventory | None:
    """What is left of `known` once damaged bytecode is deleted, or None if anything else is damaged."""
    left = {}
    for name, size in known.items():
        try:
            found = _size(os.lstat(f"{folder}/{name}"))
        except OSError:
            found = None
        if found == size:
            left[name] = size
        elif is_bytecode(name):
            (folder / name).unlink(missing_ok=True)
        else:
            return None
    return left if folder.is_dir() and _refs_are_whole(folder) else None


def is_bytecode(name: str) -> bool:
    return name.endswith(".pyc") and "__pycache__/" in name


def _refs_are_whole(folder: Path) -> bool:
    """A clone's lists of refs are rewritten at each opening, so no size is known. They end with a line."""
    for name in ("packed-refs", "shallow"):
        with suppress(FileNotFoundError):
            if (folder / "clone.git" / name).read_bytes()[-1:] not in (b"", b"\n"):
                return False
    return True


def _size(status: os.stat_result) -> int:
    return FOLDER if S_ISDIR(status.st_mode) else status.st_size
