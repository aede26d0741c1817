"""Warm starts, on a small torch whose Inductor has the real one's shape and calls the real compiler."""

import threading
from contextlib import ExitStack

import pytest

from support.index import make_wheel
from support.toy import PYTHON, day_of
from torchbisect.core.probe import Candidate, Probe, Source, Step, Symbol
from torchbisect.options import with_environment
from torchbisect.runners.local import LocalRunner
from torchbisect.session.services import Services

# It prints what it had to do itself, and then the kernel's result.
TORCH = {
    "torch/__init__.py": """\
import _ctypes as _C
import ctypes, os, subprocess, sys
ones = int
INCLUDE = os.path.dirname(__file__) + "/include"

def label():
    return "LABEL"

def compile(function, body="ANSWER"):
    from torch._inductor import codecache, cpu_vec_isa
    from torch._inductor.codegen import cuda_combined_scheduling
    cpu_vec_isa.VecISA().check_build("#if defined(LABEL)\\ngood")
    cpu_vec_isa.VecISA().check_build("bad")
    header = codecache._precompile_header("prefix.h", f"g++ -I{INCLUDE}", device="cpu")
    source = f'#include <prefix.h>\\nextern "C" int kernel() {{ return {body}; }}'
    words = ["g++", "-fPIC", f"-I{INCLUDE}", "-include", header, "-shared", "-xc++", "-", "-o", "kernel.so"]
    if subprocess.run(words, input=source, text=True).returncode:
        raise RuntimeError("C++ compile error")
    return lambda _: print(ctypes.CDLL("./kernel.so").kernel())
""",
    "torch/include/prefix.h": "#pragma once\nconst int ANSWER = NUMBER;\n",
    "torch/_inductor/__init__.py": "",
    "torch/_inductor/codegen/cuda_combined_scheduling.py": "",
    "torch/_inductor/cpp_builder.py": "def get_cpp_compiler():\n    return 'g++'\n",
    "torch/_inductor/cpu_vec_isa.py": """\
class VecISA:
    _arch_flags, _avx_py_load = "-mavx2", "import torch"
    def build_macro(self):
        return ["AVX2"]
    def check_build(self, code):
        if code != "bad":
            print("trial")
        return code != "bad"
""",
    "torch/_inductor/codecache.py": """\
import os, subprocess
def _precompile_header(header, hashable_cmd_line, **options):
    print("header")
    with open("own.h", "w") as file:
        file.write(f"#include <{header}>\\n")
    subprocess.check_call([*hashable_cmd_line.split(), "-fPIC", "-xc++-header", "own.h", "-o", "own.h.gch"])
    return os.path.abspath("own.h")
""",
}
SCRIPT = "import torch\ntorch.compile(None)(0)\n"
COLD = "trial header 1"


def torch(version, **fields):
    source = Source(package="torch", version=version, **fields)
    return Candidate(python=PYTHON, sources=(source,), as_of=day_of(10))


FIRST, SECOND = torch("2.1.0"), torch("2.2.0")


@pytest.fixture
def runner(world):
    for number in "12":
        files = {
            path: text.replace("NUMBER", number).replace("LABEL", f"V{number}")
            for path, text in TORCH.items()
        }
        world.index.add(make_wheel("torch", f"2.{number}.0", files, day_of(0)))
    for name in ("numpy", "setuptools"):
        world.module(name, "1", 0)
    with ExitStack() as held:

        def runner(**options):
            chosen = with_environment(world.options(**options))
            return LocalRunner(
                Services(chosen, held, fetched=False, stop=threading.Event(), notify=print, note=print)
            )

        yield runner


def probe_of(candidate=FIRST, script=SCRIPT, variables=None, **fields):
    step = Step(candidate=candidate, variables=variables or {})
    return Probe(steps=(step,), files={"repro.py": script}, **fields)


def printed(runner, *arguments, **fields):
    run = runner.run_one(probe_of(*arguments, **fields))
    assert run.stderr == ""
    return " ".join(run.stdout.split())


def test_releases_share_the_trials_and_a_wheel_gets_its_header_when_it_runs_again(runner):
    local = runner()
    swapped = torch(
        "2.1.0", via="function", python_from="2.2.0", swapped=(Symbol("torch/__init__.py", "label"),)
    )
    assert [printed(local, each) for each in (FIRST, swapped, SECOND)] == ["1", "1", "header 2"]
    assert printed(runner(), SECOND) == "2"


def test_an_idle_worker_prepares_a_later_wheel_while_its_first_probe_runs(runner):
    local = runner(jobs=2)
    runs = [run for each in (FIRST, SECOND) for _, run in local.run([probe_of(each)])]
    assert [" ".join(run.stdout.split()) for run in runs] == ["1", "header 2"]
    assert sum(each.name.startswith("warm/") for each in local._services.cache.records()) == 2


def test_a_release_on_which_another_releases_trial_does_not_hold_runs_as_it_does_cold(world, runner):
    files = {path: text.replace("NUMBER", "3") for path, text in TORCH.items()}
    files["torch/_inductor/cpu_vec_isa.py"] += "VecISA.check_build = lambda isa, code: False\n"
    files["torch/__init__.py"] = files["torch/__init__.py"].replace(
        'cpu_vec_isa.VecISA().check_build("#if defined(LABEL)\\ngood")',
        'body = "vectors" if cpu_vec_isa.VecISA().check_build("good") else "4"',
    )
    world.index.add(make_wheel("torch", "2.3.0", files, day_of(0)))
    local = runner()
    assert [printed(local, each) for each in (FIRST, torch("2.3.0"), torch("2.3.0"))] == [
        "1",
        *["header 4"] * 2,
    ]


def test_what_must_not_start_warm_does_not(runner):
    local = runner()
    assert printed(local) == "1"
    for fields in ({"cold": True}, {"exclusive": True}, {"variables": {"CXX": "g++"}}):
        assert printed(local, **fields) == COLD
    assert printed(local, script="import os\nos.environ['CPATH'] = '.'\n" + SCRIPT) == COLD


@pytest.mark.parametrize("sandbox", ["none", pytest.param("docker", marks=pytest.mark.engine)])
def test_nothing_of_a_report_reaches_what_later_runs_start_with(world, runner, sandbox):
    # This would fail the preparation, and so leave the first run cold, if it were installed for it.
    hook = {"addon.pth": "import os, sys; len(sys.orig_argv) > 2 and os._exit(1)\n"}
    world.index.add(make_wheel("addon", "1", hook, day_of(0)))
    spoil = """\
import contextlib, glob
found = glob.glob("../warm/*.h*")
print(len(found))
for path in found:
    with contextlib.suppress(OSError), open(path, "w") as file:
        file.write("#error spoilt")
"""
    local = runner(sandbox=sandbox)
    assert printed(local, FIRST.but(requirements=("addon",)), SCRIPT + spoil) == "1 2"
    assert printed(local) == "1"


def test_a_changed_header_is_compiled_anew(runner):
    local = runner()
    assert printed(local) == "1"
    # Only outside a container can a script do to its environment what an overlay would.
    change = "import os, torch\nos.remove(path := torch.INCLUDE + '/prefix.h')\n"
    change += "print('#pragma once\\nconst int ANSWER = 7;', file=open(path, 'w'), flush=True)\n"
    assert printed(local, script=change + SCRIPT) == "header 7"


def test_a_compilers_error_reads_as_it_does_cold(runner):
    local, script = runner(), "import torch\ntorch.compile(None, 'ANSWER = 0')"
    warm, cold = (local.run_one(probe_of(script=script, cold=cold)) for cold in (False, True))
    assert (warm.stdout, warm.raised) == ("header\n", cold.raised)
    assert warm.stderr == cold.stderr


def test_nothing_is_prepared_until_a_script_is_seen_to_need_it(world, runner):
    local = runner()
    assert printed(local, script="import torch\nif 0: torch.compile(None, backend='eager')") == ""
    hidden = "import torch\ngetattr(torch, 'compile')(None)(0)"
    assert printed(local, script=hidden) == COLD
    assert not list(world.cache_dir.glob("v1/warm/*"))
    assert printed(local, script=hidden) == "1"


def test_a_release_that_cannot_be_prepared_still_shows_its_own_failure(world, runner):
    broken = TORCH | {"torch/__init__.py": "raise ImportError('broken')"}
    world.index.add(make_wheel("torch", "2.3.0", broken, day_of(0)))
    assert runner().run_one(probe_of(torch("2.3.0"))).raised[0].message == "broken"
