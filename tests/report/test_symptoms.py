import pytest

from torchbisect.core.values import Frame, Raised
from torchbisect.report import read_text

SCRIPT = "```python\nimport torch\nprint(torch.ones(2).sum())\n```\n\n"


def symptom(words, script=SCRIPT):
    return read_text(script + words).symptom


@pytest.mark.parametrize(
    ("words", "actual", "expected"),
    [
        ("It prints `tensor(3.)` instead of `tensor(2.)`.", ["tensor(3.)"], ["tensor(2.)"]),
        ("Instead of `tensor(2.)` I get `tensor(3.)`.", ["tensor(3.)"], ["tensor(2.)"]),
        ("I expected 2.5 but got 3.5.", ["3.5"], ["2.5"]),
        ("I get 3.5, not 2.5.", ["3.5"], ["2.5"]),
        ("The result is 3.5 where it should be 2.5.", ["3.5"], ["2.5"]),
        ("This gives 3.5 when it should give 2.5.", ["3.5"], ["2.5"]),
        ("Expected: `[1, 2]`\nActual: `[2, 1]`", ["[2, 1]"], ["[1, 2]"]),
        ("Expected: [1, 2]\nGot: [2, 1]", ["[2, 1]"], ["[1, 2]"]),
        ("**Expected output:** tensor(2.)\n**Actual output:** tensor(3.)", ["tensor(3.)"], ["tensor(2.)"]),
        ("It returns False; it should return True.", ["False"], ["True"]),
        ("I see nan. The correct answer is 0.25.", ["nan"], ["0.25"]),
        ("It should not be 3.5. NumPy gives 2.5.", ["3.5"], ["2.5"]),
        ("The output is `3.5`, whereas `2.5` is expected.", ["3.5"], ["2.5"]),
        ("It used to print 12 and now prints 13.", ["13"], ["12"]),
        ("torch 2.1.0 prints 13.5, while torch 2.0.1 correctly prints 12.5.", ["13.5"], ["12.5"]),
        (
            "On torch 2.1.0 this is wrong: `tensor(3.)`. On 2.0.1 it gives `tensor(2.)`.",
            ["tensor(3.)"],
            ["tensor(2.)"],
        ),
        ("On paper the entries are 0.5, 1.5 and -2.5.", [], ["0.5 1.5 -2.5"]),
        ("The shape comes out as (2, 3) rather than (3, 2).", ["(2, 3)"], ["(3, 2)"]),
        ("The dtype should be `torch.float32`, but it is `torch.int64`.", ["torch.int64"], ["torch.float32"]),
        ("`torch.sum` is wrong with `dim=0` for 3 rows, in 2 of 5 cases, since 1.9.", [], []),
        ("The wrong result should be the same as `x.sum(0)`. I use 4 workers.", [], []),
        ("Output:\n```\n3.5\n```\nI would have expected\n```\n2.5\n```", ["3.5"], ["2.5"]),
        ("I expected\n```\n2.5\n```\nbut the output is\n```\n3.5\n```", ["3.5"], ["2.5"]),
        ("```\n3.5\n```\ninstead of\n```\n2.5\n```", ["3.5"], ["2.5"]),
        ("Instead of two I get the wrong\n```\n3.5\n```", ["3.5"], []),
        ("torch 2.1.0 (wrong):\n```\n3.5\n```\ntorch 2.0.1:\n```\n2.5\n```", ["3.5"], ["2.5"]),
        ("```\n# torch 2.0.1 (right)\n2.5\n# torch 2.1.0 (wrong)\n3.5\n```", ["3.5"], ["2.5"]),
        ("```\n3.5\n```\n## Expected behavior\nIt prints `2.5`.", ["3.5"], ["2.5"]),
        ("It says `mismatch`. It should say `all equal`.", ["mismatch"], ["all equal"]),
        ('It prints "sum is 3" but should print "sum is 2".', ["sum is 3"], ["sum is 2"]),
        ("I get 0.75. I should get zero.", ["0.75"], ["0"]),
        ("The wrong sum is:\n\n    3.5\n\nand the right one:\n\n    2.5\n", ["3.5"], ["2.5"]),
    ],
)
def test_stated_output(words, actual, expected):
    found = symptom(words)
    assert found.kind == "wrong-result"
    assert ([each.text for each in found.actual], [each.text for each in found.expected]) == (
        actual,
        expected,
    )


@pytest.mark.parametrize(
    ("lines", "actual", "expected"),
    [
        ("print(x)  # tensor(3.), should be tensor(2.)", ["tensor(3.)"], ["tensor(2.)"]),
        ("print(x)  # prints 3.5, expected 2.5", ["3.5"], ["2.5"]),
        ("print(x)  # expected 2.5, got 3.5", ["3.5"], ["2.5"]),
        ("print(x)\n# Output: 3.5\n# Expected: 2.5", ["3.5"], ["2.5"]),
        ("y = x + 1  # (2, 3)\nprint(y)  # -> False (wrong)", ["False"], []),
        ("print(x)\n# tensor([[1, 2],\n#         [3, 4]])  wrong", ["tensor([[1, 2],\n[3, 4]])"], []),
    ],
)
def test_output_in_comments(lines, actual, expected):
    found = symptom("", f"```python\nimport torch\nx = torch.ones(2)\n{lines}\n```")
    assert ([each.text for each in found.actual], [each.text for each in found.expected]) == (
        actual,
        expected,
    )


def test_a_value_can_have_a_place():
    [stated] = symptom("The final value ought to be 0.").expected
    assert (stated.text, stated.place) == ("0", "last")


def test_a_sessions_echo_is_the_actual_output():
    found = symptom("It should be 2.5 instead.", "```\n>>> torch.ones(2).sum()\ntensor(3.)  <-- wrong\n```\n")
    assert [each.text for each in found.actual] == ["tensor(3.)"]


@pytest.mark.parametrize(
    ("words", "kind", "name"),
    [
        ("This raises a `ValueError`.", "exception", "ValueError"),
        ("It should raise a ValueError but silently returns garbage.", "wrong-result", None),
        ("No RuntimeError, it just hangs.", "hang", None),
        ("It crashes:\n```\nValueError: no\n```", "exception", "ValueError"),
        ("```\nzsh: segmentation fault  python a.py\n```", "crash", None),
        (
            "```\nterminate called after throwing an instance of 'c10::Error'\n  what():  no\n```",
            "crash",
            None,
        ),
        (
            "```\nRuntimeError: DataLoader worker (pid 1) is killed by signal: Bus error.\n```",
            "exception",
            "RuntimeError",
        ),
        ("```\ntorch.OutOfMemoryError: CUDA out of memory.\n```", "exception", "OutOfMemoryError"),
        (
            "Memory grows each step until\n```\ntorch.OutOfMemoryError: CUDA out of memory.\n```",
            "memory",
            "OutOfMemoryError",
        ),
        ("```\nAssertionError: Tensor-likes are not close!\n```", "wrong-result", "AssertionError"),
        ("```\nAssertionError: Torch not compiled with CUDA enabled\n```", "exception", "AssertionError"),
        ("```\nnumpy.AxisError: axis 3\n```", "exception", "AxisError"),
        ("```\ntorch._dynamo.exc.Unsupported: hasattr\n```", "exception", "Unsupported"),
        ("```\n/a/b.py:3: UserWarning: old\n  f()\nKeyError: 'x'\n```", "exception", "KeyError"),
        ("The numbers are wrong.\n```\n/a/b.py:3: UserWarning: old\n  f()\n3.5\n```", "wrong-result", None),
        ("It went from 20 ms to 300 ms per call.", "slow", None),
        ("The process takes 3 GB more than it did, until the kernel kills it.", "memory", None),
        ("It sits there at 100% CPU and I have to kill it.", "hang", None),
        (
            "```\nKeyError: 'a'\n```\nIf I pass a list instead, I get\n```\nTypeError: b\n```",
            "exception",
            "KeyError",
        ),
    ],
)
def test_kinds(words, kind, name):
    found = symptom(words)
    assert (found.kind, found.raised and found.raised.type) == (kind, name)


def test_frames_and_a_message_that_begins_on_the_next_line():
    found = symptom(
        '```\nTraceback (most recent call last):\n  File "a.py", line 2, in <module>\n    f()\n'
        '  File "/v/torch/b.py", line 9, in f\n    raise Odd(\n    ^^^^\nOdd: \nfirst\nsecond\n\nadvice\n```'
    )
    assert (found.raised.type, found.raised.message) == ("Odd", "first\nsecond")
    assert found.raised.frames == (
        Frame(file="a.py", line=2, function="<module>", source="f()"),
        Frame(file="/v/torch/b.py", line=9, function="f", source="raise Odd("),
    )


def test_a_traceback_joined_into_one_line():
    found = symptom(
        'File "a.py", line 2, in go f(x) File "t/b.py", line 9, in f return 1 / x KeyError: odd one'
    )
    assert [frame.source for frame in found.raised.frames] == ["f(x)", "return 1 / x"]
    assert found.raised.message == "odd one"


def test_torchscript_marks_its_own_line():
    report = read_text(
        "RuntimeError:\nno good:\nat /v/tv/u.py:14:5\ndef f(x):\n    return x.y\n           ~~~ <--- HERE\n"
    )
    assert report.sightings[0].frames == (Frame(file="/v/tv/u.py", line=14, source="return x.y"),)
    assert not report.repros


def test_a_warning_has_its_place():
    report = read_text(
        SCRIPT + "A new warning:\n```\n/v/torch/c.py:31: FutureWarning: going away\n  old()\n```"
    )
    frame = Frame(file="/v/torch/c.py", line=31, source="old()")
    assert report.symptom.raised == Raised(type="FutureWarning", message="going away", frames=(frame,))
    assert [(each.frames, each.raised) for each in report.sightings] == [((frame,), False)]


def test_a_launchers_exception_is_not_the_failure():
    log = (
        "[rank0]: KeyError: 'w'\n\ntorch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n====="
    )
    assert symptom(f"```\n{log}\n```").raised.type == "KeyError"


@pytest.mark.parametrize(
    ("words", "signal"),
    [
        ("It segfaults.", "SIGSEGV"),
        ("```\nIllegal instruction (core dumped)\n```", "SIGILL"),
        ("The kernel dies.", None),
    ],
)
def test_signals(words, signal):
    assert (symptom(words).kind, symptom(words).signal) == ("crash", signal)


@pytest.mark.parametrize(
    ("words", "intermittent", "factor"),
    [
        ("It is 3x slower.", False, 3),
        ("About 25% slower in one run out of four.", True, 1.25),
        ("It uses twice as much memory.", False, 2),
        ("It fails sometimes.", True, None),
        ("It fails every time, it is not flaky.", False, None),
    ],
)
def test_how_often_and_how_much(words, intermittent, factor):
    assert (symptom(words).intermittent, symptom(words).factor) == (intermittent, factor)


def test_an_exception_that_the_script_raises_after_comparing_is_a_wrong_result():
    code = "import torch\nif not torch.equal(torch.ones(1), torch.ones(1)):\n    raise ValueError('they are apart')"
    assert symptom("```\nValueError: they are apart\n```", f"```\n{code}\n```\n").kind == "wrong-result"


def test_a_comment_among_commands_displays_nothing():
    commands = "# Hello\n\n```\npip list\n# and afterwards:\npython show_versions.py\n```\n"
    assert read_text(commands).symptom.kind == "none"


@pytest.mark.parametrize(
    ("title", "kind"),
    [("Summing stopped working", "wrong-result"), ("python.exe has stopped working", "crash")],
)
def test_only_a_process_that_stopped_working_is_a_crash(title, kind):
    assert read_text(f"# {title}\n\n{SCRIPT}").symptom.kind == kind


@pytest.mark.parametrize(
    ("title", "line", "words", "artifact"),
    [
        ("Unexpected type causes a graph break", "print(torch._dynamo.explain(abs)(1))", "", "graph_breaks"),
        ("Unexpected value after a graph break", "print(torch.compile(abs)(1))", "", None),
        ("Graph break on abs", "torch.compile(abs, fullgraph=True)(1)", "", None),
        ("It specializes on an int and reuses it", "print(torch.compile(abs)(1))", "", None),
        ("Missing guard", "print(torch.compile(abs)(1))", "It should recompile but does not.", None),
        ("Files are left", "print(torch.compile(abs)(1))", "The second call recompiles.", None),
        (
            "exc.Unsupported: builtin: abs",
            "torch.compile(abs)(1)",
            "### Versions\nTsx abort: no",
            "graph_breaks",
        ),
        ("Abs", "torch.compile(abs)(1)", "It crashes:\n```\nUnsupported: builtin: abs\n```", None),
        ("Abs", "torch.compile(abs)(1)", "```\nUnsupported: builtin: abs\n```", "graph_breaks"),
        ("Abs", "torch.compile(abs, fullgraph=True)(1)", "```\nUnsupported: builtin: abs\n```", None),
        ("Recompiles for each int", "torch.compile(abs, fullgraph=True)(1)", "", "recompiles"),
    ],
)
def test_which_log_of_the_compiler_shows_the_failure(title, line, words, artifact):
    logged = read_text(f"# {title}\n\n```python\nimport torch\n{line}\n```\n\n{words}\n").symptom.logged
    assert (logged and logged.artifact) == artifact


@pytest.mark.parametrize(("words", "actual"), [("It has no docstring.", []), ("The count is wrong.", ["1"])])
def test_a_lone_common_value_in_a_comment_is_the_failure_only_if_something_is_called_wrong(words, actual):
    report = read_text(f"# Counting\n\n```python\nimport torch\nprint(torch.count())  # 1\n```\n\n{words}\n")
    assert [each.text for each in report.symptom.actual] == actual


@pytest.mark.parametrize(
    ("title", "words", "message"),
    [
        ("Dynamo does not support `abs`", "# a remark", None),
        ("Abs", "It throws `Unsupported: builtin: abs` here.", "builtin: abs"),
    ],
)
def test_what_a_full_graph_does_not_support_is_an_exception(title, words, message):
    code = "import torch\ntorch.compile(abs, fullgraph=True)(1)  # one"
    symptom = read_text(f"# {title}\n\n```python\n{code}\n```\n\n{words}\n").symptom
    assert (symptom.kind, symptom.raised and symptom.raised.message) == ("exception", message)
