"""From the lines to the commit with a remote history, and from a pinned dependency to its pin."""

import pytest

from support.repos import serve
from support.toy import FAILS, WORKS
from torchbisect.catalog.contents import Contents
from torchbisect.history.git import Git
from torchbisect.history.upstream import repository_in
from torchbisect.investigation.axes import functions

TWO = {"1.1.0": 0, "1.2.0": 12}


@pytest.mark.parametrize(
    ("fields", "hosts", "found"),
    [
        (
            "Home-page: https://a.org\nProject-URL: Source Code, https://github.com/a/b/tree/main",
            (),
            "github.com/a/b",
        ),
        (
            "Project-URL: Issues, https://github.com/c/d/issues\nHome-page: https://gitlab.com/a/b",
            (),
            "gitlab.com/a/b",
        ),
        ("Project-URL: Funding, https://github.com/sponsors/a", (), None),
        ("Project-URL: Source, https://github.com.example.org/a/b", (), None),
        ("Project-URL: Source, https://github.com@example.org/a/b", (), None),
        ("Project-URL: Source, http://github.com/a/b", (), None),
        ("Project-URL: Source, https://github.com/a/b", ("none",), None),
        ("Project-URL: Source, https://git.example.org/a/b", ("*.example.org",), "git.example.org/a/b"),
    ],
)
def test_metadata_names_a_repository_only_on_an_allowed_host(fields, hosts, found):
    assert repository_in(f"Name: a\n{fields}\n", hosts) == (found and f"https://{found}")


def test_only_the_history_of_the_file_at_fault_is_fetched_from_the_repository_in_the_metadata(
    world, monkeypatch
):
    toy = world.library(
        broken=range(7, 13), more=lambda commit: {"toylib/idle.py": f"IDLE = {commit}\n"}, releases=TWO
    )
    (toy.repo.path.parent / "owner").symlink_to(".")
    monkeypatch.delenv("BISECT_NO_UPSTREAM", raising=False)
    monkeypatch.setattr(functions, "WIDE", 5)
    with serve(toy.repo) as server:
        source, read = f"Project-URL: Source, {server.origin}/owner/toylib.git\n", Contents.metadata
        monkeypatch.setattr(Contents, "metadata", lambda *given: source + read(*given))
        verdict = world.run(good=["1.1.0"], only_range=True, download_host=[server.origin], no_upstream=False)
    (finding,) = verdict.findings
    assert (finding.commit, finding.proved_by) == (toy.commits[7], "function")
    (clone,) = world.cache_dir.glob("v1/history/*/reader.git")
    assert has_file(clone, f"{toy.commits[7]}:toylib/core.py")
    assert not has_file(clone, f"{toy.commits[3]}:toylib/idle.py")


def has_file(folder, name):
    return Git(folder).maybe("cat-file", "-e", name) is not None


def test_a_pinned_dependency_is_followed_to_its_lines_and_to_the_commit_that_moved_the_pin(world):
    def pin(commit):
        return f"helper==2.{commit // 4}"

    for number in range(4):
        world.module("helper", f"2.{number}", 0, FAILS if number >= 2 else WORKS)
    toy = world.library(
        core=lambda _: "from helper import halve\n",
        more=lambda commit: {"pins/helper.txt": f"{pin(commit)}\n"},
        requires=lambda commit: [pin(commit)],
        releases=TWO,
    )
    profile = world.file("toylib.yaml", "name: toylib\npin_files: {pins/helper.txt: helper}\n")
    (finding,) = world.run(repo=[toy.repo_flag], profile=[profile], only_range=True, good=["1.1.0"]).findings
    assert (finding.package, finding.releases) == ("helper", ("2.1", "2.2"))
    assert [(each.path, each.name) for each in finding.changes] == [("helper/__init__.py", "halve")]
    assert any(f"from 2.1 to 2.2 in {toy.commits[8][:7]}" in each for each in finding.notes)
