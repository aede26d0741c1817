"""What the reader cannot know is settled by running: the version, and what the failure looks like."""

import json

import pytest

from support.toy import ERROR, FAILS, REPORT, SCRIPT, WORKS, claims, day_of, report_of

MANY = {f"1.{minor}.0": minor for minor in range(14)}
# As much of Dynamo as a script sees: a compiler that can be turned off, a log and counters.
DYNAMO = """\
import os, sys
from torch._dynamo.utils import counters

class Error(Exception):
    pass

def compile(function, fullgraph=False, backend=None):
    if os.environ.get("TORCHDYNAMO_DISABLE"):
        return function
    if BREAKS and fullgraph:
        raise Error(BREAKS)
    if BREAKS:
        counters["graph_break"][BREAKS] += 1
        if "graph_breaks" in os.environ.get("TORCH_LOGS", "") and LOGS:
            print("V0101 10:00:00.000000 7 torch/_dynamo/a.py:1] [0/0] [__graph_breaks]", BREAKS, file=sys.stderr)
    return lambda value: function(value) + ERROR
"""
COUNTERS = "import collections\ncounters = collections.defaultdict(collections.Counter)\n"
COMPILED = "import torch\n\nprint(torch.compile(abs)(-7))\n"
BREAK = "call_function BuiltinVariable(abs) is not supported on a constant"


def toy_torch(world, *, breaks=lambda _: "", error=lambda _: 0, logs=lambda _: True):
    for name in ("numpy", "setuptools"):
        world.module(name, "1.0", -5)
    world.library(
        "torch",
        core=lambda at: f"{DYNAMO}BREAKS, ERROR, LOGS = {breaks(at)!r}, {error(at)}, {logs(at)}\n",
        more=lambda _: {"torch/_dynamo/__init__.py": "", "torch/_dynamo/utils.py": COUNTERS},
    )


def about_torch(title, script=COMPILED, more="", version="torch==1.2.0"):
    return f"# {title}\n\n```python\n{script}```\n\n{more}\n\n{version}\n"


def releases(world, text):
    return world.run(text, until="releases")


def test_versions_that_are_read_the_wrong_way_round_cost_a_probe(world):
    world.library(broken=range(5, 15))
    verdict = releases(world, report_of(versions="It fails with toylib 1.2.0. It worked with toylib 1.1.0."))
    assert ("toylib", "fixed", "1.1.0", "1.2.0") in claims(verdict)
    assert "version-on-other-side" in verdict.note_codes


def test_another_version_that_fails_in_a_way_of_its_own_is_no_reproduction(world):
    world.library(core=lambda at: FAILS.replace("cannot split", "licence lost for") if at < 15 else WORKS)
    said = "It fails with toylib 1.2.0. It worked with toylib 1.1.0."
    verdict = releases(world, report_of(outcome="It raises an error.", versions=said))
    assert (verdict.status, verdict.reproduced) == ("not-reproduced", False)


def test_with_no_version_the_release_of_the_day_comes_first(world):
    world.library(broken={3, 12, 13}, releases=MANY)
    issue = {"title": "Halving", "body": report_of(versions=""), "createdAt": f"{day_of(3)}T12:00:00Z"}
    verdict = releases(world, json.dumps(issue))
    assert (verdict.reported, "version-of-the-day" in verdict.note_codes) == ({"toylib": "1.3.0"}, True)


def test_with_no_version_and_no_day_a_short_bad_stretch_is_found(world):
    world.library(broken={7}, releases=MANY)
    assert releases(world, report_of(versions="")).reported == {"toylib": "1.7.0"}


def test_with_no_version_a_release_that_lacks_the_scripts_module_is_not_installed(world):
    world.library(broken={7}, releases=MANY, more=lambda at: {"toylib/late.py": ""} if at > 6 else {})
    verdict = releases(world, report_of(f"import toylib.late\n{SCRIPT}", versions=""))
    assert verdict.reported == {"toylib": "1.7.0"}
    assert min(int(each.packages["toylib"].split(".")[1]) for each in verdict.probes) == 7


def test_with_no_version_one_release_that_lacks_a_name_rules_out_the_others_that_do(world):
    world.library(core=lambda at: WORKS if at > 30 else "", releases={f"1.{at}.0": at for at in range(40)})
    verdict = releases(
        world, report_of("import toylib\n\ndef main():\n    toylib.halve(7)\n\nmain()\n", versions="")
    )
    assert [each.reason_code for each in verdict.probes].count("absent-api") == 1


def test_with_no_version_the_releases_between_another_failure_and_a_pass_are_tried(world):
    other = "def halve(number):\n    raise KeyError('not written yet')\n"
    world.library(
        core=lambda at: other if at < 12 else FAILS if at == 12 else WORKS,
        releases={f"1.{at}.0": at for at in range(40)},
    )
    assert releases(world, report_of(versions="")).reported == {"toylib": "1.12.0"}


def test_with_no_version_an_old_release_that_fails_otherwise_is_no_reproduction(world):
    world.library(core=lambda at: FAILS.replace("cannot split", "licence lost for") if at < 15 else WORKS)
    verdict = releases(world, report_of(outcome="It raises an error.", versions=""))
    assert (verdict.status, verdict.reproduced) == ("inconclusive", False)
    assert "fails on toylib 1.1.0" in verdict.reason
    assert releases(world, report_of(versions="")).status == "not-reproduced"


def test_an_error_that_the_words_quote_is_the_failure_whatever_they_are_taken_for(world):
    world.library(broken=range(13, 40))
    verdict = releases(world, report_of(outcome="The result is wrong: cannot split 7 into equal parts."))
    assert claims(verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}
    assert verdict.matched.startswith("ValueError")


def test_an_error_that_the_report_calls_right_is_not_the_failure(world):
    world.library(broken=range(13, 40))
    words = "The result is wrong. For comparison, NumPy correctly says cannot split 7 into equal parts."
    assert not releases(world, report_of(outcome=words)).reproduced


@pytest.mark.parametrize(
    ("cure", "fixed"),
    [
        ("raise ValueError('the number must be even')", True),
        ("raise RuntimeError('n INTERNAL ASSERT FAILED at a.cpp:1')", False),
        ("return number.no_such_thing", False),
    ],
)
def test_a_clean_error_from_the_same_call_cures_a_crash(world, cure, fixed):
    body = "import os\ndef halve(number):\n    {}\n".format
    world.library(core=lambda at: body("os.kill(os.getpid(), 8)" if at < 25 else cure))
    verdict = releases(world, report_of(outcome="```\nFloating point exception (core dumped)\n```"))
    assert verdict.reproduced
    assert (("toylib", "fixed", "1.2.0", "1.3.0") in claims(verdict)) == fixed


def test_a_clean_error_from_an_earlier_call_cures_nothing(world):
    body = "import os\ndef halve(number):\n    {}\n".format
    crashes = body("return number == 7 and os.kill(os.getpid(), 8)")
    world.library(core=lambda at: crashes if at < 25 else body("raise ValueError('too small')"))
    script = "import toylib\ntoylib.halve(2)\ntoylib.halve(7)\n"
    verdict = releases(world, report_of(script, "```\nFloating point exception (core dumped)\n```"))
    assert (verdict.reproduced, verdict.newest[0].result) == (True, "skip")


@pytest.mark.parametrize(("third", "status"), [("4", "not-reproduced"), ("9", "found")])
def test_the_lines_of_a_session_that_are_right_do_not_reproduce_it(world, third, status):
    world.library(
        core=lambda at: f"def halve(number):\n    return {third} if number == 9 and {at} > 13 else 4\n"
    )
    session = ">>> import toylib\n>>> toylib.halve(8)\n4\n>>> toylib.halve(8.0)\n4\n>>> toylib.halve(9)\n9\n"
    assert releases(world, report_of(session, "The last result is wrong.")).status == status


def test_values_that_are_only_in_comments_are_compared(world):
    world.library(core=lambda at: f"def halve(number):\n    return {3.5 if at < 13 else 3.25}\n")
    script = (
        "import toylib\nwant = 7 / 2  # expected result: 3.5\ngot = toylib.halve(7)  # actual result: 3.25\n"
    )
    assert claims(releases(world, report_of(script, "It is incorrect."))) == {
        ("toylib", "regression", "1.1.0", "1.2.0")
    }


@pytest.mark.parametrize("quoted", ["", f"```\n[0/0] [__graph_breaks] {BREAK}\n```"])
def test_a_graph_break_is_looked_for_in_the_log(world, quoted):
    toy_torch(world, breaks=lambda at: BREAK if 13 <= at < 35 else "")
    verdict = releases(world, about_torch("Graph break on `BuiltinVariable`", more=quoted))
    assert claims(verdict) == {
        ("torch", "regression", "1.1.0", "1.2.0"),
        ("torch", "fixed", "1.3.0", "1.4.0"),
    }
    assert "set TORCH_LOGS=graph_breaks" in verdict.edits


def test_a_graph_break_that_is_no_longer_logged_is_not_fixed(world):
    toy_torch(world, breaks=lambda _: BREAK, logs=lambda at: at < 35)
    verdict = releases(world, about_torch("Graph break on `BuiltinVariable`"))
    assert (verdict.reproduced, verdict.newest[0].result) == (True, "skip")


def test_a_graph_break_for_another_cause_is_no_reproduction(world):
    toy_torch(world, breaks=lambda _: "the generator cannot be inlined")
    verdict = releases(world, about_torch("Graph break on `BuiltinVariable`"))
    assert (verdict.status, verdict.reproduced) == ("inconclusive", False)


@pytest.mark.parametrize(
    ("error", "found"), [(1, {("torch", "regression", "1.1.0", "1.2.0")}), (1e-6, set())]
)
def test_compiled_results_are_compared_with_eager_ones(world, error, found):
    toy_torch(world, error=lambda at: error if at >= 13 else 0)
    verdict = releases(world, about_torch("torch.compile gives a wrong result"))
    assert (claims(verdict), verdict.reproduced) == (found, bool(found))


def test_a_bare_assert_elsewhere_in_the_library_is_another_failure(world):
    body = "def halve(number):\n    return {0}(number)\ndef {0}(number):\n    assert {1}\n".format
    world.library(core=lambda _: body("licence", "not number"))
    trace = (
        'Traceback (most recent call last):\n  File "/v/site-packages/toylib/core.py", line 4, in split\n'
        "    assert number % 2 == 0\nAssertionError"
    )
    assert not releases(world, report_of(outcome=f"```\n{trace}\n```")).reproduced


def test_a_notebook_is_bisected(world):
    world.library(broken=range(13, 40))
    error = {"output_type": "error", "ename": "", "evalue": "", "traceback": [REPORT.split("```")[3].strip()]}
    cells = [
        {"cell_type": "code", "source": source, "outputs": outputs, "metadata": {}, "execution_count": 1}
        for source, outputs in [
            ("!pip install toylib==1.2.0", []),
            ("import toylib", []),
            ("toylib.halve(7)", [error]),
        ]
    ]
    notebook = json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})
    verdict = releases(world, notebook)
    assert (verdict.reported, claims(verdict)) == (
        {"toylib": "1.2.0"},
        {("toylib", "regression", "1.1.0", "1.2.0")},
    )


@pytest.mark.parametrize(
    ("title", "reproduced"), [("Halving does not work", False), ("Importing does not work", True)]
)
def test_an_import_that_fails_is_not_the_failure_of_a_report_about_something_else(world, title, reproduced):
    world.library(core=lambda _: "import undeclared\n")
    report = f"# {title}\n\nIt raises an error.\n\n```python\nimport toylib\ntoylib.halve(7)\n```\n\ntoylib==1.2.0\n"
    assert world.run(report, until="releases").reproduced is reproduced


def test_a_graph_break_that_is_quoted_as_an_error_is_found_in_the_log_of_a_script_without_fullgraph(world):
    toy_torch(world, breaks=lambda at: f"torch._dynamo.exc.Unsupported: {BREAK}" if at >= 13 else "")
    verdict = releases(world, about_torch("It fails", more=f"```\nUnsupported: {BREAK}\n```"))
    assert claims(verdict) == {("torch", "regression", "1.1.0", "1.2.0")}


def test_a_graph_break_is_known_by_its_reason_and_not_by_the_source_that_its_record_quotes(world):
    def record(reason):
        lines = [
            "print(torch.compile(abs)(-7))",
            "raise Unsupported(message, case)",
            f"Reason: Unsupported: {reason}",
        ]
        return "\n[0/0] [__graph_breaks] ".join(lines)

    toy_torch(world, breaks=lambda at: record(BREAK if at > 25 else "the generator cannot be inlined"))
    text = about_torch("A graph break", more=f"```\n[0/0] [__graph_breaks] {record(BREAK)}\n```")
    assert not releases(world, text).reproduced
    assert BREAK in world.run(text, bad=["1.3.0"], until="releases").check


@pytest.mark.parametrize(
    ("quoted", "same", "other"),
    [
        ("Tensor.item", "Reason: Unsupported: Tensor.item", "Reason: Unsupported: Tensor.tolist"),
        (
            "call_function BuiltinVariable(abs) [TensorVariable()] {}",
            "Reason: Unsupported: call_function BuiltinVariable(abs) [TensorVariable()] {}",
            "Reason: Unsupported: call_function BuiltinVariable(print) [TensorVariable()] {}",
        ),
        (
            "Call of a skipped function\n  Explanation: Dynamo cannot trace `math.cbrt`",
            "Graph Break Reason: Call of a skipped function\nExplanation: Dynamo cannot trace `math.cbrt`",
            "Graph Break Reason: Call of a skipped function\nExplanation: Dynamo cannot trace `time.time`",
        ),
    ],
)
def test_a_graph_break_on_another_function_and_line_is_not_the_quoted_one(world, quoted, same, other):
    def log(at):
        records = [(3, same) if 13 <= at < 25 else (2, other), (1, other)]
        text = "\n".join(f"Graph break in user code at repro.py:{line}\n{why}" for line, why in records)
        return text.replace("\n", "\n[0/0] [__graph_breaks] ")

    toy_torch(world, breaks=log)
    script = COMPILED.replace("torch.compile(abs)", "torch.compile(lambda x: abs(x))")
    verdict = releases(world, report_of(script, f"```\nUnsupported: {quoted}\n```", "torch==1.2.0"))
    assert [mark.version for mark in verdict.tried if mark.result == "bad"] == ["1.2.0"]


@pytest.mark.parametrize(
    ("words", "counts"), [("`halve` throws.", False), ("It throws in `split_evenly`.", True)]
)
def test_with_no_version_an_old_error_must_share_more_with_the_report_than_the_scripts_names(
    world, words, counts
):
    old = "def halve(number):\n    raise KeyError('halve cannot call split_evenly')\n"
    world.library(core=lambda at: old if at < 15 else WORKS)
    verdict = releases(world, report_of(outcome=words, versions=""))
    assert (verdict.reproduced, verdict.reason_code) == (counts, None if counts else "fails-undescribed")


def test_a_script_that_prints_on_its_way_to_an_assertion_is_judged_by_the_assertion(world):
    world.library(core=lambda at: f"def halve(number):\n    return {3 if 5 < at < 25 else 3.5}\n")
    script = "import toylib\n\nhalf = toylib.halve(7)\nprint(half)\nassert half == 3.5\n"
    assert claims(releases(world, report_of(script, "The result is wrong.", ""))) == {
        ("toylib", "regression", "1.0.0", "1.1.0"),
        ("toylib", "fixed", "1.2.0", "1.3.0"),
    }


def test_with_no_version_a_second_script_is_tried_before_the_first_has_run_everywhere(world):
    world.library(broken=range(13), releases=MANY)
    other = "```python\nimport toylib\n\nprint(toylib.core.__name__)\n```"
    verdict = releases(
        world, report_of(outcome=f"{other}\n\n### Error logs\n\n```\n{ERROR}\n```", versions="")
    )
    before = [each.result for each in verdict.probes].index("bad")
    assert (verdict.script, before) == (SCRIPT, 3)


def test_with_no_version_an_old_release_that_trips_a_sanity_check_is_no_reproduction(world):
    world.library(core=lambda at: WORKS if at > 15 else "def halve(number): ...\n")
    script = "import toylib\n\nhalf = toylib.halve(7)\nassert half is not None\nassert half == 3.5\n"
    verdict = releases(world, report_of(script, "The result is wrong.", ""))
    assert (verdict.reproduced, verdict.reason_code) == (False, "fails-undescribed")


@pytest.mark.parametrize(
    ("title", "status"),
    [("It fails to share one cache entry", "inconclusive"), ("It raises", "not-reproduced")],
)
def test_compiled_code_that_finishes_denies_only_a_report_of_an_error(world, title, status):
    toy_torch(world)
    assert releases(world, about_torch(title)).status == status


def test_the_reports_other_version_is_tried_before_a_pass_is_repeated(world):
    world.library(broken=range(15))
    verdict = world.run(
        report_of(versions="It fails with toylib 1.2.0. It worked with toylib 1.1.0."), until="releases"
    )
    assert [each.result for each in verdict.probes[:2]] == ["good", "bad"]
