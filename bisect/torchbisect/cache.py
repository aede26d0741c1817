"""Folders kept between runs, under a size cap, shared safely by several processes.

An entry is `v1/KIND/KEY/` with a record `v1/KIND/KEY.json`. The record says `ready` only once the folder
is whole, so a process killed at any point leaves nothing that a later one would trust. Whoever uses an
entry holds a shared lock on it, and eviction needs the exclusive one.

`v1/inventories/` has the names and sizes of each entry's files. An entry is checked against them when a
process first uses it, and is made again if it was damaged. Inventories and memos carry a checksum.
"""

import fcntl
import json
import os
import random
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISDIR
from uuid import uuid4
from zlib import crc32

from platformdirs import user_cache_path
from pydantic import ValidationError

from torchbisect import inventory
from torchbisect.adoption import adopt, memo_looks_whole
from torchbisect.errors import BadInput, Fault, NoRoom, Stopped
from torchbisect.values import Value, digest

FORMAT = "v1"
DEFAULT_CAP = 40 * 2**30
# Left free on the disk for the engine, the repro's scratch space and everybody else.
HEADROOM = 2**30
LOCK_POLL_SECONDS = 0.02
# How long others may go on using a damaged entry. Two processes could otherwise wait for each other for ever.
REPAIR_WAIT_SECONDS = 300.0


class Record(Value):
    name: str
    size: int = 0
    ready: bool = False
    needs: tuple[str, ...] = ()
    """Entries that this one links to. It is evicted with any of them, or deleting them would free nothing."""


class Cache:
    def __init__(
        self, folder: Path | None = None, cap: int | None = None, stop: threading.Event | None = None
    ) -> None:
        """Once `stop` is set, whatever would have to wait raises `Stopped`."""
        self.stop = stop or threading.Event()
        self._checked: set[str] = set()
        self.folder = (folder or user_cache_path("torchbisect")).expanduser().resolve()
        self.root = self.folder / FORMAT
        self.cap = cap or DEFAULT_CAP
        try:
            (self.root / "locks").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadInput(f"The cache folder {self.folder} cannot be used: {error.strerror}.") from None

    def has(self, name: str) -> bool:
        record = self._record(name)
        return record is not None and record.ready

    @contextmanager
    def entry(
        self, name: str, make: Callable[[Path], None], *, estimate: int = 0, needs: Sequence[Path] = ()
    ) -> Iterator[Path]:
        """Hold the entry `KIND/KEY`. If it is absent, `estimate` bytes are reserved and `make` fills it."""
        links = tuple(str(need.relative_to(self.root)) for need in needs)
        with self._hold(Record(name=name, size=estimate, needs=links), make) as path:
            yield path

    @contextmanager
    def workspace(self, name: str, *, estimate: int = 0, alone: bool = True) -> Iterator[Path]:
        """Hold an entry that changes as it is used, such as a build tree.

        It may have been left half-changed by a killed process. `estimate` is its expected full size. One
        that is held `alone` is emptied if it is not as its last user left it.
        """
        with self._hold(Record(name=name), None) as path, self.lock(f"{name}.work", shared=not alone):
            as_left = self._inventory_path(name)
            if as_left.exists():
                files = self._inventory(name)
                if files is None or inventory.mend(files, path) is None:
                    remove_tree(path)
                    path.mkdir()
                as_left.unlink(missing_ok=True)
            known = self._record(name)
            if known and estimate > known.size:
                self._reserve(known.but(size=estimate), estimate - known.size)
            try:
                yield path
            finally:
                self.remeasure(path)
                if alone:
                    with suppress(OSError):
                        self._write_inventory(name, inventory.take(path))

    def remeasure(self, path: Path) -> None:
        """Bring a held entry's recorded size and inventory up to date."""
        name = str(path.relative_to(self.root))
        with suppress(OSError, Stopped), self.lock(f"{name}.inventory"):
            if record := self._record(name):
                self._write(record.but(size=_size(path, unshared_only=bool(record.needs))))
            known = self._inventory(name)
            if known is not None and (files := inventory.grown(known, path)) != known:
                self._write_inventory(name, files)

    def memo(self, kind: str, key: object, make: Callable[[], str], max_age: float | None = None) -> str:
        """A small text, such as an index page or a resolution, made once or once every `max_age` seconds."""
        # The first release reads and writes memos that have no suffix and no checksum.
        plain = self.root / "memos" / kind / digest(key)
        path = plain.with_suffix(".checked")
        with suppress(OSError, UnicodeError):
            if not path.exists() and memo_looks_whole(text := plain.read_text(encoding="utf-8")):
                _write_checked(path, text)
                shutil.copystat(plain, path)
        with suppress(OSError, UnicodeError):
            fresh = max_age is None or time.time() - path.stat().st_mtime < max_age
            if fresh and (kept := _read_checked(path)) is not None:
                return kept
        text = make()
        # A memo only saves time, so a full disk is no reason to lose the answer.
        with suppress(OSError):
            _write_checked(path, text)
        return text

    @contextmanager
    def lock(self, name: str, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
        """A lock across threads and processes. With `wait` off, `BlockingIOError` if it is taken."""
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        with (self.root / "locks" / name.replace("/", "--")).open("a") as file:
            while True:
                try:
                    fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if not wait:
                        raise
                self._pause(LOCK_POLL_SECONDS)
            yield

    def records(self) -> list[Record]:
        """Every entry: leftovers of killed processes first, then the least recently used."""
        found = []
        for path in self.root.glob("*/*.json"):
            with suppress(OSError):
                if record := self._record(str(path.relative_to(self.root)).removesuffix(".json")):
                    found.append((record.ready, path.stat().st_mtime_ns, record))
        return [record for *_, record in sorted(found, key=lambda each: each[:2])]

    def clear(self) -> int:
        """Evict all that is not in use and return the bytes freed. Journals stay."""
        with self._evicting():
            shutil.rmtree(self.root / "memos", ignore_errors=True)
            return sum(self._evict(record.name) for record in self.records())

    @contextmanager
    def _hold(self, wanted: Record, make: Callable[[Path], None] | None) -> Iterator[Path]:
        """Without `make` it is a workspace, whose files only its user may check."""
        name, give_up = wanted.name, time.monotonic() + REPAIR_WAIT_SECONDS
        while True:
            with self.lock(name, shared=True):
                if not self.has(name):
                    with self.lock(f"{name}.make"):
                        # A folder that has lost its record may still be in use.
                        if not self.has(name) and (self._record(name) or not (self.root / name).exists()):
                            self._make(wanted, make)
                if self._is_whole(name, workspace=make is None):
                    os.utime(self._record_path(name))
                    yield self.root / name
                    return
            # Files must not vanish under somebody's run, so this waits until nobody holds the entry.
            with suppress(BlockingIOError), self._evicting(), self.lock(name, wait=False):
                if not self._is_whole(name, workspace=make is None):
                    self._discard(self._record(name) or Record(name=name))
                continue
            if time.monotonic() > give_up:
                raise Fault(
                    f"{self.root / name} is damaged, and a run is still using it: try again afterwards."
                )
            # Rivals that found the same damage would otherwise keep each other out in step.
            self._pause(random.uniform(0.05, 0.3))

    def _is_whole(self, name: str, *, workspace: bool) -> bool:
        path = self.root / name
        if not (self.has(name) and path.is_dir()):
            return False
        if workspace or name in self._checked:
            return True
        with self.lock(f"{name}.inventory"):
            known = self._inventory(name)
            files = adopt(name.partition("/")[0], path) if known is None else known
            if files is None or (files := inventory.mend(files, path)) is None:
                return False
            if files != known:
                with suppress(OSError):
                    self._write_inventory(name, files)
        self._checked.add(name)
        return True

    def _make(self, record: Record, make: Callable[[Path], None] | None) -> None:
        path = self.root / record.name
        remove_tree(path)
        self._inventory_path(record.name).unlink(missing_ok=True)
        self._reserve(record, record.size)
        try:
            path.mkdir(parents=True)
            if make:
                make(path)
                self._write_inventory(record.name, inventory.take(path))
            self._write(record.but(ready=True, size=_size(path, unshared_only=bool(record.needs))))
        except BaseException:
            remove_tree(path)
            self._record_path(record.name).unlink(missing_ok=True)
            raise
        self._checked.add(record.name)

    def _reserve(self, record: Record, growth: int) -> None:
        with self._evicting():
            if not record.ready:
                self._evict_dependents(record.name)
            others = [other for other in self.records() if other.name != record.name]
            excess = sum(other.size for other in others) + record.size - self.cap
            promised = sum(other.size for other in others if not other.ready)
            going = sum(int(path.name.partition("-")[0]) for path in self.root.glob("trash/[0-9]*-*"))
            lacking = growth + promised + HEADROOM - going - shutil.disk_usage(self.root).free
            for other in others if growth else ():
                if max(excess, lacking) <= 0:
                    break
                freed = self._evict(other.name)
                excess, lacking = excess - freed, lacking - freed
            if growth and excess > 0:
                raise NoRoom(
                    f"The cache's cap of {gigabytes(self.cap)} is too small for what is in use: "
                    "raise --cache-size."
                )
            if growth and lacking > 0:
                raise NoRoom(f"The disk that holds the cache is full: free {gigabytes(lacking)} or more.")
            self._write(record)

    @contextmanager
    def _evicting(self) -> Iterator[None]:
        """Hold the space lock. What is evicted meanwhile is deleted afterwards, when it delays nobody else."""
        try:
            with self.lock("space"):
                yield
        finally:
            for path in self.root.glob("trash/*"):
                # Another process may be deleting it too.
                with suppress(OSError):
                    remove_tree(path)

    def _evict(self, name: str) -> int:
        try:
            with self.lock(name, wait=False):
                return self._discard(record) if (record := self._record(name)) else 0
        except BlockingIOError:
            return 0

    def _evict_dependents(self, name: str) -> int:
        return sum(self._evict(other.name) for other in self.records() if name in other.needs)

    def _discard(self, record: Record) -> int:
        """Give up an entry, and those that link to it, under the space lock and its exclusive one."""
        name, trash = record.name, self.root / "trash"
        freed = self._evict_dependents(name)
        self._write(record.but(ready=False))
        try:
            trash.mkdir(exist_ok=True)
            (self.root / name).rename(trash / f"{record.size}-{uuid4().hex}")
        except OSError:
            # A full disk may have no room even for a new name.
            remove_tree(self.root / name)
        self._inventory_path(name).unlink(missing_ok=True)
        self._record_path(name).unlink()
        self._checked.discard(name)
        return freed + record.size

    def _pause(self, seconds: float) -> None:
        if self.stop.wait(seconds):
            raise Stopped

    def _inventory_path(self, name: str) -> Path:
        return self.root / "inventories" / name.replace("/", "--")

    def _inventory(self, name: str) -> inventory.Inventory | None:
        with suppress(OSError, UnicodeError):
            if text := _read_checked(self._inventory_path(name)):
                return dict(json.loads(text))
        return None

    def _write_inventory(self, name: str, files: inventory.Inventory) -> None:
        _write_checked(self._inventory_path(name), json.dumps(files))

    def _record_path(self, name: str) -> Path:
        return self.root / f"{name}.json"

    def _record(self, name: str) -> Record | None:
        try:
            return Record.model_validate_json(self._record_path(name).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def _write(self, record: Record) -> None:
        # On a full disk, eviction must still be able to withdraw an entry.
        try:
            write_atomically(self._record_path(record.name), record.model_dump_json())
        except OSError:
            self._record_path(record.name).write_bytes(b"")
            if record.ready:
                raise


def gigabytes(size: float) -> str:
    return f"{size / 2**30:.1f} GB" if size >= 2**30 / 10 else f"{size / 2**20:.1f} MB"


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=path.parent, suffix=".draft")
    try:
        with open(handle, "w", encoding="utf-8") as file:
            file.write(text)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def remove_tree(path: Path) -> None:
    """Remove a folder if it exists, even one whose maker took away its own permissions."""
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        for folder, children, _ in os.walk(path):
            for child in (Path(folder, name) for name in children):
                if not child.is_symlink():
                    child.chmod(0o700)
        shutil.rmtree(path)


def _write_checked(path: Path, text: str) -> None:
    write_atomically(path, f"{crc32(text.encode()):08x}\n{text}")


def _read_checked(path: Path) -> str | None:
    checksum, _, data = path.read_bytes().partition(b"\n")
    return data.decode() if checksum == b"%08x" % crc32(data) else None


def _size(path: Path, *, unshared_only: bool) -> int:
    found = (status for _, status in inventory.scan(path))
    own = (status for status in found if not unshared_only or status.st_nlink == 1 or S_ISDIR(status.st_mode))
    return sum(status.st_blocks * 512 for status in (path.stat(), *own))
