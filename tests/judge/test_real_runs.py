"""What the judge makes of handlers and test runners, as the local sandbox really reports them."""

import itertools
import sysconfig
import threading

import pytest

from support.environments import make_environment, probe_of
from support.judging import first_judged
from torchbisect.core.values import Raised
from torchbisect.judge.judgement import Signature
from torchbisect.judge.obstacles import is_setup_fault
from torchbisect.options import Options
from torchbisect.report.model import Stated, Symptom
from torchbisect.sandbox import open_sandbox

BROKEN = "def halve(n):\n    raise ValueError('cannot split an odd number')\n"
FIXED = "def halve(n):\n    return n / 2\n"
RENAMED = BROKEN.replace("halve", "half")
STATED = Symptom(kind="exception", raised=Raised(type="ValueError", message="cannot split an odd number"))
OPTIONAL = "try:\n    import lib.extra\nexcept ImportError:\n    pass\n"


@pytest.fixture
def run(tmp_path):
    options, count = Options(no_upstream=True, sandbox="none"), itertools.count()
    with open_sandbox(
        options, fetched=False, scratch=tmp_path, stop=threading.Event(), notify=pytest.fail
    ) as sandbox:

        def run(script, library=BROKEN, files=None, **probe):
            files = {"lib/__init__.py": library, **(files or {})}
            environment = make_environment(tmp_path / f"env{next(count)}", files)
            return sandbox.run(probe_of(script, watch_handlers=True, **probe), [environment])

        yield run


@pytest.mark.parametrize(
    "body",
    [
        "import lib\ntry:\n    print(lib.halve(7))\nexcept Exception as e:\n    print('FAIL', e)\n",
        "try:\n    from lib import halve\n    print(halve(7))\nexcept Exception as e:\n    print('FAIL', e)\n",
    ],
)
def test_a_renamed_function_is_no_fix(run, body):
    script = OPTIONAL + body
    broken = run(script, files={"lib/extra.py": ""})
    fixed, renamed = run(script, FIXED), run(script, RENAMED)
    for claim in ({"match": "cannot split"}, {"match": "FAIL"}, {"has_good": True}, {"symptom": STATED}):
        signature = first_judged(broken, **{"symptom": Symptom(), "script": script, **claim})
        assert [signature.judge([each]).result for each in (broken, fixed)] == ["bad", "good"]
        judgement = signature.judge([renamed])
        assert (judgement.result, judgement.code, judgement.absent) == ("skip", "absent-api", "halve")


def test_a_traceback_from_a_thread_is_no_pass(run):
    script = "import lib, threading\nthreading.Thread(target=lambda: print(lib.halve(7))).start()\n"
    signature = first_judged(run(script), symptom=Symptom(), match="cannot split")
    assert signature.judge([run(script, FIXED)]).result == "good"
    assert signature.judge([run(script, RENAMED)]).absent == "halve"
    assert signature.judge([run(script, "halve = {}.__getitem__")]).code == "caught-something-new"


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("import lib\nlib.load('model.pt')", "missing-file"),
        ("import lib\ntry:\n    lib.load('model.pt')\nexcept OSError as e:\n    print(e)", "missing-file"),
        ("try:\n    open('model.pt')\nexcept OSError as e:\n    print(e)\n    exit(1)", "missing-file"),
        ("import subprocess\nsubprocess.run(['model.pt'])", "missing-program"),
    ],
)
def test_a_missing_file_is_no_reproduction(run, script, code):
    ran = run(script, "def load(path):\n    return open(path)\n")
    judgement = first_judged(ran, symptom=Symptom(), script=script, has_good=True)
    assert (judgement.code, "model.pt" in judgement.reason, is_setup_fault(ran, None)) == (code, True, True)


@pytest.mark.parametrize(
    ("script", "argument", "code"),
    [
        ("", "repro.py", "no-tests"),
        ("", "--no-such-flag", "no-tests"),
        ("", "test_gone.py", "missing-file"),
        ("import lib\nlib.halve(7)", "repro.py", "no-tests"),
    ],
)
def test_pytest_that_runs_no_test_is_no_reproduction(run, script, argument, code):
    variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    files = {"pytest.pth": sysconfig.get_path("purelib")}
    ran = run(script, files=files, command=("python", "-m", "pytest", argument), variables=variables)
    judgement = first_judged(ran, symptom=Symptom(), has_good=True)
    assert (judgement.code, argument in judgement.reason or ran.exit_code == 5) == (code, True), ran
    assert isinstance(first_judged(ran, symptom=STATED), Signature) == bool(script), ran


@pytest.mark.parametrize(
    "wrap",
    [
        "'\\n\\n-- Worker 0 ended with this error:\\n' + traceback.format_exc()",
        "f\"backend='toy' raised:\\n{type(error).__name__}: {error}\"",
    ],
)
def test_an_error_of_any_class_is_looked_for_inside_its_wrapper(run, wrap):
    def library(statement):
        return (
            "import traceback\nclass Refused(Exception): pass\nclass Wrapper(Exception): pass\n"
            f"def halve(n):\n    try:\n        {statement}\n    except Exception as error:\n"
            f"        text = {wrap}\n    raise Wrapper(text)\n"
        )

    script = "import lib\nlib.halve(7)\n"
    broken = run(script, library("raise Refused('cannot split an odd number')"))
    signature = first_judged(broken, symptom=Symptom(), script=script)
    assert signature.description == "Refused: cannot split an odd number (inside Wrapper)"
    assert (signature.written().raises, signature.judge([broken]).result) == ("Refused", "bad")
    for other in ("raise Refused('the graph has a cycle in it')", "assert n % 2 == 0"):
        assert signature.judge([run(script, library(other))]).code == "other-failure"


@pytest.mark.parametrize("empty", ["[]", "{}", "()"])
def test_an_empty_container_is_a_value_like_any_other(run, empty):
    script = "import lib\nprint(lib.first)\nprint(lib.second)\n"
    symptom = Symptom(kind="wrong-result", actual=(Stated(text=f"{empty}\n['entry']"),))
    broken, fixed = (run(script, f"first, second = {first}, ['entry']") for first in (empty, "['entry']"))
    assert not isinstance(first_judged(fixed, symptom=symptom, script=script), Signature)
    assert first_judged(broken, symptom=symptom, script=script).judge([fixed]).result == "good"


@pytest.mark.parametrize("text", ["str(e)", "e.args[0]"])
def test_a_handler_that_expected_the_bugs_message_does_not_turn_another_error_into_the_bug(run, text):
    script = (
        f"import lib\ntry:\n    lib.halve(7)\nexcept Exception as e:\n    assert 'odd number' in {text}\n"
    )
    other = run(script, BROKEN.replace("cannot split an odd number", "halving is retired"))
    for kind in ("none", "exception", "wrong-result"):
        assert first_judged(other, symptom=Symptom(kind=kind), script=script).code == "other-failure"
    assert isinstance(first_judged(other, symptom=Symptom(), script=script, has_good=True), Signature)


def test_a_scalars_shape_is_no_empty_tensor(run):
    symptom = Symptom(kind="wrong-result", actual=(Stated(text="tensor([])"),), expected=(Stated(text="7."),))
    assert first_judged(run("print('tensor(7.) torch.Size([])')"), symptom=symptom).result == "good"


@pytest.mark.parametrize(
    "wrap",
    [
        "raise Wrapper('Worker 0 ended:\\n' + traceback.format_exc()) from None",
        "raise Wrapper('backend raised:\\nAssertionError: ') from error",
    ],
)
def test_two_bare_asserts_inside_a_wrapper_are_two_failures(run, wrap):
    library = (
        "import traceback\nclass Wrapper(Exception): pass\n"
        "def split(n):\n    assert n % 2 == 0\ndef set_up(n):\n    assert not n\n"
        "def halve(n):\n    try:\n        {}(n)\n    except Exception as error:\n        " + wrap
    ).format
    script = "import lib\nlib.halve(7)\n"
    broken, other = (run(script, library(name)) for name in ("split", "set_up"))
    signature = first_judged(broken, symptom=Symptom(), script=script)
    assert [signature.judge([each]).result for each in (broken, other)] == ["bad", "skip"]
