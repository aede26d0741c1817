"""A generated world as a git repository and wheels on an index, to show that its table is faithful."""

from dataclasses import replace

from support.index import make_wheel
from support.repos import Repo
from support.table import Table, wheels_of
from support.toy import day_of, toy_world
from support.world_files import dependency_files, files_of, report_text, wheel_files


def answers(verdict, commit_of):
    findings = {
        (each.package, each.change, each.releases, commit_of(each.commit)) for each in verdict.findings
    }
    return (
        verdict.status,
        verdict.reproduced,
        [(each.version, each.result) for each in verdict.newest],
        findings,
    )


def both_answers(world, folder):
    """What the product says for real, and by the table, with chance and builds taken out of the world."""
    world = replace(world, failure_rate=1.0, mishap_rate=0.0, builds=False)
    with toy_world(folder) as site:
        repo, hashes = Repo(folder / "toylib.git"), {}
        for commit in world.commits.values():
            first, second = (*map(hashes.get, commit.parents), None, None)[:2]
            picked = (
                f"\n\n(cherry picked from commit {hashes[commit.picked_from]})" if commit.picked_from else ""
            )
            hashes[commit] = repo.commit(
                files_of(commit.tree, world.symptom),
                f"{commit.message} {commit.name}{picked}",
                branch="main" if commit.name.startswith("c") else commit.name,
                start=first,
                merge=second,
                day=day_of(commit.day),
            )
        for version, commit in wheels_of(world).items():
            files = wheel_files(commit.tree, world.symptom, commit.name)
            files |= {"toylib/version.py": f"git_version = '{hashes[commit]}'\n"}
            site.index.add(make_wheel("toylib", version, files, day_of(commit.day), requires=["helper"]))
        if world.indirect:
            site.module(
                "helper", "1.0", -1, dependency_files(world, "1.0")["helper/__init__.py"], requires=["deep"]
            )
        for version, day in (("1.0", -1), ("2.0", world.helper_breaks)):
            if day is not None:
                text = dependency_files(world, version)[f"{world.dependency}/__init__.py"]
                site.module(world.dependency, version, day, text)
        verdict = site.run(report_text(world), repo=[f"toylib={repo.path}"], no_build=True)
    table = Table(world)
    commits = {name: commit for commit, name in hashes.items()}
    return answers(verdict, commits.get), answers(table.verdict(), table.by_hash.get)
