"""The parser that reads reports also reads what a real Python prints."""

import subprocess
import sys

from torchbisect.sandbox.tracebacks import dumped_stack, last_exception, native_warnings


def stderr_of(tmp_path, script):
    (tmp_path / "a.py").write_text(script)
    command = [sys.executable, "-X", "faulthandler", "a.py"]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr


def test_a_chain_keeps_odd_names_and_whole_messages(tmp_path):
    script = (
        "class oops(Exception): pass\ntry:\n    {}[1]\nexcept KeyError:\n    raise oops('one\\n\\ntwo')\n"
    )
    stderr = stderr_of(tmp_path, script)
    for text in (stderr, "".join(f"[rank0]: {line}\n" for line in stderr.splitlines())):
        last, cause = last_exception(text)
        assert (last.type, last.message, cause.type, cause.message) == ("oops", "one\n\ntwo", "KeyError", "1")
        assert [(frame.line, frame.source) for frame in cause.frames] == [(3, "{}[1]")]


def test_a_dumped_stack_runs_from_outermost_to_innermost(tmp_path):
    script = "import faulthandler\ndef inner():\n    faulthandler.dump_traceback()\ninner()\n"
    frames = dumped_stack(stderr_of(tmp_path, script))
    assert [(frame.function, frame.line, frame.source) for frame in frames] == [
        ("<module>", 4, ""),
        ("inner", 3, ""),
    ]


def test_a_native_warning_is_given_once_with_its_place():
    line = "[rank1]:[W102 10:00:00.5 Copy.cpp:305] Warning: Casting discards a part (function operator())\n"
    (warning,) = native_warnings(line * 2 + "[W socket.cpp:4] only a log line\n")
    assert (warning.message, warning.frames[0].file, warning.frames[0].line) == (
        "Casting discards a part",
        "Copy.cpp",
        305,
    )
