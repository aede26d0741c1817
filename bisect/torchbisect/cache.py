"""Folders kept between runs, under a size cap, shared safely by several processes.

An entry is `v1/KIND/KEY/` with a record `v1/KIND/KEY.json`. The record says `ready` only once the folder
is whole, so a process killed at any point leaves nothing that a later one would trust. Whoever uses an
entry holds a shared lock on it, and eviction needs the exclusive one.
"""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path
from pydantic import ValidationError

from torchbisect.errors import BadInput, NoRoom
from torchbisect.values import Value, digest

FORMAT = "v1"
DEFAULT_CAP = 40 * 2**30
# Left free on the disk for the engine, the repro's scratch space and everybody else.
HEADROOM = 2**30


class Record(Value):
    name: str
    size: int = 0
    ready: bool = False
    needs: tuple[str, ...] = ()
    """Entries that this one links to. It is evicted with any of them, or deleting them would free nothing."""


class Cache:
    def __init__(self, folder: Path | None = None, cap: int | None = None) -> None:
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
        path = self.root / name
        with self.lock(name, shared=True):
            if not self.has(name):
                with self.lock(f"{name}.make"):
                    if not self.has(name):
                        links = tuple(str(need.relative_to(self.root)) for need in needs)
                        self._make(Record(name=name, size=estimate, needs=links), make)
            os.utime(self._record_path(name))
            yield path

    @contextmanager
    def workspace(self, name: str, *, estimate: int = 0, alone: bool = True) -> Iterator[Path]:
        """Hold an entry that changes as it is used, such as a clone or a build tree.

        It may have been left half-changed by a killed process. `estimate` is its expected full size.
        """
        with self.entry(name, lambda _: None) as path, self.lock(f"{name}.work", shared=not alone):
            known = self._record(name)
            if known and estimate > known.size:
                self._reserve(known.but(size=estimate), estimate - known.size)
            try:
                yield path
            finally:
                self.remeasure(path)

    def remeasure(self, path: Path) -> None:
        """Bring a held entry's recorded size up to date."""
        with suppress(OSError):
            if record := self._record(str(path.relative_to(self.root))):
                self._write(record.but(size=_size(path, unshared_only=bool(record.needs))))

    def memo(self, kind: str, key: object, make: Callable[[], str], max_age: float | None = None) -> str:
        """A small text, such as an index page or a resolution, made once or once every `max_age` seconds."""
        path = self.root / "memos" / kind / digest(key)
        with suppress(OSError, UnicodeError):
            if max_age is None or time.time() - path.stat().st_mtime < max_age:
                return path.read_text(encoding="utf-8")
        text = make()
        # A memo only saves time, so a full disk is no reason to lose the answer.
        with suppress(OSError):
            write_atomically(path, text)
        return text

    @contextmanager
    def lock(self, name: str, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
        """A lock across threads and processes. With `wait` off, `BlockingIOError` if it is taken."""
        with (self.root / "locks" / name.replace("/", "--")).open("a") as file:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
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
        with self.lock("space"):
            shutil.rmtree(self.root / "memos", ignore_errors=True)
            return sum(self._evict(record.name) for record in self.records())

    def _make(self, record: Record, make: Callable[[Path], None]) -> None:
        path = self.root / record.name
        remove_tree(path)
        self._reserve(record, record.size)
        try:
            path.mkdir(parents=True)
            make(path)
            self._write(record.but(ready=True, size=_size(path, unshared_only=bool(record.needs))))
        except BaseException:
            remove_tree(path)
            self._record_path(record.name).unlink(missing_ok=True)
            raise

    def _reserve(self, record: Record, growth: int) -> None:
        with self.lock("space"):
            others = [other for other in self.records() if other.name != record.name]
            excess = sum(other.size for other in others) + record.size - self.cap
            promised = sum(other.size for other in others if not other.ready)
            lacking = growth + promised + HEADROOM - shutil.disk_usage(self.root).free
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

    def _evict(self, name: str) -> int:
        try:
            with self.lock(name, wait=False):
                if not (record := self._record(name)):
                    return 0
                freed = sum(self._evict(other.name) for other in self.records() if name in other.needs)
                self._write(record.but(ready=False))
                remove_tree(self.root / name)
                self._record_path(name).unlink()
                return freed + record.size
        except BlockingIOError:
            return 0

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


def _size(path: Path, *, unshared_only: bool) -> int:
    total = 0
    for folder, _, files in os.walk(path):
        for name in (".", *files):
            with suppress(OSError):
                status = os.lstat(os.path.join(folder, name))
                if name == "." or not unshared_only or status.st_nlink == 1:
                    total += status.st_blocks * 512
    return total
