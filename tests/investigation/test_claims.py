"""Reports that invite a false statement. The verdict must be right, or say less."""

import pytest

from support.toy import ERROR, FAILS, SCRIPT, WORKS, claims, report_of
from torchbisect.render.summary import headline

TWO = {"1.1.0": 10, "1.2.0": 20}
BROKE = {("toylib", "regression", "1.1.0", "1.2.0")}


def releases(world, *parts, **options):
    return world.run(report_of(*parts), until="releases", **options)


@pytest.mark.parametrize(
    "hushed",
    [
        "import warnings; warnings.warn(f'cannot split {number} into equal parts')",
        "import logging; logging.error(f'halve: cannot split {number} into equal parts')",
        "try: raise ValueError(f'cannot split {number} into equal parts')\n    except ValueError: return 0",
    ],
)
def test_an_error_that_is_only_warned_of_logged_or_caught_is_not_fixed(world, hushed):
    quiet = f"def halve(number):\n    {hushed}\n"
    world.library(core=lambda commit: quiet if commit >= 33 else FAILS if commit >= 13 else WORKS)
    verdict = world.run(until="releases")
    assert claims(verdict) == BROKE
    assert [(each.result, "same error" in each.reason) for each in verdict.newest] == [("skip", True)]


def test_a_warning_of_the_error_to_come_does_not_hide_the_commit_that_raises_it(world):
    warns = "import warnings\n" + WORKS.replace(
        "return", "warnings.warn('cannot split into equal parts soon'); return"
    )
    toy = world.library(core=lambda commit: FAILS if commit >= 13 else warns, releases=TWO)
    verdict = world.run(repo=[toy.repo_flag], good=["1.1.0"], only_range=True)
    assert [each.commit for each in verdict.findings] == [toy.commits[13]] and len(verdict.probes) <= 16


def test_a_check_whose_run_does_not_finish_is_not_run_and_names_no_commit(world):
    stalls = (
        "import sys, time\ndef halve(number):\n    time.sleep(60 * bool(sys.gettrace()))\n    return 3.5\n"
    )
    toy = world.library(core=lambda commit: FAILS if commit >= 13 else stalls, releases=TWO)
    (finding,) = world.run(repo=[toy.repo_flag], timeout=1.5, only_range=True).findings
    assert (finding.commit, finding.likely) == (None, toy.commits[13])
    assert [finding.checks[each] for each in ("flips", "did-the-work", "enough")] == [
        "passed",
        *["not-run"] * 2,
    ]


def test_a_command_line_program_may_end_by_an_exit(world):
    main = "import sys\ndef main():\n    halve(7)\n    sys.exit(0)\n"
    toy = world.library(core=lambda commit: main + (FAILS if commit >= 13 else WORKS), releases=TWO)
    report = report_of("import toylib\nif __name__ == '__main__':\n    toylib.main()\n")
    (finding,) = world.run(report, repo=[toy.repo_flag]).findings
    assert finding.commit == toy.commits[13] and set(finding.checks.values()) == {"passed"}


def front(world):
    """The script imports only `front`, which is older than the toylib that breaks it."""
    world.library(broken=range(13, 40), releases=TWO)
    world.module("front", "1.0", 11, "from toylib import halve\n", requires=["toylib"])
    return "import front\nprint(front.halve(7))\n"


@pytest.mark.parametrize(
    ("versions", "options"),
    [
        ("- Front version: 1.0\n- Toylib version: 1.2.0", {}),
        ("I have front 1.0 and Toylib 1.2.0.", {"package": "front"}),
        ("front==1.0\n\nToylib version: 1.2.0", {"package": "toylib"}),
        ("front==1.0", {}),
    ],
)
def test_an_indirect_dependency_is_found_whether_or_not_the_report_gives_its_version(
    world, versions, options
):
    verdict = releases(world, front(world), f"```\n{ERROR}\n```", versions, **options)
    assert claims(verdict) == BROKE
    assert ("dependencies-of-a-later-day" in verdict.note_codes) == ("1.2.0" not in versions)


def test_a_pass_without_the_reports_pins_does_not_deny_the_report(world):
    world.module("helper", "1.0", 0)
    world.module("helper", "2.0", 30, "raise OSError('the driver is too old')\n")
    world.library(core=lambda _: f"import helper\n{WORKS}", requires=lambda _: ["helper"], releases=TWO)
    verdict = releases(world, SCRIPT, f"```\n{ERROR}\n```", "toylib==1.2.0\nhelper==2.0", runs=1)
    assert (verdict.status, verdict.reason_code) == ("inconclusive", "passes-without-pins")


OLD_ERROR = "NotImplementedError: odd sizes are not handled yet"


@pytest.mark.parametrize(
    ("words", "found"),
    [
        (f"I see this with toylib 1.3.0. toylib 1.0.0 stops with an unrelated error (`{OLD_ERROR}`).", BROKE),
        (f"It is wrong in toylib 1.3.0. And toylib 1.0.0 fails with `{OLD_ERROR}`.", set()),
    ],
)
def test_an_old_releases_other_error_is_not_a_bug_that_was_fixed(world, words, found):
    old = f"def halve(number):\n    raise {OLD_ERROR.replace(': ', '(' + chr(39))}')\n"
    world.library(
        core=lambda commit: old if commit < 5 else WORKS.replace("/", "//" if commit >= 13 else "/")
    )
    verdict = releases(world, "import toylib\nprint(toylib.halve(7))  # 3\n", "The value is wrong.", words)
    assert claims(verdict) == found and "ixed" not in headline(verdict)


def test_of_two_quoted_errors_that_of_the_later_version_counts(world):
    old = "def halve(number):\n    raise NotImplementedError('odd sizes are not handled yet')\n"
    world.library(core=lambda commit: old if commit < 5 else FAILS if commit >= 13 else WORKS)
    outcome = f"toylib 1.3.0 fails:\n\n```\n{ERROR}\n```\n\ntoylib 1.0.0 fails too:\n\n```\n{OLD_ERROR}\n```"
    assert claims(releases(world, SCRIPT, outcome, "")) == BROKE


@pytest.mark.parametrize(
    ("script", "has_since_15", "found"),
    [
        (f"import toylib\ntoylib.seed()\n{SCRIPT}", "def seed(): pass\n", set()),
        ("import toylib\nprint(toylib.halve(toylib.seed()))\n", "def seed(): return 7\n", set()),
        (
            "import toylib\nprint(toylib.cut(7))\n",
            "def cut(n): halve(n)\n",
            {("toylib", "never-worked", None, "1.2.0")},
        ),
    ],
)
def test_only_the_failing_api_being_new_shows_that_it_never_worked(world, script, has_since_15, found):
    world.library(core=lambda at: (FAILS if at >= 13 else WORKS) + has_since_15 * (at >= 15), releases=TWO)
    verdict = releases(world, script)
    assert claims(verdict) == found and verdict.reproduced
    assert {probe.packages["toylib"] for probe in verdict.probes} == {"1.2.0"}


@pytest.mark.parametrize("lead", ["`strict` rightly says:", "This is what `strict` does:"])
def test_an_error_that_the_report_sets_beside_its_complaint_did_not_never_work(world, lead):
    world.library(core=lambda _: FAILS.replace("halve", "strict") + WORKS, releases=TWO)
    script = "import toylib\nprint('halve gave', toylib.halve(7))\ntoylib.strict(7)\n"
    outcome = f"{lead}\n\n```\n{ERROR}\n```\n\nBut `halve` takes it:\n\n```\nhalve gave 3.5\n```"
    assert claims(releases(world, script, outcome)) == set()


def test_a_right_value_in_a_comment_is_no_reproduction_and_a_wrong_one_beside_it_is(world):
    world.library(
        core=lambda commit: f"def even(n):\n    return n % 2 == 0 and n < {9 - 6 * (commit >= 13)}\n"
    )
    script = "import toylib\nprint(toylib.even(2))  # True\nprint(toylib.even(4))  # should be True\n"
    assert not releases(world, script, "The second result is wrong.", "toylib==1.1.0").reproduced
    assert claims(releases(world, script, "The second result is wrong.")) == BROKE


def test_an_error_that_a_loop_catches_for_fewer_inputs_does_not_still_fail(world):
    refuses = "def halve(number):\n    if number in {}:\n        raise ValueError('cannot split this number evenly')\n"
    world.library(core=lambda commit: refuses.format((0, 7) if commit < 33 else (0,)))
    script = "import toylib\nfor each in 0, 7:\n    try:\n        toylib.halve(each)\n"
    script += "    except ValueError as error:\n        print(error)\n"
    verdict = releases(world, script, "```\nValueError: cannot split this number evenly\n```")
    assert [(each.result, each.reason_code) for each in verdict.newest] == [("skip", "partly-gone")]


def test_two_tests_with_one_assertion_are_two_failures(world):
    tests = "".join(
        f"    def test_{each}(self):\n        self.assertEqual(toylib.{each}(), 0)\n" for each in "ab"
    )
    toy = world.library(
        core=lambda at: f"a = lambda: {2 * (at >= 17)}\nb = lambda: {2 * (at >= 13)}\n", releases=TWO
    )
    script = f"import toylib, unittest\nclass Test(unittest.TestCase):\n{tests}unittest.main()\n"
    verdict = world.run(report_of(script, "```\nAssertionError: 2 != 0\n```"), repo=[toy.repo_flag])
    assert verdict.matched.endswith("Test.test_a")
    assert [(each.commit, each.commit_range) for each in verdict.findings] == [
        (None, (toy.commits[12], toy.commits[17]))
    ]


def test_a_metric_whose_direction_is_guessed_only_shows_a_change(world):
    world.library(
        core=lambda commit: f"def halve(n):\n    return {0.9 if commit >= 13 else 0.1}\n", releases=TWO
    )
    parts = "import toylib\nprint('overlap:', toylib.halve(7))\n", "It is off."
    guessed, told = (releases(world, *parts, metric="overlap: (.*)", good=good) for good in ([], ["1.1.0"]))
    assert (guessed.only_a_change, "direction-guessed" in guessed.note_codes) == (True, True)
    assert (told.only_a_change, claims(told)) == (False, BROKE)


def test_releases_that_are_skipped_alike_end_the_way_outward(world):
    unready = f"{WORKS}raise RuntimeError('this feature is not supported yet')\n"
    world.library(
        core=lambda at: FAILS if at >= 38 else unready, releases={f"1.{at}.0": 2 * at for at in range(20)}
    )
    verdict = releases(world, SCRIPT, f"```\n{ERROR}\n```", "toylib==1.19.0")
    assert {probe.packages["toylib"] for probe in verdict.probes} == {"1.19.0", "1.18.0", "1.17.0", "1.15.0"}
    confined = releases(
        world, SCRIPT, f"```\n{ERROR}\n```", "toylib==1.19.0", good=["1.18.0"], only_range=True
    )
    assert {probe.packages["toylib"] for probe in confined.probes} == {"1.19.0", "1.18.0"}


@pytest.mark.parametrize(
    "hushed",
    [
        "warnings.warn('cannot split 7 into equal parts', DeprecationWarning)",
        "warnings.warn('odd sizes are unsupported')",
        "logging.error('halving failed')",
    ],
)
def test_an_error_that_gave_way_to_none_is_no_fix_whatever_is_said_in_its_place(world, hushed):
    late = f"import logging, warnings\ndef halve(number):\n    {hushed}\n"
    world.library(core=lambda commit: late if commit >= 33 else FAILS if commit >= 13 else WORKS)
    verdict = world.run(until="releases")
    assert claims(verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}
    assert "only returns None" in verdict.newest[0].reason


def test_the_commit_that_brings_the_reported_numbers_is_named_with_the_earlier_message_beside_it(world):
    raises = (
        "def halve(number):\n    raise RuntimeError('shape mismatch: expected [4, 3] but got {}')\n".format
    )
    toy = world.library(
        core=lambda commit: WORKS if commit < 13 else raises([4, 1] if commit < 26 else [3, 4])
    )
    quoted = "```\nRuntimeError: shape mismatch: expected [4, 3] but got [3, 4]\n```"
    (finding,) = world.run(report_of(outcome=quoted, versions="toylib==1.3.0"), repo=[toy.repo_flag]).findings
    assert finding.commit == toy.commits[26] and any("[4, 1]" in each for each in finding.notes)
