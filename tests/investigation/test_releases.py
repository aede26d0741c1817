import pytest

from support.index import make_wheel
from support.toy import FAILS, PYTHON, REPORT, WORKS, claims, day_of, report_of
from torchbisect.core.errors import BadInput
from torchbisect.core.values import Hardware

MANY = {f"1.{minor}.0": minor for minor in range(14)}


def test_finds_a_good_release_unaided_and_says_that_the_newest_still_fails(world):
    world.library(broken=range(13, 40))
    verdict = world.run(until="releases")
    assert verdict.status == "found"
    assert claims(verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}
    assert [(mark.version, mark.result) for mark in verdict.newest] == [("1.4.0", "bad")]
    assert "cannot split 7" in verdict.matched
    failing, passing = verdict.findings[0].counts
    assert (failing.failures, passing.failures) == (failing.runs, 0)
    assert min(failing.runs, passing.runs) >= 2


def test_answers_for_the_stretch_that_holds_the_report(world):
    world.library(broken={0, 1, 2, 3, 7, 8, 13}, releases=MANY)
    verdict = world.run(report_of(versions="toylib==1.7.0"), until="releases")
    assert claims(verdict) == {
        ("toylib", "regression", "1.6.0", "1.7.0"),
        ("toylib", "fixed", "1.8.0", "1.9.0"),
    }
    assert verdict.newest[0].result == "bad"


def test_never_worked_since_the_api_appeared(world):
    world.library(core=lambda commit: FAILS if commit >= 4 else "", releases=MANY)
    verdict = world.run(report_of(versions="toylib==1.11.0"))
    assert claims(verdict) == {("toylib", "never-worked", None, "1.4.0")}
    assert "halve appeared in 1.4.0" in verdict.findings[0].notes[0]


def test_an_unrelated_failure_is_neither_the_bug_nor_a_missing_api(world):
    other = "def halve(number):\n    raise ValueError('the licence server is down')\n"
    world.library(core=lambda commit: FAILS if commit >= 20 else other)
    verdict = world.run()
    assert (verdict.status, verdict.findings) == ("inconclusive", ())
    assert any("1.1.0 could not be tested" in note and "licence server" in note for note in verdict.notes)


def test_untestable_neighbours_give_a_range(world):
    world.library(core=lambda commit: WORKS if commit < 10 else FAILS if commit >= 20 else "import gone\n")
    assert claims(world.run(until="releases")) == {("toylib", "regression", "1.0.0", "1.2.0")}


def test_a_working_stretch_is_found_behind_untestable_old_releases(world):
    world.library(core=lambda commit: "" if commit < 6 else WORKS if commit == 6 else FAILS, releases=MANY)
    verdict = world.run(report_of(versions="toylib==1.13.0"), until="releases")
    assert claims(verdict) == {("toylib", "regression", "1.6.0", "1.7.0")}


def test_yanked_releases_are_left_out(world):
    world.library(broken=range(13, 25), wheel=lambda commit: {"yanked": commit == 30})
    assert ("toylib", "fixed", "1.2.0", "1.4.0") in claims(world.run(until="releases"))


def test_a_good_version_from_the_text_that_fails_is_dropped_with_a_note(world):
    world.library(broken=range(5, 40))
    verdict = world.run(
        report_of(versions="It fails with toylib 1.2.0. It worked with toylib 1.1.0."), until="releases"
    )
    assert claims(verdict) == {("toylib", "regression", "1.0.0", "1.1.0")}
    assert "toylib 1.1.0 is said to work, but it fails too." in verdict.notes


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"good": ["1.3.0"], "bad": ["1.2.0"]}, "fails just as 1.2.0 does"),
        ({"good": ["1.0.0"], "bad": ["1.1.0"]}, "--bad 1.1.0 does not fail"),
        ({"good": ["1.2"], "bad": ["1.2.0"]}, "is the one that fails"),
        ({"bad": ["7.7"]}, "its releases go from 1.0.0 to 1.4.0"),
        ({"good": ["2024-13-45"]}, "is not a date"),
        ({"package": "nothing-like-it"}, "has no package named nothing-like-it"),
        ({"with_": ["toylib==1.0.0"]}, "--with cannot hold toylib"),
        ({"repo": ["toylib=no/such/folder"]}, "names no folder"),
    ],
)
def test_bad_flags_get_one_sentence(world, flags, message):
    world.library(broken=range(13, 40))
    with pytest.raises(BadInput, match=message):
        world.run(runs=2, **flags)


def test_a_version_with_no_wheel_for_this_platform_says_so(world):
    world.library(broken=range(13, 40))
    world.index.add(make_wheel("toylib", "2.0.0", {}, day_of(50), tag="py3-none-win_amd64"))
    with pytest.raises(BadInput, match=r"toylib 2\.0\.0 has no wheel for Linux"):
        world.run(bad=["2.0.0"])


def test_dates_name_the_release_of_that_day(world):
    world.library(broken=range(13, 40))
    verdict = world.run(good=[str(day_of(5))], bad=[str(day_of(35))], only_range=True, until="releases")
    assert verdict.reported == {"toylib": "1.3.0"}
    assert claims(verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}
    assert "1.4.0" not in {probe.packages["toylib"] for probe in verdict.probes}


def test_not_reproduced_counts_its_runs_and_says_how_the_machines_differ(world):
    world.library()
    hardware = "```\nOS: Microsoft Windows 11 Home\nGPU models and configuration: GPU 0: NVIDIA L4\n```\n"
    verdict = world.run(REPORT + hardware)
    assert (verdict.status, verdict.exit_code) == ("not-reproduced", 0)
    assert [probe.packages["toylib"] for probe in verdict.probes] == ["1.2.0"] * 20 + ["1.4.0"] * 20
    assert any("Windows" in each for each in verdict.differences)
    assert any("NVIDIA L4" in each for each in verdict.differences)


def test_a_report_that_names_too_old_a_version_is_tried_on_the_newest(world):
    world.library(broken=range(25, 41))
    verdict = world.run(runs=2)
    assert (verdict.status, verdict.findings) == ("not-reproduced", ())
    assert [(mark.version, mark.result) for mark in verdict.newest] == [("1.4.0", "bad")]
    assert verdict.next_flags == ("--bad=1.4.0",)


def test_two_versions_that_print_alike_are_not_said_to_fail(world):
    world.library()
    with pytest.raises(BadInput, match="ends normally and prints"):
        world.run("```python\nimport toylib\nprint(toylib.halve(8))\n```", good=["1.0.0"], bad=["1.1.0"])


def test_a_source_build_is_tried_as_its_release_and_then_the_one_before(world):
    world.library(broken=range(5, 15))
    verdict = world.run(report_of(versions="toylib==1.2.0a0+git1234567"), until="releases")
    assert verdict.reported == {"toylib": "1.1.0"}
    assert any("1.1.0 stands in for it" in note for note in verdict.notes)


def test_a_pass_on_a_stand_in_is_not_called_not_reproduced(world):
    world.library()
    assert world.run(report_of(versions="toylib==1.2.0a0"), runs=2).status == "inconclusive"


def test_with_no_version_named_a_failing_one_is_looked_for(world):
    world.library(broken=range(13, 25))
    assert ("toylib", "fixed", "1.2.0", "1.3.0") in claims(
        world.run(report_of(versions=""), until="releases")
    )


def test_cuda_code_is_not_run_on_the_cpu(world, monkeypatch):
    monkeypatch.setattr("torchbisect.session.services.this_machine", lambda: Hardware())
    world.library()
    text = report_of("import toylib\ndevice = 'cuda:1'\nprint(toylib.halve(7), device)\n")
    verdict = world.run(text)
    assert (verdict.status, verdict.needs_device, verdict.probes) == ("inconclusive", "cuda", ())
    assert world.run(text, device="cpu", runs=2).status == "inconclusive"


def test_the_first_script_that_shows_the_failure_is_taken(world):
    world.library(
        core=lambda commit: (
            (FAILS if commit >= 13 else WORKS) + "def double(number):\n    return 2 * number\n"
        )
    )
    text = "```python\nimport toylib\nprint(toylib.double(7))\n```\n\nAlso:\n\n" + REPORT.partition("\n")[2]
    verdict = world.run(text, until="releases")
    assert "halve" in verdict.script
    assert claims(verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}


def test_a_report_may_only_bring_in_allowed_packages(world):
    world.library(broken=range(13, 40))
    verdict = world.run(report_of("import toylib, stranger\ntoylib.halve(7)\n"), allow_package=["toy*"])
    assert (verdict.status, verdict.probes) == ("inconclusive", ())
    assert "stranger" in verdict.reason


@pytest.mark.real
def test_a_change_of_python_is_tested_by_itself(world):
    """Only the newer Python breaks it, and the package starts to require that Python in 1.2.0."""
    core = f"import sys\n{WORKS}if '%d.%d' % sys.version_info[:2] == '{PYTHON}':\n"
    core += "".join(f"    {line}\n" for line in FAILS.splitlines())
    world.library(
        core=lambda _: core, wheel=lambda commit: {"requires_python": f">={PYTHON}" if commit >= 20 else None}
    )
    verdict = world.run(report_of(versions="toylib==1.2.0, Python 3.8"), until="releases")
    assert claims(verdict) == {("python", "regression", "3.8", PYTHON)}


def test_versions_are_listed_in_their_own_order_though_a_patch_came_late(world):
    world.library(broken=range(13, 25), releases={"1.0.0": 0, "1.0.1": 30, "2.0.0": 20})
    verdict = world.run(REPORT.replace("1.2.0", "2.0.0"), until="releases")
    assert [mark.version for mark in verdict.tried] == ["1.0.1", "2.0.0"]
