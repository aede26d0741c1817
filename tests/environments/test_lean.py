"""CPU runs without the packages that only a GPU needs, on wheels whose libraries are really linked."""

import platform
import subprocess
import threading
from contextlib import ExitStack

import pytest

from support.index import make_wheel
from support.toy import PYTHON, claims, day_of, report_of
from torchbisect.core.probe import Candidate, Probe, Source, Step
from torchbisect.environments.elf import LibraryImports, read_imports
from torchbisect.options import with_environment
from torchbisect.runners.local import LocalRunner
from torchbisect.session.services import Services

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="stand-ins are x86-64 libraries")

PROFILE = """\
name: toylib
gpu_only:
  packages: [vendor-*, kernels]
  modules: [kernels]
  libraries: {libblas9: [], libring: [ring]}
"""
NATIVE = """\
extern int blas_state;
int blas_sum(), ring_size();
int on_cpu() { return 1 + blas_state; }
int on_gpu() { return blas_sum(); }
int peers() { return ring_size(); }
"""
LOADS = """\
import ctypes, os
native = ctypes.CDLL(os.path.dirname(__file__) + "/lib/libtoy.so")
try:
    import kernels
except ImportError:
    pass
"""
IN_A_CHILD = """\
import subprocess, sys
code = "import threading, toylib; threading.Thread(target=toylib.native.peers).start()"
subprocess.run([sys.executable, "-Bc", code], env={}, capture_output=True, start_new_session=True)
print("went on")
"""
TOYLIB = Candidate(python=PYTHON, sources=(Source(package="toylib", version="1.1.0"),), as_of=day_of(10))


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    """One library with symbol versions and one without, and a third that is linked against both."""
    folder = tmp_path_factory.mktemp("libraries")
    (folder / "versions").write_text("BLAS_9 { global: *; };")

    def build(name, source, *flags):
        words = ["g++", "-shared", "-fPIC", "-o", name, f"-Wl,-soname,{name}", "-xc", "-", "-xnone", *flags]
        subprocess.run(words, input=source, text=True, cwd=folder, check=True)
        return (folder / name).read_bytes()

    blas = "int blas_state; int blas_sum() { return 42; }"
    search = "-Wl,-rpath,$ORIGIN/../../vendor/lib:$ORIGIN:$ORIGIN/../../../outside"
    return (
        build("libblas9.so.9", blas, "-Wl,--version-script=versions"),
        build("libring.so.2", "int ring_size() { return 8; }"),
        build("libtoy.so", NATIVE, "libblas9.so.9", "libring.so.2", search),
    )


@pytest.fixture
def toy(world, libraries):
    blas, ring, native = libraries
    files = {"vendor/lib/libblas9.so.9": blas, "vendor/lib/libring.so.2": ring}
    world.index.add(make_wheel("vendor-libs", "1", files, day_of(0)))
    world.module("kernels", "1", 0)
    world.module("addon", "1", 0, "try:\n    import kernels\nexcept ImportError:\n    kernels = None\n")
    world.profile = [world.file("toylib.yaml", PROFILE)]
    return world.library(
        broken=range(13, 40),
        more=lambda _: {"toylib/__init__.py": LOADS + "from toylib.core import *\n"},
        generated=lambda _: {"toylib/lib/libtoy.so": native},
        requires=lambda _: ["vendor-libs", "kernels", "addon"],
    )


@pytest.fixture
def open_services(world, toy):
    with ExitStack() as held:
        yield lambda **options: Services(
            with_environment(world.options(profile=world.profile, **options)),
            held,
            fetched=False,
            stop=threading.Event(),
            notify=print,
            note=print,
        )


def run(services, script, candidate=TOYLIB):
    probe = Probe(steps=(Step(candidate=candidate),), files={"repro.py": script}, timeout=30)
    return LocalRunner(services).run_one(probe)


def unpacked(world):
    return {path.name.rpartition("-")[0] for path in world.cache_dir.glob("v1/wheels/*/")}


def test_a_search_with_overlays_never_fetches_what_only_a_gpu_needs(world, toy):
    script = "import toylib  # kernels are not used\nassert toylib.native.on_cpu() == 1\ntoylib.halve(7)\n"
    verdict = world.run(report_of(script), profile=world.profile, repo=[toy.repo_flag])
    assert claims(verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}
    assert toy.commits[13] in verdict.findings[0].model_dump_json()
    assert unpacked(world) == {"toylib", "addon"}


@pytest.mark.parametrize("sandbox", ["none", pytest.param("docker", marks=pytest.mark.engine)])
def test_a_call_that_a_parent_would_hide_voids_the_run(open_services, sandbox):
    services = open_services(sandbox=sandbox)
    plain = run(services, "import toylib; print(toylib.native.on_cpu())")
    assert (plain.lean, plain.stdout, plain.stderr) == (True, "1\n", "")
    hidden = run(services, IN_A_CHILD)
    assert (hidden.lean, hidden.stdout, hidden.ending) == (False, "went on\n", "exit")


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("import toylib\ntry:\n    print(toylib.native.on_gpu())\nexcept BaseException:\n    pass", "42"),
        ("import addon; print(bool(addon.kernels))", "True"),
        ("import ctypes, toylib; print(ctypes.CDLL('libblas' + '9.so.9').blas_sum())", "42"),
        ("import importlib.metadata as m; print(m.version('vendor' + '-libs'))", "1"),
    ],
    ids=["call", "import", "lookup", "metadata"],
)
def test_a_run_that_missed_something_is_repeated_in_full_and_that_is_remembered(
    open_services, script, printed
):
    repeated = run(open_services(), script)
    assert (repeated.lean, repeated.stdout.strip()) == (False, printed)
    assert not run(open_services(), "import toylib").lean


def test_what_asks_for_an_omitted_package_gets_the_full_install(open_services):
    services = open_services()
    script = "import importlib.util; print(bool(importlib.util.find_spec('kernels')))"
    assert run(services, script).stdout == "True\n"
    assert run(services, "import toylib").lean
    lean, full = services.planner.plan(TOYLIB), open_services(full_install=True).planner.plan(TOYLIB)
    assert (lean.left_out, full.left_out, lean.key) == (("kernels", "vendor-libs"), (), full.key)
    for asking in (TOYLIB.but(requirements=("kernels",)), TOYLIB.but(variant="cu126")):
        assert not services.planner.plan(asking).left_out
    assert not open_services(with_=["kernels==1"]).planner.plan(TOYLIB).left_out


def test_a_symbol_that_no_stand_in_has_is_not_taken_for_a_failure(world, open_services):
    world.file("toylib.yaml", PROFILE.replace("[ring]", "[]"))
    result = run(open_services(), "import toylib")
    assert (result.lean, result.exit_code) == (False, 0)


def test_a_revert_keeps_the_stand_ins(open_services, toy):
    undone = TOYLIB.using(Source(package="toylib", version="1.2.0", via="revert", commit=toy.commits[19]))
    result = run(
        open_services(repo=[toy.repo_flag]), "from toylib.counter import COUNT; print(COUNT)", undone
    )
    assert (result.lean, result.stdout) == (True, "18\n")


def test_a_broken_library_imports_nothing(libraries, tmp_path):
    for content in (b"", b"INPUT(libc.so.6)", libraries[2][:3000]):
        (tmp_path / "lib.so").write_bytes(content)
        assert read_imports(tmp_path / "lib.so") == LibraryImports()
