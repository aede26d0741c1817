"""A report is read in several ways, and runs choose among the readings."""

import pytest

from support.toy import ERROR, FAILS, WORKS, claims, report_of
from torchbisect.core.values import Hardware
from torchbisect.render import markdown
from torchbisect.report import Post, Repro, read_text, read_thread
from torchbisect.report.script.on_cpu import on_cpu
from torchbisect.verdict import Mark

ON_GPU = "import toylib\n\ndevice = 'cuda'\nprint(toylib.halve(7), device)\n"
# Its compiler drops the check that `halve` makes, and can be turned off.
COMPILER = """\
import os

def halve(number):
    if number % 2:
        raise ValueError("an odd number has no equal halves")
    return number // 2

def compile(function):
    return function if os.environ.get("TORCHDYNAMO_DISABLE") else lambda number: number // 2
"""
ODD = "ValueError: an odd number has no equal halves"


def fenced(text, language=""):
    return f"```{language}\n{text}\n```"


def found(world, text, **options):
    return world.run(text, until="releases", only_range=True, runs=1, **options)


def test_a_gpu_script_counts_on_the_cpu_only_by_the_quoted_error(world, monkeypatch):
    monkeypatch.setattr("torchbisect.session.services.this_machine", lambda: Hardware())
    world.library(broken=range(15, 25))
    verdict = found(world, report_of(ON_GPU))
    assert ("toylib", "regression", "1.1.0", "1.2.0") in claims(verdict)
    assert (verdict.needs_device, verdict.edits) == (None, ("moved it to the CPU",))
    assert markdown(verdict).startswith("### On the CPU")
    cleared = verdict.but(newest=(Mark(package="toylib", version="1.4.0", result="good"),))
    assert cleared.newest_release_affected is None

    passing, unquoted = report_of(ON_GPU, versions="toylib==1.3.0"), report_of(ON_GPU, "It fails to `split`.")
    for verdict in (found(world, passing), found(world, unquoted)):
        assert (verdict.status, verdict.needs_device, verdict.reproduced) == ("inconclusive", "cuda", False)
        assert (verdict.script, verdict.tried, verdict.reason_code) == (ON_GPU, (), "tried-on-cpu")
        assert "--device=cpu" not in markdown(verdict)


@pytest.mark.parametrize(
    ("line", "moved"),
    [
        ('x = torch.ones(2, device="cuda:0").cuda()', 'x = torch.ones(2, device="cpu").cpu()'),
        ("x = torch.ones(2).to('mps')", "x = torch.ones(2).to('cpu')"),
        ("s = torch.cuda.Stream()", None),
        ("x = torch.ones(2, device='cuda:1')", None),
        ("torch.distributed.init_process_group('nccl')", None),
    ],
)
def test_only_a_name_is_moved_to_the_cpu(line, moved):
    repro = on_cpu(Repro(script=f"import torch\n{line}\n"))
    assert (repro and repro.script) == (moved and f"import torch\n{moved}\n")


def test_a_missing_error_counts_beside_a_version_that_raises_it(world):
    world.library(core=lambda at: FAILS if at < 15 else WORKS)
    silent = "import toylib\n\ntoylib.halve(7)\n"
    verdict = found(
        world, report_of(silent, "It should raise ValueError for odd parts. It worked with toylib 1.1.0.")
    )
    assert claims(verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}
    assert verdict.check.startswith('check = { should_raise = "ValueError", message = "cannot split')

    verdict = found(world, report_of(silent, "It should raise ValueError. It worked with toylib 1.1.0."))
    assert (verdict.status, verdict.reproduced) == ("inconclusive", False)
    assert ['should_raise = "ValueError"' in each for each in verdict.other_specs] == [True]
    assert 'should_raise = "ValueError"' in markdown(verdict)


def test_the_eager_run_tells_whose_error_is_quoted(world):
    for name in ("numpy", "setuptools"):
        world.module(name, "1.0", -5)
    world.library("torch", core=lambda _: COMPILER, releases={"1.2.0": 1})
    said = f"Eager mode gives this, and compiled code does not raise it:\n\n{fenced(ODD)}"
    compiled = "import torch\n\ntorch.compile(torch.halve)(7)\n"
    verdict = found(world, report_of(compiled, said, "torch==1.2.0"))
    assert (verdict.reproduced, verdict.matched) == (True, "finishing without ValueError")

    verdict = found(world, report_of(compiled + "torch.halve(7)\n", said, "torch==1.2.0"))
    assert (verdict.reproduced, verdict.reason_code) == (False, "error-of-the-eager-side")
    assert 'differs_from = "eager"' in verdict.other_specs[0]


def test_each_pasted_error_is_a_reading_but_not_one_that_is_called_unrelated(world):
    world.library(core=lambda at: "def halve(number):\n    raise KeyError('half')\n" if at > 15 else WORKS)
    first, last = fenced("KeyError: 'half'"), fenced(ERROR)
    verdict = found(world, report_of(outcome=f"Here:\n\n{first}\n\nOn my laptop:\n\n{last}"))
    assert (verdict.matched, len(claims(verdict))) == ("KeyError: 'half'", 1)
    verdict = found(world, report_of(outcome=f"An unrelated error:\n\n{first}\n\nThe bug:\n\n{last}"))
    assert not verdict.reproduced


def test_a_correction_in_a_later_comment_is_run(world):
    world.library(
        core=lambda at: f"{FAILS if at > 15 else WORKS}\ndef double(number):\n    return {{}}[number]\n"
    )
    script = "import toylib\n\nstep = toylib.double\nprint(step(7))\n"
    comment = f"\n**reporter** commented\n\nSorry, I meant:\n\n{fenced('step = toylib.halve', 'python')}\n"
    verdict = found(world, report_of(script) + comment)
    assert (verdict.matched, verdict.script) == (ERROR, script.replace("double", "halve"))

    # With no error quoted, either script's may be the one that is meant.
    verdict = found(world, report_of(script, "It throws.") + comment)
    assert (verdict.reproduced, verdict.reason_code) == (False, "readings-undecided")
    assert ("toylib.double" in verdict.spec, "toylib.halve" in verdict.other_specs[0]) == (True, True)


def test_a_bystanders_script_counts_only_by_the_reporters_error(world):
    world.library(broken=range(15, 25))
    code = fenced("import toylib\nprint(toylib.halve(7))", "python")
    comment = f"\n**ana** commented\n\nHow about:\n\n{code}\n"
    assert found(world, f"# Halving\n\n{fenced(ERROR)}\n\ntoylib==1.2.0\n{comment}").matched == ERROR
    verdict = found(world, f"# Halving\n\n{fenced('OSError: no such half')}\n\ntoylib==1.2.0\n{comment}")
    assert (verdict.status, verdict.script) == ("no-repro", None)


def test_scripts_are_put_together_from_what_the_thread_has():
    main, other = "import torch, helpers\nprint(helpers.one(torch))", "def one(x):\n    return x.ones(1)"
    report = read_text(report_of(f"{main}\n", f"{fenced(ERROR)}\n\nAnd:\n\n{fenced(other, 'python')}"))
    assert report.repros[0].edits == ("wrote helpers.py at the start of the script",)

    report = read_text(report_of("import torch\nimport vendor_kit\nprint(torch.ones(1))\n"))
    assert [each.packages for each in report.other_scripts] == [("torch",)]

    posts = [
        Post("a", report_of("import torch\nprint(torch.relu(x))\n")),
        Post("a", fenced("x = torch.ones(2)")),
    ]
    assert [each.script for each in read_thread("Relu", posts).corrections] == [
        "import torch\nx = torch.ones(2)\nprint(torch.relu(x))\n"
    ]


def test_a_reading_that_the_report_contradicts_is_not_the_first():
    errors = (
        f"{fenced('IndexError: no row 0')}\n\nOn a GPU:\n\n{fenced('RuntimeError: CUDA error: bad launch')}"
    )
    assert (
        read_text(report_of("import torch\ntorch.ones(0)[0]\n", errors)).symptom.raised.type == "IndexError"
    )
    said = "It fails with torch 2.3.1. There is an unrelated error on torch 2.1.0."
    assert read_text(report_of("import torch\ntorch.ones(0)[0]\n", versions=said)).bad == {"torch": "2.3.1"}


def test_a_guess_does_not_count_by_a_failure_that_only_looks_like_the_reports(world, monkeypatch):
    monkeypatch.setattr("torchbisect.session.services.this_machine", lambda: Hardware())
    releases = {"1.1.0": 0, "1.2.0": 1}
    world.library(
        core=lambda at: WORKS.replace("number)", "number, mode=0)") if at else WORKS, releases=releases
    )
    checks = "import toylib\ndevice = 'cuda'\nassert device != 'cpu'\nassert toylib.halve(7) == 3\n"
    quoted = 'Traceback (most recent call last):\n  File "a.py", line 4, in <module>\n    assert toylib.halve(7) == 3'
    staged = fenced(
        f"import toylib\ntoylib.halve(7)\nraise ValueError('{ERROR.partition(': ')[2]}')", "python"
    )
    other_matter = fenced("import toylib\ntoylib.core.__loader__.get_data(0.5)", "python")
    reports = {
        "another assertion": report_of(checks, fenced(f"{quoted}\nAssertionError")),
        "an old release's lack": report_of(
            "import toylib\ntoylib.halve(7, mode=1)\n", "It raises TypeError.", ""
        ),
        "a bystander's raise": f"{report_of()}\n**ana** commented\n\nTo reproduce:\n\n{staged}\n",
        "another matter": f"{report_of(outcome='It raises TypeError.')}\n**reporter** commented\n\n{other_matter}\n",
    }
    assert [name for name, text in reports.items() if found(world, text).reproduced] == []


def test_a_quoted_output_is_the_failure_if_the_eager_run_does_not_print_it(world):
    for name in ("numpy", "setuptools"):
        world.module(name, "1.0", -5)
    world.library("torch", core=lambda _: COMPILER, releases={"1.2.0": 1})
    script = "import torch\n\nprint(f'size {torch.compile(abs)(14)}')\n"
    said = f"It fails, and this error is new. Terminal output:\n\n{fenced('size 7')}"
    text = report_of(script, said, "torch==1.2.0").replace("Halving stopped working", "Compiling fails")
    assert read_text(text).symptom.kind == "exception"
    assert found(world, text).matched == "the output size 7"
    assert not found(world, text.replace("(14)", "(0)").replace("size 7", "size 0")).reproduced


@pytest.mark.parametrize(("module", "is_added"), [("packaging", True), ("house_rules", False)])
def test_a_common_package_that_a_dependency_forgot_to_declare_is_added(world, module, is_added):
    world.library(broken=range(15, 25))
    world.module("wrapper", "1.0", 0, f"import {module}")
    world.module(module, "1.0", 0)
    verdict = found(world, report_of("import toylib, wrapper\n\nprint(toylib.halve(7))\n"))
    assert (("toylib", "regression", "1.1.0", "1.2.0") in claims(verdict)) == is_added
    assert (f'"{module}"' in verdict.spec) == ("undeclared-added" in verdict.note_codes) == is_added


def test_a_missing_common_package_is_not_the_error_that_a_report_only_alludes_to(world):
    world.library(core=lambda at: (FAILS if at > 15 else WORKS).replace(":\n", ":\n    import packaging\n"))
    world.module("packaging", "1.0", 0)
    verdict = world.run(report_of(outcome="It raises an error for odd numbers."), until="releases", runs=1)
    assert (verdict.matched, claims(verdict)) == (ERROR, {("toylib", "regression", "1.1.0", "1.2.0")})


@pytest.mark.parametrize(
    ("words", "count"),
    [("Here is mine:", 1), ("I can't reproduce. That is expected if you ask:", 0), ("A different bug:", 0)],
)
def test_a_bystanders_script_is_not_tried_if_it_is_said_to_show_something_else(words, count):
    other = fenced("import toylib\n\nprint(toylib.halve(7, strict=True))", "python")
    report = read_thread("Halving raises", [Post("ann", report_of()), Post("max", f"{words}\n\n{other}")])
    assert len(report.repros[1:] + report.other_scripts) == count


def test_output_that_the_report_shows_is_the_failure_if_the_eager_run_prints_other_words(world):
    for name in ("numpy", "setuptools"):
        world.module(name, "1.0", -5)
    compiler = (
        "import os\n\ndef compile(function):\n"
        "    return function if os.environ.get('TORCHDYNAMO_DISABLE') else lambda pair: {}(pair)\n"
    )
    world.library(
        "torch", core=lambda at: compiler.format("set" if at else "sorted"), releases={"1.1.0": 0, "1.2.0": 1}
    )
    script = "import torch\n\nprint('sorted', type(torch.compile(sorted)('ba')).__name__)  # {}\n"

    def report(comment):
        return report_of(script.format(comment), "The compiler fails here.", "torch==1.2.0")

    verdict = world.run(report("I get: sorted set"), until="releases", runs=1)
    assert verdict.matched == "the output sorted set"
    assert claims(verdict) == {("torch", "regression", "1.1.0", "1.2.0")}
    assert not found(world, report("expected: sorted set")).reproduced
    assert not found(world, report("a remark")).reproduced


def test_with_no_version_a_script_that_shows_no_result_is_not_failed_by_an_old_wrong_one(world):
    for name in ("numpy", "setuptools"):
        world.module(name, "1.0", -5)
    right = COMPILER.replace("number // 2\n", "number // 3\n", 1).replace("number // 2", "function(number)")
    world.library("torch", core=lambda at: right if at else COMPILER, releases={"1.1.0": 0, "1.2.0": 1})
    said, script = "The guard that it makes is wrong.", "import torch\n\n{}(torch.compile(abs)(8))\n"
    assert found(world, report_of(script.format("print"), said, "")).reported == {"torch": "1.1.0"}
    assert not found(world, report_of(script.format("abs"), said, "")).reproduced


def test_a_caption_in_brackets_does_not_begin_another_persons_post():
    report = read_text(
        f"# Halving\n\nIt is wrong.\nSee.\nBelow.\n\n[eager]\n3.5\n\n{fenced(ON_GPU, 'python')}\n"
    )
    assert [each.script for each in report.repros] == [ON_GPU]


def test_a_variable_that_may_be_the_workaround_does_not_deny_the_report(world):
    world.library(
        core=lambda at: (
            f"import os\n{FAILS if at > 15 else WORKS}if os.environ.get('TOY_SAFE'):\n    halve = abs\n"
        )
    )
    verdict = found(world, report_of(outcome=f"{fenced(ERROR)}\n\nNote that `export TOY_SAFE=1` hides it."))
    assert (verdict.status, verdict.reason_code) == ("inconclusive", "readings-undecided")
    assert ["TOY_SAFE" in each for each in (verdict.spec, *verdict.other_specs)] == [True, False]


def test_a_function_called_test_that_the_script_hands_on_needs_no_fixture():
    script = "import torch\n\ndef test(x):\n    return x\n\nprint(torch.vmap(test)(torch.ones(2)))\n"
    assert [each.script for each in read_text(report_of(script)).repros] == [script]


def test_a_script_that_asserts_its_fault_is_not_reproduced_where_the_fault_is_absent(world, monkeypatch):
    monkeypatch.setattr("torchbisect.session.services.this_machine", lambda: Hardware())
    world.library()
    pinned = "import toylib\n\nassert toylib.halve(7) == 3\n"
    elsewhere = "import toylib\n\ndevice = 'cuda'\nassert toylib.halve(7) is None\n"
    assert not found(
        world, report_of(pinned, "Note that it rounds.", "").replace("stopped working", "")
    ).reproduced
    assert not found(world, report_of(elsewhere, "The result is wrong.")).reproduced
    assert found(world, report_of(pinned, "This test fails.", "")).reproduced
