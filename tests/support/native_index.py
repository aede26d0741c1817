"""Wheels of a generated C++ package on a test index, beside the tools that its builds ask for."""

import shutil
import subprocess
import sysconfig
import tempfile
from datetime import date
from pathlib import Path
from urllib.parse import unquote

import pytest
import requests

from support.index import Upload, make_wheel
from support.native import FIRST_VERSION, LAST_VERSION, make_native_package
from support.toy import PYTHON
from torchbisect.cache.cache import Cache
from torchbisect.catalog.settings import general_index
from torchbisect.environments.uv import Uv
from torchbisect.options import Options


def publish_ends(index, package):
    """Compile the first and the last commit with the host's compiler, as a release process would."""
    for version, commit, day in (
        (FIRST_VERSION, package.commits[0], 1),
        (LAST_VERSION, package.commits[-1], 20),
    ):
        with tempfile.TemporaryDirectory() as folder:
            tree = Path(folder)
            for words in (
                ["clone", package.path, "."],
                ["checkout", commit],
                ["submodule", "update", "--init"],
            ):
                subprocess.run(
                    ["git", "-c", "protocol.file.allow=always", *words],
                    cwd=tree,
                    check=True,
                    capture_output=True,
                )
            flags = ["-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", "-Ithird_party/vendor"]
            subprocess.run(
                ["g++", *flags, *tree.glob("csrc/*.cpp"), "-o", f"{package.name}/_core.so"],
                cwd=tree,
                check=True,
            )
            files = {
                str(path.relative_to(tree)): path.read_bytes() for path in (tree / package.name).iterdir()
            }
        index.add(make_wheel(package.name, version, files, date(2024, 3, day)))


def native_world(world, **shape):
    """A C++ package in a toy world, and the options that bisect it with the host's compiler."""
    if not shutil.which("g++"):
        pytest.skip("there is no g++ to make the package's released wheels with")
    package = make_native_package(world.folder, **shape)
    publish_ends(world.index, package)
    uv = Uv(Cache(world.folder / "tools"), general_index(Options()))
    for tool in uv.resolve(["setuptools", "wheel"], python=PYTHON, as_of=date(2024, 3, 1)).wheels:
        data = requests.get(tool.url, timeout=60).content
        filename = unquote(tool.url.rpartition("/")[2])
        world.index.add(Upload(tool.name, tool.version, filename, data, b"", date(2024, 1, 1)))
    profile = world.file("native.yaml", f"name: {package.name}\nbuild: {{compiler: system}}\n")
    report = f"```python\n{package.repro}```\n\nIt fails with {package.name} {LAST_VERSION}."
    return package, report, {"profile": [profile], "repo": [f"{package.name}={package.path}"]}
