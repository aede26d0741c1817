import threading
from pathlib import Path

import pytest

from support.actions import read_outputs
from support.github import TOKEN
from support.toy import ERROR, REPORT, SCRIPT, report_of
from torchbisect.profiles import Profiles
from torchbisect.verdict import Verdict
from torchbisect_bot.hub import Comment, Issue
from torchbisect_bot.main import run
from torchbisect_bot.thread import read_report


def reactions(github):
    return [each["content"] for each in github.reactions]


@pytest.mark.parametrize("github", [{}, {"prefix": "/api/v3", "login": "a-user"}], indirect=True)
def test_a_command_gets_a_reaction_and_one_answer(github, job):
    github.open_issue(REPORT)
    event = github.comment("/bisect good=1.0 bad=toylib==1.2", "maintainer")
    done = job(event)
    (comment,) = github.said()
    assert job.library.commits[13][:7] in comment.splitlines()[0]
    assert "Read as `/bisect good=1.0.0 bad=toylib==1.2.0`" in comment
    assert reactions(github) == ["eyes"]
    assert " progress comment-" in github.bodies[0]
    # An edit would notify nobody, so the answer is a new comment.
    assert [verb for verb, _ in github.writes()][-2:] == ["POST", "DELETE"]
    assert job(event).outputs["comment-url"] == done.outputs["comment-url"]
    assert github.said() == [comment]


def test_a_code_block_supplies_the_missing_script(github, job):
    github.open_issue(f"It dies on toylib==1.2.0:\n\n```\n{ERROR}\n```")
    job(github.comment("/bisect", "maintainer"))
    assert "Nothing to run. Missing:" in github.said()[0]
    job(github.comment(f"/bisect\n```python\n{SCRIPT}```", "maintainer"))
    assert job.library.commits[13][:7] in github.said()[1].splitlines()[0]


@pytest.mark.parametrize(
    ("spec", "first_line"),
    [("nightly", "Still fails on toylib nightly 9.0.0.dev"), ("1.1", "Passes on toylib 1.1.0.")],
)
def test_try_runs_one_version(github, job, spec, first_line):
    github.open_issue(REPORT)
    job(github.comment(f"/bisect try {spec}", "maintainer"))
    (comment,) = github.said()
    assert first_line in comment.splitlines()[0]
    assert "Every run (1)" in comment


def test_a_dispatch_names_its_issue(github, job):
    github.open_issue(REPORT)
    event = ("workflow_dispatch", {"inputs": {"issue": "1", "arguments": "try latest"}})
    job(event)
    job(event)
    (comment,) = github.said()
    assert "Still fails on toylib 1.4.0" in comment
    assert job(("workflow_dispatch", {"inputs": None})).code == 2
    assert "has no issue 9" in job(event, issue=9).log


@pytest.mark.parametrize(
    ("role", "config", "allowed"),
    [
        ("read", "", False),
        ("triage", "", True),
        ("admin", "", True),
        ("triage", "commands: {role: write}", False),
        ("maintain", "commands: {role: write}", True),
        (("releaser", "write"), "", True),
        (("helper", "read"), "", False),
        (("helper", "read"), "commands: {custom-roles: [helper]}", True),
    ],
)
def test_commands_need_the_role(github, job, role, config, allowed):
    job.configure(config)
    github.roles["someone"] = role
    github.open_issue(REPORT)
    job(github.comment("/bisect help", "someone"))
    (comment,) = github.said()
    assert ("/bisect resume" in comment) == allowed
    assert reactions(github) == ["eyes" if allowed else "confused"]


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("god=1.0", "did you mean `good=1.0`"),
        ("sandbox=none", "cannot be set in a comment"),
        ("bad=7.7.7", "7.7.7"),
        ("good=1.3 bad=1.1 runs=2", "good and bad are not swapped"),
        ("resume", "no run to resume"),
        ("cancel", "No `/bisect` is in progress"),
        ("@everyone", "`@everyone` is not"),
    ],
)
def test_a_command_that_cannot_run_is_still_answered(github, job, line, answer):
    github.open_issue(REPORT)
    assert job(github.comment(f"/bisect {line}", "maintainer")).code == 0
    (comment,) = github.said()
    assert answer in comment.splitlines()[0]


def test_pull_requests_bots_quotes_and_edits_are_ignored(github, job):
    github.roles["other[bot]"] = "admin"
    github.open_issue(REPORT)
    github.open_issue(REPORT, pull_request={})
    name, payload = github.comment("/bisect", "maintainer")
    for event in (
        github.comment("/bisect", "maintainer", number=2),
        github.comment("/bisect", "other[bot]"),
        github.comment("> /bisect", "maintainer"),
        (name, payload | {"action": "edited"}),
    ):
        assert job(event).outputs["status"] == "ignored"
    assert github.requests == []


def test_commands_and_the_bots_comments_are_no_part_of_the_report(github):
    github.open_issue("It fails on torch 2.5.0.")
    script = "```python\nimport torch\nprint(torch.ones(1))\n```"
    github.comment(f"/bisect\n{script}", "reporter")
    github.comment(f"{script}\n<!-- torchbisect v1 answer automatic  -->", "a-user")

    def read():
        comments = [Comment.model_validate(each) for each in github.comments.values()]
        return read_report(Issue.model_validate(github.issues[1]), comments, "a-user", Profiles())

    assert (read().repros, read().fetched) == ((), True)
    github.comment(script, "reporter")
    assert read().repros


def test_a_wrong_configuration_is_named_to_the_one_who_asked(github, job):
    job.configure("limitz: {}")
    assert job(github.open_issue(REPORT)).code == 2
    assert github.said() == []
    assert job(github.comment("/bisect", "maintainer")).code == 2
    assert "line 2: there is no key limitz" in github.said()[0]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"sandbox": "auto"}, "docker or none"),
        ({"time_limit": "soon"}, "time-limit"),
        ({"index_url": "ftp://me:hunter2hunter2@mirror"}, "index-url cannot be 'ftp://***@mirror'"),
        ({"config": "elsewhere.yml"}, "elsewhere.yml is neither"),
    ],
)
def test_a_wrong_input_gets_one_sentence(github, job, inputs, message):
    done = job(github.open_issue(REPORT), **inputs)
    assert (done.code, len(done.log.splitlines())) == (2, 1)
    assert message in done.log


def test_nothing_a_script_prints_reaches_the_runner_or_leaks_the_token(github, job):
    noise = f"\\n::error::x ##[error]y \\x1b[2J @someone {TOKEN}"
    github.open_issue(report_of(f"import toylib\n\nraise KeyError('{noise}')\n"))
    done = job(github.comment("/bisect try latest", "maintainer"))
    files = [path.read_text() for path in Path(done.outputs["results-dir"]).iterdir()]
    assert "::error::x" in done.log
    for text in (done.log, done.summary, *github.bodies):
        assert "##[" not in text
        assert "\x1b" not in text
        assert not any(line.lstrip().startswith("::") for line in text.splitlines())
    assert not any(TOKEN in text for text in (*files, done.summary, *github.bodies))


def test_a_cancel_that_is_handled_after_the_run_has_ended_says_so(github, job):
    github.open_issue(REPORT)
    command = github.comment("/bisect until=releases", "maintainer")
    cancel = github.comment("/bisect cancel", "maintainer")
    job(command)
    job(cancel)
    assert github.said()[-1].startswith("The run has ended")


def test_a_long_thread_is_trimmed_to_what_matters(github, job):
    github.open_issue(report_of(script="", versions=""))
    for number in range(17):
        github.comment("Same here:\n```\n" + "INFO step 1 loss 0.5\n" * 3000 + "```", f"user{number}")
    github.comment(REPORT + "A long story. " * 4600, "reporter")
    done = job(github.comment("/bisect until=releases", "maintainer"))
    (comment,) = github.said()
    assert done.outputs["status"] == "found"
    assert "3 of its 18 comments went unread" in comment
    verdict = Verdict.model_validate_json((Path(done.outputs["verdict"])).read_text())
    assert "went unread" in dict(zip(verdict.note_codes, verdict.notes, strict=True))["comments-unread"]


@pytest.mark.parametrize(
    ("runner", "absolute", "status"),
    [
        ("self-hosted", False, "refused"),
        ("self-hosted", True, "answered"),
        ("github-hosted", False, "answered"),
    ],
)
def test_a_workspace_that_outlives_its_job_grants_no_role(github, job, runner, absolute, status):
    github.open_issue(REPORT)
    environment = job.environment(github.comment("/bisect help", "stranger")) | {"RUNNER_ENVIRONMENT": runner}
    left = job.folder / ".github/bisect.yml"
    left.parent.mkdir()
    left.write_text("commands: {role: read}")
    run(environment | {"BISECT_BOT_CONFIG": str(left) * absolute}, threading.Event())
    assert read_outputs(job.folder / "output")["status"] == status
