"""What a command or a workflow gives as a secret is not repeated, in the open or in the hidden state."""

import pytest

from support.github import TOKEN
from support.toy import report_of
from torchbisect_bot.hub import Comment
from torchbisect_bot.state import own_comments

SECRET = "hunter2hunter2"
NEEDS_IT = report_of(
    "import os, toylib\n\nprint(os.environ['LICENCE'])\nassert len(os.environ['LICENCE']) == 14\ntoylib.halve(7)\n"
)


def everything_written(github, job, done):
    states = own_comments(map(Comment.model_validate, github.comments.values()), github.login)
    files = [
        path.read_text() for path in job.folder.rglob("*") if path.is_file() and path.name != "event.json"
    ]
    return "\n".join([done.log, *files, *github.bodies, *(repr(each.state) for each in states)])


def test_a_variable_is_not_repeated_and_resume_takes_it_from_the_command(github, job):
    github.open_issue(NEEDS_IT)
    event = github.comment(f"/bisect until=releases env=LICENCE={SECRET} env=OMP_NUM_THREADS=1", "maintainer")
    done = job(event)
    assert "env=LICENCE=*** env=OMP_NUM_THREADS=1" in github.said()[0]
    assert done.outputs["status"] == "found"
    assert SECRET not in everything_written(github, job, done)

    github.comment("/bisect env=LICENCE=forged-by-a-stranger", "stranger")
    done = job(github.comment("/bisect resume", "maintainer"))
    assert done.outputs["status"] == "found"
    assert SECRET not in everything_written(github, job, done)

    del github.comments[event[1]["comment"]["id"]]
    assert job(github.comment("/bisect resume", "maintainer")).outputs["status"] == "refused"
    assert "LICENCE" in github.said()[-1]
    assert (
        job(github.comment(f"/bisect resume env=LICENCE={SECRET}", "maintainer")).outputs["status"] == "found"
    )


@pytest.mark.parametrize(
    "arguments",
    [
        f"LICENCE={SECRET}",
        f"envs=LICENCE={SECRET}",
        f"env={SECRET}",
        f"--env licence={SECRET} nonsense",
        f"try https://me:{SECRET}@mirror.invalid/a.whl",
        f"with='other @ https://me:{SECRET}@mirror.invalid/other-1-py3-none-any.whl'",
        f"cmd='python check.py --password {SECRET}'",
    ],
)
def test_a_reply_to_a_dispatch_quotes_no_secret(github, job, arguments):
    github.open_issue("No script.")
    done = job(("workflow_dispatch", {"inputs": {"issue": "1", "arguments": arguments}}))
    assert github.said()
    assert SECRET not in everything_written(github, job, done)


def test_a_crash_logs_no_secret(github, job, monkeypatch):
    def crashing(_, options, *rest):
        raise RuntimeError(f"{options.env} and {TOKEN}")

    monkeypatch.setattr("torchbisect_bot.investigation.investigate", crashing)
    github.open_issue(NEEDS_IT)
    for command in (f"/bisect env=LICENCE={SECRET}", "/bisect resume"):
        done = job(github.comment(command, "maintainer"))
        assert "RuntimeError" in done.log and TOKEN not in done.log
        assert SECRET not in everything_written(github, job, done)
