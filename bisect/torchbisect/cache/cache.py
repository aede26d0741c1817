"""Folders kept between runs, under a size cap, shared safely by several processes.

An entry is `v1/KIND/KEY/` with a record `v1/KIND/KEY.json`. The record says `ready` only once the folder
is whole, so a process killed at any point leaves nothing that a later one would trust. Whoever uses an
entry holds a shared lock on it, and eviction needs the exclusive one.

`v1/inventories/` has a checksum of each entry's files. An entry is checked against them when a process
first uses it, or at every use if a repro can reach it, and is made again if it was damaged. Inventories and
memos carry a checksum of their own.

Only its owner can enter `v1/`. That keeps all below it private, whatever the permissions of the files.
"""

import errno
import fcntl
import json
import os
import random
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4
from zlib import crc32

from platformdirs import user_cache_path

from torchbisect.cache import inventory
from torchbisect.cache.adoption import adopt, memo_looks_whole
from torchbisect.cache.inventory import Inventory, is_bytecode
from torchbisect.cache.ledger import Ledger, Record, size_of
from torchbisect.cache.ledger import write_atomically as write_atomically
from torchbisect.core.errors import BadInput, Fault, NoRoom, Stopped
from torchbisect.core.values import digest

FORMAT = "v1"
# The default cap is this share of the room, which is the free disk and what the cache holds already.
DEFAULT_SHARE, LARGEST_DEFAULT_CAP = 0.8, 40 * 2**30
# Left free on the disk for the engine, the repro's scratch space and everybody else. Of a small room, a share is.
HEADROOM, HEADROOM_SHARE = 2**30, 0.1
# Less than this is deleted at once, and more in the background.
SLOW_TO_DELETE = 64 * 2**20
LOCK_POLL_SECONDS = 0.02
# How long others may go on using a damaged entry. Two processes could otherwise wait for each other for ever.
REPAIR_WAIT_SECONDS = 300.0
DISK_FULL = "The disk that holds the cache is full: free some space or move it with --cache-dir."
# A repro outside a container can write to these kinds, and a file that it added could be imported.
_SEALED = ("wheels/", "environments/", "conda/")


class Cache:
    def __init__(
        self, folder: Path | None = None, cap: int | None = None, stop: threading.Event | None = None
    ) -> None:
        """Once `stop` is set, whatever would have to wait raises `Stopped`."""
        self.stop = stop or threading.Event()
        self.folder = (folder or user_cache_path("torchbisect")).expanduser().resolve()
        self.root = self.folder / FORMAT
        self._given_cap = cap
        self._ledger, self._inspector = Ledger(self.root), inventory.Inspector()
        self._checked: set[str] = set()
        self._deleting = threading.Lock()
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            self.root.mkdir(0o700, exist_ok=True)
            if self.root.stat().st_mode & 0o077:
                self.root.chmod(0o700)
            (self.root / "locks").mkdir(exist_ok=True)
        except OSError as error:
            raise BadInput(f"The cache folder {self.folder} cannot be used: {error.strerror}.") from None

    @property
    def cap(self) -> int:
        held, _ = self._ledger.totals()
        return self._cap_for(held + shutil.disk_usage(self.root).free)

    def has(self, name: str) -> bool:
        record = self._ledger.read(name)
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
            if self._inventory_path(name).exists():
                files = self._inventory(name)
                if files is None or self._inspector.compare(files, path).changed:
                    remove_tree(path)
                    path.mkdir()
            self._drop_inventory(name)
            self.reserve(path, estimate)
            try:
                yield path
            finally:
                self.remeasure(path)
                if alone:
                    with suppress(OSError):
                        self._write_inventory(name, self._inspector.take(path))

    def reserve(self, path: Path, size: int) -> None:
        """Make room for a held entry, or one that is being made, to grow to `size` bytes."""
        known = self._ledger.read(self._name(path))
        if known and size > known.size:
            self._reserve(known.but(size=size), size - known.size if known.ready else size)

    def remeasure(self, path: Path) -> None:
        """Bring a held entry's recorded size up to date, and take in the packs that a clone has gained."""
        with suppress(OSError, Stopped), self.growing(path) as added:
            added += inventory.packs(path)
            self._measure(path)

    @contextmanager
    def growing(self, path: Path) -> Iterator[list[str]]:
        """Add files to a held entry. Only those whose relative paths are put in the list become part of it."""
        name = self._name(path)
        added: list[str] = []
        with self.lock(f"{name}.inventory"):
            yield added
            # A checksum that is known stays, or damage would pass for growth.
            if added and (known := self._inventory(name)) is not None and (new := set(added) - known.keys()):
                with suppress(OSError):
                    self._write_inventory(name, known | self._inspector.take(path, new))
                    self._measure(path)

    def is_intact(self, path: Path) -> bool:
        """Whether a held entry has exactly the files that it should have."""
        name = self._name(path)
        with self.lock(f"{name}.inventory"):
            known = self._inventory(name)
            return known is not None and not any(self._inspector.compare(known, path))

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
            pause = LOCK_POLL_SECONDS / 32
            while True:
                try:
                    fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if not wait:
                        raise
                self._pause(pause := min(2 * pause, LOCK_POLL_SECONDS))
            yield

    def records(self) -> list[Record]:
        """Every entry: leftovers of killed processes first, then the least recently used."""
        self._ledger.reread()
        return list(self._ledger.in_eviction_order())

    def clear(self) -> int:
        """Evict all that is not in use and return the bytes freed. Journals stay."""
        with self.lock("space"):
            shutil.rmtree(self.root / "memos", ignore_errors=True)
            freed = sum(self._evict(record) for record in self.records())
        self._empty_trash()
        return freed

    @contextmanager
    def _hold(self, wanted: Record, make: Callable[[Path], None] | None) -> Iterator[Path]:
        """Without `make` it is a workspace, whose files only its user may check."""
        name, give_up = wanted.name, time.monotonic() + REPAIR_WAIT_SECONDS
        while True:
            with self.lock(name, shared=True):
                if self._make_if_absent(wanted, make) or self._is_whole(name, workspace=make is None):
                    self._ledger.touch(name)
                    yield self.root / name
                    return
            # Files must not vanish under somebody's run, so this waits until nobody holds the entry.
            with suppress(BlockingIOError), self.lock("space"), self.lock(name, wait=False):
                if not self._is_whole(name, workspace=make is None, alone=True):
                    self._discard(self._ledger.read(name) or Record(name=name))
                continue
            if time.monotonic() > give_up:
                raise Fault(
                    f"{self.root / name} is damaged, and a run is still using it: try again afterwards."
                )
            # Rivals that found the same damage would otherwise keep each other out in step.
            self._pause(random.uniform(0.05, 0.3))

    def _is_whole(self, name: str, *, workspace: bool, alone: bool = False) -> bool:
        """If it is held `alone`, added files and damaged bytecode are deleted, which makes it whole again."""
        path, sealed = self.root / name, name.startswith(_SEALED)
        if not (self.has(name) and path.is_dir()):
            return False
        if workspace or (name in self._checked and not sealed):
            return True
        with self.lock(f"{name}.inventory"):
            if (known := self._inventory(name)) is None and (known := self._adopt(name)) is None:
                return False
            changed, added = self._inspector.compare(known, path)
            strays = [*added, *changed] if sealed else changed
            if strays and not (alone and all(map(is_bytecode, changed)) and _removed(path, strays)):
                return False
            if changed:
                with suppress(OSError):
                    self._write_inventory(name, {each: known[each] for each in known.keys() - changed})
        self._checked.add(name)
        return True

    def _adopt(self, name: str) -> Inventory | None:
        sizes = self._inventory(name, suffix="")
        if (names := adopt(name.partition("/")[0], self.root / name, sizes)) is None:
            return None
        files = self._inspector.take(self.root / name, names)
        with suppress(OSError):
            self._write_inventory(name, files)
            self._inventory_path(name, suffix="").unlink(missing_ok=True)
        return files

    def _make_if_absent(self, wanted: Record, make: Callable[[Path], None] | None) -> bool:
        name = wanted.name
        if self.has(name):
            return False
        with self.lock(f"{name}.make"):
            # A folder that has lost its record may still be in use.
            if self.has(name) or (not self._ledger.read(name) and (self.root / name).exists()):
                return False
            try:
                self._make(wanted, make)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise NoRoom(DISK_FULL) from None
                raise
        return True

    def _make(self, record: Record, make: Callable[[Path], None] | None) -> None:
        path = self.root / record.name
        remove_tree(path)
        self._drop_inventory(record.name)
        self._reserve(record, record.size)
        try:
            path.mkdir(parents=True)
            if make:
                make(path)
                self._write_inventory(record.name, self._inspector.take(path))
            self._ledger.write(record.but(ready=True, size=size_of(path, unshared_only=bool(record.needs))))
        except BaseException:
            remove_tree(path)
            self._drop_inventory(record.name)
            self._ledger.remove(record.name)
            raise
        self._checked.add(record.name)

    def _measure(self, path: Path) -> None:
        if record := self._ledger.read(self._name(path)):
            self._ledger.write(record.but(size=size_of(path, unshared_only=bool(record.needs))))

    def _cap_for(self, room: int) -> int:
        return self._given_cap or min(LARGEST_DEFAULT_CAP, int(room * DEFAULT_SHARE))

    def _reserve(self, record: Record, growth: int) -> None:
        """Record the entry, once there is room on the disk for `growth` more bytes."""
        needed = 0
        try:
            with self.lock("space"):
                if not record.ready:
                    self._evict_dependents(record.name)
                needed = self._make_room(record, growth) if growth else 0
                self._ledger.write(record)
        finally:
            going = self._trash_size()
            if going < SLOW_TO_DELETE or shutil.disk_usage(self.root).free < needed:
                self._empty_trash()
            elif self._deleting.acquire(blocking=False):
                threading.Thread(target=self._empty_trash_meanwhile, name="trash").start()

    def _make_room(self, record: Record, growth: int) -> int:
        """Evict what must go, under the space lock. It returns the free bytes that writing can start with."""
        held, promised = self._ledger.totals()
        if own := self._ledger.read(record.name):
            held, promised = held - own.size * own.ready, promised - own.size * (not own.ready)
        free = shutil.disk_usage(self.root).free + self._trash_size()
        headroom = min(HEADROOM, int((free + held) * HEADROOM_SHARE))
        excess = held + promised + record.size - self._cap_for(free + held + record.size - growth)
        lacking = growth + promised + headroom - free
        # The default cap gives way to what is in use. Nothing is evicted for what cannot fit in any case.
        if max(excess, lacking) > 0 and max(excess if self._given_cap else 0, lacking) <= held + promised:
            for other in self._ledger.in_eviction_order():
                freed = self._evict(other) if other.name != record.name else 0
                excess, lacking = excess - freed, lacking - freed
                if max(excess, lacking) <= 0:
                    break
        if excess > 0 and self._given_cap:
            raise NoRoom(
                f"The cache's cap of {gigabytes(self._given_cap)} is too small for what is in use: "
                "raise --cache-size."
            )
        if lacking > 0:
            raise NoRoom(
                f"The disk that holds the cache is full: free {gigabytes(lacking)} or more, "
                "or move the cache with --cache-dir."
            )
        return growth + promised + headroom // 2

    def _trash_size(self) -> int:
        return sum(int(path.name.partition("-")[0]) for path in self.root.glob("trash/[0-9]*-*"))

    def _empty_trash(self) -> None:
        for path in self.root.glob("trash/*"):
            # Another process may be deleting it too.
            with suppress(OSError):
                remove_tree(path)

    def _empty_trash_meanwhile(self) -> None:
        try:
            done: set[Path] = set()
            while not (waiting := set(self.root.glob("trash/*"))) <= done:
                done |= waiting
                self._empty_trash()
        finally:
            self._deleting.release()

    def _evict(self, record: Record) -> int:
        try:
            with self.lock(record.name, wait=False):
                if current := self._ledger.read(record.name):
                    return self._discard(current)
                if (self.root / record.name).exists():
                    return self._discard(record)
                self._ledger.remove(record.name)
                return 0
        except BlockingIOError:
            return 0

    def _evict_dependents(self, name: str) -> int:
        return sum(self._evict(other) for other in self._ledger.dependents(name))

    def _discard(self, record: Record) -> int:
        """Give up an entry, and those that link to it, under the space lock and its exclusive one."""
        name, trash = record.name, self.root / "trash"
        freed = self._evict_dependents(name)
        self._ledger.write(record.but(ready=False))
        try:
            trash.mkdir(exist_ok=True)
            (self.root / name).rename(trash / f"{record.size}-{uuid4().hex}")
        except OSError:
            # A full disk may have no room even for a new name.
            remove_tree(self.root / name)
        self._drop_inventory(name)
        self._ledger.remove(name)
        self._checked.discard(name)
        return freed + record.size

    def _pause(self, seconds: float) -> None:
        if self.stop.wait(seconds):
            raise Stopped

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self.root))

    def _inventory_path(self, name: str, suffix: str = ".crc") -> Path:
        """Earlier releases wrote the files' sizes, under the name with no suffix."""
        return self.root / "inventories" / (name.replace("/", "--") + suffix)

    def _inventory(self, name: str, suffix: str = ".crc") -> Inventory | None:
        with suppress(OSError, UnicodeError):
            if text := _read_checked(self._inventory_path(name, suffix)):
                return dict(json.loads(text))
        return None

    def _write_inventory(self, name: str, files: Inventory) -> None:
        _write_checked(self._inventory_path(name), json.dumps(files))

    def _drop_inventory(self, name: str) -> None:
        self._inventory_path(name).unlink(missing_ok=True)
        self._inventory_path(name, suffix="").unlink(missing_ok=True)


def gigabytes(size: float) -> str:
    return f"{size / 2**30:.1f} GB" if size >= 2**30 / 10 else f"{size / 2**20:.1f} MB"


def remove_tree(path: Path) -> None:
    """Remove a folder if it exists, even one whose maker took away its own permissions."""
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        for folder, children, _ in os.walk(path):
            for child in (Path(folder, name) for name in children):
                if not child.is_symlink():
                    child.chmod(0o700)
        shutil.rmtree(path)


def _removed(folder: Path, names: Sequence[str]) -> bool:
    try:
        for path in (folder / name for name in names):
            if path.is_dir() and not path.is_symlink():
                remove_tree(path)
            else:
                path.unlink(missing_ok=True)
    except OSError:
        return False
    return True


def _write_checked(path: Path, text: str) -> None:
    write_atomically(path, f"{crc32(text.encode()):08x}\n{text}")


def _read_checked(path: Path) -> str | None:
    checksum, _, data = path.read_bytes().partition(b"\n")
    return data.decode() if checksum == b"%08x" % crc32(data) else None
