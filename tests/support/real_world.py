"""A generated world as a git repository and wheels on an index, to show that its table is faithful."""

from support.index import make_wheel
from support.repos import Repo
from support.table import Table, built_files, files_of, report_text, wheels_of
from support.toy import day_of, toy_world


def answers(verdict, commit_of):
    return {(each.package, each.change, each.releases, commit_of(each.commit)) for each in verdict.findings}


def both_answers(world, folder):
    """What the product says of a world that is not flaky and needs no builds: for real, and by the table."""
    with toy_world(folder) as site:
        repo, hashes = Repo(folder / "toylib.git"), {}
        for commit in world.commits.values():
            first, second = (*map(hashes.get, commit.parents), None, None)[:2]
            picked = (
                f"\n\n(cherry picked from commit {hashes[commit.picked_from]})" if commit.picked_from else ""
            )
            hashes[commit] = repo.commit(
                files_of(commit),
                f"{commit.message} {commit.name}{picked}",
                branch="main" if commit.name.startswith("c") else commit.name,
                start=first,
                merge=second,
                day=day_of(commit.day),
            )
        for version, commit in wheels_of(world).items():
            files = {path: text for path, text in files_of(commit).items() if path.startswith("toylib/")}
            files |= built_files(commit) | {"toylib/version.py": f"git_version = '{hashes[commit]}'\n"}
            site.index.add(make_wheel("toylib", version, files, day_of(commit.day), requires=["helper"]))
        site.module("helper", "1.0", -1, "BROKEN = False\n")
        if world.helper_breaks is not None:
            site.module("helper", "2.0", world.helper_breaks, "BROKEN = True\n")
        verdict = site.run(report_text(world.report), repo=[f"toylib={repo.path}"], no_build=True)
    table = Table(world)
    commits = {name: commit for commit, name in hashes.items()}
    return answers(verdict, commits.get), answers(table.verdict(), table.by_hash.get)
