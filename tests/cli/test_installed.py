"""The package as users get it, away from the checkout."""

import json
import os
import platform
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from support.repos import git
from support.toy import REPORT

pytestmark = pytest.mark.real
SHIPPED = ("pyproject.toml", "README.md", "bisect", "bot", "examples", "images")


def copy_of_the_project(root, folder):
    folder.mkdir()
    for name in SHIPPED:
        if (root / name).is_dir():
            shutil.copytree(
                root / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(root / name, folder / name)
    return folder


@pytest.mark.parametrize("how", ["wheel", "git"])
def test_profiles_and_dockerfiles_ship_inside(world, request, how):
    project = copy_of_the_project(request.config.rootpath, world.folder / "project")
    if how == "wheel":
        subprocess.run(
            [find_uv_bin(), "build", "--quiet", "--python", sys.executable], cwd=project, check=True
        )
        source = shutil.move(next(project.glob("dist/*.whl")), world.folder)
    else:
        git(project, "init", "--quiet")
        git(project, "add", ".")
        git(
            project, "-c", "user.name=Tests", "-c", "user.email=tests@example.invalid", "commit", "-qm", "All"
        )
        source = f"git+{project.as_uri()}"
    target = world.folder / "installed"
    install = [
        find_uv_bin(),
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--python",
        sys.executable,
        "--target",
        target,
    ]
    subprocess.run([*install, source], check=True)
    shutil.rmtree(project)

    assert {path.name for path in target.glob("torchbisect/images/*.Dockerfile")} == {
        path.name for path in request.config.rootpath.glob("images/*.Dockerfile")
    }
    assert (target / "torchbisect/profiles/torch.yaml").exists() and (target / "bin/bisect-bot").exists()
    assert (target / "torchbisect/templates/workflows/bisect.yml").exists()
    toy = world.library(broken=range(13, 40))
    command = [
        target / "bin/bisect",
        "run",
        world.file("report.md", REPORT),
        *world.flags(),
        "--repo",
        toy.repo_flag,
    ]
    done = subprocess.run(
        [*command, "--json"], env=os.environ | {"PYTHONPATH": str(target)}, capture_output=True
    )
    assert json.loads(done.stdout)["findings"][0]["commit"] == toy.commits[13]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="old torch wheels exist for x86-64 only")
def test_the_readmes_example_on_real_torch(request, tmp_path):
    example = request.config.rootpath / "examples/import-fails.md"
    command = [
        sys.executable,
        "-m",
        "torchbisect",
        "run",
        example,
        "--sandbox=none",
        f"--cache-dir={tmp_path}/cache",
        # The newest torch and the other releases would double the time, and change nothing that is asserted.
        *("--package=torchvision", "--good=0.4.2", "--only-range", "--until=releases"),
    ]
    try:
        verdict = json.loads(subprocess.run([*command, "--json"], stdout=subprocess.PIPE).stdout)
    finally:
        shutil.rmtree(tmp_path / "cache")
    assert [(each["package"], each["change"], each["releases"]) for each in verdict["findings"]] == [
        ("torchvision", "regression", ["0.4.2", "0.5.0"]),
        ("torch", "fixed", ["1.3.1", "1.4.0"]),
    ]
    assert verdict["environment"]["python"] == "3.7" and "unsupported" in verdict["unsupported"]
