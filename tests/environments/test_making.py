import re
import subprocess
import threading
from contextlib import ExitStack

import pytest

from support.index import make_wheel
from support.toy import PYTHON, claims, day_of
from torchbisect.cache.cache import Cache
from torchbisect.core.errors import Fault, Unavailable
from torchbisect.core.probe import Candidate, Source
from torchbisect.environments.venv import held_interpreter
from torchbisect.session.services import Services

pytestmark = pytest.mark.usefixtures("all_bytecode")


@pytest.fixture
def open_services(world):
    with ExitStack() as held:
        yield lambda **options: Services(
            world.options(**options), held, fetched=False, stop=threading.Event(), notify=print, note=print
        )


def toylib(version="1.1.0", **source):
    return Candidate(
        python=PYTHON, sources=(Source(package="toylib", version=version, **source),), as_of=day_of(10)
    )


def python(environment, code):
    return subprocess.check_output([environment.root / "bin/python", "-Bc", code], text=True).strip()


def test_dependencies_are_those_of_the_releases_day(world, open_services):
    world.library(requires=lambda _: ["helper", "other; python_version < '3'", "another; extra == 'docs'"])
    for version, day in (("1", 3), ("2", 10), ("3", 11)):
        world.module("helper", version, day)
    assert open_services().planner.plan(toylib()).versions == {"toylib": "1.1.0", "helper": "2"}


def test_the_date_is_lifted_only_for_the_dependency_that_it_hides(world, open_services):
    world.library(requires=lambda _: ["helper", "late"])
    for name, version, day in (
        ("helper", "1", 3),
        ("helper", "2", 12),
        ("late", "1", 12),
        ("late", "2", 900),
    ):
        world.module(name, version, day)
    plan = open_services().planner.plan(toylib())
    assert plan.versions == {"toylib": "1.1.0", "helper": "1", "late": "1"}
    assert plan.notes == ("late had no usable wheel on the release's date, so 1 was used.",)


def test_an_index_with_no_dates_is_used_and_that_is_said(world, open_services):
    world.index.dated = False
    world.library(broken=range(13, 40), requires=lambda _: ["helper"])
    world.module("helper", "1", 3)
    verdict = world.run(until="releases")
    assert claims(verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}
    assert any("no upload dates" in note for note in verdict.notes)


def test_what_cannot_be_resolved_is_unavailable_with_the_reason(world, open_services):
    world.library(requires=lambda _: ["absent"])
    with pytest.raises(Unavailable, match="absent was not found"):
        open_services().planner.plan(toylib())


def test_an_overlay_leaves_the_shared_wheel_alone(world, open_services):
    toy = world.library()
    store = open_services(repo=[toy.repo_flag]).store
    count = "from toylib.counter import COUNT; print(COUNT)"
    with store.hold(toylib()) as plain:
        plain.compile(["toylib/counter.py"])
        with store.hold(toylib(via="overlay", commit=toy.commits[4])) as laid:
            laid.compile(["toylib/counter.py"])
            assert (python(laid.environment, count), python(plain.environment, count)) == ("4", "10")
            assert (laid.environment.site_packages / "toylib/core.py").samefile(
                plain.environment.site_packages / "toylib/core.py"
            )


def test_nothing_installed_runs_on_the_host(world, open_services, tmp_path):
    trap = f"import pathlib; pathlib.Path({str(tmp_path / 'ran')!r}).touch()\n"
    files = {"trap.pth": trap, "sitecustomize.py": trap, "py_compile.py": trap, "toylib/__init__.py": trap}
    world.index.add(make_wheel("toylib", "1.1.0", files, day_of(10)))
    outside = tmp_path / "outside.py"
    outside.touch()
    with open_services().store.hold(toylib()) as held:
        held.compile(["toylib/__init__.py", str(outside), "../" * 12 + str(outside)])
        assert len(list(held.environment.site_packages.rglob("*.pyc"))) == 1
    assert not (tmp_path / "ran").exists() and not (tmp_path / "__pycache__").exists()


def test_bytecode_is_made_once_for_imported_modules_and_shared(world, open_services):
    world.library(broken=range(13, 40))
    world.module("helper", "1", 3)
    world.run(until="releases")
    with open_services().store.hold(toylib().but(requirements=("helper",))) as held:
        compiled = {path.name.partition(".")[0] for path in held.environment.site_packages.rglob("*.pyc")}
    assert compiled == {"__init__", "core"}


def test_console_scripts_use_the_environments_python(world, open_services):
    files = {
        "toylib/__init__.py": "def main(): pass",
        "toylib-1.1.0.dist-info/entry_points.txt": "[console_scripts]\ntoy = toylib:main\n",
    }
    world.index.add(make_wheel("toylib", "1.1.0", files, day_of(10)))
    with open_services().store.hold(toylib()) as held:
        assert (held.environment.root / "bin/toy").read_text().startswith("#!/usr/bin/env python\n")


@pytest.mark.parametrize("fault", ["cut", "error"])
def test_a_download_that_stumbles_is_retried(world, open_services, fault):
    world.library()
    services = open_services()
    services.planner.plan(toylib())
    world.index.fail(r"\.whl", fault, times=2)
    with services.store.hold(toylib()) as held:
        assert python(held.environment, "import toylib; print(toylib.halve(1))") == "0.5"


def test_a_wrong_hash_leaves_nothing_in_the_cache(world, open_services):
    world.library()
    world.index.wrong_hashes.add("toylib-1.1.0-py3-none-any.whl")
    services = open_services()
    with pytest.raises(Fault, match="hash does not match"), services.store.hold(toylib()):
        pass
    assert not list(services.cache.root.glob("wheels/*"))


def test_a_cache_too_small_for_every_version_still_finds_the_boundary(world):
    releases = {f"1.{minor}.0": minor for minor in range(12)}
    world.library(
        broken=range(2, 12), releases=releases, generated=lambda _: {"toylib/ballast.bin": "x" * 3_000_000}
    )
    verdict = world.run(until="releases", bad=["1.11.0"], cache_size="17M")
    assert claims(verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}
    kept = {path.stat().st_ino for path in world.cache_dir.rglob("ballast.bin")}
    assert len(kept) <= 5 < len({probe.packages["toylib"] for probe in verdict.probes})


@pytest.mark.real
def test_a_fetched_interpreter_compiles_none_of_its_library_at_each_start(tmp_path):
    with held_interpreter(Cache(tmp_path), "3.13", host_will_do=False) as prefix:
        command = [prefix / "bin/python3", "-I", "-B", "-v", "-c", "import asyncio, json, unittest"]
        loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    origins = re.findall(r"^# code object from '?(.+?)'?$", loaded, re.MULTILINE)
    assert origins and [path for path in origins if not path.endswith(".pyc")] == []
