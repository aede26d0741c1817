"""Long histories, many nightlies and huge output, on generated packages. Nothing here hints at the culprit."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from random import Random
from statistics import fmean

from timing import Timed, bisect, row, spread

from support.index import make_wheel
from support.repos import FIRST_DAY, Repo
from support.toy import World, report_of, toy_world

CORE = """\
from toylib.state import VALUE
def halve(number):
    if VALUE >= {culprit}:
        raise ValueError(f"cannot split {{number}} into equal parts")
"""
FLOOD = "import sys, toylib\nfor _ in range(1024):\n    sys.stdout.write(('x' * 1023 + '\\n') * 1024)\ntoylib.halve(7)\n"


def rows(folder: Path, repeats: int) -> Iterator[str]:
    with toy_world(folder / "flood") as world:
        peak = _commits(world, 20_000, 12_345, report_of(FLOOD, versions="toylib==2.0")).peak_bytes / 2**20
    yield row(
        "memory, 20,000 commits and a repro that prints 1 GB", f"{peak:.0f} MB", "", "", "300 MB", peak < 300
    )
    for name, search, size in (("commits", _commits, 2000), ("nightlies", _nightlies, 200)):
        points, planning = {}, {}
        for count in (size, 10 * size):
            timed = []
            for repeat in range(repeats):
                with toy_world(folder / f"{name}-{count}-{repeat}") as world:
                    culprit = 1 + int(Random(repeat).random() * (count - 1))
                    timed.append(search(world, count, culprit, report_of(versions="toylib==2.0")))
            points[count] = fmean(
                len({probe["packages"]["toylib"] for probe in each.verdict["probes"]}) for each in timed
            )
            planning[count] = [
                each.seconds - sum(probe["seconds"] for probe in each.verdict["probes"]) for each in timed
            ]
        more, ratio = points[10 * size] - points[size], fmean(planning[10 * size]) / fmean(planning[size])
        ours, baseline = (
            f"{points[each]:.1f} points, {spread(planning[each], ' s')}" for each in (10 * size, size)
        )
        work = f"{10 * size:,} {name} against {size:,}: points probed, and time outside probes"
        yield row(
            work,
            ours,
            baseline,
            f"{more:+.1f} points, {ratio:.1f}x",
            "about +3, 10x",
            more <= 4.5 and ratio <= 10,
        )


def _files(culprit: int, value: int) -> dict[str, str]:
    return {"toylib/__init__.py": CORE.format(culprit=culprit), "toylib/state.py": f"VALUE = {value}\n"}


def _commits(world: World, count: int, culprit: int, report: str) -> Timed:
    repo = Repo(world.folder / "toylib.git")
    changes = [(_files(culprit, value), "Change") for value in range(count)]
    commits = repo.commits(changes, day=FIRST_DAY)
    for version, value in (("1.0", 0), ("2.0", count - 1)):
        stamp = {"toylib/version.py": f"git_version = '{commits[value]}'\n"}
        world.index.add(make_wheel("toylib", version, _files(culprit, value) | stamp, FIRST_DAY))
    timed = bisect(world.file("report.md", report), *world.flags(), f"--repo=toylib={repo.path}")
    assert timed.verdict["findings"][0]["commit"] == commits[culprit]
    return timed


def _nightlies(world: World, count: int, culprit: int, report: str) -> Timed:
    days = [FIRST_DAY - timedelta(days=count - value) for value in range(count)]
    versions = [f"2.0.dev{day:%Y%m%d}" for day in days]
    for version, value in (*zip(versions, range(count), strict=True), ("1.0", 0), ("2.0", count - 1)):
        world.index.add(make_wheel("toylib", version, _files(culprit, value), days[value]))
    timed = bisect(world.file("report.md", report), *world.flags(), "--until=nightlies")
    assert timed.verdict["findings"][0]["nightlies"] == versions[culprit - 1 : culprit + 1]
    return timed
