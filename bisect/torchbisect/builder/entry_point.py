"""How a commit says that it is built, and with what."""

import re
import shlex
from datetime import date

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import Field, ValidationError

from torchbisect.builder.tree import Part
from torchbisect.core.errors import Unavailable
from torchbisect.core.values import Value
from torchbisect.history.git import Git
from torchbisect.profiles.build import BuildProfile

SETUPTOOLS = ("setuptools", "wheel")
# Back ends ask for these only once they run, when there is no network.
TOOLS_BY_FILE = {"CMakeLists.txt": ("cmake", "ninja"), "meson.build": ("ninja",)}
# Runs under the build's Python, which may be as old as 3.6.
CALL_BACKEND = """\
import functools, importlib, os, sys
module, _, attribute = sys.argv[1].partition(":")
sys.path[:1] = map(os.path.abspath, sys.argv[2:])
backend = functools.reduce(getattr, filter(None, attribute.split(".")), importlib.import_module(module))
backend.build_wheel(os.environ["WHEEL_DIR"])
"""


class BuildSystem(Value):
    requires: tuple[str, ...] = SETUPTOOLS
    backend: str | None = Field(None, alias="build-backend")
    backend_path: tuple[str, ...] = Field((), alias="backend-path")


class EntryPoint(Value):
    command: str
    requires: tuple[str, ...]
    variables: dict[str, str] = {}


def entry_point(top: Part, profile: BuildProfile) -> EntryPoint:
    system = _build_system(top)
    requires = [*system.requires, *profile.requires]
    requires += [tool for file, tools in TOOLS_BY_FILE.items() if file in top.files for tool in tools]
    if not system.backend or system.backend.startswith("setuptools."):
        requires += SETUPTOOLS
    for text in system.requires:
        _check_requirement(text)
    if profile.command:
        command = profile.command
    elif "setup.py" in top.files and system.backend in (None, "setuptools.build_meta:__legacy__"):
        command = 'python setup.py bdist_wheel --dist-dir "$WHEEL_DIR"'
    elif "pyproject.toml" in top.files:
        backend = system.backend or "setuptools.build_meta"
        command = shlex.join(["python", "-c", CALL_BACKEND, backend, *system.backend_path])
    else:
        raise Unavailable("It has neither setup.py nor pyproject.toml, and its profile gives no command.")
    variables = {}
    if any(re.match(r"setuptools[-_]scm|hatch[-_]vcs", each) for each in requires):
        variables["SETUPTOOLS_SCM_PRETEND_VERSION"] = _tagged_version(top.git, top.commit)
    return EntryPoint(command=command, requires=tuple(sorted(set(requires))), variables=variables)


def commit_day(top: Part) -> date:
    return date.fromisoformat(top.git.text("log", "-1", "--no-show-signature", "--format=%cs", top.commit))


def _build_system(top: Part) -> BuildSystem:
    try:
        return BuildSystem.model_validate(top.pyproject.get("build-system", {}))
    except ValidationError:
        raise Unavailable("Its pyproject.toml cannot be read.") from None


def _check_requirement(text: str) -> None:
    try:
        if not Requirement(text).url:
            return
    except InvalidRequirement:
        pass
    raise Unavailable(f"Its build needs {text!r}, which is not a package on the index.")


def _tagged_version(git: Git, commit: str) -> str:
    """For tools that would ask git, which a build cannot."""
    tagged = re.search(r"\d+(\.\d+)+", git.maybe("describe", "--tags", "--abbrev=0", commit) or "")
    return f"{tagged[0] if tagged else '0'}+g{commit[:9]}"
