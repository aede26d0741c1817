"""200 commits of a generated package with a C++ extension, against `git bisect run` with clean builds."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random
from statistics import median

from timing import bisect, faster, journalled, quietly
from uv import find_uv_bin

from support.native import NativePackage
from support.native_index import native_world
from support.toy import toy_world

SHAPE = {"commits": 200, "sources": 12, "weight": 18, "header_every": 25}
STEP = """\
git -c protocol.file.allow=always submodule update --init -q && git clean -xdfq || exit 125
{python} setup.py -q build_ext --inplace || exit 125
echo step >> {steps}
PYTHONPATH=. {python} {script}
"""


def rows(folder: Path, repeats: int) -> Iterator[str]:
    tools = folder / "tools"
    quietly(sys.executable, "-m", "venv", "--without-pip", tools)
    quietly(find_uv_bin(), "pip", "install", f"--python={tools}/bin/python", "setuptools")
    for kind, target in (("python", 10), ("native", 3)):
        ours, again, theirs, builds = [], [], [], []
        for repeat in range(repeats):
            with toy_world(folder / f"{kind}-{repeat}") as world:
                culprit = Random(f"{kind}{repeat}").randrange(1, SHAPE["commits"] - 2)
                package, report, options = native_world(world, **SHAPE, kind=kind, culprit=culprit)
                words = [world.file("report.md", report), *world.flags(), "--good=1.0.0", "--bad=1.1.0"]
                words += [f"--profile={options['profile'][0]}", f"--repo={options['repo'][0]}"]
                first = bisect(*words)
                runs = journalled(world.cache_dir)
                second = bisect(*words)
                assert journalled(world.cache_dir) == runs, "a probe was repeated"
                assert [each.verdict["findings"][0]["commit"] for each in (first, second)] == [
                    package.culprit
                ] * 2
                seconds, steps = _git_bisect(package, world.folder, tools / "bin/python")
            ours.append(first.seconds)
            again.append(second.seconds)
            theirs.append(seconds)
            builds.append(seconds / steps)
        work = f"200 commits, {'Python' if kind == 'python' else kind} culprit, clean build {median(builds):.0f} s"
        yield faster(work, ours, theirs, target)
    yield faster("the native bisection again, no probe repeated, against its first run", again, ours, 20)


def _git_bisect(package: NativePackage, folder: Path, python: Path) -> tuple[float, int]:
    tree, script, steps = folder / "tree", folder / "repro.py", folder / "steps"
    script.write_text(package.repro)
    quietly("git", "clone", package.path, tree)
    start = time.monotonic()
    quietly("git", "bisect", "start", package.commits[-1], package.commits[0], folder=tree)
    quietly(
        "git",
        "bisect",
        "run",
        "sh",
        "-c",
        STEP.format(python=python, script=script, steps=steps),
        folder=tree,
    )
    seconds = time.monotonic() - start
    assert (
        subprocess.check_output(["git", "rev-parse", "bisect/bad"], cwd=tree, text=True).strip()
        == package.culprit
    )
    shutil.rmtree(tree)
    return seconds, len(steps.read_text().split())
