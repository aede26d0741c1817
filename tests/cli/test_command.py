import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from support.toy import FAILS, REPORT, SCRIPT, WORKS, report_of
from torchbisect.cli.flags import CACHE, MACHINE, PROBING, SEARCH
from torchbisect.options import Options, flag_of
from torchbisect.verdict import Verdict

BISECT = [sys.executable, "-m", "torchbisect"]


def test_a_metric_that_matches_nothing_is_named_and_replaced_in_the_next_command(world, bisect):
    world.library()
    _, out, _ = bisect("run", "report.md", "--good=1.0.0", "--metric=([0-9.]+) ms")
    assert "it printed no finite number that the pattern matches" in out
    assert out.splitlines()[-1].count("--metric") == 1
    assert out.endswith("--metric=REGEX\n")


def test_a_repo_given_under_another_name_is_pointed_out(world, bisect):
    toy = world.library(broken=range(13, 40))
    assert "--repo names only toylb." in bisect("run", "report.md", f"--repo=toylb={toy.repo.path}")[1]


@pytest.mark.quick
def test_each_format_goes_to_standard_output_and_progress_to_standard_error(world, bisect):
    toy = world.library(broken=range(13, 40))
    code, out, err = bisect("run", "report.md", "--repo", toy.repo_flag, "--json")
    verdict = json.loads(out)
    assert (code, verdict["schema"], verdict["status"]) == (0, 1, "found")
    wanted = {"package": "toylib", "change": "regression", "releases": ["1.1.0", "1.2.0"], "nightlies": None}
    assert (
        verdict["findings"][0].items()
        >= (wanted | {"commit": toy.commits[13], "evidence": "parent", "suspects": []}).items()
    )
    assert (
        verdict["probes"][0].items()
        >= {"packages": {"toylib": "1.2.0"}, "via": "wheel", "result": "bad"}.items()
    )
    assert "toylib 1.1.0" in err
    assert sum(line.startswith(("good ", "bad ", "skip ", "ran ")) for line in err.splitlines()) == len(
        verdict["probes"]
    )
    assert Verdict.model_validate_json(out).to_json() == out.strip()
    assert toy.commits[13][:7] in bisect("run", "report.md", "--repo", toy.repo_flag, "--markdown")[1]

    # Text in a pipe is neither wrapped nor padded.
    lines = bisect("run", "report.md", "--repo", toy.repo_flag)[1].splitlines()
    assert lines[0].endswith(f"at {toy.commits[13][:7]}.")
    assert max(map(len, lines)) > 100
    assert [line for line in lines if line != line.rstrip()] == []


@pytest.mark.engine
def test_the_same_answer_in_containers(world, bisect):
    toy = world.library(broken=range(13, 40))
    verdict = json.loads(
        bisect("run", "report.md", "--repo", toy.repo_flag, "--jobs=2", "--json", sandbox="docker")[1]
    )
    assert (verdict["sandbox"], verdict["findings"][0]["commit"]) == ("docker", toy.commits[13])


def test_a_bare_script_and_a_command_that_names_a_file(world, bisect):
    world.library(broken=range(13, 40))
    world.file("mine.py", SCRIPT)
    for words in (
        ["mine.py"],
        ["report.md", "--cmd", "python mine.py"],
        ["report.md", "--script", "mine.py"],
    ):
        out = bisect(
            "run", *words, "--bad=1.3.0", "--good=1.0.0", "--only-range", "--until=releases", "--json"
        )[1]
        assert json.loads(out)["findings"][0]["releases"] == ["1.1.0", "1.2.0"]


def test_try_shows_the_output(world, bisect):
    world.library(broken=range(13, 40))
    assert "3.5" in bisect("try", "report.md", "--on", "toylib==1.1.0")[1]
    code, out, _ = bisect("try", "report.md", "--on", "latest")
    assert code == 0 and "cannot split 7" in out and "1.4.0" in out


def test_try_does_not_call_output_that_nobody_quoted_a_failure(world, bisect):
    world.library()
    world.file("r.md", report_of("import toylib\nprint(toylib.halve(8))\n", "The results are wrong."))
    verdict = json.loads(bisect("try", "r.md", "--on", "toylib==1.0.0", "--json")[1])
    assert (verdict["status"], verdict["reproduced"]) == ("inconclusive", False)
    assert [mark["result"] for mark in verdict["newest"]] == ["skip"]


def test_extract_needs_no_network_and_an_empty_report_is_nothing_to_run(world, bisect):
    code, out, _ = bisect("extract", "report.md")
    assert code == 0 and "toylib.halve(7)" in out and "ValueError" in out
    assert world.index.requests == []
    world.file("empty.md", "")
    code, out, _ = bisect("run", "empty.md")
    assert code == 1 and "Nothing to run" in out


@pytest.mark.parametrize(
    "words",
    [
        ["run", "absent.md"],
        ["run", "."],
        ["run", "report.md", "--script", "absent.py"],
        ["run", "report.md", "--timeout", "soon"],
        ["run", "report.md", "--until", "dawn"],
        ["run", "report.md", "--jobs", "0"],
        ["run", "report.md", "--match", "("],
        ["run", "report.md", "--match", "a", "--metric", "b"],
        ["run", "report.md", "--with", "x @ http://127.0.0.1/x.whl"],
        ["run", "report.md", "--before", "save.py"],
        ["run", "report.md", "--cmd", "python 'x"],
        ["run", "report.md", "--profile", "report.md"],
        ["run", "report.md", "--python", "3.99"],
        ["run", "report.md", "--bad", "nightly"],
        ["run", "report.md", "--bad", "abcdef12"],
        ["run", "report.md", "--json", "--markdown"],
        ["run", "report.md", "--no-such-flag"],
        ["try", "report.md", "--on", "1.0.0", "1.1.0"],
        ["cache", "--cache-size", "big"],
    ],
    ids=" ".join,
)
def test_bad_input_is_one_sentence_and_status_2(world, bisect, words):
    world.library(broken=range(13, 40))
    code, out, err = bisect(*words)
    assert (code, out) == (2, "")
    assert err.startswith("bisect: ") and err.count("\n") == 1


def test_with_the_engine_down_a_local_file_runs_after_a_notice_unless_docker_was_asked_for(
    world, bisect, monkeypatch
):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{world.folder}/no-engine.sock")
    world.library(broken=range(13, 40))
    code, _, err = bisect("run", "report.md", sandbox="docker")
    assert code == 2 and err.count("\n") == 1
    code, _, err = bisect("try", "report.md", "--on=1.2.0", sandbox="auto")
    assert code == 0 and "runs as a local process" in err


def test_cache_shows_and_clears(world, bisect):
    world.library(broken=range(13, 40))
    bisect("try", "report.md", "--on=1.2.0")
    used = json.loads(bisect("cache", "--cache-dir", world.cache_dir, "--json")[1])["used"]
    cleared = json.loads(bisect("cache", "--cache-dir", world.cache_dir, "--clear", "--json")[1])
    assert (cleared["used"], cleared["freed"]) == (0, used) and used > 0
    assert list(world.cache_dir.glob("v1/journals/*"))


def stored_keys(world):
    """Of the whole entries. A kill can cut a write short, and that probe then runs again."""
    keys = []
    for path in world.cache_dir.glob("v1/journals/*"):
        for line in path.read_bytes().split(b"\n"):
            with suppress(ValueError):
                keys.append(json.loads(line)["key"])
    return keys


def start(world, toy):
    command = [
        *BISECT,
        "run",
        world.file("report.md", REPORT),
        *world.flags(),
        "--repo",
        toy.repo_flag,
        "--json",
    ]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def test_sigterm_and_kill_9_lose_nothing(world):
    toy = world.library(
        core=lambda commit: "import time; time.sleep(0.2)\n" + (FAILS if commit >= 13 else WORKS)
    )
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        goal, process = len(stored_keys(world)) + 2, start(world, toy)
        while len(stored_keys(world)) < goal and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        out = process.communicate()[0]
        assert number == signal.SIGKILL or json.loads(out)["stopped"]
    assert json.loads(start(world, toy).communicate()[0])["findings"][0]["commit"] == toy.commits[13]
    keys = stored_keys(world)
    assert len(keys) == len(set(keys)) > 6


def test_two_runs_share_one_cache(world):
    toy = world.library(broken=range(13, 40))
    processes = [start(world, toy), start(world, toy)]
    assert [json.loads(each.communicate()[0])["findings"][0]["commit"] for each in processes] == [
        toy.commits[13]
    ] * 2


def test_help_and_extract_do_not_import_the_engine(world):
    for words in (["--help"], ["extract", world.file("report.md", REPORT), "--json"]):
        done = subprocess.run(
            [*BISECT, *words],
            capture_output=True,
            text=True,
            env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
        )
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "click" in imported and not imported & {
            "docker",
            "rattler",
            "github",
            "rich",
            "torchbisect.engine",
        }


def test_every_option_has_a_flag():
    flags = {flag for flag, _, _ in (*SEARCH, *PROBING, *MACHINE, *CACHE)}
    assert flags == set(map(flag_of, Options.model_fields))
