"""Which runs the journal may answer for, and which must be made again."""

import pytest

from support.toy import FAILS, SCRIPT, WORKS, claims, report_of
from torchbisect.core.errors import BadInput
from torchbisect.engine import Control

TWO = {"1.1.0": 0, "1.2.0": 1}
BROKE = {("toylib", "regression", "1.1.0", "1.2.0")}
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
# What a build makes of toylib depends on one of its settings.
BACKEND = f"""\
import os, zipfile
def build_wheel(folder):
    with zipfile.ZipFile(folder + "/toylib-1.2.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("toylib/__init__.py", {FAILS!r} if os.environ["FAST"] == "1" else {WORKS!r})
        wheel.writestr("toylib-1.2.0.dist-info/METADATA", "Name: toylib\\nVersion: 1.2.0\\n")
        wheel.writestr("toylib-1.2.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("toylib-1.2.0.dist-info/RECORD", "")
"""


class Counted:
    """A report whose script leaves a mark each time that it really runs."""

    def __init__(self, world, script=SCRIPT):
        self._marks = world.file("marks", "")
        self.text = report_of(
            f"with open({str(self._marks)!r}, 'a') as marks:\n    marks.write('.')\n{script}"
        )

    def new_runs(self):
        count = len(self._marks.read_text())
        self._marks.write_text("")
        return count


def test_fresh_replays_nothing_and_what_it_ran_is_kept(world):
    world.library(broken=[1], releases=TWO)
    report = Counted(world)
    first = world.outcome(report.text, until="releases")
    runs = report.new_runs()
    assert runs == len(first.verdict.probes) > 0
    assert (claims(world.run(report.text, until="releases")), report.new_runs()) == (BROKE, 0)

    fresh = world.outcome(report.text, Control(entries=first.entries), until="releases", fresh=True)
    assert (claims(fresh.verdict), report.new_runs()) == (BROKE, runs)
    assert (
        set(world.outcome(report.text, until="releases").entries) == set(fresh.entries) != set(first.entries)
    )


def test_a_run_that_lacked_a_file_is_made_again_once_the_file_is_there(world):
    data = world.folder / "table.txt"
    world.library(broken=[1], releases=TWO, more=lambda _: {"toylib/table.py": f"open({str(data)!r})\n"})
    text = report_of(f"import toylib.table\n{SCRIPT}")
    lacking = world.run(text, until="releases")
    assert (lacking.status, {each.reason_code for each in lacking.probes}) == (
        "inconclusive",
        {"missing-file"},
    )
    data.touch()
    assert claims(world.run(text, until="releases")) == BROKE


def test_a_missing_file_that_is_the_reported_failure_is_replayed(world):
    world.library(
        core=lambda commit: "def halve(_):\n    open('table.txt')\n" if commit else WORKS, releases=TWO
    )
    report = Counted(world)
    error = "FileNotFoundError: [Errno 2] No such file or directory: 'table.txt'"
    text = report.text.replace("ValueError: cannot split 7 into equal parts", error)
    assert claims(world.run(text, until="releases")) == BROKE and report.new_runs()
    assert (claims(world.run(text, until="releases")), report.new_runs()) == (BROKE, 0)


def test_a_before_step_that_failed_is_made_again(world):
    world.library(broken=[1], releases=TWO)
    ready = world.folder / "ready"
    before = world.file("before.py", f"import os\nassert os.path.exists({str(ready)!r}), 'not yet'\n")
    options = {"before": before, "before_on": ["toylib==1.1.0"], "until": "releases"}
    with pytest.raises(BadInput, match=r"--before did not run.*not yet"):
        world.run(**options)
    ready.touch()
    assert claims(world.run(**options)) == BROKE


def test_a_builds_run_is_replayed_only_under_the_same_settings(world):
    tools = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND}
    toy = world.library(releases={"1.1.0": 0, "1.2.0": 2}, more=lambda at: tools | {"core.cpp": f"// {at}\n"})
    report = Counted(world)

    def built_with(fast):
        profile = world.file(
            "toylib.yaml", f"name: toylib\nbuild: {{compiler: system, variables: {{FAST: {fast}}}}}"
        )
        verdict = world.run(
            report.text,
            bad=[toy.commits[1]],
            repo=[toy.repo_flag],
            profile=[profile],
            until="releases",
            runs=1,
        )
        return [each.result for each in verdict.probes if each.via == "build"], report.new_runs()

    failing, _ = built_with(fast=1)
    assert set(failing) == {"bad"}
    assert built_with(fast=1) == (failing, 0)
    assert built_with(fast=0) == (["good"], 1)
