import pytest

from support.judging import first_judged
from torchbisect.core.probe import Run
from torchbisect.core.values import Frame, Raised
from torchbisect.judge.judgement import GOOD, Signature
from torchbisect.judge.statistics import chance_of_gap
from torchbisect.report.model import Logged, Stated, Symptom

CALL = Frame(file="repro.py", line=5, function="<module>", source="plan.advance(lib.Ramp(), mode=1)")
INSIDE = Frame(file="site-packages/lib/plans.py", line=80, function="advance", source="return self._step")


def raised(text, frames=(CALL, INSIDE)):
    kind, _, message = text.partition(": ")
    return Raised(type=kind, message=message, frames=frames)


def failing(*chain):
    return Run(
        exit_code=1, raised=tuple(each if isinstance(each, Raised) else raised(each) for each in chain)
    )


def signature(run, **symptom):
    found = first_judged(run, symptom=Symptom(**symptom))
    assert isinstance(found, Signature), found
    return found


def judged(reference, run):
    return signature(reference, kind="exception", raised=reference.raised[0].but(frames=())).judge([run])


@pytest.mark.parametrize(
    ("reference", "later"),
    [
        (
            "RuntimeError: sizes differ at 0x7f01 in /a/b/ops.cpp:41",
            "RuntimeError: sizes differ at 0x55aa in /src/ops.cpp:97",
        ),
        (
            "RuntimeError: lib.{grad, vjp} don't support hooks yet",
            "RuntimeError: lib transforms don't support hooks yet. Please open an issue",
        ),
        (
            "RuntimeError: the mask has a wrong shape",
            "RuntimeError: the mask has a wrong shape\n\nSet LOGS=1 and ask on the forum about anything",
        ),
        ("RuntimeError: device kernel image is invalid", "AcceleratorError: device kernel image is invalid"),
        ("AssertionError: expected 2 items, got 4", "AssertionError: expected 2 items, got 6"),
        ("KeyError: 'weight'", "KeyError: 'weight'"),
        (
            "IndexError: the axis is out of range",
            "CompileError: backend raised:\nIndexError: the axis is out of range",
        ),
    ],
)
def test_the_same_failure_survives_rewording(reference, later):
    assert judged(failing(reference), failing(later)).result == "bad"


def test_the_failure_is_found_among_chained_causes():
    wrapped = failing("LoaderError: a worker died", "IndexError: the axis is out of range")
    assert judged(failing("IndexError: the axis is out of range"), wrapped).result == "bad"


@pytest.mark.parametrize(
    ("reference", "later"),
    [
        (
            "RuntimeError: the mask has a wrong shape",
            "RuntimeError: the input has a wrong type for this kernel",
        ),
        ("KeyError: 'weight'", "KeyError: 'bias'"),
        (
            "RuntimeError: Expected dense to be true, but got false.",
            "RuntimeError: Expected sorted to be true, but got false.",
        ),
        (
            "RuntimeError: 'fold' not implemented for 'Half'",
            "RuntimeError: 'norm' not implemented for 'Half'",
        ),
        (
            "AttributeError: 'Ramp' object has no attribute '_step'",
            "AttributeError: 'Ramp' object has no attribute '_rate'",
        ),
        (
            "CompileError: backend raised:\nIndexError: the axis is out of range",
            "CompileError: backend raised:\nModuleNotFoundError: No module named 'setuptools'",
        ),
        ("RuntimeError: the mask has a wrong shape", "RuntimeError: "),
    ],
)
def test_another_failure_is_a_skip(reference, later):
    judgement = judged(failing(reference), failing(later))
    assert (judgement.result, judgement.absent) == ("skip", None)


def test_the_same_words_from_another_line_of_the_script_are_a_skip():
    elsewhere = raised("RuntimeError: the mask has a wrong shape", (CALL.but(line=2), INSIDE))
    assert judged(failing("RuntimeError: the mask has a wrong shape"), failing(elsewhere)).result == "skip"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("AttributeError: module 'lib' has no attribute 'Ramp'", "Ramp"),
        ("TypeError: advance() got an unexpected keyword argument 'mode'", "mode"),
    ],
)
def test_a_missing_api_is_told_from_a_bug_of_the_same_type(text, name):
    judgement = judged(
        failing("AttributeError: 'Ramp' object has no attribute '_step'"), failing(raised(text, (CALL,)))
    )
    assert (judgement.result, judgement.absent) == ("skip", name)


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        (failing("URLError: <urlopen error name resolution failed>"), "needs a download"),
        (failing("RuntimeError: Found no NVIDIA driver on your system"), "needs a GPU"),
        (failing("OSError: [Errno 28] No space left on device"), "disk is full"),
        (Run(ending="memory", exit_code=None, signal="SIGKILL"), "too much memory"),
        (Run(ending="timeout", exit_code=None), "out of time"),
        (Run(ending="device", exit_code=None), "device does not work"),
        (Run(stdout="s\n1 skipped in 0.02s\n"), "all skipped"),
        (Run(exit_code=3), "status 3"),
    ],
)
def test_what_could_not_be_tested_is_never_good_nor_the_bug(run, reason):
    assert reason in judged(failing("KeyError: 'weight'"), run).reason
    if run.ending != "timeout" and run.exit_code != 3:
        assert first_judged(run, symptom=Symptom()).result == "skip"


def test_a_crash_while_importing_is_not_the_reported_crash():
    crash = Run(
        ending="signal", exit_code=None, signal="SIGABRT", stack=(CALL, INSIDE), stderr="free(): invalid size"
    )
    crashes = signature(crash, kind="crash", signal="SIGABRT")
    assert crashes.judge([crash.but(signal="SIGSEGV", stderr="")]).result == "bad"
    assert crashes.judge([crash.but(stack=(CALL, INSIDE.but(function="<module>")))]).result == "skip"
    assert (
        crashes.judge([crash.but(stderr="terminate called\n  what():  thread pool is gone")]).result == "skip"
    )


def printed(reference, actual, expected, place="anywhere"):
    stated = {"actual": (Stated(text=actual),), "expected": (Stated(text=expected, place=place),)}
    return signature(Run(stdout=reference), kind="wrong-result", **stated)


@pytest.mark.parametrize(
    ("actual", "expected", "output", "result"),
    [
        ("tensor([3.0000, 1.7321])", "[1, 0.577]", "tensor([1.0000, 0.5774], grad_fn=<Div0>)", "good"),
        ("tensor([3.0000, 1.7321])", "[1, 0.577]", "[3.         1.73205081]", "bad"),
        ("tensor([3.0000, 1.7321])", "[1, 0.577]", "tensor([1.0000, 0.9000])", "skip"),
        ("tensor(0)", "tensor(0.2500)", "\n 0.25\n[torch.FloatTensor of size 1]\n", "good"),
        ("tensor(0)", "tensor(0.2500)", "tensor(nan)", "skip"),
        ("error 1e-07", "error 0.0", "error 0.0", "good"),
        ("epoch 1 loss 0.0\nepoch 2 loss 0.0", "2.5 1.5", "epoch 1 loss 2.5\nepoch 2 loss 1.5", "good"),
        ("epoch 1 loss 0.0\nepoch 2 loss 0.0", "2.5 1.5", "epoch 1 loss 2.5\nepoch 2 loss 9.0", "skip"),
        ("equal: False", "True", "equal: True", "good"),
        ("MISMATCH", "fine", "fine", "good"),
        ("torch.int64", "torch.float32", "torch.float64", "skip"),
        (
            "tensor([1.], dtype=torch.float16)",
            "tensor([1.], dtype=torch.float64)",
            "tensor([1.], dtype=torch.float64)",
            "good",
        ),
        (
            "tensor([1.], dtype=torch.float16)",
            "tensor([1.], dtype=torch.float64)",
            "tensor([1.], dtype=torch.float16)",
            "bad",
        ),
        ("size 10001", "size 10000", "size 10002", "skip"),
    ],
)
def test_printed_results(actual, expected, output, result):
    assert (
        printed(f"2.4.0+cpu\n{actual}", actual, expected).judge([Run(stdout=f"1.9.1\n{output}")]).result
        == result
    )


def test_an_expected_value_that_the_wrong_output_also_holds():
    wrong = "want [0.0, 2.0]\nhave [2.0, 2.0]\ngap 2.0"
    prints = printed(wrong, wrong, "0.0", "last")
    assert prints.judge([Run(stdout="want [0.0, 2.0]\nhave [0.0, 2.0]\ngap 0.0")]).result == "good"
    assert prints.judge([Run(stdout="want [0.0, 2.0]\nhave [0.0, 0.0]\ngap 2.0")]).result == "skip"


def test_a_wrong_value_that_is_also_printed_rightly_elsewhere():
    prints = printed("count 0\nmean 0", "0", "0.5")
    assert prints.judge([Run(stdout="count 0\nmean 0.5")]).result == "good"


def test_the_expected_output_on_the_reported_version_is_a_pass():
    guess = {
        "symptom": Symptom(kind="wrong-result", actual=(Stated(text="3"),), expected=(Stated(text="3.5"),))
    }
    assert [first_judged(Run(stdout=text), **guess).result for text in ("3.5", "9")] == ["good", "skip"]


def test_welchs_test_agrees_with_the_t_table():
    """With 4 degrees of freedom, t = 2.132 leaves 5% and t = 3.747 leaves 1%."""
    for t, chance in ((2.132, 0.05), (3.747, 0.01), (0, 0.5)):
        gap = t * (2 / 3) ** 0.5
        assert chance_of_gap([gap - 1, gap, gap + 1], [-1, 0, 1]) == pytest.approx(chance, rel=0.01)


def test_a_warning_that_the_report_does_not_quote_is_neither_the_lean_installs_nor_a_logged_failure():
    run = Run(exit_code=0, lean=True, stderr="W0101 10:00:00.000000 7 lib/count.py:9] triton not found\n")
    own = run.but(warnings=(Raised(type="UserWarning", message="the ramp is deprecated"),))
    assert first_judged(run, symptom=Symptom(kind="warning")) == GOOD
    assert first_judged(own, symptom=Symptom(kind="warning", logged=Logged(artifact="recompiles"))) == GOOD
    assert signature(own, kind="warning", names=("ramp",)).described
    assert not signature(own, kind="warning", names=("plan",)).described


def test_a_graph_counts_only_with_every_line_that_the_report_singles_out():
    def judged_with(*lines):
        run = logging("graph_code", *lines)
        quoted = Logged(artifact="graph_code", lines=("half = toy_ops.halve(left_input)", "return (half,)"))
        return first_judged(run, symptom=Symptom(kind="warning", logged=quoted))

    assert isinstance(judged_with("half = toy_ops.halve(left_input)", "return (half,)"), Signature)
    assert judged_with("half = toy_ops.divide(left_input)", "return (half,)") == GOOD


@pytest.mark.parametrize(
    ("ending", "decides"),
    [
        ("assert half == 3.5", True),
        ("assert isinstance(half, float)", False),
        ("assert half != 3.5", False),
        ("assert whole == 7", False),
        ("def check(half):\n    assert half == 3.5", False),
    ],
)
def test_only_an_assertion_of_the_printed_value_makes_the_output_no_result(ending, decides):
    script = f"import lib\nwhole, half = 7, lib.halve(7)\nprint(half)\n{ending}\n"
    found = first_judged(Run(exit_code=0, stdout="3\n"), script, symptom=Symptom(kind="wrong-result"))
    assert (found == GOOD) == decides


def logging(artifact, *lines):
    return Run(exit_code=0, stderr="".join(f"[0/0] [__{artifact}] {each}\n" for each in lines))


def test_a_guard_on_another_property_is_another_recompilation():
    guard = "- 0/0: tensor 'L['x']' {} mismatch at index 0. expected 1, actual 2"
    symptom = Symptom(kind="warning", logged=Logged(artifact="recompiles", lines=(guard.format("stride"),)))
    assert first_judged(logging("recompiles", guard.format("size")), symptom=symptom).result == "skip"
    assert isinstance(first_judged(logging("recompiles", guard.format("stride")), symptom=symptom), Signature)


def test_a_graph_is_the_same_without_its_types():
    typed = 'copy: "f32[4]" = left.clone();  left = None'
    found = signature(
        logging("graph_code", typed), kind="warning", logged=Logged(artifact="graph_code", lines=(typed,))
    )
    results = [
        found.judge([logging("graph_code", each)]).result
        for each in ("copy = left.clone()", "return (left,)")
    ]
    assert results == ["bad", "good"]


def test_a_graph_break_on_the_same_line_for_another_function_is_not_the_failure():
    def breaking(name):
        reason = f"Reason: Unsupported: call_function BuiltinVariable({name}) on a tensor argument"
        return logging("graph_breaks", "Graph break in user code at repro.py:1", reason), reason

    run, reason = breaking("sorted")
    symptom = Symptom(kind="warning", logged=Logged(artifact="graph_breaks", lines=(reason,)))
    found = first_judged(run, "print(sorted([x]))\n", symptom=symptom)
    assert (found.judge([run]).result, found.judge([breaking("print")[0]]).result != "bad") == ("bad", True)
