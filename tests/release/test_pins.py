import re
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.actions import ROOT

STALE = "action/requirements.txt is out of step with pyproject.toml: run `python .ci/pins.py`"
PIN = re.compile(
    r"^([\w.-]+)==(\S+)(?: ;.*)? \\\n((?: +--hash=sha256:[0-9a-f]{64}.*\n)+)((?: +#.*\n)*)", re.M
)


def pins(name):
    return PIN.findall((ROOT / "action" / name).read_text())


def test_the_pins_are_in_step_with_pyproject():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = project["dependencies"] + project["optional-dependencies"]["model"]
    wanted = {canonicalize_name(each.name): each.specifier for each in map(Requirement, declared)}
    direct = [(name, version) for name, version, _, via in pins("requirements.txt") if "pyproject" in via]
    assert {name for name, _ in direct} == set(wanted), STALE
    assert [(name, version) for name, version in direct if version not in wanted[name]] == [], STALE
    assert [each[:3] for each in pins("uv.txt")] == [
        each[:3] for each in pins("requirements.txt") if each[0] == "uv"
    ]


@pytest.mark.parametrize("name", ["requirements.txt", "uv.txt"])
def test_the_files_hold_only_exact_versions_with_hashes(name):
    text = (ROOT / "action" / name).read_text()
    assert "://" not in text
    assert [line for line in PIN.sub("", text).splitlines() if not line.startswith("#")] == []
