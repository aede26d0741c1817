from datetime import date, timedelta

import pytest

from support.repos import install

MODULES = 30


@pytest.fixture
def main(repo):
    """Commit N, for N from 1, changes module N alone."""
    start = {f"pkg/m{number}.py": f"old = {number}\n" for number in range(MODULES)}
    steps = [({f"pkg/m{number}.py": f"new = {number}\n"}, f"Step {number}") for number in range(1, MODULES)]
    return repo.commits([(start | {"pkg/__init__.py": "__version__ = '1.0a0'\n"}, "Start"), *steps])


def wheel_of(commit):
    """The files of `main[commit]`."""
    modules = {f"pkg/m{n}.py": f"{'new' if 0 < n <= commit else 'old'} = {n}\n" for n in range(MODULES)}
    return modules | {"pkg/__init__.py": "__version__ = '1.0'\n"}


def summary(placement):
    return placement.commit, placement.on_main, placement.exact


@pytest.mark.parametrize("line", ["git_version = '{}'", 'git_version: str = "{}"'])
def test_a_release_is_at_its_git_version_and_meets_main_where_it_was_cut(repo, main, opened, site, line):
    release = repo.commit({"pkg/m20.py": "new = 20\n"}, branch="release/1.0", start=main[5])
    install(site, wheel_of(5) | {"pkg/version.py": f"raise SystemExit\n{line.format(release)}\n"})
    placement = opened().place("1.0", repo.today, site)
    assert summary(placement) == (release, main[5], True)
    assert placement.earliest == placement.latest == main[5]


def nightly(repo, day, source):
    return repo.commit({}, f"{day} nightly release ({source})", branch="nightly")


def test_a_nightly_is_at_the_commit_that_its_own_names(repo, main, opened, site):
    built = nightly(repo, "2024-01-09", main[7])
    install(site, wheel_of(7) | {"pkg/version.py": f"git_version = '{built}'"})
    assert summary(opened(repo.url).place("1.0.dev20240109+cpu", repo.today, site)) == (
        main[7],
        main[7],
        True,
    )


def test_a_nightly_without_git_version_is_found_by_date_and_told_apart_by_content(repo, main, opened, site):
    for day, source in [("2024-01-08", 6), ("2024-01-09", 7), ("2024-01-09", 8), ("2024-01-10", 8)]:
        nightly(repo, day, main[source])
    install(site, wheel_of(7) | {"pkg/version.py": "git_version = 'Unknown'"})
    assert summary(opened().place("1.0.dev20240109", date(2024, 1, 9), site)) == (main[7], main[7], True)


@pytest.mark.parametrize("tag", ["v1.0", "1.0.0", "pkg-1.0"])
def test_a_tag_places_a_wheel(repo, main, opened, site, tag):
    repo.tag(tag, main[9])
    assert summary(opened().place("1.0", repo.today, install(site, wheel_of(9)))) == (main[9], main[9], True)


def test_a_tag_that_the_files_contradict_is_not_believed(repo, main, opened, site):
    repo.tag("v1.0", main[3])
    assert summary(opened().place("1.0", repo.today, install(site, wheel_of(9)))) == (main[9], main[9], False)


def test_commits_that_content_cannot_tell_apart_are_all_in_the_bracket(repo, main, opened, site):
    native = repo.commits([({"csrc/a.cpp": str(number)}, "Native") for number in range(4)])
    repo.commit({"pkg/m1.py": "newer"})
    history = opened()
    placement = history.place("1.0", history.day(native[2]), install(site, wheel_of(MODULES)))
    assert (placement.earliest, placement.commit, placement.latest) == (main[-1], native[1], native[3])


@pytest.mark.parametrize("picks", [(), (11,), (12, 13), (12, 13, 14, 15), (11, 12, 14, 25)])
def test_the_bracket_holds_the_branch_point_and_every_cherry_pick(repo, main, opened, site, picks):
    files = wheel_of(10) | {f"pkg/m{pick}.py": f"new = {pick}\n" for pick in picks}
    files["pkg/m0.py"] = "patched on the branch"
    placement = opened().place("1.0", date(2024, 1, 28), install(site, files))
    assert not placement.exact
    assert 5 <= main.index(placement.earliest) <= 10
    assert main.index(placement.latest) >= max(picks, default=10)


def test_content_is_matched_across_a_move_to_src(repo, main, opened, site):
    moved = {f"src/{path}": text for path, text in wheel_of(MODULES).items()}
    repo.commit(dict.fromkeys(wheel_of(0)) | moved)
    changed = repo.commit({"src/pkg/m1.py": "moved on"})
    install(site, wheel_of(MODULES) | {"pkg/m1.py": "moved on"})
    assert opened().place("1.0", repo.today + timedelta(days=1), site).commit == changed


def test_a_wheel_that_the_clone_does_not_cover_has_no_place(repo, main, opened, tmp_path):
    history = opened()
    newer = install(tmp_path / "newer", wheel_of(MODULES) | {"pkg/m1.py": "from the future"})
    assert history.place("2.0", date(2025, 1, 1), newer) is None
    assert history.place("1.0", repo.today, install(tmp_path / "alien", {"pkg/__init__.py": "?"})) is None
    older = install(tmp_path / "older", wheel_of(20))
    shallow = opened(repo.clone(tmp_path / "shallow", "--depth=5"))
    assert shallow.place("1.0", date(2024, 1, 22), older) is None
    assert shallow.place("1.0", repo.today, older) is None
    assert history.place("1.0", repo.today, older).commit == main[20]


def test_a_tag_is_only_a_guess_for_a_wheel_that_names_another_commit(repo, main, opened, site):
    repo.tag("v1.0", main[9])
    install(site, wheel_of(9) | {"pkg/version.py": f"git_version = '{'f' * 40}'"})
    assert summary(opened().place("1.0", repo.today, site)) == (main[9], main[9], False)
