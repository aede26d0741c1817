"""What the verdict holds when the budget, the index or the machine ends the search."""

import time

import pytest

from support.toy import FAILS, WORKS, claims
from torchbisect.cache.cache import remove_tree
from torchbisect.core.errors import Fault
from torchbisect.render import markdown

RELEASES = {"1.1.0": 0, "1.2.0": 1, "1.3.0": 2}


def test_a_budget_that_ends_in_a_download_says_so_and_holds(world):
    world.library(broken=[1], releases={"1.2.0": 1})
    # The first run resolves the environment, so that even on a slow machine the second is soon downloading.
    world.run(until="releases", runs=1)
    for folder in ("wheels", "environments", "journals"):
        remove_tree(world.cache_dir / "v1" / folder)
    world.index.fail(r"\.whl$", "drip")
    started = time.monotonic()
    verdict = world.run(until="releases", budget="2s")
    assert time.monotonic() - started < 2 + 10
    assert verdict.stopped_code == "budget-spent-downloading"
    assert verdict.stopped.startswith("The budget was spent while downloading toylib 1.2.0 (")


def test_a_fault_after_reproduction_ends_with_the_verdict_so_far(world):
    world.library(broken=[1], releases=RELEASES)
    world.index.wrong_hashes.add("toylib-1.1.0-py3-none-any.whl")
    verdict = world.run(until="releases")
    assert (verdict.status, verdict.reproduced, verdict.stopped_code) == ("found", True, "fault")
    assert claims(verdict) == {("toylib", "fixed", "1.2.0", "1.3.0")}
    assert "hash does not match" in verdict.stopped and "To resume" in markdown(verdict)


def test_a_fault_before_reproduction_is_an_error_and_no_verdict(world):
    world.library(broken=[1], releases=RELEASES)
    world.index.wrong_hashes.add("toylib-1.2.0-py3-none-any.whl")
    with pytest.raises(Fault, match="hash does not match"):
        world.run(until="releases")


@pytest.mark.parametrize(
    ("gigabytes", "code", "flags"),
    [(8, "build-refused", []), (0.01, "build-over-budget", ["--budget"])],
    ids=["no room", "no time"],
)
def test_a_larger_budget_is_suggested_only_for_a_build_that_the_machine_would_take(
    world, gigabytes, code, flags
):
    toy = world.library(
        core=lambda _: "from toylib._native import halve\n",
        more=lambda at: {"csrc/halve.cpp": f"// {at}\n"},
        generated=lambda at: {"toylib/_native.py": FAILS if at >= 2 else WORKS},
        releases={"1.1.0": 0, "1.2.0": 3},
    )
    build = f"{{compiler: system, cpu_minutes: 6000, gigabytes: {gigabytes}}}"
    profile = world.file("toylib.yaml", f"name: toylib\nbuild: {build}\n")
    verdict = world.run(repo=[toy.repo_flag], profile=[profile], cache_size="1G", budget="10m")
    assert claims(verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}
    assert verdict.findings[0].commit is None and toy.commits[2] in verdict.findings[0].suspects
    assert [each for each in verdict.note_codes if each.startswith("build")] == [code]
    assert [flag.partition("=")[0] for flag in verdict.next_flags] == flags
    assert ("raise it with --cache-size=" in " ".join(verdict.notes)) == (code == "build-refused")
