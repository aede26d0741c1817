import threading
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from support.toy import REPORT
from torchbisect_bot.hub import Hub
from torchbisect_bot.settings import read_settings


@pytest.fixture
def ask(github):
    github.open_issue(REPORT)
    return github.comment("/bisect help", "maintainer")


@pytest.mark.parametrize("status", [502, 0], ids=["5xx", "dropped"])
@pytest.mark.parametrize("got_through", [False, True])
def test_a_failed_post_ends_in_exactly_one_comment(github, job, ask, status, got_through):
    github.fail("POST", r"/\d+/comments$", status, times=2, after=got_through)
    assert job(ask).code == 0
    assert len(github.bodies) == 1


def test_reads_are_retried_with_backoff(github, job, ask, waits):
    github.fail("GET", "/permission", 503, times=3)
    job(ask)
    assert (waits, len(github.said())) == ([1, 2, 4], 1)


@pytest.mark.parametrize(
    ("status", "message", "headers", "wait"),
    [
        (429, "Slow down", {"retry-after": 7}, 7),
        (403, "You have exceeded a secondary rate limit", {}, 60),
        (403, "API rate limit exceeded", {"x-ratelimit-remaining": 0}, 300),
    ],
)
def test_a_rate_limit_is_waited_out(github, job, ask, waits, status, message, headers, wait):
    headers = headers | {"x-ratelimit-reset": int(time.time()) + 300}
    github.fail("POST", "/comments$", status, message=message, headers=headers)
    job(ask)
    assert waits == [pytest.approx(wait, rel=0.1)]
    assert len(github.said()) == 1


def failure_of(done):
    assert done.code == 1
    assert "Traceback" not in done.log
    (line,) = [line for line in done.log.splitlines() if line.startswith("::error::")]
    return line


def test_a_long_rate_limit_says_when_to_come_back(github, job, ask, waits):
    github.fail("GET", "/issues/1$", 403, headers={"retry-after": 3000})
    assert "again in 50 minutes" in failure_of(job(ask))
    assert waits == []


def test_a_lasting_outage_keeps_the_verdict(github, job):
    github.fail("POST", "/comments$", 500, times=99)
    done = job(github.open_issue(REPORT))
    assert "500" in failure_of(done)
    assert job.library.commits[13] in Path(done.outputs["verdict"]).read_text()


def test_a_locked_issue_fails_before_anything_runs(github, job):
    github.open_issue(REPORT, locked=True)
    done = job(github.comment("/bisect", "maintainer"))
    assert "is locked" in failure_of(done)
    assert done.outputs["verdict"] == ""


def test_a_deleted_issue_is_no_failure(github, job, ask):
    github.deleted.add(1)
    done = job(ask)
    assert (done.code, github.writes()) == (0, [])
    assert "deleted" in done.log


def test_a_weak_token_is_told_what_it_lacks(github, job, ask):
    github.read_only = True
    assert "issues: write" in failure_of(job(ask))


def test_an_unknown_role_runs_nothing(github, job, ask):
    github.fail("GET", "/permission", 403, message="Must have push access to view collaborator permission.")
    assert "push access" in failure_of(job(ask))
    (comment,) = github.said()
    assert "push access" in comment


@pytest.mark.parametrize(
    ("failing", "inputs", "words"),
    [
        ("/contents/", {}, "with 500"),
        ("/comments$", {}, "with 500"),
        (None, {"index_url": "ftp://me:hunter2hunter2@mirror"}, "index-url cannot be"),
    ],
)
def test_a_command_is_told_of_a_failure_and_a_rerun_answers_it(github, job, ask, failing, inputs, words):
    if failing:
        github.fail("GET", failing, 500, times=99)
    assert job(ask, **inputs).code
    (comment,) = github.said()
    assert words in comment
    assert "hunter2" not in comment
    github.failures.clear()
    job(ask)
    (comment,) = github.said()
    assert "`/bisect resume`" in comment


@pytest.mark.parametrize("part", ["handlers.read_report", "replies.verdict_comment"])
def test_a_crash_outside_the_engine_is_answered(github, job, monkeypatch, part):
    monkeypatch.setattr(f"torchbisect_bot.{part}", lambda *_: 1 / 0)
    github.open_issue("No script.")
    assert job(github.comment("/bisect", "maintainer")).code == 1
    (comment,) = github.said()
    assert "The bot failed" in comment


def test_its_answer_is_found_on_a_later_page(github, job, ask):
    for _ in range(205):
        github.comment("Me too.", "someone")
    job(ask)
    job(ask)
    assert len(github.bodies) == 1


def test_issues_are_listed_past_the_last_numbered_page(github, job, ask):
    for _ in range(1100):
        github.open_issue("Me too.")
    hub = Hub(read_settings(job.environment(ask)), 1, threading.Event())
    assert [each.number for each in hub.issues(datetime(2020, 1, 1, tzinfo=UTC))] == list(range(1101, 0, -1))


def test_a_rerun_removes_a_progress_comment_that_was_left(github, job):
    github.open_issue("No script.")
    event = github.comment("/bisect", "maintainer")
    github.fail("DELETE", "/comments/", 500, times=7)
    assert (job(event).code, len(github.said())) == (0, 2)
    job(event)
    (comment,) = github.said()
    assert "Nothing to run" in comment


def test_of_two_answers_from_racing_jobs_the_first_stays(github, job, ask):
    job(ask)
    (first,) = github.said()
    github.comment(f"Second. {first}", github.login)
    job(ask)
    assert github.said() == [first]


def test_with_no_engine_the_bot_says_so_and_does_not_fall_back(github, job, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
    github.open_issue(REPORT)
    done = job(github.comment("/bisect", "maintainer"), sandbox="")
    (comment,) = github.said()
    assert "engine" in comment.splitlines()[0]
    assert done.outputs["verdict"] == ""
