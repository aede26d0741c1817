"""The bot asks for what is missing, keeps drafts until a person posts them, and stores no script's secret."""

import io
import itertools
import threading
import zipfile
from pathlib import Path

import pytest

from support import github as hub
from support.actions import read_outputs
from support.toy import REPORT, SCRIPT, report_of, toy_world
from torchbisect.render import markdown
from torchbisect.verdict import Mark, ProbeRecord, Verdict
from torchbisect_bot.hub import Comment
from torchbisect_bot.main import run
from torchbisect_bot.state import own_comments

QUICK = "/bisect until=releases only-range"


class WithArtifacts(hub.GitHub):
    """An artifact's archive lies behind a redirect, as on GitHub."""

    def __init__(self):
        super().__init__()
        self.artifacts, self.archives = [], []
        self._server.RequestHandlerClass = _Handler

    def upload(self, folder, run, head=1):
        with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
            for path in Path(folder).iterdir():
                archive.write(path, path.name)
        origin = {"id": run, "repository_id": 1, "head_repository_id": head}
        self.artifacts.append({"id": len(self.archives), "name": "bisect-draft-1", "workflow_run": origin})
        self.archives.append(data.getvalue())

    def serve(self, verb, path, query, body):
        if path.endswith("/actions/artifacts"):
            return 200, {"artifacts": [each for each in self.artifacts if each["name"] == query["name"]]}
        return super().serve(verb, path, query, body)


class _Handler(hub._Handler):
    def do_GET(self):
        if self.path.endswith("/zip") and hub.TOKEN in self.headers["Authorization"]:
            self.send_response(302)
            self.send_header("Location", f"/storage/{self.path.split('/')[-2]}")
            self.end_headers()
        elif self.path.startswith("/storage/"):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.server.github.archives[int(self.path.rpartition("/")[2])])
        else:
            self.handle_any()


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    with toy_world(tmp_path_factory.mktemp("world")) as world:
        world.library(broken=range(1, 9), releases={"1.1.0": 0, "1.2.0": 1})
        yield world


@pytest.fixture
def github():
    with WithArtifacts() as server:
        server.roles["maintainer"] = "triage"
        server.files[".github/bisect.yml"] = "packages: [toylib]\n"
        yield server


@pytest.fixture
def job(github, library, tmp_path):
    folders = (tmp_path / f"job{number}" for number in itertools.count())

    def handle(event, **more):
        inputs = {"sandbox": "none", "index_url": library.index.url, "cache_dir": library.cache_dir} | more
        given = {f"BISECT_BOT_{name.upper()}": str(value) for name, value in inputs.items()}
        environment = github.environment(event, folder := next(folders))
        (folder / "summary").touch()
        assert run(environment | given, threading.Event()) == 0
        return read_outputs(folder / "output") | {"summary": (folder / "summary").read_text()}

    return handle


def test_the_missing_name_is_asked_for_and_an_edit_starts_a_new_try(github, job):
    job(github.open_issue(report_of("import toylib\n\nprint(toylib.halve(number))\n")))
    (question,) = github.said()
    assert "uses number without a definition" in question and "Edit the issue" in question
    job(github.edit_issue(report_of("import toylib\n\nprint(toylib.halve(open('n.txt').read()))\n")))
    assert (["n.txt" in each for each in github.said()], github.posts()) == ([True], 1)
    job(edit := github.edit_issue(REPORT))
    (answer,) = github.said()
    assert "broke between 1.1.0 and 1.2.0" in answer and "Newest release affected: yes" in answer
    assert job(edit)["status"] == "ignored"


def test_the_expected_value_is_asked_for_and_counts_as_an_edit(github, job):
    script, older = "import toylib\n\nprint(toylib.halve(7))\n", "toylib==1.1.0"
    job(github.open_issue(report_of(script, "The result is wrong: I get `9.25`.", older)))
    assert "**Missing:** the expected value" in github.said()[0]
    job(
        github.edit_issue(
            report_of(script, "The result is wrong: I get `9.25`, and it should be `3.5`.", older)
        )
    )
    assert [each.startswith("### Does not reproduce") for each in github.said()] == [True]


def test_a_model_is_asked_by_the_workflows_inputs_and_by_no_comment(github, job, endpoint):
    endpoint.will_say({"script": SCRIPT})
    incomplete = report_of("import toylib\n\nprint(toylib.halve(number))\n")
    assert job(github.open_issue(incomplete), model="tiny", model_url=endpoint.url)["status"] == "found"
    assert "What the language model changed" in github.said()[0]
    assert (
        job(github.comment(f"/bisect model=tiny model-url={endpoint.url}", "maintainer"))["status"]
        == "refused"
    )


def test_a_draft_is_published_only_by_a_maintainers_post(github, job):
    github.files[".github/bisect.yml"] += "draft: true\nlabels: {regression: regression}\n"
    done = job(github.open_issue(REPORT))
    assert "broke between 1.1.0 and 1.2.0" in done["summary"] and "`/bisect post 77`" in done["summary"]
    asked = job(github.comment(QUICK, "maintainer"))
    github.upload(done["results-dir"], 66, head=2)
    assert job(github.comment("/bisect post", "maintainer"))["status"] == "refused"
    github.upload(done["results-dir"], 77)
    assert job(github.comment("/bisect post", "reporter"))["status"] == "refused"
    github.upload(asked["results-dir"], 78)
    job(github.comment("/bisect post", "maintainer"))
    assert "several drafts" in github.said()[-1]
    assert not any("1.2.0" in each for each in github.bodies) and github.issues[1]["labels"] == []

    job(github.comment("/bisect post 77", "maintainer"))
    assert "broke between 1.1.0 and 1.2.0" in github.said()[-1]
    assert "An automated tool, torchbisect, made this verdict. `maintainer` chose" in github.said()[-1]
    assert github.issues[1]["labels"] == [{"name": "regression"}]
    job(github.comment("/bisect post 77", "maintainer"))
    assert "posted already" in github.said()[-1]


def test_a_pasted_scripts_secrets_are_neither_stored_nor_shown_and_it_still_resumes(github, job):
    secrets = ("hf_" + "a1" * 17, "opensesame-123", "tr0ub4dor-and-3")
    script = (
        f'# /// script\n# [tool.bisect]\n# env = {{ LICENCE = "{secrets[2]}" }}\n# ///\nimport toylib\n\n'
        f'hub, key = "{secrets[0]}", "a_weights_name"\napi_token = "{secrets[1]}"\n'
        "toylib.halve(len(api_token) // 2)\n"
    )
    github.open_issue(REPORT)
    job(command := github.comment(f"{QUICK}\n```python\n{script}```", "maintainer"))
    assert job(github.comment("/bisect resume", "maintainer"))["status"] == "found"
    assert "cannot split 7" in github.said()[-1]
    own = own_comments((Comment(id=1, body=each, user={"login": hub.BOT}) for each in github.bodies), hub.BOT)
    kept = "".join([*github.bodies, *(each.state.model_dump_json() for each in own)])
    assert [each for each in secrets if each in kept] == [] and "a_weights_name" in own[
        -1
    ].state.request.script

    del github.comments[command[1]["comment"]["id"]]
    job(github.comment("/bisect resume", "maintainer"))
    assert "post it again" in github.said()[-1]


@pytest.mark.parametrize(
    ("result", "facts", "said"),
    [
        ("bad", {"reproduced": True}, "yes (torch 2.9.0)"),
        ("good", {"reproduced": True}, "no (torch 2.9.0)"),
        ("good", {}, "not known"),
        ("skip", {"reproduced": True}, "not known"),
        ("bad", {"reproduced": True, "only_a_change": True}, "not known"),
        ("bad", {"probes": [ProbeRecord(packages={}, via="wheel", result="bad", stage="try")]}, "not known"),
    ],
)
def test_every_verdict_says_whether_the_newest_release_is_affected(result, facts, said):
    nightly = Mark(package="torch", version="2.10.0.dev20250101", result="bad", nightly=True)
    verdict = Verdict(
        status="found", newest=(Mark(package="torch", version="2.9.0", result=result), nightly), **facts
    )
    assert f"Newest release affected: {said}." in markdown(verdict).replace("\\", "").replace("`", "")
