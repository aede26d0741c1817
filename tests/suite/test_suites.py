import json
import re
from pathlib import Path

from torchbisect.core.masking import Secrets, hiding, mask
from torchbisect.suite import survey

SIDES = ("--package=toylib", "--good=1.1.0", "--bad=1.2.0")


def names(ids):
    return sorted(each.rpartition("test_")[2] for each in ids)


def test_three_kinds_of_failure_have_one_cause_which_gets_a_report_and_a_script(world, suite, bisect):
    def core(commit):
        halve = f"def halve(n):\n    return n {'//' if 13 <= commit < 25 else '/'} 2\n"
        return halve + "def double(n):\n    return n * 2\n" * (not 13 <= commit < 25)

    toy = world.library(core=core, releases={"1.1.0": 10, "1.2.0": 20, "1.3.0": 26})
    world.file("app/sizes.py", "import toylib\ndef padded(n):\n    return toylib.halve(n) + 1\n")
    world.file(
        "app/test_app.py",
        """\
        import pytest, sizes, toylib
        @pytest.mark.parametrize("n", [7, 9])
        def test_padded(n):
            size = sizes.padded(n)
            assert size == n / 2 + 1
        def test_type(): toylib.halve(8).hex()
        def test_passes(): pass
        def test_always(): assert False
        """,
    )
    world.file("app/test_other.py", "from toylib import double\ndef test_imports(): pass\n")
    code, out, err = suite(*SIDES, f"--repo={toy.repo_flag}", "--json", cmd="python -m pytest -x")
    answer = json.loads(out)
    assert (code, answer["status"], answer["tests"]) == (0, "found", 6), err
    (first,) = answer["causes"]
    assert (names(first["tests"]), first["unstarted"]) == (["imports", "padded[7]", "padded[9]", "type"], 1)
    assert (first["verdict"]["findings"][0]["commit"], first["constraint"]) == (
        toy.commits[13],
        "toylib!=1.2.0",
    )
    assert names(answer["unrelated"]) == ["always"]
    assert err.count("Searching") == 1
    assert "result = toylib.halve(7)\nexpected = 3.5\n" in first["script"]
    report = Path(first["report"]).read_text()
    assert all(
        each in report
        for each in (toy.commits[13][:7], first["script"], "toylib==1.2.0", "fixed as of 1.3.0")
    )
    for spec in (first["spec"], "bisect-reports/cause-1-script.py"):
        assert json.loads(bisect("try", spec, "--on=1.2.0", "--json")[1])["reproduced"]


def test_crashes_hangs_and_flaky_tests_hide_no_others(world, suite, monkeypatch):
    monkeypatch.setattr(survey, "LEAST_HANG_SECONDS", 2)
    world.library(core=lambda commit: f"NEW = {commit > 10}\n", releases={"1.1.0": 10, "1.2.0": 20})
    world.file("app/a_test.py", "import os, toylib\nif toylib.NEW: os.abort()\ndef test_loads(): pass\n")
    world.file(
        "app/b_test.py",
        """\
        import ctypes, os, time, pytest, toylib
        FIRST = os.environ["PYTHONHASHSEED"] == "0"
        def test_crashes(): toylib.NEW and ctypes.string_at(0)
        def test_hangs_once(): toylib.NEW and FIRST and time.sleep(100)
        kept = []
        def test_keeps(): kept.append(toylib.NEW)
        def test_exits_after(): kept[0] and os._exit(3)
        @pytest.mark.skipif(not toylib.NEW, reason="too old")
        def test_new(): assert False
        @pytest.mark.parametrize("path", [__file__, repr(object())])
        def test_last(path): pass
        """,
    )
    code, out, err = suite(*SIDES, "--until=releases", "--json")
    answer = json.loads(out)
    ((tests, failures),) = [(names(each["tests"]), set(each["failures"])) for each in answer["causes"]]
    assert (tests, failures) == (["crashes", "loads"], {"a crash by SIGSEGV", "a crash by SIGABRT"}), err
    assert names(answer["flaky"]) == ["hangs_once"]
    assert (code, [names(each["tests"]) for each in answer["unexplained"]]) == (1, [["new"], ["exits_after"]])
    assert not [each for each in answer["notes"] if "skips or lacks" in each]


def test_two_lock_files_are_searched_in_shards_and_resumed(world, suite):
    for name in ("left", "right"):
        world.module(name, "1.0", 0, "OK = True\n")
        world.module(name, "2.0", 1, "OK = False\n")
        world.file(
            f"app/test_{name}.py",
            f"import {name}\ndef test_{name}():\n    {name}.OK or {{}}[0]\n",
        )
    world.file("good.txt", "left==1.0\nright==1.0\n")
    world.file("bad.txt", "left==2.0\nright==2.0\n")
    flags = ("--good-lock=good.txt", "--bad-lock=bad.txt", "--until=releases", "--jobs=2", "--markdown")
    code, out, _ = suite(*flags, "--budget=0.01s")
    assert (code, "To resume" in out) == (1, True)
    code, out, err = suite(*flags)
    assert (code, out.splitlines()[0]) == (0, "### 2 of 2 tests fail after the upgrade, from 2 causes."), err
    assert re.findall(r"\| 1 \| (\w+) 1.0 to 2.0 .* `(.*)` \|", out) == [
        ("left", "left<2.0"),
        ("right", "right<2.0"),
    ]
    journals = {path: path.read_bytes() for path in world.cache_dir.glob("*/journals/*")}
    assert suite(*flags)[1] == out
    assert journals and journals == {path: path.read_bytes() for path in world.cache_dir.glob("*/journals/*")}


def test_a_command_that_runs_no_test_is_said_so(world, suite, bisect):
    world.library()
    world.file("app/conftest.py", "import toylib\nraise KeyError('no setting')\n")
    code, out, _ = suite(*SIDES)
    assert code == 1
    assert out.startswith(
        "Inconclusive: No test passes on the good side. The first failure is KeyError: 'no setting'"
    )
    assert "the command ran no pytest" in suite(*SIDES, cmd="true")[1]
    assert "needs two sides" in suite("--good=1.1.0")[2]


def test_one_test_is_judged_alone_though_the_command_starts_pytest_twice(world, suite, bisect):
    world.library(broken=range(13, 40))
    world.file("app/one/test_a.py", "import toylib\ndef test_x(): toylib.halve(1)\n")
    world.file("app/two/test_a.py", "def test_x(): assert False\n")

    def result(test, version):
        cmd = f"--cmd=export BISECT_TEST={test}; (cd one && python -m pytest); cd two && python -m pytest"
        return json.loads(bisect("try", "--project=app", cmd, f"--on=toylib=={version}", "--json")[1])[
            "probes"
        ][0]["result"]

    assert [result("one/test_a.py::test_x", each) for each in ("1.1.0", "1.2.0")] == ["good", "bad"]
    assert result("one/test_a.py::test_gone", "1.1.0") != "good"


def test_a_secret_that_pytest_has_shortened_is_masked():
    with hiding(Secrets(["API_TOKEN=AbCdEfGh0123456789ijklmnop9876543210zzzz"])):
        assert mask("assert 'AbCdEfGh0123...9876543210zzzz' == 'x'") == "assert '***' == 'x'"
