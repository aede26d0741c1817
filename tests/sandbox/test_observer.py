import random
import subprocess
import sysconfig

import pytest

from support.environments import make_environment, probe_of

LIBRARY = {
    "lib/__init__.py": """\
        def fail():
            try:
                {}["key"]
            except KeyError as error:
                raise ValueError("no good") from error

        def unused():
            pass

        def at_import():
            pass

        at_import()
    """,
    "broken.py": "import lib\nlib.fail()",
    "deprecated.py": "import warnings\nwarnings.warn('old', FutureWarning, stacklevel=2)",
    "heavy.py": "import time\nblock = b'x' * (120 << 20)\ntime.sleep(1)",
    "numpy/__init__.py": "",
    "numpy/random.py": "def seed(n):\n    print('numpy', n)",
    "torch/__init__.py": "def manual_seed(n):\n    print('torch', n)",
    "torch/distributed/__init__.py": "",
    "torch/distributed/run.py": """\
        import os, subprocess, sys
        class ChildFailedError(Exception):
            pass
        codes = [
            subprocess.call([sys.executable, sys.argv[1]], env=dict(os.environ, RANK=rank, LOCAL_RANK=rank))
            for rank in "01"
        ]
        if any(codes):
            raise ChildFailedError("Root Cause (first failure):\\n  exitcode  : %d (pid: 7)" % codes[0])
    """,
}
WITH_PYTEST = {"PYTHONPATH": sysconfig.get_path("purelib"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
LAUNCH = ("python", "-m", "torch.distributed.run", "repro.py")


@pytest.fixture
def library(tmp_path):
    return make_environment(tmp_path / "env", LIBRARY)


@pytest.fixture
def run(opened, library):
    sandbox = opened("none")
    return lambda script, **fields: sandbox.run(probe_of(script, **fields), [library])


def places(frames):
    return [(frame.file, frame.line, frame.function) for frame in frames]


def test_an_exception_comes_with_its_cause_and_portable_frames(run, tmp_path):
    result = run("import lib\nlib.fail()")
    error, cause = result.raised
    assert (result.ending, result.exit_code) == ("exit", 1)
    assert (error.type, error.message, cause.type) == ("ValueError", "no good", "KeyError")
    assert places(error.frames) == [("repro.py", 2, "<module>"), ("site-packages/lib/__init__.py", 5, "fail")]
    assert error.frames[0].source == "lib.fail()"
    assert str(tmp_path) not in result.model_dump_json()
    assert result.imported == ("lib/__init__.py",)


@pytest.mark.parametrize("script", ["import broken", "import deprecated", "import absent", "x = ("])
def test_the_output_is_what_python_prints_without_the_observer(run, script):
    bare = run(script, command=("python", "-E", "-B", "repro.py"))
    assert run(script).stderr == bare.stderr != ""


def test_an_exception_is_read_from_stderr_when_the_observer_is_shut_out(run):
    observed = tuple(each.but(other_texts=()) for each in run("import broken").raised)
    assert run("import broken", command=("python", "-I", "-B", "repro.py")).raised == observed


def test_a_scripts_own_excepthook_hides_nothing(run):
    assert run("import sys\nsys.excepthook = lambda *_: None\n1 / 0").raised[0].type == "ZeroDivisionError"


def test_a_child_whose_failure_the_script_accepts_is_no_failure(run):
    result = run("import subprocess\nsubprocess.call(['python', '-c', '1 / 0'])")
    assert (result.exit_code, result.raised) == (0, ())
    assert "ZeroDivisionError" in result.stderr


def test_a_message_that_is_huge_or_not_unicode_can_be_stored(run):
    result = run("raise ValueError('start\\udc80' + 'x' * 10**7 + 'end')")
    message = type(result).model_validate_json(result.model_dump_json()).raised[0].message
    assert message.startswith("start?") and message.endswith("end") and len(message) < 10_000


@pytest.mark.parametrize(
    "command", [("python", "repro.py"), ("sh", "-c", "python repro.py; exit $?"), LAUNCH]
)
def test_a_crash_gives_its_signal_its_place_and_what_was_printed(run, command):
    result = run("import ctypes\nprint('before')\nctypes.string_at(0)", command=command)
    assert (result.ending, result.signal, result.raised) == ("signal", "SIGSEGV", ())
    assert "before" in result.stdout
    assert places(result.stack)[0] == ("repro.py", 3, "<module>")


def test_being_killed_is_no_crash(run):
    result = run("import os\nos.kill(os.getpid(), 9)")
    assert (result.ending, result.signal) == ("memory", None)


def test_a_scripts_own_high_exit_code_is_no_signal(run):
    result = run("raise SystemExit(139)")
    assert (result.ending, result.exit_code, result.signal) == ("exit", 139, None)


def test_under_a_launcher_the_first_workers_exception_counts(run):
    result = run("import os\nraise OSError('rank ' + os.environ['RANK'])", command=LAUNCH)
    assert (result.raised[0].type, result.raised[0].message) == ("OSError", "rank 0")


def test_a_missing_command_is_an_exit_of_127(run):
    result = run("", command=("no-such-program",))
    assert result.exit_code == 127 and "no-such-program" in result.stderr


@pytest.mark.parametrize(
    ("runner", "test_id"), [("unittest", "repro.Cases.test_b"), ("pytest", "repro.py::Cases::test_b")]
)
def test_a_test_runners_first_real_failure_counts(run, runner, test_id):
    script = """
        import unittest, lib
        class Cases(unittest.TestCase):
            @unittest.expectedFailure
            def test_a(self): 1 / 0
            def test_b(self): lib.fail()
            def test_c(self): self.fail("later")
    """
    result = run(script, command=("python", "-m", runner, "repro.py"), variables=WITH_PYTEST)
    assert result.failed_test == test_id
    assert [each.type for each in result.raised] == ["ValueError", "KeyError"]
    assert result.warnings == ()


@pytest.mark.parametrize(
    ("runner", "script", "test_id"),
    [
        (
            "pytest",
            "import pytest\n@pytest.mark.parametrize('n', [1, 0])\ndef test_n(n): 1 / n",
            "repro.py::test_n[0]",
        ),
        ("pytest", "1 / 0", ""),
        (
            "unittest",
            "import unittest\nclass A(unittest.TestCase):\n def test_n(self):\n  with self.subTest(n=0): 1 / 0",
            "repro.A.test_n",
        ),
    ],
)
def test_a_failed_test_has_its_parameters_and_a_failed_collection_names_none(run, runner, script, test_id):
    result = run(script, command=("python", "-m", runner, "repro.py"), variables=WITH_PYTEST)
    assert (result.raised[0].type, result.failed_test) == ("ZeroDivisionError", test_id)


def test_a_repro_finds_ldconfig_and_may_load_a_library_with_an_executable_stack(run):
    script = "import os, shutil\nprint(bool(shutil.which('ldconfig')), os.environ['GLIBC_TUNABLES'])"
    result = run(script, variables={"GLIBC_TUNABLES": "glibc.malloc.check=0"})
    assert result.stdout == "True glibc.rtld.execstack=2:glibc.malloc.check=0\n"


def test_only_warnings_that_are_shown_are_recorded(run):
    result = run("""
        import deprecated, sys, warnings
        with warnings.catch_warnings(record=True):
            warnings.warn("recorded")
        warnings.simplefilter("ignore")
        warnings.warn("ignored")
        print("[W1225 07:00:00.1 Copy.cpp:301] Warning: native (function operator())", file=sys.stderr)
    """)
    assert [(each.type, each.message) for each in result.warnings] == [
        ("FutureWarning", "old"),
        ("UserWarning", "native"),
    ]
    assert places(result.warnings[0].frames) == [("repro.py", 1, "")]


def test_recording_runs_no_frame_that_dynamo_would_compile(run):
    script = """
        import linecache, sys, warnings
        linecache.getline(__file__, 1)
        files = set()
        sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
        warnings.warn("shown")
        import lib
        sys.setprofile(None)
        print(sorted(files))
    """
    assert (
        run(script, watch_handlers=True).stdout == run(script, command=("python", "-EB", "repro.py")).stdout
    )


def test_only_what_the_scripts_own_handlers_catch_is_recorded(run):
    script = """
        import contextlib, lib
        with contextlib.suppress(IndexError):
            [][0]
        for _ in range(3):
            try:
                try:
                    lib.fail()
                except OSError:
                    print("never")
            except ValueError:
                pass
    """
    assert [each.type for each in run(script, watch_handlers=True).caught] == ["ValueError"]
    assert run(script).caught == ()


def test_the_trace_holds_what_ran_outside_imports(run):
    script = "import lib\nif not lib:\n    lib.unused()\nlen([])\nlib.fail()"
    trace = run(script, trace=True).trace
    assert trace.script_lines == (1, 2, 4, 5)
    assert trace.functions == (("lib/__init__.py", "fail"),)
    assert trace.operators == ()
    assert ("lib/__init__.py", "fail") in run("import broken", trace=True).trace.functions


def test_the_trace_names_native_functions_of_installed_packages(run, library):
    source = """
        #include <Python.h>
        static PyObject *op(PyObject *self, PyObject *none) { Py_RETURN_NONE; }
        static PyMethodDef methods[] = {{"fused_op", op, METH_NOARGS, 0}, {0}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "native", 0, -1, methods};
        PyMODINIT_FUNC PyInit_native(void) { return PyModule_Create(&module); }
    """
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-I", sysconfig.get_path("include")]
    try:
        subprocess.run(
            [*command, "-o", library.site_packages / "native.so"], input=source.encode(), check=True
        )
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("no C compiler, or no Python headers")
    script = "import native, os\nnative.fused_op()\n[].append(os.getpid())\nos.abort()"
    assert run(script, trace=True).trace.operators == ("fused_op",)


def test_seeds_reach_each_library_and_differ_between_ranks(run):
    script = "import numpy.random, torch, random, os\nprint(random.random(), os.environ['PYTHONHASHSEED'])"
    assert run(script, seed=7).stdout == f"numpy 7\ntorch 7\n{random.Random(7).random()} 7\n"
    _, first, second = run("import torch", command=LAUNCH).stdout.splitlines()
    assert first != second


def test_time_and_memory_leave_imports_out(run):
    result = run("import heavy, time\nmine = b'x' * (40 << 20)\ntime.sleep(0.2)")
    assert 0.2 <= result.work_seconds <= result.seconds - 1
    assert 35 << 20 < result.peak_memory < 60 << 20


def test_forged_records_are_dropped_and_links_are_not_followed(run, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text('{"type": "Secret"}\n')
    result = run(f"""
        import json, os
        os.chdir(json.loads(os.environ["TORCHBISECT_OBSERVE"])["records"])
        os.symlink({str(secret)!r}, "warnings")
        os.mkfifo("caught")
        open("imported", "w").write('["../../x.py", "/etc/x.py", "fine.py"]\\n')
        open("usage", "w").write('{{"seconds": NaN}}\\n')
        open("raised", "w").write('{{"chain": []}}\\n' + "[" * 5_000_000)
        os._exit(0)
    """)
    assert (result.exit_code, result.warnings, result.caught, result.raised) == (0, (), (), ())
    assert (result.imported, result.work_seconds) == (("fine.py",), None)


@pytest.mark.real
@pytest.mark.parametrize("python", ["3.5", "3.14"])
def test_the_oldest_and_newest_pythons_are_observed(opened, interpreter, tmp_path, python):
    environment = make_environment(tmp_path / "env", LIBRARY, interpreter(python))
    script = "import deprecated, torch\ntry:\n    1 / 0\nexcept ArithmeticError:\n    pass\nimport broken"
    result = opened("none").run(probe_of(script, watch_handlers=True, trace=True, seed=3), [environment])
    seen = [each.type for each in result.raised + result.caught + result.warnings]
    assert seen == ["ValueError", "KeyError", "ZeroDivisionError", "FutureWarning"]
    assert result.stdout == "torch 3\n" and "importlib" not in result.stderr
    assert ("lib/__init__.py", "fail") in result.trace.functions
