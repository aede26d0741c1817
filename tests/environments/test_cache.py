import subprocess
import sys
import threading
from collections import namedtuple

import pytest

from torchbisect.cache import HEADROOM, Cache
from torchbisect.errors import BadInput, NoRoom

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


def test_space_is_reserved_before_making(tmp_path, monkeypatch):
    cache = Cache(tmp_path)
    put(cache, "old")
    usage = namedtuple("usage", "free")
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage(HEADROOM + MB // 2))
    put(cache, "new")
    assert names(cache) == {"new"}
    with (
        pytest.raises(NoRoom, match="disk that holds the cache is full"),
        cache.entry("things/big", pytest.fail, estimate=9 * MB),
    ):
        pass


def test_an_entry_cut_off_by_kill_9_is_made_again(tmp_path):
    program = """
import os, pathlib, sys
from torchbisect.cache import Cache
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
