"""What a checkout says that it needs. A `setup.py` is read and never run."""

import ast
import configparser
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from torchbisect.errors import BadInput
from torchbisect.projects.requirements import requirement_lines
from torchbisect.report.script.analysis import Code
from torchbisect.textfiles import read_text_file

_FOR_TESTS = ("test", "tests", "testing")
_TEST_FILES = (
    "requirements-test.txt",
    "test-requirements.txt",
    "requirements/test.txt",
    "tests/requirements.txt",
)


@dataclass
class Declared:
    name: str = ""
    version: str = "0"
    python: str = ""
    """A specifier."""
    lines: list[str] = field(default_factory=list)
    extras: dict[str, list[str]] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    """Requirements files that hold more of them."""
    is_computed: bool = False
    """Only running the project's code would give them."""

    def needs(self) -> tuple[list[Requirement], list[str]]:
        """Its dependencies and its tests', and the lines among them that name no package on an index."""
        found, unusable, opened = [], [], set(_FOR_TESTS)
        lines = [*self.lines, *(line for name in _FOR_TESTS for line in self.extras.get(name, ()))]
        for line in lines:
            try:
                requirement = Requirement(line)
            except InvalidRequirement:
                unusable.append(line)
                continue
            if canonicalize_name(requirement.name) == self.name:
                lines += [each for name in requirement.extras - opened for each in self.extras.get(name, ())]
                opened |= requirement.extras
            elif requirement.url:
                unusable.append(requirement.name)
            else:
                found.append(requirement)
        return found, unusable


def read_declared(root: Path) -> Declared:
    declared = Declared()
    for name, read in (("setup.py", _setup_py), ("setup.cfg", _setup_cfg), ("pyproject.toml", _pyproject)):
        if (path := root / name).is_file():
            try:
                read(read_text_file(path), declared)
                SpecifierSet(declared.python)
            except (ValueError, TypeError, AttributeError, configparser.Error, ExceptionGroup) as error:
                raise BadInput(f"{path} cannot be read: {str(error).splitlines()[0].rstrip('.')}.") from None
    # Beside declared dependencies, a requirements.txt is mostly one person's whole environment.
    is_usual = not declared.files and (declared.is_computed or not declared.lines)
    usual = [name for name in (*["requirements.txt"] * is_usual, *_TEST_FILES) if (root / name).is_file()]
    declared.lines += [line for name in (*declared.files, *usual) for line in requirement_lines(root / name)]
    if declared.is_computed and not declared.files and "requirements.txt" not in usual:
        declared.lines.append("those that its build computes")
    declared.name = canonicalize_name(declared.name)
    return declared


def _pyproject(text: str, declared: Declared) -> None:
    table = tomllib.loads(text)
    project, poetry = table.get("project", {}), table.get("tool", {}).get("poetry", {})
    declared.name = str(project.get("name") or poetry.get("name") or declared.name)
    declared.version = str(project.get("version") or poetry.get("version") or declared.version)
    declared.python = str(project.get("requires-python", declared.python))
    declared.lines += map(str, project.get("dependencies", ()))
    declared.extras |= {
        name: list(map(str, lines)) for name, lines in project.get("optional-dependencies", {}).items()
    }
    listed = (
        table.get("tool", {}).get("setuptools", {}).get("dynamic", {}).get("dependencies", {}).get("file", [])
    )
    declared.files += [listed] if isinstance(listed, str) else listed
    declared.is_computed |= "dependencies" in project.get("dynamic", ()) and not (declared.lines or poetry)
    groups = table.get("dependency-groups", {})
    declared.lines += resolve_dependency_groups(groups, *(name for name in _FOR_TESTS if name in groups))
    # Poetry's own ranges are no specifiers, so these come as the release's day had them.
    tests = (poetry.get("group", {}).get(name, {}) for name in _FOR_TESTS)
    for name, wanted in (pair for each in (poetry, *tests) for pair in each.get("dependencies", {}).items()):
        keys = set(wanted) if isinstance(wanted, dict) else set()
        if name != "python" and "optional" not in keys:
            declared.lines.append(f"{name} @ elsewhere" if keys & {"path", "git", "url"} else name)


def _setup_cfg(text: str, declared: Declared) -> None:
    def lines(value: str) -> list[str]:
        return [line.strip() for line in value.splitlines() if line.strip() and not line.startswith("file:")]

    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes="#")
    parser.read_string(text)
    declared.name = parser.get("metadata", "name", fallback=declared.name)
    declared.python = parser.get("options", "python_requires", fallback=declared.python)
    declared.lines += lines(wanted := parser.get("options", "install_requires", fallback=""))
    declared.files += (
        wanted.removeprefix("file:").replace(",", " ").split() if wanted.startswith("file:") else []
    )
    if parser.has_section(section := "options.extras_require"):
        declared.extras |= {name: lines(value) for name, value in parser.items(section)}


def _setup_py(text: str, declared: Declared) -> None:
    """Only what is spelt out counts, in the call or in a variable that it names."""
    if not (code := Code.of(text)):
        return
    assigned = {
        ast.unparse(node.targets[0]): node.value for node in code.tree.body if isinstance(node, ast.Assign)
    }
    given: dict[str | None, Any] = {}
    for keyword in (
        each for name, call in code.calls if re.search(r"\bsetup$", name) for each in call.keywords
    ):
        try:
            given[keyword.arg] = ast.literal_eval(assigned.get(ast.unparse(keyword.value), keyword.value))
        except ValueError:
            declared.is_computed |= keyword.arg == "install_requires"
    declared.name, declared.version = str(given.get("name", "")), str(given.get("version", "0"))
    declared.python = str(given.get("python_requires", ""))
    declared.lines += [*given.get("install_requires", ()), *given.get("tests_require", ())]
    declared.extras |= given.get("extras_require", {})
