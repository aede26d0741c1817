import shutil
from itertools import permutations

import pytest

from support.repos import Special, install, installed, symlink
from torchbisect.core.errors import Unavailable

GENERATED = {
    "pkg/version.py": "v",
    "pkg/_C.so": "binary",
    "pkg/made/ops.py": "generated",
    "pkg/include/a.h": "header",
    "pkg.libs/libz.so.1": "binary",
    "other/__init__.py": "another package",
}


@pytest.fixture
def commits(repo):
    return [
        repo.commit({"pkg/__init__.py": "0", "pkg/same.py": "s", "pkg/old/a.py": "a", "pkg/io.py": "module"}),
        repo.commit({"pkg/__init__.py": "1", "pkg/old/a.py": None, "pkg/data.json": "{}"}),
        repo.commit({"pkg/io.py": None, "pkg/io/__init__.py": "package", "pkg/data.json": "[]"}),
    ]


@pytest.mark.parametrize("base_known", [True, False])
@pytest.mark.parametrize("built", [0, 2])
def test_a_commit_comes_out_the_same_whatever_was_laid_before(repo, commits, opened, site, built, base_known):
    install(site, repo.files(commits[built]) | GENERATED)
    history = opened()
    expected = [repo.files(commit) | GENERATED for commit in commits]
    for at in (each for pair in permutations(range(3), 2) for each in pair):
        history.lay(commits[at], site, commits[built] if base_known else None)
        assert installed(site) == expected[at]
        assert (site / "pkg/old").exists() == (at == 0)


def test_the_store_behind_the_hard_links_is_never_written(repo, commits, opened, site, tmp_path):
    bytecode = {f"pkg/__pycache__/{name}.cpython-37.pyc": "" for name in ("__init__", "same", "io")}
    store = install(tmp_path / "store", repo.files(commits[0]) | bytecode)
    before = installed(store)
    shutil.copytree(store, site, copy_function=lambda source, link: (tmp_path / link).hardlink_to(source))
    history = opened()
    history.lay(commits[2], site, commits[0])
    history.undo(commits[2], site)
    assert installed(store) == before
    assert (site / "pkg/same.py").samefile(store / "pkg/same.py")
    assert [path.name for path in site.rglob("*.pyc")] == ["same.cpython-37.pyc"]


def test_a_cherry_picked_file_goes_but_a_generated_one_of_a_later_name_stays(repo, commits, opened, site):
    repo.commit({"pkg/picked.py": "picked", "pkg/made/ops.py": "tracked from now on"})
    install(site, repo.files(commits[1]) | GENERATED | {"pkg/picked.py": "picked"})
    opened().lay(commits[0], site, commits[1])
    assert installed(site) == repo.files(commits[0]) | GENERATED


def test_only_the_packages_run_time_files_are_laid(repo, opened, site):
    files = {"src/real/__init__.py": "new", "src/real/csrc/a.cpp": "", "src/other/__init__.py": "vendored"}
    commit = repo.commit(files | {"setup.py": "", "src/real/tool": Special("100755", "#!")})
    install(site, {"other/__init__.py": "another package"}, name="other")
    opened().lay(commit, install(site, {"real/__init__.py": "old"}), None)
    assert installed(site) == {
        "real/__init__.py": "new",
        "real/tool": "#!",
        "other/__init__.py": "another package",
    }
    assert (site / "real/tool").stat().st_mode & 0o111


def test_a_commit_without_the_package_is_unavailable(repo, opened, site):
    early = repo.commit({"README.md": ""})
    later = repo.commit({"pkg/__init__.py": ""})
    with pytest.raises(Unavailable, match="does not hold the package pkg"):
        opened().lay(early, install(site, {"pkg/__init__.py": ""}), later)


def test_links_never_lead_out_of_the_tree(repo, opened, site, tmp_path):
    outside = install(tmp_path / "outside", {"a.py": "mine"})
    links = {
        "pkg/inside.py": symlink("../shared/x.py"),
        "pkg/absolute.py": symlink(str(outside / "a.py")),
        "pkg/climbing.py": symlink("../../outside/a.py"),
        "pkg/loop.py": symlink("loop.py"),
    }
    plain = {"pkg/__init__.py": "", "pkg/sub/a.py": "theirs", "pkg/b.py": "theirs"}
    commit = repo.commit(links | plain | {"shared/x.py": "x"})
    install(site, {"pkg/__init__.py": ""})
    (site / "pkg/sub").symlink_to(outside)
    (site / "pkg/b.py").symlink_to(outside / "a.py")
    opened().lay(commit, site, None)
    assert installed(outside) == {"a.py": "mine"}
    assert installed(site) == plain | {"pkg/inside.py": "x"}


def lines(**changed):
    return "".join(f"{name} = {changed.get(name, 0)}\n" for name in "abcdefgh")


def test_undoing_keeps_what_later_commits_did(repo, opened, site):
    repo.commit({"pkg/__init__.py": lines(), "pkg/gone.py": "back"})
    suspect = repo.commit({"pkg/__init__.py": lines(a=1), "pkg/gone.py": None, "pkg/new.py": "", "a.cpp": ""})
    repo.commit({"pkg/__init__.py": lines(a=1, h=2)})
    opened().undo(suspect, install(site, {"pkg/__init__.py": lines(a=1, h=2), "pkg/new.py": ""}))
    assert installed(site) == {"pkg/__init__.py": lines(h=2), "pkg/gone.py": "back"}


def test_undoing_is_all_or_nothing(repo, opened, site):
    repo.commit({"pkg/__init__.py": "0", "pkg/z.py": lines()})
    suspect = repo.commit({"pkg/__init__.py": "1", "pkg/z.py": lines(a=1)})
    files = {"pkg/__init__.py": "1", "pkg/z.py": lines(a=2)}
    with pytest.raises(Unavailable, match=r"cannot be undone on this wheel: its pkg/z\.py differs"):
        opened().undo(suspect, install(site, files))
    assert installed(site) == files


def test_undoing_must_change_something(repo, opened, site):
    first = repo.commit({"pkg/__init__.py": lines()})
    native, absent = repo.commit({"a.cpp": ""}), repo.commit({"pkg/__init__.py": lines(a=1)})
    install(site, {"pkg/__init__.py": lines(h=1)})
    history = opened()
    for commit, reason in [
        (native, "changes no Python"),
        (absent, "changes no Python"),
        (first, "no parent"),
    ]:
        with pytest.raises(Unavailable, match=reason):
            history.undo(commit, site)


def test_applying_makes_one_commits_changes_and_no_others(repo, opened, site):
    old = {"pkg/__init__.py": lines(), "pkg/gone.py": "old", "pkg/other.py": "0"}
    repo.commit(old)
    repo.commit({"pkg/__init__.py": lines(h=2), "pkg/other.py": "1"})
    added = {"pkg/new/a.py": "new", "pkg/tool": Special("100755", "#!"), "a.cpp": ""}
    suspect = repo.commit({"pkg/__init__.py": lines(a=1, h=2), "pkg/gone.py": None} | added)
    history = opened()
    history.apply(suspect, install(site, old | GENERATED))
    assert installed(site) == GENERATED | {
        "pkg/__init__.py": lines(a=1),
        "pkg/other.py": "0",
        "pkg/new/a.py": "new",
        "pkg/tool": "#!",
    }
    assert (site / "pkg/tool").stat().st_mode & 0o111
    with pytest.raises(Unavailable, match="applied, changes no Python"):
        history.apply(suspect, site)
    history.undo(suspect, site)
    assert installed(site) == old | GENERATED


def test_applying_is_all_or_nothing(repo, opened, site):
    repo.commit({"pkg/__init__.py": "0", "pkg/z.py": lines(a=1)})
    suspect = repo.commit({"pkg/__init__.py": "1", "pkg/z.py": lines(a=2)})
    files = {"pkg/__init__.py": "0", "pkg/z.py": lines()}
    with pytest.raises(Unavailable, match=r"cannot be applied on this wheel: its pkg/z\.py differs"):
        opened().apply(suspect, install(site, files))
    assert installed(site) == files


def test_applying_does_not_bring_in_a_file_that_the_wheel_leaves_out(repo, opened, site):
    old = {"pkg/__init__.py": lines()}
    repo.commit(old | {"pkg/unshipped.py": lines()})
    suspect = repo.commit({"pkg/unshipped.py": lines(a=1)})
    with pytest.raises(Unavailable, match="changes no Python"):
        opened().apply(suspect, install(site, old))
    assert installed(site) == old


def test_markdown_inside_the_package_is_swapped_but_its_readme_is_not(repo, opened, site):
    paths = ("pkg/prompts/ask.md", "pkg/help.rst", "pkg/README.md", "docs/guide.md")
    first = repo.commit({"pkg/__init__.py": ""} | dict.fromkeys(paths, "old"))
    last = repo.commits([({path: "new"}, "Reword") for path in paths])[-1]
    history = opened()
    assert [entry.python for entry in history.between(first, last)] == [True, True, False, False]
    history.lay(last, install(site, {"pkg/__init__.py": ""} | dict.fromkeys(paths[:3], "old")), first)
    assert [installed(site)[path] for path in paths[:3]] == ["new", "new", "old"]


def test_untracked_files_are_those_that_a_build_made(repo, commits, opened, tmp_path):
    history = opened()

    def untracked(name, commit, made, *, placed=True):
        about = {"pkg/version.py": f"git_version = '{commit}'\n"}
        site = install(tmp_path / name, repo.files(commit) | about | made)
        install(site, {"other/__init__.py": name}, name="other")
        placement = history.place("1", history.day(commit), site) if placed else None
        return history.untracked(site, placement)

    made = {"pkg/_C.so": "binary", "pkg/made/ops.py": "generated", "pkg.libs/libz.so.1": "binary"}
    old, new = untracked("old", commits[0], made), untracked("new", commits[2], made | {"pkg/_C.so": "other"})
    assert old.keys() == new.keys() == made.keys()
    assert [path for path in made if old[path] != new[path]] == ["pkg/_C.so"]
    # With no place in the history, no file is known to be one that an overlay swaps.
    assert untracked("unplaced", commits[0], made, placed=False).keys() == made.keys() | repo.files(
        commits[0]
    )
