"""Runs that are stopped part-way. The script stalls on one commit, so each test knows how far it got."""

import base64
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import docker
import pytest

from support.github import TOKEN
from support.repos import serve
from support.toy import REPORT, report_of
from torchbisect.engine import investigate
from torchbisect.verdict import Verdict
from torchbisect_bot import replies, supervisor
from torchbisect_bot.keys import Request
from torchbisect_bot.progress import LEAST_GAP
from torchbisect_bot.state import State


def stalling(folder):
    """A report that logs each of its runs, and waits at the culprit until the file `go` exists."""
    return report_of(f"""\
        import os, time
        import toylib.counter

        if os.path.isdir({str(folder)!r}):
            print(toylib.counter.COUNT, file=open({str(folder / "runs")!r}, "a"), flush=True)
        while toylib.counter.COUNT == 13 and not os.path.exists({str(folder / "go")!r}):
            time.sleep(0.05)
        print(toylib.halve(7))
        """)


def runs(folder):
    return (folder / "runs").read_text().split() if (folder / "runs").exists() else []


def until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def start(job, event, **inputs):
    command = [sys.executable, "-c", "from torchbisect_bot.main import main; main()"]
    return subprocess.Popen(command, env=os.environ | job.environment(event, **inputs))


def test_sigterm_posts_the_range_and_another_runner_resumes(github, job, tmp_path):
    github.open_issue(stalling(tmp_path))
    with start(job, github.comment("/bisect good=1.0", "maintainer")) as process:
        try:
            until(lambda: "13" in runs(tmp_path))
        finally:
            process.send_signal(signal.SIGTERM)
    (comment,) = github.said()
    assert process.returncode == 0
    assert "broke between 1.1.0 and 1.2.0; stopped" in comment.splitlines()[0]
    assert "```text\n/bisect resume\n```" in comment

    before = runs(tmp_path)
    (tmp_path / "go").touch()
    done = job(github.comment("/bisect resume", "maintainer"), cache_dir=tmp_path / "another-runner")
    assert done.outputs["commit"] == job.library.commits[13]
    assert "Read as `/bisect good=1.0.0`" in github.said()[1]
    # The count of 1.2.0 is also that of a later commit, which the proof runs.
    releases = {"0", "10", "39"}
    assert releases <= set(before)
    assert not releases & set(runs(tmp_path)[len(before) :])


def test_a_killed_job_leaves_its_runs_in_the_progress_comment(github, job, tmp_path):
    job.configure("commands: {progress-every: 0.1s}")
    github.open_issue(stalling(tmp_path))
    with start(job, github.comment("/bisect good=1.0", "maintainer")) as process:
        try:
            until(lambda: "13" in runs(tmp_path))
            polls = len(github.requests)
            until(lambda: len(github.requests) > polls + 3)
            edits = len(github.bodies)
            # Nothing changes while the script stalls, so at most one more edit is to come.
            deadline = time.monotonic() + LEAST_GAP + 1
            until(lambda: len(github.bodies) > edits or time.monotonic() > deadline)
        finally:
            process.kill()
            (tmp_path / "go").touch()
    before = runs(tmp_path)
    job(github.comment("/bisect resume until=releases", "maintainer"), cache_dir=tmp_path / "another-runner")
    assert "broke between 1.1.0 and 1.2.0" in github.said()[-1]
    # Only the release that the first job had not reached, and repeats of the pair that is now the answer.
    assert set(runs(tmp_path)[len(before) :]) == {"10", "19", "30"}


def test_a_crash_keeps_the_finished_runs(github, job, tmp_path, monkeypatch):
    def crashing(*arguments):
        investigate(*arguments)
        raise RuntimeError("at the very end")

    github.open_issue(stalling(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr("torchbisect_bot.investigation.investigate", crashing)
        assert job(github.comment("/bisect until=releases fresh", "maintainer")).code == 1
    before = runs(tmp_path)
    done = job(github.comment("/bisect resume", "maintainer"), cache_dir=tmp_path / "another-runner")
    assert (done.outputs["status"], runs(tmp_path)) == ("found", before)


def test_progress_is_edited_and_only_a_maintainer_cancels(github, job, tmp_path):
    job.configure("commands: {progress-every: 0.1s}")
    github.open_issue(stalling(tmp_path))
    github.comment("/bisect cancel", "maintainer")  # meant for an earlier run
    with ThreadPoolExecutor() as pool:
        running = pool.submit(job, github.comment("/bisect", "maintainer"))
        try:
            until(
                lambda: "13" in runs(tmp_path) and "Still bisecting; toylib broke between" in github.said()[0]
            )
            github.comment("/bisect cancel", "stranger")
            until(lambda: any("/stranger/" in path for _, path in github.requests))
            polls = len(github.requests)
            until(lambda: len(github.requests) > polls + 3)
            assert not running.done()
        finally:
            github.comment("/bisect cancel", "maintainer")
    (comment,) = github.said()
    assert "`/bisect cancel` stopped the run" in comment
    assert running.result().outputs["stopped"] == "true"


@pytest.mark.parametrize("asked", [True, False], ids=["command", "new issue"])
def test_what_is_known_is_said_at_once_and_not_at_the_next_regular_edit(
    github, job, tmp_path, monkeypatch, asked
):
    monkeypatch.setattr("torchbisect_bot.progress.LEAST_GAP", 0.1)
    job.configure("commands: {progress-every: 1h}")
    event = github.open_issue(stalling(tmp_path))
    known = (
        "### Reproduces on toylib 1.2.0; still fails on the newest release (1.4.0) and the newest nightly "
        "(9.0.0.dev20240209). Still bisecting; toylib broke between 1.1.0 and 1.2.0."
    )
    with ThreadPoolExecutor() as pool:
        running = pool.submit(job, github.comment("/bisect", "maintainer") if asked else event)
        try:
            until(lambda: running.done() or any(each.startswith(known) for each in github.said()))
            assert not running.done()
        finally:
            (tmp_path / "go").touch()
    (comment,) = github.said()
    assert job.library.commits[13][:7] in comment.splitlines()[0] and "Still bisecting" not in comment
    # A new comment notifies. Those who only watch the repository get one, and who asked also gets the answer.
    assert github.posts() == 1 + asked


def test_a_new_issues_run_takes_up_the_comment_of_a_killed_one_and_removes_it_on_a_crash(
    github, job, monkeypatch
):
    event = github.open_issue(REPORT)
    left = replies.note("progress", "automatic", "Still bisecting.", State(request=Request()))
    github.comment(left, github.login)
    with monkeypatch.context() as patch:
        patch.setattr("torchbisect_bot.investigation.investigate", lambda *_: 1 / 0)
        assert (job(event).code, github.said()) == (1, [])
    github.comment(left, github.login)
    assert job(event).outputs["commit"] == job.library.commits[13]
    assert len(github.said()) == 1


def test_the_time_limit_ends_a_run_with_a_comment(github, job):
    github.open_issue(report_of("import time, toylib\n\ntime.sleep(500)\ntoylib.halve(7)\n"))
    assert job(github.comment("/bisect", "maintainer"), time_limit="1s").outputs["stopped"] == "true"
    (comment,) = github.said()
    assert "/bisect resume" in comment


def test_an_engine_that_is_slow_to_stop_does_not_cost_the_answer(monkeypatch):
    monkeypatch.setattr(supervisor, "SIGNAL_GRACE", 0.05)
    signalled, release = threading.Event(), threading.Event()

    def stuck(control):
        control.on_progress(Verdict(status="inconclusive", reproduced=True))
        control.on_entry("new")
        signalled.set()
        release.wait()

    outcome = supervisor.Supervisor(signalled, float("inf"), ["saved"]).run(stuck, lambda: None, 60)
    release.set()
    assert (outcome.verdict.reproduced, outcome.entries) == (True, ("saved", "new"))
    assert "cancelled" in outcome.verdict.stopped


def test_git_fetches_with_the_token_and_no_program_inherits_it(github, job, tmp_path, monkeypatch):
    wrapper = tmp_path / "git"
    wrapper.write_text(f'#!/bin/sh\nenv >> {tmp_path}/git-saw\nexec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    script = f"import os, toylib\n\nprint(os.environ, file=open('{tmp_path}/seen', 'a'))\ntoylib.halve(7)\n"
    event = github.open_issue(report_of(script))
    with serve(job.library.repo) as server:
        github.origin = server.origin
        assert start(job, event, repos=f"toylib={server.url}").wait() == 0
    assert job.library.commits[13][:7] in github.said()[0].splitlines()[0]
    encoded = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
    assert set(server.authorizations) == {f"Basic {encoded}"}
    assert TOKEN not in (tmp_path / "git-saw").read_text()
    files = [*job.folder.rglob("*"), *job.world.cache_dir.rglob("config")]
    written = (tmp_path / "seen").read_text() + "".join(path.read_text() for path in files if path.is_file())
    assert TOKEN not in written and encoded not in written


@pytest.mark.engine
@pytest.mark.real
def test_a_cancelled_job_leaves_no_container(github, job, tmp_path):
    client = docker.from_env()

    def containers():
        listed = client.api.containers(all=True)
        return [each for each in listed if str(tmp_path) in str(each["Mounts"])]

    github.open_issue(report_of("import time, toylib\n\ntime.sleep(500)\ntoylib.halve(7)\n"))
    event = github.comment("/bisect", "maintainer")
    with start(job, event, sandbox="docker", cache_dir=tmp_path / "cache") as process:
        try:
            until(lambda: any(each["State"] == "running" for each in containers()))
        finally:
            process.send_signal(signal.SIGINT)
    assert containers() == []
    (comment,) = github.said()
    assert "The job was cancelled" in comment
