"""Real builds, with ccache from conda-forge and build dependencies from the index."""

import json
import os
import platform
import subprocess
import sys
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import docker
import pytest

from support.native import Gitlink, Repository, gitmodules, make_native_package
from torchbisect.builder import Builder, BuildRequest
from torchbisect.builder.runners import container_name
from torchbisect.cache.cache import Cache
from torchbisect.catalog.settings import general_index
from torchbisect.core.errors import Fault, Stopped, Unavailable
from torchbisect.environments.venv import held_interpreter
from torchbisect.options import Options
from torchbisect.profiles import Profiles
from torchbisect.sandbox.images import Images

pytestmark = pytest.mark.real
everywhere = pytest.mark.parametrize("where", ["local", pytest.param("container", marks=pytest.mark.engine)])

HOST_PYTHON = "{}.{}".format(*sys.version_info)
OLD = {"python": "3.7", "era": date(2019, 11, 7)}
PACK = 'echo "$RESULT" > "$WHEEL_DIR/pkg-1-py3-none-any.whl"'


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """Shared by the workers of one run, so that each tool is fetched once."""
    base = tmp_path_factory.getbasetemp()
    return Cache((base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "builder-cache")


class Bench:
    """A builder for a package that no other test builds."""

    def __init__(self, folder, cache, where="local", python=None, era=date(2024, 3, 1), **build):
        name = f"p{os.urandom(4).hex()}"
        (folder / "profile.yaml").write_text(
            json.dumps({"name": name, "build": {"compiler": "system", **build}})
        )
        self.images = None
        if where == "container":
            self.images = Images(docker.from_env(), os.environ["BISECT_BASE_IMAGE"], upstream=False)
        self.cache, self.stop = cache, threading.Event()
        profiles = Profiles([folder / "profile.yaml"])
        self.new_builder = lambda: Builder(cache, profiles, general_index(Options()), self.images, self.stop)
        self.builder = self.new_builder()
        python = python or (OLD["python"] if self.images else HOST_PYTHON)
        self.request = BuildRequest(package=name, commit="", python=python, era=era)

    def at(self, commit):
        return self.request.but(commit=commit)

    def build(self, repository, commit):
        with self.builder.wheel(self.at(commit), repository.git_dir) as wheel:
            return wheel

    @property
    def workspace(self):
        return next(self.cache.root.glob(f"trees/{self.request.package}-*/"), None)


def unpacked(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / wheel.parent.name)
    return tmp_path / wheel.parent.name


def python_says(folder, code):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    return (done.stdout + done.stderr).strip()


def scripted(tmp_path, cache, where="local", **build):
    """A repository whose build is its own `make.sh`."""
    repository = Repository(tmp_path / "scripted")
    return repository, Bench(tmp_path, cache, where, command=f". ./make.sh && {PACK}", **build)


def test_every_rebuild_is_exactly_its_commit(tmp_path, cache):
    package = make_native_package(tmp_path, commits=7, culprit=3, header_every=4)
    bench = Bench(tmp_path, cache, variables={"CCACHE_STATSLOG": str(tmp_path / "ccache.log")})
    compiled = []
    # Back over a moved submodule and a changed header, then over the culprit, then to fewer Python files.
    for index in (6, 3, 2, 0):
        commit = package.commits[index]
        folder = unpacked(bench.build(package, commit), tmp_path)
        said = python_says(folder, f"import nativepkg; print(nativepkg.fingerprint())\n{package.repro}")
        assert said.splitlines()[0] == package.fingerprints[commit]
        assert ("AssertionError" in said) == (index >= 3)
        assert (folder / "nativepkg/helper_2.py").exists() == (index >= 2)
        assert b".debug_info" not in next(folder.glob("nativepkg/_core*.so")).read_bytes()
        compiled.append((tmp_path / "ccache.log").read_text().splitlines().count("cache_miss"))
        (tmp_path / "ccache.log").unlink()
    assert compiled == [4, 3, 1, 1]


# The newest setuptools, one that still uses Python's own distutils, and the oldest Python.
@pytest.mark.parametrize(
    ("python", "era"), [(None, date.today()), (None, date(2024, 3, 1)), ("3.6", date(2020, 1, 1))]
)
def test_setuptools_compiles_files_side_by_side_and_each_only_once(tmp_path, cache, python, era):
    if python and platform.machine() != "x86_64":
        pytest.skip("old interpreters are tested on x86-64 only")
    package, met = make_native_package(tmp_path, sources=2), tmp_path / "met"
    met.mkdir()
    # ccache runs this only to really compile. The first to arrive fails unless another joins it.
    meeting = tmp_path / "meeting"
    meeting.write_text(
        f'#!/bin/sh\ncase "$*" in *-shared*) exec "$@";; esac\ntouch {met}/$$\n'
        f'for _ in $(seq 300); do test $(ls {met} | wc -l) -gt 1 && exec "$@"; sleep 0.1; done\nexit 1\n'
    )
    meeting.chmod(0o755)
    variables = {"MAX_JOBS": 2, "CCACHE_PREFIX": str(meeting)}
    bench = Bench(tmp_path, cache, python=python, era=era, variables=variables)
    assert list(unpacked(bench.build(package, package.culprit), tmp_path).glob("nativepkg/_core*.so"))
    assert len(list(met.iterdir())) == 4


def test_a_file_that_setuptools_cannot_compile_gives_the_compilers_error(tmp_path, cache):
    package, bench = make_native_package(tmp_path), Bench(tmp_path, cache, variables={"MAX_JOBS": 2})
    broken = package.repository.commit({"csrc/product.cpp": "int a = missing;"})
    with pytest.raises(Unavailable, match=r"product.cpp:1:9: error: .missing. was not"):
        bench.build(package, broken)


def test_a_new_header_that_hides_an_old_one_is_noticed(tmp_path, cache):
    repository, bench = scripted(tmp_path, cache)
    script = "gcc -Inear -Ifar -c main.c && gcc main.o && RESULT=$(./a.out)"
    main = '#include <stdio.h>\n#include "value.h"\nint main() { puts(VALUE); }\n'
    repository.commit({"make.sh": script, "main.c": main, "far/value.h": '#define VALUE "far"', "near/x": ""})
    repository.commit({"near/value.h": '#define VALUE "near"'})
    assert [bench.build(repository, each).read_text() for each in repository.commits] == ["far\n", "near\n"]


@pytest.mark.engine
def test_an_old_era_builds_with_its_own_tools_and_imports_without_them(tmp_path, cache):
    package = make_native_package(tmp_path, sources=1)
    bench = Bench(tmp_path, cache, "container", compiler=None, **OLD)
    folder = unpacked(bench.build(package, package.culprit), tmp_path)
    assert "bdist_wheel (0.33.6)" in next(folder.glob("*.dist-info/WHEEL")).read_text()
    assert b"7.5.0" in next(folder.glob("nativepkg/_core*.so")).read_bytes()
    with held_interpreter(cache, OLD["python"], host_will_do=False) as prefix:
        said = bench.images.client.containers.run(
            bench.images.ensure("run"),
            [f"{prefix}/bin/python", "-c", "import nativepkg; print(nativepkg.double(21))"],
            volumes=[f"{path}:{path}:ro" for path in (prefix, folder)],
            working_dir=str(folder),
            network_mode="none",
            remove=True,
        )
    assert said == b"43\n"


@pytest.mark.engine
def test_a_container_has_no_network_no_secrets_and_fixed_tools(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "secret")
    repository, bench = scripted(tmp_path, cache, "container", variables={"GIVEN": "given"})
    script = """
        touch ../venv/x ../bin/x 2>errors
        STATE=$(test -e ../state.json && echo seen || echo hidden)
        RESULT="$(grep -c : /proc/net/dev) $GIVEN ${GITHUB_TOKEN:-unset} $(grep -c Read-only errors) $STATE"
    """
    wheel = bench.build(repository, repository.commit({"make.sh": script}))
    assert wheel.read_text() == "1 given unset 2 hidden\n"
    assert list(cache.root.glob("trees/*/state.json"))


def test_a_backend_of_the_repositorys_own(tmp_path, cache):
    repository, bench = Repository(tmp_path / "own"), Bench(tmp_path, cache)
    pyproject = '[build-system]\nrequires = ["six"]\nbuild-backend = "own:api"\nbackend-path = ["tools"]'
    backend = (
        "import six\n"
        "class api:\n"
        "    def build_wheel(folder):\n"
        "        with open(folder + '/own-1-py3-none-any.whl', 'w') as file: file.write(six.__version__)\n"
    )
    commit = repository.commit({"pyproject.toml": pyproject, "tools/own.py": backend})
    assert bench.build(repository, commit).read_text() == "1.16.0"
    bench.request = bench.request.but(requirements=("six==1.12.0",))
    assert bench.build(repository, commit).read_text() == "1.12.0"


def test_a_backend_that_insists_on_licenses_and_a_build_that_would_clone(tmp_path, cache):
    repository = Repository(tmp_path / "strict")
    pyproject = (
        '[build-system]\nrequires = ["scikit-build-core"]\nbuild-backend = "scikit_build_core.build"\n'
        '[project]\nname = "a"\nversion = "1"\nlicense-files = ["lib/deep/LICENSE", "lib/**/COPYING*"]\n'
        "[tool.scikit-build]\nwheel.cmake = false\n"
    )
    skipped = {".gitmodules": gitmodules({"lib": "../absent"}), "lib": Gitlink("1" * 40)}
    commit = repository.commit({"pyproject.toml": pyproject, **skipped})
    command = (
        'test -d third_party/cloned && python -c "'
        "import os, scikit_build_core.build as backend; backend.build_wheel(os.environ['WHEEL_DIR'])\""
    )
    eras = [{"since": "2025-02-01", "folders": ["third_party/cloned"]}]
    settings = {"era": date(2026, 1, 1), "command": command, "skip_submodules": ["lib"], "eras": eras}
    with pytest.raises(Unavailable, match="license-files"):
        Bench(tmp_path, cache, **settings).build(repository, commit)
    assert Bench(tmp_path, cache, license_placeholders=True, **settings).build(repository, commit).exists()


def test_wheels_and_failures_are_kept(tmp_path, cache):
    repository, bench = scripted(tmp_path, cache)
    count = f"echo >> {tmp_path}/builds\n"
    good = repository.commit({"make.sh": count + "g++ -c a.cpp", "a.cpp": "int a;"})
    broken = repository.commit({"a.cpp": "int a = missing;"})
    assert not bench.builder.is_built(bench.at(good))
    for _ in range(2):
        assert bench.build(repository, good).exists()
        with pytest.raises(
            Unavailable, match=r"failed to build: a.cpp:1:9: error: .missing. was not"
        ) as failure:
            bench.build(repository, broken)
    assert "int a = missing;" in Path(str(failure.value).rpartition("log: ")[2]).read_text()
    assert (tmp_path / "builds").read_text() == "\n\n"
    assert bench.builder.is_built(bench.at(good))
    assert bench.builder.estimate(bench.at(good), repository.git_dir) == 0


def test_a_build_that_leaves_no_wheel_has_failed(tmp_path, cache):
    repository, bench = scripted(tmp_path, cache)
    bench.build(repository, repository.commit({"make.sh": "true"}))
    with pytest.raises(Unavailable, match="left 0 wheels"):
        bench.build(repository, repository.commit({"make.sh": "exit 0"}))


def test_a_failure_among_kept_outputs_is_tried_again_without_them(tmp_path, cache):
    repository, bench = scripted(tmp_path, cache, keep=["out/*"])
    append = "mkdir -p out; printf x >> out/log; RESULT=$(cat out/log)"
    scripts = [append, append + " # again", "test ! -e out/log && RESULT=clean"]
    results = [bench.build(repository, repository.commit({"make.sh": each})).read_text() for each in scripts]
    assert results == ["x\n", "xx\n", "clean\n"]


def test_a_killed_build_is_not_kept_and_its_outputs_are_not_trusted(tmp_path, cache):
    repository, bench = scripted(tmp_path, cache, keep=["out"])
    script = f"RESULT=$(ls); test -e {tmp_path}/room || {{ touch out; kill -9 $$; }}"
    commit = repository.commit({"make.sh": script})
    with pytest.raises(Fault, match="memory"):
        bench.build(repository, commit)
    (tmp_path / "room").touch()
    assert bench.build(repository, commit).read_text() == "make.sh\n"


def test_a_missing_program_is_no_failure_of_the_commit_and_is_tried_once(tmp_path, cache):
    repository, bench = scripted(tmp_path, cache)
    script = f"echo >> {tmp_path}/builds; {tmp_path}/tool"
    commits = [repository.commit({"make.sh": script, "n": str(n)}) for n in range(2)]
    for commit in commits:
        with pytest.raises(Fault, match="tool: not found"):
            bench.build(repository, commit)
    assert (tmp_path / "builds").read_text() == "\n"
    assert "tool: not found" in bench.builder.refusal(bench.at(commits[1]))

    (tmp_path / "tool").symlink_to("/bin/true")
    bench.builder = bench.new_builder()
    assert bench.build(repository, commits[0]).exists()
    odd_one = repository.commit({"make.sh": f"{tmp_path}/another"})
    with pytest.raises(Unavailable, match="another: not found"):
        bench.build(repository, odd_one)
    assert not bench.builder.is_built(bench.at(odd_one))
    assert bench.build(repository, commits[1]).exists()


def test_estimates_fall_once_a_tree_is_kept(tmp_path, cache):
    repository, bench = scripted(tmp_path, cache, cpu_minutes=10000)
    first, second = repository.commit({"make.sh": "true"}), repository.commit({"a.py": ""})
    before = bench.builder.estimate(bench.at(second), repository.git_dir)
    bench.build(repository, first)
    assert 0 < bench.builder.estimate(bench.at(second), repository.git_dir) < 60 < before


def test_builds_at_the_same_time_take_turns(tmp_path, cache):
    repository, bench = scripted(tmp_path, cache)
    commits = [repository.commit({"make.sh": "sleep 0.1; RESULT=$(cat n)", "n": str(n)}) for n in range(3)]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda commit: bench.build(repository, commit).read_text(), commits * 2))
    assert results == ["0\n", "1\n", "2\n"] * 2


@everywhere
def test_stopping_ends_the_build_and_keeps_nothing(tmp_path, cache, where):
    repository, bench = scripted(tmp_path, cache, where)
    commit = repository.commit({"make.sh": "(while true; do echo >> beats; sleep 0.02; done) & sleep 600"})
    with ThreadPoolExecutor(1) as pool:
        build = pool.submit(bench.build, repository, commit)
        while not (build.done() or (bench.workspace and (bench.workspace / "tree/beats").exists())):
            time.sleep(0.05)
        bench.stop.set()
        with pytest.raises(Stopped):
            build.result(timeout=60)
    time.sleep(0.1)
    beats = (bench.workspace / "tree/beats").read_text()
    time.sleep(0.2)
    assert (bench.workspace / "tree/beats").read_text() == beats
    assert not bench.builder.is_built(bench.at(commit))
    if bench.images:
        assert not bench.images.client.containers.list(
            all=True, filters={"name": container_name(bench.workspace)}
        )
