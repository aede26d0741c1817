"""Checks cache entries that have no inventory, as the first release wrote them, by what they say of themselves."""

import csv
import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path

from torchbisect.inventory import Inventory, grown, is_bytecode, take

_GIT_CHECKSUM_BYTES = 20


def adopt(kind: str, folder: Path) -> Inventory | None:
    """An inventory, or None if the entry is damaged or cannot show that it is whole.

    Environments cannot, and are linked together again without a download.
    """
    try:
        return _KINDS[kind](folder, take(folder))
    except (OSError, ValueError, KeyError, csv.Error):
        return None


def memo_looks_whole(text: str) -> bool:
    """For a memo with no checksum. Only JSON can show that it was not cut."""
    if text.startswith("{"):
        try:
            json.loads(text)
        except ValueError:
            return False
    return bool(text) and "\0" not in text


def _wheel(folder: Path, found: Inventory) -> Inventory | None:
    (record,) = folder.glob("*.dist-info/RECORD")
    text = record.read_text(encoding="utf-8")
    listed = {os.path.normpath(name): size for name, _, size in csv.reader(text.splitlines())}
    if not text.endswith("\n") or str(record.relative_to(folder)) not in listed:
        return None
    for name, size in listed.items():
        # Some wheels are patched after their RECORD is written, so a longer file is no sign of damage.
        if not is_bytecode(name) and not name.startswith("..") and found.get(name, -1) < int(size or 0):
            return None
    # Nothing says how long the bytecode should be, and the next run makes it again.
    for name in filter(is_bytecode, list(found)):
        (folder / name).unlink(missing_ok=True)
        del found[name]
    return found


def _conda(folder: Path, found: Inventory) -> Inventory | None:
    packages = [json.loads(path.read_bytes()) for path in folder.glob("conda-meta/*.json")]
    least: Inventory = {}
    for file in (file for package in packages for file in package["paths_data"]["paths"]):
        size = file.get("size_in_bytes") or 0
        as_shipped = file["path_type"] == "hardlink" and not file.get("prefix_placeholder")
        size = size if as_shipped else min(size, 1)
        # Of two packages with the same file, either may have won.
        least[file["_path"]] = min(size, least.get(file["_path"], size))
    for name, size in least.items():
        if not is_bytecode(name) and (folder / name).lstat().st_size < size:
            return None
    return found if packages else None


def _build(folder: Path, found: Inventory) -> Inventory | None:
    wheels = list(folder.glob("*.whl"))
    whole = (
        all(map(zipfile.is_zipfile, wheels))
        if wheels
        else found.keys() > {"build.log"} and all(found.values())
    )
    return found if whole else None


def _clone(folder: Path, found: Inventory) -> Inventory | None:
    fixed = [f"{git}/{name}" for git in ("clone.git", "reader.git") for name in ("HEAD", "config", "refs")]
    fixed += ["reader.git/objects", "clone.git/objects/pack"]
    # A clone either borrows its objects or has packs.
    indexes = list(folder.glob("clone.git/objects/pack/pack-*.idx"))
    alternates = "clone.git/objects/info/alternates"
    fixed += [alternates] if alternates in found or not indexes else []
    if not all(found.get(name) for name in fixed):
        return None
    for index in indexes:
        # An index ends with its pack's checksum, and then its own.
        if _tail(index, 2)[:_GIT_CHECKSUM_BYTES] != _tail(index.with_suffix(".pack"), 1):
            return None
    return grown({name: found[name] for name in fixed}, folder)


def _tail(path: Path, checksums: int) -> bytes:
    with path.open("rb") as file:
        file.seek(-checksums * _GIT_CHECKSUM_BYTES, os.SEEK_END)
        return file.read()


_KINDS: dict[str, Callable[[Path, Inventory], Inventory | None]] = {
    "wheels": _wheel,
    "conda": _conda,
    "builds": _build,
    "history": _clone,
}
