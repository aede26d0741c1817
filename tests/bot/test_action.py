import sys

import pytest
import yaml

from support.actions import PUBLISHED, ROOT, act, example_workflow, read_workflow, run_under_act
from support.repos import git
from support.toy import REPORT
from torchbisect.cli import main
from torchbisect_bot.outputs import DEFAULTS

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


@pytest.mark.real
def test_what_init_writes_answers_a_new_issue_under_act(github, job, tmp_path, monkeypatch):
    project = tmp_path / "project"
    git(tmp_path, "init", "--quiet", project)
    (project / "pyproject.toml").write_text('[project]\nname = "toylib"\n')
    monkeypatch.chdir(project)
    assert main(["init", "--action", PUBLISHED]) == 0
    github.files[".github/bisect.yml"] = (project / ".github/bisect.yml").read_text()
    workflow = read_workflow(project / ".github/workflows/bisect.yml")
    inputs = {name.replace("_", "-"): value for name, value in job.inputs().items()}
    _, outputs = run_under_act(workflow, github, github.open_issue(REPORT), tmp_path, inputs)
    (comment,) = github.said()
    assert outputs["commit"] == job.library.commits[13]
    assert outputs["commit"][:7] in comment.splitlines()[0]
    assert set(outputs) == set(DEFAULTS)


@pytest.mark.real
def test_a_scheduled_test_that_fails_is_bisected_into_the_job_summary(github, job, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "check.py").write_text("import toylib\n\nassert toylib.halve(7) == 3.5\n")
    workflow = example_workflow("newest-torch.yml")
    workflow["env"]["TEST"] = "python3 check.py"
    steps = workflow["jobs"]["test"]["steps"]
    # The toy library stands in for torch.
    steps[1]["run"] = steps[1]["run"].replace(". pytest torch", f"--index-url {job.world.index.url} toylib")
    inputs = {name.replace("_", "-"): value for name, value in job.inputs().items()}
    steps[-1]["with"] |= inputs | {"arguments": "bad=toylib==latest", "python": sys.executable}
    done = act(workflow, github, ("schedule", {}), tmp_path, install=False)
    summary = done.stdout.partition("Summary - ")[2]
    assert done.returncode == 1, "the job must stay failed"
    assert summary.startswith("### Still fails on toylib"), done.stdout
    assert job.library.commits[13][:7] in summary.splitlines()[0]
    assert github.requests == []


def test_every_input_is_passed_on_and_no_expression_is_in_a_script():
    steps = ACTION["runs"]["steps"]
    assert not any("${{" in step["run"] for step in steps)
    for name in set(ACTION["inputs"]) - {"token", "model-key", "python"}:
        assert steps[-1]["env"][f"BISECT_BOT_{name.upper().replace('-', '_')}"] == f"${{{{ inputs.{name} }}}}"


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/workflows/*.yml")), ids=lambda path: path.name)
def test_every_example_job_has_a_known_python(path):
    for job in yaml.safe_load(path.read_text())["jobs"].values():
        assert job["runs-on"] == "ubuntu-24.04" or job["steps"][0]["uses"].startswith("actions/setup-python@")
