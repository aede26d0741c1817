import re
from datetime import date

import pytest

from support.native import Gitlink, Repository, gitmodules
from torchbisect.builder.submodules import Submodules
from torchbisect.builder.tree import Tree, gather
from torchbisect.core.errors import BadInput
from torchbisect.history.git import Git
from torchbisect.profiles import Profiles


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "lib.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return Profiles([tmp_path / "lib.yaml"])["lib"]

    return load


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("name: lib\nrepo: somewhere\n", "line 2, repo: there is no such key"),
        ("name: lib\n\n7: seven\n", "line 3, 7: there is no such key"),
        ("name: lib\nbuild:\n  compiler: 9\n  flags: []\n", "line 4, build.flags: there is no such key"),
        ("name: lib\ngpu_only:\n  package: [a]\n", "line 3, gpu_only.package: there is no such key"),
        (
            "name: lib\nbuild:\n  eras:\n    - since: 2020-01-01\n    - compiler: 9\n      until: 2021-01-01\n",
            "line 6, build.eras.1.until: there is no such key",
        ),
        ("# Notes\nmodules: [lib]\n", "line 1, name: this key is required"),
        ("name: lib\noldest: [1]\n", "line 2, oldest: give text"),
        ("name: lib\noldest: 1.10\n", "line 2, oldest: give text, in quotes"),
        ("name: lib\noldest: 1.0.0\noldest: first\n", "line 3, oldest: give a version"),
        ("name: lib\nmodules: lib\n", "line 2, modules: give a list"),
        ("name: lib\nnightly_order: day\n", "line 2, nightly_order: input should be 'date' or 'version'"),
        ("name: lib\nundeclared:\n  - six\n  - numpy 2\n", "line 4, undeclared.1: give a requirement"),
        ("name: lib\nbuild:\n  requires: [cmake=3]\n", "line 3, build.requires.0: give a requirement"),
        ("name: lib\nbuild:\n  folders: [../up]\n", "line 3, build.folders.0: must be a path inside"),
        ("name: lib\nbuild:\n  eras:\n    - since: 2020-13-01\n", "line 4, build.eras.0.since: input should"),
        ("name: lib\npin_files:\n  a.txt: six\n  3: numpy\n", "line 4, pin_files.3: give text"),
        ("- name: lib\n", "line 1, its top level: give keys and values"),
        ("", "line 1, its top level: give keys and values"),
    ],
)
def test_a_wrong_key_or_value_is_named_with_its_line(load, text, said):
    with pytest.raises(BadInput, match=rf"lib\.yaml is wrong at {re.escape(said)}"):
        load(text)


def test_every_mistake_is_named_in_the_order_of_the_file(load):
    with pytest.raises(BadInput) as refused:
        load("name: lib\nrepo: somewhere\nmodules: lib\n")
    assert re.findall(r"line (\d), (\w+)", str(refused.value)) == [("2", "repo"), ("3", "modules")]


def test_what_is_not_yaml_or_not_there_is_called_so(load, tmp_path):
    with pytest.raises(BadInput, match="is not YAML at line 2"):
        load("name: lib\nmodules: a: b\n")
    with pytest.raises(BadInput, match="is not YAML"):
        load(b"name: \xff\x00")
    with pytest.raises(BadInput, match="cannot be read"):
        Profiles([tmp_path / "absent.yaml"])


def test_a_date_is_a_date_or_text_as_its_key_asks(load):
    (era,) = load("name: lib\nbuild: {eras: [{since: 2020-02-03, variables: {DAY: 2020-02-03}}]}").build.eras
    assert (era.since, era.variables) == (date(2020, 2, 3), {"DAY": "2020-02-03"})


@pytest.mark.parametrize("day", [date(2025, 3, 15), date(2026, 11, 1)])
def test_torchs_tree_has_a_folder_for_nccl_and_the_licenses_of_skipped_submodules(tmp_path, day):
    top, settings = Repository(tmp_path / "top"), Profiles()["torch"].build.as_of(day)
    commit = top.commit(
        {
            "pyproject.toml": '[project]\nlicense-files = ["third_party/gloo/LICENSE"]\n',
            ".gitmodules": gitmodules({"third_party/gloo": "../absent"}),
            "third_party/gloo": Gitlink("1" * 40),
        }
    )
    git = Git(top.git_dir, personal=True)
    sources = gather(
        git, commit, None, Submodules(tmp_path / "modules", git, False), settings.skip_submodules
    )
    Tree(tmp_path / "tree", tmp_path / "indexes").check_out(sources, settings, fresh=True)
    assert (tmp_path / "tree/third_party/nccl").is_dir()
    assert (tmp_path / "tree/third_party/gloo/LICENSE").is_file()
