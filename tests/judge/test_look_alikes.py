"""Runs that resemble the failure, or a pass, and are neither."""

import pytest

from support.judging import first_judged
from torchbisect.core.probe import Run
from torchbisect.core.values import Frame, Raised
from torchbisect.judge.checks.measures import Measures
from torchbisect.judge.judgement import OTHER_NUMBERS, Signature
from torchbisect.judge.obstacles import is_setup_fault
from torchbisect.judge.wording import alike
from torchbisect.report.model import Symptom

FRAMES = (
    Frame(file="repro.py", line=5, function="<module>", source="lib.run(model)"),
    Frame(file="site-packages/lib/core.py", line=80, function="run", source="return step()"),
)
NO_FILE = "FileNotFoundError: [Errno 2] No such file or directory: "


def raised(text):
    kind, _, message = text.partition(": ")
    return Raised(type=kind, message=message, frames=FRAMES)


def failing(*chain):
    return Run(exit_code=1, raised=tuple(map(raised, chain)))


def recognised(run, stated=None, **claim):
    symptom = Symptom(kind="exception", raised=raised(stated).but(frames=())) if stated else Symptom()
    return first_judged(run, symptom=symptom, **claim)


@pytest.mark.parametrize(
    ("template", "first", "later", "result"),
    [
        ("Could not run {} with arguments from this backend", "aten::relu", "aten::addmm", "skip"),
        ("Could not run '{}' with these arguments", "aten::add.Tensor", "aten::mul.Tensor", "skip"),
        ("the parameter '{}' has no gradient after the step", "weight", "bias", "skip"),
        ("the parameter `{}` has no gradient after the step", "fc1.weight", "fc2.weight", "skip"),
        ("this kernel is not implemented yet for '{}'", "Half", "BFloat16", "skip"),
        ("cannot trace through a module of type '{}' here", "Linear", "Conv2d", "skip"),
        ("cannot trace through a module of type '{}' here", "NoneType", "Tensor", "skip"),
        ("cannot trace through a module of type '{}' here", "NNVariable", "ModuleVariable", "bad"),
        ("cannot trace through a call of {} here", "lib.nn.fold", "lib.nn.functional.fold", "bad"),
        ("Could not run '{}' with these arguments", "aten::add", "aten::add.Tensor", "bad"),
        ("'{}' is not implemented yet for 'Half'", "_th_addmm", "addmm_impl_cpu_", "bad"),
        ("{} do not support saved hooks", "'grad', 'vjp'", "'jacrev', 'vjp', 'grad'", "bad"),
        ("the buffer '{}' was freed before its use", "buf3", "buf12", "bad"),
        ("{} does not support saved tensor hooks", "grad", "`lib.grad`", "bad"),
        ("{}", "'f' cannot fold sparse input data", "cannot fold sparse input data, try 'g'", "bad"),
    ],
)
def test_a_replaced_name_is_another_failure_and_a_reworded_one_is_not(template, first, later, result):
    first, later = (f"RuntimeError: {template.format(name)}" for name in (first, later))
    script = "model = Sequential(Conv2d(), Linear())"
    assert recognised(failing(first), first, script=script).judge([failing(later)]).result == result
    assert isinstance(recognised(failing(later), first, script=script), Signature) == (result == "bad")


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("RuntimeError: expected shape [4, 3], got [3, 4]", "RuntimeError: expected shape [4, 3], got [4]"),
        ("RuntimeError: cannot multiply (10x20 and 5x2)", "RuntimeError: cannot multiply (10x21 and 5x2)"),
        ("AssertionError: expected 2 samples, got 4", "AssertionError: expected 2 samples, got 6"),
    ],
)
def test_quoted_shapes_and_counts_identify_a_failure(first, later):
    signature = recognised(failing(first), first)
    other = signature.judge([failing(later)])
    assert (other.result, other.code, other.reason) == ("bad", OTHER_NUMBERS, later)
    runs = map(failing, (first, later, "KeyError: 'x'"))
    assert [signature.exactly().judge([run]).result for run in runs] == ["bad", "good", "skip"]
    assert recognised(failing(first), later).exactly() is None
    assert recognised(failing(first)).exactly() is None


@pytest.mark.parametrize(
    "template",
    [
        "AssertionError: got [0.{}, 0.0], wanted [2.0, 5.0]",
        "AssertionError: Mismatched elements: {} / 12",
        "RuntimeError: DataLoader worker (pid {}) exited unexpectedly",
        "RuntimeError: no answer within {} seconds",
    ],
)
def test_measured_numbers_identify_nothing(template):
    signature = recognised(failing(template.format(3)), template.format(3))
    assert signature.judge([failing(template.format(7))]).result == "bad"
    assert signature.exactly() is None


def test_addresses_and_line_numbers_are_not_other_numbers():
    text = "RuntimeError: rank of {} at /src/ops.cpp:{n}, fold.h:{n}, line {n} is not 2"
    first, later = text.format("0x7f0012", n=41), text.format("0x55aa34", n=97)
    assert recognised(failing(first), first).judge([failing(later)]).model_dump(exclude_defaults=True) == {
        "result": "bad"
    }


@pytest.mark.parametrize(
    ("run", "code", "mendable"),
    [
        (failing(NO_FILE + "'model.pt'"), "missing-file", True),
        (failing("PermissionError: [Errno 13] Permission denied: 'model.pt'"), "missing-file", True),
        (failing("ValueError: The provided filename model.pt does not exist"), "missing-file", True),
        (failing("LoaderError: a worker died", NO_FILE + "'data/model.pt'"), "missing-file", True),
        (Run(exit_code=1, stderr="cat: model.pt: No such file or directory"), "missing-file", True),
        (failing("InductorError: InvalidCxxCompiler: No working C++ compiler"), "needs-compiler", True),
        (failing("URLError: <urlopen error name resolution failed>"), "needs-download", True),
        (failing("RuntimeError: No CUDA GPUs are available"), "needs-gpu", True),
        (Run(exit_code=127, stderr="sh: 1: ffmpeg: not found"), "missing-program", True),
        (Run(ending="memory", exit_code=None), "memory", True),
        (Run(ending="timeout", exit_code=None), "timeout", False),
        (
            failing("InductorError: ModuleNotFoundError: No module named 'setuptools'"),
            "missing-module",
            False,
        ),
        (
            failing("OSError: libx.so: cannot open shared object file: No such file or directory"),
            "other-failure",
            False,
        ),
        (Run(exit_code=5, stderr="Ran 0 tests in 0.000s\n\nNO TESTS RAN"), "no-tests", False),
    ],
)
def test_what_a_run_lacked(run, code, mendable):
    judgement = recognised(failing("KeyError: 'weight'")).judge([run])
    assert (judgement.result, judgement.code) == ("skip", code)
    assert is_setup_fault(run, None) == is_setup_fault(run, raised("KeyError: 'weight'")) == mendable
    if code == "missing-file":
        assert "model.pt" in judgement.reason
        assert recognised(run, has_good=True) == judgement


def test_a_missing_file_is_the_bug_only_where_that_file_is_quoted():
    run = failing(NO_FILE + "'site-packages/lib/table.json'")
    quoted = NO_FILE + "'/home/a/lib/table.json'"
    assert recognised(run, quoted).judge([run]).result == "bad"
    assert recognised(run, quoted).judge([failing(NO_FILE + "'data/model.pt'")]).code == "missing-file"
    assert not is_setup_fault(run, raised(quoted))
    for other in (NO_FILE + "'/home/a/lib/other.json'", "FileNotFoundError"):
        assert recognised(run, other).code == "missing-file"
        assert is_setup_fault(run, raised(other))
    shown = run.but(stderr=quoted)
    assert recognised(shown, match="Error").code == "missing-file"
    assert isinstance(recognised(shown, match=r"table\.json"), Signature)


def compared(first, later):
    return recognised(Run(stdout=first), has_good=True).judge([Run(stdout=later)]).result


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("2026-03-01 09:59:58,120 INFO", "2026-03-02 10:00:03,007 INFO"),
        ("2026-03-01T09:59:58+00:00", "2026-03-02T10:00:03.5+00:00"),
        ("[09:59]", "[10:00]"),
        ("Sat Feb 28 23:59:58 2026", "Sun Mar  1 00:00:03 2026"),
        ("run 20260301-0959", "run 20260301-1000"),
        ("at 1772359198", "at 1772359203"),
        ("done in 0.0s", "done in 1m 2.5s"),
        ("train_time: 0", "train_time: 1"),
        ("pid=7", "pid=8"),
        ("<Net at 0x7f01> 140234567890123", "<Net at 0x55aa> 139934567890456"),
        ("3f2b8c1e-9a4d-4e6f-8b1a-2c3d4e5f6a7b", "00aa8c1e-1111-4e6f-9b1a-ffff4e5f6a7b"),
        ("/tmp/run_ab12cd34/out.pt", "/var/a1/tmp/run_9_x8y7z6/out.pt"),
        ("site-packages/lib-1.2/lib/__init__.py", "/env/python3.9/site-packages/lib.py"),
        ("lib v1.9.1", "lib v2.1.0a0+git3f2b8c1"),
        ("__version__ = 1.9", "__version__ = 2.0"),
    ],
)
def test_clocks_and_identifiers_make_no_difference(first, later):
    assert compared(f"{first} sum 3.5", f"{later} sum 3.5") == "bad"
    assert compared(f"{first} sum 3.5", f"{later} sum 4.5") == "good"


@pytest.mark.parametrize(
    "template", ["x[10:2{}]", "214748364{}", "{} steps", "timesteps: {}", "{}/10", "1.{}"]
)
def test_results_that_resemble_clocks_still_count(template):
    assert compared(template.format(3), template.format(7)) == "good"


@pytest.mark.parametrize(
    ("line", "higher"),
    [
        ("accuracy: @", True),
        ("loss 0.3 val_acc @", True),
        ("loss @ accuracy 0.9", False),
        ("accuracy 0.9, loss=@", False),
        ("PSNR at epoch 3: @ dB", True),
        ("top-1 error: @", False),
        ("accuracy drop: @", False),
        ("time 3 s, @ images/s", True),
        ("speed: @ ms/step", False),
        ("took @ s (250 it/s)", False),
        ("@ GB/s", True),
        ("mAP@0.5 @", True),
        ("log-likelihood @", True),
        ("negative log-likelihood @", False),
        ("result @", False),
    ],
)
def test_the_direction_of_a_metric_is_guessed_from_its_label(line, higher):
    run = Run(stdout="0.75".join(line.rsplit("@", 1)))
    assert recognised(run, metric=r"(0\.75)").higher_is_better == higher


@pytest.mark.parametrize("higher", [False, True])
def test_metrics_keep_their_order_through_zero(higher):
    measures = Measures(description="", quantity="printed", pattern="ll (.*)", higher_is_better=higher)
    readings = [measures.reading(Run(stdout=f"ll {each}")) for each in (-120, -100, -0.5, 0, 0.5, 100, 120)]
    assert readings == sorted(set(readings), reverse=higher)
    assert readings[1] - readings[0] == pytest.approx(readings[-1] - readings[-2])


def test_one_assert_is_one_failure_however_pytest_explains_it():
    def failed(line, more=""):
        frame = Frame(file="tests/test_io.py", line=line, function="test_size", source="assert found == [0]")
        return Raised(type="AssertionError", message=f"assert [62] == [0]{more}", frames=(frame,))

    explained = failed(8, "\n  At index 0 diff: 62 != 0\n  Use -v to get more diff")
    assert alike(explained, failed(8))
    assert not alike(explained, failed(9))


LOWERING = "no lowering is registered for operator "


@pytest.mark.parametrize(
    ("function", "source", "later", "is_alike"),
    [
        ("need", f"raise ValueError(f'{LOWERING}{{op}}')", LOWERING + "add", False),
        ("other", f"raise ValueError('{LOWERING}add')", LOWERING + "add", False),
        ("need", f"raise ValueError(f'{LOWERING}{{op}}')", LOWERING + "divide, nor for add", True),
        ("other", f"raise ValueError(f'{LOWERING}{{op}}')", LOWERING + "divide", True),
        (
            "need",
            "raise ValueError(f'no lowering exists for operator {op}')",
            "no lowering exists for operator divide",
            True,
        ),
        ("other", "raise ValueError(message)", "no lowering exists for operator divide", True),
    ],
)
def test_a_word_that_one_raise_fills_in_or_another_function_says_is_no_rewording(
    function, source, later, is_alike
):
    def error(function, source, message):
        frames = (FRAMES[0], FRAMES[1].but(function=function, source=source))
        return Raised(type="ValueError", message=message, frames=frames)

    first = error("need", f"raise ValueError(f'{LOWERING}{{op}}')", LOWERING + "divide")
    assert alike(first, error(function, source, later)) == is_alike
