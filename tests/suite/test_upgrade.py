import json
import threading
from pathlib import Path

import pytest

from support.actions import read_outputs
from support.github import REPOSITORY, GitHub
from support.repos import git
from torchbisect.suite.model import SuiteVerdict, Unexplained
from torchbisect_bot import upgrade
from torchbisect_bot.main import run


def make_pull(github, world, app):
    """The checkout as GitHub merges it: the pull request moves `left`, and a stale event names an older base."""
    for version in ("1.0", "2.0"):
        world.module("left", version, 0, f"def size():\n    return {version}\n")
    world.file(app / "test_left.py", "import left\ndef test_size():\n    assert left.size() == 1\n")
    world.file(app / "requirements.txt", "-r pins.txt\n")
    world.file(app / "docs/requirements.txt", "sphinx\n")
    world.file(app / "requirements/ci.txt", "left==1.0\n")
    git(app, "init", "-q", "-b", "main")
    git(app, "config", "user.name", "test")
    git(app, "config", "user.email", "test@example.invalid")
    git(app, "add", ".")
    git(app, "commit", "-qm", "Begin")
    git(app, "checkout", "-qb", "bump")
    world.file(app / "docs/requirements.txt", "sphinx>7\n")
    world.file(app / "requirements/ci.txt", "left==2.0\n")
    git(app, "commit", "-qam", "Bump")
    head = git(app, "rev-parse", "HEAD").strip()
    git(app, "checkout", "-q", "main")
    git(app, "merge", "-q", "--no-ff", "-m", "Merge", "bump")
    github.open_issue("Bumps left.", author="dependabot[bot]", pull_request={})
    ends = {"base": "0" * 40, "head": head}
    pull = {name: {"sha": sha, "repo": {"full_name": REPOSITORY}} for name, sha in ends.items()}
    return {"action": "opened", "pull_request": pull | {"number": 1, "user": {"login": "dependabot[bot]"}}}


@pytest.fixture
def job(world, monkeypatch):
    with GitHub() as github:
        event = make_pull(github, world, world.folder / "app")
        monkeypatch.chdir(world.folder / "app")

        def start(name="pull_request", **inputs):
            usual = {
                "sandbox": "none",
                "index_url": world.index.url,
                "cache_dir": world.cache_dir,
                "suite": "true",
            }
            inputs = usual | {"cmd": "uv run -m pytest", "arguments": "until=releases"} | inputs
            variables = github.environment((name, event), world.folder / "job")
            variables |= {f"BISECT_BOT_{key.upper()}": str(value) for key, value in inputs.items()}
            return run(variables, threading.Event()), read_outputs(world.folder / "job/output")

        start.github, start.event = github, event
        yield start


def test_one_comment_explains_the_upgrade_and_is_kept_up_to_date(world, job, monkeypatch):
    world.mirror("pytest", "pluggy", "iniconfig", "packaging", "pygments")
    job.github.comment(f"Not the bot's.\n{upgrade.MARK}", "stranger")
    code, outputs = job()
    (comment,) = job.github.said()
    assert (code, outputs["status"]) == (0, "found")
    assert "left 1.0 to 2.0" in comment and "`left<2.0`" in comment
    (cause,) = json.loads(Path(outputs["verdict"]).read_text())["causes"]
    assert Path(cause["report"]).parent == Path(outputs["results-dir"])
    assert '# good_lock = ["left==1.0"]' in Path(cause["spec"]).read_text()
    monkeypatch.setattr(upgrade, "explain_suite", lambda *_: SuiteVerdict(status="not-reproduced", tests=1))
    job()
    assert ([each.partition("\n")[0] for each in job.github.said()], job.github.posts()) == (
        ["### The upgrade breaks none of the 1 test."],
        1,
    )


def test_a_fork_gets_containers_and_no_comment_and_privileged_events_are_refused(world, job, monkeypatch):
    left = Unexplained(tests=("t.py::test[```\n@team]",), failure="Error: @team <img src=x>", why="Unknown.")
    monkeypatch.setattr(upgrade, "explain_suite", lambda *_: SuiteVerdict(tests=1, unexplained=(left,)))
    assert job("pull_request_target")[0] == 2
    job.event["pull_request"]["head"]["repo"] = {"full_name": "someone/fork"}
    assert job()[0] == 2
    assert job(sandbox="docker")[0] == 0
    assert "`Error: @team <img src=x>`" in (world.folder / "job/summary").read_text()
    assert job.github.writes() == []
    assert job(sandbox="docker", bad_lock="requirements.txt")[1]["status"] == "ignored"
