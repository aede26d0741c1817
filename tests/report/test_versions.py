import pytest

from torchbisect.profiles import Profiles
from torchbisect.report import Post, read_text, read_thread

SCRIPT = "```python\nimport torch\nprint(torch.ones(2).sum())\n```\n\n"

# What is said, the first bad torch, the last good torch.
SENTENCES = [
    (
        "Wrong on torch 2.2.0. The sum is 4, which is also what an old laptop with 1.12.1 gives.",
        "2.2.0",
        "1.12.1",
    ),
    ("Fails on torch 2.2.0. It prints `total: 2.0` on 2.2.1.", "2.2.0", "2.2.1"),
    ("Works in 1.12 but not in 1.13.", "1.13", "1.12"),
    ("Fails with torch 2.1.0, but not with 2.0.1.", "2.1.0", "2.0.1"),
    ("It does not happen on 2.0.1, only on 2.1.0.", "2.1.0", "2.0.1"),
    ("2.3.1 is fine, 2.4.0 is not.", "2.4.0", "2.3.1"),
    ("Works on 1.2, 1.3 fails.", "1.3", "1.2"),
    ("This regressed between 2.2.2 and 2.3.0.", "2.3.0", "2.2.2"),
    ("Regression 1.7.1 -> 1.8.0", "1.8.0", "1.7.1"),
    ("After upgrading PyTorch from 1.9.1 to 1.10.0 the call throws.", "1.10.0", "1.9.1"),
    ("We upgraded to 2.5.0 from 2.4.1 and it broke.", "2.5.0", "2.4.1"),
    ("Upgrading from 1.4.0 to 1.5.0 fixes it.", "1.4.0", "1.5.0"),
    ("I'm on torch 2.2.0. Downgrading to 2.1.2 solves the problem.", "2.2.0", "2.1.2"),
    ("I'm on torch 2.2.0. Downgrading to 2.1.2 gives the same error.", "2.1.2", None),
    ("I'm on torch 2.2.0. I can't reproduce it on 2.1.2.", "2.2.0", "2.1.2"),
    ("I'm on torch 2.2.0. I haven't tried 2.3 yet.", "2.2.0", None),
    ("I'm on torch 2.2.0. Also seen on 2.1.0 and 2.0.1.", "2.0.1", None),
    ("I'm on torch 2.2.0. Still there in 2.3.1.", "2.2.0", None),
    ("I'm on torch 2.2.0. The same code ran to the end under 2.1.1.", "2.2.0", "2.1.1"),
    ("I'm on torch 2.2.0. 2.1.1 behaves the same.", "2.1.1", None),
    ("I'm on torch 2.2.0, and it works on CPU.", "2.2.0", None),
    ("Using torch 2.2.0 the eager version works but the compiled one fails.", "2.2.0", None),
    ("Last known good: 1.8.1\nFirst bad: 1.9.0", "1.9.0", "1.8.1"),
    ("- 2.0.1: OK\n- 2.1.0: OK\n- 2.1.1: crash\n- 2.2.0: crash", "2.1.1", "2.1.0"),
    ("Good: torch==2.4.0\nBad: torch==2.5.0", "2.5.0", "2.4.0"),
    ("torch 1.6.0 ✅\ntorch 1.7.0 ❌", "1.7.0", "1.6.0"),
    ("Broken since v1.11; v1.10.2 was the last one to work.", "1.11", "1.10.2"),
    ("It was fine up to and including 2.6.0. With 2.7.0 it hangs.", "2.7.0", "2.6.0"),
    ("This used to work in PyTorch 0.4.1 and stopped working in 1.0.0.", "1.0.0", "0.4.1"),
    ("The problem is gone in 2.9.0 but we are stuck on 2.7.1.", "2.7.1", "2.9.0"),
    ("Seen on torch 2.1.0+cu118 with CUDA 11.8, cuDNN 8.7.0 and Ubuntu 20.04.6.", "2.1.0", None),
    ("torch 2.1.0. With dropout of 0.5 it fails, with lr 1.5 it works.", "2.1.0", None),
    ("torch 2.1.0. It works with numpy 1.26.4 and fails with numpy 2.0.0.", "2.1.0", None),
    ("torch 2.1.0. Works on Python 3.10, fails on 3.11.", "2.1.0", None),
    ("torch 2.1.0. The result should be 1.0 but is 2.0.", "2.1.0", None),
    ("torch 2.1.0. It takes 1.5 s, 2.4x more than is good.", "2.1.0", None),
    ("torch 2.1.0. The docs for 1.13 say that this is allowed.", "2.1.0", None),
    ("torch 2.1.0. This argument was introduced in 1.9.", "2.1.0", None),
    ("torch 2.1.0. Our package supports torch>=1.8.", "2.1.0", None),
    ("Works with torch<=1.7.1, breaks with torch>=1.8.0.", "1.8.0", "1.7.1"),
    (
        "Nightly 2.7.0.dev20250110 passes and 2.7.0.dev20250111 doesn't.",
        "2.7.0.dev20250111",
        "2.7.0.dev20250110",
    ),
    ("The 2.7.0.dev20250111 nightly fails; dev20250110 is ok.", "2.7.0.dev20250111", "2.7.0.dev20250110"),
    ("Unlike 1.13.1, 2.0.0 raises here.", "2.0.0", "1.13.1"),
    ("pytorch=1.7.0 (conda), python=3.8", "1.7.0", None),
    ("Pytorch-1.5.1 segfaults, Pytorch-1.4.0 doesn't.", "1.5.1", "1.4.0"),
    ("On 2.4.1, everything is fine. On 2.5.0, I get NaN.", "2.5.0", "2.4.1"),
    ("I tested 1.10, 1.11 and 1.12, and all of them fail. 1.9 does not.", "1.10", "1.9"),
    ("No such problem with **2.0.1**; it began with **2.1.0**.", "2.1.0", "2.0.1"),
    ("Before: torch 1.13.1\nAfter: torch 2.0.0", "2.0.0", "1.13.1"),
    ("torch 2.3.0 needs 9 GB where 2.2.2 needed 4 GB.", "2.3.0", "2.2.2"),
    ("2.3.0 is three times slower than 2.2.2.", "2.3.0", "2.2.2"),
    ("It is much slower in 2.3.0 compared to 2.2.2.", "2.3.0", "2.2.2"),
    ("The result in 1.8.0 differs from 1.7.1.", "1.8.0", "1.7.1"),
    ("torch 1.6.0 is the first release with the problem, 1.5.1 the last without.", "1.6.0", "1.5.1"),
    ("Reproduces on 2.8.0 and on main (2.9.0a0+git1234abc), not on 2.7.1.", "2.8.0", "2.7.1"),
    ("With torch 2.6.0 (works with 2.5.1) I get the error below.", "2.6.0", "2.5.1"),
    ("For now we pin torch==2.0.1. The failure is on 2.1.0.", "2.1.0", "2.0.1"),
    ("`torch.__version__` is '1.0.1.post2'", "1.0.1.post2", None),
    ("| | 2.1.2 | 2.2.0 |\n|---|---|---|\n| result | pass | fail |", "2.2.0", "2.1.2"),
    (
        "| torch | ms |\n|---|---|\n| 2.1.2 | 11 |\n| 2.2.0 | 95 |\n\nIt got slower in 2.2.0.",
        "2.2.0",
        "2.1.2",
    ),
    ("The release candidate 2.6.0rc3 errors out, stable 2.5.1 has no issue.", "2.6.0rc3", "2.5.1"),
    ("torch 2.1.0 on an RTX 4090, driver 535.104.05, works on macOS 13.4.1", "2.1.0", None),
]


@pytest.mark.parametrize(("words", "bad", "good"), SENTENCES)
def test_sides_of_torch_versions(words, bad, good):
    report = read_text(SCRIPT + words)
    assert (report.bad.get("torch"), report.good.get("torch")) == (bad, good)


@pytest.mark.parametrize(
    ("words", "bad", "good"),
    [
        ("torch/torchvision 2.1.0/0.16.0", {"torch": "2.1.0", "torchvision": "0.16.0"}, {}),
        (
            "Fails on torch 2.1.0 + torchvision 0.16.0. 2.0.1 + 0.15.2 is fine.",
            {"torch": "2.1.0", "torchvision": "0.16.0"},
            {"torch": "2.0.1", "torchvision": "0.15.2"},
        ),
        (
            "With torch 1.9.0 throughout, torchvision 0.9.1 works and 0.10.0 fails.",
            {"torch": "1.9.0", "torchvision": "0.10.0"},
            {"torchvision": "0.9.1"},
        ),
        ("torchvision 0.14 is right, 0.15 is wrong.", {"torchvision": "0.15"}, {"torchvision": "0.14"}),
        (
            "Ignite 0.4.9 on PyTorch 1.12.1 fails. It was fine in 0.4.8.",
            {"pytorch-ignite": "0.4.9", "torch": "1.12.1"},
            {"pytorch-ignite": "0.4.8"},
        ),
    ],
)
def test_bare_numbers_go_to_the_package_with_that_numbering(words, bad, good):
    report = read_text(SCRIPT + words)
    assert (report.bad, report.good) == (bad, good)


def test_an_imported_package_with_no_profile_can_be_blamed():
    report = read_text("```python\nimport mylib\nmylib.go()\n```\nmylib 1.2 fails, 1.1 was fine.")
    assert (report.bad, report.good, report.pins) == ({"mylib": "1.2"}, {"mylib": "1.1"}, {})


def test_other_packages_beside_a_failing_torch_are_pins():
    code = "```python\nimport torch, timm, PIL\ntimm.create_model('a')\n```\n"
    report = read_text(code + "Fails with torch 2.1.0, timm 0.9.7, Pillow 10.0.1 and numpy 1.26.")
    assert report.bad == {"torch": "2.1.0"}
    assert report.pins == {"timm": "0.9.7", "pillow": "10.0.1"}
    assert report.repros[0].packages == ("torch", "timm", "pillow")


def test_a_users_profile_gives_modules_and_aliases(tmp_path):
    (tmp_path / "p.yaml").write_text("name: acme-nets\nmodules: [acme]\naliases: [acmenets]\n")
    report = read_text("```\nimport acme\nacme.f()\n```\nAcmeNets 3.1.0", Profiles([tmp_path / "p.yaml"]))
    assert report.bad == {"acme-nets": "3.1.0"}
    assert report.repros[0].packages == ("acme-nets",)


ENVIRONMENT = """
PyTorch version: 2.4.0a0+gitabc1234
CUDA used to build PyTorch: 12.1
OS: Rocky Linux 9.3 (x86_64)
Python version: 3.10.4 (main) [GCC 9.4.0] (64-bit runtime)
Is CUDA available: True
CUDA runtime version: 11.8.89
GPU models and configuration:
GPU 0: NVIDIA A100-SXM4-40GB
GPU 1: NVIDIA A100-SXM4-40GB

Nvidia driver version: 535.54.03
Model name:          AMD EPYC 7742 64-Core Processor
[pip3] numpy==1.26.1
[pip3] pytorch-lightning==2.2.0
[conda] numpy                     1.25.0          py310h5f9d8c6_0
[conda] pytorch-cuda              12.1                 ha16c6d3_5    pytorch
"""


@pytest.mark.parametrize("wrapped", ["{}", "```{}```", "<details>\n\n```python{}```\n</details>"])
def test_collect_env(wrapped):
    report = read_text(SCRIPT + wrapped.format(ENVIRONMENT))
    assert (report.bad, report.good, report.built_from) == ({"torch": "2.4.0a0"}, {}, {"torch": "abc1234"})
    assert (report.python, report.variant, report.device) == ("3.10", "cu121", "cpu")
    assert report.pins == {"numpy": "1.26.1", "pytorch-lightning": "2.2.0"}
    assert report.hardware.model_dump(exclude_defaults=True) == {
        "os": "Rocky Linux 9.3",
        "architecture": "x86_64",
        "cpu": "AMD EPYC 7742 64-Core Processor",
        "gpus": ("NVIDIA A100-SXM4-40GB",) * 2,
        "gpu_memory_mb": 40960,
        "driver": "535.54.03",
    }


def test_the_installed_pair_is_kept_beside_the_earliest_failing_version():
    report = read_text(SCRIPT + "It fails on 2.0.0 too.\n\n```\ntorch==2.1.2\ntorchvision==0.16.2\n```")
    assert report.bad == {"torch": "2.0.0", "torchvision": "0.16.2"}
    assert report.installed == {"torch": "2.1.2", "torchvision": "0.16.2"}


def test_the_reporters_versions_win_and_others_claims_go_with_their_frames():
    theirs = (
        'Fails on torch 1.8.0, works on 1.9.0.\n\n  File "/v/torch/a.py", line 7, in f\n    g()\nKeyError: 1'
    )
    posts = [Post("ann", SCRIPT + "It fails."), Post("bob", theirs), Post("ann", "Mine is torch 1.9.0")]
    report = read_thread("", posts)
    assert (report.bad, report.good) == ({"torch": "1.9.0"}, {})
    [seen] = report.sightings
    assert (seen.author, seen.by_reporter, seen.claimed) == ("bob", False, {"torch": "1.8.0"})


def test_a_jump_in_a_table_of_timings_parts_good_from_bad():
    rows = "| torch | time (ms) |\n|-|-|\n| 2.0.1 | 10 |\n| 2.1.2 | 11 |\n| 2.2.0 | 30 |\n| 2.3.1 | 29 |"
    report = read_text(SCRIPT + rows)
    assert (report.bad, report.good) == ({"torch": "2.2.0"}, {"torch": "2.1.2"})
