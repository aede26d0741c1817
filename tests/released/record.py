"""Writes samples/ with the code of a release. Never run it on later code to make a test pass.

mkdir old && git archive ab87a83 | tar -x -C old
PYTHONPATH=old/bisect:old/tests:tests python -m released.record [FOLDER UNDER samples/]
"""

import json
import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from released import interface, scenes
from support.toy import RELEASES, toy_world

SAMPLES = Path(__file__).resolve().parent / "samples" / "".join(sys.argv[1:])
REPO = ["toylib=toylib.git"]


def record_runs(folder):
    with toy_world(folder / "proved") as world, chdir(world.folder):
        toy = scenes.python_culprit(world)
        for upload in world.index.uploads.values():
            (SAMPLES / upload.filename).write_bytes(upload.data)
        outcome = world.outcome(python=scenes.PYTHON, repo=REPO)
        (SAMPLES / "verdict-proved.json").write_text(outcome.verdict.to_json() + "\n")
        lines = list(outcome.entries)
        for version in RELEASES:
            lines += scenes.try_once(world, version).entries
        lines += world.outcome(python=scenes.PYTHON, until="releases").entries
        lines += scenes.try_once(world, toy.commits[scenes.CULPRIT], repo=REPO).entries
        (SAMPLES / "journal.jsonl").write_text("".join(f"{line}\n" for line in dict.fromkeys(lines)))
    with toy_world(folder / "suspects") as world, chdir(world.folder):
        scenes.native_culprit(world)
        verdict = world.run(python=scenes.PYTHON, repo=REPO, no_build=True)
        (SAMPLES / "verdict-suspects.json").write_text(verdict.to_json() + "\n")


def record_extraction():
    command = [sys.executable, "-m", "torchbisect", "extract", SAMPLES / "report.md", "--json"]
    (SAMPLES / "extract.json").write_bytes(subprocess.check_output(command))


def record_interface():
    modules = ["torchbisect", *(f"torchbisect.{name}" for name in ("engine", "report", "search"))]
    rows = [
        json.dumps([module, name, parameters]) + "\n"
        for module in modules
        for name, parameters in interface.describe(module).items()
    ]
    (SAMPLES / "interface.jsonl").write_text("".join(rows))


if __name__ == "__main__":
    os.environ["BISECT_NO_UPSTREAM"] = "1"
    SAMPLES.mkdir(exist_ok=True)
    if not sys.argv[1:]:
        record_extraction()
        record_interface()
    with TemporaryDirectory() as folder:
        record_runs(Path(folder))
