import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from support.github import stamp
from support.toy import ERROR, REPORT, SCRIPT, report_of
from torchbisect.sandbox.machine import this_machine

NO_SCRIPT = f"It dies with `{ERROR}` on toylib==1.2.0."
# These end at once, which is all that the tests of caps need.
NEEDS_MPS = report_of("import torch\n\ntorch.ones(1, device='mps')\n", versions="torch==2.5.0")
NEEDS_CUDA = report_of("import torch\n\ntorch.ones(1).cuda()\n", versions="torch==2.5.0")
without_gpu = pytest.mark.skipif(bool(this_machine().gpus), reason="this machine has a GPU")


def test_a_new_issue_ends_in_one_correct_comment(github, job):
    event = github.open_issue(REPORT)
    done = job(event)
    (comment,) = github.said()
    culprit = job.library.commits[13]
    assert "Still fails on toylib 1.4.0" in comment.splitlines()[0]
    assert f"broke between 1.1.0 and 1.2.0, at `{culprit[:7]}`" in comment.splitlines()[0]
    assert "@" not in re.sub(r"(?s)```diff.*?```", "", comment)
    assert github.posts() == 1
    assert (done.code, done.outputs["status"], done.outputs["commit"]) == (0, "found", culprit)
    assert json.loads(Path(done.outputs["verdict"]).read_text())["findings"][0]["commit"] == culprit
    assert ERROR in Path(done.outputs["results-dir"], "runs.log").read_text()
    assert culprit[:7] in done.summary
    assert not [request for request in github.writes() if "labels" in request[1]]

    assert job(event).outputs["status"] == "ignored"
    assert job(github.add_label("bisect", "maintainer")).outputs["status"] == "ignored"
    assert job(github.edit_issue(REPORT.replace("(7)", "(7.0)"))).outputs["status"] == "ignored"
    assert github.said() == [comment]


def test_a_pasted_marker_does_not_silence_the_bot(github, job):
    event = github.open_issue(REPORT)
    github.comment("<!-- torchbisect v1 answer automatic AAAA -->", "stranger")
    job(event)
    assert len(github.said()) == 1


def test_an_edit_that_adds_the_script_starts_the_run(github, job):
    job.configure(
        "labels: {needs-repro: needs repro, regression: regression, fixed: done}\nnotify: [org/team]"
    )
    assert job(github.open_issue(NO_SCRIPT)).outputs["status"] == "no-repro"
    assert job(github.edit_issue(NO_SCRIPT + " Please help.")).outputs["status"] == "ignored"
    assert github.said() == github.reactions == []
    assert github.issues[1]["labels"] == [{"name": "needs repro"}]
    job(github.edit_issue(REPORT))
    (comment,) = github.said()
    assert "cc @org/team" in comment
    assert github.issues[1]["labels"] == [{"name": "regression"}]


@pytest.mark.parametrize(
    "body",
    [
        None,
        report_of("import toylib\n\nprint(toylib.nothing_like_it)\n"),
        report_of(versions="toylib==1.1.0", outcome="Could it also do thirds?"),
        report_of(f"import leftpad\n{SCRIPT}"),
    ],
    ids=["empty", "another failure", "no complaint", "package not allowed"],
)
def test_with_nothing_learnt_the_bot_is_silent(github, job, body):
    assert job(github.open_issue(body, title="Thirds")).code == 0
    assert github.bodies == []


def test_a_report_that_does_not_reproduce_is_told_so(github, job):
    job(github.open_issue(report_of("import toylib\n\nprint(toylib.halve)\n")))
    (comment,) = github.said()
    assert "Does not reproduce on toylib 1.2.0" in comment.splitlines()[0]


@pytest.mark.parametrize(
    ("config", "issue"),
    [
        ("triggers: {opened: false}", {}),
        ("automatic: {skip-labels: [question]}", {"labels": ["question"]}),
        ("", {"author": "other[bot]"}),
        ("", {"locked": True}),
        ("", {"state": "closed"}),
    ],
)
def test_issues_that_start_nothing(github, job, config, issue):
    job.configure(config)
    assert job(github.open_issue(REPORT, **issue)).outputs["status"] == "ignored"
    assert github.writes() == []


def test_a_label_counts_from_someone_who_may_command(github, job):
    github.open_issue(NO_SCRIPT)
    for event in (github.add_label("bug", "maintainer"), github.add_label("bisect", "reporter")):
        assert job(event).outputs["status"] == "ignored"
    event = github.add_label("bisect", "maintainer")
    job(event)
    job(event)
    (comment,) = github.said()
    assert "Nothing to run" in comment


def test_silent_runs_count_toward_the_caps_for_a_day(github, job):
    job.configure("automatic: {per-day: 3, per-author: 2}")

    def runs(author):
        return job(github.open_issue(NEEDS_MPS, author=author)).outputs["status"] != "ignored"

    assert [runs(author) for author in "aaabc"] == [True, True, False, True, False]
    assert len(github.reactions) == 3
    github.reactions[0]["created_at"] = stamp(datetime.now(UTC) - timedelta(hours=25))
    github.reactions[1]["user"]["login"] = "passer-by"
    assert [runs(author) for author in "aac"] == [True, True, False]


def test_editing_again_and_again_buys_one_more_run(github, job):
    job(github.open_issue(NEEDS_MPS))
    edits = [job(github.edit_issue(NEEDS_MPS.replace("(1,", f"({size},"))) for size in (2, 3)]
    assert [done.outputs["status"] for done in edits] == ["inconclusive", "ignored"]


@without_gpu
def test_a_cuda_report_sets_the_output_and_a_command_is_told(github, job):
    done = job(github.open_issue(NEEDS_CUDA))
    assert (done.outputs["needs-gpu"], github.said()) == ("true", [])
    assert "needs a CUDA GPU" in done.summary
    job(github.comment("/bisect", "maintainer"))
    (comment,) = github.said()
    assert "needs a CUDA GPU" in comment
    assert "/bisect device=cpu" in comment


@without_gpu
def test_a_hand_over_leaves_the_one_answer_to_the_second_job(github, job):
    github.open_issue(NEEDS_CUDA)
    event = github.comment("/bisect", "maintainer")
    assert job(event, hand_over="true").outputs["needs-gpu"] == "true"
    (waiting,) = github.said()
    assert "waiting for a runner" in waiting
    job(event)
    (comment,) = github.said()
    assert " answer comment-" in comment.splitlines()[-1]
