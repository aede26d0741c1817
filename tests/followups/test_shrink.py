import json
import threading

import pytest

from support.toy import FAILS, WORKS, report_of
from torchbisect.engine import Control, shrink
from torchbisect.render import markdown
from torchbisect.report import read_text

NOISE = "".join(f"value{each} = [{each}] * 3\nprint(sum(value{each}))\n" for each in range(10))
LONG = f"import json, toylib\n{NOISE}size = 7\nprint(toylib.halve(size))\n"


def test_only_the_script_goes_to_standard_output(world, bisect):
    world.library(broken=range(13, 40))
    code, out, err = bisect("shrink", world.file("long.md", report_of(LONG)))
    assert (code, out) == (0, "import toylib\nsize = 7\ntoylib.halve(size)\n")
    assert "The same failure in 3 lines of 23" in err


def test_what_the_good_version_needs_stays(world, bisect):
    def core(commit):
        return FAILS if commit >= 13 else f"READY = []\n{WORKS}".replace("return", "READY[0]; return")

    world.library(core=lambda commit: "READY = []\n" + core(commit))
    world.file("bug.py", "import toylib\nprint(1)\ntoylib.READY.append(1)\ntoylib.halve(7)\n")
    for good in ([], ["--good=1.0.0"]):
        assert (
            bisect("shrink", "bug.py", "--bad=1.2.0", *good)[1]
            == "import toylib\ntoylib.READY.append(1)\ntoylib.halve(7)\n"
        )


def test_a_like_error_from_another_place_is_not_the_same_failure(world, bisect):
    core = """\
STATE = []
def check(number):
    if not STATE:
        raise ValueError(f"cannot split {number} into equal parts")
def halve(number):
    check(number)
    raise ValueError(f"cannot split {number} into equal parts")
"""
    world.library(core=lambda _: core)
    world.file("bug.py", "import toylib\ntoylib.STATE.append(1)\ntoylib.halve(7)\n")
    assert "append" in bisect("shrink", "bug.py", "--bad=1.2.0")[1]


def test_a_wrong_result_keeps_its_check_and_says_when_nothing_passes(world, bisect):
    world.library(core=lambda commit: WORKS.replace("/", "//"))
    world.file("bug.py", "import toylib\nprint(1)\nhalf = toylib.halve(7)\nassert half == 3.5, half\n")
    alone = json.loads(bisect("shrink", "bug.py", "--bad=1.2.0", "--json")[1])
    assert alone["shrunk"] == "import toylib\nhalf = toylib.halve(7)\nassert half == 3.5, half\n"
    assert alone["note_codes"] == ["shrunk-unchecked"]


@pytest.mark.parametrize("plainest", ["eager", "aot_eager"])
def test_a_compiled_function_gets_the_plainest_backend_that_fails(world, bisect, plainest):
    def core(commit):
        spared = ["eager", "aot_eager", "inductor"][: 3 if commit < 13 else plainest != "eager"]
        check = f"assert backend in {spared}, 'cannot trace it'"
        return f"def compile(run=None, backend='inductor'):\n    {check}\n    return id\n"

    world.library("torch", core=core)
    for name in ("numpy", "setuptools"):
        world.module(name, "1.0", 0)
    world.file("bug.py", "import torch\n@torch.compile\ndef run():\n    pass\n")
    code, out, _ = bisect("shrink", "bug.py", "--bad=1.2.0", "--good=1.1.0")
    assert (code, f"backend='{plainest}'" in out) == (0, True), out


def test_being_stopped_gives_the_best_so_far(world):
    world.library(broken=range(13, 40))
    stop = threading.Event()

    def stop_at_the_first_gain(verdict):
        if verdict.shrunk not in (None, verdict.script):
            stop.set()

    control = Control(stop=stop, on_progress=stop_at_the_first_gain)
    verdict = shrink(read_text(report_of(LONG)), world.options(), control).verdict
    assert verdict.stopped_code == "stopped"
    assert "halve" in verdict.shrunk
    assert 3 < verdict.shrunk.count("\n") < 23


def test_a_verdict_folds_in_the_smaller_script_only_when_time_is_left(world):
    world.library(broken=range(13, 40))
    hurried, verdict = (world.run(report_of(LONG), **more) for more in ({"budget": "2m"}, {}))
    assert (hurried.shrunk, len(hurried.probes)) == (None, len(verdict.probes))
    assert "<summary>The same failure in 3 lines of 23</summary>" in markdown(verdict)


def test_a_report_that_does_not_reproduce_prints_no_script(world, bisect):
    world.library()
    code, out, err = bisect("shrink", "report.md", "--runs=1")
    assert (code, out, "Does not reproduce" in err) == (1, "", True)
