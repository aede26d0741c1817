import json
import os
import time
from itertools import groupby

import pytest

from support.github import REPOSITORY, TOKEN, GitHub
from support.toy import FAILS, REPORT, WORKS, report_of
from torchbisect.core.errors import Fault
from torchbisect.engine import Control
from torchbisect.report import read_text
from torchbisect.sweep import sweep

STILL = report_of(
    "import toylib\nprint([][toylib.__name__.count('z')])\n", "```\nIndexError: list index out of range\n```"
)


def states(out):
    return {row["source"].rpartition("/")[2]: row["state"] for row in map(json.loads, out.splitlines())}


def test_each_report_gets_its_state_whatever_the_others_do_and_a_second_sweep_runs_nothing(world, bisect):
    toy = world.library(core=lambda commit: FAILS if 13 <= commit < 25 else WORKS)
    for name, text in {
        "fixed.md": REPORT,
        "still.md": STILL,
        "passes.md": report_of(versions="toylib==1.0.0"),
        "words.md": "# It is slow\n\nPlease help.\n",
        "unknown.md": report_of("import absentlib\nabsentlib.go()\n", versions="absentlib==1.0"),
        "huge.md": "x" * 2_000_000,
        "picture.png": "",
    }.items():
        world.file(f"backlog/{name}", text)
    code, out, err = bisect("sweep", "backlog", f"--repo={toy.repo_flag}", "--json", "--jobs=2")
    assert (code, states(out)) == (
        0,
        {
            "fixed.md": "fixed",
            "still.md": "still-fails",
            "passes.md": "not-reproduced",
            "words.md": "no-repro",
            "unknown.md": "inconclusive",
            "huge.md": "inconclusive",
        },
    )
    assert f"Fixed in toylib 1.3.0 by {toy.commits[25][:7]}." in err
    assert "were not taken for reports: 1" in err
    journals = {path: path.read_bytes() for path in world.cache_dir.glob("v1/journals/*")}
    assert (
        "| `backlog/fixed.md` | fixed |"
        in bisect("sweep", "backlog", f"--repo={toy.repo_flag}", "--markdown")[1]
    )
    assert {path: path.read_bytes() for path in world.cache_dir.glob("v1/journals/*")} == journals


def test_the_runs_of_one_version_come_together(world):
    world.library(broken=range(40))
    versions, order = ("1.0.0", "1.1.0", "1.0.0", "1.2.0", "1.1.0", "1.0.0"), []
    texts = [
        report_of(f"import toylib\nname = {at}\ntoylib.halve(7)\n", versions=f"toylib=={each}")
        for at, each in enumerate(versions)
    ]
    reports = {str(at): read_text(text) for at, text in enumerate(texts)}
    rows = sweep(
        reports,
        world.options(),
        Control(),
        lambda _: None,
        on_batch=lambda each, _: order.append(each.version("toylib")),
    )
    assert {row.state for row in rows} == {"still-fails"}
    assert [version for version, _ in groupby(order)] == ["1.0.0", "1.1.0", "1.2.0", "1.4.0"]


def test_a_report_that_searches_for_its_failure_does_not_hold_up_the_others(world):
    world.library(broken=range(13, 40), releases={f"1.{each}.0": 4 * each for each in range(10)})
    searching = report_of("import toylib\ntoylib.__name__.upper()\n", versions="")
    reports, done = (
        {"searching": read_text(searching), "named": read_text(report_of(versions="toylib==1.5.0"))},
        [],
    )
    sweep(reports, world.options(), Control(), lambda row: done.append((row.source, row.state)))
    assert done == [("named", "still-fails"), ("searching", "not-reproduced")]


def test_a_failed_download_and_a_spent_allowance_cost_only_their_own_reports(world, bisect):
    world.library(broken=range(40))
    world.module("extra", "1.0", 0)
    world.index.fail(r"extra-1\.0.*\.whl$", "error", times=1000)
    world.file("backlog/a.md", report_of("import extra, toylib\ntoylib.halve(7)\n"))
    world.file("backlog/b.md", REPORT)
    world.file("backlog/c.md", report_of("import time, toylib\ntime.sleep(999)\ntoylib.halve(7)\n"))
    _, out, _ = bisect("sweep", "backlog", "--json", "--each=2s")
    assert states(out) == {"a.md": "inconclusive", "b.md": "still-fails", "c.md": "inconclusive"}


def test_a_newest_release_that_cannot_be_judged_is_named_whatever_the_file_is_called(world, bisect):
    world.library(core=lambda commit: "" if commit > 30 else FAILS)
    world.file(os.fsdecode(b"backlog/caf\xe9.md"), REPORT)
    _, out, err = bisect("sweep", "backlog", "--json")
    assert states(out) == {"caf\\xe9.md": "inconclusive"}
    assert "Reproduced on toylib 1.2.0. toylib 1.4.0 could not be tested" in err


@pytest.fixture
def github(monkeypatch):
    with GitHub() as server:
        monkeypatch.setenv("GITHUB_API_URL", server.url)
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        yield server


def test_on_github_nothing_is_written_unless_asked_and_then_once_under_the_cap(world, bisect, github):
    world.library(broken=range(13, 25))
    for body in (REPORT, REPORT, STILL):
        github.open_issue(body, labels=["bug"])
    github.open_issue(REPORT)
    github.open_issue(REPORT, labels=["bug"], state="closed")
    github.open_issue(
        REPORT, labels=["bug"], html_url=f"{github.origin}/{REPOSITORY}/pull/6", pull_request={}
    )

    def swept(*flags):
        out = bisect("sweep", REPOSITORY, "--label=bug", "--until=releases", "--json", *flags)[1]
        assert {name[-1]: state for name, state in states(out).items()} == {
            "1": "fixed",
            "2": "fixed",
            "3": "still-fails",
        }
        return [len(github.said(number)) for number in (1, 2, 3)]

    assert (swept(), github.writes()) == ([0, 0, 0], [])
    assert swept("--comment=1") == [0, 1, 0]
    assert swept("--comment=5") == swept("--comment=5") == [1, 1, 0]
    assert github.said(1)[0].startswith("### Fixed in toylib 1.3.0.")


@pytest.fixture
def waits(monkeypatch):
    """The pauses between requests, recorded and not slept."""
    recorded = []
    monkeypatch.setattr("torchbisect.report.sources.github.sleep", recorded.append)
    return recorded


def test_an_issue_costs_a_request_only_if_it_has_comments_and_limits_are_waited_out(bisect, github, waits):
    for _ in range(3):
        github.open_issue("It is slow.")
    github.comment("Here too.", "someone", number=2)
    github.fail("GET", "/issues$", 502)
    github.fail("GET", "/comments$", 429, headers={"retry-after": 90})
    code, out, err = bisect("sweep", REPOSITORY, "--json")
    assert (code, list(states(out).values()), waits) == (0, ["no-repro"] * 3, [1, 90])
    assert "waiting 90 s" in err
    asked = [path.removeprefix(f"/repos/{REPOSITORY}") for _, path in github.requests]
    assert asked == ["/issues"] * 2 + ["/issues/2/comments"] * 2


def test_a_sweep_that_the_rate_limit_cuts_short_stops_asking_and_exits_1(bisect, github, waits):
    for number in (1, 2, 3):
        github.open_issue("It is slow.")
        if number > 1:
            github.comment("Here too.", "someone", number=number)
    spent = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 3000}
    github.fail("GET", "/comments$", 403, times=99, message="API rate limit exceeded", headers=spent)
    code, out, err = bisect("sweep", REPOSITORY, "--json")
    assert (code, waits, len(github.requests)) == (1, [], 2)
    assert states(out) == {"repo#3": "inconclusive", "repo#2": "inconclusive", "repo#1": "no-repro"}
    assert "rate limit" in err and "50 minutes" in err


def test_the_row_of_a_report_that_failed_repeats_no_secret(world):
    reports = {"a": Fault("The index refused hunter2hunter2.")}
    (row,) = sweep(reports, world.options(env=["LICENCE=hunter2hunter2"]), Control(), lambda _: None)
    assert row.verdict.reason == row.verdict.stopped == "The index refused ***."
