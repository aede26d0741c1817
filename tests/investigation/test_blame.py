import pytest

from support.toy import FAILS, WORKS, claims, report_of

USES_HELPER = """\
import helper
def halve(number):
    if {condition}:
        raise ValueError(f"cannot split {{number}} into equal parts")
    return number / 2
"""


def helpers(world, days=(0, 12, 14, 16, 18, 35)):
    for number, day in enumerate(days):
        world.module("helper", f"2.{number}", day, f"LEVEL = {number}\n")


def test_a_dependency_that_moved_by_date_is_blamed_and_its_releases_searched(world):
    helpers(world)
    world.library(
        core=lambda _: USES_HELPER.format(condition="helper.LEVEL >= 2"), requires=lambda _: ["helper"]
    )
    verdict = world.run()
    assert claims(verdict) == {("helper", "regression", "2.1", "2.2")}
    assert verdict.findings[0].held == {"toylib": "1.2.0"}


def test_a_dependency_that_moved_too_but_is_innocent_is_not_blamed(world):
    helpers(world)
    world.library(broken=range(13, 40), requires=lambda commit: ["helper>=2.3" if commit >= 20 else "helper"])
    assert claims(world.run(until="releases")) == {("toylib", "regression", "1.1.0", "1.2.0")}


def test_an_exact_pin_is_overridden_to_swap_it(world):
    helpers(world)
    core = USES_HELPER.format(condition="helper.LEVEL >= 3")
    world.library(
        core=lambda _: core, requires=lambda commit: ["helper==2.4" if commit >= 20 else "helper==2.0"]
    )
    assert claims(world.run()) == {("helper", "regression", "2.2", "2.3")}


def test_when_it_takes_both_changes_both_are_named(world):
    helpers(world)
    world.library(
        core=lambda commit: USES_HELPER.format(condition=f"{commit >= 13} and helper.LEVEL >= 2"),
        requires=lambda _: ["helper"],
    )
    assert claims(world.run(until="releases")) == {
        ("toylib", "regression", "1.1.0", "1.2.0"),
        ("helper", "regression", "2.1", "2.2"),
    }


def test_the_reporters_own_pin_is_blamed_rather_than_every_release(world):
    helpers(world)
    world.library(
        core=lambda _: USES_HELPER.format(condition="helper.LEVEL >= 5"), requires=lambda _: ["helper"]
    )
    verdict = world.run(report_of(versions="```\ntoylib==1.2.0\nhelper==2.5\n```"))
    assert claims(verdict) == {("helper", "regression", "2.4", "2.5")}


def test_a_probe_that_a_pin_makes_uninstallable_is_retried_with_dated_dependencies(world):
    helpers(world)
    world.library(broken=range(13, 40), requires=lambda commit: ["helper" if commit >= 20 else "helper<2.1"])
    verdict = world.run(report_of(versions="```\ntoylib==1.2.0\nhelper==2.3\n```"), until="releases")
    assert verdict.environment["helper"] == "2.3"
    assert claims(verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}


def pair(world, *, leader, base_level, generated=lambda commit: {}, requires=()):
    """toylib X pins toybase X exactly, as torchvision pins torch."""
    versions = {0: "1.0.0", 10: "1.1.0", 20: "1.2.0", 30: "1.3.0", 39: "1.4.0"}
    for commit, version in versions.items():
        world.module("toybase", version, commit, f"LEVEL = {base_level(commit)}\nVERSION = {version!r}\n")
    toy = world.library(
        core=leader,
        requires=lambda commit: [f"toybase (=={versions[commit]})", *requires],
        generated=generated,
    )
    profiles = [
        world.file(
            "toylib.yaml",
            "name: toylib\ncompanion: toybase\nnative_paths: [csrc/*]\nnative_callers: [toylib/ops.py]\n",
        ),
        world.file("toybase.yaml", "name: toybase\n"),
    ]
    return toy, profiles


def on_base(condition):
    return USES_HELPER.format(condition=condition).replace("import helper", "import toybase")


def test_an_unsupported_pair_is_said_and_each_side_is_moved_in_turn(world):
    toy, profiles = pair(
        world,
        leader=lambda commit: on_base(f"toybase.LEVEL < {int(commit >= 13)}"),
        base_level=lambda c: int(c >= 20),
    )
    verdict = world.run(
        report_of(versions="toylib 1.2.0, toybase 1.1.0"), profile=profiles, repo=[toy.repo_flag]
    )
    assert "requires toybase==1.2.0" in verdict.unsupported
    assert claims(verdict) == {
        ("toylib", "regression", "1.1.0", "1.2.0"),
        ("toybase", "fixed", "1.1.0", "1.2.0"),
    }
    assert [each.commit for each in verdict.findings] == [toy.commits[13], None]


def test_the_companion_that_the_traceback_fits_is_tried_when_the_claimed_one_passes(world):
    refuses = "def check():\n    raise ValueError('cannot split 7 into equal parts')\n"
    world.module("toybase", "1.1.5", 15, refuses)
    calls = "import toybase\ndef halve(number):\n    getattr(toybase, 'check', int)()\n"
    _, profiles = pair(world, leader=lambda commit: calls if commit > 12 else WORKS, base_level=lambda _: 0)
    outcome = (
        '```\nTraceback (most recent call last):\n  File "/env/site-packages/toybase/__init__.py", line 2, in check\n'
        "    raise ValueError('cannot split 7 into equal parts')\nValueError: cannot split 7 into equal parts\n```"
    )
    report = report_of(outcome=outcome, versions="toylib 1.2.0, toybase 1.2.0")
    verdict = world.run(report, profile=profiles, until="releases")
    assert verdict.reported == {"toylib": "1.2.0", "toybase": "1.1.5"}
    assert "It was run with toybase 1.1.5, which its traceback fits." in verdict.notes
    assert ("toybase", "fixed", "1.1.5", "1.2.0") in claims(verdict)


def test_an_unsupported_pair_that_always_fails_is_not_never_worked(world):
    _, profiles = pair(world, leader=lambda _: FAILS, base_level=lambda _: 0)
    verdict = world.run(report_of(versions="toylib 1.2.0, toybase 1.0.0"), profile=profiles)
    assert (verdict.status, verdict.findings) == ("inconclusive", ())
    assert verdict.unsupported


def test_the_companion_is_blamed_when_swapping_it_flips_the_result(world):
    _, profiles = pair(
        world, leader=lambda _: on_base("toybase.LEVEL"), base_level=lambda commit: int(commit >= 20)
    )
    verdict = world.run(report_of(versions="toylib 1.3.0, toybase 1.3.0"), profile=profiles, until="releases")
    assert claims(verdict) == {("toybase", "regression", "1.1.0", "1.2.0")}


def matching_binaries(commit):
    """Stands for compiled code, which only loads beside the companion that it was built for."""
    return {"toylib/built_for.txt": {0: "1.0.0", 10: "1.1.0", 20: "1.2.0", 30: "1.3.0", 39: "1.4.0"}[commit]}


CHECKS_BINARIES = """\
import pathlib, toybase
if pathlib.Path(__file__).with_name("built_for.txt").read_text() != toybase.VERSION:
    raise RuntimeError("the compiled operators do not load")
"""


def test_a_pair_that_cannot_be_mixed_is_told_apart_by_its_python_files(world):
    _, profiles = pair(
        world,
        leader=lambda commit: (
            CHECKS_BINARIES + on_base("toybase.LEVEL == 1") if commit < 30 else CHECKS_BINARIES + WORKS
        ),
        base_level=lambda commit: int(commit >= 20),
        generated=matching_binaries,
    )
    verdict = world.run(report_of(versions="toylib 1.2.0, toybase 1.2.0"), profile=profiles, until="releases")
    assert claims(verdict) == {
        ("toybase", "regression", "1.1.0", "1.2.0"),
        ("toylib", "fixed", "1.2.0", "1.3.0"),
    }


def test_a_companion_that_was_swapped_to_no_effect_is_said_to_be(world):
    """Neither release of toylib runs beside the other's dependencies, but 1.1.0 does run on toybase 1.2.0."""
    helpers(world, days=(0, 15))
    needs = "import helper\nif helper.LEVEL != {}:\n    raise ImportError('the wrong helper')\n"
    _, profiles = pair(
        world,
        leader=lambda commit: needs.format(1) + FAILS if commit > 12 else needs.format(0) + WORKS,
        base_level=lambda _: 0,
        requires=["helper"],
    )
    verdict = world.run(report_of(versions="toylib 1.2.0, toybase 1.2.0"), profile=profiles, until="releases")
    assert claims(verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}
    assert verdict.findings[0].notes == (
        "toybase went from 1.1.0 to 1.2.0 here too, but swapping it alone changes nothing.",
    )


@pytest.mark.parametrize("good", [[], ["1.1.0"]])
def test_a_pin_that_is_also_the_dated_version_is_not_taken_for_never_worked(world, good):
    helpers(world)
    world.library(
        core=lambda _: USES_HELPER.format(condition="helper.LEVEL >= 2"), requires=lambda _: ["helper"]
    )
    verdict = world.run(report_of(versions="```\ntoylib==1.2.0\nhelper==2.4\n```"), good=good)
    assert claims(verdict) == {("helper", "regression", "2.1", "2.2")}


def test_a_dependency_that_only_raises_its_floor_for_the_guilty_one_is_not_blamed(world):
    old = WORKS + "def old():\n    pass\n"
    world.library(
        core=lambda commit: FAILS if commit >= 13 else old, releases={"1.0.0": 0, "1.1.0": 10, "1.2.0": 20}
    )
    world.module("front", "1.0", 2, "import mid\nfrom toylib import halve\n", requires=["mid", "toylib"])
    world.module("mid", "1.0", 1, "from toylib import old\n", requires=["toylib>=1.0"])
    world.module("mid", "2.0", 11, requires=["toylib>=1.1"])
    verdict = world.run(
        report_of("import front\nprint(front.halve(7))\n", versions="front==1.0"), until="releases"
    )
    assert claims(verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}
