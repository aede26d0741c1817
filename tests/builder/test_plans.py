"""What the builder knows without compiling: names, settings, estimates and the meaning of a log."""

import shutil
import threading
from datetime import date
from types import SimpleNamespace

import pytest

from support.native import make_native_package
from torchbisect.builder import Builder, BuildRequest
from torchbisect.builder.costs import Timings, share_to_rebuild
from torchbisect.builder.logs import SetUpFault, why_it_failed
from torchbisect.builder.toolchain import compiler_of
from torchbisect.cache.cache import Cache
from torchbisect.core.errors import Fault, NoRoom, Unavailable
from torchbisect.profiles import Profiles
from torchbisect.profiles.build import BuildProfile

REQUEST = BuildRequest(package="pkg", commit="a" * 40, python="3.11", era=date(2024, 3, 1))


def builder_with(tmp_path, build="{}", cap=None, images=None):
    (tmp_path / "pkg.yaml").write_text(f"name: pkg\nbuild: {build}")
    profiles = Profiles([tmp_path / "pkg.yaml"])
    return Builder(
        Cache(tmp_path / "cache", cap), profiles, "http://127.0.0.1:1/simple", images, threading.Event()
    )


def test_a_build_is_named_by_all_that_decides_its_wheel_and_nothing_else(tmp_path):
    def name(build="{}", **changes):
        return builder_with(tmp_path, build).entry_name(REQUEST.but(**changes))

    different = [
        name(),
        name(commit="b" * 40),
        name(python="3.12"),
        name(era=date(2024, 3, 2)),
        name(requirements=("torch==2.2.0",)),
        name("{variables: {FAST: 1}}"),
        name("{compiler: 9}"),
    ]
    assert len(set(different)) == len(different)
    assert name("{cpu_minutes: 5, gigabytes: 2, eras: [{before: 2020-01-01, compiler: 7}]}") == name()
    assert name(requirements=("a", "b")) == name(requirements=("b", "a"))


def test_the_settings_key_covers_the_profile_the_compiler_and_the_sandbox_but_not_the_commit(tmp_path):
    def keys(build="{compiler: system}", image=None, **changes):
        builder = builder_with(
            tmp_path,
            build,
            images=image and SimpleNamespace(identity=lambda _: image, client=SimpleNamespace(api=None)),
        )
        return builder.settings_key(REQUEST.but(**changes)), builder.entry_name(REQUEST.but(**changes))

    different = [keys(), keys(image="one"), keys(image="two"), keys("{}"), keys("{}", image="one")]
    different += [keys(f"{{{key}: [a]}}") for key in ("requires", "skip_submodules", "placeholders", "keep")]
    assert all(len(set(column)) == len(different) for column in zip(*different, strict=True))
    assert keys(commit="b" * 40)[0] == keys()[0]
    assert keys("{}", image="one") == keys("{}", image="two")


def test_a_build_that_cannot_fit_is_refused_with_the_remedy(tmp_path):
    def refusal(tree_megabytes, cap=100 << 20):
        build = f"{{compiler: system, gigabytes: {tree_megabytes / 1024}}}"
        return builder_with(tmp_path, build, cap).refusal(REQUEST)

    def entry(name, **more):
        return cache.entry(name, lambda at: (at / "file").write_bytes(bytes(8 << 20)), **more)

    # ccache takes 60 MB of the cap, which leaves 40.
    cache = Cache(tmp_path / "cache")
    assert refusal(35) is None and "--cache-size=2G" in refusal(45)
    with entry("history/clone"):
        assert "in use" in refusal(35)
    assert refusal(35) is None
    with entry("wheels/a") as wheel, entry("environments/a", needs=[wheel]):
        pass
    assert refusal(20) is None and "--cache-size" in refusal(30)
    assert "--cache-dir" in refusal(shutil.disk_usage(tmp_path).total >> 20, cap=2**60)


def test_eras_are_laid_over_the_general_settings():
    era = {"since": "2020-01-01", "before": "2021-01-01", "variables": {"A": 2}, "requires": ["b"]}
    profile = BuildProfile.model_validate({"variables": {"A": 1, "B": 1}, "requires": ["a"], "eras": [era]})
    inside, outside = profile.as_of(date(2020, 1, 1)), profile.as_of(date(2021, 1, 1))
    assert (inside.variables, inside.requires) == ({"A": "2", "B": "1"}, ("a", "b"))
    assert (outside.variables, outside.requires) == ({"A": "1", "B": "1"}, ("a",))


def test_the_figure_for_a_clean_build_may_differ_by_era():
    profile = BuildProfile.model_validate(
        {"cpu_minutes": 5, "eras": [{"since": "2021-01-01", "cpu_minutes": 9}]}
    )
    assert [profile.cpu_minutes_on(date(year, 1, 1)) for year in (2020, 2021)] == [5, 9]


def test_compilers_follow_the_years():
    assert [compiler_of(date(year, 1, 1)) for year in (2018, 2021, 2023, 2026)] == ["7", "9", "11", "12"]


def test_a_cuda_build_is_refused(tmp_path):
    assert "--device cpu" in builder_with(tmp_path).refusal(REQUEST.but(variant="cu126"))
    with (
        pytest.raises(Unavailable, match="CPU-only"),
        builder_with(tmp_path).wheel(REQUEST.but(variant="cu126"), tmp_path),
    ):
        pass


def test_a_first_estimate_comes_from_the_profile_or_else_the_sources(tmp_path):
    def estimate(name, sources, build="{}"):
        package = make_native_package(tmp_path, name=name, sources=sources)
        return builder_with(tmp_path, build).estimate(REQUEST.but(commit=package.culprit), package.git_dir)

    assert 0 < estimate("small", 2) < estimate("large", 40) / 5
    assert estimate("slow", 2, "{cpu_minutes: 10000}") > estimate("larger", 80)


def test_a_rebuild_costs_by_what_changed():
    def seconds(*paths, timings=Timings(clean=1000)):  # noqa: B008
        share = share_to_rebuild([(path, False) for path in paths], 100, ["gen/*"])
        return timings.rebuild_seconds(share, 5)

    assert seconds("a.py") < seconds("a.cpp") < seconds("a.h") == seconds("gen/ops.yaml") < 200
    assert seconds(*(f"{number}.h" for number in range(50))) == 1000
    assert seconds("a.py", timings=Timings(clean=1000).after_rebuild(0, 90)) == 90
    assert seconds("a.h", timings=Timings(clean=1000).after_rebuild(0, 20).after_rebuild(0.1, 900)) > 150


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        (
            "\x1b[01ma.cpp:3:1: \x1b[31merror: no x\nninja: build stopped.\nerror: failed",
            "a.cpp:3:1: error: no x",
        ),
        ("CMake Error at a.cmake:2:\n\n  no zlib\n-- errors occurred!", "CMake Error at a.cmake:2: no zlib"),
        ("Traceback\nImportError: no yaml\nsubprocess.CalledProcessError: 1", "ImportError: no yaml"),
        ("sh: 1: git: not found\na.c:1:1: error: no x", "a.c:1:1: error: no x"),
        ("sh: 1: git: not found\n" + "step\n" * 50 + "KeyError: 1", "KeyError: 1"),
        ("-- Looking for zlib: not found\nKeyError: 1", "KeyError: 1"),
        ("one\nthe end.\n\n", "the end"),
        ("", "it ended with status 2"),
    ],
)
def test_the_telling_line_of_a_log(tmp_path, log, reason):
    (tmp_path / "log").write_text(log)
    assert why_it_failed(tmp_path / "log", 2) == reason


@pytest.mark.parametrize(
    ("log", "status", "kind"),
    [
        ("g++: fatal error: Killed signal terminated program cc1plus", 1, Fault),
        ("", 137, Fault),
        ("", 143, Fault),
        ("ninja: fatal: posix_spawn: Resource temporarily unavailable", 1, Fault),
        ("/bin/sh: 2: nasm: not found", 127, SetUpFault),
        ("make[1]: nasm: No such file or directory\nmake: *** [all] Error 2", 2, SetUpFault),
        ("ccache: error: execute_noreturn of /usr/bin/g++ failed: No such file or directory", 1, SetUpFault),
        ("fatal: unable to access 'x': Could not resolve host: x\nCalledProcessError: 128", 1, SetUpFault),
        ("a.cpp:1:1: fatal error: error writing to a.s: No space left on device", 1, NoRoom),
    ],
)
def test_the_machines_faults_are_not_the_commits(tmp_path, log, status, kind):
    (tmp_path / "log").write_text(log)
    with pytest.raises(kind):
        why_it_failed(tmp_path / "log", status)
