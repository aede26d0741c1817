"""An environment that exists, such as a maintainer's own build. Nothing is installed, and no index is asked."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from packaging.utils import canonicalize_name
from pydantic import ValidationError

from torchbisect.core.errors import BadInput
from torchbisect.core.probe import Environment
from torchbisect.core.values import Value

SECONDS = 60
# An own build often finds its libraries and its compiler by these. No other variable reaches the repro.
PASSED_ON = ("LD_LIBRARY_PATH", "LD_PRELOAD", "CUDA_HOME", "CUDA_PATH", "ROCM_PATH", "CC", "CXX")
# It finds the package without importing it, as the import may be the very thing that fails.
_ASK = """
import importlib.metadata, importlib.util, json, os, site, sys
sys.path[:] = filter(None, sys.path)
found = next(filter(None, map(importlib.util.find_spec, sys.argv[1:])), None)
place = found and (list(found.submodule_search_locations or ()) or [found.origin])[0]
packages = [(each.metadata["Name"], each.version) for each in importlib.metadata.distributions()]
print("\\n" + json.dumps({
    "python": "%d.%d" % sys.version_info[:2],
    "prefix": sys.prefix,
    "versions": dict(each for each in reversed(packages) if all(each)),
    "folder": place and os.path.dirname(place),
    "user_site": site.getusersitepackages() if site.ENABLE_USER_SITE else None,
}))
"""


class Installation(Value):
    python: str
    prefix: Path
    versions: dict[str, str]
    folder: Path | None
    """The one that holds the package under test, which for an editable install is its checkout."""
    user_site: str | None


def python_of(version: str) -> str:
    """The interpreter that `installed[=PYTHON]` names. Links are not followed, as that would leave a virtual environment."""
    if not (name := os.path.expanduser(version.partition("=")[2])):
        return os.path.abspath(shutil.which("python") or shutil.which("python3") or sys.executable)
    if not (path := shutil.which(os.path.join(name, "bin", "python") if os.path.isdir(name) else name)):
        raise BadInput(
            f"There is no Python at {name}: give the interpreter, or the folder of its environment."
        )
    return os.path.abspath(path)


@contextmanager
def environment_of(python: str, found: Installation) -> Iterator[Environment]:
    """A repro says `python`, and the interpreter may have any name."""
    path = (*map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(":"))), found.user_site)
    variables = {name: os.environ[name] for name in PASSED_ON if name in os.environ} | {
        "PATH": f"{os.path.dirname(python)}:{os.environ.get('PATH', os.defpath)}",
        "PYTHONPATH": ":".join(filter(None, path)),
        "VIRTUAL_ENV": str(found.prefix),
    }
    with tempfile.TemporaryDirectory() as folder:
        (programs := Path(folder, "bin")).mkdir()
        for name in ("python", "python3"):
            (programs / name).write_text(f'#!/bin/sh\nexec {shlex.quote(python)} "$@"\n')
            (programs / name).chmod(0o700)
        yield Environment(
            root=Path(folder), site_packages=found.folder or found.prefix, mounts=(), variables=variables
        )


@cache
def installation(python: str, modules: tuple[str, ...]) -> Installation:
    try:
        done = subprocess.run(
            [python, "-B", "-c", _ASK, *modules],
            capture_output=True,
            timeout=SECONDS,
            check=True,
            stdin=subprocess.DEVNULL,
        )
        found = Installation.model_validate_json(done.stdout.strip().rpartition(b"\n")[2])
    except (OSError, subprocess.SubprocessError, ValidationError):
        raise BadInput(f"{python} did not run as Python 3.8 or later.") from None
    return found.but(versions={canonicalize_name(name): version for name, version in found.versions.items()})
