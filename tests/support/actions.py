"""Runs the real action.yml under `act`, and reads what a job leaves behind."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.github import REPOSITORY, TOKEN

ROOT = Path(__file__).parents[2]
PUBLISHED = f"tools/torchbisect@{'1a' * 20}"


def tool(name):
    if path := shutil.which(name):
        return path
    if os.environ.get("BISECT_REQUIRE_TOOLS"):
        pytest.fail(f"{name} is not on PATH, and this test may not be skipped here")
    pytest.skip(f"{name} is not on PATH (.ci/run installs it)")


def read_outputs(path):
    return {name: value for name, _, value in re.findall(r"(.+)<<(\w+)\n(.*)\n\2\n", path.read_text())}


def run_under_act(workflow, github, event, folder, inputs):
    """Run the bot's workflow on this checkout's Action. Returns the log, and the last job's outputs."""
    for job in workflow["jobs"].values():
        *_setup, bot, _upload = job["steps"]
        bot["with"] = {**bot.get("with", {}), "python": sys.executable, **inputs}
        # Uploading needs GitHub itself, so this step stands in for it.
        keep = {"OUTPUTS": "${{ toJSON(steps.bisect.outputs) }}", "TO": str(folder / "outputs.json")}
        job["steps"] = [bot, {"run": 'printf %s "$OUTPUTS" > "$TO"', "env": keep}]
    done = act(workflow, github, event, folder)
    assert done.returncode == 0, done.stdout
    kept = folder / "outputs.json"
    return done.stdout, json.loads(kept.read_text()) if kept.exists() else {}


def example_workflow(name):
    return read_workflow(ROOT / "examples/workflows" / name)


def read_workflow(path):
    workflow = yaml.safe_load(path.read_text())
    workflow["on"] = workflow.pop(True)  # YAML reads a bare `on` as true
    return workflow


def act(workflow, github, event, folder, install=True):
    """Run a workflow on this checkout's Action, in the repository `folder / "project"`.

    Without `install` the Action gets the tests' own environment, which saves most of the time.
    """
    action, project = folder / "action", folder / "project"
    for name in ("action", "bisect", "bot", "examples", "images"):
        shutil.copytree(
            ROOT / name, action / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    shutil.copy(ROOT / "action.yml", action)
    if not install:
        (action / "action/install.sh").write_text(f'rmdir "$2" && ln -s {shlex.quote(sys.prefix)} "$2"\n')
    (project / ".github/workflows").mkdir(parents=True, exist_ok=True)
    (project / ".github/workflows/bisect.yml").write_text(yaml.safe_dump(workflow))
    for words in (
        ("init", "-q", "-b", "main"),
        ("remote", "add", "origin", f"{github.origin}/{REPOSITORY}"),
        ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm.", "--allow-empty"),
    ):
        subprocess.run(["git", "-C", project, *words], check=True)
    variables = github.environment(event, folder)
    command = [
        *(tool("act"), event[0], "--eventpath", variables["GITHUB_EVENT_PATH"], "--directory", project),
        *("-P", "ubuntu-24.04=-self-hosted", "-P", "gpu=-self-hosted"),
        *(f"--local-repository={name}={action}" for name in ("OWNER/torchbisect@main", PUBLISHED)),
        "--action-offline-mode",
        *("--action-cache-path", folder / "act", "--no-cache-server", "--secret", f"GITHUB_TOKEN={TOKEN}"),
        *("--env", f"GITHUB_API_URL={github.url}", "--env", f"GITHUB_SERVER_URL={github.origin}"),
        *("--env", f"GITHUB_REPOSITORY={REPOSITORY}"),
    ]
    environment = os.environ | {"ACT_DISABLE_VERSION_CHECK": "1", "XDG_CONFIG_HOME": str(folder)}
    # pip and uv may keep the user's index under the real configuration folder.
    command += ["--env", f"XDG_CONFIG_HOME={os.environ.get('XDG_CONFIG_HOME', Path.home() / '.config')}"]
    return subprocess.run(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
