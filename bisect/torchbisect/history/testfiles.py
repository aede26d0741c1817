"""A test from the repository, with the files beside it that it needs in order to run elsewhere."""

import ast
import posixpath
from collections.abc import Iterator
from pathlib import PurePosixPath

from torchbisect.core.errors import BadInput
from torchbisect.history.layout import TEST_PATH, Layout
from torchbisect.history.repository import Repository
from torchbisect.pycode.imports import imports_in
from torchbisect.pycode.script import Script

SIZE_CAP = 8 * 2**20


def collect(repository: Repository, layout: Layout, commit: str, test_id: str) -> dict[str, str]:
    path = posixpath.normpath(test_id.partition("::")[0])
    # The package itself must come from the environment under test, so no copy of it may shadow that.
    available = {
        name: file.blob
        for name, file in repository.files(commit).items()
        if name.endswith(".py")
        and file.mode.startswith("100")
        and ".." not in name.split("/")
        and (name == path or not layout.installed(name) or TEST_PATH.fullmatch(name))
    }
    if path not in available:
        raise BadInput(
            f"{layout.profile.name} has no test file {path} at commit {commit[:10]}: check --test."
        )
    folders = list(PurePosixPath(path).parents)
    pending = [path, *(str(folder / name) for folder in folders for name in ("conftest.py", "__init__.py"))]
    found: dict[str, str] = {}
    seen: set[str] = set()
    room = SIZE_CAP
    while pending := [name for name in dict.fromkeys(pending) if name in available and name not in seen]:
        seen.update(pending)
        contents = repository.blobs(available[name] for name in pending)
        batch, pending = pending, []
        for name in batch:
            content = contents.get(available[name])
            if content is not None and len(content) <= room:
                room -= len(content)
                found[name] = content.decode(errors="replace")
                pending += _may_import(PurePosixPath(name), found[name], folders)
    if path not in found:
        raise BadInput(f"The test file {path} is too large, or its content is not in the clone.")
    return found


def _may_import(path: PurePosixPath, source: str, search_path: list[PurePosixPath]) -> Iterator[str]:
    for level, parts in (
        *(each[:2] for each in imports_in(source)),
        *((0, each) for each in _plugins(source)),
    ):
        for folder in path.parents[level - 1 : level] if level else (path.parent, *search_path):
            for part in parts:
                folder /= part
                yield from (f"{folder}.py", f"{folder}/__init__.py")


def _plugins(source: str) -> Iterator[list[str]]:
    """The dotted names in `pytest_plugins`, which pytest imports."""
    for node in script.nodes if (script := Script.of(source)) else ():
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "pytest_plugins":
            names = (each.value for each in ast.walk(node.value) if isinstance(each, ast.Constant))
            yield from (name.split(".") for name in names if isinstance(name, str))
