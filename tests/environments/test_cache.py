import errno
import os
import shutil
import subprocess
import sys
import threading
from collections import namedtuple
from contextlib import ExitStack

import pytest

from torchbisect.cache import ledger
from torchbisect.cache.cache import Cache
from torchbisect.core.errors import BadInput, NoRoom

MB = 2**20


def fill(path):
    (path / "data").write_bytes(b"x" * MB)


def put(cache, name, **more):
    with cache.entry(f"things/{name}", fill, estimate=MB, **more) as path:
        return path


def names(cache):
    return {record.name.partition("/")[2] for record in cache.records()}


def test_the_least_recently_used_goes_first(tmp_path):
    cache = Cache(tmp_path, cap=int(3.5 * MB))
    for name in "abcad":
        put(cache, name)
    assert names(cache) == set("acd")
    assert not (cache.root / "things/b").exists()


def test_what_is_in_use_is_never_evicted(tmp_path):
    cache = Cache(tmp_path, cap=int(2.5 * MB))
    with cache.entry("things/a", fill, estimate=MB):
        put(cache, "b")
        with cache.entry("things/c", fill, estimate=MB):
            assert names(cache) == set("ac")
            with pytest.raises(NoRoom, match="raise --cache-size"):
                put(cache, "d")
            assert cache.clear() == 0


def test_links_go_with_what_they_link_to(tmp_path):
    cache = Cache(tmp_path, cap=int(2.5 * MB))
    wheel = put(cache, "wheel")
    with cache.entry("things/links", lambda path: (path / "data").hardlink_to(wheel / "data"), needs=[wheel]):
        assert sum(record.size for record in cache.records()) < 1.1 * MB
    put(cache, "b")
    put(cache, "c")
    assert names(cache) == set("bc")


def disk_of(monkeypatch, folder, size):
    usage = namedtuple("usage", "free")
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage(size - MB * len(list(folder.rglob("data")))))


def test_space_is_reserved_before_making_and_nothing_is_evicted_in_vain(tmp_path, monkeypatch):
    cache = Cache(tmp_path, cap=100 * MB)
    disk_of(monkeypatch, tmp_path, 2 * MB)
    put(cache, "old")
    put(cache, "new")
    with (
        pytest.raises(NoRoom, match="disk that holds the cache is full"),
        cache.entry("things/big", pytest.fail, estimate=9 * MB),
    ):
        pass
    assert names(cache) == {"new"}


def test_the_default_cap_follows_the_disk_and_gives_way_to_what_is_in_use(tmp_path, monkeypatch):
    cache = Cache(tmp_path)
    disk_of(monkeypatch, tmp_path, 2**40)
    assert cache.cap == 40 * 2**30
    disk_of(monkeypatch, tmp_path, 11 * MB)
    for name in "abcdefghijkl":
        put(cache, name)
    assert names(cache) == set("efghijkl")
    with ExitStack() as held:
        for name in "efghijklm":
            held.enter_context(cache.entry(f"things/{name}", fill, estimate=MB))
    assert len(names(cache)) == 9


def test_records_are_read_again_only_after_another_process_changed_one(tmp_path, monkeypatch):
    cache, read, real = Cache(tmp_path, cap=int(20.5 * MB)), [], ledger.Ledger.read
    monkeypatch.setattr(ledger.Ledger, "read", lambda self, name: (read.append(name), real(self, name))[1])
    for number in range(40):
        put(cache, number)
    assert len(read) < 40 * 8
    rival = Cache(tmp_path, cap=cache.cap)
    put(rival, 21)
    put(rival, "theirs")
    put(cache, "ours")
    assert names(cache) == {"21", *map(str, range(23, 40)), "theirs", "ours"}


def test_a_full_disk_leaves_no_entry_that_is_never_counted_or_evicted(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    cache = Cache(tmp_path)
    with cache.entry("things/a", fill) as path, monkeypatch.context() as patch:
        patch.setattr("tempfile.mkstemp", full)
        cache.remeasure(path)
        with pytest.raises(NoRoom, match="is full"):
            put(cache, "b")
    assert cache.has("things/a") and names(cache) == {"a"}
    path.with_suffix(".json").write_bytes(b"")
    assert Cache(tmp_path).clear() >= MB
    assert not list(tmp_path.glob("v1/things/*"))


def test_a_download_does_not_wait_for_evicted_files_to_be_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr("torchbisect.cache.cache.SLOW_TO_DELETE", MB)
    cache, made, rmtree = Cache(tmp_path, cap=int(1.5 * MB)), threading.Event(), shutil.rmtree

    def slow(path, **more):
        assert path.parent.name != "trash" or made.wait(10)
        rmtree(path, **more)

    monkeypatch.setattr(shutil, "rmtree", slow)
    put(cache, "a")
    put(cache, "b")
    assert len(list(tmp_path.rglob("data"))) == 2
    (deleter,) = (thread for thread in threading.enumerate() if thread.name == "trash")
    made.set()
    deleter.join()
    assert [path.parent.name for path in tmp_path.rglob("data")] == ["b"]


@pytest.mark.parametrize("existing", ["", "cache", "cache/v1"])
def test_no_other_user_can_enter_the_cache_and_the_users_folder_keeps_its_mode(tmp_path, existing):
    umask = os.umask(0)
    try:
        (tmp_path / existing).mkdir(parents=True, exist_ok=True)
        cache = Cache(tmp_path / "cache")
    finally:
        os.umask(umask)
    assert cache.root.stat().st_mode & 0o777 == 0o700
    assert cache.folder.stat().st_mode & 0o777 == (0o777 if existing else 0o700)


def test_an_entry_cut_off_by_kill_9_is_made_again(tmp_path):
    program = """
import os, pathlib, sys
from torchbisect.cache.cache import Cache
def make(path):
    (path / "half").touch()
    os.kill(os.getpid(), 9)
Cache(pathlib.Path(sys.argv[1])).entry("things/a", make).__enter__()
"""
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == -9
    cache = Cache(tmp_path)
    assert not cache.has("things/a")
    assert [path.name for path in put(cache, "a").iterdir()] == ["data"]


def test_rivals_make_an_entry_once(tmp_path):
    made = []

    def use():
        with Cache(tmp_path).entry("things/a", lambda path: (made.append(1), fill(path))) as path:
            made.append((path / "data").stat().st_size)

    threads = [threading.Thread(target=use) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert made == [1] + [MB] * 6


def test_a_folder_that_cannot_be_used_is_one_sentence(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BadInput, match="cannot be used"):
        Cache(tmp_path / "file")
