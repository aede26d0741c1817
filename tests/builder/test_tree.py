import os
import subprocess
import threading

import pytest

from support.native import Gitlink, Repository, gitmodules
from support.stalling import stalling
from torchbisect.builder.submodules import Submodules, absolute_url
from torchbisect.builder.tree import Tree, gather
from torchbisect.core.errors import Fault, Stopped, Unavailable
from torchbisect.history.git import Git
from torchbisect.profiles.build import BuildProfile

# Nothing listens there, so a fetch that should not have been tried fails in another way.
REMOTE = "http://127.0.0.1:1/vendor.git"


@pytest.fixture
def top(tmp_path):
    return Repository(tmp_path / "top")


@pytest.fixture
def vendor(tmp_path):
    repository = Repository(tmp_path / "vendor")
    repository.commit({"old.h": "1", "same.h": "1"})
    repository.commit({"old.h": None, "new.h": "2"})
    return repository


@pytest.fixture
def tree(tmp_path):
    return tmp_path / "tree"


@pytest.fixture
def check_out(tmp_path, top, tree):
    def run(commit, origin=None, upstream=False, fresh=False, git_dir=None, **settings):
        git, profile = Git(git_dir or top.git_dir, personal=True), BuildProfile(**settings)
        submodules = Submodules(tmp_path / "submodules", git, upstream)
        sources = gather(git, commit, origin, submodules, profile.skip_submodules)
        Tree(tree, tmp_path / "indexes").check_out(sources, profile, fresh=fresh)
        return sources

    return run


def pinning(url, commit):
    return {".gitmodules": gitmodules({"lib": url}), "lib": Gitlink(commit)}


def files_in(folder):
    found = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_text() for name, path in found.items() if name != ".gitmodules"}


def write(folder, *paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text("output")


def test_only_files_that_differ_are_rewritten(top, tree, check_out):
    check_out(top.commit({"same.c": "1", "changed.c": "1", "gone/old.py": "1", "spoiled.c": "1"}))
    untouched = (tree / "same.c").stat()
    write(tree, "spoiled.c")
    check_out(top.commit({"changed.c": "2", "gone/old.py": None}))
    assert files_in(tree) == {"same.c": "1", "changed.c": "2", "spoiled.c": "1"}
    assert not (tree / "gone").exists()
    assert (tree / "same.c").stat().st_mtime_ns == untouched.st_mtime_ns


@pytest.mark.parametrize(
    ("settings", "survivors"),
    [
        ({}, set()),
        ({"keep": ["build/*"]}, {"build/a.o"}),
        ({"keep": ["build/*"], "fresh": True}, set()),
    ],
)
def test_outputs_survive_only_where_the_profile_vouches_for_them(top, tree, check_out, settings, survivors):
    commit = top.commit({"a.c": "1"})
    check_out(commit)
    write(tree, "build/a.o", "build/CMakeCache.txt", "build/lib.linux/gone.py", "pkg/generated.py")
    check_out(commit, **settings)
    assert set(files_in(tree)) == {"a.c", *survivors}


def test_submodules_follow_their_pins_and_leave_nothing_behind(top, vendor, tree, check_out):
    check_out(top.commit(pinning(vendor.path, vendor.commits[0])), keep=["*"])
    assert files_in(tree) == {"lib/old.h": "1", "lib/same.h": "1"}
    check_out(top.commit({"lib": Gitlink(vendor.commits[1])}), keep=["*"])
    assert files_in(tree) == {"lib/new.h": "2", "lib/same.h": "1"}
    check_out(top.commit({"lib": None, "lib/own.h": "3"}), keep=["*"])
    assert files_in(tree) == {"lib/own.h": "3"}
    check_out(top.commits[0], keep=["*"])
    assert files_in(tree) == {"lib/old.h": "1", "lib/same.h": "1"}


def test_nested_submodules_with_relative_addresses(tmp_path, top, vendor, tree, check_out):
    middle = Repository(tmp_path / "group" / "middle")
    pinned = middle.commit(pinning("../../vendor", vendor.commits[1]))
    check_out(top.commit(pinning("../group/middle", pinned)), origin=str(top.path))
    assert (tree / "lib/lib/new.h").read_text() == "2"


def test_a_skipped_submodule_is_not_fetched_and_gets_placeholders(top, tree, check_out):
    check_out(top.commit(pinning(REMOTE, "1" * 40)), skip_submodules=["l*"], placeholders=["Makefile"])
    assert files_in(tree) == {"lib/Makefile": ""}


def test_license_patterns_that_only_a_skipped_submodule_matches_get_placeholders(top, tree, check_out):
    patterns = ["LICENSE", "lib/deep/LICENSE", "**/COPYING.[a-z]*", "../outside", "src/**/NOTICE"]
    pyproject = f'[project]\nname = "a"\nversion = "1"\nlicense-files = {patterns}\n'
    files = {"pyproject.toml": pyproject, "LICENSE": "ours", "src/a/NOTICE": "kept"}
    commit = top.commit(files | pinning(REMOTE, "1" * 40))
    check_out(commit, skip_submodules=["lib"], license_placeholders=True)
    assert files_in(tree) == files | {"lib/deep/LICENSE": "", "COPYING.a_": ""}
    assert not (tree.parent / "outside").exists()
    check_out(commit, skip_submodules=["lib"])
    assert files_in(tree) == files


def test_a_file_that_changed_in_all_but_content_is_not_rewritten(top, tree, check_out):
    check_out(commit := top.commit({"a.c": "1"}))
    os.utime(tree / "a.c", (0, 10**9))
    check_out(commit)
    assert (tree / "a.c").stat().st_mtime == 10**9


def test_a_folder_outside_the_tree_is_refused():
    with pytest.raises(ValueError, match="inside the repository"):
        BuildProfile(folders=["../up"])


def test_without_upstream_a_remote_submodule_needs_a_mirror(
    tmp_path, top, vendor, tree, check_out, monkeypatch
):
    commit = top.commit(pinning(REMOTE, vendor.commits[0]))
    with pytest.raises(Unavailable, match="--no-upstream"):
        check_out(commit)
    (tmp_path / "gitconfig").write_text(f'[url "{vendor.path}"]\n\tinsteadOf = {REMOTE}\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    check_out(commit)
    assert (tree / "lib/old.h").exists()


def test_a_server_that_does_not_answer_is_a_passing_fault(top, check_out):
    with pytest.raises(Fault, match="could not be fetched"):
        check_out(top.commit(pinning(REMOTE, "1" * 40)), upstream=True)


def test_a_stop_ends_a_stalled_fetch(tmp_path, top):
    stop = threading.Event()
    with stalling(stop) as address, pytest.raises(Stopped):
        git = Git(top.git_dir, personal=True, stop=stop)
        gather(
            git,
            top.commit(pinning(f"{address}/a.git", "1" * 40)),
            None,
            Submodules(tmp_path / "s", git, True),
            (),
        )


def test_a_submodule_or_its_commit_may_be_gone(tmp_path, top, vendor, check_out):
    with pytest.raises(Unavailable, match="no longer has the commit 1111"):
        check_out(top.commit(pinning(vendor.path, "1" * 40)))
    with pytest.raises(Unavailable, match="could not be fetched"):
        check_out(top.commit(pinning(tmp_path / "nowhere", "1" * 40)))


def test_a_remote_repository_may_not_name_a_local_submodule(top, vendor, check_out):
    with pytest.raises(Unavailable, match="local submodule"):
        check_out(top.commit(pinning(vendor.path, vendor.commits[0])), origin=REMOTE)


def test_a_link_left_by_a_build_is_not_followed(tmp_path, top, vendor, tree, check_out):
    outside = tmp_path / "outside"
    write(outside, "precious")
    commit = top.commit(pinning(vendor.path, vendor.commits[0]))
    tree.mkdir()
    (tree / "lib").symlink_to(outside)
    check_out(commit, keep=["*"])
    assert os.listdir(outside) == ["precious"]
    assert set(files_in(tree)) == {"lib/old.h", "lib/same.h"}


def test_a_partial_clone_is_read_and_keeps_its_refs(tmp_path, top, tree, check_out):
    old, _ = top.commit({"a.c": "1"}), top.commit({"a.c": "2"})
    top.git("config", "uploadpack.allowFilter", "true")
    clone = tmp_path / "clone.git"
    subprocess.run(
        ["git", "clone", "-q", "--bare", "--filter=blob:none", top.path.as_uri(), clone], check=True
    )
    git = Git(clone)
    refs = git.text("show-ref", "--head")
    check_out(old, git_dir=clone)
    assert files_in(tree) == {"a.c": "1"}
    assert git.text("show-ref", "--head") == refs
    assert not (clone / "index").exists()


@pytest.mark.parametrize(
    ("url", "origin", "expected"),
    [
        ("../b.git", "https://example.com/org/a.git", "https://example.com/org/b.git"),
        ("../../other/b", "https://example.com/org/a/", "https://example.com/other/b"),
        ("../b", "git@example.com:a", "git@example.com:b"),
        ("./b", "/src/a/.git", "/src/a/b"),
        ("https://example.com/b", None, "https://example.com/b"),
    ],
)
def test_relative_addresses(url, origin, expected):
    assert absolute_url(url, origin) == expected
