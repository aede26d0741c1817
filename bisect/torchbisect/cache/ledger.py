"""The records of a cache's entries: what each holds, and when it was last used."""

import fcntl
import os
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISDIR

from pydantic import ValidationError

from torchbisect.cache.inventory import scan
from torchbisect.core.values import Value

_TOKEN_BYTES = 16


class Record(Value):
    name: str
    size: int = 0
    ready: bool = False
    needs: tuple[str, ...] = ()
    """Entries that this one links to. It is evicted with any of them, or deleting them would free nothing."""


class Ledger:
    """The files are the truth. A copy of them is kept in memory until another process changes one.

    Each change leaves a new token in a lock file, and that is how the other processes learn of it.
    """

    def __init__(self, root: Path) -> None:
        self._root, self._lock = root, threading.Lock()
        self._token: bytes | None = None
        self._records: dict[str, Record] = {}
        self._used: dict[str, int] = {}
        self._sizes: Counter[bool] = Counter()
        self._dependents: defaultdict[str, set[str]] = defaultdict(set)

    def read(self, name: str) -> Record | None:
        try:
            return Record.model_validate_json(self._path(name).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def reread(self) -> None:
        """Take in what was changed by hand, or by an earlier release, which leaves no token."""
        with self._lock:
            self._token = None

    def totals(self) -> tuple[int, int]:
        """The bytes that whole entries hold, and those that are promised to entries in the making."""
        with self._current():
            return self._sizes[True], self._sizes[False]

    def dependents(self, name: str) -> list[Record]:
        with self._current():
            return [self._records[each] for each in self._dependents.get(name, ())]

    def in_eviction_order(self) -> Iterator[Record]:
        """Leftovers of killed processes first, then the least recently used."""
        with self._current():
            waiting = list(self._records.values())
        while waiting:
            waiting.sort(key=lambda record: (record.ready, self._used.get(record.name, 0)), reverse=True)
            # A use changes no record, so the time of the last one is looked up only now.
            while waiting and not self._was_used_since(waiting[-1].name):
                yield waiting.pop()

    def touch(self, name: str) -> None:
        now = time.time_ns()
        os.utime(self._path(name), ns=(now, now))

    def write(self, record: Record) -> None:
        with self._changing():
            try:
                write_atomically(self._path(record.name), record.model_dump_json())
            except OSError:
                if record.ready or not self._path(record.name).exists():
                    raise
                # On a full disk, eviction must still be able to withdraw an entry.
                self._path(record.name).write_bytes(b"")
            self._remember(record)

    def remove(self, name: str) -> None:
        with self._changing():
            self._path(name).unlink(missing_ok=True)
            self._forget(name)

    def _remember(self, record: Record) -> None:
        self._forget(record.name)
        self._records[record.name] = record
        self._sizes[record.ready] += record.size
        for need in record.needs:
            self._dependents[need].add(record.name)
        self._was_used_since(record.name)

    def _forget(self, name: str) -> None:
        if record := self._records.pop(name, None):
            self._sizes[record.ready] -= record.size
            for need in record.needs:
                self._dependents[need].discard(name)

    def _read_all(self) -> None:
        self._records, self._sizes, self._dependents = {}, Counter(), defaultdict(set)
        for path in self._root.glob("*/*.json"):
            name = str(path.relative_to(self._root)).removesuffix(".json")
            with suppress(OSError):
                if record := self.read(name):
                    self._remember(record)
                elif (self._root / name).is_dir():
                    # A folder whose record is damaged still takes room, so it must be counted and evicted.
                    self._remember(Record(name=name, size=size_of(self._root / name)))

    def _was_used_since(self, name: str) -> bool:
        """Whether its last use is later than was known. It is known from now on."""
        known = self._used.get(name)
        with suppress(OSError):
            self._used[name] = self._path(name).stat().st_mtime_ns
        return self._used.get(name) != known

    @contextmanager
    def _current(self) -> Iterator[None]:
        with self._locked() as file:
            if (token := os.pread(file, _TOKEN_BYTES, 0)) != self._token:
                self._read_all()
                self._token = token
            yield

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._locked() as file:
            is_current = os.pread(file, _TOKEN_BYTES, 0) == self._token
            self._token = None
            with suppress(OSError):
                os.pwrite(file, token := os.urandom(_TOKEN_BYTES), 0)
                self._token = token if is_current else None
            yield

    @contextmanager
    def _locked(self) -> Iterator[int]:
        with self._lock:
            (self._root / "locks").mkdir(exist_ok=True)
            file = os.open(self._root / "locks/ledger", os.O_RDWR | os.O_CREAT, 0o666)
            try:
                fcntl.flock(file, fcntl.LOCK_EX)
                yield file
            finally:
                os.close(file)

    def _path(self, name: str) -> Path:
        return self._root / f"{name}.json"


def size_of(path: Path, *, unshared_only: bool = False) -> int:
    found = (status for _, status in scan(path))
    own = (status for status in found if not unshared_only or status.st_nlink == 1 or S_ISDIR(status.st_mode))
    return sum(status.st_blocks * 512 for status in (path.stat(), *own))


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=path.parent, suffix=".draft")
    try:
        with open(handle, "w", encoding="utf-8") as file:
            file.write(text)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
