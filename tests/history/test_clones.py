import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.repos import git, install, installed, serve
from support.stalling import stalling
from torchbisect.cache.cache import Cache
from torchbisect.core.errors import BadInput, Fault, Stopped, Unavailable
from torchbisect.history import Clues, open_history
from torchbisect.profiles import Profile


@pytest.fixture
def commits(repo):
    files = ["pkg/__init__.py", *(f"pkg/m{number}.py" for number in range(9))]
    return repo.commits(
        [({path: f"# {path}\nstep = {step}\n" for path in files}, "Step") for step in range(6)]
    )


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in (folder, *folder.rglob("*"))}


@pytest.mark.parametrize(
    "flags", [(), ("--bare",), ("--depth=4",), ("--filter=blob:none",), ("--filter=tree:0",)]
)
def test_any_kind_of_clone_serves_and_is_left_unchanged(repo, commits, opened, site, tmp_path, flags):
    clone = repo.clone(tmp_path / "clone", *flags)
    before = snapshot(clone)
    history = opened(clone)
    history.lay(commits[3], install(site, repo.files(commits[5])), commits[5])
    assert installed(site) == repo.files(commits[3])
    assert history.origin == repo.url
    git(history.git_dir, "worktree", "add", "--detach", tmp_path / "tree", commits[4])
    assert "step = 4" in (tmp_path / "tree/pkg/m0.py").read_text()
    assert snapshot(clone) == before


def test_a_linked_work_tree_and_a_folder_without_config_are_repositories(repo, commits, opened, tmp_path):
    git(repo.path, "worktree", "add", "--detach", tmp_path / "linked", commits[0])
    assert opened(tmp_path / "linked").tip == commits[-1]
    (repo.path / "config").unlink()
    assert opened().tip == commits[-1]


def test_the_main_line_is_the_most_advanced_branch_of_the_first_name_found(repo, commits, opened, tmp_path):
    clone = repo.clone(tmp_path / "clone")
    git(clone, "reset", "--hard", commits[1])
    git(clone, "checkout", "-b", "master", commits[2])
    assert opened(clone).tip == commits[-1]
    assert opened(clone, branches=("trunk", "master")).tip == commits[2]
    git(clone, "checkout", "--detach", commits[3])
    assert opened(clone, branches=("trunk",)).tip == commits[3]


def test_refs_resolve_and_nothing_else_does(repo, commits, opened, tmp_path):
    repo.tag("v1.0", commits[1])
    side = repo.commit({"x": ""}, branch="release/1.0", start=commits[1])
    history = opened(repo.clone(tmp_path / "clone"))
    refs = ["v1.0", commits[2][:8], "release/1.0", "main~1"]
    assert [history.resolve(ref) for ref in refs] == [commits[1], commits[2], side, commits[4]]
    assert {history.resolve(ref) for ref in ["nope", "--all", "", "f" * 40, "main..v1.0", "a\0"]} == {None}


def test_the_surroundings_do_not_change_what_is_read(commits, opened, tmp_path, monkeypatch):
    (tmp_path / "settings").write_text("[diff]\nnoprefix = true\n[color]\nui = always\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "settings"))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(tmp_path / "elsewhere"))
    history = opened()
    assert [entry.hash for entry in history.between(commits[0], commits[2])] == commits[1:3]


def test_what_cannot_be_opened_gets_a_sentence(opened, tmp_path):
    with pytest.raises(BadInput, match="does not exist"):
        opened(tmp_path / "absent")
    with pytest.raises(BadInput, match="is not a git repository"):
        opened(tmp_path)
    with pytest.raises(Unavailable, match="no commits"):
        opened()
    with pytest.raises(Unavailable, match="No repository is known for pkg: pass --repo pkg="):
        opened(None, upstream=True)


def test_the_profiles_repository_is_used_only_with_upstream(repo, commits, opened):
    with serve(repo) as server:
        with pytest.raises(Unavailable, match="--no-upstream"):
            opened(None, repository=server.url)
        assert server.packs == 0
        assert opened(None, repository=server.url, upstream=True).tip == commits[-1]


def test_a_partial_clones_remote_is_asked_only_with_upstream(repo, commits, opened, site, tmp_path):
    install(site, repo.files(commits[5]))
    with serve(repo) as server:
        git(tmp_path, "clone", "--bare", "--filter=blob:none", server.url, "clone")
        with pytest.raises(Unavailable, match="lacks the content"):
            opened(tmp_path / "clone").lay(commits[0], site, commits[5])
        assert server.packs == 1
        opened(tmp_path / "clone", upstream=True).lay(commits[0], site, commits[5])
    assert installed(site) == repo.files(commits[0])


def test_blobs_come_in_one_batch_for_each_question(repo, commits, opened, site):
    install(site, repo.files(commits[5]))
    with serve(repo) as server:
        history = opened(server.url)
        entries = history.between(commits[0], commits[5])
        assert history.place("1", repo.today, site).commit == commits[5]
        assert server.packs == 1
        history.lay(commits[1], site, commits[5])
        assert server.packs == 2
        assert all(history.rank(entries, Clues(script="step")))
        assert server.packs == 3


def test_a_remote_is_refreshed_and_stale_is_better_than_none(repo, commits, opened, site):
    with serve(repo) as server:
        url = server.url.replace("//", "//user:secret@")
        server.down = True
        with pytest.raises(Unavailable, match="cannot be reached") as failure:
            opened(url)
        server.down = False
        assert "secret" not in str(failure.value) + opened(url).origin
        newest = repo.commit({"pkg/new.py": "x = 1\n"})
        assert opened(url).tip == newest
        server.down = True
        stale = opened(url)
        assert stale.tip == newest
        with pytest.raises(Fault, match="cannot be fetched"):
            stale.lay(newest, install(site, {"pkg/__init__.py": ""}), None)
        assert len(stale.rank(stale.between(commits[0], newest), Clues(script="step"))) == 6


def test_only_release_branches_are_fetched_until_another_commit_is_asked_for(repo, commits, opened):
    release = repo.commit({"a": ""}, branch="release/2.1", start=commits[0])
    draft = repo.commit({"b": ""}, branch="gh/someone/1/head", start=commits[0])
    history = opened(repo.url)
    assert (history.resolve("release/2.1"), history.resolve("gh/someone/1/head")) == (release, None)
    assert history.resolve(draft) == draft


def test_runs_at_once_share_one_download(repo, commits, opened):
    with serve(repo) as server, ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: opened(server.url).tip, range(4))) == {commits[-1]}
        assert server.packs == 1


def test_a_run_killed_while_fetching_leaves_a_usable_cache(repo, commits, opened, tmp_path):
    script = """if True:
        import pathlib, sys
        from torchbisect import history, profiles
        from torchbisect.cache import cache
        folder = cache.Cache(pathlib.Path(sys.argv[2]))
        history.open_history(profiles.Profile(name="pkg"), sys.argv[1], folder, upstream=False).__enter__()
    """
    fetching, killed = threading.Event(), threading.Event()

    def stall(body):
        if b"command=fetch" in body:
            fetching.set()
            killed.wait(60)

    with serve(repo) as server:
        server.before_answer = stall
        with subprocess.Popen([sys.executable, "-c", script, server.url, tmp_path / "cache"]) as process:
            assert fetching.wait(60)
            process.kill()
        killed.set()
        assert len(opened(server.url).between(commits[0], commits[5])) == 5


def test_a_stop_ends_a_stalled_clone(tmp_path):
    stop = threading.Event()
    with (
        stalling(stop) as address,
        pytest.raises(Stopped),
        open_history(Profile(name="pkg"), f"{address}/a.git", Cache(tmp_path, stop=stop), upstream=False),
    ):
        pass


def test_a_stop_ends_a_stalled_fetch_and_leaves_the_history_readable(repo, commits, tmp_path):
    stop, over = threading.Event(), threading.Event()
    cache = Cache(tmp_path / "cache", stop=stop)
    with (
        serve(repo) as server,
        open_history(Profile(name="pkg"), server.url, cache, upstream=False) as history,
    ):
        server.before_answer = lambda body: (stop.set(), over.wait(30))
        started = time.monotonic()
        with pytest.raises(Stopped):
            history.tests(commits[0], "pkg/m0.py::test")
        assert time.monotonic() - started < 2
        over.set()
        assert history.parent(commits[1]) == commits[0]


def test_a_view_follows_a_clone_that_was_replaced(repo, commits, opened, tmp_path):
    assert opened(repo.clone(tmp_path / "clone", "--depth=1")).parent(commits[5]) is None
    shutil.rmtree(tmp_path / "clone")
    assert opened(repo.clone(tmp_path / "clone")).parent(commits[5]) == commits[4]
