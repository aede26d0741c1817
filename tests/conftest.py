import functools
import os
import subprocess

import pytest

os.environ["BISECT_NO_UPSTREAM"] = "1"
# The tests already fill the cores, and some count the runs of a search.
os.environ["BISECT_JOBS"] = "1"

SLOW = {"engine", "real", "world", "toy_library"}
# These need none of that, and take several seconds each.
SLOW_TESTS = (
    "tests/grafts/",
    "test_a_change_to_one_cpp_file_is_grafted",
    "test_flaky_targets_are_met_over_all_scenarios",
    "test_nearly_every_testable_culprit_is_named",
    "test_the_table_answers_as_real_wheels_do",
)


@functools.cache
def why_no_engine():
    import docker

    try:
        client = docker.from_env()
        client.ping()
    except Exception:
        return "no Docker engine answers"
    base = os.environ.get("BISECT_BASE_IMAGE")
    if not base or not client.images.list(base):
        return "BISECT_BASE_IMAGE does not name an image in the engine (.ci/run makes one)"
    return None


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: in the tier that `pytest -n auto -m quick` runs")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The quick tier is all that needs no engine, download or toy world, and the few others that are marked."""
    for item in items:
        needs = {mark.name for mark in item.iter_markers()} | set(item.fixturenames)
        if not needs & SLOW and not any(part in item.nodeid for part in SLOW_TESTS):
            item.add_marker(pytest.mark.quick)


def pytest_runtest_setup(item):
    if item.get_closest_marker("engine") and (reason := why_no_engine()):
        if os.environ.get("BISECT_REQUIRE_ENGINE"):
            pytest.fail(f"an engine test may not be skipped here: {reason}")
        pytest.skip(reason)


@pytest.fixture(autouse=True)
def _interpreters_fetched_once(request, monkeypatch, tmp_path_factory):
    """Each test in a container needs a Python in its own cache, and a copy takes a tenth of the time of a fetch.

    Tests of the fetching itself have no engine, or run the product in a process of its own.
    """
    if not request.node.get_closest_marker("engine"):
        return
    from torchbisect.cache.cache import Cache
    from torchbisect.core.values import digest
    from torchbisect.environments import conda

    base, fetch = tmp_path_factory.getbasetemp(), conda._install
    shared = Cache((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "fetched")

    def copy(specs, prefix, stop):
        if len(specs) > 1 or not specs[0].startswith("python "):
            return fetch(specs, prefix, stop)
        with shared.entry(f"conda/{digest(specs)}", lambda at: fetch(specs, at, stop)) as fetched:
            return subprocess.run(["cp", "-aT", fetched, prefix], check=True)

    monkeypatch.setattr(conda, "_install", copy)


@pytest.fixture
def world(tmp_path):
    from support.toy import toy_world

    with toy_world(tmp_path) as made:
        yield made


@pytest.fixture
def bisect(world, capfd, monkeypatch):
    """The command, run in the world's folder. It gives the exit status, standard output and standard error."""
    from support.toy import REPORT
    from torchbisect.cli import main

    monkeypatch.chdir(world.folder)
    world.file("report.md", REPORT)

    def run(*words, sandbox="none"):
        flags = (
            world.flags(sandbox) if words[0] in ("run", "try", "verify", "shrink", "shell", "sweep") else []
        )
        code = main([words[0], *flags, *map(str, words[1:])])
        return code, *capfd.readouterr()

    return run


@pytest.fixture
def all_bytecode(monkeypatch):
    """Toy packages are too small to be given bytecode otherwise."""
    monkeypatch.setattr("torchbisect.environments.bytecode.LEAST_BYTES", 1)
