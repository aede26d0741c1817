from datetime import date

import pytest

from support.repos import submodule
from torchbisect.core.errors import BadInput
from torchbisect.history import testfiles
from torchbisect.profiles import Profiles


def effects(repo, opened, start, paths, **profile):
    first = repo.commit(dict.fromkeys(start, "0"))
    changes = [({path: submodule("1" * 40) if path.endswith("module") else "1"}, "Change") for path in paths]
    last = repo.commits(changes)[-1]
    entries = opened(**profile).between(first, last)
    flags = (
        " ".join(flag for flag in ("python", "native", "pin") if getattr(each, flag)) for each in entries
    )
    return dict(zip(paths, flags, strict=True))


def test_effects_under_torchs_profile(repo, opened):
    expected = {
        "torch/nn/linear.py": "python",
        "torch/testing/_creation.py": "python",
        "torch/_inductor/kernel.jinja": "python",
        "torch/_inductor/codegen/prefix.h": "python native",
        "torchgen/gen.py": "python native",
        "torch/csrc/jit/ir.cpp": "native",
        "torch/nn/functional.pyi.in": "native",
        "aten/src/ATen/native/native_functions.yaml": "native",
        "tools/setup_helpers/cmake.py": "native",
        "third_party/module": "native",
        "CMakeLists.txt": "native",
        "setup.py": "native",
        ".ci/docker/triton_version.txt": "pin",
        ".ci/docker/build.sh": "",
        "aten/src/ATen/test/basic.cpp": "",
        "test/cpp/CMakeLists.txt": "",
        "test/test_nn.py": "",
        "docs/source/conf.py": "",
        "torch/csrc/jit/README.md": "",
        "android/jni.cpp": "",
        "mypy.ini": "",
    }
    start = ["torch/__init__.py", "torchgen/__init__.py"]
    assert effects(repo, opened, start, expected, **dict(Profiles()["torch"])) == expected


@pytest.mark.parametrize("root", ["pkg", "src/pkg", "bindings/python/pkg", "src/other_name"])
def test_effects_with_no_profile(repo, opened, root):
    expected = {
        f"{root}/core.py": "python",
        f"{root}/table with é.json": "python",
        f"{root}/_fast.cpp": "native",
        "vendor/module": "native",
        "pyproject.toml": "native",
        "tests/__init__.py": "",
        "examples/pkg/__init__.py": "",
        "noxfile.py": "",
    }
    assert effects(repo, opened, [f"{root}/__init__.py"], expected) == expected


def test_a_package_may_be_one_module(repo, opened):
    expected = {"my_pkg.py": "python", "scripts/release.py": ""}
    assert effects(repo, opened, ["my_pkg.py"], expected, name="my-pkg") == expected


def test_a_merge_is_one_step_with_all_its_changes(repo, opened):
    first = repo.commit({"pkg/__init__.py": ""})
    side = repo.commit({"pkg/a.py": "a"}, branch="side", start=first)
    empty = repo.commit({})
    merge = repo.commit({"pkg/a.py": "a"}, merge=side)
    history = opened()
    assert [(each.hash, each.parent, each.day, each.python) for each in history.between(first, merge)] == [
        (empty, first, date(2024, 1, 3), False),
        (merge, empty, date(2024, 1, 4), True),
    ]
    assert history.between(merge, first) == []
    assert history.is_ancestor(side, merge) and not history.is_ancestor(side, empty)
    assert history.shift(side, 1) == empty


def test_shifting_stops_at_the_ends(repo, opened):
    commits = repo.commits([({"a": str(number)}, "Step") for number in range(5)])
    history = opened()
    assert [history.shift(commits[2], by) for by in (-9, -1, 0, 1, 9)] == commits
    assert (history.day(commits[2]), history.parent(commits[0])) == (date(2024, 1, 3), None)


def test_pins_are_read_when_they_are_versions(repo, opened):
    files = {"hash.txt": "1" * 40, "version.txt": "3.1.0\n", "needs.txt": "six==1.0\nnumpy==1.26.4  # why\n"}
    commit = repo.commit(files)
    pins = {"version.txt": "triton", "hash.txt": "triton", "needs.txt": "numpy", "absent.txt": "nccl"}
    assert opened(pin_files=pins).pins(commit) == {"triton": "3.1.0", "numpy": "1.26.4"}
    assert opened().pins(commit) == {}


def test_a_test_comes_with_its_helpers_but_not_with_the_package(repo, opened, monkeypatch):
    needed = {
        "test/ops/test_a.py": "import pkg.core, common\nfrom . import sibling\n",
        "test/ops/__init__.py": "",
        "test/ops/sibling.py": "",
        "test/common.py": "def late():\n    from helpers.data import load\n",
        "test/helpers/__init__.py": "",
        "test/helpers/data.py": "print 'not Python 3'" + " " * 1000,
        "test/conftest.py": "pytest_plugins = ['plugin']",
        "test/plugin.py": "",
    }
    others = ["pkg/__init__.py", "pkg/core.py", "test/test_b.py", "test/other/conftest.py"]
    commit = repo.commit(needed | dict.fromkeys(others, ""))
    history = opened()
    assert history.tests(commit, "./test/ops/test_a.py::Case::test_x") == needed
    monkeypatch.setattr(testfiles, "SIZE_CAP", 500)
    assert history.tests(commit, "test/ops/test_a.py").keys() == needed.keys() - {"test/helpers/data.py"}
    with pytest.raises(BadInput, match="no test file"):
        history.tests(commit, "test/test_c.py::test_x")
