"""A cache that was damaged between runs, or written by the first release."""

import json
import os
import shutil
import subprocess
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.repos import Repo
from support.toy import FAILS, SCRIPT, WORKS, claims, report_of
from torchbisect.cache.cache import Cache
from torchbisect.core.errors import Fault
from torchbisect.history.clone import open_repository
from torchbisect.profiles import Profiles

pytestmark = pytest.mark.usefixtures("all_bytecode")

# The wheels and memos that commit ab87a83 wrote for `two_releases`.
SAMPLE = Path(__file__).with_name("cache-v1")
REGRESSION = {("toylib", "regression", "1.1.0", "1.2.0")}
DAMAGES = {
    "emptied": lambda path: os.truncate(path, 0),
    "cut": lambda path: os.truncate(path, path.stat().st_size * 2 // 3),
    "deleted": Path.unlink,
    "flipped": lambda path: flip(path),
}
damages = pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)


def flip(path):
    """Change the last byte, and keep the size and the times."""
    status, data = path.stat(), path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def two_releases(world):
    world.module("toylib", "1.1.0", 10, WORKS)
    world.module("toylib", "1.2.0", 20, FAILS)


def downloads(world):
    return [
        path for verb, path, part in world.index.requests if verb == "GET" and ".whl" in path and not part
    ]


def files(folder, pattern):
    found = [path for path in folder.glob(pattern) if path.is_file() and not path.is_symlink()]
    assert found, pattern
    return found


class Maker:
    def __init__(self):
        self.count = 0

    def __call__(self, folder):
        self.count += 1
        (folder / "lib/empty").mkdir(parents=True)
        (folder / "lib/code.py").write_text(WORKS)


def use(folder, make, name="things/a", **more):
    """As a new process would."""
    with Cache(folder).entry(name, make, **more) as path:
        return path


def test_a_search_is_right_after_each_part_of_the_cache_is_cut(world):
    world.library(broken=range(13, 40), releases={"1.1.0": 10, "1.2.0": 20}, requires=lambda _: ["dep"])
    world.module("dep", "1.0", 0)
    root = world.cache_dir / "v1"
    world.run(until="releases")
    for number, patterns in enumerate(
        (("memos/*/*", "uv/metadata/**/*", "**/*.pyc", "locks/*"), ("wheels/*/toylib/core.py",))
    ):
        for path in (path for pattern in patterns for path in files(root, pattern)):
            DAMAGES["cut"](path)
        world.index.requests.clear()
        verdict = world.run(report_of(f"{SCRIPT}report = {number}\n"), until="releases")
        assert claims(verdict) == REGRESSION
        assert len(downloads(world)) == 2 * number


@pytest.mark.parametrize(
    "damage",
    [
        *(lambda path, harm=harm: harm(path / "lib/code.py") for harm in DAMAGES.values()),
        *(lambda path, harm=harm: harm(path.with_suffix(".json")) for harm in DAMAGES.values()),
        lambda path: DAMAGES["cut"](path.parents[1] / "inventories/things--a.crc"),
        lambda path: (path / "lib/empty").rmdir(),
        shutil.rmtree,
        lambda path: shutil.rmtree(path.parent),
    ],
)
def test_a_damaged_entry_is_made_again_with_what_links_to_it(tmp_path, damage):
    make = Maker()
    path = use(tmp_path, make)

    def linked():
        def link(folder):
            (folder / "code.py").hardlink_to(path / "lib/code.py")

        return use(tmp_path, link, "links/a", needs=[use(tmp_path, make)]) / "code.py"

    linked()
    damage(path)
    assert linked().samefile(path / "lib/code.py")
    assert (linked().read_text(), make.count) == (WORKS, 2)


def test_a_deleted_lock_folder_costs_nothing(tmp_path):
    cache, make = Cache(tmp_path), Maker()
    use(tmp_path, make)
    shutil.rmtree(cache.root / "locks")
    with cache.entry("things/a", make):
        assert make.count == 1


def test_only_the_bytecode_that_was_announced_is_kept_and_damage_does_not_pass_for_it(tmp_path):
    cache, make = Cache(tmp_path), Maker()
    with cache.entry("wheels/a", make) as path:
        (path / "lib/__pycache__").mkdir()
        for name in ("whole", "cut", "planted"):
            (path / f"lib/__pycache__/{name}.pyc").write_bytes(b"compiled")
        for _ in range(2):
            with cache.growing(path) as added:
                added += ["lib/__pycache__/whole.pyc", "lib/__pycache__/cut.pyc"]
            DAMAGES["cut"](path / "lib/__pycache__/cut.pyc")
        cache.remeasure(path)
    use(tmp_path, make, "wheels/a")
    assert ([each.name for each in path.rglob("*.pyc")], make.count) == (["whole.pyc"], 1)
    DAMAGES["cut"](path / "lib/code.py")
    cache.remeasure(path)
    assert (use(tmp_path, make, "wheels/a") / "lib/code.py").read_text() == WORKS


def test_rivals_heal_an_entry_once_and_never_under_its_user(tmp_path, monkeypatch):
    make = Maker()
    with ThreadPoolExecutor(4) as pool:
        with Cache(tmp_path).entry("things/a", make) as path:
            (path / "lib/empty").rmdir()
            with monkeypatch.context() as patch, pytest.raises(Fault, match="a run is still using it"):
                patch.setattr("torchbisect.cache.cache.REPAIR_WAIT_SECONDS", 0.2)
                use(tmp_path, make)
            rivals = [pool.submit(use, tmp_path, make) for _ in range(4)]
            assert make.count == 1
        assert all((rival.result() / "lib/empty").is_dir() for rival in rivals)
    assert make.count == 2


def test_a_workspace_that_is_not_as_it_was_left_starts_empty(tmp_path):
    for text in ("a long object file", "shorter"):
        with Cache(tmp_path).workspace("trees/a") as path:
            assert (path / "a.o").exists() == (text == "shorter")
            (path / "a.o").write_text(text)
    DAMAGES["cut"](path / "a.o")
    with Cache(tmp_path).workspace("trees/a") as path:
        assert not list(path.iterdir())


@damages
def test_a_damaged_memo_is_made_again(tmp_path, damage):
    cache = Cache(tmp_path)
    cache.memo("notes", 1, lambda: "first\r\nline")
    assert cache.memo("notes", 1, pytest.fail) == "first\r\nline"
    damage(*files(cache.root, "memos/notes/*"))
    assert cache.memo("notes", 1, lambda: "second") == "second"


@pytest.mark.parametrize("inventories", [True, False])
def test_a_clone_is_kept_as_it_grows_and_fetched_again_when_cut(tmp_path, inventories):
    origin = Repo(tmp_path / "origin.git")
    for key in ("allowFilter", "allowAnySHA1InWant"):
        subprocess.run(["git", "-C", origin.path, "config", f"uploadpack.{key}", "true"], check=True)
    root = tmp_path / "cache/v1"

    def read(text):
        """Returns whether the last clone was kept."""
        commit = origin.commit({"a.py": text})
        if not inventories:
            shutil.rmtree(root / "inventories", ignore_errors=True)
        cache = Cache(root.parent)
        with open_repository(Profiles()["lib"], origin.path.as_uri(), cache, upstream=True) as repository:
            blob = repository.files(commit)["a.py"].blob
            assert repository.blobs([blob]) == {blob: text.encode()}
            kept = (repository.git_dir / "seen").exists()
            (repository.git_dir / "seen").touch()
        return kept

    assert [read("one"), read("two")] == [False, True]
    for pattern in ("objects/pack/*.pack", "packed-refs"):
        path = files(root, f"history/*/clone.git/{pattern}")[0]
        path.chmod(0o644)
        os.truncate(path, path.stat().st_size - 5)
        assert not read(pattern)


def test_others_make_entries_while_an_evicted_one_is_deleted(tmp_path, monkeypatch):
    cache, deleting, done = Cache(tmp_path), threading.Event(), threading.Event()
    use(tmp_path, Maker())
    rmtree = shutil.rmtree

    def slow(path, **more):
        if (path / "lib").exists() and not deleting.is_set():
            deleting.set()
            assert done.wait(10)
        rmtree(path, **more)

    monkeypatch.setattr(shutil, "rmtree", slow)
    with ThreadPoolExecutor(1) as pool:
        cleared = pool.submit(cache.clear)
        assert deleting.wait(10)
        use(tmp_path, Maker(), "things/b")
        done.set()
    assert cleared.result() > 0
    assert [path.parts[-3] for path in cache.root.rglob("code.py")] == ["b"]


@pytest.mark.parametrize("damage", [None, "cut", "flipped"])
def test_the_first_releases_wheels_are_downloaded_again_only_if_damaged(world, damage):
    two_releases(world)
    shutil.copytree(SAMPLE, world.cache_dir)
    if damage:
        (record,) = files(world.cache_dir, "v1/wheels/*/toylib-1.1.0.dist-info/RECORD")
        DAMAGES[damage](record.parents[1] / "toylib/__init__.py")
    assert claims(world.run(until="releases")) == REGRESSION
    assert downloads(world) == ["/files/toylib-1.1.0-py3-none-any.whl"] * bool(damage)


def test_the_first_releases_memos_are_read(tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "cache")
    cache = Cache(tmp_path / "cache")
    (page,) = files(cache.root, "memos/pages/*")
    wheel = json.loads(page.read_text())["wheels"][0]
    assert "Version: 1.1.0" in cache.memo("metadata", (wheel["url"], wheel["sha256"]), pytest.fail)
    DAMAGES["cut"](page)
    url = wheel["url"].partition("/files/")[0] + "/simple/toylib/"
    assert cache.memo("pages", url, lambda: "anew") == "anew"


@pytest.mark.parametrize("cut", [False, True])
def test_an_entry_whose_inventory_has_only_sizes_is_kept_if_they_hold(tmp_path, cut):
    make = Maker()
    path = use(tmp_path, make)
    (checksums,) = files(tmp_path, "v1/inventories/*")
    checksums.unlink()
    sizes = json.dumps({"lib": -1, "lib/empty": -1, "lib/code.py": len(WORKS)})
    checksums.with_suffix("").write_text(f"{zlib.crc32(sizes.encode()):08x}\n{sizes}")
    if cut:
        DAMAGES["cut"](path / "lib/code.py")
    use(tmp_path, make)
    assert make.count == 1 + cut
    flip(path / "lib/code.py")
    assert (use(tmp_path, make) / "lib/code.py").read_text() == WORKS
