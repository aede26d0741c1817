"""Packages like torch and torchvision, moving as a pair on an index that behaves as PyTorch's does."""

import pytest

from support.index import TorchIndex, make_wheel, serve
from support.repos import Repo
from support.toy import day_of, report_of

DAYS = [day for day in range(2, 90) if day not in (40, 41, 66)]
VISION = """\
import torch
def halve(number):
    if torch.BROKEN or {broken}:
        raise ValueError(f"cannot split {{number}} into equal parts")
    return number / 2
"""


def stamp(day):
    return f"dev{day_of(day):%Y%m%d}"


class Project:
    """Two commits a day on main. A nightly is a commit on the branch `nightly` that names its source."""

    def __init__(self, world, index, name, base, files):
        self.index, self.name, self.base, self.files = index, name, base, files
        self.repo = Repo(world.folder / f"{name}.git")
        self.commits = self.repo.commits(
            [(self.tree(each), f"Change {each}", day_of(each // 2)) for each in range(180)]
        )

    def tree(self, commit):
        return {
            f"{self.name}/{path}": text
            for path, text in (self.files(commit) | {"n.py": f"N = {commit}\n"}).items()
        }

    def wheel(self, version, commit, git_version, requires):
        files = self.tree(commit) | {f"{self.name}/version.py": f"git_version = '{git_version}'\n"}
        return make_wheel(self.name, version, files, day_of(commit // 2), requires=requires)

    def nightlies(self, requires):
        # The green branch did not move on day 71.
        sources = {day: 2 * (day - (day == 71)) for day in DAYS}
        changes = [
            (self.tree(commit), f"{day_of(day)} nightly release ({self.commits[commit]})", day_of(day))
            for day, commit in sources.items()
        ]
        for day, made in zip(DAYS, self.repo.commits(changes, branch="nightly"), strict=True):
            version = f"{self.base}.{stamp(day)}+cpu"
            self.index.add("whl/nightly", "cpu", self.wheel(version, sources[day], made, requires(day)))


def bisect(world, *, torch_breaks=999, vision_breaks=999, keeps_unlisted=True):
    for name in ("numpy", "setuptools", "six", "pyyaml", "typing-extensions", "requests"):
        world.index.add(make_wheel(name, "1.0", {}, day_of(-9)))
    with serve(TorchIndex()) as index:
        index.keeps_unlisted = keeps_unlisted
        torch = Project(
            world, index, "torch", "2.6.0", lambda at: {"__init__.py": f"BROKEN = {at >= torch_breaks}\n"}
        )
        vision = Project(
            world,
            index,
            "torchvision",
            "0.21.0",
            lambda at: {"__init__.py": VISION.format(broken=at >= vision_breaks)},
        )
        for project, version, requires in ((torch, "2.5.0", []), (vision, "0.20.0", ["torch (==2.5.0)"])):
            world.index.add(project.wheel(version, 2, project.commits[2], requires))
            index.add("whl", "cpu", project.wheel(f"{version}+cpu", 2, project.commits[2], requires))
        index.add("whl/nightly", None, make_wheel("pytorch-triton", "3.1.0+git98", {}, day_of(0)))
        torch.nightlies(lambda _: ["pytorch-triton (==3.1.0+git98)"])
        vision.nightlies(lambda day: [f"torch (==2.6.0.{stamp(day - (day % 10 == 5))})"])
        versions = (
            f"```\n[pip3] torch==2.6.0.{stamp(84)}+cpu\n[pip3] torchvision==0.21.0.{stamp(85)}+cpu\n```"
        )
        verdict = world.run(
            report_of("import torchvision\ntorchvision.halve(7)\n", versions=versions),
            release_index_url=f"{index.host}/whl",
            nightly_index_url=f"{index.host}/whl/nightly",
            repo=[f"{each.name}={each.repo.path}" for each in (torch, vision)],
            no_build=True,
        )
    assert verdict.unsupported is None
    assert "pytorch-triton" in verdict.environment
    (finding,) = verdict.findings
    return finding, torch, vision


def test_a_torchvision_commit_across_a_gap_in_the_nightlies(world):
    finding, _, vision = bisect(world, vision_breaks=81)
    assert finding.package == "torchvision"
    assert finding.nightlies == (f"0.21.0.{stamp(39)}", f"0.21.0.{stamp(42)}")
    assert finding.commit == vision.commits[81]


def test_a_torch_commit_seen_through_torchvision_after_two_days_on_one_commit(world):
    finding, torch, _ = bisect(world, torch_breaks=141)
    assert finding.package == "torch"
    assert finding.nightlies == (f"2.6.0.{stamp(71)}", f"2.6.0.{stamp(72)}")
    assert finding.commit == torch.commits[141]


@pytest.mark.parametrize("kept", [True, False])
def test_a_commit_older_than_the_listed_nightlies(world, kept):
    finding, _, vision = bisect(world, vision_breaks=19, keeps_unlisted=kept)
    assert finding.nightlies == ((f"0.21.0.{stamp(9)}", f"0.21.0.{stamp(10)}") if kept else None)
    assert finding.commit == vision.commits[19]
