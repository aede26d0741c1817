"""What a repro outside a container does to its environment, and what an environment's key stands for."""

import os
import py_compile
import shutil
import threading
from contextlib import ExitStack

import pytest

from support.index import make_wheel
from support.toy import FAILS, PYTHON, SCRIPT, WORKS, claims, day_of, report_of
from torchbisect.core.probe import Candidate, Probe, Source, Step
from torchbisect.environments.providers.wheel import Provider
from torchbisect.environments.uv import Locked
from torchbisect.environments.venv import held_wheels
from torchbisect.runners.local import LocalRunner
from torchbisect.session.services import Services

pytestmark = pytest.mark.usefixtures("all_bytecode")

CANDIDATE = Candidate(python=PYTHON, sources=(Source(package="toylib", version="1"),), as_of=day_of(10))


@pytest.fixture
def services(world):
    files = {"toylib/__init__.py": "", "toylib/core.py": WORKS, "toylib/other.py": WORKS}
    world.index.add(make_wheel("toylib", "1", files, day_of(1)))
    with ExitStack() as held:
        yield Services(world.options(), held, fetched=False, stop=threading.Event(), notify=print, note=print)


def contents(root):
    return {
        path: (path.lstat().st_mode, path.is_file() and not path.is_symlink() and path.read_bytes())
        for path in root.rglob("*")
        if "__pycache__" not in path.parts[-2:] or path.name.startswith("other")
    }


def edit_unseen(site):
    path = site / "toylib/core.py"
    status = path.stat()
    path.write_text(WORKS.replace("2", "3"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def replace(site):
    (site / "toylib/core.py").unlink()
    (site / "toylib/core.py").write_text(FAILS)


LITTER = {
    "a new module": lambda site: (site / "sitecustomize.py").write_text(FAILS),
    "a new package": lambda site: shutil.copytree(site / "toylib", site / "twin"),
    "an empty folder": lambda site: (site / "triton").mkdir(),
    "a pipe": lambda site: os.mkfifo(site / "blocks.pth"),
    "a program": lambda site: (site.parents[2] / "bin/g++").touch(),
    "new bytecode": lambda site: py_compile.compile(site / "toylib/other.py"),
    "an edit that keeps the size and the times": edit_unseen,
    "a replaced file": replace,
    "a deleted file": lambda site: (site / "toylib/core.py").unlink(),
    "a mode": lambda site: (site / "toylib/core.py").chmod(0o200),
}


def test_each_hold_starts_from_the_files_that_were_installed(world, services):
    with services.store.hold(CANDIDATE) as held:
        clean = contents(held.environment.root)
    # A search keeps this to its end, and that must not keep the wheel from being mended.
    sources = services.store.wheel_folder("toylib", CANDIDATE, services.held)
    for name, litter in LITTER.items():
        with services.store.hold(CANDIDATE) as held:
            litter(held.environment.site_packages)
            held.compile(["toylib/core.py"])
            assert not held.is_intact(), name
        assert (sources / "toylib/core.py").read_text() == WORKS
        with services.store.hold(CANDIDATE) as held:
            assert contents(held.environment.root) == clean and held.is_intact(), name


def test_changed_bytecode_goes_and_a_link_in_its_place_is_not_followed(services, tmp_path):
    with services.store.hold(CANDIDATE) as held:
        held.compile(["toylib/core.py"])
        (compiled,) = held.environment.site_packages.rglob("*.pyc")
        compiled.write_bytes(compiled.read_bytes().replace(b"halve", b"other"))
    with services.store.hold(CANDIDATE) as held:
        assert not list(services.cache.root.rglob("*.pyc"))
        held.compile(["toylib/core.py"])
        shutil.move(compiled.parent, tmp_path / "mine")
        compiled.parent.symlink_to(tmp_path / "mine")
    with services.store.hold(CANDIDATE):
        assert not compiled.exists() and (tmp_path / "mine" / compiled.name).exists()


def test_a_repro_that_breaks_a_shared_dependency_spoils_no_later_probe(world):
    world.library(broken=range(13, 40), requires=lambda _: ["dep"])
    world.module("dep", "1", 0)
    spoiling = f"import dep\nopen(dep.__file__, 'a').write('raise SystemExit(0)')\n{SCRIPT}"
    verdict = world.run(report_of(spoiling), until="releases", jobs=1)
    assert claims(verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}


def test_a_providers_settings_are_part_of_an_environments_key(services):
    class Writing(Provider):
        def __init__(self, text):
            self.text = text

        def identity(self, source, plan):
            return (self.text,)

        def install(self, source, plan, site_packages):
            (site_packages / "setting").write_text(self.text)

    for text in ("one", "two"):
        services.store.providers["apply"] = Writing(text)
        with services.store.hold(CANDIDATE.changing("toylib", via="apply", commit="a" * 40)) as held:
            assert (held.environment.site_packages / "setting").read_text() == text


def test_a_local_wheel_that_was_built_again_is_unpacked_again(services, tmp_path):
    path = tmp_path / "own-1-py3-none-any.whl"
    for text in (WORKS, FAILS):
        path.write_bytes(make_wheel("own", "1", {"own.py": text}, day_of(1)).data)
        with held_wheels(services.planner.uv, [Locked(name="own", version="1", url=path.as_uri())]) as held:
            assert (held[0] / "own.py").read_text() == text


def test_a_run_that_a_parallel_one_may_have_spoilt_is_repeated_alone(services, tmp_path):
    ready, littered = (repr(str(tmp_path / name)) for name in ("ready", "littered"))
    scripts = (
        f"open({ready}, 'w')\nwait({littered})\nprint(os.path.exists(litter))",
        f"wait({ready})\nopen(litter, 'w')\nopen({littered}, 'w')\nprint('done')",
    )
    start = (
        "import os, time, toylib\nlitter = toylib.__path__[0] + '/litter.py'\n"
        "def wait(path):\n    while not os.path.exists(path):\n        time.sleep(0.01)\n"
    )
    runner = LocalRunner(services)
    runner.workers = 2
    probes = [Probe(steps=(Step(candidate=CANDIDATE),), files={"repro.py": start + each}) for each in scripts]
    assert {index: run.stdout for index, run in runner.run(probes)} == {0: "False\n", 1: "done\n"}
