"""Checks the cache entries of earlier releases, which have no checksums, by what they say of themselves."""

import csv
import hashlib
import json
import os
import zipfile
from base64 import urlsafe_b64encode
from collections.abc import Callable, Collection
from pathlib import Path
from stat import S_ISDIR

from torchbisect.cache.inventory import is_bytecode, packs, scan

Sizes = dict[str, int]
"""By relative path. A folder has -1."""
_GIT_CHECKSUM_BYTES = 20


def adopt(kind: str, folder: Path, listed: Sizes | None) -> Collection[str] | None:
    """The names of its files, or None if the entry is damaged or cannot show that it is whole.

    `listed` has the sizes that its maker noted, if it did. Environments and copies of the user's files cannot
    show it, and are made again without a download.
    """
    found = {
        name: -1 if S_ISDIR(status.st_mode) else status.st_size
        for name, status in scan(folder)
        if not name.endswith("__pycache__")
    }
    if kind in ("environments", "inputs"):
        return None
    if listed is not None:
        listed = {name: size for name, size in listed.items() if not is_bytecode(name)}
        if not listed.items() <= found.items():
            return None
        found = {name: size for name, size in found.items() if name in listed or is_bytecode(name)}
        if kind not in ("wheels", "conda"):
            return listed
    try:
        return _KINDS[kind](folder, found)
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


def _wheel(folder: Path, found: Sizes) -> Collection[str] | None:
    (record,) = folder.glob("*.dist-info/RECORD")
    text = record.read_text(encoding="utf-8")
    hashes = {os.path.normpath(name): each for name, each, _ in csv.reader(text.splitlines())}
    if not text.endswith("\n") or str(record.relative_to(folder)) not in hashes:
        return None
    for name, recorded in hashes.items():
        if is_bytecode(name) or name.startswith(".."):
            continue
        algorithm, _, wanted = recorded.rstrip("=").partition("=")
        # A wheel that was patched after its RECORD was written fails this too, and is downloaded once more.
        if name not in found or (
            wanted and urlsafe_b64encode(_hash(folder / name, algorithm)).decode().rstrip("=") != wanted
        ):
            return None
    # Nothing vouches for the bytecode, and the next run makes it again.
    return [name for name in found if not is_bytecode(name)]


def _conda(folder: Path, found: Sizes) -> Collection[str] | None:
    packages = [json.loads(path.read_bytes()) for path in folder.glob("conda-meta/*.json")]
    hashes: dict[str, list[str | None]] = {}
    for file in (file for package in packages for file in package["paths_data"]["paths"]):
        as_shipped = file["path_type"] == "hardlink" and not file.get("prefix_placeholder")
        # Of two packages with the same file, either may have won.
        hashes.setdefault(file["_path"], []).append(file.get("sha256") if as_shipped else None)
    for name, wanted in hashes.items():
        if is_bytecode(name):
            continue
        if not os.path.lexists(folder / name):
            return None
        if all(wanted) and _hash(folder / name, "sha256").hex() not in wanted:
            return None
    return found if packages else None


def _hash(path: Path, algorithm: str) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).digest()


def _build(folder: Path, found: Sizes) -> Collection[str] | None:
    wheels = list(folder.glob("*.whl"))
    whole = (
        all(map(zipfile.is_zipfile, wheels))
        if wheels
        else found.keys() > {"build.log"} and all(found.values())
    )
    return found if whole else None


def _clone(folder: Path, found: Sizes) -> Collection[str] | None:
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
    return [*fixed, *packs(folder)]


def _tail(path: Path, checksums: int) -> bytes:
    with path.open("rb") as file:
        file.seek(-checksums * _GIT_CHECKSUM_BYTES, os.SEEK_END)
        return file.read()


_KINDS: dict[str, Callable[[Path, Sizes], Collection[str] | None]] = {
    "wheels": _wheel,
    "conda": _conda,
    "builds": _build,
    "history": _clone,
}
