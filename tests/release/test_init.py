import json
import re
import subprocess

import pytest
import yaml

from support.actions import PUBLISHED, ROOT, tool
from support.repos import Repo, git
from torchbisect.cli import main
from torchbisect_bot.config import Config, parse_config

NAMES = sorted(path.stem for path in ROOT.glob("examples/workflows/*.yml"))
COMMIT = "2b" * 20


@pytest.fixture
def project(tmp_path, monkeypatch):
    git(tmp_path, "init", "--quiet", "project")
    git(tmp_path / "project", "remote", "add", "origin", "git@code.example:team/project.git")
    (tmp_path / "project/docs").mkdir()
    monkeypatch.chdir(tmp_path / "project/docs")
    return tmp_path / "project"


@pytest.fixture
def init(project, capsys):
    return lambda *words: (main(["init", *words]), *capsys.readouterr())


@pytest.fixture
def installed_from(tmp_path, monkeypatch):
    """Puts an installer's record of this package ahead of the real one."""
    record = tmp_path / "site/torchbisect-1.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Name: torchbisect\nVersion: 1\n")
    monkeypatch.syspath_prepend(record.parent)
    return lambda origin: origin and (record / "direct_url.json").write_text(json.dumps(origin))


@pytest.fixture
def workflows(init, project):
    """Each one as it is written for a project that has no profile, and this repository's own."""
    (project / "pyproject.toml").write_text('[project]\nname = "My_Lib"\n')
    for name in NAMES:
        (project / f"{name}.yml").write_text(init(name, "--print", "--action", PUBLISHED)[1])
    return [*project.glob("*.yml"), *ROOT.glob(".github/workflows/*.yml")]


def test_it_writes_the_defaults_at_the_top_of_the_checkout_with_the_least_permissions(init, project):
    code, out, _ = init("--action", PUBLISHED)
    assert code == 0 and out.count("Wrote .github/") == 2 and "safer" not in out
    workflow = yaml.safe_load((project / ".github/workflows/bisect.yml").read_text())
    (job,) = workflow["jobs"].values()
    assert (workflow["permissions"], job["permissions"]) == ({}, {"contents": "read", "issues": "write"})
    assert job["steps"][0] == {"id": "bisect", "uses": PUBLISHED}
    text = (project / ".github/bisect.yml").read_bytes()
    uncommented = re.sub(rb"(?m)^# (?= |\w+:$)", b"", text)
    assert b"\n  per-day" in uncommented and parse_config(text) == parse_config(uncommented) == Config()
    assert init("--action", PUBLISHED)[0] == 0


def test_a_project_with_no_profile_gets_its_package_and_its_history_named(init, project):
    (project / "setup.cfg").write_text("[metadata]\nname = My_Lib\n")
    code, out, _ = init("bisect-gpu", "--action", "https://github.com/tools/torchbisect.git@v1.0")
    assert code == 0 and "runs tools/torchbisect@v1.0" in out and "safer" in out
    assert parse_config((project / ".github/bisect.yml").read_bytes()).packages[:2] == ("my-lib", "torch")
    jobs = yaml.safe_load((project / ".github/workflows/bisect.yml").read_text())["jobs"].values()
    inputs = [step["with"] for job in jobs for step in job["steps"] if step.get("id") == "bisect"]
    assert [set(each) for each in inputs] == [{"repos", "hand-over"}, {"repos", "cache-size"}]
    assert inputs[0]["repos"] == "my-lib=${{ github.server_url }}/${{ github.repository }}"


def test_draft_mode_is_switched_on_or_else_the_user_is_told(init, project):
    assert "draft: true" not in init("draft", "--action", PUBLISHED)[1]
    assert parse_config((project / ".github/bisect.yml").read_bytes()).draft
    assert "actions: read" in (project / ".github/workflows/bisect.yml").read_text()
    (project / ".github/bisect.yml").write_text("version: 1\n")
    assert "Unless that file has `draft: true`" in init("draft", "--action", PUBLISHED)[1]


@pytest.mark.parametrize(
    ("name", "code"), [("workflows/bisect.yml", 1), ("workflows/bisect.yaml", 1), ("bisect.yml", 0)]
)
def test_nothing_is_overwritten(init, project, name, code):
    (project / ".github/workflows").mkdir(parents=True)
    (project / ".github" / name).write_bytes(b"mine: \xff\n")
    found, out, _ = init("--action", PUBLISHED)
    assert (found, (project / ".github" / name).read_bytes()) == (code, b"mine: \xff\n")
    assert f"Kept .github/{name}" in out and len(list(project.glob(".github/**/*.y*ml"))) == 2 - code


@pytest.mark.parametrize(
    ("lock", "install", "test"),
    [
        ("uv.lock", "pipx install uv\n", "uv run --locked pytest"),
        ("poetry.lock", "poetry install", "poetry run pytest"),
        ("pdm.lock", "pdm sync", "pdm run pytest"),
        ("pylock.toml", "-r pylock.toml", "uv run --no-project pytest"),
        ("requirements.txt", "-r requirements.txt", "uv run --no-project pytest"),
    ],
)
def test_upgrades_are_tested_with_the_projects_own_lock(init, project, lock, install, test):
    (project / lock).touch()
    workflow = yaml.safe_load(init("upgrades", "--print", "--action", PUBLISHED)[1])
    assert workflow["env"]["TEST"] == test and install in workflow["jobs"]["test"]["steps"][-1]["run"]


def test_no_workflow_keeps_a_placeholder(workflows):
    for path in workflows[: len(NAMES)]:
        assert PUBLISHED in path.read_text() and not re.search("OWNER|@main|bisect init", path.read_text())


def test_actionlint_passes(workflows):
    done = subprocess.run([tool("actionlint"), *workflows], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_zizmor_passes(workflows):
    command = [tool("zizmor"), "--offline", "--strict-collection", "--no-config", ROOT / "action.yml"]
    done = subprocess.run([*command, *workflows], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def cloned(url):
    return {"url": url, "vcs_info": {"vcs": "git", "commit_id": COMMIT}}


def downloaded(path):
    return {"url": f"https://github.com/tools/fork/{path}", "archive_info": {}}


@pytest.mark.parametrize(
    ("origin", "said"),
    [
        (cloned("https://name:hunter2@github.com/tools/fork.git"), f"uses: tools/fork@{COMMIT}\n"),
        (cloned("ssh://git@code.example:2222/tools/fork"), f"uses: tools/fork@{COMMIT}\n"),
        (downloaded(f"archive/{COMMIT}.zip"), f"uses: tools/fork@{COMMIT}\n"),
        (downloaded("archive/refs/tags/v1.0.tar.gz"), "uses: tools/fork@v1.0\n"),
        (downloaded("releases/download/v1.0/torchbisect-1.0-py3-none-any.whl"), "uses: tools/fork@v1.0\n"),
        (cloned("https://name:hunter2@elsewhere.example/tools/fork"), "not on GitHub"),
        ({"url": "file:///downloads/torchbisect.whl", "archive_info": {}}, "from a wheel or an index"),
        ({"url": "file:///removed/checkout", "dir_info": {}}, "no remote named origin"),
        (None, "from a wheel or an index"),
    ],
)
def test_the_action_is_the_one_that_was_installed(init, installed_from, origin, said):
    installed_from(origin)
    code, out, err = init("--print")
    assert said in out + err and "hunter2" not in out + err
    assert (code, "--action" in err) == ((0, False) if said.startswith("uses") else (2, True))


def test_a_checkout_counts_only_at_a_commit_that_github_has(init, installed_from, tmp_path):
    upstream = Repo(tmp_path / "upstream")
    pushed = upstream.commit({"a": "1"})
    checkout = upstream.clone(tmp_path / "my checkout")
    installed_from({"url": checkout.as_uri(), "dir_info": {"editable": True}})
    assert "not on GitHub" in init("--print")[2]
    git(checkout, "remote", "set-url", "origin", "git@github.com:tools/fork.git")
    assert f"uses: tools/fork@{pushed}\n" in init("--print")[1]
    git(checkout, "-c", "user.name=T", "-c", "user.email=t@example.invalid", "commit", "--allow-empty", "-m.")
    assert "has not been pushed" in init("--print")[2]
    installed_from({"url": checkout.as_uri(), "vcs_info": {"commit_id": pushed}})
    assert f"uses: tools/fork@{pushed}\n" in init("--print")[1]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--action", "tools/torchbisect"], "then @ and a commit"),
        (["--action", "tools/torchbisect@main\n        run: id"], "then @ and a commit"),
        (["--action", "tools/torchbisect@1a2b3c4"], "short hash"),
        (["../bisect", "--action", PUBLISHED], "there are bisect, bisect-gpu"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(init, project, words, said):
    code, _, err = init(*words)
    assert code == 2 and said in err and not (project / ".github").exists()


def test_it_needs_a_checkout_that_it_can_write_to(init, project, monkeypatch):
    (project / ".github").touch()
    assert "bisect.yml cannot be written" in init("--action", PUBLISHED)[2]
    monkeypatch.chdir(project.parent)
    assert "Run this in a checkout" in init("--action", PUBLISHED)[2]
