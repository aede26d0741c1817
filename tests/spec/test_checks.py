"""Each written check, on a run that fails it, one that passes and one that is neither."""

import pytest

from support.specs import checking
from torchbisect.core.probe import Run
from torchbisect.core.values import Frame, Raised
from torchbisect.judge.checks import check_matching
from torchbisect.judge.judgement import Signature
from torchbisect.judge.recognise import recognise
from torchbisect.spec import read_spec

FINE = Run(stdout="3.5\n")
CALL = Frame(file="repro.py", line=3, source="toylib.halve(7, exact=True)")


def raising(kind, message, cause=None):
    return Run(
        exit_code=1,
        raised=(Raised(type=kind, message=message, frames=(CALL,)), *(cause.raised if cause else ())),
    )


def warning(text):
    return FINE.but(warnings=(Raised(type="UserWarning", message=text),))


def compared(own, reference):
    return Run(stdout=f"{own}\n--- for reference, on the CPU ---\n{reference}\n")


SPLIT, OTHER = raising("ValueError", "cannot\n  split 7"), raising("KeyError", "x")
ABSENT = raising("TypeError", "halve() got an unexpected keyword argument 'exact'")
SEGV, HANG = Run(ending="signal", signal="SIGSEGV", exit_code=None), Run(ending="timeout", exit_code=None)
CASES = [
    (
        '{ raises = "ValueError", message = "cannot split" }',
        SPLIT,
        FINE,
        raising("ValueError", "cannot divide 7"),
    ),
    ('{ raises = "builtins.ValueError" }', SPLIT, FINE, raising("KeyError", "x", cause=SPLIT)),
    ('{ raises = "ValueError" }', raising("BackendCompilerFailed", "it raised:\nValueError: no"), FINE, HANG),
    ('{ raises = "TypeError" }', raising("TypeError", "odd"), FINE, ABSENT),
    ('{ raises = "ValueError", caught = true }', Run(caught=SPLIT.raised), FINE, Run(caught=OTHER.raised)),
    ('{ should_raise = "ValueError" }', FINE, SPLIT, OTHER),
    ('{ should_raise = "ValueError", message = "split" }', FINE, SPLIT, raising("ValueError", "no")),
    ('{ should_raise = "TypeError" }', FINE, raising("TypeError", "odd"), ABSENT),
    ('{ crashes = "segv" }', SEGV, FINE, SEGV.but(signal="SIGFPE")),
    ("{ crashes = true }", SEGV, FINE, SEGV.but(signal="SIGKILL")),
    ("{ hangs = true }", HANG, FINE, SPLIT),
    ("{ exits = 3 }", Run(exit_code=3), FINE, Run(exit_code=4)),
    ("{ exits = 1 }", Run(exit_code=1), FINE, OTHER),
    ('{ warns = "odd sizes" }', warning("odd sizes are rounded"), warning("even sizes are rounded"), SPLIT),
    ('{ logs = "fell back" }', FINE.but(stderr="W0101] fell back to eager"), FINE, SPLIT),
    (r"{ matches = 'loss \d+' }", Run(stdout="loss 12"), FINE, SPLIT),
    ("{ prints = 3, instead_of = 3.5 }", Run(stdout="3\n"), FINE, Run(stdout="4\n")),
    ('{ prints = "3.50001" }', Run(stdout="half: 3.50001\n"), FINE, Run()),
    ("{ prints = false }", Run(stdout="False\n"), Run(stdout="True\n"), OTHER.but(stdout="False\n")),
    ("{ should_print = 3.5 }", Run(stdout="4\n"), FINE, SPLIT),
    ('{ should_print = "[1, 2]" }', Run(stdout="[1, 2, 3] [[1, 2]]\n"), Run(stdout="tensor([1,2])\n"), SPLIT),
    ('{ should_print = "cuda:0" }', Run(stdout="on cpu:0\n"), Run(stdout="on cuda:0\n"), SPLIT),
    ('{ should_print = "0.0" }', Run(stdout="1e-09 -0.0 10.0\n"), Run(stdout="0.0\n"), Run()),
    ('{ prints = "4", instead_of = "4.0" }', Run(stdout="4\n"), Run(stdout="4.0\n"), FINE),
    ('{ should_raise = "ValueError", message = "7" }', FINE, SPLIT, Run(caught=SPLIT.raised)),
    ('{ differs_from = "cpu" }', compared(3, 3.5), compared(3.5, 3.5), SPLIT),
]


@pytest.mark.parametrize(("text", "bad", "good", "neither"), CASES, ids=[each[0] for each in CASES])
def test_a_run_is_bad_or_good_by_the_checks_words_and_anything_else_is_a_skip(text, bad, good, neither):
    check = read_spec(checking(text)).check
    signature = recognise(check, "", bad, 0)
    assert [signature.judge([run]).result for run in (bad, good, neither)] == ["bad", "good", "skip"]
    assert recognise(check, "", good, 0).result == "good"


@pytest.mark.parametrize(
    "run",
    [SPLIT, SEGV, HANG, Run(exit_code=3), FINE, raising("OSError", "bad block at 0x7f12ab34 in /tmp/a/b.py")],
)
def test_the_check_on_offer_does_match(run):
    assert isinstance(recognise(check_matching(run), "", run, 0), Signature)


def test_the_check_on_offer_leaves_out_what_differs_from_run_to_run():
    assert (
        check_matching(raising("OSError", "cannot map the block at 0x7f12ab34")).message
        == "cannot map the block at"
    )


@pytest.mark.parametrize("kind", ["logs", "matches"])
def test_a_line_of_the_script_that_a_warning_quotes_was_not_printed(kind):
    script, check = 'toylib.check(1, "MISMATCH")', read_spec(checking(f'{{ {kind} = "MISMATCH" }}')).check
    signature = recognise(check, script, Run(stdout="MISMATCH\n"), 0)
    assert signature.judge([Run(stderr=f"repro.py:2: UserWarning: old\n  {script}\n")]).result == "good"
