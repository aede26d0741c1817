"""What the verdict says of runs that left out the packages that only a GPU needs."""

import platform
import textwrap

import pytest

from support.toy import ERROR, FAILS, WORKS, claims, report_of
from torchbisect.render import markdown

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 installs are lean")

PROFILE = "name: toylib\ngpu_only: {packages: [triton], modules: [triton], libraries: {libcublas: [cublas]}}"
# As in torch, the import is optional, so a lean run shows no sign of having missed anything.
WITH_TRITON = FAILS + "try:\n    import triton\nexcept ImportError:\n" + textwrap.indent(WORKS, "    ")
FRAMES = f"""```
Traceback (most recent call last):
  File "/usr/lib/python3/site-packages/triton/runtime/jit.py", line 9, in run
    launch()
{ERROR}
```"""


@pytest.fixture
def run(world):
    world.module("triton", "3.0.0", 0)
    profile = world.file("toylib.yaml", PROFILE)
    return lambda *text, **options: world.run(*text, profile=[profile], until="releases", **options)


def library(world, broken):
    releases = {"1.1.0": 0, "1.2.0": 1}
    world.library(core=lambda at: broken if at else WORKS, releases=releases, requires=lambda _: ["triton"])


def test_lean_runs_are_said_once_and_are_not_replayed_for_a_full_install(world, run):
    library(world, FAILS)
    lean = run()
    assert claims(lean) == {("toylib", "regression", "1.1.0", "1.2.0")}
    assert lean.note_codes.count("lean") == markdown(lean).count("--full-install") == 1
    assert not list(world.cache_dir.glob("v1/wheels/triton-*/"))
    full = run(full_install=True)
    assert claims(full) == claims(lean) and "lean" not in full.note_codes
    assert list(world.cache_dir.glob("v1/wheels/triton-*/"))


def test_a_failure_that_only_the_full_install_shows_is_found(world, run):
    library(world, WITH_TRITON)
    assert claims(run(runs=1)) == {("toylib", "regression", "1.1.0", "1.2.0")}


def test_the_full_install_is_not_offered_after_it_was_used(world, run):
    library(world, WORKS)
    verdict = run(report_of(outcome=FRAMES), runs=1, full_install=True)
    assert (verdict.status, verdict.next_flags) == ("not-reproduced", ())
