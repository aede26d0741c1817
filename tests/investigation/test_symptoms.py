import pytest

from support.toy import FAILS, claims, report_of
from torchbisect.render.summary import headline

BROKE = {("toylib", "regression", "1.1.0", "1.2.0")}


def with_bodies(world, *bodies):
    """The body of `halve` in each release from 1.0.0 on. The last stands for all later ones."""
    head = "import os, random, sys, time, warnings\ndef halve(number):\n    "
    return world.library(core=lambda commit: f"{head}{bodies[min((commit + 1) // 10, len(bodies) - 1)]}\n")


def run(world, *parts, **options):
    return world.run(report_of(*parts), until="releases", **options)


SCRIPT = "import toylib\n\nprint('half:', toylib.halve(7))\n"
RIGHT = "return number / 2"


def test_a_reworded_message_is_still_the_bug(world):
    raises = "raise ValueError({!r})".format
    with_bodies(world, RIGHT, raises("cannot split 7 into parts"), raises("cannot split 7 into equal parts"))
    assert claims(world.run(until="releases")) == {("toylib", "regression", "1.0.0", "1.1.0")}


def test_a_failure_that_the_script_catches(world):
    with_bodies(world, RIGHT, "raise KeyError('something else entirely')", FAILS.splitlines()[1].strip())
    script = (
        "import toylib\ntry:\n    print(toylib.halve(7))\nexcept Exception as error:\n    print('failed')\n"
    )
    verdict = run(world, script)
    assert claims(verdict) == {("toylib", "regression", "1.0.0", "1.2.0")}
    assert verdict.matched.endswith("(which the script catches)")


CATCHES = "import toylib\ntry:\n    toylib.halve(7)\nexcept Exception as e:\n    print(f'Error: {e}')\n"
LISTING = "```\nPyTorch version: N/A\nIs debug build: False\n```\n\ntoylib==1.2.0"


def test_an_exception_that_the_script_only_prints_is_fixed_where_nothing_is_printed(world):
    with_bodies(world, RIGHT, RIGHT, "raise KeyError('operand went missing')", RIGHT)
    verdict = run(world, CATCHES, "There is a failure, in a strange corner.", LISTING)
    assert claims(verdict) == BROKE | {("toylib", "fixed", "1.2.0", "1.3.0")}


def test_an_undescribed_exception_on_the_way_is_not_the_failure(world):
    with_bodies(world, "raise KeyError('operand went missing')")
    verdict = run(world, CATCHES + "print(toylib.__name__)\n", "There is a failure.")
    assert (verdict.status, verdict.reproduced) == ("inconclusive", False)


FLAGS = "import toylib\nprint(toylib.halve(0)){}\nprint(toylib.halve(1)){}\nprint(toylib.halve(2)){}\n"


def test_recurring_values_in_comments_count_in_their_order(world):
    with_bodies(world, "return number > 0", "return number > 0", "return number > 1", "return number > 0")
    verdict = run(world, FLAGS.format("  # False", "  # False", "  # True"), "The flag is wrong.")
    assert claims(verdict) == BROKE | {("toylib", "fixed", "1.2.0", "1.3.0")}


def test_a_common_value_that_is_printed_less_often_is_not_still_the_bug(world):
    with_bodies(world, "return number > 1", "return number > 1", "return number > 1", "return number > 0")
    verdict = run(world, FLAGS.format("", "  # False", ""), "The flag is wrong.")
    assert verdict.reproduced
    assert [(each.version, each.result) for each in verdict.newest] == [("1.4.0", "skip")]


@pytest.mark.parametrize(
    ("comments", "words", "wrong", "right"),
    [
        (("False, should be True",) * 2, "", "(False, False)", "(True, True)"),
        (("41, should be 50",) * 2, "", "(41, 41)", "(50, 50)"),
        (("41, should be 50", "42, should be 60"), "", "(41, 42)", "(50, 60)"),
        (("", ""), "Both calls print False, but they should print True.", "(False, False)", "(True, True)"),
        (("nan", "nan"), "That is wrong.", "(float('nan'),) * 2", "(1.5, 2.5)"),
    ],
)
def test_a_fix_of_one_wrong_line_in_two_is_not_the_fix(world, comments, words, wrong, right):
    bad, half, good = (f"return ({each})[number]" for each in (wrong, f"({right})[0], ({wrong})[1]", right))
    with_bodies(world, bad, bad, bad, half, good)
    lines = (f"print(toylib.halve({at})){'  # ' * bool(each)}{each}\n" for at, each in enumerate(comments))
    verdict = run(world, "import toylib\n" + "".join(lines), words)
    assert [each.releases[1] for each in verdict.findings if each.change == "fixed"] == ["1.4.0"]
    assert "again" not in headline(verdict)


@pytest.mark.parametrize(("version", "reproduced"), [("1.2.0", True), ("1.3.0", False)])
def test_comments_that_are_said_to_show_the_expected_values(world, version, reproduced):
    with_bodies(world, *["return number != 1"] * 3, "return True")
    words = "The comments show what I expect. The second call gives the wrong answer."
    verdict = run(world, FLAGS.format(*["  # True"] * 3), words, f"toylib=={version}")
    assert verdict.reproduced is reproduced
    assert (("toylib", "fixed", "1.2.0", "1.3.0") in claims(verdict)) is reproduced


def test_a_message_that_is_quoted_as_the_script_printed_it_is_the_exception(world):
    with_bodies(world, RIGHT, RIGHT, FAILS.splitlines()[1].strip(), RIGHT)
    script = "import toylib\ntry:\n    print(toylib.halve(7))\nexcept Exception as e:\n    print(e)\n"
    verdict = run(world, script, "Output:\n```\ncannot split 7 into equal parts\n```")
    assert claims(verdict) == BROKE | {("toylib", "fixed", "1.2.0", "1.3.0")}
    assert not verdict.only_a_change


def test_a_crash_by_signal_is_not_confused_with_another_signal(world):
    with_bodies(world, RIGHT, "os.kill(os.getpid(), 8)", "os.kill(os.getpid(), 11)")
    verdict = run(world, SCRIPT, "```\nSegmentation fault (core dumped)\n```")
    assert claims(verdict) == {("toylib", "regression", "1.0.0", "1.2.0")}


def test_a_warning_among_other_warnings(world):
    noise = "warnings.warn('the moon is full tonight'); "
    with_bodies(
        world,
        noise + RIGHT,
        noise + RIGHT,
        f"{noise}warnings.warn('odd numbers lose a remainder here'); {RIGHT}",
    )
    outcome = "```\n/x/site-packages/toylib/core.py:3: UserWarning: odd numbers lose a remainder here\n```"
    assert claims(run(world, SCRIPT, outcome)) == BROKE


def test_a_hang(world):
    with_bodies(world, RIGHT, RIGHT, "time.sleep(600)", RIGHT)
    verdict = run(world, SCRIPT, "It hangs for ever.", timeout="2s", good=["1.1.0"], only_range=True)
    assert claims(verdict) == BROKE


def test_a_wrong_result_is_only_good_where_it_is_the_expected_one(world):
    with_bodies(world, "return 3.5000001", "return 99", "return 3")
    verdict = run(world, SCRIPT, "It prints `half: 3`, and I expected `half: 3.5`.")
    assert claims(verdict) == {("toylib", "regression", "1.0.0", "1.2.0")}
    assert not verdict.only_a_change


def test_with_no_stated_output_versions_are_compared_under_one_seed(world):
    with_bodies(world, "return random.random()", "return random.random()", "return -random.random()")
    script = "import time, toylib\nprint(toylib.halve(7), 'at', time.time_ns())\n"
    verdict = run(world, script, "The results are wrong now.")
    assert claims(verdict) == BROKE
    assert verdict.only_a_change


def test_output_that_never_changes_and_nobody_quoted_is_not_never_worked(world):
    with_bodies(world, RIGHT)
    verdict = run(world, SCRIPT, "The results are wrong.")
    assert (verdict.status, verdict.findings) == ("inconclusive", ())
    assert (verdict.reproduced, verdict.only_a_change) == (False, False)
    assert headline(verdict) == "Inconclusive: No version that could be tested passes."


def test_a_slowdown_by_the_scripts_own_time(world):
    with_bodies(world, RIGHT, RIGHT, "time.sleep(0.5)", RIGHT)
    verdict = run(world, SCRIPT, "This is very slow now, it takes forever to finish.")
    assert claims(verdict) == BROKE | {("toylib", "fixed", "1.2.0", "1.3.0")}
    assert "t-test" in verdict.findings[0].notes[0]


def test_memory_growth(world):
    with_bodies(world, RIGHT, RIGHT, "return len(b'x' * 150_000_000)")
    assert claims(run(world, SCRIPT, "Memory usage keeps growing, it looks like a memory leak.")) == BROKE


@pytest.mark.parametrize(("unit", "levels"), [("ms", (100, 102, 130)), ("items/s", (130, 128, 100))])
def test_a_printed_metric_in_either_direction(world, unit, levels):
    with_bodies(world, *(f"return {level} + random.SystemRandom().gauss(0, 1)" for level in levels))
    script = f"import toylib\nprint('took', toylib.halve(7), '{unit}')\n"
    verdict = run(world, script, "Slower.", metric=r"took (\S+)", good=["1.0.0"], only_range=True)
    assert claims(verdict) == BROKE


def test_a_slow_drift_is_blamed_on_no_release(world):
    with_bodies(world, *(f"return {level}" for level in (100, 107, 114, 122, 130)))
    verdict = run(world, SCRIPT, "Slower.", "toylib==1.4.0", metric=r"half: (\S+)", good=["1.0.0"])
    assert verdict.findings == ()


def test_match_says_what_counts(world):
    with_bodies(world, RIGHT, RIGHT, "return float('nan')")
    assert claims(run(world, SCRIPT, "Odd.", match=r"half: nan")) == BROKE


def test_a_flaky_failure_is_repeated_and_stated_as_counts(world):
    with_bodies(world, RIGHT, RIGHT, f"if random.random() < 0.5: {FAILS.splitlines()[1].strip()}")
    verdict = world.run(until="releases", good=["1.1.0"], only_range=True)
    assert claims(verdict) == BROKE
    failing, passing = verdict.findings[0].counts
    assert 0 < failing.failures < failing.runs
    assert passing.failures == 0 and passing.runs >= 8


def test_saved_by_one_version_and_loaded_by_another(world):
    core = """\
def save(path):
    open(path, "w").write("{0}")
def load(path):
    if int(open(path).read()) > {0}:
        raise RuntimeError("the file was written in a newer format")
"""
    world.library(core=lambda commit: core.format(1 + (commit >= 30)))
    before = world.file("save.py", "import toylib\ntoylib.save('model.bin')\n")
    text = report_of(
        "import toylib\ntoylib.load('model.bin')\n",
        "```\nRuntimeError: the file was written in a newer format\n```",
    )
    verdict = world.run(text, before=before, before_on=["toylib==1.4.0"], until="releases")
    assert ("toylib", "fixed", "1.2.0", "1.3.0") in claims(verdict)


def test_a_command_line_as_the_repro(world):
    world.library(broken=range(13, 40))
    command = "python -c 'import toylib; toylib.halve(7)'"
    assert claims(world.run("Nothing to see.", cmd=command, bad=["1.3.0"], until="releases")) == BROKE


def test_a_test_id_from_the_clone_at_the_reported_version(world):
    test = "import toylib\ndef test_halve():\n    assert toylib.halve(7) == 3.5\n"
    toy = world.library(
        broken=range(13, 40), more=lambda commit: {"test/test_core.py": test} if commit >= 20 else {}
    )
    world.mirror("pytest", "pluggy", "iniconfig", "packaging", "pygments")
    verdict = world.run(
        "See CI.", test="test/test_core.py::test_halve", package="toylib", bad=["1.2.0"], repo=[toy.repo_flag]
    )
    assert claims(verdict) == BROKE
    assert verdict.findings[0].commit == toy.commits[13]


def compiled(world, core, script):
    for name in ("numpy", "setuptools"):
        world.module(name, "1.0", -5)
    world.library("torch", core=lambda commit: core.format(commit >= 13))
    text = report_of(script, versions="torch==1.2.0")
    return world.run(text, until="releases")


def test_the_first_backend_of_torch_compile_to_fail_is_named(world):
    core = """\
def compile(function, backend="inductor", **options):
    if {} and backend != "eager":
        raise ValueError("cannot split 7 into equal parts")
    return function
"""
    verdict = compiled(world, core, "import torch\nprint(torch.compile(abs, mode='fast')(-7))\n")
    assert verdict.backend == "aot_eager"
    assert any("AOTAutograd" in note for note in verdict.notes)


def test_no_backend_is_called_the_first_when_the_one_before_it_cannot_be_tested(world):
    core = """\
def compile(function, backend="inductor", **options):
    if backend != "inductor":
        raise LookupError("no such backend")
    if {}:
        raise ValueError("cannot split 7 into equal parts")
    return function
"""
    verdict = compiled(world, core, "import torch\nprint(torch.compile(abs)(-7))\n")
    assert (verdict.backend, "backend-untestable" in verdict.note_codes) == (None, True)
    assert not {"backend", "no-backend"} & {*verdict.note_codes}
