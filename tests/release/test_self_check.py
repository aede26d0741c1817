"""The real command against servers on loopback, with a small package in the place of torch."""

import threading
import venv

import pytest

from support.github import REPOSITORY, TOKEN, GitHub
from support.index import TorchIndex, make_wheel, serve
from support.toy import PYTHON, REPORT, SCRIPT, day_of
from torchbisect.cli import main, selfcheck_cases
from torchbisect.cli.selfcheck import SelfCheck
from torchbisect.core.values import Hardware
from torchbisect.engine import Control

# It has what the scripts of the self-check call, and says of each result which way it was reached.
TORCH = """
import os, types
__version__ = "2.1.0"
cuda = types.SimpleNamespace(is_available=lambda: True, _initialized=False)
manual_seed = lambda seed: None

class Tensor:
    def __init__(self, total, device="cpu"):
        self.total, self.device = total, device
    __add__ = __mul__ = sum = reshape = lambda self, *_: self
    item = lambda self: self.total
    tolist = lambda self: [self.total]
    def __matmul__(self, other):
        return Tensor({product} if self.device == "cuda" else 180)
    def __getitem__(self, index):
        {index}

arange = tensor = lambda _, device="cpu": Tensor(45, device)
ones = lambda size, device: Tensor(8)

def compile(function):
    if not os.environ.get("TORCHDYNAMO_DISABLE"):
        {compiler}
    return function
"""
SOUND = {
    "product": 180,
    "index": 'raise RuntimeError("CUDA error: device-side assert triggered")',
    "compiler": "pass",
}
FAULTY = {"product": 181, "index": "return self", "compiler": 'raise RuntimeError("no C compiler | found")'}


@pytest.fixture
def doctor(world, capfd, monkeypatch):
    """The exit status, and the result and detail of each row. `nvidia-smi` lists `card`."""

    def run(*words, card=""):
        world.file("bin/nvidia-smi", f"#!/bin/sh\nprintf '{card}'\n").chmod(0o755)
        monkeypatch.setenv("PATH", str(world.folder / "bin"), prepend=":")
        monkeypatch.setenv("HOME", str(world.folder))
        code = main(["doctor", *map(str, words)])
        out = capfd.readouterr().out
        assert str(world.folder) not in out
        rows = [line[2:-2].split(" | ") for line in out.splitlines()[4:]]
        return code, {name: (result, detail) for name, result, _, detail in rows}

    monkeypatch.setattr("torchbisect.cli.doctor.ENOUGH_DISK", 2**20)
    return run


@pytest.fixture
def upstream(world, monkeypatch):
    """Flags for PyTorch's index and a history, whose commit 13 is the known one. GitHub is in the variables."""
    toy = world.library(broken=range(13, 40), releases={"1.1.0": 10, "1.2.0": 20})
    spec = f'# /// script\n# [tool.bisect]\n# check = {{ raises = "ValueError" }}\n# ///\n{SCRIPT}'
    known = selfcheck_cases.Regression("toylib", "1.1.0", "1.2.0", toy.commits[13], "cu118", spec)
    monkeypatch.setattr(selfcheck_cases, "REGRESSION", known)
    for name in ("numpy", "setuptools"):
        world.module(name, "1.0", 0)
    world.module("torch", "2.1.0", 1)
    with serve(TorchIndex()) as index, GitHub() as github:
        files = {"torch/__init__.py": TORCH.format(**SOUND)}
        index.add("whl/nightly", "cpu", make_wheel("torch", "2.2.0.dev20240105+cpu", files, day_of(4)))
        github.open_issue(REPORT)
        monkeypatch.setattr(selfcheck_cases, "ISSUE", f"https://github.com/{REPOSITORY}/issues/1")
        monkeypatch.setenv("GITHUB_API_URL", github.url)
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        yield github, [f"--nightly-index-url={index.host}/whl/nightly", f"--repo={toy.repo_flag}"]


def test_a_sound_machine_proves_the_commit_and_each_other_answer_fails_its_row(
    world, doctor, upstream, monkeypatch
):
    github, flags = upstream
    code, rows = doctor("--full", *world.flags(), *flags)
    not_ok = {name: result for name, (result, _) in rows.items() if result != "ok"}
    assert (code, not_ok) == (0, {case.name: "not run" for case in selfcheck_cases.GPU_CASES}), rows
    assert selfcheck_cases.REGRESSION.commit[:7] in rows["commit"][1] and "dev20240105" in rows["nightly"][1]
    assert github.requests and not github.writes()

    github.fail("GET", "issues", 401, times=9)
    monkeypatch.setattr(selfcheck_cases, "REGRESSION", selfcheck_cases.REGRESSION._replace(commit="f" * 40))
    monkeypatch.setattr(selfcheck_cases, "NIGHTLY", selfcheck_cases.NIGHTLY.replace("45", "46"))
    code, rows = doctor("--full", *world.flags(), *flags)
    failed = {name: detail for name, (result, detail) in rows.items() if result == "FAIL"}
    assert (code, set(failed)) == (1, {"GitHub issue", "commit", "nightly"})
    assert "refused" in failed["GitHub issue"] and "fffffff" in failed["commit"]


def test_without_an_engine_no_run_counts_as_passed(world, doctor, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{world.folder}/absent")
    monkeypatch.delenv("GITHUB_API_URL", raising=False)
    code, rows = doctor("--full", *world.flags("auto"))
    assert (code, rows["engine"][0]) == (1, "FAIL")
    assert {rows[name][0] for name in ("GitHub issue", "releases", "commit", "nightly")} == {"not run"}


@pytest.mark.parametrize(
    ("parts", "card", "results"),
    [
        (SOUND, "Tesla T4, 15360, 580.65.06, 7.5", ["ok"] * 4),
        (FAULTY, "Tesla T4, 15360, 580.65.06, 7.5", ["ok", "FAIL", "FAIL", "FAIL"]),
        (SOUND, "", ["FAIL", "not run", "not run", "not run"]),
    ],
    ids=["sound", "faulty", "absent"],
)
def test_the_gpu_part_runs_in_an_environment_that_exists(world, doctor, monkeypatch, parts, card, results):
    venv.create(world.folder / "mine", symlinks=True)
    site = f"mine/lib/python{PYTHON}/site-packages"
    world.file(f"{site}/torch/__init__.py", TORCH.format(**parts))
    world.file(f"{site}/torch-2.1.0.dist-info/METADATA", "Name: torch\nVersion: 2.1.0\n")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{world.folder}/absent")
    code, rows = doctor("--full", f"--on=installed={world.folder}/mine", *world.flags("auto"), card=card)
    assert [result for result, _ in rows.values()] == results, rows
    assert code == ("FAIL" in results) and world.index.requests == []
    assert parts is SOUND or "no C compiler" in rows["GPU compiler"][1]


def test_after_a_stop_nothing_more_is_run(world):
    (stop := threading.Event()).set()
    check = SelfCheck(world.options(), Hardware(gpus=("card",)), Control(stop=stop, local=True))
    assert [row.result for row in check.installed("installed")][1:] == ["not run"] * 3


@pytest.mark.parametrize(("on", "said"), [("2.1.0", "give installed"), ("installed=nowhere", "no Python at")])
def test_a_wrong_environment_is_refused_at_once(capsys, on, said):
    assert main(["doctor", "--full", "--on", on]) == 2 and said in capsys.readouterr().err
